"""Set the stage of a clip: the actors' sizes and places, the camera's path, and everyone's wandering.

Only `SLIDE` and `TURN` let the answer in here. In a question about objects, every sibling has the same camera.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.geometry.vectors import Vec, floats, larger, positive
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.motion.labels.trajectories import background_depth
from svibjax.tasks.motion.sampler.casts import Dimensions
from svibjax.tasks.motion.sampler.goals import Goal
from svibjax.tasks.motion.sampler.paths import (
    BULGE,
    CHORD,
    MEASURED_TIMES,
    MIDDLE,
    Clip,
    camera_axes,
    norm,
    only,
    positions_on,
    trajectory_of,
    wandering,
)
from svibjax.tasks.motion.sampler.recipes import Recipe

_STEEP_RISE = 0.9
# How much the camera, its angles and the actors wander along each axis. A camera that turns much keeps its targets in
# view by turning back, and by rolling.
_WEIGHTS = floats([[1, 1, 0.2], [0.6, 0.35, 1], [1, 0.4, 0], [1, 0.4, 0]])


def start_axes(angles: Array) -> tuple[Vec, Vec, Vec]:
    """The right, down and forward axes at the window's start, of a camera whose angles follow the path `angles`."""
    return camera_axes(Vec.of(angles[MIDDLE] - angles[CHORD] / 2))


def in_world(vector: Vec, axes: tuple[Vec, Vec, Vec]) -> Vec:
    """A vector that is given in a camera's `axes`, in the world's."""
    return axes[0] * vector.x + axes[1] * vector.y + axes[2] * vector.z


def _scale(recipe: Recipe, dimensions: Dimensions) -> Array:
    """The factor from metres to stage units, at which the smallest target has the recipe's apparent size."""
    smallest = dimensions.side[0] / larger(recipe.centred * dimensions.side[0] / dimensions.side[1], 1.0)
    return jnp.exp(recipe.size + jnp.abs(recipe.lanes) / 2) / (recipe.focal * smallest)


def _places(recipe: Recipe, ahead: Array, rests: Array) -> Array:
    """[2, 3]: the actors' centres halfway through the window, given the anchor's y and their heights at rest."""
    shares = floats([0, 1]) - recipe.centred / 2
    distances = ahead * jnp.exp(shares * (recipe.behind + recipe.lanes) + floats([1, 0]) * recipe.depth)
    bearings = shares * recipe.apart
    return Vec(distances * jnp.sin(bearings), distances * jnp.cos(bearings), rests + recipe.hover).stack()


def _aiming(sight: Vec, chord: Vec) -> Vec:
    """The turn that keeps the anchor in its place in the image, while the camera moves by `chord`.

    `sight` leads from the camera to the anchor, halfway through the move.
    """
    sights = sight - chord * floats([-0.5, 0.5])
    yaws, tilts = jnp.arctan2(sights.x, sights.y), jnp.arctan2(-sights.z, Vec(sights.x, sights.y, 0.0).length())
    return Vec(yaws[1] - yaws[0], tilts[1] - tilts[0], 0.0)


def set_stage(rng: Rng, recipe: Recipe, goal: Goal, dimensions: Dimensions, asked: Vec) -> Clip:
    """Build a clip without the motion of objects that its question asks about.

    `asked` is the answer's direction in the camera's axes at the window's start.
    """
    scale, pose, window = _scale(recipe, dimensions), rng.uniform(), goal.window
    rise = jnp.where(pose < recipe.steep, _STEEP_RISE, recipe.rise)
    roll = recipe.roll + jnp.where(1 - pose < recipe.steep, jnp.sign(recipe.roll) * np.float32(np.pi / 2), 0)
    ahead, tilt = jnp.sqrt(1 - rise**2), jnp.arcsin(rise) + recipe.aim_y
    places = _places(recipe, ahead, scale * dimensions.rest)
    height, cos, sin = places[0, 2] + rise, jnp.cos(tilt), jnp.sin(tilt)
    # About the background depth: the depth at which the middle one of the rows below the horizon meets the ground.
    unit = height / (sin + positive(0.5 / recipe.focal * cos - sin) / 2)

    is_returning = recipe.returning > 1
    pan = Vec(jnp.where(is_returning, 0, recipe.pan_x), recipe.pan_y, recipe.twist)
    move = Vec(recipe.sidestep, recipe.advance, recipe.climb) * unit + Vec(pan.x * recipe.sliding, 0.0, 0.0)
    turn = pan + _aiming(Vec(0.0, ahead, -rise), move) * recipe.following
    drifts = Vec(jnp.stack([recipe.lead_drift, recipe.other_drift]) + recipe.convoy, 0.0, 0.0).stack()
    chords = jnp.concatenate([move.stack()[None], turn.stack()[None], drifts])
    middles = jnp.concatenate(
        [Vec(0.0, 0.0, height).stack()[None], Vec(recipe.aim_x, tilt, roll).stack()[None], places]
    )

    covered = jnp.hypot(norm(chords), jnp.pad(jnp.stack([recipe.slide * unit, recipe.turn]), (0, 2)))
    lengths = jnp.stack([recipe.path * unit, recipe.sway, recipe.lead_path, recipe.other_path])
    extras = jnp.stack([recipe.extra_path * unit, recipe.extra_sway, recipe.extra_walk, recipe.extra_walk])
    paths = wandering(rng, window, covered, lengths, extras, _WEIGHTS) + only(CHORD, chords)
    # If the actors go out and come back, so does the pan that hides which of them goes further.
    panning = Vec(jnp.where(is_returning, recipe.pan_x / 2, 0), 0.0, 0.0).stack()
    angles = paths[1] + only(BULGE, panning)
    # A tilted camera must yaw further about the vertical to turn its line of sight by the same angle.
    aimed = Vec((asked.x - asked.y * roll) / cos, asked.y + asked.x * roll, 0.0) * recipe.turn
    angles += only(MIDDLE, middles[1] - angles[BULGE] * floats([0.5, 0.5, 0])) + only(CHORD, aimed.stack())

    slide = only(CHORD, (in_world(asked, start_axes(angles)) * (recipe.slide * unit)).stack())
    # The background depth grows with the camera's mean height, so the slide must too.
    slide *= 1 + positions_on(slide, MEASURED_TIMES, window)[2].mean() / height
    paths += only(MIDDLE, middles)
    paths = jnp.concatenate([(paths[0] + slide)[None], angles[None], paths[2:]])
    depth = background_depth(trajectory_of(paths, recipe.focal, MEASURED_TIMES, window))
    return Clip(paths, jnp.full(2, scale), recipe.focal, depth, 1 / scale)
