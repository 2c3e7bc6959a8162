"""Read an export's examples back as NumPy arrays, without starting a JAX device."""

import operator
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import PathLike, Tensor
from svibjax.files.pictures import picture_modes
from svibjax.files.stores import as_path, is_remote, reporting_store_errors
from svibjax.io import web_datasets
from svibjax.io.array_records import SUFFIX, RecordReader
from svibjax.io.manifest import Export, read_export
from svibjax.io.parquet import RowReader, shard_name
from svibjax.io.plain import layout_of
from svibjax.io.receipts import FINISHED, find_receipt, read_receipt, receipt_path, unpack_record
from svibjax.registry import stored_task
from svibjax.tasks.task import Task


def open_export(folder: Path) -> tuple[Export, Task]:
    """Read the manifest of an export in any format and rebuild its task. An unfinished export is refused."""
    export = read_export(folder)
    try:
        task = stored_task(export.task_id, export.task_version, export.options)
    except SvibjaxError as error:
        raise SvibjaxError(f"{folder}: {error}") from None
    finished = find_receipt(folder, FINISHED)
    if export.has_receipts and (finished is None or finished.count != export.count):
        raise SvibjaxError(
            f"{folder} is unfinished; run its generate command again, with --count {export.count} and every shard."
        )
    return export, task


class Dataset:
    """A finished export, as a sequence of examples. Open one with `svibjax.load`.

    `dataset[i]` is a record of NumPy arrays with the fields of the task's batches, without the batch axis. A dataset
    can be pickled, so it works in the worker processes of a data loader.

    Args:
        folder: The export's folder, on a disk or at a gs:// or s3:// URL.

    Attributes:
        task: The task that made the export. `task.render(dataset[i])` draws an example again, at any size. If the task
            has a newer version by now, this is the stored version, which cannot sample new examples.
        manifest: The contents of the export's `.svibjax.json`, such as its `options` and `vocabulary`.

    Examples:
        >>> import svibjax
        >>> dataset = svibjax.load("captions")
        >>> dataset.task.id, dataset.manifest["count"]
        ('vsr/random', 4)
        >>> [int(example.label) for example in dataset]
        [1, 0, 1, 0]
    """

    _process = -1  # the id of the process in which `_connect` last ran

    def __init__(self, folder: PathLike) -> None:
        self._folder = as_path(folder).absolute()
        with reporting_store_errors(self._folder):
            self._export, self.task = open_export(self._folder)
        self.manifest = self._export.document
        self._connect()
        if self._export.layout == "chat":
            raise SvibjaxError(f"{folder} holds chats, and no whole examples; read it with datasets.load_dataset.")

    def _connect(self) -> None:
        """Create this process's reader and store client, since a client does not survive a fork."""
        self._process, self._folder = os.getpid(), as_path(self._folder) if is_remote(self._folder) else self._folder
        self._rows = RecordReader() if self._export.layout == "arrayrecord" else RowReader()

    def __len__(self) -> int:
        return self._export.count

    def __repr__(self) -> str:
        return f"svibjax.load({str(self._folder)!r})"

    def __getitem__(self, index: int) -> Record:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"Index {index} is outside the {len(self):,} examples of {self._folder}.")
        if self._process != os.getpid():
            self._connect()
        with reporting_store_errors(self._folder):
            return self._read(operator.index(index) % len(self), has_pictures=True)

    def _read(self, index: int, *, has_pictures: bool) -> Record:
        folder, export = self._folder, self._export
        native, record_type = layout_of(self.task), self.task.record_type
        fields: Mapping[str, Tensor]
        if export.layout == "webdataset":
            path = folder / web_datasets.shard_name(self.task, index // export.unit)
            fields = web_datasets.read_example(self.task, path, index, has_pictures=has_pictures)
        elif export.layout != "native":
            suffix = SUFFIX if export.layout == "arrayrecord" else ".parquet"
            name = shard_name(self.task.options["split"], index - index % export.unit, suffix)
            fields = self._rows.read(
                folder / name, index % export.unit, () if has_pictures else picture_modes(self.task.frames)
            )
        elif not export.has_receipts and native.read_format_1:
            fields = native.read_format_1(folder, index)
        else:
            record = record_type(unpack_record(read_receipt(folder, index).record or {}, receipt_path(folder, index)))
            fields = record | native.read_pictures(self.task, folder, index, record) if has_pictures else record
        return record_type({name: np.asarray(fields[name]) for name in sorted(fields)})


def load(folder: PathLike) -> Dataset:
    """Open a folder that `export` or `svibjax generate` wrote. No JAX device is started.

    Args:
        folder: A native, Parquet, ArrayRecord or WebDataset export, on a disk or at a gs:// or s3:// URL.

    Returns:
        The export's examples, as a sequence of records of NumPy arrays.

    Raises:
        SvibjaxError: If the folder is not an export, is unfinished, or was written in a newer format. Also for a chat
            export, which holds only questions; read that with `datasets.load_dataset`.

    Examples:
        >>> import svibjax
        >>> dataset = svibjax.load("captions")
        >>> len(dataset)
        4
        >>> dataset[0].image.shape
        (32, 32, 3)
    """
    return Dataset(folder)
