"""Turn one block of random numbers into a clip for each answer. These *siblings* differ as little as they can.

- In questions on the camera's shift (`SLIDE`) and its turn (`TURN`), only the camera differs.
- In the others only the targets differ, so the camera's motion and the still scene say nothing about the answer.
- In questions on the distance between the two actors (`PAIR`), one is pulled towards the camera and the other pushed
  away, and both are resized to match. So their tracks in the image are the same, and the shadows show which is nearer.

Nothing here decides a label. A sibling merely has a fair chance of showing its intended answer, and `search` checks it.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.geometry.vectors import Vec, floats, larger
from svibjax.tasks.catalogue_scenes.boxes import UP
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.motion.sampler.casts import Dimensions
from svibjax.tasks.motion.sampler.goals import Goal
from svibjax.tasks.motion.sampler.paths import BULGE, CHORD, MIDDLE, Clip, norm, only
from svibjax.tasks.motion.sampler.recipes import Recipe
from svibjax.tasks.motion.sampler.staging import in_world, set_stage, start_axes
from svibjax.tasks.motion.vocabulary import FLIGHT, PAIR, RANGE

NUMBERS = 80  # the most random numbers that `propose` uses besides its recipe
_LEAD, _OPPOSITE, _ALONG_X, _LEVEL = floats([1, 0]), floats([1, -1]), floats([1, 0, 0]), floats([1, 1, 0])


def _shift(recipe: Recipe, goal: Goal, clip: Clip, asked: Vec) -> Array:
    """[2, 3]: the actors' moves in `SHIFT` and `FLIGHT`. The lead goes the `asked` way, but only a flyer rises."""
    axes = start_axes(clip.paths[1])
    move = in_world(asked, axes) * Vec(1.0, 1.0, (goal.form == FLIGHT).astype(jnp.float32))
    right, down, forward = (jnp.abs(move.dot(axis)) for axis in axes)
    return _LEAD[:, None] * (move * (recipe.shift * clip.unit / larger(larger(right, down), forward))).stack()[None]


def _strides(recipe: Recipe, clip: Clip, way: Array) -> Array:
    """[2, 6, 3]: the actors' moves in `TRAVEL`, in which they go opposite ways, each across its line of sight.

    From one sibling to the other, both tracks in the image change by the same amount, just as if the camera had panned.
    """
    sights = (clip.paths[2:, MIDDLE] - clip.paths[0, MIDDLE][None]) * _LEVEL[None]
    distances = norm(sights)
    moves = recipe.stride * clip.unit * (_OPPOSITE - way * recipe.excess * distances / distances.mean())
    moves = (moves / distances)[:, None] * jnp.cross(sights, UP[None])
    return jnp.where(recipe.returning > 1, only(BULGE, 0.53 * moves), only(CHORD, moves))


def _receding(actors: Array, camera: Array, growths: Array) -> Array:
    """[2, 3]: the level moves that make the logarithm of each actor's distance from the camera grow by `growths` [2].

    `actors` [2, 6, 3] and `camera` [6, 3] are paths.
    """
    sights, chords = (actors[:, row] - camera[row][None] for row in (MIDDLE, CHORD))
    lacking = 2 * jnp.tanh(growths / 2) * (sights**2).sum(axis=1) - (sights * chords).sum(axis=1)
    level = sights * _LEVEL[None]
    return level * (lacking / (level**2).sum(axis=1))[:, None]


def _opposing_growth(recipe: Recipe) -> Array:
    """In `PAIR`, how much the lead recedes while the other actor approaches, as a logarithm with `stagger`'s sign.

    It makes the distance between them change by the recipe's `growth`, even where their `parting` works against it.
    """
    needed = recipe.growth * (recipe.stagger**2 + recipe.apart**2) + jnp.abs(recipe.apart * recipe.parting)
    return needed / (2 * jnp.where(recipe.stagger == 0, 1, recipe.stagger))


def propose(rng: Rng, recipe: Recipe, goal: Goal, dimensions: Dimensions, option: Array) -> Clip:
    """Build the sibling that is meant to have the answer `option`, which is counted from its type's first option."""
    way = (option % 2 * 2 - 1).astype(jnp.float32)
    asked = Vec.of(jnp.where(np.arange(3) == option // 2, way, rng.uniform(-1.0, 1.0, (3,)) * recipe.stray))
    clip = set_stage(rng, recipe, goal, dimensions, asked)
    camera, parting = clip.paths[0], recipe.parting / 2 * _OPPOSITE[:, None] * _ALONG_X[None]
    actors = clip.paths[2:] + only(CHORD, _shift(recipe, goal, clip, asked) + parting) + _strides(recipe, clip, way)

    is_pair = goal.form == PAIR
    growths = jnp.where(is_pair, _OPPOSITE * _opposing_growth(recipe), way * recipe.growth)
    recedes = is_pair | ((goal.form == RANGE) & (_LEAD > 0))
    actors += only(CHORD, jnp.where(recedes[:, None], _receding(actors, camera, growths), 0))
    # The distance increases if the actor that recedes is the one behind.
    shares = jnp.exp(way * recipe.stagger / 2 * _OPPOSITE)
    actors += (shares - 1)[:, None, None] * (actors - camera[None])
    return clip._replace(paths=jnp.concatenate([clip.paths[:2], actors]), scales=clip.scales * shares)
