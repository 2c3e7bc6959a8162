"""Scores for your own models, and audits of tasks."""

from svibjax.auditing.report import format_audit
from svibjax.auditing.run import audit
from svibjax.evaluation.metrics.image_scores import compare
from svibjax.evaluation.metrics.point_tracking import tapvid
from svibjax.evaluation.metrics.segmentation import ari, fg_ari, mbo
from svibjax.evaluation.metrics.similarity import ssim
from svibjax.evaluation.reports.dynamics_report import format_dynamics, format_planning
from svibjax.evaluation.reports.image_table import format_imagination, format_rollout
from svibjax.evaluation.reports.score_table import format_scores
from svibjax.evaluation.reports.video_report import format_video
from svibjax.evaluation.score import score
from svibjax.evaluation.vlm.rewards import format_reward, pair_reward, reward
from svibjax.tasks.dynamics.evaluation.planning import score_planning
from svibjax.tasks.dynamics.evaluation.prediction import score_dynamics
from svibjax.tasks.movi.evaluation.prediction import score_prediction
from svibjax.tasks.movi.evaluation.segmentation import score_segmentation
from svibjax.tasks.movi.evaluation.tracking import score_tracking
from svibjax.tasks.movi.violations.surprise import score_surprise
from svibjax.tasks.stupd.evaluation.relations import score_relations
from svibjax.tasks.svib.evaluation.imagination import evaluate_imagination, score_imagination
from svibjax.tasks.svib.evaluation.rollouts import score_rollout
from svibjax.tasks.svib.io.folders import episode_batches

__all__ = [
    "ari",
    "audit",
    "compare",
    "episode_batches",
    "evaluate_imagination",
    "fg_ari",
    "format_audit",
    "format_dynamics",
    "format_imagination",
    "format_planning",
    "format_reward",
    "format_rollout",
    "format_scores",
    "format_video",
    "mbo",
    "pair_reward",
    "reward",
    "score",
    "score_dynamics",
    "score_imagination",
    "score_planning",
    "score_prediction",
    "score_relations",
    "score_rollout",
    "score_segmentation",
    "score_surprise",
    "score_tracking",
    "ssim",
    "tapvid",
]
