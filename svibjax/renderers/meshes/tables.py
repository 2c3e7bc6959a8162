"""The meshes of a scene as constant tables that shaders read, and each part's reference into those tables."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from svibjax.kernels import ops
from svibjax.kernels.tables import ConstantTable
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Vec, larger, total
from svibjax.renderers.meshes.mesh import CELLS, CLUSTER, Mesh
from svibjax.renderers.meshes.triangles import Triangles, Wrap, area_vectors, unit
from svibjax.renderers.shading.images import Atlas, ImageTexture

_NEVER_CULLED = 2.0  # the `spread` of a cluster whose back faces may show
GROUP = 16  # the clusters that share a bounding ball
_SLACK = 128  # spare rows at the end of a table, which the lanes of a work list may read
_WIDEST_CELL = 1.3  # the widest cell, in pixels, within which the chosen level of detail may merge vertices


class Cluster(NamedTuple):
    """The bounds of a cluster of triangles, for culling: a ball around them, and a cone around their normals."""

    center: Vec
    radius: Scalar
    axis: Vec
    spread: Scalar  # the sine of the cone's half angle; over 1 where back faces may show


def _cluster_columns(triangles: Triangles) -> np.ndarray:
    """[clusters, 8]: the fields of each `Cluster`, side by side."""
    points = triangles.corners.reshape(-1, 3 * CLUSTER, 3)
    center = (points.min(axis=1) + points.max(axis=1)) / 2
    normals = unit(area_vectors(triangles.corners)).reshape(-1, CLUSTER, 3)
    axis = unit(normals.sum(axis=1))
    cosine = np.where(normals.any(axis=2), (normals * axis[:, None]).sum(axis=2), 1).min(axis=1)
    is_closed = triangles.is_closed.reshape(-1, CLUSTER).all(axis=1)
    spread = np.where(is_closed, np.sqrt(1 - cosine.clip(0, 1) ** 2), _NEVER_CULLED)
    return np.c_[center, np.linalg.norm(points - center[:, None], axis=2).max(axis=1), axis, spread]


def _group_columns(triangles: Triangles) -> np.ndarray:
    """[groups, 4]: the centre and the radius of a ball around each run of `GROUP` clusters."""
    corners, size = triangles.corners.reshape(-1, 3), 3 * CLUSTER * GROUP
    points = np.pad(corners, [(0, -len(corners) % size), (0, 0)], mode="edge").reshape(-1, size, 3)
    center = (points.min(axis=1) + points.max(axis=1)) / 2
    return np.c_[center, np.linalg.norm(points - center[:, None], axis=2).max(axis=1)]


def _by_column(rows: np.ndarray) -> list[ConstantTable]:
    """One table for each column of a 2D array, with `_SLACK` rows of zeros added."""
    return [ConstantTable(column) for column in np.pad(rows.astype(np.float32), [(0, _SLACK), (0, 0)]).T]


def _packed(shares: np.ndarray) -> np.ndarray:
    """Pack numbers [..., 3] from 0 to 1 into int32 [...], with 10 bits for each. `_unpacked` reverses this."""
    return (np.rint(shares.clip(0, 1) * 1022).astype(np.int32) << np.array([0, 10, 20], np.int32)).sum(-1, np.int32)


def _unpacked(word: Scalar) -> Vec:
    return Vec(*((word >> bits & 1023).astype(np.float32) for bits in (0, 10, 20))) * (1 / 1022)


class MeshTables:
    """All meshes of a scene, at all their levels of detail, concatenated into constant tables.

    Groups, clusters and triangles are each numbered consecutively through all the meshes and levels.

    Attributes:
        halves: Each mesh's `half`.
        radii: Each mesh's `radius`.
        firsts: For each level of each mesh, the number of its first cluster.
        counts: For each level of each mesh, how many clusters it has.
        first_groups: For each level of each mesh, the number of its first group.
        atlas: The textures of all meshes, or None if there are none. The first is white, for triangles without one.
        handles: Each triangle's image in `atlas`, if there is an atlas.
        distances: The distance grid of each mesh.
    """

    def __init__(self, meshes: Sequence[Mesh]) -> None:
        self.halves = ConstantTable(np.array([mesh.half for mesh in meshes], np.float32))
        self.radii = ConstantTable(np.array([mesh.radius for mesh in meshes], np.float32))
        images: list[ImageTexture] = [ImageTexture.of(np.ones((1, 1, 4)))]
        stored: list[Triangles] = []
        spans, first, groups = [], 0, []
        for mesh in meshes:
            for number, level in enumerate(mesh.levels):
                count = len(level.corners) // CLUSTER
                if not number or level is not mesh.levels[number - 1]:
                    stored.append(level._replace(image=np.where(level.image < 0, 0, level.image + len(images))))
                    first += count
                    groups.append(_group_columns(level))
                spans.append((first - count, count, sum(map(len, groups[:-1]))))
            images += mesh.images
        self.firsts, self.counts, self.first_groups = (ConstantTable(column) for column in np.array(spans, np.int32).T)
        self.most_clusters = int(self.counts.values.max())
        triangles = Triangles(*map(np.concatenate, zip(*stored, strict=True)))
        self._corners = _by_column(triangles.corners.reshape(-1, 9))
        self._clusters, self._groups = _by_column(_cluster_columns(triangles)), _by_column(np.concatenate(groups))
        self._normals = ConstantTable(_packed(triangles.normals / 2 + 0.5))
        self._colors = None if (triangles.colors == 1).all() else ConstantTable(_packed(np.sqrt(triangles.colors)))
        self.atlas = Atlas(images) if len(images) > 1 else None
        if self.atlas:
            self._uv = ConstantTable(triangles.uv.astype(np.float32))
            self.handles = ConstantTable(self.atlas.handles.values[triangles.image])
            self._wraps = ConstantTable(triangles.wrap.astype(np.int32)) if triangles.wrap.any() else None
        # Each int32 packs the four nodes of one face of a cell, so that two reads give all eight corners.
        grids = np.stack([mesh.distances for mesh in meshes])
        faces = [np.roll(grids, (-y, -z), axis=(2, 3)) for y in (0, 1) for z in (0, 1)]
        self.distances = ConstantTable(np.stack(faces, axis=-1).view("<i4"))

    def group(self, number: Scalar) -> tuple[Vec, Scalar]:
        """The centre and the radius of the bounding ball of a group of clusters."""
        *center, radius = (column[number] for column in self._groups)
        return Vec(*center), radius

    def cluster(self, number: Scalar) -> Cluster:
        x, y, z, radius, *axis, spread = (column[number] for column in self._clusters)
        return Cluster(Vec(x, y, z), radius, Vec(*axis), spread)

    def corners_of(self, triangle: Scalar) -> list[Vec]:
        return [Vec(*(column[triangle] for column in self._corners[first : first + 3])) for first in (0, 3, 6)]

    def normal(self, triangle: Scalar, weights: Vec) -> Vec:
        """A triangle's shading normal at the barycentric `weights`. It is not normalised."""
        corners = (_unpacked(self._normals[3 * triangle + corner]) * 2.0 - 1.0 for corner in range(3))
        return total(map(Vec.__mul__, corners, weights))

    def color(self, triangle: Scalar, weights: Vec) -> Vec | float:
        """A triangle's linear vertex colour at the barycentric `weights`, or 1 if no mesh has any colours."""
        if self._colors is None:
            return 1.0
        roots = [_unpacked(self._colors[3 * triangle + corner]) for corner in range(3)]
        return total(root * root * weight for root, weight in zip(roots, weights, strict=True))

    def uv(self, triangle: Scalar) -> tuple[Vec, Vec]:
        """A triangle's texture coordinates u and v, each as a `Vec` of its values at the three corners."""
        u, v = (Vec(*(self._uv[6 * triangle + 2 * corner + axis] for corner in range(3))) for axis in range(2))
        return u, v

    def texture_color(self, triangle: Scalar, u: Scalar, v: Scalar, blur: Scalar) -> Vec:
        """The linear colour of a triangle's texture under its wrap modes. `Atlas.sample` has the arguments."""
        assert self.atlas is not None
        if self._wraps is None:
            return self.atlas.sample(self.handles[triangle], u, v, blur)[0]
        across, down = (self._wraps[2 * triangle + axis] for axis in range(2))
        u, v = (
            ops.where(wrap == Wrap.MIRROR.value, abs(place - 2 * ops.floor(0.5 * place + 0.5)), place)
            for place, wrap in ((u, across), (v, down))
        )
        tiles = across == Wrap.REPEAT.value, down == Wrap.REPEAT.value
        return self.atlas.sample(self.handles[triangle], u, v, blur, tiles=tiles)[0]


@functools.lru_cache(maxsize=8)
def mesh_tables(meshes: tuple[Mesh, ...]) -> MeshTables:
    return MeshTables(meshes)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class MeshInstance:
    """Which mesh a part is, and at which level of detail. In a scene with meshes, every part has an instance."""

    number: Scalar  # the mesh's index in the scene's assets, or −1 if the part is not a mesh
    stretch: Vec  # the scale from the mesh's own units to world units, along each axis
    first: Scalar  # the first cluster of the level of detail that this frame needs
    count: Scalar  # how many clusters that level has
    first_group: Scalar
    tables: MeshTables = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(tables: MeshTables, number: Scalar, half: Vec, pixel: Scalar) -> "MeshInstance":
        """Stretch mesh `number` to the half size `half`, and choose its level of detail.

        `pixel` is the width of a pixel, in world units, at the part's nearest point to the camera.
        """
        stretch = half.map(operator.truediv, Vec(*(tables.halves[3 * number + axis] for axis in range(3))))
        width = ops.stop_gradient(_WIDEST_CELL * pixel / functools.reduce(larger, stretch))
        level = number * (1 + len(CELLS)) + total((width > size).astype(np.int32) for size in CELLS)
        return MeshInstance(
            number, stretch, tables.firsts[level], tables.counts[level], tables.first_groups[level], tables
        )
