"""The interface between a family of tasks and the training loop: what models get, and how they are scored.

A "published folder" holds a dataset as its authors released it, whereas an export is a folder that svibjax wrote.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from PIL import Image

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document, PathLike
from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.metrics.dynamics_scores import DynamicsReport, DynamicsScores
from svibjax.evaluation.metrics.image_scores import ImageScores
from svibjax.evaluation.metrics.segmentation import ReconstructionScores
from svibjax.tasks.abilities import Tile
from svibjax.tasks.task import Task

# A model's named input arrays, with the batch axis first.
Rows = dict[str, Any]
# How many frames of a clip a model sees.
CLIP_FRAMES = 3
# The inputs that hold images.
PICTURES = ("source", "target", "images")
# The annotation with which a model's masks are compared.
TRUE_MASKS = "source_mask"


@dataclasses.dataclass(frozen=True)
class Shape:
    """The sizes and vocabularies that the data impose on a network.

    Attributes:
        side: The side of the square images, in pixels.
        frames: The frames in each example: 1 for stills, and 3 for clips.
        classes: The name of each output of a classifier.
        words: The word that each word id stands for.
        factors: The number of values of each factor, such as colour or shape. It is empty if objects have no factors.
    """

    side: int
    frames: int = 1
    classes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    factors: tuple[int, ...] = ()


class Request(NamedTuple):
    """What to read from a folder in a benchmark's published layout.

    Attributes:
        folder: The folder.
        task: The task that the folder holds, if it is known.
        split: The part of the folder to read.
        side: The side, in pixels, to which images are resized.
        pixels: Whether the model needs the images.
    """

    folder: Path
    task: Task | None
    split: str
    side: int
    pixels: bool


@dataclasses.dataclass(frozen=True)
class Table:
    """A dataset on the host, of `count` examples. `example(i)` returns the inputs of one, without a batch axis."""

    shape: Shape
    count: int
    example: Callable[[int], Rows]


class Problem(abc.ABC):
    """A learning problem that a family poses: a model's inputs, the right output and the default loss.

    Attributes:
        tasks: A description of the tasks that fit, for error messages.
        given: The names of the inputs that a model may get, none of which reveals the answer.
        true_state: The inputs in `given` that hold true factors or geometry. A model that gets one is an oracle.
        has_pixels: True if models must use images, False if there are none, and None if a model may choose.
        side_multiple: The side of an image must be a multiple of this number.
        annotations: The further arrays that a loss may ask for. Each is named after an input and an output of the
            renderer, as "source_depth" is.
        scored_splits: The splits that are scored unless one is named.
        needs_output: False if a model with a loss of its own may return masks alone.
        published_options: The task options of a benchmark on the published files, or None if there can be none.
    """

    tasks: str
    given: tuple[str, ...]
    true_state: tuple[str, ...] = ()
    has_pixels: bool | None = None
    side_multiple = 1
    annotations: tuple[str, ...] = ()
    scored_splits: tuple[str, ...] = ("test",)
    needs_output = True
    published_options: Mapping[str, object] | None = None

    @abc.abstractmethod
    def fits(self, task: Task) -> bool:
        """Whether the problem can be posed on this task."""

    @abc.abstractmethod
    def shape(self, task: Task) -> Shape:
        """The sizes that this task imposes on a network."""

    @abc.abstractmethod
    def inputs(self, task: Task, batch: Record) -> Rows:
        """Extract the inputs and answers from a batch of the task, with or without images. It must be traceable."""

    def truth(self, shape: Shape, rows: Rows) -> Array:
        """The right answers, in the shape of a model's output."""
        return rows["target"] / np.float32(255)

    def losses(self, output: Array, truth: Array, rows: Rows) -> Array:
        """The default loss, unreduced, with the batch axis first."""
        return (output - truth) ** 2

    def render(self, task: Task, scenes: Record) -> Record:
        """Render the frames of a batch that this problem needs."""
        return task.render(scenes)

    def annotated_inputs(self, task: Task, scenes: Record, names: Sequence[str]) -> Rows:
        """Render a batch, and return its `inputs` and the named `annotations`. It must be traceable."""
        batch = task.render(scenes, outputs=outputs_for(names))
        return self.inputs(task, batch) | {name: batch[name] for name in names}

    def one_example(self, task: Task) -> Callable[[Record], Rows]:
        """Return a function that applies `inputs` to a batch of one, and gives NumPy arrays without the batch axis."""
        inputs = jax.jit(functools.partial(self.inputs, task))
        return lambda batch: {name: np.asarray(field)[0] for name, field in inputs(batch).items()}

    def task_in(self, folder: Path) -> tuple[str, Document] | None:
        """The id of the task in a published folder and the options that the folder fixes, or None if it is unknown."""
        return None

    def published(self, request: Request) -> Table:
        """Read a folder in the benchmark's published layout. By default, such folders are refused."""
        raise SvibjaxError(f"{request.folder} is no export; write one with `svibjax generate`, or leave --data out.")

    def published_splits(self, folder: Path, task: Task) -> tuple[Path, Path]:
        """Find a task's training folder and test folder in a download. This needs `published_options`."""
        raise NotImplementedError

    def published_examples(self, request: Request) -> Sequence[Record]:
        """Read a published folder as the task's own records, in NumPy. This needs `published_options`."""
        raise NotImplementedError

    @abc.abstractmethod
    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        """Draw one example with the model's output for it, as tiles for a contact sheet."""


class Classification(Problem):
    """A problem whose models return logits [B, classes], and are trained by cross-entropy on `label`."""

    def truth(self, shape: Shape, rows: Rows) -> Array:
        return jax.nn.one_hot(rows["label"], len(shape.classes))

    def losses(self, output: Array, truth: Array, rows: Rows) -> Array:
        return -jax.nn.log_softmax(output).sum(axis=-1, where=truth > 0)

    def marked(self, task: Task, batch: Record) -> Record:
        """The batch with any marks that a model needs because it gets no question in words. By default it has none."""
        return batch

    def foils(self, shape: Shape, rows: Rows) -> list[Rows]:
        """Altered copies of the inputs, which a model is also scored on. By default there are none.

        `report` finds the logits for them in `rows["on_foils"]`, as [N, foils, classes].
        """
        return []

    @abc.abstractmethod
    def report(self, shape: Shape, rows: Rows, scores: np.ndarray) -> Report:
        """Score the logits [N, classes] of all examples. `rows` holds their inputs and labels, without images."""


@dataclasses.dataclass(frozen=True)
class Trial:
    """The request that `baselines.evaluate` passes to a problem's scorer.

    Attributes:
        task: The task to score on.
        folder: An export or a published folder to score on, in place of the task's own examples.
        split: The split to score, or None for the scorer's default.
        count: The number of examples to score, or None for the scorer's default.
        batch_size: The number of examples in each batch.
        lpips: The file of LPIPS weights, if there is one.
        out: The folder for any plots.
        model: The model's name.
        oracle: Whether the model reads any of the problem's `true_state`.
    """

    task: Task
    folder: Path | None
    split: str | None
    count: int | None
    batch_size: int
    lpips: PathLike | None
    out: Path
    model: str
    oracle: bool


class ImagePrediction(Problem):
    """A problem whose models predict a target image from a source image."""

    has_pixels = True
    scored_splits: tuple[str, ...] = ("test_id", "test")

    @abc.abstractmethod
    def batches(self, trial: Trial) -> Iterator[Record]:
        """Yield the batches that a trial scores, with their images."""

    @abc.abstractmethod
    def score(self, predict: Callable[[Record], Any], trial: Trial) -> ImageScores | ReconstructionScores:
        """Score `predict`, which maps a batch to its predicted images, or without `needs_output` perhaps to None."""


class Forecast(Problem):
    """A problem whose models predict future states or frames from past ones and from actions."""

    scored_splits = ("test_id", "test")

    @abc.abstractmethod
    def score_world_model(self, model: Callable[..., Any], trial: Trial) -> DynamicsReport | DynamicsScores:
        """Score `model(past, actions)`, a function that takes the task's own records."""

    @abc.abstractmethod
    def score(self, predict: Callable[[Rows], Array], trial: Trial) -> DynamicsReport | DynamicsScores:
        """Score `predict`, which maps the problem's inputs to the predicted steps."""


def annotations_of(inputs: Sequence[str], outputs: Sequence[str]) -> tuple[str, ...]:
    """Name the annotation for each of the renderer's `outputs` on each of the image `inputs`."""
    return tuple(f"{name}_{output}" for name in inputs for output in outputs)


def outputs_for(annotations: Sequence[str]) -> list[str]:
    """The argument `outputs` of `Task.render` for these annotations. Masks are always rendered."""
    return sorted({name.partition("_")[2] for name in annotations} - {"mask"})


def named_outputs(returned: Any) -> Rows:
    """Convert what a model returns, which is its output or a dictionary of `output` and `masks`, to a dictionary."""
    if not isinstance(returned, Mapping):
        return {"output": returned}
    if not returned or returned.keys() - {"output", "masks"}:
        raise SvibjaxError(f"The model returns the keys {list(returned)}; name its arrays 'output' and 'masks'.")
    return dict(returned)


def side_of(task: Task) -> int:
    """The side in pixels of a task's images, which are square for every model."""
    return task.options["image_size"][0]


def spread(frames: Sequence[int]) -> np.ndarray:
    """Pick the frames of a clip that a model sees: the first, the middle and the last of these frame numbers."""
    return np.array([frames[0], frames[(len(frames) - 1) // 2], frames[-1]], np.int32)


def resized(pictures: np.ndarray, side: int) -> np.ndarray:
    """Resize uint8 images [..., H, W, 3] to [..., side, side, 3]."""
    if pictures.shape[-3:-1] == (side, side):
        return pictures
    frames = [
        np.asarray(Image.fromarray(each).resize((side, side))) for each in pictures.reshape(-1, *pictures.shape[-3:])
    ]
    return np.stack(frames).reshape(*pictures.shape[:-3], side, side, 3)


def vocabulary_of(words: Iterable[str]) -> tuple[tuple[str, ...], Mapping[str, int]]:
    """Sort the distinct words and number them. Returns the words and each one's id. Id 0 is "", the padding."""
    names = tuple(sorted({"", *words}))
    return names, {word: number for number, word in enumerate(names)}


def as_picture(output: np.ndarray) -> np.ndarray:
    """Convert a model's floats from 0 to 1 to a uint8 image."""
    return np.round(255 * np.clip(output, 0, 1)).astype(np.uint8)


def frames_or_blank(example: Rows) -> np.ndarray:
    """An example's frames [T, H, W, 3] for a contact sheet. Without images, a thin white strip carries the caption."""
    pictures = example.get("images", np.full((1, 1, 256, 3), 255, np.uint8))
    return pictures.reshape(-1, *pictures.shape[-3:])
