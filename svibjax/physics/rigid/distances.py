"""The signed distance from a point to one part, and the outward direction there, as shaders."""

import functools
import itertools
from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.ir import Table
from svibjax.kernels.tables import read
from svibjax.kernels.values import Scalar
from svibjax.physics.rigid.grids import CELL
from svibjax.physics.rigid.pieces import Piece
from svibjax.renderers.geometry.solids import SOLIDS, Cylinder
from svibjax.renderers.geometry.vectors import (
    Vec,
    away_from_zero,
    choose,
    clamp,
    inverse_root,
    larger,
    mix,
    positive,
    smaller,
)
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.scene import Kind

# Shaders branch on a part's *case*: its `Kind` or one of these two, plus `_INEXACT` if its distance is only a bound.
FLOOR, _GRID, _INEXACT = 6, 7, 8


class Form(NamedTuple):
    """A `Piece` as the kernels read it. A mesh's distances start at `grid_start`, and have `grid_size` nodes."""

    case: Scalar
    center: Scalar
    axes: Scalar
    box: Scalar
    stretch: Scalar
    half: Scalar
    rounding: Scalar
    ratio: Scalar
    grid_start: Scalar
    grid_size: Scalar


def case_of(piece: Piece) -> int:
    if isinstance(piece.kind, Mesh):
        return _GRID + _INEXACT
    return piece.kind + _INEXACT * (piece.is_stretched or piece.kind == Kind.ICOSAHEDRON)


def _split(offset: Vec) -> tuple[Scalar, Vec]:
    """A vector's length and its direction."""
    scale = inverse_root(offset.dot(offset))
    return offset.dot(offset) * scale, offset * scale


def _box(form: Form, point: Vec) -> tuple[Scalar, Vec]:
    beyond = point.map(abs) - (form.half - form.rounding)
    nearest = functools.reduce(larger, beyond)
    is_outside = nearest > 1e-5
    length, outward = _split(
        beyond.map(lambda each: ops.where(is_outside, positive(each), ops.to_float(each == nearest)))
    )
    outward = outward.map(lambda each, side: ops.where(side < 0, -each, each), point)
    return ops.where(is_outside, length, nearest) - form.rounding, outward


def _cylinder(form: Form, point: Vec) -> tuple[Scalar, Vec]:
    solid = Cylinder(form.half, form.rounding, form.ratio)
    length, direction = _split(point - solid.core(point, form.rounding))
    bottom, top, height = solid._core_size(form.rounding)
    side = mix(bottom, top, 0.5 + 0.5 * point.z / height)
    sign = ops.where((abs(point.z) < height) & (point.x**2 + point.y**2 < side**2), -1.0, 1.0)
    return sign * length - form.rounding, direction * sign


def _ellipsoid(form: Form, point: Vec) -> tuple[Scalar, Vec]:
    """The normal is along point / (half² + t), for the multiplier t that puts the nearest point on the surface.

    Newton's method finds t from below, on the reciprocal of that point's squeezed length, which is almost linear in t.
    """
    squares, scaled = form.half * form.half, (point * form.half).map(abs) + form.half * form.half * 1e-4
    multiplier = functools.reduce(larger, scaled - squares)
    for _ in range(2):
        inverse = (squares + multiplier).map(lambda each: 1 / each)
        squeezed = scaled * inverse
        square = squeezed.dot(squeezed)
        multiplier += (ops.sqrt(square) - 1) * square / squeezed.dot(squeezed * inverse)
    outward = (point * (squares + multiplier).map(lambda each: 1 / each)).unit()
    return outward.dot(point) - (outward * form.half).length(), outward


def _grid(form: Form, grids: Table, point: Vec) -> tuple[Scalar, Vec]:
    """Interpolate a mesh's distance. From beyond the grid, aim at the surface point that is nearest to its border."""
    last, size = form.grid_size.map(ops.to_float) - 1.0, form.grid_size
    place = point * (1 / CELL) + last * 0.5
    inside = place.map(lambda each, most: clamp(each, 0.0, most - 1e-3), last)
    node, strides = inside.map(ops.to_int), Vec(size.y * size.z, size.z, 1)
    first, share = form.grid_start + node.dot(strides), inside - node.map(ops.to_float)
    values = [read(grids, first + strides.dot(Vec(*corner))) for corner in itertools.product((0, 1), repeat=3)]
    slopes: list[list[Scalar]] = []
    for weight in (share.z, share.y, share.x):
        slopes = [[mix(*pair, weight) for pair in zip(each[::2], each[1::2], strict=True)] for each in slopes]
        slopes.insert(0, [high - low for low, high in zip(values[::2], values[1::2], strict=True)])
        values = [mix(*pair, weight) for pair in zip(values[::2], values[1::2], strict=True)]
    outward, beyond = (Vec(*(each[0] for each in slopes)) * (1 / CELL)).unit(), (place - inside) * CELL
    return choose(beyond.dot(beyond) > 0, _split(beyond + outward * values[0]), (values[0], outward))


def _local(form: Form, kind: int, grids: Table, point: Vec) -> tuple[Scalar, Vec]:
    if kind == FLOOR:
        return point.z, Vec(0.0, 0.0, 1.0)
    if kind == _GRID:
        return _grid(form, grids, point)
    if own := {Kind.BOX: _box, Kind.CYLINDER: _cylinder, Kind.ELLIPSOID: _ellipsoid}.get(Kind(kind)):
        return own(form, point)
    point = Vec(away_from_zero(point.x, 1e-4), point.y, point.z)  # on the axis, a ring has no one nearest point
    return SOLIDS[Kind(kind)](form.half, form.rounding, form.ratio).surface(point, 0.0)


def surface(form: Form, case: int, grids: Table, point: Vec, radius: Scalar) -> tuple[Scalar, Vec]:
    """The distance to a part from the centre of a ball, along the part's axes, and the outward unit direction.

    An inexact distance is accurate only near the surface, and falls short elsewhere. So it is taken again, from where
    the ball is nearest. The ball overlaps only if the way to an actual point of the surface is shorter than its radius.
    """
    if case < _INEXACT:
        return _local(form, case, grids, point)
    shrink = form.stretch.map(lambda each: 1 / each)

    def stretched(point: Vec) -> tuple[Scalar, Scalar, Vec]:
        """The distance to a tangent plane, the distance to the point where that touches, and its normal."""
        distance, outward = _local(form, case - _INEXACT, grids, point * shrink)
        slope, normal = _split(outward * shrink)
        return distance / larger(slope, 1e-3), distance * (outward * form.stretch).length(), normal

    bound, _, outward = stretched(point)
    step = smaller(radius, positive(bound))
    least, most, outward = stretched(point - outward * step)
    return step + ops.where(bound < radius, larger(least, most), least), outward


def has_probes_all_over(case: int) -> bool:
    """Whether such a part meets the side of a cylinder with probes of its own, wherever the two touch."""
    return case >= _INEXACT or case == Kind.ELLIPSOID
