"""Present a model's scores on videos as text tables."""

from svibjax.evaluation.metrics.video_scores import ClipReport, ClipScores, HorizonScores
from svibjax.evaluation.reports.dynamics_report import STEP_METRICS, prediction_rows
from svibjax.evaluation.reports.tables import aligned, estimate_text, with_header

# Each metric's label, and the number of decimals that it is shown with.
CLIP_METRICS = {
    "fg_ari": ("FG-ARI", 3),
    "mbo": ("mBO", 3),
    "average_jaccard": ("Average Jaccard", 3),
    "average_within": ("Points within 1 to 16 px", 3),
    "occlusion_accuracy": ("Occlusion accuracy", 3),
    "moving_jaccard": ("Average Jaccard of moving points", 3),
    **{f"last_{name}": (f"{label} at the last step", digits) for name, (label, digits) in STEP_METRICS.items()},
}


def _clip_rows(title: str, scores: ClipScores) -> list[list[str]]:
    columns = {"model": scores.model} | scores.floors
    rows = [[f"{title} (n = {scores.count:,})", *(name.replace("_", " ") for name in columns)]]
    for metric in filter(scores.model.__contains__, CLIP_METRICS):
        label, digits = CLIP_METRICS[metric]
        rows.append([f"  {label}", *(estimate_text(column.get(metric), digits) for column in columns.values())])
    return [*rows, []]


def format_video(result: ClipScores | ClipReport | HorizonScores) -> str:
    """Format the result of `score_segmentation`, `score_tracking` or `score_prediction` as a text table.

    Args:
        result: A model's scores on one split, or the report on both test splits that `baselines.evaluate` may give.

    Returns:
        A table with a row for each metric, and standard errors after ±. Its columns are the model, and the simple
            methods that it should beat.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax import metrics
        >>> def one_slot(clips):
        ...     return np.zeros(clips.frames.shape[:-1], int)
        >>> scores = metrics.score_segmentation(one_slot, svibjax.make("movi/a", image_size=32), count=8)
        >>> print(metrics.format_video(scores))
        one_slot on movi/a, version ..., split test, 32 × 32 px
        <BLANKLINE>
        All clips (n = 8)   model   best grid   hue
          FG-ARI   0.000 ± 0.000 ...
          mBO ...
    """
    if isinstance(result, HorizonScores):
        rows = prediction_rows(f"After {result.context} frames", result)
    elif isinstance(result, ClipReport):
        rows = _clip_rows("In distribution", result.in_distribution)
        rows += _clip_rows("Out of distribution", result.out_of_distribution)
    else:
        rows = _clip_rows("All clips", result)
    return with_header(result.provenance, aligned(rows))
