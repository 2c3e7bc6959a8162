"""Examples as records of ArrayRecord files. A record is a safetensors document of the fields, pictures included."""

import importlib
import json
import shutil
import tempfile
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Tensor
from svibjax.formats.stores import is_remote

SUFFIX = ".array_record"


def library() -> Any:
    try:
        return importlib.import_module("array_record.python.array_record_module")
    except ImportError:
        raise SvibjaxError("The format arrayrecord needs an extra; run `pip install 'svibjax[arrayrecord]'`.") from None


def open_writer(path: Path) -> Any:
    """Each record is compressed alone, by the library's own threads, so any can be read by itself."""
    return library().ArrayRecordWriter(str(path), "group_size:1,zstd:1")


class RecordEncoder:
    """For examples that are all like `first`. They share one header, as safetensors is slow to make each."""

    def __init__(self, first: Mapping[str, Tensor]) -> None:
        import safetensors.numpy

        whole = safetensors.numpy.save({name: np.array(field, order="C") for name, field in first.items()})
        self._header = whole[: 8 + int.from_bytes(whole[:8], "little")]
        fields = json.loads(self._header[8:])
        self._names = sorted(fields, key=lambda name: fields[name]["data_offsets"])

    def __call__(self, example: Mapping[str, Tensor]) -> bytes:
        return b"".join([self._header, *(np.ascontiguousarray(example[name]).data for name in self._names)])


class RecordReader:
    """The library reads only from a disk, so a file in a store is copied to a temporary folder when first needed."""

    def __init__(self) -> None:
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return RecordReader, ()

    def _on_disk(self, path: Path) -> Path:
        if not is_remote(path):
            return path
        with self._lock:
            self._copies = self._copies or tempfile.TemporaryDirectory(prefix="svibjax-")
            if not (copy := Path(self._copies.name, path.name)).exists():
                with path.open("rb") as source, copy.with_suffix(".partial").open("wb") as target:
                    shutil.copyfileobj(source, target, 2**24)
                copy.with_suffix(".partial").rename(copy)
        return copy

    def read(self, path: Path, row: int, without: Collection[str] = ()) -> dict[str, np.ndarray]:
        import safetensors.numpy

        # Without threads, so that a forked data-loader worker cannot hang.
        reader = library().ArrayRecordReader(str(self._on_disk(path)), "readahead_buffer_size:0,max_parallelism:0")
        try:
            fields = safetensors.numpy.load(reader.read([row])[0])
            reader.close()
        except (RuntimeError, IndexError, safetensors.SafetensorError) as error:
            raise SvibjaxError(
                f"Cannot read record {row} of {path} ({error}); run `svibjax verify` on its export."
            ) from None
        return {name: field for name, field in fields.items() if name not in without}
