"""The program that draws one 3D frame: the objects over the ground, the sky or a background image."""

import math

import numpy as np
from jax import Array

from svibjax.kernels import ops
from svibjax.kernels.programs import Builder
from svibjax.kernels.values import Scalar
from svibjax.renderers.assets import Assets
from svibjax.renderers.geometry.vectors import Vec, choose, mix
from svibjax.renderers.raster.ground import HORIZON
from svibjax.renderers.raster.tables import SceneTables
from svibjax.renderers.raster.tiles import Canvas, Point
from svibjax.renderers.scene import Scene
from svibjax.renderers.settings import Settings
from svibjax.renderers.shading.encoding import TONE_CURVES, levels
from svibjax.renderers.shading.floor import light_floor
from svibjax.renderers.shading.layers import Layer, paint_objects
from svibjax.renderers.shading.outdoors import hit_surroundings, paint_landscape
from svibjax.renderers.shading.panoramas import over_panorama


def background_color(assets: Assets, size: tuple[int, int], pixel: Point) -> Vec:
    """The background's colour at a pixel. It is scaled to fill the image, centred, and cropped to fit."""
    height, width = size
    assert assets.background is not None
    wide = max(width, height * assets.background.aspect)
    tall = wide / assets.background.aspect
    u, v = (pixel.x - width / 2) / wide + 0.5, (pixel.y - height / 2) / tall + 0.5
    handle = assets.atlas.handles[len(assets.atlas.handles.values) - 1]
    return assets.atlas.sample(handle, u, v, np.float32(1 / max(wide, tall)), tiles=False)[0]


def _channels(tables: SceneTables, pixel: Point, layer: Layer, behind: Vec) -> dict[str, list[Scalar]]:
    """The channels of each output at a pixel.

    `layer` holds the objects, and `behind` is what `paint_landscape` or the shader from `light_floor` gave.
    """
    frame, scene, nearest = tables.frame, tables.scene, layer.nearest
    ground = hit_surroundings(frame, pixel)
    if scene.assets.background is not None:
        picture = background_color(scene.assets, tables.settings.size, pixel)
        behind = mix(picture, behind if scene.assets.shows_floor else picture * behind, ground.coverage)
    elif scene.panorama is not None:
        behind = over_panorama(tables, pixel, ground, behind)
    elif scene.landscape is None:
        behind = mix(frame.around.ambience.sky, behind, ground.coverage)
    image = (layer.radiance + behind * layer.transmittance).map(TONE_CURVES[scene.tone_curve])
    on_object, on_ground = nearest.id > 0, ground.closeness > 1 / HORIZON
    depth = ops.where(
        on_object, nearest.distance * frame.view.ray(*pixel)[1], ops.where(on_ground, ground.depth, math.inf)
    )
    return {
        "image": [*image] if tables.settings.as_float else levels(image),
        "mask": [nearest.id],
        "depth": [depth],
        "normals": [*choose(on_object, nearest.normal, ground.spot.normal * on_ground)],
    }


def draw_scene(scene: Scene, softness: Array | None, settings: Settings, is_wanted: Array | None) -> dict[str, Array]:
    """Render a 3D scene's image and mask, and its depth, normals and amodal masks if the settings need them.

    If `is_wanted` is false, the frame costs almost nothing, and its arrays hold arbitrary values.
    """
    builder = Builder(settings.schedule, math.prod(settings.schedule.tile), is_wanted)
    tables, canvas = SceneTables(builder, scene, softness, settings), Canvas(settings.size, settings.schedule.tile)
    floor = light_floor(builder, tables) if scene.landscape is None else None

    needed = {*settings.outputs, *["depth"] * ("flow" in settings.outputs)}
    results = {
        "image": canvas.table(np.float32 if settings.as_float else np.uint8, channels=3),
        "mask": canvas.table(np.uint8),
        "depth": canvas.table(np.float32),
        "normals": canvas.table(np.float32, channels=3),
        "amodal_masks": canvas.table(bool, layers=tables.count, start=0),
    }
    for tile in canvas.tiles(builder, "frame"):
        layer = paint_objects(
            tables, tile, lambda slot, is_hit: canvas.put(results["amodal_masks"], tile, [is_hit], slot)
        )
        behind = floor(tile) if floor else paint_landscape(tables, tile, layer.transmittance > 1e-5)
        for name, channels in _channels(tables, tile.pixel, layer, behind).items():
            canvas.put(results[name], tile, channels)
    return canvas.images(
        builder.run({name: table for name, table in results.items() if name in {"image", "mask", *needed}})
    )
