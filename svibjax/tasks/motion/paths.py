"""Random paths for the camera and two actors that have a fair chance of suiting a question.

Nothing here decides a label. The world's z is up, and in the middle of the window the camera faces about y
and sees the ground about one unit away. The first actor is the lead: the target, or the one that travels farther.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.kernels.cpu import keep
from svibjax.renderers.vectors import Plane, Vec, floats, larger, smaller
from svibjax.tasks.motion.casting import Build
from svibjax.tasks.motion.shots import Shot, in_window, steps
from svibjax.tasks.motion.vocabulary import CONFLICT, GROUP_BITS, PAIR, RANGE, SHIFT, SLIDE, STEPS, TRAVEL, TURN
from svibjax.tasks.scenery.dice import Dice

NUMBERS = 96  # that `propose` takes from its dice, at most
_NONE, _STEP_TIMES = Vec(*floats([0, 0, 0])), np.arange(STEPS + 1, dtype=np.float32)
_SWING = floats([1.0, 0.5, 0.4])  # how freely a camera yaws, tilts and rolls


class Brief(NamedTuple):
    """What a clip must show. `answer` counts within the question's options."""

    question: Any
    answer: Any
    group: Any
    cue: Any
    window: Any


class Path(NamedTuple):
    """A curve through the window, and a straight run on each side of it, so that the window matters."""

    middle: Vec
    chord: Vec  # from the window's start to its end
    bulge: Vec  # out and back
    weave: Vec  # to one side, to the other and back
    before: Vec  # for each step
    after: Vec

    def at(self, times: Any, window: Array) -> Vec:
        start, end = window.astype(jnp.float32)
        share = jnp.clip((times - start) / (end - start), 0, 1)
        arc, wave = keep((4 * share * (1 - share) - 0.5, jnp.sin(2 * np.pi * share)))
        curve = self.middle + self.chord * (share - 0.5) + self.bulge * arc + self.weave * wave
        return curve + self.before * larger(start - times, 0.0) + self.after * larger(times - end, 0.0)


class Plan(NamedTuple):
    """`angles` are yaw to the right, tilt down and roll clockwise.

    The `actors`' paths are those of their undersides, and `scales` [2] multiply their builds.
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


def perform(plan: Plan, build: Build, window: Array, times: Any) -> Shot:
    """The poses at `times`, which count steps from F0. An actor that reaches the ground slides on it."""
    actors, rests = [path.at(times, window) for path in plan.actors], plan.scales * build.rest
    first, second = (Vec(x, y, rest + larger(z, 0.0)) for (x, y, z), rest in zip(actors, rests, strict=True))
    axes = camera_axes(plan.angles.at(times, window))
    return keep(Shot(plan.camera.at(times, window), *axes, (first, second), plan.focal))


def _either(condition: Plane, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, jnp.float32(a), jnp.float32(b)), chosen, otherwise)


def _scatter(dice: Dice, weights: Any) -> Vec:
    return Vec(*(dice.any(-1.0, 1.0) * weight for weight in weights))


def _path(dice: Dice, window: Array, shape: tuple[Vec, Vec, Vec], length: Array, spare: Array, weights: Any) -> Path:
    """Round the origin: a chord, bulge and weave scaled to `length`, with at most `spare` more outside the window."""
    chord, bulge, weave = keep(shape)
    scale = length / steps(Path(_NONE, chord, bulge, weave, _NONE, _NONE).at(_STEP_TIMES, window)).length().sum()
    pace = dice.any(0.3, 1.0) * larger(spare, 0.0) / jnp.maximum(STEPS - window[1] + window[0], 3).astype(jnp.float32)
    before, after = (_scatter(dice, weights).unit() * pace for _ in range(2))
    return keep(Path(_NONE, chord * scale, bulge * scale, weave * scale, before, after))


def _angles(dice: Dice, brief: Brief, wanted: Vec, is_high: Array) -> Path:
    is_asked, has_target = brief.question == TURN, brief.question >= SHIFT
    chord, bulge, weave = (_scatter(dice, _SWING) * dice.any() for _ in range(3))
    # A camera that turns much keeps its targets in view by turning back.
    sways = ~is_asked & (dice.any() < _either(is_high & has_target, 0.9, 0.3))
    chord = _either(is_asked, wanted, chord * _either(sways & has_target, 0.6, 1.0))
    weaves = sways & (brief.window[1] - brief.window[0] >= 4)
    shape = chord, bulge * _either(sways, 1.0, 0.1), weave * _either(weaves, 0.6, 0.0)
    high = 46.0, _either(has_target, 56.0, 72.0)
    length = dice.any(*_either(is_high, high, _either(is_asked, (20.0, 35.0), (0.0, 28.0))))
    spare = _either(is_high, 24.0, smaller(35 - length, length))
    path = _path(dice, brief.window, shape, jnp.radians(length), jnp.radians(spare), _SWING)
    # Now and then the camera looks steeply down or lies on its side, and its axes part from the world's.
    oddity = jnp.where((brief.question == SLIDE) | (brief.question == SHIFT), dice.any(), 1)
    tilt = _either(oddity < 0.06, dice.any(60.0, 76.0), dice.any(12.0, _either(is_asked, 46.0, 28.0)))
    roll = dice.any(-4.0, 4.0) + _either((oddity >= 0.06) & (oddity < 0.12), 90 * dice.sign(), 0.0)
    return path._replace(middle=Vec(jnp.float32(0), jnp.radians(tilt), jnp.radians(roll)))


def _camera(dice: Dice, brief: Brief, wanted: Vec, is_high: Array, height: Array) -> Path:
    is_asked, weights = brief.question == SLIDE, (1.0, 1.0, 0.3)
    chord = _scatter(dice, weights).unit()
    # An approach brings an object closer and spreads two images; overtaking an object turns its image back.
    misleads, approach = brief.cue == CONFLICT, Vec(0.0, 1.0 - 2 * brief.answer.astype(jnp.float32), 0.0)
    useful = _either(brief.question == SHIFT, wanted * _either(misleads, 1.0, -1.0), approach)
    has_use = (brief.question == SHIFT) | (brief.question == RANGE) | ((brief.question == PAIR) & misleads)
    chord = _either(is_asked, wanted, _either(has_use & (dice.any() < 0.5), chord * 0.4 + useful, chord))
    length = dice.any(*_either(is_high, (0.24, 0.52), _either(is_asked, (0.13, 0.19), (0.0, 0.17))))
    spare = _either(is_high, 0.3, 0.175 - length)
    path = _path(dice, brief.window, (chord, _scatter(dice, weights) * 0.15, _NONE), length, spare, weights)
    return path._replace(middle=Vec(jnp.float32(0), jnp.float32(0), height))


def _placed(dice: Dice, brief: Brief, paths: list[Path], height: Array, tilt: Array, focal: Array) -> list[Path]:
    """The actors' paths moved in front of the camera, on either side of it, with their lower ends on the ground.

    They are spread as widely as the question allows, so that where one starts says little of what moves where.
    """
    is_pair, has_target = brief.question >= PAIR, brief.question >= SHIFT
    farthest = _either(is_pair, 1.6, 2.2)
    lead, other = (0.6 * (farthest / 0.6) ** dice.any() for _ in range(2))
    # Their distance changes most, and least like that of their images, if the lead starts or ends abreast.
    is_abreast = (brief.question == PAIR) & (dice.any() < 0.6)
    lead = _either(is_abreast, other + jnp.abs(paths[0].chord.y) / 2, lead)
    spans = _either(is_pair, [(0.1, 0.26)] * 2, [(0.0, 0.36), (0.1, 0.45)])
    placed, side, shift = [], dice.sign(), _either(has_target, 0.0, dice.any(-0.5, 0.5))
    for path, distance, sign, span in zip(paths, (lead, other), (side, -side), spans, strict=True):
        ahead = distance * jnp.cos(tilt) + dice.any(-0.2, 0.2) * jnp.sin(tilt)
        aside = (shift + sign * dice.any(*span)) * (ahead * jnp.cos(tilt) + height * jnp.sin(tilt)) / focal
        placed.append(path._replace(middle=Vec(aside, ahead, jnp.abs(path.chord.z) / 2)))
    return placed


def _actors(dice: Dice, brief: Brief, wanted: Vec, is_high: Array) -> list[Path]:
    question, level = brief.question, (1.0, 1.0, 0.0)
    chords = [_scatter(dice, (1.0, 1.0, _either(dice.any() < 0.12, 0.6, 0.0))).unit() for _ in range(2)]
    # Staying on the ground shows the depth best, so a target leaves it only if the answer needs that.
    is_level = (jnp.abs(wanted.z) < 0.55) & (dice.any() < 0.9)
    asked = Vec(wanted.x, wanted.y, _either(is_level, 0.0, wanted.z))
    is_distance = (question == RANGE) | ((question == PAIR) & (dice.any() < 0.6))
    retreat = chords[0] * 0.5 + Vec(0.0, 2 * brief.answer.astype(jnp.float32) - 1, 0.0)
    chords[0] = _either(question == SHIFT, asked, _either(is_distance, retreat, chords[0]))
    bulges = [_scatter(dice, level) * 0.15 for _ in range(2)]
    goes_and_returns = (question == TRAVEL) & (dice.any() < 0.25)
    chords[0], bulges[0] = _either(goes_and_returns, (bulges[0], chords[0] * Vec(*level)), (chords[0], bulges[0]))

    least = _either(question == TRAVEL, 0.27, _either((question == SHIFT) | (question == PAIR), 0.15, 0.0))
    lead = dice.any(larger(least, _either(is_high, 0.22, 0.0)), _either(is_high, 0.8, 0.6))
    lead = _either((question == RANGE) & (dice.any() < 0.3), 0.0, lead)
    other = dice.any() ** 2 * _either(question == TRAVEL, lead / 2, _either(is_high, 0.55, 0.3))
    spare = _either(is_high, 0.3, 0.06)
    return [
        _path(dice, brief.window, (chord, bulge, _NONE), length, spare, level)
        for chord, bulge, length in zip(chords, bulges, (lead, other), strict=True)
    ]


def propose(dice: Dice, brief: Brief, build: Build) -> Plan:
    travels, turns, is_busy = (brief.group & GROUP_BITS) > 0
    way, is_axis = (2 * (brief.answer % 2) - 1).astype(jnp.float32), brief.answer // 2 == np.arange(3, dtype=np.int32)
    wanted = Vec(*(jnp.where(flag, way, dice.any(-0.25, 0.25)) for flag in is_axis))
    focal, angles = dice.any(0.68, 0.86), _angles(dice, brief, wanted, turns)
    right, down, forward = camera_axes(angles.middle - (angles.chord + angles.bulge) * 0.5)
    in_world = keep(right * wanted.x + down * wanted.y + forward * wanted.z)
    # From this height, the middle row of those below the horizon meets the ground at depth 1.
    tilt = angles.middle.y
    height = jnp.sin(tilt) + larger(0.5 / focal * jnp.cos(tilt) - jnp.sin(tilt), 0.0) / 2
    camera = _camera(dice, brief, in_world, travels, height)
    lead, other = _placed(dice, brief, _actors(dice, brief, in_world, is_busy), height, tilt, focal)
    plan = keep(Plan(camera, angles, (lead, other), floats([0.1, 0.1]), focal))
    # Each actor is sized for the frame of the window in which it is farthest.
    shot = perform(plan, build, brief.window, _STEP_TIMES)
    inside = in_window(brief.window, STEPS + 1, closed=True)
    depths = jnp.stack([jnp.where(inside, (actor - shot.camera).dot(shot.forward), 0.5).max() for actor in shot.actors])
    growth = _either(brief.question >= PAIR, 0.04, 0.075) * dice.any(shape=(2,)) ** 2
    return plan._replace(scales=keep(depths / focal * (0.079 + growth)))
