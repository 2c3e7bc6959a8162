"""The one entry point of both renderers."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8

from svibjax.core.compiling import TunedJit
from svibjax.core.errors import ImageSize, SvibjaxError
from svibjax.core.records import Record
from svibjax.renderers.annotations import boxes_2d, boxes_3d, flow_2d, flow_3d
from svibjax.renderers.camera import View
from svibjax.renderers.frame import render_frame
from svibjax.renderers.scene import MAX_OBJECTS, Scene
from svibjax.renderers.settings import Settings, check_settings, check_softness
from svibjax.renderers.sprites import Sprite, Sprites, render_sprites
from svibjax.renderers.vectors import Plane


class Frame(Record):
    """One rendered image of O objects. docs/rendering.md defines each field."""

    image: Shaped[Array, "H W 3"]
    mask: UInt8[Array, "H W"]
    amodal_masks: Bool[Array, "O H W"]
    boxes_2d: Int[Array, "O 4"]
    flow: Float[Array, "H W 2"]
    depth: Float[Array, "H W"]
    normals: Float[Array, "H W 3"]
    boxes_3d: Float[Array, "O 8 3"]
    intrinsics: Float[Array, "3 3"]
    camera_from_world: Float[Array, "4 4"]


def draw_frame(scene: Any, following: Any, softness: Plane, settings: Settings) -> Frame:
    """Render a scene whose fields are already arrays. `following` is needed for flow only."""
    wanted = settings.outputs
    if isinstance(scene, Sprites):
        frame = Frame(render_sprites(scene, softness, settings))
        count = scene.shape.shape[0]
        if "flow" in wanted:
            frame["flow"] = flow_2d(scene, following, frame.mask)
    else:
        frame = Frame(render_frame(scene, softness, settings))
        count = scene.objects.scale.shape[0]
        if "flow" in wanted:
            depth = frame.depth if "depth" in wanted else frame.pop("depth")
            frame["flow"] = flow_3d(scene, following, frame.mask, depth)
        if "boxes_3d" in wanted:
            frame["boxes_3d"] = boxes_3d(scene)
        if "camera_matrices" in wanted:
            view = View.of(scene.camera, settings.size)
            frame.update(intrinsics=view.intrinsics(), camera_from_world=view.camera_from_world())
    if "boxes_2d" in wanted:
        frame["boxes_2d"] = boxes_2d(frame.mask, count)
    return frame


_draw_frame = TunedJit(draw_frame, static_argnums=(3,))


def _as_arrays(scene: Any) -> Any:
    if isinstance(scene, Scene):
        return scene
    if not isinstance(scene, Sprites):
        raise SvibjaxError(f"Cannot render a {type(scene).__name__}; pass Sprites, or the result of make_scene().")
    shape = jnp.asarray(scene.shape, jnp.int32)
    if shape.ndim != 1 or not 1 <= shape.size <= MAX_OBJECTS:
        raise SvibjaxError(f"Sprites.shape has shape {shape.shape}; give a flat list of 1 to {MAX_OBJECTS} shapes.")
    if not isinstance(shape, jax.core.Tracer) and not set(shape.tolist()) <= set(Sprite):
        raise SvibjaxError(f"Sprites.shape is {shape.tolist()}; use members of Sprite.")
    count = shape.size
    shapes = {"position": (count, 2), "color": (count, 3), "background": (3,)}
    fields = {"shape": shape}
    for name, value in list(scene._asdict().items())[1:]:
        if value is not None:
            value, wanted = (jnp.asarray(value, bool if name == "present" else jnp.float32), shapes.get(name, (count,)))
            if value.shape not in ((), wanted):
                raise SvibjaxError(f"Sprites.{name} has shape {value.shape}; give shape {wanted}.")
            fields[name] = jnp.broadcast_to(value, wanted)
    return Sprites(**fields)


def render(
    scene: Scene | Sprites,
    image_size: ImageSize = 128,
    *,
    quality: str = "default",
    softness: Plane = 0.0,
    outputs: Iterable[str] = (),
    flow_to: Scene | Sprites | None = None,
    dtype: Any = "float32",
) -> Frame:
    """Render one 2D or 3D scene. Works under `jit` and `vmap`.

    Args:
        image_size: One side, or (height, width).
        quality: "default" or "high". It changes the shading of 3D scenes, and never a mask.
        softness: Pixels by which edges are widened, so that gradients reach further. May be traced.
        outputs: Any of "amodal_masks" and "boxes_2d"; in 3D also "depth", "normals", "boxes_3d"
            and "camera_matrices".
        flow_to: The same objects a moment later. Adds the field `flow`.
        dtype: "float32" gives a differentiable image from 0 to 1; "uint8" is faster on CPUs.
    """
    scene, following = _as_arrays(scene), None if flow_to is None else _as_arrays(flow_to)
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    lockstep = jax.default_backend() != "cpu"
    wanted = names if following is None else [*names, "flow"]
    settings = check_settings(image_size, quality, dtype, wanted, is_3d=isinstance(scene, Scene), lockstep=lockstep)
    if "flow" in settings.outputs:
        slots = [item.objects.scale if isinstance(item, Scene) else item.size for item in (scene, following) if item]
        if type(following) is not type(scene) or slots[0].shape != slots[1].shape:
            raise SvibjaxError("Flow needs a second scene with the same objects in the same order; pass it as flow_to.")
    return _draw_frame(scene, following, check_softness(softness), settings, on_cpu=not lockstep)
