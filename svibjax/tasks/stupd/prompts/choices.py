"""An example as a multiple-choice question, of whose options exactly one holds."""

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import permutation
from svibjax.tasks.questions import Question
from svibjax.tasks.scenery.wording import seen_offset
from svibjax.tasks.stupd.labels.intervals import TEMPORAL, TOLERANCE, WINDOW
from svibjax.tasks.stupd.records import STREAMS, Clips, streams_of
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import FRAMES, SPATIAL, SUBJECT

_WHERE = "Seen from the camera, where is the {subject} in relation to the {object}?"
_HOW = "How does the {subject} move in relation to the {object}?"
# The senses of a set exclude each other, and are always offered together, so the options do not tell the answer.
_SETS: tuple[tuple[str, dict[str, str]], ...] = (
    (
        _WHERE,
        {
            "above": "above it",
            "below": "below it",
            "behind": "behind it",
            "in_front_of": "in front of it",
            "beside": "beside it",
        },
    ),
    (
        "How do the {subject} and the {object} stand? There may be several of either.",
        {
            "between": "one {subject} between two of the others",
            "among": "one {subject} among many of the others",
            "around_static": "many of them around one {object}",
        },
    ),
    (_WHERE, {"on": "on it", "against_leaning": "leaning against it"}),
    (_WHERE, {"inside": "inside it", "outside": "outside it"}),
    (
        "How are the copies of the {subject} laid out?",
        {"along_position": "along a track", "all_over": "all over the scene"},
    ),
    (
        _HOW,
        {
            "towards": "towards it",
            "from": "away from it",
            "by": "straight past it",
            "around": "in a circle around it",
            "over": "in a leap over it",
            "with": "together with it",
        },
    ),
    (_HOW, {"against": "both move and meet", "into_crash": "it crashes into the resting {object}"}),
    (_HOW, {"onto": "onto it", "off": "off it"}),
    (_HOW, {"into": "into it", "out_of": "out of it"}),
    ("Which way does the {subject} move?", {"up": "up", "down": "down"}),
    ("Where does the {subject} go?", {"along": "along a track", "through": "through a tunnel"}),
)
_SET_OF = {sense: entry for entry in _SETS for sense in entry[1]}
_CLIP_PICTURES = 8

_SPAN = 10  # frames of the window that one picture stands for
_TEMPORAL_TEXT = (
    f"These {WINDOW // _SPAN} pictures are evenly spaced in time. Each has three panels, which show the events A, B "
    "and C from left to right while they last, and are otherwise black. When does A happen?"
)
_WHEN = {
    "after": "after B",
    "around": "around the time of B but not at once",
    "at": "it starts at the instant of B",
    "before": "before B",
    "between": "between B and C",
    "beyond": "from before the instant of B until beyond it",
    "by": "it is over by the instant of B",
    "during": "during B",
    "since": "since the instant of B and to the very end",
    "while": "exactly while B lasts",
}
_MOST_OPTIONS = 4


def _shuffled(task: StupdTask, index: int, names: list[str]) -> list[str]:
    return [
        names[each] for each in permutation(len(names), "options", task.options["split"], task.options["seed"], index)
    ]


def _spatial_rationale(record: Clips, names: dict[str, str]) -> str:
    ends = record.positions[[0, len(record.positions) // 2, -1]] / record.sizes[0].max()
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


def _spatial(task: StupdTask, index: int, record: Clips) -> tuple[str, dict[str, str], str, str]:
    sense = SPATIAL[record.relation]
    names = {side: task.catalogue.categories[record[side]].noun for side in ("subject", "object")}
    text, phrases = _SET_OF[sense]
    opening = "These pictures are frames of one clip, in order. " * bool(record.dynamic)
    options = {name: phrases[name].format(**names) for name in _shuffled(task, index, list(phrases))}
    return opening + text.format(**names), options, sense, _spatial_rationale(record, names)


def _spans(record: Clips) -> np.ndarray:
    """[3, 2]: the first and the last picture in which each stream shows."""
    return (np.asarray(record.intervals) - [0, 1]) // _SPAN


def _temporal(task: StupdTask, index: int, record: Clips) -> tuple[str, dict[str, str], str, str]:
    """The wrong options are wrong even as coarsely as the pictures show time."""
    (a0, a1), (b0, b1), _ = spans = _spans(record)
    count = len(streams_of(record))
    may_seem = {
        "after": a0 >= b1,
        "around": max(b0 - a1, a0 - b1) <= TOLERANCE // _SPAN + 1,
        "at": a0 == b0,
        "before": a1 <= b0,
        "between": count == 3,
        "beyond": a0 <= b0 and b1 <= a1,
        "by": a1 <= b0,
        "during": b0 <= a0 and a1 <= b1,
        "since": a0 == b0 and a1 >= WINDOW // _SPAN - 1,
        "while": a0 == b0 and a1 == b1,
    }
    label = TEMPORAL[record.drawn_for]
    wrong = _shuffled(task, index, [name for name in TEMPORAL if not may_seem[name] and name != label])
    options = {name: _WHEN[name] for name in _shuffled(task, index, sorted([label, *wrong[: _MOST_OPTIONS - 1]]))}
    shown = [
        f"{name} in pictures {first + 1} to {last + 1}"
        for name, (first, last) in zip(STREAMS[:count], spans, strict=False)
    ]
    return _TEMPORAL_TEXT, options, label, f"The panels show {', and '.join(shown)}."


def question(task: StupdTask, index: int, record: Clips) -> Question:
    text, options, right, rationale = (_temporal if "intervals" in record else _spatial)(task, index, record)
    name = f"{task.options['split']}-{index:08d}"
    return Question(name, text, tuple(options.values()), list(options).index(right), rationale)


def _panel(stream: Clips, picture: int) -> np.ndarray:
    """The latest frame that falls to this picture, or black."""
    start, end = stream.intervals.tolist()
    latest = min((picture + 1) * _SPAN, end) - 1
    if latest < max(start, picture * _SPAN):
        return np.zeros_like(stream.images[0])
    return np.asarray(stream.images[np.searchsorted(stream.frame_numbers, latest - start, "right") - 1])


def pictures(task: StupdTask, example: Clips) -> list[np.ndarray]:
    if "intervals" in example:
        streams = [
            Clips({name: example[name][row] for name in ("intervals", "images", "frame_numbers")}) for row in range(3)
        ]
        return [np.hstack([_panel(stream, picture) for stream in streams]) for picture in range(WINDOW // _SPAN)]
    numbers = example.frame_numbers
    if not example.dynamic:
        return [np.asarray(example.images[0])]
    if len(numbers) < 3 or numbers[0] > 0 or numbers[-1] < FRAMES - 1:
        raise SvibjaxError(
            f"A question on a clip needs its frames 0 and {FRAMES - 1}, and one between; add them to --frames."
        )
    return list(example.images[np.unique(np.linspace(0, len(numbers) - 1, _CLIP_PICTURES).round().astype(int))])
