"""Find a benchmark's references, and tell captions from motion questions."""

import dataclasses
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.formats.motion_reader import MotionQuestion, find_answer_file, motion_questions
from svibjax.formats.text_records import read_records
from svibjax.formats.vsr_reader import CaptionRow, caption_rows, find_split_file


@dataclasses.dataclass(frozen=True)
class References:
    """One of the two lists is empty."""

    path: Path
    captions: list[CaptionRow]
    questions: list[MotionQuestion]
    fields: tuple[str, ...]

    @property
    def benchmark(self) -> str:
        return "captions" if self.captions else "motion"

    @property
    def names(self) -> list[dict[str, str]]:
        """For each row, the fields by which a prediction may name it."""
        if self.captions:
            return [{"id": row.id, "image": row.image, "caption": row.caption} for row in self.captions]
        return [{"id": question.id} for question in self.questions]


def read_references(path: Path) -> References:
    """`path` is a file, or the folder of an export or of a published benchmark."""
    if path.is_dir():
        path = find_answer_file(path) or find_split_file(path)
    records = read_records(path)
    if "qa_id" in records[0].fields:
        return References(path, [], motion_questions(records, path), tuple(records[0].fields))
    if "caption" in records[0].fields:
        return References(path, caption_rows(records), [], tuple(records[0].fields))
    raise SvibjaxError(
        f"{records[0].place} has neither 'caption' nor 'qa_id', so this is no file of references; "
        "name the references first and the predictions second."
    )
