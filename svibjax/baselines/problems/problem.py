"""The contract between a family of tasks and its models."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from PIL import Image

from svibjax.baselines.nets.model import Shape
from svibjax.core.errors import SvibjaxError
from svibjax.core.task import Task
from svibjax.formats.sheet import Tile
from svibjax.metrics.accuracy import Report

Rows = dict[str, Any]
CLIP_FRAMES = 3
PICTURES = ("source", "target", "images")


class Request(NamedTuple):
    """What to read from a folder that is no export."""

    folder: Path
    task: Task | None
    split: str
    side: int
    pixels: bool


@dataclasses.dataclass(frozen=True)
class Table:
    """Examples on the host. `example` gives the inputs of one, without a batch axis."""

    shape: Shape
    count: int
    example: Callable[[int], Rows]


class Problem(abc.ABC):
    """`tasks` says in words which tasks fit."""

    tasks: str

    @abc.abstractmethod
    def fits(self, task: Task) -> bool: ...

    @abc.abstractmethod
    def shape(self, task: Task) -> Shape: ...

    @abc.abstractmethod
    def inputs(self, task: Task, batch: Any) -> Rows:
        """From a batch of the task's, with pixels or without. Traceable."""

    def render(self, task: Task, scenes: Any) -> Any:
        return task.render(scenes)

    def one_example(self, task: Task) -> Callable[[Any], Rows]:
        """`inputs` on the host, from a batch of one to its only row."""
        inputs = jax.jit(functools.partial(self.inputs, task))
        return lambda batch: {name: np.asarray(field)[0] for name, field in inputs(batch).items()}

    def published(self, request: Request) -> Table:
        raise SvibjaxError(f"{request.folder} is no export; write one with `svibjax generate`, or leave --data out.")

    @abc.abstractmethod
    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        """One example and the model's answer, for a sheet."""


class Classification(Problem):
    @abc.abstractmethod
    def report(self, shape: Shape, rows: Rows, scores: np.ndarray) -> Report:
        """`rows` are the inputs of all examples, without their pictures."""


def side_of(task: Task) -> int:
    return task.options["image_size"][0]


def spread(frames: Sequence[int]) -> np.ndarray:
    """The first, the middle and the last."""
    return np.array([frames[0], frames[(len(frames) - 1) // 2], frames[-1]], np.int32)


def resized(pictures: np.ndarray, side: int) -> np.ndarray:
    """uint8 [..., side, side, 3]."""
    if pictures.shape[-3:-1] == (side, side):
        return pictures
    frames = [
        np.asarray(Image.fromarray(each).resize((side, side))) for each in pictures.reshape(-1, *pictures.shape[-3:])
    ]
    return np.stack(frames).reshape(*pictures.shape[:-3], side, side, 3)


def vocabulary_of(words: Any) -> tuple[tuple[str, ...], Mapping[str, int]]:
    """The distinct words after the empty one, which pads, and the id of each."""
    names = tuple(sorted({"", *words}))
    return names, {word: number for number, word in enumerate(names)}


def frames_or_blank(example: Rows) -> np.ndarray:
    """What a sheet shows: a model without eyes gets an empty strip for its caption."""
    pictures = example.get("images", np.full((1, 1, 256, 3), 255, np.uint8))
    return pictures.reshape(-1, *pictures.shape[-3:])
