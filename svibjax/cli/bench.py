"""`svibjax bench`."""

import math
import platform
import statistics
import time
from collections.abc import Callable
from json import dumps
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from svibjax.cli.cluster import ALONE, ClusterFlags
from svibjax.cli.options import DEFAULT_FLAGS, TaskFlags, TaskIds
from svibjax.core.errors import SvibjaxError
from svibjax.core.task import Task
from svibjax.registry import make

_DEFAULT_TASKS = ("svib/dsprites/M-NA", "svib/clevr/M-NA", "svib/clevrtex/M-NA")
_ROUNDS = 5


def describe_devices() -> dict[str, Any]:
    device = jax.devices()[0]
    name = device.device_kind
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo")
        models = (
            [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
        )
        name = models[0].partition(":")[2].strip() if models else platform.processor() or name
    counts = {"devices": jax.device_count(), "processes": jax.process_count()}
    return {"platform": device.platform, "device": name, **counts, "jax": jax.__version__}


def calls_per_second(call: Callable[[], Any], seconds: float) -> float:
    """The median rate over a few rounds. The device is waited for, with one further call in flight."""
    rates = []
    for _ in range(_ROUNDS):
        started, calls, pending = time.perf_counter(), 1, call()
        while time.perf_counter() - started < seconds / _ROUNDS:
            finishing, pending, calls = pending, call(), calls + 1
            jax.block_until_ready(finishing)
        jax.block_until_ready(pending)
        rates.append(calls / (time.perf_counter() - started))
    return statistics.median(rates)


def measure(task: Task, batch_size: int | None, seconds: float) -> dict[str, Any]:
    """The speed of a task's stream, sampling included. Black and held frames do not count."""
    if batch_size is None:
        batch_size = min(256, -(-512 // (task.frames_per_example * task.mesh.size)) * task.mesh.size)
    stream, started = task.stream(batch_size), time.perf_counter()
    jax.block_until_ready(next(stream))
    first_batch = time.perf_counter() - started
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(task.id)  # so that all are timed together
    timed = []

    def advance() -> Any:
        batch = next(stream)
        timed.append(task._frames_drawn(batch))
        return batch

    episodes = batch_size * calls_per_second(advance, seconds)
    return {
        "task": task.id,
        "batch_size": batch_size,
        "image_size": task.options["image_size"],
        "quality": task.options["quality"],
        "first_batch_seconds": first_batch,
        "episodes_per_second": episodes,
        "frames_per_second": episodes * float(sum(map(int, timed)) / (len(timed) * batch_size)),
    }


def _pooled(row: dict[str, Any]) -> dict[str, Any]:
    """The rates of all processes together, each of which streams on its own devices."""
    if jax.process_count() == 1:
        return row
    names = ("episodes_per_second", "frames_per_second", "first_batch_seconds")
    episodes, frames, waits = multihost_utils.process_allgather(np.array([row[name] for name in names], np.float32)).T
    return row | dict(zip(names, map(float, (episodes.sum(), frames.sum(), waits.max())), strict=True))


def bench(
    tasks: TaskIds = (),
    /,
    *,
    batch_size: int | None = None,
    seconds: float = 3.0,
    json: bool = False,
    flags: TaskFlags = DEFAULT_FLAGS,
    cluster: ClusterFlags = ALONE,
) -> None:
    """Measure how fast tasks stream on this machine's devices, sampling included.

    Args:
        tasks: Task ids or TOML files; one of each SVIB world by default.
        batch_size: Episodes in each process's batch: 256, or fewer if they are clips.
        seconds: How long to measure each task, after its first batch.
        json: Print JSON.
    """
    if not 0 < seconds < math.inf:
        raise SvibjaxError(f"--seconds is {seconds}; use a number above 0.")
    checked = list(map(flags.make, tasks or _DEFAULT_TASKS))  # before waiting for other processes
    mesh = cluster.join()
    results, machine = [], describe_devices()
    for task in checked:
        results.append(row := _pooled(measure(make(task.id, **task.options, mesh=mesh), batch_size, seconds)))
        if not json and jax.process_index() == 0:
            if len(results) == 1:
                print("{devices} × {device} ({platform}), JAX {jax}".format(**machine), end=", ")
                print("{} × {} pixels, {} quality".format(*row["image_size"], row["quality"]))
            print(
                "{task:20} {episodes_per_second:9,.0f} episodes/s {frames_per_second:9,.0f} frames/s"
                "   batch {batch_size}, the first in {first_batch_seconds:.1f} s".format(**row),
                flush=True,
            )
    if json and jax.process_index() == 0:
        print(dumps(machine | {"results": results}, indent=2))
