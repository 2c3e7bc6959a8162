"""Read an export back, one example at a time, without starting JAX."""

import operator
import os
from pathlib import Path
from typing import Any

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import index_words
from svibjax.core.records import Record
from svibjax.core.task import Task
from svibjax.formats.manifest import read_export
from svibjax.formats.parquet import RowReader, shard_name
from svibjax.formats.receipts import FINISHED, find_receipt, read_receipt, receipt_path, unpack_record
from svibjax.formats.svib_reader import read_svib
from svibjax.registry import make, native_format


class Stored(Record):
    """One stored example: the fields of `task[i]`."""


class Dataset:
    """A finished export. Made by `svibjax.load`. It has a length, takes an index, and pickles.

    Attributes:
        task: The task that made it. `task.render(dataset[i])` draws an example again, at any size.
        manifest: The document in `.svibjax.json`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder).expanduser().absolute()
        export = self._export = read_export(self._folder)
        self.manifest = export.document
        self.task: Task = make(export.task_id, **export.options)
        if export.task_version != self.task.version:
            raise SvibjaxError(
                f"{folder} holds version {export.task_version!r} of {export.task_id}, and this svibjax has "
                f"version {self.task.version}; upgrade svibjax."
            )
        self._rows, finished = RowReader(), find_receipt(self._folder, FINISHED)
        if export.has_receipts and (finished is None or finished.count != export.count):
            raise SvibjaxError(
                f"{folder} is unfinished; run its generate command again, with --count {export.count} and every shard."
            )

    def __len__(self) -> int:
        return self._export.count

    def __repr__(self) -> str:
        return f"svibjax.load({str(self._folder)!r})"

    def __getitem__(self, index: int) -> Stored:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"Index {index} is outside the {len(self):,} examples of {self._folder}.")
        index, folder, export = operator.index(index) % len(self), self._folder, self._export
        fields: dict[str, Any]
        if export.layout == "parquet":
            name = shard_name(self.task.options["split"], index - index % export.unit)
            fields = self._rows.read(folder / name, index % export.unit)
        elif not export.has_receipts:
            fields = read_svib(folder / f"{index:08d}").replace(index=index_words([index])[0]).select(0)
        else:
            fields = unpack_record(read_receipt(folder, index).record, receipt_path(folder, index))
            fields |= native_format(self.task.id).read_pictures(self.task, folder, index, Stored(fields))
        return Stored({name: np.asarray(fields[name]) for name in sorted(fields)})


def load(folder: str | os.PathLike[str]) -> Dataset:
    """Open a folder that `svibjax generate` wrote, in either format. No device is touched.

    Raises:
        SvibjaxError: If it is no export, is unfinished, or is of a newer format.
    """
    return Dataset(folder)
