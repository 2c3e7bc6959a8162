"""Random paths for the camera and two actors that have a fair chance of suiting a question.

Nothing here decides a label. The world's z is up, and in the middle of the window the camera faces about y
and sees the ground about one unit away. The first actor is the lead: the target, or the one that travels farther.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.core.types import Tensor
from svibjax.kernels.cpu import keep
from svibjax.renderers.vectors import Plane, Vec, floats, larger, smaller
from svibjax.tasks.motion.labels.trajectories import Trajectory, in_window, steps
from svibjax.tasks.motion.sampler.actors import Dimensions
from svibjax.tasks.motion.vocabulary import CONFLICT, GROUP_BITS, PAIR, RANGE, SHIFT, SLIDE, STEPS, TRAVEL, TURN
from svibjax.tasks.scenery.rng import Rng

NUMBERS = 96  # that `propose` takes from its generator, at most
_NONE, _STEP_TIMES = Vec(*floats([0, 0, 0])), np.arange(STEPS + 1, dtype=np.float32)
_SWING = floats([1.0, 0.5, 0.4])  # how freely a camera yaws, tilts and rolls


class Goal(NamedTuple):
    """What a clip must show. `answer` counts within the question's options."""

    question: Array
    answer: Array
    group: Array
    cue: Array
    window: Array


class Path(NamedTuple):
    """A curve through the window, and a straight run on each side of it, so that the window matters."""

    middle: Vec
    chord: Vec  # from the window's start to its end
    bulge: Vec  # out and back
    weave: Vec  # to one side, to the other and back
    before: Vec  # for each step
    after: Vec

    def at(self, times: Tensor, window: Array) -> Vec:
        start, end = window.astype(jnp.float32)
        share = jnp.clip((times - start) / (end - start), 0, 1)
        arc, wave = keep((4 * share * (1 - share) - 0.5, jnp.sin(2 * np.pi * share)))
        curve = self.middle + self.chord * (share - 0.5) + self.bulge * arc + self.weave * wave
        return curve + self.before * larger(start - times, 0.0) + self.after * larger(times - end, 0.0)


class Proposal(NamedTuple):
    """`angles` are yaw to the right, tilt down and roll clockwise.

    The `actors`' paths are those of their undersides, and `scales` [2] multiply their dimensions.
    """

    camera: Path
    angles: Path
    actors: tuple[Path, Path]
    scales: Array
    focal: Array


def camera_axes(angles: Vec) -> tuple[Vec, Vec, Vec]:
    """Right, down and forward."""
    cos, sin = keep((angles.map(jnp.cos), angles.map(jnp.sin)))
    forward = Vec(sin.x * cos.y, cos.x * cos.y, -sin.y)
    right, down = Vec(cos.x, -sin.x, 0.0), Vec(-sin.x * sin.y, -cos.x * sin.y, -cos.y)
    return right * cos.z + down * sin.z, down * cos.z - right * sin.z, forward


def evaluate_paths(proposal: Proposal, dimensions: Dimensions, window: Array, times: Tensor) -> Trajectory:
    """The poses at `times`, which count steps from F0. An actor that reaches the ground slides on it."""
    actors, rests = [path.at(times, window) for path in proposal.actors], proposal.scales * dimensions.rest
    first, second = (Vec(x, y, rest + larger(z, 0.0)) for (x, y, z), rest in zip(actors, rests, strict=True))
    axes = camera_axes(proposal.angles.at(times, window))
    return keep(Trajectory(proposal.camera.at(times, window), *axes, (first, second), proposal.focal))


def _either(condition: Plane, chosen: PyTree, otherwise: PyTree) -> PyTree:
    return jax.tree.map(lambda a, b: jnp.where(condition, jnp.float32(a), jnp.float32(b)), chosen, otherwise)


def _scatter(rng: Rng, weights: Iterable[Array | float]) -> Vec:
    return Vec(*(rng.uniform(-1.0, 1.0) * weight for weight in weights))


def _path(
    rng: Rng, window: Array, shape: tuple[Vec, Vec, Vec], length: Array, spare: Array, weights: Iterable[Array | float]
) -> Path:
    """Round the origin: a chord, bulge and weave scaled to `length`, with at most `spare` more outside the window."""
    chord, bulge, weave = keep(shape)
    scale = length / steps(Path(_NONE, chord, bulge, weave, _NONE, _NONE).at(_STEP_TIMES, window)).length().sum()
    pace = (
        rng.uniform(0.3, 1.0) * larger(spare, 0.0) / jnp.maximum(STEPS - window[1] + window[0], 3).astype(jnp.float32)
    )
    before, after = (_scatter(rng, weights).unit() * pace for _ in range(2))
    return keep(Path(_NONE, chord * scale, bulge * scale, weave * scale, before, after))


def _angles(rng: Rng, goal: Goal, wanted: Vec, is_high: Array) -> Path:
    is_asked, has_target = goal.question == TURN, goal.question >= SHIFT
    chord, bulge, weave = (_scatter(rng, _SWING) * rng.uniform() for _ in range(3))
    # A camera that turns much keeps its targets in view by turning back.
    sways = ~is_asked & (rng.uniform() < _either(is_high & has_target, 0.9, 0.3))
    chord = _either(is_asked, wanted, chord * _either(sways & has_target, 0.6, 1.0))
    weaves = sways & (goal.window[1] - goal.window[0] >= 4)
    shape = chord, bulge * _either(sways, 1.0, 0.1), weave * _either(weaves, 0.6, 0.0)
    high = 46.0, _either(has_target, 56.0, 72.0)
    length = rng.uniform(*_either(is_high, high, _either(is_asked, (20.0, 35.0), (0.0, 28.0))))
    spare = _either(is_high, 24.0, smaller(35 - length, length))
    path = _path(rng, goal.window, shape, jnp.radians(length), jnp.radians(spare), _SWING)
    # Now and then the camera looks steeply down or lies on its side, and its axes part from the world's.
    oddity = jnp.where((goal.question == SLIDE) | (goal.question == SHIFT), rng.uniform(), 1)
    tilt = _either(oddity < 0.06, rng.uniform(60.0, 76.0), rng.uniform(12.0, _either(is_asked, 46.0, 28.0)))
    roll = rng.uniform(-4.0, 4.0) + _either((oddity >= 0.06) & (oddity < 0.12), 90 * rng.sign(), 0.0)
    return path._replace(middle=Vec(jnp.float32(0), jnp.radians(tilt), jnp.radians(roll)))


def _camera(rng: Rng, goal: Goal, wanted: Vec, is_high: Array, height: Array) -> Path:
    is_asked, weights = goal.question == SLIDE, (1.0, 1.0, 0.3)
    chord = _scatter(rng, weights).unit()
    # An approach brings an object closer and spreads two images; overtaking an object turns its image back.
    misleads, approach = goal.cue == CONFLICT, Vec(0.0, 1.0 - 2 * goal.answer.astype(jnp.float32), 0.0)
    useful = _either(goal.question == SHIFT, wanted * _either(misleads, 1.0, -1.0), approach)
    has_use = (goal.question == SHIFT) | (goal.question == RANGE) | ((goal.question == PAIR) & misleads)
    chord = _either(is_asked, wanted, _either(has_use & (rng.uniform() < 0.5), chord * 0.4 + useful, chord))
    length = rng.uniform(*_either(is_high, (0.24, 0.52), _either(is_asked, (0.13, 0.19), (0.0, 0.17))))
    spare = _either(is_high, 0.3, 0.175 - length)
    path = _path(rng, goal.window, (chord, _scatter(rng, weights) * 0.15, _NONE), length, spare, weights)
    return path._replace(middle=Vec(jnp.float32(0), jnp.float32(0), height))


def _placed(rng: Rng, goal: Goal, paths: list[Path], height: Array, tilt: Array, focal: Array) -> list[Path]:
    """The actors' paths moved in front of the camera, on either side of it, with their lower ends on the ground.

    They are spread as widely as the question allows, so that where one starts says little of what moves where.
    """
    is_pair, has_target = goal.question >= PAIR, goal.question >= SHIFT
    farthest = _either(is_pair, 1.6, 2.2)
    lead, other = (0.6 * (farthest / 0.6) ** rng.uniform() for _ in range(2))
    # Their distance changes most, and least like that of their images, if the lead starts or ends abreast.
    is_abreast = (goal.question == PAIR) & (rng.uniform() < 0.6)
    lead = _either(is_abreast, other + jnp.abs(paths[0].chord.y) / 2, lead)
    spans = _either(is_pair, [(0.1, 0.26)] * 2, [(0.0, 0.36), (0.1, 0.45)])
    placed, side, shift = [], rng.sign(), _either(has_target, 0.0, rng.uniform(-0.5, 0.5))
    for path, distance, sign, span in zip(paths, (lead, other), (side, -side), spans, strict=True):
        ahead = distance * jnp.cos(tilt) + rng.uniform(-0.2, 0.2) * jnp.sin(tilt)
        aside = (shift + sign * rng.uniform(*span)) * (ahead * jnp.cos(tilt) + height * jnp.sin(tilt)) / focal
        placed.append(path._replace(middle=Vec(aside, ahead, jnp.abs(path.chord.z) / 2)))
    return placed


def _actors(rng: Rng, goal: Goal, wanted: Vec, is_high: Array) -> list[Path]:
    question, level = goal.question, (1.0, 1.0, 0.0)
    chords = [_scatter(rng, (1.0, 1.0, _either(rng.uniform() < 0.12, 0.6, 0.0))).unit() for _ in range(2)]
    # Staying on the ground shows the depth best, so a target leaves it only if the answer needs that.
    is_level = (jnp.abs(wanted.z) < 0.55) & (rng.uniform() < 0.9)
    asked = Vec(wanted.x, wanted.y, _either(is_level, 0.0, wanted.z))
    is_distance = (question == RANGE) | ((question == PAIR) & (rng.uniform() < 0.6))
    retreat = chords[0] * 0.5 + Vec(0.0, 2 * goal.answer.astype(jnp.float32) - 1, 0.0)
    chords[0] = _either(question == SHIFT, asked, _either(is_distance, retreat, chords[0]))
    bulges = [_scatter(rng, level) * 0.15 for _ in range(2)]
    goes_and_returns = (question == TRAVEL) & (rng.uniform() < 0.25)
    chords[0], bulges[0] = _either(goes_and_returns, (bulges[0], chords[0] * Vec(*level)), (chords[0], bulges[0]))

    least = _either(question == TRAVEL, 0.27, _either((question == SHIFT) | (question == PAIR), 0.15, 0.0))
    lead = rng.uniform(larger(least, _either(is_high, 0.22, 0.0)), _either(is_high, 0.8, 0.6))
    lead = _either((question == RANGE) & (rng.uniform() < 0.3), 0.0, lead)
    other = rng.uniform() ** 2 * _either(question == TRAVEL, lead / 2, _either(is_high, 0.55, 0.3))
    spare = _either(is_high, 0.3, 0.06)
    return [
        _path(rng, goal.window, (chord, bulge, _NONE), length, spare, level)
        for chord, bulge, length in zip(chords, bulges, (lead, other), strict=True)
    ]


def propose(rng: Rng, goal: Goal, dimensions: Dimensions) -> Proposal:
    travels, turns, is_busy = (goal.group & GROUP_BITS) > 0
    way, is_axis = (2 * (goal.answer % 2) - 1).astype(jnp.float32), goal.answer // 2 == np.arange(3, dtype=np.int32)
    wanted = Vec(*(jnp.where(flag, way, rng.uniform(-0.25, 0.25)) for flag in is_axis))
    focal, angles = rng.uniform(0.68, 0.86), _angles(rng, goal, wanted, turns)
    right, down, forward = camera_axes(angles.middle - (angles.chord + angles.bulge) * 0.5)
    in_world = keep(right * wanted.x + down * wanted.y + forward * wanted.z)
    # From this height, the middle row of those below the horizon meets the ground at depth 1.
    tilt = angles.middle.y
    height = jnp.sin(tilt) + larger(0.5 / focal * jnp.cos(tilt) - jnp.sin(tilt), 0.0) / 2
    camera = _camera(rng, goal, in_world, travels, height)
    lead, other = _placed(rng, goal, _actors(rng, goal, in_world, is_busy), height, tilt, focal)
    proposal = keep(Proposal(camera, angles, (lead, other), floats([0.1, 0.1]), focal))
    # Each actor is sized for the frame of the window in which it is farthest.
    trajectory = evaluate_paths(proposal, dimensions, goal.window, _STEP_TIMES)
    inside = in_window(goal.window, STEPS + 1, closed=True)
    depths = jnp.stack(
        [
            jnp.where(inside, (actor - trajectory.camera).dot(trajectory.forward), 0.5).max()
            for actor in trajectory.actors
        ]
    )
    growth = _either(goal.question >= PAIR, 0.04, 0.075) * rng.uniform(shape=(2,)) ** 2
    return proposal._replace(scales=keep(depths / focal * (0.079 + growth)))
