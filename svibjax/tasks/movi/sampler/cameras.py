"""Draw a clip's camera, as Kubric does. A *path* is [2, 3]: the two ends of a straight line."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.movi.vocabulary import CLEVR_CAMERA

_TRIALS = 64  # paths that are drawn at once, of which the first that stays in the shell is kept
CAMERA_DRAWS = 6 * _TRIALS + 16
_LEAST_RISE = 0.07  # the sine of the camera's least elevation
_STILL_SHELL, _MOVING_SHELL = (7.0, 9.0), (8.0, 12.0)
_LONGEST_PATHS = {"linear": 4.0, "panning": 8.0}


def _length(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(axis=-1))


def _in_shell(rng: Rng, inner: float, outer: float, least_rise: float, shape: tuple[int, ...] = ()) -> Array:
    """Uniform points [*shape, 3] in the upper half of a spherical shell about the origin."""
    rise, azimuth = rng.uniform(least_rise, 1.0, shape), rng.uniform(0.0, 2 * math.pi, shape)
    radius, level = jnp.cbrt(rng.uniform(inner**3, outer**3, shape)), jnp.sqrt(1 - rise**2)
    return radius[..., None] * jnp.stack([level * jnp.cos(azimuth), level * jnp.sin(azimuth), rise], axis=-1)


def _straight_path(rng: Rng, longest: float) -> Array:
    """A path of uniform length with both ends in the shell. If no trial ends there, the camera stands still."""
    starts, directions = _in_shell(rng, *_MOVING_SHELL, _LEAST_RISE, (_TRIALS,)), rng.uniform(-1, 1, (_TRIALS, 3))
    ends = starts + directions * (rng.uniform(0.0, longest) / (_length(directions) + 1e-6))[:, None]
    radii = _length(ends)
    fits = (radii >= _MOVING_SHELL[0]) & (radii <= _MOVING_SHELL[1]) & (ends[:, 2] >= _LEAST_RISE * radii)
    first = jnp.argmax(fits)
    return jnp.stack([starts[first], jnp.where(fits.any(), ends[first], starts[first])])


def _panning_aim(rng: Rng) -> Array:
    """The path of the camera's target: from a low point within 4 of the origin, on through a point within 1 of it."""
    through, start = _in_shell(rng, 0.0, 1.0, 0.0), _in_shell(rng, 0.0, 4.0, 0.0)
    start = start * np.array([1, 1, 0.25], np.float32)
    path = jnp.stack([start, through + (through - start) * rng.uniform(0.0, 0.5)])
    return jnp.where(rng.sign() > 0, path, path[::-1])


def draw_camera(rng: Rng, kind: str) -> tuple[Array, Array]:
    """The path of the camera and the path of its target, for one of `options.CAMERAS`."""
    if kind == "clevr":
        path = rng.uniform(shape=(3,)) + np.array(CLEVR_CAMERA, np.float32)
    elif kind == "still":
        path = _in_shell(rng, *_STILL_SHELL, _LEAST_RISE)
    else:
        path = _straight_path(rng, _LONGEST_PATHS[kind])
    return jnp.broadcast_to(path, (2, 3)), _panning_aim(rng) if kind == "panning" else jnp.zeros((2, 3), jnp.float32)


def along_path(path: Array, length: int) -> Array:
    """The points [length, 3] of a clip's frames on a path that starts at the toss and ends one frame after the clip."""
    shares = np.arange(1, length + 1, dtype=np.float32) / (length + 1)
    return path[0] + (path[1] - path[0]) * shares[:, None]


def distance_to_path(point: Array, path: Array) -> Array:
    """How close a path comes to a point."""
    step = path[1] - path[0]
    share = jnp.clip(((point - path[0]) * step).sum() / ((step**2).sum() + 1e-6), 0.0, 1.0)
    return _length(path[0] + step * share - point)
