"""The expert's feedback controller, which circles an object and strikes it towards its goal.

It reads the true state, with the hidden properties. Lengths are in table widths, and time is in steps. B counts
episodes and O object slots.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import uniform
from svibjax.core.types import Tensor
from svibjax.kernels import ops
from svibjax.kernels.programs import pointwise
from svibjax.kernels.values import Scalar
from svibjax.physics.planar.outlines import Outline, Pose, Vec2, make_outline, nearest_contact
from svibjax.renderers.geometry.vectors import choose, clamp, eased_root, inverse_root, larger, mix, positive, smaller
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.sampler.goals import turn_between
from svibjax.tasks.dynamics.vocabulary import PUSHER_RADIUS, PUSHER_SPEED, footprint_rows, footprints
from svibjax.tasks.factor_worlds.worlds import World


class Style(NamedTuple):
    """The controller's settings. The defaults were found by random search, and the expert also tries others.

    Attributes:
        glide: The steps in which the object should glide to its goal.
        top_speed: The most speed that the object should be given.
        lead: The steps by which the object's position is anticipated.
        clearance: The gap that the pusher keeps while it circles the object.
        stride: The tangent of the angle round the object at which the pusher aims while it circles.
        aim_width: How far the cosine of the pusher's bearing from the right spot may be below 1 when a strike begins.
        gain: The share of the way to its next point that the pusher tries to cover in a step.
        braking: The deceleration with which the pusher plans to arrive at that point.
        strike: The speed of a strike, as a multiple of the speed that would give the object the wanted velocity.
        caution: The gap from another object below which the pusher slides round it.
        settled: How near its goal an object must be about to rest, for the pusher to turn to the next object.
        inward: How strongly the pusher prefers to circle on the side of the table's middle.
        twist: How far a strike is turned for each radian by which the object must still turn.
        side: A preference for circling anticlockwise.
        skew: How far every strike is turned, in radians.
        detour_x: With `detour_y`, an offset of the goal at the start, which then shrinks.
        detour_steps: The steps after which that offset is gone.
        first: From 0 to 1: which of several objects is moved first.
    """

    glide: Scalar = 18.0
    top_speed: Scalar = 0.04
    lead: Scalar = 0.7
    clearance: Scalar = 0.033
    stride: Scalar = 0.8
    aim_width: Scalar = 0.09
    gain: Scalar = 0.5
    braking: Scalar = 0.01
    strike: Scalar = 0.5
    caution: Scalar = 0.03
    settled: Scalar = 0.05
    inward: Scalar = 1.1
    twist: Scalar = 0.0
    side: Scalar = 0.0
    skew: Scalar = 0.0
    detour_x: Scalar = 0.0
    detour_y: Scalar = 0.0
    detour_steps: Scalar = 16.0
    first: Scalar = 0.0


# How far a random style may be from the usual one: by a share of a setting, or by these amounts where that is 0.
_SPREAD = 0.5
_OFFSETS = {"twist": 0.5, "side": 0.7, "skew": 0.25, "detour_x": 0.25, "detour_y": 0.25, "first": 1.0}


def varied_style(words: Array, is_varied: Array) -> Style:
    """A random style from uint32 `words`, one for each setting; or the usual style where `is_varied` is false."""
    spreads = np.array([_OFFSETS.get(name, _SPREAD * usual) for name, usual in Style()._asdict().items()], np.float32)
    return Style(*(np.array(Style(), np.float32) + (2 * uniform(words) - 1) * spreads * is_varied))


class _Object(NamedTuple):
    """What the controller knows of the object that it is moving. `turn` is the angle by which it must still turn."""

    outline: Outline
    heading: Scalar
    position: Vec2
    velocity: Vec2
    goal: Vec2
    turn: Scalar
    mass: Scalar
    drag: Scalar
    bounce: Scalar


def _unit(vector: Vec2) -> Vec2:
    return vector.scaled(inverse_root(vector.dot(vector)))


def _length(vector: Vec2) -> Scalar:
    return eased_root(vector.dot(vector), None)


def _on_table(point: Vec2, radius: Scalar) -> Vec2:
    """The nearest point at which a disc of this radius fits between the walls."""
    return Vec2(*(clamp(each, radius, 1 - radius) for each in point))


def _glide_time(drag: Scalar, steps: Scalar) -> Scalar:
    """The distance that a body with this drag glides in `steps`, at a first speed of 1."""
    return (1 - ops.exp(-(drag + 1e-3) * steps)) / (drag + 1e-3)


def _velocity(style: Style, own: _Object, pusher: Vec2, obstacle: Vec2, obstacle_reach: Scalar) -> Vec2:
    """The velocity that the pusher should have: round the object until it is behind it, and then into it."""
    wanted = own.goal.minus(own.position).scaled(1 / _glide_time(own.drag, style.glide))
    change = wanted.scaled(smaller(style.top_speed / _length(wanted), 1.0)).minus(own.velocity)
    disc, pose = make_outline(4, 0.0, 0.0, PUSHER_RADIUS), Vec2(ops.cos(own.heading), ops.sin(own.heading))
    gap = nearest_contact(own.outline, Pose(own.position, pose), disc, Pose(pusher, Vec2(1.0, 0.0))).gap
    touching = _length(pusher.minus(own.position)) - gap
    circling = own.outline.tip + own.outline.rounding + PUSHER_RADIUS + style.clearance

    # The spot to strike from lies behind the object, or as near to that as a wall allows.
    centre = _on_table(own.position.plus(own.velocity, style.lead), own.outline.rounding + 0.5 * own.outline.tip)
    push = _unit(change.plus(change.left, style.skew + style.twist * own.turn))
    behind = _unit(_on_table(centre.plus(push, -touching), PUSHER_RADIUS).minus(centre))
    bearing = _unit(pusher.minus(centre))
    cosine = bearing.dot(behind)
    readiness = positive(1 - (1 - cosine) / style.aim_width)

    preference = style.side + style.inward * bearing.left.dot(Vec2(0.5, 0.5).minus(centre))
    way = ops.where(bearing.cross(behind) + preference * positive(-cosine) < 0, -1.0, 1.0)
    onward = _unit(bearing.plus(bearing.left, way * style.stride))
    heading = choose(cosine > onward.dot(bearing), behind, onward)
    route = _on_table(centre.plus(heading, mix(circling, touching, readiness)), PUSHER_RADIUS).minus(pusher)
    pace = smaller(style.gain, eased_root(2 * style.braking / _length(route), None))
    strike = smaller(style.strike * _length(change) * (1 + own.mass) / (1 + own.bounce), PUSHER_SPEED)
    velocity = route.scaled(pace).plus(own.velocity, 1 - style.lead * pace).plus(behind, -strike * readiness)

    toward = _unit(obstacle.minus(pusher))
    nearness = clamp(1 - (_length(obstacle.minus(pusher)) - obstacle_reach - PUSHER_RADIUS) / style.caution, 0.0, 1.0)
    blocked, aside = positive(velocity.dot(toward)) * nearness, ops.where(toward.cross(velocity) < 0, -1.0, 1.0)
    velocity = velocity.plus(toward, -blocked).plus(toward.left, aside * blocked)
    return velocity.scaled(1 / larger(larger(abs(velocity.x), abs(velocity.y)), PUSHER_SPEED))


def _is_unsettled(style: Style, offset: Vec2, velocity: Vec2, drag: Scalar) -> Scalar:
    """Whether an object, whose goal lies at `offset` from it, will not glide there by itself."""
    return _length(offset.plus(velocity, -_glide_time(drag, style.glide))) > style.settled


def steer(world: World, style: Style, state: State, goal: State) -> Array:
    """The controller's actions [B, 2] in a batch of states. Each setting of `style` is an array [B].

    The arithmetic runs as kernels, which round alike in every program. So a rehearsed episode repeats exactly.
    """

    def vectors(field: Array) -> Vec2:
        return Vec2(field[..., 0], field[..., 1])

    def picked(slot: Array, field: Tensor) -> Array:
        return jnp.take_along_axis(field, jnp.expand_dims(slot, range(1, field.ndim)), 1)[:, 0]

    slots, count = np.arange(state.angles.shape[1]), goal.object_present.sum(axis=1, keepdims=True, dtype=jnp.int32)
    offsets, by_slot = vectors(goal.positions - state.positions), jax.tree.map(lambda each: each[:, None], style)
    is_due = pointwise(_is_unsettled, by_slot, offsets, vectors(state.velocities), state.properties[..., 1])
    order = (slots + (jnp.abs(by_slot.first) * count).astype(jnp.int32)) % jnp.maximum(count, 1)
    slot = jnp.where(goal.object_present, jnp.where(is_due, order, 2 * count - order), 3 * len(slots)).argmin(axis=1)

    shapes, rows = footprints(world), footprint_rows(world, jnp.maximum(state.factors, 0))
    reaches, is_other = jnp.asarray(shapes.reach)[rows], state.object_present & (slots != slot[:, None])
    others = jnp.where(is_other[..., None], state.positions, 9.0)  # far off the table
    nearest = (jnp.linalg.norm(others - state.pusher_positions[:, None], axis=-1) - reaches).argmin(axis=1)

    turns = turn_between(state.angles, goal.angles, goal.get("angle_periods", jnp.zeros_like(goal.angles)))
    row, angle, position, velocity, place, turn, properties = (
        picked(slot, field)
        for field in (rows, state.angles, state.positions, state.velocities, goal.positions, turns, state.properties)
    )
    outline, heading = jax.tree.map(lambda column: jnp.asarray(column)[row], (shapes.outline, shapes.heading))
    own = _Object(outline, angle + heading, *map(vectors, (position, velocity, place)), turn, *properties.T[:3])  # type: ignore[call-arg]

    def shader(style: Style, own: _Object, time: Scalar, *bodies: Vec2) -> Vec2:
        detour = Vec2(style.detour_x, style.detour_y).scaled(positive(1 - time / style.detour_steps))
        return _velocity(style, own._replace(goal=own.goal.plus(detour)), *bodies)

    bodies = vectors(state.pusher_positions), vectors(picked(nearest, others)), picked(nearest, reaches)
    return jnp.stack(pointwise(shader, style, own, state.time.astype(jnp.float32), *bodies), axis=1)
