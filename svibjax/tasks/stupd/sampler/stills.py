"""The arrangements of the static senses: each function places the objects for one attempt at a still.

Each takes the attempt's random numbers (`rng`), the subject and the object at their sizes (`actors`), and the camera's
settings (`framing`). A *group* is several copies of the subject or of the object. The camera faces world y. The whole
scene is turned by a random angle afterwards.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.kernels.values import Scalar
from svibjax.renderers.building import rotation
from svibjax.renderers.geometry.vectors import compose, floats
from svibjax.tasks.catalogue_scenes.bodies import Body, extent
from svibjax.tasks.catalogue_scenes.boxes import QUARTER, UP, about_z, heading, placed, turned
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.stupd.sampler.actors import Actors
from svibjax.tasks.stupd.sampler.framing import Framing
from svibjax.tasks.stupd.sampler.poses import any_yaw, course, grounded, lowest, resting_pose, slide_to_touch
from svibjax.tasks.stupd.vocabulary import NOBODY, OBJECT, SLOTS, SUBJECT, Partner

_MEMBERS = np.arange(SLOTS - 1, dtype=np.float32)  # the numbers of a group's members
_CELLS = floats([(-1, -1), (1, 1), (-1, 1), (1, -1), (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])


class Layout(NamedTuple):
    """The objects of a still. Slot 0 is the subject, slot 1 is the object, and the rest are copies of either.

    Attributes:
        positions: [O, 3]: each slot's centre.
        rotations: [O, 3, 3]: each slot's rotation.
        roles: [O]: `SUBJECT`, `OBJECT` or `NOBODY`.
        touching: Whether subjects touch the object, so that their bounding boxes need not be clear of the object's.
        holds: Whether the layout passes the checks that need no camera.
        elsewhere: [3]: an offset from the object's place, at which the camera also leaves space for the object. It
            gives `inside` the same framing as `outside`, and is zero for the other senses.
    """

    positions: Array
    rotations: Array
    roles: Array
    touching: Array
    holds: Array
    elsewhere: Array


def _layout(
    positions: Array,
    rotations: Array,
    count: Scalar,
    single: tuple[Array, Array],
    role: int,
    touching: bool,
    holds: Scalar,
) -> Layout:
    """Lay out a group of `count` copies that have `role`, and a `single` (position, rotation) with the other role.

    `role` is `SUBJECT` or `OBJECT`. `touching` and `holds` become the fields of the same names in `Layout`.
    """
    order = np.array([0, SLOTS - 1, *range(1, SLOTS - 1)] if role == SUBJECT else [SLOTS - 1, *range(SLOTS - 1)])
    roles = jnp.append(jnp.where(count > _MEMBERS, role, NOBODY), SUBJECT + OBJECT - role).astype(jnp.int32)
    positions, rotations = (
        jnp.concatenate([jnp.broadcast_to(group, (SLOTS - 1, *one.shape)), one[None]])[order]
        for group, one in zip((positions, rotations), single, strict=True)
    )
    return Layout(
        positions, rotations, roles[order], jnp.bool(touching), jnp.asarray(holds, bool), jnp.zeros(3, jnp.float32)
    )


def pair_layout(
    position: Array, turn: Array, other: Array, other_yaw: Array, touching: bool, holds: Scalar = True
) -> Layout:
    """Lay out one subject, at `position` with the rotation `turn`, and one upright object at `other`."""
    return _layout(position, turn, 1, (other, about_z(other_yaw)), SUBJECT, touching, holds)


def _count(rng: Rng, least: int, most: Scalar, safe: float | None = None) -> Array:
    """Draw a group's size from `least` to `most`, as a float. Late attempts tend to `safe`, or else to `least`."""
    return jnp.floor(rng.near(least if safe is None else safe, least, most + 0.999))


def stand(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`behind`, `in_front_of`, `beside` and `outside`: both stand on the ground.

    The subject of `beside` and `outside` is to the object's left or right at random.
    """
    (yaw, other_yaw), side = any_yaw(rng, (2,)), rng.sign()
    # Keep off the line of sight, along which the farther object would seem to stand on the nearer one.
    narrowing = actors.narrowing * rng.temperature
    least = jnp.maximum(jnp.where(actors.bearing == 0, 0.0, 6.0), 18 * narrowing)
    swing = jnp.radians(rng.uniform(least, 22 + 2 * narrowing)) * rng.sign()
    bearing = jnp.where(actors.bearing == 0, QUARTER * (1 + side), jnp.radians(actors.bearing)) + swing
    distance = extent(actors.subject, yaw, bearing) + extent(actors.other, other_yaw, bearing) + actors.clearance
    # Late attempts stand further apart, so that the nearer object hides less.
    distance += (
        actors.span * rng.uniform() * (0.5 - 0.4 * narrowing + 3 * (1 - rng.temperature) * jnp.abs(jnp.sin(bearing)))
    )
    offset = heading(bearing) * distance
    layout = pair_layout(grounded(actors.subject) + offset, about_z(yaw), grounded(actors.other), other_yaw, False)
    return layout._replace(elsewhere=offset * (actors.partner == Partner.CONTAINER))


def stack(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`above` and `below`: one object stands on the ground, and the other hovers over it."""
    yaw, other_yaw = any_yaw(rng, (2,))
    lower_half = jnp.where(actors.swapped, actors.subject.half[2], actors.other.half[2])
    gap = actors.clearance + actors.span * rng.near(0.25, 0.1, 0.45) * (1 - 0.7 * actors.narrowing)
    aside = (actors.subject.half[2] + actors.other.half[2] + gap) * rng.near(0.0, 0.0, 0.25)
    lift = UP * (2 * lower_half + gap) + heading(rng.angle(0.0)) * aside
    position, other = grounded(actors.subject) + lift * ~actors.swapped, grounded(actors.other) + lift * actors.swapped
    return pair_layout(position, about_z(yaw), other, other_yaw, False)


def rest(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`on` and `inside`: the subject rests on the object's seat (its level top), or in its cavity.

    For `inside`, the camera also leaves space where the subject of `outside` would stand, so that the framing does not
    tell the two senses apart.
    """
    position, yaw, other_yaw = resting_pose(rng, actors)
    layout = pair_layout(position, about_z(yaw), grounded(actors.other), other_yaw, True)
    return layout._replace(elsewhere=stand(rng, actors, framing).elsewhere)


def lean(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`against_leaning`: the subject is tilted past its balance, and slid along until it touches the object."""
    subject, other = actors.subject, actors.other
    # Turn the object so that the camera sees both its front and the side that the subject leans on.
    bearing = QUARTER + rng.sign() * rng.angle(65.0, 48.0, 82.0)
    other_yaw = bearing + QUARTER * jnp.floor(rng.uniform(0.0, 4.0))
    other_yaw += 2 * QUARTER * (jnp.sin(other_yaw) > 0)
    thickness, height = actors.dimensions.leaning
    tilt = jnp.arctan(thickness / height) + rng.angle(4.0, 3.0, 10.0)
    tilt = jnp.clip(tilt, rng.angle(30.0, 16.0, 30 - 12 * actors.narrowing), np.radians(np.float32(43)))
    is_long_in_x, on_end = subject.half[0] >= subject.half[1], actors.dimensions.stands_on_end
    spin = jnp.where(is_long_in_x == on_end, 0, QUARTER) + QUARTER * (1 + rng.sign())
    turn = compose(about_z(bearing), compose(rotation(y=tilt - QUARTER * on_end), about_z(spin)))
    boxes, fixed = placed(subject.boxes, 0 * UP, turn), placed(other.boxes, grounded(other), about_z(other_yaw))
    position = -UP * lowest(boxes)[0]
    boxes, left = boxes._replace(center=boxes.center + position), heading(bearing + QUARTER)
    # Aim the subject at a random place on that side. Late attempts aim at the object's lowest part, to be sure of a
    # hit.
    anywhere, at_foot = (
        rng.uniform(-0.7, 0.7) * extent(other, other_yaw, bearing + QUARTER),
        (lowest(fixed)[1] * left).sum(),
    )
    shift, touches = slide_to_touch(
        boxes, fixed, bearing, jnp.where(rng.uniform() < rng.temperature, anywhere, at_foot)
    )
    is_outside = -(shift * heading(bearing)).sum() > extent(other, other_yaw, bearing) + 0.03 * subject.radius
    return pair_layout(position + shift, turn, grounded(other), other_yaw, True, touches & is_outside)


def _ring(rng: Rng, middle: Body, member: Body, role: int, count: Scalar, start: Array, ragged: float) -> Layout:
    """Lay out `count` copies of `member`, which have `role`, in a ring round `middle`.

    The first copy is at the bearing `start`. `ragged`, from 0 to 1, says how far the copies stray from a regular ring.
    """
    spacing = 2 * np.pi / count
    jitter = rng.near(0.0, -0.22, 0.22, _MEMBERS.shape) * ragged * jnp.minimum(spacing, 1.0)
    to_middle = middle.footprint + member.footprint + 0.36 * jnp.minimum(middle.radius, member.radius)
    to_each_other = (member.footprint + 0.18 * member.radius) / jnp.sin(
        spacing * (0.5 - 0.08 * ragged * rng.temperature)
    )
    radius = jnp.maximum(to_middle, to_each_other) + member.half[2] * rng.uniform(0.0, 1.2)
    radii = radius * (1 + ragged * rng.uniform(0.0, 0.5, _MEMBERS.shape) * (0.4 + 0.6 * rng.temperature))
    positions = heading(start + spacing * _MEMBERS + jitter) * radii[:, None]
    weights = (count > _MEMBERS)[:, None] / count
    centroid = (positions * weights).sum(axis=0)
    is_central = (centroid**2).sum() < 0.3**2 * ((positions - centroid) ** 2 * weights).sum()
    yaws = any_yaw(rng, (SLOTS,))
    single = grounded(middle), about_z(yaws[-1])
    return _layout(positions + grounded(member), about_z(yaws[:-1]), count, single, role, False, is_central)


def _gap_in_front(rng: Rng, count: Array) -> Array:
    """Draw the bearing of a ring's first member. Late attempts leave a gap in the ring towards the camera."""
    return -QUARTER + (0.5 + rng.near(0.0, -0.5, 0.5)) * 2 * np.pi / count


def flank(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`between`: the subject stands between two copies of the object."""
    return _ring(rng, actors.subject, actors.other, OBJECT, 2.0, course(rng, 30.0), 0.5)


def crowd(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`among`: the subject stands in a ragged ring of five to eight copies of the object."""
    count = _count(rng, 5, 8, 6.0)
    return _ring(rng, actors.subject, actors.other, OBJECT, count, _gap_in_front(rng, count), 1.0)


def encircle(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`around_static`: five to eight copies of the subject stand in a neat ring round the object."""
    count = _count(rng, 5, 8, 6.0)
    return _ring(rng, actors.other, actors.subject, SUBJECT, count, _gap_in_front(rng, count), 0.15)


def line_up(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`along_position`: three to six copies of the subject stand evenly along a track, from end to end."""
    subject, track, bearing = actors.subject, actors.other, course(rng, 45.0, 25.0)
    length = extent(subject, actors.dimensions.turn, 0.0)
    half_line = track.seat[1, 0] - 1.05 * length
    count = _count(rng, 3, jnp.clip(jnp.floor(half_line / (length + 0.15 * subject.radius)) + 1, 3, 6))
    offsets = heading(bearing) * (half_line * (2 * _MEMBERS / (count - 1) - 1))[:, None]
    positions = offsets + grounded(subject) + grounded(track) + track.seat[0] * UP
    single = grounded(track), about_z(bearing)
    return _layout(positions, about_z(bearing + actors.dimensions.turn), count, single, SUBJECT, True, True)


def scatter(rng: Rng, actors: Actors, framing: Framing) -> Layout:
    """`all_over`: six to nine copies of the subject stand on the ground, in the cells of a 3 × 3 grid in the image."""
    cells = jnp.asarray(_CELLS)[jnp.argsort(rng.near(_MEMBERS / 9, 0.0, 1.0, _MEMBERS.shape))]
    seen = (cells + rng.near(0.0, -0.2, 0.2, _CELLS.shape)) / 3
    # Find where the rays through those points meet the ground, for a camera whose image spans `side` at the origin.
    side = jnp.maximum(actors.subject.radius * rng.near(9.0, 8.5, 10.0), framing.side)
    rays = turned(framing.view.T, jnp.pad(seen / framing.focal, ((0, 0), (0, 1)), constant_values=1))
    eye = -framing.view[2] * side * framing.focal
    positions = eye - rays * eye[2] / rays[:, 2:] + grounded(actors.subject)
    turns = about_z(any_yaw(rng, _MEMBERS.shape))
    layout = _layout(positions, turns, _count(rng, 6, 9), (positions[0], turns[0]), SUBJECT, False, True)
    return layout._replace(roles=layout.roles.at[1].set(NOBODY))


ARRANGEMENTS = (stand, stack, rest, lean, flank, crowd, encircle, line_up, scatter)
