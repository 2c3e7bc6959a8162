"""One variant for compare.py. It answers each line of its input with a number, and runs on older versions too."""

import itertools
import sys
import time

import jax
import numpy as np

import svibjax

LEAST_SECONDS = 0.2
KEPT = 256  # examples, for the check of agreement


def main(task_id: str, size: int, file: str, in_jit: bool) -> None:
    task = svibjax.make(task_id, image_size=128, mesh=jax.sharding.Mesh(np.array(jax.devices()[:1]), ("examples",)))
    make = jax.jit(task.batch) if in_jit else task.batch
    batches = (make(np.arange(start, start + size, dtype=np.int32)) for start in itertools.count(0, size))
    frames = 0

    def rate() -> float:
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < LEAST_SECONDS:
            jax.block_until_ready(next(batches))
            count += frames
        return count / (time.perf_counter() - start)

    for line in sys.stdin:
        request, _, argument = line.strip().partition(" ")
        if request == "first":
            start = time.perf_counter()
            batch = jax.block_until_ready(next(batches))
            answer, frames = time.perf_counter() - start, int(task._frames_drawn(batch))
            np.savez(file, **{name: np.asarray(field)[:KEPT] for name, field in batch.items()})
        elif request == "profile":
            with jax.profiler.trace(argument):
                answer = rate()
        else:
            answer = rate()
        print(answer, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4] == "1")
