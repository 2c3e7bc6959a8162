"""Mesh processing in NumPy: consistent winding, smooth normals, simplification, and points on the surface."""

import enum
from typing import NamedTuple

import numpy as np
import scipy  # it loads each of its modules on first use

_CREASE = np.cos(np.radians(40))  # a sharper edge stays sharp
_FOLD = -0.98  # the cosine between the normals of two neighbours that lie back to back
_WELD = 2e-6  # corners that are this close are one vertex
_THINNEST_SOLID = 1e-4  # a closed surface whose mean thickness is less than this has no inside


class Wrap(enum.IntEnum):
    """What a texture shows beyond its edges, along one axis."""

    REPEAT = 0
    CLAMP = 1
    MIRROR = 2


class Triangles(NamedTuple):
    """T triangles, each with its own copy of its three corners' attributes (a triangle soup)."""

    corners: np.ndarray  # [T, 3, 3]
    colors: np.ndarray  # [T, 3, 3], linear RGB
    uv: np.ndarray  # [T, 3, 2], from the image's top left
    image: np.ndarray  # [T], the index of the triangle's texture among the mesh's images, or −1
    wrap: np.ndarray  # [T, 2], the texture's `Wrap` across and down
    normals: np.ndarray  # [T, 3, 3]
    # [T], true if other triangles hide this one's back, as on a surface with no border. From the front, the corners run
    # anticlockwise.
    is_closed: np.ndarray

    def select(self, rows: np.ndarray) -> "Triangles":
        return Triangles(*(field[rows] for field in self))


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", first, second)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(_dot(vectors, vectors))[..., None] + 1e-30)


def bounds(points: np.ndarray) -> np.ndarray:
    """[2, 3]: the least and the greatest corner of the box around points [..., 3]."""
    return np.array([[extreme(points[..., axis]) for axis in range(3)] for extreme in (np.min, np.max)])


def area_vectors(corners: np.ndarray) -> np.ndarray:
    """[T, 3]: each triangle's normal times its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def sums_by(groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Sum the vectors that have the same number in `groups`. Row n of the result is the sum for the number n."""
    return np.stack([np.bincount(groups.ravel(), column) for column in vectors.reshape(groups.size, -1).T], axis=1)


def _cells(corners: np.ndarray, size: float) -> np.ndarray:
    """Number the corners [..., 3] so that those in one grid cell of this `size` share a number. They lie within ±1."""
    x, y, z = np.moveaxis(np.rint(corners / size).astype(np.int64) + 2**20, -1, 0)
    return np.unique((x << 42 | y << 21 | z).ravel(), return_inverse=True)[1].reshape(x.shape)


def _are_apart(cells: np.ndarray) -> np.ndarray:
    """[T]: whether a triangle's three corners are in three different cells, so that it has not collapsed."""
    return (cells != np.roll(cells, 1, axis=1)).all(axis=1)


def _components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Label the connected components of a graph of `count` nodes, whose edges join `first` to `second`."""
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _following(corner: np.ndarray) -> np.ndarray:
    """The flat index of the next corner in the same triangle."""
    return corner - corner % 3 + (corner + 1) % 3


class _Joints(NamedTuple):
    """Pairs of triangles that share an edge. Each names the edge by the flat index of its starting corner."""

    first: np.ndarray
    second: np.ndarray
    is_sole: np.ndarray  # no third triangle has this edge


def _joints(vertices: np.ndarray) -> _Joints:
    """Pair up the triangles' edges, given their vertex numbers [T, 3].

    All pairs are found at an edge of up to four triangles, which is what a surface with a face on each side has.
    """
    start, stop = vertices.ravel(), np.roll(vertices, -1, axis=1).ravel()
    keys = np.minimum(start, stop) * vertices.size + np.maximum(start, stop)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    places = [np.flatnonzero(keys[step:] == keys[:-step]) for step in (1, 2, 3)]
    first, second = order[np.concatenate(places)], order[np.concatenate([places[n] + n + 1 for n in range(3)])]
    return _Joints(first, second, np.bincount(np.r_[first, second], minlength=vertices.size)[first] == 1)


def _winding(corners: np.ndarray, vertices: np.ndarray, joints: _Joints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three masks [T]: the triangles to flip, those on closed surfaces, and those on closed surfaces with an inside.

    Once flipped, neighbours agree. A surface with an inside faces outwards, and any other as most of it did before.
    """
    first, second = joints.first[joints.is_sole], joints.second[joints.is_sole]
    count, disagree = len(corners), vertices.ravel()[first] == vertices.ravel()[second]
    # The graph has a node for each side of each triangle. An orientable surface then splits into two components.
    one, other = 2 * (first // 3), 2 * (second // 3) + disagree
    front, back = _components(np.r_[one, one ^ 1], np.r_[other, other ^ 1], 2 * count).reshape(-1, 2).T
    surface, signs, vectors = np.minimum(front, back), np.where(front > back, -1, 1), area_vectors(corners)
    areas, has_border = np.sqrt(_dot(vectors, vectors)), np.bincount(np.r_[first, second] // 3, minlength=count) < 3
    volume, area, majority, borders = (
        np.bincount(surface, each)[surface]
        for each in (_dot(corners[:, 0], vectors) * signs / 3, areas, areas * signs, has_border)
    )
    is_closed = (front != back) & (borders == 0)
    is_solid = is_closed & (2 * np.abs(volume) > _THINNEST_SOLID * area)
    return signs * np.where(is_solid, volume, majority + 1e-9 * area) < 0, is_closed, is_solid


def _smooth_normals(corners: np.ndarray, faces: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The normal [T, 3, 3] at each corner: the angle-weighted mean of the normals `faces` around its vertex.

    The mean reaches across the edges that `first` and `second` name, as in `_Joints`, and across no others.
    """
    groups = _components(np.r_[first, _following(first)], np.r_[_following(second), second], 3 * len(corners))
    ahead = unit(np.roll(corners, -1, axis=1) - corners)
    angles = np.arccos(-_dot(ahead, np.roll(ahead, 1, axis=1)).clip(-1, 1))
    return unit(sums_by(groups, faces[:, None] * angles[..., None]))[groups].reshape(-1, 3, 3)


def mended(triangles: Triangles) -> Triangles:
    """Drop collapsed triangles, make the winding consistent, and fill in `is_closed` and the `normals` that are zero.

    The corners must lie within ±1. The arrays may be changed in place.
    """
    vertices = _cells(triangles.corners, _WELD)
    if not (is_kept := _are_apart(vertices)).all():
        triangles, vertices = triangles.select(is_kept), vertices[is_kept]
    if not len(vertices):
        return triangles
    joints = _joints(vertices)
    is_turned, is_closed, is_solid = _winding(triangles.corners, vertices, joints)
    for field in (triangles.corners, triangles.colors, triangles.uv, triangles.normals, vertices):
        field[is_turned] = field[is_turned, ::-1]
    # Flipping a triangle swaps its first two edges.
    first, second = (edge + is_turned[edge // 3] * np.array([1, -1, 0])[edge % 3] for edge in joints[:2])
    faces, agree = unit(area_vectors(triangles.corners)), vertices.ravel()[first] != vertices.ravel()[second]
    cosines = _dot(faces[first // 3], faces[second // 3])
    # A triangle that lies back to back with its neighbours at two edges is one side of a two-sided surface.
    is_folded = np.zeros(vertices.shape, bool)
    is_folded.flat[np.r_[first, second][np.tile(agree & (cosines < _FOLD), 2)]] = True
    is_closed |= ~is_solid & (is_folded.sum(axis=1) >= 2)
    normals = unit(triangles.normals)
    leaning = _dot(normals, faces[:, None])
    side = np.sign(leaning.sum(axis=1, keepdims=True))
    normals *= side[..., None]
    if (is_missing := leaning * side < 0.05).any():
        is_smooth = agree & (cosines > _CREASE)
        computed = _smooth_normals(triangles.corners, faces, first[is_smooth], second[is_smooth])
        np.copyto(normals, computed, where=is_missing[..., None])
    return triangles._replace(normals=normals, is_closed=is_closed)


def _mixed_cells(triangles: Triangles, cells: np.ndarray) -> np.ndarray:
    """For each cell, whether it has corners of triangles with different textures or different flat colours."""
    is_flat = (triangles.colors == triangles.colors[:, :1]).all(axis=(1, 2))
    paints = np.rint(np.sqrt(triangles.colors[is_flat, 0]) * 31) @ (1, 32, 32**2) + triangles.image[is_flat] * 32**3
    any_paint, is_mixed, cells = np.zeros(cells.max() + 1), np.zeros(cells.max() + 1, bool), cells[is_flat]
    any_paint[cells] = paints[:, None]
    is_mixed[cells[any_paint[cells] != paints[:, None]]] = True
    return is_mixed


def simplified(triangles: Triangles, size: float, *, keeps_paint: bool = False) -> Triangles:
    """Simplify by vertex clustering: merge the corners in each grid cell of this `size` into their mean.

    This opens no cracks, whatever the surface's topology. Each triangle that is left keeps its own colours.

    Merging may sink a thin layer, such as a tile or a label, into the surface beneath it. So nothing is merged in a
    cell that has a corner of a triangle much broader than a cell, nor, if `keeps_paint`, in one where two paints meet.
    """
    cells, edges = _cells(triangles.corners, size), triangles.corners - np.roll(triangles.corners, 1, axis=1)
    areas, is_locked = area_vectors(triangles.corners), np.zeros(cells.max() + 1, bool)
    is_locked[cells[_dot(areas, areas) > size**2 * _dot(edges, edges).max(axis=1)]] = True  # over two cells across
    if keeps_paint:
        is_locked |= _mixed_cells(triangles, cells)
    stays = is_locked[cells]
    cells[stays] = len(is_locked) + _cells(triangles.corners[stays], _WELD)
    counts, is_kept = np.bincount(cells.ravel())[:, None].clip(1), _are_apart(cells)
    corners, kept = (sums_by(cells, triangles.corners) / counts)[cells[is_kept]], triangles.select(is_kept)
    # The remaining triangles grow, so their texture coordinates are extrapolated to their new corners.
    edges, steps = (field[:, 1:] - field[:, :1] for field in (kept.corners, kept.uv))
    if not steps.any():
        return kept._replace(corners=corners)
    products = edges @ edges.swapaxes(1, 2)
    products += (1e-6 * np.trace(products, axis1=1, axis2=2) + 1e-30)[:, None, None] * np.eye(2)  # for slivers
    moves = (corners - kept.corners) @ edges.swapaxes(1, 2) @ np.linalg.solve(products, steps)
    return kept._replace(corners=corners, uv=kept.uv + moves)


def surface_points(corners: np.ndarray, spacing: float, most: int = 200_000) -> np.ndarray:
    """Points [N, 3] on the triangles: their corners, and points about `spacing` apart, on long thin ones too.

    At most `most` points are spread over the triangles, and the corners are thinned out if there are more than that.
    """
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    shares = np.cumsum(np.linalg.norm(area_vectors(corners), axis=1) / spacing**2 + longest / (4 * spacing))
    numbers = np.arange(min(most, int(shares[-1]) + 1))
    owners = corners[np.searchsorted(shares, (numbers + 0.5) * shares[-1] / len(numbers))]
    weights = numbers[:, None] * (0.7548777, 0.5698403) % 1
    weights = np.where(weights.sum(axis=1, keepdims=True) > 1, 1 - weights, weights)
    points = owners[:, 0] + ((owners[:, 1:] - owners[:, :1]) * weights[..., None]).sum(axis=1)
    return np.concatenate([points, corners.reshape(-1, 3)[:: 1 + corners.size // (3 * most)]])
