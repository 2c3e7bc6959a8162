"""Atomic writes, which leave a complete file or none, and reads with a limit on size and path."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import IO, Any

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.files.stores import is_remote, reporting_store_errors, upload

# The name of a file or folder starts with this prefix until it is complete.
PARTIAL = ".svibjax-partial-"


def read_bounded(path: Path, most: int) -> bytes:
    """Read a whole file, and raise `SvibjaxError` if it is unreadable or larger than `most` bytes."""
    with reporting_store_errors(path):
        try:
            with path.open("rb") as file:
                # A pipe reports a size of 0, so the read itself needs a limit too.
                size = file.size if is_remote(path) else os.fstat(file.fileno()).st_size  # type: ignore[attr-defined]
                content = b"" if size > most else file.read() if size else file.read(most + 1)
        except OSError as error:
            if is_remote(path) and not isinstance(error, FileNotFoundError):
                raise
            raise SvibjaxError(f"Cannot read {path}: {error.strerror or 'it is absent'}. Check the path.") from None
    if max(size, len(content)) > most:
        raise SvibjaxError(
            f"{path} is larger than {most // 2**20:,} MiB, the most for such a file; check the path, or split it."
        )
    return content


def inside(folder: Path, name: str) -> Path:
    """Join `folder` and a relative path that came from a data file, and refuse a path that leaves the folder.

    The path may use forward or backward slashes.
    """
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts or "\0" in name:
        raise SvibjaxError(f"The path {name!r} leads outside {folder}; a dataset's paths must stay inside it.")
    return folder.joinpath(*path.parts)


@contextlib.contextmanager
def reporting_disk_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` or an object store's error from writing `path` into a `SvibjaxError` that gives the remedy."""
    try:
        with reporting_store_errors(path):
            yield
    except OSError as error:
        raise SvibjaxError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place, "
            "then run the command again."
        ) from None


def _partial(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{path.name}")


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a temporary local path at which to write a file, which `publish` then moves to `path`.

    The draft is deleted if the block raises an exception.
    """
    if is_remote(path):
        with tempfile.TemporaryDirectory(prefix="svibjax-") as folder:
            yield Path(folder, "draft")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield _partial(path)
    except BaseException:
        _partial(path).unlink(missing_ok=True)
        raise


def publish(draft: Path, path: Path, *, durable: bool = False) -> None:
    """Move a finished draft to `path` atomically. With `durable`, it is synced first so as to survive a power loss."""
    if is_remote(path):
        return upload(draft, path)
    if durable:
        with draft.open("ab") as file:
            os.fsync(file.fileno())
    draft.replace(path)


@contextlib.contextmanager
def writing(path: Path, mode: str = "w", *, durable: bool = False) -> Iterator[IO[Any]]:
    """Open a file for writing, such that it appears at `path` only if the block ends without an error.

    Text is written as UTF-8, with its line endings unchanged. See `publish` for `durable`.
    """
    with reporting_disk_errors(path), drafting(path) as draft:
        text: Document = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
        with draft.open(mode, **text) as file:
            yield file
        publish(draft, path, durable=durable)


def write_file(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write a file atomically, and create its parent folders. See `publish` for `durable`."""
    if is_remote(path):
        with reporting_store_errors(path):
            return upload(content, path)
    with writing(path, "wb", durable=durable) as file:
        file.write(content)


def write_first(path: Path, content: bytes) -> bool:
    """Write the file that marks a folder as ours, and return False if another writer created it first.

    Only an object store can return False. It has no locks, so it is asked to create the object only if it is new. On a
    disk the caller must hold a lock.
    """
    if not is_remote(path):
        write_file(path, content, durable=True)
        return True
    with reporting_store_errors(path), contextlib.suppress(FileExistsError):
        upload(content, path, only_new=True)
        return True
    return False


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """Write files into a folder, by name. A new folder on a disk appears with all its files or not at all."""
    if is_remote(path) or path.exists():
        for name, content in files.items():
            write_file(path / name, content)
        return
    with reporting_disk_errors(path):
        shutil.rmtree(_partial(path), ignore_errors=True)  # left by a run that was killed
        _partial(path).mkdir()
        for name, content in files.items():
            (_partial(path) / name).write_bytes(content)
        _partial(path).rename(path)


def as_json(document: Mapping[str, object]) -> str:
    """Serialise a document in the layout that all of our JSON files share."""
    return json.dumps(document, indent=1)


def rounded(values: object, digits: int = 6) -> Any:
    """Convert an array to nested lists of floats for JSON, rounded to `digits` decimals and without negative zeros."""
    return (np.round(np.asarray(values, np.float64), digits) + 0.0).tolist()
