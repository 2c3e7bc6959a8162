"""The checks that `svibjax audit` makes of the caption tasks, and the 2D boxes in which it searches for shortcuts."""

import itertools
from collections.abc import Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.chance import balance, coverage
from svibjax.auditing.results import Check, Topic, never
from svibjax.auditing.sample import SIDE, AuditSample, pixels_of
from svibjax.auditing.views import Layout
from svibjax.core.records import Record
from svibjax.tasks.abilities import AuditChecks
from svibjax.tasks.vsr.prompts.evidence import image_boxes
from svibjax.tasks.vsr.records import Captions
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.vocabulary.grammar import MEASURED_ROWS, RELATIONS, TRUE_IN

# The least share of its own silhouette that an object must show, and the least share of the image that it must cover.
_LEAST_OF_OUTLINE, _LEAST_OF_IMAGE = 0.3, 0.0015
_NAMED_SLOTS = [0, 1, 3, 4, 6, 7, 8]  # all but the props, which the zero-shot splits share


def frames(task: CaptionTask) -> int:
    return 1


def measure_pixels(task: CaptionTask, scenes: Captions) -> dict[str, np.ndarray]:
    """Render a batch, and count the pixels of the subject and of the object.

    `shown` counts the visible ones, and `outlines` those of the whole silhouette, hidden or not.
    """
    batch = task.render(scenes, outputs="amodal_masks", image_size=SIDE)
    outlines = np.count_nonzero(np.asarray(batch.amodal_masks)[:, :2], axis=(-2, -1))
    return {"shown": pixels_of(batch.mask, 2), "outlines": outlines}


def check(sample: AuditSample[CaptionTask]) -> Iterator[Check]:
    """Yield every check of a sample of the task's splits."""
    if sample.task.id == "vsr/zeroshot":
        yield from _shared_nouns(sample)
    else:
        yield from checks.overlap(sample, "binds", _binds, checks.NO_ALPHA * (sample.task.options["alpha"] is None))
    yield from _coverage(sample)
    yield from checks.without_targets()
    yield from _balance(sample)
    yield _blind_pictures(sample)
    yield checks.unseen(sample, "Subjects and objects that show too little", _hidden)
    yield from checks.placements(sample)
    yield checks.duplicates(sample.each(lambda examples: examples.digest))


def _binds(examples: Record) -> np.ndarray:
    return np.stack([examples.subject, examples.relation, examples.object], axis=1)


def _runs(field: np.ndarray, length: int) -> np.ndarray:
    """Cut a field into consecutive runs [runs, length, ...], and drop the rows that are left over."""
    return field[: len(field) // length * length].reshape(-1, length, *field.shape[1:])


def _mix(task: CaptionTask) -> np.ndarray:
    """[70]: the share of the examples that each relation should have."""
    is_measured = task.options["mix"] == "measured"
    rows = [(name in task.options["relations"]) * (MEASURED_ROWS[name] if is_measured else 1) for name in RELATIONS]
    return np.divide(rows, sum(rows))


def _shared_nouns(sample: AuditSample[CaptionTask]) -> Iterator[Check]:
    """Check that no two zero-shot splits share a noun."""
    nouns = sample.each(lambda examples: np.setdiff1d(examples.categories[:, _NAMED_SLOTS], [-1]))
    for first, second in itertools.combinations(nouns, 2):
        yield never(Topic.OVERLAP, f"Nouns of {second} that occur in {first}", np.isin(nouns[second], nouns[first]))


def _coverage(sample: AuditSample[CaptionTask]) -> Iterator[Check]:
    """Check that every relation and every noun occurs in the training split."""
    task, seen, mix = sample.task, _binds(sample.examples["train"])[::4], _mix(sample.task)
    relations = {number: float(share) for number, share in enumerate(mix) if share}
    yield coverage("Relations that occur in train", seen[:, 1], relations, RELATIONS)
    binds, uses = task.binds, np.bincount(checks.all_binds(task)[:, ::2].ravel())
    wanted = np.union1d(binds[:, ::2], np.flatnonzero(uses > 1))  # a noun with only one bind may be held out
    weights = (mix / np.maximum(np.bincount(binds[:, 1], minlength=len(mix)), 1))[binds[:, 1]]
    # No bind names a noun twice, so its chances on the two sides add up.
    rates = checks.value_rates(wanted, binds[:, ::2].ravel(), np.repeat(weights, 2))
    is_cut = task.options["alpha"] is not None and not mix.all()
    unless = "the core shows every noun only over all relations" if is_cut else ""
    yield coverage("Nouns that occur in train", seen[:, ::2], rates, task.vocabulary["noun"], unless)


def _balance(sample: AuditSample[CaptionTask]) -> Iterator[Check]:
    """Check that rows 2k and 2k + 1 are one caption with both labels, in random order.

    Also check that each relation is as common as the option `mix` says.
    """
    labels, tokens = sample.joined(lambda each: _runs(each.label, 2)), sample.joined(lambda each: _runs(each.tokens, 2))
    is_torn = (labels[:, 0] == labels[:, 1]) | (tokens[:, 0] != tokens[:, 1]).any(axis=1)
    yield never(Topic.BALANCE, "Pairs that are not one caption, once true and once false", is_torn)
    firsts = sample.each(lambda examples: examples.label[::2].astype(int))
    yield balance("Orders within a pair that are uneven", firsts, dict.fromkeys(firsts, np.full(2, 0.5)))
    relations, mix = sample.each(lambda examples: examples.relation[::4]), _mix(sample.task)
    if sample.task.options["mix"] == "uniform":
        name = f"Runs of {np.count_nonzero(mix)} fours that lack a relation"
        yield checks.even_runs(name, list(relations.values()), np.flatnonzero(mix).tolist())
    else:
        yield balance("Relations off their measured share", relations, dict.fromkeys(relations, mix))


def _blind_pictures(sample: AuditSample[CaptionTask]) -> Check:
    """Check that each picture occurs once as true and once as false, so that the picture alone scores exactly 50%."""

    def is_uneven(examples: Record) -> np.ndarray:
        # Sort the slots, since their order depends on which couple is named.
        placed = np.concatenate([examples.positions, examples.rotations[..., 0], examples.variants[..., None]], axis=-1)
        pictures, labels = _runs(np.sort(placed, axis=1), 4), _runs(examples.label, 4)
        is_same = (pictures[:, :, None] == pictures[:, None]).all(axis=(-2, -1))
        return ~(is_same & (labels[:, :, None] != labels[:, None])).any(axis=2).ravel()

    return never(Topic.BLIND, "Pictures that are not once true and once false", sample.joined(is_uneven))


def _hidden(pictures: Record) -> np.ndarray:
    """[N, 2]: whether the subject and the object show too little."""
    return (pictures.shown < _LEAST_OF_IMAGE * SIDE**2) | (pictures.shown < _LEAST_OF_OUTLINE * pictures.outlines)


def layout(task: CaptionTask, scenes: Captions) -> Layout:
    """The 2D box round each slot's parts. A type of question is a relation in one frame of reference."""
    boxes = image_boxes(task, scenes)
    named, kinds = np.tile([0, 1], (len(boxes), 1)), scenes.relation * len(TRUE_IN) + scenes.true_in
    return Layout(boxes[:, None], named, np.asarray(kinds), cameras=np.asarray(scenes.camera_rotation[:, None, 2]))


CHECKS = AuditChecks(check, measure_pixels, frames, layout=layout)
