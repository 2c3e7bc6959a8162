"""Measure how far an example is from having another answer, so that a curriculum can sort by it."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.tasks.catalogue_scenes.boxes import turned
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, OBJECT, SPATIAL, SUBJECT


def _length(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(axis=-1))


def margins(scene: Clips) -> dict[str, Array]:
    """The fields `margin` and `image_margin` of one still or clip. docs/stupd.md defines them for each sense."""
    centers, sizes, camera = scene.positions[0], scene.sizes, scene.camera_position[0]
    offset, sight = centers[0] - centers[1], (centers[1] - camera)[:2]
    along, across = jnp.stack([(offset[:2] * sight).sum(), offset[0] * sight[1] - offset[1] * sight[0]])
    upright = jnp.abs(scene.rotations[0, 0, 2])  # how far each of the subject's axes points up
    raised = centers[0, 2] - (upright * sizes[0]).sum() / 2
    tipped = jnp.sqrt(jnp.maximum(1 - upright.max() ** 2, 0)) * sizes[0, upright.argmax()]
    past_wall = jnp.abs(turned(scene.rotations[0, 1].T, offset) - scene.cavity[0]) - scene.cavity[1] / 2
    is_member = np.isin(np.arange(len(sizes)), 0, invert=True) & ((scene.roles == SUBJECT) | (scene.roles == OBJECT))
    in_group = jnp.where(is_member, _length(centers - centers[0]), jnp.inf).min()
    by_set = {
        "above": jnp.abs(offset[2]),
        "behind": jnp.abs(jnp.abs(along) - jnp.abs(across)) / (_length(sight) * 2**0.5),
        "on": jnp.maximum(raised, tipped),
        "inside": jnp.abs(past_wall[:2].max()),
        "between": in_group,
        "all_over": in_group,
    }
    margin = _length(scene.positions[:, 0] - centers[0]).max()
    for name, value in by_set.items():
        margin = jnp.where(jnp.asarray(np.isin(SPATIAL, CHOICE_SET_OF[name]))[scene.relation], value, margin)
    depth = ((centers[0] - camera) * scene.camera_rotation[0, 2]).sum()
    return {"margin": margin, "image_margin": margin * scene.focal / depth}
