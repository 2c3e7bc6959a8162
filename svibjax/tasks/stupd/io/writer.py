"""Write examples in STUPD's published layout: a CSV file for each relation, and the frames that its rows name."""

import contextlib
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from svibjax.core.types import Document
from svibjax.files.output import rounded, writing
from svibjax.files.pictures import png, read_picture
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.abilities import Entry, NativeLayout
from svibjax.tasks.stupd.io.reader import ANNOTATIONS, FRAME_FOLDER, SIDES, TEMPORAL_TABLE
from svibjax.tasks.stupd.prompts.captions import temporal_labels
from svibjax.tasks.stupd.records import STREAMS, Clips, streams_of
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import NOBODY, OBJECT, ROLES, SPATIAL

OUTPUTS = ("boxes_2d",)

_EVENT_COLUMNS = [f"event_{name}_{field}" for field in ("id", "category", "type", "start_end") for name in STREAMS]


class _Instance(TypedDict):
    """One object in the column `instances`. The poses and `bbox2d` have an entry for each written frame."""

    role: str
    variant: str
    mask_id: int
    size: list[float]
    positions: list[list[float]]
    rotations: list[list[list[float]]]
    bbox2d: list[list[float] | None]
    parts: dict[str, list]
    cavity: list[list[float]] | None


def _instance(catalogue: Catalogue, episode: Clips, slot: int, rows: np.ndarray) -> _Instance:
    """Describe the object in one slot. `rows` are the indices of the written frames among the rendered ones."""
    role, frames = episode.roles[slot], episode.frame_numbers[rows]
    side = int(role == OBJECT)
    is_part = (episode.part_sizes[side, :, 0] > 0) & (role <= OBJECT)  # look-alikes and landmarks have no part boxes
    boxes = episode.boxes_2d[rows, slot].astype(float).tolist()
    return {
        "role": ROLES[role],
        "variant": catalogue.variant_names[episode.variants[slot]],
        "mask_id": slot + 1,
        "size": rounded(episode.sizes[slot]),
        "positions": rounded(episode.positions[frames, slot]),
        "rotations": rounded(episode.rotations[frames, slot]),
        "bbox2d": [[x0, y0, x1 - x0, y1 - y0] if x1 > x0 else None for x0, y0, x1, y1 in boxes],
        "parts": {name: rounded(episode[f"part_{name}"][side, is_part]) for name in ("centers", "sizes", "rotations")},
        "cavity": rounded(episode.cavity) if side and episode.cavity.any() else None,
    }


def _written_rows(episode: Clips) -> np.ndarray:
    """The indices, among the rendered frames, of the frames that get a file. A still gets only one."""
    return np.flatnonzero(episode.frame_valid)[: None if episode.dynamic else 1]


def _paths(episode: Clips, name: str) -> dict[str, list[str]]:
    """The paths, under `stupd/`, of the images and masks of an episode (one still or clip)."""
    numbers = episode.frame_numbers[_written_rows(episode)] * episode.dynamic
    stems = [f"{SPATIAL[episode.relation]}/{name}/{number:02d}" for number in numbers]
    return {"images": [f"{stem}.png" for stem in stems], "masks": [f"{stem}_mask.png" for stem in stems]}


def _episode(catalogue: Catalogue, episode: Clips, name: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files of one spatial episode by their paths, and the cells of its CSV row by their columns."""
    relation, rows, paths = SPATIAL[episode.relation], _written_rows(episode), _paths(episode, name)
    files = {
        f"{FRAME_FOLDER}/{path}": png(episode[field][row])
        for field, names in paths.items()
        for path, row in zip(names, rows, strict=True)
    }
    instances = {
        slot: _instance(catalogue, episode, slot, rows) for slot in np.flatnonzero(episode.roles != NOBODY).tolist()
    }
    position, rotation = episode.camera_position[0], episode.camera_rotation[0]
    cells: Document = {"relation": relation}
    for slot, side in enumerate(SIDES):
        category = catalogue.categories[episode[side]] if slot in instances else None
        boxes = instances[slot]["bbox2d"] if category else [None] * len(rows)
        # STUPD gives positions in the camera's axes, with y up.
        centers = (episode.positions[episode.frame_numbers[rows], slot] - position) @ rotation.T * (1, -1, 1)
        cells[f"{side}_category"] = category.name if category else ""
        cells[f"{side}_supercategory"] = category.supercategory if category else ""
        cells[f"{side}_bbox2d"] = boxes
        cells[f"{side}_position3d"] = [
            box and dict(zip("xyz", center, strict=True)) for box, center in zip(boxes, rounded(centers), strict=True)
        ]
    camera = {"position": rounded(position), "rotation": rounded(rotation), "focal": rounded(episode.focal)}
    cells |= {"image_path": paths["images"], "mask_path": paths["masks"], "instances": list(instances.values())}
    return files, {name: str(cell) for name, cell in (cells | {"camera": camera}).items()}


def entry(task: StupdTask, index: int, example: Clips) -> Entry:
    """One example's files, and the cells that `write_tables` needs for it."""
    streams = streams_of(example)
    written = [_episode(task.catalogue, stream, f"{index:08d}{name}") for name, stream in streams.items()]
    row: Document = {"index": index, "episodes": [cells for _, cells in written]}
    if "intervals" in example:
        row |= {"labels": temporal_labels(example), "intervals": example.intervals[: len(streams)].tolist()}
    return Entry({name: content for files, _ in written for name, content in files.items()}, row)


def write_tables(task: StupdTask, out: Path, rows: Iterator[Document]) -> list[str]:
    """Write the CSV files from the rows that `entry` made, and give their paths."""
    with contextlib.ExitStack() as stack:
        tables: Document = {}
        counts: dict[str, int] = {}

        def append(name: str, cells: Document) -> int:
            """Add a row to a table, and give its number there."""
            if name not in tables:
                tables[name] = csv.DictWriter(
                    stack.enter_context(writing(out / name)), list(cells), lineterminator="\n"
                )
                tables[name].writeheader()
            tables[name].writerow(cells)
            counts[name] = counts.get(name, 0) + 1
            return counts[name] - 1

        for row in rows:
            names = [f"{ANNOTATIONS}/{cells['relation']}.csv" for cells in row["episodes"]]
            numbers = [append(*entry) for entry in zip(names, row["episodes"], strict=True)]
            if "intervals" in row:
                cells = {"": row["index"], "relation": row["labels"]} | dict.fromkeys(_EVENT_COLUMNS, "")
                for stream, name, number, (start, end) in zip(STREAMS, names, numbers, row["intervals"], strict=False):
                    fields = {"id": number, "category": name, "start_end": [start, end]}
                    fields["type"] = "time_point" if end - start == 1 else "event"
                    cells |= {f"event_{stream}_{field}": value for field, value in fields.items()}
                append(TEMPORAL_TABLE, cells)
    return sorted(tables)


def read_pictures(task: StupdTask, folder: Path, index: int, record: Clips) -> dict[str, np.ndarray]:
    """Read one example's `images` and `masks` back from an export, in the shapes that `render` gives."""
    shape = (*record.frame_valid.shape, *task.options["image_size"])
    pictures = {"images": np.zeros((*shape, 3), np.uint8), "masks": np.zeros(shape, np.uint8)}
    for number, (name, stream) in enumerate(streams_of(record).items()):
        for field, paths in _paths(stream, f"{index:08d}{name}").items():
            frames = [read_picture(folder / FRAME_FOLDER / path, "RGB" if field == "images" else "L") for path in paths]
            (pictures[field][number] if name else pictures[field])[stream.frame_valid] = frames  # a still broadcasts
    return pictures


LAYOUT = NativeLayout(entry, read_pictures, write_tables, outputs=OUTPUTS)
