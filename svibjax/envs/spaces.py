"""The spaces of a `JaxEnv`'s actions and observations, with the attributes and methods that gymnax's spaces have."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.types import Tensor


@dataclasses.dataclass(frozen=True)
class Box:
    """The arrays of one shape and type whose elements lie from `low` to `high`, both included."""

    low: float
    high: float | np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype

    def sample(self, key: Array) -> Array:
        """A uniformly random member."""
        if self.dtype.kind == "f":
            share = jax.random.uniform(key, self.shape, self.dtype)
            return (1 - share) * self.low + share * self.high
        return jax.random.randint(key, self.shape, int(self.low), np.asarray(self.high) + 1).astype(self.dtype)

    def contains(self, value: Tensor) -> Array:
        """Whether every element of `value` is within the limits."""
        return jnp.all((value >= self.low) & (value <= self.high))


@dataclasses.dataclass(frozen=True)
class Dict:
    """The dictionaries that hold a member of each of `spaces`."""

    spaces: dict[str, Box]

    def sample(self, key: Array) -> dict[str, Array]:
        """A random member."""
        keys = jax.random.split(key, len(self.spaces))
        return {name: space.sample(own) for (name, space), own in zip(self.spaces.items(), keys, strict=True)}

    def contains(self, value: Mapping[str, Tensor]) -> Array:
        """Whether each entry of `value` is in its space."""
        return jnp.array([space.contains(value[name]) for name, space in self.spaces.items()]).all()
