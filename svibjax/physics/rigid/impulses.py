"""Solve a step's contacts by sequential impulses. Each lane holds one body.

The contacts are dealt out in *turns*. In a turn, each body has at most one contact, and the lanes of its two bodies
compute the same impulse. Each body takes its contacts in the order of its partners' lanes. So the result is that of
visiting all pairs in one fixed order, whichever other bodies there are.

The contacts are solved twice. The first solution lets each gap close but no more, and is the motion with which the
bodies travel. The second makes the closed contacts rebound, and is the motion that the bodies keep.

An iteration passes only the light body's share of an impulse from a heavy body, through a light one, to the floor. So a
light body that is squeezed is *braced* if the iterations do not converge: for the rest of the step, it acts as a
heavier one. Its *mobility* is its true mass divided by the mass that it acts with.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import PyTree

from svibjax.kernels import ops
from svibjax.kernels.control import repeat_while
from svibjax.kernels.ir import Table
from svibjax.kernels.tables import Cells, Columns, read, write
from svibjax.kernels.values import Scalar, Value, current_scope, lane_number
from svibjax.physics.rigid.bodies import SLEEP_AFTER, Clock, Motion, Placed, Progress, moved, row_of
from svibjax.physics.rigid.contacts import CONTACTS, Contact
from svibjax.renderers.geometry.vectors import TINY, Vec, choose, clamp, inverse_root, larger, positive, smaller

_MOST_TURNS = 128
_STAGES, _ITERATIONS = 3, 100  # the most stages of a solution, and the most iterations in each. Few steps need many.
_SQUEEZED = 3.0  # a body is squeezed if the pushes on it add up to this many times their resultant
_MASS_RATIO = 20.0  # of the heaviest body that presses on a braced one, to the mass that the braced one acts with
# An impulse that would change a contact's velocity by less than this is not applied. So bodies that have converged
# stay exactly as they are, for however many iterations others need.
_CONVERGED = 5e-4
_SLOP = 1e-3  # an overlap that is left alone, and a gap that counts as closed
_RECOVERY, _TOP_RECOVERY = 0.5, 2.0  # the share of an overlap that a step undoes, and the top speed at which it does
_LEAST_BOUNCE = 0.1  # the speed of the slowest impact that rebounds
_TOUCHING = 0.005  # the gap within which bodies keep each other awake
_ZERO = Vec(0.0, 0.0, 0.0)


class Found(NamedTuple):
    """The tables of a step's contacts among M bodies.

    Attributes:
        contacts: [M, M, CONTACTS], of the first body's probes with the second body's parts.
        counts: [M, M], how many of those count.
        targets: [M], the set of bodies with which each body's probes have a contact.
    """

    contacts: Contact
    counts: Table
    targets: Table


class Log(NamedTuple):
    """Sums over a pair's contacts: of the normal impulse, and of the place and the normal, each times that impulse."""

    impulse: Scalar
    point: Vec
    normal: Vec


class _Constraint(NamedTuple):
    """One body's side of the contact that it has in one turn. Without a contact, its `mass` is 0.

    Attributes:
        lever: From its centre of mass to the contact.
        normal: The direction in which it is pushed.
        source: The lane of the partner if that can be moved, and else lane 0, which does not move.
        carried: The velocity at the contact of a partner that cannot be moved, and else 0.
        response: The change of the relative velocity for a unit impulse along the normal.
        mass: The impulse along the normal for a unit change of the velocity along it.
        sliding_mass: The same across the normal, for the mean of the responses in those directions.
    """

    lever: Vec
    normal: Vec
    source: Scalar
    carried: Vec
    response: Vec
    mass: Scalar
    sliding_mass: Scalar
    friction: Scalar

    def velocity(self, motion: Motion) -> Vec:
        """The velocity of the body at the contact, relative to its partner."""
        own = motion.at(self.lever)
        return own - own.map(ops.from_lane, self.source) - self.carried


class _Meeting(NamedTuple):
    """The rest of what is known of a contact.

    Attributes:
        is_active: Whether there is a contact, and one of its bodies is awake.
        rebound: The speed at which the contact opens again if it closes.
        calm: The partner's `Progress.calm`.
    """

    partner: Scalar
    is_active: Scalar
    gap: Scalar
    rebound: Scalar
    calm: Scalar


class _Impulse(NamedTuple):
    """A contact's impulse so far, along its normal and across it.

    Attributes:
        least: The least velocity along the normal that the contact must end with.
        speed: That velocity, as it last was.
        was_used: 1 once any impulse has been applied, even if it was taken back.
    """

    push: Scalar
    drag: Vec
    least: Scalar
    speed: Scalar
    was_used: Scalar


def _lowest(bits: Scalar) -> Scalar:
    """The position of the lowest bit that is set, which is the exponent of that bit as a float."""
    return (ops.bitcast(ops.to_float(bits & -bits)) >> 23) - 127


class _Turns:
    """The contacts of a step, dealt out to the lanes. `count` is the number of turns up to each lane's last."""

    def __init__(self, clock: Clock, placed: Columns, found: Found, partners: Scalar) -> None:
        self._clock, self._placed, self._found = clock, placed, found
        self._own: Placed = placed[lane_number()]
        self._inverse_inertia = self._own.inverse_inertia
        self._bodies = found.targets.size
        self._most = min(CONTACTS * max(1, 4 * self._bodies - 9), _MOST_TURNS)
        self._constraints, self._meetings, self._impulses = (Cells(self._most) for _ in range(3))
        first = ops.where(self._own.is_movable, partners, 0), 0, 0
        self.count = repeat_while(self._most, lambda _, queue: queue[0] != 0, self._deal, first)[2]

    def _deal(self, turn: Value, queue: tuple[Scalar, Scalar, Scalar]) -> tuple[Scalar, Scalar, Scalar]:
        """Give each body its next contact, unless the partner still has earlier ones.

        `queue` holds the set of partners that are left, the number of the next contact with the first, and `count`.
        """
        (left, number, count), lane, bodies = queue, lane_number(), self._bodies
        partner = ops.where(left != 0, _lowest(left), 0)
        is_due = (left != 0) & (~self._placed[partner].is_movable | (ops.from_lane(partner, partner) == lane))
        low, high = smaller(lane, partner), larger(lane, partner)
        firsts, seconds = (read(self._found.counts, row) for row in (low * bodies + high, high * bodies + low))
        is_first = number < firsts
        row = ops.where(is_first, (low * bodies + high) * CONTACTS, (high * bodies + low) * CONTACTS - firsts) + number
        contact = choose(is_due, row_of(self._found.contacts, row), Contact(self._own.center, _ZERO, 1.0))
        normal = contact.normal * ops.where(is_first == (lane == low), 1.0, -1.0)
        self._prepare(turn, ops.where(is_due, partner, 0), is_due, contact._replace(normal=normal))
        is_last = is_due & (number + 1 >= firsts + seconds)
        return (
            ops.where(is_last, left & (left - 1), left),
            ops.where(is_last, 0, number + is_due),
            ops.where(is_due, turn + 1, count),
        )

    def _weighed(self, contact: _Constraint, is_due: Scalar, mobility: Scalar) -> _Constraint:
        """Fill in a constraint's response and masses."""
        lever, normal, source = contact[:3]

        def response_to(direction: Vec) -> Vec:
            turning = self._inverse_inertia.apply(lever.cross(direction)).cross(lever)
            return (direction * self._own.inverse_mass + turning) * mobility

        response = response_to(normal)
        response -= response.map(ops.from_lane, source)  # the partner's normal is the opposite one
        trace = sum(
            response_to(axis).dot(axis) for axis in (Vec(1.0, 0.0, 0.0), Vec(0.0, 1.0, 0.0), Vec(0.0, 0.0, 1.0))
        )
        trace, along = trace + ops.from_lane(trace, source), response.dot(normal)
        mass, sliding_mass = (ops.where(is_due, each, 0.0) for each in (1 / along, 2 / (trace - along)))
        return contact._replace(response=response, mass=mass, sliding_mass=sliding_mass)

    def _prepare(self, turn: Value, partner: Scalar, is_due: Scalar, contact: Contact) -> None:
        own, other, duration = self._own, self._placed[partner], self._clock.duration
        point, normal, gap = contact
        lever, source = choose(is_due, point - own.center, _ZERO), ops.where(other.is_movable, partner, 0)

        carried = choose(other.is_movable, _ZERO, other.motion.at(point - other.center))
        friction = own.body.friction * other.body.friction
        constraint = self._weighed(_Constraint(lever, normal, source, carried, _ZERO, 0.0, 0.0, friction), is_due, 1.0)
        # At the moment of impact, only a share of the step's gravity has acted.
        approach = -constraint.velocity(own.motion).dot(normal)
        later = 1 - clamp(gap / larger(approach * duration, TINY), 0.0, 1.0)
        impact = approach + self._clock.gravity.dot(normal) * (own.falls - other.falls) * (duration * later)
        rebound = ops.where(impact > _LEAST_BOUNCE, impact * (own.body.restitution * other.body.restitution), 0.0)
        is_active = is_due & (own.is_awake | other.is_awake)
        recovery = ops.where(is_active, clamp((-gap - _SLOP) * (_RECOVERY / duration), 0.0, _TOP_RECOVERY), 0.0)
        calm = ops.where(other.is_movable, other.progress.calm, ops.where(other.is_awake, 0.0, SLEEP_AFTER))
        self._constraints[turn] = constraint
        self._meetings[turn] = _Meeting(partner, is_active, gap, rebound, calm)
        self._impulses[turn] = _Impulse(0.0, _ZERO, recovery - positive(gap) * (1 / duration), 0.0, 0.0)

    def _each(self, visit: Callable[[Value, PyTree], PyTree], first: PyTree, is_needed: Scalar = True) -> PyTree:
        """Visit the turns up to the last of any lane that `is_needed`. All lanes take each of them."""
        return repeat_while(self._most, lambda turn, _: (turn < self.count) & is_needed, visit, first)

    def _relax(self, mobility: Scalar, turn: Value, carried: tuple[Motion, Scalar]) -> tuple[Motion, Scalar]:
        """Correct one contact's impulse: first along the normal, and then across it, within Coulomb's cone."""
        (motion, has_changed), contact, before = carried, self._constraints[turn], self._impulses[turn]
        velocity = contact.velocity(motion)
        speed = velocity.dot(contact.normal)
        push = positive(before.push + (before.least - speed) * contact.mass)
        velocity += contact.response * (push - before.push)
        drag = before.drag - (velocity - contact.normal * velocity.dot(contact.normal)) * contact.sliding_mass
        drag *= smaller(contact.friction * push * inverse_root(drag.dot(drag) * 1e12) * 1e6, 1.0)
        change = contact.normal * (push - before.push) + (drag - before.drag)
        is_changed = change.dot(change) > (_CONVERGED * contact.mass) ** 2
        after = choose(is_changed, before._replace(push=push, drag=drag, was_used=1.0), before)
        self._impulses[turn] = after._replace(speed=speed)
        change = choose(is_changed, change * mobility, _ZERO)
        spin = motion.spin + self._inverse_inertia.apply(contact.lever.cross(change))
        return Motion(motion.velocity + change * self._own.inverse_mass, spin), has_changed | is_changed

    def _braced(self, mobility: Scalar, is_unsolved: Scalar) -> Scalar:
        """Brace each unsolved body that is squeezed by a much heavier one, and return the new `mobility`."""
        mass = self._own.body.mass / mobility

        def add(turn: Value, totals: tuple[Scalar, Vec, Scalar]) -> tuple[Scalar, Vec, Scalar]:
            contact, impulse = self._constraints[turn], self._impulses[turn]
            presser = ops.where((impulse.push > 0) & (contact.source > 0), ops.from_lane(mass, contact.source), 0.0)
            net = totals[1] + contact.normal * impulse.push + impulse.drag
            return totals[0] + impulse.push, net, larger(totals[2], presser)

        load, net, heaviest = self._each(add, (0.0, _ZERO, 0.0), is_unsolved)
        is_braced = is_unsolved & (load > _SQUEEZED * net.length()) & (heaviest > _MASS_RATIO * mass)
        mobility = ops.where(is_braced, _MASS_RATIO * self._own.body.mass / heaviest, mobility)

        def weigh(turn: Value, _: None) -> None:
            contact, is_due = self._constraints[turn], self._constraints[turn].mass > 0
            is_changed = is_braced | (ops.from_lane(ops.to_int(is_braced), contact.source) > 0)
            self._constraints[turn] = choose(is_changed, self._weighed(contact, is_due, mobility), contact)

        self._each(weigh, None, is_braced)
        return mobility

    def solved(self, motion: Motion, mobility: Scalar) -> tuple[Motion, Scalar]:
        """Go through the turns again and again, until no impulse changes. Also returns the new `mobility`."""

        def stage(_: Value, before: tuple[Motion, Scalar, Scalar]) -> tuple[Motion, Scalar, Scalar]:
            motion, is_unsolved = repeat_while(
                _ITERATIONS,
                lambda _, carried: carried[1],
                lambda _, carried: self._each(functools.partial(self._relax, before[1]), (carried[0], False)),
                (before[0], True),
            )
            return motion, self._braced(before[1], is_unsolved), is_unsolved

        return repeat_while(_STAGES, lambda _, carried: carried[2], stage, (motion, mobility, True))[:2]

    def rebound(self) -> None:
        """Ask the contacts that the first solution closes to rebound, and release the others."""

        def visit(turn: Value, _: None) -> None:
            meeting, impulse = self._meetings[turn], self._impulses[turn]
            is_closed = (impulse.push > 0) | (meeting.gap + impulse.speed * self._clock.duration < _SLOP)
            self._impulses[turn] = impulse._replace(least=ops.where(is_closed, meeting.rebound, -1e9))

        self._each(visit, None)

    def report(self, log: Log) -> tuple[Scalar, Scalar, Scalar, Scalar]:
        """Add the impulses to the tables of `log`, which are [partners, lanes].

        Returns:
            Whether the body got any impulse; the least `calm` of it and of all that it touched; and its `touched` and
            `overlap` after the step.
        """

        def visit(turn: Value, totals: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
            contact, meeting, impulse = self._constraints[turn], self._meetings[turn], self._impulses[turn]
            sums = Log(impulse.push, (self._own.center + contact.lever) * impulse.push, contact.normal * impulse.push)
            row = meeting.partner * current_scope().lanes + lane_number()
            jax.tree.map(lambda table, value: write(table, row, [value], "add"), log, sums)
            is_touching = (impulse.was_used > 0) | (meeting.is_active & (meeting.gap < _TOUCHING))
            is_pushed, calm, touched, overlap = totals
            return (
                is_pushed | (impulse.was_used > 0),
                ops.where(is_touching, smaller(calm, meeting.calm), calm),
                touched | ops.where(is_touching, 1 << meeting.partner, 0),
                larger(overlap, ops.where(meeting.is_active, -meeting.gap, 0.0)),
            )

        progress = self._own.progress
        return self._each(visit, (False, progress.calm, progress.touched, progress.overlap))


def solve(clock: Clock, placed: Columns, near: Scalar, found: Found, log: Log) -> Progress:
    """Solve the contacts that were `found` among the `near` bodies, add them to `log`, and move each lane's body."""
    lane, count = lane_number(), found.targets.size
    own, partners = placed[lane], ops.where(lane < count, read(found.targets, smaller(lane, count - 1)), 0)
    for other in range(1, count):
        partners |= ((read(found.targets, other) >> lane) & 1) << other
    turns = _Turns(clock, placed, found, partners)
    travel, mobility = turns.solved(own.motion, 1.0)
    turns.rebound()
    after, _ = turns.solved(travel, mobility)
    is_pushed, calm, touched, overlap = turns.report(log)
    progress = moved(clock, own, travel, after, is_pushed, calm)
    # What two bodies know of each other lasts while both sleep.
    is_still = ~own.is_awake & (progress.calm >= SLEEP_AFTER)
    apart = ops.where(is_still, (own.progress.apart | (near & ~partners)) & ops.lane_bits(is_still), 0)
    return progress._replace(apart=apart, touched=touched, overlap=overlap)
