"""Sample one row: a caption, and a picture of two couples, of which the relation holds for exactly one.

A couple is a subject and its object; the package's docstring defines the other terms. Rows 4k to 4k + 3, a *four*,
share two pictures. In one picture the relation holds of the first couple alone, and in the other of the second. One
pair of rows names the first couple, and the other pair the second. So each picture and each caption is once true and
once false, and neither tells anything about the label without the other.

The captions, the objects, the appearance and the order of the rows are drawn once. Retries redraw sizes, spots and the
camera, for both pictures together. The place is then furnished round both pictures' objects, and is the same in both.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import below, example_key, random_words
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.modelling import Box
from svibjax.renderers.geometry.vectors import floats
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import FAR, about_z
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.furnishing import furnish
from svibjax.tasks.catalogue_scenes.scene import appearance_words, draw_appearance
from svibjax.tasks.vsr.records import MARK, OBSERVER, SLOTS, TWIN, Captions
from svibjax.tasks.vsr.sampler import casting, pictures
from svibjax.tasks.vsr.sampler.acceptance import LEAST_SCORE
from svibjax.tasks.vsr.sampler.binds import dimensions
from svibjax.tasks.vsr.sampler.casting import Cast, Source, draw_cast
from svibjax.tasks.vsr.sampler.couples import couple_of, named_parts, of_template
from svibjax.tasks.vsr.sampler.pictures import Company, Pictures
from svibjax.tasks.vsr.sampler.search import search
from svibjax.tasks.vsr.vocabulary.cues import Cue
from svibjax.tasks.vsr.vocabulary.nouns import CATALOGUE
from svibjax.tasks.vsr.vocabulary.tokens import encode

RETRIES = 480
# Where the four's block of random uint32 words is split: for the cast, the order of rows, the wordings and the colours.
_BLOCKS = np.cumsum([casting.WORDS, 2, 2, appearance_words(SLOTS)])


def _company(catalogue: Catalogue, source: Source, relation: Array, cast: Cast) -> Company:
    template = jax.tree.map(lambda column: jnp.asarray(column)[cast.template], source.level.templates)
    gather = functools.partial(couple_of, catalogue, template, cast.template, relation, cast.frame)
    halves, bulks = (jnp.asarray(field)[cast.landmark_variants] for field in dimensions(catalogue)[:2])
    return Company(cast, source.level, jax.vmap(gather)(cast.categories, cast.variants), halves, bulks)


def _surroundings(
    catalogue: Catalogue, key: Array, company: Company, bodies: Body, found: Pictures
) -> dict[str, Array]:
    """Furnish the place. Nothing stands where either picture has an object, or between a subject and its object."""
    cast, level, (positions, _, rotations), landmarks = company.cast, company.level, found.poses, found.landmarks
    actors = Box(positions, bodies.half * (cast.categories >= 0)[:, None, :, None], rotations)
    others = Box(landmarks.positions, landmarks.halves * landmarks.present[..., None], about_z(landmarks.yaws))
    watch = jax.tree.map(
        lambda own, other: jnp.concatenate([lax.collapse(own, 0, 3), lax.collapse(other, 0, 2)]), actors, others
    )
    figures, grounds = (positions[:, :, slot].reshape(4, 3) for slot in range(2))
    x, y, _ = (figures - grounds).T / 2
    halves = jnp.maximum(jnp.hypot(x, y)[:, None] * floats([1, 0, 0]), company.couples.bulk.min())
    between = Box((figures + grounds) / 2, halves, about_z(jnp.arctan2(y, x)))
    # Where a label turns on a contact, or on where a stool stands, nothing may hide the objects' feet.
    may_hide = of_template(cast.template, lambda each: not (each.shows_gap or each.prop))
    return furnish(
        catalogue,
        key,
        cast.place,
        found.camera,
        jax.tree.map(lambda *parts: jnp.concatenate(parts), watch, between),
        watch=watch,
        avoid=jnp.append(cast.categories, cast.landmarks),
        count=level.furniture,
        occluders=level.occluders * may_hide,
    )


def _cue_margin(cast: Cast, positions: Array, rotations: Array, camera: Pinhole, depth: Array) -> Array:
    """By how many metres the caption's phrases pick out the named couple. `depth` is the subject's."""
    ends = positions[np.array([0, TWIN, 0, 0])] - positions[np.array([MARK, MARK, 1, TWIN + 1])]
    own, twins, to_object, to_other = jnp.sqrt((ends**2).sum(axis=1))
    beside = jnp.where(cast.has_marks, positions[MARK], positions[0]) - positions[OBSERVER]
    x, twins_x = camera.project(positions[np.array([0, TWIN])])[:, 0] * depth / camera.focal
    margins = [to_other - to_object, twins - own, (beside * rotations[OBSERVER, :, 1]).sum(), x - twins_x]
    applies = [cast.needs_closest, cast.has_marks, cast.landmarks[2] >= 0, cast.cue == Cue.PICTURE]
    return jnp.where(jnp.stack(applies), jnp.abs(jnp.stack(margins)), FAR).min()


@dataclasses.dataclass(frozen=True)
class CaptionSampler:
    """Samples one row of a caption task. `retries` attempts may follow the first, and the last take safe values."""

    catalogue: Catalogue = CATALOGUE
    retries: int = RETRIES
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Captions:
        catalogue = self.catalogue
        pair, four = (jnp.stack([index[0] >> bits, index[0] << 32 - bits | index[1] >> bits]) for bits in (1, 2))
        key = example_key(jnp.asarray(source.root), four)
        for_cast, for_order, for_wording, for_appearance = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        relation = jnp.asarray(source.relation_order)[(four[1] + four[0]) % source.order_length]
        cast = draw_cast(catalogue, source, relation, for_cast)
        company = _company(catalogue, source, relation, cast)
        drawn = jnp.concatenate([relation[None], *map(jnp.ravel, cast)], dtype=jnp.int32)
        attempt = functools.partial(pictures.attempt, company=company)
        found, score, fallback = search(key, drawn, index[1] & 3, attempt, pictures.NUMBERS, self.retries)
        cast = cast.without_landmarks(found.is_fallback)
        company = company._replace(cast=cast)

        own = (pair[1] & 1).astype(jnp.int32)
        scene = ((index[1] ^ for_order[own]) & 1).astype(jnp.int32)
        # The named couple comes first, with the subject before the object. Of two marks, the named one comes first.
        is_other = np.repeat(np.arange(2, dtype=np.int32), 3)
        couple, scenes = own ^ is_other, scene ^ is_other
        is_swapped = jnp.asarray(company.couples.context.template.swapped)[0]
        slot = jnp.tile(jnp.where(is_swapped, np.array([1, 0, 2], np.int32), np.arange(3, dtype=np.int32)), 2)
        landmark = np.arange(3, dtype=np.int32) ^ (own * (cast.cue == Cue.CHAIN) * np.array([1, 1, 0], np.int32))
        categories = jnp.append(cast.categories[couple, slot], cast.landmarks[landmark])

        def slots(of_couples: Array, of_landmarks: Array, empty: np.ndarray | int) -> Array:
            field = jnp.concatenate([of_couples[couple, scenes, slot], of_landmarks[landmark]])
            return jnp.where(jnp.expand_dims(categories >= 0, range(1, field.ndim)), field, empty)

        bodies, camera = company.couples.natural.stretched(found.stretches), found.camera
        placed = jax.tree.map(lambda field: field[own ^ scene], found.landmarks)
        positions = slots(found.poses.positions, placed.positions, 0)
        rotations = slots(found.poses.rotations, about_z(placed.yaws), np.eye(3, dtype=np.float32))
        variants = slots(cast.variants, cast.landmark_variants, -1)
        color_names = jnp.pad(cast.colors[couple, slot], (0, 3), constant_values=-1)
        wording = below(for_wording[own], source.wordings)
        reading = jax.tree.map(lambda field: field[own, scene], found.readings)
        depth = ((positions[0] - camera.position) * camera.rotation[2]).sum()
        margin = jnp.minimum(reading.margin, _cue_margin(cast, positions, rotations, camera, depth))
        named = categories[np.array([0, 1, OBSERVER, MARK])]
        colors = draw_appearance(for_appearance, depth)["colors"]
        return Captions(
            _surroundings(catalogue, key, company, bodies, found),
            colors=colors[jnp.append(3 * couple + slot, MARK + landmark)],
            color_names=color_names,
            index=index,
            pair=pair,
            valid=(score >= LEAST_SCORE) & (jnp.asarray(source.pools.sizes)[relation] > 0) & (index[0] >> 31 == 0),
            fallback=fallback,
            tokens=encode(catalogue, named, color_names[:2], relation, cast.frame, cast.cue, own, wording),
            label=found.labels[own, scene],
            subject=categories[0],
            relation=relation,
            object=categories[1],
            true_in=cast.frame,
            cue=cast.cue,
            wording=wording,
            measures=reading.measures,
            limits=reading.limits,
            margin=margin,
            image_margin=margin * camera.focal / depth,
            categories=categories,
            variants=variants,
            sizes=2 * slots(bodies.half, placed.halves, 0),
            positions=positions,
            rotations=rotations,
            **named_parts(
                catalogue,
                jax.tree.map(lambda field: field[own, scene, slot[:2]], bodies),
                variants[:2],
                rotations[:2],
                company.couples.context.fronted[own, slot[:2]],
            ),
            camera_position=camera.position,
            camera_rotation=camera.rotation,
            focal=camera.focal,
        )
