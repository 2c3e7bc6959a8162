"""Build a variant's parts from its TOML tables, whose keys docs/objects.md describes.

A variant is one 3D model of a category, and a `Piece` is one of its parts. The files are in centimetres. The parts are
in metres, with the origin at the centre of the variant's bounding box.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svibjax.core.types import Document
from svibjax.kernels.values import Scalar
from svibjax.objects.paints import ALIASES, DECALS
from svibjax.renderers.building import rotation
from svibjax.renderers.scene import Kind

_KINDS = {"box": Kind.BOX, "ball": Kind.ELLIPSOID, "cylinder": Kind.CYLINDER, "ring": Kind.TORUS, "tube": Kind.TUBE}
_SPANNING = {"rod": Kind.CYLINDER, "limb": Kind.CYLINDER, "oval": Kind.ELLIPSOID}  # shapes between two points
_CENTIMETRE = 0.01


class Box(NamedTuple):
    """An oriented box, or an array of boxes. `half` is its half size, and the columns of `axes` are its x, y and z."""

    center: Scalar
    half: Scalar
    axes: Scalar


@dataclasses.dataclass(frozen=True)
class Piece:
    """One part of a catalogue object, on the host. `box` is the tightest box along the part's own axes.

    `kind`, `rounding` and `ratio` are as in the renderer's `Part`. `paint` is one of `PAINTS`, or a colour as #rrggbb.
    """

    kind: int
    box: Box
    rounding: float
    ratio: float
    paint: str
    entry: Document  # the TOML table that describes the part

    @property
    def casts_shadow(self) -> bool:
        return self.entry.get("shadow", self.paint not in DECALS)

    def solid_boxes(self) -> list[Box]:
        """Boxes that together enclose the part: one box, or for a tube four walls that leave its bore open."""
        center, half, axes = self.box
        if self.kind != Kind.TUBE:
            return [self.box]
        bore = half[:2] * (self.ratio - 2 * self.rounding / half[0]) * math.sqrt(0.5)
        walls = []
        for axis, side in itertools.product((0, 1), (1, -1)):
            thickness = half[axis] - bore[axis]
            offset = axes[:, axis] * side * (bore[axis] + thickness / 2)
            walls.append(Box(center + offset, np.where(np.arange(3) == axis, thickness / 2, half), axes))
        return walls


class Model(NamedTuple):
    """One variant: its parts, and the measurements that samplers use."""

    pieces: list[Piece]
    size: np.ndarray  # [3], the sides of the bounding box
    middle: np.ndarray  # [3], the centre of the bounding box, relative to the origin that the file uses
    seat: np.ndarray  # [2, 3], the centre and half size of a level rectangle that things can rest on, or zeros
    cavity: np.ndarray  # [2, 3], the centre and half size of the empty box inside, or zeros


def _end_radius(entry: Document) -> float:
    """The radius of the ends of a limb (a cone with rounded ends), or 0 for any other shape.

    The ends reach past the limb's two points, so that a chain of limbs has no corners.
    """
    return 0.49 * entry["limb"][1] if "limb" in entry else 0


def _links(entry: Document) -> list[Document]:
    """Expand a `chain` of points [x, y, z, diameter] into one limb for each link. Other entries stay as they are."""
    if "chain" not in entry:
        return [entry]
    pairs = itertools.pairwise(entry["chain"])
    return [entry | {"limb": [start[3], end[3]], "from": start[:3], "to": end[:3]} for start, end in pairs]


def _box_of(entry: Document, shape: str) -> Box:
    """The oriented box of a part's entry, in the file's units. `shape` is the key that names the part's shape."""
    if shape in _SPANNING:
        start, end = np.array(entry["from"], float), np.array(entry["to"], float)
        length = np.linalg.norm(end - start)
        along = (end - start) / length
        side = np.eye(3)[1 if abs(along[1]) < 0.9 else 0]
        first = np.cross(side, along) / np.linalg.norm(np.cross(side, along))
        sides: Document = {
            "rod": [entry[shape]] * 2,
            "limb": np.ravel(entry[shape])[[0, 0]],
            "oval": np.ravel(entry[shape])[::-1],
        }
        half = np.array([*sides[shape], length + 2 * _end_radius(entry)]) / 2
        return Box((start + end) / 2, half, np.stack([first, np.cross(along, first), along], axis=1))
    axes = np.round(np.asarray(rotation(*np.radians(entry.get("turn", (0, 0, 0)))), float), 6)
    if entry.get("taper", 1) > 1:  # turn the part upside down, so that its wide end sets the size
        axes = axes * (1, -1, -1)
    return Box(np.array(entry["at"], float), np.array(entry[shape], float) / 2, axes)


def _stretched(box: Box, stretch: np.ndarray) -> Box:
    """Scale a box along the object's axes by the factors `stretch` [3].

    That would shear a tilted box, so its longest axis follows the stretch exactly and the others stay perpendicular.
    """
    order = np.argsort(-box.half, kind="stable")
    axes, lengths = np.linalg.qr((stretch[:, None] * box.axes)[:, order])
    restore = np.argsort(order)
    growth = np.diag(lengths)[restore]
    return Box(box.center * stretch, box.half * np.abs(growth), axes[:, restore] * np.sign(growth))


def _pieces(entry: Document, stretch: np.ndarray) -> Iterator[Piece]:
    """The piece that one entry describes, and its mirror images if the entry has `mirror`."""
    shape = next(name for name in (*_KINDS, *_SPANNING) if name in entry)
    box, taper = _stretched(_box_of(entry, shape), stretch), entry.get("taper", 1)
    ratio = entry["ring"][2] / entry["ring"][0] if shape == "ring" else 1 / taper if taper > 1 else taper
    ratio = entry["limb"][1] / entry["limb"][0] if shape == "limb" else ratio
    rounding = (
        entry.get("round", entry.get("wall", 0) / 2 + entry.get("rod", 0) / 5 + _end_radius(entry)) * stretch.min()
    )
    paint = entry.get("paint", "main")
    flips = [(1, -1) if axis in entry.get("mirror", "") else (1,) for axis in "xyz"]
    for flip in map(np.array, itertools.product(*flips)):
        # Every kind is symmetric in its own x, so flipping that too keeps the axes right-handed.
        mirrored = Box(box.center * flip, box.half, flip[:, None] * box.axes * (flip.prod(), 1, 1))
        yield Piece((_KINDS | _SPANNING)[shape], mirrored, rounding, ratio, ALIASES.get(paint) or paint, entry)


def _stretch_of(variant: Document) -> np.ndarray:
    """The factors [3] that take the file's centimetres to metres, with the variant's `stretch` and `scale`."""
    return np.array(variant.get("stretch", (1, 1, 1))) * variant.get("scale", 1) * _CENTIMETRE


def _moved(pieces: list[Piece], shift: Scalar) -> list[Piece]:
    return [dataclasses.replace(piece, box=piece.box._replace(center=piece.box.center + shift)) for piece in pieces]


def build_pieces(category: Document, variant: Document, origin: Scalar = 0.0) -> list[Piece]:
    """A variant's pieces, relative to `origin`: its category's parts, less its `drop`, plus its `add`."""
    kept = [entry for entry in category["parts"] if entry.get("name") not in variant.get("drop", ())]
    entries = [link for entry in (*kept, *variant.get("add", ())) for link in _links(entry)]
    return _moved([piece for entry in entries for piece in _pieces(entry, _stretch_of(variant))], -origin)


def build_model(category: Document, variant: Document) -> Model:
    """Build a variant's pieces, centre them on their bounding box, and find the seat and the cavity.

    The seat is the level surface that things can rest on, and the cavity is the empty box in a container or a tunnel.
    """
    pieces = build_pieces(category, variant)
    centers = np.array([piece.box.center for piece in pieces])
    reaches = np.array([np.abs(piece.box.axes) @ piece.box.half for piece in pieces])
    low, high = (centers - reaches).min(axis=0), (centers + reaches).max(axis=0)
    middle = (low + high) / 2
    pieces = _moved(pieces, -middle)
    seat, cavity = np.zeros((2, 3)), np.zeros((2, 3))
    for piece in (piece for piece in pieces if "seat" in piece.entry):
        center, half, _ = piece.box
        flat = (half - piece.rounding / 2) * (1.0 if piece.kind == Kind.BOX else 0.75)
        # Things rest on top of any part that rises only slightly above the seat, such as road markings.
        tops = centers[:, 2] + reaches[:, 2] - middle[2]
        is_over = (np.abs(centers - middle - center) < flat + reaches)[:, :2].all(axis=1)
        level = tops[is_over & (tops < center[2] + half[2] + 0.01 * flat[:2].min())].max()
        seat = np.array([(*center[:2], level), flat * (1, 1, 0)])
    if hollow := variant.get("cavity", category.get("cavity")):
        cavity = np.array([hollow["at"] * _stretch_of(variant) - middle, hollow["box"] * _stretch_of(variant) / 2])
    return Model(pieces, high - low, middle, seat, cavity)
