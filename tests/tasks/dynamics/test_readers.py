"""Positions that are read from predicted frames, latents and slots."""

import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import svibjax
from svibjax import metrics
from svibjax.tasks.dynamics.evaluation.colors import palette_for
from svibjax.tasks.dynamics.evaluation.tracking import tracker_at
from svibjax.tasks.task import remake

pytestmark = pytest.mark.xdist_group("dynamics")
PIXEL = 1 / 64


def means(curve):
    return np.array([each.mean for each in curve])


class Scene:
    """Sixteen episodes at 64 px, with the tracker of the frames after their fourth."""

    def __init__(self, world, **options):
        self.task = svibjax.make(world, **{"image_size": 64, "steps": 19, "split": "test"} | options)
        self.episodes = jax.device_get(self.task.sample(np.arange(16)))
        now = jax.device_get(self.task.state_at(self.episodes, 3))
        self.read = tracker_at(self.task, palette_for(self.task, 30), now).read

    def drawn(self, **changes):
        drawn = jax.device_get(self.task.render(self.episodes.replace(**changes)))
        return drawn.frames[:, 4:] / np.float32(255), drawn.frames_mask[:, 4:, ..., None]

    def errors(self, reading):
        return np.linalg.norm(reading.positions - self.episodes.positions[:, 4:], axis=-1)


@pytest.fixture(scope="module", params=["dsprites", pytest.param("clevr", marks=pytest.mark.slow)])
def scene(request):
    return Scene(f"dynamics/{request.param}/M-NA")


def test_true_frames_are_read_within_a_pixel_even_if_a_little_blurred(scene):
    colors, frames = np.sort(scene.episodes.factors[..., 0], axis=1), scene.drawn()[0]
    assert (np.diff(colors) == 0).any(axis=1).sum() >= 4  # episodes in which two objects have one colour
    for clips, share in ((frames, 0.99), (gaussian_filter(frames, (0, 0, 0.6, 0.6, 0)), 0.97)):
        reading = scene.read(clips)
        assert np.mean((scene.errors(reading) < PIXEL) & ~reading.is_lost) >= share


@pytest.mark.parametrize("fault", ["missing", "faded", "doubled"])
def test_an_object_that_is_spoiled_is_lost_and_the_others_are_not(scene, fault):
    frames, masks = scene.drawn()
    without = scene.drawn(object_present=scene.episodes.object_present & [False, True, True])[0]
    mirrored, its_masks = scene.drawn(positions=1 - scene.episodes.positions)
    is_copy = (its_masks == 1) & (masks == 0)
    clips = {"missing": without, "faded": 0.2 * frames + 0.8 * without, "doubled": np.where(is_copy, mirrored, frames)}
    is_lost = scene.read(clips[fault]).is_lost
    if fault == "doubled":  # only where the copy has room
        is_lost = is_lost[is_copy.sum(axis=(2, 3, 4)) > 0.9 * (masks == 1).sum(axis=(2, 3, 4))]
    assert is_lost[..., 0].mean() > 0.85 and is_lost.any(axis=-1).mean() > 0.95 and is_lost[..., 1:].mean() < 0.1


def test_an_object_is_found_again_after_it_was_missing(scene):
    frames = scene.drawn()[0]
    frames[:, :12] = scene.drawn(object_present=scene.episodes.object_present & [False, True, True])[0][:, :12]
    reading = scene.read(frames)
    assert np.mean((scene.errors(reading) < PIXEL)[:, -1] & ~reading.is_lost[:, -1]) > 0.9


@pytest.mark.parametrize("scene", ["dsprites"], indirect=True)
def test_angles_are_read_up_to_symmetry(scene):
    shapes = np.array(scene.task.vocabulary["shape"])[scene.episodes.factors[:, None, :, 1]]
    tips = np.where(shapes == "triangle", 3, 4)
    turns = scene.read(scene.drawn()[0], has_angles=True).angles - scene.episodes.angles[:, 4:]
    errors = np.degrees(np.abs(np.angle(np.exp(1j * tips * turns))) / tips)
    assert np.quantile(errors[np.broadcast_to(shapes != "circle", errors.shape)], 0.95) < 7


@pytest.mark.long
@pytest.mark.parametrize(
    ("world", "options"),
    [
        ("dsprites", {"occluders": 2}),
        ("dsprites", {"objects": [1, 5], "image_size": (64, 96)}),
        ("clevr", {"occluders": 2}),
        ("clevr", {"camera": "varied", "look": "natural"}),
    ],
)
def test_true_frames_lose_no_objects_under_other_options(world, options):
    scene = Scene(f"dynamics/{world}/M-NA", **options)
    reading = scene.read(scene.drawn()[0])
    assert reading.is_lost.mean() < 0.01 and scene.errors(reading).mean() < PIXEL


def test_a_lost_object_counts_as_a_table_width(task):
    scores = metrics.score_dynamics(lambda *_: np.zeros((16, 16, 32, 32, 3), np.uint8), task, count=16, split="test")
    assert (means(scores.model["position_error"]) == 1).all() and (means(scores.model["lost_objects"]) == 1).all()
    assert scores.simulator["position_error"][7].mean < PIXEL < scores.mean_properties["position_error"][7].mean


def encoder(task, kind):
    """A perfect model that hides the true positions in a linear code, with the objects in a new order each time."""
    random = np.random.default_rng(0)
    mixing = random.normal(size=(2 * task.slots + 4 if kind == "latents" else 6, 24))

    def predict(past, actions):
        future = jax.device_get(task.rollout(task.state_at(past, -1), actions))
        rows = future.positions[:, 1:]
        if kind == "slots":  # two more slots: one for the pusher, and one that stays the same
            rows = np.concatenate([rows, future.pusher_positions[:, 1:, None], 0 * rows[:, :, :1]], axis=2)
        order = random.random((len(rows), 1, rows.shape[2], 1)).argsort(axis=2)
        rows = np.take_along_axis(rows, order, axis=2)
        rows = rows.reshape(*rows.shape[:2], -1) if kind == "latents" else rows
        features = np.concatenate([rows, random.normal(size=(*rows.shape[:-1], 4))], axis=-1) @ mixing + 3
        return {kind: features}

    return predict


STATES = {"count": 16, "pixels": False, "oracle": True, "split": "test"}


@pytest.mark.parametrize("kind", ["latents", "slots"])
@pytest.mark.parametrize("objects", [3, pytest.param([2, 4], marks=pytest.mark.long)])
def test_a_perfect_latent_model_gets_the_ceiling(task, kind, objects):
    task = remake(task, objects=objects)
    scores = metrics.score_dynamics(encoder(task, kind), task, **STATES)
    assert means(scores.model["position_error"]).max() < 1e-3 and scores.beats_floors["position_error"]


@pytest.mark.slow
def test_latents_are_refused_for_more_objects_than_training_has(task):
    task = remake(task, objects=2, test_objects=3)
    with pytest.raises(svibjax.SvibjaxError, match="return slots or positions"):
        metrics.score_dynamics(encoder(task, "latents"), task, **STATES)


@pytest.mark.slow
def test_latents_without_the_future_do_not_beat_the_floors(task):
    def noise(past, actions):  # more numbers than the read-out could tell from the truth by fitting alone
        return {"latents": np.random.default_rng(past.index[0]).normal(size=(16, 1, 256)).repeat(16, axis=1)}

    scores = metrics.score_dynamics(noise, task, **STATES)
    assert means(scores.model["position_error"]).min() > 0.15 and not any(scores.beats_floors.values())
