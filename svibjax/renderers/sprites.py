"""The 2D renderer: flat shapes with analytic edge coverage."""

import enum
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.camera import pixel_centers
from svibjax.renderers.encoding import pack, unpack
from svibjax.renderers.loops import take
from svibjax.renderers.vectors import TINY, Plane, Vec, clamp, larger, mix, ramp, smaller

EDGE = 0.72  # the radius in pixels of the smooth step that comes closest to a Lanczos reduction


class Sprite(enum.IntEnum):
    """Outlines of area 1. The triangle points up, and the star's four tips lie on the axes."""

    CIRCLE = 0
    TRIANGLE = 1
    SQUARE = 2
    STAR = 3


class Sprites(NamedTuple):
    """A 2D scene of N shapes on the unit square, whose origin is at the bottom left.

    The square fits inside the image, in the middle. Any number may be traced.

    Attributes:
        shape: [N] members of `Sprite`.
        position: [N, 2] centres.
        size: [N] square roots of the areas.
        color: [N, 3] as displayed, from 0 to 1.
        rotation: [N] in radians, anticlockwise; none by default.
        layer: [N]; a higher layer is painted later, and ties go by index.
        present: [N]; false marks padding.
    """

    shape: Plane
    position: Plane
    size: Plane
    color: Plane
    rotation: Plane = None
    layer: Plane = 0.0
    present: Plane = True
    background: Plane = (0.0, 0.0, 0.0)


def _outlines() -> np.ndarray:
    """Per shape: the weights of the terms in `_distance`, and last the distance from the centre to an edge."""
    tip = 2**-0.25
    corner = tip / 2 / math.sqrt(2)
    edge = math.hypot(corner, tip - corner)
    return np.array(
        [
            (1, 0, 0, 0, 0, 0, math.pi**-0.5),
            (0, 0, 0, math.sqrt(3) / 2, 0.5, 1, 27**-0.25),
            (0, 1, 0, 0, 0, 0, 0.5),
            (0, corner / edge, (tip - corner) / edge, 0, 0, 0, tip * corner / edge),
        ],
        np.float32,
    )


def _distance(weights: Array, size: Array, x: Array, y: Array) -> Array:
    """The signed distance to the nearest edge's line. Symmetry folds all four outlines into one formula."""
    round_, far, near, side, top, bottom, inradius = weights
    across, up = jnp.abs(x), jnp.abs(y)
    fourfold = round_ * jnp.sqrt(x * x + y * y + TINY) + far * larger(across, up) + near * smaller(across, up)
    return fourfold + larger(side * across + top * y, -bottom * y) - inradius * size


def render_sprites(
    sprites: Sprites, softness: Plane, size: tuple[int, int], as_float: bool, amodal: bool
) -> dict[str, Array]:
    count, side = sprites.shape.shape[0], min(size)
    x, y = pixel_centers(size)
    x, y = x - (size[1] - side) / 2, (size[0] + side) / 2 - y
    slots = jnp.arange(count, dtype=jnp.int32)
    layer = jnp.broadcast_to(sprites.layer, (count,))
    below = (layer < layer[:, None]) | ((layer == layer[:, None]) & (slots < slots[:, None]))
    order = ((below.sum(axis=1) == slots[:, None]) * slots).sum(axis=1, dtype=jnp.int32)
    levels = 1.0 if as_float else 255.0

    def paint_of(color: Array) -> Array:
        return color if as_float else clamp(color, 0.0, 1.0) * levels

    shown = jnp.broadcast_to(sprites.present, (count,))
    rows = (
        jnp.asarray(_outlines())[sprites.shape],
        sprites.position * side,
        jnp.where(shown, sprites.size * side, -1e6),
    )
    rows = jax.tree.map(lambda field: field[order], (*rows, paint_of(sprites.color), sprites.rotation))

    image, ids, inside = Vec.of(paint_of(sprites.background)), jnp.int32(0), []
    for rank in range(count):
        weights, center, extent, color, angle = take(rows, rank)
        across, up = x - center[0], y - center[1]
        if angle is not None:
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            across, up = cos * across + sin * up, cos * up - sin * across
        distance = _distance(weights, extent, across, up)
        image = mix(image, Vec.of(color), ramp(distance * (-1 / (EDGE + softness))))
        ids = jnp.where(distance < 0, order[rank] + 1, ids)
        inside.append(distance < 0)

    planes = (image.stack(), ids.astype(jnp.uint8)) if as_float else unpack(pack(image, ids))
    result = dict(zip(("image", "mask"), planes, strict=True))
    if amodal:
        result["amodal_masks"] = jnp.stack(inside)[below.sum(axis=1)]
    return result
