"""One step of a batch of tables: the solver, then noise's and the contact rule's part in it."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import example_key, random_words, uniform
from svibjax.core.types import Tensor
from svibjax.physics import solver
from svibjax.physics.impulses import Body, Motion
from svibjax.physics.outlines import Vec2
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.vocabulary import PUSHER_FORCE, PUSHER_SPEED, footprint_rows, footprints
from svibjax.tasks.studio.rule_text import TextRule
from svibjax.tasks.studio.worlds import World

NOISE, POLICY, GOAL = range(1, 4)  # an episode's streams of random words, beside that of its first state
_PUSHER = np.array([1.0, 0.0, 1.0, 0.0], np.float32)  # its properties


class Laws(NamedTuple):
    """The numbers of a task's physics. A contact rule makes only the binds that `is_allowed` marks."""

    root: Tensor
    noise: Tensor | np.float32
    force: Tensor | np.float32
    properties: Tensor
    is_allowed: Tensor


def laws_of(root: np.ndarray, noise: float, properties: np.ndarray, is_allowed: np.ndarray) -> Laws:
    return Laws(root, np.float32(noise), np.float32(PUSHER_FORCE), properties, is_allowed)


def stream_key(root: Tensor, index: Array, stream: int) -> Array:
    return jax.random.fold_in(example_key(jnp.asarray(root), index), stream)


def centred(words: Array) -> Array:
    """Uniform, with mean 0 and variance 1."""
    return (uniform(words) - 0.5) * 12**0.5


def _planes(objects: Array, pusher: Array | float) -> Array:
    """[B, O] and [B] as [N, B]. Where the count would be odd, the pusher comes twice."""
    extra = 2 - objects.shape[1] % 2
    return jnp.concatenate([objects.T, jnp.broadcast_to(jnp.asarray(pusher, objects.dtype), (extra, len(objects)))])


def _vectors(objects: Array, pusher: Array) -> Vec2:
    return Vec2(*(_planes(objects[..., axis], pusher[..., axis]) for axis in range(2)))


@dataclasses.dataclass(frozen=True)
class Simulator:
    """It holds only what shapes the program, so that tasks share one."""

    world: World
    contact_rule: TextRule | None
    is_charged: bool
    is_noisy: bool

    def __call__(self, laws: Laws, state: State, actions: Array) -> State:
        is_finite = jnp.isfinite(actions).all(axis=-1)
        actions = clipped(actions)
        if self.is_noisy:
            state = state.replace(velocities=state.velocities + self._kicks(laws, state))
        after = self._moved(laws, state, actions).replace(time=state.time + 1, valid=state.valid & is_finite)
        return self._rewritten(laws, state, after) if self.contact_rule else after

    def _kicks(self, laws: Laws, state: State) -> Array:
        def words(index: Array, time: Array) -> Array:
            return random_words(jax.random.fold_in(stream_key(laws.root, index, NOISE), time), state.velocities[0].size)

        kicks = centred(jax.vmap(words)(state.index, state.time)).reshape(state.velocities.shape)
        return laws.noise * kicks * state.object_present[..., None]

    def _moved(self, laws: Laws, state: State, actions: Array) -> State:
        present, slots = state.object_present, state.object_present.shape[1]
        rows = _planes(jnp.where(present, footprint_rows(self.world, state.factors), 0), -1)
        shapes = jax.tree.map(lambda column: jnp.asarray(column)[rows], footprints(self.world))
        properties = jnp.where(present[..., None], state.properties, _PUSHER)
        mass, drag, bounce, charge = (_planes(properties[..., column], own) for column, own in enumerate(_PUSHER))
        is_pusher = (np.arange(len(rows)) == slots)[:, None]
        is_there = _planes(present, False) | is_pusher
        bodies = Body(shapes.outline, 1 / mass, 1 / (mass * shapes.gyration), drag, bounce, charge, is_there)
        angle = _planes(state.angles, 0.0)
        motions = Motion(
            _vectors(state.positions, state.pusher_positions),
            Vec2(jnp.cos(angle + shapes.heading), jnp.sin(angle + shapes.heading)),
            angle,
            _vectors(state.velocities, state.pusher_velocities),
            _planes(state.angular_velocities, 0.0),
        )
        wanted = _vectors(jnp.zeros_like(state.velocities), PUSHER_SPEED * actions)
        motors = solver.Motor(wanted, jnp.broadcast_to(laws.force * is_pusher, angle.shape))
        motions, touches = solver.step(bodies, motions, motors, is_charged=self.is_charged)
        position, velocity = (
            jnp.stack([plane.T for plane in each], axis=-1) for each in (motions.position, motions.velocity)
        )
        contacts = jnp.concatenate([touches.bodies[:slots, : slots + 1], touches.walls[:slots, None]], axis=1)
        return state.replace(
            positions=position[:, :slots],
            angles=motions.angle[:slots].T,
            velocities=velocity[:, :slots],
            angular_velocities=motions.spin[:slots].T,
            pusher_positions=position[:, slots],
            pusher_velocities=velocity[:, slots],
            contacts=jnp.moveaxis(contacts, -1, 0),
        )

    def _rewritten(self, laws: Laws, before: State, state: State) -> State:
        """An object that meets several others in one step has the one in the lowest slot as `other`."""
        assert self.contact_rule is not None
        met = (state.contacts & ~before.contacts)[..., :-2]
        partner = met.argmax(axis=-1)[..., None]

        def paired(own: Array) -> Array:
            return jnp.stack([own, jnp.take_along_axis(own, partner, axis=1)], axis=-2)

        sides = jnp.where(state.positions >= 0.5, 1, -1)  # all that `quadrant` needs
        factors = self.contact_rule.step(paired(state.factors), paired(sides))[0][..., 0, :].astype(jnp.int32)
        binds = self.world.space.ravel(factors)
        fires = (met.any(axis=-1) & jnp.asarray(laws.is_allowed)[binds])[..., None]
        return state.replace(
            factors=jnp.where(fires, factors, state.factors),
            properties=jnp.where(fires, jnp.asarray(laws.properties)[binds], state.properties),
        )


def clipped(actions: Array) -> Array:
    """An action that is not finite counts as 0. At the limits the whole gradient passes, where `clip` halves it."""
    actions = jnp.where(jnp.isfinite(actions).all(axis=-1, keepdims=True), actions, 0)
    return jnp.where(jnp.abs(actions) <= 1, actions, jnp.sign(actions))
