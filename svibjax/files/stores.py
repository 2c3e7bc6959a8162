"""Paths in object stores (gs:// and s3://), and file operations that work both there and on a disk.

A path in a store is a `UPath` of universal-pathlib. It is annotated as the `Path` that it imitates. A store has no
rename, no locks and no empty folders, but an object appears atomically and shows in listings at once.
"""

import base64
import contextlib
import hashlib
import importlib.util
import itertools
import json
import mimetypes
import os
import random
import re
import shutil
import stat
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import PathLike, T

Item = TypeVar("Item")


def _upload_to_gcs(source: Path | bytes, path: Any, only_new: bool) -> None:
    """Upload in one request that carries the MD5, so that Cloud Storage refuses content that was altered on its way.

    gcsfs's own uploads send no checksum. They can only compare one afterwards, when the object has been replaced.
    """
    content = source if isinstance(source, bytes) else source.read_bytes()
    (bucket, _, name), digest = path.path.partition("/"), hashlib.md5(content, usedforsecurity=False)
    metadata = json.dumps({"name": name, "md5Hash": base64.b64encode(digest.digest()).decode()})
    boundary = digest.hexdigest()  # no file holds its own digest
    head = f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{metadata}\r\n--{boundary}\r\nContent-Type: "
    head += f"{mimetypes.guess_type(name)[0] or 'application/octet-stream'}\r\n\r\n"
    path.fs.call(
        "POST",
        f"{path.fs.base.removesuffix('storage/v1/')}upload/storage/v1/b/{bucket}/o",
        headers={"Content-Type": f"multipart/related; boundary={boundary}"},
        data=b"".join([head.encode(), content, f"\r\n--{boundary}--".encode()]),
        uploadType="multipart",
        ifGenerationMatch="0" if only_new else None,
    )


def _upload_to_s3(source: Path | bytes, path: Any, only_new: bool) -> None:
    """Upload with botocore's checksum, and try again after a conflict with another writer, as AWS prescribes.

    S3 answers 409 while another write of the object is under way, and 412 if `only_new` finds it written.
    """
    mode = "create" if only_new else "overwrite"
    for attempt in range(_CONFLICT_ATTEMPTS):
        try:
            if isinstance(source, bytes):
                path.fs.pipe_file(path.path, source, mode=mode)
            else:
                path.fs.put_file(os.fspath(source), path.path, mode=mode)
            return
        except OSError as error:
            if _http_status(error) not in (409, 412):
                raise
        if only_new and is_file(path):
            raise FileExistsError(path)
        time.sleep(_CONFLICT_PAUSE * 2**attempt * random.SystemRandom().uniform(0.5, 1))
    raise StoreError(f"Cannot write {path}: other writes of it keep getting in the way. Run the command again.")


class _Store(NamedTuple):
    """What we need to know about one kind of object store.

    Attributes:
        extra: The extra of svibjax that installs its client.
        module: The client's module.
        credentials: How to supply credentials, for error messages.
        payer: The setting with which the client pays for its requests to a requester-pays bucket.
        upload: Uploads a local file or bytes to a path, if told so only where there is no object yet.
    """

    extra: str
    module: str
    credentials: str
    payer: str
    upload: Callable[[Path | bytes, Any, bool], None]


_STORES = {
    "gs": _Store(
        "gcs",
        "gcsfs",
        "`gcloud auth application-default login`, or GOOGLE_APPLICATION_CREDENTIALS",
        "FSSPEC_GS_REQUESTER_PAYS to the id of the project to bill",
        _upload_to_gcs,
    ),
    "s3": _Store(
        "s3",
        "s3fs",
        "`aws configure`, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        "FSSPEC_S3_REQUESTER_PAYS=1",
        _upload_to_s3,
    ),
}
_CLIENT_MODULES = ("aiobotocore", "aiohttp", "botocore", "fsspec", "gcsfs", "google", "requests", "s3fs")
# One slash after the scheme is enough, because `Path` collapses the two slashes of a URL.
_URL = re.compile(r"\s*([a-z][a-z0-9+.-]+):[/\\]+(.*)", re.IGNORECASE | re.DOTALL)
_REQUESTS_AT_ONCE = 16
_CONFLICT_ATTEMPTS, _CONFLICT_PAUSE = 8, 0.05  # the pause is in seconds, and doubles with each attempt


def is_remote(path: object) -> bool:
    """Whether a path from `as_path` is in an object store."""
    return not isinstance(path, Path)


def local_path(name: PathLike) -> Path:
    """Convert an argument that must be on a local disk to a `Path`, and refuse a URL."""
    if url := _URL.fullmatch(str(name)):
        raise SvibjaxError(f"{url[1]}://{url[2]} is a URL, and this must be on a disk; name a local path.")
    return Path(name).expanduser()


def as_path(name: PathLike) -> Path:
    """Convert a local path or a gs:// or s3:// URL to a path object, without contacting the store."""
    if not (url := _URL.fullmatch(str(name))):
        return Path(name).expanduser()
    if not (store := _STORES.get(scheme := url[1].lower())):
        raise SvibjaxError(f"The scheme {url[1]}:// is not known; use gs://, s3:// or a local path.")
    if not url[2] or ".." in url[2].split("/") or set(url[2]) & set("?#*[]"):
        raise SvibjaxError(f"{name} is no folder of a bucket; write {scheme}://BUCKET/FOLDER, without .. ? # * [ or ].")
    if not all(map(importlib.util.find_spec, ("upath", store.module))):
        raise SvibjaxError(f"{scheme}:// needs an extra; run `pip install 'svibjax[{store.extra}]'`.")
    # Listings must not be cached, because other writers may add files.
    options = {**getattr(name, "storage_options", {}), "use_listings_cache": False}
    path: Path = importlib.import_module("upath").UPath(f"{scheme}://{url[2].rstrip('/')}", **options)
    return path


def absolute(path: Path) -> Path:
    return path if is_remote(path) else path.resolve()


class StoreError(SvibjaxError):
    """A request to an object store failed, so it is unknown whether the file exists or is intact."""


def _http_status(error: Exception) -> int | None:
    """The status with which a store answered. s3fs keeps it on the error's cause, and gcsfs names a 403 in words."""
    if isinstance(response := getattr(error.__cause__, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return 403 if str(error).startswith("Forbidden") else getattr(error, "code", None)


def _is_from_client(error: Exception) -> bool:
    """Whether a store's client raised the error. Some of theirs are of built-in types, such as `ValueError`."""
    *_, (raiser, _) = traceback.walk_tb(error.__traceback__)
    return (
        isinstance(error, OSError)
        or raiser.f_globals.get("__name__", "").startswith(_CLIENT_MODULES)
        or type(error).__module__.startswith(_CLIENT_MODULES)
    )


@contextlib.contextmanager
def reporting_store_errors(path: Any, *, but: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Turn the errors of an object store's client into `StoreError`, except for those of the type `but`.

    For a local path, all errors pass unchanged.
    """
    try:
        yield
    except Exception as error:
        if not is_remote(path) or isinstance(error, but) or not _is_from_client(error):
            raise
        store, cause = _STORES[path.protocol], " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        if "requester pays" in cause:
            advice = f"the bucket bills whoever makes the requests. To accept that, set {store.payer}"
        elif _http_status(error) in (401, 403):
            advice = (
                f"access is denied ({cause}). Check your credentials ({store.credentials}) and their rights to the "
                f"bucket; if its requesters pay, set {store.payer}"
            )
        else:
            advice = f"{cause}. Check the bucket, the network and your credentials ({store.credentials})"
        raise StoreError(f"Cannot use {path}: {advice}, then run the command again.") from None


def is_file(path: Path) -> bool:
    """Whether a file exists. Unlike a store's own `is_file`, this raises an error if it is not allowed to look."""
    try:
        with reporting_store_errors(path, but=FileNotFoundError):
            return stat.S_ISREG(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise SvibjaxError(f"Cannot read {path}: {error.strerror}. Check the path and your rights to it.") from None


def read_whole(path: Path) -> bytes:
    """Read a file. If a store refuses, the error is a `StoreError`, so an `OSError` says that the file is at fault."""
    with reporting_store_errors(path, but=FileNotFoundError):
        return path.read_bytes()


def upload(source: Path | bytes, path: Any, *, only_new: bool = False) -> None:
    """Upload a local file or bytes, with a checksum. With `only_new`, raise `FileExistsError` if the object exists."""
    _STORES[path.protocol].upload(source, path, only_new)


def open_sparsely(path: Any) -> IO[bytes]:
    """Open a file for random access. This turns off a store's read-ahead, which would fetch tens of megabytes."""
    file: IO[bytes] = path.open("rb", cache_type="none") if is_remote(path) else path.open("rb")
    return file


def names_in(folder: Any) -> list[str]:
    """List the names of a folder's entries, sorted. A folder that does not exist has none."""
    try:
        if not is_remote(folder):
            return sorted(path.name for path in folder.iterdir())
        # A web console creates a folder as an empty object, which then shows up in its own listing.
        found = (name.rstrip("/") for name in folder.fs.ls(folder.path, detail=False))
        return sorted({name.rpartition("/")[2] for name in found if name != folder.path.rstrip("/")})
    except (FileNotFoundError, NotADirectoryError):
        return []


def files_under(folder: Any) -> list[str]:
    """List the files at any depth under a folder, as sorted paths relative to it."""
    if is_remote(folder):
        return sorted(name.removeprefix(f"{folder.path}/") for name in folder.fs.find(folder.path))
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def remove(path: Any) -> None:
    """Delete a file, or a folder with all its contents, if it exists."""
    if is_remote(path):
        for name in path.fs.find(path.path):
            with contextlib.suppress(FileNotFoundError):
                path.fs.rm_file(name)
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def each_in(folder: Path, function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """Like `map`, for a function that reads from `folder`. In an object store, several calls run concurrently."""
    if not is_remote(folder):
        yield from map(function, items)
        return
    remaining = iter(items)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        while chunk := list(itertools.islice(remaining, 16 * _REQUESTS_AT_ONCE)):
            yield from threads.map(function, chunk)
