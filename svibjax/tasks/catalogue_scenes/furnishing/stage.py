"""What a shader knows of the scene that it furnishes, and the bounds and the light that it draws for the place."""

import math
from typing import NamedTuple

import numpy as np

from svibjax.kernels import ops
from svibjax.kernels.ir import Table
from svibjax.kernels.tables import ConstantTable, read
from svibjax.kernels.values import Scalar, scalar_type
from svibjax.objects.places import IS_INDOORS, IS_STREET, IS_TABLETOP, layouts
from svibjax.renderers.geometry.vectors import Vec, choose, larger, mix, positive, smaller
from svibjax.renderers.raster.tables import row_of
from svibjax.renderers.shading.noise import cell_value
from svibjax.tasks.catalogue_scenes.furnishing.spans import Span

_TABLE_HEIGHT, _CEILING = 0.75, 2.7
_LEAST_TABLE, _LEAST_ROAD, _LEAST_RUG = Vec(0.55, 0.4, 0.0), Vec(500.0, 2.5, 0.0), Vec(0.7, 0.5, 0.0)  # half sides
_BEHIND_CAMERA = 0.4  # the least distance from a camera to a wall


def look_up(table: np.ndarray, row: Scalar) -> list[Scalar]:
    """Read all the elements of one row of a NumPy array, in a shader."""
    flat, size = ConstantTable(np.asarray(table, scalar_type(table.dtype))), table[0].size
    return [flat[row * size + place] for place in range(size)]


class Draws:
    """Hands out random numbers in a shader, by hashing a seed with the number of a stream and of the draw."""

    def __init__(self, seeds: Table, stream: Scalar) -> None:
        self._stream, self._draw = read(seeds, 0) + stream, read(seeds, 1)

    def uniform(self, low: Scalar = 0.0, high: Scalar = 1.0) -> Scalar:
        self._draw += 1
        return mix(low, high, 0.5 + 0.49999 * cell_value(self._stream, self._draw))

    def below(self, bound: int) -> Scalar:
        return ops.to_int(self.uniform(0.0, float(bound)))


class Eye(NamedTuple):
    """A camera: its position, its axes and its focal length."""

    position: Vec
    right: Vec
    down: Vec
    forward: Vec
    focal: Scalar

    def ray(self, x: Scalar, y: Scalar) -> Vec:
        """The direction through a point of the image, whose coordinates run from −0.5 to 0.5."""
        return self.forward * self.focal + self.right * x + self.down * y


class Stage(NamedTuple):
    """The arguments of `furnish` as tables, in the place's frame.

    Attributes:
        seeds: [2]: whole numbers below 2^21.
        place: An index of `PLACES`.
        heading: The angle from the world's frame to the place's.
        most_pieces: The most pieces of furniture.
        occluders: The most occluders.
        cameras: [K, 4, 3]: each camera's position, and its right, down and forward axes.
        focals: [K]: their focal lengths.
        keep: [M, 2, 3]: the centre and half sides of the boxes to keep clear.
        watch: [K, W, 2, 3]: the same for the boxes to keep in view.
        bounds: [2, 2, 3]: the lowest and highest corner of all of `keep`, and of all the cameras.
        is_avoided: [V]: the variants of the furniture that must not appear.
    """

    seeds: Table
    place: Table
    heading: Table
    most_pieces: Table
    occluders: Table
    cameras: Table
    focals: Table
    keep: Table
    watch: Table
    bounds: Table
    is_avoided: Table

    def of_place(self, table: np.ndarray) -> Scalar:
        """The place's entry in a table [P]."""
        return look_up(table, read(self.place, 0))[0]

    def eye(self, number: Scalar) -> Eye:
        position, right, down, forward = (row_of(self.cameras, 2, 4 * number + row) for row in range(4))
        return Eye(position, right, down, forward, read(self.focals, number))


def pair_in(table: Table, number: Scalar) -> tuple[Vec, Vec]:
    """Read two vectors from a table [..., 2, 3]."""
    rank = len(table.shape) - 1
    return row_of(table, rank, 2 * number), row_of(table, rank, 2 * number + 1)


class Plan(NamedTuple):
    """A place's bounds and light.

    Attributes:
        inner: The table, rug, road or field. It reaches from the floor to z = 0.
        outer: The room, or the line of the outer trees and houses. It holds all cameras.
        sun: The direction to the sun.
        light: The strength of the sun and of the sky.
    """

    inner: Span
    outer: Span
    sun: Vec
    light: tuple[Scalar, Scalar]


def draw_plan(stage: Stage, draws: Draws) -> Plan:
    """Fit a place round the boxes to keep clear, and draw its light, which is higher and softer indoors."""
    (low, high), (lowest_eye, highest_eye) = pair_in(stage.bounds, 0), pair_in(stage.bounds, 1)
    is_indoors, is_tabletop = stage.of_place(IS_INDOORS), stage.of_place(IS_TABLETOP)

    def distances(table: np.ndarray) -> Vec:
        least, most = look_up(table, read(stage.place, 0))
        return Vec(draws.uniform(least, most), draws.uniform(least, most), 0.0)

    floor = ops.where(is_tabletop, -_TABLE_HEIGHT, 0.0)
    ceiling = larger(larger(high.z, highest_eye.z) + _BEHIND_CAMERA, floor + _CEILING)
    low, high = Vec(low.x, low.y, floor), Vec(high.x, high.y, 0.0)
    inner = Span.between(low - distances(layouts().margin), high + distances(layouts().margin))
    least = choose(is_tabletop, _LEAST_TABLE, choose(stage.of_place(IS_STREET), _LEAST_ROAD, _LEAST_RUG))
    inner = Span(inner.center, inner.half + (least - inner.half).map(positive))
    low = (inner.low - distances(layouts().surround)).map(smaller, lowest_eye - _BEHIND_CAMERA)
    high = (inner.high + distances(layouts().surround)).map(larger, highest_eye + _BEHIND_CAMERA)
    outer = Span.between(Vec(low.x, low.y, floor), Vec(high.x, high.y, ceiling))

    elevation = draws.uniform(ops.where(is_indoors, 55.0, 42.0), 72.0) * (math.pi / 180)
    azimuth, level = draws.uniform(-math.pi, math.pi), ops.cos(elevation)
    ranges = choose(is_indoors, ((0.45, 0.6), (0.52, 0.62)), ((0.6, 0.85), (0.38, 0.5)))
    sun = Vec(level * ops.cos(azimuth), level * ops.sin(azimuth), ops.sin(elevation))
    return Plan(inner, outer, sun, (draws.uniform(*ranges[0]), draws.uniform(*ranges[1])))
