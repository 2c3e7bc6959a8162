"""Score replies to multiple-choice motion questions."""

import collections
import statistics
from collections.abc import Iterable, Sequence

from svibjax.formats.motion_reader import MotionQuestion
from svibjax.metrics.accuracy import Outcome, Report, Score, list_failures, measure, measure_answered, measure_by
from svibjax.metrics.replies import parse_choice

# A cohort's letters: whether the camera moves or turns much, and whether the scene moves much.
_COHORTS = {"LL": ("LLL",), "LH": ("LLH",), "HL": ("HLL", "LHL", "HHL"), "HH": ("HLH", "LHH", "HHH")}
_COHORT_OF = {group: cohort for cohort, groups in _COHORTS.items() for group in groups}


def _outcomes(questions: Sequence[MotionQuestion], picks: Iterable[int | None]) -> list[Outcome]:
    return [
        Outcome(pick == question.answer_index, 1 / len(question.options))
        for question, pick in zip(questions, picks, strict=True)
    ]


def _commonest_answers(questions: Sequence[MotionQuestion], train: Sequence[MotionQuestion]) -> list[int]:
    seen = collections.Counter((question.task, question.options[question.answer_index]) for question in train)
    # Ties go by text, not by place, so that this baseline knows nothing of the letters.
    return [
        question.options.index(max(sorted(question.options), key=lambda option: seen[question.task, option]))
        for question in questions
    ]


def _baselines(questions: Sequence[MotionQuestion], train: Sequence[MotionQuestion]) -> dict[str, Score]:
    scores = {"always letter A": measure(_outcomes(questions, [0] * len(questions)))}
    if train:
        scores["commonest answer"] = measure(_outcomes(questions, _commonest_answers(questions, train)))
    if covered := [question for question in questions if question.image_motion_index is not None]:
        outcomes = _outcomes(covered, [question.image_motion_index for question in covered])
        scores["image motion"] = measure(outcomes)
        scores |= measure_by(outcomes, [question.cue and f"image motion, {question.cue}" for question in covered])
    return scores


def report_motion(
    questions: Sequence[MotionQuestion], replies: Sequence[str | None], train: Sequence[MotionQuestion] = ()
) -> Report:
    """`replies` follow `questions`, with None for a missing one. `train` feeds the commonest-answer baseline."""
    picks = [
        None if reply is None else parse_choice(reply, question.options)
        for question, reply in zip(questions, replies, strict=True)
    ]
    outcomes = _outcomes(questions, picks)
    by = {
        "task": measure_by(outcomes, [question.task for question in questions]),
        "group": measure_by(outcomes, [question.group for question in questions]),
        "cohort": measure_by(outcomes, [_COHORT_OF.get(question.group or "") for question in questions]),
        "cue": measure_by(outcomes, [question.cue for question in questions]),
    }
    missing, unparsable = list_failures([question.id for question in questions], replies, picks)
    return Report(
        benchmark="motion",
        overall=measure(outcomes),
        pairs=None,
        answered=measure_answered(outcomes, replies),
        figures={"mean_of_tasks": statistics.fmean(score.accuracy for score in by["task"].values())},
        baselines=_baselines(questions, train),
        by={name: scores for name, scores in by.items() if scores},
        missing=missing,
        unparsable=unparsable,
    )
