"""Gymnasium's interfaces to `JaxEnv`, and the ids under which they are registered. See docs/environments.md."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from jax import Array
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from svibjax.core.errors import SvibjaxError, check_integer, match_name
from svibjax.core.keys import MAX_INDEX, index_words
from svibjax.core.records import where_rows
from svibjax.core.types import Document
from svibjax.envs import spaces
from svibjax.envs.episodes import EnvState, Episodes
from svibjax.envs.jax_env import NO_LIMIT, JaxEnv, run
from svibjax.registry import TaskName, as_task
from svibjax.tasks.dynamics.definitions import TASK_IDS
from svibjax.tasks.dynamics.options import GOALS, DynamicsOptions
from svibjax.tasks.dynamics.sampler.arguments import checked_actions
from svibjax.tasks.dynamics.sampler.goals import GOAL_STEPS
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.task import Task, on_this_host

Observation = np.ndarray | dict[str, np.ndarray]
_METADATA = {"render_modes": ["rgb_array"], "render_fps": 10}
_MOST_ENVS = 2**16
_MOST_BYTES = 2**29  # of one step's observations. Gymnasium's spaces and the copies take about eight times as much.


def _space(space: spaces.Box | spaces.Dict) -> gymnasium.Space:
    if isinstance(space, spaces.Dict):
        return gymnasium.spaces.Dict({name: _space(each) for name, each in space.spaces.items()})
    return gymnasium.spaces.Box(space.low, space.high, space.shape, space.dtype.type)


def _shown(episodes: Episodes, state: EnvState) -> tuple[EnvState, PyTree, dict[str, Array]]:
    """The state, its observations, and the facts of its episodes."""
    return state, episodes.observed(state), {"index": state.table.index, "is_held_out": state.is_held_out}


def _unstarted(episodes: Episodes, indices: Array) -> EnvState:
    return episodes.unstarted(indices)


def _restarted(episodes: Episodes, state: EnvState, is_due: Array) -> PyTree:
    return _shown(episodes, episodes.restarted(state, is_due))


def _stepped(episodes: Episodes, state: EnvState, actions: Array, limits: Array, is_due: Array | None) -> PyTree:
    """Step the environments, or restart those that `is_due` marks in place of their step."""
    state, reward, terminated = episodes.advanced(state, actions)
    outcome = reward, terminated, state.time >= limits
    if is_due is None:
        return *_shown(episodes, state), outcome
    return *_restarted(episodes, state, is_due), where_rows(is_due, jax.tree.map(jnp.zeros_like, outcome), outcome)


class _Tables:
    """A batch of environments with their state, which takes and gives NumPy arrays. Both classes below wrap it."""

    def __init__(self, task: Task | TaskName, count: int, render_mode: str | None, given: Document) -> None:
        own = {name: given.pop(name) for name in ("observation", "goal_image", "max_steps", "frame_skip")}
        self.env, self.count = JaxEnv(on_this_host(as_task(task, **given)), **own), count
        self.render_mode = render_mode and match_name("render_mode", render_mode, ("rgb_array",))
        self.limits = np.full(count, self.env.default_params.max_steps_in_episode, np.int32)
        space = self.env.observation_space()
        boxes = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
        if count * (size := sum(math.prod(box.shape) * box.dtype.itemsize for box in boxes)) > _MOST_BYTES:
            raise SvibjaxError(
                f"The observations of {count:,} environments would take {count * size / 2**20:,.0f} MiB in each step, "
                f"and the limit is {_MOST_BYTES // 2**20}; lower num_envs to {_MOST_BYTES // size:,}, lower "
                "image_size, or use JaxEnv."
            )
        self.observation_space, self.action_space = _space(space), _space(self.env.action_space())
        self._state: EnvState | None = None

    @property
    def state(self) -> EnvState:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("No episode has begun; call reset() first.")
        return self._state

    def _keep(
        self, state: EnvState, observations: PyTree, facts: Document, is_success: np.ndarray
    ) -> tuple[Any, Document]:
        """Store the state, and return copies of the observations and the info, to which the caller may write."""
        self._state, index = state, np.asarray(facts["index"]).astype(np.int64) @ [2**32, 1]
        info = {"index": index, "is_success": is_success.copy(), "is_held_out": np.array(facts["is_held_out"])}
        return jax.tree.map(np.array, observations), info

    def reset(self, seeds: Sequence[int | None], is_due: np.ndarray, chosen: Any = None) -> tuple[Any, Document]:
        """Restart the environments that `is_due` marks, at the episodes `chosen` if those are given.

        Each environment plays consecutive episodes, from an index that its seed decides. Without a seed it goes on.
        """
        if self._state is None and not is_due.all():
            raise gymnasium.error.ResetNeeded("No episode has begun; call reset() without reset_mask first.")
        if chosen is not None and len(chosen := index_words(chosen)[0]) != self.count:
            raise SvibjaxError(
                f"The option index has {len(chosen)} numbers; give {self.count}, one for each environment."
            )
        following = np.zeros((self.count, 2), np.uint32) if self._state is None else np.array(self._state.next_index)
        if seeded := [row for row in np.flatnonzero(is_due).tolist() if seeds[row] is not None or self._state is None]:
            following[seeded] = index_words([seeding.np_random(seeds[row])[0].integers(MAX_INDEX) for row in seeded])[0]
        state = self._state or run(self.env, _unstarted, following)
        indices = following if chosen is None else np.where(is_due[:, None], np.asarray(chosen), following)
        has_spare = np.asarray(state.has_spare) & (indices == np.asarray(state.next_index)).all(axis=1)
        state, *shown = run(self.env, _restarted, _with(state, next_index=indices, has_spare=has_spare), is_due)
        state = state if chosen is None else _with(state, next_index=following)
        return self._keep(state, shown[0], shown[1], np.zeros(self.count, bool))

    def step(self, actions: Any, is_due: np.ndarray | None = None) -> tuple[Any, ...]:
        """The five results of Gymnasium's `step`. The environments that `is_due` marks restart instead."""
        actions = checked_actions(actions, self.state.table)
        state, observations, facts, outcome = run(self.env, _stepped, self.state, actions, self.limits, is_due)
        reward, terminated, truncated = map(np.array, outcome)
        observations, info = self._keep(state, observations, facts, terminated)
        return observations, reward.astype(np.float64), terminated, truncated, info

    def images(self) -> np.ndarray:
        return np.array(self.env.task.observe(self.state.table).image)


def _with(state: EnvState, **fields: np.ndarray) -> EnvState:
    """Replace fields of a state by host arrays, placed as the old ones were, so that no program is compiled again."""
    return state.replace(
        **{
            name: jax.device_put(field, state[name].sharding if state[name].committed else None)
            for name, field in fields.items()
        }
    )


def _reset_options(options: Document | None, names: tuple[str, ...]) -> Document:
    return {match_name("option of reset", name, names): value for name, value in (options or {}).items()}


def _only_row(batch: PyTree) -> Any:
    """The results of a batch of one environment, with Python numbers for scalars."""
    return jax.tree.map(lambda field: field[0] if field.ndim > 1 else field.item(), batch)


class Env(gymnasium.Env):
    """A Gymnasium environment in which the agent steers a pusher, to move objects to their goals.

    It is `JaxEnv` with NumPy arrays, and that class describes the reward and the arguments in full.

    Args:
        task: A dynamics task, or its id or definition as `svibjax.make` takes it.
        observation: "pixels", "state" or "vector".
        goal_image: "table" or "objects".
        max_steps: The number of steps after which an episode is truncated; by default, 64 for each object to move.
        frame_skip: The number of the task's steps in one step.
        render_mode: "rgb_array" to make `render` return images, or None.
        **options: Options of the task, as `svibjax.make` takes them.

    Examples:
        >>> from svibjax.envs import Env
        >>> env = Env("dynamics/dsprites/S-A", image_size=32)
        >>> {name: space.shape for name, space in env.observation_space.items()}
        {'goal': (32, 32, 3), 'goal_mask': (32, 32), 'pixels': (32, 32, 3)}
        >>> env.action_space
        Box(-1.0, 1.0, (2,), float32)
    """

    metadata = _METADATA

    def __init__(
        self,
        task: Task | TaskName,
        *,
        observation: str = "pixels",
        goal_image: str = "table",
        max_steps: int | None = None,
        frame_skip: int = 1,
        render_mode: str | None = None,
        **options: object,
    ) -> None:
        own = {"observation": observation, "goal_image": goal_image, "max_steps": max_steps, "frame_skip": frame_skip}
        self._tables = tables = _Tables(task, 1, render_mode, options | own)
        self.observation_space, self.action_space = tables.observation_space, tables.action_space
        self.render_mode = tables.render_mode

    def reset(self, *, seed: int | None = None, options: Document | None = None) -> tuple[Observation, Document]:
        """Start a new episode.

        Args:
            seed: Decides this episode and the following ones.
            options: `{"index": i}` starts episode i of the task's split, in place of a random episode.

        Returns:
            The first observation, and a dictionary with the episode's `index`, `is_success` and `is_held_out`.
        """
        super().reset(seed=seed)
        chosen = _reset_options(options, ("index",)).get("index")
        return _only_row(self._tables.reset([seed], np.ones(1, bool), chosen))

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Document]:
        """Advance the episode by one step.

        Args:
            action: The x and y of the velocity that the pusher tries to reach, each clipped to [−1, 1].

        Returns:
            The observation, the reward, whether the goal is reached, whether `max_steps` is reached, and a dictionary
                as from `reset`.
        """
        return _only_row(self._tables.step([action]))

    def render(self) -> np.ndarray | None:
        """Render the current state.

        Returns:
            A uint8 image [H, W, 3], or None if `render_mode` is None.
        """
        return self._tables.images()[0] if self.render_mode else None


class VectorEnv(gymnasium.vector.VectorEnv):
    """A Gymnasium vector environment: `num_envs` copies of `Env`, simulated and rendered as one batch.

    It gives what Gymnasium's `SyncVectorEnv` of those copies would.

    Args:
        task: A dynamics task, or its id or definition as `svibjax.make` takes it.
        num_envs: The number of environments, up to 65,536. One step's observations may take up to 512 MiB.
        observation: "pixels", "state" or "vector".
        goal_image: "table" or "objects".
        max_steps: The number of steps after which an episode is truncated; by default, 64 for each object to move.
        max_episode_steps: Gymnasium's name for that limit, which `make_vec` passes. If both are given, the lower holds.
        frame_skip: The number of the task's steps in one step.
        autoreset_mode: When an environment whose episode has ended begins the next: "NextStep", in place of its next
            step, with a reward of 0; "SameStep", at once, with `final_obs` and `final_info` in the info; or "Disabled",
            only on `reset`. Members of Gymnasium's `AutoresetMode` are taken too.
        render_mode: "rgb_array" to make `render` return images, or None.
        **options: Options of the task, as `svibjax.make` takes them.

    Examples:
        >>> from svibjax.envs import VectorEnv
        >>> envs = VectorEnv("dynamics/dsprites/S-A", 8, observation="state")
        >>> envs.observation_space["positions"].shape, envs.action_space.shape
        ((8, 3, 2), (8, 2))
    """

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: Task | TaskName,
        num_envs: int,
        *,
        observation: str = "pixels",
        goal_image: str = "table",
        max_steps: int | None = None,
        max_episode_steps: int | None = None,
        frame_skip: int = 1,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: object,
    ) -> None:
        self.num_envs = check_integer("num_envs", num_envs, 1, _MOST_ENVS)
        name = autoreset_mode.value if isinstance(autoreset_mode, AutoresetMode) else autoreset_mode
        self._mode = AutoresetMode(match_name("autoreset_mode", name, [mode.value for mode in AutoresetMode]))
        self.metadata = _METADATA | {"autoreset_mode": self._mode}
        limits = {"max_steps": max_steps, "max_episode_steps": max_episode_steps}
        limit = min(
            (check_integer(*given, 1, NO_LIMIT) for given in limits.items() if given[1] is not None), default=None
        )
        own = {"observation": observation, "goal_image": goal_image, "max_steps": limit, "frame_skip": frame_skip}
        self._tables = tables = _Tables(task, self.num_envs, render_mode, options | own)
        self.single_observation_space, self.single_action_space = tables.observation_space, tables.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode, self._has_ended = tables.render_mode, np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Document | None = None
    ) -> tuple[Observation, Document]:
        """Start a new episode in every environment, or in some.

        Args:
            seed: A seed for each environment, or one number, which gives environment i the seed `seed` + i.
            options: `{"index": indices}` starts these episodes of the task's split, one for each environment.
                `{"reset_mask": mask}` restarts only the environments that a boolean array marks.

        Returns:
            The observations of all environments, and a dictionary with the arrays `index`, `is_success` and
                `is_held_out`.
        """
        given, count = _reset_options(options, ("index", "reset_mask")), self.num_envs
        is_due = np.asarray(given.get("reset_mask", np.ones(count, bool)))
        if is_due.shape != (count,) or is_due.dtype != bool:
            raise SvibjaxError(f"reset_mask is {is_due.dtype}{list(is_due.shape)}; give booleans of shape [{count}].")
        if isinstance(seed, Sequence | np.ndarray):
            seeds = [each if each is None else check_integer("A seed", each, 0, 2**128) for each in seed[: count + 1]]
            if len(seeds) != count:
                raise SvibjaxError(
                    f"seed has {len(seed):,} entries; give one number, or {count}, one for each environment."
                )
        else:
            seed = seed if seed is None else check_integer("seed", seed, 0, 2**128)
            seeds = [seed if seed is None else seed + row for row in range(count)]
            super().reset(seed=seed)
        observations, info = self._tables.reset(seeds, is_due, given.get("index"))
        self._has_ended &= ~is_due
        return observations, _marked(info, is_due)

    def step(self, actions: ArrayLike) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Document]:
        """Advance every environment by one step, and restart those that have ended as `autoreset_mode` says.

        Args:
            actions: The velocities [num_envs, 2] that the pushers try to reach, clipped to [−1, 1].

        Returns:
            The five results of `Env.step`, each with a leading axis over the environments.
        """
        is_due = self._has_ended if self._mode == AutoresetMode.NEXT_STEP else None
        observations, reward, terminated, truncated, info = self._tables.step(actions, is_due)
        self._has_ended, everyone = terminated | truncated, np.ones(self.num_envs, bool)
        if self._mode != AutoresetMode.SAME_STEP or not self._has_ended.any():
            return observations, reward, terminated, truncated, _marked(info, everyone)
        last = np.full(self.num_envs, None, object)
        for row in np.flatnonzero(self._has_ended):
            last[row] = jax.tree.map(lambda field, row=row: field[row], observations)
        final = _marked({"final_obs": last, "final_info": _marked(info, self._has_ended)}, self._has_ended)
        observations, info = self._tables.reset([None] * self.num_envs, self._has_ended)
        return observations, reward, terminated, truncated, _marked(info, everyone) | final

    def render(self) -> tuple[np.ndarray, ...] | None:
        """Render the current states.

        Returns:
            A uint8 image [H, W, 3] for each environment, or None if `render_mode` is None.
        """
        return tuple(self._tables.images()) if self.render_mode else None


def _marked(info: Document, has_it: np.ndarray) -> Document:
    """Add Gymnasium's entries `_name`, which say which environments have each entry of `info`."""
    return info | {f"_{name}": has_it.copy() for name in info}


def register() -> None:
    """Register an id for each built-in task and kind of goal, such as "svibjax/dsprites-M-NA-pose-v2"."""
    for task_id in TASK_IDS:
        for goal in GOALS:
            name = "-".join([*task_id.split("/")[1:], *[goal] * (goal != DynamicsOptions.goal)])
            gymnasium.register(
                f"svibjax/{name}-v{DynamicsTask.version}",
                entry_point="svibjax.envs:Env",
                vector_entry_point="svibjax.envs:VectorEnv",
                max_episode_steps=GOAL_STEPS * DynamicsOptions(goal=goal).moved_objects,
                kwargs={
                    "task": task_id,
                    "goal": goal,
                    "max_steps": NO_LIMIT,
                },  # so that Gymnasium's limit is the only one
            )
