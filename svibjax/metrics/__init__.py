"""Scores for your own models, and audits of tasks.

The public surface is the names below. Other modules may change.
"""

from svibjax.episode_folder import episode_batches
from svibjax.metrics.audits.auditing import audit
from svibjax.metrics.imagination import compare, evaluate_imagination, format_imagination, score_imagination
from svibjax.metrics.relations import score_relations
from svibjax.metrics.rollouts import format_rollout, score_rollout
from svibjax.metrics.table import format_scores

__all__ = [
    "audit",
    "compare",
    "episode_batches",
    "evaluate_imagination",
    "format_imagination",
    "format_rollout",
    "format_scores",
    "score_imagination",
    "score_relations",
    "score_rollout",
]
