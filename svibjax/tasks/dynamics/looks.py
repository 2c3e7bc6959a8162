"""How a 3D table looks: its shapes and grounds in the studio, and the natural look, which lights it by day.

A shape that has no outline in the solver, such as a user's mesh, is a *figure*: it stands on a round base, like a game
piece, and the base is what collides. A shape at size 1 fits the cylinder of radius 1 that runs from z = −1 to 1.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from svibjax.core.records import Record
from svibjax.objects import natural
from svibjax.objects.backgrounds import background_names, landscapes
from svibjax.objects.catalogue import NATURAL
from svibjax.objects.paints import linear
from svibjax.renderers.assets import IMAGE
from svibjax.renderers.building import as_arrays, stack_records, sun
from svibjax.renderers.scene import Ambience, Finish, Ground, Kind, Part, Scene
from svibjax.renderers.shading.images import ImageTexture
from svibjax.tasks.dynamics.vocabulary import SHAPES
from svibjax.tasks.factor_worlds.scene import StudioTables, calibration, make_studio
from svibjax.tasks.factor_worlds.worlds import World

# The floors of the natural look. The catalogue's grass is left out, since it would hide green objects.
FLOORS = ("gravel", "asphalt", "pavement", "oak", "pine", "carpet", "office", "tiles", "concrete")
_FIGURE_SCALE = 0.85  # the base takes the rest of the height
_BASE_SHADE = 0.3  # a base is darker than its figure, so that the figure's shape shows against it
_MEAN_GREY = 0.6  # of an object's image, in a world with a colour factor
_FLOOR_UNIT = 1.3  # the length of a unit of the floor's pattern
_SUNLIGHT, _SKYLIGHT = (1.0, 0.96, 0.9), 0.4
_WALL_COLOR = "#8a5c34"
# A picture of the natural look and a gloss, for each material and for the furniture. A texture gets the plain one.
_FINISHES = {"rubber": ("worn", 0.0), "metal": ("brushed", 1.0)}
_PLAIN, _WOOD = ("plain", 0.1), ("wood", 0.25)


def studio_of(world: World) -> StudioTables:
    """The lookup tables of a world's studio, with each figure on its base."""
    constants = calibration()
    if world.grounds:  # CLEVR's studio, with the textured grounds of CLEVRTex
        constants = constants | {"clevr": constants["clevr"] | {"grounds": constants["clevrtex"]["grounds"]}}
    tables = make_studio(world, constants)
    tables = tables._replace(relief=jnp.zeros(len(tables.relief), np.float32))  # bumps would stand out of the outline
    return _on_bases(world, _with_grey_images(tables) if "color" in world.space.names else tables)


@functools.lru_cache(maxsize=256)
def _grey(image: ImageTexture) -> ImageTexture:
    """An image's pattern in light greys."""
    linear_rgb = (image.texels[: image.side**2].view(np.uint8).reshape(image.side, image.side, 4)[..., :3] / 255) ** 2
    level = linear_rgb.mean(axis=-1, keepdims=True) + 1e-3
    return ImageTexture.of(level * (_MEAN_GREY / level.mean()) * [1, 1, 1, 0], image.aspect)


def _with_grey_images(tables: StudioTables) -> StudioTables:
    """Take the colours out of the objects' images, where they would hide the colour factor that multiplies them."""
    images, textures = tables.studio.assets.images, np.asarray(tables.materials.texture)
    greys = [_grey(images[number - IMAGE]) for number in textures[textures >= IMAGE]]
    numbers = np.where(textures >= IMAGE, IMAGE + len(images) + np.cumsum(textures >= IMAGE) - 1, textures)
    assets = dataclasses.replace(tables.studio.assets, images=(*images, *greys))
    return tables._replace(
        studio=dataclasses.replace(tables.studio, assets=assets),
        materials=tables.materials._replace(texture=numbers.astype(np.int32)),
    )


def _on_bases(world: World, tables: StudioTables) -> StudioTables:
    """Shrink each figure, and put its base under it. The base shows the colour factor, whatever colours a mesh has."""
    is_figure = np.array([shape not in SHAPES for shape in world.space.values("shape")])
    if not is_figure.any():
        return tables
    parts, half = tables.studio.objects.parts, 1 - _FIGURE_SCALE
    scale = np.where(is_figure, _FIGURE_SCALE, 1).astype(np.float32)[:, None, None]
    parts = parts._replace(
        half_size=parts.half_size * scale,
        center=parts.center * scale + (1 - scale) * np.array([0, 0, 1], np.float32),
        rounding=parts.rounding * scale[..., 0],
    )
    bases = stack_records(
        [
            Part(Kind.CYLINDER, (1, 1, half), (0, 0, half - 1), rounding=0.04, tint=_BASE_SHADE, present=each)
            for each in is_figure
        ]
    )
    parts = jax.tree.map(lambda own, base: np.concatenate([own, base[:, None]], axis=1), parts, bases)
    return tables._replace(
        studio=dataclasses.replace(tables.studio, objects=tables.studio.objects._replace(parts=parts), tinted=True)
    )


def _finishes(world: World, scene: Scene, moment: Record) -> Finish:
    """The finish [objects, parts] of each part: by its material for an object, plain for the pusher, and else wood."""
    materials = world.space.values("material") or ("rubber",)
    listed = [*(_FINISHES.get(name, _PLAIN) for name in materials), _PLAIN, _WOOD]
    slots, (count, parts) = len(moment.factors), scene.objects.parts.kind.shape
    own = world.space.column(moment.factors, "material") if len(materials) > 1 else np.zeros(slots, np.int32)
    rows = jnp.concatenate(
        [jnp.maximum(own, 0), len(materials) + np.minimum(np.arange(count - slots, dtype=np.int32), 1)]
    )
    rows = jnp.broadcast_to(rows[:, None], (count, parts))
    picture = jnp.array([~natural.handle_of(name) for name, _ in listed], jnp.int32)[rows]
    gloss = jnp.array([gloss for _, gloss in listed], jnp.float32)[rows]
    return Finish(picture, picture, picture, picture, scene.objects.parts.half_size + 0.01, gloss, 0 * gloss)


def in_daylight(world: World, scene: Scene, moment: Record) -> Scene:
    """Turn the studio's scene of one state into the natural look. The objects keep their shapes and colours."""
    row = jnp.array([*map(background_names(NATURAL).index, FLOORS)], jnp.int32)[moment.ground]
    land = jax.tree.map(lambda field: jnp.asarray(field)[row], landscapes(NATURAL))
    # The look's own images come first in the atlas, so the numbers of a user's images move up.
    images, material = natural.images(), scene.objects.material
    is_wooden = np.arange(len(material.color)) > len(moment.factors)
    material = material._replace(
        color=jnp.where(is_wooden[:, None], linear(_WALL_COLOR), material.color),
        texture=jnp.where(material.texture >= IMAGE, material.texture + len(images), material.texture),
    )
    return dataclasses.replace(
        scene,
        objects=scene.objects._replace(material=material),
        lights=stack_records([sun(moment.sun, 2.3, _SUNLIGHT, radius=0.07)]),
        ground=as_arrays(Ground()),
        ambience=as_arrays(Ambience(sky=_SKYLIGHT)),
        tinted=True,
        landscape=land._replace(unit=np.float32(_FLOOR_UNIT), heading=40 * moment.sun[0], shift=50 * moment.sun[1]),
        finishes=_finishes(world, scene, moment),
        assets=dataclasses.replace(scene.assets, images=(*images, *scene.assets.images)),
    )
