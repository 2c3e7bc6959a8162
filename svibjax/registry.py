"""Task ids, and the family behind each."""

import importlib
import inspect
from typing import Any, NamedTuple

from svibjax.core.errors import match_name
from svibjax.core.task import Task


class Family(NamedTuple):
    """Modules, imported when first needed.

    `tasks` has `TASK_IDS` and the class named `task_class`. `native` has `example_files`.
    """

    tasks: str
    task_class: str
    native: str


_FAMILIES = {"svib": Family("svibjax.tasks.svib.task", "SvibTask", "svibjax.formats.svib_writer")}


def list_tasks() -> list[str]:
    """Every id that `make` takes."""
    return [name for family in _FAMILIES.values() for name in importlib.import_module(family.tasks).TASK_IDS]


def native_format(task: Task) -> Any:
    """The module that lays out this task's family as it was published."""
    return importlib.import_module(_FAMILIES[task.id.partition("/")[0]].native)


def make(task_id: str, **options: Any) -> Task:
    """One split of one task. Nothing is compiled, and no device is touched, until the first example.

    Args:
        task_id: One of `list_tasks()`, in any letter case.
        split: "train" (the default), "val", "test_id", or "test" for the held-out binds.
        alpha: The share of binds that training sees, from 0 to 0.8; 0.6 by default.
        seed: Chooses the examples; 0 by default.
        split_seed: Draws a new family of splits, nested across α, in place of the published one.
        image_size: One side, or (height, width); 128 by default.
        quality: "default" or "high".
        mesh: The `jax.sharding.Mesh` that batches are split over; all devices by default.

    Raises:
        SvibjaxError: For an unknown id or option, or a value out of range.
    """
    task_id = match_name("task", task_id, list_tasks())
    family = _FAMILIES[task_id.partition("/")[0]]
    task_class = getattr(importlib.import_module(family.tasks), family.task_class)
    known = list(inspect.signature(task_class).parameters)[1:]
    return task_class(task_id, **{match_name("option", name, known): value for name, value in options.items()})
