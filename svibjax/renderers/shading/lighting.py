"""The lighting model of scenes without a landscape: the light that reaches a point, and what the point reflects.

Direct light has soft shadows. Indirect light is one analytic bounce: off the floor, off the backdrop, and off each
part, which for this purpose counts as a ball of about the same volume.
"""

from collections.abc import Iterable
from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.tables import Total
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.placed import PlacedPart
from svibjax.renderers.geometry.vectors import (
    NEARLY_ALL,
    TINY,
    Vec,
    clamp,
    inverse_root,
    larger,
    mix,
    positive,
    ramp,
    smaller,
    total,
)
from svibjax.renderers.scene import Ambience, Ground, Light, Material, Scene
from svibjax.renderers.shading.landscape import Landscape
from svibjax.renderers.shading.textures import solidity


class Surroundings(NamedTuple):
    """Everything in a scene but its objects and its camera."""

    lights: tuple[Light, ...]
    ambience: Ambience
    ground: Ground
    landscape: Landscape | None
    floor_color: Vec  # the albedo with which the floor scatters light onto the scene
    heading: Vec  # the level unit direction in which the ground rises


class Glow(NamedTuple):
    """The light that a part reflects onto its neighbours, computed once for each part."""

    solidity: Scalar  # the part's opacity
    toward_lights: tuple[Vec, ...]  # the direction from the part's centre to each light
    under_lights: tuple[Vec, ...]  # the part's colour times the light that it gets from each light
    under_floor: Vec  # its colour times the light from the floor below it
    under_sky: Vec  # its colour times the light from the sky


class Ball(NamedTuple):
    """A ball of about an object's volume, which stands for all of its parts in indirect light."""

    center: Vec
    radius: Scalar
    glow: Glow


class Spot(NamedTuple):
    """A surface point that is to be lit."""

    point: Vec
    normal: Vec


class Beam(NamedTuple):
    """A light as seen from one point. `strength` multiplies its intensity, for the distance and the lamp's angle."""

    direction: Vec
    strength: Scalar
    spread: Scalar  # the angular radius
    distance: Scalar


class Bounce(NamedTuple):
    """The light that parts reflect onto a point. Each field is a sum over the parts."""

    hidden: Scalar  # the share of the point's hemisphere that the parts fill
    bounced: Vec  # their radiance times that share
    prominence: Scalar  # their weight in the point's specular reflection
    mirrored: Vec  # their radiance times that weight


class Shading(NamedTuple):
    """Outgoing radiance, split as colour × `tinted` + `white`, so that a texture can be applied afterwards."""

    tinted: Vec
    white: Vec


def beam_of(light: Light, point: Vec) -> Beam:
    offset = light.position - point * light.nearness
    closeness = inverse_root(offset.dot(offset) + light.radius**2 * light.nearness)
    direction = offset * closeness
    strength = closeness**2 * positive(-direction.dot(light.axis))
    return Beam(direction, strength, light.radius * closeness, offset.dot(direction) + 1e6 * (1 - light.nearness))


def _on_floor(light: Light, point: Vec) -> Vec:
    """The light that reaches a point of level ground from one light, ignoring shadows."""
    offset = light.position - point * light.nearness
    return light.intensity * (positive(-offset.dot(light.axis)) * positive(offset.z) / (offset.dot(offset) + 1e-6) ** 2)


def surroundings_of(scene: Scene) -> Surroundings:
    """Gather a scene's surroundings, from a scene whose fields have been read into a shader."""
    ground = scene.ground
    # A floor scatters less light if it is chainmail, which lets most through, or metal, which reflects most one way.
    scattered = solidity(ground.material.texture) ** 2 * (1 - 0.7 * ground.material.metallic)
    heading = Vec(ops.cos(ground.heading), ops.sin(ground.heading), 0.0)
    lights = tuple(scene.lights)
    return Surroundings(lights, scene.ambience, ground, scene.landscape, ground.material.color * scattered, heading)


def glow_at(around: Surroundings, center: Vec, material: Material, tint: Vec | float = 1.0) -> Glow:
    """The glow of a part or a ball of this material."""
    color, beams = material.color * tint, [beam_of(light, center) for light in around.lights]
    below = Vec(center.x, center.y, around.ground.heights[0])
    return Glow(
        solidity=solidity(material.texture),
        toward_lights=tuple(beam.direction for beam in beams),
        under_lights=tuple(color * light.intensity * b.strength for light, b in zip(around.lights, beams, strict=True)),
        under_floor=color * around.floor_color * total(_on_floor(light, below) for light in around.lights),
        under_sky=color * around.ambience.sky,
    )


def _radiance(glow: Glow, outward: Vec) -> Vec:
    """The mean radiance of the side of a part that faces `outward`."""
    lit = (positive(0.15 + 0.7 * outward.dot(toward)) for toward in glow.toward_lights)
    return (
        total(map(Vec.__mul__, glow.under_lights, lit))
        + glow.under_floor * (0.5 - 0.3 * outward.z)
        + glow.under_sky * 0.5
    )


def _blurs(material: Material) -> tuple[Scalar, Scalar]:
    """The angular widths of a material's sharp specular lobe and of its hazy lobe."""
    return smaller(2 * material.roughness**2, 1.0), smaller(2 * material.haze_roughness**2, 1.0)


def mirror_spread(material: Material) -> Scalar:
    """The angular width of a material's reflections, as the weighted mean of its two lobes."""
    return mix(*_blurs(material), material.haze)


def mirrored_view(spot: Spot, camera: Vec) -> tuple[Vec, Scalar, Vec]:
    """The unit direction to the camera, its cosine with the normal, and its reflection about the normal."""
    view = (camera - spot.point).unit()
    facing = positive(spot.normal.dot(view))
    return view, facing, spot.normal * (2 * facing) - view


def beam_transmittance(kind: int, beam: Beam, part: PlacedPart, solidity: Scalar, point: Vec) -> Scalar:
    """The transmittance of one part, whose opacity is `solidity`, for one light on its way to one point."""
    blocked, travel = part.as_caster().shadow(kind, point, beam.direction, beam.spread)
    return 1 - blocked * clamp(beam.distance - travel, 0.0, 1.0) * (solidity * NEARLY_ALL)


def bounce_from_part(
    kind: int, part: PlacedPart, glow: Glow, spot: Spot, mirror: Vec, spread: Scalar
) -> tuple[Scalar, Bounce]:
    """What one part does to a point's indirect light.

    `mirror` is the direction of the point's specular reflection, and `spread` is its material's `mirror_spread`.

    Returns:
        The part's transmittance along `mirror`, and the light that the part reflects onto the point.
    """
    part, point = part.as_caster(), spot.point
    blocked = part.shadow(kind, point, mirror, spread).blocked * (glow.solidity * NEARLY_ALL)
    return _bounce(Ball(part.center, part.radius, glow), spot, blocked, *part.clearance(kind, point))


def bounce_from_ball(ball: Ball, spot: Spot, mirror: Vec, spread: Scalar) -> tuple[Scalar, Bounce]:
    """What `bounce_from_part` gives for a sphere, in a fraction of its operations."""
    to_center = ball.center - spot.point
    square, along = to_center.dot(to_center), to_center.dot(mirror)
    closeness = inverse_root(square)
    clearance, gap = positive(square * closeness - ball.radius), ops.sqrt(positive(square - along**2) + TINY)
    travel = 0.4 * clearance + 0.6 * larger(along, clearance)
    covered = ramp((ball.radius - gap) / (spread * travel + 0.02 * ball.radius))
    blocked = covered * clamp(8 * along * closeness, 0.0, 1.0) * (ball.glow.solidity * NEARLY_ALL)
    return _bounce(ball, spot, blocked, clearance, to_center * -closeness)


def _bounce(ball: Ball, spot: Spot, blocked: Scalar, clearance: Scalar, outward: Vec) -> tuple[Scalar, Bounce]:
    """The result of `bounce_from_part`, for a part that is as large as `ball`.

    The part hides the share `blocked` of the point's reflection. Its surface is `clearance` away, and faces `outward`.
    """
    to_center = ball.center - spot.point
    facing = positive(to_center.dot(spot.normal)) * inverse_root(to_center.dot(to_center))
    filled = facing * (ball.glow.solidity * ball.radius**2) / (ball.radius + clearance) ** 2
    # Where two parts overlap in a reflection, the nearer one should show.
    prominence = blocked / (clearance + 0.2 * ball.radius) ** 2
    radiance = _radiance(ball.glow, outward)
    return 1 - blocked, Bounce(filled, radiance * filled, prominence, radiance * prominence)


def _far_light(around: Surroundings, direction: Vec, blur: Scalar) -> Vec:
    """The radiance of the sky and the backdrop around a direction, blurred over the angle `blur`."""
    backdrop = ramp((direction.dot(around.heading) - 0.8 * direction.z) * (1 / (blur + 0.2)))
    return around.ambience.sky + around.floor_color * around.ambience.backdrop * backdrop


def _environment(around: Surroundings, point: Vec, direction: Vec, blur: Scalar) -> Vec:
    """The radiance of the sky, the backdrop and the floor that reaches a point from around a direction.

    It is blurred over the angle `blur`, and ignores any parts that are in the way.
    """
    ambience, level = around.ambience, around.ground.heights[0]
    descent = 0.5 * (ops.sqrt(direction.z**2 + ((blur * 0.7) ** 2 + 1e-4)) - direction.z)
    travel = positive(point.z - level) * mix(1.0, ambience.haze_reach, blur) / (descent + blur * 0.3)
    landing = Vec(point.x + direction.x * travel, point.y + direction.y * travel, level)
    arriving = total(_on_floor(light, landing) for light in around.lights) + ambience.sky
    floor = arriving * (around.floor_color * ambience.floor_bounce)
    return mix(_far_light(around, direction, blur), floor, ramp(direction.z * (-1 / (1.4 * blur + 0.03))))


def _highlight(material: Material, beam: Beam, lit: Scalar, view: Vec, facing: Scalar) -> Scalar:
    """The specular highlight of one light: both GGX lobes, each widened by the light's size, times π and `lit`.

    `lit` and `facing` are the cosines of the normal with the light's direction and with the direction `view`.
    """
    aligned = smaller((lit + facing) ** 2 / (2.0001 + 2 * view.dot(beam.direction)), 1.0)
    lobes = []
    for share, roughness in ((1 - material.haze, material.roughness), (material.haze, material.haze_roughness)):
        width = roughness**2
        square = width**2 + 1e-5 + 0.1 * beam.spread**2
        masking = mix(lit, 1.0, width / 2 + 1e-3) * mix(facing, 1.0, width / 2 + 1e-3)
        lobes.append(share * square / ((aligned * (square - 1) + 1) ** 2 * masking))
    return 0.25 * lit * total(lobes)


def _respond(material: Material, facing: Scalar, matte: Vec, shiny: Vec) -> Shading:
    """Weigh the diffuse light `matte` and the specular light `shiny` by the material, with Schlick's Fresnel term."""
    coat = (1 - material.metallic) * (material.gloss + material.sheen * (1 - facing) ** 5)
    return Shading(tinted=mix(matte * (1 - coat), shiny, material.metallic), white=shiny * coat)


def shade_indirectly(
    around: Surroundings, camera: Vec, material: Material, spot: Spot, seen: tuple[Scalar, Bounce], *, on_floor: bool
) -> Shading:
    """Shade a point by all light that does not come straight from a lamp or a sun.

    `seen` gathers the results of `bounce_from_part` for all parts: the product of the transmittances, and the sum of
    the bounces. A point `on_floor` gets no light from the floor.
    """
    (point, normal), (transmittance, bounce), ambience = spot, seen, around.ambience
    _, facing, mirror = mirrored_view(spot, camera)
    sharp, hazy = _blurs(material)
    if on_floor:
        ambient, reflected = _far_light(around, normal, 1.0), _far_light(around, mirror, hazy)
    else:
        ambient = _environment(around, point, normal, 1.0)
        reflected = mix(*(_environment(around, point, mirror, blur) for blur in (sharp, hazy)), material.haze)  # type: ignore[call-arg]
    matte = ambient * positive(1 - ambience.occlusion * bounce.hidden)
    matte += bounce.bounced * (ambience.object_bounce / larger(bounce.hidden, 1.0))
    shiny = reflected * transmittance + bounce.mirrored * ((1 - transmittance) / (bounce.prominence + 1e-6))
    return _respond(material, facing, matte, shiny)


def shade_directly(lights: Iterable[tuple[Light, Scalar]], camera: Vec, material: Material, spot: Spot) -> Shading:
    """Shade a point by the lamps and suns. `lights` is a sweep that yields each light with its transmittance."""
    (view, facing, _), sums = mirrored_view(spot, camera), Total()
    for light, share in lights:
        beam = beam_of(light, spot.point)
        lit, arriving = positive(spot.normal.dot(beam.direction)), beam.strength * share
        shiny = arriving * _highlight(material, beam, lit, view, facing)
        sums.include((light.intensity * (arriving * lit), light.intensity * shiny))
    return _respond(material, facing, *sums.value)
