"""Tell a predictions file's format (JSON, a table, or one reply a line) and split it into records."""

import csv
import io
import json
import re
from collections.abc import Collection
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.formats.text_records import Record, field_name, parse_json_values, read_text

ID_FIELDS = ("id", "qa_id", "question_id")
INDEX_FIELDS = ("prediction_index", "predicted_index", "pred_index", "answer_index")
# In order of preference. The references' own names are last, as people add a column to a copy of the references.
REPLY_FIELDS = (
    *("prediction", "predictions", "pred", "pred_answer", "pred_label", "predicted", "predicted_answer"),
    *("predicted_label", "model_prediction", "model_answer", "reply", "response", "model_response", "output"),
    *("model_output", "completion", "generated_text", *INDEX_FIELDS, "answer", "label"),
)
_DELIMITERS = ",;\t|"
_TITLE_LINES = 10
_FENCED = re.compile(r"```\w*\n((?:(?!```).*\n)*)```\s*")  # as copied from a chat


def read_prediction_records(path: Path, ids: Collection[str]) -> list[Record]:
    """`ids` are the references'. They settle whether a table has a header and whether blank lines are replies."""
    text = read_text(path)
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    if not text.strip():
        raise SvibjaxError(f"{path} is empty; write one reply a line, JSONL or CSV into it.")
    try:
        for read in (_json_records, _headed_table, _bare_table):
            if (records := read(text, path, ids)) is not None:
                return records
        return _lines(text, path, len(ids))
    except csv.Error as error:
        raise SvibjaxError(f"{path} is not valid CSV ({error}); check its quotes, or write JSONL.") from None


def _is_named_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def _json_records(text: str, path: Path, ids: Collection[str]) -> list[Record] | None:
    is_named_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if not text.lstrip().startswith(("{", "[")) and not (is_named_json and "\n{" in text):
        return None
    try:
        values = parse_json_values(text, path)
    except SvibjaxError:
        if is_named_json or any(f'"{name}":' in text for name in ID_FIELDS):
            raise
        return None  # a reply may open with a bracket
    if len(values) == 1 and isinstance(by_id := values[0][1], dict) and any(key in ids for key in by_id):
        # Decoded again as pairs, since a dict would hide a repeated id.
        pairs = json.loads(text, object_pairs_hook=list)
        return [Record(str(path), {"id": key, "reply": by_id[key]}) for key, _ in pairs]
    if any(isinstance(value, dict) for _, value in values):
        return [Record.of(place, value) for place, value in values]
    if values and all(isinstance(value, list) and len(value) == 2 for _, value in values):
        return [Record(place, {"id": name, "reply": reply}) for place, (name, reply) in values]
    return [Record(place, {"reply": value}) for place, value in values]


def _table(lines: list[str], skipped: int, delimiter: str, names: list[str], path: Path) -> list[Record]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    records, last = [], skipped
    for cells in reader:
        first, last = last + 1, skipped + reader.line_num
        place = f"{path}, line {first},"
        if last > first and "".join(lines[first - 1 : last]).count('"') % 2:
            raise SvibjaxError(f"{place} opens a quote that never closes; close it, or write JSONL.")
        if any(cell.strip() for cell in cells[len(names) :]):
            if names[-1] not in REPLY_FIELDS:
                raise SvibjaxError(f"{place} has {len(cells)} cells, not {len(names)}; put its reply in double quotes.")
            cells[len(names) - 1 :] = [
                f"{delimiter.strip()} ".join(cells[len(names) - 1 :])
            ]  # free text without quotes
        if any(cell.strip() for cell in cells) and list(map(field_name, cells)) != names:
            records.append(Record(place, dict(zip(names, cells, strict=False))))
    return records


def _headed_table(text: str, path: Path, ids: Collection[str]) -> list[Record] | None:
    lines = io.StringIO(text).readlines()
    # Where each line can be a reply, "Answer, yes" is one, and no header.
    may_be_replies = not _is_named_table(path) and len(ids) in (len(lines), sum(bool(line.strip()) for line in lines))
    headings = {*ID_FIELDS, "index", "caption", *(() if may_be_replies else REPLY_FIELDS)}
    for number, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:1000]], delimiter=delimiter, skipinitialspace=True))
            if len(cells) > 1 and cells[0] in ids:
                return None
            if len(names := list(map(field_name, cells))) > 1 and headings.intersection(names):
                if repeated := [name for name in (*ID_FIELDS, *REPLY_FIELDS) if names.count(name) > 1]:
                    raise SvibjaxError(f"{path} has two columns named {repeated[0]!r}; keep one.")
                return _table(lines, number + 1, delimiter, names, path)
    return None


def _bare_table(text: str, path: Path, ids: Collection[str]) -> list[Record] | None:
    """An id and a reply on each line, without a header."""
    lines = io.StringIO(text).readlines()
    for delimiter in _DELIMITERS + " ":
        rows = [cells for cells in csv.reader(lines, delimiter=delimiter) if any(cell.strip() for cell in cells)]
        if not rows or min(map(len, rows)) < 2:
            continue
        # 0 and 1 are ids of published captions, but they also open replies such as "1, it is".
        named = [cells[0].strip() in ids for cells in rows if cells[0].strip() not in ("0", "1")]
        if sum(named) > len(named) / 2:
            return _table(lines, 0, delimiter, ["id", "reply"], path)
        if _is_named_table(path) and delimiter != " ":
            raise SvibjaxError(
                f"{path} has several columns, and its first row ({lines[0].strip()[:60]!r}) names none that is known; "
                "head them 'id' and 'prediction'."
            )
    return None


def _lines(text: str, path: Path, count: int) -> list[Record]:
    lines = text.rstrip().split("\n")
    if _is_named_table(path):
        # One column, whose quoted cells may span lines. An empty cell in quotes is a reply, not a blank line.
        lines = [cells[0] or '""' if cells else "" for cells in csv.reader(io.StringIO(text.rstrip()), delimiter="\0")]
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    name = field_name(lines[first])
    if name in REPLY_FIELDS:
        lines, first = lines[first + 1 :], 0
    filled = [line for line in lines if line.strip()]
    for replies in (filled, lines[first:], lines):
        if len(replies) == count:
            return [Record(str(path), {name if name in REPLY_FIELDS else "reply": reply}) for reply in replies]
    blanks = f" ({len(lines):,} with the blank ones)" if len(lines) > len(filled) else ""
    raise SvibjaxError(
        f"{path} has {len(filled):,} lines{blanks} and the references have {count:,} rows; "
        "write one reply a line in their order, or JSONL or CSV with the fields 'id' and 'prediction'."
    )
