"""Decide which nouns can play the parts of a sense in real life, and in which places.

Only what can fly is put in the air, only what can move by itself moves, and each thing is seen where it belongs. The
rules are the same for all the senses that one question offers, so neither the nouns nor the place tell them apart.
"""

import functools
from typing import NamedTuple

import numpy as np

from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import IS_INDOORS, IS_TABLETOP, facts
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, SENSES, SPATIAL, Partner

_BULKY = 0.95  # furniture that is longer than this, in metres, does not come in groups
# The greatest length, in metres, of two peers on a table and in a room: in a still, and then in a clip.
_ON_TABLES, _IN_ROOMS = (0.45, 0.0), (np.inf, _BULKY)
_LEAST_TRAVELLER = 1.5  # the least length, in metres, of what takes a track or a tunnel
_LEAST_LANDMARK_COLORS = 3
_TOO_THIN = ("kite",)  # in a small picture, the ground shows through its sail
_ONE_A_ROOM = ("bed", "bookshelf", "fridge", "stove")


class Cast(NamedTuple):
    """Where each of C categories may play a part in one sense. P counts the `PLACES`.

    Attributes:
        subjects: [C, P]: whether it may be the subject in a place.
        objects: [C + 1, P]: whether it may be the object. The last row stands for no object.
    """

    subjects: np.ndarray
    objects: np.ndarray


def in_supercategory(catalogue: Catalogue, *names: str) -> np.ndarray:
    """[C]: whether each category has one of these supercategories."""
    return np.isin([category.supercategory for category in catalogue.categories], names)


def _is_bulky(catalogue: Catalogue) -> np.ndarray:
    return in_supercategory(catalogue, "furniture") & (facts(catalogue).length > _BULKY)


def most_copies(catalogue: Catalogue) -> np.ndarray:
    """[C + 1]: how many look-alikes of each category a place can plausibly have, counting the object itself.

    The last row stands for no object.
    """
    copies = np.select([np.isin(catalogue.names, _ONE_A_ROOM), _is_bulky(catalogue)], [1, 2], 3)
    return np.append(copies, 3).astype(np.int32)


@functools.cache
def cast_of(catalogue: Catalogue, relation: str, is_everyday: bool = False) -> Cast:
    """The nouns and the places of a sense. In the everyday `above` and `below`, the upper object need not fly."""
    sense, known = SENSES[relation], facts(catalogue)
    roles = np.array([category.role for category in catalogue.categories])
    is_earthly = ~in_supercategory(catalogue, "flyer")  # a balloon or a butterfly does not stand or slide about
    movable, upright = roles == "solid", np.isin(roles, ("solid", "grounded")) & is_earthly
    subjects = movable & is_earthly if sense.lifted in ("subject", "both") else upright
    objects = movable & is_earthly if sense.lifted in ("object", "both") else upright
    if sense.partner not in (Partner.PEER, Partner.SUPPORT):
        objects = roles == sense.partner.name.lower()

    if sense.is_airborne and (sense.dynamic or not is_everyday):
        subjects = movable & known.flies & ~np.isin(catalogue.names, _TOO_THIN)
        objects = objects if sense.dynamic else subjects
    elif sense.dynamic:
        subjects, objects = subjects & known.moves, objects & (known.moves | (sense.lifted != "both"))
    if sense.is_group:
        subjects, objects = subjects & ~_is_bulky(catalogue), objects & ~_is_bulky(catalogue)

    # What may be on or in the object may also stand next to it.
    places = known.belongs if sense.partner in (Partner.SUPPORT, Partner.CONTAINER) else known.on_ground
    partners = {SENSES[name].partner for name in CHOICE_SET_OF[relation]}
    for route in partners & {Partner.TRACK, Partner.TUNNEL}:
        places = places & known.on_ground[roles == route.name.lower()].any(axis=0)
        subjects = subjects & ~known.flies & ((known.length > _LEAST_TRAVELLER) | (not sense.dynamic))
    grounds = known.on_ground
    if sense.partner == Partner.PEER:
        limits = np.select([IS_TABLETOP, IS_INDOORS], [_ON_TABLES[sense.dynamic], _IN_ROOMS[sense.dynamic]], np.inf)
        places = grounds = grounds & (known.length[:, None] <= limits)
    absent = np.full((1, places.shape[1]), sense.partner == Partner.NONE)
    return Cast(places & subjects[:, None], np.vstack([grounds & objects[:, None], absent]))


@functools.cache
def all_casts(catalogue: Catalogue, is_everyday: bool) -> Cast:
    """The casts of all 30 senses, along a leading axis."""
    return Cast(*map(np.stack, zip(*(cast_of(catalogue, name, is_everyday) for name in SPATIAL), strict=True)))


def go_together(catalogue: Catalogue, relation: str) -> np.ndarray:
    """[C, C], by subject and object: whether the two cannot be taken for each other, and suit each other in a sense."""
    sense, known = SENSES[relation], facts(catalogue)
    if sense.dynamic or sense.partner not in (Partner.SUPPORT, Partner.CONTAINER):
        return ~known.alike
    if sense.partner == Partner.CONTAINER:
        return known.fits_in & ~known.alike
    is_alive = in_supercategory(catalogue, "person") & (sense.arrangement == "lean")
    return known.stands_on & ~is_alive[:, None]


@functools.cache
def flying_variants(catalogue: Catalogue) -> np.ndarray:
    """[V]: the variant that stands for each variant in the air, such as a bird with its wings out."""
    airborne, rows = facts(catalogue).airborne, np.arange(len(catalogue.variant_names), dtype=np.int32)
    for own in (category.variants for category in catalogue.categories):
        rows[own] = np.resize(rows[own][airborne[own]], len(own)) if airborne[own].any() else rows[own]
    return rows


@functools.cache
def track_variants(catalogue: Catalogue) -> np.ndarray:
    """[C]: the variant of the track that each category needs, such as rails for a train, or −1 if any will do."""
    road, rails = (catalogue.variant_names.index(f"track/{name}") for name in ("road", "railway"))
    is_driven = in_supercategory(catalogue, "vehicles")
    return np.select([np.isin(catalogue.names, "train"), is_driven], [rails, road], -1).astype(np.int32)


def can_be_landmark(catalogue: Catalogue) -> np.ndarray:
    """[C]: whether a category has enough named colours for each pair of look-alikes to get a landmark of its own."""
    return facts(catalogue).colors.sum(axis=1) >= _LEAST_LANDMARK_COLORS
