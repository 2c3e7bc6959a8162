"""Labels against the independent checker, and what makes a pair."""

import collections

import jax
import numpy as np
import pytest
from tasks.vsr import checker, plane, views
from tasks.vsr.drawing import BATCH, draw, make, relation_of, scene_of, survey, vocabulary

import svibjax
from svibjax.tasks.vsr import task as task_module
from svibjax.tasks.vsr.sampler import captions as sampler
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS, parse_caption, write_caption
from svibjax.testing import check_fields

pytestmark = pytest.mark.xdist_group("captions")


def disagreements(batch, frame="either", rows=None):
    wrong = collections.Counter()
    for row in range(len(batch.label)) if rows is None else rows:
        scene, relation, label = scene_of(batch, row), relation_of(batch, row), bool(batch.label[row])
        is_right = checker.label(scene, relation, frame) is label
        if label and (batch.true_in[row] or relation in checker.WAYS_OF):
            is_right &= checker.true_in(scene, relation) == vocabulary()["true_in"][batch.true_in[row]]
        wrong[relation] += not is_right
    return +wrong


def test_checker_agrees_on_200_pairs_of_each_relation():
    batch = survey()
    assert sorted(checker.RULES) == list(RELATIONS)
    assert np.bincount(batch.relation[batch.label]).tolist() == [200] * 70
    assert not disagreements(batch)
    assert (np.bincount(batch.true_in[batch.label]) > 150).tolist() == [True] * 4


@pytest.mark.parametrize("frame", ["viewer", "object"])
def test_checker_agrees_in_one_frame_alone(frame):
    batch = draw(make(reference_frame=frame, relations=checker.WAYS_OF), 26)
    assert np.unique(batch.relation[batch.label], return_counts=True)[1].min() >= 200
    assert not disagreements(batch, frame)
    other = {"viewer": "object", "object": "viewer"}[frame]
    assert disagreements(batch, other, range(BATCH)).total() > BATCH / 4
    assert not disagreements(draw(make(reference_frame=frame)), frame)


@pytest.mark.long
@pytest.mark.parametrize("split", ["train", "val", "test"])
@pytest.mark.parametrize("frame", ["either", "viewer", "object"])
def test_checker_agrees_on_each_zero_shot_split(split, frame):
    assert not disagreements(draw(make("vsr/zeroshot", split=split, reference_frame=frame), 200), frame)


def test_checker_notices_planted_faults():
    batch = survey().select(slice(3 * BATCH))
    partners = np.arange(3 * BATCH) ^ 1
    assert disagreements(batch.replace(label=~batch.label)) == dict.fromkeys(RELATIONS, 6)
    # Half way between its two scenes, a pair is on neither side of the margins.
    halfway = disagreements(batch.replace(positions=(batch.positions + batch.positions[partners]) / 2))
    moved = np.any(batch.positions[:, :2, :2] != batch.positions[partners, :2, :2], axis=(1, 2))
    assert all(halfway[RELATIONS[number]] >= 3 for number in np.unique(batch.relation[moved]))
    assert set(disagreements(batch.replace(facing=-batch.facing))) >= {"facing", "ahead of", "past", "opposite to"}
    behind = disagreements(batch.replace(camera_position=batch.camera_position * [-1, -1, 1]))
    assert set(behind) >= {"left of", "in front of", "beyond"}
    lifted = batch.positions + 0.03 * batch.sizes.max(axis=2, keepdims=True) * np.outer([1, 0, 0, 0, 0], [0, 0, 1])
    assert set(disagreements(batch.replace(positions=lifted))) >= {"on", "up", "across", "part of"}


def test_the_caption_alone_scores_exactly_half():
    batch, leads = survey(), collections.Counter()
    for caption, label in zip(make().captions(batch), batch.label.tolist(), strict=True):
        leads[caption] += 1 if label else -1
    assert len(leads) > 8000
    assert set(leads.values()) == {0}
    for field in ("pair", "tokens", "true_in", "fallback"):
        np.testing.assert_array_equal(batch[field][::2], batch[field][1::2])
    assert batch.pair[:, 1].tolist() == [row // 2 for row in range(len(batch.label))]


def test_order_does_not_tell_the_label():
    firsts = survey().label[::2]
    assert abs(firsts.mean() - 0.5) < 0.015
    assert abs((firsts[1:] == firsts[:-1]).mean() - 0.5) < 0.015


def test_tokens_spell_the_published_template():
    batch, names = survey().select(slice(0, 4000, 2)), vocabulary()
    for row, caption in enumerate(make().captions(batch)):
        parts = names["noun"][batch.subject[row]], relation_of(batch, row), names["noun"][batch.object[row]]
        assert caption == write_caption(*parts)
        assert parse_caption(caption) == parts
    assert (np.diff((batch.tokens > 0).astype(int)) <= 0).all()


def test_the_scenes_of_a_pair_differ_in_one_thing():
    first, second = survey().select(slice(0, None, 2)), survey().select(slice(1, None, 2))
    for field in ("categories", "colors", "background", "terrain", "sun", "light", "camera_position", "focal"):
        np.testing.assert_array_equal(first[field], second[field])
    slid = np.abs(first.positions - second.positions).max(axis=2) > 1e-4 * first.sizes.max(axis=2)
    changed = slid | np.any(first.rotations != second.rotations, axis=(2, 3)) | (first.variants != second.variants)
    assert (changed.sum(axis=1) == 1).all()
    assert not changed[:, 2:].any()
    assert 0.4 < changed[first.relation == RELATIONS.index("left of"), 0].mean() < 0.6


def test_distractors_are_other_things_that_stand_clear():
    batch = survey()
    np.testing.assert_array_equal(batch.categories[:, :2], np.c_[batch.subject, batch.object])
    ordered = np.sort(batch.categories, axis=1)
    assert not ((np.diff(ordered, axis=1) == 0) & (ordered[:, 1:] >= 0)).any()
    assert (batch.categories[:, 3:] >= 0).any(axis=1).mean() > 0.97
    spots, forward = views.level(batch.positions), views.level(batch.rotations[..., 0])
    outlines = plane.rectangles(spots, batch.sizes, forward[..., None])
    for slot in (3, 4):
        rows = batch.categories[:, slot] >= 0
        np.testing.assert_allclose(batch.positions[rows, slot, 2], batch.sizes[rows, slot, 2] / 2, rtol=1e-3)
        for other in range(slot):
            both = rows & (batch.categories[:, other] >= 0)
            assert (plane.overlap_depth(outlines[both, slot], outlines[both, other]) < 0).all()


@pytest.mark.long
def test_running_out_of_retries_keeps_the_caption_and_the_label(monkeypatch):
    usual = survey().select(slice(20 * BATCH))
    monkeypatch.setattr(task_module, "CaptionSampler", lambda catalogue: sampler.CaptionSampler(0, catalogue))
    task = make()
    forced = [jax.device_get(task._sample(start + np.arange(BATCH), None)) for start in range(0, 20 * BATCH, BATCH)]
    forced = jax.tree.map(lambda *fields: np.concatenate(fields), *forced)
    assert forced.fallback.all()
    assert usual.fallback.mean() < 0.01
    assert 0.97 < forced.valid.mean() < 1
    np.testing.assert_array_equal(forced.tokens, usual.tokens)
    np.testing.assert_array_equal(forced.label[forced.valid], usual.label[forced.valid])
    assert not disagreements(forced, rows=np.flatnonzero(forced.valid))
    failed = forced.valid.argmin()
    with pytest.raises(svibjax.SvibjaxError, match=f"Example {failed} of vsr/random has no valid scene"):
        task.sample(np.full(BATCH, failed))


@pytest.mark.long
@pytest.mark.parametrize("task_id", ["vsr/random", "vsr/zeroshot"])
def test_a_long_stream_is_all_valid(task_id):
    task = make(task_id, seed=1)
    for start in range(0, 210_000, BATCH):
        assert task.sample(2 * (start + np.arange(BATCH))).valid.all()


def test_fields_have_their_annotated_shapes():
    check_fields(make(), survey())
