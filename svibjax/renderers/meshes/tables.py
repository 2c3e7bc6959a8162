"""The meshes of a scene as constant tables, and what a part knows of its own."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.kernels.lookups import Table
from svibjax.renderers.images import Atlas, ImageTexture
from svibjax.renderers.meshes.mesh import CELLS, CLUSTER, Mesh
from svibjax.renderers.meshes.triangles import Triangles, area_vectors, unit
from svibjax.renderers.vectors import Vec, total

_NEVER_CULLED = 2.0
_WIDEST_CELL = 1.3  # of a level of detail, in pixels


class Cluster(NamedTuple):
    """A ball round its triangles, and a cone round their normals."""

    center: Vec
    radius: Array
    axis: Vec
    spread: Array  # the sine of the cone's half angle; over 1 where back faces may show


def _cluster_columns(triangles: Triangles) -> np.ndarray:
    points = triangles.corners.reshape(-1, 3 * CLUSTER, 3)
    center = (points.min(axis=1) + points.max(axis=1)) / 2
    normals = unit(area_vectors(triangles.corners)).reshape(-1, CLUSTER, 3)
    axis = unit(normals.sum(axis=1))
    cosine = np.where(normals.any(axis=2), (normals * axis[:, None]).sum(axis=2), 1).min(axis=1)
    is_closed = triangles.is_closed.reshape(-1, CLUSTER).all(axis=1)
    spread = np.where(is_closed, np.sqrt(1 - cosine.clip(0, 1) ** 2), _NEVER_CULLED)
    return np.c_[center, np.linalg.norm(points - center[:, None], axis=2).max(axis=1), axis, spread]


def _packed(shares: np.ndarray) -> np.ndarray:
    """The last axis, from 0 to 1, as one word of three times 10 bits."""
    return (np.rint(shares.clip(0, 1) * 1022).astype(np.int32) << np.array([0, 10, 20], np.int32)).sum(-1, np.int32)


def _unpacked(word: Array) -> Vec:
    return Vec(*((word >> bits & 1023).astype(jnp.float32) for bits in (0, 10, 20))) * (1 / 1022)


class MeshTables:
    """Clusters and triangles are numbered through all meshes and levels."""

    def __init__(self, meshes: Sequence[Mesh]) -> None:
        self.halves = Table(np.array([mesh.half for mesh in meshes], np.float32))
        self.radii = Table(np.array([mesh.radius for mesh in meshes], np.float32))
        images: list[ImageTexture] = [ImageTexture.of(np.ones((1, 1, 4)))]
        stored: list[Triangles] = []
        spans, first = [], 0
        for mesh in meshes:
            for number, level in enumerate(mesh.levels):
                count = len(level.corners) // CLUSTER
                if not number or level is not mesh.levels[number - 1]:
                    stored.append(level._replace(image=np.where(level.image < 0, 0, level.image + len(images))))
                    first += count
                spans.append((first - count, count))
            images += mesh.images
        self.firsts, self.counts = (Table(column) for column in np.array(spans, np.int32).T)
        self.most_clusters = int(self.counts.values.max())
        triangles = Triangles(*map(np.concatenate, zip(*stored, strict=True)))
        self.corners = Table(triangles.corners.astype(np.float32))
        self.clusters = Table(_cluster_columns(triangles).astype(np.float32))
        self._normals = Table(_packed(triangles.normals / 2 + 0.5))
        self._colors = None if (triangles.colors == 1).all() else Table(_packed(np.sqrt(triangles.colors)))
        self.atlas = Atlas(images) if len(images) > 1 else None
        if self.atlas:
            self._uv = Table(triangles.uv.astype(np.float32))
            self.handles = Table(self.atlas.handles.values[triangles.image])
        # A word holds the four nodes round a cell's face, so that two give the whole cell.
        grids = np.stack([mesh.distances for mesh in meshes])
        faces = [np.roll(grids, (-y, -z), axis=(2, 3)) for y in (0, 1) for z in (0, 1)]
        self.distances = Table(np.stack(faces, axis=-1).view("<i4"))

    def cluster(self, number: Array) -> Cluster:
        x, y, z, radius, *axis, spread = (self.clusters[8 * number + column] for column in range(8))
        return Cluster(Vec(x, y, z), radius, Vec(*axis), spread)

    def corners_of(self, triangle: Array) -> list[Vec]:
        return [Vec(*(self.corners[9 * triangle + 3 * corner + axis] for axis in range(3))) for corner in range(3)]

    def normal(self, triangle: Array, weights: Vec) -> Vec:
        corners = (_unpacked(self._normals[3 * triangle + corner]) * 2.0 - 1.0 for corner in range(3))
        return total(map(Vec.__mul__, corners, weights))

    def color(self, triangle: Array, weights: Vec) -> Vec | float:
        if self._colors is None:
            return 1.0
        roots = [_unpacked(self._colors[3 * triangle + corner]) for corner in range(3)]
        return total(root * root * weight for root, weight in zip(roots, weights, strict=True))

    def uv(self, triangle: Array) -> tuple[Vec, Vec]:
        """Each at the three corners."""
        u, v = (Vec(*(self._uv[6 * triangle + 2 * corner + axis] for corner in range(3))) for axis in range(2))
        return u, v


@functools.lru_cache(maxsize=8)
def mesh_tables(meshes: tuple[Mesh, ...]) -> MeshTables:
    return MeshTables(meshes)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class MeshInstance:
    """A part's mesh, in a scene that has any."""

    number: Array  # −1 for another kind of part
    stretch: Vec  # from the mesh's own lengths to the world's
    first: Array  # cluster, at the level of detail that this frame needs
    count: Array
    tables: MeshTables = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(tables: MeshTables, number: Array, half: Vec, pixel: Array) -> "MeshInstance":
        """`half` is the part's, and `pixel` the least width of one on it."""
        stretch = half.map(jnp.divide, Vec(*(tables.halves[3 * number + axis] for axis in range(3))))
        width = lax.stop_gradient(_WIDEST_CELL * pixel / functools.reduce(jnp.maximum, stretch))
        level = number * (1 + len(CELLS)) + total((width > size).astype(jnp.int32) for size in CELLS)
        return MeshInstance(number, stretch, tables.firsts[level], tables.counts[level], tables)
