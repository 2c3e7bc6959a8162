"""Cameras that frame a scene, and estimates of what they see of it.

The estimates read boxes and probe points, never the renderer, so that retuning it moves no object.
Image coordinates run from −0.5 to 0.5 over the shorter side, x right and y down.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.kernels.cpu import keep
from svibjax.objects.modelling import Box
from svibjax.renderers.scene import Kind, array_module, rotation
from svibjax.renderers.vectors import Plane, Vec, away_from_zero, compose, floats, larger, smaller
from svibjax.tasks.scenery.bodies import Body
from svibjax.tasks.scenery.boxes import corners, placed, turned

# The share of its box's outline that a part fills, by `Kind`.
_FILL = floats([0.62, 0.95, 0.75, 0.3, 0.6, 0.75])
_LEVEL = floats([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


class Eye(NamedTuple):
    """A camera. The rows of `rotation` are its right, down and forward; `focal` is in shorter sides."""

    position: Array
    rotation: Array
    focal: Array

    def project(self, points: Array) -> Array:
        """[..., 2]."""
        seen = turned(self.rotation, points - self.position)
        return seen[..., :2] * (self.focal / larger(seen[..., 2:], 1e-6))


def looking(elevation: Plane, roll: Plane) -> Array:
    """The rotation of a camera that faces world y, looks down by `elevation`, and is rolled clockwise."""
    return compose(jnp.swapaxes(compose(rotation(x=-elevation), rotation(z=roll)), 0, 1), _LEVEL)


def frame_points(points: Array, axes: Array, focal: Array, fill: Plane, shift: Array) -> Eye:
    """The nearest camera in which `points` [N, 3] span `fill` of the image, then moved aside within the rest.

    `shift` [2] is from −1 to 1.
    """
    seen, slope = turned(axes, points), fill / (2 * focal)
    high, low = ((side * seen[:, :2] - slope * seen[:, 2:]).max(axis=0) for side in (1, -1))
    depth = (-(high + low) / (2 * slope)).min()
    aside = (high - low) / 2 + shift * (0.98 - fill) / (2 * focal) * (seen[:, 2].min() - depth)
    return Eye(turned(axes.T, jnp.append(aside, depth)), axes, focal)


def outline_area(parts: Box, kinds: Any, ratios: Any, half: Any, toward: Any) -> Any:
    """About how much area an object's outline covers, seen along the unit vector `toward` of its own frame.

    Parts are taken to hide each other at random within the outline of the object's box. Takes NumPy or JAX arrays.
    """
    xp = array_module(parts, toward)

    def box_area(half: Any, cosines: Any) -> Any:
        return 4 * (abs(cosines) * xp.roll(half, 1, axis=-1) * xp.roll(half, 2, axis=-1)).sum(axis=-1)

    fill = xp.asarray(_FILL)[kinds] * xp.where(kinds == Kind.CYLINDER, 0.5 + 0.5 * ratios, 1)
    areas = box_area(parts.half, (parts.axes * toward[..., None, :, None]).sum(axis=-2)) * fill
    room = 0.7 * box_area(half, toward)
    return xp.maximum(room * (1 - xp.exp(-areas.sum(axis=-1) / room)), areas.max(axis=-1))


def image_share(body: Body, position: Array, turn: Array, eye: Eye) -> Array:
    """About the share of a square image that a body would cover if nothing hid it."""
    offset = position - eye.position
    toward = turned(jnp.swapaxes(turn, -1, -2), offset) / jnp.sqrt((offset**2).sum(axis=-1, keepdims=True))
    depth = (offset * eye.rotation[..., 2, :]).sum(axis=-1)
    return outline_area(body.parts, body.kinds, body.ratios, body.half, toward) * (eye.focal / depth) ** 2


def _hides(parts: Box, kinds: Array, points: Vec, camera: Vec) -> Array:
    """Whether the line from a point to the camera meets a part. Round parts count as slightly smaller boxes."""
    scale = Vec.of(1 / larger(parts.half, 1e-9)) * jnp.where(kinds == Kind.ELLIPSOID, 1.12, 1.0)
    scale, center = keep(scale), Vec.of(parts.center)
    start = (points - center).times_transposed(parts.axes) * scale
    step = keep((camera - center).times_transposed(parts.axes) * scale) - start
    inverse = step.map(lambda value: 1 / away_from_zero(value, 1e-9))
    middle, half = start * inverse * -1.0, inverse.map(jnp.abs)
    enters, leaves = functools.reduce(larger, middle - half), functools.reduce(smaller, middle + half)
    into, out = start + step * larger(enters, 0.0), start + step * leaves
    by_the_mouth = (kinds == Kind.TUBE) & (larger(into.x**2 + into.y**2, out.x**2 + out.y**2) < 0.8)
    return (larger(enters, 1e-4) < leaves) & (enters < 1) & ~by_the_mouth & (parts.half[..., 0] > 0)


def unhidden_share(bodies: Body, positions: Array, rotations: Array, present: Array, camera: Array) -> Array:
    """[O]: about the share of each of O bodies that the others leave in view."""
    count = positions.shape[0]
    points = Vec.of(bodies.probes).times(rotations[:, None]) + Vec.of(positions[:, None])
    points = keep(points.map(jnp.ravel))
    parts = keep(placed(bodies.parts, positions[:, None], rotations[:, None]))
    hidden = _hides(Box(*(field[:, :, None] for field in parts)), bodies.kinds[..., None], points, Vec.of(camera))
    is_other = np.arange(count)[:, None] != np.repeat(np.arange(count), bodies.probes.shape[1])
    hidden = (hidden.any(axis=1) & is_other & present[:, None]).any(axis=0)
    return 1 - hidden.reshape(count, -1).mean(axis=1, dtype=jnp.float32)


def projected_boxes(bodies: Body, positions: Array, rotations: Array, eye: Eye) -> Array:
    """[..., 4]: left, top, right and bottom round the images of the bodies' parts, hidden or not, from 0 to 1."""
    origin = Vec.of(eye.position - positions).times_transposed(rotations)
    right, down, forward = (Vec.of(row).times_transposed(rotations) for row in eye.rotation)
    right, down, forward, origin = jax.tree.map(lambda plane: keep(plane)[..., None], (right, down, forward, origin))
    # Padding takes the first part's place.
    points = corners(bodies.parts)
    points = jnp.where(bodies.parts.half[..., None, :1] > 0, points, points[..., :1, :, :])
    offset = Vec(*keep(jnp.moveaxis(points, -1, 0)).reshape(3, *points.shape[:-3], -1)) - origin
    seen = [offset.dot(axis) / offset.dot(forward) for axis in (right, down)]
    lows, highs = [plane.min(axis=-1) for plane in seen], [plane.max(axis=-1) for plane in seen]
    return jnp.stack(lows + highs, axis=-1) * eye.focal + 0.5
