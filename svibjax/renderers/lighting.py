"""The light that reaches a surface point, and what the surface sends to the camera.

Direct light has soft shadows. Indirect light is one analytic bounce: off the floor, off the
backdrop and off each part, which counts as a ball of the same bulk.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.renderers.loops import fold, select_case, take
from svibjax.renderers.placed import PlacedParts
from svibjax.renderers.scene import Kind, Light, Material, Scene
from svibjax.renderers.textures import solidity
from svibjax.renderers.vectors import Plane, Vec, clamp, inverse_root, larger, mix, positive, ramp, smaller

BLACK = Vec(0.0, 0.0, 0.0)


class Beam(NamedTuple):
    """One light as a point sees it."""

    direction: Vec
    color: Vec
    strength: Array
    spread: Array  # the light's angular radius
    distance: Array


class Surroundings(NamedTuple):
    """What the parts of a scene do to the light at a point."""

    clear: Array  # the unblocked share of each light, and last of the mirror direction
    hidden: Array  # the share of the hemisphere that parts fill
    bounced: Vec
    mirrored: Vec


class Stage(NamedTuple):
    """A scene with what shading needs worked out once per frame."""

    scene: Scene
    parts: PlacedParts
    floor_color: Vec
    heading: Vec
    part_color: Array  # [N, 3]
    part_solidity: Array  # [N]
    part_beams: list[Beam]  # at each part's centre
    part_floor_light: Vec


class Shading(NamedTuple):
    """Outgoing light is colour × `tinted` + `white`, so that a texture can be applied afterwards."""

    tinted: Vec
    white: Vec


def beams_at(lights: Light, point: Vec) -> list[Beam]:
    beams = []
    for index in range(lights.radius.shape[0]):
        light = Light(*(field[index] for field in lights))
        offset = Vec.of(light.position) - point * light.nearness
        closeness = inverse_root(offset.dot(offset) + light.radius**2 * light.nearness)
        direction = offset * closeness
        strength = closeness**2 * positive(-direction.dot(Vec.of(light.axis)))
        distance = offset.dot(direction) + 1e6 * (1 - light.nearness)
        beams.append(Beam(direction, Vec.of(light.intensity), strength, light.radius * closeness, distance))
    return beams


def _floor_light(lights: Light, point: Vec) -> Vec:
    """The unshadowed light on level ground."""
    total = BLACK
    for index in range(lights.radius.shape[0]):
        light = Light(*(field[index] for field in lights))
        offset = Vec.of(light.position) - point * light.nearness
        facing = positive(-offset.dot(Vec.of(light.axis))) * positive(offset.z)
        total = total + Vec.of(light.intensity) * (facing / (offset.dot(offset) + 1e-6) ** 2)
    return total


def set_stage(scene: Scene, parts: PlacedParts) -> Stage:
    ground, material = scene.ground, scene.objects.material
    floor_color = Vec.of(ground.material.color) * solidity(ground.material.texture) ** 2
    center = Vec.of(parts.center)
    below = Vec(center.x, center.y, ground.heights[0])
    per_object = parts.kind.shape[0] // material.color.shape[0]
    return Stage(
        scene=scene,
        parts=parts,
        floor_color=floor_color,
        heading=Vec(jnp.cos(ground.heading), jnp.sin(ground.heading), jnp.float32(0)),
        part_color=jnp.repeat(material.color, per_object, axis=0) * parts.tint,
        part_solidity=jnp.repeat(solidity(material.texture), per_object),
        part_beams=beams_at(scene.lights, center),
        part_floor_light=floor_color * _floor_light(scene.lights, below),
    )


def _part_glow(stage: Stage, index: Array, outward: Vec) -> Vec:
    """The mean radiance of the side of a part that faces `outward`."""
    light = (
        take(stage.part_floor_light, index) * (0.5 - 0.3 * outward.z) + Vec.of(stage.scene.ambience.sky) * 0.5
    )
    for beam in stage.part_beams:
        direction, strength = take((beam.direction, beam.strength), index)
        light = light + beam.color * strength * positive(0.15 + 0.7 * outward.dot(direction))
    return light * Vec.of(take(stage.part_color, index))


def _survey(
    stage: Stage, casters: Array, point: Vec, normal: Vec, rays: list[Beam], sparse: bool
) -> Surroundings:
    """Test `rays` (the lights, then the mirror direction) against each part in `casters`."""
    shape = point.x.shape

    def stacked(planes: list[Plane]) -> Array:
        return jnp.stack([jnp.broadcast_to(plane, shape) for plane in planes])

    directions = Vec(*map(stacked, zip(*(ray.direction for ray in rays), strict=True)))
    spreads, distances = stacked([ray.spread for ray in rays]), stacked([ray.distance for ray in rays])

    def add_part(index: Array, seen: Surroundings) -> Surroundings:
        def measure(kind: Kind) -> tuple[Array, Vec, Array]:
            part = stage.parts.row(index)
            solid, local = part.solid(kind), part.local_point(point)
            clearance, outward = solid.surface(local, 0.02 * part.radius)
            clearance = positive(clearance)
            direction, _ = part.local_direction(directions, kind)
            travel = 0.4 * clearance + 0.6 * larger(-local.dot(direction), clearance)
            covered = ramp(-solid.shadow_gap(local, direction) / (spreads * travel + 0.02 * part.radius))
            # A convex part lies wholly behind the plane that faces the point.
            ahead = clamp(-8 * outward.dot(direction), 0.0, 1.0) * clamp(distances - travel, 0.0, 1.0)
            return clearance, part.world_normal(outward), covered * ahead * take(stage.part_solidity, index)

        part = stage.parts.row(index)
        clearance, outward, blocked = select_case(part.kind, stage.scene.kinds, measure)
        facing = positive((Vec.of(part.center) - point).unit().dot(normal))
        filled = facing * (part.radius / (part.radius + clearance)) ** 2 * take(stage.part_solidity, index)
        filled = filled * (1 - seen.hidden)
        glow = _part_glow(stage, index, outward)
        return Surroundings(
            clear=seen.clear * (1 - blocked),
            hidden=seen.hidden + filled,
            bounced=seen.bounced + glow * filled,
            mirrored=seen.mirrored + glow * (blocked[-1] * seen.clear[-1]),
        )

    zero = jnp.zeros(shape, jnp.float32)
    nothing = Surroundings(jnp.ones_like(spreads), zero, Vec(zero, zero, zero), Vec(zero, zero, zero))
    return fold(casters, add_part, nothing, sparse=sparse)


def _far_light(stage: Stage, direction: Vec, blur: Plane) -> Vec:
    """The sky and the backdrop, averaged over a cone about `direction`."""
    ambience = stage.scene.ambience
    backdrop = ramp((direction.dot(stage.heading) - 0.8 * direction.z) / (blur + 0.2))
    return Vec.of(ambience.sky) + stage.floor_color * (ambience.backdrop * backdrop)


def _environment(stage: Stage, point: Vec, direction: Vec, blur: Plane) -> Vec:
    """The radiance that comes from `direction` when no part is in the way, averaged over a cone."""
    scene = stage.scene
    level = scene.ground.heights[0]
    descent = 0.5 * (jnp.sqrt(direction.z**2 + (blur * 0.7) ** 2 + 1e-4) - direction.z)
    travel = positive(point.z - level) / (descent + blur * 0.3) * mix(1.0, scene.ambience.haze_reach, blur)
    spot = Vec(point.x + direction.x * travel, point.y + direction.y * travel, level)
    floor = stage.floor_color * (_floor_light(scene.lights, spot) + Vec.of(scene.ambience.sky))
    below = ramp(-direction.z / (1.4 * blur + 0.03))
    return mix(_far_light(stage, direction, blur), floor * scene.ambience.floor_bounce, below)


def _highlight(material: Material, beam: Beam, normal: Vec, view: Vec, facing: Array) -> Array:
    """Both GGX lobes, each widened by the light's size, times π and the cosine at the surface."""
    lit = positive(normal.dot(beam.direction))
    aligned = smaller((lit + facing) ** 2 / (2 + 2 * view.dot(beam.direction) + 1e-4), 1.0)
    total = 0.0
    for share, roughness in (
        (1 - material.haze, material.roughness),
        (material.haze, material.haze_roughness),
    ):
        width = roughness**2
        square = width**2 + 0.1 * beam.spread**2 + 1e-5
        masking = mix(lit, 1.0, width / 2 + 1e-3) * mix(facing, 1.0, width / 2 + 1e-3)
        total = total + share * square / ((aligned * (square - 1) + 1) ** 2 * masking)
    return 0.25 * lit * total


def shade(
    stage: Stage,
    material: Material,
    casters: Array,
    point: Vec,
    normal: Vec,
    view: Vec,
    *,
    on_floor: bool,
    sparse: bool,
) -> Shading:
    """Light a surface of one `material`. `view` points at the camera; `casters` selects the parts that matter."""
    ambience = stage.scene.ambience
    facing = positive(normal.dot(view))
    mirror = normal * (2 * facing) - view
    sharp_blur, hazy_blur = (
        smaller(2 * material.roughness**2, 1.0),
        smaller(2 * material.haze_roughness**2, 1.0),
    )
    beams = beams_at(stage.scene.lights, point)
    mirror_ray = Beam(mirror, BLACK, facing, mix(sharp_blur, hazy_blur, material.haze), jnp.float32(1e6))
    seen = _survey(stage, casters, point, normal, [*beams, mirror_ray], sparse)

    if on_floor:
        ambient, reflected = _far_light(stage, normal, 1.0), _far_light(stage, mirror, hazy_blur)
    else:
        ambient = _environment(stage, point, normal, 1.0)
        lobes = (_environment(stage, point, mirror, blur) for blur in (sharp_blur, hazy_blur))
        reflected = mix(next(lobes), next(lobes), material.haze)
    matte = ambient * positive(1 - ambience.occlusion * seen.hidden) + seen.bounced * ambience.object_bounce
    shiny = reflected * seen.clear[-1] + seen.mirrored
    for index, beam in enumerate(beams):
        arriving = beam.strength * seen.clear[index]
        matte = matte + beam.color * (arriving * positive(normal.dot(beam.direction)))
        shiny = shiny + beam.color * (arriving * _highlight(material, beam, normal, view, facing))
    coat = (1 - material.metallic) * (material.gloss + material.sheen * (1 - facing) ** 5)
    return Shading(tinted=mix(matte * (1 - coat), shiny, material.metallic), white=shiny * coat)
