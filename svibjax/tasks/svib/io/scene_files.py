"""Convert between SVIB's scene files (`source.json`, `target.json`) and arrays of factors and geometry."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.io.manifest import MANIFEST, read_export
from svibjax.renderers.camera import perspective
from svibjax.renderers.geometry.vectors import Vec
from svibjax.tasks.factor_worlds.user_functions import without_imports
from svibjax.tasks.factor_worlds.values import RGB
from svibjax.tasks.factor_worlds.worlds import CLEVR, CLEVRTEX, DSPRITES, FOCAL, MAX_OBJECTS, World
from svibjax.tasks.svib.definitions import OWN_IDS, PUBLISHED_IDS, Definition, definition_of
from svibjax.tasks.svib.records import Episodes

_MAX_BYTES = 2**20
_MAX_COORDINATE = 1000
_LAMP_KEYS = ("Lamp_Key", "Lamp_Back", "Lamp_Fill")
_TEXTURE_FILES = tuple(
    f"data/materials/Poliigon{name}.blend"
    for name in (
        "BricksFlemishRed001",
        "BricksPaintedWhite001",
        "ChainmailCopperRoundedThin001",
        "FabricDenim003",
        "FabricFleece001",
        "MetalSpottyDiscoloration001",
        "RoofTilesTerracotta004",
        "WoodFlooring061",
    )
)
# How the files spell each factor's values. The original loaders look them up by exact equality.
_SPELLINGS: dict[str, dict[str, tuple[object, ...]]] = {
    "dsprites": {
        "color": tuple(list(RGB[name][::-1]) for name in DSPRITES.space.values("color")),
        "shape": ("circle", "triangle", "square", "star_4"),
        "size": DSPRITES.space.sizes,
    },
    "clevr": {
        "color": tuple([*(level / 255 for level in RGB[name]), 1.0] for name in CLEVR.space.values("color")),
        "shape": ("SmoothCube_v2", "Sphere", "SmoothCylinder", "Suzanne"),
        "size": CLEVR.space.sizes,
        "material": ("Rubber", "MyMetal"),
    },
    "clevrtex": {
        "shape": ("Cone", "Cube", "Cylinder", "Suzanne", "Icosahedron", "NewellTeapot", "Sphere", "Torus"),
        "size": CLEVRTEX.space.sizes,
        "material": _TEXTURE_FILES,
        "ground": _TEXTURE_FILES,
    },
}


def _spellings(world: World) -> dict[str, tuple[object, ...]]:
    """How scene files write each factor's values: as published, or for a user's world as in its definition."""
    return _SPELLINGS[world.name] if world.is_published else world.space.vocabulary | {"ground": world.grounds}


def _pixel_coords(point: list[float], camera: np.ndarray, size: tuple[int, int]) -> list[float]:
    """A point's `pixel_coords` in a scene file: its column, row and depth, for a camera that looks at the origin."""
    forward = -camera / np.linalg.norm(camera)
    right = np.array([forward[1], -forward[0], 0.0]) / math.hypot(forward[0], forward[1])
    axes = [Vec(*axis) for axis in (right, np.cross(forward, right), forward)]
    x, y, depth = perspective(Vec(*(point - camera)), axes, FOCAL * size[1])
    return [round(size[1] / 2 + x), round(size[0] / 2 + y), float(depth)]


def describe_scene(world: World, episode: Episodes, frame: str, name: str, size: tuple[int, int]) -> Document:
    """The contents of the scene file of one frame of one episode, whose fields are NumPy arrays.

    `frame` is "source" or "target", `name` becomes the entry `image_filename`, and `size` is the image's height and
    width in pixels.
    """
    spellings, objects = _spellings(world), []
    present = episode.get("object_present", slice(None))
    for slot, (indices, position) in enumerate(
        zip(episode[f"{frame}_factors"][present], episode.positions[present].tolist(), strict=True)
    ):
        item = {factor: spellings[factor][index] for factor, index in zip(world.space.names, indices, strict=True)}
        item["rotation"] = 0.0
        if world.is_3d:
            item["3d_coords"] = [*position, item["size"]]
            item["pixel_coords"] = _pixel_coords(item["3d_coords"], np.asarray(episode.camera, float), size)
        else:
            item |= {"2d_coords": position, "depth": slot}
        objects.append(item)
    document: Document = {"image_filename": name, "objects": objects}
    if world.is_3d:
        document |= {"Camera": episode.camera.tolist(), **dict(zip(_LAMP_KEYS, episode.lights.tolist(), strict=True))}
    if world.grounds:
        document["ground_material"] = spellings["ground"][int(episode.ground)]
    return document


def read_scene(path: Path) -> tuple[World, Episodes]:
    """Read a scene file, and return its world and its scene as the source frame of an episode."""
    stored = stored_definition(path.absolute().parent.parent)
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise SvibjaxError("it is larger than 1 MiB, which no scene file is")
        # Given bytes, json detects a byte-order mark and UTF-16 by itself.
        return _parse(json.loads(path.read_bytes()), stored.world if stored else None)
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON ({error.msg}, line {error.lineno}, column {error.colno})"
    except (UnicodeDecodeError, RecursionError):
        cause = "it is not JSON in UTF-8 or UTF-16"
    except OSError as error:
        cause = error.strerror or str(error)
    except ValueError as error:
        cause = str(error)
    raise SvibjaxError(f"Cannot read the scene file {path}: {cause}. Mend the file, or move it out of the folder.")


def _field(holder: object, key: str, where: str) -> Any:
    """The entry `key` of a JSON object, which must have it. `where` names the object in error messages."""
    if not isinstance(holder, dict) or key not in holder:
        raise SvibjaxError(f"{where} has no {key!r}")
    return holder[key]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= _MAX_COORDINATE


def _numbers(holder: object, key: str, count: int, where: str) -> list[float]:
    value = _field(holder, key, where)
    if not isinstance(value, list) or len(value) != count or not all(map(_is_number, value)):
        raise SvibjaxError(f"{key!r} of {where} is {value!r}, and must be {count} numbers within ±{_MAX_COORDINATE}")
    return value


def _matches(value: Any, spelling: Any) -> bool:
    """Whether a file's value equals a known spelling, ignoring case, a material's folder and float32 rounding."""
    if isinstance(spelling, str):
        names = (str(text).strip().replace("\\", "/").rpartition("/")[2].casefold() for text in (value, spelling))
        return next(names) == next(names)
    if isinstance(spelling, list):
        return isinstance(value, list) and len(value) == len(spelling) and all(map(_matches, value, spelling))
    return _is_number(value) and abs(value - spelling) < 1e-5


def _index(holder: object, key: str, spellings: tuple[object, ...], where: str) -> int:
    """The index among `spellings` of the entry `key` of a JSON object."""
    if (value := _field(holder, key, where)) in spellings and not isinstance(value, bool):
        return spellings.index(value)
    for index, spelling in enumerate(spellings):
        if _matches(value, spelling):
            return index
    raise SvibjaxError(f"{key!r} of {where} is {value!r}, and must be one of {', '.join(map(repr, spellings))}")


def _published_world(document: Document, first: Document) -> World:
    """Recognise the published world of a scene from its keys and those of its `first` object."""
    if "Camera" not in document and "3d_coords" not in first:
        return DSPRITES
    return CLEVRTEX if "ground_material" in document or ".blend" in str(first.get("material")) else CLEVR


def _parse(document: Document, stored_world: World | None) -> tuple[World, Episodes]:
    """Check and convert a scene file's contents. Without `stored_world`, it must be of a published world."""
    objects = _field(document, "objects", "the scene")
    if (
        not isinstance(objects, list)
        or not 1 <= len(objects) <= MAX_OBJECTS
        or not all(isinstance(o, dict) for o in objects)
    ):
        raise SvibjaxError(f"'objects' must be a list of 1 to {MAX_OBJECTS} objects")
    world = stored_world or _published_world(document, objects[0])
    spellings, factors, positions = _spellings(world), [], []
    for slot, item in enumerate(objects):
        where = f"object {slot}"
        factors.append([_index(item, factor, spellings[factor], where) for factor in world.space.names])
        coordinates = _numbers(item, "3d_coords", 3, where) if world.is_3d else _numbers(item, "2d_coords", 2, where)
        if not _matches(item.get("rotation", 0), 0):
            raise SvibjaxError(f"'rotation' of {where} is {item['rotation']!r}, and must be 0, as in all of SVIB")
        if world.is_3d and not _matches(coordinates[2], item["size"]):
            raise SvibjaxError(
                f"{where} is centred at z = {coordinates[2]}, and must rest at z = its size, {item['size']}"
            )
        positions.append(coordinates[:2])
    absent = world.objects - len(objects) if world.is_padded else 0
    factors, positions = factors + [[-1] * len(factors[0])] * absent, positions + [[world.center] * 2] * absent
    scene: Document = {"source_factors": np.array(factors, np.int32), "positions": np.array(positions, np.float32)}
    if world.is_padded:
        scene["object_present"] = np.arange(len(factors)) < len(objects)
    if world.is_3d:
        scene["camera"] = np.array(_numbers(document, "Camera", 3, "the scene"), np.float32)
        scene["lights"] = np.array([_numbers(document, key, 3, "the scene") for key in _LAMP_KEYS], np.float32)
    if world.grounds:
        scene["ground"] = np.array(_index(document, "ground_material", spellings["ground"], "the scene"), np.int32)
    return world, Episodes(scene)


def stored_definition(folder: Path) -> Definition | None:
    """The definition of the task of an SVIB export, or None for any other folder."""
    try:
        status = (folder / MANIFEST).stat()
    except OSError:
        return None
    return _read_stored_definition(folder.absolute(), (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=8)
def _read_stored_definition(folder: Path, version: tuple[int, ...]) -> Definition | None:
    """Read an export's definition. `version` only keys the cache, so that a rewritten manifest is read again."""
    try:
        export = read_export(folder)
    except SvibjaxError:
        return None
    if export.task_id not in OWN_IDS and export.task_id not in PUBLISHED_IDS:
        return None
    return definition_of(export.task_id, without_imports(export.options).get("definition")).under(export.options)
