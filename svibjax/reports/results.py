"""Any kind of scores as plain text."""

from svibjax.metrics.accuracy import Report
from svibjax.metrics.dynamics_scores import DynamicsReport, DynamicsScores
from svibjax.metrics.image_scores import ImageScores, RolloutScores
from svibjax.reports.dynamics_report import format_dynamics
from svibjax.reports.image_table import format_imagination, format_rollout
from svibjax.reports.score_table import format_scores

Result = Report | ImageScores | DynamicsReport | DynamicsScores


def format_result(result: Result) -> str:
    if isinstance(result, Report):
        return format_scores(result)
    if isinstance(result, DynamicsReport | DynamicsScores):
        return format_dynamics(result)
    return format_rollout(result) if isinstance(result, RolloutScores) else format_imagination(result)
