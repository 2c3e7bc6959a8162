"""Make one attempt at the two pictures of a four: arrange both couples, set them apart, frame them, add landmarks.

In picture p, couple c is in its scene proper if p equals c, and otherwise in its foil.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.tasks.catalogue_scenes.boxes import corners, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole, looking
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.vsr.labels.quantities import Reading
from svibjax.tasks.vsr.sampler import couples, framing, landmarks
from svibjax.tasks.vsr.sampler.acceptance import LEAST_SCORE, Poses, judge_couple, score_view
from svibjax.tasks.vsr.sampler.casting import Cast
from svibjax.tasks.vsr.sampler.couples import Couple, arrange, arrangement_of, of_template
from svibjax.tasks.vsr.sampler.framing import Cells, frame_cells, spread
from svibjax.tasks.vsr.sampler.landmarks import LEAST_BULKS, Standing, View, covered, place_landmarks
from svibjax.tasks.vsr.sampler.levels import Level
from svibjax.tasks.vsr.vocabulary.cues import Cue

NUMBERS = 2 * couples.NUMBERS + framing.BEARINGS + landmarks.NUMBERS + 10  # the most random numbers that `attempt` uses
# A picture is widened to make an object's move look short, but only while each object's bulk stays above this share of
# the picture's side.
_LEAST_BULK = 0.036
_LEAST_ASIDE = 0.12  # the share of the picture's side by which a subject is "further left" than the other


class Company(NamedTuple):
    """What all attempts at a four have in common. `landmark_halves` [3, 3] and `landmark_bulks` [3] are in metres."""

    cast: Cast
    level: Level
    couples: Couple
    landmark_halves: Array
    landmark_bulks: Array


class Pictures(NamedTuple):
    """One attempt's result. The first four fields are by couple and scene [2, 2], and `landmarks` by picture [2]."""

    stretches: Array
    poses: Poses
    labels: Array
    readings: Reading
    landmarks: Standing
    camera: Pinhole
    is_fallback: Array


def _by_picture(fields: PyTree) -> PyTree:
    """Turn the leading axes [2, 2] from couple and scene to couple and picture, or back."""
    return jax.tree.map(lambda field: jnp.stack([field[0], field[1, ::-1]]), fields)


def attempt(rng: Rng, is_fallback: Array, company: Company) -> tuple[Pictures, Array]:
    """Make both pictures, and score them. The score is 0 if a label or a cue is unclear, and 1 if all is well seen."""
    cast, level, both, landmark_halves, landmark_bulks = company
    template = jax.tree.map(lambda field: field[0], both.context.template)
    numbers, elevation = rng.uniform(shape=(2, couples.NUMBERS)), rng.angle(*template.elevation)
    cast, level = cast.without_landmarks(is_fallback), level.for_attempt(rng.temperature, elevation)
    view, arrangement = looking(elevation, 0.0), arrangement_of(cast.template)

    def arranged(numbers: Array, couple: Couple) -> tuple[Array, Poses, Array]:
        return arrange(Rng(numbers, rng.temperature), couple, arrangement, elevation)

    def named(field: Array) -> Array:
        """The subject's and the object's rows of a field by couple, scene and slot; by couple and picture."""
        return _by_picture(jnp.where(template.swapped, field[:, :, 1::-1], field[:, :, :2]))

    stretches, poses, places = jax.vmap(arranged)(numbers, both)
    stretches, centres = jnp.stack([stretches] * 2, axis=1), places.mean(axis=1)
    bodies, present = both.natural.stretched(stretches), jnp.stack([both.context.present] * 2, axis=1)
    outlines = corners(bodies.hull(poses.positions, poses.rotations))
    outlines = jnp.where(present[..., None, None], outlines, centres[:, None, None, None])
    cells = Cells.around(centres, outlines.reshape(2, -1, 3), view)
    # Leave a lane between the couples, which an observer can stand in.
    has_landmark = cast.landmarks >= 0
    lane = rng.uniform(1.0, 2.0) * both.bulk.min() + rng.uniform(0.0, 2.0) * has_landmark[2] * landmark_halves[2].max()
    shifts = spread(rng, cells, named(poses.positions), view, cast, level.packing, lane)
    poses = poses._replace(positions=poses.positions + shifts[:, None, None])

    # Widen the picture until the move is short beside it, and there is room for the landmarks.
    move = jnp.abs(turned(view, places[:, 1] - places[:, 0])[:, :2]).max()
    least = jnp.where(has_landmark, landmark_bulks * (LEAST_BULKS[0] / LEAST_BULKS), both.bulk.min()).min()
    bulk, largest = jnp.minimum(least, both.bulk.min()), (landmark_halves * has_landmark[:, None]).max()
    for_move = jnp.minimum(move / template.stride, rng.uniform(0.9, 1.0) * bulk / _LEAST_BULK)
    for_landmarks = jnp.minimum(rng.uniform(6.0, 16.0) * largest, 1.2 * bulk / _LEAST_BULK)
    camera = frame_cells(rng, cells.shifted(shifts), view, jnp.maximum(for_move, for_landmarks))

    labels, readings, holds = jax.vmap(functools.partial(judge_couple, camera=camera))(both.context, bodies, poses)
    actors = Standing(poses.positions, bodies.half, poses.yaws, present)
    subjects = jax.tree.map(lambda field: named(field)[:, :, 0], actors)
    # A strip of track or a rod hides nothing, however large its 2D box is.
    is_tall = of_template(cast.template, lambda each: (True, True, each.prop in ("stool", "scaffold")))
    boxes = actors.boxes(camera) * is_tall[:, None, None]
    shares = covered(boxes[:, :, :2, None], boxes[::-1, ::-1, None]).max(axis=-1)
    left, right = camera.project(subjects.positions)[..., 0]
    is_told = (cast.cue != Cue.PICTURE) | (right - left > _LEAST_ASIDE).all()

    def seen() -> Array:
        score = jax.vmap(jax.vmap(functools.partial(score_view, camera=camera)))
        return score(present, bodies, poses, 1 - shares).min()

    score = lax.cond(holds.all() & is_told & (shares.max() <= level.overlap), seen, lambda: jnp.float32(0))
    unplaced = Standing(
        jnp.zeros((3, 3), jnp.float32),
        landmark_halves,
        jnp.zeros(3, jnp.float32),
        has_landmark & (score >= LEAST_SCORE),
    )

    def with_landmarks(actors: Standing, boxes: Array, subjects: Standing) -> tuple[Standing, Array]:
        actors, boxes = jax.tree.map(lambda field: lax.collapse(field, 0, 2), (actors, boxes))
        return place_landmarks(rng, unplaced, landmark_bulks, View(actors, boxes, camera), subjects, level)

    placed, placings = jax.vmap(with_landmarks, in_axes=1)(_by_picture(actors), _by_picture(boxes), subjects)
    return Pictures(stretches, poses, labels, readings, placed, camera, is_fallback), jnp.minimum(score, placings.min())
