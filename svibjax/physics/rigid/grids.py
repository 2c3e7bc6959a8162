"""A mesh's signed distance, on a grid. Lengths are the mesh's own, in which its longest side runs from −1 to 1."""

import functools
from typing import NamedTuple

import numpy as np
import scipy  # it loads each of its modules on first use

from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.meshes.triangles import surface_points, unit

CELL = 1 / 20
_BORDER = 2  # the cells beyond the mesh's box, on each side
# In cells: the surface cannot pass between two neighbouring nodes that are both farther than this from its samples.
_SHELL = 0.75
_THICKENING = 0.55  # in cells, on each side of a sheet


class Grid(NamedTuple):
    """The `distances` [X, Y, Z] of nodes that are `CELL` apart and centred on the origin. They are negative inside."""

    distances: np.ndarray

    @property
    def _middle(self) -> np.ndarray:
        return (np.array(self.distances.shape) - 1) / 2

    def at(self, points: np.ndarray) -> np.ndarray:
        """Interpolate the distance at points [..., 3]."""
        places = np.moveaxis(points / CELL + self._middle, -1, 0)
        beyond = np.linalg.norm(np.maximum(np.abs(points) - self._middle * CELL, 0), axis=-1)
        return scipy.ndimage.map_coordinates(self.distances, places, float, order=1, mode="nearest") + beyond

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes [K, 3] whose cells are at least partly inside, and the volume [K] of that part."""
        shares = np.clip(0.5 - self.distances / CELL, 0, 1)
        return (np.argwhere(shares > 0) - self._middle) * CELL, shares[shares > 0] * CELL**3


@functools.lru_cache(256)
def distance_grid(mesh: Mesh) -> Grid:
    """Measure a mesh. Its inside is whatever cannot be reached from outside, so it need not be watertight.

    A sheet, or any feature that is too thin for the grid, is thickened to about one cell.
    """
    counts = 2 * (np.ceil(mesh.half / CELL - 1e-3).astype(int) + _BORDER)
    nodes = np.moveaxis(np.indices(counts), 0, -1)
    points = surface_points(mesh.triangles.corners, CELL / 4) / CELL + (counts - 1) / 2
    # Far from the surface, a few of the points are accurate enough and much quicker to search.
    few = points[np.unique(np.rint(points / 1.5), axis=0, return_index=True)[1]]
    cells, nearest = scipy.spatial.KDTree(few).query(nodes)
    nearest, is_near = few[nearest], cells < 3
    cells[is_near], found = scipy.spatial.KDTree(points).query(nodes[is_near])
    nearest[is_near] = points[found]
    regions = scipy.ndimage.label(cells > _SHELL)[0]
    is_deep = (regions > 0) & (regions != regions[0, 0, 0])
    # A node in the shell is inside if the way from the surface through it leads to a deep node.
    beyond = np.rint(nearest + 1.75 * unit(nodes - nearest)).astype(int).clip(0, counts - 1)
    is_inside = is_deep | ((regions == 0) & is_deep[*np.moveaxis(beyond, -1, 0)])
    from_deep = scipy.ndimage.distance_transform_edt(~is_deep) if is_deep.any() else np.inf
    thinness = np.clip(from_deep - cells - 1.9, 0, 1)
    return Grid(((np.where(is_inside, -cells, cells) - _THICKENING * thinness) * CELL).astype(np.float32))
