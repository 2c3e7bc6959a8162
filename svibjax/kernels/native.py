"""The CPU back end's LLVM IR. The lanes are one SIMD vector, and one thread runs all kernels of an example in turn."""

import collections
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from svibjax.kernels import ir
from svibjax.kernels.assembly import Function, literal
from svibjax.kernels.emitter import Emitter, packed, stored_type
from svibjax.kernels.ir import Table
from svibjax.kernels.values import Value


class _VectorEmitter(Emitter):
    """The emitter for CPUs. `used_bytes` counts how much of the thread's scratch memory is taken."""

    def __init__(self, code: Function, lanes: int, used_bytes: int) -> None:
        super().__init__(code, lanes)
        self.width, self.used_bytes = lanes, used_bytes

    def _shuffled(self, scalar: str, length: int, first: str, second: str, picks: Iterable[int | None]) -> str:
        """Build a vector from `picks`, which index the concatenation of two vectors. None picks any value."""
        order, kind = [f"i32 {'poison' if pick is None else pick}" for pick in picks], f"<{length} x {scalar}>"
        return self.code(f"shufflevector {kind} {first}, {kind} {second}, <{len(order)} x i32> <{', '.join(order)}>")

    def lane_constants(self, numbers: Sequence[float], dtype: np.dtype) -> str:
        return f"<{', '.join(f'{stored_type(dtype)} {literal(number, dtype)}' for number in numbers[: self.width])}>"

    def ballot(self, condition: str) -> str:
        bits = self.code(
            f"freeze i{self.width} " + self.code(f"bitcast {self.vector('i1')} {condition} to i{self.width}")
        )
        return bits if self.width == 64 else self.code(f"zext i{self.width} {bits} to i64")

    def across_lanes(self, combine: ir.Combine, value: str) -> str:
        length = self.width
        while (half := length // 2) > 0:
            halves = (self._shuffled("float", length, value, "poison", range(at, at + half)) for at in (0, half))
            value, length = self.combined(combine, f"<{half} x float>", *halves), half
        return self.code(f"extractelement <1 x float> {value}, i32 0")

    def from_lane(self, value: str, lane: Value) -> str:
        code, kind = self.code, self.type(lane.dtype, lane.is_varying)
        lanes = code(f"freeze {kind} {self.name(lane)}")
        lanes = code(f"and {kind} {lanes}, {self.number(self.width - 1, lane.dtype, lane.is_varying)}")
        if not lane.is_varying:
            return code(f"extractelement {self.vector('float')} {value}, i32 {lanes}")
        # Each eight lanes of the result pick from each eight lanes of the source, which x86 does in one instruction.
        starts, pieces = range(0, self.width, 8), []
        sources = [self._shuffled("float", self.width, value, "poison", range(at, at + 8)) for at in starts]
        for start in starts:
            wanted = self._shuffled("i32", self.width, lanes, "poison", range(start, start + 8))
            within, piece = code(f"and <8 x i32> {wanted}, splat (i32 7)"), "poison"
            for at, source in zip(starts, sources, strict=True):
                is_earlier, picked = (
                    code(f"icmp slt <8 x i32> {wanted}, splat (i32 {at})"),
                    self._picked(source, within),
                )
                piece = (
                    code(f"select <8 x i1> {is_earlier}, <8 x float> {piece}, <8 x float> {picked}") if at else picked
                )
            pieces.append(piece)
        return self._joined("float", 8, pieces)[0]

    def _picked(self, source: str, places: str) -> str:
        """Index a vector of eight floats by a vector of eight integers."""
        result = "poison"
        for lane in range(8):
            place = self.code(f"extractelement <8 x i32> {places}, i32 {lane}")
            element = self.code(f"extractelement <8 x float> {source}, i32 {place}")
            result = self.code(f"insertelement <8 x float> {result}, float {element}, i32 {lane}")
        return result

    def _joined(self, scalar: str, length: int, vectors: list[str]) -> tuple[str, int]:
        """Concatenate vectors of one `length`. Also returns the result's length, which is padded to a power of 2."""
        while len(vectors) > 1:
            pairs = itertools.zip_longest(vectors[::2], vectors[1::2], fillvalue="poison")
            vectors, length = [self._shuffled(scalar, length, *pair, range(2 * length)) for pair in pairs], 2 * length
        return vectors[0], length

    def allocate(self, size: int) -> str:
        address = self.code(f"getelementptr i8, ptr %scratch, i64 {self.used_bytes}")
        self.used_bytes += -(-size // 64) * 64
        return address

    def _runs(self, table: Table, base: Value, offsets: list[int], gap: int) -> Iterable[tuple[range, str]]:
        """Yield each range of `ir.runs_of(offsets, gap)`, and the address of its first element from `base`."""
        low, scalar = min(offsets), stored_type(table.dtype)
        first = self.clamped(self.code(f"add i32 {self.name(base)}, {low}"), table.size - 1 - max(offsets) + low)
        address = self.element(table, first)
        for run in ir.runs_of(offsets, gap):
            yield run, self.code(f"getelementptr {scalar}, ptr {address}, i64 {run.start - low}")

    def _places(self, table: Table, index: Value) -> str:
        """A vector with the address of each lane's element of a shared table."""
        inside, scalar = self.clamped(self.name(index), table.size - 1, True), stored_type(table.dtype)
        return self.code(f"getelementptr {scalar}, ptr {self.addresses[table]}, {self.vector('i32')} {inside}")

    def load_lanes(self, table: Table, index: Value) -> str:
        (base, offsets), scalar = ir.pattern_of(index), stored_type(table.dtype)
        if offsets is None:
            name = f"llvm.masked.gather.v{self.width}{scalar.replace('float', 'f32')}.v{self.width}p0"
            everywhere = (self.vector("i1"), "splat (i1 true)"), (self.vector(scalar), "poison")
            return self.code.call(
                name, self.vector(scalar), (self.vector("ptr"), self._places(table, index)), ("i32", "1"), *everywhere
            )
        result, offsets = "poison", offsets[: self.width]
        for run, address in self._runs(table, base, offsets, gap=2):
            picks = [run.index(offset) if offset in run else None for offset in offsets]
            own = self._shuffled(scalar, len(run), self.load(f"<{len(run)} x {scalar}>", address), "poison", picks)
            merged = [lane if pick is None else self.width + lane for lane, pick in enumerate(picks)]
            result = self._shuffled(scalar, self.width, result, own, merged)
        return result

    def _store(self, combine: ir.Combine, kind: str, address: str, value: str) -> None:
        if combine != "set":
            value = self.combined(combine, kind, self.code(f"load {kind}, ptr {address}, align 1"), value)
        self.code.do(f"store {kind} {value}, ptr {address}, align 1")

    def store_lanes(self, write: ir.Write, values: list[str]) -> None:
        (base, offsets), scalar = ir.pattern_of(write.index, len(values)), stored_type(write.table.dtype)
        if offsets is None:
            (value,), places = values, self._places(write.table, write.index)
            for lane in range(self.width):
                address = self.code(f"extractelement {self.vector('ptr')} {places}, i32 {lane}")
                self._store(
                    write.combine,
                    scalar,
                    address,
                    self.code(f"extractelement {self.vector(scalar)} {value}, i32 {lane}"),
                )
            return
        channels, length = self._joined(scalar, self.width, values)
        sources = collections.defaultdict(list)
        for source, offset in enumerate(offsets):
            sources[offset].append(source)
        for run, address in self._runs(write.table, base, offsets, gap=0):
            # Several lanes may add to one element. Each turn takes one lane for each element, or zero if the element
            # has no more, and the turns are summed.
            turns = itertools.zip_longest(*(sources[offset] for offset in run), fillvalue=length)
            terms = [self._shuffled(scalar, length, channels, "zeroinitializer", picks) for picks in turns]
            kind = f"<{len(run)} x {scalar}>"
            self._store(
                write.combine, kind, address, functools.reduce(functools.partial(self.combined, "add", kind), terms)
            )

    def add_once(self, address: str, value: str) -> None:
        self._store("add", "float", address, value)


class NativeCode(NamedTuple):
    """A program's LLVM IR, which defines `@example(buffers, example, scratch)`, and each thread's scratch size.

    `buffers` has two 64-bit words for each operand and result: its address, and how many examples share each of its
    rows.
    """

    text: str
    scratch_bytes: int


def native_code(program: ir.Program) -> NativeCode:
    """Write a program as LLVM IR: one function for each kernel, and `@example`, which calls them in turn."""
    offsets, shared_bytes = packed(program.scratch)
    buffers, globals, scratch_bytes = [*program.operands, *program.results], dict[str, None](), shared_bytes
    parameters = "(ptr %buffers, i64 %example, ptr %scratch)"

    def address(code: Function, table: Table) -> str:
        if table in offsets:
            return code(f"getelementptr i8, ptr %scratch, i64 {offsets[table]}")
        data, sharing = (code(f"getelementptr i64, ptr %buffers, i64 {2 * buffers.index(table) + at}") for at in (0, 1))
        row = code(f"udiv i64 %example, {code(f'load i64, ptr {sharing}')}")
        first = code(f"mul i64 {row}, {table.size}")
        return code(f"getelementptr {stored_type(table.dtype)}, ptr {code(f'load ptr, ptr {data}')}, i64 {first}")

    example, functions = Function(globals), []
    for table in (*program.scratch, *program.results):
        if table.start is not None:
            globals["declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"] = None
            size = table.size * table.dtype.itemsize
            example.do(f"call void @llvm.memset.p0.i64(ptr {address(example, table)}, i8 0, i64 {size}, i1 false)")
    for number, kernel in enumerate(program.kernels):
        emitter = _VectorEmitter(code := Function(globals), kernel.lanes, shared_bytes)
        emitter.addresses = {table: address(code, table) for table in (*kernel.reads, *kernel.writes)}
        for step in code.count(kernel.steps):
            emitter.names[kernel.step] = step
            emitter.block(kernel.block)
        functions.append(code.text(f"internal void @{kernel.name}.{number}{parameters} noinline nounwind"))
        example.do(f"call void @{kernel.name}.{number}{parameters}")
        scratch_bytes = max(scratch_bytes, emitter.used_bytes)
    functions.append(example.text(f"internal void @example{parameters} nounwind"))
    return NativeCode("\n".join([*functions, *globals]), scratch_bytes)
