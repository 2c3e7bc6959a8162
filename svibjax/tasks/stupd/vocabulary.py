"""The 30 spatial senses, and how the sampler stages each of them.

A *sense* is one meaning of a preposition: "against" has `against_leaning` and, for opposite motion, `against`. An
*arrangement* is a function that places the objects, and several senses may share one. A *track* is a strip, such as a
road, that the subject stands on or moves along.
"""

import enum
from typing import NamedTuple

import numpy as np

from svibjax.objects.catalogue import FLYERS, Catalogue

CATALOGUE = Catalogue(added=FLYERS)
FRAMES = 30  # in a spatial clip
SLOTS = 10  # the subject, the object, and up to eight more of either
ROLES = ("nobody", "subject", "object", "look-alike", "landmark")
NOBODY, SUBJECT, OBJECT, LOOK_ALIKE, LANDMARK = range(len(ROLES))


class Partner(enum.IntEnum):
    """The part that the object plays for the subject, which decides the pairs of categories that a sense can use."""

    NONE = 0
    PEER = 1  # another object of comparable size
    SUPPORT = 2  # something to stand on or lean against
    CONTAINER = 3
    TRACK = 4
    TUNNEL = 5


class Sense(NamedTuple):
    """How the sampler stages one sense.

    Attributes:
        arrangement: The name of a function in `sampler/stills.py` or `sampler/clips.py`.
        partner: The part that the object plays.
        dynamic: Whether the sense is shown by a clip, and not by a still.
        lifted: Which of the two must be movable: "subject", "object", "both" or "". A thing that is fixed to the
            ground, such as a tree, cannot play a part that must be movable.
        bearing: The subject's direction from the object, in degrees: 90 is away from the camera, −90 is towards it, and
            0 is to either side.
        swapped: Whether the subject and the object exchange places in the arrangement.
        backwards: Whether the clip runs in reverse.
        opposed: Whether the object alone runs its path in reverse.
    """

    arrangement: str
    partner: Partner
    dynamic: bool = False
    lifted: str = ""
    bearing: float = 0.0
    swapped: bool = False
    backwards: bool = False
    opposed: bool = False

    @property
    def is_airborne(self) -> bool:
        """Whether the sense has something in the air."""
        return self.arrangement in ("stack", "toss", "leap", "land")

    @property
    def is_group(self) -> bool:
        """Whether the sense needs several copies of the subject or of the object."""
        return self.arrangement in ("flank", "crowd", "encircle", "line_up", "scatter")

    @property
    def most_pairs(self) -> int:
        """How many pairs of the same nouns one picture has room for."""
        if self.is_group or self.partner in (Partner.TRACK, Partner.TUNNEL):
            return 1
        return 2 if self.arrangement in ("toss", "land", "leap", "orbit") else 3


def _clip(arrangement: str, partner: Partner, lifted: str = "subject", backwards: bool = False) -> Sense:
    return Sense(arrangement, partner, dynamic=True, lifted=lifted, backwards=backwards)


SENSES = {
    "above": Sense("stack", Partner.PEER, lifted="subject"),
    "against": Sense("travel", Partner.PEER, dynamic=True, lifted="both", opposed=True),
    "against_leaning": Sense("lean", Partner.SUPPORT, lifted="subject"),
    "all_over": Sense("scatter", Partner.NONE, lifted="subject"),
    "along": _clip("follow", Partner.TRACK),
    "along_position": Sense("line_up", Partner.TRACK, lifted="subject"),
    "among": Sense("crowd", Partner.PEER),
    "around": _clip("orbit", Partner.PEER),
    "around_static": Sense("encircle", Partner.PEER),
    "behind": Sense("stand", Partner.PEER, bearing=90),
    "below": Sense("stack", Partner.PEER, lifted="object", swapped=True),
    "beside": Sense("stand", Partner.PEER),
    "between": Sense("flank", Partner.PEER),
    "by": _clip("go_past", Partner.PEER),
    "down": _clip("toss", Partner.NONE, backwards=True),
    "from": _clip("approach", Partner.PEER, backwards=True),
    "in_front_of": Sense("stand", Partner.PEER, bearing=-90),
    "inside": Sense("rest", Partner.CONTAINER, lifted="subject"),
    "into": _clip("land", Partner.CONTAINER),
    "into_crash": _clip("crash", Partner.PEER, "both"),
    "off": _clip("land", Partner.SUPPORT, backwards=True),
    "on": Sense("rest", Partner.SUPPORT, lifted="subject"),
    "onto": _clip("land", Partner.SUPPORT),
    "out_of": _clip("land", Partner.CONTAINER, backwards=True),
    "outside": Sense("stand", Partner.CONTAINER, lifted="subject"),
    "over": _clip("leap", Partner.PEER),
    "through": _clip("go_through", Partner.TUNNEL),
    "towards": _clip("approach", Partner.PEER),
    "up": _clip("toss", Partner.NONE),
    "with": _clip("travel", Partner.PEER, "both"),
}
SPATIAL = tuple(SENSES)
STATIC = tuple(name for name, sense in SENSES.items() if not sense.dynamic)
DYNAMIC = tuple(name for name, sense in SENSES.items() if sense.dynamic)

CHOICE_SETS = {
    ("above", "below"): 0.07,
    ("behind", "in_front_of", "beside"): 0.07,
    ("between", "among", "around_static"): 0.06,
    ("on", "against_leaning"): 0.08,
    ("inside", "outside"): 0.08,
    ("along_position", "all_over"): 0.075,
    ("towards", "from"): 0.085,
    ("with", "against"): 0.09,
    ("onto", "off"): 0.12,
    ("into", "out_of"): 0.12,
    ("up", "down"): 0.08,
    ("into_crash",): 0.085,
    ("by",): 0.085,
    ("around",): 0.085,
    ("over",): 0.085,
    ("along",): 0.08,
    ("through",): 0.08,
}
"""Each key is a *choice set*: the mutually exclusive senses that one multiple-choice question offers.

The senses of a set use the same nouns and apparent sizes, so that neither gives the answer away. A sense that is alone
in its set is offered with a foil, which `prompts/playback.py` makes from its own clip. The value is the least apparent
size of the smaller object: the square root of the share of the image that it covers.
"""
CHOICE_SET_OF = {name: senses for senses in CHOICE_SETS for name in senses}
NAMED_PARTNERS = (Partner.PEER, Partner.SUPPORT, Partner.CONTAINER)
"""The kinds of object that a question names. Naming a track or a tunnel would give the answer away."""


def column(field: str) -> np.ndarray:
    """[30]: one numeric field or property of `Sense` for every sense, in the order of `SPATIAL`."""
    values = np.array([getattr(sense, field) for sense in SENSES.values()])
    return values.astype({"f": np.float32, "i": np.int32, "b": bool}[values.dtype.kind])
