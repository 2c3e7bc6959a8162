"""The stages of a step in which each lane holds one body: placing it, finding its neighbours, and moving it.

Lane 0 holds the floor, as a body of infinite mass. A set of bodies is an integer with a bit for each one's lane.
"""

from typing import NamedTuple

import jax
from jaxtyping import PyTree

from svibjax.kernels import ops
from svibjax.kernels.control import repeat_while, sweep
from svibjax.kernels.tables import Columns, Total, read
from svibjax.kernels.values import Scalar, lane_number
from svibjax.physics.rigid.quaternions import Quaternion
from svibjax.physics.rigid.records import Bodies
from svibjax.physics.rigid.shapes import Outline
from svibjax.renderers.geometry.vectors import TINY, Matrix, Vec, choose, smaller

SLEEP_AFTER = 0.25  # seconds
_SLOW = 0.02  # a body is calm while none of its points moves faster than this


class Margins(NamedTuple):
    """The gaps within which a step looks for contacts between two `bodies`, and between a body and the `floor`."""

    bodies: float
    floor: float

    def of(self, is_floor: Scalar) -> Scalar:
        return ops.where(is_floor, self.floor, self.bodies)


class Clock(NamedTuple):
    """The constants of a step."""

    duration: float
    margins: Margins
    gravity: Vec


class Motion(NamedTuple):
    """The velocity of a body's centre of mass, and its angular velocity."""

    velocity: Vec
    spin: Vec

    def at(self, lever: Vec) -> Vec:
        """The velocity of the point that is `lever` from the centre of mass."""
        return self.velocity + self.spin.cross(lever)


class Progress(NamedTuple):
    """All that changes about one body.

    Attributes:
        calm: For how long it, and all that it touches, has been calm. It sleeps once that is `SLEEP_AFTER`.
        apart: The sleeping bodies that it is known not to touch, while it sleeps too.
        touched: The bodies that it has touched in this frame.
        overlap: The depth of its deepest contact in this frame.
    """

    position: Vec
    quaternion: Quaternion
    motion: Motion
    calm: Scalar
    apart: Scalar
    touched: Scalar
    overlap: Scalar


class Placed(NamedTuple):
    """A body at the start of a step, in the world's axes.

    Attributes:
        center: The centre of mass.
        motion: The motion that it would have after the step's gravity, if it touched nothing.
        is_movable: Whether contacts affect it.
        is_awake: Whether it moves in this step, even if nothing touches it.
    """

    body: Bodies
    outline: Outline
    progress: Progress
    axes: Matrix
    center: Vec
    motion: Motion
    is_movable: Scalar
    is_awake: Scalar

    @property
    def radius(self) -> Scalar:
        return self.outline.radius * self.body.scale

    @property
    def falls(self) -> Scalar:
        """1 if gravity acts on it in this step, and else 0."""
        return ops.to_float(self.is_movable & self.is_awake)

    @property
    def inverse_mass(self) -> Scalar:
        return ops.where(self.is_movable, 1 / self.body.mass, 0.0)

    @property
    def inverse_inertia(self) -> Matrix:
        scale = ops.where(self.is_movable, self.inverse_mass / self.body.scale**2, 0.0)
        return Matrix(
            *(row * scale for row in self.axes.after(self.outline.inverse_inertia.after(self.axes.transposed)))
        )

    def top_speed(self, motion: Motion) -> Scalar:
        """A bound on the speed of its points."""
        return motion.velocity.length() + motion.spin.length() * self.radius


def row_of(tables: PyTree, index: Scalar) -> PyTree:
    """Read one element of each table of a pytree."""
    return jax.tree.map(lambda table: read(table, index), tables)


def place(clock: Clock, body: Bodies, outline: Outline, progress: Progress) -> Placed:
    axes, is_movable = progress.quaternion.matrix, body.present & (body.mass < float("inf"))
    is_driven = body.present & (
        progress.motion.velocity.dot(progress.motion.velocity) + progress.motion.spin.dot(progress.motion.spin) > 0
    )
    center = progress.position + axes.apply(outline.center) * body.scale
    is_awake = ops.where(is_movable, progress.calm < SLEEP_AFTER, is_driven)
    placed = Placed(body, outline, progress, axes, center, progress.motion, is_movable, is_awake)
    velocity = progress.motion.velocity + clock.gravity * (clock.duration * placed.falls)
    return placed._replace(motion=Motion(velocity, progress.motion.spin))


def reach(clock: Clock, one: Placed, other: Placed, is_floor: Scalar) -> Scalar:
    """How far apart two bodies can be, and yet come within the margin in this step."""
    turning = one.motion.spin.length() * one.radius + other.motion.spin.length() * other.radius
    speed = (one.motion.velocity - other.motion.velocity).length() + turning
    return clock.margins.of(is_floor) + clock.duration * speed


def neighbours(clock: Clock, placed: Columns, count: int) -> Scalar:
    """The set of bodies that each lane's body may touch in this step.

    It is empty for a sleeping body, unless a chain of neighbours could pass a moving body's impulse on to it.
    """
    lane, found = lane_number(), Total()
    own = placed[lane]
    for number in sweep(count, only=lambda number: placed[number].body.present):
        other = placed[number]
        distance = ops.where(number == 0, own.center.z, (own.center - other.center).length())
        is_near = distance - own.radius - other.radius < reach(clock, own, other, number == 0)
        found.include(ops.where(is_near & (own.is_movable | other.is_movable) & (lane != number), 1 << number, 0))
    awake, movable = ops.lane_bits(own.is_awake), ops.lane_bits(own.is_movable)
    near = ops.where(own.body.present, found.value, 0) & ~ops.where(own.is_awake, 0, own.progress.apart & ~awake)

    def spread(_: Scalar, sets: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        return sets[1], sets[1] | (ops.lane_bits((near & sets[1]) != 0) & movable)

    alert = repeat_while(count, lambda _, sets: sets[0] != sets[1], spread, (0, awake))[1]
    return ops.where((alert >> lane) & 1 == 1, near, near & alert)


def _turned(outline: Outline, quaternion: Quaternion, spin: Vec, duration: float, is_free: Scalar) -> Quaternion:
    """Turn a body whose `spin` is in its own axes, by the implicit midpoint rule for Euler's equations."""
    square = spin.dot(spin) * duration**2
    # The iteration would diverge for a spin of over two radians a step, so it fades out before that.
    middle, weight = spin, ops.where(is_free, 0.5 * duration / (1 + 0.1 * square * square), 0.0)
    for _ in range(3):
        middle = spin + outline.inverse_inertia.apply(outline.inertia.apply(middle).cross(middle)) * weight
    return quaternion.after(Quaternion(1.0, middle * (0.5 * duration * (1 + square * (1 / 12))))).unit()


def moved(clock: Clock, own: Placed, travel: Motion, after: Motion, is_pushed: Scalar, calm: Scalar) -> Progress:
    """Move a body through a step.

    Args:
        travel: The motion that takes it to its place at the end of the step.
        after: The motion that it has there.
        is_pushed: Whether it got any impulse. If not, it follows its parabola exactly.
        calm: The least `Progress.calm` of itself and of what it touches.
    """
    before, outline, duration = own.progress, own.outline, clock.duration
    lag = ops.where(is_pushed, 0.0, 0.5 * duration * own.falls)
    center = own.center + (travel.velocity - clock.gravity * lag) * duration
    quaternion = _turned(outline, before.quaternion, own.axes.transposed.apply(travel.spin), duration, own.is_movable)
    axes = quaternion.matrix
    # The angular momentum is kept, and is scaled down if rounding or a very fast spin would raise the energy.
    momentum = own.axes.apply(outline.inertia.apply(own.axes.transposed.apply(after.spin)))
    spin = axes.apply(outline.inverse_inertia.apply(axes.transposed.apply(momentum)))
    spin *= smaller(ops.sqrt((after.spin.dot(momentum) + TINY) / (spin.dot(momentum) + TINY)), 1.0)
    is_calm = (own.top_speed(travel) < _SLOW) & (own.top_speed(after) < _SLOW)
    calm = ops.where(is_calm, smaller(calm + duration, SLEEP_AFTER), 0.0)
    still = Vec(0.0, 0.0, 0.0)
    motion = choose(calm < SLEEP_AFTER, Motion(after.velocity, spin), Motion(still, still))
    pose = center - axes.apply(outline.center) * own.body.scale, quaternion
    pose = choose(own.is_awake | (own.is_movable & (calm < SLEEP_AFTER)), pose, before[:2])
    motion, calm = choose(own.is_movable, (motion, calm), (before.motion, before.calm))
    return before._replace(position=pose[0], quaternion=pose[1], motion=motion, calm=calm)
