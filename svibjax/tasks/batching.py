"""Examples on the host, rendered in batches of bounded memory."""

import itertools
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from svibjax.core.records import Record
from svibjax.tasks.task import Task

_PIXELS_PER_BATCH = 2**21


def batch_size_for(size: tuple[int, int], count: int, frames: int = 1) -> int:
    """A batch of bounded memory, no larger than `count` needs, that the devices share evenly."""
    fitting = _PIXELS_PER_BATCH // (size[0] * size[1] * max(1, frames // 2))
    return max(1, min(fitting, count, 256) // jax.local_device_count()) * jax.local_device_count()


def rendered_examples(
    task: Task, indices: Iterable[int], size: int, outputs: tuple[str, ...] = ()
) -> Iterator[list[tuple[int, Record]]]:
    """The examples with their indices, in NumPy, a batch of `size` at a time."""
    waiting = iter(indices)
    while chosen := list(itertools.islice(waiting, size)):
        batch = jax.device_get(task.batch(np.resize(chosen, size), outputs=outputs))
        yield [(index, batch.select(row)) for row, index in enumerate(chosen)]
