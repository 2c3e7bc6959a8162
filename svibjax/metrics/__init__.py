"""Scores for your own models, and audits of tasks.

The public surface is the names below, some of which live with their family. Other modules may change.
"""

from svibjax.core.lazy import lazy_names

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
    "format_rollout",
    "format_scores",
    "mbo",
    "reward",
    "score",
    "score_dynamics",
    "score_imagination",
    "score_planning",
    "score_relations",
    "score_rollout",
    "ssim",
]
__getattr__, __dir__ = lazy_names(__name__, __file__)
