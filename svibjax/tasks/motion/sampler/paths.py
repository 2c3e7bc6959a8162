"""The paths of a camera and two actors through a clip, and their poses at any time. World z is up.

The *actors* are the two moving objects. Time counts steps between the nine frames that a model is shown, from 0 at F0
to 8 at F8. A question's *window* is the span of that time which it asks about.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.types import Tensor
from svibjax.renderers.geometry.vectors import TINY, Vec, positive, total
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.motion.labels.trajectories import Trajectory
from svibjax.tasks.motion.vocabulary import CONTEXT_FRAMES, STEPS, STRIDE

CONTEXT_TIMES = np.arange(CONTEXT_FRAMES, dtype=np.float32) / STRIDE
MEASURED_TIMES = CONTEXT_TIMES[::STRIDE]

MIDDLE, CHORD, BULGE, WEAVE, BEFORE, AFTER = range(6)
"""The rows of a *path* [6, 3], which is a curve during the window, with a straight run before it and another after it.

- `MIDDLE` is the point halfway between the positions at the window's two ends.
- `CHORD` is the displacement from the window's start to its end.
- `BULGE` is a detour out and back, which is at its full size in the middle of the window.
- `WEAVE` is a detour to one side, to the other and back.
- `BEFORE` and `AFTER` are the displacements for each step away from the window. They are unrelated to the curve, so
  that a model must attend to the window.

Adding or scaling such arrays adds or scales the paths.
"""


def only(row: int, vector: Tensor) -> Array:
    """[..., 6, 3]: the path that has `vector` [..., 3] in one row, and zeros in the others."""
    return jnp.where(np.arange(6)[:, None] == row, vector[..., None, :], 0)


def positions_on(paths: Array, times: Tensor, window: Array) -> Array:
    """[..., 3, T]: the positions at `times` on `paths` [..., 6, 3]."""
    basis = _basis(times, window)
    return total(paths[..., row, :, None] * basis[row] for row in range(6))


def wandering(rng: Rng, window: Array, covered: Array, lengths: Array, extras: Array, weights: np.ndarray) -> Array:
    """[N, 6, 3]: draw the detours of N paths, and their runs before and after the window.

    Args:
        rng: The proposal's random numbers.
        window: [2]: the first and the last frame that the question asks about.
        covered: [N]: the length of the chord that the caller will add to each path.
        lengths: [N]: about how long each path should be within the window, with that chord.
        extras: [N]: the most that the runs before and after the window may add to each length.
        weights: [N, 3]: how much each path wanders along each axis.
    """
    inside, rows = window[1] - window[0], np.arange(6)[:, None]
    drawn = rng.uniform(-1.0, 1.0, (len(weights), 6, 3)) * weights[:, None]
    detours = drawn * ((rows == BULGE) + (rows == WEAVE) * jnp.where(inside >= 4, jnp.float32(0.5), 0))
    walked = norm(jnp.diff(positions_on(detours, MEASURED_TIMES, window)), axis=1).sum(axis=1)
    paces = extras / jnp.maximum(STEPS - inside, 3).astype(jnp.float32)
    runs = jnp.where(rows >= BEFORE, drawn * (paces[:, None] / norm(drawn))[..., None], 0)
    return detours * (jnp.sqrt(positive(lengths**2 - covered**2)) / walked)[:, None, None] + runs


def norm(vectors: Array, axis: int = -1) -> Array:
    return jnp.sqrt((vectors**2).sum(axis=axis) + TINY)


def _basis(times: Tensor, window: Array) -> Array:
    """[6, T]: the weight of each of a path's terms at each time."""
    start, end = window.astype(jnp.float32)
    share = jnp.clip((times - start) / (end - start), 0, 1)
    inside = jnp.ones_like(share), share - 0.5, 4 * share * (1 - share), jnp.sin(2 * np.pi * share)
    return jnp.stack([*inside, positive(start - times), positive(times - end)])


class Clip(NamedTuple):
    """All that moves in a clip, in stage units.

    Attributes:
        paths: [4, 6, 3]: the paths of the camera's centre, of its angles and of the two actors' centres. The angles are
            its yaw to the right, tilt down and roll clockwise, in radians.
        scales: [2]: the factor that turns each actor's true `Dimensions` into stage units.
        focal: The focal length, in units of the image's shorter side.
        unit: The background depth.
        metres: The length of a stage unit in metres.
    """

    paths: Array
    scales: Array
    focal: Array
    unit: Array
    metres: Array


def trajectory_of(paths: Array, focal: Array, times: Tensor, window: Array) -> Trajectory:
    """The poses at `times` of the camera and the actors that follow a `Clip`'s `paths`."""
    camera, angles, first, second = (Vec(*components) for components in positions_on(paths, times, window))
    return Trajectory(camera, *camera_axes(angles), (first, second), focal)


def camera_axes(angles: Vec) -> tuple[Vec, Vec, Vec]:
    """The right, down and forward axes of a camera with this yaw, tilt and roll. At zero angles it faces world y."""
    cos, sin = angles.map(jnp.cos), angles.map(jnp.sin)
    forward = Vec(sin.x * cos.y, cos.x * cos.y, -sin.y)
    right, down = Vec(cos.x, -sin.x, 0.0), Vec(-sin.x * sin.y, -cos.x * sin.y, -cos.y)
    return right * cos.z + down * sin.z, down * cos.z - right * sin.z, forward
