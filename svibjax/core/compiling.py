"""What keeps our programs independent of a user's JAX settings."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Trace by JAX's usual rules of promotion, where a user has chosen stricter ones for their own code."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def on_devices(tree: Any, mesh: Mesh | None = None) -> Any:
    """`tree` on the devices of `mesh`, or the default one. The copies are explicit, so a transfer guard allows them."""
    if mesh is None:
        return jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf), tree)
    everywhere = NamedSharding(mesh, PartitionSpec())

    def place(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) and leaf.committed:
            return leaf
        if mesh.is_multi_process:  # where `device_put` would compare the value among all processes
            return jax.make_array_from_callback(
                np.shape(leaf), everywhere, np.asarray(jax.device_get(leaf)).__getitem__
            )
        return jax.device_put(leaf, everywhere)

    return jax.tree.map(place, tree)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jit` for the small steps between programs. The first argument holds the arrays, and the others are static.

    Run one by one, such steps would copy each of their constants to the device, implicitly and on every call.
    """
    static = range(1, len(inspect.signature(function).parameters))
    program = jax.jit(standard_promotion()(function), static_argnums=static)
    return functools.wraps(function)(lambda arrays, *others: program(on_devices(arrays), *others))
