"""A mesh as the renderer holds it: clusters of triangles at several levels of detail, and a distance grid."""

import dataclasses
import functools
import hashlib
import math

import jax
import numpy as np
import scipy  # it loads each of its modules on first use

from svibjax.renderers.meshes.triangles import Triangles, area_vectors, simplified, surface_points
from svibjax.renderers.shading.images import ImageTexture

CLUSTER = 16  # the triangles in a cluster
MAX_TRIANGLES = 2**17
# For each coarser level of detail, the size of the cells within which vertices are merged.
CELLS = (1 / 64, 1 / 45, 1 / 32, 1 / 22, 1 / 16, 1 / 11, 1 / 8)
GRID = 40  # the nodes along each axis of the distance grid
GRID_REACH = 1.15  # the grid runs from minus this to plus this
GRID_CELL = 2 * GRID_REACH / (GRID - 1)
GRID_STEPS = 8  # distances are stored as whole numbers of steps, with this many steps in a cell


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Mesh:
    """A triangle mesh that is centred on the origin, and whose longest side runs from −1 to 1.

    It compares by content. To JAX it is static, so it is a constant of the programs that draw it.
    """

    digest: str
    images: tuple[ImageTexture, ...] = dataclasses.field(repr=False)
    triangles: Triangles = dataclasses.field(compare=False, repr=False)

    @staticmethod
    def of(triangles: Triangles, images: tuple[ImageTexture, ...]) -> "Mesh":
        """Make a mesh from the result of `mended`, simplifying it if it has more than `MAX_TRIANGLES`."""
        # A surface keeps over two triangles for each cell's worth of its area, so cells smaller than this cannot do.
        sample = triangles.corners[:: 1 + len(triangles.corners) // 10_000]
        area = np.median(np.linalg.norm(area_vectors(sample), axis=1)) * len(triangles.corners)
        size = min(max(CELLS[0] / 4, math.sqrt(2 * area / MAX_TRIANGLES)), CELLS[0])
        while len(triangles.corners) > MAX_TRIANGLES:
            triangles, size = simplified(triangles, size), size * math.sqrt(2)
        return Mesh(hashlib.sha256(b"".join(field.tobytes() for field in triangles)).hexdigest(), images, triangles)

    @functools.cached_property
    def half(self) -> np.ndarray:
        """The half size [3] of the bounding box. A flat mesh is given a little thickness."""
        return np.maximum(np.abs(self.triangles.corners).max(axis=(0, 1)), 1e-3).astype(np.float32)

    @functools.cached_property
    def radius(self) -> float:
        """The radius of a ball whose silhouette has about the same area as the mesh's mean silhouette."""
        areas = np.linalg.norm(area_vectors(self.triangles.corners), axis=1)
        outline = (areas * np.where(self.triangles.is_closed, 0.25, 0.5)).sum()
        return math.sqrt(min(outline, 2 * self.half @ np.roll(self.half, 1)) / math.pi) + 1e-3

    @functools.cached_property
    def levels(self) -> list[Triangles]:
        """The levels of detail, each in clusters: the whole mesh, and then one level for each of `CELLS`.

        A level that would save few triangles, or keep too few, is the same object as the level before it.
        """
        levels = [_clustered(self.triangles)]
        for size in CELLS:
            coarse = simplified(self.triangles, size, keeps_paint=True)
            levels.append(
                _clustered(coarse) if 64 < len(coarse.corners) < 0.6 * len(levels[-1].corners) else levels[-1]
            )
        return levels

    @functools.cached_property
    def distances(self) -> np.ndarray:
        """The unsigned distance from each grid node to the surface, as uint8 [GRID, GRID, GRID] in `GRID_STEPS`."""
        points = surface_points(self.triangles.corners, GRID_CELL / 3)
        points, nodes = (points + GRID_REACH) / GRID_CELL, np.moveaxis(np.indices((GRID,) * 3), 0, -1)
        is_empty = np.ones((GRID,) * 3, bool)
        is_empty[*np.rint(points).astype(int).T] = False
        cells = scipy.ndimage.distance_transform_edt(is_empty)
        is_near = cells < 3  # farther out, searching the tree is slow, and the distance transform is accurate enough
        cells[is_near] = scipy.spatial.KDTree(points).query(nodes[is_near], eps=0.05)[0]
        return np.rint(cells * GRID_STEPS).clip(0, 255).astype(np.uint8)


def _clustered(triangles: Triangles) -> Triangles:
    """Reorder triangles so that each run of `CLUSTER` lies close together. Degenerate ones pad the last run."""
    centers = triangles.corners.mean(axis=1)

    def ordered(rows: np.ndarray) -> np.ndarray:
        if len(rows) <= CLUSTER:
            return rows
        cut, own = -(-len(rows) // (2 * CLUSTER)) * CLUSTER, centers[rows]
        rows = rows[np.argpartition(own[:, np.ptp(own, axis=0).argmax()], cut)]
        return np.concatenate([ordered(rows[:cut]), ordered(rows[cut:])])

    count = len(centers)
    padded = triangles.select(np.pad(ordered(np.arange(count)), (0, -count % CLUSTER), "edge"))
    padded.corners[count:] = padded.corners[count:, :1]
    return padded
