"""Read motion questions and their answers, from SuperDyn's published files or from an export."""

import dataclasses
import math
import string
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.files.text_rows import Row, as_text, check_distinct, read_rows

_ANSWER_FILES = (
    "eval/reference_answers.jsonl",
    "reference_answers.jsonl",
    "qa/qa.jsonl",
    "qa.jsonl",
    "qa/qa.json",
    "eval/reference_answers.json",
    "reference_answers.json",
)
_OPTION_FILES = ("inputs.jsonl", "inputs.json", "../qa/qa.jsonl", "../qa/qa.json")  # relative to the answer file


@dataclasses.dataclass(frozen=True)
class MotionQuestion:
    """What scoring needs to know of one question. A field that the file lacks is None.

    Attributes:
        id: Its `qa_id`.
        task: The type of question.
        options: The options, as a model is shown them.
        answer_index: The right option's place.
        group: How much moves, such as "HLH": high or low camera path, camera rotation and object motion.
        cue: "consistent" if motion in the image suggests the right answer, or "conflict" if it suggests a wrong one.
        image_motion_index: The place of the option that motion in the image suggests.
        pair_id: In `motion/strict`, an id shared by the two rows of a pair.
        camera_motion_index: If an object's direction is asked, the place of the direction in which the camera moves.
        difficulty: The level: "easy", "medium" or "hard".
        margin_pixels: How far the question is from having another answer, in pixels of the export's pictures.
    """

    id: str
    task: str
    options: tuple[str, ...]
    answer_index: int
    group: str | None
    cue: str | None
    image_motion_index: int | None
    pair_id: str | None = None
    camera_motion_index: int | None = None
    difficulty: str | None = None
    margin_pixels: float | None = None


def find_answer_file(folder: Path) -> Path | None:
    return next((folder / name for name in _ANSWER_FILES if (folder / name).is_file()), None)


def read_question_rows(path: Path) -> list[Row]:
    """Read a file of questions or answers. It may also be one JSON object keyed by id, as in SuperDyn's evaluator."""
    return read_rows(path, keyed_by="qa_id")


def motion_questions(records: list[Row], path: Path) -> list[MotionQuestion]:
    """Parse the `records` of the answer file at `path`. Options that they lack are looked for in the files near it."""
    ids = [record.required_text("qa_id") for record in records]
    check_distinct(ids, records)
    if not any("answer_index" in record.fields for record in records):
        raise SvibjaxError(f"{path} holds no answer_index; name eval/reference_answers.jsonl or qa/qa.jsonl.")
    with_options = {name: record for name, record in zip(ids, records, strict=True) if "options" in record.fields}
    for sibling in (path.parent / name for name in _OPTION_FILES):
        if not with_options.keys() >= set(ids) and sibling.is_file():
            with_options = {record.text("qa_id"): record for record in read_question_rows(sibling)} | with_options
    if lacking := [name for name in ids if name not in with_options]:
        raise SvibjaxError(
            f"{path} gives no options for {lacking[0]!r}, and replies cannot be read without them; "
            "put its inputs.jsonl beside it, or name qa/qa.jsonl."
        )
    return [_question(record, _options(with_options[name])) for name, record in zip(ids, records, strict=True)]


def _shown(option: str) -> str:
    """An option as a prompt shows it. The files call the two objects "A" and "B", and prompts add the word "Object"."""
    return f"Object {option}" if option in ("A", "B") else option


def _options(record: Row) -> tuple[str, ...]:
    listed = record.fields.get("options")
    options = tuple(_shown(as_text(option)) for option in listed) if isinstance(listed, list) else ()
    if not 2 <= len(options) <= len(string.ascii_uppercase) or not all(options):
        raise record.refusal("options", "a list of 2 to 26 texts")
    return options


def _option_index(record: Row, name: str, options: tuple[str, ...]) -> int:
    if record.text(name) not in map(str, range(len(options))):
        raise record.refusal(name, f"a whole number from 0 to {len(options) - 1}")
    return int(record.text(name))


def _margin(record: Row) -> float | None:
    margin = record.fields.get("margin_pixels")
    if margin is not None and not (isinstance(margin, int | float) and 0 <= margin < math.inf):
        raise record.refusal("margin_pixels", "a number of 0 or more")
    return margin


def _question(record: Row, options: tuple[str, ...]) -> MotionQuestion:
    answer_index = _option_index(record, "answer_index", options)
    # Options taken from another export's file would turn right replies into wrong ones.
    if (answer := record.text("answer")) and _shown(answer).casefold() != options[answer_index].casefold():
        raise SvibjaxError(
            f"{record.place} has the answer {answer!r}, but option {answer_index} is {options[answer_index]!r}; "
            "take the answers and the options from the same export."
        )
    by_image, by_camera = (
        _option_index(record, name, options) if record.text(name) else None
        for name in ("image_motion_index", "camera_motion_index")
    )
    return MotionQuestion(
        id=record.text("qa_id"),
        task=record.required_text("task"),
        options=options,
        answer_index=answer_index,
        group=record.text("group").upper() or None,
        cue=record.text("cue").lower() or None,
        image_motion_index=by_image,
        pair_id=record.text("pair_id") or None,
        camera_motion_index=by_camera,
        difficulty=record.text("difficulty").lower() or None,
        margin_pixels=_margin(record),
    )
