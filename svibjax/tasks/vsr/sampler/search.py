"""Retry the two pictures of a *four*, which is the rows 4k to 4k + 3, until they are accepted.

The four rows share those pictures. So where they are next to each other in a batch, only the first one searches, and
the others copy its result.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jaxtyping import PyTree

from svibjax.core.keys import random_words, uniform
from svibjax.core.retries import Result, best_attempt
from svibjax.tasks.catalogue_scenes.rng import Rng

_FREE_ATTEMPTS, _COOLING_ATTEMPTS, _LEAST_TEMPERATURE = 8, 32, 0.2


@custom_vmap
def _from_first_row(name: Array, fields: PyTree) -> PyTree:
    """Give `fields` unchanged, or under `vmap`, copy them from the first of each run of rows with equal `name` [N]."""
    return fields


@_from_first_row.def_vmap
def _from_first_rows(size: int, is_batched: PyTree, names: Array, fields: PyTree) -> tuple[PyTree, PyTree]:
    names = jnp.broadcast_to(names, (size, names.shape[-1]))
    is_first = (names != jnp.roll(names, 1, axis=0)).any(axis=1)
    firsts = lax.cummax(is_first * jnp.arange(size, dtype=jnp.int32))
    copied = jax.tree.map(lambda field, batched: field[firsts] if batched else field, fields, is_batched[1])
    return copied, is_batched[1]


def search(
    key: Array,
    drawn: Array,
    row: Array,
    attempt: Callable[[Rng, Array], tuple[Result, Array]],
    numbers: int,
    retries: int,
) -> tuple[Result, Array, Array]:
    """Call `attempt` until its score reaches 1.

    Later calls draw ever nearer to values that are known to work, and the last takes only those.

    Args:
        key: The key of the four.
        drawn: [N]: the integers that, with the key, decide what `attempt` gives.
        row: This row's place in its four, from 0 to 3.
        attempt: Makes one attempt, and returns the result and its score. It is given its random numbers, and whether it
            is in the last quarter of the attempts, which may settle for a simpler scene.
        numbers: How many random numbers one attempt may use.
        retries: How many attempts may follow the first.

    Returns:
        The best result, its score, and whether the last quarter was reached.
    """

    def run(number: Array) -> tuple[Result, Array]:
        temperature = 1 - (number - _FREE_ATTEMPTS).astype(jnp.float32) / _COOLING_ATTEMPTS
        words = random_words(jax.random.fold_in(key, number + 2**16), numbers)  # past the four's own words
        rng = Rng(uniform(words), (number < retries) * jnp.clip(temperature, _LEAST_TEMPERATURE, 1))
        return attempt(rng, 4 * number >= 3 * retries)

    name = jnp.concatenate([jax.random.key_data(key), drawn.astype(jnp.uint32)])
    # A row that will copy an earlier row's result gets a limit of zero attempts.
    best, score, count = _from_first_row(name, best_attempt(run, (_from_first_row(name, row) == row) * (retries + 1)))
    return best, score, 4 * (count - 1) >= 3 * retries
