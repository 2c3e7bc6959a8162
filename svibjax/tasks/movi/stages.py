"""Build the renderer's scene from one frame of a clip: in the studio of the sets A and B, or in daylight.

A *stage* is a function from an example and a frame number to that scene. It is a frozen dataclass, so that equal tasks
share a compiled program.
"""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.records import Record
from svibjax.objects import backgrounds
from svibjax.objects.catalogue import NATURAL
from svibjax.objects.sources import Source, pinned_image
from svibjax.renderers.building import lamp, make_scene, stack_records, sun
from svibjax.renderers.camera import Camera
from svibjax.renderers.scene import UPRIGHT, Ambience, Ground, Material, Object, Scene
from svibjax.renderers.shading.panoramas import with_panorama
from svibjax.tasks.catalogue_scenes.boxes import turned
from svibjax.tasks.catalogue_scenes.scene import build_scene
from svibjax.tasks.factor_worlds.scene import calibration, rows_of
from svibjax.tasks.movi.backgrounds import background_names
from svibjax.tasks.movi.recipes import Models
from svibjax.tasks.movi.shapes import BLENDS, unit_parts
from svibjax.tasks.movi.vocabulary import CLEVR_CAMERA, LIGHTS

# Kubric's key, back and fill lamps, as their power, colour and radius, and the power of its sun.
_LAMPS = ((100.0, (1.0, 0.93, 0.82), 0.28), (50.0, (1.0, 1.0, 1.0), 0.56), (30.0, (0.76, 0.82, 1.0), 0.28))
_SUN_POWER = 0.45
_AMBIENT = 0.075  # Kubric's ambient light of 0.05, and what its dome reflects
# Kubric's metal and rubber, in the order of the factor "material".
_MATERIALS = (
    Material(metallic=1.0, roughness=0.2, haze=0.0),
    Material(gloss=0.026, sheen=0.1, roughness=0.7, haze=0.0),
)
# The profile of the wall that stands for Kubric's dome, behind the scene as the camera sees it.
_WALL_DISTANCES, _WALL_HEIGHTS = (40.0, 60.0, 80.0), (0.0, 6.0, 26.0)


def _pose_at(clip: Record, name: str, time: Array) -> Array:
    """The field `name` at a frame number from −1 to T. Outside the clip, the fields `start_` and `end_` give it."""
    path = jnp.asarray(clip[name])
    inside = path[jnp.clip(time, 0, len(path) - 1)]
    before, after = (clip.get(f"{end}_{name}", inside) for end in ("start", "end"))
    return jnp.where(time < 0, before, jnp.where(time < len(path), inside, after))


def camera_at(clip: Record, time: Array) -> Camera:
    """The camera at a frame number from −1 to T. Outside the clip, it keeps its velocity."""

    def along(path: Array) -> Array:
        nearest, inward = (jnp.clip(each, 0, len(path) - 1) for each in (time, jnp.where(time < 0, 1, len(path) - 2)))
        return jnp.where(nearest == time, path[nearest], 2 * path[nearest] - path[inward])

    position, target = (along(jnp.asarray(clip[name])) for name in ("camera_positions", "camera_targets"))
    return Camera(position, target, clip.focal, np.array([0, 0, 1], np.float32))


def model_poses(models: Models, clip: Record, time: Array) -> tuple[Array, Array]:
    """The world positions [O, 3] of the origins of the objects' models, and their rotations [O, 3, 3]."""
    positions, rotations = (_pose_at(clip, name, time) for name in ("positions", "rotations"))
    centers = jnp.asarray(models.solids.center, jnp.float32)[jnp.maximum(clip.variants, 0)]
    return positions - turned(rotations, centers * clip.sizes[:, None]), rotations


@functools.cache
def _studio(shapes: tuple[str, ...]) -> Scene:
    """A scene with one object for each shape, and with everything that no clip changes."""
    gains = calibration()["clevr"]["ambience"] | {"sky": _AMBIENT, "backdrop": 0.0}
    studio = make_scene(
        [Object(unit_parts(shape), blend=BLENDS.get(shape, 0.0)) for shape in shapes],
        Camera(CLEVR_CAMERA),
        [*(lamp(place, *optics) for place, optics in zip(LIGHTS, _LAMPS, strict=False)), sun(LIGHTS[3], _SUN_POWER)],
        Ground(Material(haze=0.0)),
        Ambience(**gains),
        tone_curve="fast-filmic",
    )
    return dataclasses.replace(studio, ball_bounces=True)


@dataclasses.dataclass(frozen=True)
class StudioStage:
    """The stage of the sets A and B: a matte floor under CLEVR's three lamps and its sun.

    Attributes:
        models: The shapes.
        has_wall: Whether the floor curves up in the distance, for a camera that can see the horizon.
    """

    models: Models
    has_wall: bool

    def __call__(self, clip: Record, time: Array) -> Scene:
        studio, camera = _studio(self.models.studio_shapes), camera_at(clip, time)
        position, rotation = model_poses(self.models, clip, time)
        material = rows_of(stack_records(_MATERIALS), jnp.maximum(clip.factors[:, -1], 0))._replace(color=clip.colors)
        objects = rows_of(studio.objects, jnp.maximum(clip.variants, 0))._replace(
            position=position, rotation=rotation, scale=clip.sizes, material=material, present=clip.object_present
        )
        axis = lamp(clip.lights, 1.0).axis
        lights = studio.lights._replace(position=jnp.concatenate([clip.lights[:3], -axis[3:]]), axis=axis)
        ground = studio.ground._replace(material=studio.ground.material._replace(color=clip.floor_color))
        if self.has_wall:
            x, y, _ = clip.camera_positions[len(clip.camera_positions) // 2]
            distances, heights = (np.array(each, np.float32) for each in (_WALL_DISTANCES, _WALL_HEIGHTS))
            ground = ground._replace(heading=jnp.arctan2(-y, -x), distances=distances, heights=heights)
        return dataclasses.replace(studio, objects=objects, camera=camera, lights=lights, ground=ground)


@dataclasses.dataclass(frozen=True)
class DaylightStage:
    """The stage of the sets C to E: the catalogue's objects in its natural look, in a landscape or a panorama.

    Attributes:
        models: The objects.
        panoramas: A user's images, which replace the landscapes; or none.
        folder: The folder of those images. Comparisons ignore it, because each source has its file's hash.
    """

    models: Models
    panoramas: tuple[Source, ...] = ()
    folder: str = dataclasses.field(default="", compare=False)

    def __call__(self, clip: Record, time: Array) -> Scene:
        catalogue, camera = self.models.catalogue, camera_at(clip, time)
        assert catalogue is not None
        rows = jnp.asarray(self.models.catalogue_rows)[jnp.maximum(clip.variants, 0)]
        sides = jnp.asarray(catalogue.shapes.size)[rows]
        landscapes = np.array([*map(backgrounds.background_names(NATURAL).index, background_names(None))], np.int32)
        positions, rotations = model_poses(self.models, clip, time)
        frame = {name: clip[name] for name in ("focal", "terrain", "sun", "light")} | {
            "variants": jnp.where(clip.object_present, rows, -1),
            "sizes": sides * (clip.sizes / sides.max(axis=1))[:, None],
            "colors": jnp.concatenate([clip.colors[:, None], clip.accent_colors], axis=1),
            "background": jnp.int32(0) if self.panoramas else jnp.asarray(landscapes)[clip.background],
            "positions": positions,
            "rotations": rotations,
            "camera_position": camera.position,
            "camera_rotation": np.array(UPRIGHT, np.float32),
        }
        scene = dataclasses.replace(build_scene(catalogue, frame, (1, 1)), camera=camera)
        if not self.panoramas:
            return scene
        return with_panorama(scene, tuple(pinned_image(each, self.folder) for each in self.panoramas), clip.background)
