"""The one place that turns a function of an example into a function of a batch.

`shard_map` is outside and a chunked map inside, so that devices never talk to each other and
working memory does not grow with the batch.
"""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from svibjax.core.compiling import TunedJit
from svibjax.core.errors import SvibjaxError

ACCELERATOR_PIXELS = 2**22  # rendered at once by one device
WHOLE_SHARD = 0  # as a chunk size: the function takes all of a device's rows


def default_mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), ("examples",))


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
    if chunk == WHOLE_SHARD:
        return one(batch)
    if chunk == 1:
        return jax.lax.map(one, batch)
    count = jax.tree.leaves(batch)[0].shape[0]
    if count <= chunk:
        return jax.vmap(one)(batch)
    even_chunk = -(-count // -(-count // chunk))
    return _in_multiples(lambda padded: jax.lax.map(one, padded, batch_size=even_chunk), batch, even_chunk)


def _map_examples(function: Callable[[Any, Any], Any], mesh: Mesh, chunk: int, shared: Any, batch: Any) -> Any:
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


def _memory_of(mesh: Mesh) -> float:
    """Bytes on each device, where that can be known. CPU devices share the machine's."""
    if mesh.devices.flat[0].platform != "cpu":
        return (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit", math.inf)
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / len(mesh.local_devices)
    except (AttributeError, ValueError, OSError):
        return math.inf


def _map_within_memory(function: Callable[[Any, Any], Any], mesh: Mesh, chunk: int, shared: Any, batch: Any) -> Any:
    """The check runs once, as the program is traced."""
    result = _map_examples(function, mesh, chunk, shared, batch)
    needed, room = (
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(result)),
        _memory_of(mesh) * mesh.size,
    )
    if needed > room:
        raise SvibjaxError(
            f"A batch of {len(jax.tree.leaves(batch)[0]):,} would take {needed / 1e9:,.0f} GB, and the devices have "
            f"{room / 1e9:,.0f} GB; lower batch_size or image_size, or ask for fewer frames or outputs."
        )
    return result


_compiled = TunedJit(_map_within_memory, static_argnums=(0, 1, 2))


def keep_programs_in(store: Callable[..., Any]) -> None:
    _compiled.store = store


def map_examples(function: Callable[[Any, Any], Any], mesh: Mesh, chunk: int, shared: Any, batch: Any) -> Any:
    """`function(shared, row)` for each row of `batch`, with the rows split over all axes of `mesh`.

    `function` must compare by value, so that equal tasks share one compiled program.
    """
    return _compiled(function, mesh, chunk, shared, batch, on_cpu=not runs_in_lockstep(mesh))
