"""Score a point tracker by TAP-Vid's three figures. B counts clips, N tracks and T frames."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.horizons import Table
from svibjax.evaluation.metrics.point_tracking import (
    QUERY_MODES,
    THRESHOLDS,
    checked_tracks,
    distances,
    figures,
    scored_frames,
)
from svibjax.evaluation.metrics.video_scores import ClipScores
from svibjax.evaluation.scorers import provenance_of
from svibjax.tasks.movi.evaluation.clips import (
    BATCH_SIZE,
    Batches,
    Tables,
    call_model,
    clip_scores,
    scored_task,
    shown_fields,
)
from svibjax.tasks.task import Task

Tracks = Sequence[Tensor] | Mapping[str, Tensor]
Tracker = Callable[[Record], Tracks]
"""A function from a batch of clips and their query points to tracks; see `score_tracking`."""

TRACK_OUTPUTS = ("target_points", "occluded")


def _first_queries(clips: Record) -> np.ndarray:
    """Query points [B, N, 3] at the first frame in which each track is visible."""
    frames = clips.occluded.argmin(axis=2)[..., None]
    points = np.take_along_axis(clips.target_points, frames[..., None], axis=2)[:, :, 0]
    return np.concatenate([frames, points[..., ::-1]], axis=-1, dtype=np.float32)


def track_tables(clips: Record, tracks: Tracks, size: tuple[int, int], query_mode: str) -> Tables:
    """The scores of a model's `tracks` for a batch of clips of this image `size`, and those of the floor."""
    if isinstance(tracks, Mapping) and tracks.keys() >= set(TRACK_OUTPUTS):
        tracks = [tracks[name] for name in TRACK_OUTPUTS]
    if not isinstance(tracks, tuple | list) or len(tracks) != 2:
        raise SvibjaxError("A tracker must return target_points and occluded, as a pair or in a dictionary.")
    is_scored = scored_frames(clips.query_points, clips.occluded.shape[2], query_mode)
    queried = clips.query_points[:, :, None, :0:-1]
    strays = distances(clips.target_points, queried, size) >= max(THRESHOLDS)
    is_moving = (strays & is_scored & ~clips.occluded).any(axis=2, keepdims=True)

    def scores_of(points: np.ndarray, occluded: np.ndarray) -> Table:
        compared = distances(points, clips.target_points, size), clips.occluded, occluded
        moving = figures(*compared, is_scored & is_moving)
        return figures(*compared, is_scored) | {"moving_jaccard": moving["average_jaccard"]}

    return {
        "model": scores_of(*checked_tracks(tracks[0], tracks[1], clips.occluded.shape)),
        "standing_still": scores_of(queried, np.zeros_like(clips.occluded)),
    }


def score_tracking(
    track: Tracker,
    task: Task,
    *,
    query_mode: str = "strided",
    split: str | None = None,
    count: int | None = None,
    batch_size: int = BATCH_SIZE,
    oracle: bool = False,
    name: str | None = None,
) -> ClipScores:
    """Score a point tracker on 256 tracks of each clip, as TAP-Vid-Kubric does.

    Distances are measured as if the frames were 256 × 256. Where the camera stands still, so do the floor's points, and
    a tracker that moves nothing gets those right. So the report also scores that tracker, and has a fourth figure for
    only the points that are seen at least 16 pixels from their query.

    Args:
        track: A function of a batch with `frames`, uint8 [B, T, H, W, 3], and `query_points` [B, N, 3] as the frame, y
            and x, both in NumPy. It returns `target_points` [B, N, T, 2], as x and y in pixels from the image's corner,
            and `occluded` [B, N, T], as booleans or probabilities; as a pair, or under those names in a dictionary.
        task: A MOVi task.
        query_mode: With "strided", a query may be in any frame, and all other frames are scored. With "first", each
            query is in the first frame that shows its point, and only the later frames are scored.
        split: The split to score. By default it is the task's own, but "test" if the task's is "train".
        count: The number of clips to score, from the first on. By default, the whole split.
        batch_size: The number of clips in each call of `track`.
        oracle: Whether the batch also has the true state, which is all that `task.sample` gives. The report says so.
        name: The model's name in the report; by default, the name of its function or class.

    Returns:
        The `model`'s three figures, as `tapvid` names them, and "moving_jaccard"; and those of the `floors`.
            `format_video` prints them.

    Raises:
        SvibjaxError: If the task is of another family or renders one frame, the tracks have the wrong shape, or the
            occlusions are logits.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax.metrics import score_tracking
        >>> def stand_still(clips):
        ...     points = np.repeat(clips.query_points[:, :, None, :0:-1], clips.frames.shape[1], axis=2)
        ...     return points, np.zeros(points.shape[:-1], bool)
        >>> scores = score_tracking(stand_still, svibjax.make("movi/a", image_size=32), count=8)
        >>> scores.model == scores.floors["standing_still"]
        True
    """
    task, query_mode = scored_task(task, split), match_name("query_mode", query_mode, QUERY_MODES)
    if task.frames_per_example < 2:
        raise SvibjaxError("A track needs two frames or more, and the task renders one; leave frames out.")

    def measure(clips: Record) -> Tables:
        clips = clips.replace(query_points=_first_queries(clips)) if query_mode == "first" else clips
        tracks = call_model(track, clips, shown_fields(task, clips, ["frames", "query_points"], oracle))
        return track_tables(clips, tracks, task.options["image_size"], query_mode)

    tables = Batches.of(task, count, batch_size, outputs=["tracks"]).measured(measure)
    provenance = provenance_of(task, name or track, oracle=oracle)
    return clip_scores(
        tables, dataclasses.replace(provenance, protocol=provenance.protocol | {"query_mode": query_mode})
    )
