"""A kernel as a JAX primitive.

A loop whose length depends on the data has no reverse gradient in JAX, and under `vmap` it lasts as long
as the slowest. But a kernel's derivative is a kernel over the same list, and so is its transpose, with reads
and writes swapped. And a batch of lists is one longer list.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import PyTree

from svibjax.kernels.bundles import Read, Write
from svibjax.kernels.kernel import Body, Kernel

_kernel_p = Primitive("svibjax_kernel")
_kernel_p.multiple_results = True


def launch(kernel: Kernel, operands: Sequence[Array]) -> list[Array]:
    return _kernel_p.bind(*operands, kernel=kernel)


class _Derivative(NamedTuple):
    """Of the results `moved` in the tables `moving`. Its kernels compute the body again, and store nothing."""

    kernel: Kernel
    moving: tuple[int, ...]
    moved: tuple[int, ...]

    @property
    def weighed(self) -> list[int]:
        """The results that are no sums. An update's share in one of those depends on the result itself."""
        return [number for number in self.moved if self.kernel.writes[number].reducer != "add"]

    def _reads(self, results: Sequence[int]) -> tuple[Read, ...]:
        return tuple(Read(self.kernel.writes[number].by, self.kernel.writes[number].dtype) for number in results)

    def _split(
        self, body: Body, turn: PyTree, rows: Sequence[Array]
    ) -> tuple[PyTree, list[Array], PyTree, Sequence[Array]]:
        """The body as a function of the moving rows, those rows, the weighing of changes, and the remaining rows."""
        count = len(self.kernel.reads)
        results = dict(zip(self.weighed, rows[count:], strict=False))

        def function(*moving: Array) -> list[Array]:
            changed = dict(zip(self.moving, moving, strict=True))
            updates = body(turn, *(changed.get(number, row) for number, row in enumerate(rows[:count])))
            return [jnp.asarray(updates[number]) for number in self.moved]

        def weigh(number: int, update: Array, change: Array) -> Array:
            if self.kernel.writes[number].reducer == "multiply":
                return change * (results[number] / update)
            return jnp.where(update == results[number], change, 0) if number in results else change

        return function, [rows[number] for number in self.moving], weigh, rows[count + len(results) :]

    def forward(self) -> Kernel:
        def push(body: Body, turn: PyTree, *rows: Array) -> list[Array]:
            function, moving, weigh, tangents = self._split(body, turn, rows)
            return list(map(weigh, self.moved, *jax.jvp(function, moving, list(tangents))))

        kernel = self.kernel
        return dataclasses.replace(
            kernel,
            bodies=tuple(functools.partial(push, body) for body in kernel.bodies),
            reads=(*kernel.reads, *self._reads(self.weighed), *(kernel.reads[number] for number in self.moving)),
            writes=tuple(Write(*kernel.writes[number][:3]) for number in self.moved),
            derivative_of=self,
        )

    def backward(self, shapes: Sequence[tuple[int, ...]]) -> Kernel:
        def pull(body: Body, turn: PyTree, *rows: Array) -> Sequence[Array]:
            function, moving, weigh, cotangents = self._split(body, turn, rows)
            if turn is not None:  # padding must send nothing back to a table that is read whole
                cotangents = [jnp.where(jnp.expand_dims(turn.valid, range(1, c.ndim)), c, 0) for c in cotangents]
            updates, pull_back = jax.vjp(function, *moving)
            return pull_back(list(map(weigh, self.moved, updates, cotangents)))

        kernel = self.kernel
        sources = [kernel.reads[number] for number in self.moving]
        return dataclasses.replace(
            kernel,
            bodies=tuple(functools.partial(pull, body) for body in kernel.bodies),
            reads=(*kernel.reads, *self._reads(self.weighed), *self._reads(self.moved)),
            writes=tuple(Write(read.by, shape, read.dtype) for read, shape in zip(sources, shapes, strict=True)),
            derivative_of=None,
        )


def _influences(kernel: Kernel) -> list[frozenset[int]]:
    """For each result, the tables in which it may have a derivative."""
    floats = frozenset(number for number, read in enumerate(kernel.reads) if read.dtype.kind == "f")
    if not kernel.is_shader:
        return [floats if write.dtype.kind == "f" else frozenset() for write in kernel.writes]
    by_case = zip(*(shader.influences for shader in kernel.shaders), strict=True)
    return [floats & frozenset().union(*cases) for cases in by_case]


def _jvp(operands: Sequence[Array], tangents: Sequence[Array], *, kernel: Kernel) -> tuple[list[Array], list[Any]]:
    results, influences = launch(kernel, operands), _influences(kernel)
    tangents = tangents[len(operands) - len(kernel.reads) :]
    moving = {number for number in frozenset().union(*influences) if type(tangents[number]) is not ad.Zero}
    moved = tuple(number for number, tables in enumerate(influences) if tables & moving)
    changes: list[Any] = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    if moved:
        derivative = _Derivative(kernel, tuple(sorted(moving)), moved)
        extra = [*(results[number] for number in derivative.weighed), *(tangents[n] for n in derivative.moving)]
        for number, change in zip(moved, launch(derivative.forward(), [*operands, *extra]), strict=True):
            changes[number] = change
    return results, changes


def _transpose(cotangents: Sequence[Array], *operands: Any, kernel: Kernel) -> list[Any]:
    first = len(operands) - len(kernel.reads)
    unknown = [number for number, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
    live = [number for number, cotangent in enumerate(cotangents) if type(cotangent) is not ad.Zero]
    if not live:
        return [None] * len(operands)
    if (whole := kernel.derivative_of) is None:  # it is linear, so its derivative is the same anywhere
        derivative = _Derivative(kernel, tuple(number - first for number in unknown), tuple(live))
        known = [jnp.zeros(x.aval.shape, x.aval.dtype) if ad.is_undefined_primal(x) else x for x in operands]
    else:
        moving = tuple(whole.moving[number - len(operands)] for number in unknown)
        derivative = _Derivative(whole.kernel, moving, tuple(whole.moved[number] for number in live))
        count = first + len(whole.kernel.reads)
        known = [*operands[:count], *(operands[count + whole.weighed.index(n)] for n in derivative.weighed)]
    backward = derivative.backward([operands[number].aval.shape for number in unknown])
    results = dict(zip(unknown, launch(backward, [*known, *(cotangents[number] for number in live)]), strict=True))
    return [results.get(number) for number in range(len(operands))]


def _join_batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, kernel: Kernel
) -> tuple[Sequence[Array], list[int]]:
    assert kernel.is_rowwise, "Other kernels run inside a rowwise one, which takes every vmap."
    size = next(operand.shape[axis] for operand, axis in zip(operands, axes, strict=True) if axis is not None)

    def joined(operand: Array, axis: int | None) -> Array:
        batch = jnp.broadcast_to(operand, (size, *operand.shape)) if axis is None else jnp.moveaxis(operand, axis, 0)
        return batch.reshape(size * batch.shape[1], *batch.shape[2:])

    writes = tuple(write._replace(shape=(size * write.shape[0], *write.shape[1:])) for write in kernel.writes)
    results = launch(dataclasses.replace(kernel, writes=writes), list(map(joined, operands, axes)))
    batches = [result.reshape(size, *write.shape) for result, write in zip(results, kernel.writes, strict=True)]
    return batches, [0] * len(batches)


def _run(*operands: Array, kernel: Kernel, on_cpu: bool = False) -> list[Array]:
    return kernel.run(*operands, on_cpu=on_cpu)


def _result_types(*_operands: object, kernel: Kernel) -> list[jax.core.ShapedArray]:
    return [jax.core.ShapedArray(write.shape, write.dtype) for write in kernel.writes]


_kernel_p.def_impl(_run)
_kernel_p.def_abstract_eval(_result_types)
mlir.register_lowering(_kernel_p, mlir.lower_fun(_run))
mlir.register_lowering(_kernel_p, mlir.lower_fun(functools.partial(_run, on_cpu=True)), platform="cpu")
ad.primitive_jvps[_kernel_p] = _jvp
ad.primitive_transposes[_kernel_p] = _transpose
batching.primitive_batchers[_kernel_p] = _join_batch
