"""Where rays meet the ground."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.kernels.sweeps import Into, pointwise, sweep
from svibjax.kernels.worklists import rows_where
from svibjax.renderers.lighting import Spot
from svibjax.renderers.tables import FrameRow, Layout, Tables, reshaped
from svibjax.renderers.tiles import Point, lane_centers, sample_points, tile_corners
from svibjax.renderers.vectors import Vec, clamp, larger

HORIZON = 1e4  # the depth at which the floor ends


class GroundHit(NamedTuple):
    closeness: Array  # 1 / depth; at most 1 / HORIZON where the ray meets the sky
    depth: Array  # at most HORIZON
    spot: Spot
    coverage: Array  # of the pixel: the rest is sky


def hit_ground(frame: FrameRow, pixel: Point) -> GroundHit:
    """The air above a convex profile is convex, so the hit is the nearest of its segments' planes."""
    view, heading, (_, _, distances, heights) = frame.view, frame.around.heading, frame.around.ground
    profile = list(zip(distances, heights, strict=True))
    slopes = [0.0, *((top - bottom) / (far - near) for (near, bottom), (far, top) in itertools.pairwise(profile))]
    step = view.toward(*pixel)
    advance, start = step.dot(heading), view.origin.dot(heading)
    by_segment = [
        (slope * advance - step.z) / larger(view.origin.z - height - slope * (start - distance), 1e-4)
        for slope, (distance, height) in zip(slopes, profile, strict=True)
    ]
    closeness = functools.reduce(larger, by_segment)
    depth = 1 / larger(closeness, 1 / HORIZON)
    point = view.origin + step * depth
    # Slopes are interpolated between the middles of segments, so that the shading has no creases.
    middles = [distances[0], *((near + far) / 2 for near, far in itertools.pairwise(distances))]
    along, slope = point.dot(heading), jnp.float32(0)
    for (near, before), (far, after) in itertools.pairwise(zip(middles, slopes, strict=True)):
        slope += (after - before) * clamp((along - near) / (far - near), 0.0, 1.0)
    outermost = larger(by_segment[0], by_segment[-1])  # no other segment reaches the horizon
    coverage = clamp((outermost - 1 / HORIZON) * ((view.origin.z - heights[0]) * view.focal) + 0.5, 0.0, 1.0)
    return GroundHit(closeness, depth, Spot(point, (Vec(0.0, 0.0, 1.0) - heading * slope).unit()), coverage)


def ground_spots(layout: Layout, tables: Tables, stride: int) -> Spot:
    """[F, tiles, LANES]: at the `sample_points` of this stride."""
    pixels = sample_points(layout.settings.size, stride)
    return pointwise(lambda frame, pixel: hit_ground(frame, pixel).spot, reshaped(tables.frames, -1, 1, 1), pixels)


def paint_tiles(
    layout: Layout, tables: Tables, masks: Array, shaders: Sequence[Callable[..., Vec]], planes: PyTree
) -> Vec:
    """[F × tiles, LANES]: the sum of `shader(frame, pixel, planes)` over the cases that `masks` mark for each tile."""

    def at_pixel(shader: Callable[..., Vec], frame: FrameRow, tile: PyTree, whole: Point) -> Vec:
        return shader(frame, tile[0].moved(whole), tile[1])

    corners = jax.tree.map(lambda axis: jnp.asarray(np.tile(axis, layout.frames)), tile_corners(layout.grid))
    return sweep(
        rows_where(masks, layout.long_chunk, tile=None, frame=layout.frame_of_rows(layout.tiles)),
        [functools.partial(at_pixel, shader) for shader in shaders],
        Into("tile", layout.frames * layout.tiles),
        frame=tables.frames,
        tile=(corners, planes),
        whole=lane_centers(),
    )
