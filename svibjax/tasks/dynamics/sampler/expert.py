"""The expert, which rehearses an episode in the simulator until it finds a style of steering that reaches the goal."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.core.keys import random_words
from svibjax.core.mapping import merging_vmap
from svibjax.core.records import where_rows
from svibjax.core.retries import best_attempt
from svibjax.core.types import Tensor
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.sampler.goals import TOLERANCE, Target
from svibjax.tasks.dynamics.sampler.policies import action_noise, with_noise
from svibjax.tasks.dynamics.sampler.simulation import STYLE, Laws, Simulator, stream_key
from svibjax.tasks.dynamics.sampler.steering import Style, steer, varied_style

_MOST_REHEARSALS = 128


class Solution(NamedTuple):
    """The outcome of the expert's rehearsals of one episode.

    Attributes:
        style: The first style that reaches the goal, or else the one that comes nearest.
        state: The state in which that style is nearest to the goal, once it has reached it. If it never does, the first
            state with the goal's objects put at their goals.
    """

    style: Style
    state: State


@dataclasses.dataclass(frozen=True)
class Rehearsals:
    """Finds the `Solution` of one episode, within `steps` steps. Its shared arrays are the laws and `policy_noise`."""

    simulator: Simulator
    steps: int

    def __call__(self, shared: tuple[Laws, Tensor], job: tuple[State, State]) -> Solution:
        (first, goal), root = job, shared[0].root

        def attempt(number: Array) -> tuple[Solution, Array]:
            words = random_words(jax.random.fold_in(stream_key(root, first.index, STYLE), number), len(Style._fields))
            style = varied_style(words, number > 0)
            rows = jax.tree.map(lambda field: field[None], (first, goal, style))
            state, miss = jax.tree.map(lambda field: field[0], merging_vmap(self._rehearse, shared, rows))
            return Solution(style, state), jnp.where(miss <= TOLERANCE, 1.0, 0.5 * TOLERANCE / miss)

        solution, score, _ = best_attempt(attempt, _MOST_REHEARSALS)
        moved = {name: where_rows(goal.object_present, goal[name], first[name]) for name in ("positions", "angles")}
        return solution._replace(state=where_rows(score >= 1, solution.state, first.replace(**moved)))

    def _rehearse(self, shared: tuple[Laws, Array], job: tuple[State, State, Style]) -> tuple[State, Array]:
        """Run a batch of episodes, and return the state in which each is nearest to its goal, and the distance."""
        (laws, share), (first, goal, style) = shared, job
        target, noise = Target.of(first, goal), action_noise(laws.root, first.index, self.steps)

        def advance(run: _Run) -> _Run:
            actions = steer(self.simulator.world, style, run.state, goal)
            state = self.simulator(laws, run.state, with_noise(actions, noise[run.step], share))
            miss = target.distance(state.positions, state.angles)
            is_nearer = run.is_open & (miss < run.miss)
            best, miss = where_rows(is_nearer, (state, miss), (run.best, run.miss))
            return _Run(run.step + 1, state, best, miss, is_nearer | (miss > TOLERANCE))

        start = _Run(jnp.int32(0), first, first, jnp.full_like(style.glide, jnp.inf), jnp.ones_like(first.valid))
        run = jax.lax.while_loop(lambda run: (run.step < self.steps) & run.is_open.any(), advance, start)
        return run.best, run.miss


class _Run(NamedTuple):
    """A batch of rehearsals in progress. One stays open until it has reached its goal and comes no nearer."""

    step: Array
    state: State
    best: State
    miss: Array
    is_open: Array
