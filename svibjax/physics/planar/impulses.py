"""Collision response: the impulse that a contact gives to its two bodies, and the push that then parts them."""

from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.values import Scalar
from svibjax.physics.planar.outlines import Contact, Outline, Pose, Travel, Vec2
from svibjax.renderers.geometry.vectors import clamp, eased_root, larger, positive, smaller

FRICTION = 0.3
_SLOW = 1e-6  # the least speed that is divided by, so that gradients stay finite


class Body(NamedTuple):
    """The constant properties of a body.

    Attributes:
        drag: Each step multiplies the body's velocity and spin by exp(−drag).
        bounce: The body's restitution. A contact uses the product of its two bodies' values.
        present: False marks padding, which collides with nothing.
    """

    outline: Outline
    inverse_mass: Scalar
    inverse_inertia: Scalar
    drag: Scalar
    bounce: Scalar
    charge: Scalar
    present: Scalar


class Motion(NamedTuple):
    """The position, orientation and velocities of a body.

    `heading` is the unit direction of the outline's first tip (outer corner). It turns together with `angle`, so that
    the solver needs no sines or cosines. `spin` is the angular velocity, in radians per step.
    """

    position: Vec2
    heading: Vec2
    angle: Scalar
    velocity: Vec2
    spin: Scalar

    @property
    def pose(self) -> Pose:
        return Pose(self.position, self.heading)

    def travel(self, duration: Scalar) -> Travel:
        """How far the body moves and turns in `duration` at its present velocity and spin."""
        return Travel(self.velocity.scaled(duration), self.spin * duration)

    def moved(self, shift: Vec2, turn: Scalar) -> "Motion":
        """The motion after a shift and a turn. The turn must be well under a radian, as it uses Taylor series."""
        square = turn * turn
        rotation = Vec2(1 + square * (square * (1 / 24) - 0.5), turn * (1 + square * (square * (1 / 120) - 1 / 6)))
        return self._replace(
            position=self.position.plus(shift), heading=self.heading.turned(rotation), angle=self.angle + turn
        )


Side = tuple[Body, Motion]
"""One of the bodies in a contact, with its motion."""


def _impulse(approach: Vec2, response: tuple[Scalar, Scalar, Scalar], bounce: Scalar) -> Vec2:
    """The impulse of a contact, by Newton's restitution with Coulomb's friction.

    `approach`, the relative velocity at the contact, and the result both have x along the normal and y along the
    tangent. `response` is the symmetric 2 × 2 matrix that takes an impulse to the change in the relative velocity, as
    its normal, off-diagonal and tangential entries.
    """
    normal, mixed, tangential = response
    needed = positive(-(1 + bounce) * approach.x)
    sticking = Vec2(tangential * needed + mixed * approach.y, -normal * approach.y - mixed * needed)
    ratio = clamp(sticking.y / larger(sticking.x, _SLOW), -FRICTION, FRICTION)
    impulse = Vec2(1.0, ratio).scaled(needed / larger(normal + mixed * ratio, 0.25 * normal))
    # Together, restitution and friction can add kinetic energy. If so, shorten the impulse until it adds none.
    taken = positive(-impulse.dot(approach))
    given = 0.5 * (normal * impulse.x**2 + tangential * impulse.y**2) + mixed * impulse.x * impulse.y
    return impulse.scaled(ops.where(given > larger(taken, _SLOW**2), taken / larger(given, _SLOW**2), 1.0))


class Collision(NamedTuple):
    """The outcome of a contact.

    Attributes:
        motions: The motion of each body afterwards.
        depth: How far the bodies overlapped before the bounce, in table widths, or 0 if they did not touch.
        overlap: How far they still overlap after the bounce.
    """

    motions: list[Motion]
    depth: Scalar
    overlap: Scalar


def collide(
    contact: Contact, duration: Scalar, first: Side, second: Side | None = None, age: Scalar = 0.0
) -> Collision:
    """Bounce two bodies off each other, at a contact that began within the last `duration` steps.

    If `second` is None, the first body bounces off a wall. The bodies are moved to where they would be now, had they
    bounced at the moment when they touched. `age` is how long ago the contact's point and normal were measured.
    """
    sides = [(1.0, *first)] + ([(-1.0, *second)] if second else [])
    normal, is_touching = contact.normal, contact.gap < 0
    relative, response, bounce, levers = Vec2(0.0, 0.0), [0.0, 0.0, 0.0], 1.0, []
    for sign, body, motion in sides:
        arm = contact.point.minus(motion.position).plus(motion.velocity, age)
        lever = Vec2(arm.cross(normal), arm.dot(normal))  # the torques of a unit normal and a unit tangential impulse
        relative = relative.plus(motion.velocity.turned_back(normal).plus(lever, motion.spin), sign)
        terms = lever.x * lever.x, lever.x * lever.y, lever.y * lever.y
        linear = body.inverse_mass, 0.0, body.inverse_mass
        response = [r + m + body.inverse_inertia * t for r, m, t in zip(response, linear, terms, strict=True)]
        is_touching, bounce = is_touching & body.present, bounce * body.bounce
        levers.append(lever)
    depth, closing = ops.where(is_touching, -contact.gap, 0.0), positive(-relative.x)
    impulse = _impulse(relative, (*response,), bounce).scaled(ops.where(is_touching, 1.0, 0.0))  # type: ignore[arg-type]
    since = smaller(depth / larger(closing, _SLOW), duration)
    overlap = positive(depth - (response[0] * impulse.x + response[1] * impulse.y) * since)
    motions = []
    for (sign, body, motion), lever in zip(sides, levers, strict=True):
        push = impulse.turned(normal).scaled(sign * body.inverse_mass)
        twist = sign * body.inverse_inertia * lever.dot(impulse)
        motion = motion.moved(push.scaled(since), twist * since)
        motions.append(motion._replace(velocity=motion.velocity.plus(push), spin=motion.spin + twist))
    return Collision(motions, depth, overlap)


_WALL_BIAS, _LEAST_BIAS = 4.0, 0.1


class Leeway(NamedTuple):
    """The circle within which a body may be moved to undo an overlap.

    Its centre is the body's position at the `start` of this step. Its `radius` is the distance that the body's speed
    has carried it since then, plus a small slack.
    """

    start: Vec2
    radius: Scalar

    def free_distance(self, position: Vec2, direction: Vec2) -> Scalar:
        """How far a body at `position` can move in this unit direction before it leaves the circle."""
        offset = position.minus(self.start)
        across = offset.cross(direction)
        return positive(eased_root(self.radius * self.radius - across * across, None) - offset.dot(direction))


def separate(contact: Contact, overlap: Scalar, motions: list[Motion], leeways: tuple[Leeway, Leeway]) -> list[Motion]:
    """Move two bodies apart along the contact's normal, each in proportion to how far its `Leeway` lets it move.

    So the body that ran into the other is the one that gives way. Any overlap that the leeways cannot absorb stays,
    until the bodies move on.
    """
    directions = contact.normal, contact.normal.scaled(-1.0)
    free = [
        each.free_distance(motion.position, way) for each, motion, way in zip(leeways, motions, directions, strict=True)
    ]
    # The body that would move towards the nearer wall takes a smaller share. Otherwise, a row of bodies that is pressed
    # against the wall would keep overlapping.
    outward = contact.point.minus(Vec2(0.5, 0.5)).dot(contact.normal)
    bias = clamp(0.5 - _WALL_BIAS * outward, _LEAST_BIAS, 1 - _LEAST_BIAS)
    share = free[0] * bias / larger(free[0] * bias + free[1] * (1 - bias), 1e-6)
    first = smaller(larger(share * overlap, overlap - free[1]), free[0])
    shifts = first, smaller(overlap - first, free[1])
    return [
        motion._replace(position=motion.position.plus(way, shift))
        for motion, way, shift in zip(motions, directions, shifts, strict=True)
    ]
