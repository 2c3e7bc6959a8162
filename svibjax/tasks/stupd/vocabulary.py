"""The 30 spatial senses, as rows over a few arrangements."""

import enum
from typing import NamedTuple

import numpy as np

from svibjax.objects.catalogue import Catalogue

CATALOGUE = Catalogue()
FRAMES = 30
SLOTS = 10  # the subject, the object, and up to eight more of either
ROLES = ("nobody", "subject", "object")
NOBODY, SUBJECT, OBJECT = range(len(ROLES))


class Partner(enum.IntEnum):
    """What the object is to the subject. Senses with the same partner share their pairs of categories."""

    NONE = 0
    PEER = 1
    SUPPORT = 2
    CONTAINER = 3
    TRACK = 4
    TUNNEL = 5


class Sense(NamedTuple):
    """How a relation is arranged.

    Attributes:
        arrangement: A function of `stills` or of `clips`.
        dynamic: Whether it is a clip.
        lifted: "subject", "object" or "both", if they leave their place, which nothing grounded does.
        bearing: Where the subject stands from the object, in degrees from the camera's right to its far side.
        swapped: The object takes the part that the arrangement gives to the subject.
        backwards: The clip runs in reverse.
    """

    arrangement: str
    partner: Partner
    dynamic: bool = False
    lifted: str = ""
    bearing: float = 0.0
    swapped: bool = False
    backwards: bool = False


def _clip(arrangement: str, partner: Partner, lifted: str = "subject", backwards: bool = False) -> Sense:
    return Sense(arrangement, partner, dynamic=True, lifted=lifted, backwards=backwards)


SENSES = {
    "above": Sense("stack", Partner.PEER, lifted="subject"),
    "against": _clip("meet", Partner.PEER, "both"),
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
    "into_crash": _clip("crash", Partner.PEER),
    "off": _clip("land", Partner.SUPPORT, backwards=True),
    "on": Sense("rest", Partner.SUPPORT, lifted="subject"),
    "onto": _clip("land", Partner.SUPPORT),
    "out_of": _clip("land", Partner.CONTAINER, backwards=True),
    "outside": Sense("stand", Partner.CONTAINER, lifted="subject"),
    "over": _clip("leap", Partner.PEER),
    "through": _clip("go_through", Partner.TUNNEL),
    "towards": _clip("approach", Partner.PEER),
    "up": _clip("toss", Partner.NONE),
    "with": _clip("escort", Partner.PEER, "both"),
}
SPATIAL = tuple(SENSES)
STATIC = tuple(name for name, sense in SENSES.items() if not sense.dynamic)
DYNAMIC = tuple(name for name, sense in SENSES.items() if sense.dynamic)


def column(field: str) -> np.ndarray:
    """One numeric field of all senses, by class index."""
    values = np.array([getattr(sense, field) for sense in SENSES.values()])
    return values.astype({"f": np.float32, "i": np.int32, "b": bool}[values.dtype.kind])
