"""An example in words: the name behind each of its codes that is a single number."""

import numpy as np

from svibjax.core.records import Record
from svibjax.formats.native import Texts
from svibjax.reports.sheets import Tile
from svibjax.tasks.task import Task


def texts(task: Task, example: Record) -> Texts:
    single = {
        field: names for field, names in task.codes.items() if isinstance(names, tuple) and not example[field].ndim
    }
    return {field: str(names[example[field]]) if example[field] >= 0 else "" for field, names in single.items()}


def tiles(task: Task, example: Record) -> list[Tile]:
    caption = ", ".join(f"{field}: {name}" for field, name in texts(task, example).items())
    return [Tile(caption, np.stack([example[frame] for frame in task.frames]))]
