"""Build the renderer's scene from one frame of a clip, in such a way that what is hidden leaves no trace.

There is one sun, and no light that bounces or is mirrored, so an object changes only its own pixels and those of its
shadow. Where a screen hides both, the object is left out, since even a millionth of its colour could change a rounding.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.records import Record
from svibjax.objects.backgrounds import landscapes
from svibjax.renderers.building import make_scene, sun
from svibjax.renderers.camera import Camera
from svibjax.renderers.scene import Object, Scene
from svibjax.renderers.shading.textures import Texture
from svibjax.tasks.factor_worlds.scene import rows_of
from svibjax.tasks.movi.shapes import BLENDS, unit_parts
from svibjax.tasks.movi.stages import camera_at, model_poses
from svibjax.tasks.movi.violations.sampler.bodies import MODELS
from svibjax.tasks.movi.violations.vocabulary import SLOTS, TEXTURES, VARIANTS

STAGE_FIELDS = (
    *("positions", "rotations", "variants", "sizes", "stretches", "colors", "textures", "exists", "concealed"),
    *("camera_positions", "camera_targets", "focal", "background", "terrain", "sun", "light"),
)
_TEXTURES = tuple(Texture[name.upper()] for name in TEXTURES)
_TEXTURE_SCALES = {"plain": 1.0, "wood": 1.5, "painted_brick": 4.0}
_SUNLIGHT = (1.0, 0.96, 0.9)


@functools.cache
def _stock() -> Scene:
    """A scene with one object for each variant, and with everything that no clip changes."""
    objects = [Object(unit_parts(name), blend=BLENDS.get(name, 0.0)) for name in VARIANTS]
    light = sun((0, 0, 1), np.pi, _SUNLIGHT, radius=0.025)
    scene = make_scene(objects, Camera((0, -1, 1)), [light], pixel_filter=0.8)
    return dataclasses.replace(scene, textures=tuple(sorted(_TEXTURES)))


def _scene(clip: Record, time: Array, is_drawn: Array) -> Scene:
    """The scene at a frame number, with the objects for which `is_drawn` [O] holds."""
    stock, (positions, rotations) = _stock(), model_poses(MODELS, clip, time)
    objects = rows_of(stock.objects, jnp.maximum(clip.variants, 0))
    patterns = jnp.maximum(clip.textures, 0)
    textures = jnp.asarray(_TEXTURES, jnp.int32)[patterns]
    texture_scales = jnp.asarray([_TEXTURE_SCALES[name] for name in TEXTURES], jnp.float32)[patterns]
    objects = objects._replace(
        parts=objects.parts._replace(half_size=objects.parts.half_size * clip.stretches[:, None]),
        position=positions,
        rotation=rotations,
        scale=clip.sizes,
        material=objects.material._replace(color=clip.colors, texture=textures, texture_scale=texture_scales),
        present=is_drawn,
    )
    land = jax.tree.map(lambda field: jnp.asarray(field)[clip.background], landscapes())
    (unit, heading, shift), (sunlight, skylight), toward = clip.terrain, clip.light, clip.sun[None]
    return dataclasses.replace(
        stock,
        objects=objects,
        camera=camera_at(clip, time),
        lights=stock.lights._replace(position=toward, axis=-toward, intensity=sunlight * stock.lights.intensity),
        ambience=stock.ambience._replace(sky=skylight * (0.8 + 0.25 * land.zenith / land.zenith.max())),
        landscape=land._replace(unit=unit, heading=heading, shift=shift),
    )


def scene_at(clip: Record, time: Array) -> Scene:
    """The scene of one clip at a frame number from −1 to T."""
    is_drawn = jnp.asarray(clip.exists & ~clip.concealed)
    return _scene(clip, time, is_drawn[jnp.clip(time, 0, len(is_drawn) - 1)])


def violation_scene(clip: Record, _: Array) -> Scene:
    """The scene at the clip's `violation_frame`, with the subjects of both worlds if the clip is impossible."""
    time = jnp.maximum(clip.violation_frame, 0)
    is_subject = np.arange(SLOTS) < 2
    is_there = jnp.where(is_subject, clip.object_present & ~clip.possible, jnp.asarray(clip.exists)[time])
    return _scene(clip, time, is_there)
