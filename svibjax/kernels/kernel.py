"""What a kernel computes: on each turn of a work list, gather rows, run a body, and scatter its results."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.compiling import standard_promotion
from svibjax.kernels import cpu
from svibjax.kernels.bundles import LANES, Read, Write, bundles_of, unbundle
from svibjax.kernels.shaders import Shader
from svibjax.kernels.worklists import Turn, Turns

Body = Callable[..., Sequence[Array]]


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """Its operands are the work list's leaves, then a table for each of `reads`.

    Attributes:
        plan: From the work list's leaves to its turns. None makes one pass over arrays that broadcast.
        bodies: One for each case. It takes the turn and each table's rows, and gives each result's.
        is_shader: The bodies are functions of scalars. A table [N] then holds one value for all of a row's lanes.
        is_rowwise: Row n of each result depends on row n of each operand alone, so batches can be joined.
        derivative_of: Set on a kernel that gives tangents.
    """

    plan: Callable[..., Turns] | None
    bodies: tuple[Body, ...]
    reads: tuple[Read, ...]
    writes: tuple[Write, ...]
    is_shader: bool
    is_rowwise: bool = False
    derivative_of: Any = None

    def __repr__(self) -> str:
        return f"Kernel({len(self.reads)} tables, {len(self.writes)} results)"

    @functools.cached_property
    def shaders(self) -> list[Shader]:
        dtypes = [read.dtype for read in self.reads]
        return [
            body.shader if isinstance(body, ShaderBody) else Shader.trace(functools.partial(body, None), dtypes)
            for body in self.bodies
        ]

    @standard_promotion()
    def run(self, *operands: Array, on_cpu: bool) -> list[Array]:
        first = len(operands) - len(self.reads)
        tables: list[Any] = list(operands[first:])
        if self.is_shader:
            used = frozenset().union(*(shader.used for shader in self.shaders))
            tables = [table if number in used else None for number, table in enumerate(tables)]
        if self.plan is not None:
            return self._loop(*self.plan(*operands[:first]), tables, on_cpu)
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        results = _shade(self.shaders[0], on_cpu, shape, tables)
        return [_sum_to(result, write.shape) for result, write in zip(results, self.writes, strict=True)]

    def _loop(self, count: Array, locate: Callable[[Array], Turn], tables: list[Array], on_cpu: bool) -> list[Array]:
        pairs = zip(self.reads, tables, strict=True)
        sources = bundles_of([None if table is None else Write(by, table.shape, dtype) for (by, dtype), table in pairs])
        targets, packed = bundles_of(self.writes), [bundle.pack(tables) for bundle in sources]
        lazily = on_cpu and self.is_shader

        def run_case(case: int, turn: Turn, gathered: list[Any]) -> list[Array]:
            rows = unbundle(sources, gathered, len(tables))
            if not self.is_shader:
                updates = self.bodies[case](turn, *rows)
                return [bundle.pack(updates) for bundle in targets]
            rows = [row[:, None] if row is not None and len(row.shape) == 1 else row for row in rows]
            updates = _shade(self.shaders[case], on_cpu, (len(turn.valid), LANES), rows)
            return [bundle.pack_lanes(updates) for bundle in targets]

        def take_turn(number: Array, totals: list[Array]) -> list[Array]:
            turn = locate(number)
            gathered = [each.gather(table, turn, lazily=lazily) for each, table in zip(sources, packed, strict=True)]
            cases = [functools.partial(run_case, case) for case in range(len(self.bodies))]
            updates = lax.switch(turn.case, cases, turn, gathered) if len(cases) > 1 else cases[0](turn, gathered)
            return [
                bundle.scatter(total, new, turn) for bundle, total, new in zip(targets, totals, updates, strict=True)
            ]

        totals = lax.fori_loop(np.int32(0), count, take_turn, [bundle.empty() for bundle in targets])
        return unbundle(targets, totals, len(self.writes))


@dataclasses.dataclass(frozen=True)
class ShaderBody:
    """A body that is traced already."""

    shader: Shader

    def __call__(self, _turn: None, *inputs: Array) -> list[Array]:
        return self.shader(*inputs)


@functools.partial(jax.jit, static_argnums=0)
def _run_plainly(shader: Shader, inputs: Sequence[Array]) -> list[Array]:
    return shader(*inputs)


def _shade(shader: Shader, on_cpu: bool, shape: tuple[int, ...], inputs: list[Any]) -> list[Array]:
    results = (cpu.run_fused if on_cpu else _run_plainly)(shader, inputs)
    return [jnp.broadcast_to(result, shape) for result in results]


def _sum_to(array: Array, shape: tuple[int, ...]) -> Array:
    axes = tuple(axis for axis, size in enumerate(shape) if size != array.shape[axis])
    return array.sum(axes, keepdims=True) if axes else array
