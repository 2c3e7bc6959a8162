"""Rejection sampling in which a batch does not wait, attempt by attempt, for its slowest example."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike
from jaxtyping import PyTree

Result = TypeVar("Result")

_FEWEST_LANES = 16


class _Search(NamedTuple):
    best: PyTree
    score: Array
    attempts: Array

    def is_open(self, limit: Array) -> Array:
        return (self.score < 1) & (self.attempts < limit)

    def with_attempt(self, result: PyTree, score: Array, count: Array) -> "_Search":
        def better(new: Array, old: Array) -> Array:
            return jnp.where(jnp.expand_dims(score > self.score, range(score.ndim, old.ndim)), new, old)

        return _Search(*jax.tree.map(better, (result, score), (self.best, self.score)), count)  # type: ignore[call-arg]


def best_attempt(attempt: Callable[[Array], tuple[Result, Array]], limit: ArrayLike) -> tuple[Result, Array, Array]:
    """Call `attempt` with 0, 1, 2 and on, until its score reaches 1 or `limit` calls are made.

    Gives the first result with the best score above −1, that score, and the number of calls. Under `vmap`, the
    examples that are done lend their lanes to the others, which then make several attempts in one turn.
    """
    traced, types = jax.make_jaxpr(attempt, return_shape=True)(np.int32(0))

    def run(job: list[Array], number: Array) -> tuple[Result, Array]:
        result, score = jax.tree.unflatten(jax.tree.structure(types), jax.core.eval_jaxpr(traced.jaxpr, job, number))
        return result, score.astype(jnp.float32)

    def unstarted(*shape: int) -> _Search:
        blank = jax.tree.map(lambda leaf: jnp.zeros(shape + leaf.shape, leaf.dtype), types[0])
        return _Search(blank, jnp.full(shape, -1, jnp.float32), jnp.zeros(shape, jnp.int32))

    @custom_vmap
    def search(job: list[Array], limit: Array) -> _Search:
        def turn(state: _Search) -> _Search:
            return state.with_attempt(*run(job, state.attempts), state.attempts + 1)

        return lax.while_loop(lambda state: state.is_open(limit), turn, unstarted())

    @search.def_vmap
    def search_together(size: int, is_batched: PyTree, jobs: list[Array], limit: Array) -> tuple[_Search, PyTree]:
        lanes, limits = np.arange(max(size, _FEWEST_LANES), dtype=np.int32), jnp.broadcast_to(limit, (size,))
        run_lanes = jax.vmap(run, ([0 if batched else None for batched in is_batched[0]], 0))

        def turn(state: _Search) -> _Search:
            is_open = state.is_open(limits)
            ranks = jnp.cumsum(is_open, dtype=jnp.int32)
            each = len(lanes) // ranks[-1]
            offsets = lanes[None] - ((ranks - 1) * each)[:, None]
            is_own = is_open[:, None] & (offsets >= 0) & (offsets < jnp.minimum(each, limits - state.attempts)[:, None])
            owners = lax.argmax(is_own, 0, jnp.int32)
            taken = [leaf[owners] if batched else leaf for batched, leaf in zip(is_batched[0], jobs, strict=True)]
            numbers = state.attempts[owners] + lanes % each
            results, scores = run_lanes(taken, numbers)
            merits = jnp.where(is_own & (scores > -1)[None], jnp.minimum(scores, 1)[None], -1)
            chosen, merit = lax.argmax(merits, 1, jnp.int32), merits.max(axis=1)
            count = jnp.where(merit >= 1, numbers[chosen] + 1, state.attempts + is_own.sum(axis=1, dtype=jnp.int32))
            found = jax.tree.map(lambda leaf: leaf[chosen], results)
            return state.with_attempt(found, jnp.where(merit > -1, scores[chosen], -1), count)

        found = lax.while_loop(lambda state: state.is_open(limits).any(), turn, unstarted(size))
        return found, jax.tree.map(lambda _: True, found)

    return search(lax.stop_gradient(list(traced.consts)), jnp.asarray(limit, jnp.int32))
