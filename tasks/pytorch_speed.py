"""Measure the rate at which PyTorch gets a task's examples, as a share of the rate of `task.stream`."""

import collections
import statistics
import time
from collections.abc import Iterator

import jax
import tyro
from torch.utils.data import DataLoader

import svibjax


def batches_per_second(batches: Iterator[object], seconds: float) -> float:
    """Take batches for some time. Only the last is waited for, so a stream's rendering overlaps its Python."""
    jax.block_until_ready(next(batches))  # so that no earlier work is timed
    started, count = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        batch, count = next(batches), count + 1
    jax.block_until_ready(batch)
    return count / (time.perf_counter() - started)


def main(
    tasks: tuple[str, ...] = ("svib/dsprites/S-A", "svib/clevr/S-A"),
    batch_size: int = 64,
    image_size: int = 128,
    seconds: float = 0.25,
    rounds: int = 5,
) -> None:
    """Print a Markdown table of the medians over rounds in which the ways take turns.

    Args:
        tasks: The tasks' ids.
        batch_size: The number of examples in a batch.
        image_size: The side of the images, in pixels.
        seconds: How long each way is timed in each round.
        rounds: The number of rounds.
    """
    print("| Task | `task.stream`, examples/s | `StreamDataset` | `DataLoader(task)` | `DataLoader(stream)` |")
    print("|---|--:|--:|--:|--:|")
    for task_id in tasks:
        task, rates = svibjax.make(task_id, image_size=image_size), collections.defaultdict(list)
        ways = [
            task.stream(batch_size),
            DataLoader(svibjax.pytorch.StreamDataset(task, batch_size), batch_size=None),
            DataLoader(task, batch_size, sampler=(index % len(task) for index in range(2**62))),
            DataLoader(task.stream(batch_size), batch_size=None),
        ]
        iterators = list(map(iter, ways))
        for _ in range(rounds + 1):
            for way, batches in enumerate(iterators):
                rates[way].append(batches_per_second(batches, seconds))
        stream, *others = (statistics.median(each[1:]) for each in rates.values())  # the first round compiles
        print(f"| {task_id} | {batch_size * stream:,.0f} | {' | '.join(f'{rate / stream:.0%}' for rate in others)} |")


if __name__ == "__main__":
    tyro.cli(main)
