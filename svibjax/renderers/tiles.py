"""Images as rows of tiles, which is how the 3D renderer holds every plane."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.kernels.bundles import LANES
from svibjax.kernels.cpu import store
from svibjax.renderers.vectors import Plane, mix

TILE = (8, 16)

Grid = tuple[int, int]
"""The rows and columns of tiles."""


class Point(NamedTuple):
    """In an image, in pixels."""

    x: Plane
    y: Plane

    def moved(self, by: "Point") -> "Point":
        return Point(self.x + by.x, self.y + by.y)


def grid_of(size: tuple[int, int], stride: int = 1) -> Grid:
    """The tiles that hold one sample for each `stride` × `stride` pixels of an image."""
    rows, columns = (-(-side // (tile * stride)) for side, tile in zip(size, TILE, strict=True))
    return rows, columns


def tile_corners(grid: Grid) -> Point:
    """[tiles]: each one's top left."""
    top, left = np.indices(grid, np.float32).reshape(2, -1)
    return Point(left * TILE[1], top * TILE[0])


def lane_centers() -> Point:
    """[1, LANES]: the pixel centres of a tile, from its corner."""
    y, x = np.indices(TILE, np.float32).reshape(2, 1, LANES) + np.float32(0.5)
    return Point(x, y)


def sample_points(size: tuple[int, int], stride: int = 1) -> Point:
    """[1, tiles, LANES]: the middles of blocks of `stride` × `stride` pixels."""
    axes = zip(tile_corners(grid_of(size, stride)), lane_centers(), strict=True)
    return Point(*(jnp.add(corner[None, :, None] * stride, lane[None] * stride) for corner, lane in axes))


def untile(tiles: Array, grid: Grid, size: tuple[int, int]) -> Array:
    """From [..., tiles, LANES] to [..., H, W]."""
    image = store(jnp.swapaxes(tiles.reshape(-1, grid[1], *TILE), 1, 2))
    return image.reshape(*tiles.shape[:-2], grid[0] * TILE[0], grid[1] * TILE[1])[..., : size[0], : size[1]]


def _stretch(samples: Array, axis: int, factor: int) -> Array:
    """Interpolate along one axis, from the middles of blocks to the middles of their parts."""
    first, last = lax.slice_in_dim(samples, 0, 1, axis=axis), lax.slice_in_dim(samples, -1, None, axis=axis)
    padded = jnp.concatenate([first, samples, last], axis)
    before, after = lax.slice_in_dim(padded, 0, -2, axis=axis), lax.slice_in_dim(padded, 2, None, axis=axis)
    offsets = ((np.arange(factor) + 0.5) / factor - 0.5).tolist()
    phases = [mix(samples, before if offset < 0 else after, abs(offset)) for offset in offsets]
    return store(lax.collapse(jnp.stack(phases, axis + 1), axis, axis + 2))


def interpolated_sum(fine: Array, coarse: Array, size: tuple[int, int], strides: tuple[int, int]) -> Array:
    """Two planes [N, tiles, LANES] at the `sample_points` of these strides, added at every pixel."""
    if strides == (1, 1):
        return fine + coarse
    rows, columns = grid_of(size)

    def image(tiles: Array, stride: int) -> Array:
        return untile(tiles, grid_of(size, stride), (rows * TILE[0] // stride, columns * TILE[1] // stride))

    def enlarged(samples: Array, factor: int) -> Array:
        return _stretch(_stretch(samples, 2, factor), 1, factor)

    both = store(image(fine, strides[0]) + enlarged(image(coarse, strides[1]), strides[1] // strides[0]))
    bands = enlarged(both, strides[0]).reshape(-1, TILE[0], columns, TILE[1])
    return store(jnp.swapaxes(bands, 1, 2)).reshape(len(fine), -1, LANES)
