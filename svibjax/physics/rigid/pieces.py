"""A shape's parts on the host, in NumPy: their frames, what they contain, and the shape's mass properties."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.physics.rigid.grids import distance_grid
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.scene import Kind, Part

_BALL_OF_AN_ICOSAHEDRON = 1.0645  # the radius of the ball with the volume of an icosahedron whose faces are 1 away
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_TURNS = (np.arange(8) + 0.5) * np.pi / 4


@dataclasses.dataclass(frozen=True)
class Piece:
    """One part of a shape. Like the renderer's `PlacedPart`, it has a local frame in which its sections are circles.

    Attributes:
        kind: A `Kind` or a `Mesh`. A sphere is a box that is all rounding.
        axes: [3, 3], the rotation from the part's axes to the shape's.
        stretch: [3], the shape's length for each local length, along the part's axes.
        half: [3], the local half size.
    """

    kind: Kind | Mesh
    center: np.ndarray
    axes: np.ndarray
    stretch: np.ndarray
    half: np.ndarray
    rounding: float
    ratio: float

    @staticmethod
    def of(part: Part) -> "Piece":
        half, center = (np.broadcast_to(np.asarray(each, float), 3) for each in (part.half_size, part.center))
        axes, rounding, ratio = np.asarray(part.rotation, float), float(part.rounding), float(part.ratio)
        if not (np.isfinite([*half, *center, *axes.flat, rounding, ratio]).all() and half.min() >= 0 and ratio >= 0):
            raise SvibjaxError(
                f"a part has half_size {half} and center {center}; give finite numbers, and no size below 0."
            )
        kind, half = part.kind if isinstance(part.kind, Mesh) else Kind(int(part.kind)), np.maximum(half, 1e-4)
        if isinstance(kind, Mesh):
            return Piece(kind, center, axes, half / kind.half, kind.half.astype(float), 0.0, 1.0)
        if kind == Kind.ELLIPSOID and np.ptp(half) < 1e-3 * half[0]:
            return Piece(Kind.BOX, center, axes, np.ones(3), np.full(3, half[0]), half[0], 1.0)
        tube = half[0] * np.clip(ratio, 1e-2, 1)
        height = {Kind.TORUS: tube, Kind.ICOSAHEDRON: half[0]}.get(kind, half[2])
        local = half if kind in (Kind.ELLIPSOID, Kind.BOX) else np.array([half[0], half[0], height])
        rounding = np.clip(rounding, 1e-3 * local.min(), 0.999 * local.min())
        rounding = {Kind.TORUS: tube, Kind.ELLIPSOID: 0.0, Kind.ICOSAHEDRON: 0.0}.get(kind, rounding)
        return Piece(kind, center, axes, half / local, local, float(rounding), ratio)

    @property
    def is_stretched(self) -> bool:
        return bool(np.abs(self.stretch - 1).max() > 1e-3)

    @functools.cached_property
    def box(self) -> np.ndarray:
        """[3]: the half size of a box around the piece, along the part's axes and in the shape's lengths."""
        flare = max(self.ratio, 1) if self.kind in (Kind.CYLINDER, Kind.TUBE) else 1
        return self.half * self.stretch * (1.26 if self.kind == Kind.ICOSAHEDRON else np.array([flare, flare, 1]))

    @property
    def rims(self) -> tuple[float, float, float]:
        """For a cylinder or a tube without its rounding: the bottom radius, the top radius and the half height."""
        bottom, top = (max(self.half[0] * ratio - self.rounding, 0.0) for ratio in (1, self.ratio))
        return bottom, top, self.half[2] - self.rounding

    def to_shape(self, vectors: np.ndarray) -> np.ndarray:
        """Take local vectors [..., 3] to the shape's frame."""
        return vectors * self.stretch @ self.axes.T

    @property
    def _height(self) -> float:
        return self.half[2] * (_BALL_OF_AN_ICOSAHEDRON if self.kind == Kind.ICOSAHEDRON else 1)

    def _section(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inner and outer radius of the local section at each height. For a box, they are measured along x."""
        if self.kind in (Kind.ELLIPSOID, Kind.ICOSAHEDRON):
            return 0 * z, self.half[0] / self.half[2] * np.sqrt(np.maximum(self._height**2 - z**2, 0))
        bottom, top, height = self.rims
        core = np.full_like(z, bottom)
        if self.kind in (Kind.CYLINDER, Kind.TUBE):
            core += (top - bottom) * np.clip(0.5 + z / (2 * height), 0, 1)
        skin = np.sqrt(np.maximum(self.rounding**2 - np.maximum(np.abs(z) - height, 0) ** 2, 0))
        return np.maximum(core - skin, 0) * (self.kind in (Kind.TORUS, Kind.TUBE)), core + skin

    def may_contain(self, columns: np.ndarray) -> np.ndarray:
        """Whether each of the shape's points, which are the columns of [3, K], is in an upright box around it."""
        return (np.abs(columns - self.center[:, None]) < (np.abs(self.axes) @ self.box)[:, None]).all(axis=0)

    def _local_distance(self, points: np.ndarray) -> np.ndarray:
        if isinstance(self.kind, Mesh):
            return distance_grid(self.kind).at(points)
        if self.kind == Kind.BOX:
            beyond = np.abs(points) - self.half + self.rounding
            return np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(axis=-1), 0) - self.rounding
        if self.kind in (Kind.ELLIPSOID, Kind.ICOSAHEDRON):
            return (np.linalg.norm(points / self.half, axis=-1) - 1) * self.half.min()
        (bottom, top, height), radius, z = self.rims, np.hypot(points[..., 0], points[..., 1]), points[..., 2]
        out, up, flare = radius - bottom, z + height, top - bottom if self.kind != Kind.TORUS else 0.0
        share = np.clip((out * flare + up * 2 * height) / max(flare**2 + 4 * height**2, 1e-20), 0, 1)
        to_side = np.hypot(out - share * flare, up - share * 2 * height)
        if self.kind != Kind.CYLINDER:
            return to_side - self.rounding
        to_cap = np.hypot(np.maximum(radius - np.where(z < 0, bottom, top), 0), np.abs(z) - height)
        is_inside = (np.abs(z) < height) & (out * 2 * height < flare * up)
        return np.where(is_inside, -1, 1) * np.minimum(to_side, to_cap) - self.rounding

    def depth(self, points: np.ndarray) -> np.ndarray:
        """How deep each of the shape's points [..., 3] is in the piece. It is negative outside.

        It falls short for an ellipsoid and a stretched piece. An icosahedron counts as the ball that touches its faces.
        """
        return -self._local_distance((points - self.center) @ self.axes / self.stretch) * self.stretch.min()

    def _local_quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.kind, Mesh):
            return distance_grid(self.kind).quadrature()
        if self.kind == Kind.BOX:
            return _box_quadrature(self.half - self.rounding, self.rounding)
        z, depths = _panels(self._height - self.rounding, self.rounding)
        inner, outer = (each[:, None, None] for each in self._section(z))
        radii = inner + (outer - inner) * (1 + _NODES[:, None]) / 2
        squash = self.half[1] / self.half[0]
        points = np.broadcast_arrays(radii * np.cos(_TURNS), squash * radii * np.sin(_TURNS), z[:, None, None])
        volumes = depths[:, None, None] * squash * radii * (outer - inner) * _WEIGHTS[:, None] * np.pi / len(_TURNS)
        return np.stack(points, -1).reshape(-1, 3), np.broadcast_to(volumes, points[0].shape).ravel()

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Points [K, 3] in the shape's frame, and the volume [K] that each stands for, to integrate over the piece."""
        points, volumes = self._local_quadrature()
        return self.center + self.to_shape(points), volumes * self.stretch.prod()


def _panels(core: float, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's nodes and weights along an axis that runs through a core's half length and its rounding, both ways."""
    angles, shares = (1 + _NODES) * np.pi / 4, _WEIGHTS * np.pi / 4  # in the angle, a rounded end is smooth
    ends, depths = core + rounding * np.sin(angles), rounding * np.cos(angles) * shares
    nodes, weights = np.r_[-ends, core * _NODES, ends], np.r_[depths, core * _WEIGHTS, depths]
    return nodes[weights > 1e-3 * weights.sum()], weights[weights > 1e-3 * weights.sum()]


def _box_quadrature(core: np.ndarray, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """Integrate over a rounded box one axis at a time. Each node leaves less of the rounding to the next axes."""
    points, volumes, left = np.zeros((1, 0)), np.ones(1), np.array([rounding])
    for axis, half in enumerate(core):
        if axis == 2:
            nodes, weights = (half + left[:, None]) * _NODES, (half + left[:, None]) * _WEIGHTS
        else:
            nodes, weights = _panels(half, rounding)
            is_rounded, share = np.abs(nodes) > half, left[:, None] / rounding
            nodes = np.where(is_rounded, np.sign(nodes) * (half + (np.abs(nodes) - half) * share), nodes)
            weights = np.where(is_rounded, weights * share, weights)
        points = np.c_[points.repeat(nodes.shape[1], axis=0), nodes.ravel()]
        volumes = (volumes[:, None] * weights).ravel()
        left = np.sqrt(np.maximum(left[:, None] ** 2 - np.maximum(np.abs(nodes) - half, 0) ** 2, 0)).ravel()
    return points, volumes


def inside_others(pieces: Sequence[Piece], points: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For the points [K, ..., 3] of each piece, how many other pieces contain all the points of each of the K rows."""
    owners, joined = np.repeat(np.arange(len(pieces)), [*map(len, points)]), np.concatenate(points)
    joined = joined.reshape(len(joined), -1, 3)
    counts, firsts = np.zeros(len(joined), int), np.ascontiguousarray(joined[:, 0].T)
    for number, piece in enumerate(pieces):
        rows = np.flatnonzero(piece.may_contain(firsts) & (owners != number))
        counts[rows] += (piece.depth(joined[rows]) > 0).all(axis=1)
    return np.split(counts, np.cumsum([*map(len, points)])[:-1])


def mass_properties(pieces: Sequence[Piece]) -> tuple[float, np.ndarray, np.ndarray]:
    """The volume of the pieces' union, its centre [3], and its inertia [3, 3] about that centre for a unit mass."""
    points, volumes = zip(*(piece.quadrature() for piece in pieces), strict=True)
    weights = np.concatenate(volumes) / (1 + np.concatenate(inside_others(pieces, points)))
    center = np.average(joined := np.concatenate(points), axis=0, weights=weights)
    spread = np.cov(joined.T, aweights=weights, bias=True)
    return weights.sum(), center, np.trace(spread) * np.eye(3) - spread
