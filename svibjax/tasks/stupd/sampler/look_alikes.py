"""Set two or three pairs of the same nouns in one scene, so that a model must find the pair that is asked about.

Each pair was sampled alone, with a sense of its own and under a camera of its own. Here the pairs are moved apart, each
may get a *landmark*, and one camera frames them all. Pair 0 is the one that is asked about. Every step and every check
treats the pairs alike, so the picture does not show which one that is.

In shapes, K counts the `PAIRS`, T the frames, and N = 3 K the objects: each pair's subject and object in turn, and then
the landmarks.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.objects.modelling import Box
from svibjax.renderers.geometry.vectors import compose, floats
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import FAR, UP, about_z, corners, heading, separation, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole, looking
from svibjax.tasks.catalogue_scenes.references import Lineup, Way, singles_out
from svibjax.tasks.catalogue_scenes.rng import Rng, retry
from svibjax.tasks.stupd.labels.acceptance import view_cosine, visibility
from svibjax.tasks.stupd.sampler.framing import FixedScale, Lens

PAIRS = 3
SUBJECTS, OBJECTS, LANDMARKS = 2 * np.arange(PAIRS), 2 * np.arange(PAIRS) + 1, 2 * PAIRS + np.arange(PAIRS)
_PAIR_OF = np.r_[np.arange(PAIRS).repeat(2), np.arange(PAIRS)]
_KINDS = np.array([0, 1] * PAIRS + [2] * PAIRS, np.int32)  # subject, object or landmark
_FIRST, _SECOND = np.nonzero(np.triu((_PAIR_OF[:, None] != _PAIR_OF) | (_KINDS == 2), 1))  # what must not touch
_BEARINGS, _REACHES = (
    grid.ravel() for grid in np.meshgrid(floats(np.arange(8) * np.pi / 4), floats([0, 0.4, 0.8, 1.4]))
)
_RETRIES, _NUMBERS = 144, 48
_KEYFRAMES = 8
_IMAGE_RATIO = 1.15  # of a rival's distance in the picture to the nearest object's
_LEAST_AREA = 0.0007  # the least share of the image that an object covers
_LEVEL = floats([1, 1, 0])


class Pairs(NamedTuple):
    """The pairs as they were sampled, and their landmarks.

    Attributes:
        bodies: [N]: the objects at their sizes.
        present: [N]: which of them the scene has.
        positions: [T, 2 K, 3]: the centres of the subjects and objects, each pair in its own frame.
        rotations: [T, 2 K, 3, 3]: their rotations.
        eyes: [K, 3]: where each pair's own camera stood.
        bearings: [K]: the `Sense.bearing` that each pair must keep, or NaN if its sense has none.
        are_peers: Whether the subject and the object are of comparable size, and neither holds the other.
        is_airborne: Whether something is in the air, where its distance from the camera is hard to judge.
    """

    bodies: Body
    present: Array
    positions: Array
    rotations: Array
    eyes: Array
    bearings: Array
    are_peers: Array
    is_airborne: Array


class Gathered(NamedTuple):
    """The positions [T, N, 3] and rotations [T, N, 3, 3], the camera, and whether the attempt was a late one."""

    positions: Array
    rotations: Array
    camera: Pinhole
    is_late: Array


def _length(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(axis=-1))


def _outline(half: Array, present: Array, positions: Array, rotations: Array) -> Array:
    """[F, N, 8, 3]: the corners of all boxes in F frames. An absent object repeats the first subject's."""
    points = corners(Box(positions, half, rotations))
    return jnp.where(present[:, None, None], points, points[:, :1])


def _landmark_spots(rng: Rng, pairs: Pairs, positions: Array, rotations: Array) -> Array:
    """[K, 3]: for each landmark, the free spot near its subject from which the other subjects are farthest."""
    bodies, is_there = pairs.bodies, pairs.present[: 2 * PAIRS]
    room = bodies.footprint[-1] + 0.3 * bodies.radius[0]
    bearings, span = _BEARINGS + rng.angle(0.0), bodies.radius[0] + bodies.radius[1] * is_there[1]
    ring = heading(bearings) * (1.05 * room + bodies.footprint[0] + span * _REACHES)[:, None]
    spots = positions[:, SUBJECTS].mean(axis=0)[:, None] * _LEVEL + ring + bodies.half[-1] * UP
    offsets = spots[:, :, None, None] - positions  # [K, spots, T, 2 K, 3]
    local = turned(jnp.swapaxes(rotations, -1, -2), offsets * _LEVEL)
    gaps = _length(jnp.maximum(jnp.abs(local) - bodies.half[: 2 * PAIRS], 0))
    is_free = ((gaps > room) | ~is_there).all(axis=(2, 3))
    distances, is_own = _length(offsets[..., ::2, :]), np.eye(PAIRS, dtype=bool)[:, None, None]
    rivals = jnp.where(is_own | ~is_there[::2], FAR, distances).min(axis=-1)
    ratios = (rivals / (distances * is_own).sum(axis=-1)).min(axis=-1)
    # A landmark to the side hides less than one in front or behind. A far one makes the whole scene smaller.
    merits = (
        jnp.minimum(ratios, 1.7) - 0.3 * jnp.sin(bearings) ** 2 - 0.1 * _REACHES + rng.uniform(0.0, 0.3, _REACHES.shape)
    )
    return spots[np.arange(PAIRS), jnp.where(is_free, merits, -1).argmax(axis=1)]


def _holds(pairs: Pairs, positions: Array, rotations: Array, camera: Pinhole) -> Array:
    """Whether, in one frame, the pairs keep clear of each other, and "nearest" clearly ties each one together."""
    half, present = pairs.bodies.half, pairs.present
    gaps = separation(*(Box(positions[rows], half[rows], rotations[rows]) for rows in (_FIRST, _SECOND)))
    is_clear = (gaps > 0.25 * pairs.bodies.radius[0]) | ~(present[_FIRST] & present[_SECOND])
    # Each object gets a colour of its own here, so that any may serve as an anchor.
    lineup = Lineup(jnp.where(present, _KINDS, -1), jnp.arange(len(present)), positions, 2 * half, camera)
    seen = camera.project(positions)
    distances, is_rival = (
        _length(seen[:, None] - seen),
        present & (_KINDS[:, None] == _KINDS) & ~np.eye(len(seen), dtype=bool),
    )
    # What is nearest to a thing in the air must also be nearest to it in the picture.
    looks_nearest = _IMAGE_RATIO * distances < jnp.where(is_rival[..., None], distances, FAR).min(axis=1)
    is_nearest = singles_out(lineup)[Way.NEAREST] & (looks_nearest | ~pairs.is_airborne)
    has_object = is_nearest[OBJECTS, SUBJECTS] | ~present[OBJECTS]
    has_landmark = is_nearest[SUBJECTS, LANDMARKS] | ~present[LANDMARKS]
    return is_clear.all() & (has_object & has_landmark).all()


def gather(key: Array, ranks: Array, pairs: Pairs, lens: Lens) -> tuple[Gathered, Array]:
    """Set the pairs side by side or one behind another, in the order of `ranks` [K], and frame them.

    Returns:
        The best attempt, and its score, which is 1 or more if all is well.
    """
    bodies, present, count = pairs.bodies, pairs.present, len(pairs.positions)
    keyframes = np.unique(np.linspace(0, count - 1, _KEYFRAMES).round().astype(int))
    hulls = corners(Box(pairs.positions[keyframes], bodies.half[: 2 * PAIRS], pairs.rotations[keyframes]))
    points = hulls.reshape(len(keyframes), PAIRS, 2, 8, 3)
    points = jnp.where(present[:2, None, None], points, points[:, :, :1])
    low, high = points.min(axis=(0, 2, 3)), points.max(axis=(0, 2, 3))
    middles = (low + high) / 2 * _LEVEL
    width, depth, height = jnp.where(present[SUBJECTS, None], high - low, 0).max(axis=0)
    # The direction of a sense is judged from the line of sight to the object, or to the subject if it is alone.
    pivots = jnp.where(present[1], pairs.positions[:, OBJECTS], pairs.positions[:, SUBJECTS]).mean(axis=0)
    apart = jnp.where(present[OBJECTS], _length(pairs.positions[:, SUBJECTS] - pairs.positions[:, OBJECTS]), 0).max()
    apart = jnp.maximum(apart, pairs.is_airborne * height)
    room = bodies.footprint[-1] * present[LANDMARKS[0]]
    steps = (
        jnp.stack([jnp.maximum(width + 0.3 * apart, 1.3 * apart), jnp.maximum(depth + 0.8 * height, 1.3 * apart)])
        + room
    )
    is_abreast = pairs.is_airborne | (steps[0] < 0.55 * steps[1])  # the picture foreshortens depth
    is_stepped = jnp.stack([is_abreast, ~is_abreast])

    def azimuth(offsets: Array) -> Array:
        return jnp.arctan2(offsets[..., 1], offsets[..., 0])

    def attempt(rng: Rng) -> tuple[Gathered, Array]:
        spacing = rng.uniform(1.0, 1.5 + 0.8 * (1 - rng.temperature))
        aside = rng.uniform(-1.0, 1.0, (PAIRS, 1)) * jnp.where(pairs.is_airborne, 0.15, 0.3)
        shifts = jnp.pad(steps * jnp.where(is_stepped, spacing * ranks[:, None], aside), ((0, 0), (0, 1))) - middles
        elevation = lens.elevation + jnp.radians(rng.uniform(4.0, 8 + 20 * (1 - rng.temperature)))
        focal = lens.focal * (2 - rng.temperature)  # a longer lens shrinks the far pair less
        framing = FixedScale(looking(elevation, lens.roll), focal, jnp.float32(0), lens.shift, jnp.float32(0))

        def camera_for(points: Array) -> Pinhole:
            return framing.around(points, points.reshape(-1, 3)[:2], present[:2])

        # Turn each pair, so that the common camera sees it from the side that its own camera did.
        first = camera_for(
            jnp.where(present[SUBJECTS, None, None, None], points + shifts[:, None, None], points[:, :1] + shifts[0])
        )
        turns = about_z(azimuth(pivots + shifts - first.position) - azimuth(pivots - pairs.eyes))
        own = _PAIR_OF[: 2 * PAIRS]
        positions = turned(turns[own], pairs.positions - pivots[own]) + (pivots + shifts)[own]
        rotations = compose(turns[own], pairs.rotations)
        landmarks = _landmark_spots(rng, pairs, positions, rotations), about_z(rng.angle(0.0, shape=(PAIRS,)))
        positions, rotations = (
            jnp.concatenate([field, jnp.broadcast_to(still, (count, *still.shape))], axis=1)
            for field, still in zip((positions, rotations), landmarks, strict=True)
        )
        places, poses = positions[keyframes], rotations[keyframes]
        camera = camera_for(_outline(bodies.half, present, places, poses))

        holds = jax.vmap(_holds, (None, 0, 0, None))(pairs, places, poses, camera).all()
        offsets = (places[0, SUBJECTS] - places[0, OBJECTS]).T
        for rows in (SUBJECTS, OBJECTS):
            cosines = view_cosine(camera, places[0, rows], offsets, pairs.bearings)
            holds &= ~((jnp.where(pairs.bearings == 0, jnp.abs(cosines), cosines) < 0.872) & present[rows]).any()

        def least_seen() -> Array:
            sparse = bodies._replace(probes=bodies.probes[:, ::2])

            def seen(frame: tuple[Array, Array]) -> Array:
                return visibility(sparse, *frame, present, camera, _LEAST_AREA, pairs.are_peers)

            ends = np.unique([0, len(keyframes) - 1])
            return lax.map(seen, (places[ends], poses[ends])).min()

        return Gathered(positions, rotations, camera, rng.is_late), lax.cond(holds, least_seen, lambda: jnp.float32(0))

    best, score, _ = retry(key, attempt, _NUMBERS, _RETRIES)
    return best, score
