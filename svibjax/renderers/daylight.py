"""Shading for scenes of many parts: one sun with soft shadows, and the sky.

Without bounced light, a point depends only on the few parts that lie towards the sun from it.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.renderers.lighting import NEARLY_ALL, Spot, Surroundings
from svibjax.renderers.placed import PlacedPart
from svibjax.renderers.scene import Kind, Light
from svibjax.renderers.vectors import Vec, larger, mix, positive


def toward_sun(around: Surroundings) -> Vec:
    return around.lights[0].axis * -1.0


def along_shadows(around: Surroundings, along: Vec) -> Vec:
    """The vector along which a part reaches as far as its shadow on the ground reaches along `along`."""
    sun = toward_sun(around)
    return Vec(along.x, along.y, -(along.x * sun.x + along.y * sun.y) / larger(sun.z, 1e-3))


@functools.partial(jax.jit, static_argnums=0)
def sunlit(kind: Kind, sun: Light, part: PlacedPart, point: Vec) -> Array:
    """The share of the sun that one part leaves."""
    return 1 - NEARLY_ALL * part.as_caster().shadow(kind, point, sun.axis * -1.0, sun.radius).blocked


def shade_in_daylight(around: Surroundings, camera: Vec, color: Vec, spot: Spot, clear: Array) -> Vec:
    """The light that a point of this `color` sends to the camera. `clear` is its share of the sun."""
    assert around.landscape is not None
    sun, normal, view = toward_sun(around), spot.normal, (camera - spot.point).unit()
    sunlight, skylight, lit = around.lights[0].intensity, around.ambience.sky, positive(normal.dot(sun)) * clear
    # The plain's light is greyed, so that an object keeps its own colour on any of them.
    plain = (around.landscape.soil + around.landscape.cover) * 0.25 + 0.12
    ambient = mix(plain * (skylight + sunlight * sun.z), skylight, 0.5 + 0.5 * normal.z)
    facing = 0.75 + 0.45 * positive(normal.dot(view))
    glint = 0.15 * lit * jnp.power(positive(normal.dot((sun + view).unit())), 32)
    return color * (ambient * facing + sunlight * lit) + sunlight * glint
