"""Audit checks that several families of tasks share.

A bind is one combination of factor values, such as a small red cube, or a subject, a relation and an object. The option
`alpha` decides which binds training has, and the split `test` has those that are held out.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from svibjax.auditing.chance import is_too_many
from svibjax.auditing.results import Check, Status, Topic, finding, never, not_applicable
from svibjax.auditing.rows import occurs_in
from svibjax.auditing.sample import AuditSample
from svibjax.core.records import Record
from svibjax.tasks.task import Task, remake

NO_ALPHA = "nothing is held out without alpha"


def overlap(sample: AuditSample, what: str, binds: Callable[[Record], np.ndarray], unless: str = "") -> Iterator[Check]:
    """Check that no bind of the test split occurs in the training split, nor in any other, such as `val`.

    Args:
        sample: The sample of every split.
        what: What the binds are called in the checks' names.
        binds: Returns the binds that occur in a split's examples, as n rows of F factor values.
        unless: If the task holds nothing out, the reason. The overlap with training is then only a finding.
    """
    drawn = sample.each(binds)
    test = drawn.pop("test")
    yield never(Topic.OVERLAP, f"Test {what} that occur in train", occurs_in(test, drawn.pop("train")), unless=unless)
    if not unless:
        others = np.concatenate(list(drawn.values()))
        yield never(Topic.OVERLAP, f"Test {what} that occur in {' or '.join(drawn)}", occurs_in(test, others))


def object_counts(sample: AuditSample) -> Iterator[Check]:
    """Check that no number of objects in a test scene occurs in another split, for a task with `test_objects`."""
    return overlap(sample, "object counts", lambda examples: examples.object_present.sum(axis=1, keepdims=True))


def all_binds(task: Task) -> np.ndarray:
    """The binds that the task's split would draw from if `alpha` held none out, with one row for each.

    They come from a copy of the task with `alpha=None`, which turns that holding out off. A check of coverage takes
    from them the values that training should show.
    """
    return (remake(task, alpha=None) if "alpha" in task.options else task).binds  # type: ignore[attr-defined]


def value_rates(wanted: ArrayLike, values: np.ndarray, weights: np.ndarray) -> dict[int, float]:
    """The probability that one drawn bind has each `wanted` value of a factor, for the `rates` of `coverage`.

    For each of B binds, `values` [B] has its value of that factor, and `weights` [B] the probability of drawing it. A
    value of −1 means none, and is ignored.
    """
    distinct = np.setdiff1d(wanted, [-1])
    rates = np.bincount(values[values >= 0], weights[values >= 0], distinct.max(initial=0) + 1)
    return {value: float(rates[value]) for value in distinct.tolist()}


def even_runs(name: str, labels: Sequence[np.ndarray], expected: Sequence[int]) -> Check:
    """Check that the n `expected` labels take turns: each split is cut into blocks of n, which must each have all n.

    `labels` has an array for each split, with its examples' labels in order.
    """
    size = len(expected)
    runs = np.concatenate([each[: len(each) // size * size].reshape(-1, size) for each in labels])
    return never(Topic.BALANCE, name, (np.sort(runs) != np.sort(expected)).any(axis=1))


def without_targets() -> Iterator[Check]:
    """Mark two checks as not applicable, for a family whose examples have no target image and no hidden rule."""
    yield not_applicable(Topic.TARGETS, "Training targets with a held-out bind", "examples have no target image")
    yield not_applicable(Topic.RULE_INPUTS, "Test cases whose rule inputs occur in train", "there is no hidden rule")


def unseen(sample: AuditSample, name: str, cases: Callable[[Record], np.ndarray], unless: str = "") -> Check:
    """Check that no rendered example is too hard to see. `cases` flags such examples in `sample.pictures`."""
    if sample.pictures is None:
        return Check(Topic.VISIBILITY, name, Status.UNDECIDED, note="no pictures were asked for")
    return never(Topic.VISIBILITY, name, cases(sample.pictures), unless=unless)


def placements(sample: AuditSample) -> Iterator[Check]:
    """Check that every example has a valid scene, and report how many used the sampler's fallback.

    The fallback is a safer placement of the objects, which is used when all random placements fail.
    """
    yield never(Topic.VISIBILITY, "Examples without a valid scene", sample.joined(lambda examples: ~examples.valid))
    if "fallback" in sample.examples["train"]:
        fallbacks = sample.joined(lambda examples: examples.fallback.reshape(len(examples.valid), -1).any(axis=1))
        yield finding(Topic.VISIBILITY, "Examples placed by the fallback", fallbacks)


def duplicates(digests: dict[str, np.ndarray], coincidence: float = 0.0) -> Check:
    """Check that no scene has the same geometry as a scene of another split.

    Args:
        digests: For each split, a hash of the geometry of each of its N scenes, as two int64 values: [N, 2].
        coincidence: An upper bound on the probability that two unrelated scenes have the same geometry. As many repeats
            as that explains are allowed.
    """
    splits = list(digests.values())
    earlier = list(itertools.accumulate(splits[:-1], lambda first, second: np.concatenate([first, second])))
    cases = np.concatenate([occurs_in(own, others) for own, others in zip(splits[1:], earlier, strict=True)])
    name, count = "Scenes that repeat another split's geometry", int(cases.sum())
    if count and coincidence and not is_too_many(count, cases.size, coincidence * len(earlier[-1])):
        return Check(Topic.DUPLICATES, name, Status.KEPT, count, cases.size, 0.0, "so few can meet by chance")
    return never(Topic.DUPLICATES, name, cases)
