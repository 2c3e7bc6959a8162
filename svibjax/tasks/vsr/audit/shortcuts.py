"""A probe that gets the relation and the boxes, but not which objects the caption names."""

import numpy as np

from svibjax.core.records import Record
from svibjax.metrics.audits.chance import blind
from svibjax.metrics.audits.checks import Check
from svibjax.metrics.audits.probes import probe_groups
from svibjax.tasks.survey import Survey
from svibjax.tasks.vsr.options import PLAIN
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS

_MARGIN = 0.05
_CORNERS = np.stack(np.meshgrid(*[[-0.5, 0.5]] * 3), axis=-1).reshape(-1, 3)


def clues(_: object, scenes: Record) -> dict[str, np.ndarray]:
    """The boxes in the picture, sorted by height above the floor and then by size; and how near the nearest two are."""
    is_present = scenes.variants >= 0
    corners = (
        np.einsum("noij,nocj->noci", scenes.rotations, scenes.sizes[:, :, None] * _CORNERS)
        + scenes.positions[:, :, None]
    )
    seen = np.einsum("nij,nocj->noci", scenes.camera_rotation, corners - scenes.camera_position[:, None, None])
    image = seen[..., :2] / np.maximum(seen[..., 2:], 1e-3) * scenes.focal[:, None, None, None]
    low, high = image.min(axis=2), image.max(axis=2)
    lifts = np.round(corners[..., 2].min(axis=2) / scenes.sizes.max(axis=(1, 2))[:, None], 3)
    boxes = np.concatenate([low, high, high - low, lifts[..., None]], axis=-1) * is_present[..., None]
    order = np.lexsort([-boxes[..., 4] * boxes[..., 5], -boxes[..., 6]])
    gaps = np.maximum(low[:, :, None] - high[:, None], low[:, None] - high[:, :, None]).max(axis=-1)
    is_pair = is_present[:, :, None] & is_present[:, None] & np.tri(is_present.shape[1], k=-1, dtype=bool)
    nearest = np.sort(np.where(is_pair, gaps, 1).reshape(len(gaps), -1))[:, :3]
    return {
        "unnamed_boxes": np.column_stack(
            [np.take_along_axis(boxes, order[..., None], 1).reshape(len(gaps), -1), nearest]
        )
    }


def check_boxes(survey: Survey[CaptionTask]) -> Check:
    known, asked = (
        (each.unnamed_boxes, each.label, each.relation) for each in map(survey.examples.__getitem__, ("train", "test"))
    )
    scores, unless = (
        probe_groups(known, asked, np.full(len(RELATIONS), 0.5)),
        "no limit is promised" * (survey.task.id != PLAIN),
    )
    name = "Right by a probe on the relation and the unnamed boxes"
    return blind(name, scores, margin=_MARGIN, unless=unless)
