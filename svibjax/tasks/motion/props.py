"""Still objects at several depths, whose parallax shows how the camera moves."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.renderers.vectors import Vec, clamp, floats
from svibjax.tasks.motion.casting import FAR_PROP_NAMES, NEAR_PROP_NAMES, category_among
from svibjax.tasks.motion.search import Take
from svibjax.tasks.motion.vocabulary import STEPS, STRIDE
from svibjax.tasks.scenery.dice import Dice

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
PROPS, _NEAR_PROPS = len(_BANDS), 4
_SPOTS = 16  # tried for each
PROP_NUMBERS = PROPS * (1 + 3 * _SPOTS)


def draw_props(words: Array) -> Array:
    """Their categories, from a random word each."""
    groups = (NEAR_PROP_NAMES, words[:_NEAR_PROPS]), (FAR_PROP_NAMES, words[_NEAR_PROPS:])
    return jnp.concatenate([category_among(names, below(part, len(names))) for names, part in groups])


def _is_out_of_the_way(take: Take, spots: Vec, radii: Array) -> Array:
    """Whether balls stay clear of the camera, the actors and the lines of sight between them, in every frame."""
    shot, radii = take.shot, radii[..., None]
    offset = spots.map(lambda plane: plane[..., None]) - shot.camera
    is_clear = offset.length() > 3 * radii
    for actor, radius in zip(shot.actors, take.radii, strict=True):
        sight = actor - shot.camera
        share = clamp(offset.dot(sight) / sight.dot(sight), 0.0, 1.0)
        is_clear &= (offset - sight * share).length() > radii + radius * share
        is_clear &= (offset - sight).length() > radii + radius
    return is_clear.all(axis=-1)


def place_props(dice: Dice, take: Take, natural: Array) -> tuple[Array, Array, Array]:
    """The sizes and positions of props of these `natural` sizes, and which of them found room."""
    radii, shape = dice.any(_BANDS[:, 2], _BANDS[:, 3], (PROPS,)), (PROPS, _SPOTS)
    sizes = natural * (2 * radii / Vec.of(natural).length())[:, None]
    # Each spot is in front of the camera in some frame.
    seen_from = take.shot.at(dice.any(0.0, STEPS + 0.99, shape).astype(jnp.int32) * STRIDE)
    bearing = jnp.arctan2(seen_from.forward.x, seen_from.forward.y) + dice.any(-0.62, 0.62, shape)
    distance = dice.any(_BANDS[:, :1], _BANDS[:, 1:2], shape)
    x, y = seen_from.camera.x + distance * jnp.sin(bearing), seen_from.camera.y + distance * jnp.cos(bearing)
    spots = Vec(x, y, jnp.broadcast_to(sizes[:, 2:] / 2, shape))
    is_free, positions, present = _is_out_of_the_way(take, spots, radii[:, None]), [], []
    for prop in range(PROPS):
        choice = jnp.argmax(is_free[prop])
        positions.append(spots.stack()[prop, choice])
        present.append(is_free[prop, choice])
        is_crowded = (spots - Vec.of(positions[-1])).length() < radii[:, None] + radii[prop]
        is_free &= ~(is_crowded & present[-1] & (np.arange(PROPS) > prop)[:, None])
    return sizes, jnp.stack(positions), jnp.stack(present)
