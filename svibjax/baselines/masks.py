"""Score the masks with which a model segments its source images."""

from collections.abc import Callable

import jax
import numpy as np

from svibjax.baselines.loaders import TaskLoader
from svibjax.baselines.models import Baseline
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.hosts import whole
from svibjax.evaluation.metrics.segmentation import Segmentation, ari, as_labels, fg_ari, mbo
from svibjax.evaluation.problem import TRUE_MASKS, Rows, Trial
from svibjax.tasks.task import remake


def score_masks(segment: Callable[[Rows], Tensor], baseline: Baseline, trial: Trial) -> dict[str, Segmentation]:
    """Score `segment`, a function from a batch's inputs to its masks, on each split that the trial scores."""

    def score(split: str) -> Segmentation:
        loader = TaskLoader(baseline._replace(annotations=(TRUE_MASKS,)), remake(trial.task, split=split))
        generate, count, parts = jax.jit(loader.inputs), trial.count or loader.count, []
        for start in range(0, count, trial.batch_size):
            indices = np.arange(start, start + trial.batch_size)
            rows = generate(loader.load(np.minimum(indices, count - 1)), loader.shared)
            truth, is_scored = whole(rows[TRUE_MASKS]), whole(rows["valid"]) & (indices < count)
            labels = as_labels(whole(segment(rows)), truth.shape)
            parts.append([metric(truth[is_scored], labels[is_scored]) for metric in (fg_ari, ari, mbo)])
        return Segmentation(*map(Estimate.of, np.concatenate(parts, axis=1)))

    return {split: score(split) for split in ([trial.split] if trial.split else baseline.problem.scored_splits)}
