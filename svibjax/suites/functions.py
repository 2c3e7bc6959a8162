"""Run a cell whose model is trained by a user's function `fit(task, seed)`, in any framework."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from svibjax import metrics
from svibjax.baselines.masks import score_masks
from svibjax.baselines.models import Baseline
from svibjax.baselines.recipes import Recipe
from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.metrics.hosts import joined, whole
from svibjax.evaluation.metrics.segmentation import Segmentation
from svibjax.evaluation.problem import Classification, Forecast, ImagePrediction, Trial, named_outputs
from svibjax.evaluation.reports.results import Result
from svibjax.evaluation.scorers import provenance_of
from svibjax.evaluation.video_problems import VideoProblem
from svibjax.suites.fingerprints import fingerprint
from svibjax.tasks.task import remake

Predict = Callable[..., Any]
Fit = Callable[..., Predict]
"""A function of a task and a seed that trains a model, and returns a function that the family's scorer can call."""

# For the problems whose family has no scorer of functions: the fields of a batch that hold the pictures and the words.
_SHOWN = {
    "vsr/truth": ("image", "tokens"),
    "motion/choice": ("images", "frame_numbers", "question", "window", "targets", "options"),
}


class FitFunction:
    """A user's `fit`, with its fingerprint from before any cell ran.

    Attributes:
        function: The function.
        parameters: Its parameters after the task and the seed, by name.
        code: The digest of each variable, function and class that it reaches.
    """

    def __init__(self, function: Fit) -> None:
        try:
            signature = inspect.signature(function)
            first = signature.bind_partial("task", "seed").arguments
        except (TypeError, ValueError):
            raise SvibjaxError(
                f"fit is {function!r:.60}; give a function of (task, seed) that trains a model and returns a predict."
            ) from None
        self.function, self.code = function, fingerprint(function)
        self.parameters = {name: each for name, each in signature.parameters.items() if name not in first}

    def lasting_code(self) -> dict[str, str]:
        """`code` without the variables that the function has changed since, such as a list of its losses."""
        now = fingerprint(self.function)
        return {name: digest for name, digest in self.code.items() if now.get(name) == digest}

    def settings(self, train: Document, recipe: Recipe) -> Document:
        """The training options that the function has parameters for: the suite's, its own defaults or the preset's."""
        preset = {"steps": recipe.steps, "batch_size": recipe.batch_size, "learning_rate": recipe.rate}
        return {
            name: train.get(name, preset[name] if parameter.default is parameter.empty else parameter.default)
            for name, parameter in self.parameters.items()
            if name in preset
        }


def _score_answers(predict: Predict, baseline: Baseline, trial: Trial) -> Report:
    """Score a function from the pictures and words of a batch to a score for each class."""
    task, problem, size, parts = remake(trial.task, split="test"), baseline.problem, trial.batch_size, []
    assert isinstance(problem, Classification)
    count, shape, inputs = (
        trial.count or len(task),
        problem.shape(task),
        jax.jit(functools.partial(problem.inputs, task)),
    )
    for start in range(0, count, size):
        scenes = task.sample(np.minimum(np.arange(start, start + size), count - 1))
        batch = problem.marked(task, task.render(scenes)) if baseline.needs_pixels else scenes
        scores = whole(predict(Record({name: batch[name] for name in _SHOWN[baseline.problem_id] if name in batch})))
        if scores.shape != (size, len(shape.classes)) or np.isnan(scores).any():
            raise SvibjaxError(f"predict gave shape {scores.shape}, or NaN; give {size} rows of {len(shape.classes)}.")
        parts.append(jax.tree.map(whole, inputs(scenes)) | {"scores": scores.astype(np.float32)})
    rows = {name: field[:count] for name, field in joined(parts).items()}
    report = problem.report(shape, rows, rows.pop("scores"))
    return dataclasses.replace(report, provenance=provenance_of(task, trial.model))


def _score_images(predict: Predict, baseline: Baseline, trial: Trial) -> tuple[Result, dict[str, Segmentation] | None]:
    """Score a function that returns images, or a dictionary of `output` and `masks`."""
    problem, returned = baseline.problem, set[str]()
    assert isinstance(problem, ImagePrediction)

    def images(batch: Record) -> Any:
        returned.update(outputs := named_outputs(predict(batch)))
        return outputs.get("output")

    def segment(rows: Document) -> Any:
        return named_outputs(predict(Record(source=rows["source"])))["masks"]

    scores = problem.score(images, trial)
    has_masks = "masks" in returned and trial.folder is None and not trial.oracle
    return scores, score_masks(segment, baseline, trial) if has_masks else None


def check_scorable(baseline: Baseline) -> None:
    """Refuse a problem, such as a plug-in's, for which it is not known what a function may be shown."""
    is_known = baseline.problem_id in _SHOWN or baseline.problem_id.startswith("stupd/")
    if not is_known and not isinstance(baseline.problem, ImagePrediction | Forecast | VideoProblem):
        raise SvibjaxError(f"fit cannot be scored on {baseline.problem.tasks}; give a Flax model as model=.")


def score_function(predict: Predict, baseline: Baseline, trial: Trial) -> tuple[Result, dict[str, Segmentation] | None]:
    """Score what `fit` returned. The result is the family's report, and the scores of any masks."""
    if isinstance(baseline.problem, VideoProblem):
        return baseline.problem.score_fitted(predict, trial), None
    if not callable(predict):
        raise SvibjaxError(f"fit returned {predict!r:.60}; return the function that makes the model's predictions.")
    if isinstance(baseline.problem, ImagePrediction):
        return _score_images(predict, baseline, trial)
    if isinstance(baseline.problem, Forecast):
        return baseline.problem.score_world_model(predict, trial), None
    if baseline.problem_id in _SHOWN:
        return _score_answers(predict, baseline, trial), None
    options: Document = {"count": trial.count, "pixels": baseline.needs_pixels, "oracle": trial.oracle}
    return metrics.score_relations(predict, trial.task, split="test", name=trial.model, **options), None
