"""Procedural surface patterns.

A pattern maps texture coordinates to a colour multiplier, whose mean is near 1, and an opacity.
`blur` is a pixel's width in texture units: detail finer than that fades to its mean.
"""

import enum
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from svibjax.renderers.loops import select_case
from svibjax.renderers.vectors import Plane, Vec, clamp, larger, mix, ramp, smaller


class Texture(enum.IntEnum):
    PLAIN = 0
    RED_BRICK = 1
    PAINTED_BRICK = 2
    CHAINMAIL = 3
    DENIM = 4
    FELT = 5
    STAINED_STEEL = 6
    ROOF_TILES = 7
    WOOD = 8


Pattern = tuple[Vec, Plane]
_NEUTRAL = Vec(1.0, 1.0, 1.0)


def _random(column: Array, row: Array) -> Array:
    """A fixed value in [−1, 1] for each cell of a grid."""
    # Adding 1.5 × 2^23 leaves a whole number in the low bits, which is cheaper than a conversion.
    first, second = (
        lax.bitcast_convert_type(lax.stop_gradient(v) + 12582912.0, jnp.int32) for v in (column, row)
    )
    bits = first * 0x2C1B3C6D + second * 0x297A2D39
    bits = (bits ^ lax.shift_right_logical(bits, jnp.int32(15))) * 0x6C8E9CF5
    bits = (bits ^ lax.shift_right_logical(bits, jnp.int32(13))) * 0x5BD1E995
    return bits.astype(jnp.float32) * 2.0**-31


def _cell(value: Array) -> tuple[Array, Array]:
    """The index of the unit cell that holds `value`, and the offset from its middle."""
    index = jnp.floor(value)
    return index, value - index - 0.5


def _noise(u: Array, v: Array, blur: Plane) -> Array:
    """Smooth noise in [−1, 1], with features one unit wide."""
    (column, across), (row, up) = _cell(u), _cell(v)
    across, up = ramp(2 * across), ramp(2 * up)
    low, high = (mix(_random(column, r), _random(column + 1, r), across) for r in (row, row + 1))
    return mix(low, high, up) / larger(blur, 1.0)


def _line(distance: Array, half_width: float, blur: Plane) -> Array:
    """The share of a pixel that a line covers, from the pixel's `distance` to its middle."""
    width = larger(blur, half_width)
    return ramp((width - 2 * jnp.abs(distance) + half_width) / width) * (
        2 * half_width / (width + half_width)
    )


def _bricks(u: Array, v: Array, blur: Plane, length: float, header: float) -> tuple[Array, Array]:
    """Courses 0.66 high, of a brick and a `header` in turn. Gives the mortar's share and a value per brick."""
    course, up = _cell(v * (1 / 0.66))
    period = length + header
    pair, along = _cell(u * (1 / period) + 0.5 * course)
    along = jnp.abs(along) * period
    mortar = larger(_line((0.5 - jnp.abs(up)) * 0.66, 0.05, blur), _line(along - length / 2, 0.05, blur))
    shade = _random(2 * pair + (along > length / 2), course)
    return mortar, shade * (1 - mortar) / larger(blur * 2, 1.0)


def _red_brick(u: Array, v: Array, blur: Plane) -> Pattern:
    mortar, shade = _bricks(u, v, blur, 2.2, 1.1)
    dust = 0.7 * shade + _noise(u * 1.5, v * 4, blur * 4)
    clay = Vec(1.1, 1.03, 1.0) + Vec(0.16, 0.3, 0.36) * dust
    return mix(clay, Vec(0.25, 0.55, 0.75), mortar), 1.0


def _painted_brick(u: Array, v: Array, blur: Plane) -> Pattern:
    mortar, shade = _bricks(u, v, blur, 2.4, 2.4)
    wear = _noise(u * 1.3, v * 3, blur * 3)
    return _NEUTRAL * (1.04 + 0.04 * shade + 0.05 * wear - mortar * (0.36 + 0.3 * wear)), 1.0


def _chainmail(u: Array, v: Array, blur: Plane) -> Pattern:
    spacing, radius = 1.36, 0.8
    across, up = (jnp.abs(_cell(value * (1 / spacing))[1]) * spacing for value in (u, v))
    near, far = smaller(across, up), larger(across, up)
    own, linked = (
        _line(Vec(near, reach, 0.0).length() - radius, 0.065, blur) for reach in (far, spacing - far)
    )
    glint = 1.0 + 0.9 * _noise(u * 2.5, v * 2.5, blur * 2.5)
    return _NEUTRAL * glint, own + linked - own * linked


def _denim(u: Array, v: Array, blur: Plane) -> Pattern:
    threads = _noise((u + v) * 6, (v - u) * 9, blur * 9) + 0.7 * _noise(
        u * 1.1 - v * 0.5, v * 7 + u * 3, blur * 7
    )
    return _NEUTRAL + Vec(0.5, 0.42, 0.3) * threads, 1.0


def _felt(u: Array, v: Array, blur: Plane) -> Pattern:
    return _NEUTRAL * (1.0 + 0.12 * _noise(u * 14, v * 14, blur * 14)), 1.0


def _stained_steel(u: Array, v: Array, blur: Plane) -> Pattern:
    fine = _noise(u * 4.3 + v * 2, v * 4.3 - u * 2, blur * 4)
    rust = ramp((_noise(u * 1.3, v * 1.3, blur) + 0.5 * fine - 0.78) * 5)
    return mix(_NEUTRAL * (1.0 + 0.15 * fine), Vec(1.3, 0.55, 0.28), rust), 1.0


def _roof_tiles(u: Array, v: Array, blur: Plane) -> Pattern:
    column, across = _cell(u * (1 / 1.55))
    row, up = _cell(v * (1 / 1.95) + 0.35 * across**2)
    pick = _random(column, row)
    clay = mix(Vec(1.05, 0.55, 0.8) * (1 + 0.3 * pick), Vec(1.6, 3.4, 1.9), (pick > 0.5).astype(jnp.float32))
    sharp = 1 / larger(blur * 1.5, 1.0)
    barrel = 1.0 + (0.38 - 4.56 * across**2) * sharp
    joints = larger(
        _line((0.5 - jnp.abs(across)) * 1.55, 0.1, blur), _line((0.5 - jnp.abs(up)) * 1.95, 0.08, blur)
    )
    return mix(_NEUTRAL, clay, sharp) * (barrel * (1.08 - 0.9 * joints)), 1.0


def _wood(u: Array, v: Array, blur: Plane) -> Pattern:
    broad = _noise(u * 0.16, v * 1.3, blur * 1.3)
    grain = 0.6 * broad + _noise(u * 0.3, v * 6 + broad, blur * 5)
    return _NEUTRAL + Vec(0.13, 0.26, 0.3) * grain, 1.0


_PATTERNS: dict[Texture, Callable[[Array, Array, Plane], Pattern]] = {
    Texture.PLAIN: lambda u, v, blur: (_NEUTRAL, 1.0),
    Texture.RED_BRICK: _red_brick,
    Texture.PAINTED_BRICK: _painted_brick,
    Texture.CHAINMAIL: _chainmail,
    Texture.DENIM: _denim,
    Texture.FELT: _felt,
    Texture.STAINED_STEEL: _stained_steel,
    Texture.ROOF_TILES: _roof_tiles,
    Texture.WOOD: _wood,
}


def pattern(texture: Array, textures: Sequence[Texture], u: Array, v: Array, blur: Array) -> Pattern:
    """Evaluate `texture`, which is one of `textures`."""
    if tuple(textures) == (Texture.PLAIN,):
        return _NEUTRAL, 1.0

    def fill(plane: Plane) -> Array:
        return jnp.broadcast_to(jnp.asarray(plane, jnp.float32), u.shape)

    def evaluate(case: Texture) -> Pattern:
        color, opacity = _PATTERNS[case](u, v, blur)
        return color.map(fill), fill(opacity)

    return select_case(texture, textures, evaluate)


def solidity(texture: Array) -> Array:
    """The share of light that a surface with this texture stops."""
    return jnp.where(texture == Texture.CHAINMAIL, jnp.float32(0.5), jnp.float32(1.0))


def _bearing(x: Array, y: Array) -> Array:
    """atan2(y, x) within 0.005 rad. The exact one does not vectorise on CPUs."""
    ratio = smaller(jnp.abs(x), jnp.abs(y)) / (larger(jnp.abs(x), jnp.abs(y)) + 1e-6)
    angle = ratio * (math.pi / 4 + 0.273 * (1 - ratio))
    angle = jnp.where(jnp.abs(y) > jnp.abs(x), math.pi / 2 - angle, angle)
    angle = jnp.where(x < 0, math.pi - angle, angle)
    return jnp.where(y < 0, -angle, angle)


def object_coordinates(point: Vec, normal: Vec, wrap: Array) -> tuple[Array, Array]:
    """Texture coordinates from a point and a normal in an object's own frame."""
    facing = normal.map(jnp.abs)
    on_top = facing.z > 1.2 * larger(facing.x, facing.y)
    box_u = jnp.where(~on_top & (facing.x > facing.y), point.y, point.x)
    box_v = jnp.where(on_top, point.y, point.z)
    # Towards the poles, going inwards continues going up.
    inward = (1 - Vec(point.x, point.y, 0.0).length()) * clamp(2 * normal.z, -1.0, 1.0)
    return jnp.where(wrap, 0.8 * _bearing(point.x, point.y), box_u), jnp.where(
        wrap, point.z + 0.7 * inward, box_v
    )
