"""Put a captioned picture as a true-or-false question, as text columns, and as a tile of a preview."""

import numpy as np

from svibjax.tasks.abilities import Prompts, Texts, Tile
from svibjax.tasks.questions import Question
from svibjax.tasks.vsr.prompts import earlier
from svibjax.tasks.vsr.prompts.evidence import evidence, names_of
from svibjax.tasks.vsr.prompts.rationales import rationale
from svibjax.tasks.vsr.records import MARK, Captions
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS
from svibjax.tasks.vsr.vocabulary.wordings import REQUESTS

_REAL_DISTANCES = " Distances are the real ones in the scene."


def pair_id(task: CaptionTask, index: int) -> str:
    return f"{task.options['split']}-pair-{index // 2:08d}"


def _text(task: CaptionTask, example: Captions) -> str:
    (caption,) = task.captions(example)
    if "cue" not in example:
        return f'{REQUESTS[0]} "{caption}"{earlier.note(task, example)}'
    return f'{REQUESTS[example.wording]} "{caption}"{_REAL_DISTANCES * bool(example.categories[MARK] >= 0)}'


def question(task: CaptionTask, index: int, record: Captions) -> Question:
    asked = f"{task.options['split']}-{index:08d}", _text(task, record), (), int(record.label)
    if "cue" not in record:
        return Question(*asked, earlier.rationale(task, record), pair_id(task, index))
    names = names_of(task.catalogue, record)
    return Question(*asked, rationale(names, record), pair_id(task, index), evidence(task, names, record))


def pictures(task: CaptionTask, example: Captions) -> list[np.ndarray]:
    return [np.asarray(example.image)]


def texts(task: CaptionTask, example: Captions) -> Texts:
    caption, relation = task.captions(example)[0], RELATIONS[example.relation]
    return {"caption": caption, "relation": relation, "prompt": Question("", _text(task, example), (), 0).prompt()}


def tiles(task: CaptionTask, example: Captions) -> list[Tile]:
    text = f"{'TRUE' if example.label else 'FALSE'}: {task.captions(example)[0]}"
    return [Tile(text, np.asarray(example.image)[None])]


PROMPTS = Prompts(texts, tiles)
