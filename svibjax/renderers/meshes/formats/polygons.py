"""Split the polygons of OBJ and PLY files into triangles, whether they are convex or concave."""

import numpy as np

from svibjax.renderers.meshes.triangles import area_vectors


def _clipped_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Triangulate one polygon [N, 3]. Returns triples of its corners' numbers, which wind as the polygon does."""
    import mapbox_earcut

    flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
    triples = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3).astype(int)
    return triples if area_vectors(outline[triples]).sum(axis=0) @ normal > 0 else triples[:, ::-1]


def triangulate(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate polygons.

    Args:
        points: [sum of sizes, 3], the corners of the first polygon, then those of the second, and so on.
        sizes: How many corners each polygon has. A polygon with fewer than three is left out.

    Returns:
        The triangles as rows [T, 3] of `points`, and the number [T] of each triangle's polygon, in ascending order.
    """
    starts, pieces = np.cumsum(sizes) - sizes, [np.zeros((0, 3), int)]
    for size in np.unique(sizes[sizes >= 3]):
        rows = starts[sizes == size, None] + np.arange(size)
        if size == 3:
            pieces.append(rows)
            continue
        # A fan of triangles covers its polygon exactly if none of them faces backwards. For a quadrilateral, that holds
        # of the fan from its first corner or from its second.
        fan = np.c_[np.zeros(size - 2, int), 1 : size - 1, 2:size]
        for triples in (fan, (fan + 1) % size):
            areas = area_vectors(points[rows[:, triples]].reshape(-1, 3, 3)).reshape(len(rows), size - 2, 3)
            normals = areas.sum(axis=1)
            overlaps = ((areas * normals[:, None]).sum(axis=2) < -1e-9 * (normals**2).sum(axis=1)[:, None]).any(axis=1)
            pieces.append(rows[~overlaps][:, triples].reshape(-1, 3))
            rows, normals = rows[overlaps], normals[overlaps]
        pieces += [row[_clipped_ears(points[row], normal)] for row, normal in zip(rows, normals, strict=True)]
    triangles = np.concatenate(pieces)
    polygons = np.repeat(np.arange(len(sizes)), sizes)[triangles[:, 0]]
    order = np.argsort(polygons, kind="stable")
    return triangles[order], polygons[order]
