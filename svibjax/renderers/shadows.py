"""The passes over (row of points, caster) pairs. Objects and the ground share them.

A part shades a row only if their bounds overlap as a light sees them. So most pairs are never listed.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.bundles import LANES
from svibjax.kernels.sweeps import Into, pointwise, sweep
from svibjax.kernels.worklists import Indices, WorkList, divide, entries, pack_bits, take_rows
from svibjax.renderers.assets import MESH
from svibjax.renderers.daylight import left_open, sunlit
from svibjax.renderers.lighting import Bounce, Spot, survey, unblocked
from svibjax.renderers.placed import PlacedPart, caster_kind
from svibjax.renderers.scene import Kind, Light
from svibjax.renderers.tables import Layout, Tables, reshaped
from svibjax.renderers.vectors import Plane, Vec, larger, mix, positive

NOWHERE = -1e9


class Bounds(NamedTuple):
    """How far a row of points or a part reaches each way, as a light sees them.

    A lamp sees in perspective, with depth as −1 / distance. A penumbra is then its radius times a difference of depths.
    """

    right: Array
    left: Array
    up: Array
    down: Array
    far: Array
    near: Plane  # minus the least depth


class Casters(NamedTuple):
    """Of each frame."""

    by_kind: Array  # [F, kinds, words]: packed
    bounds: Bounds  # [F, lights, parts]
    lights: Light  # [F × lights]
    # Packed: the parts that each object sees, [F × O, 1, words], and those that may shade it, [F × O, lights, words].
    of_objects: tuple[Array, ...] = ()


def _axes(light: Light) -> tuple[Vec, Vec, Vec]:
    right = light.axis.cross(Vec(1e-3, 3e-4, 1.0)).unit()
    return right, right.cross(light.axis), light.axis


def _perspective(light: Light, distance: Array) -> tuple[Array, Array]:
    """The scale across the light's axis, and the depth, at a distance along it."""
    closeness = 1 / larger(distance, 1e-4)
    is_lamp = light.nearness > 0
    return jnp.where(is_lamp, closeness, 1.0), jnp.where(is_lamp, -closeness, distance)


def point_bounds(light: Light, point: Vec) -> Bounds:
    x, y, z = ((point - light.position).dot(axis) for axis in _axes(light))
    scale, depth = _perspective(light, z)
    return lax.stop_gradient(Bounds(x * scale, -x * scale, y * scale, -y * scale, depth, -depth))


def lit_bounds(light: Light, spot: Spot, is_shown: Array) -> Bounds:
    """A point's bounds, or `NOWHERE` if a shadow there would change nothing."""
    offset = spot.point * light.nearness - light.position
    is_lit = is_shown & (offset.dot(spot.normal) < 0) & (offset.dot(light.axis) > 0)
    return Bounds(*(jnp.where(is_lit, bound, NOWHERE) for bound in point_bounds(light, spot.point)))


def _part_bounds(light: Light, part: PlacedPart) -> Bounds:
    (x, wide), (y, tall), (z, deep) = (
        ((part.center - light.position).dot(axis), part.bound(axis) + 0.02 * part.radius) for axis in _axes(light)
    )
    (near, least), (far, most) = _perspective(light, z - deep), _perspective(light, z + deep)
    sides = (larger(side * near, side * far) for side in (wide + x, wide - x, tall + y, tall - y))
    return lax.stop_gradient(Bounds(*sides, most, -least))  # type: ignore[call-arg]


def _may_shade(light: Light, row: Bounds, part: Bounds) -> Array:
    behind = row.far + part.near
    penumbra = light.radius * mix(1.1, 1.5, light.nearness) * positive(behind)
    gaps = row.right + part.left, row.left + part.right, row.up + part.down, row.down + part.up
    return (behind > 0) & (functools.reduce(jnp.minimum, gaps) > -penumbra)


def _kinds(layout: Layout) -> list[int]:
    return sorted(set(map(caster_kind, layout.kinds)))


def list_casters(layout: Layout, tables: Tables) -> Casters:
    parts = reshaped(tables.parts, layout.frames, 1, -1)
    kind = jnp.where(parts.kind == Kind.ICOSAHEDRON, Kind.ELLIPSOID.value, parts.case)
    by_kind = pack_bits(parts.casts_shadow & (kind == np.array(_kinds(layout), np.int32)[None, :, None]))
    lights = jax.tree.map(lambda *columns: jnp.stack(columns, axis=1), *tables.frames.around.lights)
    bounds = pointwise(_part_bounds, reshaped(lights, layout.frames, -1, 1), parts)
    padding = [(0, 0), (0, 0), (0, -kind.shape[2] % min(32, kind.shape[2]))]  # here it is cheaper than for each row
    casters = Casters(by_kind, jax.tree.map(lambda bound: jnp.pad(bound, padding), bounds), reshaped(lights, -1))
    if tables.glows is None:
        return casters
    frames = layout.frame_of_rows(layout.objects)
    seen = _seen_by_objects(layout, tables)
    return casters._replace(
        of_objects=(seen, seen & may_shade(casters, frames, _object_bounds(layout, tables, bounds)))
    )


def _seen_by_objects(layout: Layout, tables: Tables) -> Array:
    """The other objects' parts; and with self-shadows, an object's own if it has several, or a mesh."""
    owners = np.arange(layout.objects * layout.slots)[None] // layout.slots
    seen = jnp.asarray(np.tile(owners != np.arange(layout.objects)[:, None], (layout.frames, 1)))
    if layout.quality.self_shadows:
        pieces = tables.parts.present * jnp.where(tables.parts.case == MESH, 2, 1)
        seen |= pieces.reshape(-1, layout.slots).sum(axis=1, keepdims=True) > 1
    return pack_bits(seen)[:, None]


def _object_bounds(layout: Layout, tables: Tables, of_parts: Bounds) -> Bounds:
    """[F × O, lights]."""
    shape = layout.frames, -1, layout.objects, layout.slots
    most = jnp.where(tables.parts.present.reshape(shape), jnp.stack(of_parts, axis=1).reshape(shape), NOWHERE).max(
        axis=3
    )
    return Bounds(
        *jnp.unstack(jnp.swapaxes(most, 1, 2).reshape(layout.frames * layout.objects, len(Bounds._fields), -1), axis=1)
    )


def may_shade(casters: Casters, frames: Array, bounds: Bounds) -> Array:
    """[R, lights, words]: which parts may hide each light from rows with these `bounds` [R, lights], packed."""
    rows = reshaped(bounds, len(frames), -1, 1)
    lights = reshaped(casters.lights, -1, rows.far.shape[1], 1)
    lights, parts = jax.tree.map(lambda table: take_rows(table, frames), (lights, casters.bounds))
    return pack_bits(pointwise(_may_shade, lights, rows, parts))


def _by_kind(casters: Casters, frames: Array, wanted: Array) -> Array:
    """From [R, rays, words] to [kinds, R × rays, words]."""
    masks = wanted[None] & jnp.swapaxes(take_rows(casters.by_kind, frames), 0, 1)[:, :, None]
    return masks.reshape(len(masks), -1, masks.shape[-1])


def _pairs(layout: Layout, casters: Casters, frames: Array, wanted: Array, chunk: int) -> WorkList:
    """Of a row and a part, from `wanted` [R, 1, words]."""

    def locate(frames: Array, row: Array, part: Array) -> Indices:
        frame = take_rows(frames, row)
        return {"row": row, "frame": frame, "part": frame * (layout.objects * layout.slots) + part}

    return entries(_by_kind(casters, frames, wanted), chunk, locate, frames)


def open_shares(layout: Layout, tables: Tables, casters: Casters, frames: Array, wanted: Array, points: Vec) -> Array:
    """How open each row of `points` lies, among the parts in `wanted` [R, 1, words]."""

    def shader(kind: int, part: PlacedPart, row: Vec) -> Array:
        return left_open(kind, part, row)

    return sweep(
        _pairs(layout, casters, frames, wanted, layout.long_chunk),
        [functools.partial(shader, kind) for kind in _kinds(layout)],
        Into("row", len(frames), "multiply", 1),
        part=tables.parts,
        row=points,
    )


def survey_parts(
    layout: Layout, tables: Tables, casters: Casters, frames: Array, wanted: Array, spots: Spot, spreads: Array
) -> tuple[Array, Bounce]:
    """What the parts in `wanted` [R, words] do to indirect light. Row r of `spots` lies in frame `frames[r]`."""

    def shader(kind: int, frame: Vec, part: PyTree, row: PyTree) -> tuple[Array, Bounce]:
        return survey(kind, frame, *part, *row)

    return sweep(
        _pairs(layout, casters, frames, wanted[:, None], layout.chunk),
        [functools.partial(shader, kind) for kind in _kinds(layout)],
        (Into("row", len(frames), "multiply", 1), Into("row", len(frames))),
        frame=tables.frames.view.origin,
        part=(tables.parts, tables.glows),
        row=(spots, spreads),
    )


def clear_shares(
    layout: Layout, tables: Tables, casters: Casters, frames: Array, wanted: Array, points: Vec
) -> list[Array]:
    """The share of each light that the parts in `wanted` [R, lights, words] leave at each row of `points`."""
    lights = wanted.shape[1]

    def locate(frames: Array, ray: Array, part: Array) -> Indices:
        row, light = divide(ray, lights)
        frame = take_rows(frames, row)
        part += frame * (layout.objects * layout.slots)
        return {"row": row, "ray": light * len(frames) + row, "light": frame * lights + light, "part": part}

    def shader(kind: int, light: Light, part: PyTree, row: Vec) -> Array:
        placed, glow = part
        return sunlit(kind, light, placed, row) if glow is None else unblocked(kind, light, placed, glow.solidity, row)

    shares = sweep(
        entries(_by_kind(casters, frames, wanted), layout.long_chunk, locate, frames),
        [functools.partial(shader, kind) for kind in _kinds(layout)],
        Into("ray", lights * len(frames), "multiply", 1),
        light=casters.lights,
        part=(tables.parts, tables.glows),
        row=points,
    )
    return list(jnp.unstack(shares.reshape(lights, -1, LANES)))
