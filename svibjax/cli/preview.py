"""`svibjax preview`."""

from pathlib import Path

import svibjax
from svibjax.cli.flags import NO_FLAGS, TaskFlags, TaskIds


def preview(tasks: TaskIds, /, *, out: Path, count: int = 8, flags: TaskFlags = NO_FLAGS) -> None:
    """Draw the first examples of one task or several on a labelled sheet, and each task's clips in a GIF beside it.

    Args:
        tasks: Task ids from `svibjax list`, or TOML files that define worlds.
        out: The PNG file to write. Only an earlier preview is replaced.
        count: Examples of each task.
    """
    sheet = svibjax.preview([svibjax.make(task, **flags.options(task)) for task in tasks], count=count, out=out)
    print(*(f"Wrote {path}" for path in sheet.info["files"]), sep="\n")
