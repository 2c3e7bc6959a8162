"""Sample the geometry of one spatial still or clip, which the code calls an episode.

The relation, categories, variants, camera angles, framing and appearance are drawn once. Retries redraw sizes and
places until the sense holds and all objects can be seen.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import balanced_choice, example_key, random_words, uniform
from svibjax.core.pools import Pools
from svibjax.core.types import T
from svibjax.objects.catalogue import Catalogue
from svibjax.renderers.geometry.vectors import compose, floats
from svibjax.tasks.catalogue_scenes.bodies import Body, draw_variants
from svibjax.tasks.catalogue_scenes.boxes import about_z, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole, projected_boxes
from svibjax.tasks.catalogue_scenes.rng import Rng, retry
from svibjax.tasks.catalogue_scenes.scene import appearance_words, draw_appearance
from svibjax.tasks.stupd.labels.acceptance import LEAST_SCORE, score_clip, score_still
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.sampler import clips, everyday, stills
from svibjax.tasks.stupd.sampler.actors import Actors, dimensions_of, draw_stretches
from svibjax.tasks.stupd.sampler.framing import Framing, Lens
from svibjax.tasks.stupd.sampler.poses import GRAVITY
from svibjax.tasks.stupd.vocabulary import (
    CATALOGUE,
    FRAMES,
    NOBODY,
    OBJECT,
    SENSES,
    SLOTS,
    SPATIAL,
    SUBJECT,
    Partner,
    column,
)

RETRIES = 48
EVERYDAY_RETRIES = 4 * RETRIES  # a low, wide camera often lets one object hide the other
# Where the episode's block of random uint32 words is split: for the variants, the camera and the appearance.
_BLOCKS = np.cumsum([2, 7, appearance_words(SLOTS)])
_NUMBERS = 96  # how many random numbers one attempt may use


class Source(NamedTuple):
    """The root key of one split, and its binds: the combinations (subject, relation, object) that it draws from.

    They are arrays, so that all splits share a compiled sampler.
    """

    root: np.ndarray
    pools: Pools


class Draw(NamedTuple):
    """The choices that are made once, before any retry. `categories` and `variants` [2] are subject, then object."""

    key: Array
    relation: Array
    categories: Array
    variants: Array
    lens: Lens

    def sense(self, field: str) -> Array:
        """One numeric field of the relation's `Sense`."""
        return jnp.asarray(column(field))[self.relation]

    def arrangement(self, functions: Sequence[Callable[..., object]]) -> Array:
        """The index in `functions` of the one that places this relation's objects, or 0 if it is not among them."""
        numbers = {function.__name__: number for number, function in enumerate(functions)}
        return jnp.asarray([numbers.get(sense.arrangement, 0) for sense in SENSES.values()], jnp.int32)[self.relation]

    def actors(self, catalogue: Catalogue, stretches: Array) -> Actors:
        """The subject and the object, scaled by `stretches` [2, 3]."""
        subject, other = (Body.of(catalogue.shapes, self.variants[side]).stretched(stretches[side]) for side in (0, 1))
        is_grounded = jnp.asarray([category.role == "grounded" for category in catalogue.categories])
        row = map(self.sense, ("partner", "bearing", "swapped", "backwards", "opposed"))
        all_dimensions = [dimensions_of(catalogue, variant) for variant in self.variants]
        return Actors(subject, other, all_dimensions[0], all_dimensions[1], is_grounded[self.categories[1]], *row)


class Settled(NamedTuple):
    """The sizes and the camera of the best attempt, whether it is valid, and whether it was one of the last."""

    stretches: Array
    camera: Pinhole
    valid: Array
    fallback: Array


class Poses(NamedTuple):
    """An episode's roles [O], poses and 2D boxes [T, O, ...] and duration, before the world is turned at random.

    O counts the object slots, and T the frames.
    """

    roles: Array
    positions: Array
    rotations: Array
    boxes: Array
    seconds: Array


def _sides(roles: Array) -> Array:
    """For each slot: 1 if it holds a copy of the object, and otherwise 0. It indexes arrays over (subject, object)."""
    return (roles == OBJECT).astype(jnp.int32)


@dataclasses.dataclass(frozen=True)
class SceneSampler:
    """Samples a still or a clip that shows a given subject, relation and object.

    Attributes:
        stills: Whether the static senses are compiled in.
        clips: Whether the dynamic senses are compiled in.
        retries: How many attempts may follow the first. The last of them takes the safest placement.
        everyday: Whether to use the looser arrangements and the more varied cameras.
        catalogue: The objects.
    """

    stills: bool
    clips: bool
    retries: int = RETRIES
    everyday: bool = False
    catalogue: Catalogue = CATALOGUE

    @property
    def slots(self) -> int:
        return SLOTS if self.stills else 2

    def __call__(self, key: Array, bind: Array, times: Array) -> Clips:
        """Sample an episode of `bind`, which is (subject, relation, object), with poses at `times` [T] from 0 to 1."""
        categories = bind[::2]
        for_variants, for_camera, for_appearance = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        variants, rng = draw_variants(self.catalogue, for_variants, categories), Rng(uniform(for_camera))
        lens = Lens.draw(rng, bind[1], self.everyday)
        draw, world = Draw(key, bind[1], categories, variants, lens), about_z(rng.angle(0.0))

        samplers = [self._still] * self.stills + [self._clip] * self.clips
        (stretches, camera, valid, fallback), poses = lax.switch(
            draw.sense("dynamic").astype(jnp.int32), samplers, draw, times
        )

        actors, sides, present = draw.actors(self.catalogue, stretches), _sides(poses.roles), poses.roles != NOBODY
        pair = actors.pair
        look = draw_appearance(
            for_appearance, jnp.sqrt(((camera.position - poses.positions[:, 0].mean(axis=0)) ** 2).sum())
        )
        return Clips(
            look | {"colors": look["colors"][: self.slots]},
            valid=valid,
            fallback=fallback,
            relation=draw.relation,
            subject=categories[0],
            object=categories[1],
            dynamic=draw.sense("dynamic"),
            roles=poses.roles,
            categories=jnp.where(present, categories[sides], -1),
            variants=jnp.where(present, variants[sides], -1),
            sizes=2 * pair.half[sides] * present[:, None],
            masses=jnp.where(present[:2], clips.masses(actors, draw.relation == SPATIAL.index("into_crash")), 0),
            part_centers=pair.boxes.center * present[:2, None, None],
            part_sizes=2 * pair.boxes.half * present[:2, None, None],
            part_rotations=pair.boxes.axes,
            cavity=actors.other.cavity * floats([[1], [2]]),
            positions=jnp.where(present[:, None], turned(world, poses.positions), 0),
            rotations=jnp.where(present[:, None, None], compose(world, poses.rotations), floats(np.eye(3))),
            projected_boxes=jnp.where(present[:, None], poses.boxes, 0),
            camera_position=jnp.broadcast_to(turned(world, camera.position), (len(times), 3)),
            camera_rotation=jnp.broadcast_to(turned(world, camera.rotation), (len(times), 3, 3)),
            focal=camera.focal,
            seconds=poses.seconds,
        )

    def _settle(
        self, draw: Draw, arrange: Callable[[Rng, Actors, Framing], tuple[T, Pinhole, Array]]
    ) -> tuple[Settled, T]:
        """Retry `arrange` with fresh sizes until it succeeds, and keep the best attempt.

        `arrange` returns a still's `Layout` or a clip's `Action`, and then the camera and the attempt's score.
        """

        def attempt(rng: Rng) -> tuple[tuple[Array, Pinhole, Array, T], Array]:
            stretches = draw_stretches(
                rng, draw.sense("partner"), *(dimensions_of(self.catalogue, variant) for variant in draw.variants)
            )
            actors = draw.actors(self.catalogue, stretches)
            arranged, camera, score = arrange(rng, actors, draw.lens.framing(rng, actors, self.everyday))
            return (stretches, camera, rng.is_late, arranged), score

        (stretches, camera, was_late, arranged), score, ran_out = retry(draw.key, attempt, _NUMBERS, self.retries)
        return Settled(stretches, camera, score >= LEAST_SCORE, was_late | ran_out), arranged

    def _still(self, draw: Draw, times: Array) -> tuple[Settled, Poses]:
        number = draw.arrangement(stills.ARRANGEMENTS)
        which = {function.__name__: number == row for row, function in enumerate(stills.ARRANGEMENTS)}
        looser = everyday.ARRANGEMENTS if self.everyday else {}
        arrangements = [looser.get(function.__name__, function) for function in stills.ARRANGEMENTS]

        def arrange(rng: Rng, actors: Actors, framing: Framing) -> tuple[stills.Layout, Pinhole, Array]:
            branches = [functools.partial(each, rng.rest(), actors, framing) for each in arrangements]
            layout = lax.switch(number, branches)
            return layout, *score_still(actors, framing, layout, which, self.everyday)

        settled, layout = self._settle(draw, arrange)
        bodies = jax.tree.map(
            lambda field: field[_sides(layout.roles)], draw.actors(self.catalogue, settled.stretches).pair
        )
        fields = layout.positions, layout.rotations, projected_boxes(bodies, layout[0], layout[1], settled.camera)
        positions, rotations, boxes = (jnp.broadcast_to(field, (len(times), *field.shape)) for field in fields)
        return settled, Poses(layout.roles, positions, rotations, boxes, jnp.float32(0))

    def _clip(self, draw: Draw, times: Array) -> tuple[Settled, Poses]:
        def arrange(rng: Rng, actors: Actors, framing: Framing) -> tuple[clips.Action, Pinhole, Array]:
            branches = [lambda each=each: clips.as_arrays(each(rng.rest(), actors)) for each in clips.ARRANGEMENTS]
            action = lax.switch(draw.arrangement(clips.ARRANGEMENTS), branches)
            return action, *score_clip(actors, framing, action)

        settled, (motion, *_) = self._settle(draw, arrange)
        actors = draw.actors(self.catalogue, settled.stretches)
        poses = motion.poses(jnp.where(actors.backwards, 1 - times, times))
        positions, rotations, boxes = (
            jnp.pad(field, [(0, 0), (0, self.slots - 2)] + [(0, 0)] * (field.ndim - 2))
            for field in (*poses, projected_boxes(actors.pair, poses[0], poses[1], settled.camera))
        )
        roles = jnp.pad(jnp.stack([SUBJECT, OBJECT * (actors.partner != Partner.NONE)]), (0, self.slots - 2))
        # Where nothing falls to set the pace, a clip lasts as long as a fall through ten of the subject's radii.
        gravity = jnp.where(motion.gravity > 0, motion.gravity, 20 * actors.subject.radius)
        return settled, Poses(roles.astype(jnp.int32), positions, rotations, boxes, jnp.sqrt(gravity / GRAVITY))


@dataclasses.dataclass(frozen=True)
class SpatialSampler:
    """Samples one example of a spatial task: a relation, then one of its binds, and then the scene.

    The relations take turns, so that the labels are balanced.
    """

    scene_sampler: SceneSampler
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Clips:
        key = example_key(jnp.asarray(source.root), index)
        group = balanced_choice(source.root, index, len(source.pools.sizes))
        bind, is_drawn = source.pools.draw(group, random_words(key, 1)[0])
        times = jnp.linspace(0, 1, FRAMES if self.scene_sampler.clips else 1, dtype=jnp.float32)
        episode = self.scene_sampler(jax.random.fold_in(key, 2**16), bind, times)
        return episode.replace(index=index, valid=episode.valid & is_drawn & (index[0] >> 31 == 0))
