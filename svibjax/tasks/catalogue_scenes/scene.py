"""Draw a scene's random colours, background and light, and turn a record's fields into the renderer's `Scene`."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, uniform
from svibjax.core.types import Tensor
from svibjax.objects.backgrounds import background_names, landscapes
from svibjax.objects.catalogue import FLAT, NATURAL, Catalogue
from svibjax.objects.drawing import drawing_of
from svibjax.objects.modelling import Box
from svibjax.objects.paints import COLOR_DRAWS, draw_colors, linear
from svibjax.objects.places import IS_INDOORS
from svibjax.renderers.assets import MESH
from svibjax.renderers.building import as_arrays
from svibjax.renderers.camera import Camera
from svibjax.renderers.geometry.vectors import floats
from svibjax.renderers.scene import Ambience, Ground, Light, Material, Object, Scene
from svibjax.renderers.shading.landscape import Site
from svibjax.renderers.shading.textures import Texture
from svibjax.tasks.catalogue_scenes.boxes import UP, about_z, stretched
from svibjax.tasks.catalogue_scenes.rng import Rng

SCENE_FIELDS = ("variants", "sizes", "colors", "focal", "background", "terrain", "sun", "light")
"""The record's fields that stay the same through a clip. A variant of −1 marks an empty slot."""
FRAME_FIELDS = ("positions", "rotations", "camera_position", "camera_rotation")
"""The record's fields that have a row for each frame."""
PLACE_FIELDS = (
    *("place", "place_bounds", "wall_color"),
    *("furniture", "furniture_sizes", "furniture_positions", "furniture_yaws", "furniture_colors"),
)
"""The fields that describe the place round a scene, and its furniture. They too stay the same through a clip."""

_ROAD, _COMPLEXION = floats(linear("#5c5d60")), floats([linear("#c8936b"), linear("#6b4529")])
_SUN_RADII = {FLAT: 0.025, NATURAL: 0.07}
_SUNLIGHT = floats([1.0, 0.96, 0.9])


def appearance_words(slots: int) -> int:
    """The number of random uint32 words that `draw_appearance` needs for a scene with this many object slots."""
    return 8 + slots * COLOR_DRAWS


def draw_appearance(words: Array, distance: Array) -> dict[str, Array]:
    """Draw the fields `background`, `terrain`, `sun`, `light` and `colors` from random uint32 `words`.

    `terrain` is the scale, heading and offset of the ground's pattern, `sun` is the direction to the sun, and `light`
    is the strength of the sun and of the sky. The pattern is scaled in proportion to `distance`, the camera's distance
    from the objects.
    """
    rng = Rng(uniform(words[1:]))
    elevation, azimuth = rng.angle(0.0, 40.0, 72.0), rng.angle(0.0)
    level, background = jnp.cos(elevation), below(words[0], len(background_names()))
    plain = jnp.asarray(landscapes().soil + landscapes().cover)[background] / 2
    return {
        "background": background,
        "terrain": jnp.stack(
            [distance * rng.uniform(0.08, 0.14), rng.uniform(0.0, 2 * math.pi), rng.uniform(0.0, 100.0)]
        ),
        "sun": jnp.stack([level * jnp.cos(azimuth), level * jnp.sin(azimuth), jnp.sin(elevation)]),
        "light": jnp.stack([rng.uniform(0.55, 0.9), rng.uniform(0.3, 0.45)]),
        "colors": draw_colors(rng.uniform(shape=((len(words) - 8) // COLOR_DRAWS, COLOR_DRAWS)), plain),
    }


def floor_depth(fields: Mapping[str, Tensor]) -> Array:
    """[3]: the step from a place's floor up to z = 0. It is zero unless the scene stands on a table."""
    return -jnp.asarray(fields["place_bounds"])[1, 0] * UP


def _with_furniture(frame: Mapping[str, Tensor], rows: np.ndarray) -> dict[str, Tensor]:
    """A frame's fields with the furniture as further objects, and all raised so that the floor is at z = 0.

    `rows` is the drawing's row for each variant of the furniture.
    """
    variants, lift = frame["furniture"], floor_depth(frame)
    complexions = np.broadcast_to(_COMPLEXION, (len(variants), 2, 3))
    furniture = {
        "variants": jnp.where(variants >= 0, jnp.asarray(rows)[variants], -1),
        "sizes": frame["furniture_sizes"],
        "colors": jnp.concatenate([frame["furniture_colors"], complexions], axis=1),
        "positions": frame["furniture_positions"],
        "rotations": about_z(frame["furniture_yaws"]),
    }
    joined = {**frame} | {name: jnp.concatenate([frame[name], field]) for name, field in furniture.items()}
    return joined | {name: joined[name] + lift for name in ("positions", "camera_position")}


def _site(frame: Mapping[str, Tensor]) -> Site:
    """The walls, and the rug or the road, of a frame's place. A rug's colour follows from that of the walls."""
    (patch_low, patch_high), (low, high) = jnp.asarray(frame["place_bounds"])
    wall = jnp.asarray(frame["wall_color"])
    is_indoors, rug = jnp.asarray(IS_INDOORS)[frame["place"]], 0.42 * (wall[::-1] / wall.max()) ** 2
    heights = (high - low) * UP * is_indoors
    return Site(
        low * (1 - UP), high * (1 - UP) + heights, wall, patch_low, patch_high, jnp.where(is_indoors, rug, _ROAD)
    )


def build_scene(catalogue: Catalogue, frame: Mapping[str, Tensor], size: tuple[int, int]) -> Scene:
    """Build the renderer's scene from one frame's `SCENE_FIELDS` and `FRAME_FIELDS`. `size` is (height, width).

    If the frame has the `PLACE_FIELDS`, the furniture follows its objects, and the scene is raised by `floor_depth`.
    """
    drawing = drawing_of(catalogue, is_furnished="place" in frame)
    frame = _with_furniture(frame, drawing.furniture) if "place" in frame else frame
    variants, count = jnp.maximum(frame["variants"], 0), frame["variants"].shape[0]
    rows = drawing.sizes, drawing.parts, drawing.paint, drawing.finishes
    own_size, parts, paint, finishes = jax.tree.map(lambda field: jnp.asarray(field)[variants], rows)
    if finishes is not None:
        finishes = finishes._replace(blend=finishes.blend * frame["sizes"].max(axis=1, keepdims=True))
    stretch = (frame["sizes"] / own_size)[:, None]
    center, half, _ = stretched(Box(parts.center, parts.half_size, parts.rotation), stretch)
    fixed = np.broadcast_to(drawing.colors, (count, *drawing.colors.shape))
    tint = jnp.take_along_axis(jnp.concatenate([frame["colors"], fixed], axis=1), paint[..., None], axis=1)
    rounding = parts.rounding * stretch[..., :2].min(axis=-1)
    plain = as_arrays(Object(None, material=Material(color=1.0)))
    objects = jax.tree.map(lambda field: np.broadcast_to(field, (count, *field.shape)), plain)._replace(
        parts=parts._replace(center=center, half_size=half, rounding=rounding, tint=tint),
        position=frame["positions"],
        rotation=frame["rotations"],
        present=frame["variants"] >= 0,
    )
    land = jax.tree.map(lambda field: jnp.asarray(field)[frame["background"]], landscapes(catalogue.look))
    (unit, heading, shift), (sunlight, skylight), sun = frame["terrain"], frame["light"], frame["sun"][None]
    position, (_, down, forward) = frame["camera_position"], frame["camera_rotation"]
    return Scene(
        objects=objects,
        camera=Camera(position, position + forward * (10 * unit), frame["focal"] * (min(size) / size[1]), -down),
        lights=Light(sun, -sun, sunlight * _SUNLIGHT[None], floats([_SUN_RADII[catalogue.look]]), floats([0])),
        ground=as_arrays(Ground()),
        ambience=as_arrays(Ambience(sky=skylight * (0.8 + 0.25 * land.zenith / land.zenith.max()))),
        pixel_filter=np.float32(0.8),
        kinds=tuple(np.unique(np.minimum(drawing.parts.kind, MESH)).tolist()),
        textures=(Texture.PLAIN,),
        tinted=True,
        tone_curve="srgb",
        landscape=land._replace(
            unit=unit, heading=heading, shift=shift, site=_site(frame) if "place" in frame else None
        ),
        finishes=finishes,
        assets=drawing.assets,
    )
