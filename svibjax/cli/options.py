"""The flags and helpers that several commands share."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

import jax
import numpy as np
import tyro
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from svibjax.core.errors import SvibjaxError, check_image_size
from svibjax.core.task import Task
from svibjax.registry import make

_PIXELS_PER_BATCH = 2**21

TaskIds = Annotated[tuple[str, ...], tyro.conf.arg(metavar="TASK ...")]
Size = Annotated[str | None, tyro.conf.arg(metavar="P|HxW")]
Names = Annotated[str | None, tyro.conf.arg(metavar="NAME,NAME,...")]


def parse_size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(-?\d{1,9})(?:\s*[xX×,]\s*(-?\d{1,9}))?\s*", text)):
        raise SvibjaxError(
            f"--image-size is {text!r}; give one side in pixels, such as 128, or height x width, such as 96x128."
        )
    return check_image_size((int(sides[1]), int(sides[2] or sides[1])))


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_frames(text: str) -> list[int]:
    if not all(re.fullmatch(r"\d{1,9}", number) for number in _parse_names(text)):
        raise SvibjaxError(f"--frames is {text!r}; give frame numbers with commas between, such as 0,14,29.")
    return list(map(int, _parse_names(text)))


_PARSERS: dict[str, Callable[[str], Any]] = {"image_size": parse_size, "frames": _parse_frames}
_PARSERS |= dict.fromkeys(("relations", "categories", "questions", "groups"), _parse_names)


@dataclasses.dataclass(frozen=True)
class TaskFlags:
    """The options of the task. One that is left out takes the task's default."""

    split: str = "train"
    """train, val, test_id, or test for the held-out binds."""
    alpha: float | None = None
    """The share of binds that training sees, from 0 to 0.8. SVIB: 0.6; the others hold nothing out without it."""
    seed: int = 0
    """Chooses the examples."""
    split_seed: int | None = None
    """Draws a new family of splits, nested across alpha."""
    image_size: Size = None
    """One side in pixels, or height x width: 128, but 416 for an export of captions or motion."""
    quality: str = "default"
    """default or high."""
    rollout_steps: int | None = None
    """SVIB: apply the rule this many times, and keep every frame."""
    strict: bool = False
    """SVIB: keep held-out binds out of training targets too."""
    relations: Names = None
    """STUPD and VSR: only these relations."""
    categories: Names = None
    """STUPD: only these object categories."""
    frames: Annotated[str | None, tyro.conf.arg(metavar="N,N,...")] = None
    """STUPD and motion: only these frames of each clip."""
    rules: str | None = None
    """stupd/temporal: clean or published."""
    reference_frame: str | None = None
    """VSR: either, viewer or object."""
    mix: str | None = None
    """VSR: uniform or measured."""
    questions: Names = None
    """Motion: only these question types."""
    groups: Names = None
    """Motion: only these motion groups, or HH for that cohort."""

    def options(self) -> dict[str, Any]:
        """Those that are set, as `make` takes them."""
        given = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        if given.pop("strict"):
            given["strict"] = True
        if "rollout_steps" in given:
            given["steps"] = given.pop("rollout_steps")
        parsed = {name: _PARSERS[name](value) for name, value in given.items() if name in _PARSERS}
        return given | parsed

    def make(self, task_id: str, **defaults: Any) -> Task:
        return make(task_id, **defaults | self.options())


DEFAULT_FLAGS = TaskFlags()


def batch_size_for(size: tuple[int, int], count: int, frames: int = 1) -> int:
    """A batch of bounded memory, no larger than `count` needs, that the devices share evenly."""
    fitting = _PIXELS_PER_BATCH // (size[0] * size[1] * max(1, frames // 2))
    return max(1, min(fitting, count, 256) // jax.local_device_count()) * jax.local_device_count()


def rendered_examples(task: Task, indices: Iterable[int], size: int, **options: Any) -> Iterator[list[tuple[int, Any]]]:
    """The examples with their indices, in NumPy, a batch of `size` at a time."""
    waiting = iter(indices)
    while chosen := list(itertools.islice(waiting, size)):
        batch = jax.device_get(task.batch(np.resize(chosen, size), **options))
        yield [(index, batch.select(row)) for row, index in enumerate(chosen)]


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
