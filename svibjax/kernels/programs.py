"""Trace a program of kernels from Python shaders, and run it on JAX arrays."""

import functools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.core.schedule import Schedule, schedule_for
from svibjax.core.types import Tensor
from svibjax.kernels import ops
from svibjax.kernels.control import when
from svibjax.kernels.ir import Kernel, Table
from svibjax.kernels.primitive import launch
from svibjax.kernels.tables import Columns, read, write
from svibjax.kernels.values import INT, Scalar, Value, as_value, constant, lane_number, per_lane, scalar_type, tracing

_LARGEST_FOLDED = 4096  # a NumPy array of up to this many elements becomes a constant of the program


class Builder:
    """Collects the kernels of a program for one example. Under `vmap`, the program runs for each example.

    Args:
        schedule: Decides which back end runs the program.
        lanes: The number of lanes in each step of a kernel.
        only_if: An optional boolean scalar. If it is false, the kernels skip their work and write nothing.
        hoists: Whether arithmetic on the program's inputs alone, which is the same in every step, is moved into a first
            kernel that runs once: the prologue.
    """

    def __init__(self, schedule: Schedule, lanes: int, only_if: Tensor | None = None, *, hoists: bool = True) -> None:
        self.lanes, self._compiled = lanes, schedule.is_compiled
        self._given: dict[Table, Array] = {}
        with tracing(lanes) as block:
            self._prologue = Columns(1, 0, is_prologue=True) if hoists else None
        self._kernels = [Kernel("prologue", 1, lanes, constant(0, INT), block)]
        self._guard = self.given(only_if)

    def given(self, tree: PyTree) -> PyTree:
        """Turn each array of a pytree into a table that kernels can read. Small NumPy arrays become constants."""

        def table_of(array: Tensor) -> Table:
            dtype = scalar_type(jnp.result_type(array))
            if not isinstance(array, Array) and np.size(array) <= _LARGEST_FOLDED:
                return Table(np.shape(array), dtype, contents=np.asarray(array, dtype).ravel())
            table = Table(array.shape, dtype, maker=self._prologue)
            self._given[table] = jnp.asarray(array, dtype).reshape(1, -1)
            return table

        return jax.tree.map(table_of, tree)

    def kernel(self, name: str, steps: int, lanes: int | None = None) -> Iterator[Value]:
        """Trace the body of the `for` as a kernel that runs once for each step in range(steps). Yields the step.

        The kernel has the builder's number of lanes, unless `lanes` is given.
        """
        step, lanes = constant(0, INT) if steps == 1 else Value("given", INT, is_varying=False), lanes or self.lanes
        with tracing(lanes) as block:
            yield from [step] if self._guard is None else (step for _ in when(read(self._guard, 0)))
        self._kernels.append(Kernel(name, steps, lanes, step, block))

    def compute(self, shader: Callable[[], PyTree]) -> PyTree:
        """Trace a shader that reads the given arrays only at constant indices, and return its result.

        Its arithmetic is hoisted into the prologue, so any kernel may use the result.
        """
        with tracing(self.lanes):
            return shader()

    def tabulate(self, name: str, count: int, shader: Callable[[Value], PyTree]) -> Columns:
        """Add a kernel that computes `shader(row)` for each row in range(count), with one row in each lane.

        Later kernels get a row's result by indexing the `Columns` that are returned.
        """
        steps = -(-count // self.lanes)
        for step in self.kernel(name, steps):
            rows = step * self.lanes + lane_number()
            # The spare rows let a work list test a whole group of lanes that starts at any row.
            columns = Columns((steps + 1) * self.lanes, rows)
            columns.fill(shader(_clamped_below(rows, count, self.lanes)))
        return columns

    def run(self, results: PyTree) -> PyTree:
        """Run the kernels, and return the pytree of tables `results` with each table replaced by its array."""
        arrays = launch(self._kernels, jax.tree.leaves(results), self._given, examples=1, compiled=self._compiled)
        return jax.tree.map(lambda table: arrays[table].reshape(table.shape), results)


def _clamped_below(numbers: Value, count: int, lanes: int) -> Value:
    """Clamp the lanes' numbers to `count` − 1, so that the lanes past the end repeat the last number."""
    return ops.where(numbers < count, numbers, count - 1) if count % lanes else numbers


def pointwise(shader: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """Apply `shader` elementwise to pytrees of arrays that broadcast against each other, as a single kernel.

    Every result has the full broadcast shape. With the XLA back end, the shader is simply called on the arrays.
    """
    schedule = schedule_for(jax.default_backend())
    shape = np.broadcast_shapes(*map(np.shape, jax.tree.leaves(arguments)))
    if not schedule.is_compiled or not (count := math.prod(shape)):
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape), shader(*arguments))
    builder = Builder(schedule, math.prod(schedule.tile), hoists=False)
    tables, lanes = builder.given(arguments), builder.lanes
    for step in builder.kernel(getattr(shader, "func", shader).__name__.strip("_<>"), -(-count // lanes)):
        index_in = functools.cache(functools.partial(_broadcast_index, step * lanes, lanes, shape))
        values = shader(*jax.tree.map(lambda table: read(table, index_in(table.shape)), tables))
        results = jax.tree.map(lambda value: Table((count + -count % lanes,), as_value(value).dtype), values)
        for table, value in zip(jax.tree.leaves(results), jax.tree.leaves(values), strict=True):
            write(table, step * lanes + lane_number(), [value])
    return jax.tree.map(lambda array: array[:count].reshape(shape), builder.run(results))


def _broadcast_index(first: Value, lanes: int, shape: tuple[int, ...], own: tuple[int, ...]) -> Scalar:
    """Each lane's flat index into an array of shape `own` that is broadcast to `shape`.

    Lane i works on the element `first` + i of the broadcast array.
    """
    own, count = (1,) * (len(shape) - len(own)) + own, math.prod(shape)
    if own == shape:
        return _clamped_below(first + lane_number(), count, lanes)
    # If the lanes line up with the last axes of `shape`, their offsets from the first lane's index are the same in
    # every step. Constant offsets let the back ends avoid a gather.
    inner = next((size for size in np.cumprod([1, *shape[::-1]]).tolist() if size >= lanes), 0)
    is_regular = (
        inner > 0 and inner % lanes == 0 and all(lanes % size == 0 for size in np.cumprod(shape[::-1]) if size < lanes)
    )

    def position(numbers: Scalar) -> Scalar:
        index, stride = 0 * numbers, 1
        for size, held in zip(shape[::-1], own[::-1], strict=True):
            numbers, place = divmod(numbers, size)
            index, stride = index + place * stride * (held > 1), stride * held
        return index

    if not is_regular:
        return position(_clamped_below(first + lane_number(), count, lanes))
    offsets = position(np.arange(lanes))
    return position(first) + (per_lane(offsets) if offsets.any() else 0)
