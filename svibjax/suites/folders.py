"""A benchmark's folder: `benchmark.json` holds its settings, and each cell has a run and a checksummed result."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import filelock

from svibjax.baselines.config import differences
from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.files.output import as_json, read_bounded, reporting_disk_errors, write_first
from svibjax.files.stores import each_in, is_file, is_remote, names_in
from svibjax.io.manifest import foreign_names
from svibjax.io.receipts import find_sealed
from svibjax.suites.documents import CellResult, Settings
from svibjax.suites.earlier import migrated_cell, migrated_entry
from svibjax.suites.results import RESULTS_FORMAT, is_finished
from svibjax.suites.tables import RESULTS

SETTINGS = "benchmark.json"
_MAX_BYTES = 2**26


def read_settings(folder: Path) -> Settings:
    """Read a folder's `benchmark.json`, and refuse one that is damaged or of a newer format."""
    if not is_file(folder / SETTINGS):
        raise SvibjaxError(f"{folder} has no {SETTINGS}; name the --out folder of `svibjax benchmark`.")
    content = read_bounded(folder / SETTINGS, _MAX_BYTES)
    try:
        settings: Settings = json.loads(content)
        if (version := settings["format"]) in range(1, RESULTS_FORMAT + 1):
            # Look up every required key, so that a missing one is reported as damage.
            _ = [
                (entry["task"], entry["task_version"], dict(entry["options"])) for entry in settings["suite"]["entries"]
            ]
            _ = settings["suite"]["name"], settings["suite"]["version"], settings["preset"]
            return settings
    except (ValueError, KeyError, TypeError, RecursionError):
        raise SvibjaxError(f"{folder / SETTINGS} is damaged; remove it, and run its benchmark again.") from None
    raise SvibjaxError(f"{folder} is a benchmark of format {version!r}, which is newer; upgrade svibjax.")


def check_folder(folder: Path, settings: Settings) -> bool:
    """Return True if the folder already holds this benchmark, and False if it is new or empty. Refuse any other."""
    if SETTINGS not in (names := names_in(folder)):
        if folder.is_file() or foreign_names(names, [".lock"]):
            raise SvibjaxError(f"{folder} holds other files, and was left alone; choose a new or empty --out.")
        return False
    held: Document = dict(read_settings(folder))
    held["suite"]["entries"] = list(map(migrated_entry, held["suite"]["entries"]))
    for each in (held, wanted := json.loads(as_json(settings))):
        each["suite"]["entries"] = {f"entry {n}": entry for n, entry in enumerate(each["suite"]["entries"], 1)}
        del each["format"]
    if changed := differences(held, wanted):
        raise SvibjaxError(
            f"{folder} holds another benchmark, and was left alone: {'; '.join(changed[:3])}. "
            "Give its options, or choose another --out."
        )
    return True


@contextlib.contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Lock the folder's shared files against other shards. A bucket has no locks, but its writes are atomic."""
    with contextlib.ExitStack() as stack:
        if not is_remote(folder):
            with reporting_disk_errors(folder):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(folder / ".lock"))
        yield


def claim(folder: Path, settings: Settings) -> None:
    """Write `benchmark.json` to a new or empty folder, or check that the folder has the same settings."""
    check_folder(folder, settings)  # checked first, so that no lock file is left in someone else's folder
    with alone_in(folder):
        if not check_folder(folder, settings) and not write_first(folder / SETTINGS, as_json(settings).encode()):
            check_folder(folder, settings)


def read_cells(folder: Path) -> dict[str, CellResult | None]:
    """Read each cell's result or failure, by the cell's name. A damaged file gives None."""
    names = [
        name
        for name in names_in(folder)
        if name.endswith(".json") and name not in (SETTINGS, RESULTS) and name[0] != "."
    ]

    def read(name: str) -> CellResult | None:
        cell = cast(CellResult | None, find_sealed(folder / name))
        return migrated_cell(cell, folder / name.removesuffix(".json")) if cell and is_finished(cell) else cell

    return {name.removesuffix(".json"): cell for name, cell in zip(names, each_in(folder, read, names), strict=True)}
