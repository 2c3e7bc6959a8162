"""From one variant's lines in a catalogue file to its parts, in metres about the centre of its box."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svibjax.core.types import Document
from svibjax.objects.paints import ALIASES, PAINTS
from svibjax.renderers.scene import Kind, rotation
from svibjax.renderers.vectors import Plane

_KINDS = {"box": Kind.BOX, "ball": Kind.ELLIPSOID, "cylinder": Kind.CYLINDER, "ring": Kind.TORUS, "tube": Kind.TUBE}
_CENTIMETRE = 0.01


class Box(NamedTuple):
    """An oriented box, or many. The columns of `axes` are its own x, y and z."""

    center: Plane
    half: Plane
    axes: Plane


@dataclasses.dataclass(frozen=True)
class Piece:
    """One part. `box` is the tightest box along the part's own axes."""

    kind: Kind
    box: Box
    rounding: float
    ratio: float
    paint: int
    is_seat: bool

    def solid_boxes(self) -> list[Box]:
        """Boxes that hold all of the part. A tube has four, which leave its bore open."""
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
    pieces: list[Piece]
    size: np.ndarray
    seat: np.ndarray  # centre and half size of a level rectangle; zeros if there is none
    cavity: np.ndarray  # the same for a box


def _box_of(entry: Document, shape: str) -> Box:
    if shape == "rod":
        start, end = np.array(entry["from"], float), np.array(entry["to"], float)
        length = np.linalg.norm(end - start)
        along = (end - start) / length
        side = np.eye(3)[1 if abs(along[1]) < 0.9 else 0]
        first = np.cross(side, along) / np.linalg.norm(np.cross(side, along))
        half = np.array([entry["rod"], entry["rod"], length]) / 2
        return Box((start + end) / 2, half, np.stack([first, np.cross(along, first), along], axis=1))
    axes = np.round(np.asarray(rotation(*np.radians(entry.get("turn", (0, 0, 0)))), float), 6)
    if entry.get("taper", 1) > 1:  # upside down, so that the wide end sets the size
        axes = axes * (1, -1, -1)
    return Box(np.array(entry["at"], float), np.array(entry[shape], float) / 2, axes)


def _stretched(box: Box, stretch: np.ndarray) -> Box:
    """The longest axis follows the stretch exactly, and the others stay square to it."""
    order = np.argsort(-box.half, kind="stable")
    axes, lengths = np.linalg.qr((stretch[:, None] * box.axes)[:, order])
    restore = np.argsort(order)
    growth = np.diag(lengths)[restore]
    return Box(box.center * stretch, box.half * np.abs(growth), axes[:, restore] * np.sign(growth))


def _pieces(entry: Document, stretch: np.ndarray) -> Iterator[Piece]:
    shape = next(name for name in (*_KINDS, "rod") if name in entry)
    box, taper = _stretched(_box_of(entry, shape), stretch), entry.get("taper", 1)
    ratio = entry["ring"][2] / entry["ring"][0] if shape == "ring" else 1 / taper if taper > 1 else taper
    rounding = entry.get("round", entry.get("wall", 0) / 2 + entry.get("rod", 0) / 5) * stretch.min()
    paint = entry.get("paint", "main")
    flips = [(1, -1) if axis in entry.get("mirror", "") else (1,) for axis in "xyz"]
    for flip in map(np.array, itertools.product(*flips)):
        # Every kind is symmetric in its own x, so flipping that too keeps the axes right-handed.
        mirrored = Box(box.center * flip, box.half, flip[:, None] * box.axes * (flip.prod(), 1, 1))
        kind = _KINDS.get(shape, Kind.CYLINDER)
        yield Piece(kind, mirrored, rounding, ratio, PAINTS.index(ALIASES.get(paint, paint)), "seat" in entry)


def build_model(category: Document, variant: Document) -> Model:
    stretch = np.array(variant.get("stretch", (1, 1, 1))) * variant.get("scale", 1) * _CENTIMETRE
    kept = [entry for entry in category["parts"] if entry.get("name") not in variant.get("drop", ())]
    pieces = [piece for entry in (*kept, *variant.get("add", ())) for piece in _pieces(entry, stretch)]
    centers = np.array([piece.box.center for piece in pieces])
    reaches = np.array([np.abs(piece.box.axes) @ piece.box.half for piece in pieces])
    low, high = (centers - reaches).min(axis=0), (centers + reaches).max(axis=0)
    middle = (low + high) / 2
    pieces = [dataclasses.replace(piece, box=piece.box._replace(center=piece.box.center - middle)) for piece in pieces]
    seat, cavity = np.zeros((2, 3)), np.zeros((2, 3))
    for piece in (piece for piece in pieces if piece.is_seat):
        center, half, _ = piece.box
        flat = (half - piece.rounding / 2) * (1.0 if piece.kind == Kind.BOX else 0.75)
        # Things rest on whatever stands just proud of the seat, such as road markings.
        tops = centers[:, 2] + reaches[:, 2] - middle[2]
        is_over = (np.abs(centers - middle - center) < flat + reaches)[:, :2].all(axis=1)
        level = tops[is_over & (tops < center[2] + half[2] + 0.01 * flat[:2].min())].max()
        seat = np.array([(*center[:2], level), flat * (1, 1, 0)])
    if "cavity" in category:
        cavity = np.array([category["cavity"]["at"] * stretch - middle, category["cavity"]["box"] * stretch / 2])
    return Model(pieces, high - low, seat, cavity)
