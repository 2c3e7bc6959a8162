"""The records that describe a 3D scene.

Every number in the records may be traced. The world is right-handed with z up, and colours are linear RGB.
"""

import dataclasses
import enum
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from svibjax.kernels.values import Scalar
from svibjax.renderers.assets import Assets
from svibjax.renderers.camera import Camera
from svibjax.renderers.shading.landscape import Landscape
from svibjax.renderers.shading.textures import Texture

MAX_OBJECTS = 255  # masks are uint8
UPRIGHT = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
ORIGIN = (0.0, 0.0, 0.0)
WHITE = (1.0, 1.0, 1.0)


class Kind(enum.IntEnum):
    """The solids that a `Part` can be. Cylinders, tubes and tori have their axis along the part's z.

    Attributes:
        ELLIPSOID: A sphere, or a stretched sphere.
        BOX: A box, whose edges may be rounded.
        CYLINDER: A cylinder, a cone or a truncated cone, depending on the part's `ratio`.
        TORUS: A ring.
        ICOSAHEDRON: An icosahedron that rests on a face.
        TUBE: A hollow cylinder that is open at both ends.

    Examples:
        >>> from svibjax import renderers as r
        >>> cone = r.Part(r.Kind.CYLINDER, ratio=0.0)
        >>> [kind.name for kind in r.Kind]
        ['ELLIPSOID', 'BOX', 'CYLINDER', 'TORUS', 'ICOSAHEDRON', 'TUBE']
    """

    ELLIPSOID = 0
    BOX = 1
    CYLINDER = 2
    TORUS = 3
    ICOSAHEDRON = 4
    TUBE = 5


class Part(NamedTuple):
    """One solid of an `Object`, placed in the object's own frame.

    Attributes:
        kind: A `Kind`. In an object from `load_mesh` it is the mesh, which is stretched to fill the part's box.
        half_size: [3], half the extent along each of the part's own axes, or one number for all three. For an
            icosahedron, it is the distance from the centre to the faces.
        center: [3], the part's centre in the object's frame.
        rotation: [3, 3], takes the part's own axes to the object's frame.
        rounding: The radius of a box's edges or a cylinder's rims, or half the thickness of a tube's wall.
        ratio: For a cylinder or a tube, the top radius over the bottom radius, so 0 makes a cone. For a torus, its
            thickness over its outer diameter.
        tint: [3], multiplies the colour of the object's material.
        casts_shadow: False leaves a small detail out of shadows and reflections, which saves time.
        present: False marks padding, which is not drawn.

    Examples:
        >>> from svibjax import renderers as r
        >>> top = r.Part(r.Kind.BOX, half_size=(1.0, 0.7, 0.08), center=(0, 0, 1.2), rounding=0.05)
        >>> leg = r.Part(r.Kind.CYLINDER, half_size=(0.4, 0.4, 0.6), center=(0, 0, 0.6), ratio=0.4)
        >>> [part.kind.name for part in r.Object([top, leg]).parts]
        ['BOX', 'CYLINDER']
    """

    kind: Scalar
    half_size: Scalar = WHITE
    center: Scalar = ORIGIN
    rotation: Scalar = UPRIGHT
    rounding: Scalar = 0.0
    ratio: Scalar = 1.0
    tint: Scalar = WHITE
    casts_shadow: Scalar = True
    present: Scalar = True


class Material(NamedTuple):
    """The surface of an object or of the ground: a diffuse base under a specular coat.

    The coat has two GGX lobes, a sharp one and a hazy one.

    Attributes:
        color: [3], the base colour in linear RGB, or one number for a grey.
        metallic: From 0 to 1. At 1 there is no diffuse base, and `color` tints the reflections.
        gloss: The share of light that a non-metal reflects specularly when it is seen head-on.
        sheen: The further share that a non-metal reflects when it is seen at a grazing angle.
        roughness: The roughness of the sharp lobe. The lobe's GGX width is the square of this.
        haze: The hazy lobe's share of the specular reflection.
        haze_roughness: The roughness of the hazy lobe.
        texture: A `Texture`, whose pattern multiplies `color` and leaves its mean about the same; or an image from
            `load_texture`, which multiplies `color` too, repeats, and is one pattern unit high.
        texture_scale: The number of pattern units in one unit of the object's own frame. More makes a finer pattern.

    Examples:
        >>> from svibjax import renderers as r
        >>> gold = r.Material(color=(1.0, 0.77, 0.34), metallic=1.0, roughness=0.1)
        >>> brushed = gold._replace(roughness=0.5)
        >>> brushed.metallic, brushed.roughness
        (1.0, 0.5)
    """

    color: Scalar = (0.8, 0.8, 0.8)
    metallic: Scalar = 0.0
    gloss: Scalar = 0.0
    sheen: Scalar = 0.0
    roughness: Scalar = 0.2
    haze: Scalar = 0.4
    haze_roughness: Scalar = 0.45
    texture: Scalar = Texture.PLAIN
    texture_scale: Scalar = 1.0


class Object(NamedTuple):
    """Parts that move together, and share one material and one id in the mask.

    Attributes:
        parts: A sequence of `Part`s. In a `Scene`, they are stacked into a single `Part` of arrays.
        position: [3], where the object's origin is in the world.
        rotation: [3, 3], takes the object's frame to the world. The function `rotation` makes such a matrix.
        scale: The factor by which the object is enlarged about its origin.
        material: The material of all the parts.
        blend: The depth, in the object's frame, over which the shading of overlapping parts merges.
        wrap: True wraps the texture around the object's z axis. False projects it as onto the faces of a box.
        present: False marks padding, which is not drawn. Use it to vary the number of objects under `jit`.

    Examples:
        >>> from svibjax import renderers as r
        >>> cube = r.Object([r.Part(r.Kind.BOX)], position=(0, 0, 0.5), rotation=r.rotation(z=0.4), scale=0.5)
        >>> spare = cube._replace(present=False)
        >>> scene = r.make_scene([cube, spare], r.Camera((4, -5, 3)), [r.sun((0, 0, 1), power=3)])
        >>> scene.objects.present.tolist()
        [True, False]
    """

    parts: Any
    position: Scalar = ORIGIN
    rotation: Scalar = UPRIGHT
    scale: Scalar = 1.0
    material: Material = Material()
    blend: Scalar = 0.0
    wrap: Scalar = False
    present: Scalar = True


class Finish(NamedTuple):
    """The surface of a single part: images on its faces, and its gloss. Only scenes with a landscape have finishes.

    Each face names its image by an `Atlas` handle. The image fills the face, or tiles it if the handle is given as
    ~handle.

    Attributes:
        front: The image on the part's +x face.
        back: The image on its −x face.
        side: The image on both y faces, or all around a round part.
        top: The image on both z faces.
        repeats: [3], how many times a tiled image repeats along each of the part's axes.
        gloss: From 0 for matte to 1 for glass.
        blend: The depth over which the part's shading merges with that of other parts, in place of `Object.blend`.
    """

    front: Scalar
    back: Scalar
    side: Scalar
    top: Scalar
    repeats: Scalar
    gloss: Scalar
    blend: Scalar


class Light(NamedTuple):
    """A light, as made by `lamp` or `sun`.

    Attributes:
        position: [3], a lamp's position, or the unit direction towards a sun.
        axis: [3], the unit direction in which the light shines.
        intensity: [3], the radiance of a white matte surface that faces the light, from one unit away for a lamp.
        radius: A lamp's radius, or a sun's angular radius.
        nearness: 1 for a lamp, and 0 for a sun, which is at infinity.
    """

    position: Scalar
    axis: Scalar
    intensity: Scalar
    radius: Scalar
    nearness: Scalar


class Ground(NamedTuple):
    """An endless floor, which may curve up into a backdrop as in a photographer's studio.

    Attributes:
        material: The material of the floor and the backdrop.
        heading: The direction in which the floor rises and its texture runs, as an angle from world x in radians.
        distances: [K], ascending distances from the origin along `heading`.
        heights: [K], the floor's height at each of `distances`. The floor is level before the first, and the profile
            must be convex.

    Examples:
        A wooden floor that starts to rise 5 units along y:

        >>> import math
        >>> from svibjax import renderers as r
        >>> wood = r.Material(color=(0.5, 0.3, 0.1), texture=r.Texture.WOOD)
        >>> ground = r.Ground(wood, heading=math.pi / 2, distances=(5, 7, 8), heights=(0, 1, 4))
        >>> ball = r.Object([r.Part(r.Kind.ELLIPSOID)], position=(0, 0, 1))
        >>> r.make_scene([ball], r.Camera((0, -6, 3)), [r.sun((0, 0, 1), power=3)], ground).ground.heights.tolist()
        [0.0, 1.0, 4.0]
    """

    material: Material = Material()
    heading: Scalar = 0.0
    distances: Scalar = (0.0,)
    heights: Scalar = (0.0,)


class Ambience(NamedTuple):
    """The indirect light of a scene: the sky, and gains on the approximations of bounced light.

    Attributes:
        sky: [3], the radiance of the sky, or one number for a grey. It is also the colour above the horizon.
        backdrop: How brightly the ground's raised part is lit, for the light that it casts on the rest of the scene.
        floor_bounce: The gain on the light that the floor reflects onto objects.
        object_bounce: The gain on the light that objects reflect onto their surroundings.
        occlusion: The gain on ambient occlusion, which is how much indirect light objects block.
        haze_reach: How far away a rough surface gathers light from the floor, relative to its height above the floor.

    Examples:
        >>> from svibjax import renderers as r
        >>> ball = r.Object([r.Part(r.Kind.ELLIPSOID)], position=(0, 0, 1))
        >>> overcast = r.Ambience(sky=0.5, occlusion=0.8)
        >>> scene = r.make_scene([ball], r.Camera((4, -5, 3)), [r.sun((0, 0, 1), power=1)], ambience=overcast)
        >>> scene.ambience.sky.tolist()
        [0.5, 0.5, 0.5]
    """

    sky: Scalar = ORIGIN
    backdrop: Scalar = 0.0
    floor_bounce: Scalar = 1.0
    object_bounce: Scalar = 1.0
    occlusion: Scalar = 1.0
    haze_reach: Scalar = 1.0


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scene:
    """A 3D scene as a pytree of arrays, ready for `render`. Make one with `make_scene`.

    `kinds`, `textures`, `tinted`, `tone_curve`, `assets` and `ball_bounces` are static, so a change to one of them
    compiles again.

    Attributes:
        objects: The O objects as one `Object`, whose arrays start with the axis [O], and its parts' with [O, P].
        camera: The camera.
        lights: The L lights as one record, whose arrays start with the axis [L].
        ground: The floor and its backdrop.
        ambience: The sky, and the gains on indirect light.
        pixel_filter: The radius in pixels over which edges are smoothed.
        kinds: The kinds of part that code is compiled for. A part of any other kind is not drawn.
        textures: The textures that code is compiled for.
        tinted: Whether code is compiled to apply the parts' tints.
        tone_curve: How linear light is encoded in the image: "srgb", "filmic", "fast-filmic" or "linear".
        landscape: A procedural plain and sky, which replace the ground in the scenes of the object catalogue. The scene
            is then lit only by its first light, which must be a sun, and by the sky.
        finishes: The images and the gloss of each part, [O, P], in a scene that has a landscape.
        assets: The meshes and images that the scene uses.
        panorama: The `Atlas` handle of a photograph that stands for the landscape's plain and sky, or None.
        ball_bounces: Whether, at default quality, each object counts as one ball in reflections and in bounced light.
            That is several times quicker in a scene of many objects. Shadows keep their shapes.

    Examples:
        >>> import dataclasses
        >>> from svibjax import renderers as r
        >>> ball = r.Object([r.Part(r.Kind.ELLIPSOID)], position=(0, 0, 1))
        >>> scene = r.make_scene([ball], r.Camera((4, -5, 3)), [r.sun((0, 0, 1), power=3)])
        >>> lifted = scene.objects._replace(position=scene.objects.position + 1)
        >>> dataclasses.replace(scene, objects=lifted).objects.position.tolist()
        [[1.0, 1.0, 2.0]]
    """

    objects: Object
    camera: Camera
    lights: Light
    ground: Ground
    ambience: Ambience
    pixel_filter: Scalar
    kinds: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    textures: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    tinted: bool = dataclasses.field(metadata={"static": True})
    tone_curve: str = dataclasses.field(metadata={"static": True})
    landscape: Landscape | None = None
    finishes: Finish | None = None
    assets: Assets = dataclasses.field(default=Assets(), metadata={"static": True})
    panorama: Scalar = None
    ball_bounces: bool = dataclasses.field(default=False, metadata={"static": True})


def array_module(*values: object) -> ModuleType:
    """`jax.numpy` if any value holds a JAX array, and else NumPy, so that a constant scene needs no device."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)) else np
