"""Score replies to true-or-false captions."""

import collections
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from svibjax.evaluation.metrics.accuracy import Outcome, Report, group_pairs, measure, measure_by
from svibjax.evaluation.scorers import AnswerKey, ReplyReferences
from svibjax.files.text_rows import Row, find_split_file, read_rows
from svibjax.tasks.abilities import FileScoring, Questioning
from svibjax.tasks.vsr.io.reader import CaptionRow, caption_rows
from svibjax.tasks.vsr.io.writer import table_row
from svibjax.tasks.vsr.prompts.questions import pictures, question

reference_row = table_row
# The bands of margins that a report tells apart, by the number of pixels at which each ends.
_MARGINS = {12: "under 12 px", 24: "12 to 24 px", 48: "24 to 48 px", math.inf: "48 px or more"}


def _margin_band(row: CaptionRow) -> str | None:
    pixels = row.margin_pixels
    return None if pixels is None else next(name for end, name in _MARGINS.items() if pixels < end)


def _outcomes(rows: Sequence[CaptionRow], answers: Iterable[int | None]) -> list[Outcome]:
    return [Outcome(answer == row.label, 0.5, row.pair_id) for row, answer in zip(rows, answers, strict=True)]


def _leads(train: Sequence[CaptionRow], field: str) -> collections.Counter[str]:
    """For each value of `field` in the training rows, the number of true rows minus the number of false ones."""
    leads: collections.Counter[str] = collections.Counter()
    for row in train:
        leads[getattr(row, field)] += 1 if row.label else -1
    return leads


def _blind_answers(rows: Sequence[CaptionRow], train: Sequence[CaptionRow]) -> dict[str, list[bool]]:
    """The answers of baselines that see no picture, by each baseline's name."""
    answers = {"always true": [True] * len(rows), "always false": [False] * len(rows)}
    if train:
        captions, relations = _leads(train, "caption"), _leads(train, "relation")
        # VSR's random split separates a caption's true and false pictures, so guess the opposite of training's label.
        answers["caption lookup"] = [captions[row.caption] <= 0 for row in rows]
        answers["relation majority"] = [relations[row.relation] >= 0 for row in rows]
    return answers


def report_captions(
    rows: Sequence[CaptionRow], answers: Sequence[int | None], train: Sequence[CaptionRow] = ()
) -> Report:
    """Report the accuracy of `answers`, one for each of the `rows`: 1 for true, 0 for false or None for no answer.

    The rows of `train`, if given, add two baselines that look the answer up by caption or by relation.
    """
    outcomes = _outcomes(rows, answers)
    pairs = [Outcome(all(pair), 0.25) for pair in group_pairs(outcomes) if len(pair) == 2]
    categories = measure_by(outcomes, [row.category or "Unlisted" for row in rows])
    relations = measure_by(outcomes, [row.relation for row in rows])
    margins = measure_by(outcomes, [_margin_band(row) for row in rows])
    by = {
        "category": dict(sorted(categories.items(), key=lambda item: -item[1].accuracy)),
        "frame": measure_by(outcomes, [row.true_in for row in rows]),
        "difficulty": measure_by(outcomes, [row.difficulty for row in rows]),
        "cue": measure_by(outcomes, [row.cue for row in rows]),
        "margin": {name: margins[name] for name in _MARGINS.values() if name in margins},
        "relation": dict(sorted(relations.items(), key=lambda item: -item[1].count)),
    }
    return Report(
        benchmark="captions",
        overall=measure(outcomes),
        pairs=measure(pairs) if pairs else None,
        figures={"share_answered_true": answers.count(1) / len(rows)},
        baselines={name: measure(_outcomes(rows, blind)) for name, blind in _blind_answers(rows, train).items()},
        by={name: scores for name, scores in by.items() if scores},
    )


def read_references(path: Path) -> ReplyReferences[CaptionRow] | None:
    """Read the right answers from a VSR file or folder, or give None if its rows are not captions."""
    path = find_split_file(path) if path.is_dir() else path
    records = read_rows(path)
    if not any("caption" in record.fields for record in records) or "qa_id" in records[0].fields:
        return None
    return references_of(records, path)


def references_of(records: list[Row], path: Path) -> ReplyReferences[CaptionRow]:
    """The right answers that replies are scored against, from the rows of a caption file."""
    rows = caption_rows(records)
    keys = [
        AnswerKey({"id": row.id, "image": row.image, "caption": row.caption}, None, row.label, row.pair_id)
        for row in rows
    ]
    return ReplyReferences(path, records, rows, keys, report_captions)


SCORING = FileScoring(read_references)
QUESTIONING = Questioning(question, pictures, reference_row, references_of)
