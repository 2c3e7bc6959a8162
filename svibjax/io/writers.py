"""One writer class for each export format.

After each native example or data file, a writer adds a receipt: a small file with the sizes and checksums of the files
just written.
"""

import abc
import contextlib
import functools
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from svibjax.core.background import Background
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.files.output import drafting, publish, write_file, write_folder
from svibjax.files.pictures import picture_modes
from svibjax.io import array_records, web_datasets
from svibjax.io.card import dataset_card
from svibjax.io.chat import as_chat_table, example_row
from svibjax.io.parquet import EXAMPLE, TEXT, as_table, encode_pictures, shard_name
from svibjax.io.plain import layout_of, prompts_of, shard_layout_of
from svibjax.io.receipts import Receipt, all_receipts, pack_record, stamp, stamp_file, write_receipt
from svibjax.registry import family_of
from svibjax.tasks.task import Task

_PIXELS_PER_FILE, _MOST_PER_FILE = 2**27, 1024
_FILES_WAITING = 2  # finished data files that may wait to be checksummed and uploaded
_GROUP_BYTES, _GROUP_ROWS = 2**21, 128  # Row groups are kept small, because reading one row decodes its whole group.


class Writer(abc.ABC):
    """Writes examples in two steps: many threads `prepare` them, and a single thread then `add`s them in order.

    Attributes:
        outputs: The renderer's extra outputs that the format needs, beyond images and masks.
    """

    outputs: tuple[str, ...] = ()

    def prepare(self, index: int, example: Record) -> Document:
        """Encode one example for `add`. Several threads call this at once."""
        raise NotImplementedError

    def prepare_all(self, indices: Sequence[int], batch: Record) -> list[Document]:
        """Encode each example of a batch for `add`. Several threads call this at once."""
        return [self.prepare(index, batch.select(row)) for row, index in enumerate(indices)]

    @abc.abstractmethod
    def add(self, index: int, prepared: Document) -> None:
        """Write one prepared example. Examples arrive in the order of their indices."""

    @abc.abstractmethod
    def flush(self) -> None:
        """Wait until every example that was added is written and has its receipt."""

    @abc.abstractmethod
    def write_tables(self) -> list[str]:
        """Write the files that describe the complete export, and return the paths of those that need a checksum."""


def unit_for(task: Task, layout: str) -> int:
    """The number of examples that one receipt covers.

    That is 1 in the native format. In the others it is the examples in one data file: a power of two that keeps the
    file to about 100 MB, unless the family fixes the size of its WebDataset shards.
    """
    if layout == "webdataset" and (unit := shard_layout_of(task).unit):
        return unit
    height, width = task.options["image_size"]
    fitting = max(1, _PIXELS_PER_FILE // (height * width * task.frames_per_example))
    return 1 if layout == "native" else min(_MOST_PER_FILE, 2 ** (fitting.bit_length() - 1))


class NativeWriter(Writer):
    """Writes the benchmark's published layout. Examples share no files, so `prepare` writes them at once."""

    def __init__(self, task: Task, out: Path) -> None:
        self._task, self._native, self._out = task, layout_of(task), out
        self.outputs = self._native.outputs

    def prepare(self, index: int, example: Record) -> Document:
        out, (files, row, folder) = self._out, self._native.entry(self._task, index, example)
        stamps = {name: stamp(content) for name, content in files.items()}
        if folder:
            write_folder(out / folder, {Path(name).name: content for name, content in files.items()})
        else:
            for name, content in files.items():
                write_file(out / name, content)
        pictures = picture_modes(self._task.frames)
        further = (*self.outputs, *self._native.output_fields)
        record = {name: field for name, field in example.items() if not (name in pictures or name.startswith(further))}
        write_receipt(out, index, Receipt(1, stamps, row, pack_record(record)))
        return {}

    def add(self, index: int, prepared: Document) -> None:
        """Do nothing, since `prepare` has written the example."""

    def flush(self) -> None:
        """Do nothing, since `prepare` has written the receipts."""

    def write_tables(self) -> list[str]:
        rows = (receipt.row or {} for _, receipt in all_receipts(self._out))
        return self._native.write_tables(self._task, self._out, rows) if self._native.write_tables else []


class ShardWriter(Writer):
    """The base of the formats that put many examples in each data file.

    Each data file has `unit` examples, and the last one ends at `count`. It is written as a temporary draft, which a
    background thread moves into the export once it is full. If the export fails, closing `stack` deletes the drafts.
    """

    _layout: str
    _suffix = ".parquet"

    def __init__(self, task: Task, out: Path, unit: int, count: int, stack: contextlib.ExitStack) -> None:
        self._task, self._family, self._out, self._unit, self._count = task, family_of(task), out, unit, count
        self._drafts: dict[int, tuple[Path, contextlib.ExitStack]] = {}
        stack.push(self._discard)
        self._commits = stack.enter_context(Background(_FILES_WAITING))

    @abc.abstractmethod
    def _append(self, prepared: Document, draft: Path, opened: contextlib.ExitStack, is_last: bool) -> None:
        """Append one example to the draft of a data file, and complete the draft if the example `is_last` in it.

        Anything that must be closed after a failure is entered on `opened`.
        """

    def _name(self, start: int) -> str:
        return shard_name(self._task.options["split"], start, self._suffix)

    def add(self, index: int, prepared: Document) -> None:
        start, is_last = index - index % self._unit, (index + 1) % self._unit == 0 or index + 1 == self._count
        if start not in self._drafts:
            opened = contextlib.ExitStack()
            self._drafts[start] = opened.enter_context(drafting(self._out / self._name(start))), opened
        self._append(prepared, *self._drafts[start], is_last)
        if is_last:
            self._commits.submit(functools.partial(self._commit, start, index + 1 - start))

    def _commit(self, start: int, count: int) -> None:
        """Move the finished data file whose first example is `start` into the export, and then write its receipt."""
        (draft, opened), name = self._drafts.pop(start), self._name(start)
        with opened:
            receipt = Receipt(count, {name: stamp_file(draft)})
            publish(draft, self._out / name, durable=True)
        write_receipt(self._out, start, receipt, durable=True)

    def _discard(self, *failure: Any) -> None:
        for _, opened in self._drafts.values():
            # an error in cleaning up must not hide the original failure
            with contextlib.suppress(OSError, RuntimeError):
                opened.__exit__(*failure)

    def flush(self) -> None:
        self._commits.wait()

    def write_tables(self) -> list[str]:
        """Write the dataset card if there is none. Users may edit it, so it gets no checksum and is never replaced."""
        if not (self._out / "README.md").exists():
            task = self._task
            card = dataset_card(
                task.id, task.version, task.options["split"], repr(task), self._family.credit, self._layout
            )
            write_file(self._out / "README.md", card.encode())
        return []


class ArrayRecordWriter(ShardWriter):
    """Writes each example as one compressed record of an ArrayRecord file."""

    _layout, _suffix = "arrayrecord", array_records.SUFFIX
    _encode: array_records.RecordEncoder | None = None
    _writer: Any = None

    def prepare_all(self, indices: Sequence[int], batch: Record) -> list[Document]:
        self._encode = self._encode or array_records.RecordEncoder(batch)
        return [{"record": record} for record in self._encode(batch)]

    def _append(self, prepared: Document, draft: Path, opened: contextlib.ExitStack, is_last: bool) -> None:
        try:
            self._writer = self._writer or array_records.open_writer(draft)
            self._writer.write(prepared["record"])
            if is_last:
                self._writer.close()
                self._writer = None
        except RuntimeError as error:  # the library reports a full disk as a RuntimeError
            raise OSError(str(error).splitlines()[0]) from None


class WebDatasetWriter(ShardWriter):
    """Writes each example as a few members of a tar file."""

    _layout = "webdataset"
    _archive: tarfile.TarFile | None = None

    def _name(self, start: int) -> str:
        return web_datasets.shard_name(self._task, start // self._unit)

    def prepare(self, index: int, example: Record) -> Document:
        return web_datasets.members_of(self._task, index, example)

    def _append(self, prepared: Document, draft: Path, opened: contextlib.ExitStack, is_last: bool) -> None:
        self._archive = self._archive or opened.enter_context(tarfile.open(draft, "w"))  # noqa: SIM115
        web_datasets.add_members(self._archive, prepared)
        if is_last:
            self._archive.close()
            self._archive = None


class ParquetWriter(ShardWriter):
    """Writes each example as one row of a Parquet file, and buffers rows until they fill a row group."""

    _layout = "parquet"

    def __init__(self, task: Task, out: Path, unit: int, count: int, stack: contextlib.ExitStack) -> None:
        super().__init__(task, out, unit, count, stack)
        self._writer: pq.ParquetWriter | None = None
        self._prompts = prompts_of(task)
        self._rows: list[Document] = []
        self._bytes = 0

    def prepare(self, index: int, example: Record) -> Document:
        texts = {f"{name}{TEXT}": text for name, text in self._prompts.texts(self._task, example).items()}
        pictures = {
            name: encode_pictures(example[name], mode) for name, mode in picture_modes(self._task.frames).items()
        }
        return {EXAMPLE: np.int64(index), **pictures, **texts, **example} | pictures

    def _size(self, row: Document) -> int:
        """The bytes of a row's encoded images, which decide when a row group is full."""
        return sum(sum(map(len, row[name].ravel())) for name in self._task.frames)

    def _table(self) -> pa.Table:
        return as_table(self._rows)

    def _append(self, prepared: Document, draft: Path, opened: contextlib.ExitStack, is_last: bool) -> None:
        self._rows.append(prepared)
        self._bytes += self._size(prepared)
        if is_last or self._bytes >= _GROUP_BYTES or len(self._rows) == _GROUP_ROWS:
            table, self._rows, self._bytes = self._table(), [], 0
            if self._writer is None:
                options = {"compression": "zstd", "use_dictionary": False, "write_page_checksum": True}
                self._writer = opened.enter_context(pq.ParquetWriter(draft, table.schema, **options))
            self._writer.write_table(table)
            if is_last:
                self._writer.close()
                self._writer = None


class ChatWriter(ParquetWriter):
    """Writes Parquet files whose rows are questions and answers, as chat messages."""

    _layout = "chat"
    has_rationale = False

    def prepare(self, index: int, example: Record) -> Document:
        return dict(example_row(self._task, index, example, has_rationale=self.has_rationale))

    def _size(self, row: Document) -> int:
        return sum(len(image["bytes"]) for image in row["images"])

    def _table(self) -> pa.Table:
        return as_chat_table(self._rows)


class RationaleWriter(ChatWriter):
    """Writes chats in which each answer starts with a short reason."""

    has_rationale = True
