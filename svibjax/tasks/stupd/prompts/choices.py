"""Put an example as a multiple-choice question, in which exactly one option is true."""

import numpy as np

from svibjax.core.keys import permutation
from svibjax.tasks.catalogue_scenes.wording import seen_offset
from svibjax.tasks.questions import Question
from svibjax.tasks.stupd.labels.intervals import FRAMES_PER_PICTURE, WINDOW, picture_spans
from svibjax.tasks.stupd.prompts import version_1, version_2
from svibjax.tasks.stupd.prompts.playback import check_rendered, keeps_order, playback
from svibjax.tasks.stupd.prompts.wording import (
    FOIL,
    IN_A_LOOP,
    IN_ORDER,
    SPATIAL_WORDINGS,
    TEMPORAL_WORDINGS,
    Wording,
    wording_of,
)
from svibjax.tasks.stupd.records import Clips, relation_of, streams_of
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import SUBJECT


def _spatial_rationale(record: Clips, names: dict[str, str], frames: np.ndarray) -> str:
    """Explain a spatial answer by the counts of the objects, or their offsets in the first, middle and last `frames`.

    `names` has the two nouns.
    """
    ends = record.positions[frames[[0, len(frames) // 2, -1]]] / record.sizes[0].max()
    lead, rotation = f"In lengths of the {names['subject']},", record.camera_rotation[0]
    own, others = np.count_nonzero(record.roles == SUBJECT), np.count_nonzero(record.roles > SUBJECT)
    if own > 1 or others > 1:
        spread = np.ptp(ends[0, record.roles == SUBJECT], axis=0).max() + 1
        counted = f"{own} of the {names['subject']}" + f" and {others} of the {names['object']}" * bool(others)
        return f"There are {counted}." + f" {lead} its copies spread over {spread:.1f}." * bool(own > 1)
    if not others:
        return f"{lead} it ends {seen_offset(ends[-1, 0] - ends[0, 0], rotation)}."
    first, middle, last = (seen_offset(frame[0] - frame[1], rotation) for frame in ends)
    moved = f"The {names['object']} moves {np.linalg.norm(ends[-1, 1] - ends[0, 1]):.1f}."
    lead += f" from the centre of the {names['object']},"
    return (
        f"{lead} it starts {first}; midway it is {middle}; it ends {last}. {moved}"
        if record.dynamic
        else f"{lead} it is {first}."
    )


def _temporal_rationale(record: Clips) -> str:
    """Explain a temporal answer by the pictures in which each stream shows."""
    spans = zip(streams_of(record), picture_spans(record.intervals) + 1, strict=False)
    return f"The panels show {', and '.join(f'{name} in pictures {first} to {last}' for name, (first, last) in spans)}."


def worded(task: StupdTask, index: int, record: Clips) -> Wording:
    """A question's text, and its options in the order of their letters.

    That order depends only on the split, the seed and the index.
    """

    def shuffled(names: list[str]) -> list[str]:
        order = permutation(len(names), "options", task.options["split"], task.options["seed"], index)
        return [names[each] for each in order]

    if task.version == 1:
        text, options = version_1.wording(record, shuffled)
    else:
        spatial = version_2.SPATIAL_WORDINGS if task.version == 2 else SPATIAL_WORDINGS
        wordings = TEMPORAL_WORDINGS if "intervals" in record else spatial
        text, options = wording_of(relation_of(record), wordings, task.options["relations"])
    return Wording(text, {name: options[name] for name in shuffled(list(options))})


def question(task: StupdTask, index: int, record: Clips) -> Question:
    """The question on one example."""
    name, right = f"{task.options['split']}-{index:08d}", relation_of(record)
    text, options = worded(task, index, record)
    if "intervals" in record:
        return Question(name, text, tuple(options.values()), list(options).index(right), _temporal_rationale(record))
    nouns = {side: task.catalogue.categories[record[side]].noun for side in ("subject", "object")}
    frames, is_foil, loop_start = np.arange(len(record.positions)), False, None
    if record.dynamic and not keeps_order(task):
        frames, is_foil, loop_start = playback(task, record, task.options["frames"])
    rationale = _spatial_rationale(record, nouns, frames)
    if loop_start is not None:
        text, rationale = f"{IN_A_LOOP} {text}", f"The clip starts at picture {loop_start + 1}. {rationale}"
    elif record.dynamic:
        text = f"{IN_ORDER} {text}"
    offered = tuple(option.format(**nouns) for option in options.values())
    return Question(name, text.format(**nouns), offered, list(options).index(FOIL if is_foil else right), rationale)


def _panel(stream: Clips, picture: int) -> np.ndarray:
    """A stream's panel in the picture with this number: its latest frame within the picture's time, or black.

    Each picture of a temporal question stands for ten frames, and shows the three streams side by side as panels.
    """
    start, end = stream.intervals.tolist()
    latest = min((picture + 1) * FRAMES_PER_PICTURE, end) - 1
    if latest < max(start, picture * FRAMES_PER_PICTURE):
        return np.zeros_like(stream.images[0])
    return np.asarray(stream.images[np.searchsorted(stream.frame_numbers, latest - start, "right") - 1])


def pictures(task: StupdTask, example: Clips) -> list[np.ndarray]:
    """The images that go with a question: a still, up to eight frames of a clip, or 15 pictures of three panels."""
    if "intervals" in example:
        streams = [
            Clips({name: example[name][row] for name in ("intervals", "images", "frame_numbers")}) for row in range(3)
        ]
        places = range(WINDOW // FRAMES_PER_PICTURE)
        return [np.hstack([_panel(stream, picture) for stream in streams]) for picture in places]
    if not example.dynamic:
        return [np.asarray(example.images[0])]
    check_rendered(task, rendered := np.asarray(example.frame_numbers))
    return list(example.images[np.searchsorted(rendered, playback(task, example, rendered).shown)])
