"""The texts and the options of the questions. Exactly one of a question's options is true of its pictures."""

from typing import NamedTuple

from svibjax.tasks.stupd.labels.intervals import FRAMES_PER_PICTURE, WINDOW


class Wording(NamedTuple):
    """A question's text, and the option's text for each relation on offer. Both may hold {subject} and {object}."""

    text: str
    options: dict[str, str]


WHERE = "Seen from the camera, where is the {subject} in relation to the {object}?"
HOW = "How does the {subject} move in relation to the {object}?"
_WHICH_PATH = "Where does the {subject} go?"
IN_ORDER = "These pictures are frames of one clip, in order."
IN_A_LOOP = (
    "These pictures are frames of one clip that plays in a loop. They are in order, but begin anywhere in the loop, so "
    "they may jump once from the clip's end back to its start. Ignore that jump."
)
FOIL = "foil"  # among the names of the relations, stands for the option that is true of an altered clip


def _or_back(text: str, relation: str, path: str) -> Wording:
    """The wording that asks whether the subject follows the `path` of a relation to its end, or turns back."""
    return Wording(
        text, {relation: f"{path}, without turning back", FOIL: f"part of the way {path}, and then back the same way"}
    )


SPATIAL_WORDINGS = (
    Wording(
        WHERE,
        {
            "above": "above it",
            "below": "below it",
            "behind": "on the ground behind it",
            "in_front_of": "on the ground in front of it",
            "beside": "on the ground to its left or right",
        },
    ),
    Wording(
        "There are several copies of either the {subject} or the {object}. Where is the {subject}?",
        {
            "between": "between two copies of the other object",
            "among": "among five or more copies of the other object",
            "around_static": "in a ring of its own copies, around the other object",
        },
    ),
    Wording(WHERE, {"on": "standing or lying on it", "against_leaning": "on the ground, leaning against it"}),
    Wording(WHERE, {"inside": "inside it", "outside": "outside it"}),
    Wording(
        "How are the copies of the {subject} laid out?",
        {"along_position": "in a line along a track", "all_over": "scattered all over the scene"},
    ),
    Wording(HOW, {"towards": "towards it", "from": "away from it"}),
    Wording(HOW, {"with": "along with it, in the same direction", "against": "in the opposite direction, passing it"}),
    Wording(HOW, {"onto": "onto it", "off": "off it"}),
    Wording(HOW, {"into": "into it", "out_of": "out of it"}),
    Wording("Which way does the {subject} move?", {"up": "up", "down": "down"}),
    Wording(
        "How do the {subject} and the {object} collide?",
        {"into_crash": "the {subject} runs into the {object}", FOIL: "the {object} runs into the {subject}"},
    ),
    _or_back(HOW, "by", "past it"),
    _or_back(HOW, "around", "around it"),
    _or_back(HOW, "over", "over it"),
    _or_back(_WHICH_PATH, "along", "along a track"),
    _or_back(_WHICH_PATH, "through", "through a tunnel"),
)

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


def wording_of(relation: str, wordings: tuple[Wording, ...], chosen: tuple[str, ...]) -> Wording:
    """The wording that has `relation` among its options.

    Only the options of the task's `chosen` relations are kept. If that would leave just one, all are kept.
    """
    text, options = next(wording for wording in wordings if relation in wording.options)
    drawn = {name: option for name, option in options.items() if name in chosen}
    return Wording(text, drawn if len(drawn) > 1 else options)
