"""Classifiers that share nothing with the audit, on the places and sizes that the checker projects."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from tasks.motion.test_questions import examples
from threadpoolctl import threadpool_limits

import svibjax
from svibjax.files.text_rows import Row
from svibjax.tasks.motion.evaluation import QUESTIONING, report_motion
from svibjax.tasks.motion.vocabulary import PAIR, QUESTIONS, RANGE, SHIFT, TRAVEL

pytestmark = pytest.mark.xdist_group("motion")


def chances(batch):
    return 1 / (batch.options >= 0).sum(axis=1)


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
    features = np.column_stack([features, chances(batch)])
    with threadpool_limits(1):
        guesses = forest.fit(features[known], batch.answer[known]).predict(features[asked])
    return np.mean((guesses == batch.answer[asked]) - chances(batch)[asked])


def whole_tracks(batch):
    seen = tracks(batch, [0, 0.25, 0.5, 0.75, 1])
    gaps = np.linalg.norm(seen[..., :2] - seen[..., 3:5], axis=-1)
    paths = [np.linalg.norm(np.diff(seen[..., start : start + 2], axis=1), axis=-1).sum(axis=1) for start in (0, 3)]
    changes = seen[:, -1] - seen[:, 0], gaps[:, -1] - gaps[:, 0], paths[1] - paths[0]
    return np.column_stack([seen.reshape(len(seen), -1), *changes])


@pytest.fixture(
    scope="module", params=["medium", *(pytest.param(level, marks=pytest.mark.slow) for level in ("easy", "hard"))]
)
def batch(request, draw, questions):
    return questions if request.param == "medium" else draw(len(questions.valid), difficulty=request.param)


@pytest.mark.parametrize("moment", [0, 1], ids=["first", "last"])
def test_either_end_of_the_window_is_within_ten_points_of_chance(batch, moment):
    features = tracks(batch, [moment])[:, 0]
    leads = [lead_over_chance(batch, features, kind) for kind in range(6)]
    assert np.mean(leads) < 0.07 and max(leads) < 0.2


@pytest.mark.parametrize("kind", [SHIFT, PAIR, TRAVEL])
def test_neither_image_motion_nor_its_opposite_beats_chance(batch, kind):
    """The checker confirms `image_motion_index` in other tests."""
    asked = batch.select(batch.question == kind)
    picks = asked.options[np.arange(len(asked.valid)), asked.image_motion_index]
    for guesses in (picks, picks ^ 1):
        assert abs(np.mean((guesses == asked.answer) - chances(asked))) < 0.1


@pytest.mark.parametrize("kind", [SHIFT, PAIR, TRAVEL])
def test_the_targets_tracks_are_within_ten_points_of_chance(batch, kind):
    assert lead_over_chance(batch, whole_tracks(batch), kind) < 0.1


@pytest.mark.parametrize("kind", [SHIFT, PAIR, TRAVEL])
def test_a_chosen_cue_lets_the_tracks_tell_the_answer(draw, kind):
    chosen = draw(480, cue="consistent", questions=QUESTIONS[kind])
    assert lead_over_chance(chosen, whole_tracks(chosen), kind) > 0.25


def against_a_prop(batch):
    """The tracks of the target and of the first prop between the window's ends, and the difference of the two."""
    rows, slots = (
        np.arange(len(batch.valid))[:, None],
        np.c_[batch.targets.argmax(axis=1), np.full(len(batch.valid), 2)],
    )
    sizes, positions = batch.sizes[rows, slots] + 1e-6, batch.positions[rows, :, slots].swapaxes(1, 2)
    seen = tracks(batch.replace(positions=positions, sizes=sizes, targets=np.ones_like(batch.targets)), [0, 1])
    changes = seen[:, 1] - seen[:, 0]
    return np.c_[seen[:, 0, 3:], changes[:, 3:]], np.c_[seen[:, 0], changes, changes[:, :3] - changes[:, 3:6]]


def test_a_prop_tells_an_objects_direction_only_together_with_the_object(batch):
    alone, together = against_a_prop(batch)
    assert lead_over_chance(batch, alone, SHIFT) < 0.05
    assert lead_over_chance(batch, together, SHIFT) > 0.1


@pytest.mark.parametrize("kind", [SHIFT, RANGE, PAIR, TRAVEL])
def test_the_cameras_true_motion_tells_nothing_about_the_objects(batch, kind):
    assert lead_over_chance(batch, np.c_[batch.camera_shift, batch.camera_turn], kind) < 0.06


def test_a_report_shows_what_the_cameras_direction_scores(questions):
    task, batch = svibjax.make("motion/qa"), questions.select(slice(600))
    stored = json.dumps([QUESTIONING.reference_row(task, index, one) for index, one in enumerate(examples(batch))])
    rows = [Row("", fields) for fields in json.loads(stored)]
    asked = QUESTIONING.references_of(rows, Path("answers.jsonl")).questions
    score = report_motion(asked, [None] * len(asked)).baselines["the camera's direction, for an object's"]
    own = batch.select(batch.question == SHIFT)
    units = np.kron(np.eye(3), [[-1], [1]])  # of the six directions
    along = np.where(own.options >= 0, np.einsum("nki,ni->nk", units[own.options], own.camera_shift), -np.inf)
    assert (score.count, score.correct) == (len(own.valid), (along.argmax(axis=1) == own.answer_index).sum())
