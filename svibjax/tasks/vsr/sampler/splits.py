"""Choose the binds that `alpha` holds out. A bind is an allowed combination of subject, relation and object."""

import functools

import numpy as np

from svibjax.core.keys import permutation
from svibjax.core.pools import BindSplit
from svibjax.core.splits import SplitFamily


def _held_out(binds: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """[N]: a mask of a fifth of one relation's `binds` [N, 3], and of at least one if it has two.

    `uses` counts each noun's training binds, and is updated in place.
    """
    is_held, quota = np.zeros(len(binds), bool), max(len(binds) // 5, 1)
    # Leave every noun a training bind, unless the relation would then have nothing to test.
    for least_uses in (2, 1):
        for row in range(1, len(binds)):
            if quota > 0 and uses[binds[row, ::2]].min() >= least_uses:
                is_held[row], quota = True, quota - 1
                uses[binds[row, ::2]] -= 1
        quota = int(not is_held.any())
    return is_held


class CaptionSplit(BindSplit):
    """A split that holds out a fifth of each relation's binds. A fifth of all binds could miss a relation with few."""

    @functools.cached_property
    def _family(self) -> SplitFamily:
        shuffled = permutation(len(self._binds), "binds", self._seed)
        binds = self._binds[shuffled, :3]
        uses, (is_held, is_core) = np.bincount(binds[:, ::2].ravel()), np.zeros((2, len(binds)), bool)
        for rows in self._groups[:, shuffled]:
            is_held[rows] = _held_out(binds[rows], uses)
        for column in binds[~is_held].T:
            is_core[np.flatnonzero(~is_held)[np.unique(column, return_index=True)[1]]] = True
        return SplitFamily(shuffled[is_core], shuffled[~is_held & ~is_core], np.sort(shuffled[is_held]))
