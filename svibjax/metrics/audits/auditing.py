"""From a task to its audit."""

import importlib
from collections.abc import Callable
from typing import cast

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.keys import MAX_INDEX
from svibjax.core.task import Task
from svibjax.metrics.audits.checks import Audit
from svibjax.metrics.audits.survey import FamilyAudit, take_survey
from svibjax.registry import family_name, make

COUNT, PICTURES = 4_096, 64
_FAMILIES = {"svib": "svib", "stupd": "stupd", "vsr": "captions", "motion": "motion"}  # modules of this package


def _with_split(task: Task, split: str) -> Task:
    try:
        return make(task.id, **task.options | {"split": split, "mesh": task.mesh})
    except SvibjaxError as error:
        raise SvibjaxError(f"An audit needs every split, and {split!r} cannot be made. {error}") from None


def audit(
    task: Task, *, count: int = COUNT, pictures: int = PICTURES, progress: Callable[[int, int], object] | None = None
) -> Audit:
    """Check what a task promises against examples of all its splits, whichever one `task` is.

    Args:
        count: The first examples of each split to sample. A smaller split is taken whole.
        pictures: How many of those to render, for the checks of visibility.
        progress: Called with the examples done and their total.
    """
    if not isinstance(task, Task):
        raise SvibjaxError(f"{task!r} is no task; pass what svibjax.make() returns.")
    count, pictures = check_integer("count", count, 2, MAX_INDEX), check_integer("pictures", pictures, 0, MAX_INDEX)
    family = cast(FamilyAudit, importlib.import_module(f"{__package__}.{_FAMILIES[family_name(task)]}"))
    tasks = {split: _with_split(task, split) for split in task.split_sizes}
    counts = {split: min(count, size) for split, size in task.split_sizes.items()}
    rendered = {split: min(pictures, size) for split, size in counts.items()}
    done, total = 0, sum(counts.values()) + sum(rendered.values())

    def advance(examples: int) -> None:
        nonlocal done
        done += examples
        if progress:
            progress(done, total)

    checks = tuple(family.check(take_survey(family, tasks, counts, rendered, advance)))
    options = {name: value for name, value in task.options.items() if name != "split"}
    return Audit(task.id, options, counts, rendered, checks)
