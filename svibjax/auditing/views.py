"""Partial views of a question. Each holds too little to answer it, so a classifier on it should score at chance."""

import enum
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from svibjax.core.records import Record
from svibjax.tasks.task import Task

_MEASURED_SIDE = 64


class View(enum.StrEnum):
    """The parts of a question that a classifier may be limited to. Each value is its name in a report.

    Examples:
        >>> from svibjax.plugins import View
        >>> print(View.ONE_BOX)
        one object's box
    """

    TEXT = "the text"
    OPTIONS = "the options"
    WORDS = "the text and the options"
    UNNAMED_BOXES = "the boxes without their names"
    ONE_BOX = "one object's box"
    ONE_FRAME = "one frame"
    BACKGROUND = "the background"


MARGINS = {
    View.TEXT: 0.02,
    View.OPTIONS: 0.02,
    View.WORDS: 0.02,
    View.UNNAMED_BOXES: 0.05,
    View.ONE_BOX: 0.08,
    View.ONE_FRAME: 0.10,
    View.BACKGROUND: 0.02,
}
"""How far above chance the accuracy of a classifier on each view may be."""


class Layout(NamedTuple):
    """The bounding boxes of O objects in the F frames of N questions. `AuditChecks.layout` returns it.

    Attributes:
        boxes: [N, F, O, 4]: the left, top, right and bottom of each object, as shares of the image's side. NaN if it is
            absent.
        named: [N, S]: the up to S objects that each question names, as indices along O. They are in the order in which
            it names them, padded with −1.
        kinds: [N]: the type of each question, as far as its words reveal it. Classifiers are also fitted on each type
            separately.
        window: [N, 2]: the first and the last frame that each question is about. The default is all frames.
        cameras: [N, F, C]: C properties of the camera that can be seen in each frame, such as its tilt.
        defining: For some views, a mask [N] of the questions for which the view is the very skill that is asked about,
            as one object's box in two frames is for whether it goes up. The score on these questions is reported as a
            finding, and cannot fail the audit.
        still: [N, O]: in clips, the objects that stand still and are not asked about. If it is given, a classifier is
            fitted on their tracks, which show how the camera moves and nothing else.

    Examples:
        Eight stills, each with two objects that its question names:

        >>> import numpy as np
        >>> from svibjax.plugins import Layout
        >>> boxes = np.tile([[0.1, 0.1, 0.3, 0.3], [0.5, 0.5, 0.9, 0.8]], (8, 1, 1, 1))
        >>> Layout(boxes, named=np.tile([0, 1], (8, 1)), kinds=np.zeros(8, int)).boxes.shape
        (8, 1, 2, 4)
    """

    boxes: np.ndarray
    named: np.ndarray
    kinds: np.ndarray
    window: np.ndarray | None = None
    cameras: np.ndarray | None = None
    defining: Mapping[View, np.ndarray] = {}
    still: np.ndarray | None = None


def rendered_layout(task: Task, scenes: Record) -> Layout:
    """The default layout: the boxes of the rendered masks, with every object counted as named.

    The view of the boxes without their names is listed in `defining`, and so cannot fail the audit. Together the boxes
    may be all that a question is about, as in counting.
    """
    boxes = np.asarray(task.render(scenes, outputs=["boxes_2d"], image_size=_MEASURED_SIDE)["boxes_2d"], np.float32)
    count, objects = len(boxes), boxes.shape[-2]
    boxes = np.where(boxes.any(axis=-1, keepdims=True), boxes / _MEASURED_SIDE, np.nan).reshape(count, -1, objects, 4)
    named, everywhere = np.tile(np.arange(objects), (count, 1)), np.ones(count, bool)
    return Layout(boxes, named, np.zeros(count, int), defining={View.UNNAMED_BOXES: everywhere})


def _box_features(boxes: np.ndarray) -> np.ndarray:
    """[..., 10]: the edges, centre, sides, area and aspect ratio of boxes [..., 4].

    They are computed here because a decision tree cannot derive them from the edges.
    """
    low, high = boxes[..., :2], boxes[..., 2:]
    sides = np.maximum(high - low, 1e-4)
    area, aspect = sides.prod(axis=-1, keepdims=True), sides[..., :1] / sides[..., 1:]
    return np.concatenate([boxes, (low + high) / 2, sides, area, aspect], axis=-1)


def _pair_features(boxes: np.ndarray) -> np.ndarray:
    """[N, features]: the features of boxes [N, O, 4], and each pair's offsets, ratio of areas, gaps and distance."""
    first, second = (boxes[:, each] for each in np.triu_indices(boxes.shape[1], 1))
    own, other = _box_features(first), _box_features(second)
    offsets, ratios = own[..., :6] - other[..., :6], own[..., 8:9] / other[..., 8:9]
    gaps = np.maximum(first[..., :2] - second[..., 2:], second[..., :2] - first[..., 2:])
    distances = np.linalg.norm(offsets[..., 4:], axis=-1, keepdims=True)
    return _joined_features(_box_features(boxes), offsets, ratios, gaps, distances)


def _joined_features(*parts: np.ndarray) -> np.ndarray:
    """Flatten arrays [N, ...] and join them as one matrix [N, features]."""
    return np.column_stack([part.reshape(len(part), -1) for part in parts]).astype(np.float32)


def _largest_first(boxes: np.ndarray, most: int = 6) -> np.ndarray:
    """Sort boxes [N, O, 4] by area and keep the `most` largest, so that their order does not reveal their slots."""
    order = np.argsort(-np.nan_to_num(_box_features(boxes)[..., 8]), axis=1)[:, :most]
    return np.take_along_axis(boxes, order[..., None], axis=1)


def _background_features(tracks: np.ndarray, still: np.ndarray, cameras: np.ndarray, most: int = 3) -> np.ndarray:
    """[N, features]: the `most` largest `still` [N, O] objects, and the camera, at two times and in their change.

    `tracks` [2, N, O, 4] are the boxes at those times, and `cameras` [2, N, C] are the camera's properties.
    """
    features = np.where(still[..., None], _box_features(tracks), np.nan)
    order = np.argsort(-np.nan_to_num(features[..., 8].min(axis=0)), axis=1)[:, :most]
    first, last = np.take_along_axis(features, order[None, ..., None], axis=2)
    changes = last - first, last[..., 6:9] / first[..., 6:9], cameras[1] - cameras[0]
    return _joined_features(first, last, *cameras, *changes)


def picture_views(layout: Layout) -> Iterator[tuple[View, str, np.ndarray]]:
    """Yield each partial view of the images, with its name in a report and its features [N, features]."""
    count, length = layout.boxes.shape[:2]
    rows = np.arange(count)
    first, last = np.tile([[0], [length - 1]], count) if layout.window is None else layout.window.T
    cameras = np.zeros((count, length, 0)) if layout.cameras is None else layout.cameras
    named = np.take_along_axis(layout.boxes, layout.named[:, None, :, None], axis=2)
    named = np.where(layout.named[:, None, :, None] < 0, np.nan, named)
    ends = [first, last] if length > 1 else [first]

    unnamed = [_pair_features(_largest_first(layout.boxes[rows, frame])) for frame in ends]
    yield View.UNNAMED_BOXES, View.UNNAMED_BOXES, _joined_features(*unnamed, *(cameras[rows, frame] for frame in ends))
    for place in range(named.shape[2]):
        boxes = [_box_features(named[rows, frame, place]) for frame in ends]
        yield View.ONE_BOX, f"the box of named object {place + 1}", _joined_features(*boxes, *np.diff(boxes, axis=0))
    if layout.still is not None:
        tracks, poses = (np.stack([each[rows, first], each[rows, last]]) for each in (layout.boxes, cameras))
        yield View.BACKGROUND, View.BACKGROUND, _background_features(tracks, layout.still, poses)
    if length > 1:
        frames = {"the first frame": first, "the middle frame": (first + last) // 2, "the last frame": last}
        for name, frame in frames.items():
            others = _box_features(_largest_first(layout.boxes[rows, frame]))
            seen = _pair_features(named[rows, frame]), others, cameras[rows, frame]
            yield View.ONE_FRAME, name, _joined_features(*seen, frame, first, last)
