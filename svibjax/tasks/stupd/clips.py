"""The arrangements of the dynamic senses. Each reversed sense is its twin's motion, run backwards."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.renderers.vectors import Plane, floats
from svibjax.tasks.scenery.bodies import extent
from svibjax.tasks.scenery.boxes import QUARTER, UP, about_z, heading, placed
from svibjax.tasks.scenery.dice import Dice
from svibjax.tasks.stupd.casting import Cast
from svibjax.tasks.stupd.motion import Motion
from svibjax.tasks.stupd.poses import any_yaw, course, grounded, lowest, resting_pose, slide_to_touch
from svibjax.tasks.stupd.senses import FRAMES, Partner

_LAST = FRAMES - 1
_STILL = floats([0, 0, 0])
_DENSITY = 200.0  # kg per cubic metre of an object's box
_HEAVIEST = 1.5  # the subject's mass over the object's, so that a crash always checks it


class Action(NamedTuple):
    """A motion, and what the sampler must still check of it.

    Attributes:
        clear_until: The two boxes stay clear of each other up to this time; −1 for never.
        apart_until: The subject's box stays out of the object's parts up to this time.
        may_hide: Only the first and the last frame must show both; otherwise most frames must.
    """

    motion: Motion
    clear_until: Any = 1.0
    apart_until: Any = 1.0
    may_hide: Any = False
    holds: Any = True


def masses(cast: Cast) -> Array:
    """[2], in kilograms. A grounded object's is infinite."""
    own, theirs = (8 * _DENSITY * body.half.prod() for body in (cast.subject, cast.other))
    theirs = jnp.where(cast.is_anchored, jnp.inf, jnp.maximum(theirs, own / _HEAVIEST))
    return jnp.stack([own, theirs])


def _glide(
    cast: Cast, start: Array, velocity: Array, yaws: Any, other_start: Any = _STILL, other_velocity: Any = _STILL
) -> Motion:
    """Uniform motion of upright bodies, from starts that are given for their bases."""
    starts = jnp.stack([start + grounded(cast.subject), other_start + grounded(cast.other)])
    return Motion(starts, jnp.stack(list(yaws)), jnp.stack([jnp.stack([velocity, other_velocity])] * 2))


def _forwards(cast: Cast, bearing: Plane) -> Array:
    """The yaw at which the subject faces the way that the clip shows it going."""
    return bearing + cast.build.turn + 2 * QUARTER * cast.backwards


def _abreast(cast: Cast, yaws: Any, bearing: Plane) -> Array:
    """The distance along `bearing` at which the two are just clear."""
    return extent(cast.subject, yaws[0], bearing) + extent(cast.other, yaws[1], bearing) + cast.clearance


def _lane(dice: Dice, cast: Cast, yaws: Any, bearing: Array) -> Array:
    """The offset of a path beside the object. Late tries put the taller of the two behind."""
    is_far = (cast.subject.half[2] > cast.other.half[2]) == (jnp.cos(bearing) > 0)
    side = jnp.where(dice.any() < dice.freedom, dice.sign(), jnp.where(is_far, 1.0, -1.0))
    distance = _abreast(cast, yaws, bearing + QUARTER) + cast.span * dice.any(0.0, 0.4)
    return heading(bearing + QUARTER) * (side * distance)


def toss(dice: Dice, cast: Cast) -> Action:
    """Thrown upwards, and still rising at the end."""
    radius = cast.subject.radius
    rise, slowing = radius * dice.near(2.4, 2.3, 4.0), dice.any(0.15, 0.6)
    speed = 2 * rise / (1 + slowing)
    drift = heading(dice.angle(0.0)) * rise * dice.near(0.0, 0.0, 0.2)
    motion = _glide(cast, UP * radius * dice.any(0.15, 0.6), drift + UP * speed, any_yaw(dice, (2,)))
    return Action(motion._replace(gravity=speed * (1 - slowing)), clear_until=-1.0, apart_until=-1.0)


def approach(dice: Dice, cast: Cast) -> Action:
    bearing = course(dice, 40.0)
    yaws = _forwards(cast, bearing), any_yaw(dice)
    end = _abreast(cast, yaws, bearing) + cast.span * dice.near(0.0, 0.0, 0.15)
    start = jnp.maximum(end / 0.56, end + 1.06 * cast.span) * dice.near(1.0, 1.0, 1.15)
    aside = heading(bearing + QUARTER) * end * dice.near(0.0, -0.15, 0.15)
    return Action(_glide(cast, aside - heading(bearing) * start, heading(bearing) * (start - end), yaws))


def _crossing(dice: Dice, cast: Cast, yaws: Any, bearing: Array) -> tuple[Array, Array]:
    """The length of a path from one side of the object to the other, and the time of passing it."""
    path = jnp.maximum(1.1 * cast.span, 2 * _abreast(cast, yaws, bearing)) * dice.near(1.0, 1.0, 1.25)
    return path, dice.near(0.5, 0.4, 0.6)


def go_past(dice: Dice, cast: Cast) -> Action:
    bearing = course(dice, 40.0)
    yaws = _forwards(cast, bearing), any_yaw(dice)
    path, moment = _crossing(dice, cast, yaws, bearing)
    velocity = heading(bearing) * path
    return Action(_glide(cast, _lane(dice, cast, yaws, bearing) - velocity * moment, velocity, yaws))


def leap(dice: Dice, cast: Cast) -> Action:
    """A ballistic arc whose top is over the object."""
    bearing = course(dice, 40.0)
    yaws = _forwards(cast, bearing), any_yaw(dice)
    path, moment = _crossing(dice, cast, yaws, bearing)
    sag = path * dice.near(0.08, 0.05, 0.16)
    top = 2 * cast.other.half[2] + cast.clearance + sag * dice.near(1.5, 0.9, 1.6)
    gravity, level = 8 * sag, heading(bearing) * path
    motion = _glide(cast, UP * (top - gravity * moment**2 / 2) - level * moment, level + UP * gravity * moment, yaws)
    return Action(motion._replace(gravity=gravity), holds=top > gravity * jnp.maximum(moment, 1 - moment) ** 2 / 2)


def escort(dice: Dice, cast: Cast) -> Action:
    bearing = course(dice, 45.0)
    yaws = _forwards(cast, bearing), bearing + cast.other_build.turn
    velocity = heading(bearing) * cast.span * dice.near(1.2, 1.2, 1.8)
    start = _lane(dice, cast, yaws, bearing) + heading(bearing) * cast.span * dice.any(-0.6, 0.6)
    return Action(_glide(cast, start, velocity * dice.any(0.92, 1.08), yaws, _STILL, velocity))


def meet(dice: Dice, cast: Cast) -> Action:
    bearing = course(dice, 40.0)
    yaws = _forwards(cast, bearing), bearing + cast.other_build.turn + 2 * QUARTER
    own, theirs = heading(bearing) * cast.span * dice.near(1.15, 1.1, 1.7, (2, 1))
    moment = dice.near(0.5, 0.4, 0.6)
    return Action(_glide(cast, _lane(dice, cast, yaws, bearing) - own * moment, own, yaws, theirs * moment, -theirs))


def orbit(dice: Dice, cast: Cast) -> Action:
    radius = cast.subject.footprint + cast.other.footprint + cast.clearance + cast.span * dice.any(0.0, 0.4)
    way, phase, sweep = dice.sign(), dice.angle(0.0), dice.angle(350.0, 290.0, 400.0)
    motion = _glide(cast, _STILL, _STILL, (_forwards(cast, phase + way * QUARTER), any_yaw(dice)))
    return Action(motion._replace(radius=radius, phase=phase, sweep=way * sweep))


def follow(dice: Dice, cast: Cast) -> Action:
    track, bearing = cast.other, course(dice, 50.0, 25.0)
    room = heading(bearing) * (track.seat[1, 0] - 1.02 * extent(cast.subject, cast.build.turn, 0.0))
    motion = _glide(cast, grounded(track) + track.seat[0] * UP - room, 2 * room, (_forwards(cast, bearing), bearing))
    return Action(motion, clear_until=-1.0, holds=4 * (room**2).sum() > (1.03 * cast.span) ** 2)


def go_through(dice: Dice, cast: Cast) -> Action:
    """At a slant, so that one mouth shows. The far end of the path is longer, as the tunnel hides its start."""
    bearing = dice.angle(16.0, 18.0, 45.0) * dice.sign() + QUARTER * (1 + dice.sign())
    is_far = floats([-1, 1]) * jnp.sin(bearing) > 0
    ends = cast.other.half[0] + extent(cast.subject, cast.build.turn, 0.0) + cast.clearance * dice.any(0.3, 1.0, (2,))
    ends += is_far * cast.other.half[1] * dice.any(0.0, 1.2)
    ends *= jnp.maximum(1.06 * cast.span / ends.sum(), 1.0)
    motion = _glide(
        cast, heading(bearing) * -ends[0], heading(bearing) * ends.sum(), (_forwards(cast, bearing), bearing)
    )
    return Action(motion, clear_until=-1.0, may_hide=True)


def land(dice: Dice, cast: Cast) -> Action:
    """A throw that comes down on the seat or the cavity's floor, bounces once, and rests. Friction stops it at once."""
    position, yaw, other_yaw = resting_pose(dice, cast)
    rim = 2 * cast.other.half[2] - (position[2] - cast.subject.half[2]) + cast.clearance
    reach = cast.span * dice.near(0.0, 0.2, jnp.where(cast.partner == Partner.CONTAINER, 0.9, 1.4))
    # The time spent rising, over that spent falling.
    rising = dice.near(0.0, 0.0, 0.75)
    needed = jnp.sqrt(jnp.maximum((1.06 * cast.span) ** 2 - reach**2, 0)) / (1 + rising**2)
    apex = jnp.maximum(needed, rim + 0.25 * cast.span) * dice.near(1.0, 1.0, 1.3)
    landing = jnp.floor(dice.any(15.0, 21.0)) / _LAST
    fall = landing / (1 + rising)
    gravity, level = 2 * apex / fall**2, heading(course(dice, 45.0)) * reach
    # Backwards there is no bounce, which would come before its cause.
    bounce = jnp.minimum(2 * fall * dice.any(0.1, 0.25), (_LAST - 5) / _LAST - landing) * ~cast.backwards
    start = position - level + UP * apex * (1 - rising**2)
    launches = level / landing + UP * gravity * fall * rising, UP * gravity * bounce / 2
    velocities = jnp.stack([jnp.stack([launch, _STILL]) for launch in launches])
    starts, ends = jnp.stack([start, grounded(cast.other)]), jnp.stack([landing, landing + bounce])
    return Action(Motion(starts, jnp.stack([yaw, other_yaw]), velocities, ends, gravity), clear_until=0.0)


def crash(dice: Dice, cast: Cast) -> Action:
    """A head-on impact between parts, at a whole frame, on ground without friction."""
    subject, other, bearing = cast.subject, cast.other, course(dice, 35.0)
    yaws, left = (_forwards(cast, bearing), any_yaw(dice)), heading(bearing + QUARTER)
    moving, fixed = (
        placed(body.boxes, grounded(body), about_z(yaw)) for body, yaw in zip((subject, other), yaws, strict=True)
    )
    # Foot to foot, the two are sure to meet.
    at_foot = ((lowest(fixed)[1] - lowest(moving)[1]) * left).sum()
    central = dice.any(-0.2, 0.2) * extent(other, yaws[1], bearing + QUARTER)
    contact, touches = slide_to_touch(moving, fixed, bearing, jnp.where(dice.any() < dice.freedom, central, at_foot))
    impact = jnp.floor(dice.near(20.5, 15.0, 21.0)) / _LAST
    run_up = jnp.maximum(1.04 * cast.span, _abreast(cast, yaws, bearing) + (contact * heading(bearing)).sum())
    velocity = heading(bearing) * run_up * dice.near(1.0, 1.0, 1.2) / impact
    own, theirs = masses(cast)
    impulse = (1 + dice.any(0.35, 0.65)) * velocity / (1 / own + 1 / theirs)
    motion = _glide(cast, contact - velocity * impact, velocity, yaws)
    after = jnp.stack([velocity - impulse / own, impulse / theirs])
    motion = motion._replace(velocities=motion.velocities.at[1].set(after), ends=jnp.stack([impact, 1.0]))
    return Action(motion, clear_until=0.0, apart_until=-1.0, holds=touches)


def as_arrays(action: Action) -> Action:
    """With the same types whichever arrangement made it."""
    motion = Motion(*(jnp.asarray(field, jnp.float32) for field in action.motion))
    limits = (
        jnp.asarray(field, kind) for field, kind in zip(action[1:], (jnp.float32, jnp.float32, bool, bool), strict=True)
    )
    return Action(motion, *limits)


ARRANGEMENTS = (toss, approach, go_past, leap, escort, meet, orbit, follow, go_through, land, crash)
