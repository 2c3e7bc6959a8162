"""The environment as pure JAX functions, with the interface of gymnax. See docs/environments.md."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int, PyTree

from svibjax.core.errors import SvibjaxError, check_integer, match_name
from svibjax.core.keys import random_words
from svibjax.core.mapping import WHOLE_SHARD, map_examples, merging_vmap
from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.envs import spaces
from svibjax.envs.episodes import EnvState, Episodes
from svibjax.registry import TaskName, as_task
from svibjax.tasks.dynamics.sampler.arguments import as_batch, checked_actions
from svibjax.tasks.dynamics.task import DynamicsTask, as_interactive
from svibjax.tasks.dynamics.vocabulary import MAX_STEPS
from svibjax.tasks.task import Task

Observation = Array | dict[str, Array]
NO_LIMIT = 2**31 - 1
_LARGEST = float(np.finfo(np.float32).max)


class EnvParams(Record):
    """The parameters of a `JaxEnv` that may change without compiling again.

    Attributes:
        max_steps_in_episode: The number of the environment's steps after which an episode is truncated.

    Examples:
        >>> from svibjax.envs import JaxEnv
        >>> params = JaxEnv("dynamics/dsprites/S-A", frame_skip=4).default_params
        >>> params.max_steps_in_episode, params.replace(max_steps_in_episode=50).max_steps_in_episode
        (16, 50)
    """

    max_steps_in_episode: int | Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class _OnShard:
    """A function of an environment and a batch, as `map_examples` takes it. It compares by value."""

    function: Callable[..., PyTree]
    env: "JaxEnv"

    def __call__(self, _: None, rows: tuple[PyTree, ...]) -> PyTree:
        return self.function(self.env.episodes, *rows)


def _reset(episodes: Episodes, indices: Array) -> tuple[Observation, EnvState]:
    state = episodes.restarted(episodes.unstarted(indices), jnp.ones(len(indices), bool))
    return episodes.observed(state), state


def _step_env(episodes: Episodes, state: EnvState, actions: Array) -> tuple[Observation, EnvState, Array, Array, dict]:
    state, reward, is_reached = episodes.advanced(state, actions)
    info = {"index": state.table.index, "is_success": is_reached, "is_held_out": state.is_held_out}
    return episodes.observed(state), state, reward, is_reached, info | {"discount": 1 - is_reached.astype(jnp.float32)}


def _step(episodes: Episodes, state: EnvState, actions: Array, limits: Array) -> tuple[PyTree, ...]:
    last, state, reward, terminated, info = _step_env(episodes, state, actions)
    truncated = state.time >= limits
    state = episodes.restarted(state, terminated | truncated)
    info |= {"terminated": terminated, "truncated": truncated, "final_observation": last}
    return episodes.observed(state), state, reward, terminated, truncated, info


class JaxEnv:
    """An environment of pure JAX functions, in which the agent steers a pusher to move objects to their goals.

    It has the interface of gymnax 1. `reset` and `step` are for one environment, and work under `jit`, `scan` and
    `vmap` at any depth. The reward is minus the objects' mean distance from their goals, in table widths. An episode
    terminates when each is within 0.05. For a pose, the error in the angle counts as a distance too. No gradient flows
    through the environment; `task.step` has gradients.

    Args:
        task: A dynamics task, or its id or definition as `svibjax.make` takes it.
        observation: "vector" for one flat array of the true state and the goal; "state" for a dictionary of the same;
            or "pixels" for a dictionary of the images `pixels`, `goal` and `goal_mask`.
        goal_image: "table" shows the whole table in a state that meets the goal and can be reached. "objects" shows
            only the objects that must move, and is faster.
        max_steps: The number of steps after which an episode is truncated. By default, as many as make
            `task.goal_steps` steps of the task.
        frame_skip: The number of the task's steps in one step. The action is repeated, and the rewards are summed.
        **options: Options of the task, as `svibjax.make` takes them, such as `goal` and `split`.

    Attributes:
        task: The dynamics task.
        default_params: The `EnvParams` that apply when none are given.

    Examples:
        >>> import jax
        >>> import numpy as np
        >>> from svibjax.envs import JaxEnv
        >>> env, keys = JaxEnv("dynamics/dsprites/S-A"), jax.random.split(jax.random.key(0), 8)
        >>> observation, state = jax.eval_shape(jax.vmap(env.reset), keys)
        >>> results = jax.eval_shape(jax.vmap(env.step), keys, state, np.ones((8, 2), np.float32))
        >>> observation, state, reward, terminated, truncated, info = results
        >>> observation.shape, reward.shape
        ((8, 63), (8,))
    """

    def __init__(
        self,
        task: Task | TaskName,
        *,
        observation: str = "vector",
        goal_image: str = "table",
        max_steps: int | None = None,
        frame_skip: int = 1,
        **options: object,
    ) -> None:
        self.task: DynamicsTask = as_interactive(as_task(task, **options))
        self.task.check_current()
        choices = (
            match_name("observation", observation, ("vector", "state", "pixels")),
            match_name("goal_image", goal_image, ("table", "objects")),
            check_integer("frame_skip", frame_skip, 1, MAX_STEPS),
        )
        limit = -(-self.task.goal_steps // frame_skip) if max_steps is None else max_steps
        self.default_params = EnvParams(max_steps_in_episode=check_integer("max_steps", limit, 1, NO_LIMIT))
        self.episodes = Episodes(self.task, *choices)
        pixels = [self.task.options[name] for name in ("image_size", "quality") if choices[0] == "pixels"]
        self._identity = self.task.fingerprint, self.task.mesh, *pixels, *choices

    def __eq__(self, other: object) -> bool:
        """Equal environments share their compiled programs. Their `default_params` may differ."""
        return type(other) is type(self) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def name(self) -> str:
        """The task's id."""
        return self.task.id

    @property
    def num_actions(self) -> int:
        """The number of components of an action, which is 2."""
        return 2

    def action_space(self, params: EnvParams | None = None) -> spaces.Box:
        """Describe the actions: the velocity that the pusher tries to reach, as a share of its top speed.

        Args:
            params: Not used.

        Returns:
            A box with `low`, `high`, `shape`, `dtype`, `sample(key)` and `contains(value)`.
        """
        return spaces.Box(-1.0, 1.0, (2,), np.dtype(np.float32))

    def observation_space(self, params: EnvParams | None = None) -> spaces.Box | spaces.Dict:
        """Describe the observations.

        Args:
            params: Not used.

        Returns:
            A box as in `action_space`, or for a dictionary a space whose attribute `spaces` has a box for each entry.
        """
        shapes = jax.eval_shape(
            lambda indices: self.episodes.observed(self.episodes.unstarted(indices)), np.zeros((1, 2), np.uint32)
        )
        factors = np.broadcast_to(
            np.array(self.task.world.space.shape) - 1, (self.task.slots, len(self.task.vocabulary))
        )

        def box(name: str, field: jax.ShapeDtypeStruct) -> spaces.Box:
            usual = (0, 255) if field.dtype == np.uint8 else (0, 1) if name == "goal" else (-_LARGEST, _LARGEST)
            low, high = (-1, factors) if name == "factors" else (0, 1) if name == "goal_mask" else usual
            return spaces.Box(low, high, field.shape[1:], field.dtype)

        if isinstance(shapes, dict):
            return spaces.Dict({name: box(name, field) for name, field in shapes.items()})
        return box("vector", shapes)

    def reset(self, key: Array, params: EnvParams | None = None) -> tuple[Observation, EnvState]:
        """Begin an episode of the task's split.

        Args:
            key: A random key. It decides this episode, and those that `step` begins after it.
            params: Not used.

        Returns:
            The first observation, and the state.
        """
        return _reset_one(self, key)

    def step(
        self, key: Array, state: EnvState, action: Tensor, params: EnvParams | None = None
    ) -> tuple[Observation, EnvState, Array, Array, Array, dict[str, PyTree]]:
        """Take one step, and begin the next episode if this one ends.

        Args:
            key: Not used, since the key of `reset` decides all that is random.
            state: The state from `reset` or `step`.
            action: [2], clipped to [−1, 1]. Inside `jit`, an action that is not finite counts as 0.
            params: The limit on an episode's steps; by default, `default_params`.

        Returns:
            The observation, the state, the reward, `terminated`, `truncated`, and a dictionary. If the episode ended,
                the first two are of the next episode. The dictionary is of the episode that was stepped: its `index`,
                `is_success`, `is_held_out`, `discount`, `terminated`, `truncated` and `final_observation`.
        """
        action, limit = _checked(state, action), (params or self.default_params).max_steps_in_episode
        return _step_within(self, state, action, limit)

    def step_env(
        self, key: Array, state: EnvState, action: Tensor, params: EnvParams | None = None
    ) -> tuple[Observation, EnvState, Array, Array, dict[str, Array]]:
        """Take one step, and stay in the episode even if it ends.

        Args:
            key: Not used.
            state: The state from `reset`, `step` or `step_env`.
            action: [2], as for `step`.
            params: Not used.

        Returns:
            The observation, the state, the reward, `terminated`, and a dictionary with `index`, `is_success`,
                `is_held_out` and `discount`.
        """
        return run(self, _step_env, state, _checked(state, action))


def _checked(state: EnvState, action: Tensor) -> Tensor:
    """Check a state and its action, and return the action as float32."""
    if not isinstance(state, EnvState):
        raise SvibjaxError("This is no state of the environment; call step(key, state, action) with what reset() gave.")
    return checked_actions(action, state.table)


@functools.partial(jax.jit, static_argnums=(0, 1))
def run(env: JaxEnv, function: Callable[..., PyTree], *rows: PyTree) -> PyTree:
    """Compute `function(env.episodes, *rows)` on the task's devices, for one environment or a batch.

    The first of `rows` is a state, or an episode's index as uint32 [2].
    """
    on_devices = functools.partial(map_examples, _OnShard(function, env), env.task.mesh, WHOLE_SHARD)
    is_bare = not np.ndim(rows[0].time) if isinstance(rows[0], EnvState) else rows[0].ndim == 1
    return as_batch(functools.partial(merging_vmap, on_devices, None), jax.lax.stop_gradient(rows), is_bare=is_bare)


@functools.partial(jax.jit, static_argnums=0)
def _reset_one(env: JaxEnv, key: Array) -> PyTree:
    return run(env, _reset, random_words(key, 2) >> np.array([1, 0], np.uint32))


@functools.partial(jax.jit, static_argnums=0)
def _step_within(env: JaxEnv, state: EnvState, action: Array, limit: Array) -> PyTree:
    return run(env, _step, state, action, jnp.full_like(state.time, limit))
