"""Try proposals until one shows what was drawn, with its targets in plain view.

When an example's own rounds run out, the search goes on with fixed random numbers and actors of the largest
dimensions. That depends on the goal alone, and goals are few enough for a test to try them all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import example_key, random_words, root_key, uniform
from svibjax.core.retries import best_attempt
from svibjax.renderers.vectors import clamp, larger
from svibjax.tasks.motion.labels.rules import classify, decide, measure, step_motion
from svibjax.tasks.motion.labels.trajectories import (
    Trajectory,
    background_depth,
    image_distance,
    in_window,
    rough_background_depth,
)
from svibjax.tasks.motion.labels.traps import read_image_motion
from svibjax.tasks.motion.sampler.actors import Dimensions, largest_dimensions
from svibjax.tasks.motion.sampler.paths import NUMBERS, Goal, Proposal, evaluate_paths, propose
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
from svibjax.tasks.scenery.rng import Rng

ROUNDS = 1_024
_STOCK_ROUNDS = 16_384
_PROPOSALS = 32  # in a round
_SLACK = 0.025  # added to the margins, and then spent on the error of the rough background depth
_LEAST_AREA, _LEAST_FOREGROUND = 0.006, 0.013  # estimates, with room above the 0.5% and 1% that are promised
_MOST_ROTATION = 119.0
_LOWEST_CAMERA = 0.15
_TIMES = np.arange(CONTEXT_FRAMES, dtype=np.float32) / STRIDE


class Candidate(NamedTuple):
    """The poses in all 33 frames, the actors' radii, and the background depth."""

    trajectory: Trajectory
    radii: Array
    unit: Array


def keeps_clear(trajectory: Trajectory, radii: Array) -> Array:
    """Whether nothing comes near anything else, and the camera always sees the ground."""
    is_clear = (trajectory.actors[0] - trajectory.actors[1]).length() > 1.05 * radii.sum()
    for actor, radius in zip(trajectory.actors, radii, strict=True):
        is_clear &= (actor - trajectory.camera).length() > 2 * radius
    return (
        is_clear
        & (trajectory.camera.z > _LOWEST_CAMERA)
        & (trajectory.forward.z < 0.05)
        & (trajectory.forward.z > -0.995)
    ).all()


def is_well_seen(goal: Goal, trajectory: Trajectory, scales: Array, radii: Array) -> Array:
    """Targets are large, whole and apart throughout the window, and high dynamics come with enough foreground."""
    tracks, inside = (
        [trajectory.project(actor) for actor in trajectory.actors],
        in_window(goal.window, STEPS + 1, closed=True),
    )
    zooms = [trajectory.focal / larger(track.z, 1e-3) for track in tracks]
    is_apart = image_distance(*tracks) > 0.8 * (radii[0] * zooms[0] + radii[1] * zooms[1])
    is_seen, foreground = (goal.question < SHIFT) | is_apart, jnp.float32(0)
    for slot, is_target in enumerate((goal.question >= SHIFT, goal.question >= PAIR)):
        track, area = tracks[slot], (scales[slot] * zooms[slot]) ** 2
        room = (0.5 - larger(jnp.abs(track.x), jnp.abs(track.y))) / (radii[slot] * zooms[slot])
        is_seen &= ~is_target | ((room > 0.8) & (area > _LEAST_AREA))
        foreground += jnp.where((track.z > 0) & (is_apart | (slot == 0)), area * clamp(room + 0.2, 0.0, 1.0), 0)
    return (is_seen | ~inside).all() & ((goal.group % 2 == 0) | (foreground.mean() > _LEAST_FOREGROUND))


def _is_accepted(goal: Goal, dimensions: Dimensions, proposal: Proposal) -> tuple[Array, Array]:
    """Whether a proposal suits the goal, and the rough background depth by which it was judged."""
    trajectory, radii, lead = (
        evaluate_paths(proposal, dimensions, goal.window, _TIMES[::STRIDE]),
        proposal.scales * dimensions.radius,
        jnp.int32(0),
    )
    unit = rough_background_depth(trajectory)
    answer, is_clear = decide(goal.question, measure(trajectory, goal.window, lead, unit), MARGIN * (1 + _SLACK))
    motion = step_motion(trajectory, unit)
    group, is_distinct = classify(motion, goal.window, GROUP_CLEARANCE + 1.1 * _SLACK)
    apparent, is_plain = read_image_motion(goal.question, trajectory, goal.window, lead)
    has_cue = (goal.cue == NO_CUE) | (is_plain & ((apparent != answer) == (goal.cue == CONFLICT)))
    is_steady = (motion[1].sum() < _MOST_ROTATION) & (
        motion[1].max() < 0.99 * jnp.degrees(jnp.arctan(0.5 / trajectory.focal))
    )
    is_right = (answer == goal.answer) & is_clear & (group == goal.group) & is_distinct & has_cue
    return is_right & is_steady & keeps_clear(trajectory, radii) & is_well_seen(
        goal, trajectory, proposal.scales, radii
    ), unit


def _round(key: Array, goal: Goal, dimensions: Dimensions) -> tuple[Candidate, Array]:
    numbers = uniform(random_words(key, NUMBERS * _PROPOSALS)).reshape(NUMBERS, _PROPOSALS)
    proposals = jax.vmap(lambda column: propose(Rng(column), goal, dimensions), in_axes=1)(numbers)
    suits, rough = jax.vmap(lambda proposal: _is_accepted(goal, dimensions, proposal))(proposals)
    chosen = jnp.argmax(suits)
    proposal = jax.tree.map(lambda field: field[chosen], proposals)
    trajectory, radii = evaluate_paths(proposal, dimensions, goal.window, _TIMES), proposal.scales * dimensions.radius
    unit = lax.cond(suits[chosen], background_depth, lambda _: jnp.float32(0), trajectory.at(slice(None, None, STRIDE)))
    return Candidate(trajectory, radii, unit), (jnp.abs(unit / rough[chosen] - 1) < 0.9 * _SLACK) & keeps_clear(
        trajectory, radii
    )


def search(key: Array, goal: Goal, dimensions: Dimensions, rounds: Array | np.int32) -> tuple[Candidate, Array, Array]:
    """A candidate, whether it suits the goal, and whether the example's own `rounds` ran out."""
    own, stock, roomiest = jax.random.key_data(key), root_key("motion", "stock"), largest_dimensions()

    def attempt(number: Array) -> tuple[Candidate, Array]:
        is_stock = number >= rounds
        # The high word keeps these keys clear of the example's own block of words.
        words = jnp.stack([jnp.int32(2**16), jnp.where(is_stock, number - rounds, number)]).astype(jnp.uint32)
        fitted = jax.tree.map(lambda roomy, real: jnp.where(is_stock, roomy, real), roomiest, dimensions)
        return _round(example_key(jnp.where(is_stock, stock, own), words), goal, fitted)

    candidate, score, count = best_attempt(attempt, rounds + _STOCK_ROUNDS)
    return candidate, score >= 1, count > rounds
