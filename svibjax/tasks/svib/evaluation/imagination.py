"""Score predicted SVIB targets: summed squared error, SSIM, LPIPS and factor accuracy. See docs/metrics.md."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import TypedDict, Unpack

import numpy as np

from svibjax.core.errors import SvibjaxError, warning_once
from svibjax.core.types import PathLike
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.hosts import joined, share_out
from svibjax.evaluation.metrics.image_scores import (
    FactorAccuracy,
    Figures,
    ImaginationReport,
    ImaginationScores,
    compare,
)
from svibjax.evaluation.metrics.lpips import Weights, lpips_distance, lpips_for
from svibjax.evaluation.metrics.predicted_images import as_unit_floats
from svibjax.evaluation.metrics.similarity import WINDOW, traced_ssim
from svibjax.tasks.svib.evaluation.factor_reading import read_factors
from svibjax.tasks.svib.evaluation.predictors import (
    Predictor,
    batches_to_score,
    inputs_of,
    predicted,
    squared_errors,
    what_to_score,
    with_targets,
)
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.svib.task import SvibTask
from svibjax.tasks.task import Task, on_this_host

_Table = dict[str, np.ndarray]  # arrays by metric, with a row for each episode


class ScoringOptions(TypedDict, total=False):
    """The keyword arguments that `evaluate_imagination` passes on to `score_imagination`."""

    count: int | None
    batch_size: int
    lpips: PathLike | None
    factors: bool
    oracle: bool
    name: str | None


def _measure(
    task: Task, weights: Weights | None, reads_factors: bool, batch: Episodes, images: np.ndarray, rows: slice
) -> _Table:
    """Compute each metric for some `rows` of a batch of predicted `images`."""
    batch, images = batch.select(rows), images[rows]
    targets = as_unit_floats(batch.target)
    table = {"mse": squared_errors(images, targets)}
    if min(images.shape[1:3]) >= WINDOW:
        table["ssim"] = np.asarray(traced_ssim(images, targets))
    if weights is not None:
        table["lpips"] = np.asarray(lpips_distance(weights, images, targets))
    if reads_factors:
        fit, is_object = read_factors(task, batch, images), np.asarray(batch.target_factors)[..., 0] >= 0
        table |= {
            "readable": fit.readable,
            "offset": np.linalg.norm(fit.offsets, axis=-1).mean(axis=1, where=is_object),
            "is_object": is_object,
            "right": (fit.factors == batch.target_factors) & fit.readable[:, None, None],
        }
    return table


def _figures(table: _Table, changed: np.ndarray, names: list[str]) -> Figures:
    """Average a table over its episodes. `changed` [N, O, F] marks the values that the rule changed."""
    accuracy = None
    if "right" in table:
        right, readable = table["right"] > 0, table["readable"] > 0
        accuracy = FactorAccuracy(
            exact_match=Estimate.of(right.all(axis=(1, 2))),
            by_factor=dict(zip(names, right[table["is_object"] > 0].mean(axis=0).tolist(), strict=True)),
            changed=float(right[changed].mean()) if changed.any() else None,
            changed_by_factor={
                name: float(right[..., axis][changed[..., axis]].mean())
                for axis, name in enumerate(names)
                if changed[..., axis].any()
            },
            unreadable=float(np.mean(~readable)),
            position_error=Estimate.of(table["offset"][readable]) if readable.any() else None,
        )
    lpips, ssim = (Estimate.of(table[name]) if name in table else None for name in ("lpips", "ssim"))
    return Figures(Estimate.of(table["mse"]), lpips, accuracy, ssim)


@warning_once()
def score_imagination(
    predict: Predictor,
    task: Task,
    *,
    split: str | None = None,
    batches: Iterable[Episodes] | None = None,
    count: int | None = None,
    batch_size: int = 64,
    lpips: PathLike | None = None,
    factors: bool = True,
    oracle: bool = False,
    name: str | None = None,
) -> ImaginationScores:
    """Score a model's predicted target images on one split of an SVIB task, beside the baseline of copying the source.

    With several processes, each must make the same call, and each gets the same scores.

    Args:
        predict: A function that takes a batch whose field `source` holds uint8 images, and returns the predicted
            targets [B, H, W, 3], as uint8 or as floats from 0 to 1. Floats slightly outside that range are clamped, and
            floats on another scale are refused.
        task: An SVIB task with a rule.
        split: The split to score. By default it is the task's own split, except that "test" replaces "train".
        batches: Rendered episodes of the task at its image size, such as those of `episode_batches`, to score in place
            of episodes that the task samples.
        count: Score only the first `count` episodes.
        batch_size: The batch size in which the task samples episodes. It does not apply to `batches`.
        lpips: The path of a file of LPIPS weights. Without it, LPIPS is not computed.
        factors: Whether to read the objects' factors back from the predictions and report their accuracy. That takes
            most of the time in 3D.
        oracle: Whether the model is also given the source's true factors, masks and geometry. The report says so.
        name: The model's name in the report; by default, the name of its function or class.

    Returns:
        Scores whose `model` and `copy` each hold the MSE (summed over an image, as in SVIB), SSIM, LPIPS and factor
            accuracy, and whose `provenance` says what was scored. `format_imagination` prints them as a table.

    Raises:
        SvibjaxError: If the task has no target, the predictions have the wrong shape or scale, or `batches` do not
            belong to the task.

    Examples:
        >>> import svibjax
        >>> from svibjax.metrics import score_imagination
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> scores = score_imagination(lambda batch: batch.source, task, count=8, batch_size=8, factors=False)
        >>> scores.count, scores.provenance.split, scores.model.mse == scores.copy.mse
        (8, 'test', True)
    """
    task, batches, provenance = what_to_score(task, batches, split, name or predict, oracle)
    scores = score_batches(predict, task, batches_to_score(task, batches, count, batch_size), lpips, factors, oracle)
    return dataclasses.replace(scores, provenance=provenance)


def score_batches(
    predict: Predictor,
    task: SvibTask,
    batches: Iterable[tuple[Episodes, Episodes]],
    lpips: PathLike | None,
    factors: bool = True,
    oracle: bool = False,
) -> ImaginationScores:
    """Score the pairs that `batches_to_score` yields, as `score_imagination` does, but leave `provenance` unset."""
    weights = lpips_for(lpips, task.options["image_size"])
    measure = functools.partial(_measure, on_this_host(task), weights, factors)
    parts: list[list[_Table]] = []
    for batch, fields in batches:
        guesses = predicted(predict, inputs_of(batch, oracle), fields.present), as_unit_floats(fields.source)
        truth = {name: fields[name][fields.present] for name in ("source_factors", "target_factors")}
        parts.append([truth, *(share_out(functools.partial(measure, fields, g), fields.present) for g in guesses)])
    truth, *tables = (joined(column) for column in zip(*parts, strict=True))
    changed = truth["source_factors"] != truth["target_factors"]

    def scores(rows: np.ndarray, held_out: ImaginationScores | None) -> ImaginationScores:
        model, copy = (
            _figures({name: values[rows] for name, values in table.items()}, changed[rows], list(task.vocabulary))
            for table in tables
        )
        gain = Estimate.of((tables[1]["mse"] - tables[0]["mse"])[rows])
        return ImaginationScores(int(rows.sum()), model, copy, held_out, gain=gain)

    is_held_out = task.is_held_out(truth["target_factors"]).max(axis=1)
    return scores(np.ones_like(is_held_out), scores(is_held_out, None) if is_held_out.any() else None)


@warning_once()
def evaluate_imagination(predict: Predictor, task: Task, **options: Unpack[ScoringOptions]) -> ImaginationReport:
    """Score a model in and out of distribution, on an SVIB task's splits `test_id` and `test`.

    `test_id` has the combinations of factor values that training has, and `test` has the held-out ones.

    Args:
        predict: A function from a batch with `source` images to predicted targets, as for `score_imagination`.
        task: An SVIB task with a rule. Its own split does not matter.
        **options: `count`, `batch_size`, `lpips`, `factors`, `oracle` and `name`, as for `score_imagination`.

    Returns:
        A report with the scores `in_distribution` and `out_of_distribution`, and the generalisation `gap`, which is the
            logarithm of the error out of distribution divided by the error in distribution.

    Examples:
        >>> import svibjax
        >>> from svibjax.metrics import evaluate_imagination
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> report = evaluate_imagination(lambda batch: batch.source, task, count=8, batch_size=8, factors=False)
        >>> report.provenance.split, report.beats_copying
        ('test_id and test', False)
    """
    with_targets(task)
    if given := [name for name in ("batches", "split") if options.get(name) is not None]:
        raise SvibjaxError(
            f"{given[0]} is for one split, and this scores two; call score_imagination on each, and then compare."
        )
    return compare(*(score_imagination(predict, task, split=split, **options) for split in ("test_id", "test")))
