"""Find flat shapes on a black ground, follow them through a clip, and draw them. Nothing here is learned.

A *sprite* has one colour, and is a disc, a triangle, a square or a four-pointed star of any size. Its *pose* is the
centre of its pixels and the direction of one of its tips, which comes from a moment of those pixels. Lengths are in
image widths, with y up. B counts clips, T frames, N sprites, and K the pixels of a frame that are not black.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.baselines.nets.interaction import as_outline
from svibjax.baselines.nets.layers import as_floats, cell_centres
from svibjax.physics.planar.outlines import Vec2, make_outline, nearest_tip

# For each kind of shape at an area of 1: its tips, their distance from the centre, the distance of the waist between
# two tips, and the radius of rounding.
_KINDS = (
    (4, 0.0, 0.0, math.pi**-0.5),
    (3, 2 * 27**-0.25, 27**-0.25, 0.0),
    (4, 0.5**0.5, 0.5, 0.0),
    (4, 2**-0.25, 2**-1.25, 0.0),
)
KINDS, _TRIANGLE = len(_KINDS), 1
_OUTLINES = np.array([jax.tree.leaves(make_outline(*kind)) for kind in _KINDS], np.float32)
_IS_LENGTH = np.array([1, 0, 0, 1, 1, 0, 0], bool)  # for each column of `_OUTLINES`
# The size of the mean of z³ and of z⁴ over each kind, with z a complex offset from its centre. Blur changes neither.
_MOMENTS = np.array([(0, 0), (0.0675, 0), (0, 0.0167), (0, 0.0401)], np.float32)
_LIT, _SOLID = 0.03, 0.35  # the least brightness of a pixel that is read, and of one that is inside a sprite
_SAME_COLOR = 0.25  # two colours count as one if no channel differs by this much
_LIT_SHARE = 0.04  # the share of a frame's pixels that is kept for each sprite
_LEAST_DEPTH = 0.033  # a sprite has a pixel at least this far from any dark one
# For each pass over a frame: how strictly a pixel must have a sprite's hue, and how many pixels outside it may lie.
_PASSES = np.array([(60, 1e3), (60, 4), (20, 2), (20, 1.5)], np.float32)


class Sprites(NamedTuple):
    """What stays the same of each sprite in a clip.

    Attributes:
        colors: [B, N, 3], from 0 to 1.
        kinds: [B, N]: 0 for a disc, 1 for a triangle, 2 for a square and 3 for a star.
        sizes: [B, N]: the square root of the area.
        present: [B, N]: false for a slot in which nothing was found.
    """

    colors: Array
    kinds: Array
    sizes: Array
    present: Array

    @property
    def outlines(self) -> Array:
        """[B, N, 7]: the fields of each sprite's `Outline`."""
        return jnp.asarray(_OUTLINES)[self.kinds] * jnp.where(_IS_LENGTH, self.sizes[..., None], 1)

    @property
    def tips(self) -> Array:
        """[B, N]: the number of each sprite's tips, which is taken as 4 for a disc."""
        return jnp.where(self.kinds == _TRIANGLE, 3.0, 4.0)

    def distances(self, poses: Array, x: Array, y: Array) -> Array:
        """[B, N, K]: how far points [B, 1, K] lie outside each sprite in `poses` [B, N, 3]; negative inside."""
        outline = as_outline(jnp.moveaxis(self.outlines, -1, 0)[..., None])
        centre_x, centre_y, angle = jnp.moveaxis(poses, -1, 0)[..., None]
        offset = Vec2(x - centre_x, y - centre_y).turned_back(Vec2(jnp.cos(angle), jnp.sin(angle)))
        along, across = offset.turned_back(nearest_tip(outline, offset))
        to_edge = outline.edge.y * (along - outline.tip) - outline.edge.x * jnp.abs(across)
        return jnp.where(outline.tip > 0, to_edge, jnp.sqrt(offset.dot(offset)) - outline.rounding)


def _places(side: int) -> np.ndarray:
    """[side², 2]: the x and y of each pixel's centre."""
    return cell_centres(side, side).reshape(-1, 2) * np.array([1, -1], np.float32) + np.array([0, 1], np.float32)


class _Pixels(NamedTuple):
    """The pixels of a frame that are not black: their places `x` and `y` [B, 1, K], and their `colors` [B, 3, K]."""

    x: Array
    y: Array
    colors: Array

    @staticmethod
    def of(frames: Array, sprites: int) -> "_Pixels":
        """List the pixels of frames [B, side, side, 3], with black ones as padding."""
        side, flat = frames.shape[1], frames.reshape(len(frames), -1, 3)
        count = min(side**2, math.ceil(_LIT_SHARE * sprites * side**2))
        is_lit = as_floats(jnp.maximum(jnp.maximum(flat[..., 0], flat[..., 1]), flat[..., 2])) > _LIT
        before = jnp.cumsum(is_lit, axis=1, dtype=jnp.int32)
        numbers = jax.vmap(lambda counts: jnp.searchsorted(counts, np.arange(1, count + 1, dtype=np.int32)))(before)
        colors = as_floats(jnp.take_along_axis(flat, numbers[..., None], axis=1, mode="fill", fill_value=0))
        row, column = (each[:, None].astype(jnp.float32) + 0.5 for each in jnp.divmod(numbers, side))
        return _Pixels(column / side, 1 - row / side, colors.swapaxes(1, 2))


def _moments(sprites: Sprites, poses: Array, pixels: _Pixels, side: int, setting: Array) -> tuple[Array, Array, Array]:
    """Share the pixels among the sprites by hue and by nearness, under one of the `_PASSES`.

    Returns:
        Each sprite's area [B, N], its new centre [B, N, 2], and the means of z³ and z⁴ [B, N, 2] round that centre.
    """
    strictness, reach = setting
    products = sum(sprites.colors[..., axis, None] * pixels.colors[:, None, axis] for axis in range(3))
    own = (sprites.colors**2).sum(axis=-1, keepdims=True) + 1e-6
    cosines = products * jax.lax.rsqrt(own * (pixels.colors**2).sum(axis=1, keepdims=True) + 1e-12)
    outside = sprites.distances(poses, pixels.x, pixels.y) * side
    claims = sprites.present[..., None] * jnp.exp(strictness * (cosines - 1)) / jnp.maximum(2 + 2 * outside, 1) ** 4
    weights = claims / (claims.sum(axis=1, keepdims=True) + 1e-30) * jnp.minimum(products / own, 1) * (outside < reach)
    total = weights.sum(axis=-1) + 1e-3  # a sprite without pixels stays where it was
    centres = [
        poses[..., axis] + (weights * (places - poses[..., axis, None])).sum(axis=-1) / total
        for axis, places in enumerate((pixels.x, pixels.y))
    ]
    offset = Vec2(pixels.x - centres[0][..., None], pixels.y - centres[1][..., None])
    square = offset.turned(offset)
    powers = [
        jax.lax.complex(*((weights * part).sum(axis=-1) / total for part in square.turned(factor)))
        for factor in (offset, square)
    ]
    return total / side**2, jnp.stack(centres, axis=-1), jnp.stack(powers, axis=-1)


def _poses(sprites: Sprites, centres: Array, powers: Array) -> Array:
    angles = jnp.angle(jnp.where(sprites.kinds == _TRIANGLE, powers[..., 0], powers[..., 1])) / sprites.tips
    return jnp.concatenate([centres, jnp.where(sprites.kinds > 0, angles, 0)[..., None]], axis=-1)


def _seeds(frame: Array, count: int) -> tuple[Array, Array, Array]:
    """The places, colours and depths of the `count` pixels that lie deepest inside distinct sprites of one frame."""
    side, places, colors = len(frame), _places(len(frame)), frame.reshape(-1, 3)
    steps = np.square(np.arange(side + 2)[:, None] - np.arange(1, side + 1)).astype(np.float32)
    squares = jnp.pad(jnp.where(frame.max(axis=-1) > _SOLID, np.float32(side**2), 0), 1)
    for _ in range(2):  # the Euclidean distance transform, along one axis and then the other
        squares = (squares[:, :, None] + steps[:, None]).min(axis=0)
    # Where two sprites touch, a pixel lies deep but has a blend of their colours.
    changes = (jnp.abs(frame - jnp.roll(frame, shift, axis)).max(axis=-1) for shift in (-1, 1) for axis in (0, 1))
    squares *= jnp.stack(list(changes)).max(axis=0) < _SAME_COLOR

    def pick(depths: Array, _: None) -> tuple[Array, tuple[Array, Array, Array]]:
        best = depths.argmax()
        place, color, depth = jnp.asarray(places)[best], colors[best], depths[best]
        is_near = jnp.linalg.norm(places - place, axis=-1) < jnp.maximum(1.5 * depth, depth + 1.5 / side)
        return jnp.where(is_near & (jnp.abs(colors - color).max(axis=-1) < _SAME_COLOR), 0, depths), (
            place,
            color,
            depth,
        )

    return jax.lax.scan(pick, jnp.sqrt(squares).ravel() / side, length=count)[1]


def _find(frames: Array, count: int) -> tuple[Sprites, Array]:
    """Find up to `count` sprites in each frame [B, side, side, 3], and their poses. Each starts as a disc."""
    places, colors, depths = jax.vmap(lambda frame: _seeds(frame, count))(as_floats(frames))
    present, pixels = depths > _LEAST_DEPTH, _Pixels.of(frames, count)

    def measure(found: tuple[Sprites, Array], _: None) -> tuple[tuple[Sprites, Array], None]:
        areas, centres, powers = _moments(*found, pixels, frames.shape[1], jnp.asarray(_PASSES[0]))
        moments = jnp.abs(powers) / areas[..., None] ** np.array([1.5, 2], np.float32)
        kinds = jnp.where(present, ((moments[..., None, :] - _MOMENTS) ** 2).sum(axis=-1).argmin(axis=-1), 0)
        sprites = Sprites(colors, kinds.astype(jnp.int32), jnp.sqrt(areas), present)
        return (sprites, _poses(sprites, centres, powers)), None

    discs = Sprites(colors, jnp.zeros(present.shape, jnp.int32), 2 * depths, present)
    poses = jnp.pad(jnp.where(present[..., None], places, 0.5), [(0, 0), (0, 0), (0, 1)])
    return jax.lax.scan(measure, (discs, poses), length=3)[0]


def track(clips: Array, count: int) -> tuple[Sprites, Array]:
    """Find up to `count` sprites in the first frame of clips [B, T, side, side, 3], and their poses [B, T, N, 3]."""
    sprites, first = _find(clips[:, 0], count)

    def follow(poses: Array, frames: Array) -> tuple[Array, Array]:
        pixels = _Pixels.of(frames, count)

        def refine(poses: Array, setting: Array) -> tuple[Array, None]:
            return _poses(sprites, *_moments(sprites, poses, pixels, frames.shape[1], setting)[1:]), None

        poses = jax.lax.scan(refine, poses, jnp.asarray(_PASSES))[0]
        return poses, poses

    return sprites, jax.lax.scan(follow, first, clips.swapaxes(0, 1))[1].swapaxes(0, 1)


def draw(sprites: Sprites, poses: Array, side: int) -> Array:
    """Draw sprites in their poses [B, T, N, 3] as clips [B, T, side, side, 3], with the last sprite on top."""
    x, y = jnp.asarray(_places(side)).T[:, None, None]

    def frames(poses: Array) -> Array:
        covers = jnp.clip(0.5 - side * sprites.distances(poses, x, y), 0, 1) * sprites.present[..., None]
        image = jnp.zeros((len(poses), side**2, 3), jnp.float32)
        for cover, color in zip(covers.swapaxes(0, 1), sprites.colors.swapaxes(0, 1), strict=True):
            image += cover[..., None] * (color[:, None] - image)
        return image.reshape(-1, side, side, 3)

    return jax.lax.map(frames, poses.swapaxes(0, 1)).swapaxes(0, 1)
