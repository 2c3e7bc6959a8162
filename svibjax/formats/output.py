"""Write output without ever replacing something that is not ours."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import jax

import svibjax
from svibjax.core.errors import SvibjaxError

MANIFEST = ".svibjax.json"  # hidden, as the original loaders take every visible entry for an episode
MANIFEST_FORMAT = 1
_PARTIAL = ".svibjax-partial-"
_DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@contextlib.contextmanager
def reporting_disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SvibjaxError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place, "
            "then run the command again."
        ) from None


def claim_folder(folder: Path, recipe: Mapping[str, Any]) -> None:
    """Make `folder` ours, or check that it holds only what the same `recipe` wrote before."""
    recipe = json.loads(json.dumps(recipe))
    with reporting_disk_errors(folder):
        if folder.exists() and not folder.is_dir():
            raise SvibjaxError(f"{folder} is a file, and the output is a folder; choose another --out.")
        if (folder / MANIFEST).exists():
            _check_manifest(folder, recipe)
            return
        names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
        if others := [name for name in names if name not in _DESKTOP_LITTER and not name.startswith(_PARTIAL)]:
            raise SvibjaxError(
                f"{folder} already holds other data ({others[0]}), and nothing was written; "
                "choose a new or empty folder with --out."
            )
        manifest = {"format": MANIFEST_FORMAT, "recipe": recipe, "svibjax": svibjax.__version__, "jax": jax.__version__}
        write_file(folder / MANIFEST, json.dumps(manifest, indent=2).encode())


def _check_manifest(folder: Path, recipe: dict[str, Any]) -> None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format"]
        held = dict(manifest["recipe"]) if version == MANIFEST_FORMAT else None
    except (ValueError, KeyError, TypeError):
        raise SvibjaxError(
            f"{folder / MANIFEST} is damaged, so the folder's contents are unknown; choose another folder with --out."
        ) from None
    if held is None:
        raise SvibjaxError(
            f"{folder} was written in format {version!r} and this svibjax knows {MANIFEST_FORMAT}; "
            "upgrade svibjax, or choose another folder with --out."
        )
    if changed := [name for name in recipe | held if held.get(name) != recipe.get(name)]:
        raise SvibjaxError(
            f"{folder} holds data made with {changed[0]} = {held.get(changed[0])!r}, not {recipe.get(changed[0])!r}, "
            "and nothing was written; use the same options, or choose another folder with --out."
        )


def _partial(path: Path) -> Path:
    return path.with_name(f"{_PARTIAL}{path.name}")


def write_file(path: Path, content: bytes) -> None:
    """The file appears whole or not at all."""
    with reporting_disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _partial(path).write_bytes(content)
        _partial(path).replace(path)


@contextlib.contextmanager
def writing_text(path: Path) -> Iterator[IO[str]]:
    """A UTF-8 file to fill bit by bit, which appears whole or not at all."""
    with reporting_disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _partial(path).open("w", encoding="utf-8", newline="") as file:
            yield file
        _partial(path).replace(path)


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """The folder appears with all its files or not at all."""
    with reporting_disk_errors(path):
        shutil.rmtree(_partial(path), ignore_errors=True)  # left by a run that was killed
        _partial(path).mkdir()
        for name, content in files.items():
            (_partial(path) / name).write_bytes(content)
        _partial(path).rename(path)
