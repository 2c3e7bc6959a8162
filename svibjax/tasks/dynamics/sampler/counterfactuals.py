"""Counterfactual first states, in which one factor of one object is changed."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.core.types import Tensor
from svibjax.physics.planar.outlines import Outline, Pose, Vec2, nearest_contact, wall_contact
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.vocabulary import PIXEL, footprint_rows, footprints
from svibjax.tasks.factor_worlds.worlds import World


@dataclasses.dataclass(frozen=True)
class Revision:
    """Sets one factor of one object in a state, and gives the object the properties that its new factors imply.

    Nothing moves to make room, so the state becomes invalid if the new outline overlaps something by `PIXEL`, 1/128 of
    the table's width, or more.
    """

    world: World

    def __call__(self, shared: tuple[Array, Tensor], job: tuple[State, Array, Array]) -> State:
        (axis, properties), (state, slot, value), space = shared, job, self.world.space
        fits = (slot >= 0) & (slot < len(state.factors)) & state.object_present[slot]
        fits &= (value >= 0) & (value < jnp.array(space.shape)[axis])
        factors = jnp.where(fits, state.factors.at[slot, axis].set(value), state.factors)
        own = jnp.asarray(properties)[space.ravel(factors[slot])]
        state = state.replace(
            factors=factors, properties=jnp.where(fits, state.properties.at[slot].set(own), state.properties)
        )
        return state.replace(valid=state.valid & fits & (self._least_gap(state, slot) > -PIXEL))

    def _least_gap(self, state: State, slot: Array) -> Array:
        """The smallest gap between the object in `slot` and any other body or wall. An overlap is negative."""
        rows = jnp.append(footprint_rows(self.world, state.factors), -1)
        shapes = jax.tree.map(lambda column: jnp.asarray(column)[rows], footprints(self.world))
        angles = jnp.append(state.angles, 0.0) + shapes.heading
        places = jnp.concatenate([state.positions, state.pusher_positions[None]])
        poses = Pose(Vec2(*places.T), Vec2(jnp.cos(angles), jnp.sin(angles)))
        own: tuple[Outline, Pose] = jax.tree.map(lambda field: field[slot], (shapes.outline, poses))
        is_other = jnp.append(state.object_present, True) & (jnp.arange(len(rows)) != slot)
        gaps = jnp.where(is_other, nearest_contact(*own, shapes.outline, poses).gap, 1.0)
        return jnp.stack([gaps.min(), *(wall_contact(*own, axis).gap for axis in range(2))]).min()
