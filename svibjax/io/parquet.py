"""The Parquet format: one row for each example, with a typed column for each field and images as embedded PNGs."""

import io
import json
import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.files.pictures import png, read_picture
from svibjax.files.stores import open_sparsely, reporting_store_errors

Value = TypeVar("Value")

# The column that holds the example's index, and the suffix of the columns that give labels in words.
EXAMPLE, TEXT = "example", "_text"
IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])  # an image, as Hugging Face's `datasets` stores it
# The number of axes of one image in each Pillow mode.
_DIMENSIONS = {"RGB": 3, "L": 2}


def shard_name(split: str, start: int, suffix: str = ".parquet") -> str:
    """The path, within an export, of the data file whose first example has the index `start`."""
    return f"data/{split}-{start:08d}{suffix}"


def encode_pictures(pixels: np.ndarray, mode: str) -> np.ndarray:
    """Encode images [..., H, W, 3] or masks [..., H, W] as an object array [...] of PNG files.

    A frame that equals the one before it is not encoded again.
    """
    lead = pixels.shape[: -_DIMENSIONS[mode]]
    frames, encoded = pixels.reshape(-1, *pixels.shape[len(lead) :]), np.empty(math.prod(lead), object)
    for row, frame in enumerate(frames):
        is_repeated = row > 0 and np.array_equal(frame, frames[row - 1])
        encoded[row] = encoded[row - 1] if is_repeated else png(frame)
    return encoded.reshape(lead)


def _column(values: np.ndarray) -> pa.Array:
    """Convert an array [rows, ...] to a column of nested lists. An object array holds PNGs, and gives images."""
    if values.dtype != object:
        column = pa.array(values.ravel())
        for side in reversed(values.shape[1:]):
            column = pa.FixedSizeListArray.from_arrays(column, side)
        return column
    column = pa.array([{"bytes": content} for content in values.ravel()], IMAGE)
    for side in reversed(values.shape[1:]):
        column = pa.ListArray.from_arrays(np.arange(0, len(column) + 1, side, dtype=np.int32), column)
    return column


def as_table(rows: Sequence[Document]) -> pa.Table:
    """Build an Arrow table from rows whose values are arrays, results of `encode_pictures`, or text.

    The table's metadata tells Hugging Face's `datasets` which columns are images.
    """
    columns, features = {}, {}
    for name, first in rows[0].items():
        values = [row[name] for row in rows]
        if name.endswith(TEXT):
            columns[name] = pa.array(values, pa.string() if isinstance(first, str) else pa.list_(pa.string()))
            continue
        columns[name] = _column(np.stack(values))
        if first.dtype == object:
            features[name] = {"_type": "Image"}
            for _ in range(first.ndim):
                features[name] = {"_type": "List", "feature": features[name]}  # type: ignore[dict-item]
    return pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def _field(column: pa.Array, place: Path) -> np.ndarray:
    """Convert a column of one row back to an array, and decode any images. `place` is the file, for error messages."""
    shape = []
    while isinstance(column, pa.ListArray | pa.FixedSizeListArray):
        shape.append(len(column[0]))
        column = column.flatten()
    if column.type != IMAGE:
        return column.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
    contents = [cell["bytes"] for cell in column.to_pylist()]
    # Byte 25 of a PNG is its colour type, and 0 is grey.
    frames = [read_picture(io.BytesIO(each), "L" if each[25:26] == b"\0" else "RGB", place) for each in contents]
    return np.stack(frames).reshape(*shape, *frames[0].shape)


class RowReader:
    """Reads single rows of Parquet files. It caches the last row group, since most callers read in order."""

    def __init__(self) -> None:
        self._cached_group: tuple[Path, int, pa.Table] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return RowReader, ()

    def read(self, path: Path, row: int, without: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Read the fields of the example in one row, without the text columns and the columns in `without`."""

        def fields(cells: pa.Table) -> dict[str, np.ndarray]:
            names = [name for name in cells.column_names if name not in (EXAMPLE, *without) and not name.endswith(TEXT)]
            return {name: _field(cells[name].combine_chunks(), path) for name in names}

        return self.convert(path, row, fields)

    def convert(self, path: Path, row: int, convert: Callable[[pa.Table], Value]) -> Value:
        """Call `convert` on a table that holds only the given row, and report any failure as a damaged file."""
        try:
            group = self._cached_group  # read the attribute once, since threads may share this reader
            if group is None or group[0] != path or not 0 <= row - group[1] < len(group[2]):
                self._cached_group = group = self._group(path, row)
            return convert(group[2].slice(row - group[1], 1))
        except SvibjaxError:
            raise
        except (OSError, ValueError, IndexError, TypeError, pa.ArrowException) as error:
            raise SvibjaxError(
                f"Cannot read row {row} of {path} ({error}); run `svibjax verify` on its export."
            ) from None

    @staticmethod
    def _group(path: Path, row: int) -> tuple[Path, int, pa.Table]:
        """Read the row group that contains `row`, as the path, the number of its first row, and its table."""
        # Without threads, so that a forked data-loader worker cannot hang.
        with (
            reporting_store_errors(path, but=FileNotFoundError),
            open_sparsely(path) as file,
            pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False) as parquet,
        ):
            ends = np.cumsum([parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)])
            number = int(np.searchsorted(ends, row, "right"))
            end, table = int(ends[number]), parquet.read_row_group(number, use_threads=False)
        return path, end - len(table), table
