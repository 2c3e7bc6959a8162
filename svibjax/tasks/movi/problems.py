"""MOVi as training problems: find the objects in a clip, and tell how surprising a clip is."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib import colormaps

from svibjax.core.errors import SvibjaxError, unknown_name
from svibjax.core.records import Record
from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.metrics.video_scores import ClipReport, ClipScores, merged
from svibjax.evaluation.problem import Rows, Shape, Trial, annotations_of, as_picture, outputs_for, side_of
from svibjax.evaluation.scorers import provenance_of
from svibjax.evaluation.video_problems import VideoProblem
from svibjax.io.dataset import Dataset
from svibjax.tasks.abilities import Problems, Tile
from svibjax.tasks.movi.evaluation.clips import Batches, clip_scores
from svibjax.tasks.movi.evaluation.prediction import score_prediction
from svibjax.tasks.movi.evaluation.segmentation import mask_tables, score_segmentation
from svibjax.tasks.movi.evaluation.tracking import score_tracking
from svibjax.tasks.movi.sets import MoviTask
from svibjax.tasks.movi.violations.surprise import check_clips, report_surprise, score_surprise
from svibjax.tasks.movi.violations.task import ViolationTask
from svibjax.tasks.movi.violations.vocabulary import TASK_ID
from svibjax.tasks.task import Task

_SHOWN_FRAMES = 4
# The functions that a user's `fit` may return, each with its scorer.
_SCORERS: dict[str, Callable[..., ClipScores]] = {
    "segment": score_segmentation,
    "track": score_tracking,
    "predict": lambda *arguments, **options: score_prediction(*arguments, **options).last_step,
}


def some_frames(clip: np.ndarray) -> np.ndarray:
    """A few evenly spaced frames of a clip, for a contact sheet."""
    return clip[np.linspace(0, len(clip) - 1, _SHOWN_FRAMES).astype(int)]


class ClipProblem(VideoProblem):
    """What the family's problems share: the input `source` [B, T, H, W, 3], and the annotations of its frames."""

    annotations = annotations_of(["source"], ("mask", "depth", "forward_flow", "backward_flow"))

    def shape(self, task: Task) -> Shape:
        return Shape(side_of(task), task.frames_per_example)

    def inputs(self, task: Task, batch: Record) -> Rows:
        return {"source": batch.frames}

    def annotated_inputs(self, task: Task, scenes: Record, names: Sequence[str]) -> Rows:
        batch = task.render(scenes, outputs=outputs_for(names))
        return self.inputs(task, batch) | {name: batch[name.replace("source", "frames")] for name in names}


def _on_splits(score: Callable[[str], ClipScores], trial: Trial) -> ClipScores | ClipReport:
    """Score the trial's split. By default that is `test`, and `test_id` too if the task holds anything out."""
    assert isinstance(trial.task, MoviTask)
    if trial.split or not trial.task.holds_out:
        return score(trial.split or "test")
    inside, outside = score("test_id"), score("test")
    provenance = outside.provenance and dataclasses.replace(outside.provenance, split="test_id and test")
    return ClipReport(inside, outside, provenance=provenance)


def _stored_clips(trial: Trial) -> Batches:
    """The clips of the trial's export. They are rendered again if they were stored at another size than the model's."""
    assert trial.folder is not None
    export = Dataset(trial.folder)
    is_resized = export.task.options["image_size"] != trial.task.options["image_size"]

    def load(indices: np.ndarray) -> Record:
        clips = jax.tree.map(lambda *fields: np.stack(fields), *map(export.__getitem__, indices))
        return jax.device_get(trial.task.render(clips)) if is_resized else clips

    return Batches(load, min(trial.count or len(export), len(export)), trial.batch_size)


class Segmentation(ClipProblem):
    """The problem of giving each object of a clip a slot of its own. The default loss is that of a reconstruction."""

    tasks = "one of movi/a to movi/e"
    needs_output, scores_masks = False, True

    def fits(self, task: Task) -> bool:
        return isinstance(task, MoviTask)

    def truth(self, shape: Shape, rows: Rows) -> Array:
        return rows["source"].astype(jnp.float32) / 255

    def score(self, answer: Callable[[Rows], Array], trial: Trial) -> ClipScores | ClipReport:
        def segment(clips: Record) -> Array:
            return answer({"source": clips.frames})

        if trial.folder is None:
            return self.score_fitted(segment, trial)
        tables = _stored_clips(trial).measured(lambda clips: mask_tables(clips, segment(clips)))
        return clip_scores(tables, provenance_of(trial.task, trial.model))

    def score_fitted(self, fitted: Any, trial: Trial) -> ClipScores | ClipReport:
        functions = fitted if isinstance(fitted, Mapping) else {"segment": fitted}
        for name in functions.keys() - _SCORERS.keys():
            raise unknown_name("function that fit returns", name, _SCORERS)
        if not functions or not all(map(callable, functions.values())):
            raise SvibjaxError(
                f"fit returned {fitted!r:.60}; return a function that segments clips, or a dictionary with any of the "
                f"functions {', '.join(_SCORERS)}."
            )

        def score(split: str) -> ClipScores:
            shared = {"split": split, "count": trial.count, "batch_size": trial.batch_size, "name": trial.model}
            options = dict.fromkeys(_SCORERS, shared) | {"predict": shared | {"lpips": trial.lpips}}
            chosen = filter(functions.__contains__, _SCORERS)
            return merged([_SCORERS[name](functions[name], trial.task, **options[name]) for name in chosen])

        return _on_splits(score, trial)

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        is_masks = output.ndim == 3
        pictures = colormaps["tab20"](output % 20, bytes=True)[..., :3] if is_masks else as_picture(output)
        both = np.concatenate([some_frames(example["source"]), some_frames(pictures)], axis=1)
        return [Tile("frames, and their " + ("slots" if is_masks else "reconstructions"), both)]


class Surprise(ClipProblem):
    """The problem of telling how surprising each clip is, as [B]. Training shows only possible clips."""

    tasks = TASK_ID
    scores_masks = False

    def fits(self, task: Task) -> bool:
        return isinstance(task, ViolationTask)

    def truth(self, shape: Shape, rows: Rows) -> Array:
        return jnp.zeros(len(rows["source"]), jnp.float32)

    def losses(self, output: Array, truth: Array, rows: Rows) -> Array:
        raise SvibjaxError(
            "Every training clip is possible, so a surprise has no label to learn from; give the model a method "
            "`loss`, such as its error in predicting the next frame."
        )

    def score(self, answer: Callable[[Rows], Array], trial: Trial) -> Report:
        def surprise(frames: Array) -> Array:
            return answer({"source": frames})

        if trial.folder is None:
            return self.score_fitted(surprise, trial)
        stored, task = _stored_clips(trial), Dataset(trial.folder).task
        assert isinstance(task, ViolationTask)
        check_clips(task, stored.count)
        report = report_surprise(surprise, stored.load, stored.count, stored.size)
        return dataclasses.replace(report, provenance=provenance_of(trial.task, trial.model))

    def score_fitted(self, fitted: Any, trial: Trial) -> Report:
        if not callable(fitted):
            raise SvibjaxError(f"fit returned {fitted!r:.60}; return a function from frames to each clip's surprise.")
        split, size = trial.split or "test", trial.batch_size
        return score_surprise(fitted, trial.task, split=split, count=trial.count, batch_size=size, name=trial.model)

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        return [Tile(f"surprise {output:.3g}", some_frames(example["source"]))]


PROBLEMS = Problems({"segmentation": Segmentation(), "surprise": Surprise()})
