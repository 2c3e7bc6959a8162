"""Still objects at several depths, whose parallax shows how the camera moves."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.vectors import Plane, Vec, clamp, floats
from svibjax.tasks.motion.sampler.search import Candidate
from svibjax.tasks.motion.vocabulary import STEPS, STRIDE
from svibjax.tasks.scenery.rng import Rng

# For each prop: its least and greatest distance from the camera, and its least and greatest radius.
_BANDS = floats(
    [
        [0.4, 1.1, 0.06, 0.10],
        [0.7, 1.6, 0.09, 0.14],
        [1.2, 2.2, 0.13, 0.22],
        [1.8, 3.0, 0.18, 0.30],
        [3.0, 4.5, 0.45, 0.75],
        [4.5, 7.0, 0.70, 1.20],
    ]
)
PROPS, NEAR_PROPS = len(_BANDS), 4
_SPREAD = 0.62
_SPOTS = 16  # tried for each
PROP_NUMBERS = PROPS * (1 + 3 * _SPOTS)


def _is_out_of_the_way(candidate: Candidate, spots: Vec, radii: Array) -> Array:
    """Whether balls stay clear of the camera, the actors and the lines of sight between them, in every frame."""
    trajectory, radii = candidate.trajectory, radii[..., None]
    offset = spots.map(lambda plane: plane[..., None]) - trajectory.camera
    is_clear = offset.length() > 3 * radii
    for actor, radius in zip(trajectory.actors, candidate.radii, strict=True):
        line_of_sight = actor - trajectory.camera
        share = clamp(offset.dot(line_of_sight) / line_of_sight.dot(line_of_sight), 0.0, 1.0)
        is_clear &= (offset - line_of_sight * share).length() > radii + radius * share
        is_clear &= (offset - line_of_sight).length() > radii + radius
    return is_clear.all(axis=-1)


def place_props(
    rng: Rng, candidate: Candidate, natural: Array, aim: Plane = 0.0, spread: Plane = _SPREAD
) -> tuple[Array, Array, Array]:
    """The sizes and positions of props of these `natural` sizes, and which of them found room.

    They lie within `spread` of a line of sight that is turned by `aim`, in radians.
    """
    radii, shape = rng.uniform(_BANDS[:, 2], _BANDS[:, 3], (PROPS,)), (PROPS, _SPOTS)
    sizes = natural * (2 * radii / Vec.of(natural).length())[:, None]
    # Each spot is in front of the camera in some frame.
    seen_from = candidate.trajectory.at(rng.uniform(0.0, STEPS + 0.99, shape).astype(jnp.int32) * STRIDE)
    bearing = jnp.arctan2(seen_from.forward.x, seen_from.forward.y) + rng.uniform(aim - spread, aim + spread, shape)
    distance = rng.uniform(_BANDS[:, :1], _BANDS[:, 1:2], shape)
    x, y = seen_from.camera.x + distance * jnp.sin(bearing), seen_from.camera.y + distance * jnp.cos(bearing)
    spots = Vec(x, y, jnp.broadcast_to(sizes[:, 2:] / 2, shape))
    is_free, positions, present = _is_out_of_the_way(candidate, spots, radii[:, None]), [], []
    for prop in range(PROPS):
        choice = jnp.argmax(is_free[prop])
        positions.append(spots.stack()[prop, choice])
        present.append(is_free[prop, choice])
        is_crowded = (spots - Vec.of(positions[-1])).length() < radii[:, None] + radii[prop]
        is_free &= ~(is_crowded & present[-1] & (np.arange(PROPS) > prop)[:, None])
    return sizes, jnp.stack(positions), jnp.stack(present)
