"""An export's manifest, which records how the folder was made, and the locks that let several processes fill it.

The manifest's `recipe` holds all that determines the files, such as the task, its version and its options. A folder is
written to only if it is empty or has an equal recipe. A receipt is a small file that lists finished files with their
checksums; see `svibjax.io.receipts`.
"""

import contextlib
import dataclasses
import errno
import itertools
import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NotRequired, TypedDict

import jax

import svibjax
from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.files.output import PARTIAL, inside, read_bounded, reporting_disk_errors, write_file, write_first
from svibjax.files.stores import is_file, is_remote, names_in

MANIFEST = ".svibjax.json"  # Hidden, because the original benchmarks' loaders take every visible entry for an episode.
# The folder that holds the receipts and the lock file.
BOOKKEEPING = ".svibjax"
MANIFEST_FORMAT = 4
MIX = "mix"  # the `command` in the recipe of a folder that holds several exports
MAX_COUNT = 10**8  # file names give the index in eight digits
LAYOUTS = ("native", "parquet", "arrayrecord", "webdataset", "chat")

_DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_LARGEST_MANIFEST = 2**24


class Manifest(TypedDict):
    """The contents of `.svibjax.json`. Only exports in format 2 or later have the optional keys.

    Attributes:
        format: The manifest's format number.
        recipe: The `command` that wrote the folder, and all that determines its files. For an export, that is the
            `task`, `task_version` and `layout`, and the task options that change the examples or their images.
        svibjax: The version of svibjax that first wrote to the folder.
        jax: The version of JAX that first wrote to the folder.
        options: All options of the task, as `make` takes them.
        unit: The number of examples that one receipt covers.
        vocabulary: The task's `vocabulary`.
        codes: The task's `codes`, which name the values of its integer fields.
        count: The number of examples in the finished export.
    """

    format: int
    recipe: Document
    svibjax: str
    jax: str
    options: NotRequired[Document]
    unit: NotRequired[int]
    vocabulary: NotRequired[Document]
    codes: NotRequired[Document]
    count: NotRequired[int]


@dataclasses.dataclass(frozen=True)
class Export:
    """The validated contents of an export's manifest.

    Attributes:
        task_id: The id of the exported task.
        task_version: The version of the task that made the examples.
        layout: The file format, which is one of `LAYOUTS`.
        options: The task's options, as `make` takes them.
        count: The number of examples in the finished export.
        unit: The number of examples that one receipt covers.
        document: The whole manifest, as it is stored.
    """

    task_id: str
    task_version: int
    layout: str
    options: Document
    count: int
    unit: int
    document: Manifest

    @property
    def has_receipts(self) -> bool:
        """Whether the export has receipts with checksums. Manifest format 1 has none."""
        return self.document["format"] > 1


def read_manifest(folder: Path) -> Manifest:
    """Read a folder's manifest, and check only that its format is known and that it has a recipe."""
    try:
        document = json.loads(read_bounded(folder / MANIFEST, _LARGEST_MANIFEST))
        version = document["format"]
        is_known = version in range(1, MANIFEST_FORMAT + 1)
        if is_known and not isinstance(document["recipe"], dict):
            raise TypeError
    except SvibjaxError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _damaged(folder) from None
    if not is_known:
        raise SvibjaxError(
            f"{folder} was written in format {version!r}, and this svibjax knows up to {MANIFEST_FORMAT}; "
            "upgrade svibjax."
        )
    return document


def is_export(folder: Path) -> bool:
    """Whether `export` wrote the folder. `render_svib` writes a manifest too, but its folders are not exports."""
    return is_file(folder / MANIFEST) and read_manifest(folder)["recipe"].get("command") == "generate"


def mix_parts(folder: Path) -> list[Path]:
    """The exports that make up a folder that `export_mix` wrote. Any other folder has none."""
    if not is_file(folder / MANIFEST) or (recipe := read_manifest(folder)["recipe"]).get("command") != MIX:
        return []
    if not (isinstance(names := recipe.get("parts"), list) and names and all(isinstance(name, str) for name in names)):
        raise _damaged(folder)
    return [inside(folder, name) for name in names]


def _damaged(folder: Path) -> SvibjaxError:
    return SvibjaxError(
        f"{folder / MANIFEST} is damaged, so the folder's contents are unknown; restore it, or use a new folder."
    )


def read_export(folder: Path) -> Export:
    """Read and validate the manifest of an export, whether or not the export is finished."""
    if not is_file(folder / MANIFEST):
        raise SvibjaxError(
            f"{folder} has no {MANIFEST}, so `svibjax generate` did not write it; name an export's own folder, "
            "and copy its hidden files with it. Published data has readers of its own, such as read_svib."
        )
    document = read_manifest(folder)
    recipe = dict(document["recipe"])
    if parts := mix_parts(folder):
        raise SvibjaxError(f"{folder} is a mix of several exports; name one of them, such as {parts[0]}.")
    if (command := recipe.pop("command", None)) != "generate":
        raise SvibjaxError(f"{folder} was written by the command {command!r}; name one that `svibjax generate` wrote.")
    task_id, version, layout = (recipe.pop(name, None) for name in ("task", "task_version", "layout"))
    options, unit, count = document.get("options", recipe), document.get("unit", 1), document.get("count", -1)
    if document["format"] == 1:  # format 1 held only SVIB's native layout, and recorded no count
        if not str(task_id).startswith("svib/"):
            raise _damaged(folder)
        count = next(index for index in itertools.count() if not (folder / f"{index:08d}").is_dir())
    has_numbers = type(unit) is type(count) is int and 0 < unit <= MAX_COUNT and 0 <= count <= MAX_COUNT
    if not (has_numbers and layout in LAYOUTS and isinstance(task_id, str) and isinstance(options, dict)):
        raise _damaged(folder)
    return Export(task_id, version, layout, options, count, unit, document)


def foreign_names(names: Iterable[str], ours: Collection[str]) -> list[str]:
    """Select the entries of a folder that may belong to the user, and so must not be written over.

    That is all `names` except those in `ours`, svibjax's half-written files, and file managers' files like .DS_Store.
    """
    return [name for name in names if name not in (*_DESKTOP_LITTER, *ours) and not name.startswith(PARTIAL)]


def _check_owner(folder: Path, recipe: Mapping[str, object]) -> Manifest | None:
    """Return the manifest of a folder with the same `recipe`, or None for an empty folder. Refuse any other folder."""
    if folder.is_file():
        raise SvibjaxError(f"{folder} is a file, and the output is a folder; choose another --out.")
    # List the folder before looking for the manifest. A concurrent writer creates its manifest first, so if the listing
    # shows that writer's data, the manifest is found too.
    names = names_in(folder)
    if not (folder / MANIFEST).exists():
        if others := foreign_names(names, [BOOKKEEPING]):
            raise SvibjaxError(
                f"{folder} already holds other data ({others[0]}), and nothing was written; "
                "choose a new or empty folder with --out."
            )
        return None
    document = read_manifest(folder)
    stored, recipe = document["recipe"], json.loads(json.dumps(recipe))
    if changed := [name for name in recipe | stored if stored.get(name) != recipe.get(name)]:
        raise SvibjaxError(
            f"{folder} holds data made with {changed[0]} = {stored.get(changed[0])!r}, not {recipe.get(changed[0])!r}, "
            "and nothing was written; use the same options, or choose another folder with --out."
        )
    return document


class Claim:
    """The right to write to a folder, with locks that keep concurrent writers apart. `claiming` makes one.

    The operating system releases the locks when the process ends, even if it is killed. There are no locks in an object
    store or on Windows.
    """

    def __init__(self, folder: Path, recipe: Mapping[str, object], locks: IO[bytes] | None) -> None:
        self.folder, self._recipe, self._locks = folder, recipe, locks

    def _lock(self, action: str, start: int, length: int) -> bool:
        """Lock or unlock a byte range of the lock file. Return False if another process holds part of it.

        Byte 0 stands for the manifest, and byte i + 1 for example i. `action` is "wait", "try" or "free".
        """
        if sys.platform == "win32" or self._locks is None:
            return True
        import fcntl

        flags = {"wait": fcntl.LOCK_EX, "try": fcntl.LOCK_EX | fcntl.LOCK_NB, "free": fcntl.LOCK_UN}[action]
        try:
            fcntl.lockf(self._locks, flags, length, start)
        except OSError as error:
            # Some network file systems have no locks. The user must then give each writer its own shard.
            return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True

    def reserve(self, examples: range) -> None:
        """Lock a range of examples for this process, or raise an error if another process is writing any of them."""
        if examples and not self._lock("try", examples.start + 1, len(examples)):
            raise SvibjaxError(
                f"Another process is writing among examples {examples.start:,} to {examples[-1]:,} of {self.folder}; "
                "wait for it, or give each writer its own --shard I/N with the same N."
            )

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Hold the lock that stops other writers from changing the manifest or the files that list all examples."""
        self._lock("wait", 0, 1)
        try:
            yield
        finally:
            self._lock("free", 0, 1)

    def record(self, first: Mapping[str, object], **latest: object) -> Document:
        """Create or update the manifest, and return it. Call this inside `alone`.

        Args:
            first: Fields to set only if the manifest lacks them.
            **latest: Fields that replace any stored values.
        """
        stored = dict(_check_owner(self.folder, self._recipe) or {})
        versions = {"svibjax": svibjax.__version__, "jax": jax.__version__}
        document = {"format": None, "recipe": self._recipe, **versions, **first} | stored | latest
        # Continuing a format 1 export adds receipts, so it becomes the current format. Later formats need no change.
        if stored.get("format", 1) == 1:
            document["format"] = MANIFEST_FORMAT
        content = json.dumps(document, indent=1).encode()
        if not stored and not write_first(self.folder / MANIFEST, content):
            return self.record(first, **latest)
        if stored and document != stored:
            write_file(self.folder / MANIFEST, content, durable=True)
        return document


@contextlib.contextmanager
def claiming(folder: Path, recipe: Mapping[str, object]) -> Iterator[Claim]:
    """Claim a folder for writing. It must be new, empty, or hold only what was written with the same `recipe`."""
    with reporting_disk_errors(folder):
        _check_owner(folder, recipe)
        locks = None
        if not is_remote(folder):
            (folder / BOOKKEEPING).mkdir(parents=True, exist_ok=True)
            locks = (folder / BOOKKEEPING / "lock").open("ab")
    with locks or contextlib.nullcontext():
        yield Claim(folder, recipe, locks)
