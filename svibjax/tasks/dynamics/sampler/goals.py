"""Where the object in slot 0 should be pushed to."""

import dataclasses

import jax.numpy as jnp

from svibjax.core.keys import below, random_words
from svibjax.core.types import Either, Tensor
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.sampler.simulation import GOAL, stream_key
from svibjax.tasks.dynamics.vocabulary import GRID, footprint_rows, grid_reaches
from svibjax.tasks.studio.worlds import World

TOLERANCE, GOAL_STEPS = 0.05, 64
_NEAREST, _FURTHEST = round(0.2 * GRID), round(0.35 * GRID)
_CANDIDATES = 128


@dataclasses.dataclass(frozen=True)
class GoalSampler:
    """The first state, with that object at rest in a free place a fair way off, chosen in integers.

    On a table too crowded for that, the candidate that overlaps least is taken.
    """

    world: World

    def __call__(self, root: Tensor, state: State) -> State:
        rows = jnp.append(footprint_rows(self.world, state.factors), -1)
        reaches = jnp.asarray(grid_reaches(self.world))[rows]
        places = jnp.round(jnp.concatenate([state.positions, state.pusher_positions[None]]) * GRID).astype(jnp.int32)
        words = random_words(stream_key(root, state.index, GOAL), 2 * _CANDIDATES).reshape(-1, 2)
        candidates = reaches[0] + below(words, GRID - 2 * reaches[0] + 1)
        squares = ((candidates[:, None] - places) ** 2).sum(axis=-1)
        overlap = jnp.maximum((reaches[1:] + reaches[0]) ** 2 - squares[:, 1:], 0)
        cost = (overlap * jnp.append(state.object_present[1:], True)).sum(axis=1)
        cost += jnp.maximum(squares[:, 0] - _FURTHEST**2, 0) + GRID**2 * (squares[:, 0] < _NEAREST**2)
        still = {name: jnp.zeros_like(state[name]) for name in ("velocities", "angular_velocities")}
        goal = candidates[cost.argmin()].astype(jnp.float32) / GRID
        return state.replace(positions=state.positions.at[0].set(goal), **still)


def distance_to_goal(positions: Either, goal: Either) -> Either:
    """From positions [..., O, 2] to the goal's, which broadcast against them."""
    return (((positions[..., 0, :] - goal[..., 0, :]) ** 2).sum(axis=-1) + 1e-12) ** 0.5
