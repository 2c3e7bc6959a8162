"""Tell from a pixel's colour what kind of body it shows, for the tracker in `tracking.py`.

A *body* is an object or the pusher. An object's *kind* is usually its colour, and the pusher has a kind of its own.
The classifier is a histogram over red, green, blue and the contrast with the empty table, counted in rendered scenes.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import gaussian_filter

from svibjax.core.records import Record
from svibjax.core.types import Either, Tensor
from svibjax.tasks.dynamics.evaluation.models import batches_of
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.dynamics.vocabulary import footprints

_CALIBRATION_SCENES = 256
_RENDERED_AT_ONCE = 16  # the same for every call, so that one compiled program serves them all
_OFF_TABLE = np.float32(50)  # a coordinate, in table widths, at which the camera sees no body
_LEVELS = 16  # histogram bins for each colour channel
# Bin edges for a pixel's contrast with the empty table, which tells a grey object from a grey floor.
_CONTRASTS = (-0.15, -0.05, 0.05, 0.15)
_BIN_COUNTS = (_LEVELS, _LEVELS, _LEVELS, len(_CONTRASTS) + 1)
_BINS = math.prod(_BIN_COUNTS)
_UNCHANGED = 0.03  # a pixel that is this near to the empty table in every channel shows the table
_DOUBT = 0.2  # a probability this near to 0 or 1 is rounded, so that a faint tint over a wide floor adds up to nothing


def pictures_of(task: DynamicsTask, states: State) -> Record:
    """Render any number of NumPy states: their `image` and `mask`, and in 3D the camera's matrices."""
    count, outputs = len(states.valid), ["camera_matrices"] * task.world.is_3d
    batches = batches_of(count, _RENDERED_AT_ONCE)
    parts = [jax.device_get(task.observe(states.select(rows), outputs=outputs)) for rows in batches]
    return jax.tree.map(lambda *fields: np.concatenate(fields)[:count], *parts)


def keeping(states: State, body: int | None) -> State:
    """The states with one `body` alone on the table, or with only the occluders for None. The pusher is body O."""
    slots = states.object_present.shape[1]
    fields = {"object_present": states.object_present & (np.arange(slots) == body)}
    removed = ["pusher_positions"] * (body != slots) + ["occluders"] * (body is not None and "occluders" in states)
    return states.replace(**fields, **{name: np.full_like(states[name], _OFF_TABLE) for name in removed})


def kinds_of(task: DynamicsTask, factors: Tensor) -> np.ndarray:
    """The kinds [B, O + 1] of the objects and then of the pusher, whose kind is 0.

    All objects are of one kind if they have no colour, or if a contact rule changes it.
    """
    is_lasting = "color" in task.vocabulary and not (task.contact_rule and "color" in task.contact_rule.written)
    colors = task.world.space.column(np.maximum(factors, 0), "color") if is_lasting else 0 * factors[..., 0]
    return np.pad(colors + 1, [(0, 0), (0, 1)])


def strided(images: Either, stride: int) -> Either:
    """Take every `stride`-th pixel along both axes of images [..., H, W, C], and flatten them to [..., P, C]."""
    chosen = images[..., stride // 2 :: stride, stride // 2 :: stride, :]
    return chosen.reshape(*chosen.shape[:-3], -1, chosen.shape[-1])


@functools.partial(jax.jit, static_argnames="stride")
def _bins(clips: Array, tables: Array, stride: int) -> Array:
    """The histogram's bin [B, T, P] for each pixel that is read, plus `_BINS` where the pixel is unchanged."""
    colors, empty = (
        strided(jnp.asarray(each), stride).astype(jnp.float32) / (255 if each.dtype == jnp.uint8 else 1)
        for each in (clips, tables[:, None])
    )
    levels = jnp.unstack((colors * (_LEVELS - 1) + 0.5).astype(jnp.int32), axis=-1)
    changes = jnp.unstack(colors - empty, axis=-1)
    contrast = sum(jnp.asarray(sum(changes) / 3 > edge, jnp.int32) for edge in _CONTRASTS)
    bins = jnp.ravel_multi_index((*levels, contrast), _BIN_COUNTS, mode="clip")
    is_changed = functools.reduce(jnp.maximum, map(jnp.abs, changes)) > _UNCHANGED
    return jnp.where(is_changed, bins, bins + _BINS).astype(jnp.uint16)


class Palette(NamedTuple):
    """The colours of one world's bodies, which `palette_for` learns.

    Attributes:
        stride: Only every `stride`-th pixel along each axis is read, which leaves P pixels.
        chances: [2 × bins, kinds]: the probability that a pixel in each bin shows a body of each kind. The second half
            of the rows is for pixels that look as they do on the empty table, and is zero.
    """

    stride: int
    chances: np.ndarray

    def bins(self, clips: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """The rows of `chances` [B, T, P] for clips [B, T, H, W, 3], whose empty `tables` are [B, H, W, 3].

        Both may be uint8, or floats from 0 to 1.
        """
        return np.asarray(_bins(clips, tables, self.stride))


def palette_for(task: DynamicsTask, least_pixels: int) -> Palette:
    """Learn a world's colours from first states, whose objects get any combination of factors, held out or not.

    The stride is the largest at which `least_pixels` pixels of the smallest object are read.
    """
    states = jax.device_get(task.reset(np.arange(_CALIBRATION_SCENES)))
    factors = np.random.default_rng(0).integers(task.world.space.shape, size=states.factors.shape, dtype=np.int32)
    seen, empty = pictures_of(task, states.replace(factors=factors)), pictures_of(task, keeping(states, None))
    smallest = math.pi * footprints(task.world).inradius[:-1].min() ** 2 * min(seen.mask.shape[1:]) ** 2
    stride = max(1, int(math.sqrt(smallest / least_pixels)))
    bins, masks = np.asarray(_bins(seen.image[:, None], empty.image, stride))[:, 0], seen.mask[..., None]
    no_body = len(task.vocabulary.get("color", [None])) + 1
    kind_of_id = np.pad(kinds_of(task, factors), [(0, 0), (1, masks.max())], constant_values=no_body)
    shown = np.take_along_axis(kind_of_id, strided(masks, stride)[..., 0], axis=1)
    counts = np.bincount((bins % _BINS * np.int64(no_body + 1) + shown).ravel(), minlength=_BINS * (no_body + 1))
    # A very slight smoothing fills the empty bins from the nearest ones that were seen.
    counts = counts.reshape(*_BIN_COUNTS, -1).astype(np.float64)
    counts += gaussian_filter(counts, (1, 1, 1, 1, 0), mode="constant", truncate=_LEVELS) / counts.max()
    chances = (counts / counts.sum(axis=-1, keepdims=True))[..., :no_body].reshape(-1, no_body)
    chances = np.clip((chances - _DOUBT) / (1 - 2 * _DOUBT), 0, 1)
    return Palette(stride, np.pad(chances, [(0, _BINS), (0, 0)]).astype(np.float32))
