"""The poses of a camera and two actors over time, and the depth of the ground that the camera sees."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.renderers.camera import perspective
from svibjax.renderers.vectors import Plane, Vec, clamp

_GRID = (np.arange(32, dtype=np.float32) + 0.5) / 32 - 0.5
_LOG_DEPTHS = (-4.0, 4.0)  # the median is sought between these powers of two


class Trajectory(NamedTuple):
    """Each plane has a row for each frame. `focal` is in shorter sides of the image."""

    camera: Vec
    right: Vec
    down: Vec
    forward: Vec
    actors: tuple[Vec, Vec]
    focal: Array

    @staticmethod
    def of(camera_position: Array, camera_rotation: Array, positions: Array, focal: Array) -> "Trajectory":
        right, down, forward = (Vec.of(camera_rotation[:, row]) for row in range(3))
        actors = Vec.of(positions[:, 0]), Vec.of(positions[:, 1])
        return Trajectory(Vec.of(camera_position), right, down, forward, actors, focal)

    def at(self, frames: Array | slice | int) -> "Trajectory":
        return jax.tree.map(lambda plane: plane[frames] if plane.ndim else plane, self)

    def in_axes(self, vector: Vec) -> Vec:
        """A world vector in the camera's axes."""
        return Vec(vector.dot(self.right), vector.dot(self.down), vector.dot(self.forward))

    def project(self, point: Vec) -> Vec:
        """x and y from −0.5 to 0.5 over the image, and the depth as z. What is behind the camera lands far outside."""
        return perspective(point - self.camera, (self.right, self.down, self.forward), self.focal, 1e-3)

    def target(self, slot: Array) -> Vec:
        return self.actors[0].map(lambda first, second: jnp.where(slot == 0, first, second), self.actors[1])


def row(vector: Vec, frames: Array | slice) -> Vec:
    return vector.map(lambda plane: plane[frames])


def steps(vector: Vec) -> Vec:
    return vector.map(jnp.diff)


def image_distance(first: Vec, second: Vec) -> Array:
    return Vec(first.x - second.x, first.y - second.y, 0.0).length()


def in_window(window: Array, count: int, *, closed: bool) -> Array:
    """Which of `count` frames (closed) or steps (not closed) lie in a window."""
    numbers = jnp.arange(count, dtype=jnp.int32)
    return (numbers >= window[0]) & (numbers < window[1] + closed)


def _bisect(is_beyond_median: Callable[[Array], Array], rounds: int) -> Array:
    """A median depth, from a test of whether an inverse depth lies beyond it."""

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        is_beyond = is_beyond_median(jnp.exp2(-middle))
        return jnp.where(is_beyond, bounds[0], middle), jnp.where(is_beyond, middle, bounds[1])

    low, high = lax.fori_loop(0, rounds, halve, (jnp.float32(_LOG_DEPTHS[0]), jnp.float32(_LOG_DEPTHS[1])))
    return jnp.exp2((low + high) / 2)


def background_depth(trajectory: Trajectory) -> Array:
    """The median depth at which 32 × 32 rays in each frame meet the ground. Counting is far cheaper than sorting."""
    x, y = np.tile(_GRID, len(_GRID)), np.repeat(_GRID, len(_GRID))
    rise = (
        trajectory.forward.z[:, None]
        + (trajectory.right.z[:, None] * x + trajectory.down.z[:, None] * y) / trajectory.focal
    )
    closeness = -rise / trajectory.camera.z[:, None]

    def count(least: Plane) -> Array:
        return jnp.where(closeness > least, jnp.float32(1), jnp.float32(0)).sum()

    hits = count(0.0)
    return _bisect(lambda least: 2 * count(least) >= hits, 18)


def rough_background_depth(trajectory: Trajectory) -> Array:
    """The same within a few percent, taking each frame's inverse depths as evenly spread."""
    middle = -trajectory.forward.z / trajectory.camera.z
    spread = Vec(trajectory.right.z, trajectory.down.z, 0.0).length() / (trajectory.focal * trajectory.camera.z)

    def share(least: Plane) -> Array:
        return clamp((middle - least) / spread + 0.5, 0.0, 1.0).sum()

    hits = share(0.0)
    return _bisect(lambda least: 2 * share(least) >= hits, 10)
