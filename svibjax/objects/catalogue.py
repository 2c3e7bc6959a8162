"""The catalogue: categories, their variants, and every variant's shape as rows of arrays."""

import dataclasses
import functools
import tomllib
from importlib import resources
from typing import NamedTuple

import numpy as np
from jax.typing import DTypeLike

from svibjax.core.types import Document
from svibjax.objects.modelling import Box, Model, build_model
from svibjax.objects.paints import DECALS, PAINTS
from svibjax.renderers.scene import Kind, Part

FILES = ("small", "furniture", "living", "vehicles", "grounded", "containers", "track", "tunnel")
PROBES = 32


@dataclasses.dataclass(frozen=True)
class Category:
    """`noun` is its name in a sentence. `variants` are rows of the catalogue's shapes."""

    name: str
    noun: str
    supercategory: str
    role: str
    fronted: bool
    variants: range


class Shapes(NamedTuple):
    """V variants of up to P parts, in metres. An object's origin is the centre of its box; x is forward, z up.

    Attributes:
        size: [V, 3], the box's sides.
        parts: [V, P], as drawn, without their tints.
        paint: [V, P], indices of `PAINTS`.
        boxes: [V, B], solid boxes that hold the parts, for contact. Padding has no size.
        seat: [V, 2, 3], the centre and half size of a level surface with nothing above it, or zeros.
        cavity: [V, 2, 3], the same for a container's empty box or a tunnel's bore.
        probes: [V, PROBES, 3], points spread over the parts by their area, for visibility.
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
    """The objects of some files in `objects/data`. It compares by their names, and reads them when first asked."""

    files: tuple[str, ...] = FILES

    @property
    def categories(self) -> tuple[Category, ...]:
        return _read(self.files)[0]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(category.name for category in self.categories)

    @property
    def variant_names(self) -> tuple[str, ...]:
        return tuple(_read(self.files)[1])

    @property
    def shapes(self) -> Shapes:
        return _shapes(self.files)


def read_data(name: str) -> Document:
    return tomllib.loads((resources.files("svibjax.objects") / "data" / f"{name}.toml").read_text("utf-8"))


@functools.cache
def _read(files: tuple[str, ...]) -> tuple[tuple[Category, ...], dict[str, tuple[Document, Document]]]:
    categories, variants = [], {}  # type: ignore[var-annotated]
    for document in map(read_data, files):
        supercategory, role = document.pop("supercategory"), document.pop("role", "solid")
        for name, entry in document.items():
            rows = range(len(variants), len(variants) + len(entry["variants"]))
            noun, fronted = entry.get("noun", name), entry.get("fronted", False)
            categories.append(Category(name, noun, supercategory, entry.get("role", role), fronted, rows))
            variants |= {f"{name}/{variant}": (entry, changes) for variant, changes in entry["variants"].items()}
    return tuple(categories), variants


def _probes(model: Model) -> np.ndarray:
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


def _padded(rows: list[list[object]], filler: object, dtype: DTypeLike) -> np.ndarray:
    most = max(map(len, rows))
    return np.array([row + [filler] * (most - len(row)) for row in rows], dtype)


def _padded_boxes(rows: list[list[Box]]) -> Box:
    fillers = Box(np.zeros(3), np.zeros(3), np.eye(3))
    return Box(*(_padded([[box[k] for box in row] for row in rows], fillers[k], np.float32) for k in range(3)))


@functools.cache
def _shapes(files: tuple[str, ...]) -> Shapes:
    models = [build_model(*entries) for entries in _read(files)[1].values()]

    def column(name: str, filler: object, dtype: DTypeLike) -> np.ndarray:
        return _padded([[getattr(piece, name) for piece in model.pieces] for model in models], filler, dtype)

    drawn, paint = (
        _padded_boxes([[piece.box for piece in model.pieces] for model in models]),
        column("paint", 0, np.int32),
    )
    present = drawn.half[..., 0] > 0
    parts = Part(
        kind=column("kind", Kind.BOX, np.int32),
        half_size=drawn.half,
        center=drawn.center,
        rotation=drawn.axes,
        rounding=column("rounding", 0, np.float32),
        ratio=column("ratio", 1, np.float32),
        tint=None,
        casts_shadow=~np.isin(paint, [PAINTS.index(name) for name in DECALS]),
        present=present,
    )
    return Shapes(
        size=np.array([model.size for model in models], np.float32),
        parts=parts,
        paint=paint,
        boxes=_padded_boxes([[box for piece in model.pieces for box in piece.solid_boxes()] for model in models]),
        seat=np.array([model.seat for model in models], np.float32),
        cavity=np.array([model.cavity for model in models], np.float32),
        probes=np.array([_probes(model) for model in models], np.float32),
    )
