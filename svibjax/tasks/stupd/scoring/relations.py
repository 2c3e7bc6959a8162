"""Scores of spatial and temporal relation models."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.stream import MAX_POOL, check_batch_size
from svibjax.core.types import Tensor
from svibjax.metrics.accuracy import Outcome, Report, measure, measure_by
from svibjax.metrics.hosts import whole
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.task import SpatialTask, TemporalTask
from svibjax.tasks.stupd.vocabulary import DYNAMIC
from svibjax.tasks.task import Task

_ANSWERS = ("relation", "labels", "drawn_for")


@dataclasses.dataclass(frozen=True)
class RelationReport(Report):
    """`confusion[true][predicted]` counts spatial examples, and `average_precision` has each temporal label's."""

    confusion: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    average_precision: dict[str, float] = dataclasses.field(default_factory=dict)


def _outcomes(is_right: np.ndarray, chance: float) -> list[Outcome]:
    return [Outcome(each, chance) for each in is_right.tolist()]


def report_spatial(labels: np.ndarray, predictions: np.ndarray, classes: Sequence[str]) -> RelationReport:
    """`labels` and `predictions` index `classes`. The majority is that of `labels`, so no constant answer beats it."""
    chance, names = 1 / len(classes), [classes[label] for label in labels.tolist()]
    outcomes = _outcomes(labels == predictions, chance)
    by_class = measure_by(outcomes, names)
    counts = np.bincount(labels * len(classes) + predictions, minlength=len(classes) ** 2).reshape(len(classes), -1)
    majority = int(counts.sum(axis=1).argmax())
    return RelationReport(
        benchmark="spatial relations",
        overall=measure(outcomes),
        figures={"balanced_accuracy": float(np.mean([score.accuracy for score in by_class.values()]))},
        baselines={f"majority ({classes[majority]})": measure(_outcomes(labels == majority, chance))},
        by={
            "kind": measure_by(outcomes, ["dynamic" if name in DYNAMIC else "static" for name in names]),
            "relation": by_class,
        },
        confusion={
            name: dict(zip(classes, row, strict=True)) for name, row in zip(classes, counts.tolist(), strict=True)
        },
    )


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over the true rows, of the precision among all rows that score as high."""
    ranked, true = np.sort(scores), np.sort(scores[labels])
    return float(np.mean((len(true) - np.searchsorted(true, true)) / (len(ranked) - np.searchsorted(ranked, true))))


def report_temporal(labels: np.ndarray, chances: np.ndarray, classes: Sequence[str]) -> RelationReport:
    """Both are [N, classes]. A label is predicted from a chance of 0.5, and one that never holds has no precision."""
    is_right, chance = (chances >= 0.5) == labels, 0.5 ** len(classes)
    precisions = {
        name: average_precision(labels[:, column], chances[:, column])
        for column, name in enumerate(classes)
        if labels[:, column].any()
    }
    sets, counts = np.unique(labels, axis=0, return_counts=True)
    return RelationReport(
        benchmark="temporal relations",
        overall=measure(_outcomes(is_right.all(axis=1), chance)),
        figures={"mean_average_precision": float(np.mean([*precisions.values()] or [0]))},
        baselines={"majority": measure(_outcomes((labels == sets[counts.argmax()]).all(axis=1), chance))},
        by={"label": {name: measure(_outcomes(is_right[:, column], 0.5)) for column, name in enumerate(classes)}},
        average_precision=precisions,
    )


def score_relations(
    predict: Callable[[Clips], Tensor],
    task: Task,
    *,
    count: int | None = None,
    batch_size: int = 64,
    pixels: bool = True,
) -> RelationReport:
    """Score a model on a split of a STUPD task. With several processes, each gets the whole report.

    Args:
        predict: Takes a batch without its labels. For a spatial task it gives scores [B, 30] in the order of
            `task.vocabulary["relation"]`; for the temporal one, chances [B, 10] in that of `["labels"]`.
        count: Score the first so many examples, and not the whole split.
        pixels: False renders nothing.
    """
    if not isinstance(task, SpatialTask | TemporalTask):
        raise SvibjaxError(f"{getattr(task, 'id', task)!r} has no relations to score; make a stupd task.")
    field, (batch_size, _) = "relation" if isinstance(task, SpatialTask) else "labels", check_batch_size(batch_size, 1)
    count = len(task) if count is None else check_integer("count", count, 1, MAX_POOL)
    classes, targets, answers = task.vocabulary[field], [], []
    for start in range(0, count, batch_size):
        batch = (task.batch if pixels else task.sample)(np.arange(start, start + batch_size))
        scores = whole(predict(Clips({name: batch[name] for name in batch if name not in _ANSWERS})))
        if scores.shape != (batch_size, len(classes)) or np.isnan(scores).any():
            raise SvibjaxError(
                f"predict gave shape {scores.shape}, or NaN; give {batch_size} rows of {len(classes)} numbers, "
                f"in the order of task.vocabulary[{field!r}]."
            )
        targets.append(whole(batch[field]))
        answers.append(scores.astype(np.float32))
    labels, scores = np.concatenate(targets)[:count], np.concatenate(answers)[:count]
    if field == "labels":
        return report_temporal(labels, scores, classes)
    chosen = np.array([classes.index(name) for name in task.options["relations"]])
    return report_spatial((labels[:, None] == chosen).argmax(1), scores[:, chosen].argmax(1), task.options["relations"])
