"""One step of many tables at once. Lengths are in table widths, and time in steps.

A substep moves every body, and then lets each pair meet once. The pairs are taken in the rounds of a tournament, so
no body is in two at a time: each impulse is exact, and nothing is iterated, scattered or averaged. A table
whose last substep met a deep contact gets a few more, in which no time passes, so that nothing ends sunk in.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.sweeps import pointwise
from svibjax.physics.impulses import Body, Motion, Side, collide
from svibjax.physics.outlines import Vec2, first_contact, wall_contact
from svibjax.renderers.vectors import Plane, inverse_root, larger, smaller

SUBSTEPS = 8
_MOST_EXTRA = 8
_SETTLED = 0.003  # the deepest contact in the last substep of a step
COULOMB = 1e-4  # the force between unit charges a table's width apart
_SOFTENING = 0.1


class Motor(NamedTuple):
    """A body tries to reach `velocity`, and can change its own by `acceleration` in a step."""

    velocity: Vec2
    acceleration: Plane


class Touches(NamedTuple):
    """Within the step: `bodies` [N, N, B], and `walls` [N, B]."""

    bodies: Array
    walls: Array


@functools.cache
def _tournament(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Who sits where in each round, [rounds, count], and the change of seats that leads to the next.

    The first half meets the second. One body keeps its seat, the others go round, and all end where they began.
    """
    half = count // 2
    ring, change = [*range(1, half), *range(count - 1, half - 1, -1)], np.arange(count)
    change[ring] = np.roll(ring, 1)
    seats = itertools.accumulate(range(count - 2), lambda seats, _: seats[change], initial=np.arange(count))
    return np.stack(list(seats)), change


def _advance(motion: Motion, motor: Motor, kept: Array, duration: Array) -> Motion:
    kept = jnp.where(duration > 0, kept, 1.0)
    wanted, most = motor.velocity.minus(motion.velocity), motor.acceleration * duration
    velocity = motion.velocity.plus(wanted, smaller(most * inverse_root(wanted.dot(wanted)), 1.0)).scaled(kept)
    motion = motion._replace(velocity=velocity, spin=motion.spin * kept)
    return motion.moved(velocity.scaled(duration), motion.spin * duration)


def _meet(is_charged: bool, duration: Array, is_due: Array, *sides: Side) -> tuple[list[Motion], Array]:
    (first, firsts), (second, seconds) = sides
    first = first._replace(present=first.present & is_due)
    if is_charged:
        offset = firsts.position.minus(seconds.position)
        nearness = inverse_root(offset.dot(offset) + _SOFTENING**2)
        strength = jnp.where(first.present & second.present, first.charge * second.charge, 0.0)
        impulse = offset.scaled(strength * nearness**3 * (COULOMB * duration))
        firsts = firsts._replace(velocity=firsts.velocity.plus(impulse, first.inverse_mass))
        seconds = seconds._replace(velocity=seconds.velocity.plus(impulse, -second.inverse_mass))
    travels = firsts.travel(duration), seconds.travel(duration)
    contact, share = first_contact(first.outline, firsts.pose, second.outline, seconds.pose, travels)
    return collide(contact, duration, (first, firsts), (second, seconds), share * duration)


def _stay_inside(duration: Array, is_due: Array, body: Body, motion: Motion) -> tuple[Motion, Array]:
    body = body._replace(present=body.present & is_due)
    deepest: Plane = 0.0
    for axis in range(2):
        (motion,), depth = collide(wall_contact(body.outline, motion.pose, axis), duration, (body, motion))
        deepest = larger(deepest, depth)
    return motion, deepest


def _rows(planes: PyTree, rows: np.ndarray | slice) -> PyTree:
    return jax.tree.map(lambda plane: plane[rows], planes)


def step(bodies: Body, motions: Motion, motors: Motor, *, is_charged: bool) -> tuple[Motion, Touches]:
    """Every plane is [N, B], for N bodies on each of B tables. N must be even: pad with an absent body."""
    count, half = len(motions.angle), len(motions.angle) // 2
    seats, change = _tournament(count)
    seated = _rows(bodies, seats[:, :half]), _rows(bodies, seats[:, half:])
    kept = jnp.exp(-bodies.drag / SUBSTEPS)

    def substep(motions: Motion, touches: Touches, is_due: Array, duration: Array) -> tuple[Motion, Touches, Array]:
        def play_round(motions: Motion, pairs: tuple[Body, Body]) -> tuple[Motion, Array]:
            sides = zip(pairs, (_rows(motions, slice(half)), _rows(motions, slice(half, None))), strict=True)
            after, depths = pointwise(functools.partial(_meet, is_charged), duration, is_due, *sides)
            return jax.tree.map(lambda *halves: jnp.concatenate(halves)[change], *after), depths

        motions, met = lax.scan(play_round, pointwise(_advance, motions, motors, kept, duration), seated)
        motions, walls = pointwise(_stay_inside, duration, is_due, bodies, motions)
        is_deep = (met > _SETTLED).any(axis=(0, 1)) | (walls > _SETTLED).any(axis=0)
        return motions, Touches(touches.bodies | (met > 0), touches.walls | (walls > 0)), is_deep[None]

    def if_due(carried: tuple[Motion, Touches, Array], duration: Array) -> tuple[tuple[Motion, Touches, Array], None]:
        is_due = carried[2] | (duration > 0)
        return lax.cond(is_due.any(), lambda: substep(*carried[:2], is_due, duration), lambda: carried), None

    untouched = Touches(jnp.zeros(seated[0].drag.shape, bool), jnp.zeros(motions.angle.shape, bool))
    durations = jnp.array([1 / SUBSTEPS] * SUBSTEPS + [0] * _MOST_EXTRA, np.float32)
    motions, touches, _ = lax.scan(if_due, (motions, untouched, untouched.walls[:1]), durations)[0]
    meetings, pairs = np.zeros((count, count), np.int32), (seats[:, :half].ravel(), seats[:, half:].ravel())
    meetings[pairs] = meetings[pairs[::-1]] = np.arange(len(pairs[0]))
    met = touches.bodies.reshape(len(pairs[0]), -1)[meetings] & ~np.eye(count, dtype=bool)[..., None]
    return motions, touches._replace(bodies=met)
