"""Check the guarantees of docs/svib.md, for the published worlds and for users' worlds.

A *bind* is a combination of factor values. An episode *leaks* if a frame after its source shows a bind that is held out
for testing, which a *strict* training split forbids. In shapes, N counts episodes, O objects and F factors.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.chance import balance, coverage
from svibjax.auditing.holdouts import check_holdout, draws_and_pools
from svibjax.auditing.results import Check, Status, Topic, finding, never, not_applicable
from svibjax.auditing.rows import occurs_in
from svibjax.auditing.sample import AuditSample
from svibjax.core.records import Record
from svibjax.tasks.svib.audit.legibility import rule_reads_pictures, visibility
from svibjax.tasks.svib.audit.rule_inputs import rule_inputs
from svibjax.tasks.svib.task import SvibTask

# A strict split redraws sources whose targets leak, so it may draw a value at only this share of its usual rate.
_LEAST_STRICT_RATE = 0.1
# If more than this share of episodes found no room for their first binds, a user's world cannot draw binds evenly.
_FEW_FALLBACKS = 0.01


def check(sample: AuditSample[SvibTask]) -> Iterator[Check]:
    """Yield every check of an SVIB audit."""
    task, train = sample.task, sample.examples["train"]
    if task.holdout:
        yield from check_holdout(sample, task.holdout.text, _frames, lambda each: each.shown[:, 0], _why_leaky(task))
    else:
        yield from checks.overlap(sample, "binds", _sources, "" if task.rule else "an omni set holds nothing out")
    if task.world.test_counts:
        yield from checks.object_counts(sample)
    yield from _coverage(sample)
    yield from _balance(sample)
    if task.rule is None:
        yield from checks.without_targets()
        yield not_applicable(Topic.BLIND, "Right by copying the source", "examples have no target image")
    else:
        yield from () if task.holdout else _leaks(sample)
        yield from rule_inputs(task, train, sample.examples["test"])
        yield from rule_reads_pictures(sample)
        yield from _blind(sample)
    yield visibility(sample)
    yield from checks.placements(sample)
    yield _duplicates(sample)


def _duplicates(sample: AuditSample[SvibTask]) -> Check:
    """Check that no scene occurs twice, beyond what chance explains."""
    world = sample.task.world
    if world.is_3d:
        return checks.duplicates(sample.each(lambda examples: examples.digest))
    # A 2D scene's only geometry is its positions on a grid. Fallback placements have just a few, so they are left out.
    digests = sample.each(lambda examples: examples.digest[~examples.fallback])
    return checks.duplicates(digests, float(world.reaches.min()) ** (-2 * min(world.possible_counts)))


def _objects(factors: np.ndarray) -> np.ndarray:
    """Flatten factors [..., F] to one row for each object that is present."""
    return factors[factors[..., 0] >= 0]


def _sources(examples: Record) -> np.ndarray:
    return _objects(examples.source_factors)


def _coverage(sample: AuditSample[SvibTask]) -> Iterator[Check]:
    """Check that every value of every factor occurs in the training frames that the rule reads."""
    task, train, binds = sample.task, sample.examples["train"], sample.task.binds
    read = _frames(train)[:, : task.steps or 1].swapaxes(1, 2)
    seen, weight = read[read[..., 0, 0] >= 0], (_LEAST_STRICT_RATE if _is_strict(task) else 1) / len(binds)
    for column, (name, values) in enumerate(task.vocabulary.items()):
        wanted = task.holdout.kept_values(name) if task.holdout else range(len(values))
        rates = checks.value_rates(wanted, binds[:, column], np.full(len(binds), weight))
        yield coverage(f"Values of {name} that occur in train", seen[..., column], rates, values)


def _is_strict(task: SvibTask) -> bool:
    return task.strict and task.rule is not None


def _balance(sample: AuditSample[SvibTask]) -> Iterator[Check]:
    """Check that each split draws its binds evenly.

    Each factor's values are checked too, because among very many binds the sample is too small to show a bias.
    """
    vocabulary, is_strict = sample.task.vocabulary, _is_strict(sample.task)
    is_crowded = sample.task.is_own and sample.examples["test"].fallback.mean() > _FEW_FALLBACKS
    holdout = sample.task.holdout
    draws = draws_and_pools(sample, holdout.text if holdout else None, lambda examples: examples.source_factors)
    draws = {split: both for split, both in draws.items() if not is_strict or split not in ("train", "val", "test_id")}
    shape, where = tuple(map(len, vocabulary.values())), " in test" * is_strict
    groupings = {f"Values of {name}": [column] for column, name in enumerate(vocabulary)}
    for name, columns in ({"Binds": list(range(len(shape)))} | groupings).items():
        sizes = [shape[column] for column in columns]
        drawn = {split: _flat(objects[:, columns], sizes) for split, (objects, _) in draws.items()}
        expected = {
            split: np.bincount(_flat(listed[:, columns], sizes), minlength=np.prod(sizes)) / len(listed)
            for split, (_, listed) in draws.items()
        }
        found = balance(f"{name} off their share{where}", drawn, expected)
        note = "binds that find no room are drawn again"
        yield dataclasses.replace(found, status=Status.FINDING, promised=None, note=note) if is_crowded else found
    if is_strict:
        is_drawn = occurs_in(sample.task.binds, _sources(sample.examples["train"]))
        yield finding(Topic.BALANCE, "Training binds that occur as a source", is_drawn, "strict makes them uneven")


def _flat(rows: np.ndarray, sizes: list[int]) -> np.ndarray:
    return np.ravel_multi_index(tuple(rows.T), sizes)


def _frames(examples: Record) -> np.ndarray:
    """The factors [N, frames, O, F] of all frames."""
    if "factors" in examples:
        return examples.factors
    return np.stack([examples[name] for name in ("source_factors", "target_factors") if name in examples], axis=1)


def _why_leaky(task: SvibTask) -> str:
    return "" if task.strict else "strict=False, the paper's protocol, allows it"


def _leaks(sample: AuditSample[SvibTask]) -> Iterator[Check]:
    """Check that no held-out bind appears in a target of the training splits, if the task is strict."""
    held_out = np.unique(np.concatenate([_sources(sample.examples["test"]), sample.tasks["test"].binds]), axis=0)

    def leaks(*splits: str) -> np.ndarray:
        later = np.concatenate([_frames(sample.examples[split])[:, 1:] for split in splits])
        return occurs_in(later.reshape(-1, later.shape[-1]), held_out).reshape(len(later), -1).max(axis=1)

    unless = _why_leaky(sample.task)
    yield never(Topic.TARGETS, "Training episodes with a held-out bind in a target", leaks("train"), unless=unless)
    is_shown = occurs_in(held_out, _objects(_frames(sample.examples["train"])[:, 1:]))
    yield never(Topic.TARGETS, "Held-out binds that occur in training targets", is_shown, unless=unless)
    if sample.task.strict:
        yield never(Topic.TARGETS, "Episodes of val and test_id with one in a target", leaks("val", "test_id"))


def _blind(sample: AuditSample[SvibTask]) -> Iterator[Check]:
    """Measure how many test targets can be guessed without knowing the rule, in two ways.

    The first guess copies the source's factors. The second does too, but gives each factor that the rule changes its
    commonest value in the training targets. A guess is right if it has every factor of every object right.
    """
    train, test = sample.examples["train"], sample.examples["test"]
    is_copied = test.target_factors == test.source_factors
    yield finding(Topic.BLIND, "Right by copying the source's factors", is_copied.all(axis=(1, 2)))
    guesses = test.source_factors.copy()
    for column in np.flatnonzero((train.target_factors != train.source_factors).any(axis=(0, 1))):
        guesses[..., column] = np.bincount(_objects(train.target_factors)[:, column]).argmax()
    is_guessed = ((guesses == test.target_factors) | (test.target_factors < 0)).all(axis=(1, 2))
    yield finding(Topic.BLIND, "Right by the commonest value of each changed factor", is_guessed)
