"""Simulate whole episodes from a first state, under given actions or under the task's policy.

The small classes here are the functions that `map_examples` compiles. They are frozen dataclasses, which compare by
value, so that equal tasks share a compiled program.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.tasks.dynamics.records import MOVING, SETTING, State, Trajectories
from svibjax.tasks.dynamics.sampler.goals import TOLERANCE, Target
from svibjax.tasks.dynamics.sampler.policies import (
    NOISE_SCALES,
    OwnPolicy,
    action_noise,
    toward_each_object,
    with_noise,
)
from svibjax.tasks.dynamics.sampler.simulation import Laws, Simulator, clipped
from svibjax.tasks.dynamics.sampler.steering import Style, steer

_FIRST_STATE_FIELDS = ("index", "factors", "properties", "object_present", *SETTING)
# The fields of a state that a contact rule changes, and the fields of an episode that record them at every step.
_REWRITTEN = {"factors": "step_factors", "properties": "step_properties"}


def _unroll(
    simulator: Simulator, laws: Laws, first: State, choose: Callable[[State, PyTree], Array], inputs: PyTree
) -> Trajectories:
    """Simulate a step for each row of `inputs`, with the actions that `choose(state, row)` returns."""
    names = {name: name for name in MOVING} | (_REWRITTEN if simulator.contact_rule else {})

    def advance(state: State, given: PyTree) -> tuple[State, dict[str, Array]]:
        actions = choose(state, given)
        after = simulator(laws, state, actions)
        return after, {"actions": clipped(actions)} | {name: after[name] for name in (*names, "contacts")}

    last, steps = jax.lax.scan(advance, first, inputs)
    steps = jax.tree.map(lambda field: jnp.moveaxis(field, 0, 1), steps)
    return Trajectories(
        {name: first[name] for name in _FIRST_STATE_FIELDS if name in first}
        | {field: jnp.concatenate([first[name][:, None], steps[name]], axis=1) for name, field in names.items()},
        valid=last.valid,
        start_time=first.time,
        actions=steps["actions"],
        contacts=steps["contacts"],
    )


@dataclasses.dataclass(frozen=True)
class Step:
    """Advances a batch of states by one step."""

    simulator: Simulator

    def __call__(self, laws: Laws, job: tuple[State, Array]) -> State:
        return self.simulator(laws, *job)


@dataclasses.dataclass(frozen=True)
class Substeps:
    """Takes one step of a batch of states, and returns its substeps."""

    simulator: Simulator

    def __call__(self, laws: Laws, job: tuple[State, Array]) -> Record:
        return self.simulator.substeps(laws, *job)


@dataclasses.dataclass(frozen=True)
class Replay:
    """Simulates a batch of episodes under given actions [B, T, 2]."""

    simulator: Simulator

    def __call__(self, laws: Laws, job: tuple[State, Array]) -> Trajectories:
        return _unroll(self.simulator, laws, job[0], lambda _, actions: actions, jnp.moveaxis(job[1], 1, 0))


@dataclasses.dataclass(frozen=True)
class Recording:
    """Simulates a batch of episodes under a policy. With more `steps`, an episode keeps the same beginning.

    Its shared arrays are the laws and `policy_noise`. Its rows are the first states, their goals if the policy seeks
    them, and the styles if it is the expert.
    """

    simulator: Simulator
    policy: str | OwnPolicy
    steps: int

    def __call__(self, shared: tuple[Laws, Array], job: tuple[State, State | None, Style | None]) -> Trajectories:
        (laws, share), (first, goal, style) = shared, job
        noise = action_noise(laws.root, first.index, self.steps)

        def choose(state: State, given: tuple[Array, Array]) -> Array:
            noise, actions = given
            if goal is not None and isinstance(self.policy, OwnPolicy):
                actions = self.policy(laws.root, state, goal)
            elif goal is not None and style is not None:
                actions = steer(self.simulator.world, style, state, goal)
            elif self.policy == "push":
                actions += toward_each_object(state)
            return with_noise(actions, noise, share)

        episodes = _unroll(self.simulator, laws, first, choose, (noise, NOISE_SCALES.get(self.policy, 0) * noise))
        if goal is None:
            return episodes
        return episodes.replace(
            goal_present=goal.object_present,
            goal_positions=goal.positions,
            goal_angles=goal.angles,
            success=Target.of(first, goal).distance(episodes.positions, episodes.angles) <= TOLERANCE,
        )


def state_at(episodes: Trajectories, time: int, table: Array, strides: Array) -> State:
    """The states at one `time` of a batch of episodes.

    If the episodes have no properties, they are looked up in `table`, which has a row of four properties for each
    combination of factor values. An object's row is the dot product of its factors and `strides` [F].
    """
    fields = {name: episodes[name] for name in _FIRST_STATE_FIELDS if name in episodes}
    fields |= {name: episodes[name][:, time] for name in MOVING}
    fields |= {name: episodes[field][:, time] for name, field in _REWRITTEN.items() if field in episodes}
    contacts = jnp.pad(episodes.contacts, [(0, 0), (1, 0), (0, 0), (0, 0)])[:, time]
    if "properties" not in fields:
        binds = (jnp.maximum(fields["factors"], 0) * strides).sum(axis=-1)
        fields["properties"] = jnp.where(episodes.object_present[..., None], table[binds], 0)
    return State(fields, valid=episodes.valid, time=episodes.start_time + time, contacts=contacts)


def episodes_of(states: State, actions: Tensor, has_contact_rule: bool) -> Trajectories:
    """Assemble episodes from stacked states [B, S, ...] and the actions [B, S − 1, 2] between them."""
    fields = {name: states[name][:, 0] for name in _FIRST_STATE_FIELDS if name in states} | {
        name: states[name] for name in MOVING
    }
    fields |= {field: states[name] for name, field in _REWRITTEN.items() if has_contact_rule}
    start = states.time[:, -1] - actions.shape[1]
    return Trajectories(
        fields, valid=states.valid[:, -1], start_time=start, actions=actions, contacts=states.contacts[:, 1:]
    )
