"""Turn a function of one example into a compiled function of a batch that is sharded over devices.

`shard_map` gives each device its share of the batch, and the device then maps over its share in chunks. So devices
never communicate, and working memory does not grow with the batch.
"""

import functools
import math
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from svibjax.core.background import cores
from svibjax.core.compiling import is_traced, on_devices, standard_promotion
from svibjax.core.memory import check_memory, host_memory
from svibjax.core.schedule import Schedule, schedule_for

WHOLE_SHARD = 0  # a chunk size which means that the function takes all of a device's rows at once, without `vmap`
_CHUNKS_PER_THREAD = 6  # the least work that is worth waking another thread for


def default_mesh() -> Mesh:
    """A mesh of all devices, along one axis named "examples"."""
    return Mesh(np.array(jax.devices()), ("examples",))


def is_on_cpu(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].platform == "cpu"


def schedule_of(mesh: Mesh) -> Schedule:
    return schedule_for(mesh.devices.flat[0].platform)


def examples_per_chunk(mesh: Mesh, retries_often: bool) -> int:
    """How many examples a device samples at once. It is fewer for a sampler that `retries_often`."""
    schedule = schedule_of(mesh)
    return schedule.retrying_examples if retries_often else schedule.examples


def _in_multiples(function: Callable[[PyTree], PyTree], batch: PyTree, multiple: int) -> PyTree:
    """Call `function` on `batch` padded to a multiple of `multiple` rows, and drop the padding from the result."""
    count = jax.tree.leaves(batch)[0].shape[0]
    extra = -count % multiple
    if not extra:
        return function(batch)
    padded = jax.tree.map(lambda leaf: jnp.concatenate([leaf, jnp.repeat(leaf[-1:], extra, axis=0)]), batch)
    return jax.tree.map(lambda leaf: leaf[:count], function(padded))


def map_in_chunks(one: Callable[[PyTree], PyTree], chunk: int, batch: PyTree) -> PyTree:
    """Apply the function `one` to each row of `batch`, vectorised over at most `chunk` rows at a time.

    The batch is padded so that all chunks have the same size, because a shorter last chunk would compile `one` again.
    """
    if chunk == 1:
        return jax.lax.map(one, batch)
    count = jax.tree.leaves(batch)[0].shape[0]
    if count <= chunk:
        return jax.vmap(one)(batch)
    even_chunk = -(-count // -(-count // chunk))
    return _in_multiples(lambda padded: jax.lax.map(one, padded, batch_size=even_chunk), batch, even_chunk)


def merging_vmap(function: Callable[[PyTree, PyTree], PyTree], shared: PyTree, batch: PyTree) -> PyTree:
    """Call a function of a whole batch, whose rows are independent, so that a caller's `vmap` only adds rows to it.

    A plain `vmap` of a batch of one would leave most lanes of its kernels idle, and run both branches of each `cond`.
    `function` must close over no traced array, and no gradient may flow through it.
    """
    merged = custom_vmap(function)

    @merged.def_vmap
    def merge(size: int, is_mapped: list[PyTree], shared: PyTree, batch: PyTree) -> tuple[PyTree, PyTree]:
        batch = jax.tree.map(
            lambda leaf, mapped: leaf if mapped else jnp.broadcast_to(leaf, (size, *leaf.shape)), batch, is_mapped[1]
        )
        if any(jax.tree.leaves(is_mapped[0])):
            axes = jax.tree.map(lambda mapped: 0 if mapped else None, is_mapped[0])
            result = jax.vmap(function, (axes, 0))(shared, batch)
        else:
            rows = jax.tree.leaves(batch)[0].shape[:2]
            result = merged(shared, jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), batch))
            result = jax.tree.map(lambda leaf: leaf.reshape(*rows, *leaf.shape[1:]), result)
        return result, jax.tree.map(lambda _: True, result)

    return merged(shared, batch)


def _map_locally(function: Callable[[PyTree, PyTree], PyTree], chunk: int, shared: PyTree, batch: PyTree) -> PyTree:
    """Map `function(shared, row)` over the rows that one device holds."""
    one = functools.partial(function, shared)
    return one(batch) if chunk == WHOLE_SHARD else map_in_chunks(one, chunk, batch)


def _is_inside_shard_map() -> bool:
    """Whether this code is being traced inside the caller's own `shard_map`."""
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def _is_default_device(mesh: Mesh) -> bool:
    return mesh.size == 1 and mesh.devices.flat[0] == jax.devices()[0]


def _map_examples(
    function: Callable[[PyTree, PyTree], PyTree], mesh: Mesh, chunk: int, shared: PyTree, batch: PyTree
) -> PyTree:
    """Shard the rows of `batch` over `mesh`, padding them if they do not divide evenly, and map over each shard."""
    local = functools.partial(_map_locally, function, chunk)
    if _is_inside_shard_map() or _is_default_device(mesh):
        return local(shared, batch)
    rows = PartitionSpec(mesh.axis_names)
    sharded = jax.shard_map(local, mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)
    is_uneven = jax.tree.leaves(batch)[0].shape[0] % mesh.size

    def split(padded: PyTree) -> PyTree:
        if AxisType.Explicit not in mesh.axis_types:
            return sharded(shared, padded)
        # Under explicit sharding, JAX does not reshard inputs by itself, and it cannot slice the padding off a sharded
        # axis. So the input is resharded here, and a padded result is replicated.
        result = sharded(shared, jax.sharding.reshard(padded, NamedSharding(mesh, rows)))
        return jax.sharding.reshard(result, NamedSharding(mesh, PartitionSpec())) if is_uneven else result

    return _in_multiples(split, batch, mesh.size)


def _memory_of(mesh: Mesh) -> float:
    """The bytes of memory on each device, or infinity if unknown. CPU devices share the machine's memory."""
    if not is_on_cpu(mesh):
        if mesh.devices.flat[0].platform != jax.default_backend():  # the device may be an absent compilation target
            return math.inf
        return (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit", math.inf)
    return host_memory() / len(mesh.local_devices)


def _map_within_memory(
    function: Callable[[PyTree, PyTree], PyTree], mesh: Mesh, chunk: int, shared: PyTree, batch: PyTree
) -> PyTree:
    """Run `_map_examples`, but raise an error at trace time if its result cannot fit in the devices' memory."""
    with standard_promotion():
        result = _map_examples(function, mesh, chunk, shared, batch)
    check_memory(
        f"A batch of {len(jax.tree.leaves(batch)[0]):,}",
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(result)),
        "lower batch_size or image_size, or ask for fewer frames or outputs",
        _memory_of(mesh) * mesh.size,
    )
    return result


_compiled = jax.jit(_map_within_memory, static_argnums=(0, 1, 2))


def _with_host_arrays(*arguments: PyTree) -> PyTree:
    """Call `_compiled`, and let it copy NumPy arguments to the device, which is far quicker than `device_put`."""
    with jax.transfer_guard_host_to_device("allow"):
        return _compiled(*arguments)


@functools.cache
def _thread(number: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, f"svibjax-{number}")


def _in_threads(run: Callable[[PyTree], PyTree], threads: int, batch: PyTree) -> PyTree:
    """Call `run` on equal parts of a batch, each from a thread of its own, and join the results.

    XLA runs a loop over examples on one core of a CPU, and the calls from one thread in turn. Calls from different
    threads run at the same time.
    """
    batch = jax.device_get(batch)
    count = len(jax.tree.leaves(batch)[0])
    rows = np.minimum(np.arange(count + -count % threads), count - 1).reshape(threads, -1)
    # A call returns as soon as it is dispatched, so only the first one compiles the program.
    parts = (jax.tree.map(operator.itemgetter(own), batch) for own in rows)
    return _joined([_thread(number).submit(run, part).result() for number, part in enumerate(parts)], count)


@functools.partial(jax.jit, static_argnums=1)
def _joined(parts: list[PyTree], count: int) -> PyTree:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves)[:count], *parts)


@functools.cache
def _let_allocator_reuse_batches() -> None:
    """Free one block of just under 32 MiB, after which glibc keeps freed blocks up to that size for reuse.

    Otherwise glibc returns each batch's memory to the operating system, and faulting the pages back in takes as long as
    rendering a batch of sprites.
    """
    np.empty(2**25 - 2**16, np.uint8)


def map_examples(
    function: Callable[[PyTree, PyTree], PyTree], mesh: Mesh, chunk: int, shared: PyTree, batch: PyTree
) -> PyTree:
    """Compute `function(shared, row)` for each row of `batch` under `jit`, and stack the results.

    Args:
        function: A static argument of `jit`. It must compare by value, so that equal tasks share one compiled program.
        mesh: The rows are sharded over all of its axes.
        chunk: How many rows a device works on at once. With `WHOLE_SHARD`, `function` gets all of a device's rows as
            one batch.
        shared: Arrays that are the same for all rows.
        batch: Arrays whose first axis runs over the examples.
    """
    _let_allocator_reuse_batches()
    arguments = shared, batch
    if is_traced(arguments) or _is_inside_shard_map():
        return _compiled(function, mesh, chunk, *arguments)
    count = len(jax.tree.leaves(batch)[0])
    if not _is_default_device(mesh):
        # Place host arrays as a program's own results are placed, so that both kinds of input share one compilation.
        arguments = on_devices(shared, mesh), on_devices(batch, mesh, by_rows=count % mesh.size == 0)
        return _compiled(function, mesh, chunk, *arguments)
    run = functools.partial(_with_host_arrays, function, mesh, chunk, shared)
    threads = min(cores(), count // (chunk * _CHUNKS_PER_THREAD)) if chunk and is_on_cpu(mesh) else 1
    return _in_threads(run, threads, batch) if threads > 1 else run(batch)
