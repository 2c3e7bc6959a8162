"""From an index to a clip of `motion/strict`, of which no single frame tells the answer.

Rows 2k and 2k + 1 are one clip, forwards and backwards. Every window starts at F4, so the two share their first
frame and all their frames, and have opposite answers. A start is kept only if it suits every axis of the question,
so it says nothing of the axis either.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from svibjax.core.keys import below, example_key, random_words, uniform
from svibjax.core.retries import best_attempt
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.motion.labels.rules import decide, measure, step_motion
from svibjax.tasks.motion.labels.trajectories import Trajectory, background_depth, rough_background_depth
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.sampler.actors import CategoryPools, Dimensions, all_dimensions, draw_categories
from svibjax.tasks.motion.sampler.paths import Goal
from svibjax.tasks.motion.sampler.props import NEAR_PROPS, place_props
from svibjax.tasks.motion.sampler.questions import (
    BLOCKS,
    NEAR_GROUND,
    Source,
    draw_goal,
    measure_labels,
    scene_fields,
    shuffled_options,
)
from svibjax.tasks.motion.sampler.reversible import NUMBERS, START, propose
from svibjax.tasks.motion.sampler.search import Candidate, is_well_seen, keeps_clear
from svibjax.tasks.motion.vocabulary import (
    GROUP_THRESHOLDS,
    MARGIN,
    OPTION_COUNTS,
    PAIR,
    SHIFT,
    STEPS,
    STRIDE,
    TRAVEL,
    TURN,
)
from svibjax.tasks.scenery.bodies import draw_variants
from svibjax.tasks.scenery.boxes import about_z, turned
from svibjax.tasks.scenery.rng import Rng
from svibjax.tasks.scenery.scene import draw_appearance

WINDOW_ENDS = (6, 7, 8)  # a turn needs a step after its window, and so lacks the last
_PROPOSALS, _ROUNDS = 16, 4_096
_SLACK = 0.04  # added to the margins, for the error of the rough background depth
_GROUP_CLEARANCE = 0.01
_WORLD = 8.0  # how far from the origin a clip may lie


def _shows_both_ways(goal: Goal, axis: Array, nine: Trajectory, unit: Array, margin: float) -> Array:
    axis = jnp.minimum(axis, jnp.asarray(OPTION_COUNTS)[goal.question] // 2 - 1)
    forwards = jnp.where(goal.question == TRAVEL, 0, 2 * axis + 1)

    def shows(clip: Trajectory, wanted: Array) -> Array:
        answer, is_clear = decide(goal.question, measure(clip, goal.window, jnp.int32(0), unit), margin)
        return is_clear & (answer == wanted)

    return shows(nine, forwards) & shows(nine.at(slice(None, None, -1)), forwards ^ 1)


def _round(key: Array, goal: Goal, dimensions: Dimensions) -> tuple[Candidate, Array]:
    """A candidate for each axis, and whether all of them suit."""
    both_windows = goal._replace(window=jnp.stack([STEPS - goal.window[1], goal.window[1]]), group=jnp.int32(0))

    def proposed(numbers: Array, axis: Array) -> tuple[Trajectory, Array, Array]:
        return propose(Rng(numbers), goal.question, goal.window[1] - START, dimensions, axis)

    def suits(numbers: Array, axis: Array) -> Array:
        trajectory, scales, radii = proposed(numbers, axis)
        nine = trajectory.at(slice(None, None, STRIDE))
        is_right = _shows_both_ways(goal, axis, nine, rough_background_depth(nine), MARGIN * (1 + _SLACK))
        return is_right & keeps_clear(trajectory, radii) & is_well_seen(both_windows, nine, scales, radii)

    def measured(numbers: Array, axis: Array) -> tuple[Candidate, Array]:
        trajectory, _, radii = proposed(numbers, axis)
        nine = trajectory.at(slice(None, None, STRIDE))
        unit = background_depth(nine)
        motion = step_motion(nine, unit).sum(axis=1), step_motion(nine.at(slice(None, None, -1)), unit).sum(axis=1)
        is_distinct = (jnp.abs(jnp.stack(motion) / GROUP_THRESHOLDS[None] - 1) > _GROUP_CLEARANCE).all()
        return Candidate(trajectory, radii, unit), is_distinct & _shows_both_ways(
            goal, axis, nine, unit, MARGIN * 1.001
        )

    numbers = uniform(random_words(key, NUMBERS * _PROPOSALS)).reshape(_PROPOSALS, NUMBERS)
    axes = jnp.arange(3, dtype=jnp.int32)
    are_suited = jax.vmap(jax.vmap(suits, (None, 0)), (0, None))(numbers, axes).all(axis=1)
    candidates, are_sound = jax.vmap(measured, (None, 0))(numbers[jnp.argmax(are_suited)], axes)
    return candidates, are_suited.any() & are_sound.all()


def _anywhere(rng: Rng, scene: dict[str, Array]) -> dict[str, Array]:
    """Turned and moved, so that the world's axes do not tell how far the camera has come."""
    turn, shift = about_z(rng.angle(0.0)), jnp.append(rng.uniform(-_WORLD, _WORLD, (2,)), jnp.float32(0))
    is_present = (scene["variants"] >= 0)[None, :, None]
    return scene | {
        "positions": jnp.where(is_present, turned(turn, scene["positions"]) + shift[None, None], 0),
        "camera_position": turned(turn, scene["camera_position"]) + shift[None],
        "camera_rotation": turned(turn, scene["camera_rotation"]),
    }


@dataclasses.dataclass(frozen=True)
class StrictSampler:
    catalogue: Catalogue
    pools: CategoryPools
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Questions:
        pair = jnp.stack([index[0] >> 1, index[0] << 31 | index[1] >> 1])
        key = example_key(jnp.asarray(source.root), pair)
        *words, for_world = jnp.split(random_words(key, BLOCKS[-1] + 4), BLOCKS)
        for_goal, for_options, for_categories, for_variants, for_places, for_appearance = words
        goal, _ = draw_goal(source, pair, for_goal)
        end = jnp.asarray(WINDOW_ENDS, jnp.int32)[
            below(for_goal[1], len(WINDOW_ENDS) - (goal.question == TURN).astype(jnp.int32))
        ]
        goal = goal._replace(
            answer=goal.answer ^ (index[1] & 1).astype(jnp.int32), window=jnp.stack([jnp.int32(START), end])
        )
        options, lead = shuffled_options(goal.question, for_options), below(for_goal[2], 2)
        categories = draw_categories(self.catalogue, self.pools, for_categories, NEAR_PROPS)
        variants, order = draw_variants(self.catalogue, for_variants, categories), jnp.stack([lead, 1 - lead])
        dimensions = jax.tree.map(lambda column: jnp.asarray(column)[variants[order]], all_dimensions(self.catalogue))
        # The high word keeps these keys clear of the pair's own block of words.
        every, score, _ = best_attempt(
            lambda number: _round(
                example_key(jax.random.key_data(key), jnp.stack([jnp.int32(2**16), number]).astype(jnp.uint32)),
                goal,
                dimensions,
            ),
            _ROUNDS,
        )

        is_forwards = jnp.where(goal.question == TRAVEL, goal.answer == lead, goal.answer % 2 == 1)
        own = jax.tree.map(lambda field: field[goal.answer // 2], every)
        played = jax.tree.map(
            lambda plane: jnp.where(is_forwards, plane, plane[::-1]) if plane.ndim else plane, own.trajectory
        )
        # Props keep out of the way of the clips of all axes.
        joined = jax.tree.map(lambda plane: plane.ravel() if plane.ndim > 1 else plane[0], every.trajectory)
        rng, world = Rng(uniform(for_places)), Rng(uniform(for_world))
        aim, spread = (
            jnp.where(goal.question < SHIFT, world.uniform(-0.5, 0.5), 0),
            jnp.where(goal.question < SHIFT, 0.9, 0.62),
        )
        scene = scene_fields(
            self.catalogue, rng, own._replace(trajectory=played), order, categories, variants,
            lambda natural: place_props(rng, own._replace(trajectory=joined), natural, aim, spread),
        )  # fmt: skip
        scene = _anywhere(world, scene)
        labels, is_answered, _ = measure_labels(scene, goal, lead, options)
        return Questions(
            scene | labels | draw_appearance(for_appearance, NEAR_GROUND * every.unit[0]),
            index=index,
            valid=(score >= 1) & is_answered & (index[0] >> 31 == 0),
            fallback=jnp.bool(False),
            question=goal.question,
            window=goal.window,
            targets=(goal.question >= PAIR) | ((goal.question >= SHIFT) & (order == 0)),
            options=options,
        )
