"""Score a run's weights on a task or on a folder of data, including the masks of a model that returns any."""

import dataclasses
import functools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.baselines.arguments import as_folder, fitting_task
from svibjax.baselines.code_digests import short_digest
from svibjax.baselines.config import RunConfig
from svibjax.baselines.folder_tasks import task_in_folder
from svibjax.baselines.loaders import Loader, TaskLoader, folder_loader, mesh_for
from svibjax.baselines.masks import score_masks
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.own import UserModel
from svibjax.baselines.runs import open_run
from svibjax.baselines.sheets import SHOWN, write_predictions
from svibjax.core.errors import SvibjaxError, check_image_size, check_integer, match_name, warning_once
from svibjax.core.stream import MAX_BATCH, MAX_POOL
from svibjax.core.types import Document, PathLike
from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.metrics.dynamics_scores import DynamicsReport
from svibjax.evaluation.metrics.hosts import whole
from svibjax.evaluation.metrics.image_scores import ImaginationReport
from svibjax.evaluation.metrics.segmentation import Segmentation
from svibjax.evaluation.problem import Classification, Forecast, ImagePrediction, Rows, Shape, Trial
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.reports.accuracy_plots import write_confusion
from svibjax.evaluation.reports.results import Result
from svibjax.evaluation.scorers import provenance_of
from svibjax.evaluation.video_problems import VideoProblem
from svibjax.files.output import as_json, write_file
from svibjax.files.stores import as_path, is_remote
from svibjax.io.manifest import is_export
from svibjax.registry import TaskName, make
from svibjax.tasks.task import Task

_SPLITS = ("train", "val", "test_id", "test")
_NOT_IN_NAMES = re.compile(r"[^\w.]+")


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`.

    Attributes:
        model: The model's name.
        steps: The number of steps for which the scored checkpoint was trained.
        task: The id of the task that was scored on, if there is one.
        options: That task's options.
        data: The folder that was scored on, if any.
        split: The split that was asked for, or None for the default.
        scores: The report, of a type that depends on the task. The `format_*` functions of `svibjax.metrics` show it.
        folder: The folder that holds this result as `scores.json`, and its pictures.
        provenance: The task, split and model that were scored.
        trained_on: The task that the run was trained on, which may be an earlier version.
        segmentation: For a model that returns masks, their scores on each split. Masks are not scored on a folder.
            In MOVi, the masks' scores are the `scores` themselves.
    """

    model: str
    steps: int
    task: str | None
    options: Document | None
    data: str | None
    split: str | None
    scores: Result
    folder: str
    provenance: Provenance
    trained_on: Provenance
    segmentation: dict[str, Segmentation] | None = None


@dataclasses.dataclass(frozen=True)
class _Job:
    """A restored model with the settings of one evaluation. Its pictures go in `out`, titled by `provenance`."""

    config: RunConfig
    network: Network
    weights: Weights
    count: int | None
    batch_size: int
    out: Path
    provenance: Provenance

    def show(self, shape: Shape, inputs: Rows, outputs: Array) -> None:
        """Draw a few examples beside the model's outputs. Every process must call this, since it gathers arrays."""
        inputs, outputs = jax.tree.map(lambda field: whole(field)[:SHOWN], (inputs, outputs))
        if jax.process_index() == 0:
            path, title = self.out / "predictions.png", str(self.provenance)
            write_predictions(path, title, self.config.baseline.problem, shape, inputs, outputs)

    def show_first(self, loader: Loader, predict: Callable[[Rows], Array]) -> None:
        """Call `show` on a loader's first batch."""
        first = jax.jit(loader.inputs)(loader.load(np.arange(self.batch_size) % loader.count))
        self.show(self.config.shape, first, predict(first))


def _score_images(job: _Job, problem: ImagePrediction, trial: Trial) -> Result:
    if job.config.model == "oracle" and problem.shape(trial.task).factors != job.config.shape.factors:
        raise SvibjaxError(f"This oracle knows the factors of {job.config.task}; evaluate it in that world.")
    compiled = jax.jit(lambda weights, batch: job.network.predict(weights, problem.inputs(trial.task, batch)))
    predict = functools.partial(compiled, job.weights)
    first = next(problem.batches(trial))
    outputs = predict(first)
    has_images = outputs.ndim == first.source.ndim  # on an omni set, a model may return only masks
    scores = problem.score(lambda batch: predict(batch) if has_images else None, trial)
    job.show(job.config.shape, {name: first[name] for name in ("source", "target") if name in first}, outputs)
    return scores


def _score_forecasts(job: _Job, problem: Forecast, trial: Trial) -> Result:
    if not job.config.baseline.needs_pixels and problem.shape(trial.task).factors != job.config.shape.factors:
        raise SvibjaxError(f"This network knows the factors of {job.config.task}; evaluate it in that world.")
    predict = functools.partial(jax.jit(job.network.predict), job.weights)
    scores, loader = problem.score(predict, trial), TaskLoader(job.config.baseline, trial.task)
    job.show_first(loader, predict)
    return scores


def _score_videos(job: _Job, problem: VideoProblem, trial: Trial, mesh: Mesh) -> Result:
    baseline = job.config.baseline._replace(annotations=())
    answer = functools.partial(jax.jit(job.network.masks if problem.scores_masks else job.network.predict), job.weights)
    if trial.folder is None:
        loader: Loader = TaskLoader(baseline, trial.task)
    else:
        loader = folder_loader(baseline, trial.folder, trial.task, "test", job.config.shape.side, mesh)
    scores = problem.score(answer, trial)
    job.show_first(loader, lambda rows: answer({name: rows[name] for name in baseline.given}))
    return scores


def _positions_in(names: tuple[str, ...], known: tuple[str, ...], absent: int) -> np.ndarray:
    """The position of each name in `known`, or `absent` for a name that is not there."""
    places = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, absent) for name in names], np.int32)


def _adapted(rows: Rows, data: Shape, model: Shape) -> Rows:
    """Adapt inputs to a model that was trained on other data, with another vocabulary or number of frames.

    Word ids are translated, and unknown words become padding. A model of stills is given a clip's middle frame, and a
    model of clips is given a still repeated.
    """
    rows, frames = dict(rows), np.full(model.frames, data.frames // 2)
    if "words" in rows:
        rows["words"] = jnp.asarray(_positions_in(data.words, model.words, 0))[rows["words"]]
    if data.frames != model.frames:
        rows |= {name: rows[name][:, frames] for name in ("images", "boxes") if name in rows}
    return rows


def _score_classifier(job: _Job, problem: Classification, loader: Loader) -> Report:
    """Score a classifier. Its choice is limited to the data's classes that it was trained on, matched by name."""
    columns = _positions_in(loader.shape.classes, job.config.shape.classes, -1)
    if (columns < 0).all():
        raise SvibjaxError(f"The run knows none of {', '.join(loader.shape.classes)}; fine-tune it first, with --init.")

    @jax.jit
    def answer(weights: Weights, rows: Rows) -> Array:
        scores = job.network.predict(weights, _adapted(rows, loader.shape, job.config.shape)).astype(jnp.float32)
        return jnp.where(columns >= 0, scores[:, columns], -np.inf)

    # The inputs are generated by a separate program, so that all models can share it through the compile cache.
    generate, parts = jax.jit(loader.inputs), []
    count = min(job.count or loader.count, MAX_POOL if isinstance(loader, TaskLoader) else loader.count)
    for start in range(0, count, job.batch_size):
        loaded = loader.load(np.minimum(np.arange(start, start + job.batch_size), count - 1))
        rows = generate(loaded, loader.shared)
        scores = answer(job.weights, rows)
        if not start:
            job.show(loader.shape, rows, scores)
        # Published data, which has no version, is scored by its authors' protocol.
        if job.provenance.version is not None and (foils := problem.foils(loader.shape, rows)):
            rows = {**rows, "on_foils": jnp.stack([answer(job.weights, foil) for foil in foils], axis=1)}
        parts.append(jax.tree.map(whole, ({name: rows[name] for name in rows if name != "images"}, scores)))
    rows, scores = jax.tree.map(lambda *fields: np.concatenate(fields)[:count], *parts)
    report = problem.report(loader.shape, *jax.tree.map(lambda field: field[rows["valid"]], (rows, scores)))
    if (confusion := getattr(report, "confusion", None)) and jax.process_index() == 0:
        write_confusion(job.out / "confusion.png", confusion, f"{job.provenance}: {report.overall.accuracy:.1%}")
    return dataclasses.replace(report, provenance=job.provenance)


def _choose_task(
    config: RunConfig, task: Task | TaskName | None, folder: Path | None, options: Document
) -> tuple[Task | TaskName | None, Document]:
    """Decide which task to score on, and with which options.

    A data folder's own task takes precedence. The run's own task keeps the options of training, except for the split
    and any in `options`.
    """
    trained, size = config.trained_task, {"image_size": config.shape.side}
    if folder:
        # In a published folder, `split` selects a part. Its `Test` folder does not record the `alpha` and `strict` of
        # training, so these are taken from the run.
        free, kept = ((), ()) if is_export(folder) else (("split",), ("alpha", "strict"))
        otherwise = {name: value for name, value in (trained.options if trained else {}).items() if name in kept}
        if held := task_in_folder(folder, [config.baseline.problem], task, options, free=free, otherwise=otherwise):
            return held, size
    if isinstance(task, Task):
        return task, size | options
    if task is None or make(task).id == config.task:  # the current version is used, whichever the run was trained on
        return config.task, (trained.options if trained else {}) | {"split": "test"} | options
    return task, {"split": "test"} | size | options


def _provenance(config: RunConfig, task: Task | None, folder: Path | None, split: str) -> Provenance:
    """Describe the data that a run is scored or trained on.

    Published data gets no task version. A published dataset of relations or captions is named by its folder and
    `split`.
    """
    baseline, size = config.baseline, (config.shape.side, config.shape.side)
    published = folder.name if folder and not is_remote(folder) and not is_export(folder) else None
    if task is None or (published and isinstance(baseline.problem, Classification)):
        return Provenance(published, None, split, size, config.model, baseline.is_oracle)
    named = provenance_of(task, config.model, oracle=baseline.is_oracle)
    return dataclasses.replace(named, version=None) if published else named


def _score(job: _Job, trial: Trial, mesh: Mesh) -> Result:
    """Score a run as suits its kind of model."""
    baseline = job.config.baseline
    if isinstance(problem := baseline.problem, Forecast):
        return _score_forecasts(job, problem, trial)
    if isinstance(problem, ImagePrediction):
        return _score_images(job, problem, trial)
    if isinstance(problem, VideoProblem):
        return _score_videos(job, problem, trial, mesh)
    assert isinstance(problem, Classification)
    if trial.folder is None:
        return _score_classifier(job, problem, TaskLoader(baseline, trial.task))
    loader = folder_loader(baseline, trial.folder, trial.task, trial.split or "test", job.config.shape.side, mesh)
    return _score_classifier(job, problem, loader)


def _save(result: Evaluation, pictures: Path, run: Path, label: str) -> Evaluation:
    """Save a result and its pictures under the run, in a folder named by its digest so that it replaces no other."""
    digest = short_digest(as_json(dataclasses.asdict(result)).encode())[:8]
    out = run / "evaluations" / f"{_NOT_IN_NAMES.sub('-', label)[-90:]}-{digest}"
    result = dataclasses.replace(result, folder=str(out))
    if jax.process_index() == 0:
        for path in pictures.iterdir():
            write_file(out / path.name, path.read_bytes())
        write_file(out / "scores.json", as_json(dataclasses.asdict(result)).encode())
    return result


@warning_once()
def evaluate(
    run: PathLike,
    task: Task | TaskName | None = None,
    *,
    split: str | None = None,
    data: PathLike | None = None,
    count: int | None = None,
    batch_size: int | None = None,
    lpips: PathLike | None = None,
    checkpoint: str = "last",
    model: UserModel | None = None,
    **options: object,
) -> Evaluation:
    """Score a trained run, and save the scores and pictures in a new folder inside the run's.

    Earlier results are kept. If the run's task has a newer version by now, the run is scored on that version. To score
    on the old one, give a stored export of it as `data`.

    Args:
        run: The folder `out` of `train`.
        task: A task, or anything that `svibjax.make` takes. The default is the run's own task.
        split: The split to score. The default is "test". For an SVIB or dynamics model, the default also scores
            "test_id", which is in distribution, and reports the generalisation gap between the two. In MOVi, it also
            scores "test_id" if the task holds anything out.
        data: An export, or a folder of a published dataset, to score on in place of newly generated examples.
        count: Score only the first `count` examples of each split.
        batch_size: The number of examples in a batch, over all devices. The default is that of training.
        lpips: For a model that predicts images, a file of LPIPS weights. Without it, LPIPS is not computed.
        checkpoint: "last", or "best" for the lowest validation loss.
        model: For a run of your own model, the model that `train` was given.
        **options: Options for `svibjax.make`. With `steps`, an SVIB model is scored on rollouts of that length.

    Returns:
        A result with the report as `scores`, the `folder` where it was saved, and the checkpoint's `steps`. Its
            `provenance` and `trained_on` describe the data of scoring and of training.

    Raises:
        SvibjaxError: If `model` is not the code that the run trained, or if `task` or an option contradicts `data`.

    Examples:
        >>> from svibjax import baselines
        >>> _ = baselines.train("time-only", "stupd/temporal", out="run", preset="tiny", steps=2)
        >>> result = baselines.evaluate("run", count=8)
        >>> result.steps, result.provenance.split
        (2, 'test')
        >>> 0 <= result.scores.overall.accuracy <= 1
        True
    """
    run = as_path(run)
    config, network, weights, steps = open_run(run, model, checkpoint)
    problem, split = config.baseline.problem, None if split is None else match_name("split", split, _SPLITS)
    if lpips is not None and isinstance(problem, Classification | VideoProblem):
        raise SvibjaxError(f"--lpips compares images, and {config.model} predicts none; leave it out.")
    if check_image_size(options.get("image_size", config.shape.side)) != (config.shape.side,) * 2:
        raise SvibjaxError(f"The run takes images of {config.shape.side} pixels a side; leave --image-size out.")
    data = config.data if data is None and task is None and config.task is None else data
    folder = None if data is None else as_folder("--data", data)
    count = None if count is None else check_integer("count", count, 1, MAX_POOL)
    size = check_integer("batch_size", config.recipe.batch_size if batch_size is None else batch_size, 1, MAX_BATCH)
    mesh = mesh_for(size)
    task, options = _choose_task(config, task, folder, options | ({"split": split} if split else {}))
    made: Any = task and fitting_task(config.model, config.baseline, task, options, mesh)

    provenance = _provenance(config, made, folder, split or "test")
    trained_on = _provenance(config, config.trained_task, as_path(config.data) if config.data else None, "train")
    with tempfile.TemporaryDirectory(prefix="svibjax-") as scratch:
        job = _Job(config, network, weights, count, size, Path(scratch), provenance)
        trial = Trial(made, folder, split, count, size, lpips, job.out, config.model, config.baseline.is_oracle)
        scores, segmentation = _score(job, trial, mesh), None
        if config.baseline.has_masks and folder is None and not isinstance(problem, VideoProblem):
            segmentation = score_masks(functools.partial(jax.jit(network.masks), weights), config.baseline, trial)
        if isinstance(scores, ImaginationReport | DynamicsReport):
            provenance = dataclasses.replace(provenance, split="test_id and test")
        result = Evaluation(
            model=config.model,
            steps=steps,
            task=made and made.id,
            options=made and made.options,
            data=str(folder) if folder else None,
            split=split,
            scores=scores,
            folder="",
            provenance=getattr(scores, "provenance", None) or provenance,
            trained_on=trained_on,
            segmentation=segmentation,
        )
        label = [folder.name if folder else made.id, split, "best" * (checkpoint.casefold() == "best")]
        return _save(result, job.out, run, " ".join(filter(None, label)))
