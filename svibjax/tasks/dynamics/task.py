"""The dynamics tasks."""

import functools
from collections.abc import Callable
from typing import Any, Self, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.core.compiling import compiled
from svibjax.core.errors import SvibjaxError, check_integer, match_name
from svibjax.core.mapping import WHOLE_SHARD, examples_per_chunk, map_examples
from svibjax.core.records import Record
from svibjax.core.splits import SplitFamily, check_traceable_alpha
from svibjax.core.types import Alpha, Document, ExampleIndices, FactorValue, Tensor
from svibjax.renderers.rendering import Frame
from svibjax.renderers.settings import check_softness
from svibjax.tasks.dynamics.definitions import OWN_IDS, TASK_IDS, built_in_definition, parse_definition
from svibjax.tasks.dynamics.looks import FLOORS
from svibjax.tasks.dynamics.options import NEUTRAL_AT_DEFAULT, DynamicsOptions
from svibjax.tasks.dynamics.records import MOVING, State, Trajectories, is_rendered
from svibjax.tasks.dynamics.render import POSED, ClipRenderer
from svibjax.tasks.dynamics.sampler import arguments
from svibjax.tasks.dynamics.sampler.counterfactuals import Revision
from svibjax.tasks.dynamics.sampler.episodes import Recording, Replay, Step, Substeps, state_at
from svibjax.tasks.dynamics.sampler.expert import Rehearsals, Solution
from svibjax.tasks.dynamics.sampler.goals import GOAL_STEPS, GoalSampler
from svibjax.tasks.dynamics.sampler.policies import OwnPolicy, PolicyName, is_own
from svibjax.tasks.dynamics.sampler.settings import SettingSampler
from svibjax.tasks.dynamics.sampler.simulation import Laws, Simulator, laws_of
from svibjax.tasks.dynamics.sampler.starts import Source, StartSampler, check_room
from svibjax.tasks.dynamics.vocabulary import MAX_OBJECTS, PROPERTIES
from svibjax.tasks.factor_worlds.counts import check_counts_apart
from svibjax.tasks.factor_worlds.hidden_splits import answerable_family
from svibjax.tasks.factor_worlds.interventions import per_episode, value_index
from svibjax.tasks.factor_worlds.user_functions import without_imports
from svibjax.tasks.options import check_frames
from svibjax.tasks.rendering import RenderOptions, RenderRequest
from svibjax.tasks.task import Codes, Task

_state_at = compiled(lambda given: state_at(*given))
_LEAST_REHEARSED = 256  # episodes that the expert rehearses at once, so that the solver's batches are large


class DynamicsTask(Task[Trajectories]):
    """A dynamics task: a pusher moves objects on a table, and a hidden rule gives them their physical properties.

    `svibjax.make` builds it for the ids `dynamics/<world>/<rule>` and for users' definitions. `batch` gives episodes
    whose actions were chosen by the option `policy`, as `Trajectories`. `reset`, `step` and `observe` let you act
    yourself. docs/dynamics.md lists the options.

    Attributes:
        world: The world, with its factors (`space`).
        rule: The hidden rule, with its class (`kind`, such as "S-A"), the factors on which each property depends
            (`parents`), and the `table` [binds, 4] of the mass, drag, bounce and charge of every bind (combination of
            factor values).
        contact_rule: The rule that changes the factors of objects when they meet, or None.
        holdout: The condition on the objects that only the test split shows, with its `text`; or None.
        steps: The number of actions in a recorded episode.
        slots: The length of the object axis, which is the same in all splits.
        counts: The numbers of objects that this split's episodes may have.
        goal_steps: The number of steps within which a goal should be reached: 64 for each object that has one.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("dynamics/dsprites/S-A", image_size=32)
        >>> task.rule.parents
        {'mass': ('color',)}
        >>> state = task.reset(np.arange(8))
        >>> state = task.step(state, np.ones((8, 2), np.float32))
        >>> task.observe(state).image.shape
        (8, 32, 32, 3)
    """

    version = 2
    split_sizes = {"train": 64_000, "val": 10_000, "test_id": 10_000, "test": 10_000}  # noqa: RUF012
    frames = ("frames",)
    record_type = Trajectories
    options_type = DynamicsOptions
    quantities = ("frame_numbers", "start_time")
    scene_fields = (*POSED, "factors", "object_present")
    scene_field_rank = 3

    def __init__(self, task_id: str, **given: object) -> None:
        aims: Document = {name: given[name] for name in ("policy", "goal", "goal_objects") if name in given}
        chosen = DynamicsOptions(**aims).checked(task_id)
        self.goal_steps: int = GOAL_STEPS * chosen.moved_objects
        super().__init__(task_id, **({"steps": self.goal_steps} if chosen.seeks_goal else {}) | given)
        options, document = self.options, given.get("definition")
        OWN_IDS.check_definition(task_id, document)
        definition = built_in_definition(task_id) if document is None else parse_definition(document)
        if document is not None:
            options["definition"] = definition.document
        self._definition = definition.with_holdout(options["holdout"])
        self.holdout = self._definition.holdout
        options["holdout"] = self.holdout.text if self.holdout and self.holdout != definition.holdout else None
        if options["objects"] == definition.counts:
            options["objects"] = None
        self.world, self.rule, self.contact_rule = definition.world, definition.rule, definition.contact_rule
        usual, held_out = options["objects"] or definition.counts, options["test_objects"] or ()
        check_counts_apart(usual, held_out)
        self.steps: int = options["steps"]
        self.slots: int = max(usual + held_out)
        check_room(self.world, "objects" if self.slots in usual else "test_objects", self.slots)
        self._is_test = options["split"] == "test"
        self.counts: tuple[int, ...] = held_out if held_out and self._is_test else usual
        if self._is_test and not self._definition.lacks_code and not len(self._family.test):
            raise SvibjaxError(
                f"{task_id} needs nearly all of its {self.world.space.size} binds to show its rule, so it has no test "
                "split; list more values, let the rule read fewer factors, or use test_id."
            )
        if chosen.moved_objects > self.slots:
            raise SvibjaxError(
                f"The goal needs {chosen.goal_objects} objects, and a table has {self.slots}; lower goal_objects, or "
                "raise objects."
            )
        self._goals = GoalSampler(self.world, chosen.moved_objects, chosen.goal == "pose")
        self._seeks_goal = chosen.seeks_goal
        self._check_setting()
        self._policy: str | OwnPolicy = options["policy"]
        if callable(function := chosen.policy.function if isinstance(chosen.policy, PolicyName) else chosen.policy):
            sampler, source = self.sampler(None)
            first = jax.eval_shape(sampler, source, np.zeros(2, np.uint32))
            self._policy = OwnPolicy.traced(function, first, jax.eval_shape(self._goals, self.root_key, first))
            options["policy"] = self._policy.name

    def _check_setting(self) -> None:
        """Refuse a look or a camera that this world cannot have."""
        is_natural, is_varied = self.options["look"] == "natural", self.options["camera"] == "varied"
        if (is_natural or is_varied) and not self.world.is_3d:
            name = "look" if is_natural else "camera"
            raise SvibjaxError(f"{name} is for 3D tables, and {self.id} is 2D; leave it out, or use dynamics/clevr.")
        if is_natural and self.world.grounds:
            raise SvibjaxError("The natural look has floors of its own; leave look out, or remove the key ground.")
        if is_varied and self.options["occluders"]:
            raise SvibjaxError("Occluders are placed for the fixed camera; leave camera or occluders out.")

    @classmethod
    def migrate_options(cls, task_id: str, version: int, stored: Document) -> Document:
        return {name: getattr(DynamicsOptions, name) for name in NEUTRAL_AT_DEFAULT} | stored

    @classmethod
    def from_stored(cls, task_id: str, version: int, options: Document) -> Self:
        return super().from_stored(task_id, version, without_imports(options))

    def check_current(self) -> None:
        super().check_current()
        for function in self._definition.functions.values():
            function.check_loaded()

    @functools.cached_property
    def _family(self) -> SplitFamily:
        return answerable_family(self.rule, self.options["split_seed"], self.holdout)

    @functools.cached_property
    def _simulator(self) -> Simulator:
        is_charged = bool(self.rule.table[:, PROPERTIES.index("charge")].any())
        return Simulator(self.world, self.contact_rule, is_charged, self.options["noise"] > 0)

    @property
    def frames_per_example(self) -> int:
        return len(self.options["frames"] or range(self.steps + 1))

    @property
    def vocabulary(self) -> dict[str, tuple[FactorValue, ...]]:
        """The values of each factor. The factors are in the order of the last axis of `factors`."""
        return self.world.space.vocabulary

    @property
    def codes(self) -> Codes:
        codes: Codes = {key: dict(self.vocabulary) for key in ["factors", *["step_factors"] * bool(self.contact_rule)]}
        return codes | ({"ground": self._grounds} if self._grounds else {})

    @property
    def _grounds(self) -> tuple[str, ...]:
        """The names of the grounds among which each episode chooses."""
        return FLOORS if self.options["look"] == "natural" else self.world.grounds

    @property
    def binds(self) -> np.ndarray:
        """The combinations of factor indices [n, F] from which this split's objects are drawn."""
        return self.world.space.unravel(np.sort(self._flat_binds)).astype(np.int32)

    @property
    def identity(self) -> Document:
        unused = ["frames", "holdout", *["alpha"] * self._is_test]
        unused += [name for name in NEUTRAL_AT_DEFAULT if self.options[name] == getattr(DynamicsOptions, name)]
        own = {"definition": self._definition.digest} if self.id in OWN_IDS or self.holdout else {}
        return {name: value for name, value in super().identity.items() if name not in unused} | own

    def reset(self, indices: ExampleIndices, *, alpha: Alpha = None) -> State:
        """Make the first states of episodes. It can be called inside `jit`.

        Args:
            indices: One episode's index, a flat array of indices, or the `index` field of a batch.
            alpha: Replaces the task's α, the share of binds that training sees, for this call, as in `sample`.

        Returns:
            The states from which the recorded episodes with these indices start.
        """
        return self._checked(super().sample_unchecked(indices, alpha))  # type: ignore[return-value]

    def step(self, state: State, actions: Tensor) -> State:
        """Advance states by one step. The function is pure and differentiable, and can be called inside `jit`.

        Args:
            state: One state or a batch, from `reset`, `step` or `state_at`.
            actions: [B, 2]: the velocity that the pusher tries to reach, as a share of its top speed along each axis.
                Values beyond −1 and 1 are clipped.

        Returns:
            The states one step later.

        Raises:
            SvibjaxError: If an action is not finite. Inside `jit`, such an action counts as 0 and `valid` turns false.
        """
        state = arguments.checked_state(self.world, state)
        return self._map(Step(self._simulator), self.laws, state, arguments.checked_actions(actions, state))

    def rollout(self, state: State, actions: Tensor) -> Trajectories:
        """Simulate episodes under given actions. It is differentiable, and can be called inside `jit`.

        Args:
            state: The state or batch of states to start from.
            actions: [B, T, 2], as for `step`. T may be any length.

        Returns:
            The episodes, with T + 1 states each and without pixels.
        """
        return self.rollout_under(self.laws, state, actions)

    def observe(self, state: State, **options: Unpack[RenderOptions]) -> Frame:
        """Render states. It can be called inside `jit`.

        Args:
            state: One state or a batch.
            **options: The keyword arguments of `render`, except for `frames`.

        Returns:
            A record with the `image` and `mask` of each state, and any further outputs that were requested.
        """
        state = arguments.checked_state(self.world, state)
        if "frames" in options:
            raise SvibjaxError("A state is one picture, so there are no frames to choose; leave frames out.")
        drawn = self.render(arguments.as_episodes(state), **options | {"frames": 0})
        return arguments.only_frame(Record({name: drawn[name] for name in filter(is_rendered, drawn)}))

    def state_at(self, episodes: Trajectories, time: int) -> State:
        """Extract the states at one time of episodes, from which `step` and `rollout` continue as the episodes did.

        Args:
            episodes: One episode or a batch. If they have no `properties`, as when a scored model is shown them, the
                hidden rule supplies those.
            time: The number of the state, counted from 0. Negative numbers count from the end.

        Returns:
            The states at that time.
        """
        self._check_fields(episodes, ("index", "valid", "start_time", "factors", "contacts", *MOVING))
        length, space = episodes["positions"].shape[-3], self.world.space
        time = check_integer("time", time, -length, length - 1) % length
        rule = self.rule.table, space.ravel(np.eye(len(space.shape), dtype=np.int32))
        kept = Trajectories({name: field for name, field in episodes.items() if not is_rendered(name)})
        return arguments.as_batch(
            lambda batch: _state_at((batch, np.int32(time), *rule)), kept, is_bare=not np.ndim(kept.valid)
        )

    def goal(self, state: State) -> State:
        """Make the goal of each episode, of the kind that the option `goal` names. It can be called inside `jit`.

        Args:
            state: First states, as `reset` returns them.

        Returns:
            States in which the objects that must move rest at their goals. The others may end anywhere, and are absent.
        """
        return self._map_each(self._goals, self.root_key, arguments.checked_state(self.world, state))

    def solved(self, state: State) -> State:
        """Find a state that meets each episode's goal and can be reached. It can be called inside `jit`.

        Args:
            state: First states, as `reset` returns them.

        Returns:
            The whole table, with the pusher, as the expert has it on reaching the goal; `observe` turns it into a goal
                image. Where the expert fails, the objects are put at their goals in the first state, whose `time` is 0.
        """
        state = arguments.checked_state(self.world, state)
        return self._solution(state, self.goal(state), 0.0).state

    def _solution(self, first: State, goal: State, policy_noise: float) -> Solution:
        """Let the expert rehearse episodes, with this share of noise in its actions."""
        chunk = max(examples_per_chunk(self.mesh, False), _LEAST_REHEARSED)
        shared, rehearsals = (self.laws, np.float32(policy_noise)), Rehearsals(self._simulator, self.goal_steps)
        return self._map(rehearsals, shared, first, goal, chunk=chunk)

    def is_held_out(self, goal: State) -> Array:
        """Tell goals that training never has from the others. It can be called inside `jit`.

        Args:
            goal: One goal or a batch, from `goal`.

        Returns:
            For each goal, whether an object that must move has a held-out bind (combination of factor values).
        """
        binds = self.world.space.ravel(jnp.maximum(goal.factors, 0))
        return (~jnp.asarray(self.laws.is_allowed)[binds] & goal.object_present).any(axis=-1)

    def counterfactual(
        self,
        episodes: Trajectories,
        slot: int | Tensor | None = None,
        factor: str | None = None,
        value: int | FactorValue | Tensor | None = None,
        *,
        actions: Tensor | None = None,
    ) -> Trajectories:
        """Simulate episodes again with other actions, with one factor changed, or both. It can be called inside `jit`.

        The hidden rule gives a changed object its new properties. If the object then overlaps something, `valid` is
        false. Give `slot`, `factor` and `value` together, or none of them.

        Args:
            episodes: One episode or a batch of this task.
            slot: The object to change, counted from 0: one number for all episodes, or an array with one for each.
            factor: The name of a factor in `vocabulary`.
            value: The new value: an index into the factor's values, for all episodes or for each; or the value itself,
                as a string or a float.
            actions: Actions [B, T, 2] to take in place of the recorded ones.

        Returns:
            The new episodes, without pixels.

        Raises:
            SvibjaxError: If no change is given, or only some of `slot`, `factor` and `value`.
        """
        state, given = self.state_at(episodes, 0), [each is not None for each in (slot, factor, value)]
        if not all(given) and (any(given) or actions is None):
            raise SvibjaxError("A counterfactual needs a change; give slot, factor and value together, or actions.")
        if all(given):
            name, shape = match_name("factor", factor, self.world.space.names), np.shape(state.valid)
            changes = per_episode("slot", slot, self.slots, shape), value_index(self.world, name, value, shape)
            shared = np.int32(self.world.space.names.index(name)), self.rule.table
            state = self._map_each(Revision(self.world), shared, state, *changes)
        return self.rollout(state, episodes["actions"] if actions is None else actions)

    def sampler(self, alpha: Alpha) -> tuple[StartSampler | SettingSampler, Source]:
        binds = self._family.test_pool if self._is_test else self._family.ordering
        count, first = np.int32(len(self._flat_binds)), self._family.first_object_pool if self._is_test else None
        if alpha is not None:
            alpha = check_traceable_alpha(alpha)
            count = count if self._is_test else self._family.traced_count(jnp.asarray(alpha, jnp.float32))  # type: ignore[assignment]
        padded = np.resize(binds, self.world.space.size).astype(np.int32)
        counts = np.resize(self.counts, MAX_OBJECTS).astype(np.int32), np.int32(len(self.counts))
        start = StartSampler(self.world, self.slots, self.options["occluders"], self.options["policy"] == "none")
        setting = len(self._grounds), self.options["look"] == "natural", self.options["camera"] == "varied"
        source = Source(self.root_key, padded, count, *counts, self.rule.table, first)  # type: ignore[arg-type]
        return SettingSampler(start, *setting) if any(setting) else start, source

    @property
    def lineage(self) -> str:
        """The task's id, but without the name of a user's world, so that renaming a world changes no example."""
        return OWN_IDS.prefix if self.id in OWN_IDS else self.id

    @property
    def _flat_binds(self) -> np.ndarray:
        """The binds from which this split's objects are drawn, each as one row-major number."""
        return self._family.test_pool if self._is_test else self._family.train(self.options["alpha"])

    @functools.cached_property
    def laws(self) -> Laws:
        """The numeric parameters of the physics, which `rollout_under` takes.

        A contact rule makes no held-out bind in any split, so that a picture has the same future wherever it occurs.
        """
        is_allowed = ~np.isin(np.arange(self.world.space.size), self._family.test)
        return laws_of(self.root_key, self.options["noise"], self.rule.table, is_allowed)

    def _map(
        self, function: Callable[..., Any], shared: PyTree, state: Record, *more: PyTree, chunk: int = WHOLE_SHARD
    ) -> Any:
        """Run `function` over the task's devices, on one state or a batch. By default it gets a whole shard."""
        self.check_current()
        run = functools.partial(map_examples, function, self.mesh, chunk, shared)
        return arguments.as_batch(run, (state, *more) if more else state, is_bare=not np.ndim(state.valid))

    def _map_each(self, function: Callable[..., State], shared: PyTree, state: State, *more: Tensor) -> State:
        """Like `_map`, for a function of one example."""
        return self._map(function, shared, state, *more, chunk=examples_per_chunk(self.mesh, False))

    def substeps(self, state: State, actions: Tensor) -> Record:
        """Take one step, and return the solver's intermediate states.

        The audit uses them to find bodies that move further than their speed allows.

        Args:
            state: A batch of states.
            actions: [B, 2], as for `step`. They are not checked.

        Returns:
            The positions, angles and velocities [B, 1 + substeps, ...] at the start and after each substep; and
                `top_speeds` [B, substeps, O + 1], each body's highest speed in each substep, with the pusher last.
        """
        return self._map(Substeps(self._simulator), self.laws, state, actions)

    def rollout_at_means(self, state: State, actions: Tensor, laws: Laws) -> Trajectories:
        """Simulate episodes with every property at its mean value, as a simulator that does not know the rule would.

        Args:
            state: The state or batch of states to start from.
            actions: [B, T, 2], as for `rollout`.
            laws: The parameters of the physics: `task.laws`, or `task.laws.without_noise`.

        Returns:
            The episodes, without pixels.
        """
        means = self.rule.means
        laws = laws._replace(properties=np.broadcast_to(means, self.rule.table.shape))
        return self.rollout_under(laws, state.replace(properties=state.object_present[..., None] * means), actions)

    def rollout_under(self, laws: Laws, state: State, actions: Tensor) -> Trajectories:
        """Simulate episodes as `rollout` does, but under other parameters of the physics.

        Args:
            laws: A changed copy of `task.laws`, such as `task.laws.without_noise`.
            state: The state or batch of states to start from.
            actions: [B, T, 2], as for `rollout`.

        Returns:
            The episodes, without pixels.
        """
        state = arguments.checked_state(self.world, state)
        return self._map(Replay(self._simulator), laws, state, arguments.checked_actions(actions, state, has_time=True))

    def sample_unchecked(self, indices: ExampleIndices, alpha: Alpha, traced: PyTree = None) -> Trajectories:
        if is_own(self._policy) and not isinstance(self._policy, OwnPolicy):
            raise SvibjaxError(
                f"These episodes were recorded by the function {self._policy}, which no file holds; to record more, "
                "make the task again with policy= that function."
            )
        first: Any = super().sample_unchecked(indices, alpha, traced)
        goal, share = self.goal(first) if self._seeks_goal else None, self.options["policy_noise"]
        style = self._solution(first, goal, share).style if goal and self._policy == "expert" else None
        recording = Recording(self._simulator, self._policy, self.steps)
        return self._map(recording, (self.laws, np.float32(share)), first, goal, style)

    def is_rendered(self, field: str) -> bool:
        return is_rendered(field)

    def draw(self, scenes: Trajectories, request: RenderRequest) -> dict[str, Array]:
        length = scenes.positions.shape[1]
        is_whole = request.frames is None and length == self.steps + 1
        frames = check_frames(self.options["frames"] if is_whole else request.frames, length)
        renderer = ClipRenderer(self.world, frames, request.settings(self.mesh, is_3d=self.world.is_3d))
        inputs = arguments.drawn_fields(self.world, scenes)
        return map_examples(renderer, self.mesh, WHOLE_SHARD, check_softness(request.softness), inputs)


def as_interactive(task: object) -> DynamicsTask:
    """Return `task` if it is a dynamics task, and raise otherwise."""
    if not isinstance(task, DynamicsTask):
        name = task.id if isinstance(task, Task) else task
        raise SvibjaxError(f"{name!r} is no interactive task; pass one like svibjax.make('dynamics/dsprites/S-A').")
    return task


TASKS = dict.fromkeys(TASK_IDS, DynamicsTask)
