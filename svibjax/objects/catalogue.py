"""The object catalogue: categories such as "chair", the variants of each, and each variant's shape as arrays.

A *variant* is one 3D model of a category. A *look* is a way to draw the variants: `flat` as a few solids in plain
colours, or `natural` with lifelike detail. docs/objects.md describes the TOML files that the catalogue is read from.
"""

import dataclasses
import functools
import itertools
import json
import tomllib
from importlib import resources
from typing import NamedTuple

import numpy as np
from jax.typing import DTypeLike

from svibjax.core.types import Document
from svibjax.objects.modelling import Box, Model, Piece, build_model
from svibjax.objects.paints import PAINTS
from svibjax.renderers.scene import Kind, Part

# The files that a user's catalogue drops with `replace = true`.
THINGS = ("small", "furniture", "living", "vehicles", "grounded", "containers")
FILES = (*THINGS, "track", "tunnel")
FLYERS = ("flyers",)
LOOKS = FLAT, NATURAL = "flat", "natural"
PROBES = 32  # points on each variant at which samplers test its visibility


@dataclasses.dataclass(frozen=True)
class Category:
    """One kind of object, such as "chair".

    Attributes:
        noun: What a sentence calls it.
        role: How samplers may use it, such as "solid", "grounded" (never moves) or "container".
        fronted: Whether it visibly faces its own +x.
        variants: The rows of its variants in the catalogue's `Shapes`.
    """

    name: str
    noun: str
    supercategory: str
    role: str
    fronted: bool
    variants: range


class Shapes(NamedTuple):
    """The geometry of V variants of up to P parts, in metres.

    Each variant's origin is the centre of its bounding box, with x forward and z up.

    Attributes:
        size: [V, 3], the sides of the bounding box.
        parts: [V, P], the parts as the flat look draws them, without their tints.
        paint: [V, P], each part's index in `PAINTS`.
        boxes: [V, B], solid boxes that enclose the parts, for contact tests. Padding has size 0.
        seat: [V, 2, 3], the centre and half size of a level surface on which things can rest; zeros if there is none.
        cavity: [V, 2, 3], the centre and half size of the empty box in a container or a tunnel; zeros if there is none.
        probes: [V, PROBES, 3], points spread over the parts in proportion to their area, for visibility tests.
    """

    size: np.ndarray
    parts: Part
    paint: np.ndarray
    boxes: Box
    seat: np.ndarray
    cavity: np.ndarray
    probes: np.ndarray


@dataclasses.dataclass(frozen=True)
class Catalogue:
    """A set of built-in objects and a user's objects. It compares by value, and reads its files on first use.

    Attributes:
        files: The names of the TOML files in `objects/data` that hold the built-in objects.
        own: The user's categories, as JSON. Each replaces any built-in category that shares its name or its noun.
        own_folder: The folder of the user's meshes. Comparisons ignore it, because `own` has the meshes' hashes.
        look: `FLAT` or `NATURAL`. It changes how the objects are drawn, and not their `shapes`.
        added: Further files, whose objects come after the user's. So adding a file changes the index of no object.
    """

    files: tuple[str, ...] = FILES
    own: str = "{}"
    own_folder: str = dataclasses.field(default="", compare=False)
    look: str = FLAT
    added: tuple[str, ...] = ()

    def with_own(self, document: Document | None) -> "Catalogue":
        """This catalogue with a user's objects added. `document` is a task's checked option `catalogue`."""
        if document is None:
            return self
        files = tuple(name for name in self.files if not (document["replace"] and name in THINGS))
        return Catalogue(files, json.dumps(document["objects"], sort_keys=True), document["folder"], added=self.added)

    @property
    def own_objects(self) -> Document:
        """The table of each of the user's categories, by name."""
        return _parsed(self.own)

    @property
    def categories(self) -> tuple[Category, ...]:
        return _read(self.files, self.own, self.added)[0]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(category.name for category in self.categories)

    @property
    def entries(self) -> dict[str, tuple[Document, Document]]:
        """For each variant, by its name "category/variant": its category's TOML table, and its own."""
        return _read(self.files, self.own, self.added)[1]

    @property
    def variant_names(self) -> tuple[str, ...]:
        return tuple(self.entries)

    @property
    def models(self) -> list[Model]:
        """The parts and measurements of each variant, in the order of `entries`."""
        return _models(self.files, self.own, self.added)

    @property
    def shapes(self) -> Shapes:
        """The geometry that labels are computed from, in any look. A few boxes stand in for a user's mesh."""
        return _shapes(self.files, self.own, self.added)


FURNITURE = Catalogue((*THINGS, "furnishings"))
"""The objects that furnish places. They are the same in every task, whatever objects a user adds or replaces."""

_parsed = functools.cache(json.loads)


def read_data(name: str) -> Document:
    """Parse the file `objects/data/<name>.toml`."""
    return tomllib.loads((resources.files("svibjax.objects") / "data" / f"{name}.toml").read_text("utf-8"))


def _tables(files: tuple[str, ...]) -> Document:
    """The table of each category in these files, with its file's supercategory and role filled in."""
    tables: Document = {}
    for document in map(read_data, files):
        shared = {"supercategory": document.pop("supercategory"), "role": document.pop("role", "solid")}
        tables |= {name: shared | {"noun": name} | entry for name, entry in document.items()}
    return tables


@functools.cache
def reserved_names() -> set[str]:
    """The categories that a user's objects cannot replace, because samplers look them up by name or position."""
    tables = _tables(("track", "tunnel", "fixtures", "assemblies"))
    return {name for name, table in tables.items() if table["role"] in ("track", "tunnel", "prop", "block", "build")}


def _without(tables: Document, taken: set[str]) -> Document:
    """Drop the categories whose name or noun is in `taken`.

    A category with the role "whole", such as a wheelbarrow, is followed by the piece that it lacks, such as its wheel.
    If either is dropped, so is the other.
    """
    gone = {name for name, table in tables.items() if {name, table["noun"]} & taken}
    pairs = [{whole, piece} for whole, piece in itertools.pairwise(tables) if tables[whole]["role"] == "whole"]
    gone = gone.union(*(pair for pair in pairs if pair & gone))
    return {name: table for name, table in tables.items() if name not in gone}


@functools.cache
def _read(
    files: tuple[str, ...], own: str, added: tuple[str, ...]
) -> tuple[tuple[Category, ...], dict[str, tuple[Document, Document]]]:
    """Merge the built-in files with a user's objects. Returns a catalogue's `categories` and its `entries`."""
    categories, variants, users = [], {}, _parsed(own)  # type: ignore[var-annotated]
    taken = {*users, *(each["noun"] for each in users.values())}
    for name, entry in (_without(_tables(files), taken) | users | _without(_tables(added), taken)).items():
        rows = range(len(variants), len(variants) + len(entry["variants"]))
        described = (entry[key] for key in ("noun", "supercategory", "role"))
        categories.append(Category(name, *described, entry.get("fronted", False), rows))  # type: ignore[call-arg]
        variants |= {f"{name}/{variant}": (entry, changes) for variant, changes in entry["variants"].items()}
    return tuple(categories), variants


def _probes(model: Model) -> np.ndarray:
    """[PROBES, 3]: quasi-random points in a model's parts, at which samplers test whether it is hidden.

    Each part gets a number of points in proportion to the area of its box.
    """
    boxes = [piece.box for piece in model.pieces]
    areas = np.array([box.half @ np.roll(box.half, 1) for box in boxes])
    owners = np.searchsorted(np.cumsum(areas) / areas.sum(), (np.arange(PROBES) + 0.5) / PROBES)
    spread = (np.arange(1, PROBES + 1)[:, None] * (0.8191725, 0.6710436, 0.5497005) % 1) * 2 - 1
    points = []
    for owner, offset in zip(owners, spread, strict=True):
        kind, (center, half, axes) = model.pieces[owner].kind, boxes[owner]
        if kind in (Kind.TORUS, Kind.TUBE):
            offset = np.append(0.9 * offset[:2] / np.linalg.norm(offset[:2]), offset[2])
        points.append(center + axes @ (offset * half * (0.7 if kind in (Kind.ELLIPSOID, Kind.CYLINDER) else 1)))
    return np.array(points)


def padded(rows: list[list], filler: object, dtype: DTypeLike) -> np.ndarray:
    """Stack lists of different lengths into one array, padding the shorter ones with `filler`."""
    most = max(map(len, rows))
    return np.array([row + [filler] * (most - len(row)) for row in rows], dtype)


def _padded_boxes(rows: list[list[Box]]) -> Box:
    fillers = Box(np.zeros(3), np.zeros(3), np.eye(3))
    return Box(*(padded([[box[k] for box in row] for row in rows], fillers[k], np.float32) for k in range(3)))


def drawn_parts(rows: list[list[Piece]]) -> Part:
    """Stack the pieces of V variants into the renderer's `Part`, with arrays [V, P] and without tints."""

    def column(name: str, filler: object, dtype: DTypeLike) -> np.ndarray:
        return padded([[getattr(piece, name) for piece in row] for row in rows], filler, dtype)

    drawn = _padded_boxes([[piece.box for piece in row] for row in rows])
    return Part(
        kind=column("kind", Kind.BOX, np.int32),
        half_size=drawn.half,
        center=drawn.center,
        rotation=drawn.axes,
        rounding=column("rounding", 0, np.float32),
        ratio=column("ratio", 1, np.float32),
        tint=None,
        casts_shadow=padded([[piece.casts_shadow for piece in row] for row in rows], True, bool),
        present=drawn.half[..., 0] > 0,
    )


@functools.cache
def _model(entries: str) -> Model:
    """Build the model of a variant's two tables, given as JSON so that catalogues share the models they both have."""
    return build_model(*json.loads(entries))


@functools.cache
def _models(files: tuple[str, ...], own: str, added: tuple[str, ...]) -> list[Model]:
    entries = _read(files, own, added)[1].values()
    return [_model(json.dumps([category | {"variants": None}, variant])) for category, variant in entries]


@functools.cache
def _shapes(files: tuple[str, ...], own: str, added: tuple[str, ...]) -> Shapes:
    models = _models(files, own, added)
    return Shapes(
        size=np.array([model.size for model in models], np.float32),
        parts=drawn_parts([model.pieces for model in models]),
        paint=padded([[PAINTS.index(piece.paint) for piece in model.pieces] for model in models], 0, np.int32),
        boxes=_padded_boxes([[box for piece in model.pieces for box in piece.solid_boxes()] for model in models]),
        seat=np.array([model.seat for model in models], np.float32),
        cavity=np.array([model.cavity for model in models], np.float32),
        probes=np.array([_probes(model) for model in models], np.float32),
    )
