"""Advance a batch of states by one step: add noise, run the physics solver, and apply the contact rule.

A *contact rule* changes the factors of objects when they meet. B counts episodes and O object slots. Lengths are in
table widths, and time is in steps.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import example_key, random_words, uniform
from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.physics.planar import solver
from svibjax.physics.planar.impulses import Body, Motion
from svibjax.physics.planar.outlines import Vec2
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.vocabulary import PUSHER_FORCE, PUSHER_SPEED, footprint_rows, footprints
from svibjax.tasks.factor_worlds.rules import Rule
from svibjax.tasks.factor_worlds.worlds import World

# The numbers of an episode's separate random streams. The first state uses the episode's key itself.
NOISE, POLICY, GOAL, STYLE, SCENERY = range(1, 6)
_PUSHER_PROPERTIES = np.array([1.0, 0.0, 1.0, 0.0], np.float32)  # mass, drag, bounce and charge


class Laws(NamedTuple):
    """The numeric parameters of a task's physics. They are arguments, so changing them compiles nothing.

    Attributes:
        root: The task's root key, from which noise and the policy's actions are drawn.
        noise: The standard deviation of the random kick to each object's velocity in each step.
        force: The most by which the pusher's motor changes its velocity in one step.
        properties: [binds, 4]: the mass, drag, bounce and charge of each bind (combination of factor values), in
            row-major order.
        is_allowed: [binds]: whether a contact rule may produce each bind.
    """

    root: Tensor
    noise: Tensor | np.float32
    force: Tensor | np.float32
    properties: Tensor
    is_allowed: Tensor

    @property
    def without_noise(self) -> "Laws":
        """The same laws without random kicks, as for a predictor that knows everything except the noise."""
        return self._replace(noise=np.float32(0))


def laws_of(root: np.ndarray, noise: float, properties: np.ndarray, is_allowed: np.ndarray) -> Laws:
    return Laws(root, np.float32(noise), np.float32(PUSHER_FORCE), properties, is_allowed)


def stream_key(root: Tensor, index: Array, stream: int) -> Array:
    """The random key for one use within the episode `index`, derived from the task's `root` key.

    `stream` names the use: `NOISE` for the kicks to objects, `POLICY` for the recorded actions, `GOAL` for the
    goal, `STYLE` for the expert's ways of steering, or `SCENERY` for the camera, the ground and the sun.
    """
    return jax.random.fold_in(example_key(jnp.asarray(root), index), stream)


def centred(words: Array) -> Array:
    """Convert random uint32 values to uniform floats with mean 0 and variance 1."""
    return (uniform(words) - 0.5) * 12**0.5


class _RowOrder(NamedTuple):
    """Converts between a state's fields and the solver's arrays [N, B], whose rows are the objects, then the pusher.

    The solver resolves simultaneous contacts in the order of its rows. So the objects are sorted by position, from left
    to right, and the order of their slots, which no picture shows, has no effect on the motion.

    Attributes:
        row_of_slot: [B, O]: the solver's row for each slot.
        slots: [B, O]: the slot in each of the solver's rows.
    """

    row_of_slot: Array
    slots: Array

    @staticmethod
    def of(state: State) -> "_RowOrder":
        x, y, numbers = state.positions[..., 0], state.positions[..., 1], np.arange(state.angles.shape[1])
        is_before: Tensor = numbers < numbers[:, None]  # ties go by slot, and only absent objects can tie in both axes
        for axis in (y, x):
            is_before = jnp.where(axis[:, None] == axis[..., None], is_before, axis[:, None] < axis[..., None])
        row_of_slot = is_before.sum(axis=2, dtype=jnp.int32)
        return _RowOrder(row_of_slot, (row_of_slot[:, None] == numbers[:, None]).argmax(axis=2))

    def to_rows(self, objects: Array, pusher: Array | float) -> Array:
        """Arrange a scalar of the objects [B, O] and of the pusher [B] as the solver's rows [N, B].

        The pusher is repeated where that makes the number of rows even.
        """
        pushers = jnp.broadcast_to(jnp.asarray(pusher, objects.dtype), (2 - objects.shape[1] % 2, len(objects)))
        return jnp.concatenate([_gather(objects, self.slots).T, pushers])

    def vectors(self, objects: Array, pusher: Array) -> Vec2:
        """Apply `to_rows` to both components of vectors [B, O, 2] and [B, 2]."""
        return Vec2(*(self.to_rows(objects[..., axis], pusher[..., axis]) for axis in range(2)))

    def by_slot(self, values: Array) -> Array:
        """Convert the solver's rows [N, ..., B] back to slots [B, O + 1, ...], with the pusher last."""
        rows, count = jnp.moveaxis(values, -1, 0), self.row_of_slot.shape[1]
        return jnp.concatenate([_gather(rows[:, :count], self.row_of_slot), rows[:, count : count + 1]], axis=1)

    def fields(self, motions: Motion) -> dict[str, Array]:
        """Convert the solver's motions to the `MOVING` fields of a state."""
        positions, velocities = (self.by_slot(jnp.stack(each, axis=1)) for each in (motions.position, motions.velocity))
        return {
            "positions": positions[:, :-1],
            "angles": self.by_slot(motions.angle)[:, :-1],
            "velocities": velocities[:, :-1],
            "angular_velocities": self.by_slot(motions.spin)[:, :-1],
            "pusher_positions": positions[:, -1],
            "pusher_velocities": velocities[:, -1],
        }

    def contacts(self, touches: solver.Touches) -> Array:
        """Convert the solver's touches to a state's `contacts` [B, O, O + 2]."""
        touched = self.by_slot(self.by_slot(touches.bodies).T).swapaxes(1, 2)
        return jnp.concatenate([touched, self.by_slot(touches.walls)[..., None]], axis=2)[:, :-1]


def _gather(objects: Array, numbers: Array) -> Array:
    """Pick the rows `numbers` [B, O] of `objects` [B, O, ...], separately in each episode."""
    return jnp.take_along_axis(objects, jnp.expand_dims(numbers, range(2, objects.ndim)), 1, mode="promise_in_bounds")


@dataclasses.dataclass(frozen=True)
class Simulator:
    """Advances a batch of states by one step.

    It holds only what changes the structure of the compiled program, so that tasks share one. The numbers are in
    `Laws`.
    """

    world: World
    contact_rule: Rule | None
    is_charged: bool
    is_noisy: bool

    def __call__(self, laws: Laws, state: State, actions: Array) -> State:
        row_order = _RowOrder.of(state)
        motions, touches = solver.step(
            *self._solver_inputs(laws, row_order, state, actions), is_charged=self.is_charged
        )
        after = state.replace(
            **row_order.fields(motions),
            contacts=row_order.contacts(touches),
            time=state.time + 1,
            valid=state.valid & jnp.isfinite(actions).all(axis=-1),
        )
        return self._apply_contact_rule(laws, state, after) if self.contact_rule else after

    def substeps(self, laws: Laws, state: State, actions: Array) -> Record:
        """Take one step, and return what happens within it, for the audit.

        Returns:
            The `MOVING` fields [B, 1 + substeps, ...], at the start and after each of the solver's `DURATIONS`; and
                `top_speeds` [B, substeps, O + 1], each body's highest speed in each substep, with the pusher last.
        """
        row_order = _RowOrder.of(state)
        bodies, first, motors = self._solver_inputs(laws, row_order, state, actions)
        path = solver.path(bodies, first, motors, is_charged=self.is_charged)
        motions = jax.tree.map(lambda start, later: jnp.concatenate([start[None], later]), first, path.motions)
        top_speeds = jax.vmap(row_order.by_slot, out_axes=1)(path.top_speed)
        return Record(jax.vmap(row_order.fields, out_axes=1)(motions), top_speeds=top_speeds)

    def _kicks(self, laws: Laws, state: State) -> Array:
        """The random changes [B, O, 2] of the objects' velocities, which the episode's index and the time decide."""

        def words(index: Array, time: Array) -> Array:
            return random_words(jax.random.fold_in(stream_key(laws.root, index, NOISE), time), state.velocities[0].size)

        kicks = centred(jax.vmap(words)(state.index, state.time)).reshape(state.velocities.shape)
        return laws.noise * kicks * state.object_present[..., None]

    def _solver_inputs(
        self, laws: Laws, row_order: _RowOrder, state: State, actions: Array
    ) -> tuple[Body, Motion, solver.Motor]:
        """The bodies, motions and motors that the solver takes. The velocities include the random kicks."""
        velocities = state.velocities + self._kicks(laws, state) if self.is_noisy else state.velocities
        present, to_rows = state.object_present, row_order.to_rows
        rows = to_rows(jnp.where(present, footprint_rows(self.world, state.factors), 0), -1)
        shapes = jax.tree.map(lambda column: jnp.asarray(column)[rows], footprints(self.world))
        properties = jnp.where(present[..., None], state.properties, _PUSHER_PROPERTIES)
        mass, drag, bounce, charge = (
            to_rows(properties[..., column], own) for column, own in enumerate(_PUSHER_PROPERTIES)
        )
        is_pusher = (np.arange(len(rows)) == present.shape[1])[:, None]
        is_there = to_rows(present, False) | is_pusher
        bodies = Body(shapes.outline, 1 / mass, 1 / (mass * shapes.gyration), drag, bounce, charge, is_there)
        angle = to_rows(state.angles, 0.0)
        motions = Motion(
            row_order.vectors(state.positions, state.pusher_positions),
            Vec2(jnp.cos(angle + shapes.heading), jnp.sin(angle + shapes.heading)),
            angle,
            row_order.vectors(velocities, state.pusher_velocities),
            to_rows(state.angular_velocities, 0.0),
        )
        wanted = row_order.vectors(jnp.zeros_like(state.velocities), PUSHER_SPEED * clipped(actions))
        return bodies, motions, solver.Motor(wanted, jnp.broadcast_to(laws.force * is_pusher, angle.shape))

    def _apply_contact_rule(self, laws: Laws, before: State, state: State) -> State:
        """Rewrite the factors and properties of the objects that began to touch another object in this step.

        If an object meets several at once, `other` is the nearest of them, and the leftmost in a tie. A change that
        would make a bind outside `laws.is_allowed` is skipped.
        """
        assert self.contact_rule is not None
        met = (state.contacts & ~before.contacts)[..., :-2]
        apart = jnp.where(met, ((state.positions[:, None] - state.positions[:, :, None]) ** 2).sum(axis=-1), jnp.inf)
        is_nearest = apart == apart.min(axis=-1, keepdims=True)
        partner = jnp.where(is_nearest, _RowOrder.of(state).row_of_slot[:, None], met.shape[-1]).argmin(axis=-1)

        def paired(own: Array) -> Array:
            return jnp.stack([own, _gather(own, partner)], axis=-2)

        # these stand in for offsets, since the rule needs only `quadrant`
        sides = jnp.where(state.positions >= 0.5, 1, -1)
        factors = self.contact_rule.step(paired(state.factors), paired(sides))[0][..., 0, :].astype(jnp.int32)
        binds = self.world.space.ravel(factors)
        fires = (met.any(axis=-1) & jnp.asarray(laws.is_allowed)[binds])[..., None]
        return state.replace(
            factors=jnp.where(fires, factors, state.factors),
            properties=jnp.where(fires, jnp.asarray(laws.properties)[binds], state.properties),
        )


def clipped(actions: Array) -> Array:
    """Clip actions to [−1, 1], and replace an action that is not finite by 0.

    Exactly at the limits the whole gradient passes, whereas `jnp.clip` would halve it.
    """
    actions = jnp.where(jnp.isfinite(actions).all(axis=-1, keepdims=True), actions, 0)
    return jnp.where(jnp.abs(actions) <= 1, actions, jnp.sign(actions))
