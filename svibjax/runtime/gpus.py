"""Share the NVIDIA GPUs of each host among the processes that run on it.

Left to itself, JAX gives a process of Slurm or Open MPI one GPU, however many the host has, and any other process all
of them. Here the processes tell each other which GPUs they see, so the same rule serves every launcher.
"""

import ctypes
import importlib.metadata
import json
import os
from collections.abc import Sequence

import jax
from jax._src import distributed

from svibjax.core.errors import SvibjaxError

_WAIT_MILLISECONDS = 300_000


def visible_gpus() -> list[str]:
    """The UUIDs of the GPUs that JAX would find, in its order. Asking the driver reserves no memory on them."""
    has_plug_in = any("cuda" in entry.name for entry in importlib.metadata.entry_points(group="jax_plugins"))
    if not has_plug_in or not {"cuda", "gpu"} & set((jax.config.values["jax_platforms"] or "cuda").split(",")):
        return []
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, uuid, found = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16), []
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    for ordinal in range(count.value):
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetUuid_v2(uuid, device)  # unlike the first version, it tells the partitions of a GPU apart
        found.append(uuid.raw.hex())
    return found


def share_of_gpus(seen: Sequence[Sequence[str]], process: int) -> range:
    """Divide GPUs evenly among the processes that see the same ones.

    Args:
        seen: For each process, the GPUs that it sees.
        process: The number of the process whose share to give.

    Returns:
        The places of its GPUs in its own list.
    """
    sharing = [number for number, gpus in enumerate(seen) if gpus == seen[process]]
    each, spare = divmod(len(seen[process]), len(sharing))
    if spare:
        raise SvibjaxError(
            f"{len(sharing)} processes cannot share the {len(seen[process])} GPUs of one host evenly; start one "
            "process for each host or for each GPU, or choose each one's GPUs with JAX_LOCAL_DEVICE_IDS."
        )
    return range(each * sharing.index(process), each * (sharing.index(process) + 1))


def take_gpus() -> None:
    """Choose this process's GPUs. Every process calls this after `jax.distributed.initialize`, before using a device.

    With several processes on GPUs, it also turns JAX's compile cache off. Only process 0 writes that cache, so on hosts
    that do not share it, a second run would hang: process 0 would skip the autotuning in which the others wait for it.
    """
    # JAX's public collectives would start the devices, so the lists go through the coordinator's key-value store.
    state = distributed.global_state
    assert state.client is not None
    state.client.key_value_set(f"svibjax/gpus/{state.process_id}", json.dumps(visible_gpus()))
    seen = [
        json.loads(state.client.blocking_key_value_get(f"svibjax/gpus/{number}", _WAIT_MILLISECONDS))
        for number in range(state.num_processes)
    ]
    if seen[state.process_id] and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, share_of_gpus(seen, state.process_id))))
    if len(seen) > 1 and any(seen):
        jax.config.update("jax_enable_compilation_cache", False)
