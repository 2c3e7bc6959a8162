"""Score a video predictor by whether impossible clips surprise it more than possible ones."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.records import Record
from svibjax.core.stream import MAX_POOL, check_batch_size
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.accuracy import Outcome, Report, measure, measure_by
from svibjax.evaluation.metrics.hosts import joined, whole
from svibjax.evaluation.scorers import on_scored_split, provenance_of
from svibjax.tasks.movi.violations.task import ViolationTask
from svibjax.tasks.movi.violations.vocabulary import (
    CLIPS_PER_SCENE,
    DIFFERENCES,
    LENGTH,
    PRINCIPLES,
    SHOWN_FRAMES,
    TASK_ID,
)
from svibjax.tasks.task import Task

Surprise = Callable[[Array], Tensor]
"""A model, as a function from the frames of a batch of clips to how surprising each clip is."""

_BATCH = 8
_LABELS = ("possible", "worlds", "principle", "difference")


def _gains(surprises: np.ndarray, possible: np.ndarray, beginnings: np.ndarray) -> np.ndarray:
    """[scenes, 2]: for each beginning, 1 if its impossible ending surprised more than its possible one, −1 if less.

    The arguments have one entry for each clip of whole scenes, in their order.
    """
    order = np.lexsort((possible, beginnings, np.arange(len(surprises)) // CLIPS_PER_SCENE))
    impossible, expected = np.moveaxis(surprises[order].reshape(-1, 2, 2), -1, 0)
    return (impossible > expected).astype(int) - (impossible < expected)


def _outcomes(gains: np.ndarray) -> list[Outcome]:
    """Mark the two pairs of each scene. A scene with a tie in either pair gets one of its two right.

    Half a point for the tied pair alone would not be chance. The largest of some measure of single frames ties in one
    pair and wins the other, if that measure is higher in one world than in the other.
    """
    is_right = np.where((gains == 0).any(axis=1, keepdims=True), [True, False], gains > 0)
    return [Outcome(each, 0.5, str(scene)) for scene, pair in enumerate(is_right.tolist()) for each in pair]


@dataclasses.dataclass(frozen=True)
class SurpriseKey:
    """What is needed to mark the surprises of whole scenes' clips. Each field has one entry for each clip, in order.

    Attributes:
        possible: Whether the clip is possible.
        beginnings: A value that the two clips of a scene share if they begin alike.
        principles: The name of the principle that the clip's scene tests.
        differences: The name of what the scene's worlds differ in.
    """

    possible: Sequence[bool]
    beginnings: Sequence[object]
    principles: Sequence[str]
    differences: Sequence[str]

    def outcomes(self, surprises: np.ndarray) -> list[Outcome]:
        """The outcome of each pair, for one surprise for each clip."""
        return _outcomes(_gains(surprises, np.array(self.possible), np.array(self.beginnings)))

    def report(self, surprises: np.ndarray) -> Report:
        """Report the share of pairs whose impossible clip has the greater surprise."""
        gains = _gains(surprises, np.array(self.possible), np.array(self.beginnings))
        outcomes = _outcomes(gains)
        return Report(
            benchmark="violations of expectation, by surprise",
            overall=measure(outcomes),
            figures={"scenes_with_a_tie": float((gains == 0).any(axis=1).mean())},
            by={
                "principle": measure_by(outcomes, self.principles[::2]),
                "difference": measure_by(outcomes, self.differences[::2]),
            },
        )


def check_clips(task: ViolationTask, count: int) -> None:
    """Refuse to score the first `count` clips of a task unless they are whole scenes that show their violations."""
    if not task.has_twins:
        raise SvibjaxError("The split train has only possible clips; score val or test.")
    if count % CLIPS_PER_SCENE:
        raise SvibjaxError(f"count is {count}, and a scene has {CLIPS_PER_SCENE} clips; give a multiple of that.")
    frames = task.options["frames"] or range(LENGTH)
    if frames[0] > 0 or frames[-1] < SHOWN_FRAMES[-1] or np.diff(frames).max() > SHOWN_FRAMES[1]:
        raise SvibjaxError(
            f"The frames {', '.join(map(str, frames))} may miss a violation; leave frames out, or take at least every "
            f"third of the frames 0 to {LENGTH - 1}, from frame 0 on."
        )


def _measured(surprise: Surprise, clips: Record) -> dict[str, np.ndarray]:
    """The labels of a batch of clips, and a model's surprise [B] at each."""
    values, count = np.asarray(whole(surprise(clips.frames)), np.float64), len(clips.frames)
    if values.ndim not in (1, 2) or len(values) != count or not values.size or not np.isfinite(values).all():
        raise SvibjaxError(
            f"surprise gave shape {values.shape}, NaN or infinity; give a finite number for each of the {count} "
            "clips, or a row of numbers for each."
        )
    return {field: whole(clips[field]) for field in _LABELS} | {"surprise": values.reshape(count, -1).mean(axis=1)}


def report_surprise(surprise: Surprise, load: Callable[[np.ndarray], Record], count: int, batch_size: int) -> Report:
    """Score a model on the first `count` clips that `load(indices)` gives, which are whole scenes.

    Each batch takes one clip from each of several scenes. A short batch repeats its last clip to fill up.
    """
    scenes = count // CLIPS_PER_SCENE
    batches = [
        place + CLIPS_PER_SCENE * np.minimum(start + np.arange(batch_size), scenes - 1)
        for place in range(CLIPS_PER_SCENE)
        for start in range(0, scenes, batch_size)
    ]
    _, rows = np.unique(batches, return_index=True)
    found = joined(_measured(surprise, load(indices)) for indices in batches)
    key = SurpriseKey(
        found["possible"][rows].tolist(),
        found["worlds"][rows, 0].tolist(),
        [PRINCIPLES[each] for each in found["principle"][rows]],
        [DIFFERENCES[each] for each in found["difference"][rows]],
    )
    return key.report(found["surprise"][rows])


def score_surprise(
    surprise: Surprise,
    task: Task,
    *,
    split: str | None = None,
    count: int | None = None,
    batch_size: int = _BATCH,
    name: str | None = None,
) -> Report:
    """Score a video predictor on `movi/violations`: is it more surprised by impossible clips than by possible ones?

    A *pair* is a possible and an impossible clip that begin alike, so each scene of four clips has two pairs. A pair is
    right if its impossible clip has the greater surprise. A scene with a tie in either pair counts as chance, which is
    one pair right. No batch holds two different clips of one scene. With several processes, each gets the whole report.

    Args:
        surprise: The model, as a function of uint8 frames [B, T, H, W, 3]. It returns how surprising each clip is, such
            as its error of prediction, as [B]; or several numbers for each clip, as [B, N], which are averaged.
        task: The task `movi/violations`.
        split: "val" or "test". By default it is the task's own, but "test" if the task's is "train".
        count: How many clips to score, from the split's first: a multiple of 4. By default, all of them.
        batch_size: The clips in each call of `surprise`.
        name: The model's name in the report. By default it is the name of `surprise`.

    Returns:
        A report of the share of pairs that are right, overall and by principle. Its intervals resample whole scenes.

    Raises:
        SvibjaxError: If the task is another one, the split is "train", the task's `frames` are too few to show the
            violations, or `surprise` gives a wrong shape or a number that is not finite.

    Examples:
        The change from each frame to the next tells nothing, because both classes have the same changes.

        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax.metrics import score_surprise
        >>> def change(frames):
        ...     return np.abs(np.diff(np.asarray(frames, np.int32), axis=1)).sum(axis=(2, 3, 4))
        >>> report = score_surprise(change, svibjax.make("movi/violations", image_size=32), count=32)
        >>> report.overall.correct, report.overall.count
        (8, 16)
    """
    if not isinstance(task, ViolationTask):
        raise SvibjaxError(f"{getattr(task, 'id', task)!r} has no impossible clips; make the task {TASK_ID}.")
    task = on_scored_split(task, split)
    batch_size, _ = check_batch_size(batch_size, None)
    count = len(task) if count is None else check_integer("count", count, CLIPS_PER_SCENE, MAX_POOL)
    check_clips(task, count)
    report = report_surprise(surprise, task.batch, count, batch_size)
    return dataclasses.replace(report, provenance=provenance_of(task, name or surprise))
