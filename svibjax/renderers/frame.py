"""One whole 3D frame: the ground, then the objects over it, tile by tile or all at once."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.renderers.camera import View, numbered_pixel_centers
from svibjax.renderers.daylight import along_shadows, paint_landscape
from svibjax.renderers.encoding import TONE_CURVES, pack, unpack
from svibjax.renderers.fusion import keep, store
from svibjax.renderers.ground import HORIZON, hit_ground, light_ground, paint_ground
from svibjax.renderers.layers import Layer, Lens, empty_layer, paint_objects
from svibjax.renderers.lighting import Stage, set_stage
from svibjax.renderers.placed import place_parts
from svibjax.renderers.scene import Scene
from svibjax.renderers.settings import QUALITIES, Quality, Settings
from svibjax.renderers.vectors import Plane, Vec

TILE = (16, 32)

Planes = dict[str, Any]


def _sample(stage: Stage, lens: Lens, quality: Quality, parts: Array, x: Array, y: Array) -> Layer:
    """Average colour and coverage over the samples of each pixel. Hard fields are the last sample's."""
    count = len(quality.offsets)
    if count == 1:
        return paint_objects(stage, lens, parts, x, y)

    def add(total: Layer, offset: Array) -> tuple[Layer, None]:
        layer = paint_objects(stage, lens, parts, x + offset[0], y + offset[1])
        color, coverage = total.color + layer.color * (1 / count), total.coverage + layer.coverage / count
        return layer._replace(color=color, coverage=coverage), None

    empty = empty_layer(x.size, parts.shape[0])
    return lax.scan(add, empty, jnp.array(quality.offsets, jnp.float32))[0]


def _paint(stage: Stage, lens: Lens, settings: Settings, parts: Array, light: Array, x: Array, y: Array) -> Planes:
    """The planes that were asked for, at image points (x, y).

    `light` is the ground's there; in a landscape it is [N], the parts whose shadows may fall there.
    """
    view, layer = lens.view, _sample(stage, lens, QUALITIES[settings.quality], parts, x, y)
    ground = hit_ground(stage, view, x, y)
    if stage.scene.landscape is None:
        behind = paint_ground(stage, view, ground, light)
    else:
        behind = paint_landscape(stage, view, ground, x, y, light, settings.sparse)
    radiance = layer.color + behind * (1 - layer.coverage)
    image = Vec(*store(TONE_CURVES[stage.scene.tone_curve](radiance)))
    planes: Planes = {}
    if settings.as_float:
        planes |= {"image": image, "mask": layer.ids.astype(jnp.uint8)}
    else:
        planes["packed"] = pack(image, layer.ids)
    on_object, on_ground = layer.ids > 0, ground.closeness > 1 / HORIZON
    if "depth" in settings.outputs or "flow" in settings.outputs:
        floor_depth = jnp.where(on_ground, 1 / jnp.where(on_ground, ground.closeness, 1.0), jnp.inf)
        planes["depth"] = jnp.where(on_object, layer.hit * view.ray(x, y)[1], floor_depth)
    if "normals" in settings.outputs:
        planes["normals"] = layer.normal.map(lambda a, b: jnp.where(on_object, a, b * on_ground), ground.normal)
    if "amodal_masks" in settings.outputs:
        planes["amodal_masks"] = layer.amodal
    return planes


def _parts_by_tile(stage: Stage, view: View, grid: tuple[int, int], margin: Plane, *, shadows: bool = False) -> Array:
    """[tiles, N]: whether each part, or its shadow on the ground, reaches inside the planes round each tile's rays."""
    overlaps = []
    for count, side, axis, center in zip(
        grid, TILE, (view.down, view.right), (view.center_y, view.center_x), strict=True
    ):
        starts = jnp.arange(count, dtype=jnp.float32)[:, None] * side - center
        edges = jnp.stack([starts - margin, starts + side + margin])
        sign = jnp.array([1.0, -1.0], jnp.float32)[:, None, None]
        inward = (axis - view.forward * (edges / view.focal)) * sign
        reach = stage.parts.farthest(along_shadows(stage, inward) if shadows else inward, stage.scene.kinds)
        overlaps.append((reach > inward.dot(view.origin)).all(axis=0))
    present = stage.parts.casts_shadow if shadows else stage.parts.present
    return (overlaps[0][:, None] & overlaps[1] & present).reshape(grid[0] * grid[1], -1)


def _paint_tiles(stage: Stage, lens: Lens, settings: Settings) -> Planes:
    height, width = settings.size
    grid, area = (-(-height // TILE[0]), -(-width // TILE[1])), TILE[0] * TILE[1]
    padded = (grid[0] * TILE[0], grid[1] * TILE[1])
    margin = 2 * (stage.scene.pixel_filter + lens.softness)
    parts, shadows = _parts_by_tile(stage, lens.view, grid, margin), None
    if stage.scene.landscape is None:
        # In blocks of a tile's size, the ground and the objects share their compiled loops.
        stride = QUALITIES[settings.quality].ground_stride
        light = light_ground(stage, lens.view, padded, stride, block=area, sparse=settings.sparse)
    else:
        penumbra = stage.scene.lights.radius[0] * lens.view.focal
        shadows = _parts_by_tile(stage, lens.view, grid, margin + penumbra, shadows=True)
    x, y = numbered_pixel_centers(jnp.arange(area, dtype=jnp.uint32), TILE[1])

    def paint_tile(tile: tuple[Array, Array, Array | None]) -> Planes:
        (top, left), reaching, lit = tile
        if lit is None:
            corner = (jnp.int32(0), top, left)
            lit = store(lax.dynamic_slice(light, corner, (len(light), *TILE), allow_negative_indices=False))
            lit = lit.reshape(-1, area)
        return _paint(stage, lens, settings, reaching, lit, *keep((x + left, y + top)))

    def join(tiles: Array) -> Array:
        tiles = jnp.moveaxis(tiles, 0, -2).reshape(*tiles.shape[1:-1], *grid, *TILE)
        return jnp.swapaxes(tiles, -3, -2).reshape(*tiles.shape[:-4], *padded)[..., :height, :width]

    corners = (np.indices(grid).reshape(2, -1).T * TILE).astype(np.int32)
    slots = stage.scene.objects.parts.kind.shape
    planes = jax.tree.map(
        join, lax.map(jax.checkpoint(paint_tile, prevent_cse=False), (corners, parts.reshape(-1, *slots), shadows))
    )
    return {name: store(plane) if name == "packed" else plane for name, plane in planes.items()}


def _paint_whole(stage: Stage, lens: Lens, settings: Settings) -> Planes:
    height, width = settings.size
    light = stage.parts.casts_shadow
    if stage.scene.landscape is None:
        stride = QUALITIES[settings.quality].ground_stride
        light = light_ground(stage, lens.view, settings.size, stride, block=None, sparse=False)
        light = light.reshape(-1, height * width)
    parts = stage.parts.present.reshape(stage.scene.objects.parts.kind.shape)
    x, y = numbered_pixel_centers(jnp.arange(height * width, dtype=jnp.uint32), width)
    planes = _paint(stage, lens, settings, parts, light, x, y)
    return jax.tree.map(lambda plane: plane.reshape(*plane.shape[:-1], height, width), planes)


def render_frame(scene: Scene, softness: Plane, settings: Settings) -> dict[str, Array]:
    """The image, the mask and those of `settings.outputs` that are made per pixel."""
    quality = QUALITIES[settings.quality]
    view = View.of(scene.camera, settings.size)
    edge = jnp.maximum(scene.pixel_filter * quality.edge, 1e-3)
    lens = Lens(view, edge, softness, quality.self_shadows, settings.sparse)
    paint = _paint_tiles if settings.tiled else _paint_whole
    planes = paint(set_stage(scene, place_parts(scene)), lens, settings)
    if "packed" in planes:
        planes["image"], planes["mask"] = unpack(planes.pop("packed"))
    return {name: plane.stack() if isinstance(plane, Vec) else plane for name, plane in planes.items()}
