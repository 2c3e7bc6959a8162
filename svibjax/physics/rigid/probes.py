"""The probes of a shape, which are tested against another body's distance function to find contacts.

A *probe* is a ball that is swept along a curve: a point, a straight segment, or an arc of an ellipse. Probes trace the
corners, edges, rims and curved sides of the parts. A flat face needs none, because whatever touches it has one there.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svibjax.physics.rigid.pieces import Piece, inside_others
from svibjax.renderers.geometry.solids import _icosahedron as icosahedron_tables
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.meshes.triangles import surface_points
from svibjax.renderers.scene import Kind

_ARCS = 6  # in a ring
_ARC_TANGENT = math.tan(1.02 * math.pi / _ARCS)  # neighbouring arcs overlap, so a ring's nearest point is inside one
_MESH_SPACING = 0.1  # between the probes on a mesh, whose longest side is 2


class Probes(NamedTuple):
    """K probes. For t from −1 to 1, a ball's centre runs along center + (out + t along) / sqrt(1 + bend t²).

    `center`, `out` and `along` are [K, 3]. Only an arc has an `out` and a `bend`, and a point has no `along` either.
    """

    center: np.ndarray
    out: np.ndarray
    along: np.ndarray
    bend: np.ndarray
    radius: np.ndarray

    def select(self, rows: np.ndarray) -> "Probes":
        return Probes(*(field[rows] for field in self))

    def at(self, t: np.ndarray) -> np.ndarray:
        """The balls' centres [K, T, 3] at the parameters [T] or [K, T]."""
        offsets = self.out[:, None] + t[..., None] * self.along[:, None]
        return self.center[:, None] + offsets / np.sqrt(1 + self.bend[:, None] * t**2)[..., None]

    @property
    def is_straight(self) -> np.ndarray:
        return (self.bend == 0) & self.along.any(axis=1)

    def reach(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each probe reaches along each unit direction [D, 3], and the t at which it does, both [K, D]."""
        center, out, along = (each @ directions.T for each in self[:3])
        t = np.clip(along / np.maximum(self.bend[:, None] * out, 1e-12), -1, 1)
        return center + (out + t * along) / np.sqrt(1 + self.bend[:, None] * t**2) + self.radius[:, None], t


def joined(groups: Sequence[Probes]) -> Probes:
    return Probes(*map(np.concatenate, zip(*groups, strict=True)))


@functools.cache
def sphere_directions(count: int) -> np.ndarray:
    """Unit vectors [count, 3] that are spread evenly over the sphere, as a Fibonacci lattice."""
    z, angles = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.c_[np.sqrt(1 - z**2) * np.cos(angles), np.sqrt(1 - z**2) * np.sin(angles), z]


def _segments(starts: np.ndarray, ends: np.ndarray, radius: float | np.ndarray) -> Probes:
    zeros = np.zeros(len(starts))
    return Probes((starts + ends) / 2, np.zeros(starts.shape), (ends - starts) / 2, zeros, zeros + radius)


def _points(points: np.ndarray, radius: float | np.ndarray) -> Probes:
    return _segments(points, points, radius)


def _circle(count: int, radius: float, z: float = 0.0) -> np.ndarray:
    angles = np.arange(count) * 2 * math.pi / count
    return np.c_[radius * np.cos(angles), radius * np.sin(angles), np.full(count, z)]


def _ring(ring_radius: float, z: float, radius: float, tolerance: float) -> Probes:
    if ring_radius < tolerance:
        return _points(np.array([[0, 0, z]]), radius)
    out, ones = _circle(_ARCS, ring_radius), np.ones(_ARCS)
    along = np.cross((0, 0, 1), out) * _ARC_TANGENT
    return Probes(np.outer(ones, (0, 0, z)), out, along, ones * _ARC_TANGENT**2, ones * radius)


def _thinned(points: np.ndarray, spacing: float) -> np.ndarray:
    """The rows of the first point in each cell of a grid."""
    return np.sort(np.unique(np.rint(points / spacing).astype(int) @ (1, 2**20, 2**40), return_index=True)[1])


def _skeleton(corners: np.ndarray, edges: np.ndarray, radius: float, longest: float) -> list[Probes]:
    """The probes of a polyhedron. An edge over `longest` is halved, so that it can rest on another in two places."""
    starts, ends = corners[edges].swapaxes(0, 1)
    is_long = np.linalg.norm(ends - starts, axis=1) > longest
    stops = np.where(is_long[:, None], (starts + ends) / 2, ends)
    return [_points(corners, radius), _segments(np.r_[starts, stops[is_long]], np.r_[stops, ends[is_long]], radius)]


def _box(piece: Piece, tolerance: float) -> list[Probes]:
    core = piece.half - piece.rounding
    corners = np.array([*itertools.product(*((-half, half) if half > tolerance / 4 else (0.0,) for half in core))])
    edges = np.argwhere(np.triu((corners[:, None] != corners).sum(axis=2) == 1))
    return _skeleton(corners, edges, piece.rounding, 100 * tolerance)


def _icosahedron(piece: Piece) -> list[Probes]:
    corners = np.kron([[1], [-1]], icosahedron_tables()[0]) * piece.half[0]
    return _skeleton(corners, np.argwhere(np.triu(corners @ corners.T > 0, 1)), 0.0, np.inf)


def _round(piece: Piece, tolerance: float) -> list[Probes]:
    """The probes of a cylinder or a tube: its rims, and its side as one capsule or as lines from rim to rim."""
    (bottom, top, height), radius = piece.rims, piece.rounding
    rings = [(bottom, -height), (top, height)]
    if piece.kind == Kind.CYLINDER and radius * np.ptp(piece.stretch) > tolerance:
        # No ball fits a stretched rounding, so several rings trace its surface.
        angles = np.linspace(0, math.pi / 2, 1 + math.ceil(math.sqrt(radius * piece.stretch.max() / tolerance) / 2))
        offsets = radius * np.c_[np.cos(angles), np.sin(angles)]
        rings = [(ring + out, z + np.sign(z) * up) for ring, z in rings for out, up in offsets]
        bottom, top, radius = bottom + radius, top + radius, 0.0
    rims = [_ring(ring, z, radius, tolerance / 4) for ring, z in rings]
    widest = max(bottom, top) * piece.stretch.max()
    is_plain = piece.kind == Kind.CYLINDER and abs(top - bottom) < tolerance and not piece.is_stretched
    if is_plain or widest < 2 * tolerance:
        ends = np.outer([-height, 0, height], (0, 0, 1))
        return [*rims, _segments(ends[:-1], ends[1:], (bottom + top) / 2 + radius)]
    count = 4 * math.ceil(math.pi * math.sqrt(widest / (2 * tolerance)) / 6)
    return [*rims, _segments(_circle(count, bottom, -height), _circle(count, top, height), radius)]


def _inscribed_balls(half: np.ndarray, tolerance: float) -> Probes:
    """Balls that touch an ellipsoid from inside, and reach to within `tolerance` as far as it does in any direction.

    They are added in opposite pairs, each where the earlier ones fall shortest.
    """
    directions = np.r_[np.eye(3), sphere_directions(600)[:300]]
    extents = np.linalg.norm(directions * half, axis=1)
    points = directions * half**2 / extents[:, None]
    inward = points * (half.min() / half) ** 2
    centers, radii = points - inward, np.linalg.norm(inward, axis=1)
    shortfalls, chosen = extents - np.abs(centers @ directions.T) - radii[:, None], [int(half.argmax())]
    while (left := shortfalls[chosen].min(axis=0)).max() > tolerance:
        chosen.append(left.argmax())
    return _points(np.r_[centers[chosen], -centers[chosen]], np.tile(radii[chosen], 2))


def _torus(piece: Piece, tolerance: float) -> list[Probes]:
    """A torus is one ring. If it is stretched, its tube is filled by several, each of a smaller ball."""
    ring, stretch = piece.half[0] - piece.rounding, piece.stretch
    if not piece.is_stretched:
        return [_ring(ring, 0, piece.rounding, tolerance)]
    offsets = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]) * (
        1 - stretch.min() / np.array([stretch[:2].max(), stretch[2]])
    )
    offsets = np.unique(offsets.round(2), axis=0) * piece.rounding
    return [_ring(ring + out, z, piece.rounding, tolerance) for out, z in offsets]


def _mesh(mesh: Mesh) -> list[Probes]:
    """Points of a mesh: the sharpest corners of its hull, and others that are spread over its surface."""
    points = surface_points(mesh.triangles.corners, _MESH_SPACING / 3, 10_000)[::-1]
    farthest, sharpness = np.unique((sphere_directions(500) @ points.T).argmax(axis=1), return_counts=True)
    hull, spacing = points[farthest[np.argsort(-sharpness, kind="stable")]], _MESH_SPACING
    while len(spread := points[_thinned(points, spacing)]) > 600:
        spacing *= 1.1
    return [_points(hull[_thinned(hull, _MESH_SPACING / 2)], 0.0), _points(spread, 0.0)]


def _of_a_piece(piece: Piece, tolerance: float) -> Probes:
    if isinstance(piece.kind, Mesh):
        groups = _mesh(piece.kind)
    elif piece.kind == Kind.ELLIPSOID:
        groups = [_inscribed_balls(piece.half, tolerance)]
    elif piece.kind == Kind.ICOSAHEDRON:
        groups = _icosahedron(piece)
    else:
        groups = {Kind.BOX: _box, Kind.TORUS: _torus}.get(piece.kind, _round)(piece, tolerance)
    local = joined(groups)
    center, out, along = map(piece.to_shape, local[:3])
    return Probes(piece.center + center, out, along, local.bend, local.radius * piece.stretch.min())


def probes_of(pieces: Sequence[Piece], tolerance: float) -> Probes:
    """The probes of a shape, without those that are buried in it. They follow its surface to about `tolerance`."""
    groups = [_of_a_piece(piece, tolerance) for piece in pieces]
    around = np.array([*itertools.product((-1, 1), repeat=3)]) * 0.7
    surfaces = [
        each.at(np.array([0.0, -1, 1]))[:, :, None] + around * (each.radius[:, None, None, None] + tolerance / 4)
        for each in groups
    ]
    return joined(groups).select(np.concatenate(inside_others(pieces, surfaces)) == 0)
