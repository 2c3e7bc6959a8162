"""The audit passes on real examples, and catches faults that are planted in them."""

import numpy as np
import pytest
from tasks.surveys import assert_sound_at_any_count, broken, checks_of, put

import svibjax
from svibjax.auditing.results import Status
from svibjax.auditing.run import audit
from svibjax.auditing.sample import AuditSample
from svibjax.core.records import Record
from svibjax.tasks.motion.audit import CHECKS
from svibjax.tasks.motion.vocabulary import QUESTIONS, SHIFT

pytestmark = pytest.mark.xdist_group("motion")


@pytest.fixture(scope="module")
def surveys(questions, pairs):
    """By id. A third of the shared examples stands for each split, and every target is given enough pixels."""

    def survey(task_id, batch):
        count, splits = len(batch.valid), ("train", "val", "test")
        small = {name: field for name, field in batch.items() if field[0].size <= 8}
        rows = Record(small, digest=np.arange(2 * count).reshape(count, 2))
        examples = dict(zip(splits, map(rows.select, np.split(np.arange(count), 3)), strict=True))
        pictures = rows.select(np.arange(60)).replace(shown=np.full((60, 9, 2), 100))
        return AuditSample({split: svibjax.make(task_id, split=split) for split in splits}, examples, pictures)

    return {"qa": survey("motion/qa", questions), "strict": survey("motion/strict", pairs)}


@pytest.mark.parametrize("name", ["qa", "strict"])
def test_real_labels_pass_at_any_count(surveys, name):
    checks = checks_of(CHECKS, surveys[name])
    assert [check.status for name, check in checks.items() if "image motion, on" in name] == [Status.KEPT] * 8
    assert_sound_at_any_count(CHECKS, surveys[name])


def shrink_a_target(data):
    row = np.flatnonzero(data.pictures.targets[:, 0])[0]
    data.pictures.shown[row, data.pictures.window[row, 1], 0] = 81


def follow_the_answer(data):
    put(data.test.image_motion_index, data.test.question == 5, data.test.answer_index[data.test.question == 5])


def oppose_the_answer(data):
    asked = data.test.select(data.test.question == SHIFT)
    opposites = (asked.options == asked.answer[:, None] ^ 1).argmax(axis=1)
    put(data.test.image_motion_index, data.test.question == SHIFT, opposites)


def let_the_camera_follow(data):
    put(data.test.camera_shift, ..., data.test.object_shift)


FAULTS = [
    ("qa", lambda data: put(data.train.group, ..., data.train.group % 7), "Groups that occur in train"),
    ("qa", lambda data: put(data.val.answer, data.val.answer == 6, 7), "Answers of each type that are uneven"),
    ("qa", lambda data: put(data.val.answer_index, slice(900), 1), "Letters of each type"),
    ("qa", lambda data: put(data.test.cue, np.argmax(data.test.cue), 0), "image motion belies"),
    ("qa", follow_the_answer, f"Right by image motion, on {QUESTIONS[5]}"),
    ("qa", oppose_the_answer, f"the opposite of image motion, on {QUESTIONS[SHIFT]}"),
    ("qa", let_the_camera_follow, "the camera's direction"),
    ("qa", shrink_a_target, "too small in their window"),
    ("qa", lambda data: put(data.pictures.shown, (..., 1), 60), "Busy clips"),
    ("qa", lambda data: put(data.test.digest, 5, data.train.digest[6]), "repeat another split"),
    ("strict", follow_the_answer, f"Right by image motion, on {QUESTIONS[5]}"),
    ("strict", lambda data: put(data.val.answer, 0, data.val.answer[1]), "with opposite answers"),
    ("strict", lambda data: put(data.val.variants, (0, 0), -1), "one question and scene"),
]


@pytest.mark.parametrize(("name", "plant", "words"), FAULTS, ids=[f"{name}: {words}" for name, _, words in FAULTS])
def test_planted_faults_are_caught(surveys, name, plant, words):
    assert any(words in check for check in broken(checks_of(CHECKS, surveys[name], plant)))


def test_the_layout_holds_the_rendered_objects(rendered):
    task, batch = rendered
    layout = CHECKS.layout(task, batch)
    assert [row[row >= 0].tolist() for row in layout.named] == [np.flatnonzero(row).tolist() for row in batch.targets]
    fills = []
    for row, frame, slot in np.ndindex(layout.boxes.shape[:3]):
        pixels = (np.argwhere(batch.masks[row, frame] == slot + 1)[:, ::-1] + 0.5) / 96
        low, high = np.split(layout.boxes[row, frame, slot], 2)
        if np.isnan(low).any():  # out of view, or with its centre behind the camera
            assert slot not in layout.named[row] or not batch.window[row, 0] <= frame <= batch.window[row, 1]
            continue
        assert ((low - 0.011 <= pixels) & (pixels <= high + 0.011)).all()
        if slot in layout.named[row] and batch.window[row, 0] <= frame <= batch.window[row, 1]:
            fills.append(np.ptp(pixels, axis=0).prod() / (high - low).prod())
    assert np.median(fills) > 0.5
    np.testing.assert_allclose(np.sin(layout.cameras[..., 0]), -batch.camera_rotation[:, ::4, 2, 2], atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize(
    ("task_id", "options"),
    [
        ("motion/qa", {}),
        ("motion/strict", {"difficulty": "hard"}),
        ("motion/qa", {"groups": "LL", "difficulty": "easy"}),
    ],
)
def test_real_tasks_keep_their_promises(task_id, options):
    result = audit(svibjax.make(task_id, **options), count=512, pictures=8)
    assert not result.broken
    assert sum(check.status == Status.KEPT for check in result.checks) >= 20
