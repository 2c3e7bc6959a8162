"""One whole 3D frame: the ground, then the objects over it, tile by tile or all at once."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from svibjax.renderers.camera import View, flat_pixel_centers
from svibjax.renderers.encoding import TONE_CURVES, pack, unpack
from svibjax.renderers.fusion import store
from svibjax.renderers.ground import HORIZON, hit_ground, paint_ground
from svibjax.renderers.layers import Layer, Lens, empty_layer, paint_objects
from svibjax.renderers.lighting import Stage, set_stage
from svibjax.renderers.loops import fold, take
from svibjax.renderers.placed import place_parts
from svibjax.renderers.scene import Scene
from svibjax.renderers.settings import QUALITIES, Quality, Settings
from svibjax.renderers.vectors import Plane, Vec

TILE = (16, 32)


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


def _develop(
    stage: Stage, view: View, settings: Settings, layer: Layer, behind: Array, x: Array, y: Array
) -> dict:
    """Put the layer over the ground, and derive the planes that were asked for."""
    image = Vec(
        *(
            TONE_CURVES[stage.scene.tone_curve](layer.color[row] + behind[row] * (1 - layer.coverage))
            for row in range(3)
        )
    )
    planes: dict[str, Array | Vec] = {}
    if settings.as_float:
        planes |= {"image": image, "mask": layer.ids.astype(jnp.uint8)}
    else:
        planes["packed"] = store(pack(image, layer.ids))
    ground = hit_ground(stage, view, x, y)
    on_object, on_ground = layer.ids > 0, ground.closeness > 1 / HORIZON
    if "depth" in settings.outputs or "flow" in settings.outputs:
        floor_depth = jnp.where(on_ground, 1 / jnp.where(on_ground, ground.closeness, 1.0), jnp.inf)
        planes["depth"] = jnp.where(on_object, layer.hit * view.ray(x, y)[1], floor_depth)
    if "normals" in settings.outputs:
        planes["normals"] = layer.normal.map(
            lambda a, b: jnp.where(on_object, a, b * on_ground), ground.normal
        )
    if "amodal_masks" in settings.outputs:
        planes["amodal_masks"] = layer.amodal
    return planes


def _as_images(planes: Any, size: tuple[int, int]) -> Any:
    return jax.tree.map(lambda plane: plane.reshape(*plane.shape[:-1], *size), planes)


def _parts_by_tile(stage: Stage, view: View, grid: tuple[int, int], margin: Plane) -> Array:
    """[tiles, N]: whether each part reaches inside all four planes that bound each tile's rays."""
    overlaps = []
    for count, side, axis, center in zip(
        grid, TILE, (view.down, view.right), (view.center_y, view.center_x), strict=True
    ):
        starts = jnp.arange(count, dtype=jnp.float32)[:, None] * side - center
        edges = jnp.stack([starts - margin, starts + side + margin])
        sign = jnp.array([1.0, -1.0], jnp.float32)[:, None, None]
        inward = (axis - view.forward * (edges / view.focal)) * sign
        overlaps.append(
            (stage.parts.farthest(inward, stage.scene.kinds) > inward.dot(view.origin)).all(axis=0)
        )
    return (overlaps[0][:, None] & overlaps[1] & stage.parts.present).reshape(grid[0] * grid[1], -1)


def _paint_tiles(stage: Stage, lens: Lens, settings: Settings) -> dict:
    quality, (height, width) = QUALITIES[settings.quality], settings.size
    grid = (-(-height // TILE[0]), -(-width // TILE[1]))
    padded = (grid[0] * TILE[0], grid[1] * TILE[1])
    slots = stage.scene.objects.parts.kind.shape
    ground = store(paint_ground(stage, lens.view, padded, quality.ground_stride, sparse=True))
    parts = _parts_by_tile(stage, lens.view, grid, 2 * (stage.scene.pixel_filter + lens.softness))

    tile_x, tile_y = flat_pixel_centers(TILE)

    def add_tile(tile: Array, planes: dict) -> dict:
        top, left = lax.div(tile, jnp.int32(grid[1])) * TILE[0], lax.rem(tile, jnp.int32(grid[1])) * TILE[1]
        x, y = tile_x + left, tile_y + top
        layer = _sample(stage, lens, quality, take(parts, tile).reshape(slots), x, y)
        behind = store(
            lax.dynamic_slice(ground.reshape(3, *padded), (jnp.int32(0), top, left), (3, *TILE))
        ).reshape(3, -1)

        def paste(whole: Array, patch: Array) -> Array:
            corner = (*[jnp.int32(0)] * (whole.ndim - 2), top, left)
            return lax.dynamic_update_slice(whole, _as_images(patch, TILE), corner)

        return jax.tree.map(paste, planes, _develop(stage, lens.view, settings, layer, behind, x, y))

    bare = _develop(
        stage,
        lens.view,
        settings,
        empty_layer(ground.shape[1], slots[0]),
        ground,
        *flat_pixel_centers(padded),
    )
    planes = fold(parts.any(axis=1), add_tile, _as_images(bare, padded), sparse=True)
    return jax.tree.map(lambda plane: plane[..., :height, :width], planes)


def _paint_whole(stage: Stage, lens: Lens, settings: Settings) -> dict:
    quality, (x, y) = QUALITIES[settings.quality], flat_pixel_centers(settings.size)
    parts = stage.parts.present.reshape(stage.scene.objects.parts.kind.shape)
    ground = paint_ground(stage, lens.view, settings.size, quality.ground_stride, sparse=False)
    layer = _sample(stage, lens, quality, parts, x, y)
    return _as_images(_develop(stage, lens.view, settings, layer, ground, x, y), settings.size)


def render_frame(scene: Scene, softness: Plane, settings: Settings) -> dict[str, Array]:
    """The image, the mask and those of `settings.outputs` that are made per pixel."""
    quality = QUALITIES[settings.quality]
    view = View.of(scene.camera, settings.size)
    edge = jnp.maximum(scene.pixel_filter * quality.edge, 1e-3)
    lens = Lens(view, edge, softness, quality.self_shadows, settings.sparse)
    paint = _paint_tiles if settings.sparse else _paint_whole
    planes = paint(set_stage(scene, place_parts(scene)), lens, settings)
    if "packed" in planes:
        planes["image"], planes["mask"] = unpack(planes.pop("packed"))
    return {name: plane.stack() if isinstance(plane, Vec) else plane for name, plane in planes.items()}
