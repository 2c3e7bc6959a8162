"""The errors of predicted positions, masks and frames at each step, and their summaries over episodes.

B counts episodes, H predicted steps, and O object slots. docs/world-models.md defines the metrics.
"""

import math
from collections.abc import Sequence

import numpy as np

from svibjax.evaluation.metrics.dynamics_scores import Curves
from svibjax.evaluation.metrics.estimates import Estimate, log_ratio
from svibjax.evaluation.metrics.lpips import Weights, lpips_distance
from svibjax.evaluation.metrics.predicted_images import as_unit_floats
from svibjax.evaluation.metrics.segmentation import fg_ari, mbo
from svibjax.evaluation.metrics.similarity import WINDOW, traced_ssim

# The position error of an object that is faded, missing or doubled, in table widths. Two random places are 0.52 apart
# on average, so even a guess costs less than giving an object up.
LOST_ERROR = 1.0
_ORDER = ("position_error", "untouched_position_error", "lost_objects", "fg_ari", "mbo", "mse", "ssim", "lpips")
# The metrics that have a gap, each with its best value. A metric's *error* is its distance from that value.
_BEST = {"position_error": 0, "untouched_position_error": 0, "fg_ari": 1, "mbo": 1, "mse": 0, "lpips": 0}

Table = dict[str, np.ndarray]
"""An array [episodes, steps] for each metric, with a row of NaN for an episode that lacks the metric."""


def of_positions(
    guess: np.ndarray, is_lost: np.ndarray | None, truth: np.ndarray, present: np.ndarray, is_untouched: np.ndarray
) -> Table:
    """The mean errors of positions [B, H, O, 2], over the objects that `present` and `is_untouched` [B, O] mark.

    `is_lost` [B, H, O] is given for positions that were read from frames.
    """

    def mean(values: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (values * is_chosen[:, None]).sum(axis=-1) / is_chosen.sum(axis=-1)[:, None]

    distances, table = np.linalg.norm(guess.astype(np.float64) - truth, axis=-1), {}
    if is_lost is not None:
        distances, table = np.where(is_lost, LOST_ERROR, distances), {"lost_objects": mean(is_lost, present)}
    return table | {
        "position_error": mean(distances, present),
        "untouched_position_error": mean(distances, is_untouched),
    }


def of_masks(guess: np.ndarray, truth: np.ndarray) -> Table:
    """The FG-ARI and mBO of masks [B, H, height, width], frame by frame."""
    frames = [masks.reshape(-1, *masks.shape[2:]) for masks in (truth, guess)]
    return {"fg_ari": fg_ari(*frames).reshape(truth.shape[:2]), "mbo": mbo(*frames).reshape(truth.shape[:2])}


def of_frames(guess: np.ndarray, truth: np.ndarray, weights: Weights | None) -> Table:
    """The MSE, SSIM and LPIPS of frames [B, H, height, width, 3].

    SSIM is left out if a side of the images is shorter than `WINDOW` pixels, and LPIPS if `weights` is None.
    """

    def of_clip(clip: np.ndarray, true: np.ndarray) -> Table:
        clip, true = as_unit_floats(clip), as_unit_floats(true)
        row = {"mse": np.square(clip - true).mean(axis=(1, 2, 3), dtype=np.float64)}
        if min(true.shape[1:3]) >= WINDOW:
            row["ssim"] = np.asarray(traced_ssim(clip, true))
        return row if weights is None else row | {"lpips": np.asarray(lpips_distance(weights, clip, true))}

    rows = list(map(of_clip, guess, truth))  # one clip's floats at a time stay in the processor's cache
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _psnr(mse: Estimate | None) -> Estimate | None:
    """The PSNR of the mean squared error. A mean of each frame's PSNR would be infinite if one frame were exact."""
    if mse is None or mse.mean == 0:
        return None
    error = None if mse.standard_error is None else 10 / math.log(10) * mse.standard_error / mse.mean
    return Estimate(-10 * math.log10(mse.mean), error)


def _mean(values: np.ndarray) -> Estimate | None:
    """The mean over the episodes that have a value, or None if none has."""
    values = values[~np.isnan(values)]
    return Estimate.of(values) if len(values) else None


def curves_of(table: Table) -> Curves:
    """Average each metric over the episodes that have it, step by step."""
    curves: Curves = {}
    for name in filter(table.__contains__, _ORDER):
        curves[name] = list(map(_mean, table[name].T))
        if name == "mse":
            curves["psnr"] = list(map(_psnr, curves[name]))
    return curves


def wins(model: Table, floors: Sequence[Table]) -> dict[str, bool]:
    """For each metric that has a gap, whether the model's error at the last step is below that of every floor.

    The errors are paired by episode, and the whole 95% interval of the mean difference must favour the model.
    """

    def beats(floor: Table, name: str) -> bool:
        gain = _mean(np.abs(floor[name][:, -1] - _BEST[name]) - np.abs(model[name][:, -1] - _BEST[name]))
        return bool(gain and gain.interval and gain.interval[0] > 0)

    return {name: all(beats(floor, name) for floor in floors) for name in _BEST if name in model}


def gaps(inside: Curves, outside: Curves) -> dict[str, Estimate | None]:
    """For each metric that has a gap, ln(error out of distribution / error in distribution) at the last step."""

    def error(curves: Curves, name: str) -> Estimate | None:
        last = curves[name][-1]
        return last and Estimate(abs(last.mean - _BEST[name]), last.standard_error)

    return {name: log_ratio(error(outside, name), error(inside, name)) for name in _BEST if name in inside}
