"""Format any result of `baselines.evaluate` with the table that suits its type."""

from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.metrics.dynamics_scores import DynamicsReport, DynamicsScores
from svibjax.evaluation.metrics.image_scores import ImageScores, RolloutScores
from svibjax.evaluation.metrics.segmentation import ReconstructionScores
from svibjax.evaluation.metrics.video_scores import ClipReport, ClipScores
from svibjax.evaluation.reports.dynamics_report import format_dynamics
from svibjax.evaluation.reports.image_table import format_imagination, format_reconstruction, format_rollout
from svibjax.evaluation.reports.score_table import format_scores
from svibjax.evaluation.reports.video_report import format_video

Result = Report | ImageScores | ReconstructionScores | DynamicsReport | DynamicsScores | ClipScores | ClipReport


def format_result(result: Result) -> str:
    if isinstance(result, Report):
        return format_scores(result)
    if isinstance(result, DynamicsReport | DynamicsScores):
        return format_dynamics(result)
    if isinstance(result, ClipScores | ClipReport):
        return format_video(result)
    if isinstance(result, ReconstructionScores):
        return format_reconstruction(result)
    return format_rollout(result) if isinstance(result, RolloutScores) else format_imagination(result)
