"""Measure how far recorded motion breaks the laws of physics, in NumPy and without the solver's kernels.

Each function takes B scenes, as `Bodies` of arrays [B, N] and a `State` of arrays [B, T, N, ...], and returns one
number for each scene. `touched` is `Collisions.touched`, [B, T, N, N + 1].
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svibjax.physics.rigid.pieces import Piece
from svibjax.physics.rigid.probes import sphere_directions
from svibjax.physics.rigid.quaternions import Quaternion
from svibjax.physics.rigid.records import Bodies, State, World
from svibjax.physics.rigid.shapes import Shapes
from svibjax.renderers.meshes.triangles import unit

_POINTS = 400  # about how many points stand for a shape's surface
_PAIRS_AT_ONCE = 1024
_MOMENTS = np.linspace(0, 1, 17)[1:]  # the shares of the time between two frames at which a path is tested


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def _turned(rotations: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", rotations, vectors)


def _matrices(quaternions: np.ndarray) -> np.ndarray:
    return np.stack([np.stack([*row], axis=-1) for row in Quaternion.of(quaternions).matrix], axis=-2)


class _Course(NamedTuple):
    """The scenes as arrays [B, T, N, ...] of float64, in which absent bodies have harmless values.

    Attributes:
        center: The centre of mass.
        radius: The radius of a ball about that centre that holds the body.
    """

    bodies: Bodies
    states: State
    rotation: np.ndarray
    center: np.ndarray
    radius: np.ndarray

    @staticmethod
    def of(shapes: Shapes, bodies: Bodies, states: State) -> "_Course":
        full = np.shape(states.position)[:-1]
        bodies = Bodies(*(np.broadcast_to(np.broadcast_to(each, full[::2])[:, None], full) for each in bodies))
        present = bodies.present.astype(bool)
        shape, scale, mass = (np.where(present, *pair) for pair in zip(bodies, (0, 1.0, 1.0), strict=False))
        fields = zip(states, (np.zeros(3), np.eye(4)[0], np.zeros(3), np.zeros(3)), strict=False)
        states = State(*(np.where(present[..., None], np.asarray(each, float), filler) for each, filler in fields))
        rotation, radius = _matrices(states.quaternion), (shapes.radius + _length(shapes.center))[shape] * scale
        center = states.position + _turned(rotation, shapes.center[shape]) * scale[..., None]
        return _Course(Bodies(shape, scale, mass, present=present), states, rotation, center, radius)

    @property
    def clearances(self) -> np.ndarray:
        """[B, T, N, N]: the distances between the bodies' balls, which are infinite where there is no pair."""
        present = self.bodies.present
        is_pair = present[..., None] & present[:, :, None] & ~np.eye(present.shape[2], dtype=bool)
        squares = (self.center**2).sum(axis=3)
        products = self.center @ self.center.swapaxes(2, 3)
        distances = np.sqrt(np.maximum(squares[..., None] + squares[:, :, None] - 2 * products, 0))
        return np.where(is_pair, distances - self.radius[..., None] - self.radius[:, :, None], np.inf)

    @property
    def moves(self) -> np.ndarray:
        """[B, T, N]: whether the pose differs from that of the frame before. In the first frame, it does."""
        poses = np.concatenate(self.states[:2], axis=-1)
        return np.diff(poses, axis=1, prepend=np.nan).any(axis=-1) & self.bodies.present


def energy_gain(shapes: Shapes, bodies: Bodies, states: State, world: World) -> np.ndarray:
    """The greatest rise in the total energy from one frame to any later one, as a share of the first frame's energy.

    Bodies of infinite mass are left out, so the work that a moving one does on the others counts as a gain.
    """
    course = _Course.of(shapes, bodies, states)
    bodies, states = course[:2]
    spin = _turned(course.rotation.swapaxes(-1, -2), states.spin) * bodies.scale[..., None]
    kinetic = ((states.velocity**2).sum(axis=-1) + (spin * _turned(shapes.inertia[bodies.shape], spin)).sum(-1)) / 2
    masses = np.where(bodies.present & (bodies.mass < np.inf), bodies.mass, 0)
    energies = masses * (kinetic - course.center @ np.asarray(world.gravity, float))
    total = energies.sum(axis=2)
    rise = (total - np.minimum.accumulate(total, axis=1)).max(axis=1)
    return rise / np.maximum(np.abs(energies[:, 0]).sum(axis=1), 1e-30)


def jump(shapes: Shapes, bodies: Bodies, states: State, frame_rate: float, world: World) -> np.ndarray:
    """The greatest distance that a body covers between two frames beyond what the velocities explain.

    A body that is far from the floor and from all others must follow its parabola. Any other may go as fast as its own
    points do in either frame, or twice as fast as those of a neighbour, which is the most that one impact can pass on.
    """
    course, gravity, duration = _Course.of(shapes, bodies, states), np.asarray(world.gravity, float), 1 / frame_rate
    velocity, steps = course.states.velocity, np.diff(course.center, axis=1)
    speeds = _length(velocity) + _length(course.states.spin) * course.radius
    reach = (np.maximum(speeds[:, 1:], speeds[:, :-1]) + _length(gravity) * duration) * duration
    is_near = course.clearances[:, :-1] < reach[..., None] + reach[:, :, None]
    allowed = np.maximum(reach, 2 * (is_near * reach[:, :, None]).max(axis=3))
    is_free = ~is_near.any(axis=3) & ((course.center[..., 2] - course.radius)[:, :-1] > reach)
    is_free &= (course.bodies.mass < np.inf)[:, 1:] & course.moves[:, 1:]
    off_course = _length(steps - velocity[:, :-1] * duration - gravity * duration**2 / 2)
    return np.where(is_free, off_course, _length(steps) - allowed).max(axis=(1, 2), initial=0)


def _depth(pieces: list[Piece], points: np.ndarray) -> np.ndarray:
    """How deep each of the points [K, 3] is in the piece in which it is deepest, or 0 if it is in none."""
    depths, columns = np.zeros(len(points)), np.ascontiguousarray(points.T)
    for piece in pieces:
        rows = np.flatnonzero(piece.may_contain(columns))
        depths[rows] = np.maximum(depths[rows], piece.depth(points[rows]))
    return depths


def _surface_of(piece: Piece, count: int) -> np.ndarray:
    """Up to `count` points of a piece's surface. They are projected onto it from outside, so many are on its edges."""
    directions = sphere_directions(count)
    points = piece.center + (1.5 * piece.box * directions / np.abs(directions).max(1, keepdims=True)) @ piece.axes.T
    for _ in range(6):
        depths = piece.depth(points[:, None] + 1e-5 * np.r_[np.zeros((1, 3)), np.eye(3)])
        slopes = (depths[:, 1:] - depths[:, :1]) / 1e-5
        points -= slopes * depths[:, :1] / np.maximum((slopes**2).sum(axis=1, keepdims=True), 1e-4)
    return points[piece.depth(points) > -1e-3 * piece.box.max()]


@functools.lru_cache(8)
def _landmarks(shapes: Shapes) -> tuple[np.ndarray, np.ndarray]:
    """For each shape, points [S, K, 3] of its surface, and the point [S, 3] that is deepest inside it."""
    surfaces, cores = [], []
    for pieces in shapes.pieces:
        sizes = np.array([_length(piece.box) for piece in pieces])
        counts = np.maximum(_POINTS * sizes / sizes.sum(), 8).astype(int).tolist()
        inside = np.concatenate([np.r_[[piece.center], piece.quadrature()[0]] for piece in pieces])
        cores.append(inside[_depth(pieces, inside).argmax()])
        surfaces.append(np.concatenate([cores[-1][None], *map(_surface_of, pieces, counts)]))
    most = max(map(len, surfaces))
    return np.array([np.resize(points, (most, 3)) for points in surfaces]), np.array(cores)


def _deepest(shapes: Shapes, targets: np.ndarray, points_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """For each of P pairs, the depth of the deepest of some points in the shape `targets` [P], at scale 1.

    `points_of` takes the numbers of some pairs, and gives their points [pairs, K, 3] in their targets' frames.
    """
    deepest = np.zeros(len(targets))
    for shape in np.unique(targets):
        rows, (low, high) = np.flatnonzero(targets == shape), shapes.bounds[shape]
        for some in np.split(rows, range(_PAIRS_AT_ONCE, len(rows), _PAIRS_AT_ONCE)):
            points = points_of(some)
            is_near = ((points > low) & (points < high)).all(axis=2)
            np.maximum.at(deepest, some[is_near.nonzero()[0]], _depth(shapes.pieces[shape], points[is_near]))
    return deepest


def drawn_overlap(shapes: Shapes, bodies: Bodies, states: State) -> np.ndarray:
    """How deep the drawn surface of any body reaches into another body or into the floor, in any frame.

    It tests about 400 points of each surface, so it can fall short of the true depth. It leaves out pairs of which
    neither can be moved.
    """
    course, surfaces = _Course.of(shapes, bodies, states), _landmarks(shapes)[0]
    (shape, scale), position, rotation = course.bodies[:2], course.states.position, course.rotation
    moves, is_movable, deepest = course.moves, course.bodies.mass < np.inf, np.zeros(len(shape))
    low = np.nonzero(moves & is_movable & (course.center[..., 2] < course.radius))
    lowest = _turned(surfaces[shape[low]], rotation[low][:, 2]).min(axis=1, initial=np.inf) * scale[low]
    np.maximum.at(deepest, low[0], -lowest - position[low][:, 2])
    is_tested = (moves[..., None] | moves[:, :, None]) & (is_movable[..., None] | is_movable[:, :, None])
    scenes, frames, firsts, seconds = np.nonzero(is_tested & (course.clearances < 0))

    def points_of(rows: np.ndarray) -> np.ndarray:
        own, target = ((scenes[rows], frames[rows], each[rows]) for each in (firsts, seconds))
        into_target = rotation[target] / scale[target][:, None, None]
        matrices = rotation[own].swapaxes(1, 2) @ into_target * scale[own][:, None, None]
        return surfaces[shape[own]] @ matrices + (position[own] - position[target])[:, None] @ into_target

    targets = scenes, frames, seconds
    np.maximum.at(deepest, scenes, _deepest(shapes, shape[targets], points_of) * scale[targets])
    return deepest


def tunnels(shapes: Shapes, bodies: Bodies, states: State, touched: np.ndarray) -> np.ndarray:
    """Count the times that a body's deepest point is under the floor, or passes into a body that it does not touch.

    Between two frames, the bodies are taken to move and turn evenly. A body that collides there, or turns by over a
    radian, strays from that path by up to half of its way, so the point must then be deeper by that much.
    """
    course = _Course.of(shapes, bodies, states)
    (shape, scale), (position, quaternion) = course.bodies[:2], course.states[:2]
    cores, is_movable = _landmarks(shapes)[1][shape] * scale[..., None], course.bodies.mass < np.inf
    deep_points = position + _turned(course.rotation, cores)
    is_under = (deep_points[..., 2] < 0) & course.bodies.present & is_movable
    # A quaternion and its negative are the same rotation. Each takes the sign that is nearer to the frame before.
    is_flipped = np.logical_xor.accumulate((quaternion[:, 1:] * quaternion[:, :-1]).sum(axis=3) < 0, axis=1)
    quaternion[:, 1:][is_flipped] *= -1
    turns = 2 * _length(np.diff(quaternion, axis=1))
    ways = _length(np.diff(course.center, axis=1)) + turns * course.radius[:, 1:]
    touched = np.asarray(touched, bool)[:, 1:]
    strays, closing = ways / 2 * (touched.any(axis=3) | (turns > 1)), ways[..., None] + ways[:, :, None]
    is_tested = ~touched[..., :-1] & (is_movable[..., None] | is_movable[:, :, None])[:, 1:] & (closing > 0)
    scenes, frames, firsts, seconds = np.nonzero(is_tested & (course.clearances[:, 1:] < closing))
    # Few pairs are left once the point must come near the target's box, and the box must be thick enough.
    own, targets = (scenes, frames, firsts), (scenes, frames, seconds)
    offsets = _turned(course.rotation[targets].swapaxes(1, 2), deep_points[own] - position[targets])
    low, high = shapes.bounds[shape[targets]].swapaxes(0, 1) * scale[targets][:, None]
    least = strays[own] + strays[targets]
    is_possible = _length(offsets - offsets.clip(low, high)) < ways[own] + ways[targets]
    is_possible &= (high - low).min(axis=1) > 2 * least
    scenes, frames, firsts, seconds, least = (each[is_possible] for each in (scenes, frames, firsts, seconds, least))

    def poses(rows: np.ndarray, body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before, after = ((scenes[rows], frames[rows] + each, body[rows]) for each in (0, 1))
        places, quaternions = (
            field[before][:, None] + _MOMENTS[:, None] * (field[after] - field[before])[:, None]
            for field in (position, quaternion)
        )
        return places, _matrices(unit(quaternions))

    def points_of(rows: np.ndarray) -> np.ndarray:
        (place, rotation), (origin, axes) = poses(rows, firsts), poses(rows, seconds)
        offsets = place + _turned(rotation, cores[scenes[rows], 0, firsts[rows], None]) - origin
        return _turned(axes.swapaxes(-1, -2), offsets) / scale[scenes[rows], 0, seconds[rows], None, None]

    targets = scenes, frames, seconds
    is_inside = _deepest(shapes, shape[targets], points_of) * scale[targets] > least
    return is_under.sum(axis=(1, 2)) + np.bincount(scenes[is_inside], minlength=len(shape))


def unrest(bodies: Bodies, states: State, touched: np.ndarray) -> np.ndarray:
    """The farthest that a body that starts asleep has moved, or turned in radians, before another body touches it."""
    position, quaternion = np.asarray(states.position, float), np.asarray(states.quaternion, float)
    is_resting = np.broadcast_to(states.asleep, position.shape[:-1])[:, 0] & np.asarray(bodies.present)
    is_left_alone = ~np.logical_or.accumulate(np.asarray(touched)[..., :-1].any(axis=3), axis=1)
    turn = np.minimum(_length(quaternion - quaternion[:, :1]), _length(quaternion + quaternion[:, :1]))
    moved = np.maximum(_length(position - position[:, :1]), 2 * turn)
    return np.where(is_resting[:, None] & is_left_alone, moved, 0).max(axis=(1, 2))
