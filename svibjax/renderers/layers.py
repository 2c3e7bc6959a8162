"""The objects of a scene, as one translucent layer over a block of pixels.

Each object finds its nearest surface among its parts, is shaded once with its own material, and
is merged by coverage and depth. So edges are smooth, and gradients cross silhouettes and occlusion.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.renderers.camera import View
from svibjax.renderers.daylight import shade_in_daylight
from svibjax.renderers.fusion import keep
from svibjax.renderers.lighting import Stage, shade
from svibjax.renderers.loops import fold, select_case, take
from svibjax.renderers.scene import Kind
from svibjax.renderers.textures import object_coordinates, pattern
from svibjax.renderers.vectors import Plane, Vec, larger, mix, ramp, rgb, smaller

MISS = 1e9
NEAR = 1e-2


class Lens(NamedTuple):
    """How one pass looks at the scene. `edge` and `softness` are in pixels."""

    view: View
    edge: Plane
    softness: Plane
    self_shadows: bool
    sparse: bool


class Surface(NamedTuple):
    """One object along each ray. Only `hit` is hard: the exact distance, or MISS."""

    coverage: Array
    distance: Array
    normal: Vec
    tint: Array | None
    hit: Array


class Layer(NamedTuple):
    """All objects along each ray. `color` is multiplied by `coverage`; the fields from `hit` on are hard."""

    color: Array  # [3, T]
    coverage: Array
    distance: Array
    hit: Array
    ids: Array
    normal: Vec
    amodal: Array  # [O, T]


def empty_layer(pixels: int, objects: int) -> Layer:
    zero, black = jnp.zeros(pixels, jnp.float32), jnp.zeros((3, pixels), jnp.float32)
    ids, amodal = jnp.zeros(pixels, jnp.int32), jnp.zeros((objects, pixels), bool)
    return Layer(black, zero, zero, zero + MISS, ids, Vec(zero, zero, zero), amodal)


def _share(coverage: Array, before: Array, in_front: Array) -> Array:
    """The new surface's share of what shows, when it joins others that cover `before`."""
    return coverage * (1 - before * (1 - in_front)) / (coverage + before - coverage * before + 1e-7)


def _trace(stage: Stage, lens: Lens, index: Array, parts: Array, direction: Vec) -> Surface:
    """The surface of object `index`, from those of its parts that `parts` selects."""
    scene, view = stage.scene, lens.view
    owner = take(scene.objects, index)
    shape = direction.x.shape

    def add_part(slot: Array, surface: Surface) -> Surface:
        row = index * parts.shape[0] + slot

        def meet(kind: Kind) -> tuple[Array, Array, Vec]:
            part = stage.parts.row(row)
            solid, origin = part.solid(kind), part.local_point(view.origin)
            local, to_world = part.local_direction(direction, kind)
            closest = -origin.dot(local)
            start = keep(origin + local * closest)
            pixel = origin.length() / view.focal
            entry = keep(solid.entry(start, local, lens.softness * pixel))
            _, normal = solid.surface(start + local * entry, (lens.edge + lens.softness) * pixel)
            return solid.gap(start, local), (closest + entry) * to_world, part.world_normal(normal)

        part = stage.parts.row(row)
        gap, distance, normal = select_case(part.kind, scene.kinds, meet)
        sunk = scene.ground.heights[0] - view.origin.z - direction.z * distance
        gap = jnp.where(distance > NEAR, larger(gap, sunk), MISS)
        width = larger(distance, NEAR) * ((lens.edge + lens.softness) / view.focal)
        coverage = ramp(-gap / width)
        # Catalogue objects have windows and labels that stand only just proud of other parts.
        seam = width if scene.landscape is None else 0.12 * width
        in_front = ramp((surface.distance - distance) / (seam + owner.blend * owner.scale))
        share = _share(coverage, surface.coverage, in_front)
        return Surface(
            coverage=larger(surface.coverage, coverage),
            distance=mix(surface.distance, distance, share),
            normal=mix(surface.normal, normal, share),
            tint=None if surface.tint is None else mix(surface.tint, rgb(part.tint), share),
            hit=jnp.where(gap < 0, smaller(surface.hit, distance), surface.hit),
        )

    zero = jnp.zeros(shape, jnp.float32)
    distance = zero + (Vec.of(owner.position) - view.origin).length()
    tint = jnp.stack([zero] * 3) if scene.tinted else None
    return fold(parts, add_part, Surface(zero, distance, direction * -1.0, tint, zero + MISS), sparse=lens.sparse)


def _radiance(stage: Stage, lens: Lens, index: Array, surface: Surface, direction: Vec) -> tuple[Array, Plane]:
    """The light that object `index` sends to the camera, and its opacity."""
    scene, parts = stage.scene, stage.parts
    owner = take(scene.objects, index)
    material = owner.material
    point, normal = keep(lens.view.origin + direction * surface.distance), surface.normal
    if scene.landscape is not None:
        color = rgb(material.color) * (1.0 if surface.tint is None else surface.tint)
        return shade_in_daylight(stage, color, point, normal, direction, surface.coverage > 0, lens.sparse), 1.0
    own = parts.owner == index
    shadows_itself = lens.self_shadows & ((own & parts.present).sum() > 1)
    casters = parts.casts_shadow & (shadows_itself | ~own)
    light = shade(stage, material, casters, point, normal, direction * -1.0, on_floor=False, sparse=lens.sparse)

    per_unit = 1 / larger(owner.scale, 1e-6)
    local = keep((point - Vec.of(owner.position)).times_transposed(owner.rotation) * per_unit)
    u, v = object_coordinates(local, keep(normal.times_transposed(owner.rotation)), owner.wrap)
    scale = material.texture_scale
    pixel = surface.distance * (per_unit / lens.view.focal) * (1.1 + 0.5 * normal.dot(direction))
    shades, opacity = pattern(material.texture, scene.textures, u * scale, v * scale, pixel * scale)
    color = shades * rgb(material.color) * (1.0 if surface.tint is None else surface.tint)
    # Through the holes of a mesh its far side shows too, in its own shade.
    far_side = 0.3 * (1 - opacity)
    brightness = (opacity + 0.2 * far_side) / (opacity + far_side)
    return (color * light.tinted + light.white) * brightness, opacity + far_side


def paint_objects(stage: Stage, lens: Lens, parts: Array, x: Array, y: Array) -> Layer:
    """The layer at image points (x, y), from the parts that `parts` ([O, P]) selects."""
    objects = stage.scene.objects
    direction = keep(lens.view.ray(x, y)[0])
    count = parts.shape[0]
    # Back to front, as merging is exact for any number of objects that arrive in that order.
    order = jnp.argsort(-(Vec.of(objects.position) - lens.view.origin).length()).astype(jnp.int32)

    def add_object(rank: Array, layer: Layer) -> Layer:
        index = take(order, rank)
        surface = _trace(stage, lens, index, take(parts, index), direction)
        surface = surface._replace(normal=keep(surface.normal.unit()))
        radiance, opacity = _radiance(stage, lens, index, surface, direction)
        coverage = surface.coverage * opacity
        width = larger(surface.distance, NEAR) * ((lens.edge + lens.softness) / lens.view.focal)
        in_front = ramp((layer.distance - surface.distance) / width)
        shown = coverage * (1 - layer.coverage * (1 - in_front))
        nearest = surface.hit < layer.hit
        is_object = (jnp.arange(count) == index)[:, None]
        return Layer(
            color=layer.color * (1 - coverage * in_front) + radiance * shown,
            coverage=layer.coverage + coverage * (1 - layer.coverage),
            distance=mix(layer.distance, surface.distance, _share(coverage, layer.coverage, in_front)),
            hit=smaller(layer.hit, surface.hit),
            ids=jnp.where(nearest, index + 1, layer.ids),
            normal=surface.normal.map(lambda new, old: jnp.where(nearest, new, old), layer.normal),
            amodal=layer.amodal | (is_object & (surface.hit < MISS)),
        )

    return fold(parts.any(axis=1)[order], add_object, empty_layer(x.size, count), sparse=lens.sparse)
