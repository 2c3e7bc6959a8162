"""The texts and the options of the questions. Exactly one of a question's options is true of its pictures.

Each question has three *phrasings*. The last occurs only in the split "test".
"""

from typing import NamedTuple

from svibjax.tasks.stupd.labels.intervals import FRAMES_PER_PICTURE, WINDOW


class Wording(NamedTuple):
    """A question's text, and the option's text for each relation on offer. Both may hold {subject} and {object}."""

    text: str
    options: dict[str, str]


WHERE = "Seen from the camera, where is the {subject} in relation to the {object}?"
HOW = "How does the {subject} move in relation to the {object}?"
PHRASINGS = 3
IN_ORDER = "These pictures are frames of one clip, in order."
IN_A_LOOP = (
    "These pictures are frames of one clip that plays in a loop. They are in order, but begin anywhere in the loop, so "
    "they may jump once from the clip's end back to its start. Ignore that jump."
)
FOIL = "foil"  # among the names of the relations, stands for the option that is true of an altered clip


def _phrased(texts: tuple[str, str, str], **options: tuple[str, str, str] | str) -> tuple[Wording, ...]:
    """The three phrasings of one question. An option has one text for each phrasing, or one for all."""
    return tuple(
        Wording(text, {name: each if isinstance(each, str) else each[number] for name, each in options.items()})
        for number, text in enumerate(texts)
    )


_WHERE = (
    "Where is the {subject} in relation to the {object}?",
    "Where is the {subject}, compared with the {object}?",
    "Which of these describes the position of the {subject}, relative to the {object}?",
)
_HOW = (
    HOW,
    "What does the {subject} do, relative to the {object}?",
    "Compared with the {object}, which way does the {subject} go?",
)
_WHICH_PATH = ("Where does the {subject} go?", "Which path does the {subject} take?", "How does the {subject} travel?")


def _or_back(texts: tuple[str, str, str], relation: str, path: str) -> tuple[Wording, ...]:
    """The question whether the subject follows the `path` of a relation to its end, or turns back."""
    onwards = f"{path}, without turning back", f"it keeps going {path}", f"onwards {path}, in one direction throughout"
    back = (
        f"part of the way {path}, and then back the same way",
        f"it starts to go {path}, but turns back",
        f"halfway {path}, and then back to where it began",
    )
    return _phrased(texts, **{relation: onwards, FOIL: back})


_SPATIAL = (
    _phrased(
        _WHERE,
        above=("above it", "in the air above it", "higher up, over it"),
        below=("below it", "underneath it", "lower down, under it"),
    ),
    _phrased(
        (
            WHERE,
            "From the camera's point of view, where does the {subject} stand, compared with the {object}?",
            "As you see them, which best describes the position of the {subject}, relative to the {object}?",
        ),
        behind=("behind it", "mainly behind it", "more behind it than beside it"),
        in_front_of=("in front of it", "mainly in front of it", "more in front of it than beside it"),
        beside=("to its left or right", "mainly to one side of it", "more beside it than behind or in front"),
    ),
    _phrased(
        (
            "How are the objects arranged?",
            "Which of these does the picture show?",
            "Which description fits this scene?",
        ),
        between=(
            "one {subject} stands between just two {objects}",
            "the {subject} is between a pair of {objects}",
            "two {objects} flank the {subject}",
        ),
        among=(
            "one {subject} stands among many {objects}",
            "the {subject} is in the middle of many {objects}",
            "many {objects} surround the {subject}",
        ),
        around_static=(
            "many {subjects} stand around one {object}",
            "the {subjects} form a ring around the {object}",
            "many {subjects} surround the {object}",
        ),
    ),
    _phrased(
        _WHERE,
        on=("on top of it", "resting on it", "sitting on it, off the ground"),
        against_leaning=("leaning against it", "propped up against it", "tilted against its side"),
    ),
    _phrased(
        _WHERE,
        inside=("inside it", "in it", "within it"),
        outside=("outside it", "out of it, but nearby", "on the outside of it"),
    ),
    _phrased(
        ("How are the {subjects} laid out?", "Where are the {subjects}?", "How are the {subjects} distributed?"),
        along_position=("in a line along a track", "lined up along a track", "in a row that follows a track"),
        all_over=("scattered all over the scene", "all over the place", "spread out across the whole area"),
    ),
    _phrased(
        _HOW,
        towards=("towards it", "it moves towards it", "closer to it"),
        **{"from": ("away from it", "it moves away from it", "further from it")},
    ),
    _phrased(
        _HOW,
        **{"with": ("along with it, in the same direction", "it travels the same way", "the same way, keeping pace")},
        against=(
            "in the opposite direction, passing it",
            "it travels the opposite way",
            "the other way, going past it",
        ),
    ),
    _phrased(
        _HOW,
        onto=("onto it", "it lands on it", "down onto it"),
        off=("off it", "it takes off from it", "up and off it"),
    ),
    _phrased(
        _HOW,
        into=("into it", "it goes into it", "from outside to inside"),
        out_of=("out of it", "it comes out of it", "from inside to outside"),
    ),
    _phrased(
        (
            "Which way does the {subject} move?",
            "What does the {subject} do?",
            "In which direction is the {subject} flying?",
        ),
        up=("up", "it rises", "upwards"),
        down=("down", "it descends", "downwards"),
    ),
    _phrased(
        (
            "How do the {subject} and the {object} collide?",
            "The {subject} and the {object} crash. Which one is moving faster before they touch?",
            "What happens between the {subject} and the {object}?",
        ),
        into_crash=("the {subject} runs into the {object}", "the {subject}", "the {subject} crashes into the {object}"),
        foil=("the {object} runs into the {subject}", "the {object}", "the {object} crashes into the {subject}"),
    ),
    _or_back(_HOW, "by", "past it"),
    _or_back(_HOW, "around", "around it"),
    _or_back(_HOW, "over", "over it"),
    _or_back(_WHICH_PATH, "along", "along a track"),
    _or_back(_WHICH_PATH, "through", "through a tunnel"),
)
SPATIAL_PHRASINGS = tuple(zip(*_SPATIAL, strict=True))
"""For each phrasing, the wordings of all spatial questions."""

PANELS = (
    f"These {WINDOW // FRAMES_PER_PICTURE} pictures are evenly spaced in time. Each has three panels, which show the "
    "events A, B and C from left to right while they last, and are otherwise black."
)
TEMPORAL_WORDINGS = (
    Wording(
        f"{PANELS} When does A happen?",
        {"before": "before every other event", "after": "after every other event", "between": "between B and C"},
    ),
    Wording(
        f"{PANELS} There is no C here. When does A happen?",
        {
            "during": "during B, for only a part of it",
            "while": "exactly while B lasts: they start together and end together",
            "around": "around the time of B: a little earlier or later, but never at the same time",
        },
    ),
    Wording(
        f"{PANELS} There is no C here, and B is an instant, which one picture shows. When does A happen?",
        {
            "at": "it starts at B, and is over before the last picture",
            "since": "it goes on since B: from B to the last picture",
            "beyond": "it starts before B, and goes on beyond B",
            "by": "it is over by the time of B",
        },
    ),
)
_WHEN = (
    "When does A happen?",
    "At what time does the event A take place?",
    "Which of these describes the timing of A?",
)
TEMPORAL_PHRASINGS = tuple(
    tuple(Wording(text.replace(_WHEN[0], when), options) for text, options in TEMPORAL_WORDINGS) for when in _WHEN
)


def plural(noun: str) -> str:
    """The plural of an English noun, by the regular rules and the exceptions among the built-in objects."""
    if irregular := {"person": "people", "sheep": "sheep", "bookshelf": "bookshelves"}.get(noun):
        return irregular
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def wording_of(relation: str, wordings: tuple[Wording, ...], chosen: tuple[str, ...]) -> Wording:
    """The wording that has `relation` among its options.

    Only the options of the task's `chosen` relations are kept. If that would leave just one, all are kept.
    """
    text, options = next(wording for wording in wordings if relation in wording.options)
    drawn = {name: option for name, option in options.items() if name in chosen}
    return Wording(text, drawn if len(drawn) > 1 else options)
