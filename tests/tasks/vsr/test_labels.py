"""Labels against the independent checker, and what makes a pair and a four."""

import collections

import jax
import numpy as np
import pytest
from tasks.vsr import checker, plane, views
from tasks.vsr.drawing import BATCH, LEVELS, draw, frame_in, make, misread, relation_of, scene_of, survey, vocabulary

import svibjax
from svibjax.tasks.vsr import task as task_module
from svibjax.tasks.vsr.sampler.captions import CaptionSampler
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS
from svibjax.testing import check_fields

pytestmark = pytest.mark.xdist_group("captions")

IDS = ["vsr/random", "vsr/zeroshot", "vsr/plain"]
SLOT_FIELDS = ("variants", "sizes", "positions", "rotations", "colors", "color_names")
SHARED_FIELDS = ("background", "terrain", "sun", "light", "camera_position", "camera_rotation", "focal")


def disagreements(batch, rows=None):
    """The checker is told no more than a model is: the frame comes from the caption's words."""
    wrong, captions = collections.Counter(), make().captions(batch)
    for row in range(len(batch.label)) if rows is None else rows:
        found = checker.label(scene_of(batch, row), relation_of(batch, row), frame_in(captions[row]))
        wrong[relation_of(batch, row)] += found is not bool(batch.label[row])
    return +wrong


def picture_of(batch, row):
    """All that is drawn, whatever the order of the slots."""
    present = np.flatnonzero(batch.variants[row] >= 0)
    slots = sorted(b"".join(batch[name][row, slot].tobytes() for name in SLOT_FIELDS) for slot in present)
    return b"".join(slots + [batch[name][row].tobytes() for name in SHARED_FIELDS])


@pytest.mark.parametrize("level", LEVELS)
def test_checker_agrees_on_20_pairs_of_each_relation(level):
    batch = survey(level)
    assert sorted(checker.RULES) == list(RELATIONS)
    assert np.bincount(batch.relation[batch.label]).tolist() == [20] * 70
    assert not disagreements(batch)


@pytest.mark.parametrize("task_id", IDS[1:])
@pytest.mark.parametrize(("level", "alpha"), [("easy", 0.4), ("medium", None), ("hard", 0.4)])
def test_checker_agrees_on_the_other_presets(task_id, level, alpha):
    assert not disagreements(draw(make(task_id, split="test", difficulty=level, alpha=alpha), 4))


@pytest.mark.long
@pytest.mark.parametrize("task_id", IDS)
@pytest.mark.parametrize(("split", "level"), [("train", "hard"), ("val", "easy"), ("test", "medium")])
@pytest.mark.parametrize("frame", ["either", "object"])
def test_checker_agrees_on_each_split(task_id, split, level, frame):
    assert not disagreements(draw(make(task_id, split=split, difficulty=level, reference_frame=frame), 20))


@pytest.mark.parametrize(
    ("option", "object_share"), [("viewer", 0), ("either", pytest.approx(0.5, abs=0.1)), ("object", 1)]
)
def test_each_direction_names_one_frame(option, object_share):
    task = make(reference_frame=option, relations=checker.DIRECTIONS)
    batch = draw(task, 6)
    named = [frame_in(caption) for caption in task.captions(batch)]
    assert None not in named
    assert named == [vocabulary()["true_in"][code] for code in batch.true_in]
    assert named.count("object") / len(named) == object_share
    assert not disagreements(batch)


def test_the_frame_that_is_not_named_tells_nothing():
    batch, other = draw(make(relations=["left of", "behind"]), 16), {1: "object", 2: "viewer"}
    for code, frame in other.items():
        rows = np.flatnonzero(batch.true_in == code)
        found = {row: checker.label(scene_of(batch, row), relation_of(batch, row), frame) for row in rows}
        agrees = [label == batch.label[row] for row, label in found.items() if label is not None]
        assert len(agrees) > 200
        assert np.mean(agrees) == pytest.approx(0.5, abs=0.1)


def test_checker_notices_planted_faults():
    batch = survey().select(slice(4 * BATCH))
    partners = np.arange(4 * BATCH) ^ 1
    assert disagreements(batch.replace(label=~batch.label)) == dict.fromkeys(RELATIONS, 8)
    # Half way between its two scenes, a pair is on neither side of the margins.
    halfway = disagreements(batch.replace(positions=(batch.positions + batch.positions[partners]) / 2))
    assert {name for name in RELATIONS if halfway[name] >= 4} >= {"near", "far from", "on", "in", "above", "beyond"}
    assert set(disagreements(batch.replace(facing=-batch.facing))) >= {"facing", "ahead of", "past", "opposite to"}
    behind = disagreements(batch.replace(camera_position=batch.camera_position * [-1, -1, 1]))
    assert set(behind) >= {"left of", "beyond"}  # those in the viewer's frame
    lifted = batch.positions + 0.03 * batch.sizes.max(axis=2, keepdims=True) * np.outer(np.arange(9) == 0, [0, 0, 1])
    assert set(disagreements(batch.replace(positions=lifted))) >= {"on", "up", "across", "part of"}


def test_the_caption_alone_scores_exactly_half():
    batch, leads = survey(), collections.Counter()
    for caption, label in zip(make().captions(batch), batch.label.tolist(), strict=True):
        leads[caption] += 1 if label else -1
    assert len(leads) > 1300
    assert set(leads.values()) == {0}
    for field in ("pair", "tokens", "true_in", "fallback"):
        np.testing.assert_array_equal(batch[field][::2], batch[field][1::2])
    assert batch.pair[:, 1].tolist() == [row // 2 for row in range(len(batch.label))]


def test_order_does_not_tell_the_label():
    firsts = survey().label[::2]
    assert abs(firsts.mean() - 0.5) < 0.04
    assert abs((firsts[1:] == firsts[:-1]).mean() - 0.5) < 0.04


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("task_id", IDS)
def test_each_picture_and_each_caption_is_once_true_and_once_false(task_id, level):
    batch, uneven = draw(make(task_id, difficulty=level), 2), set()
    for start in range(0, len(batch.label), 4):
        four = range(start, start + 4)
        for keys in ([picture_of(batch, row) for row in four], [batch.tokens[row].tobytes() for row in four]):
            if (len(set(keys)), len(set(zip(keys, batch.label[four], strict=True)))) != (2, 4):
                uneven.add(relation_of(batch, start))
    assert not uneven


def test_the_other_couple_stands_the_other_way():
    batch = survey().select(slice(4 * BATCH))
    for row in range(len(batch.label)):
        (twin,) = (
            other
            for other in range(row & ~3, (row | 3) + 1)
            if other != row and picture_of(batch, other) == picture_of(batch, row)
        )
        np.testing.assert_array_equal(batch.positions[row, 3:6], batch.positions[twin, :3])
        assert (batch.relation[twin], batch.true_in[twin]) == (batch.relation[row], batch.true_in[row])
        assert batch.label[twin] != batch.label[row]


def test_either_object_may_be_the_one_that_moves():
    batch = jax.tree.map(lambda *fields: np.concatenate(fields), *map(survey, LEVELS))
    first, second = batch.select(slice(0, None, 2)), batch.select(slice(1, None, 2))
    for field in ("categories", "colors", *SHARED_FIELDS):
        np.testing.assert_array_equal(first[field], second[field])
    # An object that stays may drop to the floor, along the camera's line of sight.
    shifts = np.einsum("nij,noj->noi", first.camera_rotation[:, :2], (first.positions - second.positions)[:, :2])
    turned = np.abs(np.abs(first.rotations) - np.abs(second.rotations))[:, :2].max(axis=(2, 3)) > 1e-4
    turned |= np.abs(first.facing - second.facing).max(axis=2) > 1e-4
    moved = turned | (np.abs(shifts).max(axis=2) > 1e-4)
    is_posed = first.relation != RELATIONS.index("consists of")
    assert not moved.all(axis=1).any()
    assert moved[is_posed].mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.06)
    for relation in np.unique(first.relation[is_posed]):
        assert moved[first.relation == relation].any(axis=0).all(), RELATIONS[relation]


@pytest.mark.parametrize("level", LEVELS)
def test_couples_and_landmarks_stand_clear_of_each_other(level):
    batch, groups = survey(level), [0, 0, 0, 1, 1, 1, 2, 3, 4]
    outlines = plane.rectangles(
        views.level(batch.positions), batch.sizes, views.level(batch.rotations[..., 0])[..., None]
    )
    for own, other in np.argwhere(np.less.outer(groups, groups)):
        rows = (batch.categories[:, [own, other]] >= 0).all(axis=1)
        assert (plane.overlap_depth(outlines[rows, own], outlines[rows, other]) < 0).all()


@pytest.mark.long
def test_running_out_of_retries_keeps_the_nouns_and_the_label_and_drops_the_landmarks(monkeypatch):
    usual = survey()
    monkeypatch.setattr(task_module, "CaptionSampler", lambda catalogue: CaptionSampler(catalogue, retries=0))
    task = make()
    forced = [
        jax.device_get(task.sample_unchecked(start + np.arange(BATCH), None)) for start in range(0, 20 * BATCH, BATCH)
    ]
    forced = jax.tree.map(lambda *fields: np.concatenate(fields), *forced)
    assert forced.fallback.all() and (forced.categories[:, 6:] < 0).all()
    assert 0.3 < forced.valid.mean() < 1
    np.testing.assert_array_equal(forced.categories[:, :6], usual.categories[:, :6])
    np.testing.assert_array_equal(forced.label[forced.valid], usual.label[forced.valid])
    assert not disagreements(forced, rows=np.flatnonzero(forced.valid))
    assert misread(task, forced.select(forced.valid)) == []
    failed = forced.valid.argmin()
    with pytest.raises(svibjax.SvibjaxError, match=f"Example {failed} of vsr/random has no valid scene"):
        task.sample(np.full(BATCH, failed))


@pytest.mark.long
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("task_id", IDS)
def test_a_long_stream_is_all_valid_and_has_few_fallbacks(task_id, level):
    task = make(task_id, seed=1, difficulty=level)
    fallbacks = [task.sample(4 * (start + np.arange(BATCH))).fallback for start in range(0, 14_000, BATCH)]
    assert np.mean(fallbacks) < 0.001


def test_fields_have_their_annotated_shapes():
    check_fields(make(), survey())
