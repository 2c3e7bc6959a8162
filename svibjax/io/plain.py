"""The default layouts and text labels, for a family that defines no `NativeLayout`, `ShardLayout` or `Prompts`."""

import json
import re
from pathlib import Path

import numpy as np

from svibjax.core.records import Record
from svibjax.files.pictures import picture_modes, png, read_picture
from svibjax.files.stores import is_file
from svibjax.registry import family_of
from svibjax.tasks.abilities import Entry, NativeLayout, Prompts, ShardLayout, Texts, Tile
from svibjax.tasks.task import Task


def _entry(task: Task, index: int, example: Record) -> Entry:
    """Lay out an example as a folder, with a PNG for each still or clip frame and other fields in `example.json`."""
    folder, modes = f"{index:08d}", picture_modes(task.frames)
    fields = {field: np.asarray(values).tolist() for field, values in example.items() if field not in modes}
    files = {f"{folder}/example.json": json.dumps(fields).encode()}
    for field, mode in modes.items():
        if example[field].ndim == 2 + (mode == "RGB"):
            files[f"{folder}/{field}.png"] = png(example[field])
        else:
            files |= {f"{folder}/{field}_{time:04d}.png": png(frame) for time, frame in enumerate(example[field])}
    return Entry(files, folder=folder)


def _read_pictures(task: Task, folder: Path, index: int, labels: Record) -> dict[str, np.ndarray]:
    def read(field: str, mode: str) -> np.ndarray:
        still = folder / f"{index:08d}/{field}.png"
        if not is_file(still) and (frames := sorted(still.parent.glob(f"{field}_[0-9][0-9][0-9][0-9].png"))):
            return np.stack([read_picture(frame, mode) for frame in frames])
        return read_picture(still, mode)

    return {field: read(field, mode) for field, mode in picture_modes(task.frames).items()}


def _texts(task: Task, example: Record) -> Texts:
    """For each field that holds one integer, the name that `task.codes` gives its value, or "" if it is negative."""
    single = {
        field: names for field, names in task.codes.items() if isinstance(names, tuple) and not example[field].ndim
    }
    return {field: str(names[example[field]]) if example[field] >= 0 else "" for field, names in single.items()}


def _tiles(task: Task, example: Record) -> list[Tile]:
    caption = ", ".join(f"{field}: {name}" for field, name in _texts(task, example).items())
    clips = [example[field].reshape(-1, *example[field].shape[-3:]) for field in task.frames]
    return [Tile(caption, np.concatenate(clips))]


def layout_of(task: Task) -> NativeLayout:
    """The native layout of the task's family, or the default one."""
    return family_of(task).find(NativeLayout) or NativeLayout(_entry, _read_pictures)


def shard_layout_of(task: Task) -> ShardLayout:
    """The layout of the WebDataset shards of the task's family, or the default one."""
    return family_of(task).find(ShardLayout) or ShardLayout(
        lambda task: re.sub(r"[^\w-]", "_", f"{task.id}-{task.options['split']}"),
        lambda example: {name: example[name] for name in picture_modes(task.frames)},
        dict,
    )


def prompts_of(task: Task) -> Prompts:
    """The functions that describe the task's examples in words and draw their previews: its family's, or defaults."""
    return family_of(task).find(Prompts) or Prompts(_texts, _tiles)
