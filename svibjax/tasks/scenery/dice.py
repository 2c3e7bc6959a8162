"""Random numbers for placements, which late retries draw ever closer to values that are known to work."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.core.keys import random_words
from svibjax.core.retries import best_attempt
from svibjax.renderers.vectors import Plane

Attempt = TypeVar("Attempt")

_LEAST_FREEDOM = 0.2  # before the very last try


def uniform(words: Array) -> Array:
    """Random words as float32 in [0, 1), the same on every platform."""
    return (words >> 8).astype(jnp.float32) * 2.0**-24


class Dice:
    """Hands out one block of uniform numbers in turn. `freedom` falls from 1 to 0 as the retries run out."""

    def __init__(self, numbers: Array, freedom: Plane = 1.0) -> None:
        self._numbers, self._used, self.freedom = numbers, 0, freedom

    @property
    def is_desperate(self) -> Array:
        """Whether this is among the last third of the retries."""
        return jnp.asarray(self.freedom < _LEAST_FREEDOM + 1e-3)

    def rest(self) -> "Dice":
        """The numbers not yet used. Each branch of a `switch` takes its own copy."""
        return Dice(self._numbers[self._used :], self.freedom)

    def any(self, low: Plane = 0.0, high: Plane = 1.0, shape: tuple[int, ...] = ()) -> Array:
        """Uniform, whatever the freedom."""
        start, self._used = self._used, self._used + math.prod(shape)
        return low + (high - low) * self._numbers[start : self._used].reshape(shape)

    def near(self, safe: Plane, low: Plane, high: Plane, shape: tuple[int, ...] = ()) -> Array:
        """Uniform in [low, high] at full freedom, and `safe` at none."""
        return safe + (self.any(low, high, shape) - safe) * self.freedom

    def angle(self, safe: Plane, low: Plane = -180.0, high: Plane = 180.0, shape: tuple[int, ...] = ()) -> Array:
        """`near` in degrees, given back in radians."""
        return jnp.radians(self.near(safe, low, high, shape))

    def sign(self) -> Array:
        return jnp.where(self.any() < 0.5, jnp.float32(-1), jnp.float32(1))


def retry(
    key: Array, attempt: Callable[[Dice], tuple[Attempt, Array]], numbers: int, retries: int
) -> tuple[Attempt, Array, Array]:
    """Call `attempt` until its score reaches 1. Gives the best result, its score, and whether retries ran out.

    The first third of the attempts are free and the second third close in; the last one uses safe values only.
    """

    def run(number: Array) -> tuple[Attempt, Array]:
        # Folding in n is drawing word n, so stay clear of the example's own block.
        block = uniform(random_words(jax.random.fold_in(key, number + 2**16), numbers))
        left = (retries - number).astype(jnp.float32)
        freedom = jnp.where(left > 0, jnp.clip(left * (2.4 / max(retries, 1)) - 0.6, _LEAST_FREEDOM, 1.0), 0.0)
        return attempt(Dice(block, freedom))

    best, score, count = best_attempt(run, retries + 1)
    return best, score, count > retries
