"""Render the frames of a batch of clips, and spend nothing on frames that are black or held."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from svibjax.core.errors import ImageSize, SvibjaxError, match_names
from svibjax.core.mapping import WHOLE_SHARD, images_per_chunk, map_examples, runs_in_lockstep
from svibjax.objects.catalogue import Catalogue
from svibjax.renderers.loops import take
from svibjax.renderers.rendering import draw_frame
from svibjax.renderers.settings import OUTPUTS_3D, Settings, check_settings, check_softness
from svibjax.tasks.scenery.staging import FRAME_FIELDS, SCENE_FIELDS, stage

BLACK, HELD, DRAWN = range(3)
"""What a frame shows: nothing, the same as the frame before, or its own scene."""

PIXEL_FIELDS = (
    *("images", "masks", "amodal_masks", "boxes_2d", "depth", "normals", "boxes_3d"),
    *("intrinsics", "camera_from_world"),
)
_OUTPUTS = tuple(name for name in OUTPUTS_3D if name != "flow")
_PLURALS = {"image": "images", "mask": "masks"}


@dataclasses.dataclass(frozen=True)
class Film:
    """The pixels of one device's clips. `modes` [..., T] gives the leading axes of the other fields."""

    catalogue: Catalogue
    settings: Settings

    def __call__(self, softness: Array, clips: dict[str, Array]) -> dict[str, Array]:
        shape = clips["modes"].shape
        scenes = {name: clips[name].reshape(-1, *clips[name].shape[len(shape) - 1 :]) for name in SCENE_FIELDS}
        frames = {name: clips[name].reshape(-1, *clips[name].shape[len(shape) :]) for name in FRAME_FIELDS}

        def draw(row: Array) -> dict[str, Array]:
            scene = stage(self.catalogue, take(scenes, row // shape[-1]) | take(frames, row), self.settings.size)
            frame = draw_frame(scene, None, softness, self.settings)
            return {_PLURALS.get(name, name): field for name, field in frame.items()}

        draw, modes = jax.jit(draw), clips["modes"].ravel()  # so that it is traced once
        pixels = _in_turn(draw, modes) if self.settings.tiled else _in_chunks(draw, modes, self.settings.size)
        return {name: field.reshape(*shape, *field.shape[1:]) for name, field in pixels.items()}


def _black(draw: Any, rows: Array) -> Any:
    return jax.tree.map(lambda field: jnp.zeros(field.shape, field.dtype), jax.eval_shape(draw, rows))


def _in_turn(draw: Any, modes: Array) -> Any:
    black = _black(draw, jnp.int32(0))

    def step(last: Any, job: tuple[Array, Array]) -> tuple[Any, Any]:
        frame = lax.switch(job[1], [lambda: black, lambda: last, lambda: draw(job[0])])
        return frame, frame

    return lax.scan(step, black, (jnp.arange(modes.size, dtype=jnp.int32), modes))[1]


def _in_chunks(draw: Any, modes: Array, size: tuple[int, int]) -> Any:
    """The drawn frames go first, so that whole chunks of the others are skipped."""
    # A chunk's own condition is not batched, so it really branches.
    chunk, is_drawn = min(images_per_chunk(True, size), modes.size), modes == DRAWN
    count = math.ceil(modes.size / chunk)
    order = jnp.resize(jnp.argsort(~is_drawn, stable=True).astype(jnp.int32), (count, chunk))
    many, starts = jax.vmap(draw), jnp.arange(count, dtype=jnp.int32) * chunk

    def step(job: tuple[Array, Array]) -> Any:
        return lax.cond(job[1], many, lambda rows: _black(many, rows), job[0])

    drawn, ranks = lax.map(step, (order, starts < is_drawn.sum())), jnp.maximum(jnp.cumsum(is_drawn) - 1, 0)

    def spread(field: Array) -> Array:
        field = field.reshape(-1, *field.shape[2:])[ranks]
        return jnp.where(jnp.expand_dims(modes, range(1, field.ndim)) == BLACK, jnp.zeros((), field.dtype), field)

    return jax.tree.map(spread, drawn)


def film(
    catalogue: Catalogue,
    mesh: Mesh,
    clips: Mapping[str, Any],
    modes: Any,
    *,
    image_size: ImageSize,
    quality: str,
    outputs: Iterable[str] = (),
    dtype: Any = "uint8",
    softness: Any = 0.0,
) -> dict[str, Array]:
    """`images`, `masks` and `outputs`, each [B, ..., T, ...], for `modes` [B, ..., T].

    `clips` holds the `SCENE_FIELDS` as [B, ..., ...] and the `FRAME_FIELDS` as [B, ..., T, ...].
    """
    variants = clips["variants"]
    if isinstance(variants, np.ndarray) and not -1 <= variants.min() <= variants.max() < len(catalogue.variant_names):
        raise SvibjaxError(f"These variants are not in the catalogue; use −1 to {len(catalogue.variant_names) - 1}.")
    outputs = match_names("output", outputs, _OUTPUTS)
    settings = check_settings(image_size, quality, dtype, outputs, is_3d=True, lockstep=runs_in_lockstep(mesh))
    inputs = {name: clips[name] for name in (*SCENE_FIELDS, *FRAME_FIELDS)} | {"modes": modes}
    inputs = jax.tree.map(lambda field: field.astype(np.float32) if field.dtype == np.float64 else field, inputs)
    return map_examples(Film(catalogue, settings), mesh, WHOLE_SHARD, check_softness(softness), inputs)
