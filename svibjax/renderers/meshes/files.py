"""Read a mesh file into an `Object`. The readers in `formats/` give its surfaces, which are joined here."""

import numbers
import warnings
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from svibjax.core.errors import SvibjaxError, SvibjaxWarning, check_integer, match_name
from svibjax.core.types import PathLike
from svibjax.renderers.meshes.cutouts import cut_out
from svibjax.renderers.meshes.formats.gltf import read_gltf
from svibjax.renderers.meshes.formats.obj import read_obj
from svibjax.renderers.meshes.formats.ply import read_ply
from svibjax.renderers.meshes.formats.reading import LINES, URL, Reading
from svibjax.renderers.meshes.formats.stl import read_stl
from svibjax.renderers.meshes.formats.surfaces import Surface
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.meshes.triangles import Triangles, Wrap, bounds, mended
from svibjax.renderers.scene import Material, Object, Part
from svibjax.renderers.shading.images import IMAGE_ERRORS, MAX_SIDE, ImageTexture, texture_of

_READERS = {".obj": read_obj, ".ply": read_ply, ".stl": read_stl, ".gltf": read_gltf, ".glb": read_gltf}
SUFFIXES = tuple(_READERS)
AXES = ("x", "-x", "y", "-y", "z", "-z")
_MOST_TEXELS = 2048**2  # the limit for all the textures of one mesh together
_EMPTY = "has no triangles, or none with any size; export it with its faces."


class MeshFile(NamedTuple):
    """A mesh, with what is known of the file that it was read from."""

    mesh: Mesh
    size: float  # the mesh's longest side, in the file's unit
    is_colored: bool  # whether the file gives any colours or textures
    sha256: str  # the hash of the file and of the files that it refers to
    primary_sha256: str  # the second of `Reading.digests`


def _box(surfaces: list[Surface]) -> tuple[np.ndarray, float]:
    """The centre and the longest side of the surfaces' bounding box."""
    low, high = bounds(np.array([bounds(surface.corners) for surface in surfaces]))
    return (low + high) / 2, float((high - low).max())


def _solid_surfaces(reading: Reading, surfaces: list[Surface]) -> list[Surface]:
    """Check what a reader has returned, and cut away what is transparent."""
    if not (surfaces := [surface for surface in surfaces if len(surface.corners)]):
        is_wiry = LINES in reading.omitted
        raise SvibjaxError("has no triangles, only lines or points; export it with its faces." if is_wiry else _EMPTY)
    maps = [each for surface in surfaces for each in (surface.color_map, surface.opacity and surface.opacity.map)]
    coordinates = [surface.corners for surface in surfaces] + [each.uv for each in maps if each]
    if not all(np.isfinite(each).all() for each in coordinates):
        raise SvibjaxError("has coordinates that are not finite; remove them, or export it again.")
    if any(surface.opacity for surface in surfaces):
        surfaces, see_through = cut_out(surfaces, _box(surfaces)[1])
        reading.undrawable |= see_through
    if not surfaces:
        raise SvibjaxError("is wholly transparent; mend its materials' alpha, or set textures=False.")
    return surfaces


def _parse(path: Path, textures: bool) -> tuple[Reading, list[Surface]]:
    """Read a mesh file's surfaces with the reader for its suffix."""
    if (suffix := path.suffix.casefold()) not in SUFFIXES or URL.match(str(path).replace(":/", "://", 1)):
        raise SvibjaxError(f"Cannot read the mesh {path}; name a local file that ends in {', '.join(SUFFIXES)}.")
    try:
        reading = Reading(path, textures)
        with np.errstate(all="ignore"):
            return reading, _solid_surfaces(reading, _READERS[suffix](reading))
    except ImportError as error:
        raise SvibjaxError(f"Reading meshes needs {error.name}; install svibjax with the extra `meshes`.") from None
    except SvibjaxError as error:
        raise SvibjaxError(f"{path} {error}") from None
    except Exception as error:  # on a damaged file, the parsers may raise any kind of error
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise SvibjaxError(
            f"Cannot read the mesh {path}: {fault}. Check the path, or export it again, smaller if large."
        ) from None


def _textures(path: Path, surfaces: list[Surface], max_side: int) -> tuple[tuple[ImageTexture, ...], list[int]]:
    """The mesh's textures, shrunk to fit `_MOST_TEXELS` together, and each surface's number among them, or −1."""
    keys = [each.color_map and (id(each.color_map.picture), each.color_map.is_pixelated) for each in surfaces]
    maps = {key: surface.color_map for key, surface in zip(keys, surfaces, strict=True) if surface.color_map}
    side = min(max_side, max(1, int((_MOST_TEXELS / max(len(maps), 1)) ** 0.5)))
    try:
        images = tuple(texture_of(each.picture, side, is_pixelated=each.is_pixelated) for each in maps.values())
    except IMAGE_ERRORS as error:
        raise SvibjaxError(f"Cannot read a texture of {path}: {error}. Mend it, or pass textures=False.") from None
    places = {key: place for place, key in enumerate(maps)}
    return images, [places.get(key, -1) for key in keys]


def _triangles_of(surface: Surface, image: int) -> Triangles:
    """A surface's triangles, still in the file's axes. A normal that the file does not give is zero."""
    shape, color_map = surface.corners.shape, surface.color_map
    return Triangles(
        surface.corners,
        np.broadcast_to(1.0 if surface.colors is None else np.nan_to_num(surface.colors).clip(0, 1), shape),
        color_map.uv if color_map else np.broadcast_to(0.0, (*shape[:2], 2)),
        np.full(shape[0], image),
        np.full((shape[0], 2), color_map.wrap if color_map else Wrap.REPEAT, np.int8),
        np.broadcast_to(0.0 if surface.normals is None else np.nan_to_num(surface.normals, posinf=0, neginf=0), shape),
        np.zeros(shape[0], bool),
    )


def _axes_rotation(path: Path, up: str | None, front: str | None) -> np.ndarray:
    """The rotation from the file's axes to ours. Its rows are our forward, left and up, in the file's axes."""

    def direction(what: str, name: str) -> np.ndarray:
        name = match_name(what, str(name).replace("−", "-").removeprefix("+"), AXES)
        return np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)

    upward = direction("up axis", up or ("z" if path.suffix.casefold() in (".ply", ".stl") else "y"))
    forward = direction("front axis", front or ("x" if upward[2] else "z"))
    if upward @ forward:
        raise SvibjaxError(f"front is {front!r}, along the axis that is up in {path}; give another front, or up.")
    return np.stack([forward, np.cross(upward, forward), upward])


def read_mesh(
    path: Path,
    up: str | None = None,
    front: str | None = None,
    textures: bool = True,
    max_side: int = 512,
    undrawable: Literal["refuse", "warn", "accept"] = "warn",
) -> MeshFile:
    """Read a mesh file, and turn, centre and scale it as `Mesh` requires.

    `undrawable` says what to do about a file with transparency, glow, decals or displacement, which are left out.
    `load_mesh` describes the other arguments.
    """
    turn, (reading, surfaces) = _axes_rotation(path, up, front), _parse(path, textures)
    if reading.undrawable and undrawable == "refuse":
        raise SvibjaxError(
            f"{path} has {' and '.join(sorted(reading.undrawable))}, which cannot be drawn; "
            "pass approximate=True to draw its surfaces solid, in their base colours."
        )
    if undrawable == "warn":
        reading.omitted |= reading.undrawable
    (images, places), (center, size) = _textures(path, surfaces, max_side), _box(surfaces)
    triangles = Triangles(*map(np.concatenate, zip(*map(_triangles_of, surfaces, places), strict=True)))
    axes, signs = np.abs(turn).argmax(axis=1), turn.sum(axis=1)
    corners = (triangles.corners - center).take(axes, axis=2) * (signs * 2 / (size or 1))
    triangles = mended(triangles._replace(corners=corners, normals=triangles.normals.take(axes, axis=2) * signs))
    if not len(triangles.corners):
        raise SvibjaxError(f"{path} {_EMPTY}")
    if reading.omitted:
        warnings.warn(f"{path} is drawn without {'; '.join(sorted(reading.omitted))}.", SvibjaxWarning, stacklevel=3)
    is_colored = any(surface.colors is not None or surface.color_map for surface in surfaces)
    return MeshFile(Mesh.of(triangles, images), size, is_colored, *reading.digests())


def load_mesh(
    path: PathLike,
    *,
    size: float | None = 1.0,
    up: str | None = None,
    front: str | None = None,
    textures: bool = True,
    max_side: int = 512,
    approximate: bool = False,
) -> Object:
    """Read an OBJ, PLY, STL, glTF or GLB file as an object for `make_scene`. This needs the extra `meshes`.

    Load a mesh once, outside `jit`, and move it with `_replace`. It is a constant of the programs that draw it.

    Args:
        path: The mesh file. The materials and textures that it names are looked for beside it.
        size: The longest side of the object's bounding box, in world units. None keeps the file's lengths.
        up: The file's axis that points up, such as "z" or "-y". By default it is y, but z for PLY and STL.
        front: The file's axis that is turned to point along the object's x. By default it is z, or x if z is up.
        textures: False leaves out the file's materials and images, which then need not exist.
        max_side: The greatest side of each texture in pixels, up to 2,048. Larger textures are shrunk.
        approximate: True draws see-through surfaces, such as glass, as solid ones, and leaves out glow, decals and
            displacement. By default a file with any of these is refused.

    Returns:
        An `Object` that stands on the floor at the world's origin. Its own origin is the centre of its bounding box,
        and its material's colour multiplies the file's colours.

    Raises:
        SvibjaxError: If a file is missing, damaged or empty, or has a feature or a size that docs/assets.md lists as
            refused.

    Examples:
        >>> from svibjax import renderers as r
        >>> duck = r.load_mesh("duck.glb", size=1.5)
        >>> turned = duck._replace(position=(1.5, 1, 0.6), rotation=r.rotation(z=2.0))
        >>> scene = r.make_scene([duck, turned], r.Camera((4, -3, 2.5)), [r.sun((0.3, -0.5, 1), power=2.5)])
        >>> len(scene.assets.meshes)  # both objects share one mesh
        1
    """
    if size is not None and (isinstance(size, bool) or not isinstance(size, numbers.Real) or not 0 < size < np.inf):
        raise SvibjaxError(f"size is {size!r}; give a length above 0, or None to keep the file's.")
    max_side = check_integer("max_side", max_side, 1, MAX_SIDE)
    read = read_mesh(Path(path).expanduser(), up, front, textures, max_side, "accept" if approximate else "refuse")
    half = read.mesh.half * np.float32((size or read.size) / 2)
    material = Material(color=(1.0, 1.0, 1.0)) if read.is_colored else Material()
    return Object((Part(read.mesh, half),), position=(0.0, 0.0, float(half[2])), material=material)
