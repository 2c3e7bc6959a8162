"""The records that an audit returns, and constructors for the simplest checks."""

import dataclasses
import enum

import numpy as np

from svibjax.core.types import Document


class Topic(enum.StrEnum):
    """The headings of an audit's report, in their order. Only a task with physics has `PHYSICS`; all have the rest.

    Examples:
        >>> from svibjax.plugins import Topic
        >>> print(Topic.BLIND)
        blind baselines
    """

    OVERLAP = "overlap"
    COVERAGE = "coverage"
    TARGETS = "held-out targets"
    RULE_INPUTS = "rule inputs"
    BALANCE = "balance"
    BLIND = "blind baselines"
    VISIBILITY = "visibility"
    DUPLICATES = "duplicates"
    PHYSICS = "physics"


class Status(enum.StrEnum):
    """The outcome of a check. Only `BROKEN` fails an audit.

    Examples:
        >>> from svibjax.plugins import Status
        >>> Status.KEPT == "kept"
        True
    """

    KEPT = "kept"
    BROKEN = "broken"
    FINDING = "finding"  # measured for information; the task promises nothing about it
    UNDECIDED = "undecided"  # promised, but the sample is too small to tell
    NOT_APPLICABLE = "not applicable"


@dataclasses.dataclass(frozen=True)
class Check:
    """The result of one check.

    Attributes:
        topic: The heading under which it is shown.
        name: A description of the cases that it counts.
        status: Its outcome.
        count: The number of cases found.
        total: The number of cases examined.
        promised: The share of cases that the task promises, or the limit on that share. None if it promises nothing.
        note: Details, or the reason for the status.

    Examples:
        >>> from svibjax.plugins import Check, Status, Topic
        >>> Check(Topic.COVERAGE, "Colours that occur in train", Status.BROKEN, count=3, total=4, promised=1.0).share
        0.75
    """

    topic: Topic
    name: str
    status: Status
    count: int = 0
    total: int = 0
    promised: float | None = None
    note: str = ""

    @property
    def share(self) -> float | None:
        """`count / total`, or None if no cases were examined."""
        return self.count / self.total if self.total else None


@dataclasses.dataclass(frozen=True)
class Audit:
    """The result of `audit`.

    Attributes:
        task: The task's id.
        options: The task's options, without `split`.
        examples: The number of examples that were sampled from each split.
        pictures: How many of each split's sampled examples were also rendered.
        checks: The results of all checks.
    """

    task: str
    options: Document
    examples: dict[str, int]
    pictures: dict[str, int]
    checks: tuple[Check, ...]

    @property
    def broken(self) -> tuple[Check, ...]:
        """The checks that failed."""
        return tuple(check for check in self.checks if check.status == Status.BROKEN)


def finding(topic: Topic, name: str, cases: np.ndarray, note: str = "") -> Check:
    """Report the share of the boolean `cases` that are true, as a measurement that cannot fail the audit.

    Args:
        topic: The heading under which the check is shown.
        name: A description of the cases that are true.
        cases: One boolean for each case, in any shape.
        note: Details to show beside the result.

    Returns:
        A check with the status `FINDING`.

    Examples:
        >>> import numpy as np
        >>> from svibjax.plugins import Topic, finding
        >>> finding(Topic.BALANCE, "Pictures of one dot", np.array([1, 3, 2, 5]) == 1).share
        0.25
    """
    return Check(topic, name, Status.FINDING, int(cases.sum()), cases.size, note=note)


def never(topic: Topic, name: str, cases: np.ndarray, *, unless: str = "") -> Check:
    """Check that none of the boolean `cases` is true.

    Args:
        topic: The heading under which the check is shown.
        name: A description of the cases that must not occur.
        cases: One boolean for each case, in any shape.
        unless: If the task makes no such guarantee, the reason. The result is then only a finding.

    Returns:
        A check that is broken if any case is true, and undecided if there are no cases.

    Examples:
        >>> import numpy as np
        >>> from svibjax.plugins import Topic, never
        >>> print(never(Topic.VISIBILITY, "Pictures without a dot", np.array([1, 3, 0]) == 0).status)
        broken
    """
    if unless:
        return finding(topic, name, cases, unless)
    if not cases.size:
        return Check(topic, name, Status.UNDECIDED, promised=0.0, note="the sample has no such case")
    return Check(topic, name, Status.BROKEN if cases.any() else Status.KEPT, int(cases.sum()), cases.size, 0.0)


def not_applicable(topic: Topic, name: str, why: str) -> Check:
    return Check(topic, name, Status.NOT_APPLICABLE, note=why)
