"""Render dynamics states: as sprites seen from above, or as solids on a table in CLEVR's studio."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.records import Record
from svibjax.objects.paints import linear
from svibjax.renderers.building import make_scene, rotation, sun
from svibjax.renderers.camera import Camera
from svibjax.renderers.rendering import Frame, draw_frame
from svibjax.renderers.scene import Kind, Material, Object, Part, Scene
from svibjax.renderers.settings import Settings
from svibjax.renderers.shading.textures import Texture
from svibjax.renderers.sprites import Sprite, Sprites
from svibjax.tasks.dynamics.looks import in_daylight, studio_of
from svibjax.tasks.dynamics.records import SETTING
from svibjax.tasks.dynamics.vocabulary import (
    OCCLUDER_SIDE,
    PUSHER_HEIGHT,
    PUSHER_RADIUS,
    STUDIO_CAMERA,
    STUDIO_SIDE,
    occluder_height,
)
from svibjax.tasks.factor_worlds.scene import build_solids, build_sprites
from svibjax.tasks.factor_worlds.values import hex_color
from svibjax.tasks.factor_worlds.worlds import CAMERA, LAMPS, World
from svibjax.tasks.rendering import SHARED_OUTPUTS, pixel_field

# The fields that place the bodies in each frame.
POSED = ("positions", "angles", "pusher_positions")
_PER_OBJECT = ("amodal_masks", "boxes_2d", "boxes_3d")
_CAMERA = Camera(STUDIO_CAMERA, target=(0.0, -0.2, 0.0), focal=2.05)
# The studio is rotated about z, so that its backdrop is behind the table and an action's x points right in the image.
_TURN = -math.pi / 2 - math.atan2(CAMERA[1], CAMERA[0])
_WALL_HEIGHT, _WALL_WIDTH = 0.24, 0.16
# The pusher's possible colours in order of preference, in 2D (False) and 3D (True).
_PUSHER_COLORS = {
    False: ("#ffffff", "#a0a0a0", "#ffe0a0", "#c0a0ff"),
    True: ("#202020", "#ffffff", "#604020", "#402060"),
}


def _rgb(color: str) -> np.ndarray:
    return np.array(list(bytes.fromhex(hex_color(color)[1:])), np.float32) / 255


def _pusher_color(world: World) -> str:
    """The first of the pusher's colours that is far from every object colour, or else the furthest one."""
    taken = np.stack([*map(_rgb, world.space.values("color") or ("white",))])
    return max(_PUSHER_COLORS[world.is_3d], key=lambda code: min(0.5, np.abs(taken - _rgb(code)).max(axis=1).min()))


def _sprites(world: World, moment: Record) -> Sprites:
    """The 2D scene of one state: the objects, then the pusher, then the occluders."""
    objects = build_sprites(world, jnp.maximum(moment.factors, 0), moment)
    plates = moment.get("occluders", np.zeros((0, 2), np.float32))

    def joined(own: Array, pusher: object, plate: object) -> Array:
        return jnp.concatenate([own, np.array([pusher, *[plate] * len(plates)], own.dtype)])

    return objects._replace(
        shape=joined(objects.shape, Sprite.CIRCLE, Sprite.SQUARE),
        position=jnp.concatenate([moment.positions, moment.pusher_positions[None], plates]),
        size=joined(objects.size, PUSHER_RADIUS * math.sqrt(math.pi), OCCLUDER_SIDE),
        color=joined(objects.color, _rgb(_pusher_color(world)), (0.3,) * 3),
        rotation=joined(moment.angles, 0, 0),
        layer=np.float32(0),
        present=joined(moment.object_present, True, True),
    )


@functools.cache
def _furniture(world: World, occluders: int, parts: int) -> Object:
    """The 3D objects that are the same in every scene: the pusher, the occluders and the four walls.

    The walls are in their places. The pusher and occluders stand over the origin, for `_solids` to move. Each
    object is padded to this number of `parts`.
    """
    half, radius, plate = STUDIO_SIDE / 2, PUSHER_RADIUS * STUDIO_SIDE, OCCLUDER_SIDE * STUDIO_SIDE / 2
    grey, above = Material(color=(0.35,) * 3), occluder_height(world)
    puck = Part(Kind.CYLINDER, (radius, radius, PUSHER_HEIGHT / 2), rounding=0.04)
    objects = [Object(puck, (0, 0, PUSHER_HEIGHT / 2), material=Material(linear(_pusher_color(world)), gloss=0.05))]
    objects += [Object(Part(Kind.BOX, (plate, plate, 0.04), rounding=0.02), (0, 0, above), material=grey)] * occluders
    wall = Part(Kind.BOX, (half + _WALL_WIDTH, _WALL_WIDTH / 2, _WALL_HEIGHT / 2), rounding=0.02, casts_shadow=False)
    for turn in (rotation(z=side * math.pi / 2) for side in range(4)):
        objects.append(
            Object(
                wall, turn @ np.array([0, half + _WALL_WIDTH / 2, _WALL_HEIGHT / 2], np.float32), turn, material=grey
            )
        )
    padding = [puck._replace(present=False)] * (parts - 1)
    objects = [each._replace(parts=[each.parts, *padding]) for each in objects]
    return make_scene(objects, _CAMERA, [sun((0, 0, 1), 0.0)]).objects


def _solids(world: World, moment: Record) -> Scene:
    """The 3D scene of one state: the objects, then the pusher, the occluders and the walls."""

    def on_floor(places: Array) -> Array:
        return (places - 0.5) * STUDIO_SIDE

    plates = moment.get("occluders", np.zeros((0, 2), np.float32))
    staging = Record(
        positions=on_floor(moment.positions),
        camera=moment.get("camera", np.array(_CAMERA.position, np.float32)),
        ground=moment.ground if world.grounds else 0,
        lights=np.array(list(LAMPS.values()), np.float32),
    )
    scene = build_solids(world, studio_of(world), jnp.maximum(moment.factors, 0), staging)
    objects = scene.objects._replace(
        rotation=jax.vmap(lambda angle: rotation(z=angle))(moment.angles), present=moment.object_present
    )
    furniture = _furniture(world, len(plates), objects.parts.kind.shape[1])
    places = on_floor(jnp.concatenate([moment.pusher_positions[None], plates]))
    furniture = furniture._replace(position=jnp.asarray(furniture.position).at[: len(places), :2].set(places))
    turn = rotation(z=_TURN)
    position, axis = ((vectors[:, None] * turn).sum(axis=-1) for vectors in scene.lights[:2])
    scene = dataclasses.replace(
        scene,
        objects=jax.tree.map(lambda *leaves: jnp.concatenate(leaves), objects, furniture),
        camera=scene.camera._replace(target=jnp.array(_CAMERA.target, jnp.float32), focal=jnp.float32(_CAMERA.focal)),
        lights=scene.lights._replace(position=position, axis=axis),
        ground=scene.ground._replace(heading=scene.ground.heading + _TURN),
        kinds=tuple(sorted({*scene.kinds, Kind.BOX, Kind.CYLINDER})),
        textures=tuple(sorted({*scene.textures, Texture.PLAIN})),
    )
    return in_daylight(world, scene, moment) if "sun" in moment else scene


@dataclasses.dataclass(frozen=True)
class ClipRenderer:
    """Renders the frames numbered `frames` of one device's episodes. Optical flow leads to the next step."""

    world: World
    frames: tuple[int, ...]
    settings: Settings

    def __call__(self, softness: Array, episodes: Record) -> dict[str, Array]:
        build, count = functools.partial(_solids if self.world.is_3d else _sprites, self.world), len(episodes.factors)

        def moments(times: np.ndarray) -> Record:
            fields = {name: episodes[name][:, times] for name in POSED}
            for name in {"factors", "object_present", *SETTING} & episodes.keys():
                fields[name] = jnp.repeat(episodes[name][:, None], len(times), axis=1)
            if "step_factors" in episodes:
                fields["factors"] = episodes.step_factors[:, times]
            return Record({name: field.reshape(-1, *field.shape[2:]) for name, field in fields.items()})

        def draw(moment: Record, following: Record | None) -> Frame:
            frame = draw_frame(scene := build(moment), following and build(following), softness, self.settings)
            return _without_walls(frame, len(scene.objects.scale) - 4) if isinstance(scene, Scene) else frame

        times, last = np.array(self.frames), episodes.positions.shape[1] - 1
        following = moments(np.minimum(times + 1, last)) if "flow" in self.settings.outputs else None
        drawn = jax.vmap(draw)(moments(times), following)
        fields = {"frame_numbers": jnp.tile(times.astype(np.int32), (count, 1))}
        for name, field in drawn.items():
            field = field.reshape(count, len(times), *field.shape[1:])
            fields[pixel_field("frames", name)] = field[:, 0] if name in SHARED_OUTPUTS else field
        return fields


def _without_walls(frame: Frame, kept: int) -> Frame:
    """Make the walls background, by keeping only the first `kept` objects in the mask and the per-object outputs."""
    lists = {name: frame[name][:kept] for name in _PER_OBJECT if name in frame}
    return frame.replace(mask=jnp.where(frame.mask > kept, np.uint8(0), frame.mask), **lists)
