"""The scorers of masks, tracks and predictions: a perfect model gets the ceiling, and a trivial one does not."""

import dataclasses
import functools
import itertools
import json

import jax
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import svibjax
from svibjax import SvibjaxError, metrics

pytestmark = pytest.mark.xdist_group("movi")
TASK = svibjax.make("movi/a", image_size=32, split="test")


@functools.cache
def truth(*outputs):
    return jax.device_get(TASK.batch(np.arange(8), outputs=outputs))


def means(scores):
    return {name: estimate.mean for name, estimate in scores.items()}


@pytest.mark.parametrize(
    "convert",
    [
        lambda masks: (masks.astype(int) * 7 + 3) % 11,
        lambda masks: {"masks": jax.nn.one_hot(masks, 11, axis=2)},
        lambda masks: masks[:, :, None] == np.arange(11)[:, None, None],
    ],
)
def test_true_masks_score_one_in_any_form_and_numbering(convert):
    def segment(clips):
        assert list(clips) == ["frames"]
        np.testing.assert_array_equal(clips.frames[:6], truth().frames[:6])
        return convert(truth().frames_mask)

    scores = metrics.score_segmentation(segment, svibjax.make("movi/a", image_size=32), count=6)
    assert (scores.count, means(scores.model)) == (6, {"fg_ari": 1, "mbo": 1})
    assert str(scores.provenance) == f"segment on movi/a, version {TASK.version}, split test, 32 × 32 px"
    assert json.dumps(dataclasses.asdict(scores)) and "best grid" in metrics.format_video(scores)


def test_masks_must_keep_their_slots_and_trivial_ones_score_low():
    masks = truth().frames_mask

    def score(labels):
        return means(metrics.score_segmentation(lambda clips: labels, TASK, count=8).model)

    assert score(np.zeros_like(masks))["fg_ari"] == 0 and score(np.zeros_like(masks))["mbo"] < 0.05
    assert max(score((masks + np.arange(24)[:, None, None]) % 11).values()) < 0.2  # right in each frame alone
    assert score((masks > 0).astype(int))["fg_ari"] == 0


def test_the_grid_floor_is_the_best_grid_by_scikit_learn():
    def ari(rows, columns):
        grid = (np.arange(32) * rows // 32)[:, None] * columns + np.arange(32) * columns // 32
        clips = truth().frames_mask
        return np.mean([adjusted_rand_score(clip[clip > 0], grid[np.nonzero(clip)[1:]]) for clip in clips])

    floors = metrics.score_segmentation(lambda clips: truth().frames_mask, TASK, count=8).floors
    best = max(itertools.starmap(ari, itertools.product((1, 2, 3, 4, 6, 8), repeat=2)))
    assert floors["best_grid"]["fg_ari"].mean == pytest.approx(best)


def test_only_an_oracle_reads_the_true_state():
    def render(clips):
        return TASK.render(clips).frames_mask if clips.positions.size else None

    with pytest.raises(SvibjaxError, match="reads positions, and is shown only frames; oracle=True"):
        metrics.score_segmentation(render, TASK, count=8)
    scores = metrics.score_segmentation(render, TASK, count=8, oracle=True)
    assert scores.model["mbo"].mean == 1 and "oracle" in str(scores.provenance)


@pytest.mark.parametrize("mode", ["strided", "first"])
def test_true_tracks_score_one_and_standing_still_fails_on_moving_points(mode):
    clips = truth("tracks")

    def track(shown):
        assert list(shown) == ["frames", "query_points"]
        at = (*np.indices((8, 256)), shown.query_points[..., 0].astype(int))
        np.testing.assert_allclose(shown.query_points[..., :0:-1], clips.target_points[at], atol=1e-3)
        assert not clips.occluded[at].any()
        is_before = np.arange(24) < at[2][..., None]
        if mode == "strided":
            assert (is_before & ~clips.occluded).any()
            return {"target_points": clips.target_points, "occluded": 0.1 + 0.8 * clips.occluded}
        assert clips.occluded[is_before].all()
        return clips.target_points, clips.occluded & ~is_before

    scores = metrics.score_tracking(track, TASK, count=8, query_mode=mode)
    assert list(means(scores.model).values()) == [1] * 4 and mode in str(scores.provenance)
    assert scores.floors["standing_still"]["moving_jaccard"].mean < 0.1


def test_a_tracker_gains_nothing_by_calling_every_point_hidden():
    hidden = metrics.score_tracking(lambda _: (truth("tracks").target_points, np.ones((8, 256, 24))), TASK, count=8)
    assert hidden.model["average_jaccard"].mean == 0 and hidden.model["occlusion_accuracy"].mean < 0.4


def future():
    clips = truth("boxes_3d", "camera_matrices")
    seen = np.einsum("btij,btoj->btoi", clips.camera_from_world[:, :, :3, :3], clips.positions)
    seen += clips.camera_from_world[:, :, None, :3, 3]
    places = np.where(clips.object_present[:, None, :, None], 16 + 35 * seen[..., :2] / seen[..., 2:], np.nan)
    outputs = {"frames": clips.frames, "masks": clips.frames_mask, "image_positions": places[:, :, ::-1]}
    return {name: field[:, 6:] for name, field in (outputs | {"positions": clips.positions}).items()}


def test_the_true_future_gets_the_ceiling_in_every_metric(tmp_path):
    def predict(past, horizon):
        assert horizon == 18 and not {"masses", "end_positions"} & past.keys()
        assert all(24 not in field.shape for field in past.values())
        return future()

    scores = metrics.score_prediction(predict, TASK, count=8, oracle=True, plot=tmp_path / "plot.png")
    best = {"position_error": 0, "image_position_error": 0, "fg_ari": 1, "mbo": 1, "mse": 0, "ssim": 1}
    assert scores.model.keys() == {*best, "psnr"}
    for name, value in best.items():
        assert [step.mean for step in scores.model[name]] == pytest.approx([value] * 18, abs=1e-5), name
        assert all(abs(floor[name][-1].mean - value) > 1e-3 for floor in scores.floors.values()), name
    still, flown = (scores.floors[name]["position_error"][0].mean for name in ("last_frame", "ballistic"))
    assert flown < still / 3
    assert "step 18" in metrics.format_video(scores) and (tmp_path / "plot.png").exists()


def test_a_model_of_pixels_gets_only_the_context_and_may_return_floats():
    def predict(past, horizon):
        assert list(past) == ["frames"]
        np.testing.assert_allclose(past.frames, truth().frames[:, :6], atol=1)
        return future()["frames"] / np.float32(255)

    assert metrics.score_prediction(predict, TASK, count=8).model["mse"][-1].mean == 0


def test_giving_up_on_positions_is_worse_than_any_floor():
    scores = metrics.score_prediction(lambda *_: {"image_positions": np.full((8, 18, 10, 2), np.nan)}, TASK, count=8)
    assert (
        scores.model["image_position_error"][-1].mean
        == 1
        > scores.floors["last_frame"]["image_position_error"][-1].mean
    )


@pytest.mark.parametrize(
    ("score", "returned", "options", "message"),
    [
        (metrics.score_segmentation, np.zeros((8, 32, 32), int), {}, r"shape \[8, 24, 32, 32\]"),
        (metrics.score_segmentation, np.full((8, 24, 2, 32, 32), np.nan), {}, "NaN"),
        (metrics.score_segmentation, None, {"count": 0}, "count is 0"),
        (metrics.score_tracking, np.zeros((8, 256, 24, 2)), {}, "target_points and occluded"),
        (metrics.score_tracking, None, {"query_mode": "last"}, "query_mode"),
        (metrics.score_prediction, {"positions": np.zeros((8, 18, 10, 3))}, {}, "oracle=True"),
        (metrics.score_prediction, {"positions": np.full((8, 18, 10, 3), np.nan)}, {"oracle": True}, "NaN"),
        (metrics.score_prediction, {"depth": 0}, {}, "image_positions"),
        (metrics.score_prediction, None, {"horizon": 19}, "horizon"),
    ],
)
def test_a_wrong_result_or_argument_is_refused(score, returned, options, message):
    with pytest.raises(SvibjaxError, match=message):
        score(lambda *_: returned, TASK, **{"count": 8} | options)
    with pytest.raises(SvibjaxError, match="movi/a"):
        score(lambda *_: returned, svibjax.make("svib/dsprites/S-A"))
