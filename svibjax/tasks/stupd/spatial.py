"""From a key and a bind to the geometry of one spatial episode.

The relation, categories, variants, camera angles and look are drawn once. Retries redraw sizes and places only.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import balanced_choice, example_key, random_words
from svibjax.core.pools import Pools
from svibjax.renderers.vectors import compose, floats
from svibjax.tasks.scenery.bodies import Body, draw_variants
from svibjax.tasks.scenery.boxes import about_z, turned
from svibjax.tasks.scenery.dice import Dice, retry, uniform
from svibjax.tasks.scenery.sight import Eye, projected_boxes
from svibjax.tasks.scenery.staging import draw_look, look_words
from svibjax.tasks.stupd import clips, stills
from svibjax.tasks.stupd.casting import CATALOGUE, Cast, build_of, draw_stretches
from svibjax.tasks.stupd.episodes import Clips
from svibjax.tasks.stupd.judging import LEAST_SCORE, Framing, Lens, judge_clip, judge_still
from svibjax.tasks.stupd.motion import GRAVITY
from svibjax.tasks.stupd.senses import FRAMES, NOBODY, OBJECT, SENSES, SLOTS, SUBJECT, Partner, column

RETRIES = 48
_BLOCKS = np.cumsum([2, 4, look_words(SLOTS)])  # variants, camera, look
_NUMBERS = 96


class Source(NamedTuple):
    """What a split draws from. They are arrays, so splits share a program."""

    root: np.ndarray
    pools: Pools


class Call(NamedTuple):
    """What is drawn before any retry."""

    key: Array
    relation: Array
    categories: Array
    variants: Array
    lens: Lens

    def sense(self, field: str) -> Array:
        return jnp.asarray(column(field))[self.relation]

    def arrangement(self, functions: tuple[Any, ...]) -> Array:
        """The place of the relation's own among `functions`."""
        numbers = {function.__name__: number for number, function in enumerate(functions)}
        return jnp.asarray([numbers.get(sense.arrangement, 0) for sense in SENSES.values()], jnp.int32)[self.relation]

    def cast(self, stretches: Array) -> Cast:
        subject, other = (Body.of(CATALOGUE.shapes, self.variants[side]).stretched(stretches[side]) for side in (0, 1))
        is_grounded = jnp.asarray([category.role == "grounded" for category in CATALOGUE.categories])
        row = map(self.sense, ("partner", "bearing", "swapped", "backwards"))
        builds = build_of(self.variants[0]), build_of(self.variants[1])
        return Cast(subject, other, builds[0], builds[1], is_grounded[self.categories[1]], *row)


class Settled(NamedTuple):
    """The attempt that the retries ended with."""

    stretches: Array
    eye: Eye
    valid: Array
    fallback: Array


class Poses(NamedTuple):
    """An episode as its arrangement leaves it, before the world is turned."""

    roles: Array
    positions: Array
    rotations: Array
    boxes: Array
    seconds: Array


def _sides(roles: Array) -> Array:
    """For each slot: 0 for the subject's kind, and 1 for the object's."""
    return (roles == OBJECT).astype(jnp.int32)


@dataclasses.dataclass(frozen=True)
class Stager:
    """Stages stills, clips or both. After `retries` redraws, the safest placement is tried."""

    stills: bool
    clips: bool
    retries: int = RETRIES

    @property
    def slots(self) -> int:
        return SLOTS if self.stills else 2

    def __call__(self, key: Array, bind: Array, times: Array) -> Clips:
        """`bind` is (subject, relation, object), and `times` [T] run from 0 to 1."""
        categories = bind[::2]
        for_variants, for_camera, for_look = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        variants, dice = draw_variants(CATALOGUE, for_variants, categories), Dice(uniform(for_camera))
        call, world = Call(key, bind[1], categories, variants, Lens.draw(dice)), about_z(dice.angle(0.0))

        stagers = [self._still] * self.stills + [self._clip] * self.clips
        (stretches, eye, valid, fallback), poses = lax.switch(
            call.sense("dynamic").astype(jnp.int32), stagers, call, times
        )

        cast, sides, present = call.cast(stretches), _sides(poses.roles), poses.roles != NOBODY
        pair = cast.pair
        look = draw_look(for_look, jnp.sqrt(((eye.position - poses.positions[:, 0].mean(axis=0)) ** 2).sum()))
        return Clips(
            look | {"colors": look["colors"][: self.slots]},
            valid=valid,
            fallback=fallback,
            relation=call.relation,
            subject=categories[0],
            object=categories[1],
            dynamic=call.sense("dynamic"),
            roles=poses.roles,
            categories=jnp.where(present, categories[sides], -1),
            variants=jnp.where(present, variants[sides], -1),
            sizes=2 * pair.half[sides] * present[:, None],
            masses=jnp.where(present[:2], clips.masses(cast), 0),
            part_centers=pair.boxes.center * present[:2, None, None],
            part_sizes=2 * pair.boxes.half * present[:2, None, None],
            part_rotations=pair.boxes.axes,
            cavity=cast.other.cavity * floats([[1], [2]]),
            positions=jnp.where(present[:, None], turned(world, poses.positions), 0),
            rotations=jnp.where(present[:, None, None], compose(world, poses.rotations), floats(np.eye(3))),
            projected_boxes=jnp.where(present[:, None], poses.boxes, 0),
            camera_position=jnp.broadcast_to(turned(world, eye.position), (len(times), 3)),
            camera_rotation=jnp.broadcast_to(turned(world, eye.rotation), (len(times), 3, 3)),
            focal=eye.focal,
            seconds=poses.seconds,
        )

    def _settle(
        self, call: Call, arrange: Callable[[Dice, Cast, Framing], tuple[Any, Eye, Array]]
    ) -> tuple[Settled, Any]:
        """Retry `arrange`, which gives an arrangement, a camera and a score."""

        def attempt(dice: Dice) -> tuple[Any, Array]:
            framing = call.lens.framing(dice)
            stretches = draw_stretches(dice, call.sense("partner"), *map(build_of, call.variants))
            arranged, eye, score = arrange(dice, call.cast(stretches), framing)
            return (stretches, eye, dice.is_desperate, arranged), score

        (stretches, eye, was_late, arranged), score, ran_out = retry(call.key, attempt, _NUMBERS, self.retries)
        return Settled(stretches, eye, score >= LEAST_SCORE, was_late | ran_out), arranged

    def _still(self, call: Call, times: Array) -> tuple[Settled, Poses]:
        number = call.arrangement(stills.ARRANGEMENTS)
        which = {function.__name__: number == row for row, function in enumerate(stills.ARRANGEMENTS)}

        def arrange(dice: Dice, cast: Cast, framing: Framing) -> tuple[stills.Layout, Eye, Array]:
            branches = [functools.partial(each, dice.rest(), cast, framing.view) for each in stills.ARRANGEMENTS]
            layout = lax.switch(number, branches)
            return layout, *judge_still(cast, framing, layout, which)

        settled, layout = self._settle(call, arrange)
        bodies = jax.tree.map(lambda field: field[_sides(layout.roles)], call.cast(settled.stretches).pair)
        fields = layout.positions, layout.rotations, projected_boxes(bodies, layout[0], layout[1], settled.eye)
        positions, rotations, boxes = (jnp.broadcast_to(field, (len(times), *field.shape)) for field in fields)
        return settled, Poses(layout.roles, positions, rotations, boxes, jnp.float32(0))

    def _clip(self, call: Call, times: Array) -> tuple[Settled, Poses]:
        def arrange(dice: Dice, cast: Cast, framing: Framing) -> tuple[clips.Action, Eye, Array]:
            branches = [lambda each=each: clips.as_arrays(each(dice.rest(), cast)) for each in clips.ARRANGEMENTS]
            action = lax.switch(call.arrangement(clips.ARRANGEMENTS), branches)
            return action, *judge_clip(cast, framing, action)

        settled, (motion, *_) = self._settle(call, arrange)
        cast = call.cast(settled.stretches)
        poses = motion.poses(jnp.where(cast.backwards, 1 - times, times))
        positions, rotations, boxes = (
            jnp.pad(field, [(0, 0), (0, self.slots - 2)] + [(0, 0)] * (field.ndim - 2))
            for field in (*poses, projected_boxes(cast.pair, poses[0], poses[1], settled.eye))
        )
        roles = jnp.pad(jnp.stack([SUBJECT, OBJECT * (cast.partner != Partner.NONE)]), (0, self.slots - 2))
        # Without a fall to set the pace, a clip lasts as long as one over ten radii.
        gravity = jnp.where(motion.gravity > 0, motion.gravity, 20 * cast.subject.radius)
        return settled, Poses(roles.astype(jnp.int32), positions, rotations, boxes, jnp.sqrt(gravity / GRAVITY))


@dataclasses.dataclass(frozen=True)
class SpatialSampler:
    """Each group of the source's pools is one relation."""

    stager: Stager
    retries_often = True

    def __call__(self, source: Source, index: Array) -> Clips:
        key = example_key(jnp.asarray(source.root), index)
        group = balanced_choice(source.root, index, len(source.pools.sizes))
        bind, is_drawn = source.pools.draw(group, random_words(key, 1)[0])
        times = jnp.linspace(0, 1, FRAMES if self.stager.clips else 1, dtype=jnp.float32)
        episode = self.stager(jax.random.fold_in(key, 2**16), bind, times)
        return episode.replace(index=index, valid=episode.valid & is_drawn & (index[0] >> 31 == 0))
