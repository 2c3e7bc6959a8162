"""Furnish a place round the space that a scene's own objects take up, in one pass and with no retries.

A fixed number of *candidates*, each a group of furniture, are proposed at once. One is kept if a camera sees it,
and if it is in the way of nothing, not even of an earlier candidate. The work is done in the *place's frame*: the world
turned about z so that the walls lie along the axes. Every box there is along the axes too.

The candidates come from four sources, in this order:

- *Occluders* stand in front of the scene's objects, to hide a little of them.
- The *outer* rows line the walls of a room, or the edge of an outdoor place.
- The *inner* rows stand round a table, a road or a field, and face it.
- *Loose* groups are strewn over the ground that the cameras see.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.core.keys import below, random_words, uniform
from svibjax.core.types import Tensor
from svibjax.kernels import ops
from svibjax.kernels.programs import pointwise
from svibjax.kernels.values import Scalar
from svibjax.objects.catalogue import FURNITURE, Catalogue
from svibjax.objects.facts import facts, look_alike
from svibjax.objects.groups import COPIES, groups
from svibjax.objects.modelling import Box
from svibjax.objects.natural import palettes
from svibjax.objects.places import HAS_RUG, IS_INDOORS, IS_STREET, IS_TABLETOP, layouts, wall_colors
from svibjax.renderers.geometry.vectors import Vec, away_from_zero, compose, floats, larger, smaller
from svibjax.tasks.catalogue_scenes.boxes import FAR, QUARTER, UP, about_z, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.rng import Rng

FURNITURE_COUNTS = (5, 10, 16)
"""The most pieces of furniture at each level of difficulty."""

_OCCLUDERS, _OUTER_ROW, _INNER_ROW, _LOOSE = 8, 7, 5, 24
_SOURCE = np.repeat(np.arange(4, dtype=np.int32), [_OCCLUDERS, 4 * _OUTER_ROW, 4 * _INNER_ROW, _LOOSE])
_IS_OCCLUDER, _IS_OUTER, _IS_INNER, _IS_LOOSE = np.c_[:4] == _SOURCE
_COUNT, _IS_ROW = len(_SOURCE), _IS_OUTER | _IS_INNER
_ZONE = np.array([2, 0, 1, 2])[_SOURCE]  # each candidate's index in `ZONES`
_EARLIER = np.tri(_COUNT, k=-1, dtype=bool)  # [i, j]: whether j comes before i
# The side of the place that each candidate of a row is on, in quarter turns from +x, and the same as a unit vector.
_SIDE = np.zeros(_COUNT, np.int32)
_SIDE[_IS_ROW] = np.concatenate([np.repeat(range(4), length) for length in (_OUTER_ROW, _INNER_ROW)])
_OUTWARD = floats([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])[_SIDE]
_IS_NEIGHBOUR = (_SOURCE[:, None] == _SOURCE) & (_SIDE[:, None] == _SIDE)
# [i, j]: the share of j's width that lies between i's centre and the middle of their row, with its sign.
_ROW_SHARES = floats(_IS_NEIGHBOUR * (_EARLIER * 0.5 - _EARLIER.T * 0.5))
_PATIENCE = floats([0, 1, 1.1, 1.25])[_SOURCE]  # a source's nth group gets its slots in the order of n times this

_TABLE_HEIGHT, _CEILING = 0.75, 2.7
_LEAST_TABLE, _LEAST_ROAD, _LEAST_RUG = (0.55, 0.4), (500.0, 2.5), (0.7, 0.5)  # half sides
_PARKING = 2.6  # the width of the lane on either side of a road
_CORE_SIDES, _CORE_RISE = floats([0.5, 0.5, 0.55]), 0.45  # the part of a watched box that no occluder may hide
_LEAST_APPARENT = 0.04  # the least length of a group in the image, as a share of the image's side
_PERSONAL_SPACE = 0.3  # no group is nearer to a camera than this share of the camera's distance from the scene
_PATTERN_UNITS = 0.6, 0.28  # the length in metres of a unit of the ground's pattern, outdoors and indoors


class _Span(NamedTuple):
    """Boxes along the axes of the place's frame, as centres and half sides [..., 3]. Padding has no size."""

    center: Array
    half: Array

    @staticmethod
    def around(box: Box, into_place: Array) -> "_Span":
        return _Span(turned(into_place, box.center), turned(jnp.abs(compose(into_place, box.axes)), box.half))

    @property
    def core(self) -> "_Span":
        return _Span(self.center + self.half * (_CORE_RISE * UP), self.half * _CORE_SIDES)

    @property
    def planes(self) -> tuple[Vec, Vec]:
        return Vec.of(self.center), Vec.of(self.half)


class _Stage(NamedTuple):
    """What the caller gives, in the place's frame. There are K cameras, M boxes to keep clear and W to keep in view."""

    place: Array
    cameras: Pinhole  # [K]
    keep: _Span  # [M]
    watch: _Span  # [K, W]
    sun: Array


class _Plan(NamedTuple):
    """The lowest and highest corners [2, 3] of the table, rug, road or field, and those of the whole place."""

    inner: Array
    outer: Array


def _of(place: Array, table: np.ndarray) -> Array:
    return jnp.asarray(table)[place]


def _rows(record: PyTree, rows: Array) -> PyTree:
    return jax.tree.map(lambda field: jnp.asarray(field)[rows], record)


def _pick(share: Array, allowed: Array) -> Array:
    """Draw the index of a true entry of `allowed` [N], for each uniform number in `share`."""
    ranks = (allowed & np.tri(len(allowed), dtype=bool)).sum(axis=1, dtype=jnp.int32)
    return (ranks <= share[..., None] * ranks[-1]).sum(axis=-1, dtype=jnp.int32) % len(allowed)


def draw_place(word: Array, allowed: Tensor) -> Array:
    """Draw the index of one of the `allowed` [P] `PLACES` from a random uint32, or 0 if none is allowed."""
    ranks = jnp.cumsum(allowed, dtype=jnp.int32)
    return (ranks <= below(word, jnp.maximum(ranks[-1], 1))).sum(dtype=jnp.int32) % len(allowed)


def _plan(rng: Rng, stage: _Stage) -> _Plan:
    """Fit the place round the boxes to keep clear. Its outer bounds also hold the cameras."""
    (center, half), place, sides = stage.keep, stage.place, floats([[-1], [1]])
    margin, surround = (rng.uniform(*_of(place, table), (2, 3)) for table in layouts()[1:])
    is_tabletop, is_street = _of(place, IS_TABLETOP), _of(place, IS_STREET)
    # Each corner is held as its distances outwards from the origin, so that one maximum serves for both.
    inner = jnp.where(half[:, None, :1] > 0, center[:, None] * sides + half[:, None], -FAR).max(axis=0) + margin
    least = jnp.where(is_tabletop, floats(_LEAST_TABLE), jnp.where(is_street, floats(_LEAST_ROAD), floats(_LEAST_RUG)))
    inner += jnp.maximum(jnp.append(least, 0) - inner.mean(axis=0), 0)
    outer = jnp.maximum(inner + surround, (stage.cameras.position[:, None] * sides).max(axis=0) + 0.4)
    floor = -_TABLE_HEIGHT * is_tabletop
    heights = jnp.stack([floor, jnp.maximum(outer[1, 2] - 0.3, floor + _CEILING)])
    return _Plan((inner * sides).at[:, 2].set(floor * floats([1, 0])), (outer * sides).at[:, 2].set(heights))


def _in_rows(rng: Rng, stage: _Stage, plan: _Plan, half: Array, spacing: Array) -> tuple[Array, Array]:
    """Line the candidates up along their sides of the place. Returns their spots, and which of them fit there."""
    bounds = jnp.where(_IS_OUTER[:, None, None], plan.outer, plan.inner)
    middle, reach, along = bounds.mean(axis=1), (bounds[:, 1] - bounds[:, 0]) / 2, np.abs(_OUTWARD[:, [1, 0, 2]])
    is_inside = _IS_OUTER & _of(stage.place, IS_INDOORS)
    outwards = (reach * np.abs(_OUTWARD)).sum(axis=1) + jnp.where(is_inside, -1, 1) * (half[:, 0] + 0.01)
    widths = 2 * half[:, 1] + 0.02 + spacing * rng.uniform(shape=(_COUNT,))
    aside = (_ROW_SHARES * widths).sum(axis=1) + rng.uniform(-0.5, 0.5, (4,))[_SIDE]
    spots = (
        middle * np.abs(_OUTWARD) + _OUTWARD * outwards[:, None] + along * (plan.inner.mean(axis=0) + aside[:, None])
    )
    slack = ((reach - jnp.abs(spots - middle)) * along).sum(axis=1)
    return spots + plan.outer[0] * UP, jnp.where(is_inside, slack > half[:, 1], _IS_OUTER | (slack > 0.25))


def _strewn(rng: Rng, stage: _Stage) -> Array:
    """For each candidate, the point of the ground that one of the cameras sees at a random pixel."""
    position, (right, down, forward), focal = jax.tree.map(
        lambda field: jnp.moveaxis(field[np.arange(_COUNT) % len(field)], 0, -2 if field.ndim > 1 else 0), stage.cameras
    )
    x, y = rng.uniform(-0.5, 0.5, (2, _COUNT, 1))
    ray = forward * focal[:, None] + right * x + down * y
    # A ray that points at the sky is mirrored in the horizon.
    return (position + ray * (position[:, 2:] / jnp.maximum(jnp.abs(ray[:, 2:]), 0.02))) * (1 - UP)


def _in_front(rng: Rng, stage: _Stage, half: Array) -> Array:
    """For each occluder, the point before a watched box at which it reaches up to the box's core in the image."""
    camera = len(stage.cameras.position) // 2
    watch = _rows(stage.watch, camera)
    box = _rows(watch, _pick(rng.uniform(shape=(_OCCLUDERS,)), watch.half[:, 0] > 0))
    offset, core = stage.cameras.position[camera] - box.center, box.core
    distance = jnp.hypot(offset[:, 0], offset[:, 1]) + 1e-6
    toward, lowest = offset * (1 - UP) / distance[:, None], core.center[:, 2] - core.half[:, 2]

    def apart(reach: Array) -> Array:
        return ((reach + half) / (jnp.abs(toward) + 1e-6))[:, :2].min(axis=1)

    slope = jnp.maximum((stage.cameras.position[camera, 2] - lowest) / distance, 0.02)
    length = 1.02 * jnp.maximum(apart(box.half + _gap(box.half)), apart(core.half) + (2 * half[:, 2] - lowest) / slope)
    aside = toward[:, [1, 0, 2]] * floats([-1, 1, 0]) * box.half[:, :1] * rng.uniform(-0.6, 0.6, (_OCCLUDERS, 1))
    return box.center * (1 - UP) + toward * length[:, None] + aside


def _gap(half: Array) -> Array:
    """The least gap between furniture and a box to keep clear, which is enough to show that they do not touch."""
    return 0.2 * half[..., :2].min(axis=-1, keepdims=True)


def _overlap(first: tuple[Vec, Vec], second: tuple[Vec, Vec]) -> Scalar:
    """Whether two boxes overlap, of which the second may be padding."""
    gaps = (first[0] - second[0]).map(abs) - first[1] - second[1]
    return (functools.reduce(larger, gaps) < 0) & (second[1].x > 0)


def _blocks(group: tuple[Vec, Vec], box: tuple[Vec, Vec], eye: Vec) -> Scalar:
    """Whether a group hides any of a box from a point.

    The lines of sight fill the box as it is shrunk towards the point by each factor t from 0 to 1. On each axis, the
    shrunk box overlaps the group for an interval of t.
    """
    first, last = 0.0, 1.0
    for side in (1.0, -1.0):
        for room, speed in zip((group[0] - eye) * side + group[1], (box[0] - eye) * side - box[1], strict=True):
            limit = room / away_from_zero(speed, 1e-9)
            first, last = (
                ops.where(speed < 0, larger(first, limit), first),
                ops.where(speed < 0, last, smaller(last, limit)),
            )
    return (first < last) & (box[1].x > 0)


def _view_of(group: tuple[Vec, Vec], eye: Vec, axes: tuple[Vec, ...], focal: Scalar, space: Scalar) -> Scalar:
    """0 if a camera does not see a group, 1 if it does, and 2 if the group is within the distance `space` of it."""
    (center, half), (right, down, forward) = group, axes
    offset, longest = center - eye, 2 * functools.reduce(larger, half)
    is_seen = longest * focal > _LEAST_APPARENT * offset.dot(forward)
    for axis in (right, right * -1.0, down, down * -1.0):
        outwards = axis * focal - forward * 0.5
        is_seen &= offset.dot(outwards) < 0.45 * outwards.map(abs).dot(half)
    return ops.where(functools.reduce(larger, offset.map(abs) - half) < space, 2, ops.to_int(is_seen))


def _are_welcome(stage: _Stage, plan: _Plan, spans: _Span) -> Array:
    """Which candidates are seen, and keep clear of the scene's objects, its cameras, and their views and sunlight."""
    (position, rotation, focal), keep, watch = stage.cameras, stage.keep, stage.watch
    own, eyes = spans.planes, Vec.of(position[:, None])
    space = _PERSONAL_SPACE * jnp.sqrt(((position - plan.inner.mean(axis=0)) ** 2).sum(axis=1, keepdims=True))
    axes = tuple(Vec.of(rotation[:, None, row]) for row in range(3))
    is_seen = pointwise(_view_of, own, eyes, axes, focal[:, None], space).max(axis=0) == 1
    widened = _Span(keep.center[:, None], (keep.half + _gap(keep.half))[:, None])
    is_clear = ~pointwise(_overlap, own, widened.planes).any(axis=0)

    def blocks(
        group: tuple[Vec, Vec], whole: tuple[Vec, Vec], core: tuple[Vec, Vec], eye: Vec, *more: Scalar
    ) -> Scalar:
        is_occluder, sun = more
        hides = _blocks(group, jax.tree.map(functools.partial(ops.where, is_occluder), core, whole), eye)
        # The sun is a distant eye. Seen from it, the core keeps its size.
        return hides | _blocks(group, core, core[0] + sun * 1e3)

    watch = _Span(watch.center[:, :, None], watch.half[:, :, None])
    eyes = Vec.of(position[:, None, None])
    is_hiding = pointwise(blocks, own, watch.planes, watch.core.planes, eyes, _IS_OCCLUDER, Vec.of(stage.sun))
    return is_seen & is_clear & ~is_hiding.any(axis=(0, 1))


class _Candidates(NamedTuple):
    """The proposed groups: each one's row of `Groups`, its origin, its yaw, and whether it is kept."""

    rows: Array
    origins: Array
    yaws: Array
    is_kept: Array


def _propose(rng: Rng, stage: _Stage, plan: _Plan, is_avoided: Array, occluders: Scalar) -> _Candidates:
    """Propose all candidates, and decide which are kept. `is_avoided` [V] marks the variants that must not appear."""
    library, place = groups(), stage.place
    choice, copy = (rng.uniform(shape=(2, _COUNT)) * floats([[library.zones.shape[2]], [COPIES]])).astype(jnp.int32)
    group = jnp.asarray(library.zones)[place, _ZONE, choice]
    rows = group * COPIES + copy
    center, half = jnp.asarray(library.boxes)[rows].swapaxes(0, 1)
    in_rows, fits_row = _in_rows(rng, stage, plan, half, jnp.asarray(library.spacing)[group])
    strewn = jnp.concatenate([_in_front(rng, stage, half[:_OCCLUDERS]), _strewn(rng, stage)[_OCCLUDERS:]])
    origins = jnp.where(_IS_ROW[:, None], in_rows, strewn)
    spans = _Span(origins + center, jnp.where(_SIDE[:, None] % 2 == 1, half[:, [1, 0, 2]], half))
    # What is strewn must lie on the table or the road, or within the walls.
    low, high = jnp.where(_of(place, IS_TABLETOP | IS_STREET), plan.inner, plan.outer)
    is_within = ((origins - half > low) & (origins + half < high))[:, :2].all(axis=1)
    is_fit = jnp.where(_IS_ROW, fits_row, is_within | _of(place, ~IS_INDOORS & ~IS_STREET))
    is_fit &= (group >= 0) & ~is_avoided[jnp.asarray(library.variants)[rows, 0]] & _are_welcome(stage, plan, spans)
    is_fit &= ~_IS_OCCLUDER | ((_EARLIER & is_fit).sum(axis=1) < occluders)
    is_repeated = (group[:, None] == group) & jnp.asarray(library.once)[group]
    clashes = pointwise(_overlap, _Span(spans.center[:, None], spans.half[:, None]).planes, spans.planes) | is_repeated
    is_kept = is_fit & ~(clashes & _EARLIER & is_fit).any(axis=1)
    return _Candidates(rows, origins, floats(_IS_ROW * (_SIDE + 2) * QUARTER), is_kept)


def _deal(candidates: _Candidates, is_avoided: Array, slots: int) -> tuple[Array, Array, Array]:
    """Deal the items of the kept candidates into slots, with the sources taking turns.

    Returns:
        Each slot's variant or −1, its position and its yaw. An item never comes before the one that it rests on.
    """
    library, is_kept = groups(), candidates.is_kept
    variants, supports = _rows((library.variants, library.supports), candidates.rows)
    is_item = is_kept[:, None] & (variants >= 0) & ~is_avoided[variants] & ~is_avoided[supports]
    turns = (_EARLIER & (_SOURCE[:, None] == _SOURCE) & is_kept).sum(axis=1, dtype=jnp.float32) * _PATIENCE
    goes_first = (turns < turns[:, None]) | ((turns == turns[:, None]) & _EARLIER)
    ranks = (is_item[:, None] & np.tri(is_item.shape[1], k=-1, dtype=bool)).sum(axis=2, dtype=jnp.int32)
    starts = (goes_first * is_item.sum(axis=1, dtype=jnp.int32)).sum(axis=1, dtype=jnp.int32)
    dealt = jnp.where(is_item, starts[:, None] + ranks, -1).ravel() == np.arange(slots, dtype=np.int32)[:, None]
    found = jnp.where(dealt, np.arange(dealt.shape[1], dtype=np.int32), -1).max(axis=1)
    owner, item = jnp.divmod(jnp.maximum(found, 0), is_item.shape[1])
    (row, origin, yaw, _) = _rows(candidates, owner)
    pose = jnp.asarray(library.poses)[row, item]
    return (
        jnp.where(found >= 0, variants[owner, item], -1),
        origin + turned(about_z(yaw), pose[:, :3]),
        yaw + pose[:, 3],
    )


def _draw_light(rng: Rng, is_indoors: Array) -> tuple[Array, Array]:
    """The direction to the sun, and the strength of the sun and the sky. Indoors, the light is higher and softer."""
    elevation, azimuth = rng.angle(0.0, jnp.where(is_indoors, 55.0, 42.0), 72.0), rng.angle(0.0)
    low, high = jnp.where(is_indoors, floats([[0.45, 0.52], [0.6, 0.62]]), floats([[0.6, 0.38], [0.85, 0.5]]))
    level = jnp.cos(elevation)
    return jnp.stack([level * jnp.cos(azimuth), level * jnp.sin(azimuth), jnp.sin(elevation)]), rng.uniform(
        low, high, (2,)
    )


def _avoided(catalogue: Catalogue, avoid: Array | None) -> Array:
    """[V]: the variants of `FURNITURE` that may be taken for any of the categories `avoid` of another catalogue."""
    alike = look_alike(catalogue, FURNITURE).repeat([len(each.variants) for each in FURNITURE.categories], axis=1)
    if avoid is None:
        return jnp.zeros(alike.shape[1], bool)
    return (jnp.asarray(alike)[avoid] & (avoid >= 0)[:, None]).any(axis=0)


def furnish(
    catalogue: Catalogue,
    key: Array,
    place: Array,
    cameras: Pinhole,
    keep: Box,
    *,
    watch: Box | None = None,
    avoid: Array | None = None,
    count: Scalar = FURNITURE_COUNTS[-1],
    occluders: Scalar = 0,
    heading: Scalar | None = None,
    slots: int = FURNITURE_COUNTS[-1],
) -> dict[str, Array]:
    """Build a place round a scene whose own objects stand at z = 0.

    The result depends on nothing but the arguments. So it cannot reveal a label if they are the same for every label.

    Args:
        catalogue: The scene's own objects, which `avoid` indexes.
        key: A random key. It may be the one that the scene was drawn with.
        place: An index of `PLACES`.
        cameras: One camera, or K of them along a leading axis.
        keep: [M]: the boxes that no furniture enters. A box of size zero is padding.
        watch: [W] or [K, W]: the boxes that no furniture hides from a camera or the sun. By default, `keep`.
        avoid: [A]: categories that no furniture may be taken for. −1 is ignored. A tabletop always has its table.
        count: The most pieces of furniture, up to `slots`.
        occluders: The most pieces that may hide the lower or outer parts of the watched boxes.
        heading: The direction of the walls or the road, in radians. By default it is random.
        slots: The length N of the furniture's arrays.

    Returns:
        The `PLACE_FIELDS`, and `background`, `terrain`, `sun` and `light` in place of those of `draw_appearance`.
    """
    rng = Rng(uniform(random_words(jax.random.fold_in(key, 2**20), 5 * _COUNT + 2 * _OCCLUDERS + slots + 32)))
    heading = rng.uniform(0.0, 2 * math.pi) if heading is None else jnp.asarray(heading, jnp.float32)
    into_place, is_indoors, is_tabletop = about_z(-heading), _of(place, IS_INDOORS), _of(place, IS_TABLETOP)
    position, rotation = cameras.position.reshape(-1, 3), cameras.rotation.reshape(-1, 3, 3)
    focal = jnp.broadcast_to(cameras.focal, len(position))
    watched = _Span.around(keep if watch is None else watch, into_place)
    watched = _Span(*(jnp.broadcast_to(field, (len(position), *watched.half.shape[-2:])) for field in watched))
    sun, light = _draw_light(rng, is_indoors)
    cameras = Pinhole(turned(into_place, position), turned(into_place, rotation), focal)
    stage = _Stage(place, cameras, _Span.around(keep, into_place), watched, sun)
    plan, is_avoided = _plan(rng, stage), _avoided(catalogue, avoid)
    # The table is one more box to keep clear, which ends just short of its top and of the chairs round it.
    table = _Span(plan.inner.mean(axis=0) - 0.3 * UP, (plan.inner[1] - plan.inner[0]) / 2 * (0.8 * is_tabletop))
    stage = stage._replace(keep=jax.tree.map(lambda many, one: jnp.append(many, one[None], axis=0), stage.keep, table))
    variants, positions, yaws = _deal(_propose(rng, stage, plan, is_avoided, occluders), is_avoided, slots)

    def with_table(items: Array, table: Scalar) -> Array:
        return jnp.where(is_tabletop, jnp.roll(items, 1, axis=0).at[0].set(table), items)

    sizes = with_table(jnp.asarray(facts(FURNITURE).size)[variants], plan.inner[1] - plan.inner[0])
    variants = with_table(variants, FURNITURE.variant_names.index("tabletop/plain"))
    is_present = (variants >= 0) & (np.arange(slots, dtype=np.int32) < jnp.maximum(count, is_tabletop))
    colors, floors, walls = palettes(FURNITURE), layouts().floors, wall_colors()
    shades, floor, wall = (
        rng.uniform(0, length, shape).astype(jnp.int32) % length
        for length, shape in ((colors.shape[1], (slots,)), (floors.shape[1], ()), (len(walls), ()))
    )
    patch = (plan.inner + floats([[0, -1, 0], [0, 1, 0]]) * _PARKING * _of(place, IS_STREET)) * _of(
        place, HAS_RUG | IS_STREET
    )
    unit = _of(place, floats(_PATTERN_UNITS)[IS_INDOORS.astype(int)]) * rng.uniform(0.85, 1.15)
    return {
        "background": jnp.asarray(floors)[place, floor],
        "terrain": jnp.stack([unit, heading, rng.uniform(0.0, 100.0)]),
        "sun": turned(into_place.T, sun),
        "light": light,
        "place": jnp.asarray(place, jnp.int32),
        "place_bounds": jnp.stack([patch, plan.outer]),
        "wall_color": jnp.asarray(walls)[wall],
        "furniture": jnp.where(is_present, variants, -1),
        "furniture_sizes": sizes * is_present[:, None],
        "furniture_positions": turned(into_place.T, with_table(positions, plan.inner.mean(axis=0)))
        * is_present[:, None],
        "furniture_yaws": (with_table(yaws, 0.0) + heading) * is_present,
        "furniture_colors": jnp.asarray(colors, jnp.float32)[variants, shades] * is_present[:, None, None],
    }
