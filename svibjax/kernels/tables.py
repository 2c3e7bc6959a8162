"""A shader's memory: tables that all lanes share, and `Rows` and `Total`, of which each lane has its own copy."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from svibjax.kernels.ir import Combine, Declare, Table, WorkList, Write, count_of
from svibjax.kernels.values import (
    Scalar,
    Value,
    as_value,
    constant,
    current_scope,
    is_invariant,
    pending,
    placed,
    scalar_type,
    step,
    within,
)


def read(table: Table, index: Scalar) -> Value:
    """Read a table's element at a flat index. A constant table that is read at a constant index gives a constant."""
    index, dtype = as_value(index), scalar_type(table.dtype)
    if table.contents is not None and (index.op == "constant" or table.size == 1):
        return constant(
            table.contents[index.detail if index.op == "constant" and 0 <= index.detail < table.size else -1], dtype
        )
    return pending("read", dtype, (placed(index),), table, is_varying=index.is_varying or table.is_varying)


def write(table: Table, index: Scalar, values: Sequence[Scalar], combine: Combine = "set") -> None:
    """Combine `values` into consecutive elements of a table, starting at a flat index."""
    stored = tuple(placed(as_value(value).astype(scalar_type(table.dtype))) for value in values)
    table.is_varying |= table.is_local and any(value.is_varying for value in stored)
    current_scope().statements.append(Write(table, placed(index), stored, combine))


class ConstantTable:
    """A flattened NumPy array that shaders can index. It is a constant of the program, so a batch holds it once."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values.ravel()
        self._table = Table(self.values.shape, self.values.dtype, contents=self.values)

    def __getitem__(self, index: Scalar) -> Value:
        return read(self._table, index)


class Columns:
    """The results of a kernel, with one table (a column) for each leaf of a pytree. Later kernels index it by row.

    If a later kernel does arithmetic on the values of one row alone, that arithmetic is hoisted into this kernel as a
    further column. So a shader can be written for one pixel, and yet whatever depends only on a part, or only on the
    scene, is computed once.

    Args:
        rows: The length of each column.
        row: The row that each lane of the current step writes.
        is_prologue: True for the prologue's columns, whose single row depends on the program's inputs alone.
    """

    def __init__(self, rows: int, row: Scalar, *, is_prologue: bool = False) -> None:
        self._rows, self._row, self.is_prologue, self._scope = rows, row, is_prologue, current_scope()
        self._tables: dict[Value, Table] = {}
        self._values: dict[Table, Value] = {}
        self._tree: PyTree = None

    def _column(self, value: Value) -> Table | Value:
        """The column that stores a value, made on first use. An invariant value needs none, and is returned."""
        if is_invariant(value):
            return value
        if (value := placed(value)) not in self._tables:
            table = self._tables[value] = Table((self._rows,), value.dtype, maker=self)
            self._values[table] = value
            write(table, self._row, [value])
        return self._tables[value]

    def fill(self, tree: PyTree) -> None:
        """Store a pytree of values as the current row."""
        self._tree = jax.tree.map(lambda leaf: self._column(as_value(leaf)), tree)

    def extended(self, op: str, inputs: tuple[Value, ...], dtype: np.dtype, row: Value) -> Value:
        """Hoist an operation on values from one `row` into this kernel, and return a read of its new column."""
        with within(self._scope):
            own = (
                self._values[each.detail] if each.op == "read" and each.detail in self._values else placed(each)
                for each in inputs
            )
            column = self._column(step(op, *own, dtype=dtype))
        return _cell(column, 0 if self.is_prologue else row)

    def __getitem__(self, row: Scalar) -> PyTree:
        return jax.tree.map(lambda column: _cell(column, row), self._tree)


def _cell(column: Table | Value, row: Scalar) -> Value:
    return read(column, row) if isinstance(column, Table) else column


class Rows:
    """Local storage for one pytree for each entry of a work list or a range, which carries values out of a sweep.

    Assign with `rows[entry] = tree` in one sweep, and read `rows[entry]` in a later one. The storage lasts as long as
    the block in which it is made.

    Args:
        entries: A work list, or a count.
        combine: How several assignments to one row are merged. The factors of a product must not be 0, because its
            derivative divides by them.
        start: What a row holds before any assignment.
        each: The number of rows for each entry. The rows of entry n start at n × `each`.
    """

    def __init__(
        self, entries: WorkList | int, combine: Combine = "set", start: float | None = None, each: int = 1
    ) -> None:
        self._declaration, self._combine, self._start = Declare(entries, []), combine, start
        self._shape = count_of(entries), each
        self._columns: PyTree = None
        current_scope().statements.append(self._declaration)

    def __setitem__(self, row: Scalar, tree: PyTree) -> None:
        if self._columns is None:
            self._columns = jax.tree.map(
                lambda leaf: Table(self._shape, as_value(leaf).dtype, self._start, is_local=True), tree
            )
            self._declaration.tables += jax.tree.leaves(self._columns)
        jax.tree.map(lambda table, leaf: write(table, row, [leaf], self._combine), self._columns, tree)

    def __getitem__(self, row: Scalar) -> PyTree:
        return jax.tree.map(lambda table: read(table, row), self._columns)


class Cells(Rows):
    """`Rows` that the turns of `repeat_while` may read and overwrite in any order. A read gives the latest write.

    Assign to them before the first read is traced, and never within a sweep. They have no gradient.
    """

    def __setitem__(self, row: Scalar, tree: PyTree) -> None:
        super().__setitem__(row, tree)
        for table in jax.tree.leaves(self._columns):
            table.is_varying = True

    def __getitem__(self, row: Scalar) -> PyTree:
        def load(table: Table) -> Value:  # unlike `read`, it is neither put off nor merged with an earlier read
            current_scope().statements.append(value := Value("read", table.dtype, (index,), table, is_varying=True))
            return value

        index = placed(row)
        return jax.tree.map(load, self._columns)


class Total:
    """A sum, product or maximum of pytrees over the iterations of sweeps. Read its `value` after the sweeps end."""

    def __init__(self, combine: Combine = "add", start: float = 0) -> None:
        self._row = Rows(1, combine, start)

    def include(self, tree: PyTree) -> None:
        """Combine one more term into the total, leaf by leaf."""
        self._row[0] = tree

    @property
    def value(self) -> PyTree:
        return self._row[0]
