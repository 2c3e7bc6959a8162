"""The floor, its backdrop and the sky behind the objects."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.camera import View, flat_pixel_centers
from svibjax.renderers.fusion import keep, store
from svibjax.renderers.lighting import Stage, shade
from svibjax.renderers.textures import pattern
from svibjax.renderers.vectors import Plane, Vec, clamp, larger, mix, positive, rgb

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
    closeness = keep(closeness)
    point = view.origin + step * (1 / larger(closeness, 1 / HORIZON))
    # Slopes are interpolated between the middles of segments, so that the shading has no creases.
    middles = jnp.concatenate([distances[:1], (distances[1:] + distances[:-1]) / 2])
    along, slope = point.dot(stage.heading), jnp.zeros_like(closeness)
    for k in range(1, count):
        passed = clamp((along - middles[k - 1]) * (1 / (middles[k] - middles[k - 1])), 0.0, 1.0)
        slope = slope + (slopes[k] - slopes[k - 1]) * passed
    return GroundHit(closeness, point, (Vec(0.0, 0.0, 1.0) - stage.heading * keep(slope)).unit())


def _enlarge(colors: Array, size: tuple[int, int], stride: int) -> Array:
    """Interpolate colours [3, rows, columns] from the corners of `stride`-pixel blocks to the pixel centres."""
    shares = (np.arange(stride, dtype=np.float32) + 0.5) / stride
    rows = colors.shape[1]
    wide = store(mix(colors[..., :-1, None], colors[..., 1:, None], shares)).reshape(3, rows, -1)
    tall = store(mix(wide[:, :-1, None], wide[:, 1:, None], shares[:, None])).reshape(3, -1, wide.shape[2])
    return tall[:, : size[0], : size[1]].reshape(3, -1)


def paint_ground(stage: Stage, view: View, size: tuple[int, int], stride: int, sparse: bool) -> Array:
    """The radiance behind the objects, [3, H × W]. Its light is smooth, so it is worked out every `stride` pixels."""
    scene, material = stage.scene, stage.scene.ground.material
    grid = size if stride == 1 else (-(-size[0] // stride) + 1, -(-size[1] // stride) + 1)
    x, y = flat_pixel_centers(grid)
    if stride > 1:
        x, y = (x - 0.5) * stride, (y - 0.5) * stride
    _, point, normal = hit_ground(stage, view, x, y)
    point, normal, to_camera = keep((point, normal, view.ray(x, y)[0] * -1.0))
    light = shade(
        stage, material, stage.parts.casts_shadow, point, normal, to_camera, on_floor=True, sparse=sparse
    )

    def at_pixels(colors: Array) -> Array:
        return colors if stride == 1 else _enlarge(store(colors).reshape(3, *grid), size, stride)

    closeness, point, _ = hit_ground(stage, view, *flat_pixel_centers(size))
    color = light.tinted * rgb(material.color)
    if any(scene.textures):
        # Going up the backdrop continues going along the floor.
        u = point.dot(stage.heading) + 0.6 * positive(point.z - scene.ground.heights[0])
        v = point.y * stage.heading.x - point.x * stage.heading.y
        blur = 1 / (larger(closeness, 1 / HORIZON) * view.focal)
        scale = material.texture_scale
        shades, opacity = pattern(material.texture, scene.textures, u * scale, v * scale, blur * scale)
        radiance = (at_pixels(color) * shades + at_pixels(light.white)) * opacity
    else:
        radiance = at_pixels(color + light.white)
    altitude = view.origin.z - scene.ground.heights[0]
    below_horizon = clamp((closeness - 1 / HORIZON) * (altitude * view.focal) + 0.5, 0.0, 1.0)
    return mix(rgb(scene.ambience.sky), radiance, below_horizon)
