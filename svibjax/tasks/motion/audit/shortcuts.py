"""Probes that get the exact geometry of one frame."""

from collections.abc import Iterator

import numpy as np

from svibjax.core.records import Record
from svibjax.metrics.audits.chance import blind
from svibjax.metrics.audits.checks import Check
from svibjax.metrics.audits.probes import probe_groups
from svibjax.tasks.motion.task import MotionTask
from svibjax.tasks.motion.vocabulary import OPTION_COUNTS, STEPS, STRICT, STRIDE
from svibjax.tasks.survey import Survey

_MARGIN = 0.05
_FRAMES = {"first": "the window's first frame", "any": "a frame at random", "inside": "a frame of the window at random"}


def _geometry(scenes: Record, steps: np.ndarray) -> np.ndarray:
    """[N, F]: the camera's pose, and the objects as it sees them. A lone target comes first."""
    rows, frames = np.arange(len(steps)), steps * STRIDE
    camera, axes = scenes.camera_position[rows, frames], scenes.camera_rotation[rows, frames]
    order = np.tile(np.arange(scenes.sizes.shape[1]), (len(rows), 1))
    order[scenes.targets[:, 1] & ~scenes.targets[:, 0], :2] = 1, 0
    places, sizes = scenes.positions[rows[:, None], frames[:, None], order], scenes.sizes[rows[:, None], order[:, :2]]
    seen = np.einsum("nij,noj->noi", axes, places - camera[:, None])
    depths = np.maximum(seen[..., 2:], 0.05)
    image = np.clip(seen[..., :2] / depths * scenes.focal[:, None, None], -2, 2)
    lengths = [seen[:, :2], sizes, sizes / depths[:, :2], seen[:, 0] - seen[:, 1], image[:, 0] - image[:, 1]]
    parts = [seen, image, places[:, :2, 2], camera, axes, *(np.linalg.norm(each, axis=-1) for each in lengths)]
    return np.column_stack([part.reshape(len(rows), -1) for part in parts])


def clues(_: object, scenes: Record) -> dict[str, np.ndarray]:
    (start, end), draws = scenes.window.T, np.random.default_rng(scenes.index[0].tolist())
    steps = {
        "first": start,
        "any": draws.integers(STEPS + 1, size=len(start)),
        "inside": draws.integers(start, end + 1),
    }
    return {f"{name}_frame": _geometry(scenes, step) for name, step in steps.items()}


def check_frames(survey: Survey[MotionTask]) -> Iterator[Check]:
    for name, described in _FRAMES.items():
        parts = [
            (each[f"{name}_frame"], each.answer, each.question)
            for each in map(survey.examples.__getitem__, ("train", "test"))
        ]
        is_promised = survey.task.id == STRICT and name != "inside"
        scores, unless = (
            probe_groups(parts[0], parts[1], 1 / OPTION_COUNTS),
            "" if is_promised else "no limit is promised",
        )
        yield blind(f"Right by a probe on {described}", scores, margin=_MARGIN, unless=unless)
