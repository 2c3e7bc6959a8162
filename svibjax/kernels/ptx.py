"""The back end for NVIDIA's GPUs, in PTX. A lane is a thread, a step is a warp, and each kernel is one launch."""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.kernels import ir
from svibjax.kernels.assembly import Function, literal, optimised, target_machine
from svibjax.kernels.emitter import Emitter, packed, stored_type
from svibjax.kernels.ir import Table
from svibjax.kernels.values import INT, Value

WARP, THREADS = 32, 128  # the threads in a warp, and in a thread block
_MOST_BUFFERS = 512  # a kernel's parameters must fit in 4 KB
_ALL_LANES = ("i32", "-1")
_LAUNCHER = "__gpu$xla.gpu.ptx"


class _WarpEmitter(Emitter):
    """The emitter for GPUs. Each thread holds scalars, and lanes communicate by warp votes and shuffles."""

    width, pointer, roots = 1, "ptr addrspace(1)", "afn arcp contract"

    def __init__(self, code: Function) -> None:
        super().__init__(code, WARP)
        self.thread = code.call("llvm.nvvm.read.ptx.sreg.tid.x", "i32")
        self.lane = code(f"and i32 {self.thread}, {WARP - 1}")

    def lane_constants(self, numbers: Sequence[float], dtype: np.dtype) -> str:
        if dtype == INT and [*numbers] == [*range(WARP)]:
            return self.lane
        scalar = stored_type(dtype)
        listed = f"[{WARP} x {scalar}] [{', '.join(f'{scalar} {literal(number, dtype)}' for number in numbers)}]"
        name = f"@lanes_{hashlib.sha256(listed.encode()).hexdigest()[:12]}"
        self.code.globals[f"{name} = internal addrspace(1) constant {listed}, align 4"] = None
        return self.load(scalar, self.code(f"getelementptr {scalar}, {self.pointer} {name}, i32 {self.lane}"))

    def ballot(self, condition: str) -> str:
        votes = self.code.call(
            "llvm.nvvm.vote.ballot.sync", "i32", _ALL_LANES, ("i1", self.code(f"freeze i1 {condition}"))
        )
        return self.code(f"zext i32 {votes} to i64")

    def _from_lane(self, mode: str, value: str, lane: int | str) -> str:
        """Read another lane's float with a warp shuffle, in the mode "bfly" (butterfly) or "idx"."""
        arguments = _ALL_LANES, ("float", value), ("i32", str(lane)), ("i32", str(WARP - 1))
        return self.code.call(f"llvm.nvvm.shfl.sync.{mode}.f32", "float", *arguments)

    def across_lanes(self, combine: ir.Combine, value: str) -> str:
        for distance in (16, 8, 4, 2, 1):
            value = self.combined(combine, "float", value, self._from_lane("bfly", value, distance))
        # If some lanes hold NaN, the lanes' maxima may differ, and they would then branch differently. So all lanes
        # take lane 0's.
        return self._from_lane("idx", value, 0) if combine == "max" else value

    def from_lane(self, value: str, lane: Value) -> str:
        return self._from_lane("idx", value, self.name(lane))

    def allocate(self, size: int) -> str:
        return self.code.variable(f"[{size // 4} x i32]")

    def _place(self, table: Table, index: Value, channels: int) -> str:
        return self.element(table, self.clamped(self.name(index), table.size - channels))

    def load_lanes(self, table: Table, index: Value) -> str:
        return self.load(stored_type(table.dtype), self._place(table, index, 1))

    def _add(self, address: str, value: str) -> None:
        self.code(f"atomicrmw fadd {self.pointer} {address}, float {value} monotonic")

    def store_lanes(self, write: ir.Write, values: list[str]) -> None:
        first, scalar = self._place(write.table, write.index, len(values)), stored_type(write.table.dtype)
        for channel, value in enumerate(values):
            address = self.code(f"getelementptr {scalar}, {self.pointer} {first}, i32 {channel}")
            if write.combine == "add":
                self._add(address, value)
            else:
                self.code.do(f"store {scalar} {value}, {self.pointer} {address}")

    def add_once(self, address: str, value: str) -> None:
        with self.code.only_if(self.code(f"icmp eq i32 {self.lane}, 0")):
            self._add(address, value)


class _Place(NamedTuple):
    """Where a table is stored: the number of its buffer, and its offset in bytes within an example's row."""

    buffer: int
    offset: int = 0


class Launch(NamedTuple):
    """One kernel as LLVM IR, with what is needed to launch it. Buffers are numbered across the whole program.

    The kernel's parameters are the buffers `given`, then `zeroed`, then `made`.

    Attributes:
        blocks: The number of thread blocks.
        given: The buffers that the kernel reads.
        zeroed: The buffers of `made` that must start as zeros. Each is passed as an input that aliases its output.
        made: The buffers that the kernel writes.
    """

    name: str
    text: str
    blocks: int
    given: list[int]
    zeroed: list[int]
    made: list[int]


def _launch(kernel: ir.Kernel, places: dict[Table, _Place], types: list[jax.ShapeDtypeStruct], examples: int) -> Launch:
    """Write one kernel's IR, in which each warp runs one step of one example."""
    given, made = ([*dict.fromkeys(places[table].buffer for table in each)] for each in (kernel.reads, kernel.writes))
    zeroed = [*dict.fromkeys(places[table].buffer for table in kernel.writes if table.start is not None)]
    emitter = _WarpEmitter(code := Function({}))
    block = code(f"mul i32 {code.call('llvm.nvvm.read.ptx.sreg.ctaid.x', 'i32')}, {THREADS // WARP}")
    warp = code(f"add i32 {block}, {code(f'udiv i32 {emitter.thread}, {WARP}')}")
    with code.only_if(code(f"icmp ult i32 {warp}, {examples * kernel.steps}")):
        example = code(f"udiv i32 {warp}, {kernel.steps}")
        emitter.names[kernel.step] = code(f"urem i32 {warp}, {kernel.steps}")
        for table in (*kernel.reads, *kernel.writes):
            buffer, offset = places[table]
            rows, columns = types[buffer].shape
            own = code(f"zext i32 {code(f'udiv i32 {example}, {examples // rows}')} to i64") if rows > 1 else 0
            first = code(f"mul i64 {own}, {columns * types[buffer].dtype.itemsize}")
            row = code(f"getelementptr i8, {emitter.pointer} %buffer{buffer}, i64 {first}")
            emitter.addresses[table] = code(f"getelementptr i8, {emitter.pointer} {row}, i64 {offset}")
        emitter.block(kernel.block)
    names = (
        [f"buffer{each}" for each in given] + [f"zeros{each}" for each in zeroed] + [f"buffer{each}" for each in made]
    )
    head = f"ptx_kernel void @{kernel.name}_kernel({', '.join(f'{emitter.pointer} %{name}' for name in names)})"
    text = "\n".join([code.text(f'{head} "denormal-fp-math-f32"="preserve-sign"'), *code.globals])
    return Launch(f"{kernel.name}_kernel", text, -(-examples * kernel.steps * WARP // THREADS), given, zeroed, made)


def plan_launches(
    program: ir.Program, operands: Sequence[Array], examples: int
) -> tuple[list[Launch], list[jax.ShapeDtypeStruct]]:
    """Plan a launch for each kernel of a program.

    Returns:
        The launches, and the shape and dtype of each buffer: first the operands, then the results, and then one scratch
        buffer for each kernel.
    """
    types = [jax.ShapeDtypeStruct(operand.shape, operand.dtype) for operand in operands]
    types += [jax.ShapeDtypeStruct((examples, table.size), table.dtype) for table in program.results]
    places = {table: _Place(number) for number, table in enumerate([*program.operands, *program.results])}
    for kernel in program.kernels:
        offsets, size = packed([table for table in kernel.writes if table not in places])
        places |= {table: _Place(len(types), offset) for table, offset in offsets.items()}
        types.append(jax.ShapeDtypeStruct((examples, size // 4), INT))
    return [_launch(kernel, places, types, examples) for kernel in program.kernels], types


@functools.cache
def ptx_of(text: str) -> str:
    """Compile LLVM IR to PTX for compute capability 7.0 and later. The driver assembles the PTX for the actual GPU."""
    machine = target_machine("nvptx64-nvidia-cuda", "sm_70", "+ptx70")
    return machine.emit_assembly(optimised(text, machine))


def fits_a_gpu(program: ir.Program) -> bool:
    """Whether this back end can run a program: each kernel has a warp's lanes, and few enough buffers."""
    shared = {*program.operands, *program.results}
    return all(
        kernel.lanes == WARP
        and len(shared & {*kernel.reads}) + 2 * len(shared & {*kernel.writes}) + 16 <= _MOST_BUFFERS
        for kernel in program.kernels
    )


def run_as_ptx(program: ir.Program, operands: Sequence[Array], examples: int) -> list[Array]:
    """Run a program through XLA's PTX launcher, and return its results, each [examples, size]."""
    (launches, types), buffers = plan_launches(program, operands, examples), dict(enumerate(operands))

    def zeros(buffer: int) -> Array:
        return jnp.zeros(types[buffer].shape, types[buffer].dtype)

    for name, text, blocks, given, zeroed, made in launches:
        aliases = {len(given) + number: made.index(buffer) for number, buffer in enumerate(zeroed)}
        call = jax.ffi.ffi_call(_LAUNCHER, [types[buffer] for buffer in made], input_output_aliases=aliases)
        results = call(
            *(buffers[buffer] for buffer in given),
            *map(zeros, zeroed),
            **{"name": name, "kernel_type": "ptx", "kernel_data": ptx_of(text), "shared_mem_bytes": 0},
            **{"grid_x": blocks, "grid_y": 1, "grid_z": 1, "block_x": THREADS, "block_y": 1, "block_z": 1},
        )
        buffers.update(zip(made, results, strict=True))
    wanted = range(len(operands), len(operands) + len(program.results))
    return [buffers[buffer] if buffer in buffers else zeros(buffer) for buffer in wanted]
