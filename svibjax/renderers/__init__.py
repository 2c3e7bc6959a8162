"""Differentiable 2D and 3D rendering.

Describe a 2D scene with `Sprites`, or build a 3D scene with `make_scene`, and draw either with `render`.
docs/rendering.md has the coordinate conventions and defines each output.
"""

from svibjax.renderers.building import lamp, make_scene, rotation, sun
from svibjax.renderers.camera import Camera
from svibjax.renderers.meshes.files import load_mesh
from svibjax.renderers.rendering import Frame, render
from svibjax.renderers.scene import Ambience, Ground, Kind, Material, Object, Part, Scene
from svibjax.renderers.shading.images import ImageTexture, load_texture
from svibjax.renderers.shading.textures import Texture
from svibjax.renderers.sprites import Sprite, Sprites

__all__ = [
    "Ambience",
    "Camera",
    "Frame",
    "Ground",
    "ImageTexture",
    "Kind",
    "Material",
    "Object",
    "Part",
    "Scene",
    "Sprite",
    "Sprites",
    "Texture",
    "lamp",
    "load_mesh",
    "load_texture",
    "make_scene",
    "render",
    "rotation",
    "sun",
]
