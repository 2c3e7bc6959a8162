"""Files that appear whole or not at all, and reads that stay within bounds."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document

PARTIAL = ".svibjax-partial-"


def read_bounded(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            size = os.fstat(file.fileno()).st_size
            content = b"" if size > most else file.read() if size else file.read(most + 1)
    except OSError as error:
        raise SvibjaxError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    if max(size, len(content)) > most:
        raise SvibjaxError(
            f"{path} is larger than {most // 2**20:,} MiB, the most for such a file; check the path, or split it."
        )
    return content


def inside(folder: Path, name: str) -> Path:
    """The path that a data file names, with either kind of slash. It may not lead out of `folder`."""
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts or "\0" in name:
        raise SvibjaxError(f"The path {name!r} leads outside {folder}; a dataset's paths must stay inside it.")
    return folder.joinpath(*path.parts)


@contextlib.contextmanager
def reporting_disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SvibjaxError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place, "
            "then run the command again."
        ) from None


def _partial(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{path.name}")


@contextlib.contextmanager
def writing(path: Path, mode: str = "w", *, durable: bool = False) -> Iterator[IO[Any]]:
    """A file to fill bit by bit, with text in UTF-8. A `durable` one also outlasts a loss of power."""
    with reporting_disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        text: Document = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
        try:
            with _partial(path).open(mode, **text) as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            _partial(path).replace(path)
        except BaseException:
            _partial(path).unlink(missing_ok=True)
            raise


def write_file(path: Path, content: bytes, *, durable: bool = False) -> None:
    with writing(path, "wb", durable=durable) as file:
        file.write(content)


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """The folder appears with all its files or not at all."""
    with reporting_disk_errors(path):
        shutil.rmtree(_partial(path), ignore_errors=True)  # left by a run that was killed
        _partial(path).mkdir()
        for name, content in files.items():
            (_partial(path) / name).write_bytes(content)
        _partial(path).rename(path)


def as_json(document: Document) -> str:
    def refuse(_: object) -> None:
        raise SvibjaxError(
            "The task would be stored, and no file can hold a rule that is a function; write it as text."
        )

    return json.dumps(document, indent=1, default=refuse)
