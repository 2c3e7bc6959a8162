"""Place the landmarks by which a caption tells two like subjects apart.

A *mark* stands nearer to one subject than to the other. An *observer* has one of two like things on its left, and the
other on its right: the two subjects, or their two marks. Each landmark takes the best of many random spots. A margin
is narrow only for one place of the subjects, so each picture of a four gets its own spots.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.renderers.geometry.vectors import floats, positive
from svibjax.tasks.catalogue_scenes.boxes import QUARTER, UP, heading
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.vsr.labels.footprints import Footprint, separation
from svibjax.tasks.vsr.sampler.levels import Level

_SPOTS = 48
NUMBERS = 3 * (3 * _SPOTS + 1)  # how many random numbers `place_landmarks` uses
_OBSERVER = 2
# The least share of the picture's side that the bulk of a mark and of an observer takes. An observer's front must show.
LEAST_BULKS = floats([0.026, 0.026, 0.03])
_EDGE = 0.48  # how far from the picture's centre a landmark may reach
# How a mark should look if it misleads, and if not: its distance from the nearer object over that from the farther.
_SEEMING_RATIOS = 1.3, 0.83


class Standing(NamedTuple):
    """Upright boxes, along leading axes: their centres, half sides and yaws, and whether each is there."""

    positions: Array
    halves: Array
    yaws: Array
    present: Array

    @property
    def footprints(self) -> Footprint:
        return Footprint.of(self.positions, self.halves, self.yaws)

    def boxes(self, camera: Pinhole) -> Array:
        """[..., 2, 2]: the lowest and the highest image coordinates of each one's corners."""
        x, y = (jnp.concatenate([each, each]) for each in self.footprints.corners())
        ends = floats(np.repeat([-1, 1], 4)).reshape(8, *[1] * (x.ndim - 1))
        seen = camera.project(
            jnp.stack(jnp.broadcast_arrays(x, y, self.positions[..., 2] + ends * self.halves[..., 2]), -1)
        )
        return jnp.stack([seen.min(axis=0), seen.max(axis=0)], axis=-2)


class View(NamedTuple):
    """The couples' objects [6] in one picture, the 2D boxes [6, 2, 2] in which they hide things, and the camera."""

    actors: Standing
    boxes: Array
    camera: Pinhole


def covered(boxes: Array, others: Array) -> Array:
    """The share of each of the 2D `boxes` [..., 2, 2] that the corresponding one of the `others` overlaps."""
    shared = jnp.minimum(boxes[..., 1, :], others[..., 1, :]) - jnp.maximum(boxes[..., 0, :], others[..., 0, :])
    return positive(shared).prod(axis=-1) / ((boxes[..., 1, :] - boxes[..., 0, :]).prod(axis=-1) + 1e-9)


def _length(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(axis=-1) + 1e-12)


def _as_marks(spots: Array, ends: Standing, level: Level, camera: Pinhole, misleads: Array) -> tuple[Array, Array]:
    """Which `spots` [K, 3] are clearly nearer to the first of `ends` [2], and their merits.

    People judge a distance by the centres or by the gap, so both must agree. The merit favours a narrow margin, and if
    `misleads`, a spot that the picture shows nearer to the end that is really farther.
    """
    near, far = _length(ends.positions[:, None] - spots)
    gaps = jax.tree.map(lambda field: field[..., None], ends.footprints).distance_to(spots[:, 0], spots[:, 1])
    seems_near, seems_far = _length(camera.project(ends.positions)[:, None] - camera.project(spots))
    merits = -jnp.log(far / near) - abs(jnp.log(seems_near / seems_far / jnp.where(misleads, *_SEEMING_RATIOS)))
    return (far > level.ratio * near) & (gaps[1] > level.ratio * gaps[0]), merits


def _at_ratio(ratio: Array, along: Array) -> tuple[Array, Array]:
    """Points that are `ratio` times as far from the second of two ends as from the first, which lie on a circle.

    `along` is the length of the arc from the line between the ends. The results are the offsets from the middle of that
    line: across it, and towards the first end. All lengths are in units of the line's.
    """
    radius = ratio / (ratio**2 - 1)
    angle = along / radius
    return radius * jnp.sin(angle), radius * ((ratio + 1 / ratio) / 2 - jnp.cos(angle))


def _as_observers(spots: Array, yaws: Array, ends: Standing, level: Level) -> tuple[Array, Array]:
    """Which observers have the first of `ends` [2] clearly on their left and the second on their right, and merits."""
    offsets = (ends.positions[:, None] - spots) * (1 - UP)
    sines = (offsets * heading(yaws + QUARTER)).sum(axis=-1) * floats([[1], [-1]]) / _length(offsets)
    return (sines > level.sine).all(axis=0), -sines.mean(axis=0)


def place_landmarks(
    rng: Rng, landmarks: Standing, bulks: Array, view: View, subjects: Standing, level: Level
) -> tuple[Standing, Array]:
    """Place the two marks and the observer, as far as they are present, and give a score that is 1 if all could be.

    Args:
        rng: The attempt's random numbers.
        landmarks: [3]: their half sides, and whether each is present.
        bulks: [3]: their `Dimensions.bulk`.
        view: The couples, and the camera, which must see each landmark whole.
        subjects: [2]: the subjects of the two couples.
        level: The margins to keep.
    """
    actors, actor_boxes, camera = view
    count = len(actors.present)
    is_chain = landmarks.present[1]

    def place(state: tuple[Standing, Array], slot: Array, numbers: Array) -> tuple[tuple[Standing, Array], Array]:
        (placed, boxes), rng, is_observer = state, Rng(numbers), slot == _OBSERVER
        # The two things that this landmark tells apart. A mark is nearer to the first.
        ends = jax.tree.map(
            lambda own, marks: jnp.where(
                is_observer & is_chain, marks[count : count + 2], jnp.where(slot == 1, own[::-1], own)
            ),
            subjects,
            placed,
        )
        first, second = ends.positions * (1 - UP)
        across, half = second - first, landmarks.halves[slot]
        along, back, turn = rng.uniform(-1.0, 1.0, (3, _SPOTS))
        for_mark = _at_ratio(level.ratio * (1.02 + 0.1 * (1 + back) ** 3), 1.1 * along)
        along, back = jnp.where(is_observer, jnp.stack([0.5 / level.sine * along, 0.3 * back]), jnp.stack(for_mark))
        spots = (first + second) / 2 + along[:, None] * across[np.array([1, 0, 2])] * floats([-1, 1, 0])
        spots += half * UP - back[:, None] * across
        yaws = jnp.where(is_observer, jnp.arctan2(across[1], across[0]) + QUARTER + 0.5 * turn, 0.9 * turn - QUARTER)
        offered = Standing(spots, jnp.broadcast_to(half, spots.shape), yaws, jnp.ones(_SPOTS, bool))

        own, others = offered.boxes(camera)[:, None], jax.tree.map(lambda field: field[:, None], offered.footprints)
        hides = jnp.maximum(covered(own, boxes), covered(boxes, own)) > level.overlap
        crowds = separation(others, placed.footprints) < 0.4 * half.max()
        is_free = ~((hides | crowds) & placed.present).any(axis=1) & (jnp.abs(own) < _EDGE).all((1, 2, 3))
        suits, merits = jax.tree.map(
            functools.partial(jnp.where, is_observer),
            _as_observers(spots, yaws, ends, level),
            _as_marks(spots, ends, level, camera, rng.uniform() < level.misleading),
        )
        # The two marks leave room for the observer between them.
        suits &= (slot != 1) | (_length(spots - placed.positions[count]) > 0.7 * _length(across))
        depths = ((spots - camera.position) * camera.rotation[2]).sum(axis=1)
        sizes = bulks[slot] * camera.focal / (jnp.asarray(LEAST_BULKS)[slot] * jnp.maximum(depths, 1e-6))
        scores = (is_free & suits & (depths > 0)) * jnp.minimum(sizes, 1) ** 2
        best = (10 * (scores == 1) + 10 * scores + merits).argmax()
        state = jax.tree.map(lambda all_, new: all_.at[count + slot].set(new[best]), state, (offered, own[:, 0]))
        return state, scores[best]

    def step(state: tuple[Standing, Array], inputs: tuple[Array, Array]) -> tuple[tuple[Standing, Array], Array]:
        return lax.cond(landmarks.present[inputs[0]], place, lambda state, *_: (state, jnp.float32(1)), state, *inputs)

    placed = jax.tree.map(lambda *parts: jnp.concatenate(parts), actors, landmarks._replace(present=jnp.zeros(3, bool)))
    inputs = jnp.arange(3, dtype=jnp.int32), rng.uniform(shape=(3, NUMBERS // 3))
    (placed, _), scores = lax.scan(step, (placed, jnp.pad(actor_boxes, ((0, 3), (0, 0), (0, 0)))), inputs)
    return jax.tree.map(lambda field: field[count:], placed), scores.min()
