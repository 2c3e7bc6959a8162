"""The light on a floor and its backdrop, and their texture.

That light is smooth, so it is worked out every few pixels; and indirect light, which is smoother, at fewer still.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.kernels.bundles import LANES
from svibjax.kernels.sweeps import pointwise
from svibjax.kernels.worklists import take_rows
from svibjax.renderers.assets import IMAGE
from svibjax.renderers.ground import ground_spots, hit_ground, paint_tiles
from svibjax.renderers.lighting import Shading, Spot, mirror_spread, shade_directly, shade_indirectly
from svibjax.renderers.patterns import cases_of, pattern_at
from svibjax.renderers.scene import Light, Material
from svibjax.renderers.shadows import Bounds, Casters, clear_shares, may_shade, point_bounds, survey_parts
from svibjax.renderers.tables import FrameRow, Layout, Tables, reshaped
from svibjax.renderers.tiles import Point, grid_of, interpolated_sum, tile_corners
from svibjax.renderers.vectors import Vec, floats, grey, larger, positive, total

# Points round a tile's edge. The floor is nearly flat within a tile, so they bound it.
_RIM = Point(floats([0, 4, 8, 12, 16] * 2 + [0, 16] * 3), floats([0] * 5 + [8] * 5 + [2, 2, 4, 4, 6, 6]))


def _shade(layout: Layout, tables: Tables, shade: Callable[..., Shading], spots: Spot, light: PyTree) -> PyTree:
    """[F, tiles, LANES]: a `Shading` if a texture is still to come, and else a colour."""

    def shader(frame: FrameRow, spot: Spot, light: PyTree) -> Shading | Vec:
        material = frame.around.ground.material
        tinted, white = shade(frame.around, frame.view.origin, material, spot, light)
        return Shading(tinted * material.color, white) if any(layout.textures) else tinted * material.color + white

    return pointwise(shader, reshaped(tables.frames, -1, 1, 1), spots, reshaped(light, layout.frames, -1, LANES))


def _tile_bounds(layout: Layout, tables: Tables, casters: Casters, stride: int) -> Bounds:
    """[F, tiles, lights]."""

    def shader(frame: FrameRow, light: Light, pixel: Point) -> Bounds:
        return point_bounds(light, hit_ground(frame, pixel).spot.point)

    rim = reshaped(tile_corners(grid_of(layout.settings.size, stride)), 1, 1, 1, -1).moved(reshaped(_RIM, 1, 1, -1, 1))
    frames, lights = reshaped(tables.frames, -1, 1, 1, 1), reshaped(casters.lights, layout.frames, -1, 1, 1)
    bounds = pointwise(shader, frames, lights, Point(rim.x * stride, rim.y * stride))
    return Bounds(*jnp.swapaxes(jnp.stack(bounds).max(axis=3), 2, 3))


def _lamplight(layout: Layout, tables: Tables, casters: Casters, stride: int) -> tuple[Spot, list[Array]]:
    """Points of the floor, and their share of each light."""
    spots = ground_spots(layout, tables, stride)
    frames = layout.frame_of_rows(spots.point.x.shape[1])
    wanted = may_shade(casters, frames, _tile_bounds(layout, tables, casters, stride))
    return spots, clear_shares(layout, tables, casters, frames, wanted, reshaped(spots.point, -1, LANES))


def _indirect_light(layout: Layout, tables: Tables, casters: Casters, stride: int) -> PyTree:
    spots = ground_spots(layout, tables, stride)
    frames = layout.frame_of_rows(spots.point.x.shape[1])
    spreads = take_rows(mirror_spread(tables.frames.around.ground.material), frames)
    every_part = jnp.full((1, casters.by_kind.shape[2]), 2**32 - 1, jnp.uint32)
    seen = survey_parts(layout, tables, casters, frames, every_part, reshaped(spots, -1, LANES), spreads)
    return _shade(layout, tables, functools.partial(shade_indirectly, on_floor=True), spots, seen)


def _textured(layout: Layout, texture: int, frame: FrameRow, pixel: Point, light: Shading) -> Vec:
    hit, ground, heading = hit_ground(frame, pixel), frame.around.ground, frame.around.heading
    point = hit.spot.point
    # Going up the backdrop continues going along the floor.
    u = point.dot(heading) + 0.6 * positive(point.z - ground.heights[0])
    v = point.y * heading.x - point.x * heading.y
    blur = hit.depth / frame.view.focal
    if texture == IMAGE:  # it may hold any detail, so go by the long side of the strip that a pixel covers
        blur /= larger(-hit.spot.normal.dot(frame.view.ray(*pixel)[0]), 1e-3)
    shades, opacity = pattern_at(layout.assets, texture, ground.material, Vec(u, v, blur))
    return (light.tinted * shades + light.white) * opacity


def paint_floor(layout: Layout, tables: Tables, casters: Casters) -> Vec:
    """[F × tiles, LANES]: the floor's radiance, also where the sky shows instead."""
    strides = layout.quality.ground_strides
    direct, structure = jax.tree.flatten(
        _shade(layout, tables, shade_directly, *_lamplight(layout, tables, casters, strides[0]))
    )
    indirect = jax.tree.leaves(_indirect_light(layout, tables, casters, strides[1]))
    planes = interpolated_sum(jnp.concatenate(direct), jnp.concatenate(indirect), layout.settings.size, strides)
    light = jax.tree.unflatten(structure, jnp.unstack(planes.reshape(len(direct), -1, LANES)))
    if not any(layout.textures):
        return light
    texture = jnp.repeat(cases_of(tables.frames.around.ground.material.texture), layout.tiles)
    masks = texture[None] == np.array(layout.textures, np.int32)[:, None]
    shaders = [functools.partial(_textured, layout, each) for each in layout.textures]
    return paint_tiles(layout, tables, masks, shaders, light)


def paint_shadows(layout: Layout, tables: Tables, casters: Casters) -> Vec:
    """[F × tiles, LANES]: the share of its light that the objects leave to the floor."""

    def shader(frame: FrameRow, spot: Spot, clear: list[Array]) -> Array:
        lit = frame.around, frame.view.origin, Material(), spot
        left, whole = (total(shade_directly(*lit, each).tinted) for each in (clear, [jnp.float32(1)] * len(clear)))
        ambient = total(frame.around.ambience.sky) + 0.2 * whole + 1e-6  # the picture has its own bounced light
        return (left + ambient) / (whole + ambient)

    stride = layout.quality.ground_strides[0]
    spots, clear = _lamplight(layout, tables, casters, stride)
    shares = pointwise(shader, reshaped(tables.frames, -1, 1, 1), spots, reshaped(clear, layout.frames, -1, LANES))
    return grey(
        interpolated_sum(shares, jnp.zeros_like(shares), layout.settings.size, (stride,) * 2).reshape(-1, LANES)
    )
