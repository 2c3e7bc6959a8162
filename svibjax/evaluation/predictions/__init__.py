"""Read a file of predictions: split it into rows, find the column of replies, and match rows to the references.

The references are the benchmark's questions with their true answers. One reference is one question.
"""

import dataclasses
import string
from collections.abc import Callable, Sequence
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.evaluation.predictions.fields import INDEX_FIELDS, chosen_field, find_reply_field
from svibjax.evaluation.predictions.files import read_prediction_rows
from svibjax.evaluation.predictions.matching import Names, match_rows, plain_number
from svibjax.evaluation.predictions.origins import Digests, check_export, is_from_ask, model_of
from svibjax.files.text_rows import Row, as_text

_LETTER_OF_INDEX = {str(index): letter for index, letter in enumerate(string.ascii_uppercase)}
_NO_REPLY = "Failed to obtain answer via API"  # what VLMEvalKit writes in place of a reply
CUT_OFF = "length"  # the `finish_reason` of a reply that ran out of tokens
FILTERED = "content_filter"  # the `finish_reason` of a reply that the server's filter stopped
_NUMBERS = {str(number): number for number in range(257)}


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A model's replies, in the order of the references.

    Attributes:
        texts: For each reference, its replies, keyed by the number of the sample and the number of places by which the
            question's options were rotated. That is always 0 unless the file `is_circular`. A reply is absent if the
            file lacks it, its request failed or it was cut off.
        samples: How many replies were sampled for each question.
        is_circular: Whether each question was asked once for every rotation of its options.
        reply_field: The column that the replies were read from.
        matched_by: The columns by which rows were matched to references, or "order".
        model: The model's name as `ask` recorded it, or else the file's name.
        cut_off: The positions of the references for which a reply ran out of tokens.
    """

    texts: list[dict[tuple[int, int], str]]
    samples: int
    is_circular: bool
    reply_field: str
    matched_by: str
    model: str
    cut_off: set[int]

    @property
    def replies(self) -> list[str | None]:
        """Each reference's first reply to the options in their original order, or None if it has none."""
        return [replies.get((0, 0)) for replies in self.texts]


def _reply(record: Row, field: str) -> str | None:
    """Extract a row's reply as text, or None if it has none. An option's index is converted to its letter."""
    value = record.fields.get(field)
    while isinstance(value, list) and len(value) == 1:  # lmms-eval wraps each reply in lists
        value = value[0]
    if isinstance(value, list) and value:
        raise record.refusal(field, "one reply in each row, or give another field with --prediction-field")
    reply = "" if value == [] or record.text("finish_reason") == FILTERED else as_text(value)
    if value is None or (is_from_ask(record) and record.text("status") == "failed") or reply.startswith(_NO_REPLY):
        return None
    return _LETTER_OF_INDEX.get(plain_number(reply), reply) if field in INDEX_FIELDS else reply


def _number(record: Row, field: str) -> int:
    """A row's `rotation`, `sample` or `samples`. It is 0 in a row without that field, or that `ask` did not write."""
    if not (is_from_ask(record) and (text := record.text(field))):
        return 0
    if (number := _NUMBERS.get(plain_number(text))) is None:
        raise record.refusal(field, "a whole number from 0, as `svibjax ask` writes")
    return number


def _refuse_copy(records: Sequence[Row], field: str, references: Sequence[Row], path: Path) -> None:
    """Refuse predictions that are only a copy of the references, whose column of true answers would score 100%.

    `references` has the reference that each of `records` was matched to.
    """
    shared = set(records[0].fields) & set(references[0].fields)
    is_copy = shared & {"caption", "question", "options", "task", "relation", "image"} and field in shared
    if is_copy and all(record.text(field) == row.text(field) for record, row in zip(records, references, strict=True)):
        raise SvibjaxError(
            f"{path} is a copy of the references, and its {field!r} is the truth; add the replies as 'prediction'. "
            f"If a model did give these, say so with --prediction-field {field}."
        )


def read_predictions(
    path: Path,
    names: Names,
    references: Sequence[Row] = (),
    *,
    is_answer: Callable[[str], bool] = bool,
    prediction_field: str | None = None,
    id_field: str | None = None,
    digests: Digests | None = None,
) -> Predictions:
    """Read a file of predictions in any supported format, and match its replies to the references.

    Args:
        path: The file of predictions.
        names: For each reference, the values by which a row may identify it.
        references: The references' own rows, which help to tell a column of replies from a column of true answers.
        is_answer: Whether a text can be read as an answer to these questions.
        prediction_field: The column of replies. By default it is detected.
        id_field: The column of ids, or "order". By default it is detected.
        digests: The digests that identify the export that holds the references, so that replies to another export are
            refused. None if the references are not in an export.
    """
    headings = [name for name in (prediction_field, id_field) if name]
    if not (records := read_prediction_rows(path, {name["id"] for name in names}, headings)):
        raise SvibjaxError(f"{path} holds no predictions; write one row for each reply.")
    check_export(records, digests)
    fields = list(dict.fromkeys(field for record in records for field in record.fields))
    if prediction_field is None:
        others = [field for field in fields if field != id_field]
        reply_field = find_reply_field(others, records, references[0].fields if references else (), is_answer, path)
    else:
        reply_field = chosen_field("--prediction-field", prediction_field, fields, path)
    if not any(record.text(reply_field) or is_from_ask(record) for record in records):
        raise SvibjaxError(f"{path} has no reply in {reply_field!r}; fill it, or give another with --prediction-field.")
    matching = match_rows(records, [field for field in fields if field != reply_field], names, id_field, path)
    if references and prediction_field is None:
        _refuse_copy(records, reply_field, [references[position] for position in matching.positions], path)
    is_circular = is_from_ask(records[0]) and records[0].text("circular").casefold() == "true"
    texts: list[dict[tuple[int, int], str]] = [{} for _ in names]
    cut_off = set()
    for position, record in zip(matching.positions, records, strict=True):
        if record.text("finish_reason").casefold() in (CUT_OFF, "max_tokens"):
            cut_off.add(position)
        elif (reply := _reply(record, reply_field)) is not None:
            if (place := (_number(record, "sample"), _number(record, "rotation") if is_circular else 0)) in texts[
                position
            ]:
                raise SvibjaxError(
                    f"{record.place} repeats the id {names[position]['id']!r}; keep one prediction for each row."
                )
            texts[position][place] = reply
    samples = max(1, *(_number(record, "samples") for record in records))
    return Predictions(texts, samples, is_circular, reply_field, matching.matched_by, model_of(records, path), cut_off)
