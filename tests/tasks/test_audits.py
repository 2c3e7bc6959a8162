"""Faults are planted in simulated labels, since these families' samplers take minutes to compile."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from tasks.surveys import broken, checks_of, draw_binds, in_runs, put, simulate

import svibjax
from svibjax.audits import audit
from svibjax.metrics.audits.checks import Status
from svibjax.tasks.motion import audit as motion
from svibjax.tasks.motion.sampler.actors import ACTOR_NAMES
from svibjax.tasks.motion.vocabulary import FIRST_OPTION, OPTION_COUNTS, WINDOWS
from svibjax.tasks.stupd import audit as stupd
from svibjax.tasks.stupd.vocabulary import SPATIAL, column
from svibjax.tasks.vsr import audit as captions
from svibjax.tasks.vsr.vocabulary.tokens import encode


def draw_clips(task, count, rng):
    subject, relation, other = draw_binds(task, in_runs(range(30), count, rng), rng).T
    dynamic, roles = column("dynamic")[relation], np.stack([1 + 0 * other, 2 * (other >= 0), 0 * other], axis=1)
    fields = {"subject": subject, "relation": relation, "object": other, "dynamic": dynamic, "roles": roles}
    shown = np.full((count, 5, 3), 100) * (roles > 0)[:, None]
    seen = {"shown": shown, "outlines": 2 * shown, "frame_valid": dynamic[:, None] | (np.arange(5) == 0)}
    return fields | seen | {"background": rng.integers(12, size=count)}


def draw_streams(task, count, rng):
    first, drawn_for, second = draw_binds(task, in_runs(range(10), count, rng), rng).T
    fields = {
        "relation": np.stack([first, second], axis=1),
        "drawn_for": drawn_for,
        "labels": np.eye(10)[drawn_for] > 0,
    }
    clips = {name: np.stack([field, field], axis=1) for name, field in draw_clips(SPATIAL_TASK, count, rng).items()}
    return {name: field for name, field in clips.items() if name not in ("subject", "object")} | fields


def draw_captions(task, count, rng):
    binds = np.repeat(draw_binds(task, in_runs(range(70), count // 2, rng), rng), 2, axis=0)
    fields = dict(zip(("subject", "relation", "object"), binds.T, strict=True))
    fields["label"] = np.repeat(rng.integers(2, size=count // 2), 2) == np.arange(count) % 2
    fields["tokens"] = np.array(jax.jit(jax.vmap(functools.partial(encode, task.catalogue)))(binds))
    fields["categories"] = np.pad(binds[:, ::2], ((0, 0), (0, 3)), constant_values=-1)
    fields["unnamed_boxes"] = rng.normal(size=(count, 4))
    return fields | {"shown": np.full((count, 2), 200), "outlines": np.full((count, 2), 400)}


def draw_questions(task, count, rng):
    question = in_runs(range(6), count, rng)
    offered = np.arange(6) < OPTION_COUNTS[question, None]
    options = np.where(offered, FIRST_OPTION[question, None] + np.argsort(rng.random((count, 6)) + ~offered), -1)
    letter = rng.integers(OPTION_COUNTS[question])
    cue = np.select([question < 2, question == 3], [-1, 0], rng.integers(2, size=count))
    actors = [task.vocabulary["category"].index(name) for name in ACTOR_NAMES]
    return {
        **{"question": question, "options": options, "answer_index": letter, "cue": cue},
        "answer": options[np.arange(count), letter],
        "image_motion_index": np.where(cue < 0, -1, (letter + cue) % OPTION_COUNTS[question]),
        "group": rng.integers(8, size=count),
        "window": rng.choice(WINDOWS, count),
        "targets": np.stack([question >= 2, question >= 4], axis=1),
        "categories": rng.choice(actors, (count, 2)),
        "shown": np.full((count, 9, 2), 100),
        **{f"{name}_frame": rng.normal(size=(count, 4)) for name in ("first", "any", "inside")},
    }


def draw_plain(task, count, rng):
    relations = np.repeat(in_runs(np.unique(task.binds[:, 1]), count // 4, rng), 2)
    binds = np.repeat(draw_binds(task, relations, rng), 2, axis=0)
    named = dict(zip(("subject", "relation", "object"), binds.T, strict=True))
    return (
        draw_captions(svibjax.make("vsr/random"), count, rng)
        | named
        | {"tokens": np.array(jax.jit(jax.vmap(functools.partial(encode, task.catalogue)))(binds))}
    )


def draw_reversals(task, count, rng):
    rows = {name: np.repeat(field, 2, axis=0) for name, field in draw_questions(task, count // 2, rng).items()}
    rows["answer"] ^= np.arange(count) % 2
    rows["answer_index"] = (rows["options"] == rows["answer"][:, None]).argmax(axis=1)
    rows["cue"] = np.where(rows["cue"] < 0, -1, rows["image_motion_index"] != rows["answer_index"])
    return rows | {"window": np.repeat(rng.choice([[4, 6], [4, 7], [4, 8]], count // 2), 2, axis=0)}


SPATIAL_TASK = svibjax.make("stupd/spatial")
SETUPS = {
    "spatial": (stupd, "stupd/spatial", draw_clips, {}),
    "held-out spatial": (stupd, "stupd/spatial", draw_clips, {"alpha": 0.4}),
    "temporal": (stupd, "stupd/temporal", draw_streams, {"alpha": 0.8}),
    "captions": (captions, "vsr/random", draw_captions, {"alpha": 0.4}),
    "zero-shot": (captions, "vsr/zeroshot", draw_captions, {}),
    "motion": (motion, "motion/qa", draw_questions, {}),
    "plain": (captions, "vsr/plain", draw_plain, {}),
    "strict motion": (motion, "motion/strict", draw_reversals, {}),
    "strict temporal": (stupd, "stupd/temporal", draw_streams, {"alpha": 0.8, "strict": True}),
}


@functools.cache
def simulated(setup):
    family, task_id, draw, options = SETUPS[setup]
    return family, simulate(task_id, draw, 2100, **options)


@pytest.mark.parametrize("setup", SETUPS)
def test_sound_labels_pass_at_any_count(setup):
    family, survey = simulated(setup)
    assert not broken(checks_of(family, survey))
    for count in (2, 7, 40):
        examples = {split: each.select(slice(count)) for split, each in survey.examples.items()}
        checks = checks_of(family, dataclasses.replace(survey, examples=examples, pictures=None))
        assert not broken(checks)
        assert any(check.status == Status.UNDECIDED for check in checks.values())


def leak_a_bind(data):
    row = np.flatnonzero(data.train.relation == data.test.relation[0])[0]
    data.train.subject[row], data.train.object[row] = data.test.subject[0], data.test.object[0]


def in_every_split(plant):
    return lambda data: [plant(examples) for name, examples in vars(data).items() if name != "pictures"]


def lose_the_commonest_subject(data):
    lost = np.bincount(data.train.subject).argmax()
    for side in (data.train.subject, data.train.object):
        side[side == lost] = lost + 1


def hide_in_a_clip(frames, sense="towards", pixels=20):
    return lambda data: put(data.pictures.shown, (data.pictures.relation == SPATIAL.index(sense), frames, 0), pixels)


def shrink_a_target(data):
    row = np.flatnonzero(data.pictures.targets[:, 0])[0]
    data.pictures.shown[row, data.pictures.window[row, 1], 0] = 81


def duplicate(data):
    data.test.digest[5] = data.train.digest[6]


def tell_by_the_window(examples):
    examples.window[:] = WINDOWS[examples.answer]


def leave_one_label_untrained(data):
    for each in (data.train, data.test):
        senses = each.relation[:, 1] % 10
        each.relation[:, :2] = np.where((senses == each.drawn_for) & (each is data.train), senses + 10, senses)[:, None]
    data.test.relation[:, :2] = data.test.drawn_for[:, None]


FAULTS = [
    ("held-out spatial", leak_a_bind, "Test binds that occur in train"),
    ("spatial", lose_the_commonest_subject, "Subject categories that occur"),
    ("spatial", lambda data: put(data.val.relation, 0, data.val.relation[1]), "Runs of 30"),
    ("spatial", in_every_split(lambda each: put(each.subject, ..., each.relation)), "lookup of the two names"),
    ("spatial", in_every_split(lambda each: put(each.background, ..., each.relation % 12)), "of the background"),
    ("spatial", hide_in_a_clip(4), "ends of clips"),
    ("spatial", hide_in_a_clip(0, "on", pixels=49), "ends of clips"),
    ("spatial", hide_in_a_clip(slice(1, 4)), "over half their frames"),
    ("spatial", duplicate, "repeat another split"),
    ("temporal", lambda data: put(data.test.labels, 3, False), "lack the label they were drawn for"),
    ("temporal", lambda data: put(data.train.relation, ..., data.train.relation % 29), "Senses of A"),
    ("temporal", lambda data: put(data.pictures.shown, (0, 1, 0, 0), 0), "ends of clips"),
    ("captions", leak_a_bind, "Test binds that occur in train"),
    ("captions", lose_the_commonest_subject, "Nouns that occur in train"),
    ("captions", lambda data: put(data.val.tokens, 0, data.val.tokens[2]), "once true and once false"),
    ("captions", lambda data: put(data.test.label, slice(2), True), "Right by always true"),
    ("captions", lambda data: put(data.train.label, ..., np.arange(2100) % 2), "Orders within a pair"),
    ("captions", lambda data: put(data.val.relation, slice(2), data.val.relation[2]), "Runs of 70 pairs"),
    ("captions", lambda data: put(data.pictures.shown, (4, 1), 119), "show too little"),
    ("captions", duplicate, "repeat another split"),
    ("zero-shot", lambda data: put(data.test.categories, (9, 4), data.train.subject[0]), "test that occur in train"),
    ("motion", lambda data: put(data.train.group, ..., data.train.group % 7), "Groups that occur in train"),
    ("motion", lambda data: put(data.val.answer, data.val.answer == 6, 7), "Answers of each type that are uneven"),
    ("motion", lambda data: put(data.test.answer_index, slice(900), 0), "always letter A"),
    ("motion", lambda data: put(data.val.answer_index, slice(900), 1), "Letters of each type"),
    ("motion", lambda data: put(data.val.cue, data.val.cue == 1, 0), "Cues of each type"),
    ("motion", lambda data: put(data.test.cue, np.argmax(data.test.cue), 0), "image motion belies"),
    ("motion", in_every_split(tell_by_the_window), "lookup of the window"),
    ("motion", shrink_a_target, "too small in their window"),
    ("motion", lambda data: put(data.pictures.shown, (..., 1), 60), "Busy clips"),
    ("plain", in_every_split(lambda each: put(each.unnamed_boxes, (..., 0), each.label)), "the unnamed boxes"),
    ("strict motion", in_every_split(lambda each: put(each.first_frame, (..., 0), each.answer // 2)), "first frame"),
    ("strict motion", in_every_split(lambda each: put(each.any_frame, (..., 1), each.answer % 2)), "a frame at random"),
    ("strict motion", lambda data: put(data.val.first_frame, 0, 9), "with opposite answers"),
    ("strict temporal", leave_one_label_untrained, "ruling out"),
    ("motion", duplicate, "repeat another split"),
]


@pytest.mark.parametrize(("setup", "plant", "words"), FAULTS, ids=[f"{setup}: {words}" for setup, _, words in FAULTS])
def test_planted_faults_are_caught(setup, plant, words):
    assert any(words in name for name in broken(checks_of(*simulated(setup), plant)))


def test_what_is_not_promised_breaks_nothing():
    checks = checks_of(*simulated("spatial"), hide_in_a_clip(slice(1, 4), "through"))
    assert not broken(checks)
    overlap = checks["Test binds that occur in train"]
    assert (overlap.status, overlap.count > 0) == (Status.FINDING, True)


def test_holding_out_lets_a_blind_model_rule_labels_out():
    checks = checks_of(*simulated("temporal"))
    assert checks["Right by a lookup of the two senses"].share < 0.05
    assert checks["Right by ruling out the pair's training labels"].share > 0.13


@pytest.mark.long
@pytest.mark.parametrize(
    ("task_id", "options"),
    [
        ("stupd/static", {"alpha": 0.2}),
        ("stupd/dynamic", {"relations": ["up", "down"]}),
        ("stupd/temporal", {"rules": "published"}),
        ("vsr/random", {"mix": "measured", "alpha": 0.4}),
        ("vsr/zeroshot", {}),
        ("stupd/temporal", {"strict": True, "alpha": 0.8}),
        ("vsr/plain", {}),
        ("motion/strict", {}),
        ("motion/qa", {}),
        ("motion/qa", {"cue": "conflict", "groups": "LL"}),
    ],
)
def test_real_tasks_keep_their_promises(task_id, options):
    result = audit(svibjax.make(task_id, **options), count=512, pictures=8)
    assert not result.broken
    assert sum(check.status == Status.KEPT for check in result.checks) >= 7
