"""Read a user's folder of meshes into the JSON document that a task keeps as its option `catalogue`.

The document holds all the geometry that the samplers need, so labels can be sampled, and an export can be read, without
the mesh files. docs/assets.md describes the folder.
"""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import NotRequired, TypedDict

from svibjax.core.errors import SvibjaxError, match_name, match_names
from svibjax.core.types import Document
from svibjax.files.definitions import read_definition
from svibjax.objects.catalogue import reserved_names
from svibjax.objects.places import PLACES
from svibjax.objects.sources import Source
from svibjax.objects.stand_ins import stand_in
from svibjax.tasks.factor_worlds.values import check_number, check_table

FILE_NAME = "catalogue.toml"
FORMAT = 1
MAX_MESHES = 256
_KEYS = ("file", "noun", "size", "front", "up", "role", "textures", "places", "flies")
# For each role that a user may give: the `Category.role` that samplers see, and STUPD's supercategory, which is None if
# the object's size decides it.
_ROLES = {
    "solid": ("solid", None),
    "animal": ("solid", "person"),
    "vehicle": ("solid", "vehicles"),
    "grounded": ("grounded", "grounded"),
    "container": ("container", "container"),
}
_LARGEST_SMALL = 80  # centimetres; a larger solid counts as furniture
_NOUN = re.compile(r"[^\W_][^\W_]*(?:[ '-][^\W_]+){0,3}")


class _Category(TypedDict):
    """A user's object, with the keys that a category has in the built-in catalogue files."""

    noun: str
    role: str
    supercategory: str
    fronted: bool
    parts: list[Document]
    variants: dict[str, Document]
    places: NotRequired[list[str]]
    flies: NotRequired[bool]


def _variant(folder: Path, file: object, keys: Document, role: str, size: float) -> Document:
    """Read one mesh, and describe it by its source, its hash and the boxes that stand in for it in the samplers.

    `keys` is the object's TOML table, and `size` is its longest side in centimetres.
    """
    source = Source.of(file, keys)
    read = source.read_mesh(str(folder))
    try:
        boxes = stand_in(read.mesh, size, is_container=role == "container")
    except SvibjaxError as error:
        raise SvibjaxError(f"{file} is no container, as {error}") from None
    return boxes | {"mesh": source._replace(sha256=read.sha256)._asdict()}


def _category(folder: Path, name: str, table: object) -> _Category:
    """Check one table of a user's TOML file, and read the meshes that it lists."""
    keys = check_table(f"[{name}]", table, _KEYS)
    if missing := [key for key in ("file", "size") if key not in keys]:
        raise SvibjaxError(f"{missing[0]} is missing; give the mesh's `file`, and its longest side in cm as `size`.")
    noun = " ".join(unicodedata.normalize("NFC", str(keys.get("noun", name.replace("_", " ")))).lower().split())
    if not (_NOUN.fullmatch(noun) and _NOUN.fullmatch(name.replace("_", " "))):
        raise SvibjaxError("its name and its noun must be one to four words, of letters and digits; rename it.")
    if taken := {name.lower(), noun} & reserved_names():
        raise SvibjaxError(f"the tasks build their own scenes with {min(taken)!r}; give it another name and noun.")
    role, group = _ROLES[match_name("role", keys.get("role", "solid"), _ROLES)]
    size, files = check_number("size", keys["size"], 1, 10_000), keys["file"]
    files = files if isinstance(files, list) and files else [files]
    category: _Category = {
        "noun": noun,
        "role": role,
        "supercategory": group or ("small objects" if size <= _LARGEST_SMALL else "furniture"),
        "fronted": "front" in keys,
        "parts": [],
        "variants": {str(number): _variant(folder, file, keys, role, size) for number, file in enumerate(files)},
    }
    if "places" in keys:
        category["places"] = list(match_names("place", keys["places"], PLACES))
        if not category["places"]:
            raise SvibjaxError(f"places is empty; leave it out, or choose from: {', '.join(PLACES)}.")
    if "flies" in keys:
        if not isinstance(keys["flies"], bool):
            raise SvibjaxError(f"flies is {keys['flies']!r}; use true or false.")
        category["flies"] = keys["flies"]
    return category


def _read(path: Path) -> Document:
    """Read a user's TOML file and all its meshes into a document."""
    document = read_definition(path)
    if not isinstance(replace := document.pop("replace", False), bool):
        raise SvibjaxError(f"{path}: replace is {replace!r}; use true or false.")
    files = [table.get("file") for table in document.values() if isinstance(table, Mapping)]
    if not 1 <= (count := sum(len(each) if isinstance(each, list) else 1 for each in files)) <= MAX_MESHES:
        raise SvibjaxError(f"{path} lists {count} meshes; give 1 to {MAX_MESHES}, each in a table such as [duck].")
    objects: Document = {}
    for written, table in document.items():
        name = unicodedata.normalize("NFC", written)
        try:
            category = _category(path.parent, name, table)
            if name.lower() in objects or any(other["noun"] == category["noun"] for other in objects.values()):
                raise SvibjaxError("another object has its name or noun; list both files under one, as file = [...].")
        except SvibjaxError as error:
            raise SvibjaxError(f"{path}, [{name}]: {error}") from None
        objects[name.lower()] = category
    return {"format": FORMAT, "folder": str(path.parent), "replace": replace, "objects": dict(sorted(objects.items()))}


def check_catalogue(given: object) -> Document | None:
    """Turn the option `catalogue` into its document, with the keys `format`, `folder`, `replace` and `objects`.

    `given` is the path of a folder or of its TOML file, a document that a task has stored, or None for no catalogue.
    """
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser().absolute()
        return _read(path / FILE_NAME if path.is_dir() else path)
    if not isinstance(given, Mapping) or given.keys() != {"format", "folder", "replace", "objects"}:
        raise SvibjaxError(f"catalogue is no folder with a {FILE_NAME}; give its path, or a task's own option.")
    if given["format"] != FORMAT:
        raise SvibjaxError(f"The catalogue is in format {given['format']!r}, which is newer; upgrade svibjax.")
    return dict(given)


def digest_of(document: Document) -> str:
    """A short hash of a catalogue's document. It leaves out the folder's path, so the folder can be moved."""
    return hashlib.sha256(json.dumps(document | {"folder": None}, sort_keys=True).encode()).hexdigest()[:16]
