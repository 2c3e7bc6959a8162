"""Simulate one scene of rigid bodies. Under `vmap`, each scene is an example of the same program."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.core.compiling import standard_promotion
from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.schedule import Schedule, schedule_for
from svibjax.kernels import ops
from svibjax.kernels.control import listed, sweep
from svibjax.kernels.ir import Table
from svibjax.kernels.programs import Builder
from svibjax.kernels.ptx import WARP
from svibjax.kernels.tables import Columns, Total, write
from svibjax.kernels.values import BOOL, FLOAT, INT, Value, lane_number
from svibjax.physics.rigid.bodies import SLEEP_AFTER, Clock, Margins, Motion, Progress, neighbours, place, row_of
from svibjax.physics.rigid.contacts import CONTACTS, Contact, Limits, find_contacts
from svibjax.physics.rigid.impulses import Found, Log, solve
from svibjax.physics.rigid.quaternions import Quaternion
from svibjax.physics.rigid.records import MAX_BODIES, Bodies, Collisions, State, Trajectory, World
from svibjax.physics.rigid.shapes import Shapes
from svibjax.renderers.geometry.vectors import Vec, choose

STEP_RATE = 120  # the least number of steps in a second
# Contacts are kept within these gaps, in case an impulse of the same step closes them. A heavy body that lands on a
# tilted light one slaps its far end onto the floor, from further away.
_MARGINS = Margins(bodies=0.06, floor=0.25)
_MOST_FRAMES = 2**20
_KUBRICS_WORLD = World()


class _Scene(NamedTuple):
    """A scene as the kernels take it: arrays [lanes] that hold the floor, the `count` − 1 bodies, and padding."""

    bodies: Bodies
    progress: Progress
    gravity: Vec


def _checked(name: str, value: object, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    array = jnp.asarray(value, dtype)
    if array.shape != shape[len(shape) - array.ndim :]:
        raise SvibjaxError(
            f"{name} has the shape {array.shape}; give {shape} for one scene, and use jax.vmap for more."
        )
    return lax.stop_gradient(jnp.broadcast_to(array, shape))


def _check_values(shapes: Shapes, bodies: Bodies, state: State, world: World) -> None:
    """Refuse numbers that are out of range. Traced numbers cannot be checked, and absent bodies do not matter."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((bodies, state, world))):
        return
    present = np.asarray(bodies.present)
    fields = {name: np.asarray(each)[present] for name, each in (bodies._asdict() | state._asdict()).items()}
    fields |= {name: np.asarray(each)[None] for name, each in world._asdict().items()}
    rules: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
        "shape": (f"a row from 0 to {len(shapes) - 1}", lambda row: (row >= 0) & (row < len(shapes))),
        "scale": ("a positive number", lambda scale: (scale > 0) & (scale < np.inf)),
        "mass": ("a positive number or infinity", lambda mass: mass > 0),
        "friction": ("a number of at least 0", lambda friction: (friction >= 0) & (friction < np.inf)),
        "restitution": ("a number from 0 to 1", lambda share: (share >= 0) & (share <= 1)),
        "quaternion": ("one of length 1", lambda turn: np.abs(np.linalg.norm(turn, axis=1) - 1) < 1e-3),
    }
    for name, values in fields.items():
        wanted, holds = rules.get(name.removeprefix("floor_"), ("finite numbers", np.isfinite))
        if len(wrong := np.nonzero(~holds(values))[0]):
            raise SvibjaxError(f"{name} is {values[wrong[0]]}; give {wanted}.")


def _as_arrays(shapes: Shapes, bodies: Bodies, state: State, world: World) -> tuple[Bodies, State, World]:
    """Check the inputs, and give every field its full shape and its dtype."""
    rows = jnp.atleast_2d(jnp.asarray(state.position)).shape[-2]
    count = check_integer("the number of bodies", rows, 1, MAX_BODIES)
    axes = {"position": (3,), "quaternion": (4,), "velocity": (3,), "spin": (3,), "gravity": (3,)}
    dtypes = {"shape": INT, "present": BOOL, "asleep": BOOL}

    def filled(record: PyTree, rows: tuple[int, ...]) -> PyTree:
        fields = record._asdict().items()
        return type(record)(
            *(_checked(name, each, rows + axes.get(name, ()), dtypes.get(name, FLOAT)) for name, each in fields)
        )

    arrays = filled(bodies, (count,)), filled(state, (count,)), filled(world, ())
    _check_values(shapes, *arrays)
    return arrays


def _probe_lanes(schedule: Schedule) -> int:
    """How many probes are tested at once. Only a GPU's own kernels need a full warp."""
    return WARP if schedule.is_compiled and math.prod(schedule.tile) == WARP else 16


def _in_lanes(schedule: Schedule, shapes: Shapes, bodies: Bodies, state: State, world: World) -> _Scene:
    count = len(state.position) + 1
    lanes = max(_probe_lanes(schedule), 1 << (count - 1).bit_length())
    is_still = state.asleep & (bodies.mass < np.inf)
    motion = Motion(*(Vec.of(jnp.where(is_still[:, None], 0, each)) for each in (state.velocity, state.spin)))
    calm = jnp.where(state.asleep | (bodies.mass == np.inf), np.float32(SLEEP_AFTER), np.float32(0))
    nothing = jnp.zeros(count - 1, INT)
    progress = Progress(
        Vec.of(state.position), Quaternion.of(state.quaternion), motion, calm, nothing, nothing, 0 * calm
    )
    zero = Vec(0, 0, 0)
    floor = (
        Bodies(len(shapes), 1, np.inf, world.floor_friction, world.floor_restitution, True),
        Progress(zero, Quaternion(1, zero), Motion(zero, zero), SLEEP_AFTER, 0, 0, 0),
    )
    # Absent bodies may hold any numbers, so they are replaced too.
    present = jnp.pad(bodies.present, (1, lanes - count))
    padded = jax.tree.map(
        lambda own, filler: jnp.where(present, jnp.pad(own, (1, lanes - count)), jnp.asarray(filler, own.dtype)),
        (bodies._replace(shape=bodies.shape.clip(0, len(shapes) - 1)), progress),
        floor,
    )
    return _Scene(padded[0]._replace(present=present | (np.arange(lanes) == 0)), padded[1], Vec.of(world.gravity))


class _Program:
    """The kernels that find a scene's contacts, to which a caller may add more."""

    def __init__(
        self, schedule: Schedule, shapes: Shapes, count: int, scene: _Scene, duration: float, margins: Margins
    ) -> None:
        self.lanes, geometry = len(scene.bodies.mass), shapes.geometry(_probe_lanes(schedule))
        cases = np.unique(geometry.forms.case).tolist()
        limits = Limits(int(geometry.outlines.clusters.max()), int(geometry.outlines.parts.max()), cases)
        self.builder = builder = Builder(schedule, self.lanes, hoists=False)
        geometry, self.given = builder.given((geometry, scene))

        def placed(lane: Value) -> PyTree:
            body, progress = row_of(self.given[:2], lane)
            return place(self.clock, body, row_of(geometry.outlines, body.shape), progress)

        self.clock = Clock(duration, margins, builder.compute(lambda: row_of(self.given.gravity, 0)))
        self.placed: Columns = builder.tabulate("bodies", self.lanes, placed)
        self.near = builder.tabulate("neighbours", self.lanes, lambda _: neighbours(self.clock, self.placed, count))
        vector = Vec(0, 0, 0)
        contacts = jax.tree.map(lambda _: Table((count, count, CONTACTS), FLOAT), Contact(vector, vector, 0))
        self.found = Found(contacts, Table((count, count), INT, start=0), Table((count,), INT, start=0))
        for step in builder.kernel("contacts", count - 1, _probe_lanes(schedule)):
            own, targets = step + 1, Total()
            for other in sweep(listed(count, lambda other, own=own: (self.near[own] >> other) & 1 == 1)):  # type: ignore[misc]
                bodies, pair = (self.placed[own], self.placed[other]), own * count + other
                number, found = find_contacts(self.clock, geometry, limits, *bodies, other == 0)
                for slot, contact in enumerate(found):
                    for table, value in zip(jax.tree.leaves(contacts), jax.tree.leaves(contact), strict=True):
                        write(table, pair * CONTACTS + slot, [value])
                write(self.found.counts, pair, [number])
                targets.include(ops.where(number > 0, 1 << other, 0))
            write(self.found.targets, own, [targets.value])


def _step(schedule: Schedule, shapes: Shapes, count: int, scene: _Scene, duration: float) -> tuple[Progress, Log]:
    """Take one step. The log's arrays are [count, lanes], with a row for each partner."""
    program = _Program(schedule, shapes, count, scene, duration, _MARGINS)
    results = jax.tree.map(lambda table: Table(table.shape, table.dtype), program.given.progress)
    log = jax.tree.map(lambda _: Table((count, program.lanes), FLOAT, start=0), Log(0, Vec(0, 0, 0), Vec(0, 0, 0)))
    for _ in program.builder.kernel("rigid_step", 1):
        progress = solve(program.clock, program.placed, program.near[lane_number()], program.found, log)
        jax.tree.map(lambda table, value: write(table, lane_number(), [value]), results, progress)
    return program.builder.run((results, log))


def _floor_last(pairs: Array, count: int) -> Array:
    """Take an array [..., lanes or count, count] of bodies and their partners to the layout of `Collisions`."""
    return jnp.roll(pairs[..., 1:count, :], -1, axis=-1)


def _reported(progress: Progress, log: Log, count: int) -> Trajectory:
    """Convert the kernels' results for all frames to the public records."""
    touched = (progress.touched[:, :count, None] >> np.arange(count, dtype=INT)) & 1 == 1
    touched = _floor_last(touched | touched.swapaxes(1, 2), count)  # a body that cannot be moved reports nothing
    is_own = (log.impulse[:, :, :count] > 0).swapaxes(1, 2)

    def of_pairs(array: Array, sign: float) -> Array:
        array = array[:, :, :count]
        return _floor_last(jnp.where(is_own, array.swapaxes(1, 2), sign * array), count)

    impulse = of_pairs(log.impulse, 1)
    point = log.point.map(of_pairs, 1).stack() / jnp.where(impulse > 0, impulse, 1)[..., None]
    normal = (log.normal.map(of_pairs, -1) * (1 / jnp.where(impulse > 0, impulse, 1))).unit().stack()
    own = jax.tree.map(lambda leaf: leaf[:, 1:count], progress)
    states = State(
        own.position.stack(),
        own.quaternion.stack(),
        own.motion.velocity.stack(),
        own.motion.spin.stack(),
        own.calm >= SLEEP_AFTER,
    )
    return Trajectory(states, Collisions(touched, impulse, point, normal), own.overlap)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
@standard_promotion()
def _simulate(
    schedule: Schedule, shapes: Shapes, frames: int, frame_rate: float, bodies: Bodies, start: State, world: World
) -> Trajectory:
    scene, count = _in_lanes(schedule, shapes, bodies, start, world), len(start.position) + 1
    steps = math.ceil(STEP_RATE / frame_rate)

    def step(carried: tuple[Progress, Log], _: None) -> tuple[tuple[Progress, Log], None]:
        progress, log = _step(schedule, shapes, count, scene._replace(progress=carried[0]), 1 / (frame_rate * steps))
        return (progress, jax.tree.map(jnp.add, carried[1], log)), None

    def frame(before: Progress, _: None) -> tuple[Progress, tuple[Progress, Log]]:
        zeros = jnp.zeros((count, len(before.calm)), FLOAT)
        before = before._replace(touched=jnp.zeros_like(before.touched), overlap=jnp.zeros_like(before.overlap))
        after = lax.scan(step, (before, Log(zeros, *[Vec(zeros, zeros, zeros)] * 2)), length=steps)[0]
        return after[0], after

    later = _reported(*lax.scan(frame, scene.progress, length=frames - 1)[1], count)
    path = jax.tree.map(lambda leaf: jnp.pad(leaf, [(1, 0)] + [(0, 0)] * (leaf.ndim - 1)), later)
    is_moved = (np.arange(frames) > 0)[:, None] & bodies.present

    def from_start(leaf: Array, first: Array) -> Array:
        return jnp.where(is_moved.reshape(is_moved.shape + (1,) * (leaf.ndim - 2)), leaf, first)

    return path._replace(states=jax.tree.map(from_start, path.states, start))


def simulate(
    shapes: Shapes, bodies: Bodies, start: State, frames: int, frame_rate: float = 12, world: World = _KUBRICS_WORLD
) -> Trajectory:
    """Simulate one scene of up to 24 bodies on a floor. It works under `jit` and `vmap`, and has no gradient.

    Args:
        shapes: The shapes that the bodies choose from.
        bodies: The bodies' shapes, scales and materials.
        start: The state at the first frame.
        frames: The number of frames, including the first. The time to compile does not depend on it.
        frame_rate: Frames in a second. Each frame is divided evenly into steps of at most 1/120 s.
        world: Gravity and the floor's material. The defaults are those of Kubric's MOVi.

    Returns:
        The state at each frame, and what collided on the way to it.

    Raises:
        SvibjaxError: If there are no bodies or over 24, if an array has the wrong shape, or if `frames` or `frame_rate`
            is not positive. Outside `jit` and `vmap`, also if a number is out of its range.

    Examples:
        A ball is dropped from a height of 2, and hits the floor on the way to frame 7:

        >>> from svibjax import renderers as r
        >>> from svibjax.physics import rigid
        >>> shapes = rigid.Shapes([[r.Part(r.Kind.ELLIPSOID, half_size=0.5)]])
        >>> path = rigid.simulate(shapes, rigid.Bodies(shape=0), rigid.State(position=[(0, 0, 2)]), frames=24)
        >>> int(path.collisions.touched[:, 0, -1].argmax()), round(float(path.states.position[-1, 0, 2]), 2)
        (7, 0.5)
    """
    frames = check_integer("frames", frames, 1, _MOST_FRAMES)
    if not (isinstance(frame_rate, numbers.Real) and 1 / _MOST_FRAMES < frame_rate < math.inf):
        raise SvibjaxError(f"frame_rate is {frame_rate!r}; give a positive number of frames in a second.")
    return _simulate(
        schedule_for(jax.default_backend()), shapes, frames, frame_rate, *_as_arrays(shapes, bodies, start, world)
    )


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
@standard_promotion()
def _gaps(schedule: Schedule, shapes: Shapes, within: float, bodies: Bodies, state: State, world: World) -> Array:
    count, scene = len(state.position) + 1, _in_lanes(schedule, shapes, bodies, state, world)
    program = _Program(schedule, shapes, count, scene, 0.0, Margins(within, within))
    gaps, counts = program.builder.run((program.found.contacts.gap, program.found.counts))
    gaps = choose(counts > 0, gaps[..., 0], np.float32(within))
    return _floor_last(jnp.minimum(gaps, gaps.T), count)


def gaps(shapes: Shapes, bodies: Bodies, state: State, within: float = 0.1) -> Array:
    """Measure the distances between the placed bodies of one scene. It works under `jit` and `vmap`.

    Args:
        shapes: The shapes that the bodies choose from.
        bodies: The bodies, of which only `shape`, `scale` and `present` matter.
        state: Their state, of which only `position` and `quaternion` matter.
        within: The greatest distance that is measured. A smaller one is quicker.

    Returns:
        [N, N + 1], the distance from each body to each other and, in the last column, to the floor. It is negative if
        they overlap. It is `within` if they are farther apart, if either is absent, and on the diagonal.

    Raises:
        SvibjaxError: If there are no bodies or over 24, if an array has the wrong shape, or if `within` is not
            positive.

    Examples:
        >>> from svibjax import renderers as r
        >>> from svibjax.physics import rigid
        >>> shapes = rigid.Shapes([[r.Part(r.Kind.ELLIPSOID, half_size=0.5)]])
        >>> found = rigid.gaps(shapes, rigid.Bodies(shape=0), rigid.State([(0, 0, 0.5), (0.75, 0, 0.5)]))
        >>> round(float(found[0, 1]), 3)
        -0.25
    """
    if not (isinstance(within, numbers.Real) and 0 < within < math.inf):
        raise SvibjaxError(f"within is {within!r}; give a positive distance.")
    arrays = _as_arrays(
        shapes,
        Bodies(bodies.shape, bodies.scale, present=bodies.present),
        State(state.position, state.quaternion),
        _KUBRICS_WORLD,
    )
    return _gaps(schedule_for(jax.default_backend()), shapes, within, *arrays)
