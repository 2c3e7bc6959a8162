"""Check the guarantees of docs/dynamics.md.

A *bind* is a combination of factor values. A property's *parents* are the factors from which the hidden rule computes
it. B counts episodes, O object slots and F factors.
"""

from collections.abc import Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.chance import at_least, coverage
from svibjax.auditing.hidden_rules import check_bind_balance, check_rule_inputs, present_binds
from svibjax.auditing.holdouts import check_holdout
from svibjax.auditing.results import Check, Topic, finding, never, not_applicable
from svibjax.auditing.rows import occurs_in
from svibjax.auditing.sample import SIDE, AuditSample, pixels_of
from svibjax.core.records import Record
from svibjax.tasks.dynamics.definitions import OWN_IDS
from svibjax.tasks.dynamics.options import DynamicsOptions
from svibjax.tasks.dynamics.records import Trajectories
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.dynamics.vocabulary import PIXEL

_ROUNDING = 1e-4  # the relative gain in energy that float32 rounding may cause
_LEAST_PIXELS = 16


def frames(task: DynamicsTask) -> int:
    """The number of frames of each episode that `measure_pixels` renders: only the first."""
    return 1


def measure_pixels(task: DynamicsTask, scenes: Trajectories) -> dict[str, np.ndarray]:
    """Count each object's visible pixels in the first frame, as `shown` [B, O]."""
    return {"shown": pixels_of(task.render(scenes, frames=0, image_size=SIDE).frames_mask, task.slots)[:, 0]}


def check(sample: AuditSample[DynamicsTask]) -> Iterator[Check]:
    """Yield every check of a dynamics audit."""
    if holdout := sample.task.holdout:
        yield from check_holdout(sample, holdout.text, _frames, lambda pictures: pictures.shown)
    else:
        yield from checks.overlap(sample, "binds", present_binds)
    if sample.task.options["test_objects"]:
        yield from checks.object_counts(sample)
    yield from _coverage(sample)
    if not holdout:
        yield _leaks(sample)
    yield from check_rule_inputs(sample, "no property varies")
    yield check_bind_balance(sample)
    yield not_applicable(Topic.BLIND, "Right without the pictures", "the floors come with each score")
    name = f"Objects that show under {_LEAST_PIXELS} pixels at first"
    unless = _why_not_promised(sample.task, "objects")
    yield checks.unseen(sample, name, lambda each: each.shown[each.object_present] < _LEAST_PIXELS, unless)
    yield from checks.placements(sample)
    yield checks.duplicates(sample.each(lambda examples: examples.digest))
    yield from _physics(sample)


def _why_not_promised(task: DynamicsTask, *options: str) -> str:
    """The reason why a check is only reported for this task, and not enforced; or "" if it is enforced.

    It is enforced only in a built-in world without a holdout, with each of the named `options` at its default.
    """
    if task.id in OWN_IDS:
        return "only the built-in worlds promise it"
    changed = [name for name in (*options, "holdout") if task.options[name] != getattr(DynamicsOptions, name)]
    return f"promised with the default {changed[0]}" if changed else ""


def _frames(examples: Record) -> np.ndarray:
    """The factors [B, frames, O, F] of the first state, and of all states if a contact rule changes them.

    Without such a rule, the second frame stands for all later ones.
    """
    return examples.get("step_factors", np.stack([examples.factors] * 2, axis=1))


def _coverage(sample: AuditSample[DynamicsTask]) -> Iterator[Check]:
    """Check that every value of every factor occurs in training."""
    binds, seen = sample.task.binds, present_binds(sample.examples["train"])
    for column, (name, values) in enumerate(sample.task.vocabulary.items()):
        wanted = sample.task.holdout.kept_values(name) if sample.task.holdout else range(len(values))
        rates = checks.value_rates(wanted, binds[:, column], np.full(len(binds), 1 / len(binds)))
        yield coverage(f"Values of {name} that occur in train", seen[:, column], rates, values)


def _leaks(sample: AuditSample[DynamicsTask]) -> Check:
    """Check that no frame of a training episode shows a held-out bind."""
    train = sample.examples["train"]
    shown = train.get("step_factors", train.factors)
    is_held_out = occurs_in(shown.reshape(-1, shown.shape[-1]), sample.tasks["test"].binds)
    name = "Training episodes with a held-out bind in any frame"
    return never(Topic.TARGETS, name, is_held_out.reshape(len(shown), -1).max(axis=1))


def _physics(sample: AuditSample[DynamicsTask]) -> Iterator[Check]:
    """Check the measurements that `physics.clues` made. Comparisons are negated so that NaN counts as a failure."""

    def cases(name: str) -> np.ndarray:
        return sample.joined(lambda examples: examples[name])

    topic, overlaps = Topic.PHYSICS, cases("overlap") / PIXEL
    yield never(topic, "Episodes in which an object leaves the table", cases("has_left"))
    yield never(topic, "Episodes in which a body passes through another", cases("passes_through"))
    yield never(topic, "Episodes in which a body outruns its speed by over a pixel", ~(cases("jump") <= PIXEL))
    yield never(topic, "Episodes in which a collision adds energy", ~(cases("energy_gain") <= _ROUNDING))
    unless = _why_not_promised(sample.task, "steps", "objects", "test_objects", "policy", "policy_noise", "noise")
    yield never(topic, "Episodes in which a body sinks in by over a pixel", ~(overlaps <= 1), unless=unless)
    yield finding(
        topic, "Episodes in which one does by over half a pixel", overlaps > 0.5, f"{overlaps.max():.2f} at most"
    )
    yield at_least(topic, "Episodes that still move in the last quarter", cases("is_alive"), 0.9, unless)
    yield at_least(topic, "Episodes that end otherwise at mean properties", cases("rule_matters"), 0.8, unless)
    yield at_least(topic, "Episodes that end otherwise under other actions", cases("action_matters"), 0.8, unless)
