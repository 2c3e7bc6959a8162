"""Classifiers that share nothing with the audit, on the places and sizes that the checker projects."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from tasks.motion import checker
from tasks.motion.test_questions import examples
from threadpoolctl import threadpool_limits

import svibjax
from svibjax.files.text_rows import Row
from svibjax.tasks.motion.evaluation import QUESTIONING, report_motion
from svibjax.tasks.motion.vocabulary import OPTIONS, PAIR, QUESTIONS, SHIFT, TRAVEL

pytestmark = pytest.mark.xdist_group("motion")

CHANCES = 1 / np.array([6, 4, 6, 2, 2, 2])


def tracks(batch, moments):
    """[N, moments, 7]: each target's place and log size, and the tilt, at these shares of the window."""
    rows = np.arange(len(batch.valid))[:, None]
    frames = np.round(4 * (batch.window[:, :1] + np.diff(batch.window) * np.array([moments]))).astype(int)
    axes = batch.camera_rotation[rows, frames]
    seen = (batch.positions[rows, frames, :2] - batch.camera_position[rows, frames, None]) @ axes.swapaxes(-1, -2)
    sizes = np.linalg.norm(batch.sizes[:, None, :2], axis=-1, keepdims=True)
    zoom = batch.focal[:, None, None, None] / np.abs(seen[..., 2:])
    boxes = np.where(
        batch.targets[:, None, :, None], np.concatenate([zoom * seen[..., :2], np.log(zoom * sizes)], -1), 0
    )
    boxes = np.where(batch.targets[:, None, :1, None], boxes, boxes[:, :, ::-1])
    return np.concatenate([boxes.reshape(*frames.shape, 6), axes[..., 2, 2:]], axis=-1)


def lead_over_chance(batch, features, kind):
    known, asked = np.array_split(np.flatnonzero(batch.question == kind), 2)
    forest = ExtraTreesClassifier(30, min_samples_leaf=5, max_features=0.5, random_state=0)
    with threadpool_limits(1):
        guesses = forest.fit(features[known], batch.answer[known]).predict(features[asked])
    return np.mean(guesses == batch.answer[asked]) - CHANCES[kind]


def whole_tracks(batch):
    seen = tracks(batch, [0, 0.25, 0.5, 0.75, 1])
    gaps = np.linalg.norm(seen[..., :2] - seen[..., 3:5], axis=-1)
    paths = [np.linalg.norm(np.diff(seen[..., start : start + 2], axis=1), axis=-1).sum(axis=1) for start in (0, 3)]
    changes = seen[:, -1] - seen[:, 0], gaps[:, -1] - gaps[:, 0], paths[1] - paths[0]
    return np.column_stack([seen.reshape(len(seen), -1), *changes])


@pytest.fixture(params=["questions", "pairs"])
def batch(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("moment", [0, 1], ids=["first", "last"])
def test_either_end_of_the_window_is_within_ten_points_of_chance(batch, moment):
    features = tracks(batch, [moment])[:, 0]
    leads = [lead_over_chance(batch, features, kind) for kind in range(6)]
    assert np.mean(leads) < 0.07 and max(leads) < 0.2


@pytest.mark.parametrize("kind", [SHIFT, PAIR, TRAVEL])
def test_neither_image_motion_nor_its_opposite_beats_chance(batch, kind):
    asked = batch.select(np.flatnonzero(batch.question == kind)[:288])
    names = [
        checker.Clip(one).image_motion(QUESTIONS[kind], *one.window, one.targets.argmax()) for one in examples(asked)
    ]
    picks = np.array([OPTIONS.index(name) for name in names])
    for guesses in (picks, picks ^ 1):
        assert np.mean(guesses == asked.answer) == pytest.approx(CHANCES[kind], abs=0.07)


@pytest.mark.parametrize("kind", [SHIFT, PAIR, TRAVEL])
def test_the_targets_tracks_tell_nothing_unless_a_cue_is_chosen(batch, draw, kind):
    assert lead_over_chance(batch, whole_tracks(batch), kind) < 0.07
    chosen = draw(cue="consistent", questions=QUESTIONS[kind])
    assert lead_over_chance(chosen, whole_tracks(chosen), kind) > 0.3


def test_a_report_shows_what_the_cameras_direction_scores(questions):
    task, batch = svibjax.make("motion/qa"), questions.select(slice(600))
    stored = json.dumps([QUESTIONING.reference_row(task, index, one) for index, one in enumerate(examples(batch))])
    rows = [Row("", fields) for fields in json.loads(stored)]
    asked = QUESTIONING.references_of(rows, Path("answers.jsonl")).questions
    score = report_motion(asked, [None] * len(asked)).baselines["the camera's direction, for an object's"]
    own = batch.select(batch.question == SHIFT)
    ways = [
        np.sign(shift) * (abs(shift) == abs(shift).max(1)[:, None]) for shift in (own.camera_shift, own.object_shift)
    ]
    assert (score.count, score.correct) == (len(own.valid), (ways[0] == ways[1]).all(axis=1).sum())


def test_the_other_actor_tells_the_targets_direction_only_as_a_landmark(questions):
    """It tells more if it stands still, and nothing if it goes with the target or is seen without the camera."""
    batch = questions.select(questions.question == SHIFT)
    rows, order = np.arange(len(batch.valid)), np.argsort(~batch.targets, axis=1)
    target, other = (batch.positions[rows, :, slots] for slots in order.T)
    first, middle, last = np.column_stack([4 * batch.window[:, 0], 2 * batch.window.sum(1), 4 * batch.window[:, 1]]).T

    def lead_with(path):
        sizes, both = batch.sizes[rows[:, None], order], np.ones_like(batch.targets)
        edited = batch.replace(positions=np.stack([target, path], axis=2), sizes=sizes, targets=both)
        seen = tracks(edited, [0, 1])
        changes = seen[:, 1] - seen[:, 0]
        return lead_over_chance(edited, np.hstack([seen[:, 0], changes, changes[:, :3] - changes[:, 3:6]]), SHIFT)

    assert lead_with(0 * other + other[rows, middle, None]) - 0.1 > lead_with(other) > 0.25
    assert lead_with(other + target - target[rows, middle, None]) < 0.07
    own_path = np.hstack([other[rows, middle], other[rows, last] - other[rows, first]])
    assert lead_over_chance(batch, own_path, SHIFT) < 0.07
