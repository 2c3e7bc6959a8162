"""Translate a kernel's statements to LLVM IR. The subclasses in `native` and `ptx` lay out the lanes and the memory."""

import abc
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from svibjax.kernels import ir
from svibjax.kernels.assembly import Function, literal
from svibjax.kernels.ir import Block, Table
from svibjax.kernels.polynomials import POLYNOMIALS
from svibjax.kernels.values import BOOL, FLOAT, INT, Value, tracing

_FAST = "contract nsz"  # fast-math flags, without those that make a NaN or an infinity undefined behaviour
_OF_FLOATS = {"add": f"fadd {_FAST}", "subtract": f"fsub {_FAST}", "multiply": f"fmul {_FAST}"}
_OF_FLOATS |= {"less": "fcmp olt", "at_most": "fcmp ole", "equal": "fcmp oeq"}
_OF_INTEGERS = {"add": "add", "subtract": "sub", "multiply": "mul", "quotient": "udiv", "and": "and", "or": "or"}
_OF_INTEGERS |= {"xor": "xor", "less": "icmp slt", "at_most": "icmp sle", "equal": "icmp eq"}
_SHIFTS = {"shift_left": "shl", "shift_right": "ashr", "shift_right_logical": "lshr"}
_INTRINSICS = {"abs": "fabs", "floor": "floor", "sqrt": "sqrt"}


def stored_type(dtype: np.dtype) -> str:
    """The LLVM type of a table's elements in memory. A bool takes one byte."""
    return "float" if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


def packed(tables: Sequence[Table]) -> tuple[dict[Table, int], int]:
    """Lay tables out in one buffer, and return each table's offset and the buffer's size, in bytes.

    Each table of more than one element starts on a 64-byte cache line.
    """
    tables = sorted(tables, key=lambda table: table.size == 1)
    sizes = [4 if table.size == 1 else -(-table.size * table.dtype.itemsize // 64) * 64 for table in tables]
    return dict(zip(tables, itertools.accumulate(sizes, initial=0), strict=False)), -(-sum(sizes) // 64) * 64


class Emitter(abc.ABC):
    """Writes the LLVM IR of one kernel. Its methods take and return IR names and constants, as strings.

    Attributes:
        width: The number of lanes that one thread holds in a vector, or 1 if each lane is a thread of its own.
        pointer: The LLVM type of an address in a shared table.
        roots: LLVM's fast-math flags for divisions and square roots.
        addresses: Where each shared table starts, for the current example.
        names: The IR name of each value and work list that has been emitted.
    """

    width: int
    pointer = "ptr"
    roots = ""

    def __init__(self, code: Function, lanes: int) -> None:
        self.code, self.lanes = code, lanes
        self.addresses: dict[Table, str] = {}
        self.names: dict[object, str] = {}
        self._locals: dict[Table, tuple[str, int]] = {}  # the address of row 0, and the stride in bytes

    @abc.abstractmethod
    def lane_constants(self, numbers: Sequence[float], dtype: np.dtype) -> str:
        """A value that holds `numbers[i]` in lane i."""

    @abc.abstractmethod
    def ballot(self, condition: str) -> str:
        """An i64 with a bit for each lane in which the condition holds."""

    @abc.abstractmethod
    def across_lanes(self, combine: ir.Combine, value: str) -> str:
        """The sum or the maximum of a float over all lanes."""

    @abc.abstractmethod
    def from_lane(self, value: str, lane: Value) -> str:
        """The float that `value` holds in the lane numbered `lane`."""

    @abc.abstractmethod
    def allocate(self, size: int) -> str:
        """Reserve `size` bytes that no other thread uses, and return their address."""

    @abc.abstractmethod
    def load_lanes(self, table: Table, index: Value) -> str:
        """Load a shared table's elements, in their stored type, at an index that differs between lanes."""

    @abc.abstractmethod
    def store_lanes(self, write: ir.Write, values: list[str]) -> None:
        """Store values of a shared table's stored type, at an index that differs between lanes."""

    @abc.abstractmethod
    def add_once(self, address: str, value: str) -> None:
        """Add a float that is the same in all lanes to an element of a shared table, once and not once a lane."""

    def vector(self, scalar: str, is_varying: bool = True) -> str:
        """The LLVM type that holds a `scalar` for each of a thread's lanes, or `scalar` if it does not vary."""
        return f"<{self.width} x {scalar}>" if is_varying and self.width > 1 else scalar

    def type(self, dtype: np.dtype, is_varying: bool) -> str:
        return self.vector("i1" if dtype == BOOL else stored_type(dtype), is_varying)

    def number(self, number: float, dtype: np.dtype, is_varying: bool) -> str:
        """A constant, which is repeated in all lanes if `is_varying`."""
        text = literal(np.array(number).astype(dtype).item(), dtype)
        return f"splat ({self.type(dtype, False)} {text})" if is_varying and self.width > 1 else text

    def name(self, value: Value, is_varying: bool = False) -> str:
        """The IR name of a value. With `is_varying`, a value that all lanes share is first broadcast to a vector."""
        if value.op == "constant":
            return self.number(value.detail, value.dtype, is_varying)
        if value.is_varying or not is_varying or self.width == 1:
            return self.names[value]
        kind = self.type(value.dtype, True)
        first = self.code(f"insertelement {kind} poison, {self.type(value.dtype, False)} {self.names[value]}, i32 0")
        return self.code(f"shufflevector {kind} {first}, {kind} poison, {self.vector('i32')} zeroinitializer")

    def intrinsic(self, name: str, dtype: np.dtype, is_varying: bool, *inputs: str, flags: str = "") -> str:
        kind, lanes = self.type(dtype, is_varying), f"v{self.width}" * (is_varying and self.width > 1)
        return self.code.call(
            f"llvm.{name}.{lanes}{dtype.kind}32", kind, *((kind, each) for each in inputs), flags=flags
        )

    def clamped(self, index: str, last: int, is_varying: bool = False) -> str:
        """Clamp an index to the range from 0 to `last`. It is read as unsigned, so a negative one becomes `last`.

        An index that came from unwritten memory, or from too large a float, is undefined in LLVM. `freeze` gives it one
        definite value, so that the clamp holds.
        """
        if not index.startswith(("%", "<", "splat")):
            return str(min(int(index) % 2**32, last))
        definite = self.code(f"freeze {self.type(INT, is_varying)} {index}")
        return self.intrinsic("umin", INT, is_varying, definite, self.number(last, INT, is_varying))

    def element(self, table: Table, index: str) -> str:
        """The address of a shared table's element, for an index that is in range."""
        wide = self.code(f"zext i32 {index} to i64")
        return self.code(
            f"getelementptr {stored_type(table.dtype)}, {self.pointer} {self.addresses[table]}, i64 {wide}"
        )

    def load(self, kind: str, address: str) -> str:
        """Load from a shared table. The load is marked invariant, because no kernel writes a table that it reads."""
        return self.code(
            f"load {kind}, {self.pointer} {address}, align {1 if 'i8' in kind else 4}, !invariant.load !{{}}"
        )

    def combined(self, combine: ir.Combine, kind: str, old: str, new: str) -> str:
        """The sum, product or maximum of two values of the LLVM type `kind`."""
        is_float = "float" in kind
        if combine != "max":
            return self.code(f"{(_OF_FLOATS if is_float else _OF_INTEGERS)[combine]} {kind} {old}, {new}")
        is_larger = self.code(f"{'fcmp ogt' if is_float else 'icmp sgt'} {kind} {new}, {old}")
        return self.code(
            f"select {kind.replace('float', 'i1').replace('i32', 'i1')} {is_larger}, {kind} {new}, {kind} {old}"
        )

    def _arithmetic(self, value: Value) -> str:
        code, op, is_varying, source = self.code, value.op, value.is_varying, value.inputs[-1]
        kind, result = self.type(source.dtype, is_varying), self.type(value.dtype, is_varying)
        if op == "select":
            condition = f"{self.type(BOOL, value.inputs[0].is_varying)} {self.name(value.inputs[0])}"
            return code(
                f"select {condition}, {', '.join(f'{kind} {self.name(each, is_varying)}' for each in value.inputs[1:])}"
            )
        a, *others = (self.name(each, is_varying) for each in value.inputs)
        if op in _SHIFTS:
            return code(
                f"{_SHIFTS[op]} {kind} {a}, {code(f'and {kind} {others[0]}, {self.number(31, INT, is_varying)}')}"
            )
        if others:
            return code(f"{(_OF_FLOATS if source.dtype == FLOAT else _OF_INTEGERS)[op]} {kind} {a}, {others[0]}")
        if op in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[op], FLOAT, is_varying, a, flags=self.roots)
        if op in ("reciprocal", "rsqrt"):
            denominator = a if op == "reciprocal" else self.intrinsic("sqrt", FLOAT, is_varying, a, flags=self.roots)
            return code(f"fdiv {self.roots} {kind} {self.number(1, FLOAT, is_varying)}, {denominator}")
        if op == "negate":
            return code(f"fneg {kind} {a}" if source.dtype == FLOAT else f"sub {kind} zeroinitializer, {a}")
        if op == "to_int":
            return code(
                f"freeze {result} " + code(f"{'zext' if source.dtype == BOOL else 'fptosi'} {kind} {a} to {result}")
            )
        if op == "to_float":
            return code(f"{'uitofp' if source.dtype == BOOL else 'sitofp'} {kind} {a} to {result}")
        return code(f"bitcast {kind} {a} to {result}") if op == "bitcast" else a

    def _local(self, table: Table, row: str) -> str:
        """The address of one row of a local table."""
        first, stride = self._locals[table]
        if table.size == 1:
            return first
        offset = self.code(f"mul nuw nsw i32 {self.clamped(row, table.size - 1)}, {stride}")
        return self.code(f"getelementptr i8, ptr {first}, i32 {offset}")

    def _read(self, value: Value) -> str:
        table, (index,), kind = value.detail, value.inputs, self.type(value.dtype, value.is_varying)
        if table.is_local:
            return self.code(f"load {kind}, ptr {self._local(table, self.name(index))}, align 4")
        stored = self.vector(stored_type(table.dtype), value.is_varying)
        if index.is_varying:
            loaded = self.load_lanes(table, index)
        else:
            loaded = self.load(stored, self.element(table, self.clamped(self.name(index), table.size - 1)))
        if table.dtype == BOOL:
            return self.code(f"icmp ne {stored} {loaded}, zeroinitializer")
        return loaded if stored == kind else self.code(f"zext {stored} {loaded} to {kind}")

    def _value(self, value: Value) -> str:
        if value.op == "read":
            return self._read(value)
        if value.op == "lanes":
            return self.lane_constants(value.detail, FLOAT)
        if value.op == "spread":
            return self.combined(
                "add", self.vector("i32"), self.name(value.inputs[0], True), self.lane_constants(value.detail, INT)
            )
        if value.op == "any":
            return self.code(f"icmp ne i64 {self.ballot(self.name(value.inputs[0]))}, 0")
        if value.op == "bits":
            return self.code(f"trunc i64 {self.ballot(self.name(value.inputs[0], True))} to i32")
        if value.op == "shuffle":
            return self.from_lane(self.name(value.inputs[0]), value.inputs[1])
        if value.op == "largest":
            return self.across_lanes("max", self.name(value.inputs[0]))
        if value.op in POLYNOMIALS:
            with tracing(self.lanes) as steps:
                result = POLYNOMIALS[value.op](value.inputs[0])
            self.block(steps)
            return self.name(result)
        return self._arithmetic(value)

    def _write(self, write: ir.Write) -> None:
        table, code = write.table, self.code
        if table.is_local:
            kind, address = self.type(table.dtype, table.is_varying), self._local(table, self.name(write.index))
            new = self.name(write.values[0], table.is_varying)
            if write.combine != "set":
                new = self.combined(write.combine, kind, code(f"load {kind}, ptr {address}, align 4"), new)
            code.do(f"store {kind} {new}, ptr {address}, align 4")
            return
        is_varying = write.index.is_varying or write.combine == "add"
        kind, stored = self.type(write.values[0].dtype, is_varying), self.vector(stored_type(table.dtype), is_varying)
        values = [self.name(value, is_varying) for value in write.values]
        if kind != stored:
            values = [
                code(f"{'zext' if table.dtype == BOOL else 'trunc'} {kind} {each} to {stored}") for each in values
            ]
        if write.index.is_varying:
            self.store_lanes(write, values)
            return
        (value,), address = values, self.element(table, self.clamped(self.name(write.index), table.size - 1))
        if write.combine == "add":
            self.add_once(address, self.across_lanes("add", value))
        else:
            code.do(f"store {stored} {value}, {self.pointer} {address}")

    def _list(self, entries: ir.WorkList) -> None:
        """Emit a work list as a bit set, with one i64 for each group of numbers that the lanes test together."""
        code, turns = self.code, -(-entries.count // self.lanes)
        words = self.names[entries] = code.variable(f"[{turns} x i64]")
        for turn in code.count(turns):
            self.names[entries.first], width = code(f"mul nuw nsw i32 {turn}, {self.lanes}"), self.width
            self.width = min(width, max(4, 1 << (entries.count - 1).bit_length()))  # a short list needs few lanes
            self.block(entries.block)
            word, self.width = self.ballot(self.name(entries.is_listed, True)), width
            code.do(f"store i64 {word}, ptr {code(f'getelementptr i64, ptr {words}, i32 {turn}')}")

    def _entries(self, entries: ir.WorkList | int) -> Iterator[str]:
        """Emit the body of the `for` as a loop over a work list or a range. Yields the name of the entry."""
        code = self.code
        if isinstance(entries, int):
            yield from code.count(entries)
            return
        for turn in code.count(-(-entries.count // self.lanes)):
            word = code(f"load i64, ptr {code(f'getelementptr i64, ptr {self.names[entries]}, i32 {turn}')}")
            for lane in code.set_bits(word):
                yield code(f"add nuw nsw i32 {code(f'mul nuw nsw i32 {turn}, {self.lanes}')}, {lane}")

    def _declare(self, declaration: ir.Declare) -> None:
        """Allocate local tables, and write their start values.

        The tables are interleaved, so that their rows for one entry are adjacent. A table of one row is a variable.
        """
        code, tables, count = self.code, declaration.tables, declaration.tables[0].size
        each = count // ir.count_of(declaration.entries)
        if count == 1:
            self._locals |= {table: (code.variable(self.type(table.dtype, table.is_varying)), 0) for table in tables}
        else:
            tables, vector = sorted(tables, key=lambda table: not table.is_varying), 4 * self.width
            ends = np.cumsum([0, *(vector if table.is_varying else 4 for table in tables)]).tolist()
            stride = -(-ends[-1] // vector) * vector
            memory = self.allocate(count * stride)
            for table, offset in zip(tables, ends, strict=False):
                self._locals[table] = code(f"getelementptr i8, ptr {memory}, i32 {offset}"), stride
        if started := [table for table in tables if table.start is not None]:
            for entry in self._entries(1 if count == 1 else declaration.entries):
                for number in code.count(each):
                    self._start(started, code(f"add i32 {code(f'mul i32 {entry}, {each}')}, {number}"))

    def _start(self, tables: list[Table], row: str) -> None:
        """Write each table's start value to one of its rows."""
        for table in tables:
            kind, start = (
                self.type(table.dtype, table.is_varying),
                self.number(table.start or 0, table.dtype, table.is_varying),
            )
            self.code.do(f"store {kind} {start}, ptr {self._local(table, row)}, align 4")

    def _sweep(self, sweep: ir.Sweep) -> None:
        code = self.code
        for entry in self._entries(sweep.entries):
            self.names[sweep.entry] = entry
            self.block(sweep.choice)
            labels, after = {case: code.label() for case in sweep.bodies}, code.label()
            cases = " ".join(f"i32 {case}, label %{label}" for case, label in labels.items())
            code.do(f"switch i32 {code(f'freeze i32 {self.name(sweep.case)}')}, label %{after} [{cases}]")
            for case, body in sweep.bodies.items():
                code.start(labels[case])
                self.block(body)
                code.do(f"br label %{after}")
            code.start(after)

    def _repeat(self, repeat: ir.Repeat) -> None:
        code, kinds = self.code, [self.type(value.dtype, True) for value in repeat.held]
        variables = [*map(code.variable, kinds)]

        def store(values: Sequence[Value]) -> None:
            for kind, variable, value in zip(kinds, variables, values, strict=True):
                code.do(f"store {kind} {self.name(value, True)}, ptr {variable}")

        def load() -> None:
            for kind, variable, value in zip(kinds, variables, repeat.held, strict=True):
                self.names[value] = code(f"load {kind}, ptr {variable}")

        store(repeat.first)
        after = code.label()
        for turn in code.count(repeat.count):
            load()
            if repeat.turn is not None:
                self.names[repeat.turn] = turn
                with code.only_if(code(f"icmp eq i64 {self.ballot(self.names[repeat.held[0]])}, 0"), then=after):
                    pass
            self.block(repeat.block)
            store(repeat.following)
        code.do(f"br label %{after}")
        code.start(after)
        load()

    def block(self, block: Block) -> None:
        """Emit a block's statements in order."""
        for each in block:
            if isinstance(each, Value):
                self.names[each] = self._value(each)
            elif isinstance(each, ir.Write):
                self._write(each)
            elif isinstance(each, ir.Sweep):
                self._sweep(each)
            elif isinstance(each, ir.Declare):
                self._declare(each)
            elif isinstance(each, ir.WorkList):
                self._list(each)
            else:
                self._repeat(each)
