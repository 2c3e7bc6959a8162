"""Named factors, and the flat numbering of their combinations ("binds")."""

import dataclasses
import math
from collections.abc import Iterable
from typing import cast

import numpy as np

from svibjax.core.types import Either, FactorValue


@dataclasses.dataclass(frozen=True)
class Factor:
    name: str
    values: tuple[FactorValue, ...]


@dataclasses.dataclass(frozen=True)
class FactorSpace:
    """Binds are numbered row-major over the factors."""

    factors: tuple[Factor, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(factor.name for factor in self.factors)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor.values) for factor in self.factors)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def vocabulary(self) -> dict[str, tuple[FactorValue, ...]]:
        return {factor.name: factor.values for factor in self.factors}

    @property
    def sizes(self) -> tuple[float, ...]:
        """The values of "size", the one factor that has numbers."""
        return cast(tuple[float, ...], self.vocabulary["size"])

    def values(self, name: str) -> tuple[str, ...]:
        """Those of any other factor; none if there is no such factor."""
        return cast(tuple[str, ...], self.vocabulary.get(name, ()))

    def column(self, factors: Either, name: str) -> Either:
        """One factor's indices, from an array whose last axis is the factors."""
        return factors[..., self.names.index(name)]

    def unravel(self, binds: Either) -> Either:
        """Factor indices [..., F] of flat binds, in NumPy or JAX."""
        return binds[..., None] // self._strides % np.array(self.shape, np.int32)

    def ravel(self, factors: Either) -> Either:
        return (factors * self._strides).sum(axis=-1, dtype=np.int32)

    def words(self, indices: Iterable[int]) -> str:
        """One bind's values."""
        return " ".join(str(factor.values[index]) for factor, index in zip(self.factors, indices, strict=True))

    @property
    def _strides(self) -> np.ndarray:
        return np.array([math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))], np.int32)
