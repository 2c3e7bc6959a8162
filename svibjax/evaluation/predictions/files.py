"""Read a predictions file into rows: JSON, Parquet, a workbook, a table in text, or one reply on each line."""

import io
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from svibjax.core.errors import SvibjaxError
from svibjax.evaluation.predictions.fields import ID_FIELDS
from svibjax.evaluation.predictions.layouts import flat_row, json_records
from svibjax.evaluation.predictions.tables import Line, find_header, table_rows, text_lines
from svibjax.files.output import read_bounded
from svibjax.files.text_rows import LARGEST_TEXT, Row, as_text, field_name, parse_json_values, read_text

_FENCED = re.compile(r"```\w*\n((?:(?!```).*\n)*+)```\s*")  # a code fence, as copied from a chat


def _plain(value: object) -> object:
    """Convert a cell to a JSON value. Other types, such as dates, become text."""
    return value if value is None or isinstance(value, str | int | float | list | dict) else str(value)


def _workbook_lines(path: Path, named: Collection[str]) -> list[Line]:
    """Read the only sheet that has a header, or else the only one that has rows, with each cell as text."""
    import openpyxl  # imported here because it takes a fifth of a second

    content, sheets = io.BytesIO(read_bounded(path, LARGEST_TEXT)), []
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > LARGEST_TEXT:
            raise ValueError("it holds over 1 GiB")
        for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            rows = enumerate(sheet.values, 1)
            sheets.append([Line.of(f"{path}, row {at},", [as_text(_plain(cell)) for cell in row]) for at, row in rows])
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise SvibjaxError(f"Cannot read {path} as a workbook ({error}); save it again, or as CSV.") from None
    sheets = [lines for lines in sheets if any(line.cells for line in lines)]
    headed = [lines for lines in sheets if find_header([line.cells for line in lines if line.cells], named) is not None]
    if len(sheets := headed or sheets) != 1:
        raise SvibjaxError(f"{path} has {len(sheets)} sheets that may hold the replies; keep one, or save it as CSV.")
    return sheets[0]


def _parquet_rows(path: Path) -> list[Row]:
    """Read the rows of a Parquet file, without its binary columns such as images."""
    try:
        table = pq.read_table(pa.BufferReader(read_bounded(path, LARGEST_TEXT)))
    except (pa.ArrowException, OSError) as error:
        raise SvibjaxError(f"Cannot read {path} as Parquet ({error}); save it again, or as JSONL.") from None
    rows = table.select([field.name for field in table.schema if "binary" not in str(field.type)]).to_pylist()
    return [
        flat_row(f"{path}, row {number},", {name: _plain(value) for name, value in row.items()})
        for number, row in enumerate(rows, 1)
    ]


def read_prediction_rows(path: Path, ids: Collection[str], headings: Collection[str] = ()) -> list[Row]:
    """Read the rows of a predictions file.

    Args:
        path: The file.
        ids: The ids of the references, which are the questions being answered.
        headings: The names of the columns that the user gave.
    """
    suffix, named = path.suffix.lower(), set(map(field_name, headings))
    if suffix == ".parquet":
        return _parquet_rows(path)
    if suffix == ".xlsx":
        return table_rows(_workbook_lines(path, named), path, ids, named)
    text = read_text(path)
    if not (text := fenced[1] if (fenced := _FENCED.fullmatch(text)) else text).strip():
        raise SvibjaxError(f"{path} is empty; write one reply a line, JSONL or CSV into it.")
    has_json_suffix = suffix in (".json", ".jsonl", ".ndjson")
    if text.lstrip().startswith(("{", "[")) or (has_json_suffix and re.search(r"\n[{\[]", text)):
        try:
            values = parse_json_values(text, path)
        except SvibjaxError:
            # A plain reply may also start with a bracket.
            if has_json_suffix or any(f'"{name}":' in text for name in ID_FIELDS):
                raise
        else:
            return json_records(values, text, path, ids)
    return table_rows(text_lines(text, path, named), path, ids, named)
