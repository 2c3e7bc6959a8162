"""Combine the results of several benchmark folders in one table. A cell is one model, task and seed."""

import os
from collections.abc import Iterable
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import PathLike
from svibjax.files.output import write_file
from svibjax.files.stores import absolute, as_path, names_in, reporting_store_errors
from svibjax.io.manifest import foreign_names
from svibjax.suites.cells import differing_options
from svibjax.suites.documents import PUBLISHED_IMAGES, CellResult
from svibjax.suites.folders import read_cells, read_settings
from svibjax.suites.results import by_row, is_finished, rows_of, title_of, unlike_traits
from svibjax.suites.tables import Results, write_results

# This file marks a folder that `compare` wrote, and so may overwrite.
_MARK = ".svibjax-comparison"


def _cells_in(folder: Path) -> dict[str, CellResult]:
    """Read the cells of a benchmark's folder, and add each one's `name` and `folder`."""
    cells = read_cells(folder)
    for name in (name for name, cell in cells.items() if cell is None and (folder / name).is_dir()):
        raise SvibjaxError(f"{folder / name}.json is damaged; run its benchmark again, which scores that cell anew.")
    return {name: cell | {"name": name, "folder": str(folder)} for name, cell in cells.items() if cell}


def _check_alike(cells: list[CellResult]) -> None:
    """Refuse cells that were run on different versions of the same task."""
    firsts: dict[object, CellResult] = {}
    for cell in cells:
        if (first := firsts.setdefault(cell["task"], cell))["task_version"] != cell["task_version"]:
            raise SvibjaxError(
                f"{first['folder']} has version {first['task_version']} of {cell['task']}, and {cell['folder']} "
                f"version {cell['task_version']}. Their scores do not compare; run both with one svibjax."
            )


def _label_variants(cells: list[CellResult]) -> None:
    """Extend each cell's `variant` with the options that vary among the cells of its task, such as the image size."""
    settings = [cell["task_options"] | (PUBLISHED_IMAGES if "data" in cell else {}) for cell in cells]
    differing = differing_options([cell["task"] for cell in cells], settings)
    for cell, own in zip(cells, differing, strict=True):
        texts = [
            text
            for name, text in own.items()
            if name not in ("alpha", "seed", "split") and f"{name}=" not in cell["variant"] and text != "images=null"
        ]
        cell["variant"] = ", ".join(filter(None, (cell["variant"], *texts)))


def _label_models(cells: list[CellResult]) -> None:
    """Append the folder to a model's name if its cells from different folders cannot be pooled as seeds.

    They can be pooled only if they were trained and scored in the same way, and no seed occurs twice.
    """
    unlike = {
        model
        for (_, _, model, _), members in by_row(cells).items()
        if len({cell["folder"] for cell in members}) > 1
        and (any(unlike_traits(members)) or len({cell["seed"] for cell in members}) < len(members))
    }
    for cell in (cell for cell in cells if cell["model"] in unlike):
        cell["model"] = f"{cell['model']} ({cell['folder']})"


def compare(folders: PathLike | Iterable[PathLike], *, out: PathLike | None = None) -> Results:
    """Combine the results of several benchmarks in one table.

    If the folders hold different seeds of a model that was trained and scored in the same way, the seeds are pooled in
    one row.

    Args:
        folders: The folders `out` of `benchmark`.
        out: A folder in which to write the tables and the plot. It must be new, empty or an earlier comparison.

    Returns:
        The combined results, as `benchmark` returns them. They print as Markdown.

    Raises:
        SvibjaxError: If the folders hold different versions of a task, or if a result is damaged.

    Examples:
        >>> from pathlib import Path
        >>> import svibjax
        >>> suite = 'cells = [{ tasks = ["stupd/temporal"], count = 8, train = { steps = 2 } }]'
        >>> _ = Path("quick.toml").write_text(suite)
        >>> for seed in (0, 1):
        ...     _ = svibjax.benchmark("quick.toml", model="time-only", preset="tiny", seeds=[seed], out=f"seed-{seed}")
        >>> [(row.model, row.seeds) for row in svibjax.compare(["seed-0", "seed-1"]).rows]
        [('time-only', (0, 1))]
    """
    named = [folders] if isinstance(folders, str | os.PathLike) or not isinstance(folders, Iterable) else folders
    paths, titles = list({absolute(path): path for path in map(as_path, named)}.values()), []
    held: list[CellResult] = []
    if not paths:
        raise SvibjaxError("No folder is named; give the --out folders of `svibjax benchmark`.")
    for path in paths:
        with reporting_store_errors(path):
            titles.append(title_of(read_settings(path)))
            held += _cells_in(path).values()
    cells = [cell for cell in held if is_finished(cell)]
    _check_alike(cells)
    _label_variants(cells)
    _label_models(cells)
    failed = {f"{cell['folder']}/{cell['name']}": cell["error"] for cell in held if not is_finished(cell)}
    results = Results("; ".join(dict.fromkeys(titles)), rows_of(cells), tuple(cells), failed, ())
    if out is not None:
        with reporting_store_errors(target := as_path(out)):
            if target.is_file() or (_MARK not in (names := names_in(target)) and foreign_names(names, ())):
                raise SvibjaxError(f"{target} holds other files, and was left alone; choose a new or empty --out.")
            write_file(target / _MARK, b"svibjax compare writes here\n")
            write_results(results, target)
    return results
