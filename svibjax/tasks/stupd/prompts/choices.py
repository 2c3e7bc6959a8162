"""Put an example as a multiple-choice question, in which exactly one option is true."""

import numpy as np

from svibjax.core.keys import host_integers, permutation
from svibjax.tasks.questions import Evidence, Fact, Question
from svibjax.tasks.stupd.labels.intervals import FRAMES_PER_PICTURE, WINDOW, picture_spans
from svibjax.tasks.stupd.prompts import version_1, version_2
from svibjax.tasks.stupd.prompts.evidence import evidence, names_of
from svibjax.tasks.stupd.prompts.playback import Playback, check_rendered, keeps_order, playback
from svibjax.tasks.stupd.prompts.rationales import rationale
from svibjax.tasks.stupd.prompts.wording import (
    FOIL,
    IN_A_LOOP,
    IN_ORDER,
    PHRASINGS,
    SPATIAL_PHRASINGS,
    TEMPORAL_PHRASINGS,
    Wording,
    wording_of,
)
from svibjax.tasks.stupd.records import Clips, relation_of, streams_of
from svibjax.tasks.stupd.task import StupdTask


def _temporal_rationale(record: Clips) -> str:
    """Explain a temporal answer by the pictures in which each stream shows."""
    spans = zip(streams_of(record), picture_spans(record.intervals) + 1, strict=False)
    return f"The panels show {', and '.join(f'{name} in pictures {first} to {last}' for name, (first, last) in spans)}."


def _phrasing(task: StupdTask, index: int) -> int:
    """Which phrasing a question has. Earlier versions have only the first, and only the split "test" has the last."""
    split = task.options["split"]
    count = 1 if keeps_order(task) else PHRASINGS - (split != "test")
    return int(host_integers(count, (1,), "phrasing", split, task.options["seed"], index)[0])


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
        phrasing = _phrasing(task, index)
        spatial = version_2.SPATIAL_WORDINGS if task.version == 2 else SPATIAL_PHRASINGS[phrasing]
        wordings = TEMPORAL_PHRASINGS[phrasing] if "intervals" in record else spatial
        text, options = wording_of(relation_of(record), wordings, task.options["relations"])
    return Wording(text, {name: options[name] for name in shuffled(list(options))})


def question(task: StupdTask, index: int, record: Clips) -> Question:
    """The question on one example."""
    name, right = f"{task.options['split']}-{index:08d}", relation_of(record)
    text, options = worded(task, index, record)
    if "intervals" in record:
        others = " and ".join(list(streams_of(record))[1:])
        found = Evidence((), tuple(Fact("A", each, others, each == right) for each in options))
        answer, reason = list(options).index(right), _temporal_rationale(record)
        return Question(name, text, tuple(options.values()), answer, reason, evidence=found)
    names = names_of(task, record, _phrasing(task, index))
    played = playback(task, record, task.options["frames"]) if record.dynamic else Playback(np.zeros(1, int))
    order = "" if not record.dynamic else IN_ORDER if played.loop_start is None else IN_A_LOOP
    text = " ".join(filter(None, [order, names.introduction, text.format(**names.nouns)]))
    right, offered = FOIL if played.is_foil else right, tuple(each.format(**names.nouns) for each in options.values())
    if keeps_order(task):
        return Question(name, text, offered, list(options).index(right), version_2.rationale(record, names.nouns))
    start = "" if played.loop_start is None else f"The clip starts at picture {played.loop_start + 1}. "
    reason = start + rationale(record, names.nouns, played.frames)
    found = evidence(task, record, names, played.shown, {each: each == right for each in options if each != FOIL})
    return Question(name, text, offered, list(options).index(right), reason, evidence=found)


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
