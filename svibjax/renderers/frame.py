"""A group of whole 3D frames: the objects over the ground, as images."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from svibjax.kernels.bundles import LANES
from svibjax.kernels.sweeps import pointwise
from svibjax.renderers.background import background_color
from svibjax.renderers.encoding import TONE_CURVES, pack
from svibjax.renderers.floor import paint_floor, paint_shadows
from svibjax.renderers.ground import HORIZON, hit_ground
from svibjax.renderers.layers import paint_objects
from svibjax.renderers.outdoors import paint_landscape
from svibjax.renderers.patches import Layer
from svibjax.renderers.scene import Scene
from svibjax.renderers.settings import Settings
from svibjax.renderers.shadows import list_casters
from svibjax.renderers.tables import FrameRow, Layout, layout_of, make_tables, reshaped
from svibjax.renderers.tiles import Point, sample_points, untile
from svibjax.renderers.vectors import Vec, choose, mix

Planes = dict[str, PyTree]


def _finish(layout: Layout, frame: FrameRow, pixel: Point, layer: Layer, behind: Vec) -> Planes:
    ground, nearest = hit_ground(frame, pixel), layer.nearest
    if layout.assets.background is not None:
        picture = background_color(layout, pixel)
        behind = mix(picture, behind if layout.assets.shows_floor else picture * behind, ground.coverage)
    elif frame.around.landscape is None:
        behind = mix(frame.around.ambience.sky, behind, ground.coverage)
    image = (layer.premultiplied + behind * layer.clear).map(TONE_CURVES[layout.tone_curve])
    planes = {"image": image, "mask": nearest.id} if layout.settings.as_float else {"packed": pack(image, nearest.id)}
    on_object, on_ground = nearest.id > 0, ground.closeness > 1 / HORIZON
    if nearest.distance is not None:
        depth = nearest.distance * frame.view.ray(*pixel)[1]
        planes["depth"] = jnp.where(on_object, depth, jnp.where(on_ground, ground.depth, jnp.inf))
    if nearest.normal is not None:
        planes["normals"] = choose(on_object, nearest.normal, ground.spot.normal * on_ground.astype(jnp.float32))
    return planes


def plane_types(settings: Settings, objects: int) -> Planes:
    """What `render_frames` gives for each frame. Pixels stay in the last axis, as a TPU pads any shorter one."""
    real, whole = (jax.ShapeDtypeStruct(settings.size, dtype) for dtype in (jnp.float32, jnp.int32))
    planes: Planes = {"image": Vec(real, real, real), "mask": whole} if settings.as_float else {"packed": whole}
    if {"depth", "flow"} & {*settings.outputs}:
        planes["depth"] = real
    if "normals" in settings.outputs:
        planes["normals"] = Vec(real, real, real)
    if "amodal_masks" in settings.outputs:
        planes["amodal_masks"] = jax.ShapeDtypeStruct((objects, *settings.size), jnp.uint8)
    return planes


def render_frames(scenes: Scene, softness: Array | None, settings: Settings) -> Planes:
    """The planes of scenes that have a first axis of frames."""
    layout = layout_of(scenes, settings)
    tables = make_tables(layout, scenes, softness)
    casters = list_casters(layout, tables)
    layer = paint_objects(layout, tables, casters)
    if scenes.landscape is None:
        behind = (paint_floor if layout.assets.shows_floor else paint_shadows)(layout, tables, casters)
    else:
        behind = paint_landscape(layout, tables, casters, layer.clear.max(axis=1) > 1e-5)
    planes = pointwise(
        functools.partial(_finish, layout),
        reshaped(tables.frames, -1, 1, 1),
        sample_points(settings.size),
        *reshaped((layer._replace(amodal=None), behind), layout.frames, -1, LANES),
    )
    if layer.amodal is not None:
        amodal = layer.amodal.astype(jnp.uint8).reshape(layout.frames, -1, layout.objects, LANES)
        planes["amodal_masks"] = jnp.swapaxes(amodal, 1, 2)
    return jax.tree.map(lambda tiles: untile(tiles, layout.grid, settings.size), planes)
