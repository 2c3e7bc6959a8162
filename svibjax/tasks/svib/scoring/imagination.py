"""Score predicted SVIB targets: summed squared error, SSIM, LPIPS and factor accuracy. See docs/metrics.md."""

import functools
from collections.abc import Iterable
from typing import TypedDict, Unpack

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import PathLike
from svibjax.metrics.estimates import Estimate
from svibjax.metrics.hosts import joined, share_out
from svibjax.metrics.image_scores import FactorAccuracy, Figures, ImaginationReport, ImaginationScores, compare
from svibjax.metrics.lpips import Weights, lpips_distance, lpips_for
from svibjax.metrics.predicted_images import as_unit_floats
from svibjax.metrics.similarity import WINDOW, traced_ssim
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.svib.scoring.factor_reading import read_factors
from svibjax.tasks.svib.scoring.predictors import (
    Predictor,
    batches_to_score,
    check_has_targets,
    inputs_of,
    predicted,
    squared_errors,
)
from svibjax.tasks.task import Task, on_this_host, remake

_Table = dict[str, np.ndarray]  # a row for each episode


class ScoringOptions(TypedDict, total=False):
    count: int | None
    batch_size: int
    lpips: PathLike | None
    factors: bool


def _measure(
    task: Task, weights: Weights | None, reads: bool, batch: Episodes, images: np.ndarray, rows: slice
) -> _Table:
    batch, images = batch.select(rows), images[rows]
    targets = as_unit_floats(batch.target)
    table = {"mse": squared_errors(images, targets)}
    if min(images.shape[1:3]) >= WINDOW:
        table["ssim"] = np.asarray(traced_ssim(images, targets))
    if weights is not None:
        table["lpips"] = np.asarray(lpips_distance(weights, images, targets))
    if reads:
        fit = read_factors(task, batch, images)
        table |= {
            "readable": fit.readable,
            "offset": np.linalg.norm(fit.offsets, axis=-1).mean(axis=1),
            "right": (fit.factors == batch.target_factors) & fit.readable[:, None, None],
        }
    return table


def _figures(table: _Table, changed: np.ndarray, names: list[str]) -> Figures:
    accuracy = None
    if "right" in table:
        right, readable = table["right"] > 0, table["readable"] > 0
        accuracy = FactorAccuracy(
            exact_match=Estimate.of(right.all(axis=(1, 2))),
            by_factor=dict(zip(names, right.mean(axis=(0, 1)).tolist(), strict=True)),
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


def _holds_test_bind(task: Task, factors: np.ndarray) -> np.ndarray:
    shape = [len(values) for values in task.vocabulary.values()]
    held, shown = (
        np.ravel_multi_index(tuple(np.moveaxis(binds, -1, 0)), shape)
        for binds in (remake(task, split="test").binds, factors)  # type: ignore[attr-defined]
    )
    return np.asarray(np.isin(shown, held).any(axis=1))


def score_imagination(
    predict: Predictor,
    task: Task,
    *,
    batches: Iterable[Episodes] | None = None,
    count: int | None = None,
    batch_size: int = 64,
    lpips: PathLike | None = None,
    factors: bool = True,
) -> ImaginationScores:
    """Score a model on one split, beside copying the source.

    With several processes, each makes the same call, and each gets the same scores.

    Args:
        predict: Takes a batch without its target fields, and returns images [B, H, W, 3]: uint8, or floats
            from 0 to 1. An overshoot is clamped, and another scale is refused.
        batches: Episodes with pixels at the task's image size, in place of the task's own.
        count: Score only the first so many episodes.
        lpips: A file of LPIPS weights. Without one there is no LPIPS.
        factors: False skips factor accuracy, which takes most of the time in 3D.
    """
    check_has_targets(task)
    weights = lpips_for(lpips, task.options["image_size"])
    measure = functools.partial(_measure, on_this_host(task), weights, factors)
    parts: list[list[_Table]] = []
    for batch, fields in batches_to_score(task, batches, count, batch_size):
        guesses = predicted(predict, inputs_of(batch), fields.present), as_unit_floats(fields.source)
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

    is_held_out = _holds_test_bind(task, truth["target_factors"])
    return scores(np.ones_like(is_held_out), scores(is_held_out, None) if is_held_out.any() else None)


def evaluate_imagination(predict: Predictor, task: Task, **options: Unpack[ScoringOptions]) -> ImaginationReport:
    """Score a model on the task's `test_id` and `test` splits, whichever split `task` itself is.

    The options are those of `score_imagination`, except `batches`.
    """
    check_has_targets(task)
    if options.get("batches") is not None:
        raise SvibjaxError(
            "batches are of one split, and this scores two; call score_imagination on each, and then compare."
        )
    return compare(*(score_imagination(predict, remake(task, split=split), **options) for split in ("test_id", "test")))
