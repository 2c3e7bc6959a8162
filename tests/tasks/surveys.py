"""Plant a fault in a survey, and read the checks that follow."""

import copy
import dataclasses
import types

import numpy as np

import svibjax
from svibjax.auditing.results import Status, Topic
from svibjax.auditing.sample import AuditSample
from svibjax.core.records import Record


def checks_of(family, survey, plant=None):
    """By name. `plant` edits a copy of the examples by split, and of the pictures."""
    examples, pictures = copy.deepcopy((survey.examples, survey.pictures))
    if plant:
        plant(types.SimpleNamespace(**examples, pictures=pictures))
    checks = list(family.check(dataclasses.replace(survey, examples=examples, pictures=pictures)))
    assert {check.topic for check in checks} | {Topic.PHYSICS} == set(Topic)
    return {check.name: check for check in checks}


def broken(checks):
    return [name for name, check in checks.items() if check.status == Status.BROKEN]


def assert_sound_at_any_count(family, survey):
    """No check is broken on the whole survey or on its first few examples, which leave some undecided."""
    assert not broken(checks_of(family, survey))
    for count in (2, 7, 40):
        examples = {split: each.select(slice(count)) for split, each in survey.examples.items()}
        checks = checks_of(family, dataclasses.replace(survey, examples=examples, pictures=None))
        assert not broken(checks)
        assert any(check.status == Status.UNDECIDED for check in checks.values())


def put(field, place, value):
    field[place] = value


def leak_a_bind(data):
    row = np.flatnonzero(data.train.relation == data.test.relation[0])[0]
    data.train.subject[row], data.train.object[row] = data.test.subject[0], data.test.object[0]


def lose_the_commonest_subject(data):
    lost = np.bincount(data.train.subject).argmax()
    for side in (data.train.subject, data.train.object):
        side[side == lost] = lost + 1


def simulate(task_id, draw, count, seed=0, **options):
    """A survey of labels that `draw(task, count, rng)` makes in NumPy, which spares compiling the sampler."""
    rng, splits = np.random.default_rng(seed), svibjax.make(task_id, **options).split_sizes
    tasks = {split: svibjax.make(task_id, split=split, **options) for split in splits}
    examples = {
        split: Record(
            draw(task, count, rng),
            valid=np.ones(count, bool),
            fallback=np.zeros(count, bool),
            digest=rng.integers(2**62, size=(count, 2)),
        )
        for split, task in tasks.items()
    }
    return AuditSample(tasks, examples, examples["train"].select(np.arange(min(count, 60))))


def draw_binds(task, relations, rng):
    """For each relation, one of its binds."""
    binds = task.binds[np.argsort(task.binds[:, 1], kind="stable")]
    starts, ends = (np.searchsorted(binds[:, 1], relations, side) for side in ("left", "right"))
    return binds[rng.integers(starts, ends)]


def in_runs(choices, count, rng):
    return np.concatenate([rng.permutation(choices) for _ in range(count // len(choices) + 1)])[:count]
