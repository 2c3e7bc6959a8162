"""Frame an attempt, and score it: 0 if its geometry breaks the sense, and 1 or more if all is well seen.

The margins here are stricter than the definitions in docs/stupd.md.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.objects.modelling import Box
from svibjax.renderers.vectors import Plane, floats
from svibjax.tasks.scenery.bodies import Body
from svibjax.tasks.scenery.boxes import corners, placed, separation
from svibjax.tasks.scenery.cameras import Pinhole, frame_points, looking
from svibjax.tasks.scenery.rng import Rng
from svibjax.tasks.scenery.visibility import image_share, unhidden_share
from svibjax.tasks.stupd.sampler.actors import Actors
from svibjax.tasks.stupd.sampler.clips import Action
from svibjax.tasks.stupd.sampler.stills import Layout
from svibjax.tasks.stupd.vocabulary import FRAMES, NOBODY, OBJECT, SLOTS, Partner

LEAST_SCORE = 0.7  # once retries have run out, part of the margin on visibility may go
_CLEAR = 0.27  # of the smaller radius
_SUNK = 0.001  # likewise, for rounding
_LEAST_UNHIDDEN = 0.55
_LEAST_AREA, _LEAST_AREA_IN_GROUP = 0.0033, 0.0018
_TIMES = np.linspace(0, 1, 2 * FRAMES - 1, dtype=np.float32)
_GLANCES = np.array([0, 8, 16, 25, 33, 42, 50, 58])
_FIRST, _SECOND = np.triu_indices(SLOTS, 1)


class Framing(NamedTuple):
    """A camera, but for its position."""

    view: Array
    focal: Array
    fill: Array
    shift: Array

    def around(self, points: Array) -> Pinhole:
        return frame_points(points.reshape(-1, 3), *self)


class Lens(NamedTuple):
    """The camera's angles and focal length, which are drawn without a look at the label."""

    elevation: Array
    roll: Array
    focal: Array

    @staticmethod
    def draw(rng: Rng, is_everyday: bool = False) -> "Lens":
        low, high = ([1, -8, 25], [25, 8, 70]) if is_everyday else ([20, -5, 34], [30, 5, 52])
        elevation, roll, field_of_view = rng.angle(0.0, floats(low), floats(high), (3,))
        return Lens(elevation, roll, 0.5 / jnp.tan(field_of_view / 2))

    def framing(self, rng: Rng, is_everyday: bool = False) -> Framing:
        """Late tries come close, to show small things, or stand back, to see over near ones. The last ones climb."""
        fill = rng.near(jnp.where(rng.uniform() < 0.6, 0.96, 0.62), *((0.4, 0.98) if is_everyday else (0.72, 0.95)))
        elevation = self.elevation
        if is_everyday:  # from low down, a container or a crowd hides what it holds
            elevation += (1 - rng.temperature) * (np.radians(np.float32(28)) - elevation)
        elevation = jnp.where(rng.is_late, jnp.radians(rng.uniform(30.0, 48.0)), elevation)
        return Framing(looking(elevation, self.roll), self.focal, fill, rng.uniform(-0.7, 0.7, (2,)))


def _visibility(
    bodies: Body, positions: Array, rotations: Array, present: Array, eye: Pinhole, least_area: float
) -> Array:
    """1 if the worst seen body just meets both limits."""
    unhidden = unhidden_share(bodies, positions, rotations, present, eye.position)
    area = unhidden * image_share(bodies, positions, rotations, eye)
    return jnp.where(present, jnp.minimum(unhidden / _LEAST_UNHIDDEN, area / least_area), jnp.inf).min()


def _view_cosine(eye: Pinhole, target: Array, offset: Array, bearing: Plane) -> Array:
    """Seen from above: between `offset` and a bearing, in degrees, from the right of the line of sight to `target`."""
    line_of_sight = (target - eye.position).T
    angle = jnp.arctan2(offset[1], offset[0]) - jnp.arctan2(-line_of_sight[0], line_of_sight[1])
    return jnp.cos(angle - jnp.radians(bearing))


def score_still(
    actors: Actors, framing: Framing, layout: Layout, arrangement: dict[str, Array], is_everyday: bool = False
) -> tuple[Pinhole, Array]:
    """`arrangement` says, for each name, whether it is this one."""
    positions, rotations, roles = layout[:3]
    present, pair = roles != NOBODY, actors.pair
    sides = (roles == OBJECT).astype(jnp.int32)
    hulls, radii = Box(positions, pair.half[sides], rotations), pair.radius[sides]
    eye = framing.around(jnp.where(present[:, None, None], corners(hulls), positions[0]))

    gaps = separation(*(Box(*(field[slots] for field in hulls)) for slots in (_FIRST, _SECOND)))
    is_exempt = ~(present[_FIRST] & present[_SECOND]) | (layout.touching & (roles[_FIRST] != roles[_SECOND]))
    holds = layout.holds & (is_exempt | (gaps > _CLEAR * jnp.minimum(radii[_FIRST], radii[_SECOND]))).all()

    cosine = _view_cosine(
        eye, positions[:2], positions[0] - positions[1], actors.bearing
    )  # at both, so that it holds swapped
    is_aimed = (jnp.where(actors.bearing == 0, jnp.abs(cosine), cosine) > (0.75 if is_everyday else 0.88)).all()
    is_aimed |= actors.partner == Partner.CONTAINER
    holds &= ~arrangement["stand"] | (is_aimed & ((gaps[0] < 1.9 * actors.span) | (actors.bearing != 0)))
    holds &= ~arrangement["flank"] | (jnp.abs(_view_cosine(eye, positions[1], positions[2] - positions[1], 0.0)) > 0.75)
    seen = eye.project(jnp.where(present[:, None], positions, positions[0]))
    offsets = seen[:, None] - floats([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]) / 3
    cells = (jnp.abs(offsets) < 0.16).all(axis=-1).any(axis=0).sum()
    holds &= ~arrangement["scatter"] | ((cells >= 6) & (jnp.ptp(seen, axis=0) > 0.61).all())

    def in_group() -> Array:
        bodies = jax.tree.map(lambda field: field[sides], pair._replace(probes=pair.probes[:, ::2]))
        return _visibility(bodies, positions, rotations, present, eye, _LEAST_AREA_IN_GROUP)

    def in_pair() -> Array:
        return _visibility(pair, positions[:2], rotations[:2], present[:2], eye, _LEAST_AREA)

    return eye, lax.switch(holds * (1 + present[2].astype(jnp.int32)), [lambda: jnp.float32(0), in_pair, in_group])


def score_clip(actors: Actors, framing: Framing, action: Action) -> tuple[Pinhole, Array]:
    present, pair = jnp.stack([True, actors.partner != Partner.NONE]), actors.pair
    positions, rotations = action.motion.poses(jnp.asarray(_TIMES))
    outline = corners(pair.hull(positions[::2], rotations[::2]))
    eye = framing.around(jnp.where(present[:, None, None], outline, positions[0, 0]))

    # The subject's box against the object's own box, and then each of its parts'.
    other = actors.other.hull(floats([[0, 0, 0]]), floats([np.eye(3)]))
    obstacles = jax.tree.map(
        lambda *rows: jnp.concatenate(rows)[:, None], other._replace(half=other.half[None]), actors.other.boxes
    )
    moving = actors.subject.hull(positions[:, 0] - positions[:, 1], rotations[:, 0])
    gaps = separation(placed(obstacles, 0.0, rotations[0, 1]), moving) / jnp.minimum(*pair.radius)
    holds = action.holds & ((gaps[0] > _CLEAR) | (action.clear_until < _TIMES)).all()
    holds &= ((gaps[1:] > -_SUNK) | (action.apart_until < _TIMES)).all()

    def visibility() -> Array:
        glance = jax.vmap(lambda places, turns: _visibility(pair, places, turns, present, eye, _LEAST_AREA))
        scores = glance(positions[_GLANCES], rotations[_GLANCES])
        mostly = jnp.where(action.may_hide, jnp.inf, jnp.sort(scores)[2])
        return jnp.minimum(mostly, jnp.minimum(scores[0], scores[-1]))

    return eye, lax.cond(holds, visibility, lambda: jnp.float32(0))
