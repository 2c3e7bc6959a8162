"""From an index to the factors and geometry of one episode.

Factors, quadrants and so the whole target are fixed by integer arithmetic before any retry.
Only the visibility test uses floats, and it can only move an object within its quadrant.
"""

import dataclasses
import math
from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, example_key, random_words
from svibjax.tasks.svib.episodes import Episodes
from svibjax.tasks.svib.rules import Rule, quadrants_of
from svibjax.tasks.svib.visibility import LEAST_PIXELS, visible_pixels
from svibjax.tasks.svib.worlds import CAMERA, CAMERA_JITTER, LAMP_JITTER, LAMPS, OBJECTS, World

_CANDIDATES = 32
_CLOSING_RETRIES = 20
_JITTER_STEPS = 2**16
_PLACEMENT_WORDS = _CANDIDATES * OBJECTS * 2
_BLOCKS = np.cumsum([OBJECTS, 1, 3 * (1 + len(LAMPS)), _PLACEMENT_WORDS])  # binds, ground, jitter, placement


class Source(NamedTuple):
    """What a split draws from: the first `size` of `binds`. They are arrays, so splits share a program."""

    root: np.ndarray
    binds: np.ndarray
    size: Array | np.ndarray


@dataclasses.dataclass(frozen=True)
class Sampler:
    """`rule` is None for an omni set. After `retries` redraws, a constructed placement is used."""

    world: World
    rule: Rule | None
    retries: int = 32

    @property
    def retries_often(self) -> bool:
        return self.world.is_3d

    def __call__(self, source: Source, index: Array) -> Episodes:
        world, key = self.world, example_key(jnp.asarray(source.root), index)
        for_binds, for_ground, for_jitter, for_placement = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        binds = jnp.asarray(source.binds)[below(for_binds, jnp.maximum(source.size, 1))]
        episode = Episodes(index=index, source_factors=world.space.unravel(binds))
        if world.grounds:
            episode.ground = below(for_ground[0], len(world.grounds))
        if world.is_3d:
            steps = below(for_jitter.reshape(-1, 3), 2 * _JITTER_STEPS + 1) - _JITTER_STEPS
            jitter = steps.astype(jnp.float32) / _JITTER_STEPS
            episode.camera = jnp.array(CAMERA, np.float32) + jitter[0] * CAMERA_JITTER
            episode.lights = jnp.array(list(LAMPS.values()), np.float32) + jitter[1:] * LAMP_JITTER

        reach = round(world.reach * world.grid) - self._in_steps(world.margin, episode.source_factors)
        high = jnp.broadcast_to(reach[:, None], (OBJECTS, 2))
        offsets = self._propose(for_placement, episode.source_factors, -high, high)
        if self.rule is not None:
            episode.target_factors = self.rule.apply(world.space, episode.source_factors, quadrants_of(offsets))
        offsets, episode.fallback, placed = self._settle(key, episode, offsets, high)
        episode.positions = self._positions(offsets)
        episode.valid = placed & (source.size > 0) & (index[0] >> 31 == 0)
        return episode

    def _positions(self, offsets: Array) -> Array:
        return offsets.astype(jnp.float32) / self.world.grid + self.world.center

    def _in_steps(self, multiple: float, factors: Array) -> Array:
        """`multiple` times each object's size, rounded up to grid steps."""
        sizes = self.world.space.vocabulary["size"]
        table = [math.ceil(Fraction(str(multiple)) * Fraction(str(size)) * self.world.grid) for size in sizes]
        return jnp.array(table, jnp.int32)[self.world.space.column(factors, "size")]

    def _are_apart(self, factors: Array, offsets: Array) -> Array:
        """The distance rule, for grid offsets [..., O, 2] from the centre."""
        radii = self._in_steps(self.world.spacing, factors)
        least = radii[0] + radii[1]
        if self.rule is not None and self.world.spaces_target:
            sources = jnp.broadcast_to(factors, (*offsets.shape[:-2], *factors.shape))
            radii = self._in_steps(
                self.world.spacing, self.rule.apply(self.world.space, sources, quadrants_of(offsets))
            )
            least = jnp.maximum(least, radii[..., 0] + radii[..., 1])
        step = offsets[..., 0, :] - offsets[..., 1, :]
        return step[..., 0] ** 2 + step[..., 1] ** 2 >= least**2

    def _propose(self, words: Array, factors: Array, low: Array, high: Array) -> Array:
        """The first of a block of uniform draws from [low, high] that keeps the distance rule, if any does."""
        candidates = low + below(words.reshape(_CANDIDATES, OBJECTS, 2), high - low + 1)
        return candidates[jnp.argmax(self._are_apart(factors, candidates))]

    def _is_valid(self, episode: Episodes, offsets: Array) -> Array:
        valid = self._are_apart(episode.source_factors, offsets)
        if not self.world.is_3d:
            return valid
        frames = [episode[name] for name in ("source_factors", "target_factors") if name in episode]
        pixels = visible_pixels(self.world, jnp.stack(frames), self._positions(offsets), episode.camera)
        return valid & (pixels >= LEAST_PIXELS).all()

    def _settle(self, key: Array, episode: Episodes, first: Array, reach: Array) -> tuple[Array, Array, Array]:
        """Redraw within the quadrants of `first` until the scene is valid. Gives (offsets, fallback, valid)."""
        low, high = jnp.where(first >= 0, 0, -reach), jnp.where(first >= 0, reach, -1)
        constructed = constructed_offsets(low, high)

        def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            number = state[0] + 1
            # Folding in n is drawing word n, so stay clear of the first block.
            words = random_words(jax.random.fold_in(key, number + 2**16), _PLACEMENT_WORDS)
            # A large object can hide most of another quadrant, so later retries close in on the constructed places.
            room = jnp.minimum(self.retries + 1 - number, _CLOSING_RETRIES)
            bounds = (constructed + (bound - constructed) * room // _CLOSING_RETRIES for bound in (low, high))
            offsets = jnp.where(number == 0, first, self._propose(words, episode.source_factors, *bounds))
            offsets = jnp.where(number > self.retries, constructed, offsets)
            return number, offsets, self._is_valid(episode, offsets)

        # In 3D the first test runs inside the loop, so that the visibility test is compiled once.
        start = (jnp.int32(-1), first, jnp.bool(False))
        if not self.world.is_3d:
            start = (jnp.int32(0), first, self._is_valid(episode, first))
        number, offsets, valid = jax.lax.while_loop(
            lambda state: ~state[2] & (state[0] <= self.retries), attempt, start
        )
        return offsets, number > self.retries, valid


def constructed_offsets(low: Array, high: Array) -> Array:
    """Opposite corners of the two quadrants [low, high], along the diagonal that the camera sees side-on."""
    rightward = 6 * low[:, 0] + 7 * low[:, 1]  # the camera's right is about (6, 7)
    is_left = rightward[0] <= rightward[1]
    return jnp.where(jnp.stack([is_left, ~is_left])[:, None], low, high)
