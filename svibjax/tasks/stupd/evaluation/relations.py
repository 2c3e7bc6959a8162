"""Score models that predict spatial or temporal relations."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.records import Record
from svibjax.core.stream import MAX_POOL, check_batch_size
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.accuracy import Outcome, Report, measure, measure_by
from svibjax.evaluation.metrics.boxes import union
from svibjax.evaluation.metrics.hosts import whole
from svibjax.evaluation.scorers import on_scored_split, provenance_of
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS
from svibjax.tasks.stupd.evaluation.floors import BY_ONE_FRAME, blind_guesses, guess_by_one_frame
from svibjax.tasks.stupd.evaluation.foils import beats_foils, foils_of
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.task import SpatialTask, TemporalTask
from svibjax.tasks.stupd.vocabulary import DYNAMIC, FRAMES, OBJECT, SUBJECT
from svibjax.tasks.task import Task

_ANSWERS = ("relation", "labels", "drawn_for")
_PIXELS_AND_WORDS = ("images", "frame_numbers", "frame_valid", "subject", "object", "named_color", "landmark")
_TIMED = ("images", "masks", "projected_boxes", *FRAME_FIELDS)  # the fields that a foil reorders
_SPATIAL_BATCH, _TEMPORAL_BATCH = 64, 8
_FIRST_MIDDLE_LAST = np.array([0, FRAMES // 2, FRAMES - 1])


@dataclasses.dataclass(frozen=True)
class RelationReport(Report):
    """A `Report` on a model that predicts relations, with its confusion counts or its average precisions.

    Attributes:
        confusion: For a spatial task, `confusion[true][predicted]` counts examples. Both keys are names of spatial
            relations, such as "on".
        average_precision: For the temporal task, the average precision of each label.
    """

    confusion: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    average_precision: dict[str, float] = dataclasses.field(default_factory=dict)


def _outcomes(is_right: np.ndarray, chance: float) -> list[Outcome]:
    return [Outcome(each, chance) for each in is_right.tolist()]


def report_spatial(
    labels: np.ndarray,
    predictions: np.ndarray,
    classes: Sequence[str],
    floors: Mapping[str, np.ndarray] = {},
    beats: np.ndarray | None = None,
) -> RelationReport:
    """Report the accuracy of `predictions` [N], beside baselines.

    `floors` holds the predictions of further baselines, by name. These, `labels` and `predictions` are indices of
    `classes`. The majority baseline takes the commonest of `labels`, so no constant answer beats it.

    `beats` [N] says whether the model told each clip from its two foils. If it is given, a clip is right only if the
    model did. No baseline can, as none reads more than one frame. The accuracies without the foils become figures.
    """
    names = [classes[label] for label in labels.tolist()]
    has_foils = np.isin(names, DYNAMIC) & (beats is not None)
    # A random score is the highest among the other classes' scores and its own on the two foils.
    chances = 1 / (len(classes) + 2 * has_foils)

    def outcomes_of(guess: np.ndarray | int, is_told: np.ndarray | None = None) -> list[Outcome]:
        is_right = (labels == guess) & (~has_foils if is_told is None else ~has_foils | is_told)
        return list(map(Outcome, is_right.tolist(), chances.tolist()))

    outcomes = outcomes_of(predictions, beats)
    by_class = measure_by(outcomes, names)
    counts = np.bincount(labels * len(classes) + predictions, minlength=len(classes) ** 2).reshape(len(classes), -1)
    majority = int(counts.sum(axis=1).argmax())
    guesses: dict[str, np.ndarray | int] = {f"majority ({classes[majority]})": majority, **floors}
    plain = {"accuracy_without_foils": predictions}
    if BY_ONE_FRAME in floors:
        plain["one_frame_without_foils"] = floors[BY_ONE_FRAME]
    return RelationReport(
        benchmark="spatial relations",
        overall=measure(outcomes),
        figures={"balanced_accuracy": float(np.mean([score.accuracy for score in by_class.values()]))}
        | {name: float(np.mean(labels == guess)) for name, guess in plain.items() if has_foils.any()},
        baselines={name: measure(outcomes_of(guess)) for name, guess in guesses.items()},
        by={
            "kind": measure_by(outcomes, ["dynamic" if name in DYNAMIC else "static" for name in names]),
            "relation": by_class,
        },
        confusion={
            name: dict(zip(classes, row, strict=True)) for name, row in zip(classes, counts.tolist(), strict=True)
        },
    )


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over the rows whose label is true, of the precision among all rows that score at least as high."""
    ranked, true = np.sort(scores), np.sort(scores[labels])
    return float(np.mean((len(true) - np.searchsorted(true, true)) / (len(ranked) - np.searchsorted(ranked, true))))


def report_temporal(labels: np.ndarray, chances: np.ndarray, classes: Sequence[str]) -> RelationReport:
    """Report on the predicted probabilities `chances` for the boolean `labels`, both [N, classes].

    A label counts as predicted from a probability of 0.5, and an example is right if all its labels are. A label that
    never holds gets no average precision.
    """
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


def named_boxes(batch: Record, frames: np.ndarray) -> Array:
    """[B, F, 2, 4]: the box round all subjects and the box round all objects in F `frames`, or zeros for none."""
    sides = batch["roles"][:, None, None, :, None] == np.array([SUBJECT, OBJECT])[:, None, None]
    return jnp.clip(union(batch["projected_boxes"][:, frames, None] * sides, axis=3), 0, 1)


def _given(task: SpatialTask | TemporalTask, batch: Clips, oracle: bool) -> Clips:
    """The fields of a batch that a model may see. A temporal model must read the intervals from the videos."""
    if oracle:
        return Clips({name: batch[name] for name in batch if name not in _ANSWERS})
    if isinstance(task, TemporalTask):
        return Clips(videos=task.expand(batch))
    return Clips({name: batch[name] for name in _PIXELS_AND_WORDS if name in batch})


def _report(task: SpatialTask | TemporalTask, truth: Record, scores: np.ndarray) -> RelationReport:
    """Report on a model's `scores` for all examples, and then for their foils, along a leading axis.

    A spatial model chooses only among the task's own relations.
    """
    scores, *on_foils = scores
    if isinstance(task, TemporalTask):
        return report_temporal(truth.labels, scores, task.vocabulary["labels"])
    chosen = np.array([task.vocabulary["relation"].index(name) for name in task.options["relations"]])

    def among_chosen(relations: np.ndarray) -> np.ndarray:
        return (relations[:, None] == chosen).argmax(axis=1)

    floors = {name: among_chosen(guess) for name, guess in blind_guesses(task.binds, truth).items()}
    labels = among_chosen(truth.relation)
    if truth.dynamic.any() and len(labels) > 1:
        floors[BY_ONE_FRAME] = guess_by_one_frame(np.column_stack([truth.subject, truth.object]), truth.boxes, labels)
    beats = beats_foils(truth.relation, scores, on_foils) if on_foils else None
    return report_spatial(labels, scores[:, chosen].argmax(1), task.options["relations"], floors, beats)


def score_relations(
    predict: Callable[[Clips], Tensor],
    task: Task,
    *,
    split: str | None = None,
    count: int | None = None,
    batch_size: int | None = None,
    pixels: bool = True,
    oracle: bool = False,
    name: str | None = None,
) -> RelationReport:
    """Score a model on a split of a STUPD task. With several processes, each gets the whole report.

    The model also gets each clip's two *foils*: the same frames, reordered so that the motion turns back halfway. A
    clip is right only if its sense has the highest score, and a lower one on both foils. So `predict` is called three
    times for each batch that may hold clips.

    Args:
        predict: The model, as a function of one batch. In a spatial task, the batch has `images`, `frame_numbers`,
            `frame_valid`, the categories `subject` and `object`, and `named_color` and `landmark`, which tell the
            subject from its look-alikes. The result is scores [B, 30] in the order of `task.vocabulary["relation"]`.
            In the temporal task, the batch has `videos` [B, 3, 150, H, W, 3], and the result is probabilities [B, 10]
            in the order of `task.vocabulary["labels"]`.
        task: A STUPD task.
        split: The split to score. By default it is the task's own, but "test" if the task's is "train".
        count: How many examples to score, from the split's first. By default, all of them.
        batch_size: The examples in each call of `predict`: by default 64, or 8 in the temporal task.
        pixels: If false, nothing is rendered, and the batch has no pictures.
        oracle: If true, `predict` gets every field of the batch but the labels, with the true geometry and intervals.
        name: The model's name in the report. By default it is the name of `predict`.

    Returns:
        A report of the model's accuracy, overall and by relation, beside that of guesses that need no picture or no
        motion. It also records what was scored.

    Raises:
        SvibjaxError: If the task is not a STUPD task, if `predict` gives a wrong shape or NaN, or if a temporal model
            would get no input because `pixels` and `oracle` are both false.

    Examples:
        A model that always answers "on" is right on half of a task with two relations.

        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax.metrics import score_relations
        >>> task = svibjax.make("stupd/static", relations=["on", "inside"])
        >>> def always_on(batch):
        ...     scores = np.zeros((len(batch.subject), 30))
        ...     scores[:, task.vocabulary["relation"].index("on")] = 1
        ...     return scores
        >>> report = score_relations(always_on, task, count=8, batch_size=8, pixels=False)
        >>> report.overall.accuracy
        0.5
        >>> report.confusion["inside"]
        {'inside': 0, 'on': 4}
    """
    if not isinstance(task, SpatialTask | TemporalTask):
        raise SvibjaxError(f"{getattr(task, 'id', task)!r} has no relations to score; make a stupd task.")
    task, is_temporal = on_scored_split(task, split), isinstance(task, TemporalTask)
    if is_temporal and not (pixels or oracle):
        raise SvibjaxError(
            "With pixels=False a temporal model gets nothing; pass oracle=True to give it the intervals."
        )
    field, usual_size = ("labels", _TEMPORAL_BATCH) if is_temporal else ("relation", _SPATIAL_BATCH)
    batch_size, _ = check_batch_size(usual_size if batch_size is None else batch_size, 1)
    count = len(task) if count is None else check_integer("count", count, 1, MAX_POOL)
    classes, truths, answers = task.vocabulary[field], [], []
    has_clips = not is_temporal and not set(task.options["relations"]).isdisjoint(DYNAMIC)

    def scores_of(given: Clips) -> np.ndarray:
        scores = whole(predict(given))
        if scores.shape != (batch_size, len(classes)) or np.isnan(scores).any():
            raise SvibjaxError(
                f"predict gave shape {scores.shape}, or NaN; give {batch_size} rows of {len(classes)} numbers, "
                f"in the order of task.vocabulary[{field!r}]."
            )
        return scores.astype(np.float32)

    for start in range(0, count, batch_size):
        batch = (task.batch if pixels else task.sample)(np.arange(start, start + batch_size))
        given = _given(task, batch, oracle)
        scores = [scores_of(Clips(each)) for each in (given, *(foils_of(given, _TIMED) if has_clips else ()))]
        truths.append({each: whole(batch[each]) for each in (field, "subject", "object", "dynamic")})
        if not is_temporal and batch.positions.shape[1] == FRAMES:
            truths[-1]["boxes"] = whole(named_boxes(batch, _FIRST_MIDDLE_LAST))
        answers.append(np.stack(scores))
    truth = Record({each: np.concatenate([part[each] for part in truths])[:count] for each in truths[0]})
    report = _report(task, truth, np.concatenate(answers, axis=1)[:, :count])
    return dataclasses.replace(report, provenance=provenance_of(task, name or predict, oracle=oracle))
