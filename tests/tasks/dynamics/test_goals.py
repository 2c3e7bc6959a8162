"""The kinds of goal, the expert, and users' own policies."""

import json
import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same

import svibjax
from svibjax.envs import score_policy
from svibjax.tasks.dynamics.audit.overlaps import bodies_of, deepest_overlap
from svibjax.tasks.dynamics.sampler.goals import Target
from svibjax.tasks.task import remake
from svibjax.testing import check_fields

pytestmark = pytest.mark.xdist_group("dynamics")
ROWS = np.arange(16)


def test_several_goals_leave_room_for_each_other_and_all_must_be_met(task):
    first = jax.device_get(task.reset(ROWS))
    goal = jax.device_get(remake(task, goal="places", goal_objects=3).goal(first))
    np.testing.assert_array_equal(goal.positions[:, 0], task.goal(first).positions[:, 0])
    assert (np.linalg.norm(goal.positions - first.positions, axis=-1) > 0.199).all()
    still = goal.replace(**{name: goal[name][:, None] for name in ("positions", "angles")})
    assert (
        deepest_overlap(bodies_of(task.world, still.replace(pusher_positions=first.pusher_positions[:, None]))).max()
        <= 0
    )
    target, one_is_off = Target.of(first, goal), goal.positions + np.float32([[0, 0], [0, 0], [0.03, 0.04]])
    assert not target.distance(goal.positions).any()
    np.testing.assert_allclose(target.distance(one_is_off), 0.05, atol=1e-6)


def test_a_pose_is_met_by_any_turn_that_looks_the_same(task):
    first = jax.device_get(task.reset(ROWS))
    goal = jax.device_get(remake(task, goal="pose").goal(first))
    shapes = np.array(task.vocabulary["shape"])[first.factors[:, 0, 1]]
    turn = np.where(shapes == "triangle", 2 * math.pi / 3, math.pi / 2)[:, None]
    assert len(set(shapes)) == 4 and (goal.angles[:, 0] != first.angles[:, 0]).all()
    for error, wanted in ((14, ROWS >= 0), (-16, shapes == "circle")):
        distance = Target.of(first, goal).distance(goal.positions, goal.angles + 5 * turn + math.radians(error))
        np.testing.assert_array_equal(distance <= 0.05, wanted)


def test_only_the_test_split_has_held_out_goals(task):
    for split in ("train", "test_id", "test"):
        own = remake(task, split=split)
        assert own.is_held_out(own.goal(own.reset(ROWS))).tolist() == [split == "test"] * 16


def test_the_new_options_at_their_defaults_are_no_part_of_a_stored_task(task):
    assert not task.identity.keys() & {"goal", "goal_objects", "policy_noise", "look", "camera"}
    assert remake(task, goal="pose").fingerprint != task.fingerprint
    assert [
        svibjax.make(task.id, policy="expert", **more).steps for more in ({}, {"goal": "places"}, {"steps": 9})
    ] == [64, 128, 9]


@pytest.mark.slow
def test_the_expert_reaches_its_goals_and_the_solved_state_is_one_that_it_passes(task):
    expert = remake(task, policy="expert", steps=64)
    episodes, first = jax.device_get(expert.sample(ROWS)), task.reset(ROWS)
    check_fields(expert, episodes)
    misses = np.linalg.norm(episodes.positions[:, :, 0] - task.goal(first).positions[:, :1], axis=-1)
    assert (misses.min(axis=1) <= 0.05).sum() >= 15 and episodes.success[misses <= 0.05].all()
    assert not episodes.success[:, 0].any()
    solved, state = jax.device_get(task.solved(first)), first
    assert (solved.time > 0).sum() >= 15 and solved.object_present.all()
    for time in range(1, 65):
        state, now = task.step(state, episodes.actions[:, time - 1]), solved.time == time
        assert_same(jax.device_get(state).select(now), solved.select(now))
        assert episodes.success[now, time].all()
    reordered = jax.device_get(expert.sample(np.concatenate([ROWS[:7:-1], ROWS[:8] + 100])))
    assert_same(reordered.select(slice(8)), episodes.select(ROWS[:7:-1]))
    noise = remake(expert, policy_noise=1).sample(ROWS).actions
    np.testing.assert_allclose(noise[:, :19], remake(task, policy="random").sample(ROWS).actions, atol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("goal", ["place", "pose", "places"])
def test_the_expert_reaches_nine_goals_in_ten_inside_jit(goal):
    task = svibjax.make("dynamics/dsprites/M-NA", split="test", policy="expert", goal=goal)
    assert jax.jit(task.sample)(np.arange(256)).success.any(axis=1).mean() > 0.9
    assert score_policy("random", task, count=256)["test"].rate < 0.1


def toward_the_goal(key, state, goal, speed=2.0):
    return speed * (goal.positions[0] - state.pusher_positions)


def test_a_policys_digest_covers_its_code_and_its_weights(task):
    def policy_with(weights):
        layer = jax.jit(lambda place: jnp.tanh(place @ weights).reshape(2, -1).sum(axis=1))
        return remake(task, policy=lambda key, state, goal: layer(state.pusher_positions))

    weights = np.ones((2, 4096), np.float32)
    changed = np.where(np.arange(4096) == 2000, np.float32(2), weights)
    prints = [policy_with(each).fingerprint for each in (weights, weights.copy(), changed)]
    assert prints[0] == prints[1] != prints[2]
    own = remake(task, policy=toward_the_goal)
    assert own.options["policy"].startswith("own:toward_the_goal:")
    assert pickle.loads(pickle.dumps(own)).options["policy"].function is toward_the_goal
    stored = svibjax.make(own.id, **json.loads(json.dumps(own.options)))
    assert stored.fingerprint == own.fingerprint
    with pytest.raises(svibjax.SvibjaxError, match="which no file holds"):
        stored.sample(ROWS)


@pytest.mark.long
def test_a_users_policy_is_recorded_and_its_export_opens_without_it(task, tmp_path):
    svibjax.export(task, tmp_path, count=16, format="parquet", policy=toward_the_goal)
    dataset = svibjax.load(tmp_path)
    episode = dataset[3]
    wanted = 2 * (episode.goal_positions[0] - episode.pusher_positions[:-1])
    np.testing.assert_allclose(episode.actions, wanted.clip(-1, 1), atol=1e-6)
    assert type(dataset.task.options["policy"]) is str and svibjax.verify(tmp_path)
    with pytest.raises(svibjax.SvibjaxError, match="made with policy"):
        svibjax.export(task, tmp_path, count=32, format="parquet", policy=lambda *given: toward_the_goal(*given, 3.0))
