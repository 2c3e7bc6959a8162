"""Present a world model's scores as text tables and as plots."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from svibjax.core.types import PathLike
from svibjax.evaluation.metrics.dynamics_scores import (
    Curves,
    DynamicsReport,
    DynamicsScores,
    PlanningReport,
    PlanningScores,
    Success,
)
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.video_scores import HorizonScores
from svibjax.evaluation.reports.tables import aligned, estimate_text, percent_text, printable, with_header
from svibjax.files.figures import check_figure_path, drawing
from svibjax.files.stores import as_path

_SIGNATURE = "svibjax dynamics plot"
_TITLE_WIDTH, _LABEL_WIDTH = 90, 28  # characters
_PREDICTORS = {"model": "#1f5fa8", "last_frame": "#777777", "mean_properties": "#d1495b", "simulator": "#2a9d5c"}
_COLORS = _PREDICTORS | {"ballistic": "#d1495b"}
_PLANNERS = {"model": "#1f5fa8", "random": "#777777", "simulator": "#2a9d5c"}
# Each metric's label, and the number of decimals that it is shown with.
STEP_METRICS = {
    "position_error": ("Position error", 4),
    "image_position_error": ("Position error in image widths", 4),
    "untouched_position_error": ("Position error, first touched after the context", 4),
    "lost_objects": ("Share of objects faded, missing or doubled", 4),
    "fg_ari": ("FG-ARI", 3),
    "mbo": ("mBO", 3),
    "mse": ("MSE", 5),
    "psnr": ("PSNR, dB", 2),
    "ssim": ("SSIM", 3),
    "lpips": ("LPIPS", 4),
}
_FLAGGED = "* The model does not beat both floors in distribution, so this gap says nothing about the rule."


Result = DynamicsReport | DynamicsScores | HorizonScores | PlanningReport | PlanningScores


def _splits(result: Result) -> dict[str, Any]:
    """The scores of each split in a result, by the split's title."""
    if isinstance(result, DynamicsReport | PlanningReport):
        outside = "Out of distribution" + ": held-out goals" * isinstance(result, PlanningReport)
        return {"In distribution": result.in_distribution, outside: result.out_of_distribution}
    return {"All clips" if isinstance(result, HorizonScores) else "All episodes": result}


def _title(result: Result, legend: str) -> str:
    return f"{textwrap.fill(printable(str(result.provenance)), _TITLE_WIDTH)}\n{legend}"


def _predictors(scores: DynamicsScores | HorizonScores) -> dict[str, Curves]:
    """The curves of the model and of the methods that it is compared with, by name."""
    if isinstance(scores, HorizonScores):
        return {"model": scores.model} | scores.floors
    return {name: getattr(scores, name) for name in _PREDICTORS}


def prediction_rows(title: str, scores: DynamicsScores | HorizonScores) -> list[list[str]]:
    """One split's rows of the table: each metric at steps 1, 4, 8, 16, 64 and 256, and at the last step."""
    rows = [[f"{title} (n = {scores.count:,})", *(name.replace("_", " ") for name in _predictors(scores))]]
    for metric, curve in scores.model.items():
        label, digits = STEP_METRICS[metric]
        rows.append([f"  {label}"])
        for step in sorted({len(curve), *(step for step in (1, 4, 8, 16, 64, 256) if step < len(curve))}):
            figures = (curves[metric][step - 1] for curves in _predictors(scores).values())
            rows.append([f"    step {step}", *(estimate_text(figure, digits) for figure in figures)])
    return [*rows, []]


def format_dynamics(result: DynamicsReport | DynamicsScores) -> str:
    """Format the result of `score_dynamics` as a text table.

    Args:
        result: The scores of one split, or the report on both.

    Returns:
        A table of each metric at a few steps ahead, with standard errors after ±. Its columns are the model, two
            baselines that it should beat (repeating the last frame, and the simulator with mean properties), and the
            true simulator. A report on both splits ends with the gaps between them. A star flags the gap of a metric in
            which the model does not beat both baselines in distribution.

    Examples:
        >>> import svibjax
        >>> from svibjax import metrics
        >>> def freeze(past, actions):
        ...     return past.positions[:, -1:].repeat(actions.shape[1], axis=1)
        >>> task = svibjax.make("dynamics/dsprites/S-A", steps=8)
        >>> scores = metrics.score_dynamics(
        ...     freeze, task, split="test", horizon=4, count=8, batch_size=8, pixels=False, oracle=True
        ... )
        >>> print(metrics.format_dynamics(scores))
        freeze (oracle: given true state) on dynamics/dsprites/S-A, ...
        All episodes (n = 8)   model   last frame   mean properties   simulator
          Position error
            step 1 ...
            step 4 ...
    """
    rows = [row for title, scores in _splits(result).items() for row in prediction_rows(title, scores)]
    if not isinstance(result, DynamicsReport):
        return with_header(result.provenance, aligned(rows))
    flags = {metric: " *" * (not result.in_distribution.beats_floors.get(metric)) for metric in result.gap}
    rows.append([f"Gap at step {result.horizon}, ln(out / in)"])
    rows += [
        [f"  {STEP_METRICS[metric][0]}{flags[metric]}", estimate_text(gap, 3)] for metric, gap in result.gap.items()
    ]
    return with_header(result.provenance, aligned(rows) + f"\n\n{_FLAGGED}" * any(flags.values()))


def _goals_reached(report: PlanningReport | PlanningScores) -> str:
    return f"Goals reached in {report.steps} steps" if isinstance(report, PlanningReport) else "Goals reached"


def _success_text(success: Success) -> str:
    return "{} ({} to {})".format(*map(percent_text, (success.rate, *success.interval)))


def format_planning(report: PlanningReport | PlanningScores) -> str:
    """Format the result of `score_planning` as a text table.

    Args:
        report: The scores of one split, or the report on both.

    Returns:
        A table of the share of goals reached, with its 95% interval in brackets, and of the distance left to the goal,
            in table widths. Its columns are the model, random actions, and the same planner in the true simulator.

    Examples:
        >>> import svibjax
        >>> from svibjax import metrics
        >>> def freeze(past, actions):
        ...     return past.positions[:, -1:].repeat(actions.shape[1], axis=1)
        >>> task = svibjax.make("dynamics/dsprites/S-A")
        >>> planner = {"steps": 4, "horizon": 4, "candidates": 2, "iterations": 1}
        >>> scores = metrics.score_planning(freeze, task, split="test", count=4, pixels=False, oracle=True, **planner)
        >>> print(metrics.format_planning(scores))
        freeze (oracle: given true state) on dynamics/dsprites/S-A, ...
        All episodes (n = 4)   model   random   simulator
          Goals reached, % ...
          Distance left ...
    """
    rows = []
    for title, scores in _splits(report).items():
        each = [getattr(scores, name) for name in _PLANNERS]
        rows.append([f"{title} (n = {scores.count:,})", *_PLANNERS])
        rows.append([f"  {_goals_reached(report)}, %", *map(_success_text, each)])
        rows += [["  Distance left", *(estimate_text(success.distance, 3) for success in each)], []]
    return with_header(report.provenance, aligned(rows))


def plot_path(plot: PathLike | None) -> Path | None:
    """Convert the argument `plot` to a path, and refuse a file that is not an earlier plot.

    Call this before scoring, so that a wrong path wastes no work.
    """
    if plot is None:
        return None
    check_figure_path(path := as_path(plot), _SIGNATURE, "plot")
    return path


def _band(curve: list[Estimate | None]) -> np.ndarray:
    """[3, steps]: the mean, and the low and high ends of its interval. A step without an estimate is NaN."""
    return np.array([(each.mean, *(each.interval or [each.mean] * 2)) if each else [np.nan] * 3 for each in curve]).T


def write_dynamics_plot(path: Path, result: DynamicsReport | DynamicsScores | HorizonScores) -> None:
    """Plot each metric against the steps ahead, with a column for each split. MSE is left out, as PSNR shows it."""
    splits = _splits(result)
    metrics = [name for name in next(iter(splits.values())).model if name != "mse"]
    after = f"After {result.context} frames. " if isinstance(result, DynamicsReport | HorizonScores) else ""
    with drawing(path, (8, 0.9 + 2.2 * len(metrics)), _SIGNATURE) as figure:
        figure.suptitle(_title(result, f"{after}Bands: 95% intervals."), fontsize=10)
        figure.supxlabel("Steps ahead", fontsize=9)
        grid = figure.subplots(len(metrics), len(splits), sharey="row", squeeze=False)
        for metric, row in zip(metrics, grid, strict=True):
            row[0].set_ylabel(textwrap.fill(STEP_METRICS[metric][0], _LABEL_WIDTH))
            for axes, (title, scores) in zip(row, splits.items(), strict=True):
                axes.set_title(title, fontsize=9)
                for name, curves in _predictors(scores).items():
                    (mean, low, high), color = _band(curves[metric]), _COLORS[name]
                    steps = range(1, len(mean) + 1)
                    axes.plot(steps, mean, ".-", color=color, label=name.replace("_", " "))
                    axes.fill_between(steps, low, high, color=color, alpha=0.2, linewidth=0)
        figure.axes[0].legend()


def write_planning_plot(path: Path, result: PlanningReport | PlanningScores) -> None:
    """Plot the share of goals that each planner reached as bars, with a panel for each split."""
    splits = _splits(result)
    with drawing(path, (8, 3.3), _SIGNATURE) as figure:
        figure.suptitle(_title(result, f"{_goals_reached(result)}. Lines: 95% intervals."), fontsize=10)
        row = figure.subplots(1, len(splits), sharey=True, squeeze=False)[0]
        for axes, (title, scores) in zip(row, splits.items(), strict=True):
            axes.set(title=title, ylim=(0, 102), ylabel="%")
            for name, color in _PLANNERS.items():
                success = getattr(scores, name)
                axes.bar(name, 100 * success.rate, color=color)
                axes.vlines(name, *(100 * end for end in success.interval), color="black")
