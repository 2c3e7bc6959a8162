"""The learning problem of the motion tasks: the inputs that a model gets, its targets and its scores."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.records import Record
from svibjax.evaluation.metrics.accuracy import Outcome, Report, measure, measure_by
from svibjax.evaluation.problem import CLIP_FRAMES, Classification, Rows, Shape, frames_or_blank, side_of
from svibjax.tasks.abilities import Problems, Tile
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS
from svibjax.tasks.catalogue_scenes.task import DIFFICULTIES
from svibjax.tasks.motion.render import outlined, outlined_targets
from svibjax.tasks.motion.task import MotionTask
from svibjax.tasks.motion.vocabulary import ACTORS, CONTEXT_FRAMES, CUES, HARD, OPTIONS, QUESTIONS, STEPS, STRIDE
from svibjax.tasks.task import Task

_WORDS = ("", *QUESTIONS, *(f"F{step}" for step in range(STEPS + 1)), *ACTORS)


def _window_frames(window: Array) -> Array:
    """[B, 3]: the first, middle and last measured frame of each window, as numbers among the clip's 33 frames."""
    return STRIDE * jnp.stack([window[:, 0], window.sum(axis=1) // 2, window[:, 1]], axis=1)


def _picked(clips: Array, frames: Array) -> Array:
    """Select each clip's own `frames` [B, F] from `clips` [B, T, ...]."""
    return jnp.take_along_axis(clips, frames.reshape(*frames.shape, *[1] * (clips.ndim - 2)), axis=1, mode="clip")


def _chosen(scores: np.ndarray, rows: Rows) -> np.ndarray:
    """The option with the highest score among those that each question offers."""
    return np.where(rows["offered"], scores, -np.inf).argmax(axis=-1)


class MotionChoice(Classification):
    """Choose an option, given the question and three frames of its window, the part of the clip that it asks about.

    The question is five tokens: its type, the two ends of its window, and one for each of the objects A and B that it
    asks about. These tokens cannot describe an object, so a target that the question picks out by words alone gets an
    outline in the first frame.
    """

    tasks = "motion/qa or motion/strict"
    given = ("images", "words", "offered")

    def fits(self, task: Task) -> bool:
        return isinstance(task, MotionTask)

    def shape(self, task: Task) -> Shape:
        return Shape(side_of(task), CLIP_FRAMES, OPTIONS, _WORDS)

    def render(self, task: Task, scenes: Record) -> Record:
        """Render only three frames of each clip.

        Each example needs different frames, so their poses are first moved to the start of the clip.
        """
        frames = _window_frames(scenes.window)
        order = jnp.pad(frames, ((0, 0), (0, CONTEXT_FRAMES - CLIP_FRAMES)))
        poses = {name: _picked(scenes[name], order) for name in FRAME_FIELDS}
        moved = scenes.replace(window=scenes.window - scenes.window[:, :1], **poses)
        rendered = task.render(moved, frames=range(CLIP_FRAMES))
        return scenes.replace(images=rendered.images, masks=rendered.masks, frame_numbers=frames)

    def marked(self, task: Task, batch: Record) -> Record:
        """Outline, in the window's first frame, each target that the question picks out by words alone."""
        if "images" not in batch or task.options["difficulty"] != DIFFICULTIES[HARD]:
            return batch
        first = jnp.abs(batch.frame_numbers - STRIDE * batch.window[:, :1]).argmin(axis=1)
        is_first = np.arange(batch.images.shape[1]) == first[:, None]
        marks = is_first[:, :, None] & (batch.targets & ~outlined_targets(batch))[:, None]
        return batch.replace(images=jax.vmap(outlined)(batch.images, batch.masks, marks))

    def inputs(self, task: Task, batch: Record) -> Rows:
        words = [
            1 + batch["question"][:, None],
            _WORDS.index("F0") + batch["window"],
            batch["targets"] * np.array([_WORDS.index(name) for name in ACTORS], np.int32),
        ]
        rows = {"label": batch["answer"], "group": batch["question"], "cue": batch["cue"]}
        rows["words"] = jnp.concatenate(words, axis=1)
        rows["offered"] = (batch["options"][:, :, None] == np.arange(len(OPTIONS))).any(axis=1)
        if "images" in batch:
            distances = jnp.abs(_window_frames(batch["window"])[:, :, None] - batch["frame_numbers"][:, None])
            rows["images"] = _picked(self.marked(task, batch)["images"], distances.argmin(axis=2))
        return rows

    def report(self, shape: Shape, rows: Rows, scores: np.ndarray) -> Report:
        is_right, chances = _chosen(scores, rows) == rows["label"], 1 / rows["offered"].sum(axis=1)
        outcomes = list(map(Outcome, is_right.tolist(), chances.tolist()))
        by = {
            "task": measure_by(outcomes, [QUESTIONS[group] for group in rows["group"]]),
            "cue": measure_by(outcomes, [(*CUES, None)[cue] for cue in rows["cue"]]),
        }
        return Report("motion", measure(outcomes), by={name: scores for name, scores in by.items() if scores})

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        truth, answer = OPTIONS[example["label"]], OPTIONS[_chosen(output, example)]
        caption = f"{QUESTIONS[example['group']]}: {truth.upper()}; predicted {answer.upper()}"
        return [Tile(caption, frames_or_blank(example))]


PROBLEMS = Problems({"choice": MotionChoice()})
