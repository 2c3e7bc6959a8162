"""α splits: which binds (combinations of factor values) training sees, and which are held out for testing.

Training always has the *core*, a few binds that between them show every value of every factor. A fifth of the other
binds are held out. α, from 0 to 0.8, is the share of those other binds that training has too.

A user's holdout takes the place of that random fifth. α then chooses among the remaining binds, and at 0.8 training has
them all, as it does without a holdout.
"""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.factors import FactorSpace
from svibjax.core.holdouts import Holdout
from svibjax.core.keys import permutation
from svibjax.core.types import Alpha

MAX_ALPHA = 0.8
MAX_BINDS = 2**22  # so that `traced_count` stays within uint32


def check_alpha(alpha: object) -> float:
    """Check that α is in range, and round it to six decimals so that float32 0.6 and 0.2 + 0.4 both mean 0.6."""
    if isinstance(alpha, bool) or not isinstance(alpha, numbers.Real) or not 0 <= round(float(alpha), 6) <= MAX_ALPHA:
        raise SvibjaxError(
            f"alpha is {alpha!r}; use a number from 0 to {MAX_ALPHA}, as a fifth of the binds is held out for testing."
        )
    return abs(round(float(alpha), 6))


def check_traceable_alpha(alpha: Alpha) -> float | Array:
    """Check an α that replaces a task's own for one batch. A tracer cannot be checked, and is returned as it is."""
    if isinstance(alpha, jax.core.Tracer):
        return alpha
    return check_alpha(alpha.item() if isinstance(alpha, jax.Array | np.ndarray) and alpha.ndim == 0 else alpha)


@dataclasses.dataclass(frozen=True)
class SplitFamily:
    """The splits for every α. Each training set is `core` plus a prefix of `rest`, so the sets are nested.

    Attributes:
        core: The numbers of the binds that training has at every α.
        rest: The other binds that training may have, in the order in which a growing α adds them.
        test: The held-out binds, sorted.
        has_holdout: Whether a user's holdout chose `test`.
    """

    core: np.ndarray
    rest: np.ndarray
    test: np.ndarray
    has_holdout: bool = False

    @property
    def test_pool(self) -> np.ndarray:
        """The binds from which the test split draws its objects, with the held-out ones first.

        With a holdout these are all binds, and only a scene's first object is sure to be held out. A holdout may be as
        narrow as one bind, and a scene of identical objects would test little.
        """
        return np.concatenate([self.test, self.ordering]) if self.has_holdout else self.test

    @property
    def first_object_pool(self) -> np.ndarray | None:
        """How many of `test_pool`, from the first on, a test scene's first object draws from; or None for all."""
        return np.array(len(self.test), np.int32) if self.has_holdout else None

    @property
    def _whole(self) -> int:
        """The number of binds of which α is a share. `rest` is four fifths of it."""
        return math.ceil(len(self.rest) * 5 / 4) if self.has_holdout else len(self.rest) + len(self.test)

    @property
    def ordering(self) -> np.ndarray:
        """All binds that are not held out, in the order in which a growing α adds them."""
        return np.concatenate([self.core, self.rest])

    def train(self, alpha: float) -> np.ndarray:
        """The numbers of the training binds at this α."""
        extra = math.ceil(Fraction(str(alpha)) * self._whole)
        return self.ordering[: len(self.core) + extra]

    def traced_count(self, alpha: Array) -> Array:
        """Compute `len(self.train(alpha))` for a traced α. The result is 0 if α is out of range."""
        # Multiply by α's six decimals in integers, three digits at a time: float32 is not exact for a million binds.
        high, low = jnp.divmod(jnp.round(jnp.clip(alpha, 0, MAX_ALPHA) * 1e6).astype(jnp.uint32), 1000)
        thousands, units = divmod(self._whole, 1000)
        thousandths = high * self._whole + low * thousands + (low * units + 999) // 1000
        extra = ((thousandths + 999) // 1000).astype(jnp.int32)
        count = len(self.core) + jnp.minimum(extra, len(self.rest))
        return jnp.where((alpha >= 0) & (alpha <= MAX_ALPHA + 2e-7), count, 0)


def draw_family(space: FactorSpace, seed: int, holdout: Holdout | None = None) -> SplitFamily:
    """Draw the splits at every α. The core shows every value of every factor that the holdout leaves to training."""
    rows = np.arange(max(space.shape))
    columns = [permutation(size, "core", seed, axis)[rows % size] for axis, size in enumerate(space.shape)]
    core, shuffled = np.ravel_multi_index(columns, space.shape), permutation(space.size, "binds", seed)
    if holdout is not None:
        core, shuffled = core[~holdout.is_held_out[core]], shuffled[~holdout.is_held_out[shuffled]]
        for name in space.names:
            core = covering(core, shuffled, functools.partial(space.cells, names=[name]))
    return split_around(core, shuffled, holdout)


def covering(core: np.ndarray, shuffled: np.ndarray, cells: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Extend `core` by the first bind of `shuffled` in each cell that it lacks. `cells` gives each bind's cell."""
    order = np.concatenate([core, shuffled])
    return np.concatenate([core, np.setdiff1d(order[np.unique(cells(order), return_index=True)[1]], core)])


def split_around(core: np.ndarray, shuffled: np.ndarray, holdout: Holdout | None = None) -> SplitFamily:
    """Make the splits at every α from `core` and the `shuffled` binds, which are all those outside any holdout.

    Without a holdout, the first fifth of the binds outside `core` is held out.
    """
    others = shuffled[~np.isin(shuffled, core)]
    if holdout is not None:
        return SplitFamily(core, others, np.flatnonzero(holdout.is_held_out), has_holdout=True)
    held_out = len(others) // 5
    return SplitFamily(core, others[held_out:], np.sort(others[:held_out]))
