"""Read the objects' factors back from images, by rendering candidates. docs/metrics.md has the calibration."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.core.types import Either
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.task import Task

# An image is readable if each figure of its `Fit` stays below these.
MOST_RESIDUAL, MOST_TOWARD_RIVAL, MOST_TOWARD_BLUR = 0.1, 0.35, 0.8

_BLUR_SIGMA = 2.0  # pixels
_POOL_CELLS, _POOL_SIGMA = 32, 1.25  # cells along a side, and the width of each in cells
_CONTRAST_WEIGHT, _CONTRAST_FLOOR = 1.4, 0.05  # under the floor lies a model's faint noise
_SAME_PICTURE = 2e-5  # the mean squared difference within which two candidates look alike, as if an object is hidden
_CHUNK_PIXELS, _MOST_IN_CHUNK = 2**20, 256
_PUBLISHED_SIDE = 128
_SETTING = ("camera", "lights", "ground")
_TARGET, _SOURCE = 0, 1  # the first two rivals


class Fit(NamedTuple):
    """The candidate nearest to each of B images, and how well it fits.

    Attributes:
        factors: [B, O, F].
        residual: The squared distance to the candidate, over the candidate's own from its mean colour.
        toward_rival: How far the image lies along the line from the candidate (0) to another (1), at most.
        toward_blur: The same, for the line to the candidate's blur.
    """

    factors: np.ndarray
    residual: np.ndarray
    toward_rival: np.ndarray
    toward_blur: np.ndarray

    @property
    def readable(self) -> np.ndarray:
        is_distinct = (self.toward_rival < MOST_TOWARD_RIVAL) & (self.toward_blur < MOST_TOWARD_BLUR)
        return is_distinct & (self.residual < MOST_RESIDUAL)


def _smoothed(images: Array, cells: tuple[int, ...], sigmas: tuple[float, ...]) -> Array:
    """Gaussian means on a grid of `cells`, with `sigmas` in pixels."""

    def weights(side: int, count: int, sigma: float) -> np.ndarray:
        offsets = (np.arange(count)[:, None] + 0.5) * side / count - (np.arange(side) + 0.5)
        bell = np.exp(-0.5 * np.minimum((offsets / sigma) ** 2, 64))  # capped, as denormal floats are slow
        return (bell / bell.sum(axis=1, keepdims=True)).astype(np.float32)

    down, across = map(weights, images.shape[1:3], cells, sigmas)
    return jnp.einsum("ih,bhwc,jw->bijc", down, images, across, precision="highest")


def _appearance(images: Array, is_lit: bool) -> Array:
    """What is compared: pixels, or in a lit scene the local colour and contrast.

    No two renderers put the glints on metal at the same pixels, so by pixels rubber would often fit metal better.
    """
    if not is_lit:
        return images
    down, across = (jnp.diff(images, axis=axis, append=jnp.take(images, np.array([-1]), axis)) for axis in (1, 2))
    cells = tuple(min(side, _POOL_CELLS) for side in images.shape[1:3])
    sigmas = tuple(_POOL_SIGMA * side / count for side, count in zip(images.shape[1:3], cells, strict=True))
    contrast = _CONTRAST_WEIGHT * jnp.sqrt(down * down + across * across + _CONTRAST_FLOOR**2)
    return _smoothed(jnp.concatenate([images, contrast], axis=-1), cells, sigmas)


def _dot(first: Array, second: Array) -> Array:
    return (first * second).mean(axis=(1, 2, 3))


def _unit(pictures: Either) -> Either:
    return pictures / np.float32(255)


@functools.partial(jax.jit, static_argnums=1)
def _shrunk(pictures: Array, size: tuple[int, int]) -> Array:
    """Bicubic, as Pillow does it."""
    small = jax.image.resize(pictures.astype(jnp.float32), (len(pictures), *size, 3), "cubic")
    return jnp.round(jnp.clip(small, 0, 255)).astype(jnp.uint8)


@functools.partial(jax.jit, static_argnums=2)
def _anchor(images: Array, drawn: Array, is_lit: bool) -> tuple[Array, Array]:
    """The candidates' appearance, and the way from there to the images'."""
    origins = _appearance(_unit(drawn), is_lit)
    return origins, _appearance(images, is_lit) - origins


@functools.partial(jax.jit, static_argnums=3)
def _lines(anchor: tuple[Array, Array], rows: Array, rivals: Array, is_lit: bool) -> tuple[Array, Array]:
    """Of the line from each row's candidate to a rival: its squared length, and its product with the error."""
    lines = _appearance(_unit(rivals), is_lit) - anchor[0][rows]
    return _dot(lines, lines), _dot(lines, anchor[1][rows])


@functools.partial(jax.jit, static_argnums=3)
def _judge(images: Array, drawn: Array, sources: Array, is_lit: bool) -> tuple[Array, Array, Array]:
    """The residual, and in pixels how far each image lies toward the source and toward the candidate's blur."""
    origins, errors = _anchor(images, drawn, is_lit)
    contrast, candidates = origins - origins.mean((1, 2), keepdims=True), _unit(drawn)

    def toward(ends: Array) -> Array:
        length = _dot(ends - candidates, ends - candidates)
        share = _dot(ends - candidates, images - candidates) / jnp.maximum(length, _SAME_PICTURE)
        return jnp.where(length > _SAME_PICTURE, share, 0)

    residual = _dot(errors, errors) / jnp.maximum(_dot(contrast, contrast), _SAME_PICTURE)
    return residual, toward(_unit(sources)), toward(_smoothed(candidates, images.shape[1:3], (_BLUR_SIGMA,) * 2))


class _Search:
    """Steepest descent over one batch: each step changes the one factor of one object that helps the most."""

    def __init__(self, task: Task, episodes: Episodes, images: np.ndarray) -> None:
        self._task, self._images, self._is_lit = task, jnp.asarray(images, jnp.float32), "lights" in episodes
        setting = {name: episodes[name] for name in _SETTING if name in episodes}
        self._scenes = Episodes(setting, positions=episodes.get("target_positions", episodes.positions))
        self._known = np.stack([episodes.target_factors, episodes.source_factors], axis=1).astype(np.int32)
        self._references, self._zoom = episodes.target, 1
        self._counts = np.array([len(values) for values in task.vocabulary.values()], np.int32)
        objects, axes = self._known.shape[2], np.eye(len(self._counts), dtype=np.int32)
        steps = [
            np.outer(np.arange(objects) == slot, step * axis)
            for slot in range(objects)
            for axis, count in zip(axes, self._counts, strict=True)
            for step in range(1, count)
        ]
        self._steps = np.array(steps, np.int32).reshape(-1, *self._known.shape[2:])

    def _draw(self, rows: np.ndarray, factors: np.ndarray, use: Callable[[np.ndarray, Array], PyTree]) -> PyTree:
        """`use(rows, pictures)` for these scenes with these factors. Every chunk has one size, so one program."""
        results, size = [], self._images.shape[1:3]
        height, width = (side * self._zoom for side in size)
        chunk = int(np.clip(_CHUNK_PIXELS // (height * width), 1, _MOST_IN_CHUNK))
        for start in range(0, len(rows), chunk):
            taken = np.minimum(np.arange(start, start + chunk), len(rows) - 1)
            scenes = self._scenes.select(rows[taken]).replace(source_factors=factors[taken])
            pictures = self._task.render(scenes, image_size=(height, width)).source
            results.append(use(rows[taken], pictures if self._zoom == 1 else _shrunk(pictures, size)))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *results)

    def _match_references(self, rows: np.ndarray) -> None:
        """Small references that this task did not draw were shrunk, which looks different; so shrink candidates too."""
        zoom = -(-_PUBLISHED_SIDE // min(self._images.shape[1:3]))
        if zoom > 1:
            ours = self._draw(rows, self._known[rows, _TARGET], lambda _, pictures: pictures)
            if np.mean((_unit(ours) - _unit(self._references[rows])) ** 2) > _SAME_PICTURE:
                self._zoom = zoom

    def _look_around(self, rows: np.ndarray, best: np.ndarray, drawn: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rivals of each row's best, which are the target, the source and its neighbours, and the lines to them."""
        rivals = np.concatenate([self._known[rows], (best[rows, None] + self._steps) % self._counts], axis=1)
        anchor = _anchor(self._images, drawn, self._is_lit)
        lengths, products = self._draw(
            np.repeat(rows, rivals.shape[1]),
            rivals.reshape(-1, *rivals.shape[2:]),
            lambda taken, pictures: _lines(anchor, taken, pictures, self._is_lit),
        )
        return rivals, lengths.reshape(len(rows), -1), products.reshape(len(rows), -1)

    def run(self, rows: np.ndarray) -> Fit:
        best, toward_rival = self._known[:, _TARGET].copy(), np.zeros(len(self._known), np.float32)
        drawn, sources = np.zeros((2, *self._images.shape), np.uint8)
        if len(rows):
            self._match_references(rows)
            sources[rows] = self._draw(rows, self._known[rows, _SOURCE], lambda _, pictures: pictures)
        for _ in range(4 * best[0].size):  # a bound only: each step comes nearer
            if not len(rows):
                break
            drawn[rows] = self._draw(rows, best[rows], lambda _, pictures: pictures)
            rivals, lengths, products = self._look_around(rows, best, drawn)
            differs = lengths > _SAME_PICTURE
            toward_rival[rows] = np.where(differs, products / np.maximum(lengths, _SAME_PICTURE), 0).max(axis=1)
            gains = np.where(differs, 2 * products - lengths, 0)
            moves = gains.max(axis=1) > 0
            chosen = rivals[np.arange(len(rows)), np.where(moves, gains.argmax(axis=1), _TARGET)]
            # What cannot be seen cannot be wrong, so a candidate that looks like the target becomes the target.
            changes = moves | ~differs[:, _TARGET]
            best[rows[changes]] = chosen[changes]
            rows = rows[moves]
        residual, toward_source, toward_blur = jax.device_get(_judge(self._images, drawn, sources, self._is_lit))
        return Fit(best, residual, np.maximum(toward_rival, toward_source), toward_blur)


def read_factors(task: Task, episodes: Episodes, images: np.ndarray) -> Fit:
    """What `images` [B, H, W, 3], from 0 to 1, show at the places of the episodes' targets.

    `episodes` holds NumPy arrays with 8-bit images, and `task` draws on this host alone.
    Rows that are not `present` are skipped.
    """
    return _Search(task, episodes, images).run(np.flatnonzero(episodes.get("present", np.ones(len(images), bool))))
