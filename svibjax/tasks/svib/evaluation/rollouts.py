"""Measure how the error grows with the number of steps, for a model that is fed its own predictions."""

from collections.abc import Iterable

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, warning_once
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.image_scores import RolloutScores
from svibjax.evaluation.metrics.predicted_images import as_unit_floats
from svibjax.tasks.svib.evaluation.predictors import (
    Predictor,
    batches_to_score,
    inputs_of,
    predicted,
    squared_errors,
    what_to_score,
)
from svibjax.tasks.svib.records import ROLLOUT, Episodes
from svibjax.tasks.task import Task


def _placed_like(field: Tensor, values: np.ndarray) -> Tensor:
    """Put `values` on the same devices as `field`, so that a jitted model is compiled only once."""
    if not isinstance(field, jax.Array):
        return values
    return jax.make_array_from_callback(values.shape, field.sharding, lambda part: values[part])


def _errors(predict: Predictor, oracle: bool, batch: Episodes, fields: Episodes) -> np.ndarray:
    """Roll the model out on one batch, and return the errors [episodes, 2, steps] of the model and of copying."""
    if ROLLOUT not in fields:
        raise SvibjaxError("These episodes are no rollouts; make the task with steps=T, for T steps ahead.")
    # The source's mask and depth are dropped: updated, they would reveal the true frame, and otherwise they go stale.
    fixed = Episodes({name: field for name, field in batch.items() if not name.startswith("source")})
    images = first = as_unit_floats(fields.source)
    errors = []
    for step in range(fields.frames.shape[1] - 1):
        state = {"source": np.round(255 * images).astype(np.uint8), "source_factors": fields.factors[:, step]}
        if "frame_positions" in fields:
            state["positions"] = fields.frame_positions[:, step]
        now = fixed.replace(**{name: _placed_like(batch[name], values) for name, values in state.items()})
        inputs = inputs_of(now, oracle)
        images, truth = predicted(predict, inputs, fields.present), as_unit_floats(fields.frames[:, step + 1])
        errors.append([squared_errors(images, truth), squared_errors(first, truth)])
    return np.transpose(errors)[fields.present]


@warning_once()
def score_rollout(
    predict: Predictor,
    task: Task,
    *,
    split: str | None = None,
    batches: Iterable[Episodes] | None = None,
    count: int | None = None,
    batch_size: int = 64,
    oracle: bool = False,
    name: str | None = None,
) -> RolloutScores:
    """Score a one-step model over several steps, by feeding it each prediction as the next `source`.

    Predictions are rounded to 8 bits before they are fed back.

    Args:
        predict: A function from a batch with `source` images to predicted targets, as for `score_imagination`.
        task: An SVIB task that was made with the option `steps`.
        split: The split to score. By default it is the task's own split, except that "test" replaces "train".
        batches: Rendered episodes of the task with all their steps, to score in place of episodes that the task
            samples.
        count: Score only the first `count` episodes.
        batch_size: The batch size in which the task samples episodes. It does not apply to `batches`.
        oracle: Whether the model is also given the true `source_factors` and geometry at each step. Its errors then do
            not accumulate. The report says so.
        name: The model's name in the report; by default, the name of its function or class.

    Returns:
        Scores whose lists `model` and `copy` hold the summed squared error at each step ahead, and whose `provenance`
            says what was scored. The copy baseline repeats the first frame.

    Raises:
        SvibjaxError: If the episodes were made without the option `steps`.

    Examples:
        >>> import svibjax
        >>> from svibjax.metrics import score_rollout
        >>> task = svibjax.make("svib/dsprites/S-A", steps=3, image_size=32)
        >>> scores = score_rollout(lambda batch: batch.source, task, count=8, batch_size=8)
        >>> len(scores.model), scores.model == scores.copy
        (3, True)
    """
    task, batches, provenance = what_to_score(task, batches, split, name or predict, oracle)
    scored = batches_to_score(task, batches, count, batch_size)
    errors = np.concatenate([_errors(predict, oracle, *both) for both in scored])
    model, copy = ([Estimate.of(step) for step in errors[:, side].T] for side in (0, 1))
    return RolloutScores(len(errors), model, copy, provenance=provenance)
