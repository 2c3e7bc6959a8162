"""Which objects share a clip: two actors and three props that are of like size, and a place where they all belong."""

import functools
from typing import NamedTuple

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import host_integers
from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import IS_INDOORS, IS_TABLETOP, PLACES, facts
from svibjax.objects.modelling import Box
from svibjax.tasks.catalogue_scenes.visibility import outline_area
from svibjax.tasks.motion.vocabulary import EASY

PROPS = 3
CASTS = 4_096  # how many casts there are on the ground, and how many in the air

# Actors move by themselves, and are bulky from every side, so that none thins to a sliver as the view changes.
_ACTORS = ("ball", "bear", "car", "cat", "cow", "dog", "elephant", "person", "rabbit", "sheep", "truck", "turtle")
_FLYERS = ("balloon", "bird", "drone", "helicopter")
_MOST_ACTOR_REACH, _MOST_PROP_REACH = 1.9, 2.6  # an object's radius over its side
_MOST_ACTOR_RATIO, _MOST_PROP_RATIO = 1.4, 2.0  # of an object's side to the lead's, or its inverse
_LARGEST_INDOORS = 0.42  # metres; an actor with a longer side is filmed from further away than a room allows
_GRASSY = ("farm", "park", "wild")  # nothing flies here, since a small shadow is lost in the grass
_ANYWHERE = ("yard",)  # the place of a user's object that belongs in no other


class Dimensions(NamedTuple):
    """The measurements of variants at their true size, in metres.

    Attributes:
        side: The square root of the area of the smallest silhouette, as seen from 15° to 45° above.
        radius: Half the diagonal of the bounding box.
        footprint: Half the diagonal of that box's base.
        rest: The height of the centre when the object stands on the ground.
    """

    side: Tensor
    radius: Tensor
    footprint: Tensor
    rest: Tensor


@functools.cache
def all_dimensions(catalogue: Catalogue) -> Dimensions:
    """The dimensions of every variant in a catalogue."""
    shapes, half = catalogue.shapes, facts(catalogue).size / 2
    around, above = np.radians(np.mgrid[0:180:22.5, 15:46:15]).reshape(2, -1, 1)
    toward = np.stack([np.cos(around) * np.cos(above), np.sin(around) * np.cos(above), np.sin(above)], axis=-1)
    parts = Box(shapes.parts.center, shapes.parts.half_size, shapes.parts.rotation)
    areas = outline_area(parts, shapes.parts.kind, shapes.parts.ratio, shapes.size / 2, toward)
    side = (np.sqrt(areas.min(axis=0)) * facts(catalogue).scale).astype(np.float32)
    return Dimensions(side, np.linalg.norm(half, axis=1), np.linalg.norm(half[:, :2], axis=1), half[:, 2])


@functools.cache
def categories_of_variants(catalogue: Catalogue) -> np.ndarray:
    """[V]: each variant's category."""
    counts = [len(category.variants) for category in catalogue.categories]
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


class CategoryPools(NamedTuple):
    """The names of the categories that move along the ground, and of those that move through the air."""

    actors: tuple[str, ...]
    flyers: tuple[str, ...]


def _are_bulky(catalogue: Catalogue) -> Tensor:
    """[V]: whether each variant is compact enough to be an actor.

    Its parts must also fill much of its bounding box, because the silhouette of an open frame would be overestimated.
    """
    filled = 8 * catalogue.shapes.boxes.half.prod(axis=2).sum(axis=1) / catalogue.shapes.size.prod(axis=1)
    return (all_dimensions(catalogue).radius <= _MOST_ACTOR_REACH * all_dimensions(catalogue).side) & (filled > 0.4)


def category_pools(catalogue: Catalogue, *, only_own: bool) -> CategoryPools:
    """Choose the categories that move. A user's solid is one of them if it is bulky.

    With `only_own`, no built-in object moves along the ground, and none flies unless the user has no flyer.
    """
    own = [
        (category.name, facts(catalogue).flies[row])
        for row, category in enumerate(catalogue.categories)
        if category.name in catalogue.own_objects
        and category.role == "solid"
        and _are_bulky(catalogue)[category.variants].all()
    ]
    actors, flyers = ([name for name, flies in own if flies == wanted] for wanted in (False, True))
    ours = set() if only_own else set(catalogue.names) - catalogue.own_objects.keys()
    pools = CategoryPools(
        (*(name for name in _ACTORS if name in ours), *actors), (*(name for name in _FLYERS if name in ours), *flyers)
    )
    if not pools.actors:
        raise SvibjaxError(
            "Motion needs an object that moves along the ground, and none of this catalogue's can; "
            "add a solid that is bulky from every side, or set replace = false."
        )
    if pools.flyers:
        return pools
    if built_in := tuple(name for name in _FLYERS if name in catalogue.names and name not in catalogue.own_objects):
        return pools._replace(flyers=built_in)
    raise SvibjaxError("Motion needs an object that flies; give a bulky solid of this catalogue flies = true.")


def _pick(merits: np.ndarray, *names: object) -> np.ndarray:
    """[N]: for each row of integer `merits` [N, K], the index of one of its greatest entries, drawn evenly."""
    is_best = merits == merits.max(axis=1, keepdims=True)
    ranks = is_best.cumsum(axis=1)
    return (ranks <= (host_integers(2**30, (len(ranks),), "motion", *names) % ranks[:, -1])[:, None]).sum(axis=1)


def _casts_of(catalogue: Catalogue, names: tuple[str, ...], level: int, *, in_air: bool) -> np.ndarray:
    """[CASTS, 6]: the variants of two actors from `names` and of three props or −1, and then the place."""
    known, category, sides = facts(catalogue), categories_of_variants(catalogue), all_dimensions(catalogue).side
    pool = np.array([catalogue.names.index(name) for name in names])
    can_act = np.isin(category, pool) & (known.airborne | (not in_air))
    places = known.on_ground[category] & ~IS_TABLETOP & ~(IS_INDOORS & (sides[:, None] > _LARGEST_INDOORS))
    places &= ~(in_air & np.isin(PLACES, _GRASSY))
    places |= ~places.any(axis=1, keepdims=True) & np.isin(PLACES, _ANYWHERE)
    colors = known.colors.sum(axis=1)

    lead = _pick(can_act & (category == np.resize(pool, CASTS)[:, None]), "lead", in_air)
    ratios, is_same = np.exp(np.abs(np.log(sides / sides[lead, None]))), category == category[lead, None]
    suits = can_act & (ratios <= _MOST_ACTOR_RATIO) & (places @ places.T)[lead]
    # The lead's own noun always suits, but is the last resort unless colours can tell the two apart.
    other = _pick(suits * (1 + (~is_same | ((level > EASY) & (colors[category] > 1)))), "other", in_air)
    place = _pick(places[lead] & places[other], "place", in_air)

    cast = [lead, other]
    is_own = np.isin(catalogue.names, [*catalogue.own_objects])[category]
    is_compact = is_own | (all_dimensions(catalogue).radius <= _MOST_PROP_REACH * sides)
    fits = (ratios <= _MOST_PROP_RATIO) & known.on_ground[category].T[place] & is_compact & ~known.flies[category]
    fits &= ~(known.alike[category[lead]] | known.alike[category[other]])[:, category]
    for number in range(PROPS):
        # As many props as the level's number are look-alikes: the first of the lead, and the second of the other actor.
        # Each needs a colour of its own, or else another variant.
        model, earlier = cast[number], np.transpose(cast)
        noun, is_new = category[model], (earlier[..., None] != np.arange(len(sides))).all(axis=1)
        has_color = ((category[earlier] == noun[:, None]) & (earlier >= 0)).sum(axis=1) < colors[noun]
        is_alike = (category == noun[:, None]) & (has_color[:, None] | (is_new & (colors[noun, None] == 0)))
        merits = np.maximum(fits * (1 + is_new), 3 * (is_alike & (number < level)))
        cast.append(np.where(merits.any(axis=1), _pick(merits, "prop", number, in_air), -1))
    return np.column_stack([*cast, place]).astype(np.int32)


@functools.cache
def all_casts(catalogue: Catalogue, pools: CategoryPools, level: int) -> np.ndarray:
    """[2, CASTS, 6]: a level's casts on the ground and in the air. Each is five slots' variants, and then the place."""
    return np.stack([_casts_of(catalogue, names, level, in_air=bool(kind)) for kind, names in enumerate(pools)])
