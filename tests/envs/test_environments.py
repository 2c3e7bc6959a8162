"""`JaxEnv` against the task that it wraps, and the adapters against Gymnasium's own classes."""

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import assert_same, one_device, run_python

import svibjax
from svibjax.envs import Env, JaxEnv, VectorEnv

pytestmark = pytest.mark.xdist_group("dynamics")
TASK, ID = "dynamics/dsprites/M-NA", "svibjax/dsprites-M-NA-v2"


def played(env, keys, actions):
    """The first observations, and the results of each step but the state, under `scan` and two `vmap`s."""

    def step(state, action):
        observation, state, *rest = jax.vmap(jax.vmap(env.step))(keys, state, action)
        return state, (observation, *rest)

    first, state = jax.vmap(jax.vmap(env.reset))(keys)
    return first, jax.lax.scan(step, state, actions)[1]


@pytest.mark.slow
def test_the_jax_environment_plays_the_tasks_episodes_one_after_another():
    """Random actions reach a few goals in this many steps, so both kinds of end occur."""
    env, keys = JaxEnv(TASK, observation="state", max_steps=24, frame_skip=2), jax.random.split(jax.random.key(0), 16)
    actions = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 16, 2)).astype(np.float32).repeat(2, axis=0)
    first, steps = jax.jit(played, static_argnums=0)(env, keys.reshape(2, 8), actions.reshape(-1, 2, 8, 2))
    first = jax.tree.map(lambda field: np.reshape(field, (16, *field.shape[2:])), first)
    seen, rewards, terminated, truncated, info = jax.tree.map(
        lambda field: np.asarray(field).reshape(400, 16, *field.shape[3:]), steps
    )
    task, index, time = env.task, info["index"][0], np.zeros(16)

    def chosen(rows, new, old):
        return jax.tree.map(lambda one, other: np.where(rows, one.T, other.T).T, *jax.device_get((new, old)))

    state = start = jax.device_get(task.reset(index))
    np.testing.assert_array_equal(first["positions"], state.positions)
    for step, action in enumerate(actions):
        goal, reward, is_reached = np.asarray(task.goal(start).positions)[:, :1], 0, np.zeros(16, bool)
        for _ in range(2):
            state = chosen(is_reached, state, task.step(state, action))
            looks_alike = (start.factors == start.factors[:, :1]).all(axis=-1)
            distance = np.where(looks_alike, np.linalg.norm(state.positions - goal, axis=-1), 9).min(axis=1)
            reward, is_reached = reward - distance * ~is_reached, distance <= 0.05
        np.testing.assert_array_equal(info["final_observation"]["positions"][step], state.positions)
        np.testing.assert_allclose(rewards[step], reward, atol=1e-6)
        np.testing.assert_array_equal([terminated[step], truncated[step]], [is_reached, time == 23])
        np.testing.assert_array_equal(info["index"][step], index)
        has_ended = is_reached | (time == 23)
        index, time = index + np.uint32([0, 1]) * has_ended[:, None], (time + 1) * ~has_ended
        start = jax.device_get(task.reset(index))
        state = chosen(has_ended, start, state)
        np.testing.assert_array_equal(seen["positions"][step], state.positions)
    assert terminated.sum() >= 3 and not info["is_held_out"].any()


@pytest.mark.parametrize(("observation", "goal"), [("vector", "pose"), ("state", "places"), ("pixels", "place")])
def test_the_spaces_hold_their_samples(observation, goal):
    env = JaxEnv(TASK, observation=observation, goal=goal, goal_image="objects", image_size=32)
    space = env.observation_space(env.default_params)
    shapes = {name: box.shape for name, box in getattr(space, "spaces", {"vector": space}).items()}
    assert shapes.get("goal", shapes.get("vector")) == {"pose": (65,), "places": (2, 2), "place": (32, 32, 3)}[goal]
    actions = env.action_space()
    assert actions.contains(actions.sample(jax.random.key(0))) and not actions.contains(np.array([0, 1.5]))
    assert jax.eval_shape(lambda key: space.contains(space.sample(key)), jax.random.key(0)).shape == ()


@pytest.mark.long
def test_gymnaxs_wrapper_logs_our_episodes():
    purerl = pytest.importorskip("gymnax.wrappers.purerl")
    env, key = purerl.LogWrapper(JaxEnv(TASK)), jax.random.PRNGKey(0)
    params, returned = env.default_params.replace(max_steps_in_episode=3), 0
    observation, state = env.reset(key, params)
    for _ in range(3):
        observation, state, reward, _, _, info = env.step(key, state, env.action_space(params).sample(key), params)
        returned += reward
    assert env.observation_space(params).contains(observation)
    assert info["returned_episode_lengths"] == 3 and np.isclose(info["returned_episode_returns"], returned)


@pytest.mark.long
@pytest.mark.parametrize("observation", ["pixels", "state"])
def test_gymnasiums_checker_passes(observation):
    options = {"observation": observation, "image_size": 32, "render_mode": "rgb_array"}
    check_env(gymnasium.make(ID, **options).unwrapped)


def assert_alike(ours, theirs):
    """Gymnasium leaves zeros in the rows that `_name` says are empty, so only the others are compared."""
    if not isinstance(theirs, dict):
        return np.testing.assert_array_equal(ours, theirs)
    assert ours.keys() == theirs.keys()
    for name, field in theirs.items():
        if name == "final_obs":
            for row in np.flatnonzero(theirs["_final_obs"]):
                assert_same(ours[name][row], field[row])
        else:
            rows = theirs.get(f"_{name}", slice(None))
            assert_alike(*(each if isinstance(each, dict) else each[rows] for each in (ours[name], field)))


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_does_what_gymnasiums_does(mode):
    options = {"observation": "state", "image_size": 32}
    ours = gymnasium.make_vec(ID, 4, max_episode_steps=3, autoreset_mode=mode, **options)
    theirs = SyncVectorEnv([lambda: Env(TASK, max_steps=3, **options)] * 4, autoreset_mode=mode)
    assert type(ours) is VectorEnv and ours.metadata["autoreset_mode"] == mode
    assert ours.observation_space == theirs.observation_space and ours.action_space == theirs.action_space

    def both(call):
        for pair in zip(results := call(ours), call(theirs), strict=True):
            assert_alike(*pair)
        return results

    def reset(seed, mask=None):
        return both(lambda envs: envs.reset(seed=seed, options=None if mask is None else {"reset_mask": mask}))

    assert len({*reset(5)[1]["index"], *reset([1, 2, None, 4])[1]["index"], *reset(None)[1]["index"]}) == 12
    ends = 0
    for step, actions in enumerate(np.random.default_rng(0).uniform(-1, 1, (12, 4, 2))):
        if step == 1:
            reset([7, 8, None, 9], np.array([True, False, True, False]))
        _, _, terminated, truncated, _ = both(lambda envs, actions=actions: envs.step(actions))
        ends += truncated.sum()
        if mode == AutoresetMode.DISABLED and (terminated | truncated).any():
            reset(None, terminated | truncated)
    assert ends >= 10
    seen, info = ours.reset(seed=0, options={"index": [3, 2**40, 0, 3]})
    assert info["index"].tolist() == [3, 2**40, 0, 3] and seen in ours.observation_space
    np.testing.assert_array_equal(seen["positions"], svibjax.make(TASK).reset(info["index"]).positions)


@pytest.mark.long
def test_the_pictures_of_an_environment_show_its_table_and_a_reached_goal():
    task = svibjax.make(TASK, image_size=32, split="test", mesh=one_device())
    envs = VectorEnv(task, 16, max_steps=1)
    envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    seen, *_, info = envs.step(envs.action_space.sample())
    first = task.reset(info["index"])
    goal = task.observe(task.solved(first))
    assert_same(seen, {"pixels": task.observe(first).image, "goal": goal.image, "goal_mask": goal.mask == 1})
    assert info["is_held_out"].all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: VectorEnv(TASK, 2**20), "num_envs is 1048576"),
        (lambda: VectorEnv(TASK, 2**16, goal_image="objects"), "lower num_envs to 4,681"),
        (lambda: VectorEnv(TASK, 2, autoreset_mode="never"), "NextStep"),
        (lambda: JaxEnv("svib/dsprites/S-A"), "no interactive task"),
        (lambda: JaxEnv(TASK, frame_skip=0), "frame_skip is 0"),
        (lambda: JaxEnv(TASK).step(None, np.zeros(2), None), r"step\(key, state, action\)"),
        (lambda: VectorEnv(TASK, 2, observation="state").reset(seed=[1]), "seed has 1 entries"),
        (lambda: VectorEnv(TASK, 2, observation="state").reset(options={"reset_mask": [0, 1]}), "give booleans"),
        (lambda: VectorEnv(TASK, 2, observation="state").reset(options={"index": 1}), "give 2"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        call()


def test_each_id_has_the_limit_of_its_goal():
    specs = [spec for spec in gymnasium.registry.values() if spec.namespace == "svibjax"]
    assert len(specs) == 24 and gymnasium.spec("svibjax/clevr-S-A-places-v2").max_episode_steps == 128
    for spec in specs:
        assert spec.max_episode_steps == svibjax.make(spec.kwargs["task"], goal=spec.kwargs["goal"]).goal_steps


@pytest.mark.long
def test_the_jax_environment_needs_no_gymnasium():
    code = """
        import sys
        sys.modules["gymnasium"] = None
        import svibjax.envs
        print(svibjax.envs.JaxEnv("dynamics/dsprites/S-A").name)
        try:
            svibjax.envs.Env
        except svibjax.SvibjaxError as error:
            print(error)
    """
    assert run_python(code).splitlines() == [
        "dynamics/dsprites/S-A",
        "Env needs Gymnasium; install svibjax[gym], or use JaxEnv.",
    ]
