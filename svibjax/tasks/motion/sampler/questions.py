"""Sample one clip and its question.

First come the choices that need no geometry, made with integer arithmetic: the answer, the group (how much moves), the
objects and their place, and all that the question's text shows. The package's docstring defines the other terms.

The search then finds a clip for every possible answer, and the drawn answer picks one of them. The stored labels are
measured again from that clip's poses.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import balanced_choice, below, example_key, permutation, random_words, uniform
from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.objects.modelling import Box
from svibjax.tasks.catalogue_scenes.boxes import about_z
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.catalogue_scenes.scene import appearance_words, draw_appearance
from svibjax.tasks.motion.labels.rules import classify, decide, margins, measure, step_motion
from svibjax.tasks.motion.labels.trajectories import Trajectory
from svibjax.tasks.motion.labels.traps import read_image_motion, tag_traps
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.sampler.casts import CASTS, PROPS, all_dimensions, categories_of_variants
from svibjax.tasks.motion.sampler.goals import Goal
from svibjax.tasks.motion.sampler.naming import draw_colors, draw_references
from svibjax.tasks.motion.sampler.paths import BULGE, CHORD, CONTEXT_TIMES, Clip, trajectory_of
from svibjax.tasks.motion.sampler.recipes import HELD
from svibjax.tasks.motion.sampler.search import HELD_DRAWS, Demands, search
from svibjax.tasks.motion.sampler.setting import SETTING_NUMBERS, Siblings, Site, furnish_clip, place_props
from svibjax.tasks.motion.vocabulary import (
    CONFLICT,
    CONTEXT_FRAMES,
    FIRST_OPTION,
    FLIGHT,
    FLIGHT_SHARE,
    GROUP_CLEARANCE,
    HARD,
    MOST_OPTIONS,
    NO_CUE,
    OFFERED,
    OUTLINE,
    PAIR,
    SHIFT,
    STRIDE,
    WINDOWS,
)

SLOTS = 2 + PROPS
_RUN_LENGTH = 36  # In a run of this many questions of one type, each form and each answer comes up in its due share.
_CYCLE = 60 * _RUN_LENGTH  # 60 is divisible by any number of chosen types, from 1 to 6
_SHUFFLED_RUNS = np.concatenate([permutation(_RUN_LENGTH, "motion", run) for run in range(60)]).astype(np.int32)
# Where the example's block of random uint32 words is split: for the goal, the cast and the wording, the order of the
# options, the named colours and the references, the search, the setting and the appearance.
_BLOCKS = np.cumsum([3, 2, MOST_OPTIONS, SLOTS + 2, HELD_DRAWS * HELD, SETTING_NUMBERS, appearance_words(SLOTS)])


class Choices(NamedTuple):
    """A selection of indices, padded to a fixed length. Only the first `size` of `items` may be drawn."""

    items: Tensor
    size: Tensor

    @staticmethod
    def of(chosen: Sequence[str], names: tuple[str, ...]) -> "Choices":
        items = np.resize([names.index(name) for name in chosen], len(names))
        return Choices(items.astype(np.int32), np.array(len(chosen), np.int32))


class Source(NamedTuple):
    """The arrays that one split draws from. Their shapes are fixed, so that all motion tasks share a compiled sampler.

    Attributes:
        root: The split's root key.
        questions: The types of question to draw.
        groups: For each of the six types, the motion groups to draw.
        casts: The objects and places to draw, as `all_casts` gives them.
        level: The level of difficulty.
        wordings: How many of each type's wordings to draw from.
        is_paired: Whether rows 2k and 2k + 1 are two clips of one scene, with opposite answers.
        demands: What the search must find.
    """

    root: Tensor
    questions: Choices
    groups: Choices
    casts: Tensor
    level: Tensor
    wordings: np.int32
    is_paired: np.bool
    demands: Demands


def _draw_goal(source: Source, index: Array, words: Array) -> tuple[Goal, Array, Array]:
    """Draw what a question's clip must show, from the example's index and its random `words`.

    The results are the `Goal`, the answer's place in its row of `OFFERED`, and the slot of the lead, which is the
    object that a question on one object asks about: 0 for A, or 1 for B.
    """
    place, choice = jnp.divmod(balanced_choice(source.root, index, _CYCLE), source.questions.size)
    question, place = source.questions.items[choice], jnp.asarray(_SHUFFLED_RUNS)[place]
    form = jnp.where((question == SHIFT) & (place < round(FLIGHT_SHARE * _RUN_LENGTH)), FLIGHT, question)
    group = source.groups.items[question, below(words[0], source.groups.size[question])]
    goal = Goal(form, group, jnp.asarray(WINDOWS)[below(words[1], len(WINDOWS))])
    return goal, place % goal.option_count, jnp.where(question >= PAIR, 0, below(words[2], 2))


def _shuffled_options(form: Array, words: Array) -> Array:
    """[6]: the question's options in random order, as indices of `OPTIONS`, padded with −1."""
    offered = jnp.asarray(OFFERED)[form]
    return offered[jnp.argsort(jnp.where(offered >= 0, words >> 1, np.uint32(2**31)), stable=True)]


def _yaws(rng: Rng, goal: Goal, clips: Clip) -> Array:
    """[O]: the way that each object faces.

    An actor faces the way that it goes in a random sibling, so that one frame cannot tell where it goes in this one.
    """
    paths = clips.paths[rng.uniform(0, 12).astype(jnp.int32) % goal.option_count, 2:]
    courses = paths[:, CHORD] + 0.3 * paths[:, BULGE] + rng.uniform(-1e-3, 1e-3, (2, 3))
    return jnp.concatenate([jnp.arctan2(courses[:, 1], courses[:, 0]), rng.angle(0.0, shape=(PROPS,))])


def _scene_fields(
    catalogue: Catalogue, key: Array, rng: Rng, goal: Goal, clips: Clip, answer: Array, cast: Array, level: Tensor
) -> tuple[dict[str, Array], Siblings]:
    """The geometry fields for the one of the `clips` that has this `answer`, and all of them in metres.

    The lead is in slot 0.
    """
    variants, metres = cast[:SLOTS], clips.metres[0]
    dimensions = jax.tree.map(lambda column: jnp.asarray(column)[variants], all_dimensions(catalogue))
    sizes, resizing = jnp.asarray(facts(catalogue).size)[variants], clips.scales * metres
    paths = clips.paths * jnp.where(np.arange(4)[:, None, None] == 1, 1, metres)[None]
    poses = jax.vmap(lambda each, focal: trajectory_of(each, focal, CONTEXT_TIMES, goal.window))(paths, clips.focal)
    siblings = Siblings(poses, jax.tree.map(lambda lengths: lengths[None, :2] * resizing, dimensions))

    props, yaws = jax.tree.map(lambda lengths: lengths[2:], dimensions), _yaws(rng, goal, clips)
    spots, has_room = place_props(rng, goal, siblings, props, variants[2:] >= 0)
    present, rotations = jnp.concatenate([jnp.ones(2, bool), has_room]), about_z(yaws)
    sizes = sizes * jnp.concatenate([resizing[answer], has_room])[:, None]
    categories = jnp.where(present, jnp.asarray(categories_of_variants(catalogue))[variants], -1)
    site = Site(cast[SLOTS], level, yaws[0], categories, Box(spots, sizes[2:] / 2, rotations[2:]))

    shown = siblings.at(answer, slice(None))
    actors = jnp.stack([actor.stack() for actor in shown.actors], axis=1)
    still = jnp.broadcast_to(spots * has_room[:, None], (CONTEXT_FRAMES, PROPS, 3))
    fields = furnish_clip(catalogue, key, rng, goal, siblings, site) | {
        "categories": categories,
        "variants": jnp.where(present, variants, -1),
        "sizes": sizes,
        "positions": jnp.concatenate([actors, still], axis=1),
        "rotations": jnp.broadcast_to(rotations, (CONTEXT_FRAMES, SLOTS, 3, 3)),
        "camera_position": shown.camera.stack(),
        "camera_rotation": shown.rotation(),
        "focal": shown.focal,
        "background_depth": clips.unit[answer] * metres,
    }
    return fields, siblings


def _measure_labels(scene: dict[str, Array], goal: Goal, options: Array) -> tuple[dict[str, Array], Array]:
    """Measure the answer, group, cue, traps and margins of a finished scene from its poses. The lead is in slot 0.

    The results are the record's label fields, and whether they are beyond doubt: the answer must pass `THRESHOLDS`, and
    the group's measures must be `GROUP_CLEARANCE` away from `GROUP_THRESHOLDS`.
    """
    trajectory = Trajectory.of(scene["camera_position"], scene["camera_rotation"], scene["positions"], scene["focal"])
    trajectory, unit, lead = trajectory.at(slice(None, None, STRIDE)), scene["background_depth"], jnp.int32(0)
    question, window, first = goal.question, goal.window, jnp.asarray(FIRST_OPTION)[goal.question]
    measures, motion = measure(trajectory, window, lead, unit), step_motion(trajectory, unit)
    answer, is_clear = decide(question, measures, 1.0)
    group, is_distinct = classify(motion, window, GROUP_CLEARANCE)
    apparent = read_image_motion(question, trajectory, window, lead, goal.form == FLIGHT)
    letter, apparent_letter = (jnp.argmax(options == first + each).astype(jnp.int32) for each in (answer, apparent))
    cue = jnp.where(question < SHIFT, NO_CUE, (apparent != answer).astype(jnp.int32))
    margin, image_margin = margins(question, measures, trajectory.focal)
    labels = measures._asdict() | {
        "answer": first + answer,
        "answer_index": letter,
        "group": group,
        "group_measures": motion.sum(axis=1),
        "cue": cue,
        "image_motion_index": jnp.where(question < SHIFT, -1, apparent_letter),
        "traps": tag_traps(question, trajectory, window, lead, measures, cue == CONFLICT, letter),
        "margin": margin * unit,
        "image_margin": image_margin,
    }
    return labels, is_clear & is_distinct


_SLOT_AXES = {
    "categories": 0,
    "variants": 0,
    "sizes": 0,
    "color_names": 0,
    "references": 0,
    "targets": 0,
    "travels": 0,
    "positions": 1,
    "rotations": 1,
}


def _with_lead_in(slot: Array, fields: dict[str, Array]) -> dict[str, Array]:
    """Swap the two actors, unless the lead's `slot` is 0."""
    order = jnp.concatenate([jnp.stack([slot, 1 - slot]), np.arange(2, SLOTS, dtype=np.int32)])
    return fields | {
        name: jnp.take(fields[name], order[: fields[name].shape[axis]], axis, mode="clip")
        for name, axis in _SLOT_AXES.items()
    }


@dataclasses.dataclass(frozen=True)
class MotionSampler:
    """Samples one example of a motion task, with objects from `catalogue`."""

    catalogue: Catalogue
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Questions:
        draw = jnp.where(source.is_paired, jnp.stack([index[0] >> 1, index[0] << 31 | index[1] >> 1]), index)
        key = example_key(jnp.asarray(source.root), draw)
        words = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        for_goal, (for_cast, for_wording), for_options, for_names, for_search, for_setting, for_appearance = words
        goal, answer, lead = _draw_goal(source, draw, for_goal)
        answer ^= (source.is_paired & (index[1] % 2 == 1)).astype(jnp.int32)
        options = _shuffled_options(goal.form, for_options)
        cast = jnp.asarray(source.casts)[goal.is_in_air.astype(jnp.int32), below(for_cast, CASTS)]
        dimensions = jax.tree.map(lambda column: jnp.asarray(column)[cast[:2]], all_dimensions(self.catalogue))
        held = uniform(for_search).reshape(HELD_DRAWS, HELD)
        clips, is_found, fallback = search(key, held, source.demands, goal, dimensions, answer)
        setting = Rng(uniform(for_setting))
        scene, siblings = _scene_fields(self.catalogue, key, setting, goal, clips, answer, cast, source.level)
        colors = draw_colors(self.catalogue, for_names[:SLOTS], cast[:SLOTS])
        scene["color_names"] = jnp.where(scene["variants"] < 0, -1, colors)
        references = draw_references(self.catalogue, for_names[SLOTS:], goal, siblings, scene)
        is_target = goal.question >= np.array([SHIFT, PAIR], np.int32)
        scene["targets"] = is_target
        scene["references"] = jnp.where(is_target & (source.level == HARD), references, OUTLINE)
        labels, are_clear = _measure_labels(scene, goal, options)
        is_answered = labels["answer"] == jnp.asarray(OFFERED)[goal.form, answer]
        return Questions(
            draw_appearance(for_appearance, scene["background_depth"]) | _with_lead_in(lead, scene | labels),
            index=index,
            valid=is_found & are_clear & is_answered & (labels["group"] == goal.group) & (index[0] >> 31 == 0),
            fallback=fallback,
            question=goal.question,
            wording=below(for_wording, source.wordings),
            window=goal.window,
            options=options,
        )
