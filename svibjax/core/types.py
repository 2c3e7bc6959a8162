"""Types that many modules share."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

Tensor = jax.Array | np.ndarray
"""An array on a device or on the host."""

Either = TypeVar("Either", jax.Array, np.ndarray)
"""The same, for functions that give the kind that they are given."""

Document = dict[str, Any]
"""Named values of mixed kinds, as a JSON object or a TOML table holds them."""

PathLike = str | os.PathLike[str]

Progress = Callable[[int, int], object]
"""Called with the work that is done, and its total."""

ExampleIndices = int | np.integer | Sequence[int] | Tensor
Alpha = float | Tensor | None
"""Of one batch, in place of the task's. It may be traced."""

FactorValue = str | float
"""One of a factor's values."""

T = TypeVar("T")
