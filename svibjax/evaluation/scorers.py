"""What the families' scorers share: the choice of split, a report's provenance, and the marking of replies.

The "references" are what predictions are scored against: a benchmark's true answers or true images.
"""

import collections
import dataclasses
import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from svibjax.core.errors import SvibjaxError, SvibjaxWarning
from svibjax.core.types import Document
from svibjax.evaluation.metrics.accuracy import Difference, Outcome, Report, Score, measure, paired_difference
from svibjax.evaluation.metrics.image_scores import ImaginationScores
from svibjax.evaluation.metrics.video_scores import ClipScores
from svibjax.evaluation.predictions import Predictions, read_predictions
from svibjax.evaluation.predictions.fields import REFERENCE_FIELDS
from svibjax.evaluation.predictions.origins import Digests
from svibjax.evaluation.provenance import Provenance, model_name
from svibjax.evaluation.replies import Reading, read_reply
from svibjax.evaluation.reports.accuracy_plots import check_plot_path, write_plot
from svibjax.evaluation.reports.score_table import format_causes, format_difference, format_table
from svibjax.files.text_rows import Row
from svibjax.tasks.questions import rotated
from svibjax.tasks.task import SomeTask, Task, remake

Question = TypeVar("Question")

# A larger share of unparsable replies than this gives a warning.
_MOST_UNPARSABLE = 0.05
_PUBLISHED_SPLITS = ("train", "dev", "val", "test")  # the stems of published datasets' files
_INCONSISTENT = -1  # stands for the answer of a model whose choice changes as the options rotate


def on_scored_split(task: SomeTask, split: str | None = None) -> SomeTask:
    """Return the task on the split that a `score_*` function should score.

    That is `split` if it is given, and otherwise the task's own split. The exception is "train", which is `make`'s
    default and so may not have been chosen: unless `split` names it, "test" is scored instead.
    """
    own = task.options["split"]
    split = ("test" if own == "train" else own) if split is None else split
    return task if split == own else remake(task, split=split)


def provenance_of(
    task: Task, model: object, *, oracle: bool = False, splits: Sequence[str] | None = None
) -> Provenance:
    """Describe what a report on `task` scored.

    Args:
        task: The task, on the split that was scored.
        model: The model, or its name.
        oracle: Whether the model was given true factors or geometry.
        splits: Overrides the task's split: the two splits that a report compares, or empty if the split is unknown.
    """
    defaults = task.options_type().checked(task.id).as_dict()
    protocol = {
        # A world's definition is too long to show, so its digest stands for it.
        name: task.identity.get(name) if isinstance(value, Mapping) else value
        for name, value in task.given_options().items()
        if name not in ("split", "image_size") and value != defaults.get(name)
    }
    split = task.options["split"] if splits is None else " and ".join(splits) or None
    return Provenance(task.id, task.version, split, task.options["image_size"], model_name(model), oracle, protocol)


@dataclasses.dataclass(frozen=True)
class ScoreRequest:
    """The options of `svibjax.metrics.score`, whose docstring describes them."""

    train: Path | None = None
    plot: Path | None = None
    lpips: Path | None = None
    count: int | None = None
    against: Path | None = None
    prediction_field: str | None = None
    id_field: str | None = None

    def refuse(self, names: Iterable[str], purpose: str) -> None:
        """Raise an error if any of the named options was given. `purpose` says what they are for instead."""
        for name in names:
            if getattr(self, name) is not None:
                raise SvibjaxError(f"--{name.replace('_', '-')} is for {purpose}; leave it out, or check the path.")


class References(Protocol):
    """The true answers or images of a benchmark, which can score a model's predictions for them.

    `Questioning.references_of` and `FileScoring.read_references` return such an object for the command `score`.

    Examples:
        >>> from pathlib import Path
        >>> from svibjax.plugins import References, make_references
        >>> from svibjax.tasks import Question
        >>> references: References = make_references([Question("0", "Is it red?", (), 1)], Path("truth.txt"))
    """

    def score(
        self, predictions: Path, request: ScoreRequest, read: "Reader"
    ) -> Report | ImaginationScores | ClipScores:
        """Score a model's predictions.

        Args:
            predictions: Their file or folder.
            request: The other arguments of `svibjax.metrics.score`.
            read: Reads other references from a path, such as those of the training split.

        Returns:
            The scores, which have `sources` and print as a table.
        """


Reader = Callable[[Path], References]
"""Reads the references of any family from a path, such as the training split that `train` names."""


@dataclasses.dataclass(frozen=True)
class Sources:
    """Which files were read and how, so that a user can spot a wrong split or column.

    Attributes:
        references: The path of the references.
        predictions: The path of the predictions.
        reply_field: The column that the replies were read from.
        matched_by: The columns by which rows were matched to references, or "order".
        circular: Whether each question was asked in every rotation of its options.
        samples: How many replies were sampled for each question. The accuracy is that of their majority.
    """

    references: str
    predictions: str
    reply_field: str
    matched_by: str
    circular: bool = False
    samples: int = 1

    @property
    def rules(self) -> str:
        """How a question with several replies was marked, as clauses that each start with a semicolon."""
        rotations = "; right only if right in every rotation of the options" * self.circular
        return rotations + f"; the majority of {self.samples} samples" * (self.samples > 1)

    def __str__(self) -> str:
        return f"{self.predictions}, read from {self.reply_field!r}, matched by {self.matched_by!r}{self.rules}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(Difference):
    """The paired difference from another model, with the `sources` of that model's predictions."""

    sources: Sources


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoredReplies(Report):
    """The result of `score` on replies: a report with its `sources`, and any comparison `against` another model."""

    sources: Sources
    against: Comparison | None = None

    def __str__(self) -> str:
        parts = [f"References: {self.sources.references}\nPredictions: {self.sources}", format_table(self)]
        if self.against:
            parts.append(f"Against: {self.against.sources}\n{format_difference(self.against)}")
        return "\n\n".join(parts)


class AnswerKey(NamedTuple):
    """What is needed to mark the reply to one question.

    Attributes:
        names: The values by which a prediction may identify the question, such as its `id`.
        options: The options' texts, or None for a true-or-false question.
        answer: The index of the right option, or 1 for true and 0 for false.
        pair_id: An id that the two questions of a pair share, such as one caption with its true and its false picture.
            None if the question has no partner.
    """

    names: Mapping[str, str]
    options: tuple[str, ...] | None
    answer: int
    pair_id: str | None = None

    def outcome(self, pick: int | None) -> Outcome:
        """Mark the answer that a model picked. None, for no answer, is wrong."""
        return Outcome(pick == self.answer, 1 / len(self.options) if self.options else 0.5, self.pair_id)


class _Marked(NamedTuple):
    """A reply's text, and the answer that was found in it."""

    reading: Reading
    reply: str


def _mark(key: AnswerKey, replies: Mapping[tuple[int, int], str], sample: int, is_circular: bool) -> _Marked | None:
    """Find the answer in one sample of a question's replies, or return None if any of its replies is missing.

    `replies` is keyed by the sample and by how far the options were rotated. With `is_circular`, the question was asked
    in every rotation, and the answer is `_INCONSISTENT` unless all replies pick the same option.
    """
    count = len(key.options) if key.options and is_circular else 1
    if any((sample, rotation) not in replies for rotation in range(count)):
        return None
    picks = set()
    for rotation in range(count):
        reading = read_reply(replies[sample, rotation], key.options and rotated(key.options, rotation))
        if reading.answer is None:
            return _Marked(reading, replies[sample, rotation])
        picks.add((reading.answer + rotation) % len(key.options) if key.options else reading.answer)
    return _Marked(Reading(picks.pop() if len(picks) == 1 else _INCONSISTENT), replies[sample, 0])


def _majority(samples: Sequence[_Marked | None]) -> _Marked | None:
    """The first sample with the commonest answer, or None if a sample is missing. An unparsable one has no vote."""
    if len(marked := [each for each in samples if each]) < len(samples):
        return None
    votes = [each.reading.answer for each in marked if each.reading.answer is not None]
    return max(marked, key=lambda each: votes.count(each.reading.answer)) if votes else marked[0]  # type: ignore[arg-type]


def _sample_figures(keys: Sequence[AnswerKey], sampled: Sequence[Sequence[_Marked | None]]) -> dict[str, float]:
    """The mean accuracy of single samples, and the share of questions from whose samples GRPO would learn."""
    shares = [
        statistics.fmean(each is not None and each.reading.answer == key.answer for each in samples)
        for key, samples in zip(keys, sampled, strict=True)
    ]
    mixed = statistics.fmean(0 < share < 1 for share in shares)
    return {"mean_accuracy_of_a_sample": statistics.fmean(shares), "share_with_right_and_wrong_samples": mixed}


class _ReadFile(NamedTuple):
    """A file of predictions: the answer to each question, each sample's answer, and what the file says of itself."""

    marked: list[_Marked | None]
    sampled: list[list[_Marked | None]]
    sources: Sources
    replies: Predictions


def _causes(marked: Sequence[_Marked | None]) -> dict[str, int]:
    """Count the unparsable replies by cause, with the most common first."""
    return dict(collections.Counter(each.reading.cause for each in marked if each and each.reading.cause).most_common())


def _without_open_scores(worst: Report, best: Report) -> Report:
    """Withhold each accuracy that the missing replies could change.

    `worst` counts every missing reply as wrong, and `best` counts it as right.
    """

    def settled(low: Score, high: Score | None) -> Score:
        withheld: Document = {"accuracy": None, "interval": None}
        return low if low == high else dataclasses.replace(low, **withheld)

    by = {
        topic: {name: settled(score, best.by[topic][name]) for name, score in scores.items()}
        for topic, scores in worst.by.items()
    }
    pairs = worst.pairs and settled(worst.pairs, None)
    return dataclasses.replace(worst, overall=settled(worst.overall, None), pairs=pairs, by=by, figures={})


@dataclasses.dataclass(frozen=True)
class ReplyReferences(Generic[Question]):
    """The references of a benchmark that is answered in text. This implements `References`.

    Attributes:
        path: The file or folder that they were read from.
        rows: The rows of that file. Predictions are often a copy of these rows with a column added.
        questions: Each row as the family's own type of question.
        keys: How to mark each question.
        report: Builds the family's report from the questions, the answers that the model picked, and the questions of
            the training split.
        task: The task of the export that holds the questions, or None for a published file.
        digests: The digests of that export, or None for a published file.
    """

    path: Path
    rows: Sequence[Row]
    questions: Sequence[Question]
    keys: Sequence[AnswerKey]
    report: Callable[[Sequence[Question], Sequence[int | None], Sequence[Question]], Report]
    task: Task | None = None
    digests: Digests | None = None

    def _training(self, path: Path, read: Reader) -> Sequence[Question]:
        """Read the questions of the training split, which must be of the same benchmark."""
        train = read(path / "train.jsonl" if (path / "train.jsonl").is_file() else path)
        if not isinstance(train, ReplyReferences) or train.report is not self.report:
            raise SvibjaxError(
                f"--train {path} is of another kind than {self.path}; name the same benchmark's training split."
            )
        return train.questions

    def _read(self, path: Path, request: ScoreRequest) -> _ReadFile:
        """Read a file of predictions, and find each reply's answer. Refuse a column that may hold the truth."""
        offered = {key.options for key in self.keys[:6]}
        read = read_predictions(
            path,
            [key.names for key in self.keys],
            self.rows,
            is_answer=lambda text: any(read_reply(text, options).answer is not None for options in offered),
            prediction_field=request.prediction_field,
            id_field=request.id_field,
            digests=self.digests,
        )
        sampled = [
            [_mark(key, texts, sample, read.is_circular) for sample in range(read.samples)]
            for key, texts in zip(self.keys, read.texts, strict=True)
        ]
        marked = list(map(_majority, sampled))
        causes, replies = _causes(marked), len(marked) - marked.count(None)
        if (unparsable := sum(causes.values())) > _MOST_UNPARSABLE * replies:
            warnings.warn(
                f"{unparsable:,} of the {replies:,} replies in {path} could not be read ({format_causes(causes)}), and "
                "count as wrong. Check that the right field was read, and that the model had tokens enough to finish.",
                SvibjaxWarning,
                stacklevel=4,
            )
        is_perfect = all(each.reading.answer == key.answer for key, each in zip(self.keys, marked, strict=True) if each)
        if replies and is_perfect and read.reply_field in REFERENCE_FIELDS and request.prediction_field is None:
            raise SvibjaxError(
                f"Every {read.reply_field!r} in {path} is right, so that column may hold the truth. If so, add the "
                f"replies as 'prediction'; if it holds the replies, pass --prediction-field {read.reply_field}."
            )
        sources = Sources(str(self.path), str(path), read.reply_field, read.matched_by, read.is_circular, read.samples)
        return _ReadFile(marked, sampled, sources, read)

    def _compare(
        self, marked: Sequence[_Marked | None], is_circular: bool, path: Path, request: ScoreRequest
    ) -> Comparison:
        """Compare `marked` with the other model's replies in `path`, on the rows that both models answered."""
        others, _, sources, _ = self._read(path, request)
        if sources.circular != is_circular:
            raise SvibjaxError(
                f"Only one of the two models was asked with --circular; ask the one in {path} as the other."
            )
        rows = [
            (key.outcome(own.reading.answer), key.outcome(other.reading.answer))
            for key, own, other in zip(self.keys, marked, others, strict=True)
            if own and other
        ]
        if not rows:
            raise SvibjaxError(f"{path} answers none of the rows that the predictions do; ask both the same ones.")
        return Comparison(**vars(paired_difference(*zip(*rows, strict=True))), sources=sources)

    def _provenance(self, model: str) -> Provenance:
        if self.task is not None:
            return provenance_of(self.task, model)
        return Provenance(None, None, self.path.stem if self.path.stem in _PUBLISHED_SPLITS else None, None, model)

    def score(self, predictions: Path, request: ScoreRequest, read: Reader) -> ScoredReplies:
        request.refuse(("lpips", "count"), f"SVIB images, and {self.path} holds no SVIB episodes")
        if request.plot:
            check_plot_path(request.plot)
        marked, sampled, sources, replies = self._read(predictions, request)
        picks = [each.reading.answer if each else None for each in marked]
        report = self.report(self.questions, picks, self._training(request.train, read) if request.train else ())
        rows = list(zip(self.keys, marked, strict=True))
        answered = [key.outcome(each.reading.answer) for key, each in rows if each]
        report = dataclasses.replace(
            report,
            answered=measure(answered) if 0 < len(answered) < len(rows) else None,
            missing=[key.names["id"] for key, each in rows if not each],
            cut_off=[key.names["id"] for row, (key, each) in enumerate(rows) if not each and row in replies.cut_off],
            unparsable={key.names["id"]: each.reply for key, each in rows if each and each.reading.cause},
            unparsable_causes=_causes(marked),
            provenance=self._provenance(replies.model),
        )
        if sources.circular:
            # The baselines that always pick one letter do not apply, as no letter is right in every rotation.
            baselines = {name: score for name, score in report.baselines.items() if "letter" not in name}
            figures = report.figures | {"share_inconsistent": picks.count(_INCONSISTENT) / max(len(answered), 1)}
            report = dataclasses.replace(report, baselines=baselines, figures=figures)
        if sources.samples > 1:
            report = dataclasses.replace(report, figures=report.figures | _sample_figures(self.keys, sampled))
        if report.missing:
            best_picks = [each.reading.answer if each else key.answer for key, each in rows]
            report = _without_open_scores(report, self.report(self.questions, best_picks, ()))
        against = self._compare(marked, sources.circular, request.against, request) if request.against else None
        if request.plot:
            write_plot(request.plot, report)
        return ScoredReplies(**vars(report), sources=sources, against=against)
