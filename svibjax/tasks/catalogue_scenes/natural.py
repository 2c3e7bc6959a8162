"""Replace a sampled scene's random colours and background with those of its look, and with the colours that it names.

The new values depend only on the objects' nouns and on the random values that they replace, so they reveal no more
about a label than the nouns do.
"""

import dataclasses
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.objects.backgrounds import background_names, landscapes
from svibjax.objects.catalogue import FLAT, NATURAL, Catalogue
from svibjax.objects.natural import palettes, settings
from svibjax.objects.paints import contrasted, named_colors
from svibjax.objects.places import flat_backgrounds

FIELDS = ("variants", "colors", "background", "color_names", "place")  # a scene may lack the last two
# Two colours look alike if no channel differs by this much, after a square root has made the steps about even.
_ALIKE = 0.18
_LIGHTENING, _DARKENING = 0.28, 0.55
_LIGHTEST = 0.7  # only lighter colours are darkened, since the inside of a container is mostly in shade
_NAMED_SHADES = np.array([[1], [0.8], [0], [1]], np.float32)  # of the main colour, the trim, the skin and the fur


def _apart_from_containers(colors: Array, is_container: Array) -> Array:
    """Lighten or darken each of the main `colors` [..., O, 3] that would vanish against one of the scene's containers.

    This reads no places, so an object has the same colour whether it is inside or outside.
    """
    tones = jnp.sqrt(colors)
    gaps = jnp.abs(tones[..., :, None, :] - tones[..., None, :, :]).max(axis=-1)
    is_alike = ((gaps < _ALIKE) & is_container[..., None, :]).any(axis=-1) & ~is_container
    shifted = jnp.where(tones.mean(axis=-1, keepdims=True) > _LIGHTEST, tones * _DARKENING, tones + _LIGHTENING)
    return jnp.where(is_alike[..., None], jnp.minimum(shifted**2, 0.9), colors)


def _named(colors: Array, names: Array) -> Array:
    """Give the objects that have one of the `COLOR_NAMES` that colour, for all of their `colors` but the skin's."""
    named = jnp.asarray(named_colors(), jnp.float32)[names][..., None, :] * _NAMED_SHADES
    return jnp.where((names >= 0)[..., None, None] & (_NAMED_SHADES > 0), named, colors)


@dataclasses.dataclass(frozen=True)
class NaturalColors:
    """Recolours a batch of scenes. It is a dataclass so that equal instances share a compiled program.

    Attributes:
        catalogue: The objects, whose nouns each have a palette and may belong indoors or outdoors.
        setting_slots: How many leading object slots vote on whether the background is indoors or outdoors, in a
            scene that has no place.
    """

    catalogue: Catalogue
    setting_slots: int

    def __call__(self, _: None, scenes: Mapping[str, Array]) -> dict[str, Array]:
        variants, colors, background = (scenes[name] for name in FIELDS[:3])
        names = scenes.get("color_names", jnp.full_like(variants, -1))
        if self.catalogue.look != FLAT:
            colors = self._colors(variants, colors, names)
            background = background if "place" in scenes else self._background(variants, background)
        elif "place" in scenes:
            background, land = jnp.asarray(flat_backgrounds())[background], landscapes()
            plain = jnp.asarray(land.soil + land.cover)[background][..., None, None, :] / 2
            colors = colors.at[..., :2, :].set(contrasted(colors[..., :2, :], plain))
        return {"colors": _named(colors, names), "background": background}

    def _colors(self, variants: Array, colors: Array, names: Array) -> Array:
        rows, table = jnp.maximum(variants, 0), jnp.asarray(palettes(self.catalogue))
        # The low digits of a random colour serve as fresh random numbers, so no key is needed.
        choice, brightness = (colors[..., 0, channel] * 97 % 1 for channel in range(2))
        chosen = table[rows, (choice * table.shape[1]).astype(jnp.int32) % table.shape[1]]
        chosen = jnp.minimum(chosen * (0.85 + 0.3 * brightness)[..., None, None], 0.9)
        holds = [each.role == "container" for each in self.catalogue.categories for _ in each.variants]
        colors = _named(jnp.concatenate([chosen, colors[..., 2:, :]], axis=-2), names)
        is_container = jnp.asarray(holds)[rows] & (variants >= 0)
        return colors.at[..., 0, :].set(_apart_from_containers(colors[..., 0, :], is_container))

    def _background(self, variants: Array, background: Array) -> Array:
        votes = jnp.where(variants < 0, 0, jnp.asarray(settings(self.catalogue))[variants])
        # The first half of the backgrounds are outdoors, and the second half indoors. A tie keeps the sampled one.
        votes, half = votes[..., : self.setting_slots].sum(axis=-1), len(background_names(NATURAL)) // 2
        return jnp.where(votes == 0, background, background % half + jnp.where(votes > 0, half, 0))
