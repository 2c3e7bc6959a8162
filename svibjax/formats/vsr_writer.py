"""Lay captions out as VSR published them: a JSONL file for the split, and the images that it names."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from svibjax.formats.native import Entry, rounded
from svibjax.formats.output import writing
from svibjax.formats.pictures import png, read_picture
from svibjax.formats.sheet import Tile
from svibjax.tasks.vsr.examples import Captions
from svibjax.tasks.vsr.grammar import CATEGORY_OF, RELATIONS
from svibjax.tasks.vsr.nouns import nouns
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.verdicts import DIRECTIONS_OF, TRUE_IN

IMAGE_SIZE = 416
OUTPUTS = ()
CREDIT = "VSR (Liu, Emerson and Collier, arXiv:2205.00363)"

_GEOMETRY = (
    *("sizes", "positions", "rotations", "facing", "part_centers", "part_sizes", "seats", "cavities"),
    *("camera_position", "camera_rotation", "focal"),
)
_FRAME_NOTES = {
    "either": "A direction counts if it holds for the viewer or, if the {} has a front, from its own point of view.",
    "viewer": "Directions are the viewer's.",
    "object": "Directions are those of the {}, from its own point of view.",
}


def tiles(task: CaptionTask, example: Captions) -> list[Tile]:
    text = f"{'TRUE' if example.label else 'FALSE'}: {task.captions(example)[0]}"
    return [Tile(text, np.asarray(example.image)[None])]


def _prompt(task: CaptionTask, caption: str, relation: str, reference: str) -> str:
    note = f" {_FRAME_NOTES[task.options['reference_frame']].format(reference)}" if relation in DIRECTIONS_OF else ""
    return f'Is this statement about the image true or false? "{caption}"{note} Answer with one word: true or false.'


def _scene(example: Captions) -> dict[str, Any]:
    names = [nouns()[category] if category >= 0 else None for category in example.categories]
    geometry = {name: rounded(example[name], 7) for name in _GEOMETRY}
    return {"nouns": names, "part_kinds": np.asarray(example.part_kinds).tolist(), **geometry}


def texts(task: CaptionTask, example: Captions) -> dict[str, str | list[str]]:
    (caption,), relation = task.captions(example), RELATIONS[example.relation]
    return {
        "caption": caption,
        "relation": relation,
        "prompt": _prompt(task, caption, relation, nouns()[example.object]),
    }


def _name(task: CaptionTask, index: int) -> str:
    return f"{task.options['split']}-{index:08d}"


def entry(task: CaptionTask, index: int, example: Captions) -> Entry:
    split, (caption,), relation = task.options["split"], task.captions(example), RELATIONS[example.relation]
    name, subject, reference = _name(task, index), nouns()[example.subject], nouns()[example.object]
    row = {
        "image": f"{name}.png",
        "image_link": f"images/{name}.png",
        "caption": caption,
        "label": int(example.label),
        "relation": relation,
        "subj": subject,
        "obj": reference,
        "annotator_id": None,
        "vote_true_validator_id": [],
        "vote_false_validator_id": [],
        "reference_frame": None,  # VSR sets it on true captions only
        "id": name,
        "pair_id": f"{split}-pair-{index // 2:08d}",
        "category": CATEGORY_OF[relation],
        "true_in": TRUE_IN[example.true_in],
        "prompt": _prompt(task, caption, relation, reference),
    }
    files = {f"images/{name}.png": png(example.image), f"masks/{name}.png": png(example.mask)}
    return Entry(files | {f"scenes/{name}.json": json.dumps(_scene(example)).encode()}, row)


def write_tables(task: CaptionTask, out: Path, rows: Iterator[Any]) -> list[str]:
    with writing(out / (name := f"{task.options['split']}.jsonl")) as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return [name]


def read_pictures(task: CaptionTask, folder: Path, index: int, record: Captions) -> dict[str, np.ndarray]:
    name = f"{_name(task, index)}.png"
    return {"image": read_picture(folder / "images" / name), "mask": read_picture(folder / "masks" / name, "L")}
