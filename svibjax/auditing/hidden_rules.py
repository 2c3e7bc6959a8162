"""Check the splits of a family whose objects get physical properties from their factors, by a hidden rule.

The examples must have the fields `factors` [N, O, F] and `object_present` [N, O], for N examples, O object slots and F
factors. The task must have a `rule`, a `holdout` and a `world`.
"""

from collections.abc import Iterator

import numpy as np

from svibjax.auditing.chance import balance
from svibjax.auditing.holdouts import draws_and_pools, meets
from svibjax.auditing.results import Check, Topic, finding, never, not_applicable
from svibjax.auditing.rows import occurs_in
from svibjax.auditing.sample import AuditSample
from svibjax.core.records import Record


def present_binds(examples: Record) -> np.ndarray:
    """The factors [n, F] of all objects that are present."""
    return examples.factors[examples.object_present]


def check_rule_inputs(sample: AuditSample, without_rule: str) -> Iterator[Check]:
    """Check that training shows each test object's combination of the factors that a property depends on.

    The comparison is with all binds that training draws from, since a sample may lack a rare one. A holdout may take a
    whole combination away, and its objects are then only counted. `without_rule` is the reason that the report gives
    if no property depends on a factor.
    """
    task, test = sample.task, present_binds(sample.examples["test"])
    is_chosen = meets(task, task.holdout.text, test) if task.holdout else np.zeros(len(test), bool)
    for name, parents in task.rule.parents.items():
        columns = np.isin(list(task.vocabulary), parents)
        is_new = ~occurs_in(test[:, columns], task.binds[:, columns])
        yield never(Topic.RULE_INPUTS, f"Test objects whose {name} no training bind fixes", is_new & ~is_chosen)
        if task.holdout:
            yield finding(Topic.RULE_INPUTS, f"Held-out objects whose {name} none fixes", is_new[is_chosen])
    if not task.rule.parents:
        yield not_applicable(Topic.RULE_INPUTS, "Test objects that no training bind fixes", without_rule)


def check_bind_balance(sample: AuditSample) -> Check:
    """Check that each split draws its binds evenly."""
    space, holdout = sample.task.world.space, sample.task.holdout
    draws = draws_and_pools(sample, holdout.text if holdout else None, lambda examples: examples.factors)
    drawn = {split: space.ravel(objects) for split, (objects, _) in draws.items()}
    expected = {
        split: np.bincount(space.ravel(binds), minlength=space.size) / len(binds) for split, (_, binds) in draws.items()
    }
    return balance("Binds off their share", drawn, expected)
