"""Rejection sampling that stays fast under `vmap`, even when a few examples need many attempts."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike
from jaxtyping import PyTree

from svibjax.core.records import where_rows

Result = TypeVar("Result")

_MIN_SLOTS = 16  # attempts that run at once under `vmap`, even for a smaller batch


class _Search(NamedTuple):
    """The state of a search: the best result so far, its score, and the number of attempts made."""

    best: PyTree
    score: Array
    attempts: Array

    def is_open(self, limit: Array) -> Array:
        """Whether the search must go on: no attempt has been accepted, and some attempts are left."""
        return (self.score < 1) & (self.attempts < limit)

    def with_attempt(self, result: PyTree, score: Array, count: Array) -> "_Search":
        """The state after `count` attempts, which keeps `result` if its score beats the best so far."""
        best, score = where_rows(score > self.score, (result, score), (self.best, self.score))
        return _Search(best, score, count)


def best_attempt(attempt: Callable[[Array], tuple[Result, Array]], limit: ArrayLike) -> tuple[Result, Array, Array]:
    """Rejection sampling: call `attempt` with 0, 1, 2 and so on, until it succeeds or `limit` calls are made.

    Under `vmap`, a plain `while_loop` would run every example for as long as the slowest one. Here, finished examples
    free their rows of the batch, so that unfinished ones can make several attempts at once. Each example still gets the
    result that it would get alone.

    Args:
        attempt: Takes the attempt's number as an int32, and returns a pytree and a scalar score. A score of 1 or more,
            or True, accepts the result. Lower scores rank the failures. Gradients do not flow to the arrays that the
            function closes over.
        limit: The greatest number of attempts. It may be traced.

    Returns:
        A tuple of the result, its score as a float32, and the number of attempts made. If no attempt was accepted, the
        result is the first one with the highest score. If no score was above −1, the result is all zeros and the score
        is −1.

    Examples:
        Draw a point inside the unit circle:

        >>> import jax
        >>> from svibjax.tasks import best_attempt, random_words, uniform
        >>> def attempt(number):
        ...     point = 2 * uniform(random_words(jax.random.fold_in(jax.random.key(0), number), 2)) - 1
        ...     return point, (point**2).sum() < 1
        >>> point, score, attempts = best_attempt(attempt, limit=20)
        >>> point.shape, float(score)
        ((2,), 1.0)
    """
    # Tracing makes the arrays that `attempt` closes over explicit, so that the `vmap` rule can move them between slots.
    traced, types = jax.make_jaxpr(attempt, return_shape=True)(np.int32(0))

    def run(consts: list[Array], number: Array) -> tuple[Result, Array]:
        result, score = jax.tree.unflatten(jax.tree.structure(types), jax.core.eval_jaxpr(traced.jaxpr, consts, number))
        return result, score.astype(jnp.float32)

    def unstarted(*shape: int) -> _Search:
        blank = jax.tree.map(lambda leaf: jnp.zeros(shape + leaf.shape, leaf.dtype), types[0])
        return _Search(blank, jnp.full(shape, -1, jnp.float32), jnp.zeros(shape, jnp.int32))

    @custom_vmap
    def search(consts: list[Array], limit: Array) -> _Search:
        def iterate(state: _Search) -> _Search:
            return state.with_attempt(*run(consts, state.attempts), state.attempts + 1)

        return lax.while_loop(lambda state: state.is_open(limit), iterate, unstarted())

    @search.def_vmap
    def search_together(size: int, is_batched: PyTree, all_consts: list[Array], limit: Array) -> tuple[_Search, PyTree]:
        """The `vmap` rule of `search`.

        A slot runs one attempt in each iteration, and all slots are shared evenly among the unfinished examples.
        """
        slots, limits = np.arange(max(size, _MIN_SLOTS), dtype=np.int32), jnp.broadcast_to(limit, (size,))
        run_slots = jax.vmap(run, ([0 if batched else None for batched in is_batched[0]], 0))

        def iterate(state: _Search) -> _Search:
            is_open = state.is_open(limits)
            ranks = jnp.cumsum(is_open, dtype=jnp.int32)
            share = len(slots) // ranks[-1]
            offsets = slots[None] - ((ranks - 1) * share)[:, None]
            is_own = (
                is_open[:, None] & (offsets >= 0) & (offsets < jnp.minimum(share, limits - state.attempts)[:, None])
            )
            owners = lax.argmax(is_own, 0, jnp.int32)
            taken = [leaf[owners] if batched else leaf for batched, leaf in zip(is_batched[0], all_consts, strict=True)]
            numbers = state.attempts[owners] + slots % share
            results, scores = run_slots(taken, numbers)
            merits = jnp.where(is_own & (scores > -1)[None], jnp.minimum(scores, 1)[None], -1)
            chosen, merit = lax.argmax(merits, 1, jnp.int32), merits.max(axis=1)
            count = jnp.where(merit >= 1, numbers[chosen] + 1, state.attempts + is_own.sum(axis=1, dtype=jnp.int32))
            found = jax.tree.map(lambda leaf: leaf[chosen], results)
            return state.with_attempt(found, jnp.where(merit > -1, scores[chosen], -1), count)

        found = lax.while_loop(lambda state: state.is_open(limits).any(), iterate, unstarted(size))
        return found, jax.tree.map(lambda _: True, found)

    return search(lax.stop_gradient(list(traced.consts)), jnp.asarray(limit, jnp.int32))
