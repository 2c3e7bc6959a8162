"""An interaction network (Battaglia et al., 2016) that predicts motion from true states and factors.

A body is an object on the table, or the pusher that the actions steer. Its outline is the 2D shape with which it
collides. The features of a pair of bodies are expressed along and across the normal at their outlines' nearest points.
Mass, drag, restitution, friction and the pusher's motor are all learned. Only bodies that touch interact, so the
network cannot model charge.

States are [B, N, 6]: x, y, the angle and their rates of change, for N bodies of which the pusher is the last. Lengths
are in table widths.
"""

import operator

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from svibjax.baselines.nets.factory import LayerFactory
from svibjax.baselines.nets.layers import Inputs, mlp, weighted_mean
from svibjax.baselines.nets.model import Model
from svibjax.evaluation.problem import Shape
from svibjax.physics.planar.outlines import Outline, Pose, Vec2, nearest_contact, wall_contact

_SPEED, _ARM = 0.05, 0.1  # typical speed and lever arm, which scale the features to about 1
_FEATURES = 9
POSE_UNITS = np.array([_SPEED, _SPEED, 2 * _SPEED / _ARM], np.float32)  # errors in x, y and the angle that count alike


def as_outline(fields: Array) -> Outline:
    """Unpack outlines whose seven fields are stacked on the first axis."""
    tip, x, y, length, rounding, has_three, is_star = fields
    return Outline(tip, Vec2(x, y), length, rounding, has_three > 0, is_star > 0)


def _contacts(inputs: Inputs, states: Array) -> Array:
    """[B, N, N + 2, 5]: each body's nearest contact with each other body, and with a wall along each of the two axes.

    A contact is its point (2), its normal (2) and the gap (1), which is negative if the two overlap.
    """
    outline, count = as_outline(jnp.moveaxis(inputs["outlines"], (2, 0), (0, 2))), states.shape[1]
    body_x, body_y, angle = states[..., :3].T
    body = outline, Pose(Vec2(body_x, body_y), Vec2(jnp.cos(angle), jnp.sin(angle)))
    firsts, seconds = np.triu_indices(count, 1)
    first, second = (jax.tree.map(operator.itemgetter(rows), body) for rows in (firsts, seconds))
    pairs = nearest_contact(*first, *second)
    found = jnp.stack(jax.tree.leaves(pairs), axis=-1)
    found = found.at[..., 4].add(~(inputs["present"].T[firsts] & inputs["present"].T[seconds]))
    table = jnp.ones((count, count, *found.shape[1:])).at[firsts, seconds].set(found)
    table = table.at[seconds, firsts].set(found * np.array([1, 1, -1, -1, 1], np.float32))
    walls = [jnp.stack(jnp.broadcast_arrays(*jax.tree.leaves(wall_contact(*body, axis))), -1) for axis in range(2)]
    return jnp.moveaxis(jnp.concatenate([table, jnp.stack(walls, axis=1)], axis=1), 2, 0)


def _along_and_across(vectors: Array, normal: Array) -> tuple[Array, Array]:
    """Split 2D vectors into their components along a unit normal and across it."""
    return (vectors * normal).sum(axis=-1), normal[..., 0] * vectors[..., 1] - normal[..., 1] * vectors[..., 0]


class ContactModel(Model):
    """The learned physics that the interaction network shares with the keypoint model.

    Each step has `substeps` parts. In each, every body moves freely, and then receives the summed effects of its
    deepest contacts, of which `relations` is the number. `code` is the size of the embedding that is learned for each
    object from its `features` numbers. The methods take the bodies' `outlines` and `present` as `inputs`.
    """

    def __init__(
        self, factory: LayerFactory, features: int, *, code: int, width: int, substeps: int, relations: int
    ) -> None:
        self.substeps, self.relations = substeps, relations
        self.objects = mlp(factory, features, width, width, code + 1, gain=0.3)
        self.fixed = factory.parameter((2, code + 1), 0.5)
        self.motor = mlp(factory, 2, 16, 1, gain=0.1)
        self.top_speed = factory.parameter((), 0.1)
        self.effects = mlp(factory, _FEATURES + 2 * code, width, width, width, 10, gain=0.1)

    def codes(self, features: Array) -> Array:
        """[B, N + 2, code + 1]: the embedding of each object, the pusher and two walls, with its drag appended."""
        objects = self.objects(features).astype(jnp.float32)
        fixed = self.fixed[...][np.array([0, 1, 1])]
        return jnp.concatenate([objects, jnp.broadcast_to(fixed, (len(objects), *fixed.shape))], axis=1)

    def _move_freely(self, codes: Array, states: Array, actions: Array) -> Array:
        """Advance one substep without contacts: the motor accelerates the pusher, drag acts, and all bodies move."""
        wanted = actions * jnp.exp(self.top_speed[...]) - states[:, -1, 3:5] / _SPEED
        size = jnp.sqrt((wanted**2).sum(axis=-1, keepdims=True) + 1e-6)
        gain = nnx.sigmoid(self.motor(jnp.concatenate([size, jnp.log(size)], axis=-1)) - 2)
        rates = states[..., 3:].at[:, -1, :2].add(_SPEED * gain * wanted)
        rates *= 1 - 0.1 / self.substeps * codes[:, :-2, -1:]
        return jnp.concatenate([states[..., :3] + rates / self.substeps, rates], axis=-1)

    def _collide(self, inputs: Inputs, codes: Array, states: Array) -> Array:
        """Apply the learned effects of each body's deepest contacts to its position and its velocity."""
        contacts = _contacts(inputs, jax.lax.stop_gradient(states))
        chosen = jax.nn.one_hot(jax.lax.top_k(-contacts[..., 4], self.relations)[1], contacts.shape[2])
        contacts = (chosen[..., None] * contacts[:, :, None]).sum(axis=3)
        senders = jnp.concatenate([jnp.pad(states, [(0, 0), (0, 2), (0, 0)]), codes[..., :-1]], axis=-1)
        senders = jnp.einsum("bnrk,bkf->bnrf", chosen, senders, precision="highest")
        point, normal, depth = contacts[..., :2], contacts[..., 2:4], -contacts[..., 4] / _SPEED * self.substeps
        levers, closing, sliding = [], jnp.zeros_like(depth), jnp.zeros_like(depth)
        for sign, body, is_free in ((1, states[:, :, None], 1.0), (-1, senders, 1 - chosen[..., -2:].sum(axis=-1))):
            (along, across), rates = (
                _along_and_across(point - body[..., :2], normal),
                _along_and_across(body[..., 3:5], normal),
            )
            closing -= sign * (rates[0] - body[..., 5] * across) / _SPEED
            sliding += sign * (rates[1] + body[..., 5] * along) / _SPEED
            levers += [is_free * along / _ARM, is_free * across / _ARM]
        closing = nnx.relu(closing)
        slip = sliding / (jnp.abs(sliding) + closing + 1e-3)
        overlap_time = jnp.clip(depth / (closing + 1e-3), 0, 1)
        outward, _ = _along_and_across(point - 0.5, normal)
        features = jnp.stack(
            [*levers, slip, overlap_time, jnp.clip(depth, 0, 2), 3 * outward, jnp.minimum(closing, 2)], axis=-1
        )
        own = jnp.broadcast_to(codes[:, :-2, None, :-1], senders[..., 6:].shape)
        weights = self.effects(jnp.concatenate([jax.lax.stop_gradient(features), own, senders[..., 6:]], axis=-1))
        # Effects are proportional to the closing speed and to the depth, so the network learns only the coefficients.
        change = weights[..., :3] * closing[..., None]
        shift = (
            change * overlap_time[..., None] * (1 + weights[..., 3:4]) + weights[..., 4:7] * depth[..., None]
        ) / self.substeps
        effects = jnp.where((depth > 0)[..., None, None], jnp.stack([shift, change], axis=-2), 0) * _SPEED
        x, y = normal[..., None, 0], normal[..., None, 1]
        along, across, turn = jnp.moveaxis(effects, -1, 0)
        turn = turn.at[:, -1].set(0) / _ARM  # the pusher's state has no rotation
        effects = jnp.stack([x * along - y * across, y * along + x * across, turn], axis=-1).sum(axis=2)
        return states + effects.reshape(states.shape)

    def step(self, inputs: Inputs, codes: Array, states: Array, actions: Array) -> Array:
        """The states one step later, after `actions` [B, 2]."""

        def substep(states: Array, _: None) -> tuple[Array, None]:
            return self._collide(inputs, codes, self._move_freely(codes, states, actions)), None

        return jax.lax.scan(substep, states, length=self.substeps)[0]

    def unroll(self, inputs: Inputs, codes: Array, states: Array, actions: Array) -> Array:
        """The states [B, T, N, 6] after each of `actions` [B, T, 2]."""

        def advance(states: Array, actions: Array) -> tuple[Array, Array]:
            states = self.step(inputs, codes, states, actions)
            return states, states

        return jax.lax.scan(advance, states, actions.swapaxes(0, 1))[1].swapaxes(0, 1)


class InteractionNetwork(ContactModel):
    """Predicts the positions [B, T, O, 2] of O objects after each of T actions, from true states and factors."""

    def __init__(self, factory: LayerFactory, shape: Shape, **sizes: int) -> None:
        super().__init__(factory, sum(shape.factors), **sizes)
        self.counts = shape.factors

    def _codes(self, inputs: Inputs) -> Array:
        hot = [jax.nn.one_hot(inputs["discrete"][..., axis], count) for axis, count in enumerate(self.counts)]
        return self.codes(jnp.concatenate(hot, axis=-1))

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        return self.unroll(inputs, self._codes(inputs), inputs["past"][:, -1], inputs["actions"])[:, :, :-1, :2]

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        """The error of predicting one step ahead from each true state (teacher forcing)."""
        future, steps = inputs["future"], inputs["future"].shape[1]
        before = jnp.concatenate([inputs["past"][:, -1:], future[:, :-1]], axis=1).reshape(-1, *future.shape[2:])
        rows = {name: inputs[name].repeat(steps, axis=0) for name in ("outlines", "present")}
        after = self.step(rows, self._codes(inputs).repeat(steps, axis=0), before, inputs["actions"].reshape(-1, 2))
        errors = (after.reshape(future.shape) - future) / np.tile(POSE_UNITS, 2)
        return weighted_mean(jnp.sqrt((errors**2).sum(axis=-1) + 1e-6) * inputs["present"][:, None], inputs)
