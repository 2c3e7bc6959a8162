"""Gymnasium, and stable-worldmodel's layout."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

import svibjax
from svibjax.tasks.task import remake

pytestmark = pytest.mark.xdist_group("dynamics")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*not having a spec")
@pytest.mark.parametrize("observation", ["pixels", "state"])
def test_gymnasiums_checker_passes(task, observation):
    check_env(svibjax.envs.Env(task, observation=observation, render_mode="rgb_array"))


def test_a_vector_env_replays_episodes_and_begins_anew(task, episodes):
    envs = svibjax.envs.VectorEnv(task, 16, observation="state", max_steps=3)
    first, info = envs.reset(seed=0, options={"index": np.arange(16)})
    assert info["index"].tolist() == list(range(16))
    assert (np.abs(np.linalg.norm(first["goal"] - first["positions"][:, 0], axis=1) - 0.275) < 0.076).all()
    for time in range(3):
        seen, reward, terminated, truncated, _ = envs.step(episodes.actions[:, time])
        assert seen in envs.observation_space and not terminated.any() and (truncated == (time == 2)).all()
        np.testing.assert_allclose(
            reward, -np.linalg.norm(episodes.positions[:, time + 1, 0] - first["goal"], axis=1), atol=1e-5
        )
    seen, reward, _, truncated, info = envs.step(envs.action_space.sample())
    assert not reward.any() and not truncated.any() and info["index"].min() > 16
    np.testing.assert_array_equal(seen["positions"], task.reset(info["index"]).positions)


@pytest.fixture
def folder(task, tmp_path):
    svibjax.export(task, tmp_path, count=16)
    return tmp_path / "episodes"


def test_the_native_export_has_a_row_and_a_picture_for_each_state(task, episodes, folder):
    columns = {path.stem: np.load(path)["arr_0"] for path in folder.glob("*.npz")}
    assert columns["ep_len"].tolist() == [20] * 16 and columns["ep_offset"].tolist() == list(range(0, 320, 20))
    actions = columns["action"].reshape(16, 20, 2)
    np.testing.assert_array_equal(actions[:, :-1], episodes.actions)
    np.testing.assert_array_equal(columns["positions"].reshape(16, 20, 3, 2), episodes.positions)
    assert np.isnan(actions[:, -1]).all() and svibjax.verify(folder.parent)
    np.testing.assert_array_equal(
        Image.open(folder / "pixels/ep_5_step_19.jpeg"), svibjax.load(folder.parent)[5].frames[19]
    )
    with pytest.raises(svibjax.SvibjaxError, match="leave --frames out"):
        svibjax.export(remake(task, frames=[0, 4]), folder.parent / "other")


@pytest.mark.torch
def test_stable_worldmodel_loads_the_export(episodes, folder, tmp_path_factory):
    from stable_worldmodel import data

    clips = data.load_dataset(str(folder), cache_dir=str(tmp_path_factory.mktemp("cache")), num_steps=4)
    assert len(clips) == 16 * 17 and clips[18]["pixels"].shape == (4, 3, 32, 32)
    np.testing.assert_array_equal(clips[18]["action"], episodes.actions[1, 1:5])
    np.testing.assert_array_equal(clips[18]["proprio"][:, :2], episodes.pusher_positions[1, 1:5])
