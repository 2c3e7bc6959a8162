"""The walls and the ceiling of a room in a landscape, and the rug or the road that lies on its plain."""

from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.values import Scalar
from svibjax.renderers.camera import View
from svibjax.renderers.geometry.vectors import Vec, away_from_zero, choose, clamp, grey, larger, mix, ramp, smaller
from svibjax.renderers.shading.landscape import Landscape
from svibjax.renderers.shading.noise import cell, line, noise

_SKIRTING, _PANEL = 0.1, 0.5  # metres: the height of the skirting board, and the width of the wallpaper's stripes
_LANE_MARKS = 5.0  # metres from one dash of a road's centre line to the next


class WallHit(NamedTuple):
    """Where a pixel's ray leaves a room through a wall or the ceiling, if the floor did not stop it."""

    depth: Scalar
    point: Vec  # in the site's frame
    normal: Vec  # in the world
    coverage: Scalar  # the share of the pixel that is not floor


def about_vertical(vector: Vec, angle: Scalar) -> Vec:
    """A vector turned anticlockwise about z by `angle` radians."""
    cos, sin = ops.cos(angle), ops.sin(angle)
    return Vec(vector.x * cos - vector.y * sin, vector.y * cos + vector.x * sin, vector.z)


def hit_walls(land: Landscape, view: View, step: Vec) -> WallHit:
    """Intersect the ray along `step`, which gains one unit of depth, with the room from the inside."""
    assert land.site is not None
    site, origin, step = land.site, about_vertical(view.origin, -land.heading), about_vertical(step, -land.heading)
    faces = step.map(lambda speed, low, high: ops.where(speed > 0, high, low), site.low, site.high) - origin
    depths = faces.map(lambda face, speed: face / away_from_zero(speed, 1e-6), step)
    to_wall, to_ceiling = larger(smaller(depths.x, depths.y), 1e-3), ops.where(step.z > 0, depths.z, 1e9)
    depth = smaller(to_wall, larger(to_ceiling, 1e-3))
    inwards = step.map(ops.sign) * -1.0
    normal = choose(depths.x < depths.y, Vec(inwards.x, 0.0, 0.0), Vec(0.0, inwards.y, 0.0))
    normal = choose(to_ceiling < to_wall, Vec(0.0, 0.0, -1.0), about_vertical(normal, land.heading))
    point = origin + step * depth
    return WallHit(depth, point, normal, clamp(point.z * view.focal / depth + 0.5, 0.0, 1.0))


def _inside(point: Vec, low: Vec, high: Vec) -> tuple[Scalar, Scalar]:
    """How far a point is inside a rectangle, along x and along y."""
    return smaller(point.x - low.x, high.x - point.x), smaller(point.y - low.y, high.y - point.y)


def wall_albedo(land: Landscape, hit: WallHit, pixel: Scalar) -> Vec:
    """The colour of a wall or the ceiling, darkened towards the corners. `pixel` is a pixel's width there."""
    assert land.site is not None
    site, point = land.site, hit.point
    along, below_ceiling = (point.x + point.y) / _PANEL, site.high.z - point.z
    stripes = 0.035 * ramp((abs(cell(along)[1]) - 0.25) * _PANEL / pixel) + 0.03 * noise(along, 2 * point.z, 0.0)
    is_white = larger(ramp((_SKIRTING - point.z) / pixel), ramp((0.06 - below_ceiling) / pixel))
    corner = larger(*_inside(point, site.low, site.high))
    return mix(site.wall_color * (1 + stripes), grey(0.8), is_white) * (1 - 0.03 / (corner + 0.15))


def furnished_plain(land: Landscape, color: Vec, point: Vec, pixel: Scalar) -> Vec:
    """The plain's `color` at a world point, with the rug or the road laid over it, and darkened along any walls."""
    assert land.site is not None
    site, point = land.site, about_vertical(point, -land.heading)
    edge, is_room = smaller(*_inside(point, site.patch_low, site.patch_high)), site.high.z > 0
    is_dash = ramp((0.25 - abs(cell(point.x / _LANE_MARKS)[1])) * _LANE_MARKS / pixel)
    dashes = line(point.y - 0.5 * (site.patch_low.y + site.patch_high.y), 0.07, pixel) * is_dash
    marks = ops.where(is_room, 0.5 * line(edge - 0.12, 0.025, pixel), larger(dashes, 0.6 * line(edge, 0.15, pixel)))
    patch = mix(site.patch_color, grey(0.7), marks) * (1 + 0.12 * noise(point.x * 30, point.y * 30, pixel * 30))
    patch *= 1 + 0.08 * noise(point.x * 1.5, point.y * 1.5, pixel * 1.5)
    color = mix(color, patch, ramp(edge / pixel) * (site.patch_high.x > site.patch_low.x))
    to_wall = larger(smaller(*_inside(point, site.low, site.high)), 0.0)
    return color * ops.where(is_room, 1 - 0.04 / (to_wall + 0.12), 1.0)
