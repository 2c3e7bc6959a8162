"""The poses of a camera and of two moving objects, the *actors*, over time, and the depth of the ground in view."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.records import Record
from svibjax.kernels.values import Scalar
from svibjax.renderers.camera import perspective
from svibjax.renderers.geometry.vectors import Vec, clamp, larger
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.motion.vocabulary import STRIDE

_RAYS = 32  # along each side of the image
_GRID = (np.arange(_RAYS, dtype=np.float32) + 0.5) / _RAYS - 0.5
_LOG_DEPTHS, _HALVINGS = (-2.0, 2.0), 12  # the median's bisection: log2 of its bounds, and its steps


class Trajectory(NamedTuple):
    """The camera's position and axes, and the actors' centres, in the world.

    Each component of each vector has one entry for each frame. `focal` is in units of the image's shorter side.
    """

    camera: Vec
    right: Vec
    down: Vec
    forward: Vec
    actors: tuple[Vec, Vec]
    focal: Array

    @staticmethod
    def of(camera_position: Array, camera_rotation: Array, positions: Array, focal: Array) -> "Trajectory":
        """Build a trajectory from one example's fields of the same names."""
        right, down, forward = (Vec.of(camera_rotation[:, row]) for row in range(3))
        actors = Vec.of(positions[:, 0]), Vec.of(positions[:, 1])
        return Trajectory(Vec.of(camera_position), right, down, forward, actors, focal)

    def at(self, frames: Array | slice | int) -> "Trajectory":
        """The poses in one frame, or in several."""
        return jax.tree.map(lambda component: component[frames] if component.ndim else component, self)

    def rotation(self) -> Array:
        """[..., 3, 3]: the camera's right, down and forward axes, as the rows of a matrix."""
        return jnp.stack([axis.stack() for axis in (self.right, self.down, self.forward)], axis=-2)

    def in_axes(self, vector: Vec) -> Vec:
        """Express a world vector in the camera's axes: right, down and forward."""
        return Vec(vector.dot(self.right), vector.dot(self.down), vector.dot(self.forward))

    def project(self, point: Vec) -> Vec:
        """Project a world point: x and y run from −0.5 to 0.5 over the image, and z is the depth.

        A point behind the camera lands far outside the image.
        """
        return perspective(point - self.camera, (self.right, self.down, self.forward), self.focal, 1e-3)

    def target(self, slot: Array) -> Vec:
        """The centre of the actor in this slot, 0 or 1, which may be traced."""
        return self.actors[0].map(lambda first, second: jnp.where(slot == 0, first, second), self.actors[1])


def shown_cameras(examples: Record) -> Pinhole:
    """[..., 9]: the camera of one example, or of a batch, in each of the nine frames that a model is shown."""
    position, rotation = examples.camera_position[..., ::STRIDE, :], examples.camera_rotation[..., ::STRIDE, :, :]
    return Pinhole(position, rotation, examples.focal[..., None])


def row(vector: Vec, frames: Array | slice) -> Vec:
    """A vector's values in one frame, or in several."""
    return vector.map(lambda component: component[frames])


def steps(vector: Vec) -> Vec:
    """A vector's change from each frame to the next."""
    return vector.map(jnp.diff)


def image_distance(first: Vec, second: Vec) -> Array:
    """The distance in the image between two projected points, whatever their depths."""
    return Vec(first.x - second.x, first.y - second.y, 0.0).length()


def in_window(window: Array, count: int, *, closed: bool) -> Array:
    """[count]: which frames lie in a window if `closed`, or otherwise which steps between frames do.

    `window` [2] is the first and the last frame that a question asks about.
    """
    numbers = jnp.arange(count, dtype=jnp.int32)
    return (numbers >= window[0]) & (numbers < window[1] + closed)


def background_depth(trajectory: Trajectory) -> Array:
    """The rules' unit of length: the median depth at which 32 × 32 rays in each frame meet the ground.

    The median is found by bisection, since counting rays is far cheaper than sorting them. Inverse depth is linear down
    a column of the grid, so the rays of a column that are nearer than a given depth are counted in closed form.
    """
    height = trajectory.camera.z[:, None]
    middle = -(trajectory.forward.z[:, None] + trajectory.right.z[:, None] * _GRID[None] / trajectory.focal) / height
    rays_per_unit = _RAYS * trajectory.focal * height / larger(jnp.abs(trajectory.down.z[:, None]), 1e-5)

    def nearer(inverse_depth: Scalar) -> Array:
        return clamp(jnp.ceil((middle - inverse_depth) * rays_per_unit + (_RAYS - 1) / 2), 0.0, _RAYS).sum()

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        between = (bounds[0] + bounds[1]) / 2
        is_beyond = 2 * nearer(jnp.exp2(-between)) >= hits
        return jnp.where(is_beyond, bounds[0], between), jnp.where(is_beyond, between, bounds[1])

    hits = nearer(0.0)
    low, high = lax.fori_loop(0, _HALVINGS, halve, (jnp.float32(_LOG_DEPTHS[0]), jnp.float32(_LOG_DEPTHS[1])))
    return jnp.exp2((low + high) / 2)
