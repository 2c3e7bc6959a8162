"""The metrics of TAP-Vid (Doersch et al., 2022), for B clips with N point tracks over T frames."""

import numpy as np

from svibjax.core.errors import ImageSize, SvibjaxError, check_image_size, match_name
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Tensor

QUERY_MODES = ("strided", "first")
SIDE = 256  # distances are measured as if the frames had this many pixels a side
THRESHOLDS = (1, 2, 4, 8, 16)


def checked_tracks(points: Tensor, occluded: Tensor, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Check predicted tracks against the true `shape` [..., N, T], and return them as float64 and bool."""
    points, occluded = as_numpy(points), as_numpy(occluded)
    if (points.shape, occluded.shape) != ((*shape, 2), shape) or {points.dtype.kind, occluded.dtype.kind} - {*"biufV"}:
        raise SvibjaxError(
            f"The predicted tracks are {points.dtype}{list(points.shape)} and {occluded.dtype}{list(occluded.shape)}; "
            f"give points {[*shape, 2]} as x and y in pixels, and whether each is occluded, {list(shape)}."
        )
    chances = occluded.astype(np.float32)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise SvibjaxError("The predicted occlusions lie outside 0 to 1; give booleans or probabilities, not logits.")
    return points.astype(np.float64), chances > 0.5


def scored_frames(query_points: np.ndarray, frames: int, query_mode: str) -> np.ndarray:
    """[B, N, T]: whether each frame of each track is scored."""
    since = np.arange(frames) - np.rint(query_points[..., :1])
    return since > 0 if match_name("query_mode", query_mode, QUERY_MODES) == "first" else since != 0


def distances(points: np.ndarray, others: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The distances between image points [..., 2] in frames of `size`, once those are resized to `SIDE`."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.linalg.norm((points - others) * (SIDE / np.array(size[::-1])), axis=-1)


def figures(
    errors: np.ndarray, occluded: np.ndarray, said_occluded: np.ndarray, is_scored: np.ndarray
) -> dict[str, np.ndarray]:
    """The three figures of each clip, from arrays [B, N, T]. A figure that has nothing to count is NaN."""
    is_seen, is_claimed = ~occluded & is_scored, ~said_occluded & is_scored
    is_found = is_seen & (errors < np.reshape(THRESHOLDS, (-1, 1, 1, 1)))

    def total(flags: np.ndarray) -> np.ndarray:
        return flags.sum(axis=(-2, -1))

    hits = total(is_found & is_claimed)
    with np.errstate(invalid="ignore"):
        return {
            "average_jaccard": (hits / (total(is_seen) + total(is_claimed) - hits)).mean(axis=0),
            "average_within": (total(is_found) / total(is_seen)).mean(axis=0),
            "occlusion_accuracy": total(is_scored & (occluded == said_occluded)) / total(is_scored),
        }


def tapvid(
    query_points: Tensor,
    target_points: Tensor,
    occluded: Tensor,
    predicted_points: Tensor,
    predicted_occluded: Tensor,
    *,
    image_size: ImageSize,
    query_mode: str = "strided",
) -> dict[str, np.ndarray]:
    """Compute TAP-Vid's three figures for each clip. Distances are measured as if the frames were 256 × 256.

    Args:
        query_points: [B, N, 3]: the frame, y and x at which each track was given.
        target_points: [B, N, T, 2]: the true x and y of each track in each frame, in pixels.
        occluded: [B, N, T]: where the true point is hidden or outside the picture.
        predicted_points: The predicted x and y, in the shape of `target_points`. A NaN counts as far away.
        predicted_occluded: Where the model says that the point is hidden, as booleans or probabilities.
        image_size: The side of the frames in pixels, or their height and width.
        query_mode: "strided" scores every frame but the query's, and "first" only the frames after it.

    Returns:
        Arrays [B] from 0 to 1: `average_jaccard`; `average_within`, the share of visible points within 1, 2, 4, 8 and
            16 pixels, averaged over those five; and `occlusion_accuracy`. A figure with nothing to count is NaN.

    Raises:
        SvibjaxError: If the shapes do not agree, or the predicted occlusions are logits.

    Examples:
        >>> import numpy as np
        >>> from svibjax import metrics
        >>> queries, points, hidden = np.zeros((1, 1, 3)), np.zeros((1, 1, 4, 2)), np.zeros((1, 1, 4), bool)
        >>> scores = metrics.tapvid(queries, points, hidden, points + [3, 0], hidden, image_size=256)
        >>> scores["average_within"].tolist()  # an error of 3 pixels is within three of the five distances
        [0.6]
    """
    queries, targets, hidden = map(as_numpy, (query_points, target_points, occluded))
    if hidden.ndim != 3 or (queries.shape, targets.shape) != ((*hidden.shape[:2], 3), (*hidden.shape, 2)):
        raise SvibjaxError(
            f"The true tracks have the shapes {queries.shape}, {targets.shape} and {hidden.shape}; give query_points "
            "[B, N, 3], target_points [B, N, T, 2] and occluded [B, N, T]."
        )
    points, said_hidden = checked_tracks(predicted_points, predicted_occluded, hidden.shape)
    errors = distances(points, targets, check_image_size(image_size))
    return figures(errors, hidden.astype(bool), said_hidden, scored_frames(queries, hidden.shape[2], query_mode))
