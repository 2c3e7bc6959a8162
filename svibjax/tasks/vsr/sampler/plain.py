"""From an index to one row of `vsr/plain`, whose pictures each hold two couples that stand opposite ways.

Rows 4k to 4k + 3 share two pictures. In one the relation holds of the first couple alone, and in the other of the
second. One pair of rows names the first couple, and one the second. So each picture is once true and once false,
as each caption is, and neither tells anything without the other.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, example_key, random_words
from svibjax.objects.catalogue import Catalogue
from svibjax.renderers.vectors import floats
from svibjax.tasks.scenery.bodies import Body, draw_variants
from svibjax.tasks.scenery.boxes import FAR, corners
from svibjax.tasks.scenery.cameras import Pinhole, frame_points, looking
from svibjax.tasks.scenery.rng import Rng, retry
from svibjax.tasks.scenery.scene import appearance_words, draw_appearance
from svibjax.tasks.vsr.records import Captions
from svibjax.tasks.vsr.sampler.acceptance import LEAST_SCORE, Poses, score_pair
from svibjax.tasks.vsr.sampler.captions import Source
from svibjax.tasks.vsr.sampler.couples import (
    NUMBERS,
    Couple,
    arrange,
    arrangement_of,
    draw_couple,
    named_parts,
    prop_of,
)
from svibjax.tasks.vsr.sampler.plausible import are_partners
from svibjax.tasks.vsr.sampler.templates import template_columns
from svibjax.tasks.vsr.vocabulary.nouns import CATALOGUE, roles
from svibjax.tasks.vsr.vocabulary.tokens import encode

RETRIES = 150
SLOTS = 6
_ZOOM = 0.6  # of each couple, beside one that has the picture to itself
_SPACING = 0.12  # between the couples, as a share of their mean size
_BLOCKS = np.cumsum([4, 2, SLOTS, appearance_words(SLOTS)])  # binds and coins, frames, variants, look


class _Attempt(NamedTuple):
    """All but the camera have a row for each couple."""

    stretches: Array
    poses: Poses
    labels: Array
    true_in: Array
    eye: Pinhole


def _draw_binds(source: Source, relation: Array, words: Array) -> Array:
    first, _ = source.pools.draw(relation, words[0])
    pool = jnp.asarray(source.pools.binds)[relation]
    is_drawn = np.arange(len(pool), dtype=np.int32) < jnp.asarray(source.pools.sizes)[relation]
    ranks = jnp.cumsum(is_drawn & are_partners(first[None], pool), dtype=jnp.int32)
    return jnp.stack([first, pool[jnp.argmax(ranks > below(words[1], ranks[-1]))]])


def _draw_objects(catalogue: Catalogue, words: Array, binds: Array, swapped: Array) -> tuple[Array, Array]:
    """The categories [2, 3] of each couple's figure, ground and prop, and their variants [2, 2, 3] in each scene."""
    named, blocks = (
        jnp.where(swapped, binds[:, 2::-2], binds[:, :3:2]),
        np.flatnonzero(roles(catalogue)["block"]).astype(np.int32),
    )
    # A build is of the ground's blocks in the scene, and in the foil of a kind that no caption names.
    is_built = jnp.asarray(roles(catalogue)["build"])[named[0, 0]]
    unnamed = jnp.asarray(blocks)[jnp.argsort((blocks[:, None] == named[None, :, 1]).any(axis=1), stable=True)[:2]]
    categories = jnp.column_stack([named, jnp.where(is_built, unnamed, prop_of(catalogue, binds[0, 3]))])
    variants = draw_variants(catalogue, words, categories.ravel()).reshape(2, 1, 3)
    built = draw_variants(catalogue, jnp.zeros(2, jnp.uint32), named[:, 0])[:, None] + categories[:, 1:] - blocks[0]
    return categories, jnp.where(is_built & (np.arange(3) == 0), built[..., None], variants)


def _bounds(points: Array, counts: Array) -> tuple[Array, Array]:
    """Of each couple's corners [2, 2, 3, 8, N], in those slots [2, 3] that count."""
    counts = counts[:, None, :, None, None]
    return jnp.where(counts, points, FAR).min(axis=(1, 2, 3)), jnp.where(counts, points, -FAR).max(axis=(1, 2, 3))


def _side_by_side(rng: Rng, couples: Couple, outline: Array, elevation: Array) -> Array:
    """[2, 3]: the shifts that put the couples abreast, or one behind the other if that makes a squarer picture."""
    x, y, z = jnp.moveaxis(outline, -1, 0)
    low, high = _bounds(jnp.stack([x, y, y + z / jnp.tan(elevation)], axis=-1), couples.context.present)
    (widths, depths, heights), sides = (high - low).T, rng.sign() * floats([-1, 1])
    heights *= jnp.sin(elevation)
    spacing = _SPACING * jnp.maximum(widths, heights).mean()
    # From a low camera, the couple behind is far away, and so small.
    is_abreast = jnp.maximum(widths.sum(), heights.max()) < jnp.maximum(heights.sum(), widths.max()) * (
        1 + 0.12 / jnp.tan(elevation)
    )
    is_abreast |= (couples.context.framed != couples.context.present).any()
    middle, stagger = (low + high) / 2, rng.uniform(-0.15, 0.15) * sides
    abreast = jnp.stack([sides * (widths + spacing) / 2 - middle[:, 0], stagger * depths - middle[:, 1]], axis=1)
    behind = jnp.where(sides > 0, spacing - low[:, 1], -high[:, 2])
    in_file = jnp.stack([stagger * widths - middle[:, 0], behind], axis=1)
    return jnp.pad(jnp.where(is_abreast, abreast, in_file), ((0, 0), (0, 1)))


def _attempt(rng: Rng, couples: Couple, arrangement: Array) -> tuple[_Attempt, Array]:
    def arranged(numbers: Array, couple: Couple) -> tuple[Array, Poses]:
        stretches, poses, _ = arrange(Rng(numbers, rng.temperature), couple, arrangement)
        # The two couples come out about as large.
        scale = 1 / jnp.sqrt((couple.natural.half[0, :2] * stretches[:2]).max(axis=1).prod())
        return stretches * scale, poses._replace(positions=poses.positions * scale)

    def outline_of(poses: Poses) -> Array:
        return corners(bodies.hull(poses.positions, poses.rotations))

    stretches, poses = jax.vmap(arranged)(rng.uniform(shape=(2, NUMBERS)), couples)
    bodies, context = jax.vmap(Body.stretched)(couples.natural, stretches), couples.context
    elevation = rng.angle(*context.template.elevation[0])  # type: ignore[misc]
    shifts = _side_by_side(rng, couples, outline_of(poses), elevation)
    poses = poses._replace(positions=poses.positions + shifts[:, None, None])
    outline = outline_of(poses)
    points = jnp.where(context.framed[:, None, :, None, None], outline, poses.positions[0, 0, 0]).reshape(-1, 3)
    focal, fill = 0.5 / jnp.tan(rng.angle(12.0, 16.0, 28.0) / 2), rng.near(0.97, 0.88, 0.96)
    eye = frame_points(points, looking(elevation, 0.0), focal, fill, rng.uniform(-0.9, 0.9, (2,)))
    labels, true_in, scores = jax.vmap(functools.partial(score_pair, eye=eye, zoom=_ZOOM))(context, bodies, poses)
    low, high = _bounds(eye.project(outline), context.framed)
    are_apart = (jnp.maximum(low[0] - high[1], low[1] - high[0]) > 0).any()
    return _Attempt(stretches, poses, labels, true_in, eye), jnp.where(are_apart, scores.min(), 0)


@dataclasses.dataclass(frozen=True)
class PlainSampler:
    catalogue: Catalogue = CATALOGUE
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Captions:
        pair, group = (jnp.stack([index[0] >> bits, index[0] << 32 - bits | index[1] >> bits]) for bits in (1, 2))
        key = example_key(jnp.asarray(source.root), group)
        for_caption, for_frames, for_objects, for_appearance = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        relation = jnp.asarray(source.relation_order)[(group[1] + group[0]) % source.order_length]
        binds, frame = _draw_binds(source, relation, for_caption), jnp.asarray(source.frame)
        number = binds[0, 3]
        template = jax.tree.map(lambda column: jnp.asarray(column)[number], template_columns())
        categories, variants = _draw_objects(self.catalogue, for_objects, binds, template.swapped)
        couples = jax.vmap(
            lambda word, *objects: draw_couple(self.catalogue, word, template, number, relation, frame, *objects)
        )(for_frames, categories, variants)
        arrangement = arrangement_of(number)
        found, score, fallback = retry(key, lambda rng: _attempt(rng, couples, arrangement), 2 * NUMBERS + 8, RETRIES)

        own = (pair[1] & 1).astype(jnp.int32)
        scene = ((index[1] ^ for_caption[2 + own]) & 1).astype(jnp.int32)
        # The named couple comes first, and in each the subject before the object.
        is_other = np.repeat(np.arange(2, dtype=np.int32), 3)
        couple, scenes = own ^ is_other, scene ^ is_other
        slot = jnp.tile(jnp.where(template.swapped, np.array([1, 0, 2], np.int32), np.arange(3, dtype=np.int32)), 2)
        present, eye = categories[couple, slot] >= 0, found.eye
        bodies = jax.vmap(Body.stretched)(couples.natural, found.stretches)
        named = jax.tree.map(lambda field: field[own, scene, slot[:2]], bodies)

        def slots(field: Array, empty: np.ndarray | int) -> Array:
            field = field[couple, scenes, slot]
            return jnp.where(jnp.expand_dims(present, range(1, field.ndim)), field, empty)

        look = draw_appearance(for_appearance, jnp.sqrt((eye.position**2).sum()))
        rotations = slots(found.poses.rotations, np.eye(3, dtype=np.float32))
        return Captions(
            look | {"colors": look["colors"][3 * couple + slot]},
            index=index,
            pair=pair,
            valid=(score >= LEAST_SCORE) & (index[0] >> 31 == 0),
            fallback=fallback,
            tokens=encode(self.catalogue, binds[own, :3]),
            label=found.labels[own, scene],
            subject=binds[own, 0],
            relation=relation,
            object=binds[own, 2],
            true_in=found.true_in[own],
            categories=categories[couple, slot],
            variants=slots(variants, -1),
            sizes=2 * slots(bodies.half, 0),
            positions=slots(found.poses.positions, 0),
            rotations=rotations,
            **named_parts(
                self.catalogue,
                named,
                variants[own, scene, slot[:2]],
                rotations[:2],
                couples.context.fronted[own, slot[:2]],
            ),
            camera_position=eye.position,
            camera_rotation=eye.rotation,
            focal=eye.focal,
        )
