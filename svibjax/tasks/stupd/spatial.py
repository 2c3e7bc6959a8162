"""From a key and a bind to the geometry of one spatial episode.

The relation, categories, variants, camera angles and look are drawn once. Retries redraw sizes and places only.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import balanced_choice, below, example_key, random_words
from svibjax.core.pools import Pools
from svibjax.renderers.vectors import compose, floats
from svibjax.tasks.scenery.bodies import Body
from svibjax.tasks.scenery.boxes import about_z, turned
from svibjax.tasks.scenery.dice import Dice, retry, uniform
from svibjax.tasks.scenery.sight import Eye, looking, projected_boxes
from svibjax.tasks.scenery.staging import draw_look, look_words
from svibjax.tasks.stupd import clips, stills
from svibjax.tasks.stupd.casting import CATALOGUE, Cast, build_of, draw_stretches
from svibjax.tasks.stupd.episodes import Clips
from svibjax.tasks.stupd.judging import LEAST_SCORE, Lens, judge_clip, judge_still
from svibjax.tasks.stupd.motion import GRAVITY
from svibjax.tasks.stupd.senses import FRAMES, NOBODY, OBJECT, SENSES, SLOTS, SUBJECT, Partner, column

RETRIES = 48
_BLOCKS = np.cumsum([2, 4, look_words(SLOTS)])  # variants, camera, look
_NUMBERS = 96
_JUDGE_NUMBERS = 3


class Source(NamedTuple):
    """What a split draws from. They are arrays, so splits share a program."""

    root: np.ndarray
    pools: Pools


class Staged(NamedTuple):
    """An episode as the arrangements leave it, before the world is turned."""

    stretches: Array
    roles: Array
    positions: Array
    rotations: Array
    boxes: Array
    eye: Eye
    seconds: Array
    score: Array
    fallback: Array


def _cast(relation: Array, categories: Array, variants: Array, stretches: Array) -> Cast:
    bodies = [Body.of(CATALOGUE.shapes, variants[side]).stretched(stretches[side]) for side in (0, 1)]
    is_grounded = jnp.asarray([category.role == "grounded" for category in CATALOGUE.categories])
    row = [jnp.asarray(column(name))[relation] for name in ("partner", "bearing", "swapped", "backwards")]
    return Cast(bodies[0], bodies[1], build_of(variants[0]), build_of(variants[1]), is_grounded[categories[1]], *row)


def _arrangement(functions: tuple[Any, ...], relation: Array) -> Array:
    names = [function.__name__ for function in functions]
    numbers = [names.index(sense.arrangement) if sense.arrangement in names else 0 for sense in SENSES.values()]
    return jnp.asarray(numbers, jnp.int32)[relation]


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
        relation, categories = bind[1], bind[::2]
        for_variants, for_camera, for_look = jnp.split(random_words(key, _BLOCKS[-1]), _BLOCKS[:-1])
        ranges = jnp.asarray([(item.variants.start, len(item.variants)) for item in CATALOGUE.categories], jnp.int32)
        first, count = ranges[jnp.maximum(categories, 0)].T
        variants, dice = first + below(for_variants, count), Dice(uniform(for_camera))
        view = looking(dice.angle(0.0, 20.0, 30.0), dice.angle(0.0, -5.0, 5.0))
        lens, world = Lens(view, 0.5 / jnp.tan(dice.angle(0.0, 40.0, 60.0) / 2)), about_z(dice.angle(0.0))

        dynamic = jnp.asarray(column("dynamic"))[relation]
        stagers = [self._still] * self.stills + [self._clip] * self.clips
        staged: Staged = lax.switch(
            dynamic.astype(jnp.int32), stagers, key, relation, categories, variants, lens, times
        )

        cast, sides, present = (
            _cast(relation, categories, variants, staged.stretches),
            _sides(staged.roles),
            staged.roles != NOBODY,
        )
        pair, eye = cast.pair, staged.eye
        pair = jax.tree.map(
            lambda field: jnp.where(np.expand_dims([True, False], tuple(range(1, field.ndim))) | present[1], field, 0),
            pair,
        )
        look = draw_look(for_look, jnp.sqrt(((eye.position - staged.positions[:, 0].mean(axis=0)) ** 2).sum()))
        return Clips(
            look | {"colors": look["colors"][: self.slots]},
            valid=staged.score >= LEAST_SCORE,
            fallback=staged.fallback,
            relation=relation,
            subject=categories[0],
            object=categories[1],
            dynamic=dynamic,
            roles=staged.roles,
            categories=jnp.where(present, categories[sides], -1),
            variants=jnp.where(present, variants[sides], -1),
            sizes=2 * pair.half[sides] * present[:, None],
            masses=jnp.where(present[:2], clips.masses(cast), 0),
            part_centers=pair.boxes.center,
            part_sizes=2 * pair.boxes.half,
            part_rotations=pair.boxes.axes,
            cavity=pair.cavity[1] * floats([[1], [2]]),
            positions=jnp.where(present[:, None], turned(world, staged.positions), 0),
            rotations=jnp.where(present[:, None, None], compose(world, staged.rotations), np.eye(3, dtype=np.float32)),
            projected_boxes=jnp.where(present[:, None], staged.boxes, 0),
            camera_position=jnp.broadcast_to(turned(world, eye.position), (len(times), 3)),
            camera_rotation=jnp.broadcast_to(turned(world, eye.rotation), (len(times), 3, 3)),
            focal=eye.focal,
            seconds=staged.seconds,
        )

    def _settle(
        self, key: Array, actors: tuple[Array, Array, Array], arrange: Any
    ) -> tuple[Cast, Array, Any, Eye, Array, Array]:
        """Retry `arrange(dice, judge's dice, cast)`, which gives (arrangement, eye, score)."""
        relation, _, variants = actors

        def attempt(dice: Dice) -> tuple[Any, Array]:
            for_judge = Dice(dice.any(shape=(_JUDGE_NUMBERS,)), dice.freedom)
            partner = jnp.asarray(column("partner"))[relation]
            stretches = draw_stretches(dice, partner, build_of(variants[0]), build_of(variants[1]))
            arranged, eye, score = arrange(dice, for_judge, _cast(*actors, stretches))
            return (stretches, arranged, eye), score

        (stretches, arranged, eye), score, fallback = retry(key, attempt, _NUMBERS, self.retries)
        return _cast(*actors, stretches), stretches, arranged, eye, score, fallback

    def _still(
        self, key: Array, relation: Array, categories: Array, variants: Array, lens: Lens, times: Array
    ) -> Staged:
        number = _arrangement(stills.ARRANGEMENTS, relation)
        which = {function.__name__: number == row for row, function in enumerate(stills.ARRANGEMENTS)}

        def arrange(dice: Dice, for_judge: Dice, cast: Cast) -> tuple[stills.Layout, Eye, Array]:
            layout = lax.switch(
                number, [functools.partial(each, dice.rest(), cast, lens.view) for each in stills.ARRANGEMENTS]
            )
            return layout, *judge_still(for_judge, cast, lens, layout, which)

        cast, stretches, layout, eye, score, fallback = self._settle(key, (relation, categories, variants), arrange)
        bodies = jax.tree.map(lambda field: field[_sides(layout.roles)], cast.pair)
        boxes = projected_boxes(bodies, layout.positions, layout.rotations, eye)
        held = [
            jnp.broadcast_to(field, (len(times), *field.shape)) for field in (layout.positions, layout.rotations, boxes)
        ]
        return Staged(stretches, layout.roles, held[0], held[1], held[2], eye, jnp.float32(0), score, fallback)

    def _clip(
        self, key: Array, relation: Array, categories: Array, variants: Array, lens: Lens, times: Array
    ) -> Staged:
        number = _arrangement(clips.ARRANGEMENTS, relation)

        def arrange(dice: Dice, for_judge: Dice, cast: Cast) -> tuple[clips.Action, Eye, Array]:
            action = lax.switch(
                number, [lambda each=each: clips.as_arrays(each(dice.rest(), cast)) for each in clips.ARRANGEMENTS]
            )
            return action, *judge_clip(for_judge, cast, lens, action)

        cast, stretches, action, eye, score, fallback = self._settle(key, (relation, categories, variants), arrange)
        positions, rotations = action.motion.poses(jnp.where(cast.backwards, 1 - times, times))
        fields = [positions, rotations, projected_boxes(cast.pair, positions, rotations, eye)]
        fields = [jnp.pad(field, [(0, 0), (0, self.slots - 2)] + [(0, 0)] * (field.ndim - 2)) for field in fields]
        roles = (
            jnp.zeros(self.slots, jnp.int32).at[:2].set(jnp.stack([SUBJECT, OBJECT * (cast.partner != Partner.NONE)]))
        )
        # Without a fall to set the pace, a clip lasts as long as one over ten radii.
        gravity = jnp.where(action.motion.gravity > 0, action.motion.gravity, 20 * cast.subject.radius)
        return Staged(
            stretches, roles, fields[0], fields[1], fields[2], eye, jnp.sqrt(gravity / GRAVITY), score, fallback
        )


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
