"""The errors of predicted positions at each step, and the comparisons of a model with the floors and between splits.

B counts episodes, H predicted steps, and O object slots. docs/world-models.md defines the metrics.
"""

from collections.abc import Sequence

import numpy as np

from svibjax.evaluation.metrics.dynamics_scores import Curves
from svibjax.evaluation.metrics.estimates import Estimate, log_ratio
from svibjax.evaluation.metrics.horizons import Table, mean_of

# The position error of an object that is faded, missing or doubled, in table widths. Two random places are 0.52 apart
# on average, so even a guess costs less than giving an object up.
LOST_ERROR = 1.0
# The metrics that have a gap, each with its best value. A metric's *error* is its distance from that value.
_BEST = {"position_error": 0, "untouched_position_error": 0, "fg_ari": 1, "mbo": 1, "mse": 0, "lpips": 0}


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


def wins(model: Table, floors: Sequence[Table]) -> dict[str, bool]:
    """For each metric that has a gap, whether the model's error at the last step is below that of every floor.

    The errors are paired by episode, and the whole 95% interval of the mean difference must favour the model.
    """

    def beats(floor: Table, name: str) -> bool:
        gain = mean_of(np.abs(floor[name][:, -1] - _BEST[name]) - np.abs(model[name][:, -1] - _BEST[name]))
        return bool(gain and gain.interval and gain.interval[0] > 0)

    return {name: all(beats(floor, name) for floor in floors) for name in _BEST if name in model}


def gaps(inside: Curves, outside: Curves) -> dict[str, Estimate | None]:
    """For each metric that has a gap, ln(error out of distribution / error in distribution) at the last step."""

    def error(curves: Curves, name: str) -> Estimate | None:
        last = curves[name][-1]
        return last and Estimate(abs(last.mean - _BEST[name]), last.standard_error)

    return {name: log_ratio(error(outside, name), error(inside, name)) for name in _BEST if name in inside}
