import dataclasses
import json

import jax
import numpy as np
import pytest
from PIL import Image
from skimage.metrics import structural_similarity
from sklearn.metrics import adjusted_rand_score

import svibjax
from svibjax import metrics
from svibjax.evaluation.metrics.similarity import ssim
from svibjax.tasks.dynamics.evaluation.models import Access
from svibjax.tasks.dynamics.evaluation.planning import Cem
from svibjax.tasks.task import remake

pytestmark = pytest.mark.xdist_group("dynamics")
SMALL = {"count": 20, "batch_size": 16}
STATES = {"pixels": False, "oracle": True}


def truth_of(task):
    return lambda past, actions: task.rollout(task.state_at(past, -1), actions)


def means(curve):
    return np.array([each.mean for each in curve])


def test_ssim_is_scikit_images():
    random = np.random.default_rng(0)
    first = random.random((3, 9, 20, 3), np.float32)
    second = np.clip(first + random.normal(0, [[[[0.01]]], [[[0.2]]], [[[1]]]], first.shape), 0, 1).astype(np.float32)
    wanted = [structural_similarity(a, b, data_range=1, channel_axis=2) for a, b in zip(first, second, strict=True)]
    np.testing.assert_allclose(ssim(first, second), wanted, atol=1e-4)


def test_position_errors_are_those_of_plain_numpy(task, tmp_path):
    def shifted(past, actions):
        assert past.positions.shape[1] == 4 and not {"properties", "frames"} & past.keys()
        return np.asarray(truth_of(task)(past, actions).positions)[:, 1:] + np.array([0.03, 0.04])

    report = metrics.score_dynamics(shifted, task, plot=tmp_path / "plot.png", **SMALL | STATES)
    for split, scores in (("test_id", report.in_distribution), ("test", report.out_of_distribution)):
        parts = [remake(task, split=split).sample(start + np.arange(16)) for start in (0, 16)]
        places, contacts = (np.concatenate([each[name] for each in parts])[:20] for name in ("positions", "contacts"))
        moved = np.linalg.norm(places[:, 4:] - places[:, 3:4], axis=-1)
        np.testing.assert_allclose(means(scores.model["position_error"]), 0.05, atol=1e-4)
        np.testing.assert_allclose(means(scores.last_frame["position_error"]), moved.mean(axis=(0, 2)), atol=1e-6)
        is_touched = contacts[..., :4].any(axis=-1)
        late = is_touched.any(axis=1) & (is_touched.argmax(axis=1) >= 3)
        wanted = np.mean([row[-1, own].mean() for row, own in zip(moved, late, strict=True) if own.any()])
        assert scores.last_frame["untouched_position_error"][-1].mean == pytest.approx(wanted)
        assert (
            scores.simulator["position_error"][-1].mean
            < 1e-4
            < 0.02
            < scores.mean_properties["position_error"][-1].mean
        )
    assert report.gap["position_error"].mean == pytest.approx(0, abs=1e-3)
    header, table = metrics.format_dynamics(report).split("\n", 1)
    assert "0.0500 ± 0.0000" in table
    assert header.startswith(
        "shifted (oracle: given true state) on dynamics/dsprites/M-NA, version 2, split test_id and test, 32 × 32 px"
    )
    assert Image.open(tmp_path / "plot.png").width > 500


@pytest.mark.parametrize("kind", ["positions", "frames", "masks"])
def test_a_perfect_model_gets_the_ceiling_from_pixels_and_in_any_order_of_objects(task, kind):
    true = jax.device_get(remake(task, split="test").batch(np.arange(16)))

    def perfect(past, actions):
        assert set(past) == {"frames", "actions"}
        np.testing.assert_array_equal(past.frames, true.frames[:, :4])
        masks = np.array([7, 3, 9, 0, 1])[true.frames_mask]
        return {
            kind: {"positions": true.positions[:, :, [2, 0, 1]], "frames": true.frames, "masks": masks}[kind][:, 4:]
        }

    scores = metrics.score_dynamics(perfect, task, count=16, split="test")
    assert scores.model == scores.simulator != scores.mean_properties
    metric, best = {"positions": ("position_error", 0), "frames": ("mse", 0), "masks": ("mbo", 1)}[kind]
    assert (means(scores.model[metric]) == best).all()
    assert scores.beats_floors[metric] and not scores.provenance.oracle


def test_masks_are_scored_frame_by_frame(task):
    true = np.asarray(remake(task, split="test").batch(np.arange(16)).frames_mask)
    scores = metrics.score_dynamics(lambda *_: {"masks": true[:, 3:-1]}, task, count=16, split="test")
    assert list(scores.model) == ["fg_ari", "mbo"]
    for step in (0, 15):
        pairs = list(zip(true[:, 4 + step], true[:, 3 + step], strict=True))
        wanted = np.mean([adjusted_rand_score(now[now > 0], late[now > 0]) for now, late in pairs])
        assert scores.model["fg_ari"][step].mean == pytest.approx(wanted)
    assert scores.model["mbo"][0] == scores.last_frame["mbo"][0]
    assert scores.model["mbo"][-1].mean > scores.last_frame["mbo"][-1].mean


def test_the_gap_is_flagged_unless_the_model_beats_both_floors(task):
    def ignorant(past, actions):  # it beats the last frame, and only equals the other floor
        return task.rollout_at_means(jax.device_get(task.state_at(past, -1)), actions, task.laws).positions[:, 1:]

    def nearly_right(*given):
        return truth_of(task)(*given).positions[:, 1:] + 0.001

    for model, beats in ((ignorant, False), (nearly_right, True)):
        report = metrics.score_dynamics(model, task, **SMALL | STATES)
        text = metrics.format_dynamics(report)
        assert report.in_distribution.beats_floors["position_error"] is beats
        assert ("Position error *" in text) == ("does not beat both floors" in text) == (not beats)


@pytest.mark.parametrize(
    ("score", "options"),
    [
        (metrics.score_planning, {"candidates": 65536, "horizon": 1000, "batch_size": 64}),
        (metrics.score_planning, {"candidates": 4096, "context": 1024, **STATES}),
        (metrics.score_planning, {"candidates": 16384, "horizon": 1, "context": 60}),
        (metrics.score_dynamics, {"count": 65536, "batch_size": 65536, "context": 16, "horizon": 1}),
    ],
)
def test_a_batch_that_would_not_fit_in_memory_is_refused(task, score, options):
    with pytest.raises(svibjax.SvibjaxError, match=r"the limit is .* lower batch_size"):
        score(print, task, **options)


def test_an_oracle_is_held_to_the_order_of_the_slots(task):
    def shuffled(*given):
        return truth_of(task)(*given).positions[:, 1:, [2, 0, 1]]

    scores = metrics.score_dynamics(shuffled, task, split="test", **SMALL | STATES)
    assert means(scores.model["position_error"]).min() > 0.2


def test_rows_for_absent_objects_may_lie_anywhere():
    rows = np.array([[[[np.nan, np.nan], [0.8, 0.8], [0.2, 0.2]]]], np.float32)
    near, present = np.array([[[0.25, 0.2], [0.7, 0.8], [0, 0]]]), np.array([[True, True, False]])
    found = Access("model", pixels=True, oracle=False).in_slots(rows, near, present)
    np.testing.assert_allclose(found[0, 0], [[0.2, 0.2], [0.8, 0.8], [0, 0]])


@pytest.mark.parametrize(("made", "asked", "scored"), [("val", None, "val"), ("test", "train", "train")])
def test_the_split_that_is_asked_for_is_scored_and_named(task, made, asked, scored, tmp_path):
    def still(past, actions):
        np.testing.assert_array_equal(past.positions[:, 0], remake(task, split=scored).reset(np.arange(16)).positions)
        return past.positions[:, -1:].repeat(16, axis=1)

    options = {"count": 16, "split": asked, "name": "mine", "plot": tmp_path / "plot.png"}
    scores = metrics.score_dynamics(still, remake(task, split=made), **options | STATES)
    assert (scores.provenance.split, scores.provenance.model) == (scored, "mine")
    assert f"split {scored}," in metrics.format_dynamics(scores) and options["plot"].exists()


@pytest.mark.parametrize("options", [{}, {"pixels": False}])
def test_true_states_need_the_option_oracle(task, options):
    with pytest.raises(svibjax.SvibjaxError, match="pass oracle=True"):
        metrics.score_dynamics(lambda past, _: past.positions, task, count=16, **options)


def test_a_model_that_holds_its_last_frame_scores_as_that_floor(task):
    report = metrics.score_dynamics(lambda past, _: past.frames[:, -1:].repeat(16, axis=1), task, count=16)
    scores = report.in_distribution
    assert scores.model == scores.last_frame and not any(scores.beats_floors.values())
    assert list(scores.model) == ["position_error", "untouched_position_error", "lost_objects", "mse", "psnr", "ssim"]
    frames = np.asarray(remake(task, split="test_id").batch(np.arange(16)).frames) / 255
    assert scores.model["psnr"][-1].mean == pytest.approx(-10 * np.log10(np.mean((frames[:, -1] - frames[:, 3]) ** 2)))
    assert scores.simulator["ssim"][-1].mean > 0.9999 > 0.9 > scores.model["ssim"][-1].mean
    json.dumps(dataclasses.asdict(report), allow_nan=False)


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        (np.zeros((16, 17, 3, 2)), {}, r"shape \[16, 16, 3, 2\]"),
        (np.full((16, 16, 3, 2), np.nan), {}, "NaN"),
        (np.full((16, 16, 32, 32, 3), 255.0), {}, "range 0 to 1"),
        ({"places": 0}, {}, "use the names positions, frames, masks, latents, slots"),
        ({"masks": np.zeros((16, 16, 32, 32))}, {}, "return integers"),
        ({"latents": np.zeros((16, 17, 8))}, {}, r"shape \[16, 16, ...\]"),
        ({"latents": np.full((16, 16, 8), np.inf)}, {}, "NaN or infinite"),
        ({"latents": np.zeros((16, 16, 65, 64), bool)}, {}, "pool or project"),
        ({"slots": np.zeros((16, 16, 2, 8))}, {}, "K of 3 or more"),
        (None, {}, "return floats"),
        (None, {"horizon": 17}, "lower horizon to 16"),
    ],
)
def test_a_wrong_answer_is_refused(task, answer, options, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        metrics.score_dynamics(lambda *_: answer, task, **SMALL | STATES | options)


@pytest.mark.parametrize("score", [metrics.score_dynamics, metrics.score_planning])
def test_other_tasks_and_other_files_are_refused(score, task, tmp_path):
    with pytest.raises(svibjax.SvibjaxError, match="no interactive task"):
        score(print, svibjax.make("svib/dsprites/S-A"))
    (tmp_path / "mine.png").write_text("mine")
    with pytest.raises(svibjax.SvibjaxError, match="left alone"):
        score(print, task, plot=tmp_path / "mine.png")


def test_cem_finds_the_least_of_a_bowl():
    lowest, draws = np.array([0.5, -0.25]), [np.random.default_rng(0)]
    plan = Cem(6, 128, 8).improve(lambda tried: ((tried - lowest) ** 2).sum(axis=(2, 3)), np.zeros((1, 6, 2)), draws)
    np.testing.assert_allclose(plan, np.broadcast_to(lowest, (1, 6, 2)), atol=0.1)


@pytest.mark.long
def test_planning_in_the_truth_reaches_goals_and_a_blind_cost_does_not(task, tmp_path):
    true = truth_of(task)
    report = metrics.score_planning(
        lambda *given: true(*given).positions[:, 1:], task, count=8, plot=tmp_path / "plot.png", **STATES
    )
    for scores in (report.in_distribution, report.out_of_distribution):
        assert scores.model.rate == scores.simulator.rate >= 0.75 > 0.25 >= scores.random.rate
    assert "Goals reached in 64 steps" in metrics.format_planning(report) and (tmp_path / "plot.png").exists()

    class Idle:
        def cost(self, past, goal, actions):
            assert set(past) == {"frames", "actions"} and set(goal) == {"image"}
            assert past.frames.shape == (4, 4, 32, 32, 3) and goal.image.shape == (4, 32, 32, 3)
            return np.abs(actions).sum(axis=(2, 3))

    def frozen(past, actions):
        return past.frames[:, -1:].repeat(actions.shape[1], axis=1)

    for model in (Idle(), frozen):
        idle = metrics.score_planning(model, task, count=4, steps=4).in_distribution.model
        assert idle.rate == 0 and 0.15 < idle.distance.mean < 0.3


@pytest.mark.long
@pytest.mark.parametrize(
    ("world", "kind", "count", "options"),
    [
        ("dsprites", "positions", 16, {}),
        ("dsprites", "latents", 8, {}),
        ("dsprites", "frames", 16, {}),
        ("clevr", "frames", 4, {}),
        ("dsprites", "positions", 8, {"goal": "places"}),
        ("dsprites", "positions", 8, {"goal": "pose"}),
    ],
)
def test_a_perfect_model_plans_as_well_as_the_simulator(world, kind, count, options, monkeypatch):
    """The model is no oracle to the scorer. It learns the true past behind the scorer's back."""
    task, pasts, shown = svibjax.make(f"dynamics/{world}/M-NA", image_size=32, **options), [], Access.shown
    monkeypatch.setattr(Access, "shown", lambda self, task, past: pasts.append(past) or shown(self, task, past))

    def perfect(_, actions):
        future = truth_of(task)(pasts[-1].select(np.arange(len(actions)) % len(pasts[-1].valid)), actions)
        if kind == "frames":
            return task.render(future).frames[:, 1:]
        return {kind: future.positions[:, 1:, [2, 0, 1]], "angles": future.angles[:, 1:, [2, 0, 1]]}

    scores = metrics.score_planning(perfect, task, count=count, batch_size=1, split="test")
    assert scores.model.rate >= 0.9 * scores.simulator.rate > (0.3 if options else 0.75)


BRIEF = {"count": 16, "batch_size": 16, "steps": 1, "horizon": 16, "candidates": 2, "iterations": 1}


@pytest.mark.slow
def test_a_cost_is_shown_a_reachable_goal_and_held_out_goals_are_reported_apart(task):
    task, goals = remake(task, goal="places"), []

    class Spy:
        def cost(self, past, goal, actions):
            goals.append(goal)
            return np.zeros(actions.shape[:2])

    assert "held-out goals" in metrics.format_planning(metrics.score_planning(Spy(), task, **BRIEF))
    for split, goal in zip(("test_id", "test"), goals, strict=True):
        own = remake(task, split=split)
        first = own.reset(np.arange(16))
        assert set(goal) == {"image"} and (np.asarray(own.is_held_out(own.goal(first))) == (split == "test")).all()
        np.testing.assert_array_equal(goal.image, own.observe(own.solved(first)).image)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("goal", "answer", "message"),
    [
        ("pose", {"positions": np.zeros((32, 16, 3, 2))}, "has no angles"),
        ("place", {"masks": np.zeros((32, 16, 32, 32), np.uint8)}, "masks alone"),
    ],
)
def test_a_result_that_cannot_tell_the_goal_is_refused(task, goal, answer, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        metrics.score_planning(lambda *_: answer, remake(task, goal=goal), **BRIEF | STATES)
