"""Sample the geometry of one spatial still or clip, which the code calls an episode.

The relation, categories, variants, camera angles, framing and appearance are drawn once. Retries redraw sizes and
places until the sense holds and all objects can be seen. On the harder levels, further pairs of the same nouns are
sampled in the same way, and all are set in one scene. The place is furnished last.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import balanced_choice, below, example_key, random_words, uniform
from svibjax.core.pools import Pools
from svibjax.core.records import where_rows
from svibjax.core.types import T
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.renderers.geometry.vectors import compose, floats
from svibjax.tasks.catalogue_scenes.bodies import Body, draw_variants
from svibjax.tasks.catalogue_scenes.boxes import about_z, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole, projected_boxes
from svibjax.tasks.catalogue_scenes.references import draw_color_names
from svibjax.tasks.catalogue_scenes.rng import Rng, retry
from svibjax.tasks.catalogue_scenes.scene import appearance_words, draw_appearance
from svibjax.tasks.stupd.labels.acceptance import LEAST_SCORE, score_clip, score_still
from svibjax.tasks.stupd.labels.margins import margins
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.sampler import clips, everyday, stills
from svibjax.tasks.stupd.sampler.actors import Actors, body_of, dimensions_of, draw_stretches
from svibjax.tasks.stupd.sampler.casting import flying_variants, most_copies, track_variants
from svibjax.tasks.stupd.sampler.framing import Framing, Lens
from svibjax.tasks.stupd.sampler.look_alikes import LANDMARKS, PAIRS, Pairs, gather
from svibjax.tasks.stupd.sampler.poses import GRAVITY
from svibjax.tasks.stupd.sampler.setting import choose_landmark, choose_place, furnished
from svibjax.tasks.stupd.vocabulary import (
    CATALOGUE,
    CHOICE_SET_OF,
    FRAMES,
    LANDMARK,
    LOOK_ALIKE,
    NOBODY,
    OBJECT,
    SENSES,
    SLOTS,
    SPATIAL,
    SUBJECT,
    Partner,
    column,
)

RETRIES = 96
EVERYDAY_RETRIES = 2 * RETRIES  # a low, wide camera often lets one object hide the other
# Where the episode's block of random uint32 words is split: for the variants, the camera, the appearance, the place and
# the look-alikes.
_BLOCKS = np.cumsum([3, 8, appearance_words(SLOTS), 2, 3 + PAIRS])
_HARD = 2
_LEAST_LANDMARK = 0.8  # among three pairs, the least ratio of a landmark's bulk to the smaller actor's
_NUMBERS = 96  # how many random numbers one attempt may use
_GATHERED_ROLES = np.array([SUBJECT, OBJECT, *[LOOK_ALIKE] * (2 * PAIRS - 2), *[LANDMARK] * PAIRS, NOBODY], np.int32)
# Whether each of those slots has the noun of the subject (0), of the object (1) or of the landmarks (2).
_GATHERED_NOUNS = np.array([0, 1] * PAIRS + [2] * (PAIRS + 1), np.int32)
_KEEPS_BEARING = (column("partner") == Partner.PEER) & [sense.arrangement == "stand" for sense in SENSES.values()]


def rivals_among(relations: Sequence[str]) -> np.ndarray:
    """[30, 2]: for each sense, the other `relations` of its choice set. One that has none is its own rival."""
    others = [
        [each for each in CHOICE_SET_OF[name] if each != name and each in relations] or [name] for name in SPATIAL
    ]
    return np.array([np.resize([*map(SPATIAL.index, names)], 2) for names in others], np.int32)


class Source(NamedTuple):
    """The root key of one split, and its binds: the combinations (subject, relation, object) that it draws from.

    `level` is the difficulty from 0 to 2, and `rivals` the result of `rivals_among`. All are arrays, so that all splits
    and levels share a compiled sampler.
    """

    root: np.ndarray
    pools: Pools
    level: np.ndarray
    rivals: np.ndarray


class Draw(NamedTuple):
    """The choices that are made once, before any retry. `categories` and `variants` [2] are subject, then object."""

    key: Array
    relation: Array
    categories: Array
    variants: Array
    lens: Lens
    level: Array

    def sense(self, field: str) -> Array:
        """One numeric field of the relation's `Sense`."""
        return jnp.asarray(column(field))[self.relation]

    def arrangement(self, functions: Sequence[Callable[..., object]]) -> Array:
        """The index in `functions` of the one that places this relation's objects, or 0 if it is not among them."""
        numbers = {function.__name__: number for number, function in enumerate(functions)}
        return jnp.asarray([numbers.get(sense.arrangement, 0) for sense in SENSES.values()], jnp.int32)[self.relation]

    def actors(self, catalogue: Catalogue, stretches: Array) -> Actors:
        """The subject and the object, scaled by `stretches` [2, 3]."""
        subject, other = (body_of(catalogue, self.variants[side], stretches[side]) for side in (0, 1))
        is_grounded = jnp.asarray([category.role == "grounded" for category in catalogue.categories])
        row = map(self.sense, ("partner", "bearing", "swapped", "backwards", "opposed"))
        own, theirs = (dimensions_of(catalogue, variant) for variant in self.variants)
        return Actors(subject, other, own, theirs, is_grounded[self.categories[1]], self.level / np.float32(2), *row)


class Settled(NamedTuple):
    """The sizes and the camera of the best attempt, whether it is valid, and whether it was one of the last."""

    stretches: Array
    camera: Pinhole
    valid: Array
    fallback: Array


class Poses(NamedTuple):
    """An episode's roles [O], poses [T, O, ...] and duration, before the world is turned at random.

    O counts the object slots, and T the frames.
    """

    roles: Array
    positions: Array
    rotations: Array
    seconds: Array


class Staged(NamedTuple):
    """A whole scene before it is furnished, and turned at random.

    Attributes:
        settled: The sizes of the subject and the object, and the scene's camera.
        poses: The poses of all objects.
        nouns: [O]: whether each slot has the noun of the subject (0), of the object (1) or of the landmarks (2).
        stretches: [O, 3]: the factors on each slot's real size.
    """

    settled: Settled
    poses: Poses
    nouns: Array
    stretches: Array


def _sides(roles: Array) -> Array:
    """For each slot: 1 if it holds a copy of the object, and otherwise 0. It indexes arrays over (subject, object)."""
    return (roles == OBJECT).astype(jnp.int32)


def _alone(settled: Settled, poses: Poses) -> Staged:
    """The scene that has one episode and no look-alikes."""
    return Staged(settled, poses, _sides(poses.roles), settled.stretches[_sides(poses.roles)])


@dataclasses.dataclass(frozen=True)
class SceneSampler:
    """Samples a still or a clip that shows a given subject, relation and object.

    Attributes:
        stills: Whether the static senses are compiled in.
        clips: Whether the dynamic senses are compiled in.
        retries: How many attempts may follow the first. The last of them takes the safest placement.
        everyday: Whether to use the looser arrangements and the more varied cameras.
        catalogue: The objects.
        look_alikes: Whether the harder levels add further pairs of the same nouns.
    """

    stills: bool
    clips: bool
    retries: int = RETRIES
    everyday: bool = False
    catalogue: Catalogue = CATALOGUE
    look_alikes: bool = False

    def __call__(self, key: Array, bind: Array, times: Array, level: Array, rivals: Array | None = None) -> Clips:
        """Sample an episode of `bind`, which is (subject, relation, object), with poses at `times` [T] from 0 to 1.

        `level` is the difficulty from 0 to 2. `rivals` [2] are the senses that look-alikes may show.
        """
        catalogue, words = self.catalogue, jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        for_variants, for_camera, for_appearance, for_place, for_look_alikes = words
        place, rng = choose_place(catalogue, for_place[0], bind, self.everyday), Rng(uniform(for_camera))
        categories = jnp.append(bind[::2], choose_landmark(catalogue, for_place[1], bind[::2], place))
        variants = draw_variants(catalogue, for_variants, categories)
        is_flying = jnp.asarray(column("is_airborne"))[bind[1]] & (
            np.arange(3) < 2 - jnp.asarray(column("dynamic"))[bind[1]]
        )
        variants = jnp.where(is_flying, jnp.asarray(flying_variants(catalogue))[variants], variants)
        track = jnp.asarray(track_variants(catalogue))[bind[0]]
        needs_it = (jnp.asarray(column("partner"))[bind[1]] == Partner.TRACK) & (track >= 0)
        variants = variants.at[1].set(jnp.where(needs_it, track, variants[1]))
        draw = Draw(key, bind[1], categories[:2], variants[:2], Lens.draw(rng, bind[1], self.everyday), level)

        if rivals is None or not self.look_alikes:
            staged = _alone(*self._episode(draw, times))
        else:
            staged = self._with_look_alikes(draw, times, rivals, variants[2], for_look_alikes[: 2 + PAIRS])
        (stretches, camera, valid, fallback), poses, nouns = staged[:3]

        present, world = poses.roles != NOBODY, about_z(rng.angle(0.0))
        actors, bodies = draw.actors(catalogue, stretches), self._bodies(variants[nouns], staged.stretches)
        # Colours tell the landmarks apart, or else the subject and its look-alikes.
        has_landmarks, has_look_alikes = ((poses.roles == role).any() for role in (LANDMARK, LOOK_ALIKE))
        is_named = present & has_look_alikes & (nouns == 2 * has_landmarks)
        color_names = draw_color_names(
            catalogue, jnp.full(SLOTS, for_look_alikes[-1]), jnp.where(is_named, categories[nouns], -1)
        )
        boxes = projected_boxes(bodies, poses.positions, poses.rotations, camera)
        scene = Clips(
            colors=draw_appearance(for_appearance, jnp.float32(1))["colors"],
            color_names=color_names,
            named_color=jnp.where(has_landmarks, color_names[LANDMARKS[0]], color_names[0]),
            landmark=jnp.where(has_landmarks, categories[2], -1),
            valid=valid,
            fallback=fallback,
            relation=draw.relation,
            subject=categories[0],
            object=categories[1],
            dynamic=draw.sense("dynamic"),
            roles=poses.roles,
            categories=jnp.where(present, categories[nouns], -1),
            variants=jnp.where(present, variants[nouns], -1),
            sizes=2 * bodies.half * present[:, None],
            masses=jnp.where(present[:2], clips.masses(actors, draw.relation == SPATIAL.index("into_crash")), 0),
            part_centers=actors.pair.boxes.center * present[:2, None, None],
            part_sizes=2 * actors.pair.boxes.half * present[:2, None, None],
            part_rotations=actors.pair.boxes.axes,
            cavity=actors.other.cavity * floats([[1], [2]]),
            positions=jnp.where(present[:, None], turned(world, poses.positions), 0),
            rotations=jnp.where(present[:, None, None], compose(world, poses.rotations), floats(np.eye(3))),
            projected_boxes=jnp.where(present[:, None], boxes, 0),
            camera_position=jnp.broadcast_to(turned(world, camera.position), (len(times), 3)),
            camera_rotation=jnp.broadcast_to(turned(world, camera.rotation), (len(times), 3, 3)),
            focal=camera.focal,
            seconds=poses.seconds,
        )
        return scene.replace(**furnished(catalogue, key, scene, place, level, rng.angle(0.0)))

    def _bodies(self, variants: Array, stretches: Array) -> Body:
        return jax.vmap(functools.partial(body_of, self.catalogue))(variants, stretches)

    def _episode(self, draw: Draw, times: Array) -> tuple[Settled, Poses]:
        """Sample one subject and object, or one group, alone."""
        samplers = [self._still] * self.stills + [self._clip] * self.clips
        return lax.switch(draw.sense("dynamic").astype(jnp.int32), samplers, draw, times)

    def _with_look_alikes(self, draw: Draw, times: Array, rivals: Array, landmark: Array, words: Array) -> Staged:
        """Sample as many pairs as the level has, and set them in one scene. `landmark` is the landmarks' variant.

        The second pair shows a rival sense. The third shows the remaining one, or else either of the first two. So
        whichever senses a picture shows, each is equally likely to be the answer.
        """
        count = jnp.minimum(draw.sense("most_pairs"), draw.level + 1)
        count = jnp.minimum(count, jnp.asarray(most_copies(self.catalogue))[draw.categories].min())
        bulks = dimensions_of(self.catalogue, jnp.append(draw.variants, landmark)).bulk
        is_small = bulks[2] < _LEAST_LANDMARK * jnp.where(draw.categories < 0, bulks[0], bulks[:2]).min()
        count = jnp.minimum(count, PAIRS - is_small)  # the scene of three pairs would leave such a landmark a speck
        second, coin = below(words[:2], 2)
        third = jnp.where((rivals[0] == rivals[1]) & (coin == 0), draw.relation, rivals[1 - second])
        senses = jnp.stack([draw.relation, rivals[second], third])
        # The rival of a crash is a crash played backwards, in which the object runs into the subject.
        is_reversed = (draw.relation == SPATIAL.index("into_crash")) & jnp.stack([False, True, coin == 1])

        @jax.jit  # so that `blank` and the loop share one trace
        def sample_pair(number: Array) -> tuple[Settled, Poses]:
            own = draw._replace(key=jax.random.fold_in(draw.key, 2**17 + number), relation=senses[number])
            return self._episode(own, jnp.where(is_reversed[number], 1 - times, times))

        def add_pair(number: Array, known: tuple[Settled, Poses]) -> tuple[Settled, Poses]:
            """Fill this row, and those after it, so that an absent pair repeats the last one."""
            return where_rows(
                number <= np.arange(PAIRS), jax.tree.map(lambda field: field[None], sample_pair(number)), known
            )

        blank = jax.tree.map(
            lambda field: jnp.zeros((PAIRS, *field.shape), field.dtype), jax.eval_shape(sample_pair, jnp.int32(0))
        )
        settled, poses = lax.fori_loop(jnp.int32(0), count, add_pair, blank)
        alone = _alone(*jax.tree.map(lambda field: field[0], (settled, poses)))

        def together() -> Staged:
            is_there, has_object = np.arange(PAIRS) < count, poses.roles[0, 1] == OBJECT
            has_colors = jnp.asarray(facts(self.catalogue).colors.sum(axis=1) >= 2)[draw.categories[0]]
            in_pairs = (is_there[:, None] & jnp.stack([True, has_object])).ravel()
            present = jnp.concatenate([in_pairs, is_there & ((draw.level == _HARD) | ~has_colors)])
            stretches = jnp.pad(settled.stretches.reshape(-1, 3), ((0, SLOTS - 2 * PAIRS), (0, 0)), constant_values=1)
            pairs = Pairs(
                self._bodies(jnp.append(draw.variants, landmark)[_GATHERED_NOUNS[:-1]], stretches[:-1]),
                present,
                positions=lax.collapse(poses.positions[:, :, :2].swapaxes(0, 1), 1, 3),
                rotations=lax.collapse(poses.rotations[:, :, :2].swapaxes(0, 1), 1, 3),
                eyes=settled.camera.position,
                bearings=jnp.asarray(np.where(_KEEPS_BEARING, column("bearing"), np.float32(np.nan)))[senses],
                are_peers=draw.sense("partner") == Partner.PEER,
                is_airborne=draw.sense("is_airborne"),
            )
            draws = jnp.where(is_there, uniform(words[2:]), 2.0)
            ranks = (draws[:, None] > draws).sum(axis=1, dtype=jnp.float32)
            best, score = gather(jax.random.fold_in(draw.key, 2**18), ranks, pairs, draw.lens)
            positions, rotations = (jnp.concatenate([field, field[:, -1:]], axis=1) for field in best[:2])
            valid, fallback = (
                settled.valid.all() & (score >= LEAST_SCORE),
                settled.fallback.any() | best.is_late | (score < 1),
            )
            return Staged(
                Settled(settled.stretches[0], best.camera, valid, fallback),
                Poses(jnp.append(present, False) * _GATHERED_ROLES, positions, rotations, poses.seconds[0]),
                jnp.asarray(_GATHERED_NOUNS),
                stretches,
            )

        # Pairs that cannot be set in one scene leave the first pair alone, as a fallback.
        staged = lax.cond(count > 1, together, lambda: alone)
        return where_rows(
            staged.settled.valid, staged, alone._replace(settled=alone.settled._replace(fallback=jnp.bool(True)))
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
        positions, rotations = (jnp.broadcast_to(field, (len(times), *field.shape)) for field in layout[:2])
        return settled, Poses(layout.roles, positions, rotations, jnp.float32(0))

    def _clip(self, draw: Draw, times: Array) -> tuple[Settled, Poses]:
        def arrange(rng: Rng, actors: Actors, framing: Framing) -> tuple[clips.Action, Pinhole, Array]:
            branches = [lambda each=each: clips.as_arrays(each(rng.rest(), actors)) for each in clips.ARRANGEMENTS]
            action = lax.switch(draw.arrangement(clips.ARRANGEMENTS), branches)
            return action, *score_clip(actors, framing, action)

        settled, (motion, *_) = self._settle(draw, arrange)
        actors = draw.actors(self.catalogue, settled.stretches)
        poses = motion.poses(jnp.where(actors.backwards, 1 - times, times))
        positions, rotations = (
            jnp.pad(field, [(0, 0), (0, SLOTS - 2)] + [(0, 0)] * (field.ndim - 2)) for field in poses
        )
        roles = jnp.pad(jnp.stack([SUBJECT, OBJECT * (actors.partner != Partner.NONE)]), (0, SLOTS - 2))
        # Where nothing falls to set the pace, a clip lasts as long as a fall through ten of the subject's radii.
        gravity = jnp.where(motion.gravity > 0, motion.gravity, 20 * actors.subject.radius)
        return settled, Poses(roles.astype(jnp.int32), positions, rotations, jnp.sqrt(gravity / GRAVITY))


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
        rivals = jnp.asarray(source.rivals)[bind[1]]
        episode = self.scene_sampler(jax.random.fold_in(key, 2**16), bind, times, jnp.asarray(source.level), rivals)
        return episode.replace(**margins(episode), index=index, valid=episode.valid & is_drawn & (index[0] >> 31 == 0))
