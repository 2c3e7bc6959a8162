"""The levels of difficulty: their scenes, their references to objects and their margins."""

import numpy as np
import pytest
from tasks.vsr import plane, views
from tasks.vsr.drawing import LEVELS, draw, make, misread, relation_of, scene_of, survey, vocabulary

from svibjax.objects.catalogue import FURNITURE

pytestmark = pytest.mark.xdist_group("captions")
each_level = pytest.mark.parametrize("level", LEVELS)


def outlines_of(positions, sizes, fronts):
    return plane.rectangles(views.level(positions), sizes, fronts[..., None])


def in_picture(batch):
    seen = np.einsum("nij,noj->noi", batch.camera_rotation, batch.positions - batch.camera_position[:, None])
    return seen[..., :2] / seen[..., 2:]


@each_level
def test_the_words_pick_out_the_named_objects(level):
    assert misread(make(), survey(level)) == []
    for task_id in ("vsr/zeroshot", "vsr/plain"):
        task = make(task_id, split="test", difficulty=level)
        assert misread(task, draw(task, 2)) == []


def test_the_reader_notices_when_the_couples_change_places():
    batch = survey("hard").select(slice(280))
    batch = batch.select(batch.cue != vocabulary()["cue"].index("color"))
    exchanged = batch.replace(positions=batch.positions[:, [3, 4, 5, 0, 1, 2, 6, 7, 8]])
    assert len(misread(make(), exchanged)) == len(batch.label)


def test_harder_levels_have_longer_references_more_objects_and_narrower_margins():
    easy, medium, hard = batches = [survey(level) for level in LEVELS]
    cues = [np.array(vocabulary()["cue"])[batch.cue] for batch in batches]
    assert set(cues[0]) == {"noun", "color", "picture"} and np.mean(cues[0] == "noun") > 0.4
    assert np.isin(cues[1], ["color", "side", "distance"]).mean() > 0.95
    assert np.isin(cues[2], ["side", "distance", "chain"]).mean() > 0.95 and np.mean(cues[2] == "chain") > 0.35
    counts = [(batch.categories >= 0).sum(axis=1) + (batch.furniture >= 0).sum(axis=1) for batch in batches]
    assert counts[0].mean() + 2 < counts[1].mean() < counts[2].mean() - 2
    assert np.mean(counts[2] >= 10) > 0.95
    assert np.median(easy.image_margin) > np.median(medium.image_margin) > np.median(hard.image_margin)
    assert make().options["difficulty"] == "medium"
    assert len({make(difficulty=level).fingerprint for level in LEVELS}) == 3


def test_on_the_hard_level_distances_in_the_picture_do_not_tell_which_subject_is_nearer_to_a_mark():
    batch = survey("hard")
    batch = batch.select(batch.categories[:, 6] >= 0)
    points = in_picture(batch)
    real, seen = (np.linalg.norm(each[:, [0, 3]] - each[:, [6]], axis=2) for each in (batch.positions, points))
    assert np.mean(real.argmin(axis=1) == seen.argmin(axis=1)) == pytest.approx(0.5, abs=0.12)
    assert np.median(real.max(axis=1) / real.min(axis=1)) < 1.45


@pytest.mark.parametrize(("level", "accuracy"), [("easy", pytest.approx(1, abs=0.15)), ("hard", 0.5)])
def test_height_in_the_picture_tells_depth_only_on_the_easy_level(level, accuracy):
    batch = draw(make(relations="behind", reference_frame="viewer", difficulty=level), 2)
    assert np.mean(np.less(*in_picture(batch)[:, :2, 1].T) == batch.label) == accuracy


def test_on_harder_levels_the_object_of_a_direction_has_a_viewpoint_of_its_own():
    batch = draw(make(relations="left of", reference_frame="viewer", difficulty="hard"), 2)
    own = [views.View(scene_of(batch, row), "object").way("left") for row in range(len(batch.label))]
    assert batch.facing[:, 1].any(axis=1).all()
    assert np.mean([other is (not label) for other, label in zip(own, batch.label, strict=True)]) > 0.15


@each_level
def test_objects_have_their_real_sizes_and_nothing_hovers(level):
    batch, nouns = survey(level), vocabulary()["noun"]
    metres = {"mug": (0.08, 0.2), "microwave": (0.4, 0.7), "chair": (0.7, 1.3), "person": (1.1, 2.1), "horse": (1.7, 3)}
    for noun, (least, most) in metres.items():
        lengths = batch.sizes[batch.categories == nouns.index(noun)].max(axis=1)
        assert least < lengths.min() <= lengths.max() < most, noun
    outlines = outlines_of(batch.positions, batch.sizes, views.level(batch.rotations[..., 0]))
    bottoms, tops = (batch.positions[..., 2] + side * batch.sizes[..., 2] / 2 for side in (-1, 1))
    raised = np.argwhere((bottoms > 1e-3) & (batch.categories >= 0) & (batch.categories != nouns.index("rod")))
    assert len(raised) > 500
    for row, slot in raised:
        bearers = (batch.categories[row] >= 0) & (bottoms[row] < 1e-3) & (tops[row] > bottoms[row, slot] - 1e-3)
        assert plane.gap(outlines[row, bearers], outlines[row, [slot] * bearers.sum()]).min() < 1e-3


@each_level
def test_furniture_is_the_same_in_a_four_stands_clear_and_has_no_named_noun(level):
    batch, nouns = survey(level), np.array([*vocabulary()["noun"], "-"])
    for name in ("place", "place_bounds", "wall_color", "furniture", "furniture_positions", "furniture_colors"):
        np.testing.assert_array_equal(batch[name], batch[name][::4].repeat(4, axis=0))
    kinds = np.array([*(each.noun for each in FURNITURE.categories for _ in each.variants), ""])[batch.furniture]
    assert not (kinds[:, :, None] == nouns[batch.categories][:, None]).any()
    own = outlines_of(batch.positions, batch.sizes, views.level(batch.rotations[..., 0]))
    others = outlines_of(batch.furniture_positions, batch.furniture_sizes, np.exp(1j * batch.furniture_yaws))
    is_level = (batch.furniture >= 0) & (batch.furniture_positions[..., 2] + batch.furniture_sizes[..., 2] / 2 > 1e-3)
    rows, slots, pieces = np.nonzero((batch.categories >= 0)[:, :, None] & is_level[:, None])
    assert len(rows) > 10_000
    assert plane.overlap_depth(own[rows, slots], others[rows, pieces]).max() < 1e-3


def test_margins_against_closed_forms():
    batch = draw(make(relations=["near", "left of"], reference_frame="viewer", difficulty="easy"), 2)
    rows = np.flatnonzero(batch.cue == vocabulary()["cue"].index("noun"))
    assert len(rows) > 100
    for row in rows:
        view, label = views.View(scene_of(batch, row), "viewer"), batch.label[row]
        if relation_of(batch, row) == "near":
            expected = abs(view.g - (1.5 if label else 0.5) * view.mean)
        else:
            off = plane.degrees_between(view.d, -1j * (views.level(batch.camera_position[row]) - view.o.spot))
            expected = abs(view.d) * np.radians(abs(off - (105 if label else 30)))
        assert batch.margin[row] == pytest.approx(expected, rel=1e-3)
    depths = ((batch.positions[:, 0] - batch.camera_position) * batch.camera_rotation[:, 2]).sum(axis=1)
    np.testing.assert_allclose(batch.image_margin, batch.margin * batch.focal / depths, rtol=1e-4)


def test_a_margin_is_no_wider_than_that_of_the_reference():
    batch = survey("hard")
    batch = batch.select(batch.categories[:, 6] >= 0)
    distances = np.linalg.norm(batch.positions[:, [0, 3]] - batch.positions[:, [6]], axis=2)
    slack = abs(distances[:, 0] - distances[:, 1]) - batch.margin
    assert batch.margin.min() > 0
    assert slack.min() > -1e-4 and np.mean(slack < 1e-4) > 0.1
