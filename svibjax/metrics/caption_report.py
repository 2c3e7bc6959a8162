"""Score replies to true-or-false captions."""

import collections
from collections.abc import Iterable, Sequence

from svibjax.formats.vsr_reader import CaptionRow
from svibjax.metrics.accuracy import Outcome, Report, group_pairs, list_failures, measure, measure_answered, measure_by
from svibjax.metrics.replies import parse_truth


def _outcomes(rows: Sequence[CaptionRow], answers: Iterable[bool | None]) -> list[Outcome]:
    return [Outcome(answer == row.label, 0.5, row.pair_id) for row, answer in zip(rows, answers, strict=True)]


def _leads(train: Sequence[CaptionRow], field: str) -> collections.Counter[str]:
    """For each value of the field, how many more rows are true than false."""
    leads: collections.Counter[str] = collections.Counter()
    for row in train:
        leads[getattr(row, field)] += 1 if row.label else -1
    return leads


def _blind_answers(rows: Sequence[CaptionRow], train: Sequence[CaptionRow]) -> dict[str, list[bool]]:
    answers = {"always true": [True] * len(rows), "always false": [False] * len(rows)}
    if train:
        captions, relations = _leads(train, "caption"), _leads(train, "relation")
        # The published split tears pairs apart, so a caption that is true in training is likely false here.
        answers["caption lookup"] = [captions[row.caption] <= 0 for row in rows]
        answers["relation majority"] = [relations[row.relation] >= 0 for row in rows]
    return answers


def report_captions(
    rows: Sequence[CaptionRow], replies: Sequence[str | None], train: Sequence[CaptionRow] = ()
) -> Report:
    """`replies` follow `rows`, with None for a missing one. `train` feeds the blind lookups."""
    answers = [None if reply is None else parse_truth(reply) for reply in replies]
    outcomes = _outcomes(rows, answers)
    pairs = [Outcome(all(pair), 0.25) for pair in group_pairs(outcomes) if len(pair) == 2]
    categories = measure_by(outcomes, [row.category or "Unlisted" for row in rows])
    relations = measure_by(outcomes, [row.relation for row in rows])
    by = {
        "category": dict(sorted(categories.items(), key=lambda item: -item[1].accuracy)),
        "frame": measure_by(outcomes, [row.true_in for row in rows]),
        "relation": dict(sorted(relations.items(), key=lambda item: -item[1].count)),
    }
    missing, unparsable = list_failures([row.id for row in rows], replies, answers)
    return Report(
        benchmark="captions",
        overall=measure(outcomes),
        pairs=measure(pairs) if pairs else None,
        answered=measure_answered(outcomes, replies),
        figures={"share_answered_true": answers.count(True) / len(rows)},
        baselines={name: measure(_outcomes(rows, blind)) for name, blind in _blind_answers(rows, train).items()},
        by={name: scores for name, scores in by.items() if scores},
        missing=missing,
        unparsable=unparsable,
    )
