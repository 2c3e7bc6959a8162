"""Measure what each level of difficulty costs, sampling included, and how often its examples are fallbacks."""

import time

import jax
import numpy as np
import tyro

import svibjax
from svibjax.runtime.process import use_compile_cache
from svibjax.tasks import Task
from svibjax.tasks.catalogue_scenes.task import DIFFICULTIES


def seconds_of(task: Task, rows: np.ndarray) -> float:
    """The time to sample and render a batch. On a CPU it is CPU time, so that other programs disturb it less."""
    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
    started = clock()
    jax.block_until_ready(task.batch(rows))
    return clock() - started


def main(
    tasks: tuple[str, ...] = ("vsr/random", "motion/qa", "stupd/static", "stupd/dynamic"),
    image_size: int = 128,
    batch_size: int = 16,
    timed_batches: int = 18,
    examples: int = 10_000,
) -> None:
    """Print a Markdown table with a row for each task.

    Args:
        tasks: The ids of the tasks.
        image_size: The side of the pictures, in pixels.
        batch_size: The examples in a batch.
        timed_batches: How many successive batches of each level are timed. The levels take turns.
        examples: How many examples of each level to count the fallbacks among. It is rounded down to whole batches.
    """
    use_compile_cache()
    rows = np.arange(examples // batch_size * batch_size).reshape(-1, batch_size)
    print(f"| Task | Easy, ms an example | Medium | Hard | Fallbacks in {rows.size:,}: easy | Medium | Hard |")
    print(f"|---|{'--:|' * 6}")
    for task_id in tasks:
        levels = [svibjax.make(task_id, difficulty=level, image_size=image_size) for level in DIFFICULTIES]
        # The first round compiles, and is left out.
        seconds = [[seconds_of(task, batch) for task in levels] for batch in (rows[0], *rows[:timed_batches])][1:]
        easy, *harder = np.mean(seconds, axis=0)
        cells = [f"{1000 * easy / batch_size:.1f}", *(f"{cost / easy:.2f}×" for cost in harder)]
        cells += [str(sum(np.count_nonzero(task.sample(batch).fallback) for batch in rows)) for task in levels]
        print(f"| `{task_id}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
