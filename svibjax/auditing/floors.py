"""Search a task's questions for shortcuts.

Classifiers are fitted on a partial view of the training questions, such as their text alone, and are then scored on the
questions of other splits. A view that is too partial to answer from should score at chance.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import jax
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from svibjax.auditing.chance import TOO_FEW, is_too_many
from svibjax.auditing.classifiers import Choices, boosted_trees, lookup_table
from svibjax.auditing.plain_checks import checks_of
from svibjax.auditing.results import Check, Status, Topic
from svibjax.auditing.views import MARGINS, Layout, View, picture_views, rendered_layout
from svibjax.registry import family_of, questioning_of
from svibjax.tasks.abilities import Questioning
from svibjax.tasks.batching import sampled_batches
from svibjax.tasks.questions import Question
from svibjax.tasks.task import Task, remake

FITTED, SCORED = 8, 2
"""How many questions the classifiers are fitted on, and scored on in each split, as multiples of an audit's `count`."""

_MOST_PHRASES = 256
_TRIED = 64  # questions of `train` that are read to see whether their answers differ
_TRUTH_VALUES = ("false", "true")


@dataclasses.dataclass(frozen=True)
class Questionnaire:
    """The N questions of several splits, one split after another.

    Attributes:
        questions: The questions.
        layout: The bounding boxes of the objects in their images.
        splits: [N]: the name of each question's split.
    """

    questions: Sequence[Question]
    layout: Layout
    splits: np.ndarray


def _to_fit_on(tasks: Mapping[str, Task]) -> Task:
    """The task whose questions the classifiers are fitted on.

    That is `train`, unless all its questions have one answer, as when it shows only what is physically possible.
    Classifiers would learn nothing from those, and so they get `val` with another seed.
    """
    train, ask = tasks["train"], questioning_of(tasks["train"]).question
    scenes = next(sampled_batches(train, _TRIED))
    questions = [ask(train, row, scenes.select(row)) for row in range(_TRIED)]
    if "val" not in tasks or len({(each.options, each.answer) for each in questions}) > 1:
        return train
    return remake(tasks["val"], seed=train.options["seed"] ^ 1)


def ask_everything(tasks: Mapping[str, Task], count: int, advance: Callable[[int], object] = int) -> Questionnaire:
    """Sample the questions of `train` to fit the classifiers on, and of `val` and `test` to score them on.

    `tasks` has the task on each split. `count` is the audit's, and is multiplied by `FITTED` or `SCORED`. `advance` is
    called with the size of each batch, to report progress.
    """
    ask, lay_out = questioning_of(tasks["train"]).question, checks_of(tasks["train"]).layout or rendered_layout
    questions, layouts, splits = [], [], []
    for split, size in question_counts(tasks, count).items():
        task, index = _to_fit_on(tasks) if split == "train" else tasks[split], 0
        for scenes in sampled_batches(task, size):
            for row in range(len(scenes.valid)):
                questions.append(ask(task, index + row, scenes.select(row)))
            layouts.append(lay_out(task, scenes))
            index += len(scenes.valid)
            advance(len(scenes.valid))
        splits += [split] * size
    return Questionnaire(questions, jax.tree.map(lambda *parts: np.concatenate(parts), *layouts), np.array(splits))


def question_counts(tasks: Mapping[str, Task], count: int) -> dict[str, int]:
    """How many questions the search for shortcuts reads from each split. Empty if the family has no questions."""
    if not family_of(tasks["train"]).find(Questioning):
        return {}
    return {"train": FITTED * count} | {split: SCORED * count for split in ("val", "test") if split in tasks}


def _numbered(texts: Sequence[str]) -> np.ndarray:
    """Give each text an integer id, which equal texts share."""
    return np.unique(texts, return_inverse=True)[1]


def _phrases(texts: Sequence[str]) -> np.ndarray:
    """Turn N texts into features [N, F]: how often each of F words and word pairs occurs in each text.

    The words and pairs that come closest to occurring in half the texts are kept, as they tell texts apart best.
    """
    distinct, numbers = np.unique(texts, return_inverse=True)
    words = CountVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", dtype=np.float32)
    counts = words.fit_transform([f"start {text} end" for text in distinct])
    shares = np.bincount(numbers) @ (counts > 0) / len(numbers)
    return counts[:, np.argsort(np.abs(shares - 0.5))[:_MOST_PHRASES]].toarray()[numbers]


def check_floors(asked: Questionnaire) -> Iterator[Check]:
    """For each partial view, check that its best classifier beats chance by no more than `MARGINS` allows."""
    offered = [question.options or _TRUTH_VALUES for question in asked.questions]
    counts = np.array([len(each) for each in offered])
    options = np.full((len(offered), counts.max()), -1)
    options[np.arange(counts.max()) < counts[:, None]] = _numbered([text for each in offered for text in each])
    answers, is_known = np.array([question.answer for question in asked.questions]), asked.splits == "train"
    kinds, pooled = asked.layout.kinds, np.zeros(len(answers), int)

    def fitted(classify: Callable[..., np.ndarray], features: np.ndarray, groups: np.ndarray) -> np.ndarray:
        known, others = (Choices(features[rows], options[rows], groups[rows]) for rows in (is_known, ~is_known))
        return classify(known, answers[is_known], others)

    def by_trees(features: np.ndarray, kinds: np.ndarray) -> list[np.ndarray]:
        together = fitted(boosted_trees, np.column_stack([features, kinds]), pooled)
        return [together, *([fitted(boosted_trees, features, kinds)] if np.ptp(kinds) else [])]

    def judged(view: View, name: str, tables: list[np.ndarray]) -> Iterator[Check]:
        is_defining = asked.layout.defining.get(view, np.zeros(len(answers), bool))[~is_known]
        marks = _GuessResults(_guesses(tables) == answers[~is_known], 1 / counts[~is_known], asked.splits[~is_known])
        if not is_defining.all():
            yield marks.check(f"Right by {name}", ~is_defining, kinds[~is_known], MARGINS[view])
        if is_defining.any():
            yield marks.floor(f"Right by {name}, where that shows what is asked", is_defining)

    texts, listed = [question.text for question in asked.questions], [" | ".join(sorted(each)) for each in offered]
    text_features, option_features = _phrases(texts), _phrases(listed)
    for view, wordings, features, groups in [
        (View.TEXT, texts, text_features, kinds),
        (View.OPTIONS, listed, option_features, pooled),
        (View.WORDS, list(map(str.__add__, texts, listed)), np.hstack([text_features, option_features]), kinds),
    ]:
        if view == View.TEXT or len(set(listed)) > 1:
            tables = [*by_trees(features, groups), fitted(lookup_table, features, _numbered(wordings))]
            yield from judged(view, view, tables)
    for view, name, features in picture_views(asked.layout):
        yield from judged(view, name, by_trees(features, kinds))


def _guesses(tables: list[np.ndarray]) -> np.ndarray:
    """Turn the classifiers' probabilities into the options [G, M] that G guessers pick for M questions.

    Each of `tables` [M, K] has one classifier's probability for each of K options, and gives two guessers: one picks
    the likeliest option, and one the least likely. The second matters if a split holds combinations out, because the
    answer that training never showed may then be the right one.
    """
    ties = 1e-9 * np.random.default_rng(0).random(tables[0].shape)
    return np.array([np.nanargmax(sign * table + ties, axis=1) for table in tables for sign in (1, -1)])


@dataclasses.dataclass(frozen=True)
class _GuessResults:
    """The results of G guessers on M questions.

    Attributes:
        is_right: [G, M]: whether each guesser is right on each question.
        chances: [M]: the probability of guessing each question at random.
        splits: [M]: the name of each question's split.
    """

    is_right: np.ndarray
    chances: np.ndarray
    splits: np.ndarray

    def _best(self, rows: np.ndarray) -> tuple[int, int, float, str]:
        """Find the guesser and split that beat chance by most on `rows`, as (right, total, chance level, split)."""
        parts = {str(split): rows & (self.splits == split) for split in np.unique(self.splits[rows])}
        scores = [
            (int(self.is_right[:, own].sum(axis=1).max()), int(own.sum()), float(self.chances[own].mean()), split)
            for split, own in parts.items()
        ]
        return max(scores, key=lambda score: score[0] / score[1] - score[2])

    def floor(self, name: str, rows: np.ndarray) -> Check:
        """Report the best score on `rows` as a finding, which cannot fail the audit."""
        right, total, chance, split = self._best(rows)
        return Check(Topic.BLIND, name, Status.FINDING, right, total, note=f"chance is {chance:.1%}, in {split}")

    def check(self, name: str, rows: np.ndarray, kinds: np.ndarray, margin: float) -> Check:
        """Check the best score on the questions that the mask `rows` selects. `kinds` has each question's type.

        The check is broken if that score is significantly more than `margin` above chance, or more than twice `margin`
        above it on one type of question.
        """
        parts = [(rows, margin), *((rows & (kinds == kind), 2 * margin) for kind in np.unique(kinds[rows]))]
        tests = len(self.is_right) * len(np.unique(self.splits)) * len(parts)
        right, total, chance, split = self._best(rows)
        status = Status.KEPT if is_too_many(total, total, chance + margin, tests) else Status.UNDECIDED
        note = f"chance is {chance:.1%}, in {split}" if status == Status.KEPT else TOO_FEW
        for own, allowed in parts:
            own_right, own_total, own_chance, _ = self._best(own)
            if is_too_many(own_right, own_total, own_chance + allowed, tests):
                status = Status.BROKEN
                note += "" if own is rows else f"; {own_right / own_total:.1%} on one type of question"
                break
        return Check(Topic.BLIND, name, status, right, total, chance + margin, note)
