"""Check that an episode's pictures show everything that its rule reads."""

from collections.abc import Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.results import Check, Topic, never
from svibjax.auditing.sample import SIDE, AuditSample, pixels_of
from svibjax.core.records import Record
from svibjax.tasks.factor_worlds.neighbours import squared_distances
from svibjax.tasks.factor_worlds.rules import Rule, columns_of
from svibjax.tasks.svib.audit.rule_inputs import distances_between
from svibjax.tasks.svib.labels.margins import MARGINS
from svibjax.tasks.svib.labels.solvability import changes_with_order
from svibjax.tasks.svib.records import ROLLOUT, Episodes
from svibjax.tasks.svib.sampler.visibility import LEAST_PIXELS
from svibjax.tasks.svib.task import SvibTask

_CLEARLY_FURTHER = 1.2  # of an object's first two choices, one must be this many times as far as the other


def frames(task: SvibTask) -> int:
    """The number of frames of each episode that `measure_pixels` renders."""
    return task.steps + 1 if task.steps else len(task.frames)


def measure_pixels(task: SvibTask, scenes: Episodes) -> dict[str, np.ndarray]:
    """Count each object's visible pixels, as `shown` [episodes, frames, objects].

    In a user's world, also count as `alone` the pixels that the object would have if nothing hid it.
    """
    fields, is_own = (ROLLOUT,) if task.steps else task.frames, task.is_own
    batch = task.render(scenes, frames=fields, image_size=SIDE, outputs=["amodal_masks"] * is_own)
    count, objects = scenes.source_factors.shape[:2]

    def by_frame(output: str, *shape: int) -> np.ndarray:
        return np.concatenate([np.reshape(batch[f"{name}_{output}"], (count, -1, *shape)) for name in fields], axis=1)

    shown = pixels_of(by_frame("mask", SIDE, SIDE), objects)
    if not is_own:
        return {"shown": shown}
    outlines = by_frame("amodal_masks", objects, SIDE * SIDE) > 0
    # A sprite on top of another of the same colour has a mask but cannot be seen, so no overlap counts as shown.
    if not task.world.is_3d:
        shown = (outlines & (outlines.sum(axis=2, keepdims=True) == 1)).sum(axis=-1)
    return {"shown": shown, "alone": outlines.sum(axis=-1)}


def visibility(sample: AuditSample[SvibTask]) -> Check:
    """Check that objects are visible: by 100 pixels in a published world, and by half their area in a user's world."""
    task = sample.task
    if not task.is_own:
        unless = "" if task.world.is_3d else "the published dSprites has no such rule"
        name = f"Objects that show under {LEAST_PIXELS} pixels"
        return checks.unseen(sample, name, lambda pictures: pictures.shown < LEAST_PIXELS, unless)

    def are_hidden(pictures: Record) -> np.ndarray:
        is_hidden = ((2 * pictures.shown < pictures.alone) | (pictures.shown == 0))[:, : task.steps or 1]
        return is_hidden.swapaxes(1, 2)[pictures.source_factors[..., 0] >= 0]

    unless = "" if task.rule else "in an omni set no object decides a target"
    return checks.unseen(sample, "Objects that are over half hidden in a frame that the rule reads", are_hidden, unless)


def rule_reads_pictures(sample: AuditSample[SvibTask]) -> Iterator[Check]:
    """Check that the order of the objects changes no target, and that no position the rule reads is ambiguous.

    A position is ambiguous if two other objects are about equally near it, or if it is close to a quadrant's border.
    """
    task, world, rule = sample.task, sample.task.world, sample.task.rule
    assert rule is not None
    sources, targets, positions, moved = (
        sample.joined(lambda examples, name=name: examples.get(name, examples.positions))  # type: ignore[misc]
        for name in ("source_factors", "target_factors", "positions", "target_positions")
    )
    changes = changes_with_order(rule, sources, world.offsets(positions), targets, world.offsets(moved))
    yield never(
        Topic.RULE_INPUTS, "Targets that change when the objects are listed in another order", changes.max(axis=1)
    )

    # Objects that stand still may choose other objects in each frame, by their factors.
    factors, offsets = (each[:-1] for each in rule.unroll(sources, world.offsets(positions), task.steps or 1))
    is_present = sources[..., 0] >= 0
    if world.objects > 2 and any(term.of_other for term in rule.inputs):
        # Frame by frame, to bound the memory of a long rollout.
        is_tied = np.stack([_are_tied(rule, *frame)[is_present] for frame in zip(factors, offsets, strict=True)])
        yield never(Topic.RULE_INPUTS, "Objects to which no other is clearly the nearest or farthest", is_tied)
    if any(term.name == "quadrant" for term in rule.inputs):
        read = world.positions(offsets) if rule.moves else positions[None]
        is_near = np.abs(read - world.center).min(axis=-1)[:, is_present] < MARGINS[world.is_3d] - 1 / world.grid
        unless = "" if task.is_own else "the published placement allows it"
        yield never(Topic.RULE_INPUTS, "Objects within two pixels of a quadrant's border", is_near, unless=unless)


def _are_tied(rule: Rule, factors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Whether each object [N, O] has two candidates for one of the rule's choices that are about equally far."""
    columns, is_tied = columns_of(rule.world, factors, offsets), np.zeros(factors.shape[:2], bool)
    distances = distances_between(offsets, factors[..., 0] >= 0)
    for is_eligible, prefers_far in rule.candidates(columns, squared_distances(columns)):
        ranked = np.sort(np.where(is_eligible.T, -distances if prefers_far else distances, np.nan))
        nearer, farther = np.sort(np.abs(ranked[..., :2])).transpose(2, 0, 1)
        is_tied |= farther <= _CLEARLY_FURTHER * nearer  # false if NaN stands for a second candidate that is missing
    return is_tied
