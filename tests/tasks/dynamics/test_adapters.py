"""The layout, the loader and the planners of stable-worldmodel."""

import numpy as np
import pytest
from PIL import Image

import svibjax
from svibjax.tasks.task import remake

pytestmark = pytest.mark.xdist_group("dynamics")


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
def test_stable_worldmodel_loads_an_expert_export(task, tmp_path):
    from stable_worldmodel import data

    expert = remake(task, policy="expert", steps=64)
    svibjax.export(expert, tmp_path / "export", count=16)
    clips = data.load_dataset(str(tmp_path / "export/episodes"), cache_dir=str(tmp_path / "cache"), num_steps=4)
    episodes, clip = expert.sample(np.arange(16)), clips[63]
    assert len(clips) == 16 * 62 and clip["pixels"].shape == (4, 3, 32, 32)
    np.testing.assert_array_equal(clip["action"], episodes.actions[1, 1:5])
    np.testing.assert_array_equal(clip["proprio"][:, :2], episodes.pusher_positions[1, 1:5])
    np.testing.assert_array_equal(clip["goal_positions"][0], episodes.goal_positions[1].ravel())
    assert clips.get_col_data("success").reshape(16, 65).any(axis=1).sum() >= 15


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:.*WARN")
def test_stable_worldmodels_planner_reaches_goals_in_our_environment(task):
    """Its model is the true simulator, which gets each state from the observation."""
    import stable_worldmodel as swm
    import torch

    from svibjax.tasks.dynamics.records import MOVING

    task, hold = remake(task, split="test"), 4

    class Simulator:
        def get_cost(self, info, candidates):
            rows = {name: info[name].flatten(0, 1)[:, 0].numpy() for name in (*MOVING, "index", "goal")}
            state = task.reset(rows["index"]).replace(**{name: rows[name] for name in MOVING})
            actions = candidates.flatten(0, 1).numpy().repeat(hold, axis=1)
            misses = np.linalg.norm(task.rollout(state, actions).positions[:, 1:, 0] - rows["goal"][:, None], axis=-1)
            return torch.from_numpy(misses.min(axis=1) + misses.mean(axis=1)).view(candidates.shape[:2])

    options = {"observation": "state", "frame_skip": hold, "split": "test", "max_episode_steps": 16}
    world = swm.World("svibjax.envs:svibjax/dsprites-M-NA-v2", 2, add_pixels=False, **options)
    solver = swm.solver.CEMSolver(Simulator(), num_samples=64, n_steps=3, topk=8)
    world.set_policy(swm.policy.WorldModelPolicy(solver, swm.PlanConfig(horizon=6, receding_horizon=1)))
    rate = world.evaluate(episodes=32, seed=0)["success_rate"]
    print(f"Goals reached: {rate:.0f}%")
    assert rate > 60


@pytest.mark.torch
def test_stable_worldmodel_gets_our_pictures():
    import stable_worldmodel as swm

    seen = swm.World("svibjax.envs:svibjax/dsprites-M-NA-v2", 2, add_pixels=False, image_size=32)
    seen.reset(seed=0)
    assert seen.infos["pixels"].shape == seen.infos["goal"].shape == (2, 1, 32, 32, 3)
