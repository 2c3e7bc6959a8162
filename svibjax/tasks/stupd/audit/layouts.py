"""The 2D boxes that a question's pictures show, from which the audit's classifiers try to guess the answer."""

import numpy as np

from svibjax.auditing.views import Layout, View
from svibjax.core.records import Record
from svibjax.tasks.stupd.labels.intervals import FRAMES_PER_PICTURE, TEMPORAL, WINDOW
from svibjax.tasks.stupd.prompts.playback import PICTURES, playback
from svibjax.tasks.stupd.prompts.wording import SPATIAL_PHRASINGS, TEMPORAL_WORDINGS, Wording
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import FRAMES, NAMED_PARTNERS, OBJECT, SPATIAL, SUBJECT, column

# The questions in which a single box rightly shows a part of the meaning. Each is named by one of its senses.
_SHOWN_BY_ONE_BOX = (
    "between",  # a group's box differs from a single object's
    "all_over",  # a line's box differs from a scattered cloud's
    "on",  # the subject's tilt, and its height over the ground
    *("up", "onto", "into"),  # whether the subject rises or falls
    *("by", "around", "over", "along", "through"),  # whether it turns back
)


def _kinds(wordings: tuple[Wording, ...], relations: tuple[str, ...]) -> np.ndarray:
    """For each relation, the index of the wording that offers it. A model can tell this from the options."""
    return np.array([next(n for n, each in enumerate(wordings) if name in each.options) for name in relations])


def _side_boxes(boxes: np.ndarray, roles: np.ndarray) -> np.ndarray:
    """[..., F, 2, 4]: the box round all subjects and the box round all objects, from `boxes` [..., F, O, 4].

    A side without members gets NaN.
    """
    is_member = roles[..., None, None, :, None] == np.array([SUBJECT, OBJECT])[:, None, None]
    members = np.where(is_member, boxes[..., None, :, :], np.nan)
    return np.concatenate([np.fmin.reduce(members[..., :2], axis=-2), np.fmax.reduce(members[..., 2:], axis=-2)], -1)


def _spatial(task: StupdTask, scenes: Record) -> Layout:
    """The layout of spatial examples: the subjects' box and the objects' box in each picture that a question shows."""
    kinds, rows = _kinds(SPATIAL_PHRASINGS[0], SPATIAL), np.arange(len(scenes.relation))
    frames = np.zeros((len(rows), min(scenes.positions.shape[1], PICTURES)), int)
    for row in rows[scenes.dynamic]:
        clip = Clips(index=scenes.index[row], relation=scenes.relation[row])
        frames[row] = playback(task, clip, range(FRAMES)).shown
    kind, names_object = kinds[scenes.relation], np.isin(column("partner")[scenes.relation], NAMED_PARTNERS)
    tilts = scenes.camera_rotation[rows[:, None], frames, :, 2]
    return Layout(
        boxes=_side_boxes(scenes.projected_boxes[rows[:, None], frames], scenes.roles),
        named=np.column_stack([np.zeros_like(rows), np.where(names_object, 1, -1)]),
        kinds=kind,
        window=np.outer(scenes.dynamic, [0, frames.shape[1] - 1]),
        cameras=np.dstack([tilts, np.tile(scenes.focal[:, None], frames.shape[1])]),
        defining={
            # Both objects, in a still or in two pictures of a clip: how they lie or move is what is asked.
            View.UNNAMED_BOXES: np.ones(len(rows), bool),
            View.ONE_FRAME: ~scenes.dynamic,  # a still has no other frame
            View.ONE_BOX: np.isin(kind, kinds[[SPATIAL.index(name) for name in _SHOWN_BY_ONE_BOX]]),
        },
    )


def _temporal(scenes: Record) -> Layout:
    """The layout of temporal examples: in each picture, the box round each stream's subjects.

    A picture shows the streams side by side, in panels, and each box is measured within its own panel.
    """
    starts, ends = scenes.intervals[..., :1], scenes.intervals[..., 1:]
    firsts = np.arange(0, WINDOW, FRAMES_PER_PICTURE)
    latest = np.minimum(firsts + FRAMES_PER_PICTURE, ends) - 1
    is_lit = latest >= np.maximum(starts, firsts)
    ages = np.where(is_lit, latest - starts, 0)
    boxes = _side_boxes(np.take_along_axis(scenes.projected_boxes, ages[..., None, None], axis=2), scenes.roles)
    kinds = _kinds(TEMPORAL_WORDINGS, TEMPORAL)
    offers_since, offers_while = (kinds[scenes.drawn_for] == kinds[TEMPORAL.index(name)] for name in ("since", "while"))
    return Layout(
        boxes=np.where(is_lit[..., None], boxes[..., 0, :], np.nan).swapaxes(1, 2),
        named=np.tile(np.arange(3), (len(boxes), 1)),
        kinds=kinds[scenes.drawn_for],
        defining={
            # `since` means that A lasts into the last picture.
            View.UNNAMED_BOXES: offers_since,
            View.ONE_BOX: offers_since,
            # A single picture also shows whether A and B are on at once.
            View.ONE_FRAME: offers_since | offers_while,
        },
    )


def layout(task: StupdTask, scenes: Record) -> Layout:
    return _temporal(scenes) if "intervals" in scenes else _spatial(task, scenes)
