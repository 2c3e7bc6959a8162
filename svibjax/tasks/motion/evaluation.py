"""Score replies to multiple-choice motion questions."""

import bisect
import collections
import itertools
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from svibjax.core.types import Document
from svibjax.evaluation.metrics.accuracy import Outcome, Report, Score, group_pairs, measure, measure_by
from svibjax.evaluation.scorers import AnswerKey, ReplyReferences
from svibjax.files.text_rows import Row, find_split_file
from svibjax.tasks.abilities import FileScoring, Questioning
from svibjax.tasks.motion.io.reader import MotionQuestion, find_answer_file, motion_questions, read_question_rows
from svibjax.tasks.motion.io.rows import question_rows
from svibjax.tasks.motion.prompts import pictures, question
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.task import MotionTask
from svibjax.tasks.motion.vocabulary import COHORTS

_COHORT_OF = {group: cohort for cohort, groups in COHORTS.items() for group in groups}
_LEAST_MARGINS = (0, 24, 48, 96)  # pixels; where each band of margins in a report begins


def _outcomes(questions: Sequence[MotionQuestion], picks: Iterable[int | None]) -> list[Outcome]:
    return [
        Outcome(pick == question.answer_index, 1 / len(question.options), question.pair_id)
        for question, pick in zip(questions, picks, strict=True)
    ]


def _commonest_answers(questions: Sequence[MotionQuestion], train: Sequence[MotionQuestion]) -> list[int]:
    """For each question, the index of the option that is most often right for its type in `train`."""
    seen = collections.Counter((question.task, question.options[question.answer_index]) for question in train)
    # Ties go by text, not by place, so that this baseline knows nothing of the letters.
    return [
        question.options.index(max(sorted(question.options), key=lambda option: seen[question.task, option]))
        for question in questions
    ]


def _baselines(questions: Sequence[MotionQuestion], train: Sequence[MotionQuestion]) -> dict[str, Score]:
    """The scores of baselines that need no model, by each baseline's name."""
    scores = {"always letter A": measure(_outcomes(questions, [0] * len(questions)))}
    if train:
        scores["commonest answer"] = measure(_outcomes(questions, _commonest_answers(questions, train)))
    if covered := [question for question in questions if question.image_motion_index is not None]:
        outcomes = _outcomes(covered, [question.image_motion_index for question in covered])
        scores["image motion"] = measure(outcomes)
        scores |= measure_by(outcomes, [question.cue and f"image motion, {question.cue}" for question in covered])
    if covered := [question for question in questions if question.camera_motion_index is not None]:
        picks = [question.camera_motion_index for question in covered]
        scores["the camera's direction, for an object's"] = measure(_outcomes(covered, picks))
    return scores


def _by_margin(questions: Sequence[MotionQuestion], outcomes: Sequence[Outcome]) -> dict[str, Score]:
    """The score in each band of margins, from the narrowest on."""
    bands = [f"{low} to {high} px" for low, high in itertools.pairwise(_LEAST_MARGINS)]
    bands.append(f"{_LEAST_MARGINS[-1]} px or more")
    margins = (question.margin_pixels for question in questions)
    names = [None if pixels is None else bands[bisect.bisect(_LEAST_MARGINS, pixels) - 1] for pixels in margins]
    return dict(sorted(measure_by(outcomes, names).items(), key=lambda item: bands.index(item[0])))


def report_motion(
    questions: Sequence[MotionQuestion], picks: Sequence[int | None], train: Sequence[MotionQuestion] = ()
) -> Report:
    """Report the accuracy of `picks`, one for each question: the index of an option, or None for no answer.

    The questions of `train`, if given, add the baseline that always picks the commonest answer.
    """
    outcomes = _outcomes(questions, picks)
    chances = {question.pair_id or row: 1 / len(question.options) ** 2 for row, question in enumerate(questions)}
    pairs = [
        Outcome(all(pair), chance)
        for pair, chance in zip(group_pairs(outcomes), chances.values(), strict=True)
        if len(pair) == 2
    ]
    by = {
        "task": measure_by(outcomes, [question.task for question in questions]),
        "group": measure_by(outcomes, [question.group for question in questions]),
        "cohort": measure_by(outcomes, [_COHORT_OF.get(question.group or "") for question in questions]),
        "cue": measure_by(outcomes, [question.cue for question in questions]),
        "difficulty": measure_by(outcomes, [question.difficulty for question in questions]),
        "margin": _by_margin(questions, outcomes),
    }
    return Report(
        benchmark="motion",
        overall=measure(outcomes),
        pairs=measure(pairs) if pairs else None,
        figures={"mean_of_tasks": statistics.fmean(score.accuracy for score in by["task"].values())},
        baselines=_baselines(questions, train),
        by={name: scores for name, scores in by.items() if scores},
    )


def read_references(path: Path) -> ReplyReferences[MotionQuestion] | None:
    """Read the right answers from a file or folder in SuperDyn's layout, or give None if it has no `qa_id`s."""
    path = (find_answer_file(path) or find_split_file(path)) if path.is_dir() else path
    records = read_question_rows(path)
    if not any("qa_id" in record.fields for record in records):
        return None
    return references_of(records, path)


def reference_row(task: MotionTask, index: int, record: Questions) -> Document:
    """What scoring needs to know of one question, as JSON values."""
    rows = question_rows(task, index, record)
    return rows["answers"] | {"options": rows["qa"]["options"]}


def references_of(records: list[Row], path: Path) -> ReplyReferences[MotionQuestion]:
    """The right answers that replies are scored against, from the rows of an answer file at `path`."""
    questions = motion_questions(records, path)
    keys = [
        AnswerKey(
            {"id": each.id, "video_id": record.text("video_id") or each.id},
            each.options,
            each.answer_index,
            each.pair_id,
        )
        for each, record in zip(questions, records, strict=True)
    ]
    return ReplyReferences(path, records, questions, keys, report_motion)


SCORING = FileScoring(read_references)
QUESTIONING = Questioning(question, pictures, reference_row, references_of)
