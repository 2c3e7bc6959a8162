"""What keeps our programs independent of a user's JAX settings."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Trace by JAX's usual rules of promotion, where a user has chosen stricter ones for their own code."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def on_devices(tree: PyTree, mesh: Mesh | None = None, *, by_rows: bool = False) -> PyTree:
    """`tree` on the devices of `mesh`, or the default one. The copies are explicit, so a transfer guard allows them.

    Each device gets all of it, or `by_rows` its own share.
    """
    if mesh is None:
        return jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf), tree)
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names) if by_rows else PartitionSpec())

    def place(leaf: PyTree) -> PyTree:
        if isinstance(leaf, jax.Array) and leaf.committed:
            return leaf
        if mesh.is_multi_process:  # where `device_put` would compare the value among all processes
            return jax.make_array_from_callback(np.shape(leaf), sharding, np.asarray(jax.device_get(leaf)).__getitem__)
        return jax.device_put(leaf, sharding)

    return jax.tree.map(place, tree)


def compiled(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`jit` for the small steps between programs. The first argument holds the arrays, and the others are static.

    Run one by one, such steps would copy each of their constants to the device, implicitly and on every call.
    """
    static = range(1, len(inspect.signature(function).parameters))
    program = jax.jit(standard_promotion()(function), static_argnums=static)
    return functools.wraps(function)(lambda arrays, *others: program(on_devices(arrays), *others))
