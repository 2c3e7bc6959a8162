"""Shift, blur and pool stacks of pictures [..., H, W] on the host, by products with banded matrices.

A matrix is cut into blocks of a few rows, and each block is multiplied with only the pixels that it reaches. That is
several times as fast on a CPU as a dense product, or as the sums of slices that XLA would compile.
"""

import functools

import numpy as np

BLUR_REACH = 2  # pixels

_BLOCK_ROWS = 16
_NEGLIGIBLE = 1e-9  # a weight that changes no sum in float32


class Filter:
    """A linear filter along one axis of a picture, given as a matrix [outputs, inputs]."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self._outputs, starts = matrix.astype(np.float32), len(matrix), range(0, len(matrix), _BLOCK_ROWS)
        is_reached = np.logical_or.reduceat(np.abs(matrix) > _NEGLIGIBLE, starts)
        firsts, ends = is_reached.argmax(axis=1), matrix.shape[1] - is_reached[:, ::-1].argmax(axis=1)
        spans = zip((slice(start, start + _BLOCK_ROWS) for start in starts), map(slice, firsts, ends), strict=True)
        self._blocks = [(rows, columns, self._matrix[rows, columns]) for rows, columns in spans]

    def part(self, pixels: slice) -> np.ndarray:
        """The square part of the matrix that leads from a span of pixels to the same span."""
        return self._matrix[pixels, pixels]

    def down(self, pictures: np.ndarray) -> np.ndarray:
        """Filter each column of float32 pictures [..., H, W]."""
        result = np.empty((*pictures.shape[:-2], self._outputs, pictures.shape[-1]), np.float32)
        for rows, columns, weights in self._blocks:
            np.matmul(weights, pictures[..., columns, :], out=result[..., rows, :])
        return result

    def across(self, pictures: np.ndarray) -> np.ndarray:
        """Filter each row of float32 pictures [..., H, W]."""
        lines = pictures.reshape(-1, pictures.shape[-1])
        result = np.empty((len(lines), self._outputs), np.float32)
        for rows, columns, weights in self._blocks:
            np.matmul(lines[:, columns], weights.T, out=result[:, rows])
        return result.reshape(*pictures.shape[:-1], -1)


@functools.lru_cache(maxsize=16)
def gaussian_means(side: int, count: int, sigma: float) -> Filter:
    """The filter that pools `side` pixels to `count` evenly spaced Gaussian means, with `sigma` in pixels."""
    offsets = (np.arange(count)[:, None] + 0.5) * side / count - (np.arange(side) + 0.5)
    bell = np.exp(-0.5 * np.minimum((offsets / sigma) ** 2, 64))  # capped, as denormal floats are slow
    return Filter(bell / bell.sum(axis=1, keepdims=True))


@functools.lru_cache(maxsize=4)
def _blur_terms(side: int) -> np.ndarray:
    """The matrices [3, side, side] that a blur of two three-tap passes multiplies by 1, its variance and the square."""
    neighbours = np.eye(side, k=1) + np.eye(side, k=-1)
    curvature = (neighbours - np.diag(neighbours.sum(axis=1))) / 4
    return np.array([np.eye(side), 2 * curvature, curvature @ curvature], np.float32)


@functools.lru_cache(maxsize=64)
def shift_and_blur(side: int, shift: float, variance: float) -> Filter:
    """The filter that shifts by linear interpolation, and then blurs by two passes of three taps. Units are pixels."""
    blur = (np.array([1, variance, variance**2], np.float32) @ _blur_terms(side).reshape(3, -1)).reshape(side, side)
    if not shift:
        return Filter(blur)
    places = np.arange(side)
    fractions, before = np.modf(np.clip(places - shift, 0, side - 1))
    moved = np.zeros((side, side), np.float32)
    moved[places, np.minimum(before.astype(int) + 1, side - 1)] = fractions
    moved[places, before.astype(int)] = 1 - fractions
    return Filter(blur @ moved)
