"""α splits over a list of allowed binds, drawn group by group so that labels stay balanced."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import below
from svibjax.core.splits import SplitFamily, check_traceable_alpha, cover_family
from svibjax.core.types import Alpha, Document, Tensor


class Pools(NamedTuple):
    """Each group's binds [G, M, F], of which the first `sizes` [G] are drawn."""

    binds: Tensor
    sizes: Tensor

    def draw(self, group: Array, word: Array) -> tuple[Array, Array]:
        """One bind of a group, and whether the group has any."""
        size = jnp.asarray(self.sizes)[group]
        return jnp.asarray(self.binds)[group, below(word, jnp.maximum(size, 1))], size > 0


class BindSplit:
    """The part of `binds` [N, F] that one split draws from: all of them if `alpha` is None.

    `groups` [G, N] says which binds belong to each group.
    """

    def __init__(self, binds: np.ndarray, groups: np.ndarray, split: str, alpha: float | None, seed: int) -> None:
        self._binds, self._groups, self._alpha, self._seed = binds, groups, alpha, seed
        self._is_held_out = split == "test"

    @functools.cached_property
    def _family(self) -> SplitFamily:
        return cover_family(self._binds, self._seed)

    @functools.cached_property
    def _rows(self) -> tuple[np.ndarray, int]:
        """Rows of the binds in the order in which a growing α adds them, and how many are in use."""
        if self._alpha is None:
            return np.arange(len(self._binds)), len(self._binds)
        if self._is_held_out:
            return self._family.test, len(self._family.test)
        return self._family.ordering, len(self._family.train(self._alpha))

    @functools.cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """[G, M]: where each group's binds stand in `_rows`, padded with its length; and those binds."""
        rows = self._rows[0]
        ranks = np.where(self._groups[:, rows], np.arange(len(rows)), len(rows))
        ranks = np.pad(np.sort(ranks), ((0, 0), (0, len(self._binds))), constant_values=len(rows))
        ranks = ranks[:, : self._groups.sum(axis=1).max()]  # the same for all splits, so that they share a program
        return ranks.astype(np.int32), self._binds[np.append(rows, 0)[ranks]].astype(np.int32)

    @property
    def binds(self) -> np.ndarray:
        rows, count = self._rows
        return self._binds[np.sort(rows[:count])].astype(np.int32)

    @property
    def identity(self) -> Document:
        if self._alpha is None:
            return {"holds_out": False}
        return {"holds_out": True, "split_seed": self._seed} | ({} if self._is_held_out else {"alpha": self._alpha})

    def pools(self, alpha: Alpha = None) -> Pools:
        """`alpha` replaces the split's own, and may be traced."""
        count: int | Array = self._rows[1]
        if alpha is not None:
            if self._alpha is None:
                raise SvibjaxError("alpha= needs a task that holds binds out; pass any alpha to make() as well.")
            alpha = check_traceable_alpha(alpha)
            count = count if self._is_held_out else self._family.traced_count(jnp.asarray(alpha, jnp.float32))
        ranks, binds = self._ranks
        return Pools(binds, (count > ranks).sum(axis=1, dtype=np.int32))
