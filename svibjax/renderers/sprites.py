"""The 2D renderer: flat shapes with analytic edge coverage."""

import enum
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.cpu import one_by_one
from svibjax.kernels.worklists import take_rows
from svibjax.renderers.camera import pixel_centers
from svibjax.renderers.encoding import blend, pack, unpack
from svibjax.renderers.settings import Settings
from svibjax.renderers.vectors import TINY, Plane, Vec, clamp, larger, mix, positive, ramp, smaller

EDGE = 0.72  # the radius in pixels of the smooth step that comes closest to a Lanczos reduction


class Sprite(enum.IntEnum):
    """Outlines of area 1. The triangle points up, and the star's four tips lie on the axes."""

    CIRCLE = 0
    TRIANGLE = 1
    SQUARE = 2
    STAR = 3


class Sprites(NamedTuple):
    """A 2D scene of N shapes on the unit square, whose origin is at the bottom left.

    The square fits inside the image, in the middle. Each number may be traced.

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


_STAR_TIP = 2**-0.25
_STAR_CORNER = _STAR_TIP / 2 / math.sqrt(2)  # both coordinates of an inner corner
_STAR_NORMAL = np.array([_STAR_CORNER, _STAR_TIP - _STAR_CORNER]) / math.hypot(_STAR_CORNER, _STAR_TIP - _STAR_CORNER)
# Per shape: the six weights of `_distance`, the distance to an edge, and the reach across, up and down.
_OUTLINES = np.array(
    [
        (1, 0, 0, 0, 0, 0, *[math.pi**-0.5] * 4),
        (0, 0, 0, math.sqrt(3) / 2, 0.5, 1, 27**-0.25, 3**-0.25, 2 * 27**-0.25, 27**-0.25),
        (0, 1, 0, 0, 0, 0, *[0.5] * 4),
        (0, *_STAR_NORMAL, 0, 0, 0, _STAR_TIP * _STAR_NORMAL[0], *[_STAR_TIP] * 3),
    ],
    np.float32,
)


class _Stamp(NamedTuple):
    """A sprite in pixels, with y down."""

    outline: Array
    x: Array
    y: Array
    size: Array
    turn: tuple[Array, Array] | None  # cosine and sine


def place_sprites(sprites: Sprites, size: tuple[int, int]) -> tuple[Array, Array]:
    """The centres in image coordinates."""
    side = min(size)
    return size[1] / 2 + (sprites.position[:, 0] - 0.5) * side, size[0] / 2 - (sprites.position[:, 1] - 0.5) * side


def _distance(stamp: _Stamp, x: Array, y: Array) -> Array:
    """The signed distance to the nearest edge's line. Symmetry folds all four outlines into one formula."""
    round_, far, near, side, top, bottom, inradius = stamp.outline[:7]
    x, y = x - stamp.x, stamp.y - y
    if stamp.turn is not None:
        cos, sin = stamp.turn
        x, y = cos * x + sin * y, cos * y - sin * x
    across, up = jnp.abs(x), jnp.abs(y)
    fourfold = round_ * jnp.sqrt(x * x + y * y + TINY) + far * larger(across, up) + near * smaller(across, up)
    return fourfold + larger(side * across + top * y, -bottom * y) - inradius * stamp.size


def _windows(stamp: _Stamp, edge: Plane, size: tuple[int, int], window: tuple[int, int]) -> Array:
    """The top and left of a sprite's pixels, then how many windows a row of them has, and how many there are."""
    inradius, across, above, below = stamp.outline[6:]
    if stamp.turn is not None:
        across = above = below = larger(above, math.sqrt(2) * inradius)
    reach = stamp.size + edge / inradius
    start = jnp.stack([stamp.y - above * reach, stamp.x - across * reach])
    stop = jnp.stack([stamp.y + below * reach, stamp.x + across * reach])
    start, stop = (jnp.floor(clamp(bound + 0.5, 0.0, np.array(size, np.float32))) for bound in (start, stop))
    rows, columns = jnp.ceil(positive(stop - start) / np.array(window, np.float32))
    return jnp.stack([*start, columns, rows * columns]).astype(jnp.int32)


def _painted(under: Array, stamp: _Stamp, word: Array, edge: Plane, x: Array, y: Array) -> Array:
    """One sprite over packed pixels."""
    distance = _distance(stamp, x, y)
    return blend(under, word, ramp(distance * (-1 / edge)), distance < 0)


def _paint_in_windows(
    stamps: _Stamp, words: Array, background: Array, edge: Plane, size: tuple[int, int], window: tuple[int, int]
) -> tuple[Array, Array]:
    """The image and mask of sprites in their order, touching only the windows that cover each.

    Under `vmap` the frames go one by one, while all that comes before is done for the batch. Each sprite is one row
    of one table, as XLA hands a loop of more than a few steps from thread to thread.
    """
    window = min(size[0], window[0]), min(size[1], window[1])

    def as_row(stamp: _Stamp, word: Array) -> Array:
        reals = jnp.hstack([edge, stamp.x, stamp.y, stamp.size, *(stamp.turn or (1, 0)), stamp.outline])
        bits = lax.bitcast_convert_type(lax.stop_gradient(reals).astype(jnp.float32), jnp.int32)
        return jnp.hstack([_windows(stamp, edge, size, window), word, background, bits])

    is_turned = stamps.turn is not None

    def paint_window(row: Array, number: Array, canvas: Array) -> Array:
        (first_top, first_left, columns, _, word), reals = row[:5], lax.bitcast_convert_type(row[6:], jnp.float32)
        stamp = _Stamp(reals[6:], reals[1], reals[2], reals[3], (reals[4], reals[5]) if is_turned else None)
        top = first_top + lax.div(number, columns) * window[0]
        left = first_left + lax.rem(number, columns) * window[1]
        # A window at the border is moved back inside, over pixels that are painted already.
        corner = jnp.minimum(top, size[0] - window[0]), jnp.minimum(left, size[1] - window[1])
        x, y = pixel_centers(window)
        x, y = x + corner[1], y + corner[0]
        under = lax.dynamic_slice(canvas, corner, window, allow_negative_indices=False)
        patch = jnp.where((x > left) & (y > top), _painted(under, stamp, word, reals[0], x, y), under)
        return lax.dynamic_update_slice(canvas, patch, corner, allow_negative_indices=False)

    def paint_sprite(canvas: Array, row: Array) -> tuple[Array, None]:
        return lax.fori_loop(jnp.int32(0), row[3], functools.partial(paint_window, row), canvas), None

    @one_by_one
    def paint(table: Array) -> tuple[Array, Array]:
        return unpack(lax.scan(paint_sprite, jnp.full(size, table[0, 5]), table)[0])

    return paint(jax.vmap(as_row)(stamps, words))


def _row(table: PyTree, slot: Array) -> PyTree:
    return jax.tree.map(
        lambda leaf: lax.dynamic_index_in_dim(leaf, slot, 0, False, allow_negative_indices=False), table
    )


def render_sprites(sprites: Sprites, softness: Plane, settings: Settings) -> dict[str, Array]:
    """The image, the mask and, if asked for, the amodal masks."""
    count, size, edge = sprites.shape.shape[0], settings.size, EDGE if softness is None else EDGE + softness
    slots = jnp.arange(count, dtype=jnp.int32)
    layer = jnp.broadcast_to(sprites.layer, (count,))
    below = (layer < layer[:, None]) | ((layer == layer[:, None]) & (slots < slots[:, None]))
    order = ((below.sum(axis=1) == slots[:, None]) * slots).sum(axis=1, dtype=jnp.int32)
    stamps = _Stamp(
        jnp.asarray(_OUTLINES)[sprites.shape],
        *place_sprites(sprites, size),
        jnp.where(sprites.present, sprites.size * min(size), -1e6),
        None if sprites.rotation is None else (jnp.cos(sprites.rotation), jnp.sin(sprites.rotation)),
    )
    x, y = pixel_centers(size)

    def add_floats(planes: tuple[Vec, Array], slot: Array) -> tuple[tuple[Vec, Array], None]:
        distance = _distance(_row(stamps, slot), x, y)
        image = mix(planes[0], Vec.of(_row(sprites.color, slot)), ramp(-distance / edge))
        return (image, jnp.where(distance < 0, slot + 1, planes[1])), None

    def add_words(canvas: Array, slot: Array) -> tuple[Array, None]:
        return _painted(canvas, _row(stamps, slot), _row(words, slot), edge, x, y), None

    background, words = Vec.of(sprites.background), pack(Vec(*sprites.color.T), slots + 1)
    if settings.as_float:
        start = background.map(lambda level: jnp.full(size, level, jnp.float32)), jnp.zeros(size, jnp.int32)
        planes, ids = lax.scan(add_floats, start, order, unroll=4)[0]
        image, mask = planes.stack(), ids.astype(jnp.uint8)
    elif window := settings.schedule.sprite_window:
        ordered = jax.tree.map(lambda leaf: take_rows(leaf, order), stamps)
        image, mask = _paint_in_windows(ordered, take_rows(words, order), pack(background, 0), edge, size, window)
    else:
        image, mask = unpack(lax.scan(add_words, jnp.full(size, pack(background, 0)), order, unroll=8)[0])
    result = {"image": image, "mask": mask}
    if "amodal_masks" in settings.outputs:
        result["amodal_masks"] = jax.vmap(lambda stamp: _distance(stamp, x, y) < 0)(stamps)
    return result
