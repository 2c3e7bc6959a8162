"""The three stages of a substep, as shaders: move one body, resolve one pair of bodies, and keep one body inside.

Lengths are in table widths, and time is in steps.
"""

from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.control import skipped_unless
from svibjax.kernels.values import Scalar
from svibjax.physics.planar.impulses import Body, Leeway, Motion, collide, separate
from svibjax.physics.planar.outlines import Vec2, first_contact, wall_contact
from svibjax.renderers.geometry.vectors import eased_root, inverse_root, larger, smaller

COULOMB = 1e-4  # the force between two unit charges that are one table width apart
WALL_BIT = 1 << 30
_SOFTENING = 0.1  # a length that keeps the force between nearby charges finite


class Motor(NamedTuple):
    """Drives a body towards `velocity`, and changes the body's velocity by at most `acceleration` in a step."""

    velocity: Vec2
    acceleration: Scalar


class Progress(NamedTuple):
    """All that changes about one body during a step.

    Attributes:
        radius: The radius of the body's `Leeway`.
        touched: The bits of the bodies that it has touched in this step, and `WALL_BIT` if it has touched a wall.
        depth: The depth of its deepest contact in the latest substep.
        top_speed: Its highest speed in the latest substep.
    """

    motion: Motion
    radius: Scalar
    touched: Scalar
    depth: Scalar
    top_speed: Scalar

    def after_contact(self, motion: Motion, depth: Scalar, bit: Scalar) -> "Progress":
        """The progress after a contact of this `depth` with the owner of `bit`. A depth of 0 means no contact."""
        touched = self.touched | ops.where(depth > 0, bit, 0)
        return Progress(motion, self.radius, touched, larger(self.depth, depth), larger(self.top_speed, speed(motion)))


class Fixed(NamedTuple):
    """All that stays the same about one body during a step.

    Attributes:
        start: The body's position when the step began.
        bit: The integer with one bit set that stands for this body in `Progress.touched`.
    """

    body: Body
    start: Vec2
    bit: Scalar

    @property
    def reach(self) -> Scalar:
        """The radius of the circle around the body's outline."""
        return self.body.outline.tip + self.body.outline.rounding


def speed(motion: Motion) -> Scalar:
    return eased_root(motion.velocity.dot(motion.velocity), None)


def advance(duration: Scalar, damping: Scalar, motor: Motor, before: Progress) -> Progress:
    """Apply a body's motor and drag, move it for `duration`, and grow its leeway by that distance.

    `damping` is the factor by which drag multiplies the velocities in one substep.
    """
    motion, damping = before.motion, ops.where(duration > 0, damping, 1.0)
    wanted, most = motor.velocity.minus(motion.velocity), motor.acceleration * duration
    velocity = motion.velocity.plus(wanted, smaller(most * inverse_root(wanted.dot(wanted)), 1.0)).scaled(damping)
    motion = motion._replace(velocity=velocity, spin=motion.spin * damping)
    radius = before.radius + speed(motion) * duration
    return Progress(motion.moved(*motion.travel(duration)), radius, before.touched, 0.0, speed(motion))


def _pulled(before: Progress, change: Vec2, duration: Scalar) -> Progress:
    """Add `change` to a body's velocity, and move the body as if it had had that velocity for the whole substep.

    The position must agree with the velocity, because a bounce rewinds the body along its velocity.
    """
    position, velocity = before.motion.position.plus(change, duration), before.motion.velocity.plus(change)
    return before.after_contact(before.motion._replace(position=position, velocity=velocity), 0.0, 0)


def meet(
    is_charged: bool, duration: Scalar, is_due: Scalar, fixed: tuple[Fixed, Fixed], pair: tuple[Progress, Progress]
) -> tuple[Progress, ...]:
    """Resolve one pair of bodies: apply the force between their charges, bounce them, and push them apart.

    Nothing happens on a table where `is_due` is false.
    """
    first, second = fixed[0].body, fixed[1].body
    first = first._replace(present=first.present & second.present & is_due)
    if is_charged:
        offset = pair[0].motion.position.minus(pair[1].motion.position)
        nearness = inverse_root(offset.dot(offset) + _SOFTENING**2)
        strength = ops.where(first.present, first.charge * second.charge, 0.0)
        impulse = offset.scaled(strength * nearness**3 * (COULOMB * duration))
        pair = (
            _pulled(pair[0], impulse.scaled(first.inverse_mass), duration),
            _pulled(pair[1], impulse.scaled(-second.inverse_mass), duration),
        )
    one, other = pair[0].motion, pair[1].motion
    offset = one.position.minus(other.position)
    is_near = first.present & (offset.dot(offset) < (fixed[0].reach + fixed[1].reach) ** 2)

    def bounced() -> tuple[Progress, ...]:
        travels = one.travel(duration), other.travel(duration)
        contact, share = first_contact(first.outline, one.pose, second.outline, other.pose, travels)
        sides = (first._replace(present=is_near), one), (second, other)
        motions, depth, overlap = collide(contact, duration, *sides, share * duration)
        leeways = Leeway(fixed[0].start, pair[0].radius), Leeway(fixed[1].start, pair[1].radius)
        motions = separate(contact, overlap, motions, leeways)
        return tuple(pair[side].after_contact(motions[side], depth, fixed[1 - side].bit) for side in range(2))

    return skipped_unless(is_near, bounced, pair)


def stay_inside(duration: Scalar, is_due: Scalar, fixed: Fixed, before: Progress) -> Progress:
    """Bounce a body off the walls, and push it out of them. Nothing happens on a table where `is_due` is false."""
    from_centre = larger(*(abs(coordinate - 0.5) for coordinate in before.motion.position))
    body = fixed.body._replace(present=fixed.body.present & is_due & (from_centre + fixed.reach > 0.5))

    def bounced() -> Progress:
        after, leeway = before, Leeway(fixed.start, before.radius)
        for axis in range(2):
            contact = wall_contact(body.outline, after.motion.pose, axis)
            (motion,), depth, overlap = collide(contact, duration, (body, after.motion))
            shift = smaller(overlap, leeway.free_distance(motion.position, contact.normal))
            motion = motion._replace(position=motion.position.plus(contact.normal, shift))
            after = after.after_contact(motion, depth, WALL_BIT)
        return after

    return skipped_unless(body.present, bounced, before)
