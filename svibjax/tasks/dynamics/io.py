"""Write dynamics episodes in the folder layout of the library stable-worldmodel, under `episodes/`.

That library reads every subfolder of `episodes/` as images, so the masks are kept beside it, in `masks/`.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.files.output import writing
from svibjax.files.pictures import jpeg, png, read_picture
from svibjax.io.receipts import all_receipts, receipt_path, unpack_record
from svibjax.tasks.abilities import Entry, NativeLayout
from svibjax.tasks.dynamics.records import MOVING, Trajectories
from svibjax.tasks.dynamics.task import DynamicsTask


def check_task(task: DynamicsTask) -> None:
    """Raise for a task that renders only some frames, which this layout cannot hold."""
    if task.options["frames"]:
        raise SvibjaxError("The native layout has a picture for every step; leave --frames out, or write parquet.")


def _paths(index: int, step: int) -> tuple[str, str]:
    """The paths of one frame's image and mask within an export."""
    return f"episodes/pixels/ep_{index}_step_{step}.jpeg", f"masks/ep_{index}_step_{step}.png"


def entry(task: DynamicsTask, index: int, example: Trajectories) -> Entry:
    """The files of one episode: a JPEG image and a PNG mask for each frame."""
    files: dict[str, bytes] = {}
    for step, (image, mask) in enumerate(zip(example.frames, example.frames_mask, strict=True)):
        files.update(zip(_paths(index, step), (jpeg(image), png(mask)), strict=True))
    return Entry(files)


def _columns(episode: Record) -> dict[str, np.ndarray]:
    """An episode's columns, with a flat row for each state. The last action is NaN, as stable-worldmodel expects."""
    length = len(episode.positions)
    fields = {name: episode[name] for name in MOVING}
    for name in ("factors", "properties", "object_present"):
        fields[name] = episode.get(f"step_{name}", np.broadcast_to(episode[name], (length, *episode[name].shape)))
    for name in filter(episode.__contains__, ("goal_present", "goal_positions", "goal_angles", "camera")):
        fields[name] = np.broadcast_to(episode[name], (length, *episode[name].shape))
    if "success" in episode:
        fields["success"] = episode.success
    fields["action"] = np.concatenate([episode.actions, np.full((1, 2), np.nan, np.float32)])
    fields["proprio"] = np.hstack([fields.pop("pusher_positions"), fields.pop("pusher_velocities")])
    return {name: field.reshape(length, -1) for name, field in fields.items()}


def write_tables(task: DynamicsTask, out: Path, rows: Iterator[Document]) -> list[str]:
    """Write an `.npz` file for each column over all episodes, and return their paths.

    The values come from the export's receipts, the hidden files that hold each finished episode's labels.
    """
    episodes = [
        _columns(Record(unpack_record(receipt.record or {}, receipt_path(out, index))))
        for index, receipt in all_receipts(out)
    ]
    lengths = np.full(len(episodes), task.steps + 1, np.int32)
    columns = {name: [episode[name] for episode in episodes] for name in episodes[0]}
    columns |= {"ep_len": [lengths], "ep_offset": [np.cumsum(lengths, dtype=np.int64) - lengths]}
    for name, parts in columns.items():
        with writing(out / f"episodes/{name}.npz", "wb") as file:
            np.savez(file, np.concatenate(parts))
    return [f"episodes/{name}.npz" for name in columns]


def read_pictures(task: DynamicsTask, folder: Path, index: int, record: Trajectories) -> dict[str, np.ndarray]:
    """Read the frames and masks of one exported episode."""
    images, masks = zip(*(_paths(index, step) for step in range(task.steps + 1)), strict=True)
    return {
        "frames": np.stack([read_picture(folder / name) for name in images]),
        "frames_mask": np.stack([read_picture(folder / name, "L") for name in masks]),
    }


LAYOUT = NativeLayout(entry, read_pictures, write_tables, check_task=check_task)
