"""Elementwise functions that work both on a shader's values and on JAX arrays.

Each records an operation if a shader is being traced, and calls JAX otherwise. So samplers can use the renderer's
geometry code.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from svibjax.kernels.values import BOOL, FLOAT, INT, Scalar, as_value, current_scope, is_tracing, promoted, record, step


def _of_a_float(op: str, on_arrays: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    """Make a function of one float that records `op` in a shader, and calls `on_arrays` anywhere else."""
    return lambda value: step(op, as_value(value).astype(FLOAT)) if is_tracing() else on_arrays(value)


floor, sqrt, rsqrt = _of_a_float("floor", jnp.floor), _of_a_float("sqrt", jnp.sqrt), _of_a_float("rsqrt", lax.rsqrt)
exp, log = _of_a_float("exp", jnp.exp), _of_a_float("log", jnp.log)
sin, cos = _of_a_float("sin", jnp.sin), _of_a_float("cos", jnp.cos)


def where(condition: Scalar, first: Scalar, second: Scalar) -> Scalar:
    if is_tracing():
        return step("select", as_value(condition).astype(BOOL), *promoted(first, second))
    return jnp.where(condition, first, second)


def sign(value: Scalar) -> Scalar:
    return to_float(value > 0) - to_float(value < 0)


def to_float(value: Scalar) -> Scalar:
    return as_value(value).astype(FLOAT) if is_tracing() else jnp.asarray(value, FLOAT)


def to_int(value: Scalar) -> Scalar:
    """Convert to int32, rounding towards zero. A float beyond the range of int32 gives an arbitrary integer."""
    return as_value(value).astype(INT) if is_tracing() else jnp.asarray(value, INT)


def bitcast(value: Scalar) -> Scalar:
    """Reinterpret the bits of a float32 as an int32, or those of an int32 as a float32."""
    other = INT if value.dtype == FLOAT else FLOAT
    return step("bitcast", value, dtype=other) if is_tracing() else lax.bitcast_convert_type(value, other)


def shift_right_logical(value: Scalar, bits: int) -> Scalar:
    """Shift an int32 right and fill with zeros, whereas `>>` fills with the sign bit."""
    if is_tracing():
        return step("shift_right_logical", value, as_value(bits))
    return lax.shift_right_logical(value, jnp.int32(bits))


def stop_gradient(value: Scalar) -> Scalar:
    return step("stop_gradient", as_value(value)) if is_tracing() else lax.stop_gradient(value)


def any_lane(condition: Scalar) -> Scalar:
    """Whether the condition holds in any lane. This works only in a shader."""
    value = as_value(condition)
    return record("any", BOOL, (value,), is_varying=False) if value.is_varying else value


def largest_lane(value: Scalar) -> Scalar:
    """The maximum of a float over all lanes, without a gradient. This works only in a shader."""
    value = to_float(value)
    return record("largest", FLOAT, (value,), is_varying=False) if value.is_varying else stop_gradient(value)


def lane_bits(condition: Scalar) -> Scalar:
    """The integer whose bit i is lane i's condition. This works only in a shader, of at most 32 lanes."""
    return record("bits", INT, (as_value(condition),), is_varying=False)


def from_lane(value: Scalar, lane: Scalar) -> Scalar:
    """The float that another lane holds, without a gradient. This works only in a shader.

    Each lane may name a different `lane`, which is taken modulo the number of lanes.
    """
    value, lane = to_float(value), as_value(lane) & (current_scope().lanes - 1)
    return record("shuffle", FLOAT, (value, lane), is_varying=lane.is_varying) if value.is_varying else value
