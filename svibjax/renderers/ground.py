"""The floor, its backdrop and the sky behind the objects."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.renderers.camera import View, numbered_pixel_centers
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
    """Interpolate [C, rows, columns] from the corners of `stride`-pixel blocks to the pixel centres."""
    shares = (np.arange(stride, dtype=np.float32) + 0.5) / stride
    channels, rows, _ = colors.shape
    wide = store(mix(colors[..., :-1, None], colors[..., 1:, None], shares)).reshape(channels, rows, -1)
    tall = store(mix(wide[:, :-1, None], wide[:, 1:, None], shares[:, None]))
    return tall.reshape(channels, -1, wide.shape[2])[:, : size[0], : size[1]]


def light_ground(
    stage: Stage, view: View, size: tuple[int, int], stride: int, block: int | None, sparse: bool
) -> Array:
    """The ground's radiance before its texture, as [3, H, W]; if textured, then three more rows that stay white.

    It is smooth, so it is worked out every `stride` pixels: in blocks of `block` points, or all at once.
    """
    material = stage.scene.ground.material
    grid = size if stride == 1 else (-(-size[0] // stride) + 1, -(-size[1] // stride) + 1)
    count = grid[0] * grid[1]

    def light(numbers: Array) -> Array:
        x, y = numbered_pixel_centers(numbers, grid[1])
        if stride > 1:
            x, y = (x - 0.5) * stride, (y - 0.5) * stride
        _, point, normal = hit_ground(stage, view, x, y)
        point, normal, to_camera = keep((point, normal, view.ray(x, y)[0] * -1.0))
        casters = stage.parts.casts_shadow
        tinted, white = shade(stage, material, casters, point, normal, to_camera, on_floor=True, sparse=sparse)
        color = tinted * rgb(material.color)
        return store(jnp.concatenate([color, white]) if any(stage.scene.textures) else color + white)

    if block:
        blocks = lax.map(
            jax.checkpoint(light, prevent_cse=False),
            jnp.arange(-(-count // block) * block, dtype=jnp.uint32).reshape(-1, block),
        )
        colors = store(jnp.swapaxes(blocks, 0, 1))
        colors = colors.reshape(len(colors), -1)[:, :count]
    else:
        colors = light(jnp.arange(count, dtype=jnp.uint32))
    colors = colors.reshape(-1, *grid)
    return colors if stride == 1 else _enlarge(store(colors), size, stride)


def paint_ground(stage: Stage, view: View, hit: GroundHit, light: Array) -> Array:
    """The radiance behind the objects, [3, T], from those pixels' rows of `light_ground`."""
    scene, material, (closeness, point, _) = stage.scene, stage.scene.ground.material, hit
    if any(scene.textures):
        # Going up the backdrop continues going along the floor.
        u = point.dot(stage.heading) + 0.6 * positive(point.z - scene.ground.heights[0])
        v = point.y * stage.heading.x - point.x * stage.heading.y
        blur = 1 / (larger(closeness, 1 / HORIZON) * view.focal)
        scale = material.texture_scale
        shades, opacity = pattern(material.texture, scene.textures, u * scale, v * scale, blur * scale)
        light = (light[:3] * shades + light[3:]) * opacity
    altitude = view.origin.z - scene.ground.heights[0]
    below_horizon = clamp((closeness - 1 / HORIZON) * (altitude * view.focal) + 0.5, 0.0, 1.0)
    return mix(rgb(scene.ambience.sky), light, below_horizon)
