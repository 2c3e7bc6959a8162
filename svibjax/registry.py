"""Task ids, and the family behind each."""

import importlib
import inspect
from typing import Any, NamedTuple, cast

from svibjax.core.errors import match_name
from svibjax.core.task import Task
from svibjax.formats.native import NativeFormat


class Family(NamedTuple):
    """Modules, imported when first needed.

    `tasks` has `TASKS`, the class of each id. `native` is a `NativeFormat`.
    """

    tasks: str
    native: str


_FAMILIES = {
    "svib": Family("svibjax.tasks.svib.task", "svibjax.formats.svib_writer"),
    "stupd": Family("svibjax.tasks.stupd.task", "svibjax.formats.stupd_writer"),
    "vsr": Family("svibjax.tasks.vsr.task", "svibjax.formats.vsr_writer"),
    "motion": Family("svibjax.tasks.motion.task", "svibjax.formats.motion_writer"),
}


def list_tasks() -> list[str]:
    """Every id that `make` takes."""
    return [name for family in _FAMILIES.values() for name in importlib.import_module(family.tasks).TASKS]


def _family(task_id: str) -> tuple[str, Family]:
    """The id as it is spelled, and its family."""
    task_id = match_name("task", task_id, list_tasks())
    return task_id, _FAMILIES[task_id.partition("/")[0]]


def family_name(task: Task) -> str:
    """One of "svib", "stupd", "vsr" or "motion". A world of the user's own is "svib"."""
    return task.id.partition("/")[0]


def native_format(task_id: str) -> NativeFormat:
    return cast(NativeFormat, importlib.import_module(_family(task_id)[1].native))


def make(task_id: str, **options: Any) -> Task:
    """One split of one task. Nothing is compiled, and no device is touched, until the first example.

    A family's page of the manual lists its further options.

    Args:
        task_id: One of `list_tasks()`, in any letter case.
        split: "train" (the default), "val", "test_id", or "test" for the held-out binds.
        alpha: The share of binds that training sees, from 0 to 0.8. SVIB's default is 0.6.
        seed: Chooses the examples; 0 by default.
        split_seed: Draws a new family of splits, nested across α, in place of the published one.
        image_size: One side, or (height, width); 128 by default.
        quality: "default" or "high".
        mesh: The `jax.sharding.Mesh` that batches are split over; all devices by default.

    Raises:
        SvibjaxError: For an unknown id or option, or a value out of range.
    """
    task_id, family = _family(task_id)
    task_class = importlib.import_module(family.tasks).TASKS[task_id]
    known = list(inspect.signature(task_class).parameters)[1:]
    return task_class(task_id, **{match_name("option", name, known): value for name, value in options.items()})
