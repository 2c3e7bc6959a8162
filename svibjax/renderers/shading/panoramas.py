"""Panoramas: equirectangular photographs that stand for a landscape's plain and sky, as on the dome of Kubric's MOVi.

The half above the horizon is at infinity. The half below is projected onto the plain, from a point above the origin.
So the picture is fixed in the world, and agrees with the depth and the flow of a camera that moves.
"""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.kernels import ops
from svibjax.renderers.geometry.vectors import Vec, choose, larger
from svibjax.renderers.raster.ground import HORIZON, GroundHit
from svibjax.renderers.raster.tables import SceneTables, row_of
from svibjax.renderers.raster.tiles import Point
from svibjax.renderers.scene import Scene
from svibjax.renderers.shading.images import ImageTexture
from svibjax.renderers.shading.landscape import Landscape
from svibjax.renderers.shading.textures import bearing

_EYE_HEIGHT = 6.0  # of the point from which the picture is projected
_WHITE = ImageTexture.of(np.full((1, 1, 4), 0.5))  # its shade is 1, so it leaves the plain as it is
_DARKEST = 0.02


def _mean_color(image: ImageTexture) -> np.ndarray:
    """An image's mean linear colour, which is the one texel of its smallest mip level."""
    return (image.texels[-1:].view(np.uint8)[:3] / np.float32(255)) ** 2


def with_panorama(scene: Scene, images: tuple[ImageTexture, ...], number: Array) -> Scene:
    """Replace the landscape of a scene by one of `images`, whose `number` may be traced. It keeps its heading.

    The landscape becomes a blank one of the image's mean colour, whose sky is exactly as bright as its plain is out of
    the shadows. Objects reflect that colour, and `over_panorama` takes the shadows from it.
    """
    assert scene.landscape is not None
    assets = dataclasses.replace(scene.assets, images=(*scene.assets.images, _WHITE, *images))
    handles = assets.atlas.handles.values[-1 - len(images) :]
    color = jnp.asarray(np.maximum([*map(_mean_color, images)], _DARKEST), jnp.float32)[number]
    radiance = color * (scene.ambience.sky - scene.lights.intensity[0] * scene.lights.axis[0, 2])
    blank = Landscape(color, color, radiance, radiance, radiance, skyline_height=-1.0)
    blank = Landscape._make(np.array(each, np.float32) if isinstance(each, float | tuple) else each for each in blank)
    land = blank._replace(unit=scene.landscape.unit, heading=scene.landscape.heading, floor=handles[0])
    return dataclasses.replace(scene, landscape=land, assets=assets, panorama=jnp.asarray(handles[1:])[number])


def over_panorama(tables: SceneTables, pixel: Point, ground: GroundHit, blank: Vec) -> Vec:
    """The panorama's radiance at a pixel, darkened by the shadows in `blank`, the radiance of the blank landscape."""
    view, land = tables.frame.view, tables.frame.around.landscape
    assert land is not None
    ray, is_plain = view.ray(*pixel)[0], ground.closeness > 1 / HORIZON
    toward = choose(is_plain, ground.spot.point - Vec(0.0, 0.0, _EYE_HEIGHT), ray)
    u = (land.heading - bearing(toward.x, toward.y)) / (2 * math.pi)
    v = 0.5 - bearing(Vec(toward.x, toward.y, 0.0).length(), toward.z) / math.pi
    nearness = ops.where(is_plain, larger(ground.depth / toward.length(), 1.0), 1.0)
    blur, handle = nearness / (2 * math.pi * view.focal), row_of(tables.scene.panorama, 0)
    picture = tables.scene.assets.atlas.sample(handle, u, v, blur, tiles=(True, False))[0]
    return picture * blank * land.horizon.map(lambda radiance: 1 / radiance)
