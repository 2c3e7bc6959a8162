import hashlib

import numpy as np
import pytest

import svibjax
from svibjax.core.errors import SvibjaxError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("movi/violations")]
LABELS = ("possible", "principle", "difference", "worlds", "swap_frame", "background")


@pytest.fixture(scope="module")
def clips(task, sample):
    return sample(task, 960)


def test_the_labels_are_those_of_version_1(task, clips):
    labels = [*(clips[name] for name in LABELS), clips.factors[:, :2]]  # rounding may leave a bystander out
    digest = hashlib.sha256(b"".join(each[:96].tobytes() for each in labels)).hexdigest()[:16]
    assert (task.version, digest) == (1, "20bc42aa75bb5720")


def test_a_scene_has_each_join_of_its_worlds_in_any_order(clips):
    joins = (clips.worlds @ [2, 1]).reshape(-1, 4)
    assert (np.sort(joins) == np.arange(4)).all()
    assert (clips.possible == (clips.worlds[:, 0] == clips.worlds[:, 1])).all()
    assert len(np.unique(joins, axis=0)) == 24
    assert np.bincount(clips.principle).tolist() == [240] * 4


def test_training_has_possible_clips_of_scenes_of_their_own(sample):
    clips = sample(svibjax.make("movi/violations", principles=["solidity", "permanence"]), 96)
    assert clips.possible.all() and (clips.violation_frame == -1).all()
    assert (clips.exists == clips.object_present[:, None]).all()
    assert len(np.unique(clips.focal)) == 96
    assert np.bincount(clips.principle).tolist() == [48, 0, 0, 48]
    assert 0.3 < clips.worlds.mean() < 0.7


def test_indices_beyond_32_bits_keep_their_scenes(task, sample):
    clips = sample(task, 8, 2**34 - 4)
    assert clips.possible.reshape(2, 4).sum(axis=1).tolist() == [2, 2]
    assert [len(set(each)) for each in clips.focal.reshape(2, 4).tolist()] == [1, 1]
    assert len({clips.focal[0], clips.focal[4], sample(task, 8).focal[0]}) == 3


def test_objects_of_possible_clips_obey_mechanics(clips):
    clips = clips.select(clips.possible)
    speeds, heights = np.linalg.norm(clips.velocities[:, :, :7], axis=-1), clips.positions[:, :, :7, 2]
    energy = speeds**2 / 2 + 10 * heights
    assert (energy <= energy[:, :1] + 0.05).all()
    steps = np.diff(clips.positions[:, :, :7, 0], axis=1) * 12
    across = clips.velocities[:, :, :7, 0]
    assert (steps > np.minimum(across[:, 1:], across[:, :-1]) - 0.2).all()
    assert (steps < np.maximum(across[:, 1:], across[:, :-1]) + 0.2).all()
    # Only a subject and the wall ever meet, and they always do.
    met = clips.collisions[..., :-1].any(axis=1)
    assert (met[:, 0, 2] == clips.object_present[:, 2]).all()
    assert met.sum() == 2 * clips.object_present[:, 2].sum() > 0


def test_nothing_crosses_a_screen(clips):
    hinges = np.where(clips.object_present[:, 7:], clips.positions[:, :, 7:, 1].max(axis=1), -np.inf).max(axis=1)
    fronts = clips.positions[:, :, :7, 1].min(axis=1) - clips.sizes[:, :7] / 2
    assert (fronts > hinges[:, None] + 0.1)[clips.object_present[:, :7]].all()


def test_a_subject_is_far_too_slow_to_slip_between_two_screens(clips):
    clips = clips.select((clips.principle == 2) & ~clips.possible)
    x, widths = clips.positions[:, 0, 7:, 0], clips.stretches[:, 7:, 0]
    gaps = x[:, 1] - x[:, 0] - widths.sum(axis=1) / 2
    speeds = np.abs(clips.velocities[:, :, :2, 0]).max(axis=(1, 2))
    assert (gaps + clips.sizes[:, 0] > 6 * speeds / 4).all()  # the pictures of a question are 1/4 s apart


def test_scenes_vary(task, clips):
    assert set(clips.swap_frame) == set(range(13, 22))
    assert set(clips.background) == set(range(len(task.codes["background"])))
    assert set(clips.factors[:, 0, 0]) == {-1, *range(6)} and set(clips.factors[:, 0, 1]) == {-1, *range(7)}
    assert set(clips.object_present[:, 3:7].sum(axis=1)) == {0, 1, 2, 3, 4}
    assert 0.3 < np.ptp(clips.camera_positions, axis=1).any(axis=1).mean() < 0.7


def test_an_unknown_principle_is_refused():
    with pytest.raises(SvibjaxError, match="solidity"):
        svibjax.make("movi/violations", principles="gravity")


@pytest.mark.long
def test_every_scene_is_valid(task):
    for start in range(0, 10_240, 256):
        task.sample(4 * (start + np.arange(256)))  # it raises for a scene that is not
