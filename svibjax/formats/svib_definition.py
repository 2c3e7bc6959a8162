"""The definitions of users' own worlds: in TOML files, and in the manifests of their exports."""

import functools
import os
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from svibjax.core.errors import SvibjaxError
from svibjax.formats.manifest import MANIFEST, read_export
from svibjax.formats.text_records import read_text
from svibjax.tasks.svib.definitions import Definition, identify, parse_definition

_LARGEST = 2**20


class StoredDefinition(NamedTuple):
    task_id: str
    definition: Definition


def names_a_file(task: Any) -> bool:
    """Whether what was given in place of a task id is the path of a definition."""
    return isinstance(task, os.PathLike) or (isinstance(task, str) and task.strip().casefold().endswith(".toml"))


def read_definition(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The id and options of the file's task."""
    path = Path(path).expanduser()
    if os.path.isfile(path) and path.stat().st_size > _LARGEST:  # noqa: PTH113 (it never raises)
        raise SvibjaxError(f"{path} is larger than 1 MiB, which no definition of a world is; check the path.")
    text = read_text(path)
    try:
        return identify(tomllib.loads(text), path.stem)
    except SvibjaxError as error:
        raise SvibjaxError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise SvibjaxError(
            f'{path} is not valid TOML: {error}. Mend it; text goes in straight quotes, as in rule = "color = shape".'
        ) from None


def stored_definition(folder: Path) -> StoredDefinition | None:
    """That of an export of an own world. Any other folder has none."""
    try:
        status = (folder / MANIFEST).stat()
    except OSError:
        return None
    return _stored(folder.absolute(), (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=8)
def _stored(folder: Path, version: tuple[int, ...]) -> StoredDefinition | None:
    try:
        export = read_export(folder)
    except SvibjaxError:
        return None
    document = export.options.get("definition")
    return None if document is None else StoredDefinition(export.task_id, parse_definition(document))
