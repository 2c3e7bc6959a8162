"""Turn the lines of a table into rows. A workbook and a text file go by the same rules.

Nothing is inferred from the replies. The header is the line that has the names of known columns, such as `id` and
`prediction`, and in a text file the character between its first two names is the delimiter.
"""

import csv
import io
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from svibjax.core.errors import SvibjaxError
from svibjax.evaluation.predictions.fields import ID_FIELDS, MODEL_FIELDS, REPLY_FIELDS, is_of_model
from svibjax.evaluation.predictions.matching import plain_number
from svibjax.files.text_rows import LARGEST_TEXT, Row, field_name

_TITLE_LINES = 10  # the header is among this many lines that are not blank, since a title may come before it
_DELIMITER = re.compile(r"[,;\t|]")
_ID = re.compile(r'"?([^\s,;|"]*\d(?:\.\w{3,4})?)"?[\s,;|]+\S')  # a word such as "q7" or "7.png" that opens a line


class Line(NamedTuple):
    """A table's line: its `place`, as error messages give it, and its `cells` up to the last that is not blank."""

    place: str
    cells: list[str]

    @classmethod
    def of(cls, place: str, cells: list[str]) -> "Line":
        return cls(place, cells[: max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)])


def find_header(lines: Sequence[list[str]], named: Collection[str]) -> int | None:
    """The index of the line with the most known names of columns, or None if no line has one."""
    known = {*ID_FIELDS, *REPLY_FIELDS, "index", "caption", *named}

    def is_known(name: str) -> bool:
        return name in known or name.endswith("_id") or (is_of_model(name) and name.count("_") < 3)

    ranks = [(sum(map(is_known, map(field_name, cells))), len(cells)) for cells in lines[:_TITLE_LINES]]
    return ranks.index(best) if (best := max(ranks, default=(0, 0)))[0] else None


def _open_with_ids(lines: Sequence[str]) -> bool:
    """Whether each line after any title and header opens with a different id, and has more text after that."""
    ids = [found and found[1] for found in map(_ID.match, lines[2:] if len(lines) > 4 else lines)]
    return all(ids) and len(set(ids)) == len(ids) > 1


def text_lines(text: str, path: Path, named: Collection[str]) -> list[Line]:
    """Split a text file into lines of cells. Unless it is a table, each line is one cell, with any quotes in it."""
    lines = io.StringIO(text.rstrip()).readlines()
    filled = [line for line in lines if line.strip()]
    split = [Line.of("", _DELIMITER.split(line.replace('"', ""))).cells for line in filled[:_TITLE_LINES]]
    header = find_header(split, named)
    names = set() if header is None or len(split[header]) < 2 else set(map(field_name, split[header]))
    # In a file of plain lines, "Answer, yes" is a reply and not a header.
    has_header = names & {*ID_FIELDS, *MODEL_FIELDS, "index", *named}
    if not (path.suffix.lower() in (".csv", ".tsv") or has_header or _open_with_ids(filled)):
        return [Line.of(f"{path}, line {number},", [line]) for number, line in enumerate(lines, 1)]
    delimiter = _DELIMITER.search(re.sub(r'"[^"]*("|$)', "", filled[header or 0]))
    reader = csv.reader(lines, delimiter=delimiter[0] if delimiter else "\0", skipinitialspace=True)
    # Long reasoning, and the images in VLMEvalKit's tables, exceed the csv module's default limit of 128 KiB.
    limit, table, last = csv.field_size_limit(LARGEST_TEXT), [], 0
    try:
        for cells in reader:
            first, last = last + 1, reader.line_num
            if last > first and "".join(lines[first - 1 : last]).count('"') % 2:
                raise SvibjaxError(f"{path}, line {first}, opens a quote that never closes; close it, or write JSONL.")
            # In a table of one column, an empty cell in quotes is a reply, and not a blank line.
            table.append(
                Line.of(f"{path}, line {first},", ['""'] if cells == [""] and '"' in lines[last - 1] else cells)
            )
    except csv.Error as error:
        raise SvibjaxError(f"{path} is not valid CSV ({error}); check its quotes, or write JSONL.") from None
    finally:
        csv.field_size_limit(limit)
    return table


def _one_column(lines: list[Line], path: Path, count: int, named: Collection[str]) -> list[Row]:
    """Read one reply from each line. Blank lines count as replies only if that makes `count` replies in all."""
    filled = [at for at, line in enumerate(lines) if line.cells]
    if _open_with_ids([lines[at].cells[0] for at in filled]):
        raise SvibjaxError(f"{path} has an id on each line; save it as CSV, with the header 'id,prediction'.")
    name, start = "reply", 0
    for at in filled[:_TITLE_LINES]:
        if (heading := field_name(lines[at].cells[0])) in (*REPLY_FIELDS, *named):
            name, start = heading, at + 1
    whole, replies = lines[start : filled[-1] + 1], [lines[at] for at in filled if at >= start]
    for chosen in (replies, whole[max(filled[0] - start, 0) :], whole):
        if len(chosen) == count:
            return [Row(place, {name: "".join(cells)}) for place, cells in chosen]
    blanks = f" ({len(whole):,} with the blank ones)" if len(whole) > len(replies) else ""
    raise SvibjaxError(
        f"{path} has {len(replies):,} lines{blanks} and the references have {count:,} rows; "
        "write one reply a line in their order, or JSONL or CSV with the fields 'id' and 'prediction'."
    )


def table_rows(lines: list[Line], path: Path, ids: Collection[str], named: Collection[str]) -> list[Row]:
    """Make a row of each line under the header, but for blank lines and repeats of the header.

    Args:
        lines: The lines of the table.
        path: Its file, for error messages.
        ids: The ids of the references. A table that starts with one has no header, and must be ids and replies.
        named: The names of the columns that the user gave.
    """
    if not (filled := [line for line in lines if line.cells]):
        return []
    if all(len(line.cells) == 1 for line in filled):
        return _one_column(lines, path, len(ids), named)
    first, header = filled[0].cells[0].strip(), find_header([line.cells for line in filled[:_TITLE_LINES]], named)
    starts_with_id = first in ids or plain_number(first) in ids
    if starts_with_id and all(len(line.cells) <= 2 for line in filled):
        names = ["id", "reply"]
    elif starts_with_id or header is None:
        raise SvibjaxError(
            f"{path} has several columns, of which one may be the truth, and no header with a known name (it starts "
            f"with {', '.join(filled[0].cells)[:60]!r}); head them 'id' and 'prediction'."
        )
    else:
        names, filled = list(map(field_name, filled[header].cells)), filled[header + 1 :]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise SvibjaxError(f"{path} has two columns named {repeated[0]!r}; keep one.")
    rows, width = [], len(names)
    columns = {name: names.index(name) for name in names}  # of several unnamed columns, the first
    for place, cells in filled:
        if len(cells) > width:
            if width < 2 or names[-1] not in REPLY_FIELDS:
                raise SvibjaxError(
                    f"{place} has {len(cells)} cells, and the header {width}; name each column, and quote each reply."
                )
            cells = [*cells[: width - 1], ", ".join(cells[width - 1 :])]  # a reply with commas and without quotes
        if list(map(field_name, cells)) != names:
            cells = cells + [""] * width
            rows.append(Row(place, {name: cells[at] for name, at in columns.items()}))
    return rows
