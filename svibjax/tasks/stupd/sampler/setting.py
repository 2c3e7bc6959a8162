"""Choose a scene's place and its landmarks' noun, and furnish the place round the paths of the scene's objects."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.objects.modelling import Box
from svibjax.renderers.geometry.vectors import compose
from svibjax.renderers.shading.noise import cell_value
from svibjax.tasks.catalogue_scenes.boxes import about_z, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.furnishing import FURNITURE_COUNTS, draw_place, furnish
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.sampler.actors import all_dimensions
from svibjax.tasks.stupd.sampler.casting import all_casts, can_be_landmark, in_supercategory
from svibjax.tasks.stupd.vocabulary import NOBODY, Partner, column

# An occluder could hide a contact or the end of a path, so only the stills of two peers get any.
_IS_OCCLUDED = (column("partner") == Partner.PEER) & ~column("dynamic") & ~column("is_group")
_HAS_ROUTE = np.isin(column("partner"), (Partner.TRACK, Partner.TUNNEL))


def choose_place(catalogue: Catalogue, word: Array, bind: Array, is_everyday: bool) -> Array:
    """Draw one of the places in which a `bind` (subject, relation, object) can be seen, from a random uint32."""
    subjects, objects = map(jnp.asarray, all_casts(catalogue, is_everyday))
    return draw_place(word, subjects[bind[1], bind[0]] & objects[bind[1], bind[2]])


def choose_landmark(catalogue: Catalogue, word: Array, categories: Array, place: Array) -> Array:
    """Draw a category that belongs in `place`, is about as large as the two `categories`, and looks like neither."""
    known, starts = facts(catalogue), [category.variants.start for category in catalogue.categories]
    bulks, categories = (
        jnp.log(all_dimensions(catalogue).bulk[starts]),
        jnp.where(categories < 0, categories[0], categories),
    )
    excess = bulks - bulks[categories].min()
    merits = 0.25 * cell_value(below(word, 2**21), np.arange(len(starts), dtype=np.float32))
    merits -= jnp.maximum(excess, -4 * excess) + 2.0 * in_supercategory(catalogue, "flyer")
    merits -= 1.5 * ~jnp.asarray(known.on_ground)[:, place]
    is_unlike = ~jnp.asarray(known.alike)[categories].any(axis=0)
    return jnp.where(is_unlike & can_be_landmark(catalogue), merits, -jnp.inf).argmax().astype(jnp.int32)


def furnished(
    catalogue: Catalogue, key: Array, scene: Clips, place: Array, level: Array, angle: Array
) -> dict[str, Array]:
    """The fields of a scene's place. Its walls lie at `angle` radians, or else along its track or tunnel."""
    route = scene.rotations[0, 1, :, 0]
    angle = jnp.where(jnp.asarray(_HAS_ROUTE)[scene.relation], jnp.arctan2(route[1], route[0]), angle)
    into_place = about_z(-angle)
    centers, halves = (
        turned(into_place, scene.positions),
        turned(jnp.abs(compose(into_place, scene.rotations)), scene.sizes / 2),
    )
    low, high = (centers - halves).min(axis=0), (centers + halves).max(axis=0)
    swept = Box(
        turned(into_place.T, (low + high) / 2), (high - low) / 2 * (scene.roles != NOBODY)[:, None], into_place.T
    )
    return furnish(
        catalogue,
        key,
        place,
        Pinhole(scene.camera_position[0], scene.camera_rotation[0], scene.focal),
        swept,
        avoid=jnp.stack([scene.subject, scene.object, scene.landmark]),
        count=jnp.asarray(FURNITURE_COUNTS)[level],
        occluders=level * jnp.asarray(_IS_OCCLUDED)[scene.relation],
        heading=angle,
    )
