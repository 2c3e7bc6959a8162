"""Read captions from VSR's published JSONL files, or from an export."""

import dataclasses
import re
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import PathLike
from svibjax.files.text_rows import Row, check_distinct, find_split_file, read_rows
from svibjax.tasks.vsr.vocabulary.grammar import CATEGORY_OF, parse_caption

_LABELS = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}
_FRAMES = ("viewer", "object", "both")


@dataclasses.dataclass(frozen=True)
class CaptionRow:
    """One caption of one image. A field that the file lacks is None, or empty for the votes.

    Attributes:
        id: The row's id, or its position from 0 if the file has no ids.
        image: The name of the image's file.
        caption: The sentence.
        label: Whether the caption is true of the image.
        subj: The subject's noun. In VSR's files, it is parsed from the caption, as are the next two.
        relation: The relation, by VSR's name for it.
        obj: The object's noun.
        category: The relation's category in VSR, or None for a relation outside VSR's list.
        pair_id: In an export, an id shared by the caption's true row and its false row.
        true_in: In an export, the frame of reference that the caption names: "viewer" or "object". Version 1 also has
            "both".
        prompt: In an export, the question as a model is asked it.
        image_link: Where the image is to be found.
        annotator_id: In VSR, the person who wrote the caption.
        vote_true_validator_id: In VSR, the people who judged it true.
        vote_false_validator_id: In VSR, the people who judged it false.
        reference_frame: VSR's code for the frame of reference. Only true captions have one, so it gives the label away.
        difficulty: In an export of version 3, the level: "easy", "medium" or "hard".
        cue: In such an export, what tells the subject from the other couple's, such as "color".
        margin: In such an export, how far the scene is from having the other label, in metres.
        margin_pixels: The same in pixels.
    """

    id: str
    image: str
    caption: str
    label: bool
    subj: str
    relation: str
    obj: str
    category: str | None
    pair_id: str | None
    true_in: str | None
    prompt: str | None
    image_link: str | None
    annotator_id: int | None
    vote_true_validator_id: tuple[int, ...]
    vote_false_validator_id: tuple[int, ...]
    reference_frame: int | None
    difficulty: str | None = None
    cue: str | None = None
    margin: float | None = None
    margin_pixels: float | None = None


def read_vsr(path: PathLike) -> list[CaptionRow]:
    """Read the rows of a VSR file, published or exported. Images are not opened.

    Args:
        path: A JSONL file, or a folder. In a folder, the only split's file is read, or `test.jsonl` if there are more.

    Returns:
        The rows in the file's order. Each has VSR's fields as attributes, among them `image`, `caption`, `label`,
        `subj`, `relation` and `obj`.

    Raises:
        SvibjaxError: If the file cannot be read, a row is malformed, or two rows have the same id.

    Examples:
        Here `captions` is a folder that `svibjax.export` wrote.

        >>> import svibjax
        >>> row = svibjax.read_vsr("captions")[0]
        >>> row.caption, row.label
        ('The vase is left of the plank.', True)
        >>> row.subj, row.relation, row.obj, row.image
        ('vase', 'left of', 'plank', 'test-00000000.jpg')
    """
    path = Path(path).expanduser()
    return caption_rows(read_rows(find_split_file(path) if path.is_dir() else path))


def caption_rows(records: list[Row]) -> list[CaptionRow]:
    """Parse the rows of a caption file, and check that their ids differ."""
    rows = [_row(record, position) for position, record in enumerate(records)]
    check_distinct([row.id for row in rows], records)
    return rows


def _parts(record: Row, caption: str) -> tuple[str, str, str]:
    """A row's subject, relation and object."""
    if record.text("cue"):  # the captions of such an export have many wordings
        return record.required_text("subj"), record.required_text("relation"), record.required_text("obj")
    try:
        # Parse the caption, because some published `subj` and `obj` fields lack their first letter.
        return parse_caption(caption)
    except SvibjaxError:
        raise record.refusal("caption", "VSR's template, as in 'The cat is on the bed.'") from None


def _row(record: Row, position: int) -> CaptionRow:
    caption = record.required_text("caption")
    subj, relation, obj = _parts(record, caption)
    if (label := _LABELS.get(record.required_text("label").casefold())) is None:
        raise record.refusal("label", "1 for true or 0 for false")
    if (true_in := record.text("true_in").casefold()) and true_in not in _FRAMES:
        raise record.refusal("true_in", f"{', '.join(_FRAMES)} or null")
    return CaptionRow(
        id=record.text("id") or str(position),
        image=record.required_text("image"),
        caption=caption,
        label=label,
        subj=subj,
        relation=relation,
        obj=obj,
        category=CATEGORY_OF.get(relation),
        pair_id=record.text("pair_id") or None,
        true_in=true_in or None,
        prompt=record.text("prompt") or None,
        image_link=record.text("image_link") or None,
        annotator_id=_whole_number(record, "annotator_id"),
        vote_true_validator_id=_votes(record, "vote_true_validator_id"),
        vote_false_validator_id=_votes(record, "vote_false_validator_id"),
        reference_frame=_whole_number(record, "reference_frame"),
        difficulty=record.text("difficulty") or None,
        cue=record.text("cue") or None,
        margin=_length(record, "margin"),
        margin_pixels=_length(record, "margin_pixels"),
    )


def _length(record: Row, name: str) -> float | None:
    if (text := record.text(name)) in ("", "NaN"):
        return None
    if not re.fullmatch(r"\d{1,18}(\.\d*)?(e-\d+)?", text):
        raise record.refusal(name, "a number that is not negative, or null")
    return float(text)


def _whole_number(record: Row, name: str) -> int | None:
    if (text := record.text(name)) in ("", "NaN"):  # pandas writes null as NaN
        return None
    if not (number := re.fullmatch(r"(-?\d{1,18})(\.0)?", text)):
        raise record.refusal(name, "a whole number or null")
    return int(number[1])


def _votes(record: Row, name: str) -> tuple[int, ...]:
    """Read a list of voters' ids. VSR's 2022 release has JSON lists, and its current files have lists in strings."""
    voters = record.text(name).strip("[]").replace(",", " ").replace('"', " ").split()
    if not all(re.fullmatch(r"\d{1,18}", voter) for voter in voters):
        raise record.refusal(name, "a list of whole numbers, such as [2, 9]")
    return tuple(map(int, voters))
