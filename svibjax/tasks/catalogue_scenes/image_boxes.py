"""Where objects are in a picture, as 2D boxes. It works in NumPy, from the poses and without pixels.

A 2D box is its left, top, right and bottom. Until `cut_to_picture`, they are measured from the picture's centre, in
units of its shorter side. The fields of a `Pinhole` may have leading axes, which match those of the objects.
"""

import numpy as np

from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.modelling import Box
from svibjax.renderers.scene import Kind
from svibjax.tasks.catalogue_scenes.cameras import Pinhole

_NEAREST = 1e-3  # metres; a corner behind the camera counts as this near, and so lands far outside the picture
_SIGNS = 2 * np.indices((2, 2, 2), np.float32).reshape(3, 8) - 1  # of the eight corners of a box


def solid_boxes(solids: Box, is_round: Tensor, camera: Pinhole) -> np.ndarray:
    """[..., S, 4]: the 2D boxes of `solids` [..., S], which are boxes in the world, or if `is_round` their ellipsoids.

    The result is NaN for a solid that has no size, or whose centre is behind the camera. It is exact for a box. For an
    ellipsoid, it is right to first order in the size over the distance.
    """
    (center, half, axes), (eye, view, focal) = map(np.asarray, solids), map(np.asarray, camera)
    centers = view[..., None, :, :] @ (center - eye[..., None, :])[..., None]
    edges = view[..., None, :, :] @ (axes * half[..., None, :])
    corners, depths = centers + edges @ _SIGNS, np.maximum(centers[..., 2, :], _NEAREST)
    corners, middles = corners[..., :2, :] / np.maximum(corners[..., 2:, :], _NEAREST), centers[..., :2, 0] / depths
    radii = np.linalg.norm(edges[..., :2, :] - middles[..., None] * edges[..., 2:, :], axis=-1) / depths
    boxes = np.where(
        np.asarray(is_round)[..., None],
        np.concatenate([middles - radii, middles + radii], axis=-1),
        np.concatenate([corners.min(axis=-1), corners.max(axis=-1)], axis=-1),
    )
    return np.where((centers[..., 2, :] > 0) & (half[..., :1] > 0), boxes * focal[..., None, None], np.nan)


def object_boxes(
    catalogue: Catalogue, variants: Tensor, sizes: Tensor, positions: Tensor, rotations: Tensor, camera: Pinhole
) -> np.ndarray:
    """[..., O, 4]: the 2D box round the parts of each object, whether or not it is hidden, or NaN for an empty slot.

    The arguments are a record's fields, with the axes [..., O]. Their leading axes broadcast against each other.
    """
    variants, sizes, positions, rotations = map(np.asarray, (variants, sizes, positions, rotations))
    shapes, parts = catalogue.shapes, catalogue.shapes.parts
    # Takes each object's own frame, at the size that it has in the catalogue, to the world's axes.
    to_world = (rotations * (sizes / shapes.size[variants])[..., None, :])[..., None, :, :]
    centers = positions[..., None, :] + (to_world @ parts.center[variants][..., None])[..., 0]
    halves = parts.half_size[variants] * (variants >= 0)[..., None, None]
    eye, view, focal = map(np.asarray, camera)
    boxes = solid_boxes(
        Box(centers, halves, to_world @ parts.rotation[variants]),
        parts.kind[variants] == Kind.ELLIPSOID,
        Pinhole(eye[..., None, :], view[..., None, :, :], focal[..., None]),  # type: ignore[arg-type]
    )
    return np.concatenate([np.fmin.reduce(boxes[..., :2], axis=-2), np.fmax.reduce(boxes[..., 2:], axis=-2)], axis=-1)


def cut_to_picture(boxes: np.ndarray, size: tuple[int, int] = (1, 1)) -> np.ndarray:
    """Turn 2D boxes into shares of a picture's width and height, with NaN for those that lie outside it.

    `size` is the picture's height and width.
    """
    cut = np.clip(0.5 + boxes * (min(size) / np.tile(size[::-1], 2)), 0, 1)
    return np.where((cut[..., 2:] > cut[..., :2]).all(axis=-1, keepdims=True), cut, np.nan)
