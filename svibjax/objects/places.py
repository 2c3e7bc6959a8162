"""The places that scenes are set in, such as a kitchen or a street, as `data/places.toml` describes them."""

import functools
from typing import NamedTuple

import numpy as np

from svibjax.objects.backgrounds import background_names
from svibjax.objects.catalogue import NATURAL, read_data
from svibjax.objects.paints import linear

DOCUMENT = read_data("places")
PLACES = tuple(DOCUMENT["places"])
"""The names of the places."""
_KINDS = np.array([table["kind"] for table in DOCUMENT["places"].values()])
IS_TABLETOP, IS_STREET = _KINDS == "tabletop", _KINDS == "street"
IS_INDOORS = IS_TABLETOP | (_KINDS == "room")
HAS_RUG = np.array([table.get("rug", False) for table in DOCUMENT["places"].values()])
_FLOOR_ROWS = 12  # the length of every place's list of floors divides this


class Layouts(NamedTuple):
    """How each of P places is laid out round the space that a scene's own objects take up.

    Attributes:
        floors: [P, rows]: the natural look's backgrounds to draw from.
        margin: [P, 2]: the least and greatest distance in metres from that space to the edge of the table, rug or road.
        surround: [P, 2]: the least and greatest distance from that edge to the walls, or to the outer trees and houses.
    """

    floors: np.ndarray
    margin: np.ndarray
    surround: np.ndarray


@functools.cache
def layouts() -> Layouts:
    tables, names = DOCUMENT["places"].values(), background_names(NATURAL)
    floors = [np.resize([*map(names.index, table["floors"])], _FLOOR_ROWS) for table in tables]
    lengths = (np.array([table[key] for table in tables], np.float32) / 100 for key in ("margin", "surround"))
    return Layouts(np.array(floors, np.int32), *lengths)


def wall_colors() -> np.ndarray:
    """[N, 3]: the colours that a room's walls may have, in linear RGB."""
    return np.array([*map(linear, DOCUMENT["walls"])], np.float32)


def flat_backgrounds() -> np.ndarray:
    """For each background of the natural look, the index of the flat look's background that stands in for it."""
    return np.array([background_names().index(DOCUMENT["flat"][name]) for name in background_names(NATURAL)], np.int32)
