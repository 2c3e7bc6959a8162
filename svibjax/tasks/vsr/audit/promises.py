"""What docs/captions.md promises."""

import itertools
from collections.abc import Iterator

import numpy as np

from svibjax.core.records import Record
from svibjax.formats.text_rows import Row
from svibjax.metrics.audits.chance import balance, coverage
from svibjax.metrics.audits.checks import Check, Status, Topic, never
from svibjax.tasks import checks
from svibjax.tasks.survey import SIDE, Survey, pixels_of
from svibjax.tasks.vsr.audit.shortcuts import check_boxes
from svibjax.tasks.vsr.native.reader import CaptionRow, caption_rows
from svibjax.tasks.vsr.options import PLAIN
from svibjax.tasks.vsr.records import Captions
from svibjax.tasks.vsr.scoring import report_captions
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.vocabulary.grammar import MEASURED_ROWS, RELATIONS

_LEAST_OF_OUTLINE, _LEAST_OF_IMAGE, _LEAST_OF_PLAIN_IMAGE = 0.3, 0.005, 0.0015
_NAMED_SLOTS = [0, 1, 3, 4]  # all but the prop, which the zero-shot splits share


def frames(task: CaptionTask) -> int:
    return 1


def measure_pixels(task: CaptionTask, scenes: Captions) -> dict[str, np.ndarray]:
    batch = task.render(scenes, outputs="amodal_masks", image_size=SIDE)
    outlines = np.count_nonzero(np.asarray(batch.amodal_masks)[:, :2], axis=(-2, -1))
    return {"shown": pixels_of(batch.mask, 2), "outlines": outlines}


def check(survey: Survey[CaptionTask]) -> Iterator[Check]:
    if survey.task.id == "vsr/zeroshot":
        yield from _shared_nouns(survey)
    else:
        unless = checks.NO_ALPHA if survey.task.options.get("alpha") is None else ""
        unless = "it holds nothing out" if survey.task.id == PLAIN else unless
        yield from checks.overlap(survey, "binds", _binds, unless)
    yield from _coverage(survey)
    yield from checks.without_targets()
    yield from _balance(survey)
    yield from _blind(survey)
    yield check_boxes(survey)
    least = _LEAST_OF_PLAIN_IMAGE if survey.task.id == PLAIN else _LEAST_OF_IMAGE
    yield checks.unseen(survey, "Subjects and objects that show too little", lambda pictures: _hidden(pictures, least))
    yield from checks.placements(survey)
    yield checks.duplicates(survey.each(lambda examples: examples.digest))


def _binds(examples: Record) -> np.ndarray:
    return np.stack([examples.subject, examples.relation, examples.object], axis=1)


def _rows_per_draw(task: CaptionTask) -> int:
    return 4 if task.id == PLAIN else 2


def _pairs(field: np.ndarray) -> np.ndarray:
    """[pairs, 2, ...], without the row that an odd count leaves over."""
    return field[: len(field) // 2 * 2].reshape(-1, 2, *field.shape[1:])


def _mix(task: CaptionTask) -> np.ndarray:
    """Each relation's share of the pairs."""
    is_measured = task.options["mix"] == "measured"
    rows = [(name in task.options["relations"]) * (MEASURED_ROWS[name] if is_measured else 1) for name in RELATIONS]
    return np.divide(rows, sum(rows))


def _shared_nouns(survey: Survey[CaptionTask]) -> Iterator[Check]:
    nouns = survey.each(lambda examples: np.setdiff1d(examples.categories[:, _NAMED_SLOTS], [-1]))
    for first, second in itertools.combinations(nouns, 2):
        yield never(Topic.OVERLAP, f"Nouns of {second} that occur in {first}", np.isin(nouns[second], nouns[first]))


def _coverage(survey: Survey[CaptionTask]) -> Iterator[Check]:
    task, seen, mix = survey.task, _binds(survey.examples["train"])[:: _rows_per_draw(survey.task)], _mix(survey.task)
    relations = {number: float(share) for number, share in enumerate(mix) if share}
    yield coverage("Relations that occur in train", seen[:, 1], relations, RELATIONS)
    binds, wanted = task.binds, checks.all_binds(task)[:, ::2].ravel()
    weights = (mix / np.maximum(np.bincount(binds[:, 1], minlength=len(mix)), 1))[binds[:, 1]]
    # No bind names a noun twice, so its chances on the two sides add up.
    rates = checks.value_rates(wanted, binds[:, ::2].ravel(), np.repeat(weights, 2))
    is_cut = task.options.get("alpha") is not None and not mix.all()
    unless = "the core shows every noun only over all relations" if is_cut else ""
    yield coverage("Nouns that occur in train", seen[:, ::2], rates, task.vocabulary["noun"], unless)


def _balance(survey: Survey[CaptionTask]) -> Iterator[Check]:
    labels, tokens = survey.joined(lambda each: _pairs(each.label)), survey.joined(lambda each: _pairs(each.tokens))
    is_torn = (labels[:, 0] == labels[:, 1]) | (tokens[:, 0] != tokens[:, 1]).any(axis=1)
    yield never(Topic.BALANCE, "Pairs that are not one caption, once true and once false", is_torn)
    firsts = survey.each(lambda examples: examples.label[::2].astype(int))
    yield balance("Orders within a pair that are uneven", firsts, dict.fromkeys(firsts, np.full(2, 0.5)))
    relations, mix = survey.each(lambda examples: examples.relation[:: _rows_per_draw(survey.task)]), _mix(survey.task)
    if survey.task.options["mix"] == "uniform":
        name = f"Runs of {np.count_nonzero(mix)} {'fours' if survey.task.id == PLAIN else 'pairs'} that lack a relation"
        yield checks.even_runs(name, list(relations.values()), np.flatnonzero(mix).tolist())
    else:
        yield balance("Relations off their measured share", relations, dict.fromkeys(relations, mix))


def _rows(survey: Survey[CaptionTask], split: str) -> list[CaptionRow]:
    examples = survey.examples[split]
    examples = examples.select(slice(len(examples.label) // 2 * 2))
    fields = zip(survey.task.captions(examples), examples.label.tolist(), strict=True)
    records = [{"image": str(row), "caption": caption, "label": label} for row, (caption, label) in enumerate(fields)]
    return caption_rows([Row(split, record) for record in records])


def _blind(survey: Survey[CaptionTask]) -> Iterator[Check]:
    """On whole pairs any function of the caption scores exactly a half, so chance has no part in this."""
    test = _rows(survey, "test")
    for name, score in report_captions(test, [None] * len(test), _rows(survey, "train")).baselines.items():
        status = Status.KEPT if 2 * score.correct == score.count else Status.BROKEN
        yield Check(Topic.BLIND, f"Right by {name}", status, score.correct, score.count, 0.5)


def _hidden(pictures: Record, least: float) -> np.ndarray:
    return (pictures.shown < least * SIDE**2) | (pictures.shown < _LEAST_OF_OUTLINE * pictures.outlines)
