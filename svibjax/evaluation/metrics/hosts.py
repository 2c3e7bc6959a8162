"""Divide the scoring of a batch among the processes of a multi-host job."""

from collections.abc import Callable, Iterable

import jax
import numpy as np
from jax.experimental import multihost_utils

from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Tensor


def whole(field: Tensor) -> np.ndarray:
    """Gather a PyTorch tensor or a possibly sharded array into NumPy. Every process must make the same call."""
    is_spread = isinstance(field, jax.Array) and not field.is_fully_addressable
    return as_numpy(multihost_utils.process_allgather(field, tiled=True) if is_spread else field)


def share_out(measure: Callable[[slice], dict[str, np.ndarray]], present: np.ndarray) -> dict[str, np.ndarray]:
    """Measure a batch with each host taking a share of the rows, and give every host all the results.

    Args:
        measure: Takes a slice of the batch's rows, and returns named arrays with one entry for each of those rows.
        present: [B]: False for the rows that only pad the batch, which are dropped from the results.
    """
    hosts = jax.process_count()
    rows = slice(jax.process_index(), None, hosts)
    table = {}
    for name, values in measure(rows).items():
        table[name] = np.zeros((len(present), *values.shape[1:]), np.float32)
        table[name][rows] = values
    if hosts > 1:
        table = {name: parts.sum(axis=0) for name, parts in multihost_utils.process_allgather(table).items()}
    return {name: values[present] for name, values in table.items()}


def joined(tables: Iterable[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Concatenate several batches' named arrays, such as the results of `share_out`, name by name."""
    return jax.tree.map(lambda *parts: np.concatenate(parts), *tables)
