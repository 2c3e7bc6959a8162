"""Procedural surroundings: a patterned plain, a skyline and a sky. All landscapes share one formula."""

import functools
import math
from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Vec, clamp, larger, mix, positive, ramp, smaller
from svibjax.renderers.shading.images import Atlas
from svibjax.renderers.shading.noise import cell, cell_value, line, noise
from svibjax.renderers.shading.textures import bearing

_IMAGE_UNITS = 2.5  # the width of the plain's image, in pattern units
_WALLS = 9  # how many times the walls' image repeats around the horizon


class Site(NamedTuple):
    """A room's walls, and a rug or a road. Points are in metres, in the world turned by the landscape's heading.

    Attributes:
        low: The room's lowest corner, at z = 0.
        high: Its highest corner. If that is at z = 0 too, the site is outdoors and has no walls.
        wall_color: The colour of the walls.
        patch_low: The lowest corner of a rectangle on the plain, which is a rug in a room and a road along x outdoors.
        patch_high: Its highest corner.
        patch_color: Its colour.
    """

    low: Scalar
    high: Scalar
    wall_color: Scalar
    patch_low: Scalar
    patch_high: Scalar
    patch_color: Scalar


class Landscape(NamedTuple):
    """The parameters of a level plain at z = 0, a skyline at infinity, and a sky. Colours are linear RGB.

    Attributes:
        soil: The first of the two colours that the plain's pattern mixes.
        cover: The second of those colours.
        zenith: The colour of the sky overhead.
        horizon: The colour of the sky at the horizon.
        skyline: The colour of the distant hills or towers.
        patches: How strongly broad noise varies the mix of `soil` and `cover`.
        grain: How strongly fine noise varies the mix.
        slabs: How strongly a random value for each paving slab varies the mix.
        checks: How strongly a chequerboard of the slabs varies the mix.
        slab_size: A slab's size in pattern units, along and across its row.
        stagger: How far each row of slabs is shifted against the one before, in slabs.
        joints: The relative change in brightness on the lines between slabs, where −1 is black.
        clouds: The opacity of the clouds.
        skyline_height: The mean height of the skyline, as the sine of its elevation.
        blockiness: 0 makes the skyline of hills, and 1 of towers.
        unit: The length of a pattern unit in the world.
        heading: The angle by which the whole landscape is turned about z.
        shift: An offset of the patterns, in their own units.
        floor: The `Atlas` handle of an image whose shade multiplies the plain's colour. It is used in scenes with
            finishes, where objects also darken the plain close to them.
        walls: The handle of an image that stands all around in place of the sky, tinted by `skyline`; −1 for none.
        site: Walls at a finite distance, and a rug or a road. Objects are always drawn in front of the walls.
    """

    soil: Scalar
    cover: Scalar
    zenith: Scalar
    horizon: Scalar
    skyline: Scalar
    patches: Scalar = 0.0
    grain: Scalar = 0.0
    slabs: Scalar = 0.0
    checks: Scalar = 0.0
    slab_size: Scalar = (1.0, 1.0)
    stagger: Scalar = 0.0
    joints: Scalar = 0.0
    clouds: Scalar = 0.0
    skyline_height: Scalar = 0.05
    blockiness: Scalar = 0.0
    unit: Scalar = 1.0
    heading: Scalar = 0.0
    shift: Scalar = 0.0
    floor: Scalar = None
    walls: Scalar = None
    site: Site | None = None


def _turned(land: Landscape, vector: Vec, scale: Scalar) -> tuple[Scalar, Scalar]:
    """A vector's x and y as pattern coordinates: turned by the landscape's heading, scaled, and shifted."""
    cos, sin = ops.cos(land.heading) * scale, ops.sin(land.heading) * scale
    return vector.x * cos + vector.y * sin + land.shift, vector.y * cos - vector.x * sin + land.shift


def plain_color(land: Landscape, point: Vec, pixel: Scalar) -> Vec:
    """The plain's albedo at a point. `pixel` is the width of a pixel there, in world units."""
    u, v = _turned(land, point, 1 / land.unit)
    blur = pixel / land.unit
    length, width = land.slab_size
    row, up = cell(v / width)
    column, along = cell(u / length + land.stagger * row)
    to_ends, to_sides = (0.5 - abs(along)) * length, (0.5 - abs(up)) * width
    # A slab's own shade fades out at its edges, which antialiases them, and fades out altogether in the distance.
    sharp = clamp(smaller(to_ends, to_sides) * 2 / blur, 0.0, 1.0) * positive(1 - blur / width)
    parity = 4 * cell((row + column) * 0.5)[1] + 1
    slab = (land.slabs * cell_value(column, row) + land.checks * parity) * sharp
    mottle = land.patches * noise(u * 0.45, v * 0.45, blur * 0.45) + land.grain * noise(
        (u + v) * 2, (v - u) * 2, blur * 4
    )
    share = clamp(0.5 + slab + mottle, 0.0, 1.0)
    joint = 1 + land.joints * larger(line(to_ends, 0.025, blur), line(to_sides, 0.025, blur))
    return mix(land.soil, land.cover, share) * joint


def sky_color(land: Landscape, direction: Vec, pixel: Scalar) -> Vec:
    """The radiance of the sky or the skyline in a unit direction. `pixel` is the angle that a pixel spans."""
    rise = positive(direction.z)
    x, y = _turned(land, Vec(direction.x, direction.y, 0.0).unit(), 7.0)
    peaks = mix(noise(x * 0.7, y * 0.7, 0.0), cell_value(ops.floor(x * 2), ops.floor(y * 2)), land.blockiness)
    below = ramp((land.skyline_height * (1 + 0.7 * peaks) - rise) / pixel)
    u, v = _turned(land, direction, 1.6 / (rise + 0.25))
    cloud = land.clouds * ramp(2.5 * noise(u, v, 0.0) - 0.6)
    sky = mix(land.horizon, land.zenith, rise / (0.8 * rise + 0.2))
    sky = mix(sky, land.horizon * 0.6 + 0.5 * functools.reduce(larger, land.horizon), cloud)
    return mix(sky, land.skyline * (1 + 0.25 * peaks), below)


def floor_shade(atlas: Atlas, land: Landscape, point: Vec, pixel: Scalar) -> Scalar:
    """The factor by which the image `land.floor` multiplies the plain's colour at a point."""
    per_image = 1 / (_IMAGE_UNITS * land.unit)
    return atlas.sample(land.floor, *_turned(land, point, per_image), pixel * per_image)[1]


def wall_color(atlas: Atlas, land: Landscape, direction: Vec, pixel: Scalar) -> Vec:
    """The radiance of the walls that replace the sky indoors. They are at infinity, so they hide no object."""
    per_image = _WALLS / (2 * math.pi)
    height = direction.z / Vec(direction.x, direction.y, 0.0).length() * per_image * 1.6
    u, v = (bearing(direction.x, direction.y) + land.heading) * per_image, clamp(1 - height, 0.05, 0.98)
    own, shade = atlas.sample(land.walls, u, v, pixel * per_image * 1.6)
    return (land.skyline * shade + own) * 0.8
