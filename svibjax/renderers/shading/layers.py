"""Shade the objects in a tile, and composite them into one translucent layer that goes over the ground.

Each object is shaded once, after its parts have been blended into a single surface.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from svibjax.kernels import ops
from svibjax.kernels.control import listed, sweep, sweep_by_case, when
from svibjax.kernels.tables import ConstantTable, Rows, Total
from svibjax.kernels.values import Scalar
from svibjax.renderers.assets import IMAGE
from svibjax.renderers.geometry.vectors import NEARLY_ALL, Vec, choose, grey, larger
from svibjax.renderers.meshes.shadows import LIFT
from svibjax.renderers.raster.tables import SceneTables
from svibjax.renderers.raster.tiles import Point, Tile
from svibjax.renderers.raster.visibility import (
    MISS,
    NO_WEIGHT,
    Rays,
    Surface,
    find_surface,
    soft_transmittance,
    weight_of,
)
from svibjax.renderers.scene import Object
from svibjax.renderers.shading.daylight import shade_in_daylight
from svibjax.renderers.shading.lighting import Spot, shade_directly, shade_indirectly
from svibjax.renderers.shading.patterns import cases_of, pattern_at
from svibjax.renderers.shading.shadows import Sees, cast_shadows, gather_bounces, lights_with
from svibjax.renderers.shading.textures import object_coordinates

OnHit = Callable[[Scalar, Scalar], None]
"""A callback that gets the index of each object in a tile, and which rays hit that object, even behind others."""


class Nearest(NamedTuple):
    """The mask id, distance and normal of the nearest object that a ray hits; zeros if it hits none."""

    id: Scalar
    distance: Scalar
    normal: Vec


class Layer(NamedTuple):
    """All objects along a ray: their premultiplied radiance, their transmittance, and the nearest one's fields."""

    radiance: Vec
    transmittance: Scalar
    nearest: Nearest


class _Shown(NamedTuple):
    """An object's visible surface with its texture applied, ready to be lit."""

    spot: Spot
    distance: Scalar
    coverage: Scalar
    closeness: Scalar
    shades: Vec | None  # multiplies the object's colour
    brightness: Scalar | None  # multiplies its radiance; below 1 where a see-through texture shows the far side
    gloss: Scalar | None


def _show(tables: SceneTables, texture: int, own: Object, surface: Surface, direction: Vec) -> _Shown:
    """Turn the weighted sums of an object's surface into a point and a normal, and apply this texture there."""
    view, (blend, coverage, closeness) = tables.frame.view, surface
    share = 1 / (blend.weight + NO_WEIGHT)
    distance = (blend.distance + NO_WEIGHT) * share  # on a miss this is 1, which keeps the point off the camera
    spot = Spot(view.origin + direction * distance, (blend.normal * share).unit())
    gloss = None if blend.gloss is None else blend.gloss * share
    shown = _Shown(spot, distance, coverage, closeness, blend.tint and blend.tint * share, None, gloss)
    if not any(tables.scene.textures):
        return shown
    per_unit, own_axes = 1 / larger(own.scale, 1e-6), own.rotation.transposed
    local = own_axes.apply(spot.point - own.position) * per_unit
    u, v = object_coordinates(local, own_axes.apply(spot.normal), own.wrap)
    facing = -spot.normal.dot(direction)
    pixel = distance * (per_unit / view.focal) * (1 / larger(facing, 0.1) if texture == IMAGE else 1.1 - 0.5 * facing)
    shades, opacity = pattern_at(tables.scene.assets, texture, own.material, Vec(u, v, pixel))
    # Through the holes of chainmail, the object's far side shows too, and is darker.
    far_side = 0.3 * (1 - opacity)
    brightness = (opacity + 0.2 * far_side) / (opacity + far_side)
    shades *= shown.shades or 1.0
    return shown._replace(coverage=coverage * (opacity + far_side), shades=shades, brightness=brightness)


def _seen_from(tables: SceneTables, slot: Scalar) -> Sees:
    """The test of which parts may shadow, and reflect light onto, the object whose index is `slot`.

    The parts of other objects always may. The object's own parts may in a landscape, and at high quality if it has
    several.
    """
    if tables.scene.landscape is not None:
        return lambda _: True
    return lambda part: (part.owner != slot) | ((tables.objects[slot].pieces > 1) & tables.quality.self_shadows)


def _sample(tables: SceneTables, tile: Tile, pixel: Point, on_hit: OnHit) -> Layer:
    """Find, texture, light and composite the objects at one sample position in each pixel of a tile.

    Each stage is a sweep of its own, so that the backward pass recomputes each stage only once.
    """
    (view, _, edge, around), lights = tables.frame, tables.light_count
    nearby = listed(tables.count, lambda slot: tile.touches(tables.objects[slot].boxes.itself))
    surfaces, is_shown = Rows(nearby), Rows(nearby)
    for slot in sweep(nearby):
        surfaces[slot] = surface = find_surface(tables, slot, Rays(tile, pixel, view.ray(*pixel)[0]))
        is_shown[slot] = ops.any_lane(surface.coverage > 0)
        on_hit(slot, surface.closeness > -MISS)

    def texture_of(slot: Scalar) -> Scalar:
        texture = cases_of(tables.objects[slot].own.material.texture) if any(tables.scene.textures) else 0
        return ops.where(is_shown[slot], texture, -1)

    shown = Rows(nearby, start=0)
    for slot, texture in sweep_by_case(nearby, texture_of, tables.scene.textures):
        shown[slot] = _show(tables, texture, tables.objects[slot].own, surfaces[slot], view.ray(*pixel)[0])

    shares, mirrors, bounces = Rows(nearby, "multiply", 1, lights), Rows(nearby, "multiply", 1), Rows(nearby, "add", 0)
    for slot in sweep(nearby, only=is_shown.__getitem__):
        row, spot, sees = tables.objects[slot], shown[slot].spot, _seen_from(tables, slot)
        if tables.scene.assets.meshes:  # lift the point off the surface, or a mesh would shadow itself
            spot = spot._replace(point=spot.point + spot.normal * (LIFT * row.mesh_stretch))
        cast_shadows(tables, spot, shown[slot].coverage > 0, sees, shares, slot * lights)
        if around.landscape is None:
            for left, sent in gather_bounces(tables, spot, row.own.material, sees, slot):
                mirrors[slot], bounces[slot] = left, sent

    def radiance_of(slot: Scalar) -> Vec:
        surface, material = shown[slot], tables.objects[slot].own.material
        color = material.color * (surface.shades or grey(1.0))
        if around.landscape is not None:
            return shade_in_daylight(around, view.origin, color, surface.spot, shares[slot], surface.gloss)
        lit = view.origin, material, surface.spot
        direct = shade_directly(lights_with(tables, shares, slot * lights), *lit)
        indirect = shade_indirectly(around, *lit, (mirrors[slot], bounces[slot]), on_floor=False)
        tinted, white = map(Vec.__add__, direct, indirect)
        return (color * tinted + white) * (1.0 if surface.brightness is None else surface.brightness)

    sums, transmittance = Total(), Total("multiply", 1)
    for slot in sweep(nearby, only=is_shown.__getitem__):
        own, share, nearer = shown[slot], Total("multiply", 1), Total()
        for other in sweep(nearby, only=lambda other: is_shown[other] & (other != slot)):
            theirs = shown[other]
            share.include(soft_transmittance(theirs.coverage, theirs.distance, own.distance, edge / view.focal))
            wins_a_tie = (theirs.closeness == own.closeness) & (other < slot)
            nearer.include(ops.to_int((theirs.closeness > own.closeness) | wins_a_tie))
        weight, nearest = weight_of(own.coverage, share.value), Nearest(slot + 1, -own.closeness, own.spot.normal)
        is_nearest = (own.closeness > -MISS) & (nearer.value == 0)
        sums.include(
            (radiance_of(slot) * weight, weight, jax.tree.map(lambda field: ops.where(is_nearest, field, 0), nearest))
        )
        transmittance.include(1 - NEARLY_ALL * own.coverage)
    color, weight, nearest = sums.value
    return Layer(color * ((1 - transmittance.value) / (weight + NO_WEIGHT)), transmittance.value, nearest)


def paint_objects(tables: SceneTables, tile: Tile, on_hit: OnHit) -> Layer:
    """The layer of objects in a tile, averaged over each pixel's samples.

    `nearest` and the calls of `on_hit` come from the last sample alone, which is at the pixel's centre.
    """
    count = len(offsets := tables.quality.offsets)
    if count == 1:
        return _sample(tables, tile, tile.pixel, on_hit)
    across, down = map(ConstantTable, np.array(offsets, np.float32).T)
    mean = Total()
    for number in sweep(count):
        is_centre = number == count - 1

        def on_central_hit(slot: Scalar, is_hit: Scalar) -> None:
            for _ in when(is_centre):
                on_hit(slot, is_hit)

        layer = _sample(tables, tile, tile.pixel.moved(Point(across[number], down[number])), on_central_hit)
        nearest = choose(is_centre, layer.nearest, Nearest(0, 0.0, grey(0.0)))
        mean.include(Layer(layer.radiance * (1 / count), layer.transmittance / count, nearest))
    return mean.value
