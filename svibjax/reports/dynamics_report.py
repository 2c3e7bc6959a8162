"""A world model's scores, as plain text and as plots."""

from pathlib import Path

import numpy as np

from svibjax.core.types import PathLike
from svibjax.formats.pictures import check_replaceable
from svibjax.formats.stores import as_path
from svibjax.metrics.dynamics_scores import DynamicsReport, DynamicsScores, PlanningReport, Success
from svibjax.metrics.estimates import Estimate
from svibjax.reports.figures import drawing
from svibjax.reports.tables import aligned, estimate_text, percent_text, printable

_SIGNATURE = "svibjax dynamics plot"
_SPLITS = {"in_distribution": "In distribution", "out_of_distribution": "Out of distribution"}
_PREDICTORS = {"model": "#1f5fa8", "last_frame": "#777777", "mean_properties": "#d1495b", "simulator": "#2a9d5c"}
_PLANNERS = {"model": "#1f5fa8", "random": "#777777", "simulator": "#2a9d5c"}
_METRICS = {
    "position_error": ("Position error", 4),
    "untouched_position_error": ("Position error, first touched after the context", 4),
    "mse": ("MSE", 5),
    "psnr": ("PSNR, dB", 2),
    "ssim": ("SSIM", 3),
    "lpips": ("LPIPS", 4),
}


def _prediction_rows(title: str, scores: DynamicsScores) -> list[list[str]]:
    rows = [[f"{title} (n = {scores.count:,})", *(name.replace("_", " ") for name in _PREDICTORS)]]
    for metric, curve in scores.model.items():
        label, digits = _METRICS[metric]
        rows.append([f"  {label}"])
        for step in sorted({len(curve), *(4**power for power in range(6) if 4**power < len(curve))}):
            figures = (getattr(scores, name)[metric][step - 1] for name in _PREDICTORS)
            rows.append([f"    step {step}", *(estimate_text(figure, digits) for figure in figures)])
    return [*rows, []]


def format_dynamics(result: DynamicsReport | DynamicsScores) -> str:
    """A table, with the floors and the ceiling beside the model, and standard errors after ±."""
    if isinstance(result, DynamicsScores):
        return aligned(_prediction_rows("All episodes", result))
    rows = [row for split, title in _SPLITS.items() for row in _prediction_rows(title, getattr(result, split))]
    gaps = [[f"  {_METRICS[metric][0]}", estimate_text(gap, 3)] for metric, gap in result.gap.items()]
    return aligned([*rows, [f"Gap at step {result.horizon}, ln(out / in)"], *gaps])


def _success_text(success: Success) -> str:
    return "{} ({} to {})".format(*map(percent_text, (success.rate, *success.interval)))


def format_planning(report: PlanningReport) -> str:
    """A table, with the floor and the ceiling beside the model, and 95% intervals in brackets."""
    rows = []
    for split, title in _SPLITS.items():
        scores = getattr(report, split)
        each = [getattr(scores, name) for name in _PLANNERS]
        rows.append([f"{title} (n = {scores.count:,})", *_PLANNERS])
        rows.append([f"  Goals reached in {report.steps} steps, %", *map(_success_text, each)])
        rows += [["  Distance left", *(estimate_text(success.distance, 3) for success in each)], []]
    return aligned(rows)


def plot_path(plot: PathLike | None) -> Path | None:
    """Checked before any work is done."""
    if plot is None:
        return None
    check_replaceable(path := as_path(plot), _SIGNATURE, "plot")
    return path


def _band(curve: list[Estimate | None]) -> np.ndarray:
    return np.array([(each.mean, *(each.interval or [each.mean] * 2)) if each else [np.nan] * 3 for each in curve]).T


def write_dynamics_plot(path: Path, report: DynamicsReport) -> None:
    metrics, steps = [name for name in report.in_distribution.model if name != "mse"], range(1, report.horizon + 1)
    with drawing(path, (8, 0.6 + 2.2 * len(metrics)), _SIGNATURE) as figure:
        figure.suptitle(f"{printable(report.task)}, after {report.context} frames. Bands: 95% intervals.")
        figure.supxlabel("Steps ahead", fontsize=9)
        for metric, row in zip(metrics, figure.subplots(len(metrics), 2, sharey="row", squeeze=False), strict=True):
            row[0].set_ylabel(_METRICS[metric][0].replace(", first", ",\nfirst"))
            for axes, (split, title) in zip(row, _SPLITS.items(), strict=True):
                axes.set_title(title, fontsize=9)
                for name, color in _PREDICTORS.items():
                    mean, low, high = _band(getattr(getattr(report, split), name)[metric])
                    axes.plot(steps, mean, ".-", color=color, label=name.replace("_", " "))
                    axes.fill_between(steps, low, high, color=color, alpha=0.2, linewidth=0)
        figure.axes[0].legend()


def write_planning_plot(path: Path, report: PlanningReport) -> None:
    with drawing(path, (7, 3), _SIGNATURE) as figure:
        figure.suptitle(f"{printable(report.task)}: goals reached in {report.steps} steps. Lines: 95% intervals.")
        for axes, (split, title) in zip(figure.subplots(1, 2, sharey=True), _SPLITS.items(), strict=True):
            axes.set(title=title, ylim=(0, 102), ylabel="%")
            for name, color in _PLANNERS.items():
                success = getattr(getattr(report, split), name)
                axes.bar(name, 100 * success.rate, color=color)
                axes.vlines(name, *(100 * end for end in success.interval), color="black")
