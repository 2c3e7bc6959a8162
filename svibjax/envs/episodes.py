"""A batch of running episodes as pure functions: advance them, restart some of them, and observe them.

Sampling an episode costs more than a step does. So each environment holds its next episode as a *spare*, and spares are
sampled only for the environments that have used theirs, many at a time. B counts environments.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int, PyTree, UInt32

from svibjax.core.records import Record, where_rows
from svibjax.core.types import Document
from svibjax.tasks.dynamics.records import MOVING, State
from svibjax.tasks.dynamics.sampler.goals import TOLERANCE, Target
from svibjax.tasks.dynamics.task import DynamicsTask

# The most spares that are sampled at once, and the most goal images that are drawn at once, as shares of the batch.
_SAMPLED_SHARE, _DRAWN_SHARE = 1 / 4, 1 / 16


class EnvState(Record):
    """The state of a `JaxEnv`. Its further fields prepare the next episode, and are no part of the interface.

    Attributes:
        table: The `State` of the task, which `task.step` and `task.observe` take.
        target: The condition for success, with the goals' `places` [O, 2].
        is_held_out: Whether an object that must move has a held-out bind (combination of factor values).
        time: The number of the environment's steps since the episode began.
        next_index: uint32 [2]: the index of the next episode.

    Examples:
        >>> import jax
        >>> from svibjax.envs import JaxEnv
        >>> observation, state = jax.eval_shape(JaxEnv("dynamics/dsprites/S-A").reset, jax.random.key(0))
        >>> state.table.positions.shape, state.time.shape
        ((3, 2), ())
    """

    table: State
    target: Target
    is_held_out: Bool[Array, "*B"]
    time: Int[Array, "*B"]
    next_index: UInt32[Array, "*B 2"]


def _filled(held: PyTree, make: Callable[[Array], PyTree], urgency: Array, size: int) -> tuple[PyTree, Array]:
    """Replace rows of `held` by `make(rows)`, `size` rows at a time.

    A row's `urgency` is 2 if it must be replaced now, 1 if it may wait until `size` rows do, and 0 if it is up to date.
    Rows that are up to date may be made again, to fill a group. Returns the new `held` and `urgency`.
    """

    def replace(carry: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
        held, urgency = carry
        rows = jax.lax.top_k(urgency.astype(jnp.float32), size)[1]
        return jax.tree.map(lambda old, new: old.at[rows].set(new), held, make(rows)), urgency.at[rows].set(0)

    def is_due(carry: tuple[PyTree, Array]) -> Array:
        return jnp.where(carry[1] > 1, size, carry[1]).sum() >= size

    return jax.lax.while_loop(is_due, replace, (held, urgency))


class Episodes:
    """The functions of an environment, each for a batch. `JaxEnv` describes the arguments."""

    def __init__(self, task: DynamicsTask, observation: str, goal_image: str, frame_skip: int) -> None:
        self.task, self.observation, self.goal_image, self.frame_skip = task, observation, goal_image, frame_skip

    def _sampled(self, indices: Array) -> Record:
        """The first states of episodes with their goals, and for pixels the states that the goal images show."""
        first = self.task.reset(indices)
        goal = self.task.goal(first)
        episodes = Record(table=first, target=Target.of(first, goal), is_held_out=self.task.is_held_out(goal))
        if self.observation != "pixels":
            return episodes
        return episodes.replace(pictured=self.task.solved(first) if self.goal_image == "table" else goal)

    def _goal_images(self, episodes: Record) -> Record:
        """The goal images, and the masks of the objects in them that must move."""
        frame, has_goal = self.task.observe(episodes.pictured), episodes.target.matches.any(axis=-1)
        ids = jnp.where(has_goal, np.arange(1, self.task.slots + 1, dtype=np.uint8), np.uint8(255))
        return Record(
            goal=frame.image, goal_mask=(frame.mask[..., None] == ids[:, None, None]).any(-1).astype(np.uint8)
        )

    def unstarted(self, next_index: Array) -> EnvState:
        """Environments that hold only zeros, and that `restarted` takes to the episodes `next_index` [B, 2]."""
        spare = jax.eval_shape(self._sampled, next_index)
        images = jax.eval_shape(self._goal_images, spare) if self.observation == "pixels" else None
        spare, images = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), (spare, images))
        time, has_spare = jnp.zeros(len(next_index), jnp.int32), jnp.zeros(len(next_index), bool)
        return EnvState(spare, time=time, next_index=next_index, spare=spare, has_spare=has_spare, images=images)

    def restarted(self, state: EnvState, is_due: Array) -> EnvState:
        """Begin the next episode in the environments that `is_due` [B] marks."""
        sampled, drawn = (max(1, int(share * len(is_due))) for share in (_SAMPLED_SHARE, _DRAWN_SHARE))
        urgency = ~state.has_spare * (1 + is_due.astype(jnp.int32))
        spare, urgency = _filled(state.spare, lambda rows: self._sampled(state.next_index[rows]), urgency, sampled)
        episodes, images = where_rows(is_due, spare, Record({name: state[name] for name in spare})), state.images

        def draw(rows: Array) -> Record:
            return self._goal_images(jax.tree.map(lambda field: field[rows], episodes))

        return state.replace(
            **episodes,
            time=jnp.where(is_due, 0, state.time),
            next_index=state.next_index + is_due[:, None] * np.array([0, 1], np.uint32),
            spare=spare,
            has_spare=(urgency == 0) & ~is_due,
            images=images and _filled(images, draw, 2 * is_due.astype(jnp.int32), drawn)[0],
        )

    def advanced(self, state: EnvState, actions: Array) -> tuple[EnvState, Array, Array]:
        """Take one step, and return the state, the reward [B], and whether the goal is reached [B].

        With a frame skip, the action is repeated and the rewards are summed, until the goal is reached.
        """
        goals = jnp.maximum(state.target.matches.any(axis=-1).sum(axis=-1, dtype=jnp.float32), 1)

        def once(table: State) -> tuple[State, Array, Array]:
            table = self.task.step(table, actions)
            misses = state.target.misses(table.positions, table.angles)
            return table, -misses.sum(axis=-1) / goals, misses.max(axis=-1) <= TOLERANCE

        def repeat(_: int, before: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
            table, reward, is_reached = once(before[0])
            return where_rows(before[2], before, (table, before[1] + reward, is_reached))

        start = state.table, jnp.zeros_like(goals), jnp.zeros_like(state.has_spare)
        table, reward, is_reached = (
            once(state.table) if self.frame_skip == 1 else jax.lax.fori_loop(0, self.frame_skip, repeat, start)
        )
        return state.replace(table=table, time=state.time + 1), reward, is_reached

    def observed(self, state: EnvState) -> Array | dict[str, Array]:
        """What the agent is shown."""
        table, target, kind = state.table, state.target, self.task.options["goal"]
        if self.observation == "pixels":
            return {"pixels": self.task.observe(table).image, **state.images}
        places = target.places[:, : self.task.options["goal_objects"]] if kind == "places" else target.places[:, 0]
        fields: Document = {name: table[name] for name in (*MOVING, "factors")} | {"goal": places}
        fields |= {"goal_angle": target.angles[:, :1]} if target.angles is not None else {}
        if self.observation == "state":
            return fields
        counts = self.task.world.space.shape
        factor, value = np.array([(factor, value) for factor, count in enumerate(counts) for value in range(count)]).T
        fields["factors"] = (table.factors[..., factor] == value).astype(jnp.float32)
        for name in fields.keys() & {"angles", "goal_angle"}:
            fields[name] = jnp.concatenate([jnp.cos(fields[name]), jnp.sin(fields[name])], axis=1)
        # Without the barrier, XLA would compute the fields inside the concatenation, one number at a time.
        return jnp.concatenate(
            jax.lax.optimization_barrier([each.reshape(len(each), -1) for each in fields.values()]), 1
        )
