"""Measure how fast a task streams examples on this machine's devices."""

import dataclasses
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.registry import TaskName, as_task
from svibjax.tasks.task import Task, on_this_host

_ROUNDS, _MOST_SECONDS = 5, 3600


@dataclasses.dataclass(frozen=True)
class Throughput:
    """The speed of a task's stream, including both sampling and rendering.

    Attributes:
        task: The task's id.
        batch_size: The number of examples in each process's batch.
        image_size: The height and width of the images, in pixels.
        quality: The rendering quality.
        first_batch_seconds: The time until the first batch was ready, including compilation.
        episodes_per_second: Examples per second after the first batch, summed over all processes.
        frames_per_second: Rendered frames per second. Black frames and repeats of a frame are not counted.
    """

    task: str
    batch_size: int
    image_size: tuple[int, int]
    quality: str
    first_batch_seconds: float
    episodes_per_second: float
    frames_per_second: float


def describe_devices() -> Document:
    """Describe the hardware and the JAX version, for a report of timings."""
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


def calls_per_second(call: Callable[[], object], seconds: float) -> float:
    """Measure the median rate of a call over a few rounds, which take `seconds` in all.

    Each result is waited for, but only after the next call has been dispatched, so that the device never idles.
    """
    rates = []
    for _ in range(_ROUNDS):
        started, calls, pending = time.perf_counter(), 1, call()
        while time.perf_counter() - started < seconds / _ROUNDS:
            finishing, pending, calls = pending, call(), calls + 1
            jax.block_until_ready(finishing)
        jax.block_until_ready(pending)
        rates.append(calls / (time.perf_counter() - started))
    return statistics.median(rates)


def bench(
    task: Task | TaskName, *, batch_size: int | None = None, seconds: float = 3.0, **options: object
) -> Throughput:
    """Measure how many examples and frames per second a task streams.

    With several processes, each streams on its own devices, and their rates are summed.

    Args:
        task: A task, or anything that `make` takes.
        batch_size: The number of examples in each process's batch. The default is 256, or fewer for clips.
        seconds: How long to measure. The first batch, which compiles, comes before that time.
        **options: Options for `make`, such as `image_size` and `quality`.

    Returns:
        The `episodes_per_second`, `frames_per_second` and `first_batch_seconds`, with the `task` id, `batch_size`,
            `image_size` and `quality` at which they were measured.

    Examples:
        >>> import svibjax
        >>> speed = svibjax.bench("svib/dsprites/S-A", image_size=32, batch_size=8, seconds=0.1)
        >>> speed.image_size
        (32, 32)
        >>> round(speed.frames_per_second / speed.episodes_per_second)  # a source and a target
        2
    """
    if not 0 < seconds <= _MOST_SECONDS:
        raise SvibjaxError(f"seconds is {seconds}; use a number above 0, up to {_MOST_SECONDS:,}.")
    made = on_this_host(as_task(task, **options))
    if batch_size is None:
        batch_size = min(256, -(-512 // (made.frames_per_example * made.mesh.size)) * made.mesh.size)
    stream, started = made.stream(batch_size), time.perf_counter()
    jax.block_until_ready(next(stream))
    wait, drawn = time.perf_counter() - started, []
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(made.id)  # so that all processes are timed over the same period

    def advance() -> Record:
        batch = next(stream)
        drawn.append(made.frames_drawn(batch))
        return batch

    episodes = batch_size * calls_per_second(advance, seconds)
    frames = episodes * (sum(map(int, drawn)) / (len(drawn) * batch_size))
    if jax.process_count() > 1:
        pooled = multihost_utils.process_allgather(np.array([wait, episodes, frames], np.float32))
        wait, (episodes, frames) = float(pooled[:, 0].max()), pooled[:, 1:].sum(axis=0).tolist()
    return Throughput(made.id, batch_size, made.options["image_size"], made.options["quality"], wait, episodes, frames)
