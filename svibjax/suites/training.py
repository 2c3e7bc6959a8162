"""Train and score one cell, with the library's loop or with a user's `fit`."""

import dataclasses
import importlib.metadata
import json
import platform
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax

import svibjax
from svibjax.baselines.config import read_config
from svibjax.baselines.evaluation import evaluate
from svibjax.baselines.folder_tasks import task_in_folder
from svibjax.baselines.recipes import preset_recipe
from svibjax.baselines.training.loop import train
from svibjax.core.errors import SvibjaxError
from svibjax.core.torch_bridge import torch_ranks
from svibjax.core.types import Document, PathLike
from svibjax.evaluation.metrics.image_scores import ImaginationScores, compare
from svibjax.evaluation.metrics.segmentation import Segmentation
from svibjax.evaluation.problem import Classification, Forecast, Request, Trial, side_of
from svibjax.evaluation.reports.results import Result
from svibjax.evaluation.video_problems import VideoProblem
from svibjax.files.output import as_json, write_file
from svibjax.suites.cells import Cell
from svibjax.suites.documents import CellResult
from svibjax.suites.figures import figures_of
from svibjax.suites.functions import FitFunction, score_function
from svibjax.suites.jobs import Job
from svibjax.tasks.task import Task, remake

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")

Status = Callable[[str], object]
"""Called with a line that says what a cell is doing."""

_Scorer = Callable[[Path | None, str | None], tuple[Result, dict[str, Segmentation] | None]]
"""Scores a model and its masks on a folder and a split of it. With None for both, it uses generated examples."""


def is_first_process() -> bool:
    """Whether this process writes the results, in a job of several JAX processes or PyTorch ranks."""
    return jax.process_index() == 0 and torch_ranks()[0] == 0


def _machine() -> CellResult:
    """The library versions and the devices, which each cell's result records."""
    versions = {"svibjax": svibjax.__version__, "python": platform.python_version()}
    devices = {"count": jax.device_count(), "kind": jax.devices()[0].device_kind, "processes": jax.process_count()}
    return {"versions": versions | {name: importlib.metadata.version(name) for name in _PACKAGES}, "devices": devices}


def _scored(cell: Cell, score: _Scorer) -> CellResult:
    """The fields `provenance`, `figures` and `scores` of a cell's result, and `segmentation` if it has masks."""
    if folders := cell.entry.published_splits():
        (inside, _), (outside, _) = score(folders[0], "test_id"), score(folders[1], None)
        assert isinstance(inside, ImaginationScores) and isinstance(outside, ImaginationScores)
        scores, masks = compare(inside, outside), None
    else:
        scores, masks = score(None, None)  # type: ignore[assignment]
    provenance: Document = dataclasses.asdict(scores.provenance) | {"model": cell.contender.name}  # type: ignore[arg-type]
    provenance["protocol"] |= cell.entry.images
    result: CellResult = {
        "provenance": provenance,
        "figures": [figure._asdict() for figure in figures_of(scores, masks or {})],
        "scores": dataclasses.asdict(scores),
    }
    if masks:
        result["segmentation"] = {split: dataclasses.asdict(each) for split, each in masks.items()}
    return result


def score_run(job: Job, cell: Cell, run: Path, count: int | None) -> CellResult:
    """Evaluate the run of a cell that the library's loop trained."""
    model, baseline = cell.contender.flax_model, read_config(run).baseline
    draws = baseline.needs_pixels and not isinstance(baseline.problem, Classification | VideoProblem)
    lpips = job.lpips if draws else None

    def score(folder: Path | None, split: str | None) -> tuple[Result, dict[str, Segmentation] | None]:
        own = None if isinstance(model, str) else model
        result = evaluate(run, data=folder, split=split, count=count, lpips=lpips, model=own)
        return result.scores, result.segmentation

    return _scored(cell, score)


def _train_in_loop(job: Job, cell: Cell, run: Path, report: Status) -> CellResult:
    def on_step(done: int, steps: int, loss: float) -> None:
        report(f"step {done:,} of {steps:,}, loss {loss:.4g}")

    trained = train(cell.contender.flax_model, cell.entry.task.id, out=run, progress=on_step, **job.train_options(cell))
    report("scoring")
    scored, config = score_run(job, cell, run, job.count_for(cell)), read_config(run).document
    to_repeat: CellResult = {"recipe": config["recipe"], "task_options": config["options"], "run": config}
    return {"training": trained._asdict(), **to_repeat, **_machine(), **scored}


def _training_task(job: Job, cell: Cell, image_size: int) -> Task:
    """The task that a cell's `fit` gets, with the options that a Flax model would be trained with."""
    entry, problem = cell.entry, job.baseline_for(cell).problem
    options = {"image_size": image_size} | entry.options | {"seed": cell.seed}
    if "rollout_steps" in entry.train:
        if not isinstance(problem, Forecast):
            raise SvibjaxError(f"No rollouts are learned on {entry.task.id}; leave rollout_steps out.")
        options["steps"] = entry.train["rollout_steps"]
    task = remake(entry.task, **options)
    for folder in entry.published_splits() or ():  # refuses a folder that holds another task
        task_in_folder(folder, [problem], task.id, options)
    return task


def _train_by_function(job: Job, cell: Cell, fit: FitFunction, run: Path, report: Status) -> CellResult:
    baseline, recipe = job.baseline_for(cell), preset_recipe("own", job.settings["preset"])
    task, settings = _training_task(job, cell, recipe.image_size), fit.settings(cell.entry.train, recipe)
    given: Document = dict(settings)
    if folders := cell.entry.published_splits():
        given["data"] = baseline.problem.published_examples(Request(folders[0], task, "train", side_of(task), True))
    elif "data" in fit.parameters and fit.parameters["data"].default is fit.parameters["data"].empty:
        given["data"] = None
    report("training")
    started = time.perf_counter()
    predict = fit.function(task, cell.seed, **given)
    training = {"steps": settings.get("steps"), "seconds": round(time.perf_counter() - started, 2)}

    report("scoring")
    size, name = cell.entry.train.get("batch_size", recipe.batch_size), cell.contender.name
    lpips: PathLike | None = job.lpips if baseline.needs_pixels else None
    with tempfile.TemporaryDirectory(prefix="svibjax-") as plots:

        def score(folder: Path | None, split: str | None) -> tuple[Result, dict[str, Segmentation] | None]:
            trial = Trial(task, folder, split, job.count_for(cell), size, lpips, Path(plots), name, baseline.is_oracle)
            return score_function(predict, baseline, trial)

        scored = _scored(cell, score)
        if is_first_process():
            for path in Path(plots).iterdir():
                write_file(run / path.name, path.read_bytes())
            write_file(run / "scores.json", as_json(scored).encode())
    machine = _machine()
    if "torch" in sys.modules:
        machine["versions"]["torch"] = str(sys.modules["torch"].__version__)
    # The round trip turns a default that JSON cannot hold, such as a schedule, into text.
    stored = json.loads(
        json.dumps({"training": training, "recipe": settings}, default=lambda value: type(value).__name__)
    )
    return {
        **stored,
        "task_options": task.options,
        "code": fit.lasting_code(),
        "oracle": job.oracle,
        **machine,
        **scored,
    }


def run_cell(job: Job, cell: Cell, out: Path, report: Status) -> CellResult:
    """Train and score one cell. The result also records all that is needed to repeat it."""
    run, started = out / cell.name, time.perf_counter()
    if isinstance(model := cell.contender.model, FitFunction):
        result = _train_by_function(job, cell, model, run, report)
    else:
        result = _train_in_loop(job, cell, run, report)
    return result | {"preset": job.settings["preset"], "seconds": round(time.perf_counter() - started, 1)}
