"""From an index to the factors and geometry of one episode. Every label follows from integers."""

import dataclasses
from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, example_key, random_words
from svibjax.tasks.studio.rules import Rule
from svibjax.tasks.studio.worlds import CAMERA, CAMERA_JITTER, LAMP_JITTER, LAMPS, World
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.svib.sampler.strict import Guard, Start, clean_start

_JITTER_STEPS = 2**16


class Placement(Protocol):
    """Where objects stand, as grid offsets [O, 2] from the centre. It must compare by value."""

    @property
    def words(self) -> int:
        """How many random words `draw` takes."""

    @property
    def retries_often(self) -> bool: ...

    def draw(self, words: Array, factors: Array) -> tuple[Array, Array | bool]:
        """The offsets that the rule reads, and whether they are a fallback."""

    def draw_on_host(self, count: int) -> np.ndarray:
        """Offsets [count, O, 2] that `draw` might give, whatever the factors."""

    def settle(self, key: Array, episode: Episodes, first: Array) -> tuple[Array, Array | bool, Array | bool]:
        """Offsets with the same labels as `first`, whether they are a fallback, and whether they are valid."""

    def is_valid(self, episode: Episodes, offsets: Array) -> Array: ...


class Source(NamedTuple):
    """What a split draws from: the first `size` of `binds`. They are arrays, so splits share a program."""

    root: np.ndarray
    binds: np.ndarray
    size: Array | np.ndarray
    guard: Guard | None = None


@dataclasses.dataclass(frozen=True)
class Sampler:
    """`rule` is None for an omni set, and `steps` for episodes without a rollout."""

    world: World
    rule: Rule | None
    placement: Placement
    steps: int | None = None

    @property
    def retries_often(self) -> bool:
        return self.placement.retries_often

    def __call__(self, source: Source, index: Array) -> Episodes:
        world, key = self.world, example_key(jnp.asarray(source.root), index)
        for_binds, for_ground, for_jitter, for_placement = self._words(key)
        fields, start = {"index": index}, self._start(source, for_binds, for_placement)
        valid = (source.size > 0) & (index[0] >> 31 == 0)
        if self.rule is not None and source.guard is not None:
            start, is_clean = clean_start(
                self.rule,
                self.steps or 1,
                source.guard,
                jnp.asarray(source.size),
                key,
                start,
                lambda fresh: self._start(source, *self._words(fresh)[::3]),
            )
            valid &= is_clean
        if world.grounds:
            fields["ground"] = below(for_ground[0], len(world.grounds))
        if world.is_3d:
            steps = below(for_jitter.reshape(-1, 3), 2 * _JITTER_STEPS + 1) - _JITTER_STEPS
            jitter = steps.astype(jnp.float32) / _JITTER_STEPS
            fields["camera"] = jnp.array(CAMERA, np.float32) + jitter[0] * CAMERA_JITTER
            fields["lights"] = jnp.array(list(LAMPS.values()), np.float32) + jitter[1:] * LAMP_JITTER
        episode = Episodes(fields | self.labels(start.factors, start.offsets))
        offsets, fallback, placed = self.placement.settle(key, episode, start.offsets)
        return episode.replace(
            positions=world.positions(offsets), fallback=fallback | start.fallback, valid=placed & valid
        )

    def labels(self, factors: Array, offsets: Array) -> Episodes:
        """The fields that the rule makes of a source."""
        labels = {"source_factors": factors}
        if self.rule is None:
            return Episodes(labels)
        labels["target_factors"], moved = self.rule.step(factors, offsets)
        if self.rule.moves:
            labels["target_positions"] = self.world.positions(moved)
        if self.steps is not None:
            labels["factors"], path = self.rule.unroll(factors, offsets, self.steps)
            if self.rule.moves:
                labels["frame_positions"] = self.world.positions(path)
        return Episodes(labels)

    def _words(self, key: Array) -> list[Array]:
        """For the binds, the ground, the jitter and the placement."""
        ends = np.cumsum([self.world.objects, 1, 3 * (1 + len(LAMPS)), self.placement.words])
        return jnp.split(random_words(key, ends[-1]), ends[:-1])

    def _start(self, source: Source, for_binds: Array, for_placement: Array) -> Start:
        factors = self.world.space.unravel(jnp.asarray(source.binds)[below(for_binds, jnp.maximum(source.size, 1))])
        return Start(factors, *self.placement.draw(for_placement, factors))
