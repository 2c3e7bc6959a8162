"""`Shapes`, the table of what can collide, and its arrays as the kernels read them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from svibjax.core.errors import SvibjaxError
from svibjax.kernels.values import Scalar, scalar_type
from svibjax.physics.rigid.distances import FLOOR, Form, case_of
from svibjax.physics.rigid.grids import distance_grid
from svibjax.physics.rigid.pieces import Piece, mass_properties
from svibjax.physics.rigid.probes import Probes, joined, probes_of, sphere_directions
from svibjax.physics.rigid.resting import Resting, resting_poses
from svibjax.renderers.geometry.vectors import Matrix, Vec
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.scene import Kind, Part

PART_BITS, PROBE_BITS = 8, 12  # a shape has at most 2 to these powers of parts and probes
_TOLERANCE = 0.005  # how closely probes follow a surface, as a share of the shape's radius
_SKIN = 0.01  # the least rounding of an edge, as such a share. It gives a corner that rests on a corner a normal.
_FLOOR_BOX = np.array([[-1e6, -1e6, -1e6], [1e6, 1e6, 0]])
_SAMPLES = np.linspace(-1, 1, 9)


class Outline(NamedTuple):
    """A shape's row for the kernels, at scale 1.

    Attributes:
        center: The centre of mass.
        inertia: About that centre, for a unit mass.
        radius: The radius of a ball about that centre that holds the shape.
        low: The least corner of the shape's box, whose greatest corner is `high`.
        clusters: The number of the shape's clusters, which start at `first_cluster`. Likewise for `parts`.
        hull_clusters: How many of the first clusters hold all the probes that can touch the floor.
    """

    center: Scalar
    inertia: Scalar
    inverse_inertia: Scalar
    radius: Scalar
    low: Scalar
    high: Scalar
    first_cluster: Scalar
    clusters: Scalar
    hull_clusters: Scalar
    first_part: Scalar
    parts: Scalar


class Cluster(NamedTuple):
    """A ball around consecutive probes, of which there is one for each lane."""

    center: Scalar
    radius: Scalar


class Geometry(NamedTuple):
    """All shapes as columns of scalars, in which vectors are `Vec`s. The floor is the last of the `outlines`."""

    outlines: Outline
    forms: Form
    clusters: Cluster
    probes: Probes
    grids: np.ndarray


class _Shape(NamedTuple):
    """One shape on the host. The first `hull` of its probes are those that can touch a plane."""

    pieces: list[Piece]
    probes: Probes
    hull: int
    volume: float
    center: np.ndarray
    inertia: np.ndarray

    @staticmethod
    def of(number: int, parts: Sequence[Part]) -> "_Shape":
        pieces = [Piece.of(part) for part in parts if part.present]
        if not 0 < len(pieces) <= 2**PART_BITS:
            raise SvibjaxError(f"shape {number} has {len(pieces)} parts; give it from 1 to {2**PART_BITS}.")
        volume, center, inertia = mass_properties(pieces)
        size = max(np.linalg.norm(piece.center - center) + np.linalg.norm(piece.box) for piece in pieces)
        pieces = [_with_skin(piece, _SKIN * size) for piece in pieces]
        probes = probes_of(pieces, _TOLERANCE * size)
        if len(probes.bend) > 2**PROBE_BITS:
            raise SvibjaxError(f"shape {number} has too many edges to collide; leave out its smallest parts.")
        rows = np.flatnonzero(~probes.is_straight)
        reach = probes.select(rows).reach(sphere_directions(200))[0]
        hull = rows[(reach > reach.max(axis=0) - 4 * _TOLERANCE * size).any(axis=1)]
        middles, rest = probes.center + probes.out, np.setdiff1d(np.arange(len(probes.bend)), hull)
        order = np.r_[_in_clusters(middles, hull, 0), _in_clusters(middles, rest, len(hull))]
        return _Shape(pieces, probes.select(order), len(hull), volume, center, inertia)

    @property
    def bounds(self) -> np.ndarray:
        return self.probes.reach(np.r_[-np.eye(3), np.eye(3)])[0].max(axis=0).reshape(2, 3) * [[-1], [1]]


def _with_skin(piece: Piece, skin: float) -> Piece:
    if piece.kind not in (Kind.BOX, Kind.CYLINDER):
        return piece
    return dataclasses.replace(piece, rounding=max(piece.rounding, min(skin, 0.3 * piece.half.min())))


def _in_clusters(points: np.ndarray, rows: np.ndarray, start: int) -> np.ndarray:
    """Order some rows of `points` so that each run of 16 lies close together, if they are stored from `start` on."""
    cut = (start + len(rows) // 2 + 8) // 16 * 16 - start
    if not 0 < cut < len(rows):
        return rows
    rows = rows[np.argsort(points[rows, np.ptp(points[rows], axis=0).argmax()], kind="stable")]
    return np.r_[_in_clusters(points, rows[:cut], start), _in_clusters(points, rows[cut:], start + cut)]


def _radius_about(probes: Probes, center: np.ndarray) -> np.ndarray:
    """[K]: the radius of a ball about `center` that holds each probe."""
    return 1.002 * np.linalg.norm(probes.at(_SAMPLES) - center, axis=2).max(axis=1) + probes.radius


def _clusters(probes: Probes, lanes: int) -> list[Cluster]:
    points = probes.at(_SAMPLES).reshape(-1, lanes * len(_SAMPLES), 3)
    centers = (points.min(axis=1) + points.max(axis=1)) / 2
    radii = _radius_about(probes, centers.repeat(lanes, axis=0)[:, None]).reshape(-1, lanes).max(axis=1)
    return [*map(Cluster, centers, radii)]


def _columns(record: PyTree, spare: int) -> PyTree:
    """Split a record of arrays [rows, ...] into scalar columns with `spare` more rows, for lanes that read past it."""

    def split(array: np.ndarray) -> PyTree:
        if array.ndim == 1:
            return np.pad(array, (0, spare), "edge").astype(scalar_type(array.dtype))
        return (Vec if array.ndim == 2 else Matrix)(*map(split, array.swapaxes(0, 1)))

    return jax.tree.map(split, record)


def _stacked(rows: Sequence[PyTree]) -> PyTree:
    return type(rows[0])(*map(np.array, zip(*rows, strict=True)))


class Shapes:
    """The S shapes that bodies can have, each at scale 1 and in its own frame.

    It is built on the host and compares by identity. Each new one compiles the solver again, so build it once.

    Args:
        shapes: For each shape, the renderer's `Part`s that draw it. They may be of any kind, or meshes.

    Attributes:
        volume: [S]. Parts that overlap count once.
        center: [S, 3], the centre of mass at a uniform density.
        inertia: [S, 3, 3], the inertia about that centre, for a unit mass.
        bounds: [S, 2, 3], the least and the greatest corner of the shape's box.
        radius: [S], the radius of a ball about the shape's origin that holds it.
        parts: The parts that were given.
        pieces: Those parts as the solver has them.

    Raises:
        SvibjaxError: If there is no shape, if one has no part or more than 256, or if a part's numbers are not finite.

    Examples:
        >>> from svibjax import renderers as r
        >>> from svibjax.physics import rigid
        >>> shapes = rigid.Shapes([[r.Part(r.Kind.BOX, half_size=0.5)], [r.Part(r.Kind.ELLIPSOID)]])
        >>> shapes.volume.round(2)
        array([1.  , 4.19], dtype=float32)
    """

    def __init__(self, shapes: Sequence[Sequence[Part]]) -> None:
        if not len(shapes):
            raise SvibjaxError("there are no shapes; give a list of parts for each.")
        self.parts = [list(parts) for parts in shapes]
        self._shapes = [_Shape.of(*each) for each in enumerate(self.parts)]
        self.pieces = [shape.pieces for shape in self._shapes]
        self.volume, self.center, self.inertia, self.bounds = (
            np.array([getattr(shape, name) for shape in self._shapes], np.float32)
            for name in ("volume", "center", "inertia", "bounds")
        )
        self.radius = np.array([_radius_about(each.probes, np.zeros(3)).max() for each in self._shapes], np.float32)

    def __len__(self) -> int:
        return len(self._shapes)

    @functools.cached_property
    def resting(self) -> Resting:
        """The poses in which each shape rests on the floor."""
        poses = [resting_poses(each.probes.select(np.arange(each.hull)), each.center) for each in self._shapes]
        return Resting(*(field.astype(np.float32) for field in _stacked(poses)))

    def geometry(self, lanes: int) -> Geometry:
        """The arrays for kernels that test `lanes` probes at once."""
        outlines, forms, clusters, probes = [], list[Form](), list[Cluster](), []
        grids, grid_starts = list[np.ndarray]([np.zeros(2, np.float32)]), dict[object, int]()
        for shape in self._shapes:
            count = len(shape.probes.bend)
            probes.append(shape.probes.select(np.arange(count + -count % lanes).clip(max=count - 1)))
            radius = _radius_about(shape.probes, shape.center).max()
            low, high = shape.bounds + 4 * _TOLERANCE * radius * np.array([[-1], [1]])
            rows = len(clusters), -(-count // lanes), -(-shape.hull // lanes), len(forms), len(shape.pieces)
            outlines.append(
                Outline(shape.center, shape.inertia, np.linalg.inv(shape.inertia), radius, low, high, *rows)
            )
            clusters += _clusters(probes[-1], lanes)
            for piece in shape.pieces:
                grid = distance_grid(piece.kind).distances if isinstance(piece.kind, Mesh) else np.zeros((0, 0, 0))
                if grid.size and piece.kind not in grid_starts:
                    grid_starts[piece.kind] = sum(map(len, grids))
                    grids.append(grid.ravel())
                frame = piece.center, piece.axes, piece.box + (0.05 * piece.box.max() if grid.size else 0)
                solid = piece.stretch, piece.half, piece.rounding, piece.ratio
                forms.append(Form(case_of(piece), *frame, *solid, grid_starts.get(piece.kind, 0), np.array(grid.shape)))
        zeros, ones = np.zeros(3), np.ones(3)
        outlines.append(Outline(zeros, np.eye(3), np.eye(3), 0.0, _FLOOR_BOX[0], _FLOOR_BOX[1], 0, 0, 0, len(forms), 1))
        forms.append(Form(FLOOR, zeros, np.eye(3), _FLOOR_BOX[1] + 1e6, ones, ones, 0.0, 1.0, 0, np.zeros(3, int)))
        spare = lanes + max(max(each.clusters, each.parts) for each in outlines)
        tables = _columns((_stacked(forms), _stacked(clusters), joined(probes)), spare)
        return Geometry._make([_columns(_stacked(outlines), 0), *tables, np.concatenate(grids)])
