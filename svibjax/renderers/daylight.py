"""Shading for scenes of many parts: one sun with soft shadows, and the sky.

Without bounced light, a point depends only on the few parts that lie towards the sun from it.
"""

import jax.numpy as jnp
from jax import Array, lax

from svibjax.renderers.camera import View
from svibjax.renderers.fusion import keep
from svibjax.renderers.ground import HORIZON, GroundHit
from svibjax.renderers.landscape import plain_color, sky_color
from svibjax.renderers.lighting import Stage
from svibjax.renderers.loops import fold, select_case
from svibjax.renderers.vectors import Vec, clamp, larger, mix, positive, rgb

_HAZE_UNITS = 150.0  # the distance, in pattern units, at which half the plain's colour is left


def along_shadows(stage: Stage, along: Vec) -> Vec:
    """The vector along which a part reaches as far as its shadow on the ground reaches along `along`."""
    sun = Vec.of(stage.sun_axes[0])
    return Vec(along.x, along.y, -(along.x * sun.x + along.y * sun.y) / larger(sun.z, 1e-3))


def _sunlit(stage: Stage, casters: Array, point: Vec, sparse: bool) -> Array:
    """The share of the sun that no part in `casters` hides."""
    parts, kinds = stage.parts.as_casters(stage.scene.kinds)
    sun, spread = Vec.of(stage.sun_axes[0]), stage.scene.lights.radius[0]

    def add_part(index: Array, clear: Array) -> Array:
        kind = parts.row(index).kind
        return select_case(kind, kinds, lambda kind: clear * (1 - parts.row(index).shadow(kind, point, sun, spread)[0]))

    return fold(casters, add_part, jnp.ones_like(point.x), sparse=sparse)


def shade_in_daylight(
    stage: Stage, color: Array, point: Vec, normal: Vec, ray: Vec, shown: Array, sparse: bool
) -> Array:
    """[3, T]: the light that points of this `color` send back along `ray`. Only those `shown` need be right."""
    scene, sun = stage.scene, Vec.of(stage.sun_axes[0])
    assert scene.landscape is not None
    lit = keep(positive(normal.dot(sun)))
    casters = stage.parts.casts_shadow
    if sparse:
        nearest = jnp.where(shown & (lit > 0), point.dot(Vec.of(stage.sun_axes[:, None])), jnp.inf).min(axis=1)
        penumbra = scene.lights.radius[0] * positive(stage.sun_reaches[0] - nearest[0]) + 0.02 * stage.parts.radius
        casters &= (stage.sun_reaches + penumbra > nearest[:, None]).all(axis=0)
    clear = _sunlit(stage, casters, point, sparse)
    sunlight, skylight = rgb(scene.lights.intensity[0]), rgb(scene.ambience.sky)
    # The plain's light is greyed, so that an object keeps its own colour on any of them.
    plain = 0.25 * rgb(scene.landscape.soil + scene.landscape.cover) + 0.12
    ambient = mix(plain * (skylight + sunlight * sun.z), skylight, 0.5 + 0.5 * normal.z)
    facing = keep(0.75 + 0.45 * positive(-normal.dot(ray)))
    glint = keep(0.15 * clear * lit * positive(normal.dot((sun - ray).unit())) ** 32)
    return color * (ambient * facing + sunlight * keep(lit * clear)) + sunlight * glint


def paint_landscape(
    stage: Stage, view: View, hit: GroundHit, x: Array, y: Array, casters: Array, sparse: bool
) -> Array:
    """[3, T]: the radiance behind the objects at image points (x, y)."""
    scene, land = stage.scene, stage.scene.landscape
    assert land is not None
    depth = 1 / larger(hit.closeness, 1 / HORIZON)
    point = Vec(keep(hit.point.x), keep(hit.point.y), jnp.float32(0))
    # Seen at a slant, a pixel covers a long strip: take its mean side.
    pixel = depth * jnp.sqrt(larger(depth / view.origin.z, 1.0)) / view.focal
    light = rgb(scene.ambience.sky) + rgb(scene.lights.intensity[0] * stage.sun_axes[0, 2]) * _sunlit(
        stage, casters, point, sparse
    )
    haze = depth / (depth + _HAZE_UNITS * land.unit)
    plain = mix(plain_color(land, point, pixel) * light, rgb(land.horizon), 0.6 * haze)
    below_horizon = clamp((hit.closeness - 1 / HORIZON) * (view.origin.z * view.focal) + 0.5, 0.0, 1.0)

    def with_sky(plain: Array) -> Array:
        return mix(sky_color(land, keep(view.ray(x, y)[0]), 1 / view.focal), plain, below_horizon)

    return lax.cond((below_horizon < 1).any(), with_sky, lambda plain: plain, plain)
