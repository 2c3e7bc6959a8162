"""A shader is a function of scalars. Traced once into a flat list of steps, it runs on arrays of any shape."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal, Primitive
from jax.typing import DTypeLike

from svibjax.core.compiling import standard_promotion
from svibjax.core.types import Tensor

OPAQUE = "svibjax_opaque"  # the primitive of `lookups`
_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}


class Constant(NamedTuple):
    value: float | int | bool
    dtype: np.dtype


class Step(NamedTuple):
    primitive: Primitive
    params: tuple[tuple[str, Any], ...]
    inputs: tuple[int, ...]
    dtype: np.dtype

    def __call__(self, *inputs: Tensor) -> Array:
        if self.primitive.name == "select_n":  # the one primitive that does not broadcast
            shape = np.broadcast_shapes(*(value.shape for value in inputs))
            inputs = tuple(value if value.shape == shape else jnp.broadcast_to(value, shape) for value in inputs)
        return self.primitive.bind(*inputs, **dict(self.params))


@dataclasses.dataclass(frozen=True)
class Shader:
    """Values are numbered: first the `arity` inputs, then each node. Only nodes that an output needs are kept."""

    arity: int
    nodes: tuple[tuple[int, Step | Constant], ...]
    outputs: tuple[int, ...]

    @staticmethod
    @standard_promotion()
    def trace(function: Callable[..., Sequence[Tensor]], dtypes: Iterable[DTypeLike]) -> "Shader":
        closed = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct((), dtype) for dtype in dtypes))
        arity = len(closed.jaxpr.invars)
        numbers: dict[Step | Constant, int] = {}
        outputs = _inline(closed, range(arity), lambda node: numbers.setdefault(node, arity + len(numbers)))
        needed = set(outputs)
        for node, number in reversed(numbers.items()):
            if number in needed and isinstance(node, Step):
                needed.update(node.inputs)
        return Shader(arity, tuple((number, node) for node, number in numbers.items() if number in needed), outputs)

    @functools.cached_property
    def steps(self) -> list[tuple[int, Step]]:
        return [(number, node) for number, node in self.nodes if isinstance(node, Step)]

    @functools.cached_property
    def used(self) -> frozenset[int]:
        """The inputs that some output depends on."""
        read = {*self.outputs, *(number for _, step in self.steps for number in step.inputs)}
        return frozenset(number for number in read if number < self.arity)

    @functools.cached_property
    def influences(self) -> list[frozenset[int]]:
        """For each output, the inputs in which it may have a derivative."""
        found = {number: frozenset([number]) for number in range(self.arity)}
        for number, step in self.steps:
            if step.dtype.kind == "f" and step.primitive.name != "stop_gradient":
                found[number] = frozenset().union(*(found.get(source, ()) for source in step.inputs))
        return [found.get(number, frozenset()) for number in self.outputs]

    def start(self, inputs: Sequence[Tensor]) -> dict[int, Any]:
        """The values that are known before the first step."""
        constants = {number: np.array(*node) for number, node in self.nodes if isinstance(node, Constant)}
        return dict(enumerate(inputs)) | constants

    def __call__(self, *inputs: Tensor) -> list[Array]:
        """Inputs are scalars or share one rank, and may be None if unused. Each step is as narrow as its inputs."""
        values = self.start(inputs)
        for number, step in self.steps:
            values[number] = step(*(values[source] for source in step.inputs))
        return [values[number] for number in self.outputs]


@functools.cache
def _as_product() -> Any:
    """A division, as a product with a reciprocal, which is often shared or the same for a whole row."""
    return jax.make_jaxpr(lambda top, bottom: top * (1 / bottom))(np.float32(1), np.float32(1))


def _inline(closed: Any, inputs: Iterable[int], number: Callable[[Step | Constant], int]) -> tuple[int, ...]:
    """Number every equation, those of inner calls too. Equal ones get one number."""

    def constant(value: Any, variable: Any) -> int:
        return number(Constant(np.asarray(value).item(), variable.aval.dtype))

    def read(variable: Any) -> int:
        return constant(variable.val, variable) if isinstance(variable, Literal) else known[variable]

    jaxpr = closed.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= {name: constant(value, name) for name, value in zip(jaxpr.constvars, closed.consts, strict=True)}
    for equation in jaxpr.eqns:
        sources, name = tuple(map(read, equation.invars)), equation.primitive.name
        if name in _CALLS:
            known.update(zip(equation.outvars, _inline(equation.params[_CALLS[name]], sources, number), strict=True))
            continue
        (result,) = equation.outvars
        if result.aval.shape:
            raise TypeError(f"A shader computes scalars, but its {name} has shape {result.aval.shape}.")
        step = Step(equation.primitive, tuple(equation.params.items()), sources, result.aval.dtype)
        if name == "div" and step.dtype == np.float32 and not isinstance(equation.invars[0], Literal):
            (known[result],) = _inline(_as_product(), sources, number)
        else:
            known[result] = number(step)
    return tuple(map(read, jaxpr.outvars))
