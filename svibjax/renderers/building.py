"""Build a 3D scene from a user's records: rotations, lights, and `make_scene`, which checks and stacks them."""

import math
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.core.compiling import is_traced
from svibjax.core.errors import SvibjaxError, match_name
from svibjax.kernels.values import Scalar
from svibjax.renderers.assets import IMAGE, MESH, Assets
from svibjax.renderers.camera import Camera
from svibjax.renderers.geometry.vectors import TINY
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.scene import (
    MAX_OBJECTS,
    ORIGIN,
    WHITE,
    Ambience,
    Ground,
    Kind,
    Light,
    Material,
    Object,
    Part,
    Scene,
    array_module,
)
from svibjax.renderers.shading.encoding import TONE_CURVES
from svibjax.renderers.shading.images import ImageTexture
from svibjax.renderers.shading.textures import Texture


def rotation(x: Scalar = 0.0, y: Scalar = 0.0, z: Scalar = 0.0) -> Array:
    """Make the matrix that rotates about the fixed x axis, then about y, and then about z.

    Args:
        x: The angle about x, in radians. All three angles follow the right-hand rule, and may be traced.
        y: The angle about y, in radians.
        z: The angle about z, in radians.

    Returns:
        A float32 matrix [3, 3] for the `rotation` of an `Object` or a `Part`. It is a JAX array if any angle is one,
        and otherwise a NumPy array.

    Examples:
        A quarter turn about z takes the x axis to the y axis:

        >>> import math
        >>> from svibjax import renderers as r
        >>> [round(value) for value in r.rotation(z=math.pi / 2) @ (1, 0, 0)]
        [0, 1, 0]
    """
    xp = array_module(x, y, z)
    angles = xp.asarray([x, y, z], np.float32)
    (cx, cy, cz), (sx, sy, sz) = xp.cos(angles), xp.sin(angles)
    rows = [
        [cy * cz, sx * sy * cz - cx * sz, cx * sy * cz + sx * sz],
        [cy * sz, sx * sy * sz + cx * cz, cx * sy * sz - sx * cz],
        [-sy, sx * cy, cx * cy],
    ]
    return xp.asarray(rows, np.float32)


def _vector(value: Scalar) -> Array:
    return array_module(value).asarray(value, np.float32)


def _unit(vector: Array) -> Array:
    return vector / ((vector**2).sum(axis=-1, keepdims=True) + TINY) ** 0.5


def lamp(
    position: Scalar, power: Scalar, color: Scalar = WHITE, radius: Scalar = 0.25, target: Scalar = ORIGIN
) -> Light:
    """Make a one-sided area light, which casts soft shadows and falls off with the square of the distance.

    Args:
        position: [3], the lamp's centre in the world.
        power: The lamp's power, in the watts that Blender uses.
        color: [3], linear RGB, which multiplies the power.
        radius: The lamp's radius, in world units. A larger lamp casts softer shadows.
        target: [3], the point that the lamp faces.

    Returns:
        A light for `make_scene`.

    Examples:
        >>> from svibjax import renderers as r
        >>> key, fill = r.lamp((4, -2, 5), power=200), r.lamp((-4, -2, 3), power=50, radius=1.0)
        >>> ball = r.Object([r.Part(r.Kind.ELLIPSOID)], position=(0, 0, 1))
        >>> r.make_scene([ball], r.Camera((0, -6, 3)), [key, fill]).lights.radius.tolist()
        [0.25, 1.0]
    """
    axis = _unit(_vector(target) - _vector(position))
    return Light(position, axis, _vector(color) * power / (4 * math.pi), radius, 1.0)


def sun(direction: Scalar, power: Scalar, color: Scalar = WHITE, radius: Scalar = 0.05) -> Light:
    """Make a light that is infinitely far away, and casts soft shadows.

    Args:
        direction: [3], from the scene towards the light. It need not be a unit vector.
        power: The irradiance. At π, a matte surface that faces the light shows exactly its own colour.
        color: [3], linear RGB, which multiplies the power.
        radius: The light's angular radius, in radians. A larger one casts softer shadows.

    Returns:
        A light for `make_scene`.

    Examples:
        >>> from svibjax import renderers as r
        >>> evening = r.sun((1, 0, 0.3), power=2.0, color=(1.0, 0.7, 0.5))
        >>> ball = r.Object([r.Part(r.Kind.ELLIPSOID)], position=(0, 0, 1))
        >>> r.make_scene([ball], r.Camera((0, -6, 3)), [evening]).lights.intensity.shape
        (1, 3)
    """
    toward = _unit(_vector(direction))
    return Light(toward, -toward, _vector(color) * power / math.pi, radius, 0.0)


def make_scene(
    objects: Sequence[Object],
    camera: Camera,
    lights: Sequence[Light],
    ground: Ground | None = None,
    ambience: Ambience | None = None,
    *,
    pixel_filter: Scalar = 0.95,
    tone_curve: str = "srgb",
    background: ImageTexture | None = None,
) -> Scene:
    """Build a 3D scene for `render`: check the records, pad the objects to one number of parts, and stack them.

    Any number in the records may be traced, so call this inside the function that you jit or differentiate.

    Args:
        objects: From 1 to 255 objects. Object i gets the id i + 1 in the mask.
        camera: The camera.
        lights: One or more results of `lamp` or `sun`.
        ground: The floor. By default it is level and grey, at z = 0.
        ambience: The sky and the indirect light. By default the sky is black.
        pixel_filter: The radius in pixels over which edges are smoothed.
        tone_curve: How linear light is encoded in the image: "srgb", "filmic", "linear", or "fast-filmic", a
            cheaper fit to the filmic curve.
        background: An image from `load_texture`, in place of the sky. Unless `ground` is given, it fills the picture,
            and the floor shows only as the shadows on it.

    Returns:
        The `Scene`, which is a pytree of arrays.

    Raises:
        SvibjaxError: If there is no object, no light or an object without parts, there are too many objects, a field
            has the wrong shape, a kind, texture or tone curve is unknown, or the camera is at its own target.

    Examples:
        >>> from svibjax import renderers as r
        >>> top = r.Part(r.Kind.BOX, half_size=(1.0, 0.7, 0.08), center=(0, 0, 1.2))
        >>> leg = r.Part(r.Kind.CYLINDER, half_size=(0.2, 0.2, 0.6), center=(0, 0, 0.6))
        >>> table = r.Object([top, leg], material=r.Material(color=(0.6, 0.3, 0.1)))
        >>> ball = r.Object([r.Part(r.Kind.ELLIPSOID)], position=(2, 0, 0.5), scale=0.5)
        >>> scene = r.make_scene([table, ball], r.Camera(position=(4, -5, 3)), [r.lamp((4, -2, 5), power=200)])
        >>> scene.objects.parts.present.tolist()  # the ball is padded to two parts
        [[True, True], [True, False]]
    """
    if not 1 <= len(objects) <= MAX_OBJECTS:
        raise SvibjaxError(f"The scene has {len(objects)} objects; give 1 to {MAX_OBJECTS} (present=False hides one).")
    if not lights:
        raise SvibjaxError("The scene has no light; give at least one lamp() or sun() (its power may be 0).")
    if not isinstance(background, ImageTexture | None):
        raise SvibjaxError(f"background is a {type(background).__name__}; pass what load_texture() gives.")
    shows_floor, ground = background is None or ground is not None, ground or Ground()
    part_lists = [[item.parts] if isinstance(item.parts, Part) else list(item.parts) for item in objects]
    if not all(part_lists):
        raise SvibjaxError("An object has no parts; give each at least one Part.")
    meshes: dict[Mesh, int] = {}
    images: dict[ImageTexture, int] = {}
    part_lists = [[part._replace(kind=numbered(part.kind, meshes)) for part in each] for each in part_lists]
    parts = [part for part_list in part_lists for part in part_list]
    materials = [ground.material, *(item.material for item in objects)]
    materials = [material._replace(texture=numbered(material.texture, images)) for material in materials]
    ground = ground._replace(material=materials[0])
    objects = [item._replace(material=material) for item, material in zip(objects, materials[1:], strict=True)]
    most = max(map(len, part_lists))
    padding = Part(parts[0].kind, present=False)
    stacked_parts = [stack_records(part_list + [padding] * (most - len(part_list))) for part_list in part_lists]
    all_parts = _stack(stacked_parts)
    return Scene(
        objects=stack_records([item._replace(parts=None) for item in objects])._replace(parts=all_parts),
        camera=_checked_camera(as_arrays(camera)),
        lights=stack_records(lights),
        ground=as_arrays(ground),
        ambience=as_arrays(ambience or Ambience()),
        pixel_filter=_vector(pixel_filter),
        kinds=_in_use(Kind, [part.kind for part in parts], range(MESH, MESH + len(meshes))),
        textures=_in_use(Texture, [each.texture for each in materials], range(IMAGE, IMAGE + len(images))),
        tinted=bool(meshes) or any(part.tint is not WHITE for part in parts),
        tone_curve=match_name("tone curve", tone_curve, TONE_CURVES),
        assets=Assets(tuple(meshes), tuple(images), background, shows_floor),
    )


def numbered(value: Scalar, numbers: dict[Any, int]) -> Scalar:
    """Replace a mesh by its number as a part's kind, or an image by its number as a material's texture.

    A mesh or image that is not yet in `numbers` is added to it. Any other kind or texture is returned as it is.
    """
    if isinstance(value, str | os.PathLike):
        raise SvibjaxError(f"{value!r} is no Kind or Texture; read a file with load_mesh() or load_texture().")
    if not isinstance(value, Mesh | ImageTexture):
        return value
    return numbers.setdefault(value, (MESH if isinstance(value, Mesh) else IMAGE) + len(numbers))


def _checked_camera(camera: Camera) -> Camera:
    if not is_traced(camera[:2]):
        position, target = jax.device_get(camera[:2])
        if np.array_equal(position, target):
            raise SvibjaxError(
                f"The camera's position and target are both {position.tolist()}, so it looks nowhere; move one of them."
            )
    return camera


_DTYPES = {"kind": np.int32, "texture": np.int32, "casts_shadow": bool, "present": bool, "wrap": bool}
_TRIPLES = ("half_size", "center", "tint", "color", "position", "axis", "intensity", "target", "up", "sky")
_SHAPES = {"rotation": (3, 3)} | dict.fromkeys(_TRIPLES, (3,))


def as_arrays(record: PyTree) -> PyTree:
    """Convert each field of a scene's record to an array of its proper dtype, and check the field's shape."""
    fields = {}
    for name, value in record._asdict().items():
        if isinstance(value, Material):
            value = as_arrays(value)
        elif value is not None:
            xp = array_module(value)
            value = xp.asarray(value, _DTYPES.get(name, np.float32))
            shape = (len(record.distances),) if name in ("distances", "heights") else _SHAPES.get(name, ())
            if shape == (3,) and value.ndim == 0:
                value = xp.broadcast_to(value, shape)
            if value.shape != shape:
                raise SvibjaxError(f"{type(record).__name__}.{name} has shape {value.shape}; give shape {shape}.")
        fields[name] = value
    return type(record)(**fields)


def stack_records(records: Sequence[PyTree]) -> PyTree:
    """Stack records of one type into a single record, whose arrays have a new first axis."""
    return _stack([as_arrays(record) for record in records])


def _stack(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: array_module(leaves).stack(leaves), *trees)


def _in_use(choices: Any, values: Sequence[Scalar], assets: range) -> tuple[int, ...]:
    """The kinds or textures to compile code for: the members of the enum `choices` that occur in `values`.

    If any value is traced, all members are included. If there are `assets`, the first one's number stands for them all,
    because all meshes share one shader, and so do all images.
    """
    if is_traced(values):
        return (*choices, *assets[:1])
    used = {int(value) for value in values}
    if unknown := used - {*choices, *assets}:
        raise SvibjaxError(f"{min(unknown)} is no {choices.__name__}; use a member of {choices.__name__}.")
    return (*(choice for choice in choices if choice in used), *assets[:1])
