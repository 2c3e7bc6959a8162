"""Which triangle of a mesh each pixel of a tile sees, and how much of the pixel the mesh covers.

Clusters of triangles are binned by tile, as parts are. Coverage is the sum of the triangles' filtered areas.
The two sides of an inner edge cancel in it exactly, which leaves a smooth silhouette with a gradient.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.bundles import LANES, Write
from svibjax.kernels.sweeps import pointwise, sweep_chunks
from svibjax.kernels.worklists import Indices, Turn, divide, entries, pack_bits, take_rows
from svibjax.renderers.camera import NEAR
from svibjax.renderers.meshes.mesh import CLUSTER
from svibjax.renderers.meshes.tables import MeshTables
from svibjax.renderers.placed import PlacedPart
from svibjax.renderers.tables import FrameRow, Layout, reshaped
from svibjax.renderers.tiles import TILE, Point
from svibjax.renderers.vectors import Matrix, Vec, away_from_zero, clamp, larger, nearest_integer, smaller, total

_NOTHING = -(2**31)
_WORDS = LANES // 32
_MOST_CLUSTERS = 4096  # in a turn, which holds each of their triangles in each lane


class Raster(NamedTuple):
    """A mesh along a ray."""

    layers: Array  # how many cover the pixel, smoothly
    # Of the nearest triangle that is hit; or below 0, of the nearest miss. The low bits are that triangle's number.
    rank: Array


class _Projection(NamedTuple):
    """From a mesh's own points to (x × depth, y × depth, depth), in pixels from a tile's middle."""

    matrix: Matrix
    offset: Vec
    eye: Vec  # in the mesh's frame
    edge: Array
    is_outside: Array  # its box, so that no back face of a closed surface shows
    handedness: Array
    least: Array  # of 1 / depth on it
    span: Array  # of that
    first: Array  # cluster
    clusters: Array

    def apply(self, point: Vec) -> Vec:
        return self.matrix.apply(point) + self.offset


class _Triangle(NamedTuple):
    """As a tile sees it. A `Vec` (a, b, c) is the function a x + b y + c of a pixel."""

    corners: tuple[Point, ...]  # in widths of the filter
    facing: Array  # 1 or −1 by its winding, or 0 if it is left out
    is_clipped: Array  # by the near plane, so that `corners` mean nothing
    sides: tuple[Vec, ...]  # how many pixels inside each one is
    closeness: Vec  # 1 / depth


def number_bits(tables: MeshTables) -> int:
    return (tables.most_clusters * CLUSTER - 1).bit_length()


def _project(frame: FrameRow, part: PlacedPart, corner: Point) -> _Projection:
    view, mesh = frame.view, part.mesh
    assert mesh is not None
    middle = corner.moved(Point(TILE[1] / 2, TILE[0] / 2))
    to_pixels = Matrix(
        view.right * view.focal + view.forward * (view.center_x - middle.x),
        view.down * view.focal + view.forward * (view.center_y - middle.y),
        view.forward,
    )
    matrix = Matrix(*(row * mesh.stretch for row in to_pixels.after(part.world_from_part)))
    offset, eye = to_pixels.apply(part.center - view.origin), part.local_point(view.origin)
    far = larger(offset.z + 1.001 * part.half.length(), 2 * NEAR)
    near = larger(offset.z - 1.001 * part.half.length(), far / 256)
    axes = part.world_from_part
    return _Projection(
        *(matrix, offset, eye.map(jnp.divide, mesh.stretch), frame.edge),
        functools.reduce(larger, eye.map(jnp.abs) - part.half) > 0,
        jnp.sign(axes.x.dot(axes.y.cross(axes.z))),
        *(1 / far, 1 / near - 1 / far + 1e-6 / far, mesh.first, mesh.count),
    )


def _may_show(tables: MeshTables, seen: _Projection, number: Array) -> Array:
    """Whether a cluster reaches between the planes that bound a tile's rays, and may face the camera."""
    cluster, (x, y, depth) = tables.cluster(seen.first + number), seen.matrix
    center, away = seen.apply(cluster.center), cluster.center - seen.eye
    shows = (away.dot(cluster.axis) < cluster.spread * away.length() + 2 * cluster.radius) | ~seen.is_outside
    for row, place, pixels in ((x, center.x, TILE[1]), (y, center.y, TILE[0])):
        reach = pixels / 2 + seen.edge  # the outer pixels' centres, and the half pixel by which a sample may move
        for sign in (1.0, -1.0):
            shows &= center.z * reach + place * sign > -cluster.radius * (depth * reach + row * sign).length()
    return shows & (number < seen.clusters)


def _bin(layout: Layout, tables: MeshTables, projections: _Projection, is_mesh: Array) -> Array:
    """[pairs, words]: the clusters that may show in each, packed."""
    pairs, blocks = len(is_mesh), -(-tables.most_clusters // LANES)
    needed = is_mesh[:, None] & (np.arange(blocks, dtype=np.int32)[None] * LANES < projections.clusters[:, None])

    def locate(_: None, pair: Array, block: Array) -> Indices:
        return {"pair": pair, "block": pair * blocks + block}

    def test(turn: Turn, pair: _Projection) -> Array:
        numbers = divide(turn.rows["block"], blocks)[1][:, None] * LANES + np.arange(LANES, dtype=np.int32)[None]
        return pack_bits(pointwise(functools.partial(_may_show, tables), reshaped(pair, -1, 1), numbers))

    work = entries(pack_bits(needed)[None], layout.chunk, locate, None)
    into = Write("block", (pairs * blocks, _WORDS), np.dtype(np.uint32))
    return sweep_chunks(work, test, into, pair=lax.stop_gradient(projections)).reshape(pairs, -1)


def _set_up(seen: _Projection, spread: Array, corners: list[Vec]) -> _Triangle:
    a, b, c = points = [seen.apply(corner) for corner in corners]
    sides = [start.cross(stop - start) for start, stop in ((b, c), (c, a), (a, b))]
    plane = (b - a).cross(c - a)
    volume = a.dot(plane)
    is_front = volume * seen.handedness < 0
    is_drawn = (is_front | (spread > 1) | ~seen.is_outside) & (volume != 0)
    facing = jnp.where(is_drawn, jnp.sign(volume), 0.0)
    # A pixel on an edge must fall in one of its triangles, however they round.
    sides = [side * (facing * lax.rsqrt(side.x**2 + side.y**2 + 1e-30)) + Vec(0.0, 0.0, 2e-4) for side in sides]
    scales = [0.5 / (larger(point.z, NEAR) * seen.edge) for point in points]
    return _Triangle(
        tuple(Point(point.x * scale, point.y * scale) for point, scale in zip(points, scales, strict=True)),
        *lax.stop_gradient((facing, smaller(smaller(a.z, b.z), c.z) < NEAR, tuple(sides))),
        lax.stop_gradient(plane * (1 / away_from_zero(volume, 1e-30))),
    )


def _left_of(start: Point, stop: Point, pixel: Point) -> Array:
    """The signed share of a unit square round the pixel that lies left of an edge, and level with it."""
    top, bottom = start.y - pixel.y, stop.y - pixel.y
    first, last = clamp(top, -0.5, 0.5), clamp(bottom, -0.5, 0.5)
    slope = (stop.x - start.x) / away_from_zero(stop.y - start.y, 1e-6)
    enters, leaves = start.x + (first - top) * slope, stop.x + (last - bottom) * slope
    steepness = lax.rsqrt(1 + (leaves - enters) ** 2)
    return (last - first) * clamp((0.5 * (enters + leaves) * steepness + 0.5) - pixel.x * steepness, 0.0, 1.0)


def _draw(bits: int, triangle: _Triangle, seen: _Projection, number: Array, pixel: Point) -> Raster:
    a, b, c = triangle.corners
    scaled = Point(*(axis * (0.5 / seen.edge) for axis in pixel))
    share = total(_left_of(start, stop, scaled) for start, stop in ((a, b), (b, c), (c, a))) * triangle.facing

    def at_pixel(function: Vec) -> Array:
        return function.x * pixel.x + (function.y * pixel.y + function.z)

    closeness, inside = at_pixel(triangle.closeness), functools.reduce(smaller, map(at_pixel, triangle.sides))
    is_inside = (inside > 0) & (closeness < 1 / NEAR)
    share = jnp.where(triangle.is_clipped, is_inside.astype(jnp.float32), share)
    levels = float(min(2 ** (31 - bits), 2**22) - 1)
    score = jnp.where(
        is_inside, clamp((closeness - seen.least) / seen.span, 0.0, 1.0), clamp(0.03 * inside, -0.99, 0.0) - 0.001
    )
    # The sides of a triangle that is seen edge on meet nowhere, but it covers nothing either.
    rank = jnp.where(share > 1e-5, nearest_integer(score * levels) << bits | number, _NOTHING)
    return Raster(share, rank)


def _draw_clusters(tables: MeshTables, turn: Turn, pair: _Projection, whole: Point) -> Raster:
    """Arrays are [clusters, triangles, rows, columns], so that what a row of pixels shares is worked out once."""
    number, seen = turn.rows["cluster"], reshaped(pair, -1, 1, 1, 1)
    cluster = jnp.minimum(pair.first + number, len(tables.clusters.values) // 8 - 1)
    columns = take_rows(jnp.asarray(tables.corners.values.reshape(-1, CLUSTER, 9)), cluster)
    planes = [plane[..., None, None] for plane in jnp.unstack(columns, axis=2)]
    spread = tables.clusters.take(8 * cluster + 7).reshape(-1, 1, 1, 1)
    triangles = pointwise(_set_up, seen, spread, [Vec(*planes[start : start + 3]) for start in (0, 3, 6)])
    numbers = number.reshape(-1, 1, 1, 1) * CLUSTER + np.arange(CLUSTER, dtype=np.int32).reshape(1, -1, 1, 1)
    x, y = reshaped(whole, 1, 1, *TILE)
    pixels = Point(x[:, :, :1] - TILE[1] / 2, y[..., :1] - TILE[0] / 2)
    drawn = pointwise(functools.partial(_draw, number_bits(tables)), triangles, seen, numbers, pixels)
    layers, ranks = (jnp.unstack(field, axis=1) for field in reshaped(drawn, -1, CLUSTER, LANES))
    return Raster(total(layers), functools.reduce(jnp.maximum, ranks))


def rasterize(layout: Layout, pairs: tuple[FrameRow, PlacedPart, Point], is_mesh: Array, lanes: Point) -> Raster:
    """[pairs, LANES], for the frame, the part and the tile's corner of each (tile, part) pair."""
    assert pairs[1].mesh is not None
    tables, projections = pairs[1].mesh.tables, pointwise(_project, *pairs)

    def locate(_: None, pair: Array, cluster: Array) -> Indices:
        return {"pair": pair, "cluster": cluster}

    chunk = min(layout.chunk * 4, layout.settings.schedule.long_chunk_rows, _MOST_CLUSTERS)
    work = entries(_bin(layout, tables, projections, is_mesh)[None], chunk, locate, None)
    plane: PyTree = Write("pair", (len(is_mesh), LANES), np.dtype(np.float32))
    into = Raster(plane, plane._replace(dtype=np.dtype(np.int32), reducer="max", start=_NOTHING))
    draw = functools.partial(_draw_clusters, tables)
    return sweep_chunks(work, draw, into, pair=projections, whole=jax.tree.map(jnp.asarray, lanes))
