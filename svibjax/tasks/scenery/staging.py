"""From the fields of a record to the renderer's scene, and the random look of one."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.objects.backgrounds import background_names, landscapes
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.modelling import Box
from svibjax.objects.paints import COLOR_DRAWS, draw_colors, fixed_colors
from svibjax.renderers.camera import Camera
from svibjax.renderers.scene import Ambience, Ground, Kind, Light, Material, Object, Scene, as_arrays
from svibjax.renderers.textures import Texture
from svibjax.renderers.vectors import floats
from svibjax.tasks.scenery.boxes import stretched
from svibjax.tasks.scenery.dice import Dice, uniform

SCENE_FIELDS = ("variants", "sizes", "colors", "focal", "background", "terrain", "sun", "light")
"""What stays the same through a clip. A variant of −1 marks an empty slot."""
FRAME_FIELDS = ("positions", "rotations", "camera_position", "camera_rotation")
"""What has a row for each frame."""

_SUN_RADIUS = 0.025
_SUNLIGHT = floats([1.0, 0.96, 0.9])


def look_words(slots: int) -> int:
    """The number of random words that `draw_look` takes."""
    return 8 + slots * COLOR_DRAWS


def draw_look(words: Array, distance: Array) -> dict[str, Array]:
    """Colours, background and light. The ground's pattern is sized to the camera's `distance` from the action."""
    dice = Dice(uniform(words[1:]))
    elevation, azimuth = dice.angle(0.0, 40.0, 72.0), dice.angle(0.0)
    level, background = jnp.cos(elevation), below(words[0], len(background_names()))
    plain = jnp.asarray(landscapes().soil + landscapes().cover)[background] / 2
    return {
        "background": background,
        "terrain": jnp.stack([distance * dice.any(0.08, 0.14), dice.any(0.0, 2 * math.pi), dice.any(0.0, 100.0)]),
        "sun": jnp.stack([level * jnp.cos(azimuth), level * jnp.sin(azimuth), jnp.sin(elevation)]),
        "light": jnp.stack([dice.any(0.55, 0.9), dice.any(0.3, 0.45)]),
        "colors": draw_colors(dice.any(shape=((len(words) - 8) // COLOR_DRAWS, COLOR_DRAWS)), plain),
    }


def stage(catalogue: Catalogue, shot: Mapping[str, Any], size: tuple[int, int]) -> Scene:
    """The scene of one frame, from its `SCENE_FIELDS` and `FRAME_FIELDS`."""
    shapes, variants, count = catalogue.shapes, jnp.maximum(shot["variants"], 0), shot["variants"].shape[0]
    natural, parts, paint = jax.tree.map(lambda field: jnp.asarray(field)[variants], shapes[:3])
    stretch = (shot["sizes"] / natural)[:, None]
    center, half, _ = stretched(Box(parts.center, parts.half_size, parts.rotation), stretch)
    fixed = np.broadcast_to(fixed_colors(), (count, *fixed_colors().shape))
    tint = jnp.take_along_axis(jnp.concatenate([shot["colors"], fixed], axis=1), paint[..., None], axis=1)
    rounding = parts.rounding * stretch[..., :2].min(axis=-1)
    plain = as_arrays(Object(None, material=Material(color=1.0)))
    objects = jax.tree.map(lambda field: np.broadcast_to(field, (count, *field.shape)), plain)._replace(
        parts=parts._replace(center=center, half_size=half, rounding=rounding, tint=tint),
        position=shot["positions"],
        rotation=shot["rotations"],
        present=shot["variants"] >= 0,
    )
    land = jax.tree.map(lambda field: jnp.asarray(field)[shot["background"]], landscapes())
    (unit, heading, shift), (sunlight, skylight), sun = shot["terrain"], shot["light"], shot["sun"][None]
    position, (_, down, forward) = shot["camera_position"], shot["camera_rotation"]
    return Scene(
        objects=objects,
        camera=Camera(position, position + forward * (10 * unit), shot["focal"] * (min(size) / size[1]), -down),
        lights=Light(sun, -sun, sunlight * _SUNLIGHT[None], floats([_SUN_RADIUS]), floats([0])),
        ground=as_arrays(Ground()),
        ambience=as_arrays(Ambience(sky=skylight * (0.8 + 0.25 * land.zenith / land.zenith.max()))),
        pixel_filter=np.float32(0.8),
        kinds=tuple(map(Kind, np.unique(shapes.parts.kind))),
        textures=(Texture.PLAIN,),
        tinted=True,
        tone_curve="srgb",
        landscape=land._replace(unit=unit, heading=heading, shift=shift),
    )
