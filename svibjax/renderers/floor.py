"""The light on a floor and its backdrop, and their texture.

That light is smooth, so it is worked out every few pixels; and indirect light, which is smoother, at fewer still.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from svibjax.kernels.bundles import LANES
from svibjax.kernels.sweeps import pointwise
from svibjax.kernels.worklists import take_rows
from svibjax.renderers.ground import ground_spots, hit_ground, paint_tiles
from svibjax.renderers.lighting import Shading, Spot, mirror_spread, shade_directly, shade_indirectly
from svibjax.renderers.scene import Light
from svibjax.renderers.shadows import Bounds, Casters, clear_shares, may_shade, point_bounds, survey_parts
from svibjax.renderers.tables import FrameRow, Layout, Tables, reshaped
from svibjax.renderers.textures import PATTERNS, Texture
from svibjax.renderers.tiles import Point, grid_of, interpolated_sum, tile_corners
from svibjax.renderers.vectors import Vec, floats, positive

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


def _direct_light(layout: Layout, tables: Tables, casters: Casters, stride: int) -> PyTree:
    spots = ground_spots(layout, tables, stride)
    frames = layout.frame_of_rows(spots.point.x.shape[1])
    wanted = may_shade(casters, frames, _tile_bounds(layout, tables, casters, stride))
    clear = clear_shares(layout, tables, casters, frames, wanted, reshaped(spots.point, -1, LANES))
    return _shade(layout, tables, shade_directly, spots, clear)


def _indirect_light(layout: Layout, tables: Tables, casters: Casters, stride: int) -> PyTree:
    spots = ground_spots(layout, tables, stride)
    frames = layout.frame_of_rows(spots.point.x.shape[1])
    spreads = take_rows(mirror_spread(tables.frames.around.ground.material), frames)
    every_part = jnp.full((1, casters.by_kind.shape[2]), 2**32 - 1, jnp.uint32)
    seen = survey_parts(layout, tables, casters, frames, every_part, reshaped(spots, -1, LANES), spreads)
    return _shade(layout, tables, functools.partial(shade_indirectly, on_floor=True), spots, seen)


def _textured(texture: Texture, frame: FrameRow, pixel: Point, light: Shading) -> Vec:
    hit, ground, heading = hit_ground(frame, pixel), frame.around.ground, frame.around.heading
    point = hit.spot.point
    # Going up the backdrop continues going along the floor.
    u = point.dot(heading) + 0.6 * positive(point.z - ground.heights[0])
    v = point.y * heading.x - point.x * heading.y
    shades, opacity = PATTERNS[texture](*Vec(u, v, hit.depth / frame.view.focal) * ground.material.texture_scale)
    return (light.tinted * shades + light.white) * opacity


def paint_floor(layout: Layout, tables: Tables, casters: Casters) -> Vec:
    """[F × tiles, LANES]: the floor's radiance, also where the sky shows instead."""
    strides = layout.quality.ground_strides
    direct, structure = jax.tree.flatten(_direct_light(layout, tables, casters, strides[0]))
    indirect = jax.tree.leaves(_indirect_light(layout, tables, casters, strides[1]))
    planes = interpolated_sum(jnp.concatenate(direct), jnp.concatenate(indirect), layout.settings.size, strides)
    light = jax.tree.unflatten(structure, jnp.unstack(planes.reshape(len(direct), -1, LANES)))
    if not any(layout.textures):
        return light
    texture = jnp.repeat(tables.frames.around.ground.material.texture, layout.tiles)
    masks = texture[None] == np.array(layout.textures, np.int32)[:, None]
    return paint_tiles(layout, tables, masks, [functools.partial(_textured, each) for each in layout.textures], light)
