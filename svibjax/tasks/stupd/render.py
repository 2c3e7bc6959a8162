"""Render STUPD's stills and clips. A frame that is black, or repeats a still, is not rendered again."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.compiling import compiled
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.catalogue_scenes.clips import BLACK, DRAWN, HELD, choose_frames, render_catalogue_clips
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS
from svibjax.tasks.rendering import RenderRequest
from svibjax.tasks.stupd.labels.intervals import WINDOW, lit_frames
from svibjax.tasks.stupd.records import Clips


def _timing(scenes: Clips) -> tuple[Array, Array | None]:
    """The fields that decide which frames are rendered: `dynamic`, and in a temporal batch also `intervals`."""
    return scenes.dynamic, scenes.get("intervals")


@compiled
def _frame_modes(timing: tuple[Array, Array | None], numbers: tuple[int, ...]) -> tuple[Array, Array]:
    """For the frames with these `numbers`: each one's mode (`BLACK`, `HELD` or `DRAWN`), and whether it is not black.

    Both are [..., F]. A still is drawn in the first of the frames. The later ones are black in a spatial example, and
    in a temporal one they are held (they repeat the still) until the stream's interval ends.
    """
    (dynamic, intervals), frames = timing, np.array(numbers, np.int32)
    is_new = dynamic[..., None] | (frames == frames[0])
    is_shown = is_new if intervals is None else frames < intervals[..., 1:] - intervals[..., :1]
    return jnp.where(is_shown, jnp.where(is_new, np.int32(DRAWN), np.int32(HELD)), np.int32(BLACK)), jnp.asarray(
        is_shown
    )


def count_drawn(batch: Clips, numbers: tuple[int, ...]) -> Array:
    """How many frames of a batch are rendered, and neither black nor held, when these frame `numbers` are asked for."""
    return (_frame_modes(_timing(batch), numbers)[0] == DRAWN).sum()


def render_chosen(
    catalogue: Catalogue, mesh: Mesh, scenes: Clips, numbers: tuple[int, ...], request: RenderRequest
) -> dict[str, Array]:
    """Render the frames with these `numbers`, and give their pixel fields with `frame_numbers` and `frame_valid`."""
    chosen, frame_numbers = choose_frames({name: scenes[name] for name in FRAME_FIELDS}, numbers)
    modes, frame_valid = _frame_modes(_timing(scenes), numbers)
    pixels = render_catalogue_clips(catalogue, mesh, scenes | chosen, request, modes)
    return {"frame_numbers": frame_numbers, "frame_valid": frame_valid} | pixels


@jax.jit
def over_window(frames: Array, intervals: Array) -> Array:
    """Move each stream's `frames` [..., 45, ...] to its interval of the 150-frame window, with zeros outside it."""
    axis, window = intervals.ndim - 1, np.arange(WINDOW, dtype=np.int32)
    ages, rest = window - intervals[..., :1], tuple(range(axis + 1, frames.ndim))
    picked = jnp.take_along_axis(frames, jnp.expand_dims(ages, rest), axis, mode="clip")
    return jnp.where(jnp.expand_dims(lit_frames(intervals), rest), picked, jnp.zeros((), frames.dtype))
