"""The arrangements of the static senses. The object stands on the origin, unless it is the upper one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.scene import rotation
from svibjax.renderers.vectors import Plane, compose, floats
from svibjax.tasks.scenery.bodies import Body, extent
from svibjax.tasks.scenery.boxes import QUARTER, UP, about_z, heading, placed, turned
from svibjax.tasks.scenery.dice import Dice
from svibjax.tasks.stupd.casting import Cast
from svibjax.tasks.stupd.poses import any_yaw, course, grounded, lowest, resting_pose, slide_to_touch
from svibjax.tasks.stupd.senses import NOBODY, OBJECT, SLOTS, SUBJECT, Partner

_MEMBERS = np.arange(SLOTS - 1, dtype=np.float32)
_CELLS = floats([(-1, -1), (1, 1), (-1, 1), (1, -1), (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])


class Layout(NamedTuple):
    """Slot 0 is the subject, 1 the object, and the rest are more of either.

    Attributes:
        touching: Subjects touch the object, so their boxes need not be clear of it.
        holds: What the arrangement can check without the camera.
    """

    positions: Array
    rotations: Array
    roles: Array
    touching: Array
    holds: Array


def _layout(
    positions: Array,
    rotations: Array,
    count: Plane,
    single: tuple[Array, Array],
    role: int,
    touching: bool,
    holds: Plane,
) -> Layout:
    """The first `count` of a group that has `role`, and one of the other side."""
    order = np.array([0, SLOTS - 1, *range(1, SLOTS - 1)] if role == SUBJECT else [SLOTS - 1, *range(SLOTS - 1)])
    roles = jnp.append(jnp.where(count > _MEMBERS, role, NOBODY), SUBJECT + OBJECT - role).astype(jnp.int32)
    positions, rotations = (
        jnp.concatenate([jnp.broadcast_to(group, (SLOTS - 1, *one.shape)), one[None]])[order]
        for group, one in zip((positions, rotations), single, strict=True)
    )
    return Layout(positions, rotations, roles[order], jnp.bool(touching), jnp.asarray(holds, bool))


def _pair(position: Array, turn: Array, other: Array, other_yaw: Array, touching: bool, holds: Plane = True) -> Layout:
    return _layout(position, turn, 1, (other, about_z(other_yaw)), SUBJECT, touching, holds)


def _count(dice: Dice, least: int, most: Plane, safe: float | None = None) -> Array:
    return jnp.floor(dice.near(least if safe is None else safe, least, most + 0.999))


def stand(dice: Dice, cast: Cast, view: Array) -> Layout:
    """Both on the ground. `beside` takes either side, and `outside` any but the far one."""
    (yaw, other_yaw), side = any_yaw(dice, (2,)), dice.sign()
    # Exactly behind, one would seem to stand on the other.
    swing = jnp.radians(dice.any(jnp.where(cast.bearing == 0, 0.0, 6.0), 22.0)) * dice.sign()
    bearing = jnp.where(cast.bearing == 0, QUARTER * (1 + side), jnp.radians(cast.bearing)) + swing
    bearing += jnp.where(cast.partner == Partner.CONTAINER, side * dice.angle(0.0, -20.0, 70.0), 0)
    distance = extent(cast.subject, yaw, bearing) + extent(cast.other, other_yaw, bearing) + cast.clearance
    # Late tries spread out, so that the nearer one hides less.
    distance += cast.span * dice.any() * (0.5 + 3 * (1 - dice.freedom) * jnp.abs(jnp.sin(bearing)))
    return _pair(
        grounded(cast.subject) + heading(bearing) * distance, about_z(yaw), grounded(cast.other), other_yaw, False
    )


def stack(dice: Dice, cast: Cast, view: Array) -> Layout:
    """One on the ground, and the other in the air over it."""
    yaw, other_yaw = any_yaw(dice, (2,))
    lower_half = jnp.where(cast.swapped, cast.subject.half[2], cast.other.half[2])
    gap = cast.clearance + cast.span * dice.near(0.4, 0.25, 0.7)
    aside = (cast.subject.half[2] + cast.other.half[2] + gap) * dice.near(0.0, 0.0, 0.25)
    lift = UP * (2 * lower_half + gap) + heading(dice.angle(0.0)) * aside
    position, other = grounded(cast.subject) + lift * ~cast.swapped, grounded(cast.other) + lift * cast.swapped
    return _pair(position, about_z(yaw), other, other_yaw, False)


def rest(dice: Dice, cast: Cast, view: Array) -> Layout:
    position, yaw, other_yaw = resting_pose(dice, cast)
    return _pair(position, about_z(yaw), grounded(cast.other), other_yaw, True)


def lean(dice: Dice, cast: Cast, view: Array) -> Layout:
    """Tilted past its balance towards a side of the object, and slid along the ground until it touches."""
    subject, other = cast.subject, cast.other
    # The camera sees the side that is leant on, and the object's front.
    bearing = QUARTER + dice.sign() * dice.angle(65.0, 48.0, 82.0)
    other_yaw = bearing + QUARTER * jnp.floor(dice.any(0.0, 4.0))
    other_yaw += 2 * QUARTER * (jnp.sin(other_yaw) > 0)
    thickness, height = cast.build.leaning
    tilt = jnp.arctan(thickness / height) + dice.angle(4.0, 3.0, 10.0)
    tilt = jnp.clip(tilt, dice.angle(30.0, 16.0, 30.0), np.radians(np.float32(43)))
    is_long_in_x, on_end = subject.half[0] >= subject.half[1], cast.build.stands_on_end
    spin = jnp.where(is_long_in_x == on_end, 0, QUARTER) + QUARTER * (1 + dice.sign())
    turn = compose(about_z(bearing), compose(rotation(y=tilt - QUARTER * on_end), about_z(spin)))
    boxes, fixed = placed(subject.boxes, 0 * UP, turn), placed(other.boxes, grounded(other), about_z(other_yaw))
    position = -UP * lowest(boxes)[0]
    boxes, left = boxes._replace(center=boxes.center + position), heading(bearing + QUARTER)
    # Its middle meets any place on that side, or else the object's foot, which is sure to be in the way.
    anywhere, at_foot = (
        dice.any(-0.7, 0.7) * extent(other, other_yaw, bearing + QUARTER),
        (lowest(fixed)[1] * left).sum(),
    )
    shift, touches = slide_to_touch(boxes, fixed, bearing, jnp.where(dice.any() < dice.freedom, anywhere, at_foot))
    is_outside = -(shift * heading(bearing)).sum() > extent(other, other_yaw, bearing) + 0.03 * subject.radius
    return _pair(position + shift, turn, grounded(other), other_yaw, True, touches & is_outside)


def _ring(dice: Dice, middle: Body, member: Body, role: int, count: Plane, start: Array, ragged: float) -> Layout:
    """`count` members round the middle one, the first at bearing `start`."""
    spacing = 2 * np.pi / count
    jitter = dice.near(0.0, -0.22, 0.22, _MEMBERS.shape) * ragged * jnp.minimum(spacing, 1.0)
    to_middle = middle.footprint + member.footprint + 0.36 * jnp.minimum(middle.radius, member.radius)
    to_each_other = (member.footprint + 0.18 * member.radius) / jnp.sin(spacing * (0.5 - 0.08 * ragged * dice.freedom))
    radius = jnp.maximum(to_middle, to_each_other) + member.half[2] * dice.any(0.0, 1.2)
    radii = radius * (1 + ragged * dice.any(0.0, 0.5, _MEMBERS.shape) * (0.4 + 0.6 * dice.freedom))
    positions = heading(start + spacing * _MEMBERS + jitter) * radii[:, None]
    weights = (count > _MEMBERS)[:, None] / count
    centroid = (positions * weights).sum(axis=0)
    is_central = (centroid**2).sum() < 0.3**2 * ((positions - centroid) ** 2 * weights).sum()
    yaws = any_yaw(dice, (SLOTS,))
    single = grounded(middle), about_z(yaws[-1])
    return _layout(positions + grounded(member), about_z(yaws[:-1]), count, single, role, False, is_central)


def _gap_in_front(dice: Dice, count: Array) -> Array:
    """The first bearing of a ring. In the end, two members stand either side of the line of sight."""
    return -QUARTER + (0.5 + dice.near(0.0, -0.5, 0.5)) * 2 * np.pi / count


def flank(dice: Dice, cast: Cast, view: Array) -> Layout:
    return _ring(dice, cast.subject, cast.other, OBJECT, 2.0, course(dice, 30.0), 0.5)


def crowd(dice: Dice, cast: Cast, view: Array) -> Layout:
    count = _count(dice, 5, 8, 6.0)
    return _ring(dice, cast.subject, cast.other, OBJECT, count, _gap_in_front(dice, count), 1.0)


def encircle(dice: Dice, cast: Cast, view: Array) -> Layout:
    count = _count(dice, 5, 8, 6.0)
    return _ring(dice, cast.other, cast.subject, SUBJECT, count, _gap_in_front(dice, count), 0.15)


def line_up(dice: Dice, cast: Cast, view: Array) -> Layout:
    """Evenly along the track, from end to end."""
    subject, track, bearing = cast.subject, cast.other, course(dice, 45.0, 25.0)
    length = extent(subject, cast.build.turn, 0.0)
    room = track.seat[1, 0] - 1.05 * length
    count = _count(dice, 3, jnp.clip(jnp.floor(room / (length + 0.15 * subject.radius)) + 1, 3, 6))
    offsets = heading(bearing) * (room * (2 * _MEMBERS / (count - 1) - 1))[:, None]
    positions = offsets + grounded(subject) + grounded(track) + track.seat[0] * UP
    single = grounded(track), about_z(bearing)
    return _layout(positions, about_z(bearing + cast.build.turn), count, single, SUBJECT, True, True)


def scatter(dice: Dice, cast: Cast, view: Array) -> Layout:
    """Tumbled through the air, each in its own cell of a grid that faces the camera."""
    radius, shape = cast.subject.radius, _MEMBERS.shape
    cells = jnp.asarray(_CELLS)[jnp.argsort(dice.near(_MEMBERS / 9, 0.0, 1.0, shape))]
    seen = jnp.pad(cells, ((0, 0), (0, 1))) + dice.near(0.0, -0.3, 0.3, (*shape, 3))
    positions = turned(view.T, seen * radius * dice.near(2.7, 2.5, 3.4))
    count = _count(dice, 6, 9)
    positions += UP * (1.05 * radius - jnp.where(count > _MEMBERS, positions[:, 2], jnp.inf).min())
    rolls, pitches = dice.angle(0.0, -35.0, 35.0, (2, *shape))
    turns = jax.vmap(rotation)(rolls, pitches, any_yaw(dice, shape))
    layout = _layout(positions, turns, count, (positions[0], turns[0]), SUBJECT, False, True)
    return layout._replace(roles=layout.roles.at[1].set(NOBODY))


ARRANGEMENTS = (stand, stack, rest, lean, flank, crowd, encircle, line_up, scatter)
