"""The one place that turns a function of an example into a function of a batch.

`shard_map` is outside and a chunked map inside, so that devices never talk to each other and
working memory does not grow with the batch.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

ACCELERATOR_PIXELS = 2**22  # rendered at once by one device
# Use AVX-512 where there is one, and do not share out loops that take less time than waking a thread.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def default_mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), ("examples",))


@functools.cache
def _let_allocator_reuse_batches() -> None:
    """Free one block just under 32 MiB, after which glibc keeps blocks up to that size for reuse.

    Otherwise it returns each batch to the kernel, and faulting the pages back in takes as long as painting sprites.
    """
    np.empty(2**25 - 2**16, np.uint8)


def runs_in_lockstep(mesh: Mesh) -> bool:
    """Accelerators want many examples at once. A CPU wants one, so that it can skip work and stay in cache."""
    return mesh.devices.flat[0].platform != "cpu"


def images_per_chunk(lockstep: bool, size: tuple[int, int]) -> int:
    return max(1, ACCELERATOR_PIXELS // (size[0] * size[1])) if lockstep else 1


def examples_per_chunk(lockstep: bool, retries_often: bool) -> int:
    """For sampling. A chunk retries until its last example is done, which a CPU pays for in full."""
    return 1024 if lockstep else 1 if retries_often else 32


def _in_multiples(function: Callable[[Any], Any], batch: Any, multiple: int) -> Any:
    """Call `function` on `batch` padded to a multiple of rows, and drop the padding from the result."""
    count = jax.tree.leaves(batch)[0].shape[0]
    extra = -count % multiple
    if not extra:
        return function(batch)
    padded = jax.tree.map(lambda leaf: jnp.concatenate([leaf, jnp.repeat(leaf[-1:], extra, axis=0)]), batch)
    return jax.tree.map(lambda leaf: leaf[:count], function(padded))


def _map_locally(function: Callable[[Any, Any], Any], chunk: int, shared: Any, batch: Any) -> Any:
    one = functools.partial(function, shared)
    if chunk == 1:
        return jax.lax.map(one, batch)
    count = jax.tree.leaves(batch)[0].shape[0]
    if count <= chunk:
        return jax.vmap(one)(batch)
    even_chunk = -(-count // -(-count // chunk))
    return _in_multiples(lambda padded: jax.lax.map(one, padded, batch_size=even_chunk), batch, even_chunk)


def _map_examples(function: Callable[[Any, Any], Any], mesh: Mesh, chunk: int, shared: Any, batch: Any) -> Any:
    _let_allocator_reuse_batches()
    local = functools.partial(_map_locally, function, chunk)
    is_split_already = bool(jax.sharding.get_abstract_mesh().manual_axes)  # by the caller's own shard_map
    if is_split_already or (mesh.size == 1 and mesh.devices.flat[0] == jax.devices()[0]):
        return local(shared, batch)
    rows = PartitionSpec(mesh.axis_names)
    sharded = jax.shard_map(local, mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)
    is_uneven = jax.tree.leaves(batch)[0].shape[0] % mesh.size

    def split(padded: Any) -> Any:
        if AxisType.Explicit not in mesh.axis_types:
            return sharded(shared, padded)
        # Explicit axes move nothing by themselves, and cannot slice the padding off a sharded axis.
        result = sharded(shared, jax.sharding.reshard(padded, NamedSharding(mesh, rows)))
        return jax.sharding.reshard(result, NamedSharding(mesh, PartitionSpec())) if is_uneven else result

    return _in_multiples(split, batch, mesh.size)


_map_inside_jit = jax.jit(_map_examples, static_argnums=(0, 1, 2))
_map_on_cpu = jax.jit(_map_examples, static_argnums=(0, 1, 2), compiler_options=_CPU_OPTIONS)


def map_examples(function: Callable[[Any, Any], Any], mesh: Mesh, chunk: int, shared: Any, batch: Any) -> Any:
    """`function(shared, row)` for each row of `batch`, with the rows split over all axes of `mesh`.

    `function` must compare by value, so that equal tasks share one compiled program.
    """
    # Only an outermost jit may set compiler options. Under another, even a constant becomes a tracer.
    is_nested = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((shared, batch, jax.device_put(0))))
    compiled = _map_inside_jit if is_nested or runs_in_lockstep(mesh) else _map_on_cpu
    return compiled(function, mesh, chunk, shared, batch)
