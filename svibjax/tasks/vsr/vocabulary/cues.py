"""The ways in which a caption says which of a picture's two couples it is about.

A *landmark* is a further object that a caption names for this purpose alone. It is an *observer*, which has a left and
a right of its own, or a *mark*, from which distances are compared.
"""

import enum


class Cue(enum.IntEnum):
    """What tells the subject apart. With all but `NOUN`, the two couples have the same nouns."""

    NOUN = 0
    COLOR = 1
    PICTURE = 2  # its place in the picture
    SIDE = 3  # the side of an observer that it is on
    DISTANCE = 4  # its distance from a mark
    CHAIN = 5  # its distance from one of two like marks, which is told apart by the side of an observer


CUES = tuple(cue.name.lower() for cue in Cue)

_ON_SIDE = "on the {observer}'s own {side}"
SUBJECTS = {
    Cue.NOUN: "the {subject}",
    Cue.COLOR: "the {subject_color} {subject}",
    Cue.PICTURE: "the {subject} that is further {side} in the picture",
    Cue.SIDE: "the {subject} " + _ON_SIDE,
    Cue.DISTANCE: "the {subject} that is {comparison} the {mark}",
    Cue.CHAIN: "the {subject} that is nearer to the {mark} " + _ON_SIDE,
}
"""The phrase that names the subject, for each cue."""

SIDES, COMPARISONS = ("left", "right"), ("nearer to", "farther from")
"""The words for a picture's first couple and for its second. Rows 4k and 4k + 1 name the first."""

OBJECTS = ("the {object}", "the {object_color} {object}", "the {object} {closest} to {pronoun}")
"""The phrases that name the object: if its noun is enough, if it has a named colour, and otherwise."""


def closest(predicate: str) -> str:
    """The word for "closest" after a predicate, which must not echo it."""
    return "nearest" if "close" in predicate else "closest"


def pronoun(noun: str) -> str:
    return "them" if noun == "person" else "it"
