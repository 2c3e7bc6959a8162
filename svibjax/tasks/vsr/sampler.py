"""From an index to one scene of a pair.

Rows 2k and 2k + 1 come from the key of pair k. The caption, the objects, the look and which row is true are
drawn once; retries redraw sizes, places and the camera, for both scenes together.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import below, example_key, random_words
from svibjax.core.pools import Pools
from svibjax.renderers.scene import rotation
from svibjax.renderers.vectors import compose, floats
from svibjax.tasks.scenery.bodies import Body, draw_variants
from svibjax.tasks.scenery.boxes import QUARTER, UP, about_z
from svibjax.tasks.scenery.dice import Dice, retry, uniform
from svibjax.tasks.scenery.sight import Eye
from svibjax.tasks.scenery.staging import draw_look, look_words
from svibjax.tasks.vsr import fitting, standing
from svibjax.tasks.vsr.casting import scale_range, statures
from svibjax.tasks.vsr.distractors import DISTRACTOR_NUMBERS, DISTRACTORS, place_distractors
from svibjax.tasks.vsr.examples import Captions
from svibjax.tasks.vsr.judging import LEAST_SCORE, Poses, Troupe, frame_pair, judge
from svibjax.tasks.vsr.layouts import Cast, Layout
from svibjax.tasks.vsr.nouns import CATALOGUE, roles, upright_shapes
from svibjax.tasks.vsr.plans import PLANS, Plan, Room, plan_columns
from svibjax.tasks.vsr.tokens import encode
from svibjax.tasks.vsr.verdicts import OBJECT, TRUE_IN, VIEWER

RETRIES = 60
SLOTS = 3 + DISTRACTORS
_NUMBERS = 40
_ARRANGEMENTS = (
    *(standing.stand, standing.orient, standing.pass_by, standing.straddle, standing.link, standing.display),
    *(fitting.inset, fitting.thread, fitting.cross, fitting.abut, fitting.shelve),
)


class Source(NamedTuple):
    """What a split draws from. They are arrays of fixed shapes, so all caption tasks share a program."""

    root: np.ndarray
    pools: Pools  # one group for each relation
    deck: np.ndarray  # the relations of successive pairs
    deck_length: np.uint32
    distractors: np.ndarray  # whether each category may be one
    frame: Any  # an index of `REFERENCE_FRAMES`


class Staged(NamedTuple):
    stretches: Array
    poses: Poses
    eye: Eye
    labels: Array
    true_in: Array


def _of_plan(number: Array, read: Any) -> Array:
    return jnp.asarray(np.array([read(plan) for plan in PLANS], np.int32))[number]


def _may_turn(plan: Plan) -> tuple[bool, bool, bool]:
    """For each slot, whether a half turn leaves the arrangement whole."""
    is_loose = plan.arrangement not in ("link", "abut")
    return is_loose, is_loose and plan.room == Room.NONE, False


def _draw_objects(words: Array, bind: Array, swapped: Array, distractors: Array) -> tuple[Array, Array]:
    """The categories [5] of the figure, ground, prop and distractors, and their variants [2, 5] in each scene."""
    named, numbers = jnp.where(swapped, bind[2::-2], bind[:3:2]), np.arange(len(distractors), dtype=np.int32)
    prop = _of_plan(bind[3], lambda plan: CATALOGUE.names.index(plan.prop) if plan.prop else -1)
    # A build is of the ground's blocks in the scene, and of the prop's in the foil.
    blocks, is_built = numbers[roles()["block"]], jnp.asarray(roles()["build"])[named[0]]
    block = (named[1] - blocks[0] + jnp.stack([jnp.int32(0), 1 + below(words[SLOTS], len(blocks) - 1)])) % len(blocks)
    is_free = distractors & (numbers != named[0]) & (numbers != named[1])
    extras = lax.top_k(jnp.where(is_free, uniform(words[SLOTS + 1 :]), -1), DISTRACTORS)[1]
    categories = jnp.concatenate([named, jnp.where(is_built, blocks[0] + block[1], prop)[None], extras])
    variants = draw_variants(CATALOGUE, words[:SLOTS], categories)
    first = draw_variants(CATALOGUE, jnp.uint32(0), categories[0])
    return categories, jnp.where(is_built & (np.arange(SLOTS) == 0), first + block[:, None], variants)


def _attempt(dice: Dice, troupe: Troupe, natural: Body, scales: Array, number: Array, leading: Array) -> Any:
    plan, (low, best, high) = troupe.plan, scales
    # As true to life as will show well; in the end, both show equally.
    lifelike = jnp.log(jnp.clip(1, jnp.minimum(1.2 * low, best), jnp.maximum(high / 1.2, best)))
    scale = jnp.clip(jnp.exp(dice.near(jnp.log(best), lifelike - 0.15, lifelike + 0.15)), low, high)
    stretches = jnp.stack([jnp.full(3, scale), jnp.where(UP > 0, plan.deepen, 1), jnp.ones(3, jnp.float32)])
    figure, ground, prop = (
        jax.tree.map(lambda field, slot=slot: field[0, slot], natural).stretched(stretches[slot]) for slot in range(3)
    )
    cast, ground_moves = Cast(plan, figure, ground, prop, troupe.frame, leading), dice.any() < 0.5
    for_camera = Dice(dice.any(shape=(5,)), dice.freedom)
    layout: Layout = lax.switch(number, [functools.partial(each, dice.rest(), cast) for each in _ARRANGEMENTS])

    # Where the figure only slides, the ground may slide the other way instead, so that neither's place tells.
    slide = layout.spots[1, 0] - layout.spots[0, 0]
    ground_moves &= (jnp.abs(slide[2]) < 1e-4 * cast.lesser) & ~troupe.present[2]
    spots = layout.spots.at[1, :2].add(-slide * ground_moves * floats([1, 1, 0]))
    stretches = stretches.at[2].set(layout.prop_half / prop.half)
    bodies, pitch = natural.stretched(stretches), rotation(y=-layout.prop_pitch)
    yaws = layout.yaws + 2 * QUARTER * (troupe.shows_front & (jnp.sin(layout.yaws[0]) > 0))
    rotations = about_z(yaws)
    poses = Poses(spots + bodies.half * UP, yaws, rotations.at[:, 2].set(compose(rotations[:, 2], pitch)))
    eye = frame_pair(for_camera, troupe, bodies, poses)
    labels, true_in, score = judge(troupe, bodies, poses, eye)
    return Staged(stretches, poses, eye, labels, true_in), score


@dataclasses.dataclass(frozen=True)
class CaptionSampler:
    """After `retries` redraws, the safest placement is tried."""

    retries: int = RETRIES
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Captions:
        pair = jnp.stack([index[0] >> 1, index[0] << 31 | index[1] >> 1])
        key = example_key(jnp.asarray(source.root), pair)
        blocks = np.cumsum([3, SLOTS + 1 + len(source.distractors), look_words(SLOTS), DISTRACTOR_NUMBERS])
        for_caption, for_objects, for_look, for_distractors = jnp.split(random_words(key, blocks[-1]), blocks[:-1])
        relation = jnp.asarray(source.deck)[(pair[1] + pair[0]) % source.deck_length]
        bind, is_drawn = source.pools.draw(relation, for_caption[0])
        scene = ((index[1] ^ for_caption[1]) & 1).astype(jnp.int32)
        plan = jax.tree.map(lambda column: jnp.asarray(column)[bind[3]], plan_columns())
        categories, variants = _draw_objects(for_objects, bind, plan.swapped, jnp.asarray(source.distractors))

        present = categories[:3] >= 0
        fronted = jnp.asarray([category.fronted for category in CATALOGUE.categories])[categories[:3]] & present
        is_strip, is_rod = (categories[2] == CATALOGUE.names.index(name) for name in ("track", "rod"))
        # From behind, a fridge or a bookshelf is just a box.
        shows_front = fronted & ~jnp.asarray(roles()["headed"])[categories[:3]] & (_of_plan(bind[3], _may_turn) > 0)
        framed = present.at[2].min(~is_strip)
        troupe = Troupe(plan, relation, source.frame, fronted, present, framed, is_rod, shows_front)
        leading = jnp.where(source.frame == OBJECT, TRUE_IN.index("object"), 1 + below(for_caption[2], 3))
        leading *= fronted[1] & (source.frame != VIEWER)
        natural = Body.of(upright_shapes()[0], variants[:, :3])
        staged, score, fallback = self._settle(key, troupe, natural, variants[0], bind[3], leading)

        extras, eye = Body.of(upright_shapes()[0], variants[0, 3:]), staged.eye
        bodies = natural.stretched(staged.stretches)
        scales, positions, yaws, found = place_distractors(
            Dice(uniform(for_distractors)), troupe, bodies, staged.poses, eye, extras
        )
        # From the figure and the ground to the subject and the object.
        order = jnp.where(plan.swapped, np.array([1, 0, 2, 3, 4], np.int32), np.arange(SLOTS, dtype=np.int32))
        present = jnp.concatenate([present, found])
        named = jax.tree.map(lambda field: field[scene, order[:2]], bodies)

        def slots(actors: Array, bystanders: Array, empty: Any) -> Array:
            field = jnp.concatenate([actors[scene], bystanders])[order]
            return jnp.where(jnp.expand_dims(present, range(1, field.ndim)), field, empty)

        rotations = slots(staged.poses.rotations, about_z(yaws), np.eye(3, dtype=np.float32))
        return Captions(
            draw_look(for_look, jnp.sqrt(((eye.position - staged.poses.positions[0, 1]) ** 2).sum())),
            index=index,
            pair=pair,
            valid=(score >= LEAST_SCORE) & is_drawn & (index[0] >> 31 == 0),
            fallback=fallback,
            tokens=encode(bind[:3]),
            label=staged.labels[scene],
            subject=bind[0],
            relation=relation,
            object=bind[2],
            true_in=staged.true_in,
            categories=jnp.where(present, categories[order], -1),
            variants=slots(variants[:, :3], variants[0, 3:], -1),
            sizes=2 * slots(bodies.half, extras.half * scales[:, None], 0),
            positions=slots(staged.poses.positions, positions, 0),
            rotations=rotations,
            facing=rotations[:2, :, 0] * fronted[order[:2], None],
            part_centers=named.boxes.center,
            part_sizes=2 * named.boxes.half,
            part_kinds=jnp.asarray(upright_shapes()[1])[variants[scene, order[:2]]],
            seats=named.seat * floats([[1], [2]]),
            cavities=named.cavity * floats([[1], [2]]),
            camera_position=eye.position,
            camera_rotation=eye.rotation,
            focal=eye.focal,
        )

    def _settle(
        self, key: Array, troupe: Troupe, natural: Body, variants: Array, plan: Array, leading: Array
    ) -> tuple[Staged, Array, Array]:
        figure, ground = (
            jax.tree.map(lambda field, slot=slot: jnp.asarray(field)[variants[slot]], statures()) for slot in range(2)
        )
        low, high = scale_range(troupe.plan, figure, ground)
        best = jnp.clip(ground.bulk / figure.bulk, low, high)
        best = jnp.where(troupe.plan.room == Room.SEAT, jnp.sqrt(low * best), best)  # a figure hides its seat
        scales = jnp.stack([low, best, high])
        names = [arrangement.__name__ for arrangement in _ARRANGEMENTS]
        number = _of_plan(plan, lambda plan: names.index(plan.arrangement))

        return retry(key, lambda dice: _attempt(dice, troupe, natural, scales, number, leading), _NUMBERS, self.retries)
