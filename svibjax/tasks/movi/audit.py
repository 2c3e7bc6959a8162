"""Check the guarantees of docs/movi.md.

A *bind* is a combination of factor values. A property's *parents* are the factors from which the hidden rule computes
it. B counts clips, O object slots and F factors.
"""

from collections.abc import Iterator

import jax
import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.chance import at_least, coverage
from svibjax.auditing.hidden_rules import check_bind_balance, check_rule_inputs, present_binds
from svibjax.auditing.holdouts import meets
from svibjax.auditing.results import Check, Topic, finding, never, not_applicable
from svibjax.auditing.sample import SIDE, AuditSample, pixels_of
from svibjax.physics.rigid import checks as physics
from svibjax.tasks.abilities import AuditChecks
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sampler.simulation import WORLD, solver_states
from svibjax.tasks.movi.sets import MoviTask
from svibjax.tasks.movi.vocabulary import FRAME_RATE

_SHOWN_FRAMES = 4  # of each clip, for the checks of visibility
_ROUNDING = 1e-3  # the relative gain in energy, or the distance, that the solver's rounding may cause
_USUAL_OVERLAP = 0.055  # the deepest overlap in 99% of MOVi-A's clips, as PyBullet simulates them
_TUNNEL_OVERLAP = 0.35  # half of the smallest size


def frames(task: MoviTask) -> int:
    """The number of frames of each clip that `measure_pixels` renders."""
    return min(task.length, _SHOWN_FRAMES)


def measure_pixels(task: MoviTask, scenes: Clips) -> dict[str, np.ndarray]:
    """Count the most pixels that each object shows in any of a few evenly spaced frames, as `shown` [B, O]."""
    numbers = np.linspace(0, task.length - 1, frames(task)).round().astype(int).tolist()
    masks = task.render(scenes, frames=numbers, image_size=SIDE).frames_mask
    return {"shown": pixels_of(masks, task.slots).max(axis=1)}


def clues(task: MoviTask, scenes: Clips) -> dict[str, np.ndarray]:
    """Measure each clip's physics from its recorded fields, in NumPy and without the solver."""
    solids = task.cast.models.solids
    bodies, states = jax.device_get(solver_states(scenes, task.cast.models))
    touched = np.concatenate([np.zeros_like(scenes.contacts[:, :1]), scenes.contacts], axis=1)
    return {
        "energy_gain": physics.energy_gain(solids, bodies, states, WORLD),
        "jump": physics.jump(solids, bodies, states, FRAME_RATE, WORLD),
        "tunnels": physics.tunnels(solids, bodies, states, touched),
        "drawn_overlap": physics.drawn_overlap(solids, bodies, states),
        "unrest": physics.unrest(bodies, states, touched),
        "deepest_overlap": np.asarray(scenes.overlaps).max(axis=(1, 2)),
        # This replaces the large field of the same name, which the sample would otherwise keep.
        "contacts": np.asarray(touched[..., :-1].any(axis=(1, 2, 3))),
    }


def check(sample: AuditSample[MoviTask]) -> Iterator[Check]:
    """Yield every check of a MOVi audit."""
    yield from _overlap(sample)
    yield from _coverage(sample)
    yield not_applicable(Topic.TARGETS, "Training targets with a held-out bind", "objects keep their factors")
    yield from check_rule_inputs(sample, "there is no hidden rule")
    yield check_bind_balance(sample)
    yield not_applicable(Topic.BLIND, "Right without the pictures", "the floors come with each score")
    unless = "as in Kubric, an object may be hidden or out of view"
    name = f"Objects that none of {frames(sample.task)} frames shows"
    yield checks.unseen(sample, name, lambda each: each.shown[each.object_present] == 0, unless)
    yield from checks.placements(sample)
    yield checks.duplicates(sample.each(lambda examples: examples.digest))
    yield from _physics(sample)


def _overlap(sample: AuditSample[MoviTask]) -> Iterator[Check]:
    """Check that no other split shows what the test split holds out."""
    task, splits = sample.task, sample.task.splits
    if holdout := task.holdout:
        shows = sample.each(lambda examples: meets(task, holdout.text, examples.factors).max(axis=1))
        yield never(Topic.OVERLAP, "Test clips without a held-out object", ~shows.pop("test"))
        yield never(Topic.OVERLAP, "Other clips with one", np.concatenate([*shows.values()]))
    elif splits.family is not None:
        yield from checks.overlap(sample, "binds", present_binds)
    if task.options["test_objects"]:
        yield from checks.overlap(sample, "object counts", lambda each: each.tossed.sum(axis=1, keepdims=True))
    if splits.holds_shapes:
        yield from checks.overlap(sample, "shapes", lambda each: present_binds(each)[:, :1])
    if splits.holds_backgrounds:
        yield from checks.overlap(sample, "backgrounds", lambda each: each.background[:, None])
    if not task.holds_out:
        yield not_applicable(Topic.OVERLAP, "Test binds that occur in train", checks.NO_ALPHA)


def _coverage(sample: AuditSample[MoviTask]) -> Iterator[Check]:
    """Check that every value of every factor occurs in training, unless the test split has it to itself."""
    task, seen = sample.task, present_binds(sample.examples["train"])
    for column, (name, values) in enumerate(task.vocabulary.items()):
        wanted = task.holdout.kept_values(name) if task.holdout else np.arange(len(values))
        if name == "shape" and task.splits.holds_shapes:
            wanted = np.setdiff1d(wanted, sample.tasks["test"].binds[:, column])
        rates = checks.value_rates(wanted, task.binds[:, column], np.full(len(task.binds), 1 / len(task.binds)))
        yield coverage(f"Values of {name} that occur in train", seen[:, column], rates, values)


def _physics(sample: AuditSample[MoviTask]) -> Iterator[Check]:
    """Check the measurements that `clues` made. Comparisons are negated so that NaN counts as a failure."""

    def cases(name: str) -> np.ndarray:
        return sample.joined(lambda examples: examples[name])

    topic, drawn, deepest = Topic.PHYSICS, cases("drawn_overlap"), cases("deepest_overlap")
    is_through = (cases("tunnels") > 0) | ~(drawn <= _TUNNEL_OVERLAP)
    yield never(topic, "Clips in which an object passes through something", is_through)
    yield never(topic, "Clips in which an object outruns its energy", ~(cases("jump") <= _ROUNDING))
    yield never(topic, "Clips that gain energy", ~(cases("energy_gain") <= _ROUNDING))
    if max(sample.task.options["resting"]):
        yield never(topic, "Clips in which a resting object moves untouched", ~(cases("unrest") <= _ROUNDING))
    yield at_least(topic, f"Clips whose solver overlaps by {_USUAL_OVERLAP} at most", deepest <= _USUAL_OVERLAP, 0.99)
    note = f"{drawn.mean():.3f} on average, {drawn.max():.3f} at most"
    yield finding(topic, f"Clips whose drawn parts overlap by over {_USUAL_OVERLAP}", ~(drawn <= _USUAL_OVERLAP), note)
    yield finding(topic, "Clips in which two objects touch", cases("contacts"))


CHECKS = AuditChecks(check, measure_pixels, frames, clues=clues)
