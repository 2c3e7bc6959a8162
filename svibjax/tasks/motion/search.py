"""Try plans until one shows what was drawn, with its targets in plain view.

When an example's own rounds run out, the search goes on with fixed random numbers and actors of the roomiest
build. That depends on the brief alone, and briefs are few enough for a test to try them all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import example_key, random_words, root_key
from svibjax.core.retries import best_attempt
from svibjax.renderers.vectors import clamp, larger
from svibjax.tasks.motion.casting import Build, roomiest_build
from svibjax.tasks.motion.paths import NUMBERS, Brief, Plan, perform, propose
from svibjax.tasks.motion.rules import classify, decide, measure, step_motion
from svibjax.tasks.motion.shots import Shot, background_depth, image_distance, in_window, rough_background_depth
from svibjax.tasks.motion.traps import read_image_motion
from svibjax.tasks.motion.vocabulary import (
    CONFLICT,
    CONTEXT_FRAMES,
    GROUP_CLEARANCE,
    MARGIN,
    NO_CUE,
    PAIR,
    SHIFT,
    STEPS,
    STRIDE,
)
from svibjax.tasks.scenery.dice import Dice, uniform

ROUNDS = 1_024
_STOCK_ROUNDS = 16_384
_PLANS = 32  # in a round
_SLACK = 0.025  # added to the margins, and then spent on the error of the rough background depth
_LEAST_AREA, _LEAST_FOREGROUND = 0.006, 0.013  # estimates, with room above the 0.5% and 1% that are promised
_MOST_ROTATION = 119.0
_LOWEST_CAMERA = 0.15
_TIMES = np.arange(CONTEXT_FRAMES, dtype=np.float32) / STRIDE


class Take(NamedTuple):
    """The poses in all 33 frames, the actors' radii, and the background depth."""

    shot: Shot
    radii: Array
    unit: Array


def _keeps_clear(shot: Shot, radii: Array) -> Array:
    """Whether nothing comes near anything else, and the camera always sees the ground."""
    is_clear = (shot.actors[0] - shot.actors[1]).length() > 1.05 * radii.sum()
    for actor, radius in zip(shot.actors, radii, strict=True):
        is_clear &= (actor - shot.camera).length() > 2 * radius
    return (is_clear & (shot.camera.z > _LOWEST_CAMERA) & (shot.forward.z < 0.05) & (shot.forward.z > -0.995)).all()


def _is_well_seen(brief: Brief, shot: Shot, scales: Array, radii: Array) -> Array:
    """Targets are large, whole and apart throughout the window, and high dynamics come with enough foreground."""
    tracks, inside = [shot.project(actor) for actor in shot.actors], in_window(brief.window, STEPS + 1, closed=True)
    zooms = [shot.focal / larger(track.z, 1e-3) for track in tracks]
    is_apart = image_distance(*tracks) > 0.8 * (radii[0] * zooms[0] + radii[1] * zooms[1])
    is_seen, foreground = (brief.question < SHIFT) | is_apart, jnp.float32(0)
    for slot, is_target in enumerate((brief.question >= SHIFT, brief.question >= PAIR)):
        track, area = tracks[slot], (scales[slot] * zooms[slot]) ** 2
        room = (0.5 - larger(jnp.abs(track.x), jnp.abs(track.y))) / (radii[slot] * zooms[slot])
        is_seen &= ~is_target | ((room > 0.8) & (area > _LEAST_AREA))
        foreground += jnp.where((track.z > 0) & (is_apart | (slot == 0)), area * clamp(room + 0.2, 0.0, 1.0), 0)
    return (is_seen | ~inside).all() & ((brief.group % 2 == 0) | (foreground.mean() > _LEAST_FOREGROUND))


def _judge(brief: Brief, build: Build, plan: Plan) -> tuple[Array, Array]:
    """Whether a plan suits the brief, and the rough background depth by which it was judged."""
    shot, radii, lead = perform(plan, build, brief.window, _TIMES[::STRIDE]), plan.scales * build.radius, jnp.int32(0)
    unit = rough_background_depth(shot)
    answer, is_clear = decide(brief.question, measure(shot, brief.window, lead, unit), MARGIN * (1 + _SLACK))
    motion = step_motion(shot, unit)
    group, is_distinct = classify(motion, brief.window, GROUP_CLEARANCE + 1.1 * _SLACK)
    apparent, is_plain = read_image_motion(brief.question, shot, brief.window, lead)
    has_cue = (brief.cue == NO_CUE) | (is_plain & ((apparent != answer) == (brief.cue == CONFLICT)))
    is_steady = (motion[1].sum() < _MOST_ROTATION) & (
        motion[1].max() < 0.99 * jnp.degrees(jnp.arctan(0.5 / shot.focal))
    )
    is_right = (answer == brief.answer) & is_clear & (group == brief.group) & is_distinct & has_cue
    return is_right & is_steady & _keeps_clear(shot, radii) & _is_well_seen(brief, shot, plan.scales, radii), unit


def _round(key: Array, brief: Brief, build: Build) -> tuple[Take, Array]:
    numbers = uniform(random_words(key, NUMBERS * _PLANS)).reshape(NUMBERS, _PLANS)
    plans = jax.vmap(lambda column: propose(Dice(column), brief, build), in_axes=1)(numbers)
    suits, rough = jax.vmap(lambda plan: _judge(brief, build, plan))(plans)
    chosen = jnp.argmax(suits)
    plan = jax.tree.map(lambda field: field[chosen], plans)
    shot, radii = perform(plan, build, brief.window, _TIMES), plan.scales * build.radius
    unit = lax.cond(suits[chosen], background_depth, lambda _: jnp.float32(0), shot.at(slice(None, None, STRIDE)))
    return Take(shot, radii, unit), (jnp.abs(unit / rough[chosen] - 1) < 0.9 * _SLACK) & _keeps_clear(shot, radii)


def search(key: Array, brief: Brief, build: Build, rounds: Array) -> tuple[Take, Array, Array]:
    """A take, whether it suits the brief, and whether the example's own `rounds` ran out."""
    own, stock, roomiest = jax.random.key_data(key), root_key("motion", "stock"), roomiest_build()

    def attempt(number: Array) -> tuple[Take, Array]:
        is_stock = number >= rounds
        # The high word keeps these keys clear of the example's own block of words.
        words = jnp.stack([jnp.int32(2**16), jnp.where(is_stock, number - rounds, number)]).astype(jnp.uint32)
        fitted = jax.tree.map(lambda roomy, real: jnp.where(is_stock, roomy, real), roomiest, build)
        return _round(example_key(jnp.where(is_stock, stock, own), words), brief, fitted)

    take, score, count = best_attempt(attempt, rounds + _STOCK_ROUNDS)
    return take, score >= 1, count > rounds
