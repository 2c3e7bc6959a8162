"""Bring the contents of a benchmark folder of an earlier format up to the current one, as they are read.

Format 1 omits options that were at their defaults, and has no `provenance`, the record of what was scored. Up to
format 2, the `figures` of a cell lack the accuracy on changed factors, which its `scores` hold.
"""

import contextlib
import dataclasses
import functools
import json
from pathlib import Path

from svibjax.baselines.config import CONFIG_FILE, read_config
from svibjax.baselines.models import MODELS
from svibjax.core.errors import SvibjaxError
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.scorers import provenance_of
from svibjax.files.output import as_json
from svibjax.files.stores import is_file
from svibjax.registry import problems_of, stored_task
from svibjax.suites.definitions import every_option
from svibjax.suites.documents import CellResult, StoredEntry
from svibjax.suites.figures import INSIDE, OUTSIDE, changed_factors
from svibjax.tasks.task import Task


@functools.lru_cache(1024)
def _task(task_id: str, version: int, options_json: str) -> Task | None:
    """Rebuild a stored task, or return None if that fails, so that its scores can still be shown.

    It fails, for example, if the plug-in that defines the task is not installed.
    """
    with contextlib.suppress(SvibjaxError):
        return stored_task(task_id, version, json.loads(options_json))
    return None


def migrated_entry(entry: StoredEntry) -> StoredEntry:
    """Fill in all the task options of an entry of a stored suite."""
    task = _task(entry["task"], entry["task_version"], json.dumps(entry["options"]))
    return entry if task is None else entry | {"options": json.loads(as_json(every_option(task, entry["options"])))}


def _was_oracle(cell: CellResult, run: Path) -> bool:
    """Whether a stored cell's model read true factors or geometry. `run` is the folder of the cell's run.

    If its run is gone, a model that is not named like a baseline is taken to be a user model. In format 1, every user
    model was given the true factors or geometry.
    """
    if is_file(run / CONFIG_FILE):
        return read_config(run).baseline.is_oracle
    if cell["model"] in MODELS:
        return MODELS[cell["model"]].is_oracle
    return any(problem.true_state for problem in problems_of(cell["task"]).values())


def _with_changed_factors(cell: CellResult) -> CellResult:
    figures = {(figure["name"], figure["split"]): figure for figure in cell["figures"]}
    for key, split in (("in_distribution", INSIDE), ("out_of_distribution", OUTSIDE)):
        if ("Exact match, %", split) in figures:
            model, copy = (cell["scores"][key][name]["factors"]["changed"] for name in ("model", "copy"))
            for figure in changed_factors(model, copy, split):
                figures.setdefault((figure.name, split), figure._asdict())
    return cell | {"figures": list(figures.values())}


def migrated_cell(cell: CellResult, run: Path) -> CellResult:
    """Fill in a finished cell's `task_options`, `figures` and `provenance`. `run` is its run's folder."""
    cell, options = _with_changed_factors(cell), cell["task_options"]
    if (task := _task(cell["task"], cell["task_version"], json.dumps(options))) is not None:
        cell = cell | {"task_options": json.loads(as_json(task.options))}
    if "provenance" in cell:
        return cell
    splits = ["test_id", "test"] if "in_distribution" in cell["scores"] else ["test"]
    named = (
        Provenance(cell["task"], cell["task_version"], " and ".join(splits), options["image_size"], cell["model"])
        if task is None
        else provenance_of(task, cell["model"], oracle=_was_oracle(cell, run), splits=splits)
    )
    return cell | {"provenance": json.loads(as_json(dataclasses.asdict(named)))}
