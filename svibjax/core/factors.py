"""Factors of variation, such as colour and shape, and the numbering of their combinations.

A *bind* is one combination of factor values, such as a small red cube.
"""

import dataclasses
import math
from collections.abc import Collection, Iterable
from typing import cast

import numpy as np

from svibjax.core.types import Either, FactorValue


@dataclasses.dataclass(frozen=True)
class Factor:
    """One way in which objects vary, such as "color", with the values that it can take."""

    name: str
    values: tuple[FactorValue, ...]


@dataclasses.dataclass(frozen=True)
class FactorSpace:
    """All combinations of the values of F factors.

    A bind is written either as F indices, one into each factor's values, or as one flat number in row-major order.
    """

    factors: tuple[Factor, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(factor.name for factor in self.factors)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of values of each factor."""
        return tuple(len(factor.values) for factor in self.factors)

    @property
    def size(self) -> int:
        """The number of binds."""
        return math.prod(self.shape)

    @property
    def vocabulary(self) -> dict[str, tuple[FactorValue, ...]]:
        """The values of each factor, by the factor's name."""
        return {factor.name: factor.values for factor in self.factors}

    @property
    def sizes(self) -> tuple[float, ...]:
        """The values of the factor "size", which is the only factor whose values are numbers."""
        return cast(tuple[float, ...], self.vocabulary["size"])

    def values(self, name: str) -> tuple[str, ...]:
        """The values of a factor other than "size", or an empty tuple if there is no factor of this name."""
        return cast(tuple[str, ...], self.vocabulary.get(name, ()))

    def column(self, factors: Either, name: str) -> Either:
        """Select one factor's indices [...] from the indices of all factors [..., F]."""
        return factors[..., self.names.index(name)]

    def unravel(self, binds: Either) -> Either:
        """Convert flat bind numbers [...] to factor indices [..., F], in NumPy or JAX."""
        return binds[..., None] // self._strides % np.array(self.shape, np.int32)

    def ravel(self, factors: Either) -> Either:
        """Convert factor indices [..., F] to flat bind numbers [...], in NumPy or JAX."""
        return (factors * self._strides).sum(axis=-1, dtype=np.int32)

    def cells(self, binds: np.ndarray, names: Collection[str]) -> np.ndarray:
        """A number for each flat bind, equal for two binds exactly when they agree in the factors `names`."""
        return self.ravel(self.unravel(binds) * np.array([name in names for name in self.names]))

    def marked(self, table: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Look up factor indices [..., F] in a boolean `table` of flat binds. An absent object's −1 gives false."""
        return table[self.ravel(np.maximum(factors, 0))] & (factors[..., 0] >= 0)

    def words(self, indices: Iterable[int]) -> str:
        """Describe one bind, given as factor indices, by its values with spaces between them."""
        return " ".join(str(factor.values[index]) for factor, index in zip(self.factors, indices, strict=True))

    @property
    def _strides(self) -> np.ndarray:
        return np.array([math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))], np.int32)
