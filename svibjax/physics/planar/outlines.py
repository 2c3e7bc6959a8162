"""Collision detection: the outlines of bodies, and the contact between two outlines or with a wall.

An outline is a disc, or a polygon with three or four *tips* (outer corners) that is mirror-symmetric about each tip. A
star is made of two convex pieces, which are crossed rhombi, and every other outline is one convex piece. Pairs of
pieces are tested by the separating axis theorem. Thanks to the symmetry, only two *faces* (straight sides) of each
piece need testing. Lengths are in table widths.
"""

import functools
import itertools
import math
from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import TINY, choose, clamp, inverse_root, larger, smaller

_COS_60, _SIN_60, _HALF_ROOT = 0.5, math.sqrt(3) / 2, math.sqrt(0.5)
_FAR = 1e6
_CREEP = 3e-4  # the least closing distance that is divided by, to estimate when an overlap began


class Vec2(NamedTuple):
    """A 2D point or direction, whose components may be arrays. A unit vector also stands for a rotation."""

    x: Scalar
    y: Scalar

    def plus(self, other: "Vec2", scale: Scalar = 1.0) -> "Vec2":
        return Vec2(self.x + other.x * scale, self.y + other.y * scale)

    def minus(self, other: "Vec2") -> "Vec2":
        return Vec2(self.x - other.x, self.y - other.y)

    def scaled(self, scale: Scalar) -> "Vec2":
        return Vec2(self.x * scale, self.y * scale)

    def dot(self, other: "Vec2") -> Scalar:
        return self.x * other.x + self.y * other.y

    def cross(self, other: "Vec2") -> Scalar:
        return self.x * other.y - self.y * other.x

    def turned(self, by: "Vec2") -> "Vec2":
        """This vector rotated by the angle of the unit vector `by`."""
        return Vec2(self.x * by.x - self.y * by.y, self.x * by.y + self.y * by.x)

    def turned_back(self, by: "Vec2") -> "Vec2":
        """This vector rotated by minus the angle of the unit vector `by`."""
        return Vec2(by.dot(self), by.cross(self))

    @property
    def left(self) -> "Vec2":
        """This vector rotated a quarter turn anticlockwise."""
        return Vec2(-self.y, self.x)


class Outline(NamedTuple):
    """The shape of a body, in its own frame, which has a tip on the x axis.

    Attributes:
        tip: The tip's distance from the centre; 0 for a disc.
        edge: The unit direction of the edge that leaves the tip anticlockwise.
        length: The length of that edge as a side of its convex piece. In a star it runs on past the inner corner.
        rounding: How far the outline lies outside the polygon. For a disc, this is the radius.
        has_three: True for three tips, and False for four.
        is_star: Whether the outline is concave, and so has two pieces.
    """

    tip: Scalar
    edge: Vec2
    length: Scalar
    rounding: Scalar
    has_three: Scalar
    is_star: Scalar


def make_outline(tips: int, tip: float, waist: float, rounding: float = 0.0) -> Outline:
    """The outline that has `tips` tips at the distance `tip` from its centre, or a disc if `tip` is 0.

    `waist` is the distance from the centre to the polygon's boundary, halfway between two tips.
    """
    if not tip:
        return Outline(0.0, Vec2(-_HALF_ROOT, _HALF_ROOT), 0.0, rounding, False, False)
    across = Vec2(waist * math.cos(math.pi / tips) - tip, waist * math.sin(math.pi / tips))
    edge = across.scaled(1 / math.hypot(*across))
    length = tip * math.sqrt(3) if tips == 3 else -tip / edge.x
    return Outline(tip, edge, length, rounding, tips == 3, tips == 4 and waist < 0.99 * _HALF_ROOT * tip)


def gyration(tips: int, tip: float, waist: float, rounding: float = 0.0) -> float:
    """The moment of inertia of a uniform plate of mass 1, whose shape is given as for `make_outline`.

    Only a convex outline may have a `rounding`.
    """
    half = math.pi / tips
    area = tip * waist * math.sin(half) / 2
    run = tip * math.sin(half)
    # By symmetry, one slice is enough: from a tip to halfway to the next tip. The slice is a triangle, a strip along
    # the triangle's edge, and a circular sector around the tip.
    areas = area, run * rounding, half * rounding**2 / 2
    moments = (
        area * (tip**2 + tip * waist * math.cos(half) + waist**2) / 6,
        areas[1] * (run**2 / 3 + waist**2 + waist * rounding + rounding**2 / 3),
        areas[2] * (tip**2 + rounding**2 / 2) + 2 / 3 * run * rounding**3,
    )
    return sum(moments) / sum(areas)


def _sign(value: Scalar) -> Scalar:
    return ops.where(value < 0, -1.0, 1.0)


def nearest_tip(outline: Outline, toward: Vec2) -> Vec2:
    """The unit direction of the tip that reaches furthest along `toward`, both in the outline's frame."""
    is_first = ops.where(outline.has_three, toward.x * math.sqrt(3), abs(toward.x)) > abs(toward.y)
    other = choose(outline.has_three, Vec2(-_COS_60, _SIN_60 * _sign(toward.y)), Vec2(0.0, _sign(toward.y)))
    return choose(is_first, Vec2(_sign(toward.x), 0.0), other)


class Pose(NamedTuple):
    """Where a body's centre is, and the unit direction of its first tip."""

    position: Vec2
    heading: Vec2


class Contact(NamedTuple):
    """Where two bodies touch. `normal` points from the second to the first, and a negative `gap` is an overlap."""

    point: Vec2
    normal: Vec2
    gap: Scalar


class Travel(NamedTuple):
    """How far a body has just moved, and by what angle it has turned, in radians."""

    shift: Vec2
    turn: Scalar


class _Facing(NamedTuple):
    """A body's outline, in a frame that is chosen to face another body.

    The x axis runs through the tip that points most nearly at the other body, and the y axis is mirrored if need be, so
    that the other body is at positive y. `x` and `y` are those axes in the world.
    """

    outline: Outline
    position: Vec2
    x: Vec2
    y: Vec2

    def local(self, direction: Vec2) -> Vec2:
        return Vec2(self.x.dot(direction), self.y.dot(direction))

    def world(self, direction: Vec2) -> Vec2:
        return self.x.scaled(direction.x).plus(self.y, direction.y)

    @property
    def corner(self) -> Vec2:
        """The corner of the first convex piece that follows the tip anticlockwise."""
        return Vec2(self.outline.tip, 0.0).plus(self.outline.edge, self.outline.length)


def _facing(outline: Outline, pose: Pose, other: Vec2) -> _Facing:
    toward = other.minus(pose.position)
    x = nearest_tip(outline, toward.turned_back(pose.heading)).turned(pose.heading)
    return _Facing(outline, pose.position, x, x.left.scaled(_sign(x.cross(toward))))


def _separations(own: _Facing, other: _Facing, shift: Vec2 | None) -> dict[tuple[int, int, int], Scalar]:
    """How far each piece of `other` lies beyond each face of `own`; negative if it has crossed the face.

    The keys are (own piece, face of that piece, other's piece).

    If `shift` is given, it is how far `other` has just moved relative to `own`, and the negative values become ranks. A
    face that was crossed during the shift gets a value from 0 to −1 by how long ago that was, so the face crossed last
    ranks highest. Faces that had been crossed before rank below −1, by their depth.

    The outlines' rounding is left out. With it, a disc would cross the plane of a corner's far face long before it
    touches the corner, and could be pushed out through that face.
    """
    normal, corner = Vec2(own.outline.edge.y, -own.outline.edge.x), other.corner
    offset, x, y = own.local(other.position.minus(own.position)), other.local(own.x), other.local(own.y)
    height = ops.where(own.outline.tip > 0, own.outline.tip * normal.x, _FAR)  # a disc has no face
    found = {}
    for piece, face in itertools.product(range(2), repeat=2):
        axis = Vec2(normal[piece], normal[1 - piece] * (1 - 2 * face))
        back, to_center = x.scaled(-axis.x).plus(y, -axis.y), axis.dot(offset) - height
        along, across = abs(back.x), abs(back.y)
        to_tip = other.outline.tip * ops.where(other.outline.has_three, back.x, along)
        reaches = (
            larger(to_tip, corner.x * back.x + corner.y * across),
            larger(other.outline.tip * across, corner.y * along),
        )
        for its_piece, reach in enumerate(reaches):
            gap = to_center - reach
            if shift is not None:
                closed = larger(-axis.dot(own.local(shift)), _CREEP)
                gap = ops.where(gap < 0, larger(gap / closed, -1.0) + smaller(gap + closed, 0.0), gap)
            found[piece, face, its_piece] = gap
    return found


def _nearest_features(first: _Facing, second: _Facing, shift: Vec2 | None) -> list[Scalar]:
    """Choose the face of one body and the piece of the other body that make the contact.

    Returns:
        Four booleans: whether the face belongs to the second body, whether it is on that body's second piece, whether
        it is that piece's second face, and whether it meets the other body's second piece.
    """
    separations = _separations(first, second, shift and shift.scaled(-1.0)), _separations(second, first, shift)
    closest = []
    for pieces in itertools.product(range(2), repeat=2):
        axes = [
            (separations[body][pieces[body], face, pieces[1 - body]], body + 2 * pieces[body] + 4 * face)
            for body, face in itertools.product(range(2), repeat=2)
        ]
        axes = [(gap, code + 8 * pieces[1 - code % 2]) for gap, code in axes]
        gap, code = functools.reduce(lambda best, axis: choose(axis[0] > best[0], axis, best), axes)
        exists = (first.outline.is_star | (not pieces[0])) & (second.outline.is_star | (not pieces[1]))
        closest.append((ops.where(exists, gap, _FAR), code))
    code = functools.reduce(lambda best, pair: choose(pair[0] < best[0], pair, best), closest)[1]
    return [code & bit > 0 for bit in (1, 2, 4, 8)]


def _furthest_corner(body: _Facing, is_crossed: Scalar, direction: Vec2) -> Vec2:
    """The offset from the body's centre to the corner of one piece that reaches furthest along `direction`.

    `is_crossed` selects a star's second piece, which is the first one with x and y swapped.
    """
    local = body.local(direction)
    local = choose(is_crossed, Vec2(local.y, local.x), local)
    tip = Vec2(body.outline.tip * ops.where(body.outline.has_three, 1.0, _sign(local.x)), 0.0)
    corner = Vec2(body.corner.x, body.corner.y * _sign(local.y))
    best = choose(tip.dot(local) > corner.dot(local), tip, corner)
    return body.world(choose(is_crossed, Vec2(best.y, best.x), best))


class _Features(NamedTuple):
    """The face of one body and the corner of the other body that make a contact.

    Attributes:
        is_second: Whether the face belongs to the second body.
        outline: The outline of the body that has the face.
        position: That body's centre.
        x: The axis through the tip at which the face starts.
        y: The perpendicular axis, on the face's side.
        other: The outline of the body that has the corner.
        center: That body's centre.
        arm: The offset from `center` to the corner.
    """

    is_second: Scalar
    outline: Outline
    position: Vec2
    x: Vec2
    y: Vec2
    other: Outline
    center: Vec2
    arm: Vec2

    @staticmethod
    def of(first: Outline, first_pose: Pose, second: Outline, second_pose: Pose, shift: Vec2 | None) -> "_Features":
        """Find the features of two bodies. `shift` is how far the first has just moved relative to the second."""
        bodies = _facing(first, first_pose, second_pose.position), _facing(second, second_pose, first_pose.position)
        is_second, is_crossed, is_lower, meets_crossed = _nearest_features(*bodies, shift)
        own, other = choose(is_second, bodies[::-1], bodies)
        lower = own.y.scaled(ops.where(is_lower, -1.0, 1.0))
        x, y = choose(is_crossed, (lower, own.x), (own.x, lower))
        arm = _furthest_corner(other, meets_crossed, y.scaled(own.outline.edge.x).plus(x, -own.outline.edge.y))
        return _Features(is_second, own.outline, own.position, x, y, other.outline, other.position, arm)

    def rewound(self, travels: tuple[Travel, Travel], share: Scalar) -> "_Features":
        """The same features as they were before the last `share` of both bodies' travels."""
        own, other = choose(self.is_second, travels[::-1], travels)
        x, y = (axis.plus(axis.left, -share * own.turn) for axis in (self.x, self.y))
        position, center = self.position.plus(own.shift, -share), self.center.plus(other.shift, -share)
        arm = self.arm.plus(self.arm.left, -share * other.turn)
        return self._replace(position=position, x=x, y=y, center=center, arm=arm)

    def contact(self) -> Contact:
        """The contact between the corner and the nearest point of the face."""
        is_second, own, position, x, y, other, center, arm = self
        start, corner = position.plus(x, own.tip), center.plus(arm)
        along, normal = x.scaled(own.edge.x).plus(y, own.edge.y), x.scaled(own.edge.y).plus(y, -own.edge.x)
        run = corner.minus(start).dot(along)
        on_face = start.plus(along, clamp(run, 0.0, own.length))
        apart = corner.minus(on_face)
        # Past an end of the face, the normal points from that end to the other body's corner. This happens where the
        # other body is a disc or a rounded square.
        is_round = (apart.dot(normal) > 0) & ((run < 0) | (run > own.length))
        is_round &= -apart.dot(arm) * inverse_root(apart.dot(apart) + TINY) >= _HALF_ROOT * other.tip
        normal = choose(is_round | (own.tip == 0), apart, normal)
        normal = normal.scaled(inverse_root(normal.dot(normal) + TINY))
        gap = apart.dot(normal) - own.rounding - other.rounding
        return Contact(on_face.plus(normal, own.rounding), normal.scaled(ops.where(is_second, 1.0, -1.0)), gap)


def nearest_contact(first: Outline, first_pose: Pose, second: Outline, second_pose: Pose) -> Contact:
    """The contact at which two outlines overlap most.

    If they do not overlap, the gap is positive, but it may be less than the true distance between them.
    """
    return _Features.of(first, first_pose, second, second_pose, None).contact()


def first_contact(
    first: Outline, first_pose: Pose, second: Outline, second_pose: Pose, travels: tuple[Travel, Travel]
) -> tuple[Contact, Scalar]:
    """The contact at which two outlines first met during their `travels`.

    Returns:
        The contact, with the point and the normal of that moment and the gap of now; and the share of the travels, from
        0 to 1, that has passed since that moment.
    """
    features = _Features.of(first, first_pose, second, second_pose, travels[0].shift.minus(travels[1].shift))
    now = features.contact()
    first_shift, second_shift = (
        travel.shift.plus(now.point.minus(pose.position).left, travel.turn)
        for travel, pose in zip(travels, (first_pose, second_pose), strict=True)
    )
    share = clamp(-now.gap / larger(second_shift.minus(first_shift).dot(now.normal), 1e-6), 0.0, 1.0)
    return features.rewound(travels, share).contact()._replace(gap=now.gap), share


def wall_contact(outline: Outline, pose: Pose, axis: int) -> Contact:
    """The contact with the nearer of the two walls that bound the unit square along `axis` (0 is x, 1 is y)."""
    side = _sign(pose.position[axis] - 0.5)
    outward = Vec2(0.0, side) if axis else Vec2(side, 0.0)
    tip = nearest_tip(outline, outward.turned_back(pose.heading)).turned(pose.heading)
    point = pose.position.plus(tip, outline.tip).plus(outward, outline.rounding)
    return Contact(point, outward.scaled(-1.0), 0.5 - side * (point[axis] - 0.5))
