"""Select the few figures of a cell's scores that go in a table, beside those of baselines that need no model."""

from collections.abc import Mapping
from typing import NamedTuple

from svibjax.evaluation.metrics.accuracy import Report, wilson_interval
from svibjax.evaluation.metrics.dynamics_scores import DynamicsReport, DynamicsScores
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.image_scores import ImaginationReport, ImaginationScores
from svibjax.evaluation.metrics.segmentation import ReconstructionScores, Segmentation
from svibjax.evaluation.metrics.video_scores import ClipReport, ClipScores
from svibjax.evaluation.reports.results import Result
from svibjax.evaluation.reports.video_report import CLIP_METRICS

_DYNAMICS_METRICS = {"position_error": "Position error", "psnr": "PSNR, dB", "lpips": "LPIPS"}
INSIDE, OUTSIDE = "in distribution", "held out"


class Figure(NamedTuple):
    """One number in a table of results.

    Attributes:
        name: The metric, such as "MSE" or "Accuracy, %".
        split: "in distribution", "held out", or "" if the metric is not given by split.
        value: The model's score.
        interval: Its 95% confidence interval, if there is one.
        baselines: The score of each way to answer that needs no model, by name.
    """

    name: str
    split: str
    value: float
    interval: tuple[float, float] | None
    baselines: dict[str, float]


def _from_estimate(name: str, split: str, model: Estimate | None, **baselines: Estimate | None) -> list[Figure]:
    """A list of one figure, or an empty list if the model has no such estimate."""
    floors = {label.replace("_", " "): each.mean for label, each in baselines.items() if each}
    return [Figure(name, split, model.mean, model.interval, floors)] if model else []


def _percent(name: str, split: str, share: float, interval: tuple[float, float], baselines: dict[str, float]) -> Figure:
    floors = {label: 100 * each for label, each in baselines.items()}
    return Figure(f"{name}, %", split, 100 * share, (100 * interval[0], 100 * interval[1]), floors)


def changed_factors(share: float | None, copying: float | None, split: str) -> list[Figure]:
    """The accuracy on the values that the rule changed, or an empty list if it changed none."""
    if share is None or copying is None:
        return []
    return [Figure("Changed factors, %", split, 100 * share, None, {"copying": 100 * copying})]


def _imagination(scores: ImaginationScores, split: str) -> list[Figure]:
    model, copy = scores.model, scores.copy
    figures = _from_estimate("MSE", split, model.mse, copying=copy.mse) + _from_estimate(
        "LPIPS", split, model.lpips, copying=copy.lpips
    )
    if model.factors and copy.factors:
        share = model.factors.exact_match.mean
        interval = wilson_interval(round(share * scores.count), scores.count)
        figures.append(_percent("Exact match", split, share, interval, {"copying": copy.factors.exact_match.mean}))
        figures += changed_factors(model.factors.changed, copy.factors.changed, split)
    return figures


def _dynamics(scores: DynamicsScores, split: str) -> list[Figure]:
    """A world model's figures at the last predicted step."""
    floors = {"last_frame": scores.last_frame, "mean_properties": scores.mean_properties}
    return [
        figure
        for key, name in _DYNAMICS_METRICS.items()
        if key in scores.model
        for figure in _from_estimate(
            name,
            split,
            scores.model[key][-1],
            **{label: curves[key][-1] for label, curves in floors.items() if key in curves},
        )
    ]


def _masks(scores: Segmentation, split: str) -> list[Figure]:
    return _from_estimate("FG-ARI", split, scores.fg_ari) + _from_estimate("mBO", split, scores.mbo)


def _clips(scores: ClipScores, split: str) -> list[Figure]:
    return [
        figure
        for metric, (name, _) in CLIP_METRICS.items()
        for figure in _from_estimate(
            name, split, scores.model.get(metric), **{label: each.get(metric) for label, each in scores.floors.items()}
        )
    ]


def figures_of(scores: Result, masks: Mapping[str, Segmentation]) -> list[Figure]:
    """Select the figures for a table from a report on a suite's task, and from the scores of any masks by split."""
    if isinstance(scores, ReconstructionScores):
        return (_masks(masks["test"], "") if masks else []) + _from_estimate("MSE", "", scores.mse)
    return _of_report(scores) + (_masks(masks["test_id"], INSIDE) + _masks(masks["test"], OUTSIDE) if masks else [])


def _of_report(scores: Result) -> list[Figure]:
    if isinstance(scores, ImaginationReport):
        figures = _imagination(scores.in_distribution, INSIDE) + _imagination(scores.out_of_distribution, OUTSIDE)
        # The gap is shown only if the model beats copying, since a model that learned nothing has a small gap too.
        return figures + _from_estimate(
            "Gap", "", scores.gap.mse if scores.beats_copying else None, copying=scores.copy_gap.mse
        )
    if isinstance(scores, DynamicsReport):
        figures = _dynamics(scores.in_distribution, INSIDE) + _dynamics(scores.out_of_distribution, OUTSIDE)
        has_skill = scores.in_distribution.beats_floors.get("position_error")
        return figures + _from_estimate("Gap", "", scores.gap["position_error"] if has_skill else None)
    if isinstance(scores, ClipReport):
        return _clips(scores.in_distribution, INSIDE) + _clips(scores.out_of_distribution, OUTSIDE)
    if isinstance(scores, ClipScores):
        return _clips(scores, "")
    assert isinstance(scores, Report)
    floors = {"chance": scores.overall.chance} | {name: score.accuracy for name, score in scores.baselines.items()}
    return [_percent("Accuracy", "", scores.overall.accuracy, scores.overall.interval, floors)]
