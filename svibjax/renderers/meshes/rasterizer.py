"""Rasterise a mesh in a tile: find the triangle that each pixel sees, and how much of the pixel the mesh covers.

Culling has three stages. The tile lists the groups of clusters that may touch it, then those groups' clusters, and then
those clusters' triangles.

Coverage is the sum of the triangles' areas within the pixel's filter. The two triangles at an inner edge cancel each
other's edge terms exactly, which leaves a smooth silhouette that has a gradient.

A pixel's ray is intersected only with the triangle that the rasteriser chose, and only that intersection is
differentiated.
"""

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svibjax.kernels import ops
from svibjax.kernels.control import listed, sweep
from svibjax.kernels.tables import Total
from svibjax.kernels.values import Scalar
from svibjax.renderers.camera import NEAR, View
from svibjax.renderers.geometry.placed import PlacedPart
from svibjax.renderers.geometry.vectors import (
    Matrix,
    Vec,
    away_from_zero,
    clamp,
    grey,
    larger,
    nearest_integer,
    positive,
    ramp,
    smaller,
    total,
)
from svibjax.renderers.meshes.mesh import CLUSTER
from svibjax.renderers.meshes.tables import GROUP, Cluster, MeshTables
from svibjax.renderers.raster.tables import FrameRow
from svibjax.renderers.raster.tiles import Point, Tile

_NOTHING = -(2**31)  # the rank of a pixel that no triangle comes near
_BACK_BIAS = 3e-5  # a back face ranks as if it were farther by this share, which is more than rounding can move it


class Raster(NamedTuple):
    """The result of rasterising a mesh at one pixel.

    Attributes:
        layers: How many layers of triangles cover the pixel. It is fractional at a silhouette.
        rank: An int32 depth key, whose low bits are a triangle's number. If it is 0 or more, that is the nearest
            triangle which the pixel's centre hits. If it is negative, that is the triangle which it misses most
            narrowly.
    """

    layers: Scalar
    rank: Scalar


class _Projection(NamedTuple):
    """Projects a mesh's own points to (x × depth, y × depth, depth), with x and y in pixels from a tile's middle."""

    matrix: Matrix
    offset: Vec
    camera: Vec  # the camera's position, in the mesh's frame
    edge: Scalar  # the radius of the pixel filter, in pixels
    is_outside: Scalar  # the camera is outside the mesh's box, so no back face of a closed surface can show
    handedness: Scalar  # −1 if the part is mirrored, and else 1
    least: Scalar  # a lower bound of 1 / depth on the mesh
    span: Scalar  # the width of the range of 1 / depth on the mesh
    reach: Point  # how far from the tile's middle a triangle may lie and still show, in pixels

    def apply(self, point: Vec) -> Vec:
        return self.matrix.apply(point) + self.offset


class _Triangle(NamedTuple):
    """A triangle projected into a tile. Each `Vec` (a, b, c) stands for the function a x + b y + c of a pixel."""

    corners: tuple[Point, ...]  # in units of the pixel filter's width
    facing: Scalar  # 1 or −1, by its winding
    is_clipped: Scalar  # the near plane cuts the triangle, so `corners` are meaningless
    sides: tuple[Vec, ...]  # for each side, how many pixels inside that side a point is
    closeness: Vec  # 1 / depth


def number_bits(tables: MeshTables) -> int:
    """How many low bits of a `Raster.rank` hold the triangle's number."""
    return (tables.most_clusters * CLUSTER - 1).bit_length()


def _project(frame: FrameRow, part: PlacedPart, tile: Tile) -> _Projection:
    view, mesh = frame.view, part.mesh
    assert mesh is not None
    middle = tile.middle
    to_pixels = Matrix(
        view.right * view.focal + view.forward * (view.center_x - middle.x),
        view.down * view.focal + view.forward * (view.center_y - middle.y),
        view.forward,
    )
    matrix = Matrix(*(row * mesh.stretch for row in to_pixels.after(part.world_from_part)))
    offset, camera = to_pixels.apply(part.center - view.origin), part.local_point(view.origin)
    far = larger(offset.z + 1.001 * part.half.length(), 2 * NEAR)
    near = larger(offset.z - 1.001 * part.half.length(), far / 256)
    axes = part.world_from_part
    return _Projection(
        *(matrix, offset, camera.map(operator.truediv, mesh.stretch), frame.edge),
        functools.reduce(larger, camera.map(abs) - part.half) > 0,
        ops.sign(axes.x.dot(axes.y.cross(axes.z))),
        *(1 / far, 1 / near - 1 / far + 1e-6 / far),
        # The reach covers the outer pixels' centres, the filter, and the half pixel by which a sample may be offset.
        Point(tile.shape[1] / 2 + frame.edge, tile.shape[0] / 2 + frame.edge),
    )


def _ball_may_show(projection: _Projection, center: Vec, radius: Scalar) -> Scalar:
    """Whether a ball, in the mesh's frame, may reach into the frustum of the tile's rays."""
    (x, y, depth), center = projection.matrix, projection.apply(center)
    shows: Scalar = True
    for row, place, reach in ((x, center.x, projection.reach.x), (y, center.y, projection.reach.y)):
        for sign in (1.0, -1.0):
            shows &= center.z * reach + place * sign > -radius * (depth * reach + row * sign).length()
    return shows


def _cluster_may_show(projection: _Projection, cluster: Cluster) -> Scalar:
    """Whether a cluster may reach into the tile's frustum, and cannot be culled as facing away."""
    away = cluster.center - projection.camera
    may_face = away.dot(cluster.axis) < cluster.spread * away.length() + 2 * cluster.radius
    return (may_face | ~projection.is_outside) & _ball_may_show(projection, cluster.center, cluster.radius)


def _volume(points: list[Vec]) -> tuple[Vec, Scalar]:
    """The normal of a projected triangle's plane, and six times the signed volume that it spans with the camera."""
    a, b, c = points
    plane = (b - a).cross(c - a)
    return plane, a.dot(plane)


def _triangle_may_show(projection: _Projection, spread: Scalar, corners: list[Vec]) -> Scalar:
    """Whether a triangle may reach into the tile's frustum, and cannot be culled as facing away.

    `spread` is the `Cluster.spread` of the triangle's cluster.
    """
    points = [projection.apply(corner) for corner in corners]
    volume = _volume(points)[1]
    shows = ((volume * projection.handedness < 0) | (spread > 1) | ~projection.is_outside) & (volume != 0)
    for places, reach in (
        ([point.x for point in points], projection.reach.x),
        ([point.y for point in points], projection.reach.y),
    ):
        for sign in (1.0, -1.0):
            inside = (point.z * reach + place * sign for point, place in zip(points, places, strict=True))
            shows &= functools.reduce(larger, inside) > 0
    return shows


def _set_up(projection: _Projection, corners: list[Vec]) -> _Triangle:
    """Project a triangle, and compute its edge functions and its plane of inverse depth."""
    a, b, c = points = [projection.apply(corner) for corner in corners]
    sides = [start.cross(stop - start) for start, stop in ((b, c), (c, a), (a, b))]
    plane, volume = _volume(points)
    facing = ops.where(volume < 0, -1.0, 1.0)
    # Widen each triangle slightly, so that a pixel on a shared edge falls inside one of the two despite rounding.
    sides = [side * (facing * ops.rsqrt(side.x**2 + side.y**2 + 1e-30)) + Vec(0.0, 0.0, 2e-4) for side in sides]
    scales = [0.5 / (larger(point.z, NEAR) * projection.edge) for point in points]
    return _Triangle(
        tuple(Point(point.x * scale, point.y * scale) for point, scale in zip(points, scales, strict=True)),
        *(facing, smaller(smaller(a.z, b.z), c.z) < NEAR, tuple(sides), plane * (1 / away_from_zero(volume, 1e-30))),
    )


def _left_of(start: Point, stop: Point, pixel: Point) -> Scalar:
    """The signed share of a unit square around the pixel that lies left of an edge, between the edge's two ends in y.

    Summed over a triangle's three edges, this is the share of the square that the triangle covers, up to its sign.
    """
    top, bottom = start.y - pixel.y, stop.y - pixel.y
    first, last = clamp(top, -0.5, 0.5), clamp(bottom, -0.5, 0.5)
    slope = (stop.x - start.x) / away_from_zero(stop.y - start.y, 1e-6)
    enters, leaves = start.x + (first - top) * slope, stop.x + (last - bottom) * slope
    steepness = ops.rsqrt(1 + (leaves - enters) ** 2)
    return (last - first) * clamp((0.5 * (enters + leaves) * steepness + 0.5) - pixel.x * steepness, 0.0, 1.0)


def _draw(bits: int, triangle: _Triangle, projection: _Projection, number: Scalar, pixel: Point) -> Raster:
    """The coverage and the rank of one triangle at a pixel. The low `bits` of the rank hold `number`."""
    a, b, c = triangle.corners
    scaled = Point(*(axis * (0.5 / projection.edge) for axis in pixel))
    share = total(_left_of(start, stop, scaled) for start, stop in ((a, b), (b, c), (c, a))) * triangle.facing

    def at_pixel(function: Vec) -> Scalar:
        return function.x * pixel.x + (function.y * pixel.y + function.z)

    closeness, inside = at_pixel(triangle.closeness), functools.reduce(smaller, map(at_pixel, triangle.sides))
    is_inside = (inside > 0) & (closeness < 1 / NEAR)
    share = ops.where(triangle.is_clipped, is_inside.astype(np.float32), share)
    levels = float(min(2 ** (31 - bits), 2**22) - 1)
    # Where two faces coincide and look opposite ways, the one that looks at the camera wins.
    bias = ops.where(triangle.facing * projection.handedness > 0, _BACK_BIAS, 0.0)
    step = ops.where(bias > 0, 1 / levels, 0.0)
    score = ops.where(
        is_inside,
        clamp((closeness * (1 - bias) - projection.least) / projection.span - step, 0.0, 1.0),
        clamp(0.03 * inside, -0.99, 0.0) - (0.001 + bias + step),
    )
    # The edge functions of a triangle that is seen edge-on are unreliable, but it covers nothing, so it gets no rank.
    rank = ops.where(share > 1e-5, nearest_integer(score * levels) << bits | number, _NOTHING)
    return Raster(share, rank)


def rasterize(frame: FrameRow, part: PlacedPart, tile: Tile, pixel: Point) -> Raster:
    """Rasterise a part's mesh at `pixel`, which holds one sample position for each lane of the tile."""
    mesh = part.mesh
    assert mesh is not None
    tables, projection = mesh.tables, _project(frame, part, tile)
    pixel, layers, rank = pixel.moved(Point(-tile.middle.x, -tile.middle.y)), Total(), Total("max", _NOTHING)

    def groups() -> Iterator[Scalar]:
        def may_show(group: Scalar) -> Scalar:
            return (group * GROUP < mesh.count) & _ball_may_show(projection, *tables.group(mesh.first_group + group))

        return sweep(listed(-(-tables.most_clusters // GROUP), may_show))

    def clusters(first: Scalar) -> Iterator[Scalar]:
        def may_show(place: Scalar) -> Scalar:
            return (first + place < mesh.count) & _cluster_may_show(
                projection, tables.cluster(mesh.first + first + place)
            )

        return (first + place for place in sweep(listed(GROUP, may_show)))

    def triangles(cluster: Scalar) -> Iterator[Scalar]:
        first, spread = (mesh.first + cluster) * CLUSTER, tables.cluster(mesh.first + cluster).spread
        shown = listed(CLUSTER, lambda place: _triangle_may_show(projection, spread, tables.corners_of(first + place)))
        return (cluster * CLUSTER + place for place in sweep(shown))

    for group in groups():
        for cluster in clusters(group * GROUP):
            for number in triangles(cluster):
                triangle = _set_up(projection, tables.corners_of(mesh.first * CLUSTER + number))
                drawn = _draw(number_bits(tables), triangle, projection, number, pixel)
                layers.include(drawn.layers)
                rank.include(drawn.rank)
    return Raster(layers.value, rank.value)


class MeshPoint(NamedTuple):
    """What a pixel sees of a mesh. `coverage` is antialiased, and `is_hit` is for the pixel's ray alone."""

    coverage: Scalar
    is_hit: Scalar
    distance: Scalar
    normal: Vec  # in the world, flipped to the camera's side of the triangle
    color: Vec


def mesh_point(view: View, part: PlacedPart, pixel: Point, raster: Raster) -> MeshPoint:
    """Intersect a pixel's ray with the triangle that `raster` names, and interpolate its normal and its colour."""
    mesh = part.mesh
    assert mesh is not None
    tables, is_hit = mesh.tables, raster.rank >= 0
    triangle = mesh.first * CLUSTER + (raster.rank & 2 ** number_bits(tables) - 1)
    camera = part.local_point(view.origin)
    a, b, c = corners = [corner * mesh.stretch - camera for corner in tables.corners_of(triangle)]
    sides = [start.cross(stop - start) for start, stop in ((b, c), (c, a), (a, b))]

    def weights_at(x: Scalar, y: Scalar) -> tuple[Vec, Scalar]:
        """The barycentric weights of the ray through (x, y), and a number whose sign tells which side it meets."""
        volumes = Vec(*map(part.part_from_world.apply(view.toward(x, y)).dot, sides))
        whole = away_from_zero(total(volumes), 1e-18)
        return volumes * (1 / whole), whole

    exact, facing = weights_at(*pixel)
    # Beside the silhouette, the pixel takes a point on the triangle's edge.
    weights = exact.map(positive) + 1e-9
    weights *= 1 / total(weights)
    distance = total(map(Vec.__mul__, corners, weights)).length()
    normal = tables.normal(triangle, weights).map(operator.truediv, mesh.stretch).unit()
    color = grey(1.0) * tables.color(triangle, weights)
    if tables.atlas is not None:
        u, v = tables.uv(triangle)
        steps = [weights_at(*pixel.moved(step))[0] - exact for step in (Point(1, 0), Point(0, 1))]
        blur = ops.sqrt(larger(*(u.dot(step) ** 2 + v.dot(step) ** 2 for step in steps)) + 1e-20)
        color *= tables.texture_color(triangle, u.dot(weights), v.dot(weights), blur)
    normal = part.world_normal(normal * ops.where(facing > 0, -1.0, 1.0))
    # A pixel that is hit keeps a little coverage however thin the triangle is, or it would have a mask but no depth.
    coverage = larger(ramp(2 * raster.layers - 1), 0.01 * is_hit.astype(np.float32))
    return MeshPoint(coverage, is_hit, distance, normal, color)
