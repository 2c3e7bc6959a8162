"""Lay SVIB episodes out as they were published."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from svibjax.formats.native import Entry
from svibjax.formats.pictures import read_picture
from svibjax.formats.sheet import Tile
from svibjax.formats.svib_pictures import picture_files, read_mask
from svibjax.formats.svib_scene import describe_scene
from svibjax.tasks.svib.episodes import FRAMES, Episodes
from svibjax.tasks.svib.task import SvibTask
from svibjax.tasks.svib.worlds import WORLDS, World

IMAGE_SIZE = 128
OUTPUTS = ()
CREDIT = "SVIB (Kim, Singh, Park, Gulcehre and Ahn, NeurIPS 2023)"


def tiles(task: SvibTask, episode: Episodes) -> list[Tile]:
    return [Tile(", ".join(task.frames), np.stack([episode[frame] for frame in task.frames]))]


def texts(task: SvibTask, episode: Episodes) -> dict[str, str | list[str]]:
    names = task.vocabulary.values()
    return {
        frame: [
            " ".join(str(values[number]) for values, number in zip(names, factors, strict=True))
            for factors in episode[f"{frame}_factors"].tolist()
        ]
        for frame in task.frames
    }


def _world(task: SvibTask) -> World:
    return WORLDS[task.id.split("/")[1]]


def entry(task: SvibTask, index: int, episode: Episodes) -> Entry:
    world, name, files = _world(task), f"{index:08d}", {}
    for frame in (frame for frame in FRAMES if frame in episode):
        document = describe_scene(world, episode, frame, name, task.options["image_size"])
        files[f"{frame}.json"] = json.dumps(document, indent=2).encode()
        files |= picture_files(world, frame, episode[frame], episode[f"{frame}_mask"])
    return Entry({f"{name}/{file}": content for file, content in files.items()}, folder=name)


def write_tables(task: SvibTask, out: Path, rows: Iterator[Any]) -> list[str]:
    """SVIB has none: its loaders list the folders."""
    return []


def read_pictures(task: SvibTask, folder: Path, index: int, record: Episodes) -> dict[str, np.ndarray]:
    folder, objects = folder / f"{index:08d}", len(record.positions)
    masks = {f"{frame}_mask": read_mask(folder / f"{frame}_mask.png", _world(task), objects) for frame in task.frames}
    return {frame: read_picture(folder / f"{frame}.png") for frame in task.frames} | masks
