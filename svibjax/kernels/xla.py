"""The portable back end, which runs a program as XLA's array operations.

Many steps of a kernel run at once, as the rows of arrays [rows, lanes]. A sweep gathers the entries of all those rows,
and works through them in fixed-size chunks, each of which has entries of a single case. So all shapes are static, and
only the number of chunks depends on the data.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.compiling import standard_promotion
from svibjax.kernels import ir
from svibjax.kernels.ir import Block, Table
from svibjax.kernels.values import ARITHMETIC, INT, Value, identity

_LANES_AT_ONCE = {"cpu": 2**15, "tpu": 2**19}
_ON_A_GPU = 2**23  # lanes at once on a GPU, which waits for the host after each chunk and so needs large chunks
_FEWEST_ROWS = 8
_IN_BOUNDS = lax.GatherScatterMode.PROMISE_IN_BOUNDS

Bundle = tuple[Table, ...]
"""Tables that are stacked in one array."""

_Carried = tuple[Array, list[Array], list[Array]]
"""What a sequential loop carries: the turn's number, the held values, and the bundles that it writes."""


def _destination(write: ir.Write) -> tuple[object, ...]:
    """Where and how a write changes its table. Writes to several tables can share a scatter if this is equal."""
    return identity(write.index), write.combine, len(write.values)


def _bundles(block: Block) -> dict[Table, Bundle]:
    """Find each table's bundle. Tables of one type that are always written together share one, and one scatter."""
    uses: dict[Table, list[object]] = collections.defaultdict(list)

    def note(block: Block) -> None:
        for each in block:
            if isinstance(each, ir.Declare):
                for table in each.tables:
                    uses[table].append(each)
            elif isinstance(each, ir.Write):
                uses[each.table].append((id(block), _destination(each)))
            elif isinstance(each, ir.Sweep):
                for body in each.bodies.values():
                    note(body)
            elif isinstance(each, ir.Repeat):
                note(each.block)

    note(block)
    groups = collections.defaultdict(list)
    for table, used in uses.items():
        is_alone = len(set(used)) < len(used)  # the table is written twice at one place in one block
        groups[table if is_alone else (table.size, table.dtype, table.start, table.is_varying, *used)].append(table)
    return {table: bundle for bundle in map(tuple, groups.values()) for table in bundle}


@dataclasses.dataclass
class _Memory:
    """The current contents of all tables, as one array for each bundle.

    A bundle of shared tables is [tables, examples, size], with a shorter second axis if examples share their rows. A
    bundle of local tables is [tables, rows × size, lanes], where `rows` is the length of the chunk that declared it.
    """

    bundles: dict[Table, Bundle]
    arrays: dict[Bundle, Array]

    def copy(self) -> "_Memory":
        return _Memory(self.bundles, dict(self.arrays))

    def fill(self, table: Table, rows: int, columns: int) -> None:
        """Create the array of a table's bundle, filled with its start value. Only a bundle's first table does so."""
        if table is (bundle := self.bundles[table])[0]:
            self.arrays[bundle] = jnp.full((len(bundle), rows, columns), table.start or 0, table.dtype)

    def written_by(self, block: Block) -> list[Bundle]:
        return [*dict.fromkeys(self.bundles[table] for table in ir.written_tables(block))]

    def __getitem__(self, table: Table) -> Array:
        return self.arrays[self.bundles[table]][self.bundles[table].index(table)]


def _take(array: Array, rows: Array) -> Array:
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _clamped(index: Array, last: int) -> Array:
    """Clamp an index to the range from 0 to `last`. It is read as unsigned, so a negative one becomes `last`."""
    return jnp.minimum(index.view(np.uint32), last).view(INT)


@dataclasses.dataclass
class _Chunk:
    """Runs of one block that are computed together, one in each row: steps of a kernel, or iterations of a sweep.

    Attributes:
        most_rows: The greatest number of rows that the chunks of nested sweeps may have.
        example_count: The number of examples in the whole batch.
        valid: [rows], false for padding.
        examples: [rows], the example that each row belongs to.
        parent: The chunk of the enclosing block.
        origins: [rows], the row of `parent` that each row comes from.
        known: The array of each value and work list that this chunk computed, and None for each table that it declared.
    """

    lanes: int
    most_rows: int
    example_count: int
    valid: Array
    examples: Array
    parent: "_Chunk | None" = None
    origins: Array | None = None
    known: dict[object, Array | None] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.valid)

    def child(self, origins: Array, valid: Array) -> "_Chunk":
        return _Chunk(
            self.lanes, self.most_rows, self.example_count, valid, _take(self.examples, origins), self, origins
        )

    def repeated(self, times: int) -> tuple["_Chunk", Array]:
        """A child chunk with `times` copies of each row, and the number of each copy, [rows × times, 1]."""
        origins, copies = jnp.divmod(jnp.arange(len(self) * times, dtype=INT), times)
        return self.child(origins, _take(self.valid, origins)), copies[:, None]

    def owner(self, key: object) -> tuple["_Chunk", Array | None]:
        """Find the chunk, this one or an ancestor, that holds a value, a work list or a local table.

        Also returns the row there that each of this chunk's rows comes from, or None if the owner is this chunk.
        """
        if key in self.known:
            return self, None
        assert self.parent is not None and self.origins is not None
        owner, rows = self.parent.owner(key)
        return owner, self.origins if rows is None else _take(rows, self.origins)

    def __getitem__(self, key: Value | ir.WorkList) -> Array:
        """The array of a value, [rows or 1, lanes or 1], or of a work list, [rows, count]."""
        if isinstance(key, Value) and key.op == "constant":
            return jnp.full((1, 1), key.detail, key.dtype)
        owner, rows = self.owner(key)
        array = owner.known[key]
        assert array is not None
        return array if rows is None or len(array) == 1 else _take(array, rows)

    def local_rows(self, table: Table, index: Value) -> Array:
        """[rows]: where each row's element `index` of a local table is in the table's array."""
        rows = self.owner(table)[1]
        rows = jnp.arange(len(self), dtype=INT) if rows is None else rows
        return rows * table.size + _clamped(self[index][:, 0], table.size - 1)

    def corners(self, rows: int, positions: Array) -> Array:
        """The gather or scatter indices [len(self), N, 2] of N `positions` in a shared table with `rows` rows."""
        examples = (
            lax.div(self.examples[:, None], np.int32(self.example_count // rows)) if rows > 1 else np.zeros((1, 1), INT)
        )
        return jnp.stack(jnp.broadcast_arrays(examples, positions), axis=-1)

    def pattern(self, table: Table, index: Value, channels: int = 1) -> tuple[Array, list[int]]:
        """Split an index into base positions [rows, lanes or 1] and constant offsets, as `ir.pattern_of` does.

        The positions are clamped so that all the offsets stay inside the table.
        """
        base, offsets = ir.pattern_of(index, channels)
        offsets = offsets or list(range(channels))
        low, high = min(offsets), max(offsets)
        return _clamped(self[base] + low, table.size - 1 - high + low) - low, offsets


def _picked(array: Array, places: list[int]) -> Array:
    """Index the last axis by `places`, unless that would change nothing."""
    return array if places == [*range(array.shape[-1])] else array[..., np.array(places)]


def _read(chunk: _Chunk, memory: _Memory, value: Value) -> Array:
    table, (index,), array = value.detail, value.inputs, memory[value.detail]
    if table.is_local:
        return _take(array, chunk.local_rows(table, index))
    positions, offsets = chunk.pattern(table, index)
    runs = ir.runs_of(offsets, gap=2)
    length = min(map(len, runs))
    # Cover the runs with windows of equal length, because a TPU gathers a window as fast as a single element.
    starts = np.array([min(start, run.stop - length) for run in runs for start in run[::length]], INT)
    numbers = lax.GatherDimensionNumbers(offset_dims=(2,), collapsed_slice_dims=(0,), start_index_map=(0, 1))
    windows = lax.gather(array, chunk.corners(len(array), positions + starts), numbers, (1, length), mode=_IN_BOUNDS)
    elements, held = windows.reshape(len(windows), -1), (starts[:, None] + np.arange(length)).ravel().tolist()
    return (elements if positions.shape[1] > 1 else _picked(elements, [*map(held.index, offsets)])).astype(value.dtype)


def _value(chunk: _Chunk, memory: _Memory, value: Value) -> Array:
    if value.op == "read":
        return _read(chunk, memory, value)
    inputs = [chunk[source] for source in value.inputs]
    if value.op in ("lanes", "spread"):
        return sum(inputs, jnp.asarray([value.detail], value.dtype))
    if value.op in ("any", "largest"):
        return inputs[0].max(axis=1, keepdims=True)
    if value.op == "bits":
        return (inputs[0].astype(INT) << np.arange(chunk.lanes, dtype=INT)[None]).sum(axis=1, keepdims=True, dtype=INT)
    if value.op == "shuffle":
        source = jnp.broadcast_to(inputs[0], (len(chunk), chunk.lanes))
        return jnp.take_along_axis(source, inputs[1], axis=1, mode="promise_in_bounds")
    return lax.rsqrt(*inputs) if value.op == "rsqrt" else ARITHMETIC[value.op](jnp, *inputs)


def _write_local(chunk: _Chunk, array: Array, writes: list[ir.Write]) -> Array:
    rows = jnp.where(chunk.valid, chunk.local_rows(writes[0].table, writes[0].index), array.shape[1])
    update = jnp.stack([jnp.broadcast_to(chunk[write.values[0]], (len(chunk), array.shape[2])) for write in writes])
    return getattr(array.at[:, rows], writes[0].combine)(update, mode="drop", wrap_negative_indices=False)


def _write_shared(chunk: _Chunk, array: Array, writes: list[ir.Write]) -> Array:
    table, index, combine = writes[0].table, writes[0].index, writes[0].combine
    positions, offsets = chunk.pattern(table, index, len(writes[0].values))
    shape = len(chunk), chunk.lanes if index.is_varying or combine == "add" else 1
    update = jnp.stack(
        [jnp.hstack([jnp.broadcast_to(chunk[each], shape) for each in write.values]) for write in writes]
    )
    if not index.is_varying:
        update = update.reshape(*update.shape[:2], len(offsets), -1).sum(axis=3)
    if positions.shape[1] > 1:  # each lane has a place of its own
        length, starts = 1, jnp.hstack([positions + offset for offset in offsets])
    else:
        runs, order = ir.runs_of(offsets), np.argsort(offsets)
        is_tidy = len(set(offsets)) == len(offsets) and len({len(run) for run in runs}) == 1
        length = len(runs[0]) if is_tidy else 1
        starts, update = positions + np.array(offsets, INT)[order[::length]], _picked(update, order.tolist())
    corners = chunk.corners(array.shape[1], jnp.where(chunk.valid[:, None], starts, table.size))
    numbers = lax.ScatterDimensionNumbers((0, 3), inserted_window_dims=(1,), scatter_dims_to_operand_dims=(1, 2))
    windows = update.reshape(*update.shape[:2], -1, length).astype(array.dtype)
    return (lax.scatter_add if combine == "add" else lax.scatter)(array, corners, windows, numbers, mode="drop")


def _list(chunk: _Chunk, memory: _Memory, entries: ir.WorkList) -> Array:
    """Compute a work list as a mask [rows, count] of the numbers that each row lists."""
    tests, turn = chunk.repeated(-(-entries.count // chunk.lanes))
    tests.known[entries.first] = turn * chunk.lanes
    _run(tests, memory.copy(), entries.block)
    is_listed = jnp.broadcast_to(tests[entries.is_listed], (len(tests), chunk.lanes))
    return is_listed.reshape(len(chunk), -1)[:, : entries.count]


def _rows_at_once(block: Block, most: int, wanted: int) -> int:
    """The length of a block's chunks: `wanted`, capped at `most`, and lower if the block has large local tables."""
    largest = max([4, *(each.tables[0].size for each in block if isinstance(each, ir.Declare))])
    return max(1, min(wanted, most * 4 // largest))


def _in_chunks(memory: _Memory, block: Block, turns: Array | int, chunk_of: Callable[[Array], _Chunk]) -> None:
    """Run a block on `chunk_of(turn)` for each turn in range(turns), and store what it writes in `memory`."""
    written = memory.written_by(block)

    def take_turn(turn: Array, arrays: list[Array]) -> list[Array]:
        own = _Memory(memory.bundles, memory.arrays | dict(zip(written, arrays, strict=True)))
        _run(chunk_of(turn), own, block)
        return [own.arrays[bundle] for bundle in written]

    arrays, zero = [memory.arrays[bundle] for bundle in written], jnp.int32(0)
    is_once = isinstance(turns, int) and turns == 1
    arrays = take_turn(zero, arrays) if is_once else lax.fori_loop(zero, jnp.int32(turns), take_turn, arrays)
    memory.arrays.update(zip(written, arrays, strict=True))


def _sweep(chunk: _Chunk, memory: _Memory, sweep: ir.Sweep) -> None:
    """Run a sweep: compute the case of each entry of each row, and then run each body on its entries in chunks."""
    count = ir.count_of(sweep.entries)
    candidates, numbers = chunk.repeated(count)
    candidates.known[sweep.entry] = numbers
    _run(candidates, memory.copy(), sweep.choice)
    is_listed = candidates.valid
    if isinstance(sweep.entries, ir.WorkList):
        is_listed &= jnp.broadcast_to(chunk[sweep.entries], (len(chunk), count)).ravel()

    def chunk_of(totals: Array, size: int, turn: Array) -> _Chunk:
        """The chunk of the next `size` entries of one case. `totals` is the running count of that case's entries."""
        ranks = turn * size + jnp.arange(size, dtype=INT)
        found = jnp.searchsorted(totals, jnp.minimum(ranks, totals[-1] - 1), "right", method="scan_unrolled").astype(
            INT
        )
        inner = chunk.child(found // count, ranks < totals[-1])
        inner.known[sweep.entry] = _take(numbers, found)
        return inner

    for case, body in sweep.bodies.items():
        # A sweep that may skip entries takes smaller chunks, so that padding is a small part of the work.
        wanted = max(len(chunk) // (1 + min(len(sweep.bodies), 3)), min(len(candidates), _FEWEST_ROWS))
        size = _rows_at_once(body, chunk.most_rows, wanted)
        # Without the barrier, XLA's simplifier can crash on the running sum of a padded array.
        totals = jnp.cumsum(lax.optimization_barrier(is_listed & (candidates[sweep.case][:, 0] == case)), dtype=INT)
        _in_chunks(memory, body, (totals[-1] + size - 1) // size, functools.partial(chunk_of, totals, size))


def _repeat(chunk: _Chunk, memory: _Memory, repeat: ir.Repeat) -> None:
    def whole(rows: _Chunk, values: Sequence[Value]) -> list[Array]:
        return [jnp.broadcast_to(rows[value], (len(chunk), chunk.lanes)) for value in values]

    def running(held: list[Array]) -> Array:
        """[rows]: which rows take the next turn."""
        return chunk.valid if repeat.turn is None else chunk.valid & held[0].any(axis=1)

    def goes_on(carried: _Carried) -> Array:
        return (carried[0] < repeat.count) & (repeat.turn is None or running(carried[1]).any())

    def advance(carried: _Carried) -> _Carried:
        turn, held, arrays = carried
        known = chunk.known | dict(zip(repeat.held, held, strict=True)) | {repeat.turn: turn[None, None]}
        inner = dataclasses.replace(chunk, valid=running(held), known=known)
        _run(
            inner, own := _Memory(memory.bundles, memory.arrays | dict(zip(written, arrays, strict=True))), repeat.block
        )
        following = whole(inner, repeat.following)
        if repeat.turn is not None:
            following = [jnp.where(inner.valid[:, None], *pair) for pair in zip(following, held, strict=True)]
        return turn + 1, following, [own.arrays[bundle] for bundle in written]

    written = memory.written_by(repeat.block)
    first = jnp.int32(0), whole(chunk, repeat.first), [memory.arrays[bundle] for bundle in written]
    _, last, arrays = lax.while_loop(goes_on, advance, first)
    chunk.known.update(zip(repeat.held, last, strict=True))
    memory.arrays.update(zip(written, arrays, strict=True))


def _run(chunk: _Chunk, memory: _Memory, block: Block) -> None:
    """Run a block's statements on one chunk. A write waits for its twins in the other tables of its bundle."""
    waiting: dict[object, dict[Table, ir.Write]] = collections.defaultdict(dict)
    for each in block:
        if isinstance(each, Value):
            chunk.known[each] = _value(chunk, memory, each)
        elif isinstance(each, ir.WorkList):
            chunk.known[each] = _list(chunk, memory, each)
        elif isinstance(each, ir.Declare):
            for table in each.tables:
                chunk.known[table] = None
                memory.fill(table, len(chunk) * table.size, chunk.lanes if table.is_varying else 1)
        elif isinstance(each, ir.Write):
            bundle, twins = memory.bundles[each.table], waiting[_destination(each)]
            twins[each.table] = each
            if all(table in twins for table in bundle):
                write = _write_local if each.table.is_local else _write_shared
                memory.arrays[bundle] = write(chunk, memory.arrays[bundle], [*map(twins.pop, bundle)])
        elif isinstance(each, ir.Sweep):
            _sweep(chunk, memory, each)
        else:
            _repeat(chunk, memory, each)


def _run_kernel(kernel: ir.Kernel, memory: _Memory, examples: int, platform: str) -> None:
    most, count = max(1, _LANES_AT_ONCE.get(platform, _ON_A_GPU) // kernel.lanes), examples * kernel.steps
    turns = -(-count // _rows_at_once(kernel.block, most, most))
    size = -(-count // turns)

    def chunk_of(turn: Array) -> _Chunk:
        rows = turn * size + jnp.arange(size, dtype=INT)
        owners, steps = jnp.divmod(jnp.minimum(rows, count - 1), kernel.steps)
        return _Chunk(kernel.lanes, most, examples, rows < count, owners, known={kernel.step: steps[:, None]})

    memory.bundles |= _bundles(kernel.block)
    for table in kernel.writes:
        memory.fill(table, examples, table.size)
    _in_chunks(memory, kernel.block, turns, chunk_of)


@standard_promotion()
def run_with_xla(program: ir.Program, operands: Sequence[Array], examples: int, platform: str) -> list[Array]:
    """Run a program as array operations, and return its results, each [examples, size]."""
    given = dict(zip(program.operands, operands, strict=True))
    memory = _Memory({table: (table,) for table in given}, {(table,): array[None] for table, array in given.items()})
    for kernel in program.kernels:
        _run_kernel(kernel, memory, examples, platform)
    return [
        memory[each] if each in memory.bundles else jnp.zeros((examples, each.size), each.dtype)
        for each in program.results
    ]
