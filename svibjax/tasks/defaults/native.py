"""A plain layout: a folder for each example, with its pictures as PNGs and its other fields in `example.json`."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.formats.native import Entry
from svibjax.formats.pictures import picture_modes, png, read_picture
from svibjax.tasks.task import Task

OUTPUTS = ()


def entry(task: Task, index: int, example: Record) -> Entry:
    name, modes = f"{index:08d}", picture_modes(task.frames)
    fields = {field: np.asarray(values).tolist() for field, values in example.items() if field not in modes}
    files = {f"{name}/{field}.png": png(example[field]) for field in modes}
    return Entry(files | {f"{name}/example.json": json.dumps(fields).encode()}, folder=name)


def write_tables(task: Task, out: Path, rows: Iterator[Document]) -> list[str]:
    return []


def read_pictures(task: Task, folder: Path, index: int, record: Record) -> dict[str, np.ndarray]:
    modes = picture_modes(task.frames)
    return {field: read_picture(folder / f"{index:08d}/{field}.png", mode) for field, mode in modes.items()}
