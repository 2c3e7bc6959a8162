"""The floor, its backdrop and the sky behind the objects."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.renderers.camera import View, pixel_centers
from svibjax.renderers.lighting import Stage, shade
from svibjax.renderers.textures import pattern
from svibjax.renderers.vectors import Plane, Vec, clamp, larger, mix, positive

HORIZON = 1e4  # the depth at which the floor ends


class GroundHit(NamedTuple):
    closeness: Array  # 1 / depth; at most 1 / HORIZON where the ray meets the sky
    point: Vec
    normal: Vec


def hit_ground(stage: Stage, view: View, x: Plane, y: Plane) -> GroundHit:
    """The air above a convex profile is convex, so the hit is the nearest of its segments' planes."""
    distances, heights = stage.scene.ground.distances, stage.scene.ground.heights
    slopes = jnp.concatenate([jnp.zeros(1, jnp.float32), jnp.diff(heights) / jnp.diff(distances)])
    step = view.toward(x, y)
    advance, start = step.dot(stage.heading), view.origin.dot(stage.heading)
    nearness = 1 / larger(view.origin.z - heights - slopes * (start - distances), 1e-4)
    count = distances.shape[0]
    closeness = functools.reduce(larger, ((slopes[k] * advance - step.z) * nearness[k] for k in range(count)))
    point = view.origin + step * (1 / larger(closeness, 1 / HORIZON))
    # Slopes are interpolated between the middles of segments, so that the shading has no creases.
    middles = jnp.concatenate([distances[:1], (distances[1:] + distances[:-1]) / 2])
    along, slope = point.dot(stage.heading), jnp.zeros_like(closeness)
    for k in range(1, count):
        passed = clamp((along - middles[k - 1]) * (1 / (middles[k] - middles[k - 1])), 0.0, 1.0)
        slope = slope + (slopes[k] - slopes[k - 1]) * passed
    return GroundHit(closeness, point, (Vec(0.0, 0.0, 1.0) - stage.heading * slope).unit())


def _enlarge(plane: Array, size: tuple[int, int], stride: int) -> Array:
    """Interpolate from the corners of `stride`-pixel blocks to the pixel centres."""
    shares = (jnp.arange(stride, dtype=jnp.float32) + 0.5) / stride
    wide = mix(plane[:, :-1, None], plane[:, 1:, None], shares).reshape(plane.shape[0], -1)[:, : size[1]]
    return mix(wide[:-1, None], wide[1:, None], shares[:, None]).reshape(-1, size[1])[: size[0]]


def paint_ground(stage: Stage, view: View, size: tuple[int, int], stride: int, sparse: bool) -> Vec:
    """The radiance behind the objects. Its light is smooth, so it is worked out every `stride` pixels."""
    scene, material = stage.scene, stage.scene.ground.material
    x, y = pixel_centers(size)
    if stride > 1:
        corners = pixel_centers((-(-size[0] // stride) + 1, -(-size[1] // stride) + 1))
        light_x, light_y = ((corner - 0.5) * stride for corner in corners)
    else:
        light_x, light_y = x, y
    grid = jnp.broadcast_shapes(light_x.shape, light_y.shape)
    light_x, light_y = (jnp.broadcast_to(value, grid).ravel() for value in (light_x, light_y))
    _, point, normal = hit_ground(stage, view, light_x, light_y)
    to_camera = view.ray(light_x, light_y)[0] * -1.0
    light = shade(
        stage, material, stage.parts.casts_shadow, point, normal, to_camera, on_floor=True, sparse=sparse
    )

    def at_pixels(planes: Vec) -> Vec:
        planes = jax.tree.map(lambda plane: plane.reshape(grid), planes)
        return planes.map(lambda plane: _enlarge(plane, size, stride)) if stride > 1 else planes

    closeness, point, _ = hit_ground(stage, view, x, y)
    color = light.tinted * Vec.of(material.color)
    if any(scene.textures):
        # Going up the backdrop continues going along the floor.
        u = point.dot(stage.heading) + 0.6 * positive(point.z - scene.ground.heights[0])
        v = point.y * stage.heading.x - point.x * stage.heading.y
        depth = 1 / larger(closeness, 1 / HORIZON)
        blur = depth / view.focal * jnp.sqrt(1 + depth / larger(view.origin.z - point.z, 0.2 * depth))
        scale = material.texture_scale
        shades, opacity = pattern(material.texture, scene.textures, u * scale, v * scale, blur * scale)
        radiance = (at_pixels(color) * shades + at_pixels(light.white)) * opacity
    else:
        radiance = at_pixels(color + light.white)
    altitude = view.origin.z - scene.ground.heights[0]
    below_horizon = clamp((closeness - 1 / HORIZON) * altitude * view.focal + 0.5, 0.0, 1.0)
    return mix(Vec.of(scene.ambience.sky), radiance, below_horizon)
