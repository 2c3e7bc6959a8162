"""From an index to one example."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from svibjax.tasks import below, example_key, random_words, uniform
from svibjax_dots.records import COLORS, Dots


@dataclasses.dataclass(frozen=True)
class DotsSampler:
    """Each dot lies in its own cell of a 3 × 3 grid, so that none hides another."""

    most: int
    retries_often = False

    def __call__(self, root: Array, index: Array) -> Dots:
        words = random_words(example_key(root, index), 11 + 2 * self.most)
        cells = jnp.stack(jnp.divmod(jnp.argsort(words[2:11])[: self.most], 3), axis=1)
        return Dots(
            index=index,
            valid=jnp.bool(True),
            count=1 + below(words[0], self.most),
            color=below(words[1], len(COLORS)),
            positions=(cells + 0.3 + 0.4 * uniform(words[11:].reshape(-1, 2))) / 3,
        )
