"""Turn a scene's boxes and cameras into the fields of its place."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, uniform
from svibjax.core.schedule import schedule_for
from svibjax.core.types import Tensor
from svibjax.kernels import ops
from svibjax.kernels.ir import Table
from svibjax.kernels.programs import Builder
from svibjax.kernels.tables import read, write
from svibjax.kernels.values import Scalar, as_value, lane_number
from svibjax.objects.catalogue import FURNITURE, Catalogue
from svibjax.objects.facts import facts, look_alike
from svibjax.objects.modelling import Box
from svibjax.objects.natural import palettes
from svibjax.objects.places import HAS_RUG, IS_INDOORS, IS_STREET, IS_TABLETOP, layouts, wall_colors
from svibjax.renderers.geometry.vectors import Vec, choose, compose, smaller
from svibjax.renderers.shading.enclosure import about_vertical
from svibjax.tasks.catalogue_scenes.boxes import FAR, about_z, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.furnishing.choosing import Piece, choose_pieces
from svibjax.tasks.catalogue_scenes.furnishing.spans import Span
from svibjax.tasks.catalogue_scenes.furnishing.stage import Draws, Plan, Stage, draw_plan, look_up

FURNITURE_COUNTS = (5, 10, 16)
"""The most pieces of furniture at each level of difficulty."""

_PARKING = 2.6  # the width of the lane on either side of a road
_PATTERN_UNITS = np.where(IS_INDOORS, 0.28, 0.6)  # the length in metres of a unit of each place's ground pattern
_SHAPES = {
    "place_bounds": (2, 2, 3),
    "furniture_colors": (2, 3),
    **dict.fromkeys(("background", "place", "furniture", "furniture_yaws"), ()),
}  # any other field, or one slot of it, is a flat list

Elements = dict[str, list[Scalar]]


def draw_place(word: Array, allowed: Tensor) -> Array:
    """Draw the index of one of the `allowed` [P] `PLACES` from a random uint32, or 0 if none is allowed."""
    ranks = (allowed & np.tri(len(allowed), dtype=bool)).sum(axis=1, dtype=np.int32)
    return (ranks <= below(word, jnp.maximum(ranks[-1], 1))).sum(dtype=jnp.int32) % len(allowed)


def _spans(boxes: Box, into_place: Array) -> Array:
    """[..., 2, 3]: the centre and half sides, in the place's frame, of the box along its axes round each of `boxes`."""
    half = turned(jnp.abs(compose(into_place, boxes.axes)), boxes.half)
    return jnp.stack(jnp.broadcast_arrays(turned(into_place, boxes.center), half), axis=-2)


def _avoided(catalogue: Catalogue, avoid: Array) -> Array:
    """[V]: the variants of `FURNITURE` that may be taken for any of the categories `avoid` of another catalogue."""
    alike = look_alike(catalogue, FURNITURE).repeat([len(each.variants) for each in FURNITURE.categories], axis=1)
    return (jnp.asarray(alike)[avoid] & (avoid >= 0)[:, None]).any(axis=0)


def _place_fields(stage: Stage, plan: Plan, draws: Draws) -> Elements:
    """The fields that describe the whole place."""
    place, heading, floors, walls = read(stage.place, 0), read(stage.heading, 0), layouts().floors, wall_colors()
    patch = Span(plan.inner.center, plan.inner.half + Vec(0.0, _PARKING * stage.of_place(IS_STREET), 0.0))
    has_patch = stage.of_place(HAS_RUG | IS_STREET)
    return {
        "background": look_up(floors.ravel(), place * floors.shape[1] + draws.below(floors.shape[1])),
        "terrain": [stage.of_place(_PATTERN_UNITS) * draws.uniform(0.85, 1.15), heading, draws.uniform(0.0, 100.0)],
        "sun": [*about_vertical(plan.sun, heading)],
        "light": [*plan.light],
        "place": [place],
        "place_bounds": [*patch.low * has_patch, *patch.high * has_patch, *plan.outer.low, *plan.outer.high],
        "wall_color": look_up(walls, draws.below(len(walls))),
    }


def _slot_fields(stage: Stage, plan: Plan, slot: Scalar, piece: Piece) -> Elements:
    """The fields of one slot, which holds `piece` or, if it is the first of a tabletop, the table."""
    is_table, heading, colors = stage.of_place(IS_TABLETOP) & (slot == 0), read(stage.heading, 0), palettes(FURNITURE)
    size = choose(is_table, plan.inner.half * 2.0, Vec(*look_up(facts(FURNITURE).size, piece.variant)))
    table = Piece(FURNITURE.variant_names.index("tabletop/plain"), plan.inner.center, 0.0)
    variant, position, yaw = choose(is_table, table, piece)
    is_present = is_table | ((variant >= 0) & (slot < read(stage.most_pieces, 0)))
    # A room's large furniture takes the same row of each palette, so that the woods match.
    is_large = np.array([each.supercategory == "furniture" for each in FURNITURE.categories for _ in each.variants])
    draws = Draws(stage.seeds, ops.where(look_up(is_large, variant)[0], -2, -3 - slot))
    shade = variant * colors.shape[1] + draws.below(colors.shape[1])
    fields = {
        "furniture_sizes": [*size],
        "furniture_positions": [*about_vertical(position, heading)],
        "furniture_yaws": [yaw + heading],
        "furniture_colors": look_up(colors.reshape(-1, 6), shade),
    }
    shown = jax.tree.map(lambda element: ops.where(is_present, element, 0.0), fields)
    return shown | {"furniture": [ops.where(is_present, variant, -1)]}


def _written(fields: Elements, row: Scalar, rows: tuple[int, ...]) -> dict[str, Table]:
    """Write each field's elements to one row of a new table, whose leading axes are `rows`."""
    tables = {}
    for name, elements in fields.items():
        tables[name] = Table((*rows, *_SHAPES.get(name, [len(elements)])), as_value(elements[0]).dtype)
        for place, element in enumerate(elements):
            write(tables[name], row * len(elements) + place, [element])
    return tables


def _run(arrays: dict[str, Array], slots: int) -> dict[str, Array]:
    """Trace the program that furnishes a place, and run it."""
    schedule = schedule_for(jax.default_backend())
    builder = Builder(schedule, math.prod(schedule.tile))
    stage = Stage(**builder.given(arrays))
    plans = builder.tabulate("plan", 1, lambda _: draw_plan(stage, Draws(stage.seeds, 0)))
    plan = builder.compute(lambda: plans[0])
    piece_in = choose_pieces(builder, stage, plan, slots)
    for _ in builder.kernel("place", 1):
        tables = _written(_place_fields(stage, plan, Draws(stage.seeds, -1)), 0, ())
    for step in builder.kernel("slots", -(-slots // builder.lanes)):
        slot = smaller(step * builder.lanes + lane_number(), slots - 1)
        piece = piece_in(slot - ops.to_int(stage.of_place(IS_TABLETOP)))
        tables |= _written(_slot_fields(stage, plan, slot, piece), slot, (slots,))
    return builder.run(tables)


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
        key: A key from `example_key`. It may be the one that the scene was drawn with.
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
    # A key's own bits are as random as those drawn from it, and using them spares XLA a Threefry loop.
    words = jax.random.key_data(key)
    heading = 2 * math.pi * uniform(words[0] << 21 | words[1] << 21 >> 11) if heading is None else heading
    into_place = about_z(-heading)
    poses = jnp.concatenate([cameras.position.reshape(-1, 1, 3), cameras.rotation.reshape(-1, 3, 3)], axis=1)
    poses, kept = turned(into_place, poses), _spans(keep, into_place)
    watched, sides = kept if watch is None else _spans(watch, into_place), np.array([[-1], [1]], np.float32)
    outermost = jnp.where(kept[:, 1:, :1] > 0, kept[:, :1] * sides + kept[:, 1:], -FAR), poses[:, :1] * sides
    arrays = {
        "seeds": (words >> 11).astype(jnp.float32),
        "place": jnp.asarray(place, jnp.int32),
        "heading": jnp.asarray(heading, jnp.float32),
        "most_pieces": jnp.asarray(count, jnp.int32),
        "occluders": jnp.asarray(occluders, jnp.int32),
        "cameras": poses,
        "focals": jnp.broadcast_to(cameras.focal, len(poses)),
        "keep": kept,
        "watch": jnp.broadcast_to(watched, (len(poses), *watched.shape[-3:])),
        "bounds": jnp.stack([each.max(axis=0) for each in outermost]) * sides,
        "is_avoided": _avoided(catalogue, jnp.full(1, -1, jnp.int32) if avoid is None else avoid),
    }
    return _run(jax.lax.stop_gradient(arrays), slots)
