"""The default checks, for a family that defines no `AuditChecks`."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.results import Check, Status, Topic, finding, not_applicable
from svibjax.auditing.sample import SIDE, AuditSample
from svibjax.core.records import Record
from svibjax.registry import family_of
from svibjax.tasks.abilities import AuditChecks
from svibjax.tasks.task import Task


def frames(task: Task) -> int:
    """The number of frames of each example that `measure_pixels` renders."""
    return task.frames_per_example


def measure_pixels(task: Task, scenes: Record) -> dict[str, np.ndarray]:
    """Render a batch, and flag each example whose first image is a single flat colour: in a clip, in every frame."""
    images = np.asarray(task.render(scenes, image_size=SIDE)[task.frames[0]])
    return {"is_blank": ~np.ptp(images, axis=(-3, -2)).reshape(len(images), -1).any(axis=1)}


def check(sample: AuditSample[Task]) -> Iterator[Check]:
    """Check for invalid scenes, blank images and duplicates, and report coverage and balance.

    Coverage and balance are those of the integer fields whose values `task.codes` names.
    """
    train = sample.examples["train"]
    yield not_applicable(Topic.OVERLAP, "Test binds that occur in train", "the family names no binds")
    for field, names in sample.task.codes.items():
        if isinstance(names, tuple):
            yield finding(
                Topic.COVERAGE, f"Values of {field} that occur in train", np.isin(range(len(names)), train[field])
            )
            values, counts = np.unique(train[field], return_counts=True)
            yield finding(Topic.BALANCE, f"Cases of the commonest {field}", train[field] == values[counts.argmax()])
    yield from checks.without_targets()
    yield not_applicable(Topic.BLIND, "Right without the pictures", "the family names no blind baseline")
    yield checks.unseen(sample, "Pictures of one plain colour", lambda pictures: pictures.is_blank)
    yield from checks.placements(sample)
    # A scene without float fields has few possible values, so a large sample is bound to repeat some.
    is_continuous = any(field.dtype.kind == "f" for field in train.values())
    repeats = checks.duplicates(sample.each(lambda examples: examples.digest))
    yield repeats if is_continuous else dataclasses.replace(repeats, status=Status.FINDING, promised=None)


DEFAULT_CHECKS = AuditChecks(check, measure_pixels, frames)
"""The checks of a family that has none of its own: validity, blank pictures, duplicates, coverage and balance.

To add to them, copy this value with `dataclasses.replace`, and give it a `check` that also yields these checks.
"""


def checks_of(task: Task) -> AuditChecks:
    """The checks of the task's family, or the default ones."""
    return family_of(task).find(AuditChecks) or DEFAULT_CHECKS
