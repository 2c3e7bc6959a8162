"""Goals: where the first objects must be pushed, and how far a state is from that.

B counts episodes and O object slots. Lengths are in table widths, unless they are in *grid steps*, of which `GRID` make
a table width.
"""

import dataclasses
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, random_words
from svibjax.core.types import Either, Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.sampler.simulation import GOAL, stream_key
from svibjax.tasks.dynamics.sampler.starts import hides
from svibjax.tasks.dynamics.vocabulary import GRID, footprint_rows, footprints, grid_reaches
from svibjax.tasks.factor_worlds.worlds import World

# How near its goal an object must come, in table widths; and the steps that are allowed for each object.
TOLERANCE, GOAL_STEPS = 0.05, 64
ANGLE_TOLERANCE = math.radians(15)
# The range of a goal's distance from the object's first position, in grid steps.
_NEAREST, _FURTHEST = round(0.2 * GRID), round(0.35 * GRID)
_LEAST_APART = math.ceil(2 * TOLERANCE * GRID) + 1  # so that no object is at two goals at once
_CANDIDATES = 128


@dataclasses.dataclass(frozen=True)
class GoalSampler:
    """Turns a first state into its goal, in which the first `objects` objects rest at new positions.

    The positions are chosen in integer arithmetic, so all platforms agree on them. Each is free of other bodies and of
    the other goals, in view, and 0.2 to 0.35 table widths away. If the table is too crowded for that, the candidate
    that overlaps least is taken. The other objects may end anywhere, so the goal leaves them out.

    Attributes:
        has_angles: Whether the objects must also be turned to new angles.
    """

    world: World
    objects: int
    has_angles: bool

    def __call__(self, root: Tensor, state: State) -> State:
        words = random_words(stream_key(root, state.index, GOAL), self.objects * (2 * _CANDIDATES + self.has_angles))
        of_places, of_angles = jnp.split(words, [self.objects * 2 * _CANDIDATES])
        places = self._places(state, of_places.reshape(self.objects, _CANDIDATES, 2))
        others = len(state.factors) - self.objects
        is_meant = state.object_present & (np.arange(len(state.factors)) < self.objects)
        goal = state.replace(
            object_present=is_meant,
            factors=jnp.where(is_meant[:, None], state.factors, -1),
            properties=state.properties * is_meant[:, None],
            positions=jnp.pad(places, [(0, others), (0, 0)]).astype(jnp.float32) / GRID * is_meant[:, None],
            angles=state.angles * is_meant,
            velocities=jnp.zeros_like(state.velocities),
            angular_velocities=jnp.zeros_like(state.angular_velocities),
        )
        if not self.has_angles:
            return goal
        outline = footprints(self.world).outline
        periods = np.where(outline.tip > 0, 2 * math.pi / np.where(outline.has_three, 3, 4), 0).astype(np.float32)
        angles = jnp.pad(below(of_angles, GRID) - GRID // 2, (0, others)).astype(jnp.float32) * (2 * math.pi / GRID)
        own_periods = jnp.asarray(periods)[footprint_rows(self.world, state.factors)]
        return goal.replace(angles=angles * is_meant, angle_periods=own_periods * is_meant)

    def _places(self, state: State, words: Array) -> Array:
        """The goals' positions [objects, 2] in grid steps, each the best of the candidates that its `words` give."""
        reaches = jnp.asarray(grid_reaches(self.world))[jnp.append(footprint_rows(self.world, state.factors), -1)]
        starts = jnp.round(jnp.concatenate([state.positions, state.pusher_positions[None]]) * GRID).astype(jnp.int32)
        is_there, chosen = jnp.append(state.object_present, True), list[Array]()
        for slot, own_words in enumerate(words):
            candidates = reaches[slot] + below(own_words, GRID - 2 * reaches[slot] + 1)
            travel = _squared_distances(candidates, starts[slot])
            cost = jnp.maximum(travel - _FURTHEST**2, 0) + GRID**2 * (travel < _NEAREST**2)
            for other in sorted({*range(len(starts))} - {slot}):
                overlap = (reaches[other] + reaches[slot]) ** 2 - _squared_distances(candidates, starts[other])
                cost += jnp.maximum(overlap, 0) * is_there[other]
            for earlier, place in enumerate(chosen):
                least = jnp.maximum(reaches[earlier] + reaches[slot], _LEAST_APART)
                cost += 4 * GRID**2 * (_squared_distances(candidates, place) < least**2)
            if "occluders" in state:
                plates = jnp.round(state.occluders * GRID).astype(jnp.int32)
                cost += GRID**2 * hides(self.world, plates, candidates[:, None]).any(axis=1)
            # This is `argmin`, which XLA does not vectorise on a CPU.
            best = jnp.where(cost == cost.min(), np.arange(_CANDIDATES, dtype=np.int32), _CANDIDATES).min()
            chosen.append(candidates[best])
        return jnp.stack(chosen)


def _squared_distances(candidates: Array, place: Array) -> Array:
    return (candidates[:, 0] - place[0]) ** 2 + (candidates[:, 1] - place[1]) ** 2


class Target(NamedTuple):
    """The condition for success in a batch of episodes, in NumPy or JAX. Each slot may have a goal.

    Attributes:
        matches: [B, O, O]: for the goal of each slot, the objects that may reach it. All false if the slot has none.
        places: [B, O, 2]: the goals' positions.
        angles: [B, O]: the goals' angles, or None if angles do not count.
        periods: [B, O]: the turn after which each object's outline repeats, or 0 if it is round. None with `angles`.
    """

    matches: Tensor
    places: Tensor
    angles: Tensor | None
    periods: Tensor | None

    @staticmethod
    def of(first: State, goal: State) -> "Target":
        """Build the condition from first states and their goals.

        Any object that starts with the same factors as a goal's own object counts, because the two look the same.
        """
        matches = (first.factors[:, :, None] == first.factors[:, None]).all(axis=-1) & goal.object_present[..., None]
        periods = goal.get("angle_periods")
        return Target(matches, goal.positions, None if periods is None else goal.angles, periods)

    def misses(self, positions: Either, angles: Either | None = None) -> Either:
        """How far each goal is from the nearest object that counts, [B, ..., O], for positions [B, ..., O, 2].

        If `angles` [B, ..., O] are given and count, a miss is the larger of the distance and the error in the angle,
        which is scaled so that `ANGLE_TOLERANCE` equals `TOLERANCE`. A slot without a goal has a miss of 0.
        """
        xp, between = array_module(positions), tuple(range(1, positions.ndim - 2))
        matches, places = (xp.expand_dims(xp.asarray(field), between) for field in self[:2])
        across, up = (positions[..., None, :, axis] - places[..., axis, None] for axis in range(2))
        misses = xp.sqrt(across**2 + up**2)
        if angles is not None and self.angles is not None:
            wanted, periods = (xp.expand_dims(xp.asarray(field), between)[..., None] for field in self[2:])
            errors = xp.abs(turn_between(angles[..., None, :], wanted, periods))
            misses = xp.maximum(misses, errors * (TOLERANCE / ANGLE_TOLERANCE))
        return xp.where(matches.any(axis=-1), xp.where(matches, misses, np.inf).min(axis=-1), 0)

    def distance(self, positions: Either, angles: Either | None = None) -> Either:
        """The largest of the `misses`, [B, ...]. The goal is reached where it is at most `TOLERANCE`."""
        return self.misses(positions, angles).max(axis=-1)


def turn_between(angles: Tensor, wanted: Tensor, periods: Tensor) -> Tensor:
    """The least signed turn after which outlines at `angles` look as at `wanted`. It is 0 where the period is 0."""
    xp = array_module(angles, wanted)
    turns = (wanted - angles) / xp.where(periods > 0, periods, 1)
    return (turns - xp.round(turns)) * periods
