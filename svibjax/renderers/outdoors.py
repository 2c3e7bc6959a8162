"""The plain and the sky of a landscape, in daylight."""

import functools

import jax.numpy as jnp
from jax import Array

from svibjax.kernels.bundles import LANES
from svibjax.kernels.sweeps import pointwise
from svibjax.renderers.binning import Cast, parts_by_tile
from svibjax.renderers.daylight import toward_sun
from svibjax.renderers.ground import hit_ground, paint_tiles
from svibjax.renderers.landscape import floor_shade, plain_color, sky_color, with_walls
from svibjax.renderers.shadows import Casters, clear_shares, open_shares
from svibjax.renderers.tables import FrameRow, Layout, Tables, reshaped
from svibjax.renderers.tiles import TILE, Point, sample_points, tile_corners
from svibjax.renderers.vectors import Vec, larger, mix, smaller

_HAZE_UNITS = 150.0  # the distance, in pattern units, at which half the plain's colour is left


def _plain(layout: Layout, frame: FrameRow, pixel: Point, shares: tuple[Array, Array | None]) -> Vec:
    """`shares` are what the parts leave of the sun, and of the light close to them."""
    clear, openness = shares
    hit, view, around, land = hit_ground(frame, pixel), frame.view, frame.around, frame.around.landscape
    assert land is not None
    # Seen at a slant, a pixel covers a long strip: take its mean side.
    width = hit.depth * jnp.sqrt(larger(hit.depth / view.origin.z, 1.0)) / view.focal
    light = around.ambience.sky + around.lights[0].intensity * toward_sun(around).z * clear
    if openness is not None:
        light *= floor_shade(layout.assets.atlas, land, hit.spot.point, width) * (0.35 + 0.65 * openness)
    haze = hit.depth / (hit.depth + _HAZE_UNITS * land.unit)
    return mix(plain_color(land, hit.spot.point, width) * light, land.horizon, 0.6 * haze) * hit.coverage


def _sky(layout: Layout, frame: FrameRow, pixel: Point, _: object) -> Vec:
    land, direction = frame.around.landscape, frame.view.ray(*pixel)[0]
    assert land is not None
    color = sky_color(land, direction, 1 / frame.view.focal)
    if land.walls is not None:
        color = with_walls(layout.assets.atlas, land, direction, 1 / frame.view.focal, color)
    return color * (1 - hit_ground(frame, pixel).coverage)


def _plain_and_sky(frame: FrameRow, corner: Point) -> tuple[Array, Array]:
    """Whether a tile shows each. The horizon is straight, so the corners tell."""
    corners = [corner.moved(Point(x, y)) for x in (0, TILE[1]) for y in (0, TILE[0])]
    coverages = [hit_ground(frame, pixel).coverage for pixel in corners]
    return functools.reduce(larger, coverages) > 0, functools.reduce(smaller, coverages) < 1


def paint_landscape(layout: Layout, tables: Tables, casters: Casters, uncovered: Array) -> Vec:
    """[F × tiles, LANES]: the radiance behind the objects, in the tiles that they leave `uncovered` anywhere."""
    shown = pointwise(_plain_and_sky, reshaped(tables.frames, -1, 1), reshaped(tile_corners(layout.grid), 1, -1))
    masks, pixels = jnp.stack(shown).reshape(2, -1) & uncovered[None], sample_points(layout.settings.size)
    points = pointwise(lambda *ray: hit_ground(*ray).spot.point, reshaped(tables.frames, -1, 1, 1), pixels)
    frames, points = layout.frame_of_rows(layout.tiles), reshaped(points, -1, LANES)

    def near(cast: Cast) -> Array:
        return jnp.where(masks[0][:, None], parts_by_tile(layout, tables, cast), 0)[:, None]

    (clear,), openness = clear_shares(layout, tables, casters, frames, near(Cast.SHADOW), points), None
    if tables.finishes is not None:
        openness = open_shares(layout, tables, casters, frames, near(Cast.CONTACT), points)
    shaders = [functools.partial(shader, layout) for shader in (_plain, _sky)]
    return paint_tiles(layout, tables, masks, shaders, (clear, openness))
