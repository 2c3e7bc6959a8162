"""`svibjax preview`."""

from pathlib import Path

import jax
import numpy as np

from svibjax.cli.options import DEFAULT_FLAGS, TaskFlags, TaskIds
from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.formats.sheet import check_sheet_path, write_sheet

_MOST_PIXELS = 2**25


def preview(tasks: TaskIds, /, *, out: Path, count: int = 8, flags: TaskFlags = DEFAULT_FLAGS) -> None:
    """Draw the first examples of one task or several on a contact sheet.

    Args:
        tasks: Task ids; see `svibjax list`.
        out: The PNG file to write. Only an earlier preview is replaced.
        count: Examples of each task.
    """
    if not tasks:
        raise SvibjaxError("No task is named; give one from `svibjax list`, such as svib/clevr/S-A.")
    made = [flags.make(task_id) for task_id in tasks]
    height, width = made[0].options["image_size"]
    check_integer("--count", count, 1, min(1024, max(1, _MOST_PIXELS // (height * width))))
    out = out.expanduser()
    check_sheet_path(out)
    panels = []
    for task in made:
        batch = jax.device_get(task.batch(np.arange(count)))
        rows = {frame: batch[frame] for frame in task.frames}
        panels.append((f"{task.id}, {task.options['split']}", rows))
    write_sheet(out, panels)
    print(f"Wrote {out}")
