"""Render motion clips, and outline the objects that each question is about."""

import functools
import operator

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.compiling import compiled
from svibjax.core.errors import match_names
from svibjax.core.mapping import WHOLE_SHARD, map_examples
from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.renderers.scene import array_module
from svibjax.renderers.settings import STILL_OUTPUTS
from svibjax.tasks.catalogue_scenes.clips import choose_frames, render_catalogue_clips
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.vocabulary import HARD, OUTLINE, STRIDE
from svibjax.tasks.rendering import RenderRequest

COLOR_NAMES = ("orange", "green")
COLORS = ((242, 112, 30), (10, 200, 125))
_SIDE_PER_PIXEL = 208  # an outline is one pixel wide for every this many pixels of the image's side


def _grown(shown: Tensor, width: int) -> Tensor:
    """Dilate boolean masks [..., H, W] by `width` pixels on all sides."""
    rows, columns = shown.shape[-2:]
    padded = array_module(shown).pad(shown, [(0, 0)] * (shown.ndim - 2) + [(width, width)] * 2)
    starts = range(2 * width + 1)
    tall = functools.reduce(operator.or_, (padded[..., start : start + rows, :] for start in starts))
    return functools.reduce(operator.or_, (tall[..., start : start + columns] for start in starts))


def outlined_targets(examples: Record) -> Tensor:
    """[..., 2]: whether A and B are targets that an outline picks out. Words alone pick out the other targets."""
    return examples.targets & (examples.get("references", OUTLINE) == OUTLINE)


def marks_of(is_outlined: Tensor, window: Tensor, numbers: Tensor, level: Tensor | int) -> Tensor:
    """[F, 2]: whether A and B are outlined in each of the frames with these `numbers` [F]. Takes NumPy or JAX arrays.

    `is_outlined` [2] comes from `outlined_targets`. On the hard level an outline is drawn only in the first frame of
    the `window`, so that a model has to follow the target among its look-alikes.
    """
    return ((numbers == STRIDE * window[0]) | (level != HARD))[:, None] & is_outlined[None]


def outlined(images: Tensor, masks: Tensor, marks: Tensor) -> Tensor:
    """Draw a coloured line just outside each target in a clip's `images` [F, H, W, 3]. Takes NumPy or JAX arrays.

    `marks` [F, 2] says whether to outline A, and whether to outline B, in each of the F frames.
    """
    xp, width = array_module(images, masks, marks), max(1, round(min(masks.shape[-2:]) / _SIDE_PER_PIXEL))
    colors = (np.array(COLORS) / (1 if images.dtype == np.uint8 else 255)).astype(images.dtype)
    for slot, color in enumerate(colors):
        shown = masks == slot + 1
        images = xp.where((_grown(shown, width) & ~shown & marks[:, slot, None, None])[..., None], color, images)
    return images


def _mark(level: Array, clips: tuple[Array, ...]) -> Tensor:
    """Outline the targets in a batch of (images, masks, `outlined_targets`, windows, frame numbers)."""
    images, masks, is_outlined, windows, numbers = clips
    return jax.vmap(outlined)(images, masks, jax.vmap(marks_of, (0, 0, 0, None))(is_outlined, windows, numbers, level))


@compiled
def _select_frames(fields: dict[str, Array], numbers: tuple[int, ...]) -> dict[str, Array]:
    return {name: field[:, np.array(numbers)] for name, field in fields.items()}


def render_outlined(
    catalogue: Catalogue, mesh: Mesh, scenes: Questions, numbers: tuple[int, ...], level: int, request: RenderRequest
) -> dict[str, Array]:
    """Render the frames with these `numbers`, with their targets outlined as the `level` of difficulty has it.

    The output "context" adds all 33 frames without outlines, as `context_images` and `context_masks`.
    """
    outputs = set(match_names("output", request.outputs, (*STILL_OUTPUTS[True], "context")))
    request = request._replace(outputs=outputs - {"context"})
    chosen, frame_numbers = choose_frames({name: scenes[name] for name in FRAME_FIELDS}, numbers)
    if "context" in outputs:
        whole = render_catalogue_clips(catalogue, mesh, scenes, request)
        pixels = _select_frames(whole, numbers) | {f"context_{name}": whole[name] for name in ("images", "masks")}
    else:
        pixels = render_catalogue_clips(catalogue, mesh, scenes | chosen, request)
    clips = pixels["images"], pixels["masks"], outlined_targets(scenes), scenes.window, frame_numbers
    marked = map_examples(_mark, mesh, WHOLE_SHARD, np.int32(level), clips)
    return {"frame_numbers": frame_numbers} | pixels | {"images": marked}
