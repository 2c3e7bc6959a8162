"""Place a clip's objects one after another, each drawn again until it touches none of those before it.

Objects are kept apart by their *hulls*: each lies within both a box and a ball. So two objects are surely apart if
their boxes are, or their balls.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, random_words, uniform
from svibjax.core.retries import best_attempt
from svibjax.objects.modelling import Box
from svibjax.physics import rigid
from svibjax.tasks.catalogue_scenes.boxes import separation, turned
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.movi.sampler.cameras import distance_to_path

_TOSS_REACH, _TOSS_HEIGHTS, _TOSS_SPEED = 5.0, (1.0, 5.0), 4.0
_RESTING_REACH = 7.0
_LEAST_GAP, _CAMERA_GAP = 0.02, 1.0
# Kubric gives up after 100 attempts. Here each later attempt widens the region a little, so that all objects fit.
_USUAL_ATTEMPTS, _ATTEMPTS, _WIDENING = 100, 400, 0.05


class Hulls(NamedTuple):
    """The box and the ball that hold each of some objects. An empty slot has a box of size 0."""

    box: Box
    origin: Array  # of the object's model, which is the ball's centre
    radius: Array

    @staticmethod
    def of(solids: rigid.Shapes, variants: Array, sizes: Array, positions: Array, rotations: Array) -> "Hulls":
        """The hulls of objects whose centres of mass are at `positions`."""
        bounds, center, radius = (
            jnp.asarray(table, jnp.float32)[variants] for table in (solids.bounds, solids.center, solids.radius)
        )
        low, high, scale = bounds[..., 0, :], bounds[..., 1, :], sizes[..., None]
        origin = positions - turned(rotations, center * scale)
        box = Box(origin + turned(rotations, (low + high) / 2 * scale), (high - low) / 2 * scale, rotations)
        return Hulls(box, origin, radius * sizes)

    @property
    def reaches(self) -> Array:
        """[..., 3]: how far each box extends from its centre along the world's axes."""
        return turned(jnp.abs(self.box.axes), self.box.half)

    def gaps(self, others: "Hulls") -> Array:
        """A lower bound on the distance to each of the `others`. It is negative if they may overlap."""
        apart = jnp.sqrt(((self.origin - others.origin) ** 2).sum(axis=-1)) - self.radius - others.radius
        return jnp.maximum(separation(self.box, others.box), apart)


def _uniform_quaternion(rng: Rng) -> Array:
    """A uniformly random rotation, by Shoemake's method."""
    share, angles = rng.uniform(), rng.uniform(0.0, 2 * math.pi, (2,))
    weights = jnp.sqrt(jnp.stack([1 - share, share]))
    return jnp.concatenate([weights * jnp.cos(angles), weights * jnp.sin(angles)])


def lying(solids: rigid.Shapes, variant: Array, size: Array, pose: Array, yaw: Array) -> tuple[Array, Array]:
    """The height of an object's centre of mass and its rotation, in its stable `pose` on the floor, turned by `yaw`."""
    quaternion, height = (jnp.asarray(table, jnp.float32)[variant, pose] for table in solids.resting)
    zero = jnp.zeros_like(yaw)
    turn = jnp.stack([jnp.cos(yaw / 2), zero, zero, jnp.sin(yaw / 2)])
    rotation = rigid.rotation_matrix(rigid.multiply(turn, quaternion))
    return (height + turned(rotation, jnp.asarray(solids.center, jnp.float32)[variant])[2]) * size, rotation


def _candidate(
    solids: rigid.Shapes, words: Array, variant: Array, size: Array, is_tossed: Array, widening: Array
) -> tuple[Array, Array]:
    """A random position and rotation of one object, with its box inside the region of its kind."""
    rng, poses = Rng(uniform(words[1:])), solids.resting.height.shape[1]
    height, at_rest = lying(solids, variant, size, below(words[0], poses), rng.uniform(0.0, 2 * math.pi))
    rotation = jnp.where(is_tossed, rigid.rotation_matrix(_uniform_quaternion(rng)), at_rest)
    hull = Hulls.of(solids, variant, size, jnp.zeros(3, jnp.float32), rotation)
    reach = jnp.where(is_tossed, _TOSS_REACH, _RESTING_REACH) + widening
    low = jnp.stack([-reach, -reach, jnp.float32(_TOSS_HEIGHTS[0])]) + hull.reaches
    high = jnp.stack([reach, reach, _TOSS_HEIGHTS[1] + widening]) - hull.reaches
    position = rng.uniform(low, jnp.maximum(low, high), (3,)) - hull.box.center
    return position.at[2].set(jnp.where(is_tossed, position[2], height)), rotation


def place(
    solids: rigid.Shapes, key: Array, variants: Array, sizes: Array, is_tossed: Array, camera_path: Array
) -> tuple[Array, Array, Array]:
    """Place the objects of one clip. An empty slot has the size 0.

    An object at rest also keeps clear of the camera's path, so that the camera is not inside it.

    Returns:
        The centres of mass [O, 3], the rotations [O, 3, 3], and whether every object found a place.
    """
    slots, key_data = np.arange(len(sizes), dtype=np.int32), jax.random.key_data(key)

    def place_one(placed: tuple[Array, Array], slot: Array) -> tuple[tuple[Array, Array], Array]:
        others = Hulls.of(solids, variants, jnp.where(slots < slot, sizes, 0.0), *placed)
        variant, size, tossed = variants[slot], sizes[slot], is_tossed[slot]

        def attempt(number: Array) -> tuple[tuple[Array, Array], Array]:
            own_key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
            words = random_words(jax.random.fold_in(own_key, 2**16 + slot * _ATTEMPTS + number), 8)
            widening = jnp.maximum(number - _USUAL_ATTEMPTS, 0).astype(jnp.float32) * _WIDENING
            pose = _candidate(solids, words, variant, size, tossed, widening)
            hull = Hulls.of(solids, variant, size, *pose)
            is_clear = tossed | (distance_to_path(hull.origin, camera_path) > hull.radius + _CAMERA_GAP)
            return pose, (is_clear & (hull.gaps(others) > _LEAST_GAP).all()) | (size == 0)

        pose, score, _ = best_attempt(attempt, _ATTEMPTS)
        return jax.tree.map(lambda field, own: field.at[slot].set(own), placed, pose), score >= 1

    blank = jnp.zeros((len(slots), 3), jnp.float32), jnp.tile(jnp.eye(3, dtype=jnp.float32), (len(slots), 1, 1))
    (positions, rotations), fits = jax.lax.scan(place_one, blank, jnp.asarray(slots))
    return positions, rotations, fits.all()


def toss_velocities(rng: Rng, positions: Array) -> Array:
    """Random level velocities [O, 3], less each object's own x and y, so that the objects converge."""
    level = rng.uniform(-_TOSS_SPEED, _TOSS_SPEED, (len(positions), 2)) - positions[:, :2]
    return jnp.pad(level, ((0, 0), (0, 1)))
