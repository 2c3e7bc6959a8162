"""Read an export's examples as questions, whichever format it is in."""

import functools
import json
import string
from pathlib import Path

import pyarrow as pa

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.evaluation.predictions.origins import Digests
from svibjax.evaluation.scorers import References
from svibjax.files.output import inside, read_bounded
from svibjax.files.pictures import png
from svibjax.files.text_rows import Row
from svibjax.io.dataset import Dataset, open_export
from svibjax.io.manifest import mix_parts
from svibjax.io.parquet import RowReader, shard_name
from svibjax.io.plain import layout_of
from svibjax.io.receipts import Receipt, read_receipt, stamp
from svibjax.registry import questioning_of
from svibjax.tasks.questions import Question

_LARGEST_PICTURE = 2**27


def reply_files(export: Path, replies: Path) -> dict[Path, Path]:
    """The folder of each part of a mix, and that part's file in the folder `replies`. Any other export gives none."""
    if (parts := mix_parts(export)) and (replies.is_file() or replies.suffix == ".jsonl"):
        raise SvibjaxError(f"{export} is a mix, whose replies are a folder with a file for each part; name a folder.")
    return {part: replies / f"{part.name}.jsonl" for part in parts}


class QuestionSet:
    """The questions of a finished export, with their images and their references (true answers) for scoring.

    Attributes:
        folder: The export's folder.
        task: The task that made the export.
        digests: The digests by which replies to this export are told from replies to any other.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, (self._export, self.task) = folder, open_export(folder)
        self._questioning = questioning_of(self.task)
        self._dataset, self._rows = None if self._export.layout == "chat" else Dataset(folder), RowReader()
        self.digests = Digests.of(self._export.document["recipe"])
        self._labels = functools.lru_cache(1)(self._read_labels)  # a question and its reference are read in turn

    def __len__(self) -> int:
        return self._export.count

    def _chat(self, index: int, *columns: str) -> Document:
        """Read some columns of one row of a chat export."""

        def cells(row: pa.Table) -> Document:
            return dict(row.select(columns).to_pylist()[0])

        row = index % self._export.unit
        return self._rows.convert(self.folder / shard_name(self.task.options["split"], index - row), row, cells)

    def _read_labels(self, index: int) -> Record:
        """Read one example without its pictures."""
        assert self._dataset is not None
        return self._dataset._read(index, has_pictures=False)

    def question(self, index: int) -> Question:
        if self._dataset is not None:
            return self._questioning.question(self.task, index, self._labels(index))
        name, text, options, answer = self._chat(index, "id", "question", "options", "answer").values()
        return Question(
            name, text, tuple(options), string.ascii_uppercase.index(answer) if options else int(answer == "true")
        )

    def _checked_file(self, name: str, receipt: Receipt) -> bytes:
        """Read one of an example's files, and refuse it unless it has the checksum that its receipt gives."""
        content = read_bounded(path := inside(self.folder, name), _LARGEST_PICTURE)
        if stamp(content) != receipt.files.get(name):
            raise SvibjaxError(f"{path} is damaged; run `svibjax verify {self.folder}`, which says how to mend it.")
        return content

    def pictures(self, index: int) -> list[bytes]:
        """A question's images, as PNG or JPEG files. They are a native export's own, if `shown_files` names them."""
        if self._dataset is None:
            return [image["bytes"] for image in self._chat(index, "images")["images"]]
        if self._export.layout == "native" and (shown := layout_of(self.task).shown_files):
            receipt = read_receipt(self.folder, index)
            return [self._checked_file(name, receipt) for name in shown(receipt.row)]
        return list(map(png, self._questioning.pictures(self.task, self._dataset[index])))

    def reference_row(self, index: int) -> Document:
        """What scoring needs to know about one example, as JSON values."""
        if self._dataset is None:
            return dict(json.loads(self._chat(index, "reference")["reference"]))
        row = self._questioning.reference_row(self.task, index, self._labels(index))
        return dict(json.loads(json.dumps(row)))

    def references(self) -> References:
        """The references against which replies to all the questions are scored."""
        rows = [Row(f"{self.folder}, example {index},", self.reference_row(index)) for index in range(len(self))]
        return self._questioning.references_of(rows, self.folder)
