"""From an index to a clip and its question.

Everything that a question's text shows, and its answer, group and cue, is drawn from integers before the search.
The labels that are stored are then measured again from the stored poses.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import balanced_choice, below, example_key, permutation, random_words
from svibjax.renderers.vectors import Vec
from svibjax.tasks.motion.casting import CATALOGUE, builds, draw_actors
from svibjax.tasks.motion.paths import Brief
from svibjax.tasks.motion.props import PROP_NUMBERS, PROPS, draw_props, place_props
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.rules import classify, decide, measure, step_motion
from svibjax.tasks.motion.search import Take, search
from svibjax.tasks.motion.shots import Shot
from svibjax.tasks.motion.traps import read_image_motion, tag_traps
from svibjax.tasks.motion.vocabulary import (
    CONFLICT,
    CONSISTENT,
    CONTEXT_FRAMES,
    FIRST_OPTION,
    GROUP_CLEARANCE,
    MARGIN,
    MOST_OPTIONS,
    NO_CUE,
    OPTION_COUNTS,
    PAIR,
    RANGE,
    SHIFT,
    STRIDE,
    TRAVEL,
    WINDOWS,
)
from svibjax.tasks.scenery.bodies import draw_variants
from svibjax.tasks.scenery.boxes import about_z
from svibjax.tasks.scenery.dice import Dice, uniform
from svibjax.tasks.scenery.staging import draw_look, look_words

SLOTS = 2 + PROPS
_NEAR_GROUND = 0.6  # background depths: the pattern is sized for the ground that shows most parallax
_TURNS = 12  # in which a question type meets each of its answers, under each cue, equally often
_CYCLE = 60 * _TURNS  # any number of question types divides it
_SHUFFLED_TURNS = np.concatenate([permutation(_TURNS, "motion", run) for run in range(60)]).astype(np.int32)
# The brief, the order of options, categories, variants, places and look.
_BLOCKS = np.cumsum([3, MOST_OPTIONS, SLOTS, SLOTS, SLOTS + PROP_NUMBERS, look_words(SLOTS)])


class Menu(NamedTuple):
    """The first `count` of `items` may be drawn."""

    items: Any
    count: Any

    @staticmethod
    def of(chosen: tuple[str, ...], names: tuple[str, ...]) -> "Menu":
        return Menu(
            np.resize([names.index(name) for name in chosen], len(names)).astype(np.int32), np.int32(len(chosen))
        )


class Source(NamedTuple):
    """What a split draws from. They are arrays, so all splits and selections share a program."""

    root: Any
    questions: Menu
    groups: Menu
    cue: Any  # NO_CUE for half of each
    rounds: Any


def _draw_brief(source: Source, index: Array, words: Array) -> tuple[Brief, Array]:
    """The brief, and the slot of the lead actor."""
    turn, choice = jnp.divmod(balanced_choice(source.root, index, _CYCLE), source.questions.count)
    question, turn = source.questions.items[choice], jnp.asarray(_SHUFFLED_TURNS)[turn]
    answer = turn % jnp.asarray(OPTION_COUNTS)[question]
    cue = jnp.where(source.cue == NO_CUE, turn // (_TURNS // 2), source.cue)
    cue = jnp.where(question < SHIFT, NO_CUE, jnp.where(question == RANGE, CONSISTENT, cue))
    group = source.groups.items[below(words[0], source.groups.count)]
    window = jnp.asarray(WINDOWS)[below(words[1], len(WINDOWS))]
    return Brief(question, answer, group, cue, window), jnp.where(question == TRAVEL, answer, below(words[2], 2))


def _shuffled_options(question: Array, words: Array) -> Array:
    """[6]: option ids in the order of their letters, then −1."""
    is_offered = np.arange(MOST_OPTIONS, dtype=np.int32) < jnp.asarray(OPTION_COUNTS)[question]
    order = jnp.argsort(jnp.where(is_offered, words >> 1, np.uint32(2**31)), stable=True).astype(jnp.int32)
    return jnp.where(is_offered, jnp.asarray(FIRST_OPTION)[question] + order, -1)


def _scene(dice: Dice, take: Take, order: Array, categories: Array, variants: Array) -> dict[str, Array]:
    """`order` [2] gives the take's actor for each of A and B."""
    natural, shot = jnp.asarray(CATALOGUE.shapes.size)[variants], take.shot
    # An actor faces any way, or one frame would tell where it is going.
    rotations = about_z(dice.angle(0.0, shape=(SLOTS,)))
    prop_sizes, spots, has_room = place_props(dice, take, natural[2:])
    actor_sizes = natural[:2] * (2 * take.radii[order] / Vec.of(natural[:2]).length())[:, None]
    paths = jnp.stack([actor.stack() for actor in shot.actors], axis=1)[:, order]
    positions = jnp.concatenate([paths, jnp.broadcast_to(spots, (CONTEXT_FRAMES, PROPS, 3))], axis=1)
    present = jnp.concatenate([jnp.ones(2, bool), has_room])
    return {
        "categories": jnp.where(present, categories, -1),
        "variants": jnp.where(present, variants, -1),
        "sizes": jnp.where(present[:, None], jnp.concatenate([actor_sizes, prop_sizes]), 0),
        "positions": jnp.where(present[:, None], positions, 0),
        "rotations": jnp.broadcast_to(rotations, (CONTEXT_FRAMES, SLOTS, 3, 3)),
        "camera_position": shot.camera.stack(),
        "camera_rotation": jnp.stack([axis.stack() for axis in (shot.right, shot.down, shot.forward)], axis=1),
        "focal": shot.focal,
        "background_depth": take.unit,
    }


def _labels(scene: dict[str, Array], brief: Brief, lead: Array, options: Array) -> tuple[dict[str, Array], Array]:
    """Measured from the scene, and whether they are clear and as the brief asked."""
    shot = Shot.of(scene["camera_position"], scene["camera_rotation"], scene["positions"], scene["focal"])
    shot, unit = shot.at(slice(None, None, STRIDE)), scene["background_depth"]
    question, window, first = brief.question, brief.window, jnp.asarray(FIRST_OPTION)[brief.question]
    evidence, motion = measure(shot, window, lead, unit), step_motion(shot, unit)
    answer, is_clear = decide(question, evidence, MARGIN)
    group, is_distinct = classify(motion, window, GROUP_CLEARANCE)
    apparent, _ = read_image_motion(question, shot, window, lead)
    letter, apparent_letter = (jnp.argmax(options == first + each).astype(jnp.int32) for each in (answer, apparent))
    cue = jnp.where(question < SHIFT, NO_CUE, (apparent != answer).astype(jnp.int32))
    labels = evidence._asdict() | {
        "answer": first + answer,
        "answer_index": letter,
        "group": group,
        "group_measures": motion.sum(axis=1),
        "cue": cue,
        "image_motion_index": jnp.where(question < SHIFT, -1, apparent_letter),
        "traps": tag_traps(question, shot, window, lead, evidence, cue == CONFLICT, letter),
    }
    return labels, is_clear & is_distinct & (answer == brief.answer) & (group == brief.group) & (cue == brief.cue)


@dataclasses.dataclass(frozen=True)
class MotionSampler:
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Questions:
        key = example_key(jnp.asarray(source.root), index)
        words = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        for_brief, for_options, for_categories, for_variants, for_places, for_look = words
        brief, lead = _draw_brief(source, index, for_brief)
        options = _shuffled_options(brief.question, for_options)
        categories = jnp.concatenate([draw_actors(for_categories[:2]), draw_props(for_categories[2:])])
        variants, order = draw_variants(CATALOGUE, for_variants, categories), jnp.stack([lead, 1 - lead])
        build = jax.tree.map(lambda column: jnp.asarray(column)[variants[order]], builds())
        # The lead always travels farther; its slot makes it A or B.
        for_lead = brief._replace(answer=jnp.where(brief.question == TRAVEL, 0, brief.answer))
        take, is_found, fallback = search(key, for_lead, build, source.rounds)
        scene = _scene(Dice(uniform(for_places)), take, order, categories, variants)
        labels, are_sound = _labels(scene, brief, lead, options)
        return Questions(
            scene | labels | draw_look(for_look, _NEAR_GROUND * take.unit),
            index=index,
            valid=is_found & are_sound & (index[0] >> 31 == 0),
            fallback=fallback,
            question=brief.question,
            window=brief.window,
            targets=(brief.question >= PAIR) | ((brief.question >= SHIFT) & (order == 0)),
            options=options,
        )
