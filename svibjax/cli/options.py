"""The flags and helpers that several commands share."""

import dataclasses
import re
from typing import Annotated

import jax
import tyro
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from svibjax.core.errors import SvibjaxError, check_image_size
from svibjax.core.task import Task
from svibjax.registry import make

_PIXELS_PER_BATCH = 2**21

TaskIds = Annotated[tuple[str, ...], tyro.conf.arg(metavar="TASK ...")]
Size = Annotated[str, tyro.conf.arg(metavar="P|HxW")]


def parse_size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(-?\d{1,9})(?:\s*[xX×,]\s*(-?\d{1,9}))?\s*", text)):
        raise SvibjaxError(
            f"--image-size is {text!r}; give one side in pixels, such as 128, or height x width, such as 96x128."
        )
    return check_image_size((int(sides[1]), int(sides[2] or sides[1])))


@dataclasses.dataclass(frozen=True)
class TaskFlags:
    """The options of the task."""

    split: str = "train"
    """train, val, test_id, or test for the held-out binds."""
    alpha: float = 0.6
    """The share of binds that training sees, from 0 to 0.8."""
    seed: int = 0
    """Chooses the examples."""
    split_seed: int | None = None
    """Draws a new family of splits, nested across alpha, in place of the published one."""
    image_size: Size = "128"
    """One side in pixels, or height x width."""
    quality: str = "default"
    """default or high."""

    def make(self, task_id: str) -> Task:
        return make(task_id, **dataclasses.asdict(self) | {"image_size": parse_size(self.image_size)})


DEFAULT_FLAGS = TaskFlags()


def batch_size_for(size: tuple[int, int], count: int) -> int:
    """A batch of bounded memory, no larger than `count` needs, that the devices share evenly."""
    per_device = max(1, min(_PIXELS_PER_BATCH // (size[0] * size[1]), count, 256) // jax.device_count())
    return per_device * jax.device_count()


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
