"""How a kernel's tables and results lie in memory, and how a turn moves their rows."""

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.kernels.cpu import Picked
from svibjax.kernels.worklists import Run, Turn, read_rows

LANES = 128
"""The points in a row. A TPU pads the last axis of an array to this."""

WHOLE = "whole"
"""In place of an index: every turn reads or writes all of the array."""

Reducer = Literal["add", "multiply", "max"]
_ALONG_LANES: dict[str, Callable[..., Array]] = {"add": jnp.sum, "multiply": jnp.prod, "max": jnp.max}


class Read(NamedTuple):
    """A table, whose rows a turn's index `by` picks."""

    by: str
    dtype: np.dtype


class Write(NamedTuple):
    """One result. Rows that no turn writes hold `start`, which must leave any update unchanged."""

    by: str
    shape: tuple[int, ...]
    dtype: np.dtype
    reducer: Reducer = "add"
    start: float = 0


class Bundle(NamedTuple):
    """Arrays with short rows and one index lie side by side, so that one gather or scatter moves them all."""

    like: Write
    members: tuple[int, ...]
    shapes: tuple[tuple[int, ...], ...]  # of a row of each

    @property
    def widths(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    def empty(self) -> Array:
        shape = self.like.shape if len(self.members) == 1 else (self.like.shape[0], sum(self.widths))
        return jnp.full(shape, self.like.start, self.like.dtype)

    def pack(self, arrays: Sequence[Array]) -> Array:
        if len(self.members) == 1:
            return arrays[self.members[0]]
        return jnp.concatenate([arrays[member].reshape(len(arrays[member]), -1) for member in self.members], axis=1)

    def pack_lanes(self, planes: Sequence[Array]) -> Array:
        """Planes that go to one value a row are reduced first."""
        if self.shapes[0]:
            return self.pack(planes)
        values = _ALONG_LANES[self.like.reducer](jnp.stack([planes[member] for member in self.members], axis=1), axis=2)
        return values[:, 0] if len(self.members) == 1 else values

    def unpack(self, table: Array) -> list[Array]:
        if len(self.members) == 1:
            return [table]
        columns = lax.split(table, self.widths, axis=1)
        return [lax.reshape(column, (len(table), *shape)) for column, shape in zip(columns, self.shapes, strict=True)]

    def gather(self, table: Array, turn: Turn, *, lazily: bool) -> Array | Picked:
        if self.like.by == WHOLE:
            return table
        rows = turn.rows[self.like.by]
        if lazily and self.shapes == ((LANES,),) and not isinstance(rows, Run):
            return Picked(table, rows)
        return read_rows(table, rows, len(turn.valid))

    def scatter(self, total: Array, update: Array, turn: Turn) -> Array:
        if self.like.by == WHOLE:
            return total + update
        rows = turn.rows[self.like.by]
        if isinstance(rows, Run):  # no other turn writes there, and nothing reads the padding
            return lax.dynamic_update_slice_in_dim(total, update, rows.start, 0, allow_negative_indices=False)
        combine = getattr(total.at[jnp.where(turn.valid, rows, len(total))], self.like.reducer)
        return combine(update, mode="drop", wrap_negative_indices=False)


def bundles_of(arrays: Sequence[Write | None]) -> list[Bundle]:
    groups = collections.defaultdict(list)
    for number, array in enumerate(arrays):
        if array is not None:
            is_short = array.by != WHOLE and math.prod(array.shape[1:]) < LANES
            groups[array._replace(shape=array.shape[:1]) if is_short else number].append((number, array))
    return [
        Bundle(group[0][1], tuple(number for number, _ in group), tuple(array.shape[1:] for _, array in group))
        for group in groups.values()
    ]


def unbundle(bundles: Sequence[Bundle], tables: Sequence[Array], count: int) -> list[Any]:
    arrays: dict[int, Array] = {}
    for bundle, table in zip(bundles, tables, strict=True):
        arrays.update(zip(bundle.members, bundle.unpack(table), strict=True))
    return [arrays.get(number) for number in range(count)]
