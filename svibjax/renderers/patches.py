"""From what an object shows in a tile to its share of the light there. Each is shaded once."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.kernels.sweeps import Into, sweep
from svibjax.kernels.worklists import rows_where, take_rows
from svibjax.renderers.assets import IMAGE
from svibjax.renderers.daylight import shade_in_daylight
from svibjax.renderers.lighting import NEARLY_ALL, Spot, mirror_spread, shade_directly, shade_indirectly
from svibjax.renderers.meshes.shadows import LIFT
from svibjax.renderers.patterns import cases_of, pattern_at
from svibjax.renderers.scene import Object
from svibjax.renderers.shadows import NOWHERE, Bounds, Casters, clear_shares, lit_bounds, may_shade, survey_parts
from svibjax.renderers.tables import FrameRow, Layout, Tables
from svibjax.renderers.textures import object_coordinates
from svibjax.renderers.tiles import Point
from svibjax.renderers.vectors import Plane, Vec, grey, larger
from svibjax.renderers.visibility import MISS, NO_WEIGHT, Overlap, Patches, find_surfaces, occlude, weight_of


class Nearest(NamedTuple):
    """The hard fields of the nearest object; zeros where there is none, and None unless asked for."""

    id: Array
    distance: Array | None
    normal: Vec | None


class Layer(NamedTuple):
    """All objects along a ray. Their colour is `color` / `weight`, and they leave `clear` of what is behind."""

    color: Vec
    weight: Array
    clear: Array
    nearest: Nearest
    amodal: Array | None  # with a row for each tile and object

    @property
    def premultiplied(self) -> Vec:
        return self.color * ((1 - self.clear) / (self.weight + NO_WEIGHT))


class _Shown(NamedTuple):
    """A surface, ready to be lit."""

    spot: Spot
    distance: Array
    coverage: Array
    shades: Vec | None  # multiplies the object's colour
    brightness: Plane | None
    gloss: Array | None


def _show(layout: Layout, texture: int, frame: FrameRow, object: Object, patch: PyTree, whole: Point) -> PyTree:
    """In a landscape, where objects shade themselves, also its bounds as the sun sees them."""
    corner, (blend, coverage, _) = patch
    direction, share = frame.view.ray(*corner.moved(whole))[0], 1 / (blend.weight + NO_WEIGHT)
    distance = (blend.distance + NO_WEIGHT) * share  # on a miss, a point apart from the camera
    spot = Spot(frame.view.origin + direction * distance, (blend.normal * share).unit())
    surface = _Shown(spot, distance, coverage, blend.tint and blend.tint * share, None, None)
    if blend.gloss is not None:
        surface = surface._replace(gloss=blend.gloss * share)
    if frame.around.landscape is not None:
        return surface, lit_bounds(frame.around.lights[0], spot, coverage > 0)._replace(near=None)
    if not any(layout.textures):
        return surface, None
    per_unit, own_axes = 1 / larger(object.scale, 1e-6), object.rotation.transposed
    local = own_axes.apply(spot.point - object.position) * per_unit
    u, v = object_coordinates(local, own_axes.apply(spot.normal), object.wrap)
    facing = -spot.normal.dot(direction)
    pixel = (
        distance * (per_unit / frame.view.focal) * (1 / larger(facing, 0.1) if texture == IMAGE else 1.1 - 0.5 * facing)
    )
    shades, opacity = pattern_at(layout.assets, texture, object.material, Vec(u, v, pixel))
    # Through the holes of a mesh its far side shows too, in its own shade.
    far_side = 0.3 * (1 - opacity)
    brightness = (opacity + 0.2 * far_side) / (opacity + far_side)
    shades *= surface.shades or 1.0
    return surface._replace(coverage=coverage * (opacity + far_side), shades=shades, brightness=brightness), None


def _shade(layout: Layout, frame: FrameRow, object: Object, patch: PyTree) -> Layer:
    surface, (clear, seen), showing, closeness, number = patch
    camera, color = frame.view.origin, object.material.color * (surface.shades or grey(1.0))
    if frame.around.landscape is None:
        lit = frame.around, camera, object.material, surface.spot
        tinted, white = map(Vec.__add__, shade_directly(*lit, clear), shade_indirectly(*lit, seen, on_floor=False))
        radiance = (color * tinted + white) * (1.0 if surface.brightness is None else surface.brightness)
    else:
        radiance = shade_in_daylight(frame.around, camera, color, surface.spot, clear[0], surface.gloss)
    weight, is_hit = weight_of(surface.coverage, showing), closeness > -MISS
    is_nearest = is_hit & (showing[0].is_nearest * showing[1].is_nearest > 0)
    nearest = jax.tree.map(
        lambda field: jnp.where(is_nearest, field, 0), Nearest(number, -closeness, surface.spot.normal)
    )
    return only_wanted(
        layout, Layer(radiance * weight, weight, 1 - NEARLY_ALL * surface.coverage, nearest, is_hit.astype(jnp.int32))
    )


def only_wanted(layout: Layout, layer: PyTree) -> PyTree:
    """`layer` without the fields that no output needs."""
    outputs, (number, distance, normal) = layout.settings.outputs, layer.nearest
    nearest = Nearest(
        number, distance if {"depth", "flow"} & {*outputs} else None, normal if "normals" in outputs else None
    )
    return layer._replace(nearest=nearest, amodal=layer.amodal if "amodal_masks" in outputs else None)


def _light_reaching(
    layout: Layout, tables: Tables, casters: Casters, patches: Patches, shown: Array, spots: Spot, bounds: Bounds
) -> PyTree:
    """What the parts of each patch's frame leave of each light, and what they do to the rest of the light."""
    if (mesh := tables.parts.mesh) is not None:  # a mesh would shade its own surface
        lifts = jnp.where(mesh.number < 0, 0, LIFT * functools.reduce(jnp.maximum, mesh.stretch))
        lift = take_rows(lifts.reshape(-1, layout.slots).max(axis=1), patches.object)[:, None]
        spots = spots._replace(point=spots.point + spots.normal * lift)
    if tables.glows is None:
        wanted = jnp.where(shown[:, None, None], may_shade(casters, patches.frame, bounds), 0)
        return clear_shares(layout, tables, casters, patches.frame, wanted, spots.point), None
    others, shading = (
        jnp.where(shown[:, None, None], take_rows(mask, patches.object), 0) for mask in casters.of_objects
    )
    spreads = take_rows(mirror_spread(tables.objects.material), patches.object)
    return (
        clear_shares(layout, tables, casters, patches.frame, shading, spots.point),
        survey_parts(layout, tables, casters, patches.frame, others[:, 0], spots, spreads),
    )


def draw_patches(layout: Layout, tables: Tables, casters: Casters, patches: Patches, lanes: Point, room: int) -> Layer:
    """Each patch's share of the layer over its tile. The patches hold at most `room` parts."""
    count, frame = len(patches.tile), patches.frame
    surfaces, shown = find_surfaces(layout, tables, patches, lanes, room)

    indices = {"patch": None, "frame": frame, "object": patches.object}
    by_texture = in_view = rows_where(shown[None], layout.chunk, **indices)
    if any(layout.textures):
        texture = take_rows(cases_of(tables.objects.material.texture), patches.object)
        masks = shown[None] & (texture[None] == np.array(layout.textures, np.int32)[:, None])
        by_texture = rows_where(masks, layout.chunk, **indices)
    visible, bounds = sweep(
        by_texture,
        [functools.partial(_show, layout, texture) for texture in layout.textures],
        (Into("patch", count), Into("patch", count, "max", NOWHERE, has_lanes=False)),
        frame=tables.frames,
        object=tables.objects,
        patch=(patches.corner, surfaces),
        whole=lanes,
    )
    seam = take_rows(tables.frames.edge / tables.frames.view.focal, frame)
    overlaps = Overlap(visible.coverage, visible.distance, seam, jnp.zeros_like(seam), surfaces.closeness)
    showing = occlude(overlaps, patches.tile, shown, layout.objects, layout.chunk)
    light = _light_reaching(layout, tables, casters, patches, shown, visible.spot, bounds)
    summed = Into("patch", count)
    return sweep(
        in_view,
        [functools.partial(_shade, layout)],
        Layer(summed, summed, Into("patch", count, "multiply", 1), summed, summed),  # type: ignore[arg-type]
        frame=tables.frames,
        object=tables.objects,
        patch=(visible, light, showing, surfaces.closeness, patches.object - frame * layout.objects + 1),
    )
