"""Build the scene that the renderer draws from an episode's factors and geometry.

The *studio* is the setting of a 3D world: its floor, backdrop, lamps and camera. A *unit shape* is a shape at size 1.
"""

import dataclasses
import functools
import importlib.resources
import json
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.records import Record
from svibjax.core.types import Document, T, Tensor
from svibjax.objects.paints import linear
from svibjax.objects.sources import is_image_file, pinned_image
from svibjax.renderers.assets import IMAGE, Assets
from svibjax.renderers.building import lamp, make_scene, numbered, stack_records, sun
from svibjax.renderers.camera import Camera
from svibjax.renderers.scene import Ambience, Ground, Material, Object, Scene
from svibjax.renderers.shading.images import ImageTexture
from svibjax.renderers.shading.textures import Texture
from svibjax.renderers.sprites import Sprites
from svibjax.tasks.factor_worlds.shapes import WRAPPED, unit_shapes
from svibjax.tasks.factor_worlds.values import SPRITES, TEXTURES, hex_color
from svibjax.tasks.factor_worlds.worlds import CAMERA, FOCAL, LAMPS, World

_SUN = (0.414, -0.195, 0.889)
# The studio's backdrop is a sweep: a floor that curves up into a wall. These are its direction and its profile.
_SWEEP_HEADING = math.atan2(0.429, -0.903)
_SWEEP_DISTANCES = (4, 8, 10, 12, 14, 15, 16, 17, 18)
_SWEEP_HEIGHTS = {
    "clevr": (0.03, 0.14, 0.30, 0.65, 1.60, 2.73, 5.25, 11.3, 22.1),
    "clevrtex": (0.01, 0.06, 0.12, 0.25, 0.54, 0.81, 1.27, 2.09, 3.78),
}
_TONE_CURVES = {"clevr": "srgb", "clevrtex": "filmic"}
# The grey that replaces a texture's own colour in a world with a colour factor, which then multiplies it.
_TINTED_TEXTURE_GRAY = 0.6
# Texture scales that make an image as high as a unit shape, or four units high on the ground.
_IMAGE_SCALE, _GROUND_IMAGE_SCALE = 0.5, 0.25


class StudioTables(NamedTuple):
    """The lookup tables from which a 3D world's scenes are assembled.

    Attributes:
        studio: A scene with one object for each shape, and everything that never varies between episodes.
        materials: One row for each value of the material factor.
        relief: For each material, the distance by which its bumps enlarge a unit shape.
        grounds: One row for each material of the ground.
    """

    studio: Scene
    materials: Material
    relief: Array
    grounds: Material


@functools.cache
def calibration() -> Document:
    """The physical constants that renderers/calibrate.py fits to the published training episodes."""
    return json.loads(
        (importlib.resources.files("svibjax.tasks.factor_worlds") / "calibration.json").read_text("utf-8")
    )


def _material(name: str, constants: Document) -> Material:
    """A renderer's material from its calibrated constants, with the procedural texture of that name if there is one."""
    optics = {key: value for key, value in constants.items() if key != "relief"}
    return Material(**optics, texture=Texture.__members__.get(name.upper(), Texture.PLAIN))


def make_studio(world: World, constants: Document) -> StudioTables:
    """Build a 3D world's lookup tables. `constants` has the structure of `calibration()`, and may be traced."""
    world_constants = constants[world.name]
    optics = constants["clevr"]["materials"] | constants["clevrtex"]["materials"]
    if "color" in world.space.names:  # the colour factor replaces a texture's own colour, and the pattern stays
        optics |= {name: optics[name] | {"color": _TINTED_TEXTURE_GRAY} for name in TEXTURES}
    finishes = world.space.values("material") or ("rubber",)
    images: dict[ImageTexture, int] = {}

    def material(name: str, known: Document, scale: float) -> Material:
        if not is_image_file(name):
            return _material(name, known[name])
        texture = numbered(pinned_image(world.asset(name), world.asset_folder), images)
        return Material(color=0.9, gloss=0.02, roughness=0.5, texture=texture, texture_scale=scale)

    materials = [material(name, optics, _IMAGE_SCALE) for name in finishes]
    grounds = [
        material(name, world_constants["grounds"], _GROUND_IMAGE_SCALE)
        for name in world.grounds or world_constants["grounds"]
    ]
    shapes = unit_shapes(world, constants["shapes"])
    studio = make_scene(
        [
            Object(parts, blend=constants["shapes"].get(name, {}).get("blend", 0.0), wrap=name in WRAPPED)
            for name, parts in zip(world.space.values("shape"), shapes, strict=True)
        ],
        Camera(CAMERA, focal=FOCAL),
        [
            *(lamp(place, **world_constants["lights"][name]) for name, place in LAMPS.items()),
            sun(_SUN, **world_constants["lights"]["sun"]),
        ],
        Ground(
            grounds[0]._replace(texture=Texture.PLAIN), _SWEEP_HEADING, _SWEEP_DISTANCES, _SWEEP_HEIGHTS[world.name]
        ),
        Ambience(**world_constants["ambience"]),
        pixel_filter=world_constants["pixel_filter"],
        tone_curve=_TONE_CURVES[world.name],
    )
    textures = tuple(sorted({min(item.texture, IMAGE) for item in materials + grounds}))
    studio = dataclasses.replace(studio, textures=textures, assets=Assets(studio.assets.meshes, tuple(images)))
    relief = jnp.array([optics.get(name, {}).get("relief", 0.0) for name in finishes], jnp.float32)
    return StudioTables(studio, stack_records(materials), relief, stack_records(grounds))


def rows_of(table: T, indices: Tensor | int) -> T:
    """Index every array of a table by `indices`.

    A NumPy array whose rows are all equal stays a NumPy constant, which the renderer compiles into its shaders.
    """

    def rows(column: Tensor) -> Tensor:
        if isinstance(column, np.ndarray) and (column == column[0]).all():
            return np.broadcast_to(column[0], (*np.shape(indices), *column.shape[1:]))
        return jnp.asarray(column)[indices]

    return jax.tree.map(rows, table)


def _column(world: World, factors: Array, name: str) -> Array:
    """Each object's index for one factor, or zeros if the world does not have that factor."""
    return world.space.column(factors, name) if name in world.space.names else jnp.zeros(len(factors), jnp.int32)


def _sizes(world: World, factors: Array) -> Array:
    return world.by_size(np.array(world.space.sizes, np.float32), factors)


def _colors(world: World, factors: Array) -> Array:
    """Each object's RGB colour [O, 3]: linear in a 3D world, and as displayed in a 2D world."""
    codes = map(hex_color, world.space.values("color") or ("white",))
    table = [linear(code) if world.is_3d else np.array(list(bytes.fromhex(code[1:]))) / 255 for code in codes]
    return rows_of(jnp.asarray(np.array(table, np.float32)), _column(world, factors, "color"))


def build_sprites(world: World, factors: Array, episode: Record) -> Sprites:
    """The 2D scene of one frame. As in the published images, sprites are painted in order of colour index, then x."""
    shapes, column = world.space.values("shape"), world.space.column(factors, "shape")
    sprites = Sprites(
        shape=column if shapes == SPRITES else rows_of(np.array([*map(SPRITES.index, shapes)], np.int32), column),
        position=episode.positions,
        size=_sizes(world, factors),
        color=_colors(world, factors),
        layer=2 * _column(world, factors, "color").astype(jnp.float32) + episode.positions[:, 0],
        background=np.zeros(3, np.float32),
    )
    return sprites._replace(present=column >= 0) if world.is_padded else sprites


def build_solids(world: World, props: StudioTables, factors: Array, episode: Record) -> Scene:
    """The 3D scene of one frame, from factors [O, F] and the episode's positions, camera, lights and ground.

    `props` holds the world's lookup tables, from `make_studio`.
    """
    studio, sizes = props.studio, _sizes(world, factors)
    objects = rows_of(studio.objects, world.space.column(factors, "shape"))
    if world.is_padded:
        objects = objects._replace(present=factors[:, 0] >= 0)
    material, relief = rows_of((props.materials, props.relief), _column(world, factors, "material"))
    if "color" in world.space.names:
        material = material._replace(color=material.color * _colors(world, factors))
    parts = objects.parts._replace(
        half_size=objects.parts.half_size + relief[:, None, None], rounding=objects.parts.rounding + relief[:, None]
    )
    position = jnp.concatenate([episode.positions, sizes[:, None]], axis=1)
    lamps = lamp(episode.lights, power=1.0)
    return dataclasses.replace(
        studio,
        objects=objects._replace(parts=parts, position=position, scale=sizes, material=material),
        camera=studio.camera._replace(position=episode.camera),
        lights=studio.lights._replace(
            position=jnp.concatenate([lamps.position, studio.lights.position[len(LAMPS) :]]),
            axis=jnp.concatenate([lamps.axis, studio.lights.axis[len(LAMPS) :]]),
        ),
        ground=studio.ground._replace(material=rows_of(props.grounds, episode.get("ground", 0))),
    )


def build_scene(world: World, factors: Array, episode: Record) -> Scene | Sprites:
    """The 2D or 3D scene of one frame of one episode, whose objects have `factors` [O, F]."""
    if world.is_3d:
        return build_solids(world, make_studio(world, calibration()), factors, episode)
    return build_sprites(world, factors, episode)
