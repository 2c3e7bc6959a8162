"""Render a batch of clips, and skip the frames that are black or repeat the frame before."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from svibjax.core.compiling import compiled
from svibjax.core.errors import SvibjaxError, match_names
from svibjax.core.mapping import WHOLE_SHARD, map_examples
from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.renderers.rendering import Frame, draw_frame
from svibjax.renderers.settings import STILL_OUTPUTS, Settings, check_softness
from svibjax.tasks.catalogue_scenes.boxes import turned
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS, PLACE_FIELDS, SCENE_FIELDS, build_scene, floor_depth
from svibjax.tasks.rendering import RenderRequest

BLACK, HELD, DRAWN = range(3)
"""A frame's mode: it is all black, it repeats the frame before, or it is rendered from its own poses."""

PIXEL_FIELDS = (
    *("images", "masks", "amodal_masks", "boxes_2d", "depth", "normals", "boxes_3d"),
    *("intrinsics", "camera_from_world"),
)
_PLURALS = {"image": "images", "mask": "masks"}


def _scene_fields(clips: Mapping[str, Tensor]) -> tuple[str, ...]:
    """The fields that hold through a clip. Examples that were stored before there were places have no place."""
    return SCENE_FIELDS + PLACE_FIELDS * ("place" in clips)


def _lowered(frame: Frame, lift: Array) -> Frame:
    """Give a frame's outputs in the record's world, after its scene was raised by `lift` to be drawn."""
    if "boxes_3d" in frame:
        frame = frame.replace(boxes_3d=frame.boxes_3d - lift * frame.boxes_3d.any(axis=(1, 2), keepdims=True))
    if "camera_from_world" in frame:
        matrix = frame.camera_from_world
        frame = frame.replace(camera_from_world=matrix.at[:3, 3].add(turned(matrix[:3, :3], lift)))
    return frame


@dataclasses.dataclass(frozen=True)
class ClipRenderer:
    """Renders one device's share of a batch. It is a dataclass so that equal instances share a compiled program."""

    catalogue: Catalogue
    settings: Settings

    def __call__(self, softness: Array, clips: dict[str, Array]) -> dict[str, Array]:
        def draw(scene: dict[str, Array], frame: dict[str, Array], mode: Array | None) -> Frame:
            built = build_scene(self.catalogue, scene | frame, self.settings.size)
            drawn = draw_frame(built, None, softness, self.settings, None if mode is None else mode == DRAWN)
            return _lowered(drawn, floor_depth(scene)) if "place" in scene else drawn

        draw_all, modes = jax.vmap(draw, (None, 0, 0)), clips["modes"]
        for _ in clips["camera_position"].shape[:-2]:
            draw_all = jax.vmap(draw_all)
        scenes, poses = ({name: clips[name] for name in names} for names in (_scene_fields(clips), FRAME_FIELDS))
        frames = draw_all(scenes, poses, modes)
        return {
            _PLURALS.get(name, name): field if modes is None else _spread(modes, field)
            for name, field in frames.items()
        }


def _spread(modes: Array, field: Array) -> Array:
    """Fill in the frames that were not rendered.

    A held frame copies the last frame before it that is not held, and a black frame is all zeros.
    """
    flat, modes = lax.collapse(field, 0, modes.ndim), modes.ravel()
    shown = lax.cummax(jnp.where(modes == HELD, 0, jnp.arange(len(modes), dtype=jnp.int32)))
    shown = lax.optimization_barrier(shown)  # without it, a GPU repeats the cummax for every pixel
    is_drawn = jnp.expand_dims(modes[shown] == DRAWN, range(1, flat.ndim))
    return jnp.where(is_drawn, flat[shown], jnp.zeros((), flat.dtype)).reshape(field.shape)


@compiled
def choose_frames(clips: Mapping[str, Array], numbers: tuple[int, ...]) -> tuple[dict[str, Array], Array]:
    """Select the frames with these `numbers` from `clips`, which holds the `FRAME_FIELDS`.

    Returns:
        The selected fields, and the F numbers repeated for each of the B clips, as [B, ..., F].
    """
    axis = clips["camera_position"].ndim - 2
    chosen = {name: field[(*[slice(None)] * axis, np.array(numbers))] for name, field in clips.items()}
    # Deriving the numbers from a field makes them sharded over the devices as the batch is.
    return chosen, 0 * (chosen["camera_position"][..., 0] > 0) + np.array(numbers, np.int32)


def render_catalogue_clips(
    catalogue: Catalogue, mesh: Mesh, clips: Mapping[str, Tensor], request: RenderRequest, modes: Tensor | None = None
) -> dict[str, Array]:
    """Render the frames of a batch of B clips, each of T frames.

    Args:
        catalogue: The objects, in the look to render.
        mesh: The devices that the batch is split over.
        clips: The `SCENE_FIELDS` and perhaps the `PLACE_FIELDS`, with leading axes [B, ...], and the `FRAME_FIELDS`,
            with leading axes [B, ..., T].
        request: The image size, quality and further outputs.
        modes: [B, ..., T]: whether each frame is `BLACK`, `HELD` or `DRAWN`. By default all are `DRAWN`.

    Returns:
        `images`, `masks` and the requested outputs, each with leading axes [B, ..., T].
    """
    variants = clips["variants"]
    if isinstance(variants, np.ndarray) and not -1 <= variants.min() <= variants.max() < len(catalogue.variant_names):
        raise SvibjaxError(f"These variants are not in the catalogue; use −1 to {len(catalogue.variant_names) - 1}.")
    settings = request._replace(outputs=match_names("output", request.outputs, STILL_OUTPUTS[True])).settings(mesh)
    inputs = {name: clips[name] for name in (*_scene_fields(clips), *FRAME_FIELDS)} | {"modes": modes}
    inputs = jax.tree.map(lambda field: field.astype(np.float32) if field.dtype == np.float64 else field, inputs)
    return map_examples(ClipRenderer(catalogue, settings), mesh, WHOLE_SHARD, check_softness(request.softness), inputs)
