"""Match a file of predictions to the rows of the references."""

import dataclasses
import re
import string
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.formats.prediction_files import ID_FIELDS, INDEX_FIELDS, REPLY_FIELDS, read_prediction_records
from svibjax.formats.text_records import Record

_POSITION_FIELDS = ("index", "idx", "row")
_LETTER_OF_INDEX = {str(index): letter for index, letter in enumerate(string.ascii_uppercase)}

Names = Sequence[Mapping[str, str]]
"""For each row of the references, its `id`, and for captions its `image` and `caption`."""


@dataclasses.dataclass(frozen=True)
class Predictions:
    replies: list[str | None]  # in the order of the references; None where the file has no such row
    reply_field: str
    matched_by: str


def read_predictions(path: Path, names: Names, reference_fields: Collection[str] = ()) -> Predictions:
    records = read_prediction_records(path, {name["id"] for name in names})
    if not records:
        raise SvibjaxError(f"{path} holds no predictions; write one row for each reply.")
    fields = list(dict.fromkeys(field for record in records for field in record.fields))
    reply_field = _reply_field(fields, reference_fields, path)
    key = _key_fields([field for field in fields if field != reply_field], records, names)
    if not key and len(records) != len(names):
        raise SvibjaxError(
            f"{path} has {len(records):,} rows without ids and the references have {len(names):,}; "
            "write one reply for each in their order, or add the field 'id'."
        )
    replies: list[str | None] = [None] * len(names)
    for position, record in zip(_positions(records, key, names) if key else range(len(names)), records, strict=True):
        reply = record.text(reply_field)
        replies[position] = _LETTER_OF_INDEX.get(_plain(reply), reply) if reply_field in INDEX_FIELDS else reply
    return Predictions(replies, reply_field, " and ".join(key.values()) or "order")


def _reply_field(fields: list[str], reference_fields: Collection[str], path: Path) -> str:
    others = [field for field in fields if field not in (*ID_FIELDS, *_POSITION_FIELDS, "image", "caption", "")]
    known = [field for field in REPLY_FIELDS if field in fields] or (others if len(others) == 1 else [])
    # In a copy of the references with a column added, `label` is the truth, and would score 100%.
    if known and (known[0] not in reference_fields or set(others) <= {*reference_fields, *REPLY_FIELDS}):
        return known[0]
    raise SvibjaxError(
        f"{path} has the fields {', '.join(map(repr, fields[:12]))}, and it is not clear which holds the replies; "
        "name that one 'prediction'."
    )


def _key_fields(fields: list[str], records: list[Record], names: Names) -> dict[str, str]:
    """The predictions' field for each of the references' by which rows are matched. Empty means by order."""
    ids = [name["id"] for name in names]
    ids_are_positions = ids == list(map(str, range(len(ids))))
    described: dict[str, str] = {
        field: field for field in ("image", "caption") if field in fields and field in names[0]
    }
    # Published captions have no ids, so a user's own numbering may not be ours.
    if len(described) == 2 and ids_are_positions:
        return described
    for field in (*ID_FIELDS, *(_POSITION_FIELDS if ids_are_positions else ())):
        if field in fields:
            return {"id": field}
    # Ids under another heading must not be passed over, as the rows may be in another order.
    for field in fields:
        values = {record.text(field) for record in records}
        if len(values) == len(records) and len(values.intersection(ids)) > max(2, len(values) / 2):
            return {"id": field}
    given = [_key({field: record.text(field) for field in described}) for record in records]
    return {} if given == [_key({field: name[field] for field in described}) for name in names] else described


def _plain(text: str) -> str:
    """Spreadsheets drop the zeros before a number, and pandas and NumPy add some after it."""
    number = re.fullmatch(r"(\d+)(\.0+(e\+00)?)?", text)
    return number[1].lstrip("0") or "0" if number else " ".join(text.split())


def _key(name: Mapping[str, str]) -> tuple[str, ...]:
    """An image goes by its file name, whatever folder the predictions give."""
    return tuple(re.split(r"[/\\]", text)[-1] if field == "image" else _plain(text) for field, text in name.items())


def _positions(records: list[Record], key: dict[str, str], names: Names) -> list[int]:
    what = " and ".join(key)
    known = {_key({field: name[field] for field in key}): position for position, name in enumerate(names)}
    if len(known) < len(names):
        raise SvibjaxError(
            f"{records[0].place} names its row by {what}, which several references share; "
            "add the field 'id', or keep the order of the references."
        )
    positions: dict[int, None] = {}
    for record in records:
        given = {field: record.required_text(theirs) for field, theirs in key.items()}
        shown = ", ".join(map(repr, given.values()))
        if (position := known.get(_key(given))) is None:
            first, last = (", ".join(repr(name[field]) for field in key) for name in (names[0], names[-1]))
            raise SvibjaxError(
                f"{record.place} has the unknown {what} {shown}; the references run from {first} to {last}. "
                "Remove the row, or name the references that these predictions answer."
            )
        if position in positions:
            raise SvibjaxError(f"{record.place} repeats the {what} {shown}; keep one prediction for each row.")
        positions[position] = None
    return list(positions)
