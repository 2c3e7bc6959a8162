"""The WebDataset format: tar files in which example N is an `N.<name>.npy` for each picture, and `N.labels.npz`."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.files.pictures import picture_modes
from svibjax.files.stores import open_sparsely, reporting_store_errors
from svibjax.io.plain import shard_layout_of
from svibjax.tasks.task import Task

_LABELS = "labels.npz"


def shard_name(task: Task, number: int) -> str:
    """The path of a shard within an export. Shards are numbered consecutively, so that a brace pattern names them."""
    return f"data/{shard_layout_of(task).stem(task)}-{number:06d}.tar"


def members_of(task: Task, index: int, example: Record) -> dict[str, bytes]:
    """The files of one example, by their names in its shard."""
    members, pictures = {}, picture_modes(task.frames)
    for name, array in shard_layout_of(task).arrays(example).items():
        np.save(file := io.BytesIO(), array)
        members[f"{index}.{name}.npy"] = file.getvalue()
    labels: Document = {name: example[name] for name in sorted(example) if name not in pictures}
    np.savez_compressed(file := io.BytesIO(), **labels)
    return members | {f"{index}.{_LABELS}": file.getvalue()}


def add_members(archive: tarfile.TarFile, members: Mapping[str, bytes]) -> None:
    """Append files to a shard. They have no owner or time, so that an export's bytes are always the same."""
    for name, content in members.items():
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))


def _read_members(path: Path, index: int, suffixes: tuple[str, ...]) -> dict[str, io.BytesIO]:
    """Read the files of one example that end in one of the `suffixes`, by their names after the example's number."""
    members = {}
    with open_sparsely(path) as file, tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            key, _, name = member.name.partition(".")
            if key == str(index) and name.endswith(suffixes) and member.isfile():
                members[name] = io.BytesIO(archive.extractfile(member).read())  # type: ignore[union-attr]
            elif key != str(index) and members:
                break
    return members


def read_example(task: Task, path: Path, index: int, *, has_pictures: bool) -> dict[str, np.ndarray]:
    """Read the fields of example `index` from the shard that holds it."""
    try:
        with reporting_store_errors(path, but=FileNotFoundError):
            members = _read_members(path, index, (_LABELS, *[".npy"] * has_pictures))
        labels = dict(np.load(members.pop(_LABELS)))
        arrays = {name.removesuffix(".npy"): np.load(content) for name, content in members.items()}
        return labels | shard_layout_of(task).pictures(arrays) if has_pictures else labels
    except SvibjaxError:
        raise
    except (OSError, ValueError, LookupError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise SvibjaxError(
            f"Cannot read example {index} of {path} ({error!r}); run `svibjax verify` on its export."
        ) from None
