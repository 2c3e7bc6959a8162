"""Sample the episodes of users' worlds, with 1 to 10 objects, by a local search in integer arithmetic.

The search looks for a source whose episode has no flaws. It runs in rounds, and a round starts from
the best of a few random scenes. In each later turn of the round, one flawed object takes the best of a few random
positions, or of a few random binds (combinations of factor values) if the episode shows a held-out bind. The same code
runs in JAX to sample, and in NumPy to test whether a world can be sampled at all.

A flaw is either a *fault*, which makes the episode invalid, or a *blemish*, which the search only tries to avoid.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import below, host_integers, random_words
from svibjax.core.types import Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.neighbours import slots_like
from svibjax.tasks.factor_worlds.rules import Columns, Rule, columns_of, placed, rows_of
from svibjax.tasks.factor_worlds.worlds import World
from svibjax.tasks.svib.labels.margins import are_unclear
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.svib.sampler.episodes import STAGE_WORDS, Sampler, Source
from svibjax.tasks.svib.sampler.occlusion import are_hidden, closer_than, lose_an_edge, touching


class Flaws(NamedTuple):
    """How often each of the O objects [O, ...] has each kind of flaw, over all frames of an episode.

    Attributes:
        leaks: The object has a held-out bind (combination of factor values).
        crowded: The object breaks the world's `spacing`, or stands too near the edge of the floor or picture.
        hidden: The object is hidden in a frame that the rule reads, which is every frame but the last. The last frame
            counts too if the world has `room_to_grow`.
        unclear: In a frame that the rule reads, the object is near a tie between two objects that it might read,
            a quadrant's border, or a place where the rule's result jumps.
        blemishes: The object touches another, or is hidden in a frame where that is allowed. The search avoids
            blemishes, but they do not make an episode invalid.
    """

    leaks: Tensor
    crowded: Tensor
    hidden: Tensor
    unclear: Tensor
    blemishes: Tensor

    @property
    def faults(self) -> Tensor:
        """The count of all flaws except blemishes. An episode is valid if it is zero for every object."""
        return self.leaks + self.crowded + self.hidden + self.unclear


def _crowding(world: World, columns: Columns) -> Tensor:
    """For each object, the number of neighbours that are too close, plus 1 if it is too near the edge."""
    xp = array_module(columns)
    radii, reaches = (xp.asarray(table)[columns["size"]] for table in (world.radii, world.reaches))
    is_outside = xp.maximum(abs(columns["x"]), abs(columns["y"])) > reaches
    return closer_than(columns, radii, radii) + (
        is_outside if world.is_3d else is_outside | lose_an_edge(world, columns)
    )


def count_flaws(world: World, rule: Rule | None, steps: int, source: Columns, held_out: Tensor | None) -> Flaws:
    """Count the flaws of the episodes that start with `source` and run for `steps`, in NumPy or JAX.

    `held_out` has a boolean for each bind, in row-major order, or is None if any bind may occur.
    """
    xp, space = array_module(source), world.space
    none = xp.zeros_like(source["x"])
    flaws = Flaws(none, _crowding(world, source), none, none, touching(world, source))
    if rule is None:
        return flaws._replace(blemishes=flaws.blemishes + world.objects * are_hidden(world, source))
    changes_outlines = rule.moves or "shape" in rule.written or "size" in rule.written
    makes_room = changes_outlines and world.spaces_target and not rule.moves

    def step(state: tuple[Columns, Flaws]) -> tuple[Columns, Flaws]:
        before, after = state[0], rule.advance(state[0])
        binds = space.ravel(xp.stack([after[name] for name in space.names], axis=-1))
        added = Flaws(
            leaks=none if held_out is None else xp.asarray(held_out)[binds],
            crowded=_crowding(world, after) if makes_room else none,
            hidden=are_hidden(world, before),
            unclear=are_unclear(rule, before),
            blemishes=touching(world, after) if changes_outlines else none,
        )
        return after, jax.tree.map(xp.add, state[1], added)

    state = source, flaws
    if xp is np or steps == 1:
        for _ in range(steps):
            state = step(state)
    else:
        state = jax.lax.fori_loop(0, steps, lambda _, state: step(state), state)
    last, flaws = state
    if not changes_outlines:
        return flaws
    if makes_room:
        return flaws._replace(hidden=flaws.hidden + are_hidden(world, last))
    return flaws._replace(blemishes=flaws.blemishes + world.objects * are_hidden(world, last))


_CANDIDATES = 16
# The turns in a round, and the first turns of a round in which the search goes on merely to remove blemishes.
_TURNS_PER_OBJECT, _TIDYING_TURNS_PER_OBJECT = 4, 1
_ROUNDS, _ROUNDS_WITH_FIRST_BINDS = 512, 24
_FAULT_COST = 2**12  # a blemish costs 1
# A world is accepted if enough trial rounds succeed. All `_ROUNDS` then fail in fewer than one episode in a million.
_TRIAL_BLOCKS, _TRIALS_IN_BLOCK, _FEWEST_SUCCESSES = 4, 32, 8

# For each kind of fault, the words of the error: what too few scenes achieve, and the remedy.
_OBSTACLES = {
    "leaks": (
        "every held-out bind out of the later frames",
        "raise alpha, try another split_seed or holdout, use strict=False",
    ),
    "crowded": ("the objects apart", "lower factors.size or spacing"),
    "hidden": ("every object in sight", "lower factors.size"),
    "unclear": (
        "every object clear of ties, quadrant borders and jumps of the rule, which no picture could show",
        "change the rule",
    ),
}


class _Search(NamedTuple):
    """The search's current source scene and its flaws. In NumPy trials, a last axis holds several searches."""

    source: Columns
    flaws: Flaws

    @property
    def is_valid(self) -> Tensor:
        return self.flaws.faults.sum(axis=0) == 0


def _scrambled(words: Tensor, turn: Tensor | int) -> Tensor:
    """Hash random uint32 `words` and a `turn` into fresh non-negative int32.

    The hash is MurmurHash3's finaliser, which is far cheaper than drawing from a new key.
    """
    words = words + array_module(words).full_like(words, turn) * np.uint32(0x9E3779B9)
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        words = (words ^ words >> shift) * np.uint32(multiplier)
    return ((words ^ words >> 16) >> 1).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class CrowdSampler(Sampler):
    """The sampler of users' worlds.

    If an episode's first binds cannot be placed within `_ROUNDS_WITH_FIRST_BINDS` rounds, each later round draws new
    binds, and the episode is marked as a `fallback`.

    Attributes:
        has_holdout: Whether the world has a holdout. Held-out objects must show, so then not even a single image
            without a rule may hide an object.
    """

    has_holdout: bool = False

    @property
    def retries_often(self) -> bool:
        return True

    def is_valid(self, episode: Episodes, offsets: Array) -> Array:
        return ~jnp.any(self._flaws(columns_of(self.world, episode.source_factors, offsets)).faults)

    def _episode(self, source: Source, key: Array) -> Episodes:
        ends = STAGE_WORDS, STAGE_WORDS + math.prod(self._words_shape)
        for_stage, words, for_count = jnp.split(random_words(key, ends[1] + self.world.is_padded), ends)
        words, length = words.reshape(self._words_shape), self._round_length
        count = 0 if source.counts is None else jnp.asarray(source.counts)[below(for_count[0], len(source.counts))]

        def goes_on(state: tuple[Array, _Search]) -> Array:
            turns, search = state
            may_tidy = (turns - 1) % length < _TIDYING_TURNS_PER_OBJECT * self.world.objects
            return jnp.any(search.flaws.faults + search.flaws.blemishes * may_tidy) & (turns < _ROUNDS * length)

        def advance(state: tuple[Array, _Search]) -> tuple[Array, _Search]:
            return state[0] + 1, self._turn(source, words, *state)

        turns, found = jax.lax.while_loop(goes_on, advance, (jnp.int32(0), self._unstarted(count)))
        factors, offsets = rows_of(self.world, found.source)
        return self._stage(for_stage).replace(
            **self.labels(factors, offsets),
            positions=self.world.positions(offsets),
            fallback=turns > _ROUNDS_WITH_FIRST_BINDS * length,
            valid=found.is_valid,
        )

    def check_feasible(self, source: Source) -> None:
        """Raise if the search would seldom succeed in this world, and name the commonest obstacle."""
        for count in [self.world.objects] if source.counts is None else source.counts.tolist():
            self._check_count(source, count)

    def _check_count(self, source: Source, count: int) -> None:
        most, feasible = self.steps or 1, 0
        while feasible < most:  # a long rollout is slow to try, so shorter ones are tried first
            steps = min(most, 2 * feasible or 1)
            if (obstacle := dataclasses.replace(self, steps=steps)._obstacle(source, count)) is not None:
                goal, remedy = _OBSTACLES[obstacle]
                remedies = [f"use steps={feasible}"] * bool(feasible) + [remedy, "or use fewer objects"]
                raise SvibjaxError(
                    f"Too few scenes of {count} objects keep {goal}"
                    f"{f' for {steps} steps' * (steps > 1)}; {', '.join(remedies)}."
                )
            feasible = steps

    def _obstacle(self, source: Source, objects: int) -> str | None:
        """Run trial rounds in NumPy. Return None if enough succeed, and otherwise the commonest fault at their ends."""
        successes, faults = 0, dict.fromkeys(_OBSTACLES, 0)
        for block in range(_TRIAL_BLOCKS):
            words = host_integers(2**31, (*self._words_shape, _TRIALS_IN_BLOCK), "crowds", block).astype(np.uint32)
            search = self._unstarted(objects, _TRIALS_IN_BLOCK)
            for turn in range(self._round_length):
                search = self._turn(source, words, turn, search)
                if successes + search.is_valid.sum() >= _FEWEST_SUCCESSES:
                    return None
            successes += int(search.is_valid.sum())
            faults = {name: count + getattr(search.flaws, name).astype(bool).sum() for name, count in faults.items()}
        return max(faults, key=faults.__getitem__)

    @property
    def _round_length(self) -> int:
        return 1 + _TURNS_PER_OBJECT * self.world.objects

    @property
    def _words_shape(self) -> tuple[int, ...]:
        """The shape of one turn's random words: a bind, an x and a y for each object of each candidate."""
        return 3, self.world.objects, _CANDIDATES

    def _flaws(self, columns: Columns, held_out: Tensor | None = None) -> Flaws:
        flaws = count_flaws(self.world, self.rule, self.steps or 1, columns, held_out)
        if self.rule is None and self.has_holdout:
            flaws = flaws._replace(hidden=flaws.hidden + are_hidden(self.world, columns))
        return Flaws(*(each * columns["present"] for each in flaws)) if "present" in columns else flaws

    def _unstarted(self, count: Tensor | int, *episodes: int) -> _Search:
        """A placeholder state with flaws, so that the search takes its first turn.

        `count` is the scene's number of objects, which matters only in a world with several counts.
        """
        ones = np.ones((self.world.objects, *episodes), np.int32)
        columns: Columns = dict.fromkeys(self.world.space.names, 0 * ones)
        if self.world.is_padded:
            columns["present"] = slots_like(ones) * ones < count
        return _Search(placed(columns, ones, ones), Flaws(*[ones] * 5))

    def _turn(self, source: Source, words: Tensor, turn: Tensor | int, search: _Search) -> _Search:
        """Take one turn of the search: propose candidate scenes, and keep the best.

        Within a round, the last candidate is the current scene, so only the start of a new round can make things worse.
        """
        xp, world, (for_binds, for_x, for_y) = array_module(words), self.world, _scrambled(words, turn)
        now, flaws = jax.tree.map(lambda column: column[:, None], search)
        rounds, starts = turn // self._round_length, turn % self._round_length == 0
        rebinds = flaws.leaks.any(axis=0, keepdims=True) & xp.logical_not(starts)
        urgency = 4 * (flaws.leaks > 0) + 2 * (flaws.faults > 0) + (flaws.blemishes > 0)
        # The last candidate is not varied, so its random words are free to choose among the most urgent objects.
        lots = xp.where(urgency == urgency.max(axis=0, keepdims=True), for_x[:, -1:], -1)
        is_varied = (lots == lots.max(axis=0, keepdims=True)) & (slots_like(for_x[0]) < _CANDIDATES - 1)[None]

        pool = xp.maximum(source.size, 1)
        if source.first_size is not None:
            pool = xp.where(slots_like(for_binds) == 0, source.first_size, pool)
        drawn = world.space.unravel(xp.asarray(source.binds)[for_binds % pool])
        # The candidates at the start of a round share their binds. Otherwise small objects, which fit more easily,
        # would be favoured.
        draws_all = starts & ((rounds == 0) | (rounds >= _ROUNDS_WITH_FIRST_BINDS))
        factors = {
            name: xp.where(draws_all, fresh[:, :1], xp.where(is_varied & rebinds, fresh, now[name]))
            for name, fresh in zip(world.space.names, xp.moveaxis(drawn, -1, 0), strict=True)
        }
        reach, moves = xp.asarray(world.reaches)[factors["size"]], starts | (is_varied & ~rebinds)
        # Half of the candidates stay near the old position, which keeps most of the constraints that it met.
        stays_near = (slots_like(for_x[0]) % 2 == 1)[None] & xp.logical_not(starts)

        def coordinates(words: Tensor, old: Tensor) -> Tensor:
            anywhere = words % (2 * reach) - reach
            near = old + (anywhere >> 2)
            bounced = xp.minimum(xp.maximum(near, -2 * reach - near), 2 * reach - 1 - near)
            return xp.where(moves, xp.where(stays_near, bounced, anywhere), old)

        candidates = placed(factors, coordinates(for_x, now["x"]), coordinates(for_y, now["y"]))
        if "present" in now:
            candidates["present"] = xp.broadcast_to(now["present"], for_x.shape)

        flaws = self._flaws(candidates, source.held_out)
        costs = xp.where(rebinds, flaws.leaks, _FAULT_COST * (flaws.faults + flaws.leaks) + flaws.blemishes)
        best = costs.sum(axis=0, dtype=np.int32).argmin(axis=0)
        chosen = (slice(None), best, *map(np.arange, best.shape))
        return jax.tree.map(lambda column: column[chosen], _Search(candidates, flaws))
