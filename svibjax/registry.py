"""Task ids, and the family behind each."""

import importlib
import inspect
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.task import Task
from svibjax.formats.native import NativeFormat
from svibjax.formats.svib_definition import names_a_file, read_definition
from svibjax.tasks.svib.definitions import check_own_id, identify, is_own_id
from svibjax.tasks.svib.task import SvibTask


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
    try:
        task_id = match_name("task", task_id, list_tasks())
    except SvibjaxError as error:
        raise SvibjaxError(f"{error} Or name a .toml file that defines a world.") from None
    return task_id, _FAMILIES[task_id.partition("/")[0]]


def family_name(task: Task) -> str:
    """One of "svib", "stupd", "vsr" or "motion". A world of the user's own is "svib"."""
    return task.id.partition("/")[0]


def native_format(task_id: str) -> NativeFormat:
    """For an id, or the path of a definition."""
    family = _FAMILIES["svib"] if is_own_id(task_id) or names_a_file(task_id) else _family(task_id)[1]
    return cast(NativeFormat, importlib.import_module(family.native))


def make(task_id: str | os.PathLike[str] | Mapping[str, Any], **options: Any) -> Task:
    """One split of one task. Nothing is compiled, and no device is touched, until the first example.

    A family's page of the manual lists its further options.

    Args:
        task_id: One of `list_tasks()`, in any letter case; or a world and rule of your own, as the path
            of a TOML file or as a dictionary with the same keys (docs/extending.md).
        split: "train" (the default), "val", "test_id", or "test" for the held-out binds.
        alpha: The share of binds that training sees, from 0 to 0.8. SVIB's default is 0.6.
        seed: Chooses the examples; 0 by default.
        split_seed: Draws a new family of splits, nested across α, in place of the published one.
        steps: SVIB applies its rule this many times, and adds the fields `frames` and `factors`.
        strict: SVIB keeps held-out binds out of every training frame.
        image_size: One side, or (height, width); 128 by default.
        quality: "default" or "high".
        mesh: The `jax.sharding.Mesh` that batches are split over; all devices by default.

    Raises:
        SvibjaxError: For an unknown id or option, or a value out of range.
    """
    if isinstance(task_id, Mapping) or names_a_file(task_id):
        task_id, defined = identify(task_id) if isinstance(task_id, Mapping) else read_definition(task_id)
        options |= defined
    task_class: type[Task] = SvibTask
    if is_own_id(task_id):
        task_id = check_own_id(str(task_id))
    else:
        task_id, family = _family(str(task_id))
        task_class = importlib.import_module(family.tasks).TASKS[task_id]
    known = list(inspect.signature(task_class).parameters)[1:]
    return task_class(task_id, **{match_name("option", name, known): value for name, value in options.items()})
