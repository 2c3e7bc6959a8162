"""Score the replies to any family's questions, so that a family only has to word them."""

import collections
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.evaluation.metrics.accuracy import Outcome, Report, measure, measure_by
from svibjax.evaluation.scorers import AnswerKey, References, ReplyReferences
from svibjax.files.text_rows import Row
from svibjax.tasks.abilities import Questioning
from svibjax.tasks.questions import Question
from svibjax.tasks.task import SomeTask

Example = TypeVar("Example", bound=Record)

_OWN_FIELDS = ("id", "options", "answer_index", "pair", "baselines")  # a reference row's other fields are its topics


class _Asked(NamedTuple):
    """One question's answer key, its value of each topic, and the answer that each baseline picks."""

    key: AnswerKey
    topics: Mapping[str, str]
    baselines: Mapping[str, int]


def _both_right(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """For each pair of which both questions were asked, whether both are right."""
    members = collections.defaultdict(list)
    for outcome in outcomes:
        members[outcome.pair_id].append(outcome)
    pairs = [own for name, own in members.items() if name and len(own) == 2]
    return [Outcome(first.is_right and second.is_right, first.chance * second.chance) for first, second in pairs]


def _report(benchmark: str, asked: Sequence[_Asked], picks: Sequence[int | None], train: Sequence[_Asked]) -> Report:
    """Report the accuracy of `picks`, the chosen answers. `train` is unused, as no baseline here learns from it."""
    outcomes = [each.key.outcome(pick) for each, pick in zip(asked, picks, strict=True)]
    baselines = collections.defaultdict(list)
    for each in asked:
        constant = {"always letter A": 0} if each.key.options else {"always true": 1}
        for name, pick in {**constant, **each.baselines}.items():
            baselines[name].append(each.key.outcome(pick))
    topics = dict.fromkeys(topic for each in asked for topic in each.topics)
    return Report(
        benchmark=benchmark,
        overall=measure(outcomes),
        pairs=measure(pairs) if (pairs := _both_right(outcomes)) else None,
        baselines={name: measure(own) for name, own in baselines.items()},
        by={topic: measure_by(outcomes, [each.topics.get(topic) for each in asked]) for topic in topics},
    )


_PLAIN_REPORT = functools.partial(_report, "questions")


def _row_of(question: Question) -> Document:
    """The fields of a reference row that every question has."""
    row = {"id": question.id, "options": question.options, "answer_index": int(question.answer)}
    return row | ({"pair": question.pair} if question.pair else {})


def _references(report: Callable[..., Report], rows: list[Row], path: Path) -> ReplyReferences[_Asked]:
    asked = [
        _Asked(
            AnswerKey(
                {"id": fields["id"]}, tuple(fields["options"]) or None, fields["answer_index"], fields.get("pair")
            ),
            {name: value for name, value in fields.items() if name not in _OWN_FIELDS},
            fields.get("baselines", {}),
        )
        for fields in (row.fields for row in rows)
    ]
    return ReplyReferences(path, rows, asked, [each.key for each in asked], report)


def make_questioning(
    question: Callable[[SomeTask, int, Example], Question],
    pictures: Callable[[SomeTask, Example], list[np.ndarray]],
    *,
    topics: Callable[[SomeTask, Example], Mapping[str, str]] | None = None,
    baselines: Callable[[SomeTask, int, Example], Mapping[str, int]] | None = None,
    benchmark: str = "questions",
) -> Questioning:
    """Make a family's `Questioning` ability from its questions and their pictures. Replies are scored by accuracy.

    Args:
        question: `question(task, index, example)` returns the `Question`. The example may lack its pictures.
        pictures: `pictures(task, example)` returns the images that the model is shown, in order.
        topics: `topics(task, example)` returns the example's value of each topic by which a report breaks the score
            down, such as `{"colour": "red"}`. No topic may be named "id", "options", "answer_index", "pair" or
            "baselines".
        baselines: `baselines(task, index, example)` returns, by name, the answer that each way of guessing picks, in
            the form of `Question.answer`. A report shows their scores beside the model's.
        benchmark: The benchmark's name in a report.

    Returns:
        The ability, with which `ask`, `score`, chat exports and the audit's search for shortcuts take the family.

    Examples:
        >>> from svibjax.plugins import make_questioning
        >>> from svibjax.tasks import Question
        >>> def question(task, index, example):
        ...     return Question(str(index), "How many dots are there?", ("one", "two"), example["count"] - 1)
        >>> QUESTIONING = make_questioning(question, lambda task, example: [example["image"]])
        >>> QUESTIONING.reference_row(None, 7, {"count": 2})
        {'id': '7', 'options': ('one', 'two'), 'answer_index': 1}
    """

    def reference_row(task: SomeTask, index: int, example: Example) -> Document:
        row = {**(topics(task, example) if topics else {}), **_row_of(question(task, index, example))}
        picks = {name: int(pick) for name, pick in baselines(task, index, example).items()} if baselines else {}
        return row | ({"baselines": picks} if picks else {})

    references_of = functools.partial(_references, functools.partial(_report, benchmark))
    return Questioning(question, pictures, reference_row, references_of)


def make_references(questions: Iterable[Question], path: Path) -> References:
    """Turn the questions in a benchmark's own files into what `FileScoring.read_references` returns.

    Args:
        questions: The questions with their answers, in the order of the file.
        path: The file or folder that they were read from, which reports and errors name.

    Returns:
        The true answers, against which the command `score` marks a file of replies.

    Examples:
        >>> from pathlib import Path
        >>> from svibjax.plugins import make_references
        >>> from svibjax.tasks import FileScoring, Question
        >>> def read_references(path):
        ...     if path.suffix != ".truth":
        ...         return None
        ...     rows = enumerate(path.read_text().split())
        ...     return make_references([Question(str(n), "", (), int(word == "yes")) for n, word in rows], path)
        >>> SCORING = FileScoring(read_references)
        >>> SCORING.read_references(Path("replies.json")) is None
        True
    """
    rows = [Row(f"{path}, question {question.id},", _row_of(question)) for question in questions]
    return _references(_PLAIN_REPORT, rows, path)
