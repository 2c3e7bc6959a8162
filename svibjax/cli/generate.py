"""`svibjax generate`."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from json import dumps
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import tyro

from svibjax.cli.options import DEFAULT_FLAGS, TaskFlags, progress_bar, rendered_examples
from svibjax.core.errors import check_integer, match_name
from svibjax.core.task import Task
from svibjax.formats.output import claim_folder
from svibjax.registry import native_format

MAX_COUNT = 10**8  # folder names have eight digits


def _write(task: Task, out: Path, missing: np.ndarray) -> None:
    layout = native_format(task.id)
    # Pillow releases the interpreter lock as it compresses, so threads write one batch while the next renders.
    with ThreadPoolExecutor(jax.device_count("cpu") + 1) as pool, progress_bar() as progress:
        bar = progress.add_task(task.id, total=len(missing))
        writing: list[Future[None]] = []
        for examples in rendered_examples(task, missing, outputs=layout.OUTPUTS):
            for job in writing:
                job.result()
                progress.advance(bar)
            writing = [pool.submit(layout.write_example, task, out, *example) for example in examples]
        for job in writing:
            job.result()


def generate(
    task: Annotated[str, tyro.conf.arg(metavar="TASK")],
    /,
    *,
    out: Path,
    count: int | None = None,
    format: str = "native",
    json: bool = False,
    flags: TaskFlags = DEFAULT_FLAGS,
) -> None:
    """Write one split in its published layout. The same command continues an unfinished run.

    Args:
        task: A task id; see `svibjax list`.
        out: The split's folder.
        count: Examples to write; the whole split by default.
        format: native, the published layout.
        json: Print the summary as JSON.
    """
    native = native_format(task)
    made, out = flags.make(task, image_size=native.IMAGE_SIZE), out.expanduser()
    layout = match_name("format", format, ["native"])
    count = len(made) if count is None else check_integer("--count", count, 1, MAX_COUNT)
    pixels = {name: made.options[name] for name in ("image_size", "quality", "frames") if name in made.options}
    recipe = {"command": "generate", "task": made.id, "task_version": made.version, "layout": layout}
    claim_folder(out, recipe | made.identity | pixels)
    held = native.written(out)
    missing = np.fromiter((index for index in range(count) if index not in held), np.int64)
    started = time.perf_counter()
    if len(missing):
        _write(made, out, missing)
    native.write_tables(made, out)
    seconds, kept = time.perf_counter() - started, count - len(missing)
    if json:
        print(dumps({"task": made.id, "out": str(out), "written": len(missing), "kept": kept, "seconds": seconds}))
    else:
        note = f"; {kept:,} were there already" if kept else ""
        print(f"Wrote {len(missing):,} episodes of {made.id} to {out} in {seconds:.1f} s, with compilation{note}.")
