"""Loops and branches that skip work on CPUs and stay differentiable when asked to."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

Carry = TypeVar("Carry")


def fold(active: Array, step: Callable[[Array, Carry], Carry], carry: Carry, *, sparse: bool) -> Carry:
    """Apply `step` for each index at which `active` holds, in ascending order.

    A sparse loop jumps from one such index to the next and has no reverse gradient. The other
    visits every index, so it has one and runs in lockstep under `vmap`.
    """
    count = active.shape[0]
    indices = jnp.arange(count, dtype=jnp.int32)
    if not sparse:

        def visit(carry: Carry, index: Array) -> tuple[Carry, None]:
            return lax.cond(active[index], step, lambda _, unchanged: unchanged, index, carry), None

        return lax.scan(jax.checkpoint(visit, prevent_cse=False), carry, indices)[0]

    def first_after(index: Array | int) -> Array:
        return jnp.where(active & (indices > index), indices, count).min()

    def advance(state: tuple[Array, Carry]) -> tuple[Array, Carry]:
        return first_after(state[0]), step(*state)

    return lax.while_loop(lambda state: state[0] < count, advance, (first_after(-1), carry))[1]


def select_case(value: Array, cases: Sequence[int], run: Callable[[Any], Carry]) -> Carry:
    """Call `run` with the one of `cases` that the traced `value` equals."""
    position = sum((value >= case).astype(jnp.int32) for case in cases[1:])
    return lax.switch(position, [lambda case=case: run(case) for case in cases])


def take(tree: Carry, index: Any) -> Carry:
    """One row of each array in a tree."""
    return jax.tree.map(
        lambda leaf: lax.dynamic_index_in_dim(leaf, index, 0, False, allow_negative_indices=False), tree
    )
