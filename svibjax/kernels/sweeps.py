"""The ways to run a function over tables. Each has derivatives of any order, in both modes.

A table is a pytree of arrays with one row for each thing. Functions must not close over traced values.
"""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from svibjax.kernels.bundles import LANES, WHOLE, Read, Reducer, Write
from svibjax.kernels.kernel import Kernel, ShaderBody
from svibjax.kernels.primitive import launch
from svibjax.kernels.shaders import Shader
from svibjax.kernels.worklists import Turn, Turns, WorkList, first_rows, rows_where


class Into(NamedTuple):
    """Where a part of a shader's result goes: to the row that the index `by` picks, in a table of `rows`.

    Without lanes, the table holds one value for each row. The factors of a product must not be 0, as its
    derivative divides by them.
    """

    by: str
    rows: int
    reducer: Reducer = "add"
    start: float = 0
    has_lanes: bool = True


def _is_a(kind: type) -> Callable[[object], bool]:
    return lambda node: isinstance(node, kind)


def _flatten(tables: Mapping[str, PyTree]) -> tuple[list[Array], jax.tree_util.PyTreeDef, tuple[Read, ...]]:
    leaves, structure = jax.tree.flatten(dict(tables))
    names = [name for name in sorted(tables) for _ in jax.tree.leaves(tables[name])]
    return leaves, structure, tuple(Read(name, leaf.dtype) for name, leaf in zip(names, leaves, strict=True))


def _trace(
    function: Callable[..., PyTree], structure: jax.tree_util.PyTreeDef, reads: Sequence[Read]
) -> tuple[ShaderBody, PyTree]:
    """The body, and the pytree of the dtypes that it gives."""
    dtypes = []

    def flat(*leaves: Array) -> list[Array]:
        result = jax.tree.map(_single_precision, function(**jax.tree.unflatten(structure, leaves)))
        dtypes.append(jax.tree.map(lambda leaf: leaf.dtype, result))
        return jax.tree.leaves(result)

    return ShaderBody(Shader.trace(flat, [read.dtype for read in reads])), dtypes[0]


def _single_precision(value: ArrayLike) -> Array:
    """An array whose floats are float32, whatever the x64 flag says."""
    return jnp.asarray(value, jnp.float32 if jnp.result_type(value).kind == "f" else None)


def _flat_plan(work: WorkList) -> tuple[Callable[..., Turns], list[Array]]:
    leaves, structure = jax.tree.flatten(work.operands)
    plan = work.plan
    return lambda *operands: plan(jax.tree.unflatten(structure, operands)), leaves


def _scope(function: Callable[..., PyTree]) -> contextlib.AbstractContextManager[None]:
    """Gives a profile the shader's name."""
    return jax.named_scope(getattr(function, "func", function).__name__.strip("_<>"))


def pointwise(shader: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`shader` at each element of pytrees whose leaves share a rank and broadcast. All results have the full shape."""
    leaves, structure, reads = _flatten({WHOLE: arguments})
    body, dtypes = _trace(lambda whole: shader(*whole), structure, reads)
    shape = np.broadcast_shapes(*(leaf.shape for leaf in leaves))
    writes = tuple(Write(WHOLE, shape, dtype) for dtype in jax.tree.leaves(dtypes))
    with _scope(shader):
        results = launch(Kernel(None, (body,), reads, writes, is_shader=True), leaves)
    return jax.tree.unflatten(jax.tree.structure(dtypes), results)


def sweep(work: WorkList, shaders: Sequence[Callable[..., PyTree]], into: PyTree, **tables: PyTree) -> PyTree:
    """For each entry of `work`, run its case's shader on its rows of `tables`, and gather the results `into` tables.

    Each table is named after its index, and is passed to the shaders by that name; `whole` [1, LANES] has no index.
    `into` is a prefix of the shaders' result.
    """
    leaves, structure, reads = _flatten(tables)
    bodies, dtypes = zip(*(_trace(shader, structure, reads) for shader in shaders), strict=True)

    def writes_of(target: Into, dtypes: PyTree) -> PyTree:
        shape = (target.rows, LANES) if target.has_lanes else (target.rows,)
        return jax.tree.map(lambda dtype: Write(target.by, shape, dtype, target.reducer, target.start), dtypes)

    writes, result = jax.tree.flatten(jax.tree.map(writes_of, into, dtypes[0], is_leaf=_is_a(Into)), _is_a(Write))
    plan, operands = _flat_plan(work)
    kernel = Kernel(plan, bodies, reads, tuple(writes), is_shader=True)
    with _scope(shaders[0]):
        return jax.tree.unflatten(result, launch(kernel, [*operands, *leaves]))


def _sweep_chunks(
    work: WorkList, function: Callable[..., PyTree], into: PyTree, tables: Mapping[str, PyTree], *, is_rowwise: bool
) -> PyTree:
    leaves, structure, reads = _flatten(tables)
    writes, result = jax.tree.flatten(into, _is_a(Write))

    def body(turn: Turn, *rows: Array) -> list[Array]:
        return jax.tree.leaves(function(turn, **jax.tree.unflatten(structure, rows)))

    plan, operands = _flat_plan(work)
    kernel = Kernel(plan, (body,), reads, tuple(writes), is_shader=False, is_rowwise=is_rowwise)
    return jax.tree.unflatten(result, launch(kernel, [*operands, *leaves]))


def sweep_chunks(work: WorkList, function: Callable[..., PyTree], into: PyTree, **tables: PyTree) -> PyTree:
    """Like `sweep`, for a `function(turn, **rows)` of whole chunks, which may hold sweeps. `into` is of `Write`s."""
    return _sweep_chunks(work, function, into, tables, is_rowwise=False)


def in_groups(
    function: Callable[[PyTree], PyTree], most: int, argument: PyTree, result: PyTree, wanted: Array | None
) -> PyTree:
    """`function`, which takes and gives a first axis of up to `most`, on one `argument`.

    Under `vmap`, at any depth, the whole batch goes through it in groups. `result` gives the shapes and
    dtypes for one argument. Where `wanted` is false, the result is zeros and costs nothing.
    """
    all_are_wanted = wanted is None

    def plan(flags: Array) -> Turns:
        size = math.ceil(len(flags) / math.ceil(len(flags) / most))
        if not all_are_wanted:
            work = rows_where(flags[None], size, row=None)
            return work.plan(work.operands)
        if len(flags) % size == 0:
            work = first_rows(len(flags), size, row=None)
            return work.plan(work.operands)

        def turn(number: Array) -> Turn:
            rows = number * size + np.arange(size, dtype=np.int32)
            return Turn(0, rows < len(flags), {"row": jnp.minimum(rows, len(flags) - 1)})

        return jnp.int32(math.ceil(len(flags) / size)), turn

    work = WorkList(plan, jnp.ones(1, bool) if wanted is None else wanted[None])
    into = jax.tree.map(lambda leaf: Write("row", (1, *leaf.shape), np.dtype(leaf.dtype)), result)
    tables = {"row": jax.tree.map(lambda leaf: _single_precision(leaf)[None], argument)}
    results = _sweep_chunks(work, lambda _, row: function(row), into, tables, is_rowwise=True)
    return jax.tree.map(lambda rows: rows[0], results)
