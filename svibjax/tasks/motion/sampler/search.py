"""Try proposals until one is found whose siblings all show their answers, with their targets in plain view.

The package's docstring defines the terms. The search does not know which answer was drawn, so what it rejects says
nothing about the answer. The one exception is a task with the option `cue`, which is a condition on the drawn answer.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import random_words, uniform
from svibjax.core.retries import best_attempt
from svibjax.core.types import Tensor
from svibjax.renderers.geometry.vectors import Vec, clamp, larger
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.motion.labels.rules import classify, decide, measure, step_motion
from svibjax.tasks.motion.labels.trajectories import Trajectory, image_distance, in_window
from svibjax.tasks.motion.labels.traps import read_image_motion
from svibjax.tasks.motion.sampler.casts import Dimensions
from svibjax.tasks.motion.sampler.goals import Goal
from svibjax.tasks.motion.sampler.paths import CONTEXT_TIMES, MEASURED_TIMES, Clip, positions_on, trajectory_of
from svibjax.tasks.motion.sampler.recipes import HELD, Recipe, draw_recipe
from svibjax.tasks.motion.sampler.siblings import NUMBERS, propose
from svibjax.tasks.motion.vocabulary import (
    CONFLICT,
    FIRST_OPTION,
    FLIGHT,
    GROUP_CLEARANCE,
    MOST_OPTIONS,
    NO_CUE,
    OFFERED,
    OPTION_COUNTS,
    PAIR,
    RANGE,
    SHIFT,
    STEPS,
    TRAVEL,
)

ROUNDS = 2_048
HELD_DRAWS = 128  # how many sets of the recipe's `HELD` quantities an example has
_HELD_ROUNDS = 6  # the rounds that one such set lasts
_FALLBACK_ROUNDS = 16_384
_CLIPS = 24  # the clips that one round tries; every form's number of options divides it
_SLACK = 0.003  # added to the limits, so that rounding cannot undo them
# The least share of the image that a target covers, and that both actors cover in a busy clip. They apply to estimates,
# so they are above the 0.5% and 1% that the audit checks on rendered masks.
_LEAST_AREA, _LEAST_FOREGROUND = 0.0065, 0.013
_LEAST_TRAVEL_FLOW = 0.07  # image diagonals, so that the longer path shows against the ground
_MOST_ROTATION = 119.0  # degrees, over the whole clip
_LOWEST_CAMERA = 0.1
_MOST_RISE = 0.3  # the greatest z of the camera's forward axis, so that the ground stays in view


class Demands(NamedTuple):
    """What a task asks of the search.

    Attributes:
        ranges: [forms, groups, quantities, 2]: the level's ranges for a `Recipe`.
        multiple: The multiple of the rules' thresholds that an answer must pass.
        cue: The cue that the drawn answer's clip must have, or `NO_CUE` for either.
        rounds: How many rounds the search makes before it falls back on the thresholds themselves.
    """

    ranges: Tensor
    multiple: np.float32
    cue: np.int32
    rounds: np.int32


def beneath(point: Vec) -> Vec:
    """The point on the ground under `point`. Where things fly the sun is high, so a shadow lies about there."""
    return Vec(point.x, point.y, 0.0)


def _keeps_clear(clip: Clip, sized: Dimensions, window: Array) -> Array:
    """Whether, in all 33 frames, no actor is over the other or in the ground, and the camera touches nothing."""
    camera, _, *actors = (Vec(*components) for components in positions_on(clip.paths, CONTEXT_TIMES, window))
    is_clear = beneath(actors[0] - actors[1]).length() > 1.02 * sized.footprint.sum()
    for actor, radius, rest in zip(actors, sized.radius, sized.rest, strict=True):
        is_clear &= ((actor - camera).length() > 1.3 * radius) & (actor.z > rest - 5e-7)
    return (is_clear & (camera.z > _LOWEST_CAMERA)).all()


def _is_well_seen(goal: Goal, trajectory: Trajectory, sized: Dimensions) -> Array:
    """Whether the objects that are asked about, and their shadows, are in plain view throughout the window.

    If the goal asks for much motion in the image, the two moving objects must also cover enough of the image.
    """
    tracks = [trajectory.project(actor) for actor in trajectory.actors]
    zooms = [trajectory.focal / larger(track.z, 1e-3) for track in tracks]
    reach = 0.65 * (sized.radius[0] * zooms[0] + sized.radius[1] * zooms[1])
    is_apart = image_distance(*tracks) > reach
    is_seen, foreground = (goal.question < PAIR) | is_apart, jnp.float32(0)
    for slot, is_target in enumerate((goal.question >= SHIFT, goal.question >= PAIR)):
        track, other, area = tracks[slot], tracks[1 - slot], (sized.side[slot] * zooms[slot]) ** 2
        shadow, is_in_front = trajectory.project(beneath(trajectory.actors[slot])), track.z < other.z
        edge_gap = (0.5 - larger(jnp.abs(track.x), jnp.abs(track.y))) / (sized.radius[slot] * zooms[slot])
        is_whole = (edge_gap > 0.65) & (larger(jnp.abs(shadow.x), jnp.abs(shadow.y)) < 0.46)
        is_uncovered = is_in_front | (is_apart & (image_distance(shadow, other) > 0.7 * reach))
        is_seen &= ~is_target | (is_whole & is_uncovered & (area > _LEAST_AREA))
        foreground += jnp.where((track.z > 0) & (is_apart | is_in_front), area * clamp(edge_gap + 0.2, 0.0, 1.0), 0)
    is_seen |= ~in_window(goal.window, STEPS + 1, closed=True)
    return is_seen.all() & (~goal.is_busy | (foreground.mean() > _LEAST_FOREGROUND))


def judge(goal: Goal, dimensions: Dimensions, multiple: Array, clip: Clip, wanted: Array) -> tuple[Array, Array]:
    """Say which conditions for showing the `wanted` answer a clip meets, and whether its image motion misleads."""
    trajectory, lead = trajectory_of(clip.paths, clip.focal, MEASURED_TIMES, goal.window), jnp.int32(0)
    question, sized = goal.question, jax.tree.map(lambda lengths: lengths * clip.scales, dimensions)
    answer, is_clear = decide(question, measure(trajectory, goal.window, lead, clip.unit), multiple * (1 + _SLACK))
    motion = step_motion(trajectory, clip.unit)
    group, is_distinct = classify(motion, goal.window, GROUP_CLEARANCE + _SLACK)
    misleads = read_image_motion(question, trajectory, goal.window, lead, goal.form == FLIGHT) != wanted
    half_view, rise = jnp.degrees(jnp.arctan(0.5 / trajectory.focal)), trajectory.forward.z
    flow = (motion[2] * in_window(goal.window, STEPS, closed=False)).sum()
    conditions = [
        is_clear & (answer == wanted) & ((question != RANGE) | ~misleads),
        is_distinct & (group == goal.group),
        (motion[1].sum() < _MOST_ROTATION) & (motion[1].max() < 0.99 * half_view),
        (rise.max() < _MOST_RISE) & (rise.min() > -0.995),
        (question != TRAVEL) | (flow > _LEAST_TRAVEL_FLOW),
        _keeps_clear(clip, sized, goal.window),
        _is_well_seen(goal, trajectory, sized),
    ]
    return jnp.stack(conditions), misleads


def search(
    key: Array, held: Array, demands: Demands, goal: Goal, dimensions: Dimensions, answer: Array
) -> tuple[Clip, Array, Array]:
    """Find a clip for each answer to the question that `goal` describes.

    Args:
        key: The example's key.
        held: [HELD_DRAWS, HELD]: uniform numbers for the quantities that are kept through several rounds.
        demands: What the task asks for.
        goal: What the clips must show.
        dimensions: The two actors' true dimensions.
        answer: The drawn answer's place in the form's row of `OFFERED`. It is read only if a cue is demanded.

    Returns:
        Six clips, which repeat the siblings in the order of `OFFERED`; whether they meet the goal; and whether the
        search had to fall back.
    """
    ranges, quantities = jnp.asarray(demands.ranges)[goal.form, goal.group], len(Recipe._fields)
    proposals, places = jnp.divmod(jnp.arange(_CLIPS, dtype=jnp.int32), goal.option_count)
    options = jnp.asarray(OFFERED)[goal.form, places] - jnp.asarray(FIRST_OPTION)[goal.question]
    shape = (quantities - HELD + NUMBERS, _CLIPS // int(OPTION_COUNTS.min()))

    def attempt(number: Array) -> tuple[Clip, Array]:
        # Adding 2^16 keeps these keys independent of the random words that the example draws itself.
        fresh = uniform(random_words(jax.random.fold_in(key, number + 2**16), shape[0] * shape[1])).reshape(shape)
        kept, multiple = (
            held[number // _HELD_ROUNDS % HELD_DRAWS],
            jnp.where(number < demands.rounds, demands.multiple, 1),
        )

        def sibling(numbers: Array, option: Array) -> tuple[Clip, Array, Array]:
            recipe = draw_recipe(ranges, jnp.concatenate([kept, numbers[: quantities - HELD]]))
            clip = propose(Rng(numbers[quantities - HELD :]), recipe, goal, dimensions, option)
            return clip, *judge(goal, dimensions, multiple, clip, option)

        clips, conditions, misleads = jax.vmap(sibling, (1, 0))(fresh[:, proposals], options)
        has_cue = (demands.cue == NO_CUE) | (places != answer) | (misleads == (demands.cue == CONFLICT))
        all_suit = ((conditions.all(axis=1) & has_cue)[None] | (proposals[None] != proposals[:, None])).all(axis=1)
        chosen = jnp.argmax(all_suit).astype(jnp.int32) + places[:MOST_OPTIONS]
        return jax.tree.map(lambda field: field[chosen], clips), all_suit.any()

    siblings, score, count = best_attempt(attempt, demands.rounds + _FALLBACK_ROUNDS)
    return siblings, score >= 1, count > demands.rounds
