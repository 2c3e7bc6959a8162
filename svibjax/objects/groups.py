"""Lay out the groups of furniture that `data/places.toml` describes, such as a desk with its chair and its things.

A group is laid out several times, with other variants and other things each time. In a layout's own frame, x points
away from the wall, y runs along it and z is up from the floor, and the origin is under the centre of its box.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svibjax.core.keys import host_integers
from svibjax.core.types import Document
from svibjax.objects.catalogue import FURNITURE, padded
from svibjax.objects.facts import facts
from svibjax.objects.places import DOCUMENT

COPIES = 12  # how many times each group is laid out
ZONES = ("main", "outer", "inner", "loose")
_ZONE_ROWS = 60  # each zone's list of groups is repeated to this length
_BETWEEN = 0.04  # metres between the neighbours in a row
_LOWEST_HUNG, _HUNG_GAP = 1.15, 0.22  # metres from the floor, and from what is beneath, to something that is hung
_DRAWS = 64  # the random numbers that one layout may use


class _Item(NamedTuple):
    """One object of a layout. `support` is the index of the item that it rests on or hangs over, or −1."""

    variant: int
    position: tuple[float, float, float]
    yaw: float
    support: int


class Groups(NamedTuple):
    """G groups, as L = G × `COPIES` layouts of up to I items each. The layouts of group g start at row g × `COPIES`.

    Attributes:
        variants: [L, I]: each item's variant of `FURNITURE`, or −1.
        poses: [L, I, 4]: the position of its centre, and its yaw.
        supports: [L, I]: the variant that it rests on or hangs over, or its own if there is none.
        boxes: [L, 2, 3]: the centre and half sides of the box round all items.
        most: [G]: how many times the group may occur in a place.
        is_tiled: [G]: whether it lines up with others of its kind, as the panels of a fence do.
        is_matched: [G]: whether all of the group in one place have the same layout, as dining chairs do.
        zones: [P, zones, rows]: the groups that each place draws from in each of the `ZONES`, or −1 if it has none.
    """

    variants: np.ndarray
    poses: np.ndarray
    supports: np.ndarray
    boxes: np.ndarray
    most: np.ndarray
    is_tiled: np.ndarray
    is_matched: np.ndarray
    zones: np.ndarray


@functools.cache
def _variants_of(name: str) -> list[int]:
    """The variants that a name stands for: all of a category, or the one that is named as "category/variant"."""
    return [row for row, each in enumerate(FURNITURE.variant_names) if name in (each, each.partition("/")[0])]


def _choose(choices: str, draws: Iterator[float]) -> int:
    """Draw one of the names in "a|b|c", and then one of its variants."""
    names = choices.split("|")
    variants = _variants_of(names[int(next(draws) * len(names))])
    return variants[int(next(draws) * len(variants))]


def _reach(variant: int, yaw: float) -> tuple[float, float, float]:
    """The half sides, along the layout's axes, of the box round a variant that is turned by `yaw`."""
    (x, y, z), cos, sin = (facts(FURNITURE).size[variant] / 2).tolist(), abs(math.cos(yaw)), abs(math.sin(yaw))
    return x * cos + y * sin, x * sin + y * cos, z


def _carried(bearer: _Item, support: int, things: list[str], draws: Iterator[float]) -> Iterator[_Item]:
    """Stand things in a row on an item's seat, each in an equal share of its length, if it fits there."""
    center, half = (FURNITURE.shapes.seat[bearer.variant] * facts(FURNITURE).scale[bearer.variant]).tolist()
    along, side = int(half[1] > half[0]), 1 if next(draws) < 0.5 else -1
    room = [length / len(things) if axis == along else length for axis, length in enumerate(half[:2])]
    cos, sin = math.cos(bearer.yaw), math.sin(bearer.yaw)
    for number, thing in enumerate(things):
        variant, yaw = _choose(thing, draws), 0.5 * next(draws) - 0.25
        reach = _reach(variant, yaw - bearer.yaw)
        if reach[0] <= room[0] and reach[1] <= room[1]:
            x, y = (center[axis] + (room[axis] - reach[axis]) * (next(draws) - 0.5) for axis in (0, 1))
            shift = side * (2 * number + 1 - len(things)) * room[along]
            x, y = x + shift * (1 - along), y + shift * along
            offset = x * cos - y * sin, x * sin + y * cos, center[2] + reach[2]
            x, y, z = map(sum, zip(bearer.position, offset, strict=True))
            yield _Item(variant, (x, y, z), yaw, support)


def _column(entry: Document, back: float, first: int, draws: Iterator[float]) -> list[_Item]:
    """The items of one entry of a row, centred on y = 0 with their back at x = `back`. The first gets index `first`."""
    variant, turn = _choose(entry["is"], draws), entry.get("turn", 0)
    yaw = math.tau * next(draws) if turn == "any" else math.radians(turn)
    deep, _, tall = _reach(variant, yaw)
    items = [_Item(variant, (back + deep, 0.0, entry.get("height", 0) / 100 + tall), yaw, -1)]
    if "carries" in entry:
        items += _carried(items[0], first, entry["carries"], draws)
    if "over" in entry:
        top = max(item.position[2] + _reach(item.variant, 0)[2] for item in items)
        thick, _, high = _reach(hung := _choose(entry["over"], draws), 0)
        items.append(_Item(hung, (back + thick, 0.0, max(top + _HUNG_GAP, _LOWEST_HUNG) + high), 0.0, first))
    if before := entry.get("before"):
        items += _column(before, back + 2 * deep + before["gap"] / 100, first + len(items), draws)
    return items


def _bounds(items: list[_Item]) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest corner of the box round some items."""
    positions, reaches = np.array([(item.position, _reach(item.variant, item.yaw)) for item in items]).swapaxes(0, 1)
    return (positions - reaches).min(axis=0), (positions + reaches).max(axis=0)


def _laid_out(name: str, copy: int) -> tuple[list[_Item], np.ndarray]:
    """One layout of a group: its items, and the centre and half sides of their box."""
    draws = iter((host_integers(2**16, (_DRAWS,), "group", name, copy) / 2**16).tolist())
    items, end = list[_Item](), 0.0
    for entry in DOCUMENT["groups"][name]["row"]:
        column = _column(entry, 0.0, len(items), draws)
        low, high = _bounds(column)
        items += [item._replace(position=tuple(np.add(item.position, (0, end - low[1], 0)))) for item in column]
        end += high[1] - low[1] + _BETWEEN
    low, high = _bounds(items)
    middle = (low + high) / 2 * (1, 1, 0)
    items = [item._replace(position=tuple(item.position - middle)) for item in items]
    return items, np.array([(low + high) / 2 - middle, (high - low) / 2])


@functools.cache
def groups() -> Groups:
    """Lay out all groups."""
    names, tables = list(DOCUMENT["groups"]), DOCUMENT["groups"].values()
    rows, boxes = zip(*(_laid_out(name, copy) for name in names for copy in range(COPIES)), strict=True)
    zones = [
        [np.resize([*map(names.index, place.get(zone, "").split())] or -1, _ZONE_ROWS) for zone in ZONES]
        for place in DOCUMENT["places"].values()
    ]
    supports = [[(item if item.support < 0 else row[item.support]).variant for item in row] for row in rows]
    return Groups(
        variants=padded([[item.variant for item in row] for row in rows], -1, np.int32),
        poses=padded([[(*item.position, item.yaw) for item in row] for row in rows], (0,) * 4, np.float32),
        supports=padded(supports, -1, np.int32),
        boxes=np.array(boxes, np.float32),
        most=np.array([table.get("most", np.inf) for table in tables], np.float32),
        is_tiled=np.array([table.get("tiled", False) for table in tables]),
        is_matched=np.array([table.get("matched", False) for table in tables]),
        zones=np.array(zones, np.int32),
    )
