"""The arrangements of the dynamic senses: each function plans the motion for one attempt at a clip.

`down`, `from`, `off` and `out_of` are `up`, `towards`, `onto` and `into` run backwards. Except on a track or in a
tunnel, a moving object is as likely to face backwards as forwards, so that no single frame shows where it is going.
Time runs from 0 to 1 over a clip, and a *bearing* is a horizontal direction in radians, anticlockwise from the camera's
right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.core.types import Tensor
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import floats
from svibjax.tasks.catalogue_scenes.bodies import extent
from svibjax.tasks.catalogue_scenes.boxes import QUARTER, UP, about_z, heading, placed
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.stupd.sampler.actors import Actors, half_route
from svibjax.tasks.stupd.sampler.poses import Motion, any_yaw, course, grounded, lowest, resting_pose, slide_to_touch
from svibjax.tasks.stupd.vocabulary import FRAMES, Partner

_LAST = FRAMES - 1
_STILL = floats([0, 0, 0])
_DENSITY = 200.0  # kg per cubic metre of an object's box
_HEAVIEST = 1.5  # the greatest ratio of the two masses in a crash, which must slow the subject without turning it back


class Action(NamedTuple):
    """A planned motion, and the conditions that `score_clip` must still check.

    Attributes:
        motion: The paths of the subject and the object.
        clear_until: Up to this time, the two bounding boxes must stay well apart. −1 turns the check off.
        apart_until: Up to this time, the subject's bounding box must stay out of the object's parts.
        may_hide: If true, only the first and the last frame must show both objects. Otherwise most frames must.
        holds: Whether the motion passes the arrangement's own checks.
        elsewhere: [3]: the camera also keeps in view the space that the object would take up if it were moved by this
            offset, so that the subject's path in the image does not show where the object is.
    """

    motion: Motion
    clear_until: Array | float = 1.0
    apart_until: Array | float = 1.0
    may_hide: Array | bool = False
    holds: Array | bool = True
    elsewhere: Tensor = _STILL


def masses(actors: Actors, collide: Array | bool) -> Array:
    """[2]: the masses of the subject and the object, in kilograms. An anchored object's mass is infinite.

    If the two `collide`, the object is so light that the subject never rebounds. Played backwards, the clip then shows
    the object crashing into the subject.
    """
    own, theirs = (8 * _DENSITY * body.half.prod() for body in (actors.subject, actors.other))
    theirs = jnp.where(actors.is_anchored, jnp.inf, jnp.maximum(theirs, own / _HEAVIEST))
    return jnp.stack([own, jnp.where(collide, jnp.minimum(theirs, own * _HEAVIEST), theirs)])


def _glide(
    actors: Actors,
    start: Array,
    velocity: Array,
    yaws: Array | Sequence[Array],
    other_start: Tensor = _STILL,
    other_velocity: Tensor = _STILL,
) -> Motion:
    """Motion of two upright bodies at constant velocity. The starts are the centres of their bases."""
    starts = jnp.stack([start + grounded(actors.subject), other_start + grounded(actors.other)])
    return Motion(starts, jnp.stack(list(yaws)), jnp.stack([jnp.stack([velocity, other_velocity])] * 2))


def _course(rng: Rng, actors: Actors, most: float, both_move: bool = False) -> tuple[Array, Array]:
    """Draw a bearing as `course` does, and the two yaws. Whatever moves points along the bearing, or against it."""
    bearing, turns = course(rng, most), jnp.stack([actors.dimensions.turn, actors.other_dimensions.turn])
    lengthwise = bearing + turns + QUARTER * (1 + jnp.stack([rng.sign(), rng.sign()]))
    return bearing, lengthwise if both_move else lengthwise.at[1].set(any_yaw(rng))


def _abreast(actors: Actors, yaws: Array | Sequence[Array], bearing: Scalar) -> Array:
    """The distance between the two centres, along `bearing`, at which the boxes are `actors.clearance` apart."""
    return extent(actors.subject, yaws[0], bearing) + extent(actors.other, yaws[1], bearing) + actors.clearance


def _lane(rng: Rng, actors: Actors, yaws: Array | Sequence[Array], bearing: Array) -> Array:
    """[3]: the sideways offset at which a path along `bearing` misses the object.

    Late attempts put the taller of the two behind the other.
    """
    is_far = (actors.subject.half[2] > actors.other.half[2]) == (jnp.cos(bearing) > 0)
    side = jnp.where(rng.uniform() < rng.temperature, rng.sign(), jnp.where(is_far, 1.0, -1.0))
    distance = _abreast(actors, yaws, bearing + QUARTER) + actors.span * rng.uniform(0.0, 0.4)
    return heading(bearing + QUARTER) * (side * distance)


def toss(rng: Rng, actors: Actors) -> Action:
    """`up` and `down`: the subject is thrown upwards, and is still rising at the end."""
    radius = actors.subject.radius
    rise, slowing = radius * rng.near(2.2, 2.1, 2.8), rng.uniform(0.15, 0.6)
    speed = 2 * rise / (1 + slowing)
    drift = heading(rng.angle(0.0)) * rise * rng.near(0.0, 0.0, 0.2)
    motion = _glide(actors, UP * radius * rng.uniform(0.15, 1.2), drift + UP * speed, any_yaw(rng, (2,)))
    return Action(motion._replace(gravity=speed * (1 - slowing)), clear_until=-1.0, apart_until=-1.0)


def approach(rng: Rng, actors: Actors) -> Action:
    """`towards` and `from`: the subject glides straight at the object, and stops short of it."""
    bearing, yaws = _course(rng, actors, 40.0)
    end = _abreast(actors, yaws, bearing) + actors.span * rng.near(0.0, 0.0, 0.15)
    start = jnp.maximum(end / 0.56, end + 1.06 * actors.span) * rng.near(1.0, 1.0, 1.15)
    aside = heading(bearing + QUARTER) * end * rng.near(0.0, -0.15, 0.15)
    motion = _glide(actors, aside - heading(bearing) * start, heading(bearing) * (start - end), yaws)
    return Action(motion, elsewhere=heading(bearing) * -(start + end))


def _crossing(rng: Rng, actors: Actors, yaws: Array | Sequence[Array], bearing: Array) -> tuple[Array, Array]:
    """Draw the length of a path from one side of the object to the other, and the time at which it passes."""
    path = jnp.maximum(1.1 * actors.span, 2 * _abreast(actors, yaws, bearing)) * rng.near(1.0, 1.0, 1.25)
    return path, rng.near(0.5, 0.4, 0.6)


def go_past(rng: Rng, actors: Actors) -> Action:
    """`by`: the subject glides past the object in a straight line."""
    bearing, yaws = _course(rng, actors, 40.0)
    path, moment = _crossing(rng, actors, yaws, bearing)
    velocity = heading(bearing) * path
    return Action(_glide(actors, _lane(rng, actors, yaws, bearing) - velocity * moment, velocity, yaws))


def leap(rng: Rng, actors: Actors) -> Action:
    """`over`: the subject flies in a ballistic arc whose top is over the object."""
    bearing, yaws = _course(rng, actors, 40.0)
    path, moment = _crossing(rng, actors, yaws, bearing)
    sag = path * rng.near(0.08, 0.05, 0.16)
    top = 2 * actors.other.half[2] + actors.clearance + sag * rng.near(1.5, 0.9, 1.6)
    gravity, level = 8 * sag, heading(bearing) * path
    motion = _glide(actors, UP * (top - gravity * moment**2 / 2) - level * moment, level + UP * gravity * moment, yaws)
    return Action(motion._replace(gravity=gravity), holds=top > gravity * jnp.maximum(moment, 1 - moment) ** 2 / 2)


def travel(rng: Rng, actors: Actors) -> Action:
    """`with` and `against`: the two glide on parallel paths.

    In `with`, the subject leads or trails by as much as it does at a random time of `against`. So one frame of either
    could be a frame of the other.
    """
    bearing, yaws = _course(rng, actors, 40.0, both_move=True)
    theirs = heading(bearing) * actors.span * rng.near(1.15, 1.15, 1.4)
    own, lead = theirs * rng.uniform(0.93, 1.07), theirs * rng.uniform(-1.0, 1.0)
    middle = _lane(rng, actors, yaws, bearing) + own * rng.near(0.0, -0.25, 0.25)
    theirs, other_middle = jnp.where(actors.opposed, -theirs, theirs), jnp.where(actors.opposed, 0.0, lead)
    motion = _glide(actors, middle - own / 2, own, yaws, other_middle - theirs / 2, theirs)
    return Action(motion, elsewhere=lead - other_middle)


def orbit(rng: Rng, actors: Actors) -> Action:
    """`around`: the subject circles the object about once."""
    radius = actors.subject.footprint + actors.other.footprint + actors.clearance + actors.span * rng.uniform(0.0, 0.4)
    way, phase, sweep = rng.sign(), rng.angle(0.0), rng.angle(350.0, 290.0, 400.0)
    motion = _glide(actors, _STILL, _STILL, (phase + actors.dimensions.turn + QUARTER * rng.sign(), any_yaw(rng)))
    return Action(motion._replace(radius=radius, phase=phase, sweep=way * sweep))


def _slant(rng: Rng) -> Array:
    """Draw the bearing of a track or a tunnel: across the view, but slanted so that a tunnel's mouth shows."""
    return rng.angle(16.0, 18.0, 45.0) * rng.sign() + QUARTER * (1 + rng.sign())


def follow(rng: Rng, actors: Actors) -> Action:
    """`along`: the subject glides from one end of a track to the other."""
    track, bearing = actors.other, _slant(rng)
    half_path = heading(bearing) * (track.seat[1, 0] - 1.02 * extent(actors.subject, actors.dimensions.turn, 0.0))
    yaws = bearing + actors.dimensions.turn, bearing
    motion = _glide(actors, grounded(track) + track.seat[0] * UP - half_path, 2 * half_path, yaws)
    return Action(motion, clear_until=-1.0, holds=4 * (half_path**2).sum() > (1.03 * actors.span) ** 2)


def go_through(rng: Rng, actors: Actors) -> Action:
    """`through`: the subject glides through a tunnel, about as far as it would along a track.

    The path runs further beyond the tunnel's far mouth, since the tunnel hides the ground just behind it.
    """
    bearing, length = _slant(rng), extent(actors.subject, actors.dimensions.turn, 0.0)
    is_far = floats([-1, 1]) * jnp.sin(bearing) > 0
    ends = actors.other.half[0] + length + actors.clearance * rng.uniform(0.3, 1.0, (2,))
    ends += is_far * actors.other.half[1] * rng.uniform(0.0, 0.6)
    on_a_track = 2 * (half_route(rng, length, actors.subject.radius) - length)
    ends *= jnp.maximum(jnp.maximum(1.06 * actors.span, on_a_track) / ends.sum(), 1.0)
    yaws = bearing + actors.dimensions.turn, bearing
    motion = _glide(actors, heading(bearing) * -ends[0], heading(bearing) * ends.sum(), yaws)
    return Action(motion, clear_until=-1.0, may_hide=True)


def land(rng: Rng, actors: Actors) -> Action:
    """`onto`, `into` and their reverses: the subject falls in an arc on to the object's level top or into its cavity.

    It starts at the top of the arc, and rests from the first touch on. With a bounce, `onto` would have frames that
    `off` lacks.
    """
    position, yaw, other_yaw = resting_pose(rng, actors)
    rim = 2 * actors.other.half[2] - (position[2] - actors.subject.half[2]) + actors.clearance
    reach = actors.span * rng.near(0.0, 0.2, jnp.where(actors.partner == Partner.CONTAINER, 0.9, 1.4))
    needed = jnp.sqrt(jnp.maximum((1.06 * actors.span) ** 2 - reach**2, 0))
    height = jnp.maximum(needed, rim + 0.25 * actors.span) * rng.near(1.0, 1.0, 1.3)
    landing, level = jnp.floor(rng.uniform(19.0, 25.0)) / _LAST, heading(course(rng, 45.0)) * reach
    velocities = jnp.zeros((2, 2, 3), jnp.float32).at[0, 0].set(level / landing)
    starts, ends = jnp.stack([position - level + UP * height, grounded(actors.other)]), jnp.stack([landing, landing])
    motion = Motion(starts, jnp.stack([yaw, other_yaw]), velocities, ends, 2 * height / landing**2)
    return Action(motion, clear_until=0.0)


def crash(rng: Rng, actors: Actors) -> Action:
    """`into_crash`: the subject slides head-on into the object, without friction. They meet exactly at a frame."""
    subject, other, (bearing, yaws) = actors.subject, actors.other, _course(rng, actors, 35.0, both_move=True)
    left = heading(bearing + QUARTER)
    moving, fixed = (
        placed(body.boxes, grounded(body), about_z(yaw)) for body, yaw in zip((subject, other), yaws, strict=True)
    )
    # Late attempts line up the two lowest parts, which are sure to meet.
    at_foot = ((lowest(fixed)[1] - lowest(moving)[1]) * left).sum()
    central = rng.uniform(-0.2, 0.2) * extent(other, yaws[1], bearing + QUARTER)
    contact, touches = slide_to_touch(
        moving, fixed, bearing, jnp.where(rng.uniform() < rng.temperature, central, at_foot)
    )
    impact = jnp.floor(rng.near(17.5, 14.0, 18.0)) / _LAST
    run_up = jnp.maximum(1.04 * actors.span, _abreast(actors, yaws, bearing) + (contact * heading(bearing)).sum())
    velocity = heading(bearing) * run_up * rng.near(1.0, 1.0, 1.2) / impact
    own, theirs = masses(actors, collide=True)
    impulse = (1 + rng.uniform(0.35, 0.65)) * velocity / (1 / own + 1 / theirs)
    motion = _glide(actors, contact - velocity * impact, velocity, yaws)
    after = jnp.stack([velocity - impulse / own, impulse / theirs])
    motion = motion._replace(velocities=motion.velocities.at[1].set(after), ends=jnp.stack([impact, 1.0]))
    return Action(motion, clear_until=0.0, apart_until=-1.0, holds=touches)


def as_arrays(action: Action) -> Action:
    """The action with arrays of fixed types in all its fields, as the branches of a `lax.switch` must return."""
    motion = Motion(*(jnp.asarray(field, jnp.float32) for field in action.motion))
    kinds = jnp.float32, jnp.float32, bool, bool, jnp.float32
    return Action(motion, *(jnp.asarray(field, kind) for field, kind in zip(action[1:], kinds, strict=True)))


ARRANGEMENTS = (toss, approach, go_past, leap, travel, orbit, follow, go_through, land, crash)
