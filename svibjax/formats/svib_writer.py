"""Lay SVIB episodes out as they were published."""

import json
from pathlib import Path

import numpy as np

from svibjax.formats.output import write_folder
from svibjax.formats.sheet import Tile
from svibjax.formats.svib_pictures import picture_files
from svibjax.formats.svib_scene import describe_scene
from svibjax.tasks.svib.episodes import FRAMES, Episodes
from svibjax.tasks.svib.task import SvibTask
from svibjax.tasks.svib.worlds import WORLDS

IMAGE_SIZE = 128
OUTPUTS = ()


def tiles(task: SvibTask, episode: Episodes) -> list[Tile]:
    return [Tile(", ".join(task.frames), np.stack([episode[frame] for frame in task.frames]))]


def written(out: Path) -> set[int]:
    return {int(path.name) for path in out.iterdir() if len(path.name) == 8 and path.name.isdecimal()}


def write_example(task: SvibTask, out: Path, index: int, episode: Episodes) -> None:
    world, name, files = WORLDS[task.id.split("/")[1]], f"{index:08d}", {}
    for frame in (frame for frame in FRAMES if frame in episode):
        document = describe_scene(world, episode, frame, name, task.options["image_size"])
        files[f"{frame}.json"] = json.dumps(document, indent=2).encode()
        files |= picture_files(world, frame, episode[frame], episode[f"{frame}_mask"])
    write_folder(out / name, files)


def write_tables(task: SvibTask, out: Path) -> None:
    """SVIB has none: its loaders list the folders."""
