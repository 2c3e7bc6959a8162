"""The parts of the recorded policies: smooth noise, the policy `push`, and a user's own function.

B counts episodes and T steps.
"""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import random_words
from svibjax.core.types import Tensor
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.sampler.simulation import POLICY, centred, stream_key

Policy = Callable[[Array, State, State], Tensor]
"""A user's policy: a JAX function from a random key, one table's state and its goal to an action [2]."""

NOISE_SCALES: dict[object, float] = {"push": 0.3, "random": 0.7}  # the noise that is part of a policy
_NOISE_CORRELATION = 0.8  # between the action noise of one step and the next
_STEPS_PER_TARGET = 8  # the number of steps for which the policy `push` heads for one object
_STORED_NAME = re.compile(r"own:.*:[0-9a-f]{16}")


def action_noise(root: Tensor, indices: Array, steps: int) -> Array:
    """Smooth noise [T, B, 2] with a variance of 1. With more `steps`, it keeps the same beginning."""
    words = jax.vmap(lambda index: random_words(stream_key(root, index, POLICY), 2 * steps + 2))(indices)
    draws = jnp.moveaxis(centred(words).reshape(len(indices), -1, 2), 1, 0)

    def smooth(noise: Array, draw: Array) -> tuple[Array, Array]:
        return _NOISE_CORRELATION * noise + (1 - _NOISE_CORRELATION**2) ** 0.5 * draw, noise

    return jax.lax.scan(smooth, draws[0], draws[1:])[1]


def with_noise(actions: Array, noise: Array, share: Tensor) -> Array:
    """Mix a `share` of the action that the policy `random` makes of `noise` into `actions`."""
    limited = jnp.where(jnp.isfinite(actions), jnp.clip(actions, -1, 1), actions)
    return (1 - share) * limited + share * jnp.clip(NOISE_SCALES["random"] * noise, -1, 1)


def toward_each_object(state: State) -> Array:
    """The unit direction [B, 2] from the pusher to the object whose turn it is under the policy `push`."""
    slot = state.time // _STEPS_PER_TARGET % state.object_present.sum(axis=1, dtype=jnp.int32)
    offset = jnp.take_along_axis(state.positions, slot[:, None, None], axis=1)[:, 0] - state.pusher_positions
    return offset * jax.lax.rsqrt((offset**2).sum(axis=1, keepdims=True) + 1e-12)


class PolicyName(str):
    """The text "own:NAME:DIGEST", which stands for a user's policy in a task's options.

    It carries the `function` along, so that a copy of the task can use it. A file holds only the text.
    """

    function: Policy


def is_own(policy: object) -> bool:
    """Whether the option `policy` is a user's function, or the stored name of one."""
    return callable(policy) or (isinstance(policy, str) and bool(_STORED_NAME.fullmatch(policy)))


def _constants(program: object) -> Iterator[np.ndarray]:
    """The arrays in a traced program and in the programs that it calls. Its text leaves them out."""
    if isinstance(program, ClosedJaxpr):
        for each in program.consts:
            is_key = jax.dtypes.issubdtype(jax.typeof(each).dtype, jax.dtypes.prng_key)
            yield np.asarray(jax.random.key_data(each) if is_key else each)
    if isinstance(program, ClosedJaxpr | Jaxpr):
        for equation in program.eqns:
            yield from (np.asarray(each.val) for each in equation.invars if isinstance(each, Literal))
            for parameter in jax.tree.leaves(equation.params):
                yield from _constants(parameter)


@dataclasses.dataclass(frozen=True)
class OwnPolicy:
    """A user's policy as it was traced when the task was made. It compares by `name`, which holds its digest."""

    name: PolicyName
    program: ClosedJaxpr = dataclasses.field(compare=False)

    @classmethod
    def traced(cls, function: Policy, state: State, goal: State) -> Self:
        """Trace a policy on the shapes of one state and its goal, and digest its operations and weights."""
        try:
            program = jax.make_jaxpr(lambda *given: jnp.asarray(function(*given), jnp.float32))(
                jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32")), state, goal
            )
        except (TypeError, jax.errors.TracerIntegerConversionError) as error:
            raise SvibjaxError(
                "policy must be a JAX function policy(key, state, goal) of one table, and tracing it failed: "
                f"{str(error).splitlines()[0]}"
            ) from error
        if (shape := program.out_avals[0].shape) != (2,):
            raise SvibjaxError(f"policy returned shape {shape}; return one table's action, of shape (2,).")
        digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", str(program)).encode())  # addresses differ between runs
        for constant in _constants(program):
            digest.update(constant.tobytes())
        name = PolicyName(f"own:{getattr(function, '__name__', type(function).__name__)}:{digest.hexdigest()[:16]}")
        name.function = function
        return cls(name, program)

    def __call__(self, root: Tensor, states: State, goals: State) -> Array:
        """The actions [B, 2] in a batch of states. Each key depends on the episode's index and the time."""

        def act(state: State, goal: State) -> Array:
            key = jax.random.fold_in(stream_key(root, state.index, POLICY), state.time)
            return jaxpr_as_fun(self.program)(key, *jax.tree.leaves((state, goal)))[0]

        return jax.vmap(act)(states, goals)
