"""α splits: which binds training sees, and which are held out."""

import dataclasses
import math
import numbers
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.factors import FactorSpace
from svibjax.core.keys import permutation
from svibjax.core.types import Alpha

MAX_ALPHA = 0.8
MAX_BINDS = 2**22  # so that `traced_count` stays within uint32


def check_alpha(alpha: object) -> float:
    """Round α to six decimals, so that float32 0.6 and 0.2 + 0.4 both mean 0.6."""
    if isinstance(alpha, bool) or not isinstance(alpha, numbers.Real) or not 0 <= round(float(alpha), 6) <= MAX_ALPHA:
        raise SvibjaxError(
            f"alpha is {alpha!r}; use a number from 0 to {MAX_ALPHA}, as a fifth of the binds is held out for testing."
        )
    return abs(round(float(alpha), 6))


def check_traceable_alpha(alpha: Alpha) -> float | Array:
    """The α of one batch: a tracer as it is, and anything else checked."""
    if isinstance(alpha, jax.core.Tracer):
        return alpha
    return check_alpha(alpha.item() if isinstance(alpha, jax.Array | np.ndarray) and alpha.ndim == 0 else alpha)


@dataclasses.dataclass(frozen=True)
class SplitFamily:
    """Training sets that are nested across α: each is the core and a prefix of `rest`."""

    core: np.ndarray
    rest: np.ndarray
    test: np.ndarray

    @property
    def ordering(self) -> np.ndarray:
        return np.concatenate([self.core, self.rest])

    def train(self, alpha: float) -> np.ndarray:
        extra = math.ceil(Fraction(str(alpha)) * (len(self.rest) + len(self.test)))
        return self.ordering[: len(self.core) + extra]

    def traced_count(self, alpha: Array) -> Array:
        """len(train(alpha)) for a traced α, or 0 if it is out of range."""
        # Long multiplication of α's six decimals, since float32 cannot count a million binds exactly.
        high, low = jnp.divmod(jnp.round(jnp.clip(alpha, 0, MAX_ALPHA) * 1e6).astype(jnp.uint32), 1000)
        others = len(self.rest) + len(self.test)
        extra = ((high * others + (low * others + 999) // 1000 + 999) // 1000).astype(jnp.int32)
        count = len(self.core) + jnp.minimum(extra, len(self.rest))
        return jnp.where((alpha >= 0) & (alpha <= MAX_ALPHA + 2e-7), count, 0)


def draw_family(space: FactorSpace, seed: int) -> SplitFamily:
    """A core that shows every value of every factor, and a fifth of the other binds held out."""
    rows = np.arange(max(space.shape))
    columns = [permutation(size, "core", seed, axis)[rows % size] for axis, size in enumerate(space.shape)]
    return split_around(np.ravel_multi_index(columns, space.shape), permutation(space.size, "binds", seed))


def cover_family(binds: np.ndarray, seed: int) -> SplitFamily:
    """The same for a list of allowed binds [N, F], as rows of that list."""
    shuffled = permutation(len(binds), "binds", seed)
    firsts = [np.unique(column, return_index=True)[1] for column in binds[shuffled].T]
    return split_around(shuffled[np.unique(np.concatenate(firsts))], shuffled)


def split_around(core: np.ndarray, shuffled: np.ndarray) -> SplitFamily:
    """Hold out the first fifth of the other binds."""
    others = shuffled[~np.isin(shuffled, core)]
    held_out = len(others) // 5
    return SplitFamily(core, others[held_out:], np.sort(others[:held_out]))
