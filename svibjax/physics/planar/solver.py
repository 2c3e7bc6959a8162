"""Advance a batch of tables by one time step. Lengths are in table widths, and time is in steps.

A step has `SUBSTEPS` substeps. Each moves every body, and then resolves the contact of each pair once. The pairs are
taken in the rounds of a round-robin tournament, so no body is in two contacts at a time: each impulse is exact, and
nothing is iterated, scattered or averaged.

If a table's last substep found a *deep* contact, an overlap of more than `_SETTLED`, the table gets a few more substeps
in which no time passes, so that the step does not end with bodies sunk into each other. Undoing an overlap never takes
a body further in a step than its speed has, apart from a slack of 0.005 table widths, which is under a pixel in a
picture of 128 × 128.

With compiled kernels, a whole step is one kernel that has a table in each lane. That kernel's loops have no gradient,
so derivatives, `path` and the XLA back end run the same stages in JAX's scans.

In shapes, B counts tables, and N the bodies on each.
"""

import functools
import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import PyTree

from svibjax.core.mapping import merging_vmap
from svibjax.core.schedule import schedule_for
from svibjax.kernels import ops
from svibjax.kernels.control import repeat, skipped_unless
from svibjax.kernels.ir import Table
from svibjax.kernels.programs import Builder, pointwise
from svibjax.kernels.tables import read, write
from svibjax.kernels.values import Scalar, lane_number
from svibjax.physics.planar.impulses import Body, Motion
from svibjax.physics.planar.substep import WALL_BIT, Fixed, Motor, Progress, advance, meet, speed, stay_inside
from svibjax.renderers.geometry.vectors import larger

SUBSTEPS = 8
# The substeps of duration 0 run only while some contact is deep.
DURATIONS = np.array([1 / SUBSTEPS] * SUBSTEPS + [0] * 8, np.float32)
_SETTLED = 0.003  # a contact is deep if the bodies overlap by more than this
_SLACK = 0.005  # how far beyond the reach of its speed a body may be moved in a step, to undo an overlap


class Touches(NamedTuple):
    """What touched during a step: each pair of `bodies` as bool [N, N, B], and each body and the `walls` [N, B]."""

    bodies: Array
    walls: Array


class Path(NamedTuple):
    """The course of a step, with arrays [substeps, N, B] that have a row for each of `DURATIONS`.

    Attributes:
        motions: The motions after each substep.
        top_speed: Each body's highest speed within each substep.
    """

    motions: Motion
    top_speed: Array


class _Job(NamedTuple):
    """The inputs of a step: as arrays [N, B], or as the scalars of one body in a shader."""

    fixed: Fixed
    damping: Scalar
    motor: Motor
    progress: Progress

    @staticmethod
    def of(bodies: Body, motions: Motion, motors: Motor) -> "_Job":
        zeros = jnp.zeros_like(motions.angle)
        fixed = Fixed(bodies, motions.position, 1 << np.arange(len(zeros), dtype=np.int32)[:, None])
        progress = Progress(motions, zeros + _SLACK, zeros.astype(jnp.int32), zeros, zeros)
        job = _Job(fixed, jnp.exp(-bodies.drag / SUBSTEPS), motors, progress)
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, zeros.shape), job)


@functools.cache
def _tournament(count: int) -> tuple[np.ndarray, np.ndarray]:
    """A round-robin schedule in which each of `count` bodies meets every other once.

    In each round, the body in seat i meets the body in seat i + count / 2. Between rounds, one body keeps its seat and
    the others rotate, so that after the last round all are back where they began.

    Returns:
        The body in each seat in each round, [rounds, count], and the permutation of seats that leads to the next round.
    """
    half = count // 2
    ring, change = [*range(1, half), *range(count - 1, half - 1, -1)], np.arange(count)
    change[ring] = np.roll(ring, 1)
    seats = itertools.accumulate(range(count - 2), lambda seats, _: seats[change], initial=np.arange(count))
    return np.stack(list(seats)), change


def _rows(tree: PyTree, rows: np.ndarray | slice) -> PyTree:
    """Index the first axis of every array in a pytree."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def _in_scans(is_charged: bool, job: _Job) -> tuple[Progress, Path]:
    """Take a step in JAX's scans, where each stage works on all bodies or on all the pairs of a round at once."""
    seats, change = _tournament(len(job.damping))
    half = len(change) // 2
    opponents = _rows(job.fixed, seats[:, :half]), _rows(job.fixed, seats[:, half:])

    def substep(before: Progress, duration: Array) -> tuple[Progress, Path]:
        is_due = (before.depth > _SETTLED).any(axis=0, keepdims=True) | (duration > 0)

        def play_round(seated: Progress, fixed: tuple[Fixed, Fixed]) -> tuple[Progress, None]:
            pairs = _rows(seated, slice(half)), _rows(seated, slice(half, None))
            after = pointwise(functools.partial(meet, is_charged), duration, is_due, fixed, pairs)
            return jax.tree.map(lambda *halves: jnp.concatenate(halves)[change], *after), None

        def stages() -> Progress:
            moved = pointwise(advance, duration, job.damping, job.motor, before)
            return pointwise(stay_inside, duration, is_due, job.fixed, lax.scan(play_round, moved, opponents)[0])

        after = lax.cond(is_due.any(), stages, lambda: before._replace(top_speed=speed(before.motion)))
        return after, Path(after.motion, after.top_speed)

    return lax.scan(substep, job.progress, jnp.asarray(DURATIONS))


def _step_shader(is_charged: bool, jobs: list[_Job]) -> list[Progress]:
    """Take a step of one table, which has one body for each of `jobs`."""
    count, half = len(jobs), len(jobs) // 2

    def substep(carried: tuple[Scalar, list[Progress]]) -> tuple[Scalar, list[Progress]]:
        number, before = carried
        duration = ops.where(number < SUBSTEPS, 1 / SUBSTEPS, 0.0)
        is_due = (functools.reduce(larger, (each.depth for each in before)) > _SETTLED) | (duration > 0)

        def play_round(seated: list[tuple[Fixed, Progress]]) -> list[tuple[Fixed, Progress]]:
            pairs = [meet(is_charged, duration, is_due, *zip(*seated[seat::half], strict=True)) for seat in range(half)]
            return [(seated[seat][0], pairs[seat % half][seat // half]) for seat in _tournament(count)[1]]

        def stages() -> list[Progress]:
            moved = [
                (job.fixed, advance(duration, job.damping, job.motor, each))
                for job, each in zip(jobs, before, strict=True)
            ]
            return [stay_inside(duration, is_due, *each) for each in repeat(count - 1, play_round, moved)]

        return number + 1, skipped_unless(is_due, stages, before)

    return repeat(len(DURATIONS), substep, (0, [job.progress for job in jobs]))[1]


def _in_one_kernel(is_charged: bool, job: _Job) -> Progress:
    """Take a step as one kernel. Each group of tables that fills the lanes is an example, which any thread may take."""
    schedule = schedule_for(jax.default_backend())
    (count, tables), lanes = job.damping.shape, math.prod(schedule.tile)

    def step_group(group: _Job) -> Progress:
        builder = Builder(schedule, lanes, hoists=False)
        given = builder.given(group)
        results = jax.tree.map(lambda table: Table(table.shape, table.dtype), given.progress)
        for _ in builder.kernel("step", 1):
            places = [row * lanes + lane_number() for row in range(count)]
            jobs = [jax.tree.map(functools.partial(read, index=place), given) for place in places]
            for place, after in zip(places, _step_shader(is_charged, jobs), strict=True):
                jax.tree.map(lambda table, value, place=place: write(table, place, [value]), results, after)
        return builder.run(results)

    groups = jax.tree.map(lambda leaf: jnp.pad(leaf, [(0, 0), (0, -tables % lanes)]).reshape(count, -1, lanes), job)
    return jax.tree.map(lambda leaf: leaf.reshape(count, -1)[:, :tables], jax.vmap(step_group, 1, 1)(groups))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _compiled_step(is_charged: bool, job: _Job) -> Progress:
    """`_in_one_kernel`, with the derivative of `_in_scans`. Under `vmap`, all mapped tables share the lanes."""

    def transposed(tree: PyTree) -> PyTree:  # `merging_vmap` needs the tables on the first axis
        return jax.tree.map(jnp.transpose, tree)

    def stepped(_: None, tables: _Job) -> Progress:
        return transposed(_in_one_kernel(is_charged, transposed(tables)))

    return transposed(merging_vmap(stepped, None, transposed(job)))


@functools.partial(_compiled_step.defjvp, symbolic_zeros=True)
def _step_jvp(is_charged: bool, primals: tuple[_Job], tangents: tuple[_Job]) -> tuple[Progress, Progress]:
    """Differentiate `_in_scans`, in only those inputs whose tangents are not known to be zero."""
    leaves, structure = jax.tree.flatten(primals)
    moving = {at: each for at, each in enumerate(jax.tree.leaves(tangents)) if not isinstance(each, SymbolicZero)}

    def stepped(moved: dict[int, Array]) -> Progress:
        return _in_scans(is_charged, *jax.tree.unflatten(structure, [moved.get(*each) for each in enumerate(leaves)]))[
            0
        ]

    return jax.jvp(stepped, ({at: leaves[at] for at in moving},), (moving,))


def step(bodies: Body, motions: Motion, motors: Motor, *, is_charged: bool) -> tuple[Motion, Touches]:
    """Advance B tables, each with N bodies, by one step.

    Args:
        bodies: The bodies' properties, as arrays [N, B]. N must be even: pad with a body that is not `present`.
        motions: The bodies' motions before the step, as arrays [N, B].
        motors: The bodies' motors, as arrays [N, B].
        is_charged: False leaves out the forces between charges.

    Returns:
        The motions after the step, and what touched during it.
    """
    job, is_compiled = _Job.of(bodies, motions, motors), schedule_for(jax.default_backend()).is_compiled
    after = _compiled_step(is_charged, job) if is_compiled else _in_scans(is_charged, job)[0]
    return after.motion, Touches(after.touched[:, None] & job.fixed.bit[None] > 0, after.touched & WALL_BIT > 0)


def path(bodies: Body, motions: Motion, motors: Motor, *, is_charged: bool) -> Path:
    """The course of the step that `step` takes with the same arguments, substep by substep."""
    return _in_scans(is_charged, _Job.of(bodies, motions, motors))[1]
