"""Check a sample of examples against what docs/stupd.md says of splits, balance, shortcuts and visibility."""

from collections.abc import Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.chance import blind, coverage
from svibjax.auditing.results import Check, Topic, finding, never
from svibjax.auditing.rows import look_up, occurs_in, score_guesses
from svibjax.auditing.sample import SIDE, AuditSample, pixels_of
from svibjax.auditing.views import MARGINS, View
from svibjax.core.records import Record
from svibjax.tasks.stupd.evaluation.floors import blind_guesses
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, NOBODY, SPATIAL
from svibjax.tasks.task import remake

# The least share of its own silhouette that an object must show, and the least share of the image that it must cover.
_LEAST_OF_OUTLINE, _LEAST_OF_IMAGE, _LEAST_OF_IMAGE_IN_GROUP = 0.25, 0.002, 0.0005


def frames(task: StupdTask) -> int:
    """How many frames of each example `measure_pixels` renders: all of them, whatever the task's option `frames` is."""
    return remake(task, frames=None).frames_per_example


def measure_pixels(task: StupdTask, scenes: Clips) -> dict[str, np.ndarray]:
    """Render a batch, and count each object's visible pixels (`shown`) and its whole silhouette's (`outlines`)."""
    length, slots = scenes.positions.shape[-3:-1]
    batch = task.render(scenes, frames=range(length), outputs="amodal_masks", image_size=SIDE)
    outlines = np.count_nonzero(np.asarray(batch.amodal_masks), axis=(-2, -1))[..., :slots]  # without the furniture
    return {"shown": pixels_of(batch.masks, slots), "outlines": outlines, "frame_valid": np.asarray(batch.frame_valid)}


def check(sample: AuditSample[StupdTask]) -> Iterator[Check]:
    """Yield every check of a sample of the task's splits."""
    is_temporal, options = "labels" in sample.task.vocabulary, sample.task.options
    names = sample.task.vocabulary["labels" if is_temporal else "relation"]
    relations = [names.index(name) for name in options["relations"]]
    yield from checks.overlap(sample, "binds", _binds, checks.NO_ALPHA if options["alpha"] is None else "")
    yield from _coverage(sample, is_temporal)
    yield from checks.without_targets()
    labels = [binds[:, 1] for binds in sample.each(_binds).values()]
    yield checks.even_runs(f"Runs of {len(relations)} examples that lack a relation", labels, relations)
    if is_temporal:
        yield from _temporal_labels(sample)
    yield from _blind(sample, is_temporal)
    yield checks.unseen(sample, "Stills and ends of clips that hide an object", _hidden_ends)
    if frames(sample.task) > 1:
        yield checks.unseen(sample, "Clips that hide an object in over half their frames", _mostly_hidden)
    yield from checks.placements(sample)
    yield checks.duplicates(sample.each(lambda examples: examples.digest))


def _binds(examples: Record) -> np.ndarray:
    """[N, 3]: each example's bind, the combination of nouns or senses and relation that `task.binds` lists."""
    if "drawn_for" in examples:
        return np.stack([examples.relation[:, 0], examples.drawn_for, examples.relation[:, 1]], axis=1)
    return np.stack([examples.subject, examples.relation, examples.object], axis=1)


def _coverage(sample: AuditSample[StupdTask], is_temporal: bool) -> Iterator[Check]:
    """Check that every subject, relation and object (or every sense of A and of B) occurs in the training split."""
    task, seen = sample.task, _binds(sample.examples["train"])
    wanted = np.concatenate([checks.all_binds(task), sample.joined(_binds)])
    binds, sizes = task.binds, np.bincount(task.binds[:, 1])
    weights = 1 / sizes[binds[:, 1]] / np.count_nonzero(sizes)
    columns = {"Subject categories": "category", "Relations": "relation", "Object categories": "category"}
    if is_temporal:
        columns = {"Senses of A": "relation", "Relations": "labels", "Senses of B": "relation"}
    for column, (name, field) in enumerate(columns.items()):
        if rates := checks.value_rates(wanted[:, column], binds[:, column], weights):
            yield coverage(f"{name} that occur in train", seen[:, column], rates, task.vocabulary[field])


def _temporal_labels(sample: AuditSample[StupdTask]) -> Iterator[Check]:
    """Check that each example has the label that it was drawn for, and report how common the commonest label is."""
    labels, drawn_for = sample.joined(lambda each: each.labels), sample.joined(lambda each: each.drawn_for)
    holds = labels[np.arange(len(labels)), drawn_for]
    yield never(Topic.BALANCE, "Examples that lack the label they were drawn for", ~holds)
    commonest = int(labels.sum(axis=0).argmax())
    name = sample.task.vocabulary["labels"][commonest]
    yield finding(Topic.BALANCE, "Examples with the commonest label", labels[:, commonest], f"it is {name}")


def _blind(sample: AuditSample[StupdTask], is_temporal: bool) -> Iterator[Check]:
    """Score guesses that see no objects: from the two nouns or senses, and from the background."""
    task, train, test = sample.task, sample.examples["train"], sample.examples["test"]
    known, asked, chance = _binds(train), _binds(test), 1 / len(task.options["relations"])
    if is_temporal:  # no question names the senses, so the search for shortcuts does not see them
        guesses = {"a lookup of the two senses": look_up(known[:, ::2], known[:, 1], asked[:, ::2])}
        if task.options["alpha"] is not None:
            guesses["ruling out the pair's training labels"] = _unseen_relations(known, asked)
        for name, guess in guesses.items():
            yield blind(f"Right by {name}", [score_guesses(guess, asked[:, 1], chance)], margin=MARGINS[View.WORDS])
    else:
        for name, guess in blind_guesses(sample.tasks["test"].binds, test).items():
            note = f"chance is {chance:.1%}; `score_relations` shows this floor"
            yield finding(Topic.BLIND, f"Right among all senses by {name}", guess == test.relation, note)
    # The place follows from the nouns, so it may hint at the choice set. It must not tell the senses of one set apart.
    sets = np.array([SPATIAL.index(CHOICE_SET_OF[name][0]) for name in SPATIAL])
    first, second = (
        np.column_stack(
            [each.background.reshape(len(binds), -1)[:, 0], 0 * binds[:, 1] if is_temporal else sets[binds[:, 1]]]
        )
        for each, binds in ((train, known), (test, asked))
    )
    if not is_temporal:
        chosen = [SPATIAL.index(name) for name in task.options["relations"]]
        chance = float(np.mean(1 / np.bincount(sets[chosen])[second[:, 1]]))
    by_background = score_guesses(look_up(first, known[:, 1], second), asked[:, 1], chance)
    yield blind("Right by a lookup of the background", [by_background])


def _unseen_relations(known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Guess the relations of the `asked` binds by exploiting that a held-out bind is not among the `known` ones.

    The guess is a relation that training shows with each of the bind's two senses, but never with both together.
    """
    relations = np.unique(known[:, 1])
    candidates = np.repeat(asked, len(relations), axis=0)
    candidates[:, 1] = np.tile(relations, len(asked))
    suits = occurs_in(candidates[:, :2], known[:, :2]) & occurs_in(candidates[:, 1:], known[:, 1:])
    ties = np.random.default_rng(0).random(len(candidates))
    return relations[(2 * ~occurs_in(candidates, known) + suits + ties).reshape(len(asked), -1).argmax(axis=1)]


def _hides_one(pictures: Record) -> np.ndarray:
    """[..., T]: whether each of T frames shows too little of some object, by the counts of `measure_pixels`."""
    is_present = (pictures.roles != NOBODY)[..., None, :]
    least = np.where(is_present.sum(axis=-1, keepdims=True) > 2, _LEAST_OF_IMAGE_IN_GROUP, _LEAST_OF_IMAGE) * SIDE**2
    is_hidden = (pictures.shown < least) | (pictures.shown < _LEAST_OF_OUTLINE * pictures.outlines)
    return (is_hidden & is_present).any(axis=-1) & pictures.frame_valid


def _hidden_ends(pictures: Record) -> np.ndarray:
    """For each still, clip or stream, whether its first or its last frame shows too little of some object."""
    hides, lengths = _hides_one(pictures), pictures.frame_valid.sum(axis=-1)
    at_the_end = np.take_along_axis(hides, lengths[..., None] - 1, axis=-1)[..., 0]
    return (hides[..., 0] | at_the_end)[lengths > 0]


def _mostly_hidden(pictures: Record) -> np.ndarray:
    """For each clip, whether over half its frames show too little of some object. `through` is exempt."""
    is_checked = pictures.dynamic & (pictures.relation != SPATIAL.index("through"))
    return (2 * _hides_one(pictures).sum(axis=-1) > pictures.frame_valid.sum(axis=-1))[is_checked]
