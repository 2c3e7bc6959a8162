"""Choose how a question picks out its targets: by an outline, or on the hard level by words alone where they can.

The words must pick out the same object in every sibling, so they say nothing about the answer.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.renderers.geometry.vectors import larger
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.references import Lineup, Way, draw_color_names, singles_out
from svibjax.tasks.motion.labels.trajectories import Trajectory, image_distance
from svibjax.tasks.motion.sampler.casts import Dimensions, categories_of_variants
from svibjax.tasks.motion.sampler.goals import Goal
from svibjax.tasks.motion.sampler.setting import Siblings
from svibjax.tasks.motion.vocabulary import ANCHORED_WAYS, OUTLINE, STRIDE

_WAYS = np.arange(len(Way), dtype=np.int32)
# A flyer's distance from anything shows only in its shadow, which is too faint a clue to name it by.
_IN_AIR = np.isin(_WAYS, [Way.COLOR, Way.LEFTMOST, Way.RIGHTMOST])
_ON_GROUND = ~np.isin(_WAYS, [Way.NOUN, Way.ON])
_LEAST_ANCHOR_SIDE, _MOST_ANCHOR_OFFSET = 0.06, 0.42  # in sides of the image; the offset is from its middle


def draw_colors(catalogue: Catalogue, words: Array, variants: Array) -> Array:
    """[O]: a named colour for each object that shares its noun with another of the cast, and −1 for the rest."""
    categories = jnp.where(variants < 0, -1, jnp.asarray(categories_of_variants(catalogue))[variants])
    has_rival = (categories[:, None] == categories[None]).sum(axis=1) > 1
    return draw_color_names(catalogue, words, jnp.where(has_rival, categories, -1))


def _are_plain_to_see(pose: Trajectory, sized: Dimensions) -> Array:
    """Whether both actors are in the picture, large enough to be recognised, and apart from each other."""
    first, second = seen = [pose.project(actor) for actor in pose.actors]
    zooms = jnp.stack([pose.focal / larger(each.z, 1e-3) for each in seen])
    is_inside = jnp.abs(jnp.stack([first.x, first.y, second.x, second.y])).max() < _MOST_ANCHOR_OFFSET
    is_apart = image_distance(first, second) > 0.65 * (sized.radius * zooms).sum()
    return is_inside & is_apart & (sized.side * zooms > _LEAST_ANCHOR_SIDE).all()


def draw_references(
    catalogue: Catalogue, words: Array, goal: Goal, siblings: Siblings, scene: dict[str, Array]
) -> Array:
    """[2]: for each actor, a `Way` to tell it from the others of its noun in the window's first frame, or `OUTLINE`.

    The ways that hold are equally likely, by one of the two random `words`. An anchor is always the other actor.
    """
    categories, rows = scene["categories"], np.arange(2)

    def ways_in(pose: Trajectory, sized: Dimensions) -> Array:
        """[ways, 2], in one sibling."""
        positions = jnp.concatenate([jnp.stack([actor.stack() for actor in pose.actors]), scene["positions"][0, 2:]])
        camera = Pinhole(pose.camera.stack(), pose.rotation(), pose.focal)
        holds = singles_out(Lineup(categories, scene["color_names"], positions, scene["sizes"], camera))
        return holds[:, rows, 1 - rows] & (_are_plain_to_see(pose, sized) | ~np.isin(_WAYS, ANCHORED_WAYS))[:, None]

    starts = siblings.at(slice(None), STRIDE * goal.window[0])
    holds = jax.vmap(ways_in)(starts._replace(focal=siblings.poses.focal), siblings.sized).all(axis=0)
    are_confusable = jnp.asarray(facts(catalogue).alike)[categories[0], categories[1]] & (
        categories[0] != categories[1]
    )
    has_rival = (categories[:2, None] == categories[None]).sum(axis=1) > 1
    holds &= jnp.where(goal.is_in_air, _IN_AIR, _ON_GROUND)[:, None] & (has_rival & ~are_confusable)[None]
    ranks = jnp.cumsum(holds, axis=0, dtype=jnp.int32)
    drawn = (ranks <= below(words, jnp.maximum(ranks[-1], 1))[None]).sum(axis=0, dtype=jnp.int32)
    return jnp.where(holds.any(axis=0), drawn, OUTLINE)
