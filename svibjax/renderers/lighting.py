"""The light that reaches a surface point, and what the surface sends to the camera.

Direct light has soft shadows. Indirect light is one analytic bounce: off the floor, off the
backdrop and off each part, which counts as a ball of the same bulk.
"""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.fusion import keep
from svibjax.renderers.loops import fold, select_case, take
from svibjax.renderers.placed import PlacedParts
from svibjax.renderers.scene import Kind, Light, Material, Scene
from svibjax.renderers.textures import solidity
from svibjax.renderers.vectors import Plane, Vec, clamp, inverse_root, larger, mix, positive, ramp, rgb, smaller


class Beams(NamedTuple):
    """The lights as points see them, [L, T]."""

    direction: Vec
    strength: Plane
    spread: Array  # the angular radius
    distance: Plane


class Surroundings(NamedTuple):
    """What the parts of a scene do to the light at each point. Their order makes no difference."""

    clear: Array  # [L + 1, T]: the unblocked share of each light, and of the mirror direction
    hidden: Array  # [T]: the sum of the shares of the hemisphere that parts fill
    bounced: Array  # [3, T]: the sum of their radiances, each times its share
    prominence: Array  # [T]: the sum of the parts' weights in the mirror
    mirrored: Array  # [3, T]: the sum of their radiances, each times its weight


class Stage(NamedTuple):
    """A scene, with what shading needs worked out once per frame."""

    scene: Scene
    parts: PlacedParts
    floor_color: Array
    heading: Vec
    solidity: Array  # [N]
    toward_lights: Array  # [N, L, 3], from each part's centre
    lit_colors: Array  # [N, L + 2, 3]: each part's colour under each light, the floor's bounce and the sky
    sun_axes: Array  # [5, 3]: to the first light, and both ways along two axes across it
    sun_reaches: Array  # [5, N]: how far each part reaches along those


class Shading(NamedTuple):
    """Outgoing light [3, T] is colour × `tinted` + `white`, so that a texture can be applied afterwards."""

    tinted: Array
    white: Array


def _total(colors: Array, weights: Plane) -> Array:
    """The sum over lights of colour [L, 3] times weight [L, T]. Spelled out, it fuses; a reduction does not."""
    return functools.reduce(operator.add, (rgb(colors[row]) * weights[row] for row in range(colors.shape[0])))


def _toward_lights(lights: Light, point: Vec) -> tuple[Light, Vec]:
    """The lights with room for the axes of `point`, and the offsets from the points to them."""
    lights = jax.tree.map(lambda field: jnp.expand_dims(field, range(1, 1 + point.x.ndim)), lights)
    return lights, Vec.of(lights.position) - point * lights.nearness


def _beams(lights: Light, point: Vec) -> Beams:
    lights, offset = _toward_lights(lights, point)
    closeness = inverse_root(offset.dot(offset) + lights.radius**2 * lights.nearness)
    direction = offset * closeness
    strength = closeness**2 * positive(-direction.dot(Vec.of(lights.axis)))
    return Beams(direction, strength, lights.radius * closeness, offset.dot(direction) + 1e6 * (1 - lights.nearness))


def _floor_strengths(lights: Light, point: Vec) -> Array:
    """[L, ...]: the share of each light's intensity that reaches level ground, without shadows."""
    lights, offset = _toward_lights(lights, point)
    return positive(-offset.dot(Vec.of(lights.axis))) * positive(offset.z) / (offset.dot(offset) + 1e-6) ** 2


def set_stage(scene: Scene, parts: PlacedParts) -> Stage:
    ground, material, lights = scene.ground, scene.objects.material, scene.lights
    # A mesh lets most light through, and a mirror sends most of it one way.
    scattered = solidity(ground.material.texture) ** 2 * (1 - 0.7 * ground.material.metallic)
    floor_color = ground.material.color * scattered
    center = Vec.of(parts.center)
    beams = _beams(lights, center)
    on_floor = _total(lights.intensity, _floor_strengths(lights, Vec(center.x, center.y, ground.heights[0]))).T
    arriving = [beams.strength.T[..., None] * lights.intensity, (on_floor * floor_color)[:, None]]
    arriving.append(jnp.broadcast_to(scene.ambience.sky, arriving[1].shape))
    per_object = scene.objects.parts.kind.shape[1]
    color = jnp.repeat(material.color, per_object, axis=0) * parts.tint
    sun = Vec.of(lights.axis[0]) * -1.0
    across = sun.cross(Vec(1e-4, 0.0, 1.0)).unit()
    sun_axes = jnp.stack([axis.stack() for axis in (sun, across, across * -1.0, sun.cross(across), across.cross(sun))])
    return Stage(
        scene=scene,
        parts=parts,
        floor_color=floor_color,
        heading=Vec(jnp.cos(ground.heading), jnp.sin(ground.heading), jnp.float32(0)),
        solidity=jnp.repeat(solidity(material.texture), per_object),
        toward_lights=jnp.swapaxes(beams.direction.stack(), 0, 1),
        lit_colors=jnp.concatenate(arriving, axis=1) * color[:, None],
        sun_axes=sun_axes,
        sun_reaches=parts.farthest(Vec.of(sun_axes[:, None]), scene.kinds),
    )


def _glow(stage: Stage, index: Array, outward: Vec) -> Array:
    """The mean radiance of the side of a part that faces `outward`."""
    colors, toward = take((stage.lit_colors, stage.toward_lights), index)
    direct = _total(colors[:-2], [positive(0.15 + 0.7 * outward.dot(Vec.of(each))) for each in toward])
    return keep(direct + rgb(colors[-2]) * (0.5 - 0.3 * outward.z) + rgb(colors[-1]) * 0.5)


def _survey(stage: Stage, casters: Array, point: Vec, normal: Vec, rays: Beams, sparse: bool) -> Surroundings:
    """Test `rays` against each part in `casters`."""
    parts, kinds = stage.parts.as_casters(stage.scene.kinds)

    def add_part(index: Array, seen: Surroundings) -> Surroundings:
        def measure(kind: Kind) -> tuple[Array, Vec, Array]:
            blocked, travel, clearance, outward = parts.row(index).shadow(kind, point, rays.direction, rays.spread)
            return clearance, outward, blocked * clamp(rays.distance - travel, 0.0, 1.0) * take(stage.solidity, index)

        part = parts.row(index)
        clearance, outward, blocked = select_case(part.kind, kinds, measure)
        to_center = Vec.of(part.center) - point
        facing = positive(to_center.dot(normal)) * inverse_root(to_center.dot(to_center))
        closeness = 1 / (part.radius + clearance) ** 2
        filled = keep(facing * closeness * (take(stage.solidity, index) * part.radius**2))
        # Where two parts overlap in the mirror, the nearer one should show.
        prominence = keep(blocked[-1] / (clearance + 0.2 * part.radius) ** 2)
        glow = _glow(stage, index, outward)
        return Surroundings(
            clear=seen.clear * (1 - blocked),
            hidden=seen.hidden + filled,
            bounced=seen.bounced + glow * filled,
            prominence=seen.prominence + prominence,
            mirrored=seen.mirrored + glow * prominence,
        )

    black = jnp.zeros((3, *point.x.shape), jnp.float32)
    nothing = Surroundings(jnp.ones_like(rays.spread), black[0], black, black[0], black)
    return fold(casters, add_part, nothing, sparse=sparse)


def _backdrop_share(stage: Stage, direction: Vec, blur: Plane) -> Array:
    return ramp((direction.dot(stage.heading) - 0.8 * direction.z) * (1 / (blur + 0.2)))


def _far_light(stage: Stage, backdrop_share: Array) -> Array:
    ambience = stage.scene.ambience
    return rgb(ambience.sky) + rgb(stage.floor_color * ambience.backdrop) * backdrop_share


def _environment(stage: Stage, point: Vec, normal: Vec, mirror: Vec, blurs: Array) -> list[Array]:
    """The radiance about the normal, and about the mirror direction for each lobe, if no part is in the way."""
    scene, ambience, blur = stage.scene, stage.scene.ambience, blurs[:, None]
    direction = normal.map(lambda a, b: jnp.where(np.arange(len(blurs))[:, None] == 0, a, b), mirror)
    level = scene.ground.heights[0]
    descent = 0.5 * (jnp.sqrt(direction.z**2 + ((blur * 0.7) ** 2 + 1e-4)) - direction.z)
    travel = positive(point.z - level) * mix(1.0, ambience.haze_reach, blur) / (descent + blur * 0.3)
    spot = Vec(keep(point.x + direction.x * travel), keep(point.y + direction.y * travel), level)
    below = keep(ramp(direction.z * (-1 / (1.4 * blur + 0.03))))
    backdrop = keep(_backdrop_share(stage, direction, blur))
    strengths, gain = keep(_floor_strengths(scene.lights, spot)), stage.floor_color * ambience.floor_bounce
    floors = (_total(scene.lights.intensity * gain, strengths[:, row]) for row in range(len(blurs)))
    sky_on_floor = rgb(ambience.sky * gain)
    return [mix(_far_light(stage, backdrop[row]), floor + sky_on_floor, below[row]) for row, floor in enumerate(floors)]


def _highlights(material: Material, beams: Beams, lit: Array, view: Vec, facing: Array) -> Array:
    """Both GGX lobes, each widened by the light's size, times π and the cosine at the surface."""
    aligned = smaller((lit + facing) ** 2 / (2.0001 + 2 * view.dot(beams.direction)), 1.0)
    total = 0.0
    for share, roughness in ((1 - material.haze, material.roughness), (material.haze, material.haze_roughness)):
        width = roughness**2
        square = width**2 + 1e-5 + 0.1 * beams.spread**2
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
    """Light points [T] of one `material`. `view` points at the camera; `casters` selects the parts that matter."""
    ambience, lights = stage.scene.ambience, stage.scene.lights
    count = lights.radius.shape[0]
    facing = keep(positive(normal.dot(view)))
    mirror = keep(normal * (2 * facing) - view)
    blurs = smaller(2 * jnp.stack([1.0, material.roughness, material.haze_roughness]) ** 2, 1.0)

    # The mirror ray rides along as one more light.
    beams = _beams(jax.tree.map(lambda field: jnp.concatenate([field, field[:1]]), lights), point)
    as_mirror = Beams(mirror, 0.0, mix(blurs[1], blurs[2], material.haze), 1e6)
    rays = jax.tree.map(lambda a, b: jnp.where(np.arange(count + 1)[:, None] == count, a, b), as_mirror, beams)
    rays = rays._replace(direction=keep(rays.direction), spread=keep(rays.spread))
    seen = _survey(stage, casters, point, normal, rays, sparse)

    if on_floor:
        ambient, reflected = (
            _far_light(stage, _backdrop_share(stage, *cone)) for cone in ((normal, 1.0), (mirror, blurs[2]))
        )
    else:
        ambient, sharp, hazy = _environment(stage, point, normal, mirror, blurs)
        reflected = mix(sharp, hazy, material.haze)
    beams = jax.tree.map(lambda rows: rows[:count], rays)
    lit, arriving = keep((positive(normal.dot(beams.direction)), beams.strength * seen.clear[:count]))
    matte = ambient * positive(1 - ambience.occlusion * seen.hidden) + seen.bounced * (
        ambience.object_bounce / larger(seen.hidden, 1.0)
    )
    matte = matte + _total(lights.intensity, arriving * lit)
    highlights = keep(arriving * _highlights(material, beams, lit, view, facing))
    mirrored = seen.mirrored * ((1 - seen.clear[count]) / (seen.prominence + 1e-6))
    shiny = keep(reflected * seen.clear[count] + mirrored + _total(lights.intensity, highlights))
    coat = (1 - material.metallic) * (material.gloss + material.sheen * (1 - facing) ** 5)
    return Shading(tinted=mix(matte * (1 - coat), shiny, material.metallic), white=shiny * coat)
