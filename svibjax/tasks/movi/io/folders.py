"""Write each clip as the folder that a Kubric worker leaves, and read its frames and masks back."""

import io
import json
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.files.output import read_bounded
from svibjax.files.pictures import png, read_picture
from svibjax.tasks.abilities import Entry, NativeLayout
from svibjax.tasks.movi.io.instances import as_masks, as_segmentations, instance_slots
from svibjax.tasks.movi.io.layers import layer_files
from svibjax.tasks.movi.io.metadata import events_of, metadata_of
from svibjax.tasks.movi.records import TRACK_FIELDS
from svibjax.tasks.task import Task

TRACKS_FILE = "tracks.npz"
_LAYERS = ("depth", "normals", "forward_flow", "backward_flow", "object_coordinates", "boxes_2d", "boxes_3d")
_LARGEST_METADATA = 2**28


def clip_folder(index: int) -> str:
    return f"{index:08d}"


def check_task(task: Task) -> None:
    """Raise for a task that renders only some frames, which this layout cannot hold."""
    if task.options["frames"]:
        raise SvibjaxError("A Kubric folder has every frame of its clip; leave --frames out, or write parquet.")


def entry(task: Task, index: int, clip: Record) -> Entry:
    """The files of one clip."""
    slots = instance_slots(clip.frames_mask)
    files, ranges = layer_files(clip, as_segmentations(clip.frames_mask, slots))
    documents = {"data_ranges": ranges, "metadata": metadata_of(task, clip, slots), "events": events_of(clip, slots)}
    files |= {f"{name}.json": json.dumps(document).encode() for name, document in documents.items()}
    tracks: Document = {name: clip[name] for name in TRACK_FIELDS}
    tracks["track_objects"] = as_segmentations(clip.track_objects, slots)
    np.savez(file := io.BytesIO(), **tracks)
    files[TRACKS_FILE] = file.getvalue()
    if "violation_mask" in clip:
        files["violation_mask.png"] = png(255 * clip.violation_mask.astype(np.uint8))
    folder = clip_folder(index)
    return Entry({f"{folder}/{name}": content for name, content in files.items()}, folder=folder)


def read_pictures(task: Task, export: Path, index: int, labels: Record) -> dict[str, np.ndarray]:
    """Read the frames of one clip, and its masks with the ids of our own slots."""
    folder, times = export / clip_folder(index), labels.frame_numbers
    frames = np.stack([read_picture(folder / f"rgba_{time:05d}.png") for time in times])
    segmentations = np.stack([read_picture(folder / f"segmentation_{time:05d}.png", "P") for time in times])
    content = read_bounded(folder / "metadata.json", _LARGEST_METADATA)
    try:
        slots = np.array([instance["slot"] for instance in json.loads(content)["instances"]], np.uint8)
        return {"frames": frames, "frames_mask": as_masks(segmentations, slots)}
    except (ValueError, LookupError, TypeError, OverflowError):
        raise SvibjaxError(f"The metadata in {folder} do not fit its masks; run `svibjax verify {export}`.") from None


LAYOUT = NativeLayout(
    entry,
    read_pictures,
    outputs=(*_LAYERS, "camera_matrices", "tracks"),
    check_task=check_task,
    output_fields=(*(f"frames_{name}" for name in _LAYERS), "intrinsics", "camera_from_world", *TRACK_FIELDS),
)
