"""The constants of the dynamics worlds, and the outlines with which objects collide.

Lengths are in table widths, time is in steps, and mass is in multiples of the pusher's mass. An *outline* is the 2D
shape with which a body collides, and `Footprints` holds a world's outlines with their measures.
"""

import functools
import itertools
import math
from typing import NamedTuple

import jax
import numpy as np

from svibjax.core.types import Either
from svibjax.physics.planar.outlines import Outline, gyration, make_outline
from svibjax.tasks.factor_worlds.worlds import World

PROPERTIES = ("mass", "drag", "bounce", "charge")
PROPERTY_RANGES = {"mass": (0.1, 20.0), "drag": (0.0, 2.0), "bounce": (0.0, 1.0), "charge": (-3.0, 3.0)}
RULES = {
    "S-A": "mass = color",
    "S-NA": "mass = color + shape",
    "M-A": "mass = color; drag = shape",
    "M-NA": "mass = color + shape; drag = size + color",
}
MAX_OBJECTS, MAX_STEPS, MAX_OCCLUDERS = 8, 1024, 4
PUSHER_RADIUS, PUSHER_SPEED, PUSHER_FORCE = 0.045, 0.065, 0.02
OCCLUDER_SIDE = 0.25
STUDIO_SIDE = 6.0  # the table's side, in CLEVR's units
STUDIO_CAMERA = (0.0, -8.0, 13.0)
PUSHER_HEIGHT = 0.7  # in CLEVR's units
# The width of one pixel in a 2D picture of 128 × 128, in table widths.
PIXEL = 1 / 128
GRID = 2**12  # first positions lie on a grid with this many steps to a table's width

_STAR_TIP, _CUBE_ROUNDING = 2**-0.25, 0.18
# For each shape at size 1: its number of tips, a tip's distance from the centre, the distance of the waist between two
# tips, the radius of rounding, and the angle of the first tip.
_UNIT_OUTLINES = {
    "circle": (4, 0.0, 0.0, math.pi**-0.5, 0.0),
    "triangle": (3, 2 * 27**-0.25, 27**-0.25, 0.0, math.pi / 2),
    "square": (4, math.sqrt(0.5), 0.5, 0.0, math.pi / 4),
    "star": (4, _STAR_TIP, _STAR_TIP / 2, 0.0, 0.0),
    "cube": (4, (1 - _CUBE_ROUNDING) * math.sqrt(2), 1 - _CUBE_ROUNDING, _CUBE_ROUNDING, math.pi / 4),
    **dict.fromkeys(("sphere", "cylinder", "torus"), (4, 0.0, 0.0, 1.0, 0.0)),
}
SHAPES = tuple(_UNIT_OUTLINES)  # any other shape stands on a round base, which is its outline


class Footprints(NamedTuple):
    """The outlines of a world and their measures, with a row for each shape and size, and a last row for the pusher.

    Attributes:
        outline: The outline as the solver takes it.
        gyration: The moment of inertia for a mass of 1.
        heading: The angle of the outline's first tip when the object's angle is 0.
        reach: The radius of the circle round the outline.
        inradius: The radius of the circle inside the outline.
    """

    outline: Outline
    gyration: np.ndarray
    heading: np.ndarray
    reach: np.ndarray
    inradius: np.ndarray


@functools.cache
def footprints(world: World) -> Footprints:
    """The outlines of a world's objects and pusher, with lengths in table widths."""

    def row(tips: int, tip: float, waist: float, rounding: float, heading: float) -> tuple[object, ...]:
        shape = tips, tip, waist, rounding
        return make_outline(*shape), gyration(*shape), heading, tip + rounding, waist + rounding

    rows, unit = [], STUDIO_SIDE if world.is_3d else 1
    for shape, size in itertools.product(world.space.values("shape"), world.space.sizes):
        tips, tip, waist, rounding, heading = _UNIT_OUTLINES.get(shape, _UNIT_OUTLINES["cylinder"])
        rows.append(row(tips, tip * size / unit, waist * size / unit, rounding * size / unit, heading))
    rows.append(row(4, 0.0, 0.0, PUSHER_RADIUS, 0.0))
    return Footprints(
        *jax.tree.map(lambda *cells: np.array(cells, bool if isinstance(cells[0], bool) else np.float32), *rows)
    )


def footprint_rows(world: World, factors: Either) -> Either:
    """Each object's row in `footprints(world)`, from its factors [..., F]."""
    space = world.space
    return space.column(factors, "shape") * len(space.sizes) + space.column(factors, "size")


def occluder_height(world: World) -> float:
    """The height at which occluders float in a 3D world, above every other body, in CLEVR's units."""
    return 2 * max(*world.space.sizes, PUSHER_HEIGHT / 2) + 0.1


def grid_reaches(world: World) -> np.ndarray:
    """The radius of the circle round each outline in `footprints(world)`, for placing bodies without overlaps.

    The radii are rounded up to whole grid steps, of which `GRID` make a table width.
    """
    return np.ceil(footprints(world).reach * GRID).astype(np.int32)
