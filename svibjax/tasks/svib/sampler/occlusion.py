"""Decide which objects of a user's world touch or hide each other, in integers, from outlines that enclose them.

Each function runs in NumPy or JAX. The outlines are fixed here, apart from the renderer, so that tuning the renderer
changes no episode. Changing a number in this module needs a new `OWN_VERSION`.

O counts objects. Lengths are in grid steps (see `World`), unless another unit is given.
"""

import functools

import numpy as np

from svibjax.core.types import Tensor
from svibjax.objects.sources import is_mesh_file
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.neighbours import slots_like, squared_distances
from svibjax.tasks.factor_worlds.rules import Columns
from svibjax.tasks.factor_worlds.shapes import catalogue_extent
from svibjax.tasks.factor_worlds.worlds import World

# For each shape, in multiples of the object's size: the radius of its enclosing circle (in the picture for a sprite, on
# the floor for a solid), and how far it extends below and above its centre in the picture. For a sprite, the last two
# are the distances to its horizontal edges, or 0 where it has none.
_OUTLINES = {
    "circle": (0.57, 0, 0),
    "triangle": (0.88, 0.47, 0),
    "square": (0.71, 0.53, 0.53),
    "star": (0.85, 0, 0),
    "cone": (1.0, 1.3, 0.9),
    "cube": (1.42, 1.5, 1.5),
    "cylinder": (1.0, 1.35, 1.35),
    "icosahedron": (1.0, 1.1, 0.8),
    "monkey": (1.15, 1.2, 0.6),
    "sphere": (1.0, 1.05, 1.05),
    "teapot": (1.3, 1.25, 0.55),
    "torus": (1.0, 1.25, 0.4),
}
# The height in the picture of one unit of height, and of one unit of depth along the floor.
_UPRIGHT, _LEVEL = 0.88, 0.47

# The camera before each episode's random displacement (its jitter): its right, up and forward axes in thousandths, and
# its distance from the origin.
_VIEW = ((656, 754, 0), (-358, 311, 880), (-664, 578, -474))
_DISTANCE = 11.26
_FOCAL, _HALF_PICTURE = 140 * 16, 64 * 16  # in sixteenths of a pixel, at 128 × 128
# Two objects this many grid steps apart in depth may shift by 1/16 pixel against each other as the camera jitters.
_DEPTH_PER_PARALLAX = 300
_FIXED_POINT_ONE = 2**16  # shares are integers, in which this stands for 1
_MOST_COVERED = round(0.4 * _FIXED_POINT_ONE)
_MOST_NEIGHBOURS = 2


def _outline(shape: str) -> tuple[float, float, float, float]:
    """A unit shape's radius, its extent below its centre, and upper and lower bounds on its extent above."""
    if shape in _OUTLINES:
        return *_OUTLINES[shape], _OUTLINES[shape][-1]
    # Sampling must not read files, so a mesh is assumed to be anything between the unit cylinder and its flat base.
    radius, height = (1.0, 2.0) if is_mesh_file(shape) else catalogue_extent(shape)
    top, depth = _UPRIGHT * (height - 1), _LEVEL * radius
    return radius, _UPRIGHT + depth, top + depth, depth - _UPRIGHT if is_mesh_file(shape) else top


@functools.cache
def _outline_tables(world: World) -> np.ndarray:
    """The four numbers of `_outline` in grid steps, for every shape and size: [4, shapes × sizes]."""
    hundredths = np.round(100 * np.array([*map(_outline, world.space.values("shape"))])).astype(np.int32)
    return (hundredths.T[:, :, None] * world.in_steps(1) // 100).reshape(4, -1)


def _outlines(world: World, columns: Columns) -> list[Tensor]:
    """The four numbers of `_outline` in grid steps for each object, as four arrays [O, ...]."""
    rows = columns["shape"] * len(world.space.sizes) + columns["size"]
    return [array_module(rows).asarray(table)[rows] for table in _outline_tables(world)]


def closer_than(columns: Columns, own: Tensor, others: Tensor) -> Tensor:
    """For each object i [O, ...], the number of objects j whose centre is nearer than `own[i] + others[j]`."""
    least = own[None] + others[:, None]
    return (squared_distances(columns) < least * least).sum(axis=0, dtype=np.int32)


def touching(world: World, columns: Columns) -> Tensor:
    """For each object [O, ...], the number of other objects whose enclosing circles overlap its own."""
    radii = _outlines(world, columns)[0]
    return closer_than(columns, radii, radii)


def lose_an_edge(world: World, columns: Columns) -> Tensor:
    """Whether the picture's border cuts a horizontal edge off each sprite [O, ...], which may hide its size."""
    _, below, above, _ = _outlines(world, columns)
    return (columns["y"] - below < -world.grid_reach) | (columns["y"] + above > world.grid_reach)


def are_hidden(world: World, columns: Columns) -> Tensor:
    """Whether other objects may hide over half of each object [O, ...]."""
    return (_hidden_solids if world.is_3d else _hidden_sprites)(world, columns)


def _hidden_sprites(world: World, columns: Columns) -> Tensor:
    """Whether another sprite reaches the inner half of a sprite's radius, or more than two reach its outer half.

    The picture's border counts as one of the two. The order of painting is ignored, because a sprite on top of another
    of the same colour cannot be seen either.
    """
    radii = _outlines(world, columns)[0]
    is_cut = array_module(columns).maximum(abs(columns["x"]), abs(columns["y"])) + (radii >> 1) > world.grid_reach
    is_surrounded = touching(world, columns) + is_cut > _MOST_NEIGHBOURS
    return is_surrounded | (closer_than(columns, radii >> 1, radii) > 0)


def _hidden_solids(world: World, columns: Columns) -> Tensor:
    """Whether nearer objects and the picture's sides cover over `_MOST_COVERED` of each solid's box in the picture."""
    xp, x, y = array_module(columns), columns["x"], columns["y"]
    heights = xp.asarray(world.in_steps(1))[columns["size"]]
    right, up, forward = ((x * axis[0] + y * axis[1] + heights * axis[2]) // 1000 for axis in _VIEW)
    radii, below, most_above, least_above = _outlines(world, columns)
    depths = forward + round(_DISTANCE * world.grid)
    left_edge, right_edge, bottom, highest_top, lowest_top = (
        _FOCAL * side // depths
        for side in (right - radii, right + radii, up - below, up + most_above, up + least_above)
    )
    # Arrays over pairs of objects are indexed [hiding object, hidden object, ...].
    along_floor, slots = (y * _VIEW[0][0] - x * _VIEW[0][1]) // 1000, slots_like(x)
    behind = along_floor[None] - along_floor[:, None]
    may_hide = (behind + radii[:, None] > 0) & (slots[None] != slots[:, None])
    if "present" in columns:
        may_hide &= columns["present"][:, None]

    def share(length: Tensor, start: Tensor, end: Tensor) -> Tensor:
        return xp.maximum(length, 0) * (_FIXED_POINT_ONE // xp.maximum(end - start, 1))

    def covered(start: Tensor, hidden_end: Tensor, hiding_end: Tensor) -> Tensor:
        shared = xp.minimum(hidden_end[None], hiding_end[:, None]) - xp.maximum(start[None], start[:, None])
        return share(shared + abs(behind) // _DEPTH_PER_PARALLAX, start[None], hidden_end[None])

    strips = xp.minimum(covered(left_edge, right_edge, right_edge), covered(bottom, lowest_top, highest_top))
    outside = share(xp.maximum(right_edge, -left_edge) - _HALF_PICTURE, left_edge, right_edge)
    return (may_hide * strips).sum(axis=0, dtype=np.int32) + outside // 2 > _MOST_COVERED
