"""Write examples in VSR's published layout: a JSONL file for the split, and the images that its rows name."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svibjax.core.types import Document
from svibjax.files.output import rounded, writing
from svibjax.files.pictures import jpeg, png, read_picture
from svibjax.objects.paints import COLOR_NAMES
from svibjax.tasks.abilities import Entry, NativeLayout
from svibjax.tasks.vsr.prompts.questions import pair_id, question
from svibjax.tasks.vsr.records import Captions
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.vocabulary.cues import CUES
from svibjax.tasks.vsr.vocabulary.grammar import CATEGORY_OF, RELATIONS, TRUE_IN
from svibjax.tasks.vsr.vocabulary.nouns import nouns

_GEOMETRY = (
    *("sizes", "positions", "rotations", "facing", "part_centers", "part_sizes", "seats", "cavities"),
    *("camera_position", "camera_rotation", "focal"),
)


def _scene(task: CaptionTask, example: Captions) -> Document:
    """The contents of `scenes/<id>.json`: each slot's noun and named colour, and the geometry."""
    names = [nouns(task.catalogue)[category] if category >= 0 else None for category in example.categories]
    geometry = {name: rounded(example[name], 7) for name in _GEOMETRY}
    colors = [COLOR_NAMES[color] if color >= 0 else None for color in example.get("color_names", ())]
    return {"nouns": names, "colors": colors, "part_kinds": np.asarray(example.part_kinds).tolist(), **geometry}


def _name(task: CaptionTask, index: int) -> str:
    return f"{task.options['split']}-{index:08d}"


def _image_name(task: CaptionTask, index: int) -> str:
    return f"{_name(task, index)}.{task.options['image_format']}"


def _level_fields(task: CaptionTask, example: Captions) -> Document:
    """How hard an example is. The examples of versions 1 and 2 do not say."""
    if "cue" not in example:
        return {}
    return {
        "difficulty": task.options["difficulty"],
        "cue": CUES[example.cue],
        "margin": round(float(example.margin), 4),
        "margin_pixels": round(float(example.image_margin) * min(task.options["image_size"]), 1),
    }


def table_row(task: CaptionTask, index: int, example: Captions) -> Document:
    """An example's row in the JSONL file: VSR's fields, and then ours."""
    (caption,), relation = task.captions(example), RELATIONS[example.relation]
    name, subject, reference = (
        _name(task, index),
        nouns(task.catalogue)[example.subject],
        nouns(task.catalogue)[example.object],
    )
    return {
        "image": _image_name(task, index),
        "image_link": f"images/{_image_name(task, index)}",
        "caption": caption,
        "label": int(example.label),
        "relation": relation,
        "subj": subject,
        "obj": reference,
        "annotator_id": None,
        "vote_true_validator_id": [],
        "vote_false_validator_id": [],
        "reference_frame": None,  # VSR sets it on true captions only, which gives the label away
        "id": name,
        "pair_id": pair_id(task, index),
        "category": CATEGORY_OF[relation],
        "true_in": TRUE_IN[example.true_in],
        "prompt": question(task, index, example).prompt(),
        **_level_fields(task, example),
    }


def entry(task: CaptionTask, index: int, example: Captions) -> Entry:
    """One example's image, mask and scene files, and its row."""
    name, row = _name(task, index), table_row(task, index, example)
    encode = png if row["image"].endswith(".png") else jpeg
    files = {row["image_link"]: encode(example.image), f"masks/{name}.png": png(example.mask)}
    return Entry(files | {f"scenes/{name}.json": json.dumps(_scene(task, example)).encode()}, row)


def write_tables(task: CaptionTask, out: Path, rows: Iterator[Document]) -> list[str]:
    with writing(out / (name := f"{task.options['split']}.jsonl")) as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return [name]


def read_pictures(task: CaptionTask, folder: Path, index: int, record: Captions) -> dict[str, np.ndarray]:
    """Read one example's `image` and `mask` back from an export."""
    image, mask = folder / "images" / _image_name(task, index), folder / "masks" / f"{_name(task, index)}.png"
    return {"image": read_picture(image), "mask": read_picture(mask, "L")}


def shown_files(row: Document) -> list[str]:
    return [row["image_link"]]


LAYOUT = NativeLayout(entry, read_pictures, write_tables, shown_files=shown_files)
