"""Score a world model's open-loop predictions at each step ahead. See docs/world-models.md.

Open-loop means that the model sees no true frame after the first few. B counts episodes, and O object slots.
"""

import dataclasses
import functools

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer, warning_once
from svibjax.core.stream import MAX_BATCH, MAX_POOL
from svibjax.core.types import PathLike
from svibjax.evaluation.metrics import horizons
from svibjax.evaluation.metrics.dynamics_scores import DynamicsReport, DynamicsScores
from svibjax.evaluation.metrics.hosts import joined
from svibjax.evaluation.metrics.lpips import Weights, lpips_for
from svibjax.evaluation.reports.dynamics_report import plot_path, write_dynamics_plot
from svibjax.tasks.dynamics.evaluation import errors
from svibjax.tasks.dynamics.evaluation.models import (
    Access,
    WorldModel,
    batches_of,
    check_call_size,
    excerpt,
    on_split,
    predicted,
    scored_splits,
)
from svibjax.tasks.dynamics.evaluation.readers import Readers
from svibjax.tasks.dynamics.records import Trajectories
from svibjax.tasks.dynamics.task import DynamicsTask, as_interactive
from svibjax.tasks.task import Task

CONTEXT, HORIZON, COUNT = 4, 16, 1024
LEAST_PIXELS = 30  # that are read of the smallest object in a predicted frame, if it has so many


def _outputs_of(task: DynamicsTask, episodes: Trajectories, names: set[str]) -> dict[str, np.ndarray]:
    """The episodes in the form of a model's outputs with these `names`, from their first state on."""
    drawn = task.render(episodes) if names & {"frames", "masks"} else episodes
    return {name: np.asarray(drawn["frames_mask" if name == "masks" else name]) for name in names}


def _measure(
    readers: Readers, task: DynamicsTask, episodes: Trajectories, weights: Weights | None
) -> list[horizons.Table]:
    """One batch's errors for each predictor, in the order of the fields of `DynamicsScores`.

    The predictors are the model, repeating the last frame, the simulator with mean properties, and the true simulator.
    All give the kinds of output that the model gives, so positions are read from the frames of all or of none.
    """
    past, truth = excerpt(episodes, 0, readers.context), excerpt(episodes, readers.context - 1, task.steps + 1)
    answer = predicted(task, readers.model, readers.access.shown(task, past), truth.actions)
    if (positions := readers.positions(answer, truth.positions[:, 1], truth.object_present)) is not None:
        answer["positions"] = positions
    if weights is not None and "frames" not in answer:
        raise SvibjaxError("lpips compares images, and the model returns none; leave it out.")
    state, names = jax.device_get(task.state_at(truth, 0)), answer.keys() & {"positions", "frames", "masks"}
    tracker = functools.cache(lambda: readers.tracker(state))
    was_touched, is_touched = (each.contacts[..., :-1].any(axis=(1, 3)) for each in (past, truth))
    objects = [np.asarray(each) for each in (truth.positions[:, 1:], truth.object_present, is_touched & ~was_touched)]

    def following(outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: field[:, 1:] for name, field in outputs.items()}

    def errors_of(guess: dict[str, np.ndarray]) -> horizons.Table:
        table: horizons.Table = {}
        if "positions" in names:
            table |= errors.of_positions(guess["positions"], None, *objects)
        elif "frames" in names:
            reading = tracker().read(guess["frames"])
            table |= errors.of_positions(reading.positions, reading.is_lost, *objects)
        if "masks" in names:
            table |= horizons.of_masks(guess["masks"], true["masks"][:, 1:])
        return table | (
            horizons.of_frames(guess["frames"], true["frames"][:, 1:], weights) if "frames" in names else {}
        )

    true, noiseless = _outputs_of(task, truth, names), task.laws.without_noise
    frozen = {name: field[:, :1].repeat(field.shape[1] - 1, axis=1) for name, field in true.items()}
    at_means = _outputs_of(task, task.rollout_at_means(state, truth.actions, noiseless), names)
    best = true
    if task.options["noise"]:
        best = _outputs_of(task, task.rollout_under(noiseless, state, truth.actions), names)
    return list(map(errors_of, (answer, frozen, following(at_means), following(best))))


def _score_split(readers: Readers, task: DynamicsTask, count: int, weights: Weights | None) -> DynamicsScores:
    """Score the model, the floors and the ceiling on the first `count` episodes of `task`."""
    batches = (jax.device_get(task.sample(indices)) for indices in batches_of(count, readers.batch_size))
    parts = [_measure(readers, task, episodes, weights) for episodes in batches]
    tables = [{name: rows[:count] for name, rows in joined(each).items()} for each in zip(*parts, strict=True)]
    model, last_frame, at_means, best = map(horizons.curves_of, tables)
    return DynamicsScores(count, model, last_frame, at_means, best, beats_floors=errors.wins(tables[0], tables[1:3]))


@warning_once()
def score_dynamics(
    predict: WorldModel,
    task: Task,
    *,
    context: int = CONTEXT,
    horizon: int = HORIZON,
    count: int = COUNT,
    batch_size: int = 32,
    pixels: bool = True,
    lpips: PathLike | None = None,
    plot: PathLike | None = None,
    split: str | None = None,
    oracle: bool = False,
    name: str | None = None,
) -> DynamicsReport | DynamicsScores:
    """Score a world model's open-loop predictions, from a few frames of context and the actions that follow.

    For comparison, the report also scores two methods that a model should beat: repeating the last frame, and a
    simulator that gives all objects the mean mass, drag, bounce and charge. It also scores the true simulator without
    noise, which stands for a perfect model.

    A model that returns no positions still gets position errors. From latents or slots, positions are read by a linear
    map that is fitted on 1,024 training episodes. From frames, they are read by a tracker, and an object that is faded,
    missing or doubled counts as an error of one table width.

    Args:
        predict: A function `predict(past, actions)`. `past` holds `context` frames and the actions between them, and
            `actions` [B, horizon, 2] holds the next actions, all as NumPy arrays. It returns positions
            [B, horizon, O, 2] in table widths; or frames [B, horizon, H, W, 3], as uint8 or as floats from 0 to 1; or a
            dictionary with any of `positions`, `frames`, integer `masks` [B, horizon, H, W], `latents`
            [B, horizon, ...] and `slots` [B, horizon, K, D].
        task: A dynamics task. The splits "test_id" and "test" are both scored, unless `split` is given or the task was
            made with `split="val"`.
        context: The number of frames that the model is shown.
        horizon: The number of steps that the model predicts.
        count: The number of episodes to score in each split, from the first on.
        batch_size: The number of episodes in each call of `predict`.
        pixels: Whether `past` has frames. False is faster, and needs `oracle=True`.
        lpips: The path of a file of LPIPS weights. Without it, LPIPS is not computed.
        plot: The path of a PNG or PDF file in which to plot the report. It must be new, or hold an earlier plot.
        split: The only split to score.
        oracle: Whether the model is also given the true states, factors and masks. The report says so.
        name: The model's name in the report; by default, the name of its function or class.

    Returns:
        A `DynamicsReport` with the scores `in_distribution` and `out_of_distribution`, and their `gap`, which for each
            error is the logarithm of the ratio of the two at the last step; or, if only one split is scored, its
            `DynamicsScores`. `format_dynamics` prints either, and flags the gap of an error in which the model does not
            beat both floors in distribution.

    Raises:
        SvibjaxError: If the task is not a dynamics task, its episodes are shorter than `context` plus `horizon` frames,
            the model's result has the wrong shape, or a batch has over 2²² states or 2 GiB of frames in `past`.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax.metrics import score_dynamics
        >>> def stand_still(past, actions):
        ...     return np.repeat(past.positions[:, -1:], actions.shape[1], axis=1)
        >>> task = svibjax.make("dynamics/dsprites/S-A")
        >>> report = score_dynamics(stand_still, task, context=2, horizon=3, count=8, oracle=True, pixels=False)
        >>> scores = report.out_of_distribution
        >>> len(scores.model["position_error"]), scores.model == scores.last_frame
        (3, True)
    """
    steps, access = as_interactive(task).steps, Access(name or predict, pixels, oracle)
    context, horizon = check_integer("context", context, 1, steps), check_integer("horizon", horizon, 1, MAX_POOL)
    if context + horizon > steps + 1:
        raise SvibjaxError(
            f"context and horizon take {context + horizon} frames, and an episode has {steps + 1}; lower horizon to "
            f"{steps + 1 - context}, or make the task with more steps."
        )
    count = check_integer("count", count, 1, MAX_POOL)
    size, path = min(count, check_integer("batch_size", batch_size, 1, MAX_BATCH)), plot_path(plot)
    check_call_size(task, size, context + horizon, pixels * size * context, "batch_size, horizon or context")
    splits, weights = scored_splits(task, split), lpips_for(lpips, task.options["image_size"])
    readers = Readers(task, predict, access, context, horizon, size, LEAST_PIXELS)

    def scores_on(split: str) -> DynamicsScores:
        scores = _score_split(readers, on_split(task, split, steps=context + horizon - 1), count, weights)
        return dataclasses.replace(scores, provenance=access.provenance(task, split))

    scores = list(map(scores_on, splits))
    result: DynamicsReport | DynamicsScores = scores[0]
    if len(scores) > 1:
        inside, outside = scores
        gap = errors.gaps(inside.model, outside.model)
        result = DynamicsReport(
            task.id, context, horizon, inside, outside, gap, provenance=access.provenance(task, *splits)
        )
    if path and jax.process_index() == 0:
        write_dynamics_plot(path, result)
    return result
