"""The two ways to put examples on disk. Threads `prepare` examples, and one then `add`s them in order."""

import contextlib
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow.parquet as pq

from svibjax.core.task import Task
from svibjax.formats.card import dataset_card
from svibjax.formats.native import NativeFormat
from svibjax.formats.output import reporting_disk_errors, write_file, write_folder, writing
from svibjax.formats.parquet import EXAMPLE, TEXT, as_table, encode_pictures, shard_name
from svibjax.formats.pictures import picture_modes
from svibjax.formats.receipts import (
    Receipt,
    pack_record,
    read_receipt,
    receipt_path,
    receipt_starts,
    stamp,
    stamp_file,
    write_receipt,
)

_PIXELS_PER_FILE, _MOST_PER_FILE = 2**27, 1024
_GROUP_BYTES, _GROUP_ROWS = 2**21, 128  # small row groups, as a shuffled read decodes a whole one


class Store(Protocol):
    outputs: tuple[str, ...]

    def prepare(self, index: int, example: Any) -> Any: ...

    def add(self, index: int, prepared: Any) -> None: ...

    def write_tables(self) -> list[str]:
        """Once all examples are there. Gives the files whose checksums are kept."""


def unit_for(task: Task, layout: str) -> int:
    """The examples that one receipt covers: for Parquet, a power of two that keeps files to about 100 MB."""
    height, width = task.options["image_size"]
    fitting = max(1, _PIXELS_PER_FILE // (height * width * task.frames_per_example))
    return 1 if layout == "native" else min(_MOST_PER_FILE, 2 ** (fitting.bit_length() - 1))


class NativeStore:
    def __init__(self, task: Task, native: NativeFormat, out: Path) -> None:
        self._task, self._native, self._out, self.outputs = task, native, out, native.OUTPUTS

    def prepare(self, index: int, example: Any) -> None:
        out, (files, row, folder) = self._out, self._native.entry(self._task, index, example)
        stamps = {name: stamp(content) for name, content in files.items()}
        if folder and not (out / folder).exists():
            write_folder(out / folder, {Path(name).name: content for name, content in files.items()})
        elif folder and not receipt_path(out, index).exists() and all((out / name).is_file() for name in files):
            with reporting_disk_errors(out / folder):  # whole, though a kill or format 1 left no receipt
                stamps = {name: stamp_file(out / name) for name in files}
        else:
            for name, content in files.items():
                write_file(out / name, content)
        pictures = picture_modes(self._task.frames)
        record = {
            name: field for name, field in example.items() if name not in pictures and not name.startswith(self.outputs)
        }
        write_receipt(out, index, Receipt(1, stamps, row, pack_record(record)))

    def add(self, index: int, prepared: None) -> None:
        """`prepare` has written it."""

    def write_tables(self) -> list[str]:
        rows = (read_receipt(self._out, index).row for index in receipt_starts(self._out))
        return self._native.write_tables(self._task, self._out, rows)


class ParquetStore:
    """Files of `unit` examples, of which the last ends at `count`. After a failure, `stack` removes the open one."""

    outputs: tuple[str, ...] = ()

    def __init__(
        self, task: Task, native: NativeFormat, out: Path, unit: int, count: int, stack: contextlib.ExitStack
    ) -> None:
        self._task, self._native, self._out, self._unit, self._count = task, native, out, unit, count
        self._file = stack.enter_context(contextlib.ExitStack())
        self._writer: Any = None
        self._rows: list[dict[str, Any]] = []
        self._bytes = 0

    def prepare(self, index: int, example: Any) -> dict[str, Any]:
        texts = {f"{name}{TEXT}": text for name, text in self._native.texts(self._task, example).items()}
        pictures = {
            name: encode_pictures(example[name], mode) for name, mode in picture_modes(self._task.frames).items()
        }
        return {EXAMPLE: np.int64(index), **pictures, **texts, **example} | pictures

    def add(self, index: int, prepared: dict[str, Any]) -> None:
        self._rows.append(prepared)
        self._bytes += sum(sum(map(len, prepared[name].ravel())) for name in self._task.frames)
        start, is_last = index - index % self._unit, (index + 1) % self._unit == 0 or index + 1 == self._count
        name = shard_name(self._task.options["split"], start)
        if is_last or self._bytes >= _GROUP_BYTES or len(self._rows) == _GROUP_ROWS:
            table, self._rows, self._bytes = as_table(self._rows), [], 0
            if self._writer is None:
                file = self._file.enter_context(writing(self._out / name, "wb", durable=True))
                options = {"compression": "zstd", "use_dictionary": False, "write_page_checksum": True}
                self._writer = self._file.enter_context(pq.ParquetWriter(file, table.schema, **options))
            self._writer.write_table(table)
        if is_last:
            self._writer = None
            self._file.close()
            write_receipt(
                self._out, start, Receipt(index + 1 - start, {name: stamp_file(self._out / name)}), durable=True
            )

    def write_tables(self) -> list[str]:
        """The card is the user's to edit, so it is written once and never checked."""
        if not (self._out / "README.md").exists():
            write_file(self._out / "README.md", dataset_card(self._task, self._native.CREDIT).encode())
        return []
