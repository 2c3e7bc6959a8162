"""Score a run's latest weights, on a task or on a folder."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from svibjax.baselines.feeds import Feed, TaskFeed, folder_feed, mesh_for
from svibjax.baselines.nets.model import Shape
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.planning import PathLike, as_folder, fitting_task
from svibjax.baselines.plans import Plan, as_json
from svibjax.baselines.problems.imagination import published_stretch
from svibjax.baselines.problems.problem import Classification, Rows
from svibjax.baselines.runs import open_run
from svibjax.baselines.sheets import SHOWN, write_predictions
from svibjax.core.errors import SvibjaxError, check_image_size, check_integer, match_name
from svibjax.core.stream import MAX_BATCH, MAX_POOL
from svibjax.core.task import Task
from svibjax.dataset import Dataset
from svibjax.episode_folder import EpisodeFolder
from svibjax.formats.manifest import is_export
from svibjax.formats.output import write_file
from svibjax.metrics.confusion import write_confusion
from svibjax.metrics.imagination import evaluate_imagination, score_imagination
from svibjax.metrics.predicting import whole
from svibjax.metrics.rollouts import score_rollout
from svibjax.registry import make

_SPLITS = ("train", "val", "test_id", "test")


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`scores` is a report of `svibjax.metrics`. `folder` holds all this as JSON, and the pictures."""

    model: str
    steps: int
    task: str | None
    options: dict[str, Any] | None
    data: str | None
    split: str | None
    scores: Any
    folder: str


@dataclasses.dataclass(frozen=True)
class _Job:
    plan: Plan
    network: Network
    weights: Weights
    count: int | None
    batch_size: int
    out: Path

    def show(self, shape: Shape, inputs: Rows, outputs: Any) -> None:
        """Every process must call it."""
        inputs, outputs = jax.tree.map(lambda field: whole(field)[:SHOWN], (inputs, outputs))
        if jax.process_index() == 0:
            path, title = self.out / "predictions.png", f"{self.plan.model} on {self.out.name}"
            write_predictions(path, title, self.plan.baseline.problem, shape, inputs, outputs)


def _imagine(job: _Job, task: Task, folder: Path | None, split: str | None, lpips: PathLike | None) -> Any:
    problem = job.plan.baseline.problem
    if job.plan.model == "oracle" and problem.shape(task).factors != job.plan.shape.factors:
        raise SvibjaxError(f"This oracle knows the factors of {job.plan.task}; evaluate it in that world.")
    compiled = jax.jit(lambda weights, batch: job.network.predict(weights, problem.inputs(task, batch)))
    options: dict[str, Any] = {"count": job.count, "batch_size": job.batch_size}

    def predict(batch: Any) -> Any:
        return compiled(job.weights, batch)

    def batches() -> Iterator[Any]:
        if folder is None:
            return task.epoch(job.batch_size, episodes=job.count)
        episodes = EpisodeFolder(folder)
        rows = published_stretch(len(episodes.names), "test" if is_export(folder) else split or "test")
        if not rows:
            raise SvibjaxError(f"{folder} holds too few episodes to cut {split!r} from; leave --split out.")
        return episodes.batches(task, job.batch_size, rows.start, len(rows))

    if task.options.get("steps") and folder is None:
        scores: Any = score_rollout(predict, task, **options)
    elif folder is None and split is None:
        scores = evaluate_imagination(predict, task, lpips=lpips, **options)
    else:
        scores = score_imagination(predict, task, batches=batches(), lpips=lpips, **options)
    first = next(batches())
    job.show(job.plan.shape, {name: first[name] for name in ("source", "target")}, predict(first))
    return scores


def _places(names: tuple[str, ...], known: tuple[str, ...], absent: int) -> np.ndarray:
    places = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, absent) for name in names], np.int32)


def _adapted(rows: Rows, data: Shape, model: Shape) -> Rows:
    """Unknown words are padding. A model of stills sees a clip's middle frame, and one of clips a still repeated."""
    rows, frames = dict(rows), np.full(model.frames, data.frames // 2)
    if "words" in rows:
        rows["words"] = jnp.asarray(_places(data.words, model.words, 0))[rows["words"]]
    if data.frames != model.frames:
        rows |= {name: rows[name][:, frames] for name in ("images", "boxes") if name in rows}
    return rows


def _classify(job: _Job, problem: Classification, feed: Feed) -> Any:
    """The model chooses among the data's classes that it knows."""
    columns = _places(feed.shape.classes, job.plan.shape.classes, -1)
    if (columns < 0).all():
        raise SvibjaxError(f"The run knows none of {', '.join(feed.shape.classes)}; fine-tune it first, with --init.")

    @jax.jit
    def answer(weights: Weights, rows: Rows) -> Any:
        scores = job.network.predict(weights, _adapted(rows, feed.shape, job.plan.shape)).astype(jnp.float32)
        return jnp.where(columns >= 0, scores[:, columns], -np.inf)

    # A program of its own, which the compile cache then holds for every model.
    generate, parts = jax.jit(feed.inputs), []
    count = min(job.count or feed.count, MAX_POOL if isinstance(feed, TaskFeed) else feed.count)
    for start in range(0, count, job.batch_size):
        loaded = feed.load(np.minimum(np.arange(start, start + job.batch_size), count - 1))
        rows = generate(loaded)
        scores = answer(job.weights, rows)
        if not start:
            job.show(feed.shape, rows, scores)
        parts.append(jax.tree.map(whole, ({name: rows[name] for name in rows if name != "images"}, scores)))
    rows, scores = jax.tree.map(lambda *fields: np.concatenate(fields)[:count], *parts)
    report = problem.report(feed.shape, *jax.tree.map(lambda field: field[rows["valid"]], (rows, scores)))
    if (confusion := getattr(report, "confusion", None)) and jax.process_index() == 0:
        write_confusion(job.out / "confusion.png", confusion, f"{job.plan.model}: {report.overall.accuracy:.1%}")
    return report


def _choose_task(plan: Plan, task: Any, folder: Path | None, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The run's own task keeps its options, but for those that are given."""
    if folder and is_export(folder):
        task = Dataset(folder).task
    if isinstance(task, Task):
        return task.id, task.options | {"image_size": plan.shape.side} | options
    if task is None or make(task).id == plan.task:
        return plan.task, (plan.options or {}) | {"split": "test"} | options
    return task, {"split": "test", "image_size": plan.shape.side} | options


def evaluate(
    run: PathLike,
    task: Any = None,
    *,
    split: str | None = None,
    data: PathLike | None = None,
    count: int | None = None,
    batch_size: int | None = None,
    lpips: PathLike | None = None,
    **options: Any,
) -> Evaluation:
    """Score a run, and write the scores and pictures under its folder.

    Args:
        task: What `svibjax.make` takes or gives; the run's own by default.
        split: `test` by default. An imagination model gets `test_id` too, and the gap between them.
        data: An export or a published folder, in place of the task's examples.
        count: Only the first so many examples.
        lpips: A file of LPIPS weights, for imagination.
        options: Those of `make`. With `steps`, an imagination model is scored on rollouts.
    """
    run = Path(run).expanduser()
    plan, network, weights, steps = open_run(run)
    problem, split = plan.baseline.problem, None if split is None else match_name("split", split, _SPLITS)
    if lpips is not None and isinstance(problem, Classification):
        raise SvibjaxError(f"--lpips compares images, and {plan.model} predicts none; leave it out.")
    if check_image_size(options.get("image_size", plan.shape.side)) != (plan.shape.side,) * 2:
        raise SvibjaxError(f"The run takes images of {plan.shape.side} pixels a side; leave --image-size out.")
    data = plan.data if data is None and task is None and plan.task is None else data
    folder = None if data is None else as_folder("--data", data)
    count = None if count is None else check_integer("count", count, 1, MAX_POOL)
    size = check_integer("batch_size", plan.recipe.batch_size if batch_size is None else batch_size, 1, MAX_BATCH)
    mesh = mesh_for(size)
    task, options = _choose_task(plan, task, folder, options | ({"split": split} if split else {}))
    made: Any = task and fitting_task(plan.model, task, options, mesh)

    parts = [folder.name if folder else made.id, split]
    parts += [f"{options['steps']} steps"] if options.get("steps") else []
    out = run / "evaluations" / re.sub(r"[^\w.]+", "-", " ".join(filter(None, parts)))[-100:]
    job = _Job(plan, network, weights, count, size, out)
    if not isinstance(problem, Classification):
        scores = _imagine(job, made, folder, split, lpips)
    elif folder:
        feed = folder_feed(plan.baseline, folder, made, split or "test", plan.shape.side, mesh)
        scores = _classify(job, problem, feed)
    else:
        scores = _classify(job, problem, TaskFeed(plan.baseline, made))
    result = Evaluation(
        plan.model,
        steps,
        made and made.id,
        made and made.options,
        str(folder) if folder else None,
        split,
        scores,
        str(out),
    )
    if jax.process_index() == 0:
        write_file(out / "scores.json", as_json(dataclasses.asdict(result)).encode())
    return result
