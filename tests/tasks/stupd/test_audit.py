"""Faults are planted in simulated labels, since the samplers are slow to compile."""

import functools

import numpy as np
import pytest
from tasks.surveys import (
    assert_sound_at_any_count,
    broken,
    checks_of,
    draw_binds,
    in_runs,
    leak_a_bind,
    lose_the_commonest_subject,
    put,
    simulate,
)

import svibjax
from svibjax.auditing.results import Status
from svibjax.auditing.run import audit
from svibjax.tasks.stupd.audit import CHECKS
from svibjax.tasks.stupd.vocabulary import SPATIAL, column

SPATIAL_TASK = svibjax.make("stupd/spatial")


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


SETUPS = {
    "spatial": ("stupd/spatial", draw_clips, {}),
    "held-out spatial": ("stupd/spatial", draw_clips, {"alpha": 0.4}),
    "temporal": ("stupd/temporal", draw_streams, {"alpha": 0.8}),
}


@functools.cache
def simulated(setup):
    task_id, draw, options = SETUPS[setup]
    return CHECKS, simulate(task_id, draw, 2100, **options)


@pytest.mark.parametrize("setup", SETUPS)
def test_sound_labels_pass_at_any_count(setup):
    assert_sound_at_any_count(*simulated(setup))


def in_every_split(plant):
    return lambda data: [plant(examples) for name, examples in vars(data).items() if name != "pictures"]


def hide_in_a_clip(frames, sense="towards", pixels=20):
    return lambda data: put(data.pictures.shown, (data.pictures.relation == SPATIAL.index(sense), frames, 0), pixels)


def duplicate(data):
    data.test.digest[5] = data.train.digest[6]


def leave_one_label_untrained(data):
    for each in (data.train, data.test):
        senses = each.relation[:, 1] % 10
        each.relation[:, :2] = np.where((senses == each.drawn_for) & (each is data.train), senses + 10, senses)[:, None]
    data.test.relation[:, :2] = data.test.drawn_for[:, None]


def tell_by_the_senses(examples):
    examples.relation[:, :2] = examples.drawn_for[:, None]


FAULTS = [
    ("held-out spatial", leak_a_bind, "Test binds that occur in train"),
    ("spatial", lose_the_commonest_subject, "Subject categories that occur"),
    ("spatial", lambda data: put(data.val.relation, 0, data.val.relation[1]), "Runs of 30"),
    ("spatial", in_every_split(lambda each: put(each.background, ..., each.relation % 12)), "of the background"),
    ("spatial", hide_in_a_clip(4), "ends of clips"),
    ("spatial", hide_in_a_clip(0, "on", pixels=49), "ends of clips"),
    ("spatial", hide_in_a_clip(slice(1, 4)), "over half their frames"),
    ("spatial", duplicate, "repeat another split"),
    ("temporal", lambda data: put(data.test.labels, 3, False), "lack the label they were drawn for"),
    ("temporal", lambda data: put(data.train.relation, ..., data.train.relation % 29), "Senses of A"),
    ("temporal", lambda data: put(data.pictures.shown, (0, 1, 0, 0), 0), "ends of clips"),
    ("temporal", leave_one_label_untrained, "ruling out"),
    ("temporal", in_every_split(tell_by_the_senses), "lookup of the two senses"),
]


@pytest.mark.parametrize(("setup", "plant", "words"), FAULTS, ids=[f"{setup}: {words}" for setup, _, words in FAULTS])
def test_planted_faults_are_caught(setup, plant, words):
    assert any(words in name for name in broken(checks_of(*simulated(setup), plant)))


def test_what_is_not_promised_breaks_nothing():
    checks = checks_of(*simulated("spatial"), hide_in_a_clip(slice(1, 4), "through"))
    assert not broken(checks)
    overlap = checks["Test binds that occur in train"]
    assert (overlap.status, overlap.count > 0) == (Status.FINDING, True)


def test_the_layout_of_a_group_is_the_box_round_it():
    boxes = np.array([[0.4, 0.4, 0.6, 0.6], [0.1, 0.5, 0.2, 0.7], [0.7, 0.3, 0.9, 0.6], [0, 0, 0, 0]])
    scenes = svibjax.Clips(
        relation=np.array([SPATIAL.index(name) for name in ("between", "among", "all_over")]),
        roles=np.array([[1, 2, 2, 0], [1, 2, 2, 0], [1, 0, 1, 0]]),
        dynamic=np.zeros(3, bool),
        projected_boxes=np.tile(boxes, (3, 1, 1, 1)),
        positions=np.zeros((3, 1, 4, 3)),
        camera_rotation=np.zeros((3, 1, 3, 3)),
        focal=np.ones(3),
    )
    layout = CHECKS.layout(SPATIAL_TASK, scenes)
    np.testing.assert_array_equal(layout.boxes[0, 0], [boxes[0], [0.1, 0.3, 0.9, 0.7]])
    np.testing.assert_array_equal(layout.boxes[2, 0], [[0.4, 0.3, 0.9, 0.6], [np.nan] * 4])
    assert layout.named.tolist() == [[0, 1], [0, 1], [0, -1]]
    assert layout.kinds[0] == layout.kinds[1] != layout.kinds[2]


def test_the_layout_of_a_temporal_question_has_the_panels_that_are_lit():
    scenes = svibjax.Clips(
        intervals=np.array([[[15, 40], [40, 41], [0, 0]]]),
        drawn_for=np.array([6]),
        roles=np.array([[[1, 2], [1, 2], [0, 0]]]),
        projected_boxes=np.broadcast_to(np.arange(45.0)[:, None, None], (1, 3, 45, 2, 4)),
    )
    frames = CHECKS.layout(svibjax.make("stupd/temporal"), scenes).boxes[0, ..., 0]
    shown = {(picture, stream): frames[picture, stream] for picture, stream in np.argwhere(frames >= 0).tolist()}
    assert shown == {(1, 0): 4, (2, 0): 14, (3, 0): 24, (4, 1): 0}


@pytest.mark.long
@pytest.mark.parametrize(
    ("task_id", "options"),
    [
        ("stupd/static", {"alpha": 0.2}),
        ("stupd/dynamic", {}),
        ("stupd/spatial", {}),
        ("stupd/temporal", {"alpha": 0.8}),
    ],
)
def test_real_tasks_keep_their_promises(task_id, options):
    result = audit(svibjax.make(task_id, **options), count=512, pictures=8)
    assert not result.broken
    assert sum(check.status == Status.KEPT for check in result.checks) >= 10
