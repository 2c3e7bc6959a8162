"""Decide which column of a predictions file holds the model's replies.

Such files often hold the true answers as well, which would score 100%. So an ambiguous file is refused. The
"references" are the benchmark's own file of questions and true answers, and a "field" is a column.
"""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.files.text_rows import Row, field_name

ID_FIELDS = ("id", "qa_id", "question_id")
# Columns that number the rows, including the names that pandas gives to its index.
POSITION_FIELDS = ("index", "idx", "row", "doc_id", "", "unnamed:_0", "__index_level_0__", "level_0")
# Columns that give the chosen option as an index rather than as a letter.
INDEX_FIELDS = (
    *("prediction_index", "predicted_index", "pred_index", "predicted_option_index", "pred_idx", "predicted_idx"),
    "answer_index",
)
# Names that can only mean a model's reply, in order of preference.
MODEL_FIELDS = (
    *("prediction", "predictions", "pred", "pred_answer", "pred_label", "predicted", "predicted_answer"),
    *("predicted_label", "model_prediction", "model_answer", "reply", "model_response", "model_output"),
    *("generated_text", "filtered_resps", "resps", "raw_output", *INDEX_FIELDS[:-1]),
)
# Names that may mean a reply, but under which training sets also keep their targets.
_EITHER_FIELDS = ("response", "output", "completion", "res")
# The references' names for the true answer. People also use them for replies, in a file with no other answers.
REFERENCE_FIELDS = ("answer_index", "answer", "label")
REPLY_FIELDS = (*MODEL_FIELDS, *_EITHER_FIELDS, *REFERENCE_FIELDS)

_NAMES_A_PREDICTION = re.compile(
    r"(?:^|[_.])(?:pred|predict|predicted|prediction|guess|generation|generated|reply|yhat)(?:_|\d|$)"
)
_NAMES_THE_TRUTH = re.compile(
    r"(?:^|[_.])(?:targets?|gt|gold|truth|true|groundtruth|references?|ref|expected|solution|actual|correct|labels|key)(?:_|$)"
)
_NAMES_A_VERDICT = re.compile(r"(?:^|[_.])(?:hit|correct|is_correct|acc|accuracy|match|score|reward|passed|judge\w*)$")
_NAMES_METADATA = re.compile(
    r"(?:^|[_.])(?:question|prompt|input|instruction|caption|options?|choices|category|task|group|split|relation|subj|obj"
    r"|image|images|path|file|filename|link|url|model|model_name|model_id|metadata|status|error|parsed|finish_reason|hash"
    r"|seconds|time|latency|duration|timestamp|tokens|token_counts|length|len|cost|confidence|prob|probability|logprobs?"
    r"|temperature|seed|[a-f])$|^doc\."
)
NAMES_A_ROW = re.compile(
    r"(?:^|[_.:])(?:ids?|idx|index|uid|uuid|qid|number|num|no|nr|sample|example|item|key|name)$|^#$"
)
_ROWS_TRIED = 50  # how many rows of a column are read to see whether it holds answers


def listed(fields: Sequence[str]) -> str:
    """Quote the first twelve column names, for an error message."""
    return ", ".join(repr(field) if field else "an unnamed column" for field in fields[:12])


def chosen_field(flag: str, name: str, fields: Sequence[str], path: Path) -> str:
    """Normalise the column name that the user gave with `flag`, and check that the file has that column."""
    if field_name(name) not in fields:
        raise SvibjaxError(f"{path} has no field {name!r}; give {flag} one of: {listed(fields)}.")
    return field_name(name)


def describes(field: str) -> bool:
    """Whether a column's name marks it as metadata of the question or the run, and so as neither a reply nor an id."""
    return bool(_NAMES_METADATA.search(field) or _NAMES_A_VERDICT.search(field)) and field not in REPLY_FIELDS


def is_of_model(field: str) -> bool:
    """Whether a column's name marks it as a model's prediction."""
    return field in MODEL_FIELDS or bool(_NAMES_A_PREDICTION.search(field) and not describes(field))


def find_reply_field(
    fields: Sequence[str],
    records: Sequence[Row],
    reference_fields: Collection[str],
    is_answer: Callable[[str], bool],
    path: Path,
) -> str:
    """Choose the column of replies, or raise an error unless there is exactly one candidate.

    A name that can only mean a prediction wins. Next come names such as "response", then the references' names such as
    "answer", and last any unknown column.

    Args:
        fields: The file's columns.
        records: The file's rows.
        reference_fields: The references' columns, which the file may have copied.
        is_answer: Whether a text can be read as an answer.
        path: The file, for the error message.
    """

    def holds_answers(field: str) -> bool:
        tried = records[:_ROWS_TRIED]
        return 3 * sum(is_answer(record.text(field)) for record in tried) >= len(tried)

    if named := [field for field in MODEL_FIELDS if field in fields]:
        return named[0]
    known = {*ID_FIELDS, *POSITION_FIELDS, *REPLY_FIELDS, *reference_fields}
    others = [each for each in fields if each not in known and not (describes(each) or NAMES_A_ROW.search(each))]
    ambiguous, like_references = (
        [field for field in names if field in fields] for names in (_EITHER_FIELDS, REFERENCE_FIELDS)
    )
    like_truth = [field for field in fields if _NAMES_THE_TRUTH.search(field) and field not in known]
    unknown = [field for field in others if field not in like_truth]
    found = [field for field in fields if is_of_model(field)]
    if not found and ambiguous:
        found = ambiguous + list(filter(holds_answers, unknown))
    elif not found and like_references:
        # A column such as "answer" may be the truth if the file also has a judge's verdict, or another column that
        # could be the reply. Such rivals make the choice ambiguous.
        rivals = [field for field in fields if field in others or _NAMES_A_VERDICT.search(field)]
        rivals += [field for field in fields if field not in known and describes(field) and holds_answers(field)]
        found = like_references[:1] + [
            field for field in dict.fromkeys(rivals) if field not in like_truth or _NAMES_A_VERDICT.search(field)
        ]
    elif not found:
        found = unknown or [field for field in fields if field not in {*known, *like_truth} and holds_answers(field)]
        found = found if len(found) < 2 else list(filter(holds_answers, found)) or found
    if len(found) != 1:
        raise SvibjaxError(
            f"{path} has the fields {listed(list(dict.fromkeys([*found, *fields])))}, and it is not clear which holds "
            "the replies; name that one 'prediction', or give it with --prediction-field."
        )
    return found[0]
