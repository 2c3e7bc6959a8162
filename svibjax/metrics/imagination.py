"""Score predicted SVIB targets: summed squared error, LPIPS and factor accuracy. See docs/metrics.md."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.task import Task
from svibjax.metrics.estimates import Estimate, aligned, estimate_text, log_ratio, percent_text
from svibjax.metrics.factor_reading import read_factors
from svibjax.metrics.lpips import Weights, check_lpips_size, load_lpips, lpips_distance
from svibjax.metrics.predicting import (
    Predictor,
    as_unit_floats,
    batches_to_score,
    check_has_targets,
    inputs_of,
    joined,
    on_this_host,
    predicted,
    remake,
    share_out,
    squared_errors,
)
from svibjax.tasks.svib.episodes import Episodes

_Table = dict[str, np.ndarray]  # a row for each episode


@dataclasses.dataclass(frozen=True)
class FactorAccuracy:
    """Shares from 0 to 1. Every factor of an unreadable image is wrong.

    Attributes:
        exact_match: Of episodes, those with every factor of every object right.
        by_factor: Of objects, those with this factor right.
        changed: Of the values that the rule changed, those that are right; None if it changed none.
        changed_by_factor: The same, for each factor that changed somewhere.
        unreadable: Of episodes, those whose image is like no candidate.
    """

    exact_match: Estimate
    by_factor: dict[str, float]
    changed: float | None
    changed_by_factor: dict[str, float]
    unreadable: float


@dataclasses.dataclass(frozen=True)
class Figures:
    """One predictor's figures. `mse` is summed over an image's pixels and channels, as in SVIB."""

    mse: Estimate
    lpips: Estimate | None
    factors: FactorAccuracy | None


@dataclasses.dataclass(frozen=True)
class ImaginationScores:
    """Made by `score_imagination`.

    Attributes:
        copy: The figures of predicting the source unchanged.
        held_out: The same scores, over the episodes whose target holds a bind of the `test` split, if there are any.
    """

    count: int
    model: Figures
    copy: Figures
    held_out: "ImaginationScores | None"


@dataclasses.dataclass(frozen=True)
class Gap:
    """ln(out of distribution / in distribution). None where a figure is absent or zero."""

    mse: Estimate | None
    lpips: Estimate | None


@dataclasses.dataclass(frozen=True)
class ImaginationReport:
    """Made by `evaluate_imagination` or `compare`."""

    in_distribution: ImaginationScores
    out_of_distribution: ImaginationScores
    gap: Gap
    copy_gap: Gap


def _measure(
    task: Task, weights: Weights | None, reads: bool, batch: Episodes, images: np.ndarray, rows: slice
) -> _Table:
    batch, images = batch.select(rows), images[rows]
    targets = as_unit_floats(batch.target)
    table = {"mse": squared_errors(images, targets)}
    if weights is not None:
        table["lpips"] = np.asarray(lpips_distance(weights, images, targets))
    if reads:
        fit = read_factors(task, batch, images)
        table |= {
            "readable": fit.readable,
            "right": (fit.factors == batch.target_factors) & fit.readable[:, None, None],
        }
    return table


def _figures(table: _Table, changed: np.ndarray, names: list[str]) -> Figures:
    accuracy = None
    if "right" in table:
        right = table["right"] > 0
        accuracy = FactorAccuracy(
            exact_match=Estimate.of(right.all(axis=(1, 2))),
            by_factor=dict(zip(names, right.mean(axis=(0, 1)).tolist(), strict=True)),
            changed=float(right[changed].mean()) if changed.any() else None,
            changed_by_factor={
                name: float(right[..., axis][changed[..., axis]].mean())
                for axis, name in enumerate(names)
                if changed[..., axis].any()
            },
            unreadable=float(np.mean(table["readable"] == 0)),
        )
    return Figures(Estimate.of(table["mse"]), Estimate.of(table["lpips"]) if "lpips" in table else None, accuracy)


def _holds_test_bind(task: Task, factors: np.ndarray) -> np.ndarray:
    shape = [len(values) for values in task.vocabulary.values()]
    held, shown = (
        np.ravel_multi_index(tuple(np.moveaxis(binds, -1, 0)), shape)
        for binds in (remake(task, task.mesh, split="test").binds, factors)  # type: ignore[attr-defined]
    )
    return np.asarray(np.isin(shown, held).any(axis=1))


def score_imagination(
    predict: Predictor,
    task: Task,
    *,
    batches: Iterable[Episodes] | None = None,
    count: int | None = None,
    batch_size: int = 64,
    lpips: str | os.PathLike[str] | None = None,
    factors: bool = True,
) -> ImaginationScores:
    """Score a model on one split, beside copying the source.

    With several processes, each makes the same call, and each gets the same scores.

    Args:
        predict: Takes a batch without its target fields, and returns images [B, H, W, 3]: uint8, or floats
            that are clamped to 0 to 1.
        batches: Episodes with pixels at the task's image size, in place of the task's own.
        count: Score only the first so many episodes.
        lpips: A file of LPIPS weights. Without one there is no LPIPS.
        factors: False skips factor accuracy, which takes most of the time in 3D.
    """
    check_has_targets(task)
    weights = None
    if lpips is not None:
        check_lpips_size(task.options["image_size"])
        weights = load_lpips(lpips)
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
        return ImaginationScores(int(rows.sum()), model, copy, held_out)

    is_held_out = _holds_test_bind(task, truth["target_factors"])
    return scores(np.ones_like(is_held_out), scores(is_held_out, None) if is_held_out.any() else None)


def compare(inside: ImaginationScores, outside: ImaginationScores) -> ImaginationReport:
    """The generalisation gap from scores in distribution to scores out of it."""

    def gap(near: Figures, far: Figures) -> Gap:
        return Gap(log_ratio(far.mse, near.mse), log_ratio(far.lpips, near.lpips))

    return ImaginationReport(inside, outside, gap(inside.model, outside.model), gap(inside.copy, outside.copy))


def evaluate_imagination(predict: Predictor, task: Task, **options: Any) -> ImaginationReport:
    """Score a model on the task's `test_id` and `test` splits, whichever split `task` itself is.

    The options are those of `score_imagination`, except `batches`.
    """
    check_has_targets(task)
    if options.get("batches") is not None:
        raise SvibjaxError(
            "batches are of one split, and this scores two; call score_imagination on each, and then compare."
        )
    return compare(
        *(score_imagination(predict, remake(task, task.mesh, split=split), **options) for split in ("test_id", "test"))
    )


def _cells(figures: Figures) -> dict[str, str]:
    cells = {"MSE, summed": estimate_text(figures.mse, 2)}
    if figures.lpips:
        cells["LPIPS"] = estimate_text(figures.lpips, 4)
    if accuracy := figures.factors:
        cells["Exact match, %"] = estimate_text(accuracy.exact_match, 1, 100)
        cells |= {f"  {name}": percent_text(share) for name, share in accuracy.by_factor.items()}
        cells["Changed factors, %"] = percent_text(accuracy.changed)
        cells |= {f"  changed {name}": percent_text(share) for name, share in accuracy.changed_by_factor.items()}
        cells["Unreadable, %"] = percent_text(accuracy.unreadable)
    return cells


def _section(title: str, model: dict[str, str], copy: dict[str, str]) -> list[list[str]]:
    return [[title, "model", "copying"], *([f"  {name}", cell, copy[name]] for name, cell in model.items()), []]


def _sections(title: str, scores: ImaginationScores) -> list[list[str]]:
    rows = _section(f"{title} (n = {scores.count:,})", _cells(scores.model), _cells(scores.copy))
    return rows + (_sections("Of those, held-out binds in the target", scores.held_out) if scores.held_out else [])


def format_imagination(result: ImaginationReport | ImaginationScores) -> str:
    """A table, with copying beside the model, and standard errors after ±."""
    if isinstance(result, ImaginationScores):
        return aligned(_sections("All episodes", result))
    names = {"MSE": "mse", **({"LPIPS": "lpips"} if result.in_distribution.model.lpips else {})}
    model, copy = (
        {title: estimate_text(getattr(gap, name), 3) for title, name in names.items()}
        for gap in (result.gap, result.copy_gap)
    )
    return aligned(
        _sections("In distribution", result.in_distribution)
        + _sections("Out of distribution", result.out_of_distribution)
        + _section("Gap, ln(out / in)", model, copy)
    )
