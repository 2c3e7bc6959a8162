"""Place a camera so that it frames a scene, and project objects into its image.

Image coordinates run from −0.5 to 0.5 over the image's shorter side, with x to the right and y down.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.kernels.values import Scalar
from svibjax.renderers.building import rotation
from svibjax.renderers.camera import perspective
from svibjax.renderers.geometry.vectors import Vec, compose, floats
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import corners, turned

_LEVEL = floats([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # the rotation of a level camera that faces world y


class Pinhole(NamedTuple):
    """A pinhole camera.

    Attributes:
        position: [3]: its centre, in the world.
        rotation: [3, 3]: the rows are its right, down and forward axes, in the world.
        focal: Its focal length, in units of the image's shorter side.
    """

    position: Array
    rotation: Array
    focal: Array

    def project(self, points: Array) -> Array:
        """[..., 2]: the image coordinates of world `points` [..., 3]."""
        seen = perspective(Vec.of(points - self.position), [*map(Vec.of, self.rotation)], self.focal)
        return jnp.stack([seen.x, seen.y], axis=-1)


def looking(elevation: Scalar, roll: Scalar) -> Array:
    """The rotation of a camera that faces world y, looks down by `elevation` and rolls clockwise by `roll`.

    Both angles are in radians.
    """
    return compose(jnp.swapaxes(compose(rotation(x=-elevation), rotation(z=roll)), 0, 1), _LEVEL)


def frame_points(points: Array, axes: Array, focal: Array, fill: Scalar, shift: Array) -> Pinhole:
    """Place a camera as near as it can be while `points` span at most the share `fill` of the image's side.

    Args:
        points: [N, 3]: the world points to keep in view.
        axes: [3, 3]: the camera's rotation.
        focal: Its focal length, in units of the image's shorter side.
        fill: The share of the image's side that the points may span, up to 0.98.
        shift: [2], from −1 to 1: moves the camera right and down within the unfilled margin. 0 centres the points.
    """
    seen, slope = turned(axes, points), fill / (2 * focal)
    high, low = ((side * seen[:, :2] - slope * seen[:, 2:]).max(axis=0) for side in (1, -1))
    depth = (-(high + low) / (2 * slope)).min()
    aside = (high - low) / 2 + shift * (0.98 - fill) / (2 * focal) * (seen[:, 2].min() - depth)
    return Pinhole(turned(axes.T, jnp.append(aside, depth)), axes, focal)


def projected_boxes(bodies: Body, positions: Array, rotations: Array, camera: Pinhole) -> Array:
    """[..., 4]: the left, top, right and bottom of each body in the image, whether or not it is hidden.

    Each 2D box bounds the projected corners of the body's parts. The image's central square runs from 0 to 1.
    """
    origin = Vec.of(camera.position - positions).times_transposed(rotations)
    right, down, forward = (Vec.of(row).times_transposed(rotations) for row in camera.rotation)
    right, down, forward, origin = jax.tree.map(lambda component: component[..., None], (right, down, forward, origin))
    # Padding parts take the first part's corners, so that they do not widen the box.
    points = corners(bodies.parts)
    points = jnp.where(bodies.parts.half[..., None, :1] > 0, points, points[..., :1, :, :])
    offset = Vec.of(points.reshape(*points.shape[:-3], -1, 3)) - origin
    *seen, _ = perspective(offset, (right, down, forward), 1.0)
    lows, highs = [component.min(axis=-1) for component in seen], [component.max(axis=-1) for component in seen]
    return jnp.stack(lows + highs, axis=-1) * camera.focal + 0.5
