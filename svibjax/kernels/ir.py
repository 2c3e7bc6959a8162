"""The intermediate representation: the statements that tracing a shader produces.

A program works on one example. It is a sequence of kernels, and a kernel runs its block of statements once for each
step of a grid, in several lanes at a time. All lanes of a step take the same path through the block.

All writes to a table come before any read of it, and the writes commute. So the iterations of a sweep may run in any
order or all at once, and the transpose of a read is a write. The one exception is a local table that the turns of a
sequential loop read and write in order.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from svibjax.kernels.values import Value

Combine = Literal["set", "add", "multiply", "max"]
"""How a write merges a new value with the one that a table already holds."""

Block = Sequence["Statement"]


@dataclasses.dataclass(eq=False)
class Table:
    """An array that kernels read and write by flat index. An index that is out of range means the last element.

    Attributes:
        start: The value of every element before any write, or None if every element that matters gets written.
        contents: The elements of a constant table.
        is_local: True if the table lives for one run of a block, and each lane has its own copy. Other tables are
            shared by all lanes and steps.
        is_varying: For a local table, whether the lanes' copies may differ.
        maker: The `Columns` into whose kernel arithmetic on this table's elements is hoisted, if there is one.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    start: float | None = None
    contents: np.ndarray | None = dataclasses.field(default=None, repr=False)
    is_local: bool = False
    is_varying: bool = False
    maker: Any = dataclasses.field(default=None, repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclasses.dataclass(eq=False)
class WorkList:
    """A statement that lists the numbers below `count` which pass a test.

    `block` computes the test's result, `is_listed`. In each run of the block, lane i tests the number `first` + i.
    """

    count: int
    first: Value
    block: Block
    is_listed: Value


@dataclasses.dataclass(eq=False)
class Declare:
    """A statement that creates local tables, with equally many rows for each entry of a work list or a range."""

    entries: WorkList | int
    tables: list[Table]


@dataclasses.dataclass(eq=False)
class Write:
    """A statement that combines `values` into consecutive elements of a table, from `index` on.

    When it adds to a shared table, the values of all lanes are added, even if the lanes have the same index.
    """

    table: Table
    index: Value
    values: tuple[Value, ...]
    combine: Combine


@dataclasses.dataclass(eq=False)
class Sweep:
    """A loop over the entries of a work list or a range, with a branch inside.

    For each `entry`, the block `choice` computes `case`. Then the body for that case runs, if there is one.
    """

    entries: WorkList | int
    entry: Value
    choice: Block
    case: Value
    bodies: dict[int, Block]


@dataclasses.dataclass(eq=False)
class Repeat:
    """A sequential loop that runs `block` `count` times.

    `held` are the loop-carried values. They start as `first`, and become `following` after each run of the block.
    If there is a `turn`, it counts the runs from 0, and the loop ends early once `held[0]` is false in all lanes.
    """

    count: int
    held: tuple[Value, ...]
    first: tuple[Value, ...]
    block: Block
    following: tuple[Value, ...]
    turn: Value | None = None


Statement = Value | WorkList | Declare | Write | Sweep | Repeat


def count_of(entries: WorkList | int) -> int:
    """The greatest number of entries that a work list or a range can have."""
    return entries if isinstance(entries, int) else entries.count


def walk(block: Block) -> Iterator[Statement]:
    """Yield every statement of a block in order, including the statements nested in others."""
    for statement in block:
        yield statement
        if isinstance(statement, Sweep):
            for inner in (statement.choice, *statement.bodies.values()):
                yield from walk(inner)
        elif isinstance(statement, WorkList | Repeat):
            yield from walk(statement.block)


def written_tables(block: Block) -> list[Table]:
    """The tables that a block writes and does not declare."""
    own = {table for each in walk(block) if isinstance(each, Declare) for table in each.tables}
    return [*dict.fromkeys(each.table for each in walk(block) if isinstance(each, Write) and each.table not in own)]


def filtered(block: Block, keeps: Callable[[Statement], bool]) -> Block:
    """A copy of the block with only the statements that `keeps` accepts. Sweeps' bodies are filtered too."""
    return [
        dataclasses.replace(each, bodies={case: filtered(body, keeps) for case, body in each.bodies.items()})
        if isinstance(each, Sweep)
        else each
        for each in block
        if keeps(each)
    ]


def pruned(block: Block, needed: set[object]) -> Block:
    """Remove dead code: keep only the statements on which the `needed` tables and values depend.

    `needed` is updated in place with whatever the kept statements need from outside the block.
    """
    kept: list[Statement] = []
    for each in reversed(block):
        if isinstance(each, Value):
            if each not in needed:
                continue
            needed.remove(each)  # a derivative may compute the same value in another block too
            needed.update(each.inputs, [each.detail] if each.op == "read" else [])
        elif isinstance(each, Write):
            if each.table not in needed:
                continue
            needed.update(each.values, [each.index])
        elif isinstance(each, Declare):
            if not (each := Declare(each.entries, [table for table in each.tables if table in needed])).tables:
                continue
            needed.difference_update(each.tables)
            needed.add(each.entries)
        elif isinstance(each, Sweep):
            if not (bodies := {case: rest for case, body in each.bodies.items() if (rest := pruned(body, needed))}):
                continue
            needed.update([each.entries, each.case])
            each = Sweep(each.entries, each.entry, pruned(each.choice, needed), each.case, bodies)
        elif isinstance(each, WorkList):
            if each not in needed:
                continue
            needed.remove(each)
            needed.add(each.is_listed)
            each.block = pruned(each.block, needed)  # in place, because sweeps refer to this very object
        else:
            if needed.isdisjoint([*each.held, *(written := written_tables(each.block))]):
                continue
            # A turn may read what an earlier turn wrote.
            needed.update(each.first, each.following, (table for table in written if table.is_local))
            each = dataclasses.replace(each, block=pruned(each.block, needed))
            needed.difference_update(each.held)
        kept.append(each)
    return kept[::-1]


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A block that runs once for each `step` in range(steps), in `lanes` lanes at a time."""

    name: str
    steps: int
    lanes: int
    step: Value
    block: Block

    @functools.cached_property
    def reads(self) -> list[Table]:
        """The shared tables that the kernel reads."""
        tables = (each.detail for each in walk(self.block) if isinstance(each, Value) and each.op == "read")
        return [*dict.fromkeys(table for table in tables if not table.is_local)]

    @functools.cached_property
    def writes(self) -> list[Table]:
        """The shared tables that the kernel writes."""
        return written_tables(self.block)


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """Kernels that run one after another. No two of them write the same table."""

    kernels: tuple[Kernel, ...]
    results: tuple[Table, ...]

    @staticmethod
    def of(kernels: Sequence[Kernel], results: Sequence[Table]) -> "Program":
        """Make a program, without the kernels and statements that none of the `results` depends on."""
        needed: set[object] = set(results)
        kept = [dataclasses.replace(kernel, block=pruned(kernel.block, needed)) for kernel in reversed(kernels)]
        return Program(tuple(kernel for kernel in reversed(kept) if kernel.block), tuple(results))

    @functools.cached_property
    def scratch(self) -> list[Table]:
        """The tables that kernels write and that are not results."""
        return [table for kernel in self.kernels for table in kernel.writes if table not in self.results]

    @functools.cached_property
    def operands(self) -> list[Table]:
        """The program's inputs: the tables that kernels read and no kernel writes."""
        written = {table for kernel in self.kernels for table in kernel.writes}
        return [*dict.fromkeys(table for kernel in self.kernels for table in kernel.reads if table not in written)]

    def __repr__(self) -> str:
        return f"Program({', '.join(kernel.name for kernel in self.kernels)})"


def runs_of(offsets: Sequence[int], gap: int = 0) -> list[range]:
    """Cover the offsets with the fewest ranges, where a range may bridge up to `gap` unwanted numbers in a row."""
    runs: list[range] = []
    for offset in sorted(set(offsets)):
        first = runs.pop().start if runs and offset - runs[-1].stop <= gap else offset
        runs.append(range(first, offset + 1))
    return runs


def pattern_of(index: Value, channels: int = 1) -> tuple[Value, list[int] | None]:
    """Split an index into a base that all lanes share and a constant offset for each channel and lane.

    Back ends use this to replace gathers and scatters by contiguous loads and stores. If the index has no such form,
    the result is the index itself and None.
    """
    if index.op != "spread":
        return index, None
    return index.inputs[0], [offset + channel for channel in range(channels) for offset in index.detail]
