"""Hints that stop XLA's CPU back end from fusing too much. Neither changes a finite value.

That back end gives each loop one output, and copies into it all the cheap arithmetic that feeds
it. Shading shares most of its terms, so without hints they are compiled and computed many times.
`lax.optimization_barrier` would do, but JAX 0.10 drops it before fusion.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

_NEVER_REACHED = 3e38


def _keep(plane: Array) -> Array:
    return plane / jnp.where(plane > _NEVER_REACHED, jnp.float32(2), jnp.float32(1))


def keep(planes: Any) -> Any:
    """Compute these once, however many loops read them: a division is never copied."""
    return jax.tree.map(_keep, planes)


@jax.custom_jvp
def _store(plane: Array) -> Array:
    corner = (0,) * plane.ndim
    marker = jnp.asarray(_NEVER_REACHED if plane.dtype == jnp.float32 else -(2**31), plane.dtype)

    def through_loop(plane: Array) -> Array:
        return lax.while_loop(lambda held: held[corner] == marker, lambda held: held.at[corner].set(0), plane)

    return lax.platform_dependent(plane, cpu=through_loop, default=lambda unchanged: unchanged)


_store.defjvps(lambda tangent, _result, _plane: tangent)


def store(planes: Any) -> Any:
    """Write these to memory even for one reader, by passing them through a loop that never runs.

    It costs more than `keep`. Use it beside a reshape, which would leave the fused loop unvectorised.
    """
    return jax.tree.map(_store, planes)
