"""Score a world model by planning with it, to push objects to their goals. See docs/world-models.md.

B counts episodes, N candidate plans, H the actions in a plan, and O object slots. Distances are in table widths.

The cross-entropy method (CEM) of planning. It runs on the host, so the model may use any framework.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Protocol

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer, warning_once
from svibjax.core.records import Record
from svibjax.core.stream import MAX_BATCH, MAX_POOL
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import PathLike, Tensor
from svibjax.evaluation.metrics.accuracy import wilson_interval
from svibjax.evaluation.metrics.dynamics_scores import PlanningReport, PlanningScores, Success
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.reports.dynamics_report import plot_path, write_planning_plot
from svibjax.tasks.dynamics.evaluation.models import (
    Access,
    WorldModel,
    batches_of,
    check_call_size,
    on_split,
    predicted,
    scored_splits,
)
from svibjax.tasks.dynamics.evaluation.prediction import CONTEXT
from svibjax.tasks.dynamics.evaluation.readers import Readers
from svibjax.tasks.dynamics.evaluation.tracking import Tracker
from svibjax.tasks.dynamics.records import State, Trajectories
from svibjax.tasks.dynamics.sampler.episodes import episodes_of
from svibjax.tasks.dynamics.sampler.goals import TOLERANCE, Target
from svibjax.tasks.dynamics.task import DynamicsTask, as_interactive
from svibjax.tasks.dynamics.vocabulary import MAX_STEPS
from svibjax.tasks.task import Examples, Task

HOLD = 4  # the number of steps for which each planned action is repeated
# the share of the candidates, from the best on, to which the next distribution is fitted
_ELITES = 0.125
_FIRST_SPREAD, _LEAST_SPREAD = 1.0, 0.1

Cost = Callable[[np.ndarray], np.ndarray]
"""A function from N candidate plans of H actions for each of B episodes, [B, N, H, 2], to their costs [B, N]."""


@dataclasses.dataclass(frozen=True)
class Cem:
    """A planner that draws `candidates` plans of `horizon` actions in each of its `iterations`."""

    horizon: int
    candidates: int
    iterations: int

    def improve(self, cost: Cost, plans: np.ndarray, generators: list[np.random.Generator]) -> np.ndarray:
        """Search from `plans` [B, horizon, 2], and return the best plans found.

        Each episode has its own random generator, so its result does not depend on how episodes are batched.
        """
        mean = best = plans[:, ::HOLD]
        spread, elite_count = np.full_like(mean, _FIRST_SPREAD), max(2, round(_ELITES * self.candidates))
        for _ in range(self.iterations):
            noise = np.stack(
                [each.standard_normal((self.candidates, *mean.shape[1:]), np.float32) for each in generators]
            )
            tried = np.clip(mean[:, None] + spread[:, None] * noise, -1, 1)
            tried[:, 0] = best
            order = np.argsort(cost(tried.repeat(HOLD, axis=2)[:, :, : self.horizon]), axis=1, kind="stable")
            elites = np.take_along_axis(tried, order[:, :elite_count, None, None], axis=1)
            best, mean, spread = elites[:, 0], elites.mean(axis=1), np.maximum(elites.std(axis=1), _LEAST_SPREAD)
        return best.repeat(HOLD, axis=1)[:, : self.horizon]


_REPLAN_INTERVAL = 4  # the number of a plan's actions that are taken before the next plan is made
_MOST_CANDIDATES, _MOST_ITERATIONS = 2**16, 1000
# How many pixels of the smallest object are read in a predicted frame. A place needs few, since its tolerance is wide.
_PIXELS_FOR_PLACES, _PIXELS_FOR_ANGLES = 10, 100


class CostModel(Protocol):
    """A model that computes the cost of plans itself, such as one that predicts in a latent space."""

    def cost(self, past: Trajectories, goal: Record, actions: np.ndarray) -> Tensor:
        """The costs [B, N] of candidate plans [B, N, H, 2] for reaching `goal` after `past`. Lower is better."""


@dataclasses.dataclass(frozen=True)
class _PlanningContext:
    """What is known when a plan is made. `target` is the true goal, and `goal()` is what a model is shown of it."""

    task: DynamicsTask
    state: State
    past: Trajectories
    goal: Callable[[], Record]
    target: Target

    def cost(self, positions: np.ndarray, angles: np.ndarray | None) -> np.ndarray:
        """The costs [B, N] of predicted positions [B × N, H, O, 2], and of angles [B × N, H, O] if the goal has any.

        The misses of the goal's objects are summed at each step. The cost is the smallest sum plus the mean sum, which
        rewards arriving early and staying.
        """
        shape = len(self.state.valid), -1, *positions.shape[1:3]
        turned = None if angles is None else angles.reshape(shape)
        misses = self.target.misses(positions.reshape(*shape, 2), turned).sum(axis=-1)
        return misses.min(axis=-1) + misses.mean(axis=-1)


def _repeated(record: Examples, times: int) -> Examples:
    """Repeat each row of a batch, once for each candidate plan."""
    return jax.tree.map(lambda field: field.repeat(times, axis=0), record)


def _model_cost(model: WorldModel | CostModel, access: Access, readers: Readers, now: _PlanningContext) -> Cost:
    """The cost function of a user model: its own `cost` method, or else the cost of the positions it predicts."""
    past = access.shown(now.task, now.past)
    tracker: Callable[[], Tracker] = functools.cache(lambda: readers.tracker(now.state))

    def model_cost(actions: np.ndarray) -> np.ndarray:
        costs = as_numpy(model.cost(past, now.goal(), actions))  # type: ignore[union-attr]
        if costs.shape != actions.shape[:2] or np.isnan(costs).any():
            raise SvibjaxError(
                f"The model's cost returned shape {costs.shape}, or NaN; return numbers of shape {actions.shape[:2]}."
            )
        return costs

    def of_predictions(actions: np.ndarray) -> np.ndarray:
        pasts, states = _repeated(past, actions.shape[1]), _repeated(now.state, actions.shape[1])
        answer = predicted(now.task, model, pasts, actions.reshape(-1, *actions.shape[2:]))  # type: ignore[arg-type]
        objects, is_pose = (states.positions, states.object_present), now.target.angles is not None
        if is_pose and {"positions", "angles"} <= answer.keys():
            poses = access.in_slots(np.concatenate([answer["positions"], answer["angles"][..., None]], -1), *objects)
            return now.cost(poses[..., :2], poses[..., 2])
        if not is_pose and (positions := readers.positions(answer, *objects)) is not None:
            return now.cost(positions, None)
        if is_pose and ("frames" not in answer or now.task.world.is_3d):
            raise SvibjaxError(
                "The goal is a pose, and the model's result has no angles; return positions and angles, or frames of "
                "a 2D world, or give the model a method cost()."
            )
        if "frames" not in answer:
            raise SvibjaxError("No plan can be judged by masks alone; return positions, frames, latents or slots too.")
        reading = tracker().read(answer["frames"], has_angles=is_pose)
        return now.cost(reading.positions, reading.angles)

    return model_cost if hasattr(model, "cost") else of_predictions


def _true_cost(now: _PlanningContext) -> Cost:
    """The cost function of the true simulator without noise, which shows how well a perfect model would score."""

    def cost(actions: np.ndarray) -> np.ndarray:
        states, noiseless = _repeated(now.state, actions.shape[1]), now.task.laws.without_noise
        episodes = now.task.rollout_under(noiseless, states, actions.reshape(-1, *actions.shape[2:]))
        return now.cost(np.asarray(episodes.positions)[:, 1:], np.asarray(episodes.angles)[:, 1:])

    return cost


@dataclasses.dataclass(frozen=True)
class _Trial:
    """Runs a planner on one split for at most `steps` actions in each episode, planning again as it sees new states."""

    task: DynamicsTask
    cem: Cem
    steps: int
    context: int
    access: Access

    def _goal(self, first: State, wanted: State) -> Record:
        """What the model is shown of the goal: the `image` of a table that meets it, and for an oracle more."""
        seen = jax.device_get(self.task.observe(self.task.solved(first))) if self.access.pixels else {}
        if not self.access.oracle:
            return Record(image=seen["image"])
        return Record(seen, **{name: np.array(wanted[name]) for name in ("positions", "angles", "object_present")})

    def _past(self, states: list[State], actions: list[np.ndarray]) -> Trajectories:
        """The last `context` states as episodes. Early in an episode, the first state is repeated to fill them."""
        states, actions = states[:1] * self.context + states, actions[:1] * self.context + actions
        stacked = jax.tree.map(lambda *fields: np.stack(fields, axis=1), *states[-self.context :])
        return episodes_of(stacked, np.stack(actions[-self.context :], axis=1)[:, 1:], bool(self.task.contact_rule))

    def distances(self, cost_at: Callable[[_PlanningContext], Cost] | None, indices: np.ndarray) -> np.ndarray:
        """Run episodes, and return the smallest distance from its goal that each one reaches.

        `cost_at` builds the cost function for each plan. If it is None, the actions are random.
        """
        task, states = self.task, [jax.device_get(self.task.reset(indices))]
        wanted = jax.device_get(task.goal(states[0]))
        goal, target = functools.cache(lambda: self._goal(states[0], wanted)), Target.of(states[0], wanted)
        generators = [np.random.default_rng([*task.root_key.tolist(), index]) for index in indices.tolist()]
        plans = np.zeros((len(indices), self.cem.horizon, 2), np.float32)
        actions, closest, stride = [plans[:, 0]], np.full(len(indices), np.inf), min(_REPLAN_INTERVAL, self.cem.horizon)
        for step in range(self.steps):
            if step % stride == 0 and cost_at:
                now = _PlanningContext(task, states[-1], self._past(states, actions), goal, target)
                plans = self.cem.improve(cost_at(now), plans, generators)
            elif step % stride == 0:
                plans[:, :stride] = np.stack([each.uniform(-1, 1, (1, 2)) for each in generators])
            actions.append(plans[:, 0].copy())
            plans = np.concatenate([plans[:, 1:], 0 * plans[:, :1]], axis=1)
            states.append(jax.device_get(task.step(states[-1], actions[-1])))
            closest = np.minimum(closest, target.distance(states[-1].positions, states[-1].angles))
            if (closest <= TOLERANCE).all():
                break
        return closest

    def success(self, cost_at: Callable[[_PlanningContext], Cost] | None, count: int, size: int) -> Success:
        """Run the first `count` episodes in batches of `size`, and summarise how many reach their goals."""
        batches = batches_of(count, size)
        left = np.maximum(np.concatenate([self.distances(cost_at, each) for each in batches])[:count] - TOLERANCE, 0)
        reached = int((left == 0).sum())
        return Success(reached / count, wilson_interval(reached, count), Estimate.of(left))


@warning_once()
def score_planning(
    model: WorldModel | CostModel,
    task: Task,
    *,
    count: int = 64,
    steps: int | None = None,
    context: int = CONTEXT,
    horizon: int = 24,
    candidates: int = 64,
    iterations: int = 3,
    batch_size: int = 4,
    pixels: bool = True,
    plot: PathLike | None = None,
    split: str | None = None,
    oracle: bool = False,
    name: str | None = None,
) -> PlanningReport | PlanningScores:
    """Score a world model by how often planning with it pushes objects to their goals.

    The planner is the cross-entropy method, and plans again every four steps. The goals are those of `task.goal`, of
    the kind that the task's option `goal` names. All goals in distribution are for objects of training binds, and all
    goals out of distribution are held out. For comparison, the report also scores random actions, which a model should
    beat, and the same planner with the true simulator, which stands for a perfect model.

    Args:
        model: A function `predict(past, actions)` as for `score_dynamics`, which is called on `batch_size` ×
            `candidates` rows. For a pose, it returns `angles` [B, horizon, O] beside `positions`, or frames of a 2D
            world. Or an object whose method `cost(past, goal, actions)` takes candidate plans
            [B, N, horizon, 2] and returns their costs [B, N].
        task: A dynamics task. The splits "test_id" and "test" are both scored, unless `split` is given or the task was
            made with `split="val"`.
        count: The number of episodes to run in each split, from the first on.
        steps: The number of actions that may be taken to reach a goal; by default, 64 for each object that must move.
        context: The number of latest frames that the model is shown, as `past`.
        horizon: The number of actions in a plan.
        candidates: The number of plans that are tried in each iteration of the planner.
        iterations: The number of the planner's iterations for each plan.
        batch_size: The number of episodes that are planned at once.
        pixels: Whether `past` and `goal` have images. False is faster, and needs `oracle=True`.
        plot: The path of a PNG or PDF file in which to plot the report. It must be new, or hold an earlier plot.
        split: The only split to score.
        oracle: Whether the model is also given the true states, factors and masks. The report says so.
        name: The model's name in the report; by default, the name of its function or class.

    Returns:
        A `PlanningReport` with the scores `in_distribution` and `out_of_distribution`; or, if only one split is scored,
            its `PlanningScores`. `format_planning` prints either.

    Raises:
        SvibjaxError: If the task is not a dynamics task; if the model's result has the wrong shape or holds NaN; or if
            `batch_size` × `candidates` × (`context` + `horizon`) is over 2²², or the frames in `past` are over 2 GiB.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax.metrics import score_planning
        >>> def stand_still(past, actions):
        ...     return np.repeat(past.positions[:, -1:], actions.shape[1], axis=1)
        >>> task = svibjax.make("dynamics/dsprites/S-A")
        >>> brief = {"count": 8, "batch_size": 8, "steps": 2, "horizon": 4, "candidates": 2, "iterations": 1}
        >>> scores = score_planning(stand_still, task, split="test", oracle=True, pixels=False, **brief)
        >>> scores.count, scores.model.rate
        (8, 0.0)
    """
    interactive = as_interactive(task)
    if not callable(model) and not hasattr(model, "cost"):
        raise SvibjaxError(
            "The model is no function and has no cost(); pass predict(past, actions), or such an object."
        )
    count = check_integer("count", count, 1, MAX_POOL)
    steps = interactive.goal_steps if steps is None else check_integer("steps", steps, 1, MAX_STEPS)
    size, path = min(count, check_integer("batch_size", batch_size, 1, MAX_BATCH)), plot_path(plot)
    cem = Cem(
        check_integer("horizon", horizon, 1, MAX_STEPS),
        check_integer("candidates", candidates, 2, _MOST_CANDIDATES),
        check_integer("iterations", iterations, 1, _MOST_ITERATIONS),
    )
    context, access = check_integer("context", context, 1, MAX_STEPS), Access(name or model, pixels, oracle)
    rows = size * cem.candidates
    shown = pixels * context * (size if hasattr(model, "cost") else rows)
    check_call_size(task, rows, context + cem.horizon, shown, "batch_size, candidates, horizon or context")
    splits = scored_splits(task, split)
    least_pixels = _PIXELS_FOR_ANGLES if task.options["goal"] == "pose" else _PIXELS_FOR_PLACES
    readers = Readers(task, model, access, context, cem.horizon, rows, least_pixels)  # type: ignore[arg-type]
    planners = functools.partial(_model_cost, model, access, readers), None, _true_cost

    def scores_on(split: str) -> PlanningScores:
        trial = _Trial(on_split(task, split), cem, steps, context, access)
        successes = (trial.success(each, count, size) for each in planners)
        return PlanningScores(count, *successes, provenance=access.provenance(task, split))

    scores = list(map(scores_on, splits))
    result: PlanningReport | PlanningScores = scores[0]
    if len(scores) > 1:
        result = PlanningReport(task.id, steps, *scores, provenance=access.provenance(task, *splits))
    if path and jax.process_index() == 0:
        write_planning_plot(path, result)
    return result
