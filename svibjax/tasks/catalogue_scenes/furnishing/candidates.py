"""Propose one group of furniture at one spot, and test it against the scene and against the other candidates.

A candidate comes from one of five sources:

- An *occluder* stands in front of one of the scene's objects, to hide a little of it.
- An *outer* group stands against a wall of a room, or at the edge of an outdoor place.
- A *main* group is an outer one that has the first choice of a spot, as a bedroom's bed has.
- An *inner* group stands beside the table, the road or the field, and faces it.
- A *loose* group stands anywhere on the ground.
"""

import functools
from typing import NamedTuple

import numpy as np

from svibjax.kernels import ops
from svibjax.kernels.tables import read
from svibjax.kernels.values import Scalar
from svibjax.objects.groups import COPIES, ZONES, groups
from svibjax.objects.places import IS_INDOORS, IS_STREET, IS_TABLETOP
from svibjax.renderers.geometry.vectors import Vec, away_from_zero, choose, clamp, larger, smaller, total
from svibjax.tasks.catalogue_scenes.furnishing.spans import Span
from svibjax.tasks.catalogue_scenes.furnishing.stage import Draws, Eye, Plan, Stage, look_up, pair_in

_MAIN, _OUTER, _INNER, _LOOSE, _OCCLUDER = range(len(ZONES) + 1)
# For each source, how many candidates it proposes, and the share of the whole order that they are spread over.
_SHARES = {_OCCLUDER: (20, 0.0), _MAIN: (12, 0.01), _OUTER: (36, 0.4), _INNER: (12, 0.5), _LOOSE: (64, 1.0)}
_ORDER = sorted((share * (turn + 1) / count, key) for key, (count, share) in _SHARES.items() for turn in range(count))
_SOURCES = np.array([source for _, source in _ORDER], np.int32)
COUNT = len(_SOURCES)

_LEVEL = Vec(1.0, 1.0, 0.0)
_LEAST_APPARENT = 0.04  # the least length of a group in the image, as a share of the image's side
_PERSONAL_SPACE = 0.3  # no group is nearer to a camera than this share of the camera's distance from the scene
_WALKWAY = 0.45  # the strip along a room's walls that loose groups leave free
_INNER_SHARE = 0.75  # an occluder hides some of its box even if that is shrunk by this factor
_SUN_DISTANCE = 1e3


class Candidate(NamedTuple):
    """A group of furniture at a spot.

    Attributes:
        group: Its index among the `groups`.
        layout: Its row in the arrays of their layouts.
        origin: Where the layout's origin is.
        facing: The direction of the layout's x, which is along an axis.
        span: The box round all its items.
        items: One bit for each item of the layout, which is set unless the item is avoided.
        item_count: How many of those bits are set.
        crowding: 1 over the number of times that the group may occur in a place.
        is_occluder: Whether it may hide some of the watched boxes.
        fits: Whether it lies within the place's bounds, and has its first item.
    """

    group: Scalar
    layout: Scalar
    origin: Vec
    facing: Vec
    span: Span
    items: Scalar
    item_count: Scalar
    crowding: Scalar
    is_occluder: Scalar
    fits: Scalar


def _at_edge(bounds: Span, eye: Vec, ray: Vec, half: Vec, is_inside: Scalar, is_tiled: Scalar) -> tuple[Vec, Vec]:
    """Put a group where a ray leaves some bounds. Returns its origin, and its facing, which is into the bounds.

    The group is inside the bounds or else outside them. A tiled group, such as a fence, lines up with its neighbours.
    """
    ray = ray.map(lambda speed: away_from_zero(speed, 1e-6))
    sides = ray.map(ops.sign)
    exits = (bounds.center + bounds.half * sides - eye).map(lambda room, speed: room / speed, ray)
    across = choose(exits.x < exits.y, Vec(1.0, 0.0, 0.0), Vec(0.0, 1.0, 0.0))
    along, outward = _LEVEL - across, across * sides
    aside, pitch = (eye + ray * smaller(exits.x, exits.y) - bounds.center).dot(along), 2 * half.y + 0.004
    reach = larger(bounds.half.dot(along) - ops.where(is_inside, half.y + 0.02, smaller(half.y, 0.3)), 0.0)
    aside = clamp(aside, -reach, reach)
    aside = ops.where(is_tiled, (ops.floor(aside / pitch) + 0.5) * pitch, aside)
    depth = bounds.half.dot(across) + ops.where(is_inside, -1.0, 1.0) * (half.x + 0.005)
    return bounds.center - bounds.half * Vec(0.0, 0.0, 1.0) + outward * depth + along * aside, outward * -1.0


def _in_front(box: Span, eye: Vec, half: Vec, aside: Scalar) -> Vec:
    """The point before a box at which a group of these `half` sides reaches up to the box's core in the image."""
    offset, lowest = (eye - box.center) * _LEVEL, box.core.low.z
    toward, slope = offset.unit(), larger((eye.z - lowest) / offset.length(), 0.02)

    def apart(other: Span) -> Scalar:
        return smaller(
            (other.half.x + half.x) / (abs(toward.x) + 1e-6), (other.half.y + half.y) / (abs(toward.y) + 1e-6)
        )

    length = 1.08 * larger(apart(box.spaced), apart(box.core) + (2 * half.z - lowest) / slope)
    return box.center * _LEVEL + toward * length + Vec(-toward.y, toward.x, 0.0) * (box.half.x * aside)


def propose(stage: Stage, plan: Plan, number: Scalar) -> Candidate:
    """Draw the candidate with this number."""
    library, draws, (source,) = groups(), Draws(stage.seeds, number + 1), look_up(_SOURCES, number)
    is_outer, is_occluder, is_edged = source <= _OUTER, source == _OCCLUDER, source <= _INNER
    zone = read(stage.place, 0) * len(ZONES) + smaller(source, _LOOSE)
    (group,) = look_up(library.zones.ravel(), zone * library.zones.shape[2] + draws.below(library.zones.shape[2]))
    (is_matched,) = look_up(library.is_matched, group)
    copy = ops.where(is_matched, Draws(stage.seeds, COUNT + 1).below(COPIES), draws.below(COPIES))
    layout = larger(group, 0) * COPIES + copy
    *_, rise, deep, wide, tall = look_up(library.boxes, layout)
    half, is_indoors = Vec(deep, wide, tall), stage.of_place(IS_INDOORS)

    cameras, watched = stage.watch.shape[:2]
    eye = stage.eye(camera := draws.below(cameras))
    ray = eye.ray(draws.uniform(-0.55, 0.55), draws.uniform(-0.5, ops.where(is_edged, 0.0, 0.5)))
    bounds, is_inside = choose(is_outer, plan.outer, plan.inner), is_outer & is_indoors
    at_edge, facing = _at_edge(bounds, eye.position, ray, half, is_inside, *look_up(library.is_tiled, group))
    # A ray that points at the sky is mirrored in the horizon.
    strewn = (eye.position + ray * (eye.position.z / larger(abs(ray.z), 0.02))) * _LEVEL
    box = Span(*pair_in(stage.watch, camera * watched + draws.below(watched)))
    strewn = choose(is_occluder, _in_front(box, eye.position, half, draws.uniform(-0.6, 0.6)), strewn)
    origin, facing = choose(is_edged, (at_edge, facing), (strewn, Vec(1.0, 0.0, 0.0)))
    span = Span(origin + Vec(0.0, 0.0, rise), choose(facing.y == 0, half, Vec(wide, deep, tall)))

    # What is not at an edge must be on the table or the road, or within the walls.
    room = Span(plan.outer.center, plan.outer.half - ops.where(is_edged, 0.0, _WALKWAY))
    room = choose(stage.of_place(IS_TABLETOP | IS_STREET) & ~is_edged, plan.inner, room)
    slack = room.half - span.half - (origin - room.center).map(abs)
    is_free = ~is_indoors & (is_edged | stage.of_place(~IS_STREET))
    is_off_table = ~is_outer | ~span.overlaps(Span(plan.inner.center, plan.inner.half * stage.of_place(IS_TABLETOP)))
    are_shown = [
        (variant >= 0) & ~read(stage.is_avoided, variant) & ~read(stage.is_avoided, support)
        for variant, support in zip(look_up(library.variants, layout), look_up(library.supports, layout), strict=True)
    ]
    fits = (group >= 0) & are_shown[0] & is_off_table & (is_free | (smaller(slack.x, slack.y) > 0))
    occludes = span.hides(Span(box.center, box.half * _INNER_SHARE), eye.position)
    return Candidate(
        group=group,
        layout=layout,
        origin=origin,
        facing=facing,
        span=span,
        items=total(ops.to_int(is_shown) * 2**item for item, is_shown in enumerate(are_shown)),
        item_count=total(map(ops.to_float, are_shown)),
        crowding=look_up(1 / library.most, group)[0],
        is_occluder=is_occluder,
        fits=fits & (~is_occluder | (occludes & (read(stage.occluders, 0) > 0))),
    )


def view_of(span: Span, eye: Eye, plan: Plan) -> tuple[Scalar, Scalar]:
    """Whether a camera sees a box, and whether the box is too close to it."""
    offset, longest = span.center - eye.position, 2 * functools.reduce(larger, span.half)
    is_seen = longest * eye.focal > _LEAST_APPARENT * offset.dot(eye.forward)
    for axis in (eye.right, eye.right * -1.0, eye.down, eye.down * -1.0):
        outwards = axis * eye.focal - eye.forward * 0.5
        is_seen &= offset.dot(outwards) < 0.45 * outwards.map(abs).dot(span.half)
    return is_seen, span.gap_to(eye.position) < _PERSONAL_SPACE * (eye.position - plan.inner.center * _LEVEL).length()


def obscures(candidate: Candidate, box: Span, eye: Vec, plan: Plan) -> Scalar:
    """Whether a candidate hides more of a watched box than it may, or puts the box's core in shadow."""
    is_hiding = candidate.span.hides(choose(candidate.is_occluder, box.core, box), eye)
    return is_hiding | candidate.span.hides(box.core, box.center + plan.sun * _SUN_DISTANCE)


def objection(stage: Stage, own: Candidate, earlier: Candidate) -> Scalar:
    """How strongly a kept candidate speaks against a later one, which is dropped if its objections add up to 1."""
    as_occluder = (own.is_occluder & earlier.is_occluder) / ops.to_float(larger(read(stage.occluders, 0), 1))
    as_repeat = (own.group == earlier.group) * earlier.crowding
    return larger(ops.to_float(own.span.overlaps(earlier.span)), larger(as_occluder, as_repeat))
