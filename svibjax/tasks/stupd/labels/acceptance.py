"""Place the camera for one attempt at a scene, and score the attempt.

The score is 0 if the geometry does not show the sense. Otherwise it measures visibility, and is 1 or more if every
object is seen well enough. The margins here are stricter than the definitions in docs/stupd.md.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.kernels.values import Scalar
from svibjax.objects.modelling import Box
from svibjax.renderers.geometry.vectors import floats
from svibjax.renderers.scene import Kind
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import corners, placed, separation
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.visibility import image_share, unhidden_share
from svibjax.tasks.stupd.sampler.actors import Actors
from svibjax.tasks.stupd.sampler.clips import Action
from svibjax.tasks.stupd.sampler.framing import Framing
from svibjax.tasks.stupd.sampler.stills import Layout
from svibjax.tasks.stupd.vocabulary import FRAMES, NOBODY, OBJECT, SLOTS, Partner

LEAST_SCORE = 0.7  # once the retries have run out, the best attempt is still valid from this score
_CLEAR = 0.27  # the least gap between boxes that must not touch, as a share of the smaller radius
_MOST_OVERLAP = 0.001  # how deep boxes may overlap through rounding, as a share of the smaller radius
# The least share of an object that must be in view: when the other objects' parts hide it, and when their whole
# bounding boxes do.
_LEAST_UNHIDDEN, _LEAST_PAST_BLOCKS = 0.55, 0.35
_LEAST_AREA, _LEAST_AREA_IN_GROUP = 0.0033, 0.0018  # the least share of the image that an object covers
# a clip is checked at every frame, and midway between frames
_TIMES = np.linspace(0, 1, 2 * FRAMES - 1, dtype=np.float32)
_KEYFRAMES = np.array([0, 8, 16, 25, 33, 42, 50, 58])  # the indices of `_TIMES` at which visibility is estimated
_FIRST, _SECOND = np.triu_indices(SLOTS, 1)  # every pair of slots


def _as_blocks(bodies: Body) -> Body:
    """Replace each body's parts by its bounding box.

    The natural look may fill the gaps between the parts, as books fill an open shelf.
    """
    half = bodies.half[:, None]
    block = Box(jnp.zeros_like(half), half, jnp.broadcast_to(floats(np.eye(3)), (*half.shape, 3)))
    return bodies._replace(parts=block, kinds=jnp.full(half.shape[:2], Kind.BOX, jnp.int32))


def visibility(
    bodies: Body,
    positions: Array,
    rotations: Array,
    present: Array,
    camera: Pinhole,
    least_area: float,
    are_peers: Array,
) -> Array:
    """The least ratio of any body's visibility to its limit, so 1 if the worst-seen body just meets every limit.

    The limits are on the share of a body that is not hidden, and on the share of the image that it covers
    (`least_area`). If the bodies `are_peers`, of comparable size with neither holding the other, each must also show
    past the others' whole bounding boxes.
    """
    unhidden = unhidden_share(bodies, positions, rotations, present, camera.position)
    past_blocks = unhidden_share(_as_blocks(bodies), positions, rotations, present & are_peers, camera.position)
    area = unhidden * image_share(bodies, positions, rotations, camera)
    scores = jnp.stack([unhidden / _LEAST_UNHIDDEN, past_blocks / _LEAST_PAST_BLOCKS, area / least_area])
    return jnp.where(present, scores.min(axis=0), jnp.inf).min()


def view_cosine(camera: Pinhole, target: Array, offset: Array, bearing: Scalar) -> Array:
    """The cosine of the angle, seen from above, between `offset` and the direction `bearing`.

    `bearing` is in degrees, anticlockwise from the right-hand side of the camera's line of sight to `target`.
    """
    line_of_sight = (target - camera.position).T
    angle = jnp.arctan2(offset[1], offset[0]) - jnp.arctan2(-line_of_sight[0], line_of_sight[1])
    return jnp.cos(angle - jnp.radians(bearing))


def score_still(
    actors: Actors, framing: Framing, layout: Layout, arrangement: dict[str, Array], is_everyday: bool = False
) -> tuple[Pinhole, Array]:
    """Place the camera for a still's `layout`, and return it with the attempt's score.

    `arrangement` says, for the name of each function in `stills.ARRANGEMENTS`, whether that function made the layout.
    """
    positions, rotations, roles = layout[:3]
    present, pair = roles != NOBODY, actors.pair
    sides = (roles == OBJECT).astype(jnp.int32)
    hulls, radii = Box(positions, pair.half[sides], rotations), pair.radius[sides]
    outline = jnp.where(present[:, None, None], corners(hulls), positions[0])
    spare = outline[1:2] + layout.elsewhere * framing.reserved_share
    camera = framing.around(jnp.concatenate([outline, spare]), positions[:2], present[:2])

    gaps = separation(*(Box(*(field[slots] for field in hulls)) for slots in (_FIRST, _SECOND)))
    is_exempt = ~(present[_FIRST] & present[_SECOND]) | (layout.touching & (roles[_FIRST] != roles[_SECOND]))
    holds = layout.holds & (is_exempt | (gaps > _CLEAR * jnp.minimum(radii[_FIRST], radii[_SECOND]))).all()

    # The bearing is judged from the lines of sight to both, so that the converse relation holds too.
    cosine = view_cosine(camera, positions[:2], positions[0] - positions[1], actors.bearing)
    is_aimed = (jnp.where(actors.bearing == 0, jnp.abs(cosine), cosine) > (0.75 if is_everyday else 0.9)).all()
    is_aimed |= actors.partner == Partner.CONTAINER
    holds &= ~arrangement["stand"] | (is_aimed & ((gaps[0] < 1.9 * actors.span) | (actors.bearing != 0)))
    holds &= ~arrangement["flank"] | (
        jnp.abs(view_cosine(camera, positions[1], positions[2] - positions[1], 0.0)) > 0.75
    )
    seen = camera.project(jnp.where(present[:, None], positions, positions[0]))
    offsets = seen[:, None] - floats([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]) / 3
    cells = (jnp.abs(offsets) < 0.16).all(axis=-1).any(axis=0).sum()
    holds &= ~arrangement["scatter"] | ((cells >= 6) & (jnp.ptp(seen, axis=0) > 0.61).all())

    def in_group() -> Array:
        bodies = jax.tree.map(lambda field: field[sides], pair._replace(probes=pair.probes[:, ::2]))
        return visibility(bodies, positions, rotations, present, camera, _LEAST_AREA_IN_GROUP, actors.are_peers)

    def in_pair() -> Array:
        return visibility(pair, positions[:2], rotations[:2], present[:2], camera, _LEAST_AREA, actors.are_peers)

    return camera, lax.switch(holds * (1 + present[2].astype(jnp.int32)), [lambda: jnp.float32(0), in_pair, in_group])


def score_clip(actors: Actors, framing: Framing, action: Action) -> tuple[Pinhole, Array]:
    """Place the camera for a clip's planned motion, `action`, and return it with the attempt's score.

    Visibility is scored at eight keyframes. The first and the last always count, and so do all but the two worst unless
    the action `may_hide`.
    """
    present, pair = jnp.stack([True, actors.partner != Partner.NONE]), actors.pair
    positions, rotations = action.motion.poses(jnp.asarray(_TIMES))
    outline = corners(pair.hull(positions[::2], rotations[::2]))
    outline = jnp.where(present[:, None, None], outline, positions[0, 0])
    spare = outline[np.array([0, -1]), 1] + action.elsewhere * framing.reserved_share
    camera = framing.around(
        jnp.concatenate([outline.reshape(-1, *spare.shape[1:]), spare]), positions.mean(axis=0), present
    )

    # The subject's bounding box is tested against the object's bounding box (row 0), and then against each part.
    other = actors.other.hull(floats([[0, 0, 0]]), floats([np.eye(3)]))
    obstacles = jax.tree.map(
        lambda *rows: jnp.concatenate(rows)[:, None], other._replace(half=other.half[None]), actors.other.boxes
    )
    moving = actors.subject.hull(positions[:, 0] - positions[:, 1], rotations[:, 0])
    gaps = separation(placed(obstacles, 0.0, rotations[0, 1]), moving) / jnp.minimum(*pair.radius)
    holds = action.holds & ((gaps[0] > _CLEAR) | (action.clear_until < _TIMES)).all()
    holds &= ((gaps[1:] > -_MOST_OVERLAP) | (action.apart_until < _TIMES)).all()

    def over_keyframes() -> Array:
        def keyframe_score(places: Array, turns: Array) -> Array:
            return visibility(pair, places, turns, present, camera, _LEAST_AREA, actors.are_peers)

        scores = jax.vmap(keyframe_score)(positions[_KEYFRAMES], rotations[_KEYFRAMES])
        mostly = jnp.where(action.may_hide, jnp.inf, jnp.sort(scores)[2])
        return jnp.minimum(mostly, jnp.minimum(scores[0], scores[-1]))

    return camera, lax.cond(holds, over_keyframes, lambda: jnp.float32(0))
