"""What the scorers of predictions share: the errors at each step ahead, and their means over episodes or clips.

B counts episodes, H predicted steps, and O object slots.
"""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.dynamics_scores import Curves
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.lpips import Weights, lpips_distance
from svibjax.evaluation.metrics.predicted_images import as_unit_floats
from svibjax.evaluation.metrics.segmentation import fg_ari, mbo
from svibjax.evaluation.metrics.similarity import WINDOW, traced_ssim

_ORDER = (
    *("position_error", "image_position_error", "untouched_position_error", "lost_objects"),
    *("fg_ari", "mbo", "mse", "ssim", "lpips"),
)
_FAR = 1e3  # predicted positions are clipped to this size, NaN included, before they are matched to objects

Table = dict[str, np.ndarray]
"""An array [episodes, steps] for each metric, with a row of NaN for an episode that lacks the metric."""


def cheapest_rows(costs: np.ndarray, present: Tensor) -> np.ndarray:
    """Give each object that is `present` [B, O] one of R rows, at the least sum of `costs` [B, O, R]. Others get 0."""
    rows = np.zeros(present.shape, int)
    for assigned, own, is_there in zip(rows, costs, present, strict=True):
        assigned[is_there] = linear_sum_assignment(own[is_there])[1]
    return rows


def matched(positions: np.ndarray, near: Tensor, present: Tensor) -> np.ndarray:
    """From rows of positions [B, H, R, 2], pick for each object [B, H, O, 2] the one that starts `near` [B, O, 2]."""
    firsts = np.nan_to_num(positions[:, 0, :, :2], nan=_FAR).clip(-_FAR, _FAR)
    rows = cheapest_rows(np.square(near[:, :, None] - firsts[:, None]).sum(axis=-1), present)
    return np.take_along_axis(positions, rows[:, None, :, None], axis=2)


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


def mean_of(values: np.ndarray) -> Estimate | None:
    """The mean over the episodes that have a value, or None if none has."""
    values = values[~np.isnan(values)]
    return Estimate.of(values) if len(values) else None


def curves_of(table: Table) -> Curves:
    """Average each metric over the episodes that have it, step by step."""
    curves: Curves = {}
    for name in filter(table.__contains__, _ORDER):
        curves[name] = list(map(mean_of, table[name].T))
        if name == "mse":
            curves["psnr"] = list(map(_psnr, curves[name]))
    return curves
