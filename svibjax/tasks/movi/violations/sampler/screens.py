"""The screens: their poses, what they hide from a camera, and how large they must be to hide given points.

A screen is a flap that is hinged to the ground along x. Its *tilt* is 0 when it stands upright, and π/2 when it lies
flat towards −y, where the camera is.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.kernels.values import Scalar
from svibjax.renderers.building import rotation
from svibjax.renderers.geometry.vectors import floats

THICKNESS = 0.08
_CORNERS = floats(list(itertools.product((-1, 1), repeat=3)))


class Screen(NamedTuple):
    """A screen that runs from `left` to `right` along x, is `height` high when upright, and is hinged at `y`."""

    left: Array
    right: Array
    height: Array
    y: Array

    @property
    def sides(self) -> Array:
        """[3]: its width, thickness and height."""
        return jnp.stack([self.right - self.left, jnp.full_like(self.y, THICKNESS), self.height])

    def poses(self, tilts: Array) -> tuple[Array, Array]:
        """The positions [T, 3] of its centre and its rotations [T, 3, 3], for `tilts` [T]."""
        rotations = jax.vmap(lambda tilt: rotation(x=tilt))(tilts)
        hinge = jnp.stack([(self.left + self.right) / 2, self.y, jnp.full_like(self.y, THICKNESS / 2)])
        return hinge + rotations[..., 2] * ((self.height - THICKNESS) / 2), rotations

    def hides(self, tilt: Array, camera: Array, points: Array, margin: Scalar = 0.0) -> Array:
        """[...]: whether each of the `points` [..., 3] is behind the screen, by `margin` from its top and its sides."""
        x, z, is_behind = _crossings(self.y, tilt, camera, points)
        is_inside = (self.left + margin < x) & (x < self.right - margin) & (z > 0) & (z < self.height - margin)
        return is_behind & is_inside


def _crossings(y: Array, tilt: Scalar, camera: Array, points: Array) -> tuple[Array, Array, Array]:
    """Where the lines from `camera` [3] to `points` [..., 3] meet the plane of a screen whose hinge is at `y`.

    Returns:
        Each crossing's x, its distance up the screen from the lower edge, and whether it is nearer than the point.
    """
    cos, sin = jnp.cos(tilt), jnp.sin(tilt)

    def local(place: Array) -> tuple[Array, Array, Array]:
        back, up = place[..., 1] - y, place[..., 2] - THICKNESS / 2
        return place[..., 0], back * cos + up * sin, up * cos - back * sin + THICKNESS / 2

    (eye_x, eye_back, eye_up), (x, back, up) = local(camera), local(points)
    is_behind = eye_back * back < 0
    share = eye_back / jnp.where(is_behind, eye_back - back, 1.0)
    return eye_x + share * (x - eye_x), eye_up + share * (up - eye_up), is_behind


def fitted_screen(y: Array, cameras: Array, points: Array, is_hidden: Array, margins: Array) -> Screen:
    """The smallest upright screen at `y` that hides some objects in some frames, widened by margins.

    Args:
        y: The place of the hinge, which is in front of all the points.
        cameras: [T, 3]: the camera's positions.
        points: [T, O, K, 3]: K points that enclose each object.
        is_hidden: [T, O]: which objects to hide in each frame.
        margins: [3]: what is added on the left, on the right and on top.
    """
    x, z, _ = jax.vmap(lambda camera, seen: _crossings(y, 0.0, camera, seen))(cameras, points)
    left, right, top = (reach.max(where=is_hidden[..., None], initial=-jnp.inf) for reach in (-x, x, z))
    return Screen(-left - margins[0], right + margins[1], top + margins[2], y)


def box_corners(centers: Array, halves: Array) -> Array:
    """[..., 8, 3]: the corners of boxes along the world's axes, cut off at the ground. Both arguments are [..., 3]."""
    corners = centers[..., None, :] + halves[..., None, :] * jnp.expand_dims(_CORNERS, range(centers.ndim - 1))
    return corners.at[..., 2].max(0.0)


def with_shadows(points: Array, sun: Array) -> Array:
    """[..., 2K, 3]: `points` [..., K, 3], and then their shadows on the ground. `sun` is the direction to the sun."""
    slant = jnp.expand_dims(sun / sun[2], range(points.ndim - 1))
    return jnp.concatenate([points, points - points[..., 2:] * slant], axis=-2)
