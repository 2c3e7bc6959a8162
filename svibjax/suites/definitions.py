"""Read and validate a suite, from its TOML file or from Python. docs/benchmarks.md gives the format."""

import dataclasses
import json
import os
from collections.abc import Collection, Mapping, Sequence
from importlib import resources
from pathlib import Path

from svibjax.baselines.arguments import adjusted
from svibjax.baselines.recipes import preset_recipe
from svibjax.core.errors import SvibjaxError, check_integer, match_name, unknown_name
from svibjax.core.stream import MAX_POOL
from svibjax.core.types import Document, PathLike
from svibjax.evaluation.problem import Problem
from svibjax.files.definitions import names_a_file, read_definition
from svibjax.files.output import as_json
from svibjax.files.stores import local_path
from svibjax.registry import TaskName, as_task, make, problems_of
from svibjax.suites.documents import PUBLISHED_IMAGES, StoredEntry, StoredSuite
from svibjax.tasks.task import Task

SUITES = ("svib", "stupd", "vsr", "motion", "dynamics", "movi", "violations", "smoke")
SUITE_FORMAT = 1
MOST_CELLS = 10_000

SuiteLike = PathLike | Mapping[str, object] | Task | Sequence[Task | TaskName]
"""A built-in suite's name, a suite's TOML file or a dictionary with the same keys, or one or more tasks."""

_KEYS = ("format", "name", "version", "cells")
_CELL_KEYS = ("tasks", "alpha", "count", "options", "train", "data")
_TRAIN_KEYS = ("steps", "batch_size", "learning_rate", "episodes", "bfloat16", "rollout_steps")
# The task options that a suite may not set under `options`, each with the remedy for its error message.
_SET_ELSEWHERE = {
    "alpha": "give it beside tasks",
    "seed": "use --seeds",
    "split": "a cell has them all",
    "mesh": "leave it out",
    "steps": "give train.steps or train.rollout_steps",
}


def every_option(task: Task, given: Collection[str]) -> Document:
    """All the options that an entry fixes for its task, including the ones at their defaults.

    The seed and the split vary between cells, and the image size comes from the preset, so these three are left out
    unless `given` names them.
    """
    left_open = {"seed", "split", "image_size"} - {*given}
    return {name: value for name, value in task.options.items() if name not in left_open}


def _published_problem(task: Task) -> Problem:
    """The problem that can find a task's splits among the published files."""
    for problem in problems_of(task).values():
        if problem.published_options is not None and problem.fits(task):
            return problem
    raise SvibjaxError(f"data is for SVIB's twelve published tasks, and not for {task.id}; leave one of them out.")


@dataclasses.dataclass(frozen=True)
class Entry:
    """One task of a suite, at one value of α, which sets how many combinations of factor values training sees.

    Attributes:
        task: The task.
        options: The options for `make` that the suite gives.
        train: The options that apply only to training, such as `steps`.
        count: The number of examples of each split to score, or None for the scorer's default.
        data: The folder of the published files to train and score on, or None for generated examples.
    """

    task: Task
    options: Document
    train: Document
    count: int | None
    data: Path | None = None

    @property
    def images(self) -> Document:
        """What tells an entry of published images from one of generated images, in names and tables."""
        return dict(PUBLISHED_IMAGES) if self.data else {}

    def published_splits(self) -> tuple[Path, Path] | None:
        """The published training folder and test folder, if the entry has `data`. Raises if they are not there."""
        return _published_problem(self.task).published_splits(self.data, self.task) if self.data else None

    @property
    def document(self) -> StoredEntry:
        """The entry as JSON values, so that it equals what is read back from a file."""
        task = {"task": self.task.id, "task_version": self.task.version, "options": self.options}
        data = {"data": str(self.data)} if self.data else {}
        return json.loads(as_json(task | {"train": self.train, "count": self.count} | data))


@dataclasses.dataclass(frozen=True)
class Suite:
    """A named and versioned list of entries."""

    name: str
    version: int
    entries: tuple[Entry, ...]

    @property
    def document(self) -> StoredSuite:
        """The suite as JSON values. Every option is included, so that a later change of a default is detected."""
        entries = [entry.document | {"options": every_option(entry.task, entry.options)} for entry in self.entries]
        return {"name": self.name, "version": self.version, "entries": entries}


def _table(what: str, value: object, keys: tuple[str, ...] | None) -> Document:
    """Check that a TOML value is a table, which has no keys but `keys` if they are given."""
    if not isinstance(value, dict):
        raise SvibjaxError(f"{what} is {value!r:.60}; write a table.")
    for key in value:
        if keys and key not in keys:
            raise unknown_name(f"key of {what}", key, keys)
    return value


def _listed(what: str, value: object) -> list[object]:
    if not (listed := list(value) if isinstance(value, list | tuple) else [value]):
        raise SvibjaxError(f"{what} is empty; list at least one.")
    return listed


def _changed_options(task: Task) -> Document:
    """The options of a task object that are not at their defaults, and its image size. Its split does not matter."""
    task.check_current()
    defaults = task.options_type().checked(task.id).as_dict()
    changed = {name: value for name, value in task.options.items() if value != defaults[name] and name != "split"}
    if "seed" in changed:
        raise SvibjaxError(f"{task.id} was made with a seed; leave it out, and give seeds=[{changed['seed']}].")
    return changed | {"image_size": task.options["image_size"]}


def _entry(name: object, given: Document, train: Document, count: int | None, folder: Path, data: Path | None) -> Entry:
    """Make the entry of one item of `tasks`, with the options `given`."""
    if isinstance(name, Task):
        given = _changed_options(name) | given
        train = ({"rollout_steps": given.pop("steps")} if "steps" in given else {}) | train
        task = make(name.id, **given)
    elif isinstance(name, str | Path | dict):
        task = make(folder / local_path(str(name).strip()) if names_a_file(name) else name, **given)
    else:
        raise SvibjaxError(f"tasks holds {name!r:.60}; write task ids, or the paths of worlds, in quotes.")
    if data:
        given = {"alpha": task.options.get("alpha"), **(_published_problem(task).published_options or {}), **given}
        task = as_task(task, **given)
    # Store the options as the task normalises them, and a world's whole definition in place of its path.
    kept = {key: value for key, value in task.options.items() if key in given or (key == "definition" and value)}
    return Entry(task, kept, train, count, data)


def _entries(group: Document, folder: Path, most_entries: int, data: Path | None) -> list[Entry]:
    """Expand one `[[cells]]` table to an entry for each task and α.

    Its paths are relative to `folder`, and `data` replaces its key of that name.
    """
    options, train = (
        _table("options", group.get("options", {}), None),
        _table("train", group.get("train", {}), _TRAIN_KEYS),
    )
    if misplaced := sorted(options.keys() & _SET_ELSEWHERE.keys()):
        raise SvibjaxError(f"options has {misplaced[0]}; {_SET_ELSEWHERE[misplaced[0]]}.")
    if not isinstance(train.get("bfloat16", False), bool):
        raise SvibjaxError(f"bfloat16 is {train['bfloat16']!r}; write true or false.")
    numbers = (train.get(name) for name in _TRAIN_KEYS[:4])
    # Validate the training numbers now, since a wrong one would otherwise fail every cell in turn.
    adjusted(preset_recipe("own", "tiny"), *numbers)
    count = check_integer("count", group["count"], 1, MAX_POOL) if "count" in group else None
    names, alphas, entries = _listed("tasks", group.get("tasks", [])), _listed("alpha", group.get("alpha")), []
    if len(names) * len(alphas) > most_entries:
        raise SvibjaxError(f"It has more than {MOST_CELLS:,} cells; split it.")
    if data is None and "data" in group:
        if not isinstance(group["data"], str | Path):
            raise SvibjaxError(f"data is {group['data']!r:.60}; write the path of SVIB's published files, in quotes.")
        data = (folder / local_path(group["data"])).resolve()
    # If one task object has an α of its own, the default α of the others belongs in the tables too.
    shows_alpha = any("alpha" in _changed_options(name) for name in names if isinstance(name, Task))
    for name in names:
        own_alpha = name.options.get("alpha") if shows_alpha and isinstance(name, Task) else None
        for alpha in (own_alpha if each is None else each for each in alphas):
            given = options | ({} if alpha is None else {"alpha": alpha})
            entries.append(_entry(name, given, train, count, folder, data))
    return entries


def _parse(document: Document, path: Path, data: Path | None) -> Suite:
    if (version := document.get("format", SUITE_FORMAT)) != SUITE_FORMAT:
        raise SvibjaxError(f"Its format is {version!r}, and this svibjax knows {SUITE_FORMAT}; upgrade svibjax.")
    name = _table("a suite", document, _KEYS).get("name", path.stem)
    if not isinstance(name, str) or not 0 < len(name) <= 200:
        raise SvibjaxError(f"name is {name!r:.60}; write up to 200 characters, in quotes.")
    entries: list[Entry] = []
    for group in _listed("[[cells]]", document.get("cells", [])):
        entries += _entries(_table("[[cells]]", group, _CELL_KEYS), path.parent, MOST_CELLS - len(entries), data)
    seen = set()
    for entry in entries:
        if (key := json.dumps(entry.document | {"count": None, "data": bool(entry.data)}, sort_keys=True)) in seen:
            raise SvibjaxError(f"It lists {entry.task.id} twice with the same options; remove one.")
        seen.add(key)
    return Suite(name, check_integer("version", document.get("version", 1), 1, 10**9), tuple(entries))


def read_suite(suite: SuiteLike, data: PathLike | None = None) -> Suite:
    """Read and validate a suite. With `data`, all its cells are of the published files in that folder."""
    published = None if data is None else local_path(data).resolve()
    if not isinstance(suite, str | os.PathLike):
        document = dict(suite) if isinstance(suite, Mapping) else {"cells": [{"tasks": suite}]}
        return _parse(document, Path("tasks"), published)
    if names_a_file(suite):
        path = local_path(suite)
    else:
        path = Path(str(resources.files("svibjax.suites") / f"data/{match_name('suite', suite, SUITES)}.toml"))
    document = read_definition(path)
    try:
        return _parse(document, path, published)
    except SvibjaxError as error:
        raise SvibjaxError(f"In the suite {path}: {error}") from None
