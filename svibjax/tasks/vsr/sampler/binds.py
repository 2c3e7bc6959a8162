"""Decide which nouns can be the subject and the object of each relation, at their real sizes and in which places.

A *template* is one way to stage a relation, by placing a *figure* (the object that is located) by a *ground* object. In
shapes, C counts the categories and P the places.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np

from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import IS_INDOORS, IS_TABLETOP, PLACES, facts
from svibjax.objects.modelling import Box
from svibjax.renderers.scene import array_module
from svibjax.tasks.catalogue_scenes.visibility import outline_area
from svibjax.tasks.vsr.sampler.plausible import is_plausible
from svibjax.tasks.vsr.sampler.templates import RAISED, TEMPLATES, TEMPLATES_OF, Capacity, Template
from svibjax.tasks.vsr.vocabulary.grammar import PLAIN_RELATIONS, RELATIONS
from svibjax.tasks.vsr.vocabulary.nouns import in_all_variants, roles, upright_shapes

LEAST_BULK = 0.058  # the least `bulk` of a named object, as a share of its couple's width
RAISED_WIDTH = 1850  # millimetres: a couple with a stool takes as much of a picture as one of this width
PLACE_BITS = (1 << np.arange(len(PLACES))).astype(np.int32)

# The factor by which an object may differ from its real size. Things of some roles are made in many sizes.
_LEEWAY = 1.1
_LEEWAYS = {"beam": 1.5, **dict.fromkeys(("arch", "container", "enclosure", "pair", "group"), 1.25)}
_WIDEST = np.select([IS_TABLETOP, IS_INDOORS], [1.35, 5.0], np.inf)  # metres: the widest couple that each place holds
_ON_SEAT = 0.7  # the greatest bulk of a figure, as a share of that of the ground that it stands on and hides
_BEHIND_SEAT = 1.7  # the width of a couple on a seat is at least this many times the height of its ground
_UNLIMITED = 1e6


class Bind(NamedTuple):
    """An allowed combination, or many along leading axes. As an array, its last axis has these fields.

    Attributes:
        subject: The subject's category.
        relation: An index of `RELATIONS`.
        object: The object's category.
        template: An index of `TEMPLATES`.
        places: The sum of the `PLACE_BITS` of the places that suit it.
        width: About how wide the couple is, with both places of the object that moves, in millimetres.
        widest: The greatest width of a second couple beside which its objects are still large enough to see.
    """

    subject: Tensor
    relation: Tensor
    object: Tensor
    template: Tensor
    places: Tensor
    width: Tensor
    widest: Tensor


class Dimensions(NamedTuple):
    """The measurements of one variant, or of many, at its real size.

    Attributes:
        half: [3]: the half sides of its bounding box.
        bulk: Half the square root of its silhouette's area, from a typical viewpoint.
        capacities: [6, 3]: for each `Capacity`, the half length, width and height that it offers to a figure.
        leeway: The greatest factor by which it may be larger or smaller.
    """

    half: Tensor
    bulk: Tensor
    capacities: Tensor
    leeway: Tensor


@functools.cache
def dimensions(catalogue: Catalogue) -> Dimensions:
    """The dimensions of every variant, rounded so that all platforms agree on which pairs pass a threshold."""
    shapes = upright_shapes(catalogue)[0]
    half, parts, seat, cavity = shapes.size / 2, shapes.parts, shapes.seat[:, 1], shapes.cavity[:, 1]
    boxes, views = Box(parts.center, parts.half_size, parts.rotation), np.array([[4, 7, 5], [7, 4, 5]]) / 90**0.5
    area = np.mean([outline_area(boxes, parts.kind, parts.ratio, half, view) for view in views], axis=0)
    endless = np.full(len(half), _UNLIMITED)
    capacities = {
        Capacity.NONE: (endless, endless, endless),
        Capacity.SEAT: (seat[:, :2].max(axis=1), seat[:, :2].min(axis=1), endless),
        Capacity.CAVITY: (cavity[:, :2].max(axis=1), cavity[:, :2].min(axis=1), cavity[:, 2]),
        Capacity.OPENING: (endless, cavity[:, 1], cavity[:, 2]),
        Capacity.SIDE: (endless, half[:, 0], half[:, 2]),
        Capacity.BACK: (half[:, 0], endless, endless),
    }
    leeway = [_LEEWAYS.get(each.role, _LEEWAY) for each in catalogue.categories for _ in each.variants]
    fields = half, np.sqrt(area) / 2, np.transpose([capacities[each] for each in Capacity], (2, 0, 1)), leeway
    return Dimensions(*(np.round(np.asarray(field, np.float64), 5).astype(np.float32) for field in fields))


@functools.cache
def millimetres(catalogue: Catalogue) -> tuple[np.ndarray, np.ndarray]:
    """[C] each: the least `bulk` and the greatest length among a category's variants, in whole millimetres."""
    starts, sizes = [category.variants.start for category in catalogue.categories], dimensions(catalogue)
    bulks, lengths = np.minimum.reduceat(sizes.bulk, starts), np.maximum.reduceat(2 * sizes.half.max(axis=1), starts)
    return np.round(1000 * bulks).astype(np.int32), np.round(1000 * lengths).astype(np.int32)


def scale_range(template: Template, figure: Dimensions, ground: Dimensions) -> tuple[Tensor, Tensor]:
    """The least and the greatest scale of the figure against the ground at which it fits, and both can be seen.

    Takes NumPy or JAX arrays.
    """
    xp, capacity = array_module(figure.half), ground.capacities[..., template.capacity, :]
    own, other = (
        2 * LEAST_BULK * template.width[side] * each.half.max(axis=-1) for side, each in enumerate((figure, ground))
    )
    # A figure that comes off a seat lands on the floor behind it, and the farther behind, the higher the seat is.
    other = xp.maximum(
        other, (template.capacity == Capacity.SEAT) * _BEHIND_SEAT * LEAST_BULK * 2 * ground.half[..., 2]
    )
    leeway = figure.leeway * ground.leeway
    low = xp.maximum(other / xp.maximum(figure.bulk - own, 1e-6), 1 / leeway)
    high = xp.minimum((ground.bulk - other) / own, leeway)
    high = xp.minimum(high, template.fit * capacity[..., 0] / figure.half[..., :2].max(axis=-1))
    high = xp.minimum(high, template.fit * capacity[..., 1] / figure.half[..., :2].min(axis=-1))
    high = xp.minimum(high, template.height * template.deepen * capacity[..., 2] / figure.half[..., 2])
    high = xp.where(template.capacity == Capacity.SEAT, xp.minimum(high, _ON_SEAT * ground.bulk / figure.bulk), high)
    return xp.where(template.to_scale, 1, low), xp.where(template.to_scale, 1, high)


def _widths(catalogue: Catalogue, template: Template) -> np.ndarray:
    """[C, C], by figure and ground: the width of their couple, in millimetres."""
    lengths = millimetres(catalogue)[1]
    return np.round(template.width[0] * lengths[:, None] + template.width[1] * lengths).astype(np.int32)


@functools.cache
def places_of(catalogue: Catalogue, template: Template) -> np.ndarray:
    """[C, C], by subject and object: the sum of the bits of the places in which two categories can act a template."""
    figure, ground = (
        jax.tree.map(functools.partial(np.expand_dims, axis=axis), dimensions(catalogue)) for axis in (1, 0)
    )
    low, high = scale_range(template, figure, ground)
    table, known = roles(catalogue), facts(catalogue)
    suits = in_all_variants(catalogue, in_all_variants(catalogue, low <= high), 1)
    suits &= table[template.figure][:, None] & table[template.ground]
    suits &= np.eye(len(suits), k=-1, dtype=bool) if template.ground == "whole" else ~known.alike
    suits &= table["unlike viewer"] if template.arrangement in ("stand", "orient", "pass_by", "straddle") else True
    suits &= known.stands_on if template.capacity is Capacity.SEAT else True
    suits &= known.fits_in if template.ground == "container" else True
    # What is on, in or against something in one scene may lie on the floor in the other.
    figure_places = known.belongs if template.arrangement in ("inset", "abut") else known.on_ground
    # An arch stands free of any wall, which would be absurd in a room.
    ground_places = (
        ~IS_INDOORS & known.on_ground[table["arch"]].any(0) if template.ground == "arch" else known.on_ground
    )
    allowed = figure_places[:, None] & ground_places & (_widths(catalogue, template)[..., None] <= 1000 * _WIDEST)
    allowed &= ~(IS_TABLETOP & template.raised) & (IS_INDOORS | (template.arrangement != "shelve"))
    places = suits * allowed.dot(PLACE_BITS)
    return places.T if template.swapped else places


def templates_for(relation: str, frame: str) -> list[Template]:
    """A relation's templates. With `reference_frame="object"`, the object of a direction must show its front."""
    oriented = "headed" if frame == "object" else "thing"
    return [each._replace(ground=oriented) if each.ground == "oriented" else each for each in TEMPLATES_OF[relation]]


@functools.cache
def raised_places(catalogue: Catalogue) -> np.ndarray:
    """[C, C]: as `places_of`, for a subject that stands on a stool. There are none without the built-in stool."""
    template, is_seen = next(iter(RAISED.values())), millimetres(catalogue)[0] >= LEAST_BULK * RAISED_WIDTH
    has_stool = template.prop in {*catalogue.names} - {*catalogue.own_objects}
    return places_of(catalogue, template) * np.outer(is_seen, is_seen) * has_stool


def _relation_binds(catalogue: Catalogue, relation: str, frame: str, is_plain: bool) -> np.ndarray:
    """[N, 7]: one relation's binds. Each pair of nouns takes the first template that suits it."""
    templates, bulks = TEMPLATES_OF[relation], millimetres(catalogue)[0]
    places = np.array([places_of(catalogue, each) for each in templates_for(relation, frame)])
    if is_plain:
        places *= [is_plausible(catalogue, relation, each) for each in templates]
    subjects, objects = np.nonzero(places.any(axis=0))
    chosen = (places > 0).argmax(axis=0)[subjects, objects], subjects, objects
    widths = np.array([_widths(catalogue, each).T if each.swapped else _widths(catalogue, each) for each in templates])
    widest = np.maximum(widths[chosen], np.minimum(bulks[subjects], bulks[objects]) / LEAST_BULK)
    numbers = np.array([TEMPLATES.index(each) for each in templates])[chosen[0]]
    relations = np.full_like(subjects, RELATIONS.index(relation))
    return np.stack(Bind(subjects, relations, objects, numbers, places[chosen], widths[chosen], widest), 1).astype(int)


@functools.lru_cache(maxsize=16)
def allowed_binds(catalogue: Catalogue, frame: str = "either", is_plain: bool = False) -> np.ndarray:
    """[N, 7]: every `Bind`.

    Args:
        catalogue: The objects.
        frame: One of `REFERENCE_FRAMES`. With "object", the object of a direction must have a visible front.
        is_plain: Whether to keep only the captions of `vsr/plain`, which people might say.
    """
    relations = PLAIN_RELATIONS if is_plain else RELATIONS
    return np.concatenate([_relation_binds(catalogue, name, frame, is_plain) for name in relations])
