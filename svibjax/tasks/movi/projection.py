"""Project world points into a rendered clip's frames, in NumPy."""

import numpy as np

from svibjax.core.records import Record


def project(clips: Record, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixel coordinates (x, y) of `points` [..., T, N, 3], and their depths along the camera's axis.

    `clips` is one clip or a batch, rendered with the output "camera_matrices".
    """
    matrices = (clips.intrinsics @ clips.camera_from_world[..., :3, :]).astype(np.float64)
    seen = points @ matrices[..., :3].swapaxes(-1, -2) + matrices[..., None, :, 3]
    return seen[..., :2] / np.where(seen[..., 2:] == 0, 1e-9, seen[..., 2:]), seen[..., 2]
