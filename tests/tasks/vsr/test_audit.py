"""The audit keeps sound examples, and catches planted faults and planted shortcuts."""

import functools

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from tasks.surveys import assert_sound_at_any_count, broken, checks_of, leak_a_bind, lose_the_commonest_subject, put
from tasks.vsr.drawing import LEVELS, draw, make, relation_of, survey

import svibjax
from svibjax.auditing.results import Status
from svibjax.auditing.sample import AuditSample
from svibjax.tasks.vsr.audit import CHECKS

pytestmark = pytest.mark.xdist_group("captions")

SETUPS = {
    "random": ("vsr/random", {"alpha": 0.4}),
    "zero-shot": ("vsr/zeroshot", {}),
    "plain": ("vsr/plain", {"alpha": 0.4}),
}


@functools.cache
def surveyed(setup):
    """Sampled examples, with made-up counts of pixels."""
    task_id, options = SETUPS[setup]
    tasks = {split: make(task_id, split=split, **options) for split in ("train", "val", "test")}
    examples = {split: draw(task, 16 if split == "train" else 4) for split, task in tasks.items()}
    examples = {split: each.replace(digest=each.sun[:, :2].copy().view(np.int32)) for split, each in examples.items()}
    seen = {"shown": np.full((60, 2), 200), "outlines": np.full((60, 2), 400)}
    return AuditSample(tasks, examples, examples["train"].select(slice(60)).replace(**seen))


@pytest.mark.parametrize("setup", SETUPS)
def test_sound_examples_pass_at_any_count(setup):
    assert_sound_at_any_count(CHECKS, surveyed(setup))


FAULTS = [
    ("random", leak_a_bind, "Test binds that occur in train"),
    ("plain", leak_a_bind, "Test binds that occur in train"),
    ("random", lose_the_commonest_subject, "Nouns that occur in train"),
    ("random", lambda data: put(data.val.tokens, 0, data.val.tokens[2]), "not one caption"),
    ("random", lambda data: put(data.test.label, slice(2), ~data.test.label[:2]), "Pictures that are not once true"),
    ("random", lambda data: put(data.test.positions, (0, 3), 9), "Pictures that are not once true"),
    ("random", lambda data: put(data.train.label, ..., np.arange(2240) % 2), "Orders within a pair"),
    ("random", lambda data: put(data.val.relation, slice(4), data.val.relation[4]), "Runs of 70 fours"),
    ("random", lambda data: put(data.pictures.shown, (4, 1), 119), "show too little"),
    ("random", lambda data: put(data.test.digest, 5, data.train.digest[6]), "repeat another split"),
    ("zero-shot", lambda data: put(data.test.categories, (9, 4), data.train.subject[0]), "test that occur in train"),
]


@pytest.mark.parametrize(("setup", "plant", "words"), FAULTS, ids=[f"{setup}: {words}" for setup, _, words in FAULTS])
def test_planted_faults_are_caught(setup, plant, words):
    assert any(words in name for name in broken(checks_of(CHECKS, surveyed(setup), plant)))


def test_the_layout_holds_the_boxes_of_the_named_objects():
    batch = survey().select(slice(2000))
    layout = CHECKS.layout(make(), batch)
    boxes = layout.boxes[:, 0]
    assert (np.isnan(boxes).all(axis=2) == (batch.variants < 0)).all()
    assert 0 < np.nanmin(boxes) < np.nanmax(boxes) < 1
    rows = [row for row in range(2000) if (relation_of(batch, row), batch.true_in[row]) == ("left of", 1)]
    subjects, objects = (boxes[rows, layout.named[rows, place], ::2].mean(axis=1) for place in range(2))
    assert rows and (subjects < objects).tolist() == batch.label[rows].tolist()
    assert len(set(layout.kinds)) == 70 + 9


@pytest.mark.long
@pytest.mark.parametrize("level", LEVELS)
def test_one_box_tells_little(level):
    """By a classifier of another kind than the audit's, for each relation."""
    batch = draw(make(difficulty=level), 100)
    is_known = np.arange(len(batch.label)) < 10_000
    for boxes in CHECKS.layout(make(), batch).boxes[:, 0, :2].swapaxes(0, 1):
        features, right = np.c_[boxes, boxes[:, 2:] - boxes[:, :2], batch.true_in], []
        for relation in range(70):
            known, asked = ((batch.relation == relation) & rows for rows in (is_known, ~is_known))
            forest = ExtraTreesClassifier(10, min_samples_leaf=8, random_state=0)
            right += list(
                forest.fit(features[known], batch.label[known]).predict(features[asked]) == batch.label[asked]
            )
        assert np.mean(right) < 0.56


@pytest.mark.long
@pytest.mark.parametrize(
    ("task_id", "options"),
    [
        *((task_id, {}) for task_id in ("vsr/random", "vsr/zeroshot", "vsr/plain")),
        *(("vsr/random", {"difficulty": level}) for level in ("easy", "hard")),
        ("vsr/random", {"mix": "measured", "alpha": 0.4}),
        ("vsr/plain", {"alpha": 0.4}),
    ],
)
def test_real_tasks_keep_their_promises(task_id, options):
    result = svibjax.metrics.audit(svibjax.make(task_id, **options), count=2048, pictures=64)
    assert not result.broken
    assert sum(check.status == Status.KEPT for check in result.checks) >= 12
