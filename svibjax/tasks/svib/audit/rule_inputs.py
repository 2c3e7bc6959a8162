"""Check that training shows enough to learn an SVIB rule.

It should show every combination of the rule's inputs that the test has, and no wrong input should explain it as well.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from svibjax.auditing.chance import listed
from svibjax.auditing.results import Check, Topic, finding, not_applicable
from svibjax.auditing.rows import look_up, occurs_in
from svibjax.core.records import Record
from svibjax.tasks.svib.task import SvibTask

Input = tuple[str, int]
"""A factor or "quadrant", and whose it is: 0 for the object itself, 1 for the nearest other, 2 for the next."""


def distances_between(positions: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """The distances [N, O, O] from each object to each, at positions [N, O, 2]. An absent one is infinitely far."""
    return np.where(is_present[:, None], np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1), np.inf)


class _Cases:
    """The inputs and outputs of the rule's first step, with one case for each object of each episode."""

    def __init__(self, task: SvibTask, examples: Record) -> None:
        names, self.objects = list(task.vocabulary), examples.source_factors.shape[1]
        self._sources = dict(zip(names, np.moveaxis(examples.source_factors, -1, 0), strict=True))
        self.is_present = examples.source_factors[..., 0] >= 0
        self._sources["quadrant"] = np.asarray(task.quadrants(examples)) * self.is_present
        self._by_distance = distances_between(examples.positions, self.is_present).argsort(axis=-1)
        self.targets = dict(zip(names, examples.target_factors[self.is_present].T, strict=True))

    def read(self, inputs: Sequence[Input]) -> np.ndarray:
        """The values [cases, inputs] of these inputs."""
        slots = (self._by_distance[..., rank % self.objects] for _, rank in inputs)
        columns = [
            np.take_along_axis(self._sources[name], whose, 1) for (name, _), whose in zip(inputs, slots, strict=True)
        ]
        return np.array(columns, np.int64).reshape(len(inputs), *self.is_present.shape)[:, self.is_present].T

    def is_explained(self, factor: str, inputs: Sequence[Input]) -> bool:
        """Whether these inputs determine the factor's target value in all cases."""
        rows = self.read(inputs)
        return bool((look_up(rows, self.targets[factor], rows) == self.targets[factor]).all())


def _inputs(train: _Cases, factor: str, parents: Sequence[tuple[str, bool]]) -> list[Input]:
    """The inputs of one factor, from its `parents`: the (name, is of another object) pairs that the rule reads for it.

    A parent of another object is taken to be the nearest object's. If that does not explain the training targets, the
    parent is read from all other objects.
    """
    nearest = [(name, int(of_other)) for name, of_other in parents]
    if train.is_explained(factor, nearest):
        return nearest
    return [(name, rank) for name, of_other in parents for rank in (range(1, train.objects) if of_other else [0])]


def _misleads(train: _Cases, test: _Cases, factor: str, inputs: Sequence[Input]) -> bool:
    """Whether a lookup table over these inputs fits all training cases, yet gets a test case that it covers wrong."""
    known, asked = train.read(inputs), test.read(inputs)
    is_wrong = look_up(known, train.targets[factor], asked) != test.targets[factor]
    return train.is_explained(factor, inputs) and bool((is_wrong & occurs_in(asked, known)).any())


def _words(term: Input) -> str:
    """An input as a rule would write it, such as "other.color"."""
    return f"{'other.' * bool(term[1])}{term[0]}"


def rule_inputs(task: SvibTask, train_examples: Record, test_examples: Record) -> Iterator[Check]:
    """Report whether training covers the test's rule inputs, and whether a wrong input explains training as well."""
    assert task.rule is not None
    name = "Test episodes whose rule inputs all occur in train"
    train, test = _Cases(task, train_examples), _Cases(task, test_examples)
    parents = {factor: terms for factor, terms in task.rule.parents.items() if "position" not in dict(terms)}
    if not parents:
        yield not_applicable(Topic.RULE_INPUTS, name, "the rule changes no factor, or reads exact positions")
        return
    inputs = {factor: _inputs(train, factor, terms) for factor, terms in parents.items()}
    is_seen = ~test.is_present
    is_seen[test.is_present] = np.all([occurs_in(test.read(terms), train.read(terms)) for terms in inputs.values()], 0)
    note = "" if len(parents) == len(task.rule.parents) else "without the factors that read exact positions"
    yield finding(Topic.RULE_INPUTS, name, is_seen.all(axis=1), note)

    rivals = {
        f"{_words(rival)} for {_words(term)} in {factor}": _misleads(
            train, test, factor, [rival if each == term else each for each in terms]
        )
        for factor, terms in inputs.items()
        for term in terms
        for rival in ((other, term[1]) for other in task.vocabulary)
        if rival not in terms
    }
    found = listed([words for words, misleads in rivals.items() if misleads])
    cases = np.array(list(rivals.values()), bool)
    yield finding(Topic.RULE_INPUTS, "Swapped inputs that fit train and fail test", cases, found)
