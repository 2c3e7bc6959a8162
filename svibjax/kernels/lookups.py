"""Steps of a shader that are no arithmetic: reading a constant table, and loops. They carry no gradient."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir
from jax.typing import ArrayLike, DTypeLike

from svibjax.core.compiling import standard_promotion
from svibjax.kernels.shaders import OPAQUE
from svibjax.kernels.worklists import take_rows

_opaque_p = Primitive(OPAQUE)


def opaque(function: Callable[..., Array], dtype: DTypeLike, *inputs: ArrayLike) -> Array:
    """An elementwise `function` of arrays that broadcast, as one step. It must compare by value."""
    return _opaque_p.bind(*map(lax.stop_gradient, inputs), function=function, dtype=np.dtype(dtype))


class Table:
    """A flat array that is a constant of the program, so that a batch of scenes holds it once."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values.ravel()

    def __getitem__(self, index: ArrayLike) -> Array:
        """In a shader. An index out of range gives the nearest end."""
        inside = lax.clamp(np.int32(0), jnp.asarray(index, jnp.int32), np.int32(len(self.values) - 1))
        return opaque(self.take, self.values.dtype, inside)

    def take(self, indices: Array) -> Array:
        """On arrays, of indices that are in range."""
        return take_rows(jnp.asarray(self.values), indices)


def _result_type(*inputs: jax.core.ShapedArray, function: object, dtype: np.dtype) -> jax.core.ShapedArray:
    return jax.core.ShapedArray(np.broadcast_shapes(*(each.shape for each in inputs)), dtype)


@standard_promotion()
def _run(*inputs: Array, function: Callable[..., Array], dtype: np.dtype) -> Array:
    return function(*jnp.broadcast_arrays(*inputs))


def _jvp(inputs: Sequence[Array], _: object, **params: object) -> tuple[Array, ad.Zero]:
    result = _opaque_p.bind(*inputs, **params)
    return result, ad.Zero(jax.typeof(result).to_tangent_aval())


_opaque_p.def_impl(_run)
_opaque_p.def_abstract_eval(_result_type)
mlir.register_lowering(_opaque_p, mlir.lower_fun(_run, multiple_results=False))
ad.primitive_jvps[_opaque_p] = _jvp
