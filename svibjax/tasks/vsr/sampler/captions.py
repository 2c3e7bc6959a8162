"""From an index to one scene of a pair.

Rows 2k and 2k + 1 come from the key of pair k. The caption, the objects, the look and which row is true are
drawn once; retries redraw sizes, places and the camera, for both scenes together.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import below, example_key, random_words, uniform
from svibjax.core.pools import Pools
from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.scenery.bodies import Body, draw_variants
from svibjax.tasks.scenery.boxes import about_z
from svibjax.tasks.scenery.cameras import Pinhole
from svibjax.tasks.scenery.rng import Rng, retry
from svibjax.tasks.scenery.scene import appearance_words, draw_appearance
from svibjax.tasks.vsr.records import Captions
from svibjax.tasks.vsr.sampler.acceptance import LEAST_SCORE, Poses, frame_pair, score_pair
from svibjax.tasks.vsr.sampler.couples import (
    NUMBERS,
    Couple,
    arrange,
    arrangement_of,
    draw_couple,
    named_parts,
    prop_of,
)
from svibjax.tasks.vsr.sampler.distractors import DISTRACTOR_NUMBERS, DISTRACTORS, place_distractors
from svibjax.tasks.vsr.sampler.templates import template_columns
from svibjax.tasks.vsr.vocabulary.nouns import CATALOGUE, roles, upright_shapes
from svibjax.tasks.vsr.vocabulary.tokens import encode

RETRIES = 60
SLOTS = 3 + DISTRACTORS


class Source(NamedTuple):
    """What a split draws from. They are arrays of fixed shapes, so all caption tasks share a program."""

    root: np.ndarray
    pools: Pools  # one group for each relation
    relation_order: np.ndarray  # the relations of successive pairs
    order_length: np.uint32
    distractors: np.ndarray  # whether each category may be one
    frame: np.int32  # an index of `REFERENCE_FRAMES`


class Attempt(NamedTuple):
    stretches: Array
    poses: Poses
    eye: Pinhole
    labels: Array
    true_in: Array


def _draw_objects(
    catalogue: Catalogue, words: Array, bind: Array, swapped: Array, distractors: Array
) -> tuple[Array, Array]:
    """The categories [5] of the figure, ground, prop and distractors, and their variants [2, 5] in each scene."""
    named, numbers = jnp.where(swapped, bind[2::-2], bind[:3:2]), np.arange(len(distractors), dtype=np.int32)
    prop = prop_of(catalogue, bind[3])
    # A build is of the ground's blocks in the scene, and of the prop's in the foil.
    blocks, is_built = numbers[roles(catalogue)["block"]], jnp.asarray(roles(catalogue)["build"])[named[0]]
    block = (named[1] - blocks[0] + jnp.stack([jnp.int32(0), 1 + below(words[SLOTS], len(blocks) - 1)])) % len(blocks)
    is_free = distractors & (numbers != named[0]) & (numbers != named[1])
    extras = lax.top_k(jnp.where(is_free, uniform(words[SLOTS + 1 :]), -1), DISTRACTORS)[1]
    extras = jnp.where(is_free[extras], extras, -1)  # a user's catalogue may have too few
    categories = jnp.concatenate([named, jnp.where(is_built, blocks[0] + block[1], prop)[None], extras])
    variants = draw_variants(catalogue, words[:SLOTS], categories)
    first = draw_variants(catalogue, jnp.uint32(0), categories[0])
    return categories, jnp.where(is_built & (np.arange(SLOTS) == 0), first + block[:, None], variants)


def _attempt(rng: Rng, couple: Couple, arrangement: Array) -> tuple[Attempt, Array]:
    stretches, poses, for_camera = arrange(rng, couple, arrangement)
    bodies = couple.natural.stretched(stretches)
    eye = frame_pair(Rng(for_camera, rng.temperature), couple.context, bodies, poses)
    labels, true_in, score = score_pair(couple.context, bodies, poses, eye)
    return Attempt(stretches, poses, eye, labels, true_in), score


@dataclasses.dataclass(frozen=True)
class CaptionSampler:
    """After `retries` redraws, the safest placement is tried."""

    retries: int = RETRIES
    catalogue: Catalogue = CATALOGUE
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Captions:
        pair = jnp.stack([index[0] >> 1, index[0] << 31 | index[1] >> 1])
        key = example_key(jnp.asarray(source.root), pair)
        blocks = np.cumsum([3, SLOTS + 1 + len(source.distractors), appearance_words(SLOTS), DISTRACTOR_NUMBERS])
        for_caption, for_objects, for_appearance, for_distractors = jnp.split(
            random_words(key, blocks[-1]), blocks[:-1]
        )
        relation = jnp.asarray(source.relation_order)[(pair[1] + pair[0]) % source.order_length]
        bind, is_drawn = source.pools.draw(relation, for_caption[0])
        scene = ((index[1] ^ for_caption[1]) & 1).astype(jnp.int32)
        template = jax.tree.map(lambda column: jnp.asarray(column)[bind[3]], template_columns())
        categories, variants = _draw_objects(
            self.catalogue, for_objects, bind, template.swapped, jnp.asarray(source.distractors)
        )

        frame, arrangement = jnp.asarray(source.frame), arrangement_of(bind[3])
        couple = draw_couple(
            self.catalogue, for_caption[2], template, bind[3], relation, frame, categories[:3], variants[:, :3]
        )
        context, natural = couple.context, couple.natural
        accepted, score, fallback = retry(key, lambda rng: _attempt(rng, couple, arrangement), NUMBERS, self.retries)

        extras, eye = Body.of(upright_shapes(self.catalogue)[0], variants[0, 3:]), accepted.eye
        bodies = natural.stretched(accepted.stretches)
        scales, positions, yaws, found = place_distractors(
            Rng(uniform(for_distractors)), context, bodies, accepted.poses, eye, extras
        )
        # From the figure and the ground to the subject and the object.
        order = jnp.where(template.swapped, np.array([1, 0, 2, 3, 4], np.int32), np.arange(SLOTS, dtype=np.int32))
        present = jnp.concatenate([context.present, found & (categories[3:] >= 0)])
        named = jax.tree.map(lambda field: field[scene, order[:2]], bodies)

        def slots(actors: Array, bystanders: Array, empty: Tensor | int) -> Array:
            field = jnp.concatenate([actors[scene], bystanders])[order]
            return jnp.where(jnp.expand_dims(present, range(1, field.ndim)), field, empty)

        rotations = slots(accepted.poses.rotations, about_z(yaws), np.eye(3, dtype=np.float32))
        return Captions(
            draw_appearance(for_appearance, jnp.sqrt(((eye.position - accepted.poses.positions[0, 1]) ** 2).sum())),
            index=index,
            pair=pair,
            valid=(score >= LEAST_SCORE) & is_drawn & (index[0] >> 31 == 0),
            fallback=fallback,
            tokens=encode(self.catalogue, bind[:3]),
            label=accepted.labels[scene],
            subject=bind[0],
            relation=relation,
            object=bind[2],
            true_in=accepted.true_in,
            categories=jnp.where(present, categories[order], -1),
            variants=slots(variants[:, :3], variants[0, 3:], -1),
            sizes=2 * slots(bodies.half, extras.half * scales[:, None], 0),
            positions=slots(accepted.poses.positions, positions, 0),
            rotations=rotations,
            **named_parts(self.catalogue, named, variants[scene, order[:2]], rotations[:2], context.fronted[order[:2]]),
            camera_position=eye.position,
            camera_rotation=eye.rotation,
            focal=eye.focal,
        )
