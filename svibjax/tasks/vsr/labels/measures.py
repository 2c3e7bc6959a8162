"""The geometric tests from which the relations are defined, such as TOUCH, NEAR and RESTS in docs/captions.md.

Some tests are stricter here than on that page, and none is laxer. As in linguistics, the *figure* is the object that is
located, and the *ground* is the object that it is located by. The surface that both stand on is the floor. The *prop*
is an unnamed third object, such as a rod. An object's *footprint* is the rectangle that its box covers as seen from
above, and its *seat* is a level top that things can stand on.
"""

from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.geometry.vectors import floats, larger, positive, smaller
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import FAR
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.vsr.labels.footprints import Footprint, distance, separation
from svibjax.tasks.vsr.labels.logic import Truth, large, over, small, under

EPSILON = 0.01  # the widest gap that counts as touching, in lengths of the smaller object
CLEAR = 0.15  # the narrowest gap that counts as not touching, in the same unit
LEFT, RIGHT, FRONT, BACK = range(4)

# The angles of `LEFT`, `RIGHT`, `FRONT` and `BACK`: from the direction to the camera, and from an object's front.
_FROM_CAMERA, _FROM_FRONT = floats(np.radians([-90, 90, 0, 180])), floats(np.radians([90, -90, 0, 180]))
# 36 horizontal directions, 10° apart.
_RAY_X, _RAY_Y = (floats(wave(np.radians(np.arange(5, 360, 10))))[:, None] for wave in (np.cos, np.sin))


def _degrees_between(first: Array, second: Array) -> Array:
    """The angle between two directions that are given in radians, from 0° to 180°."""
    return jnp.abs(jnp.remainder(jnp.degrees(first - second) + 180, 360) - 180)


def _folded(degrees: Array) -> Array:
    """Turn the angle between two directions into the angle between their lines, from 0° to 90°."""
    return 90 - jnp.abs(degrees - 90)


class Solid(NamedTuple):
    """An upright body placed in the scene. `fronted` says whether it has a front, which then points along its `yaw`."""

    body: Body
    position: Array
    yaw: Array
    fronted: Array
    footprint: Footprint

    @property
    def bottom(self) -> Array:
        return self.position[2] - self.body.half[2]

    @property
    def top(self) -> Array:
        return self.position[2] + self.body.half[2]

    @property
    def long_axis(self) -> Array:
        """The direction of the longer horizontal side, in radians."""
        return self.yaw + lengthwise(self.body.half)

    def parts(self, shape: tuple[int, ...] = (-1,)) -> tuple[Footprint, Array, Array]:
        """The footprints, bottom heights and top heights of the part boxes, reshaped to `shape`.

        Padding gets a bottom far above its top, so that it is far from every height.
        """
        center, half = (field.reshape(*shape, 3) for field in self.body.boxes[:2])
        middle, reach = self.position[2] + center[..., 2], jnp.where(half[..., 0] > 0, half[..., 2], -FAR)
        return self.footprint.within(center, half), middle - reach, middle + reach


def lengthwise(half: Array) -> Array:
    """The angle from a box's x axis to its longer horizontal side: 0 or a quarter turn."""
    return jnp.where(half[..., 0] >= half[..., 1], jnp.float32(0), jnp.float32(np.pi / 2))


class Measures:
    """The measurements and tests of a figure against a ground. A cached property is traced only if it is read.

    Attributes:
        length: The longest side of the figure's box.
        lesser: The length of the smaller object, which is the unit of most tests.
        mean: The mean of the two objects' lengths.
        bearing: The direction from the ground to the figure, in radians.
        hull_gap: The distance between the two footprints, in units of `lesser`.
        apart: Whether the footprints do not overlap.
        rise: The height of the figure's bottom over the ground's bottom, in units of `lesser`.
        headroom: The height of the figure's bottom over the ground's top, in units of `lesser`.
        turn: The angle between the figure's front and the line to the ground, in degrees.
        headings: The angle between the two fronts, in degrees.
        crossing: The angle between the two long sides, in degrees.
        gap: The least distance between a part of the figure and a part of the ground.
        is_unbroken: Whether no two such parts pass through each other.
    """

    def __init__(
        self, figure: Solid, ground: Solid, prop: Solid, rod_ends: Array, camera: Pinhole, is_own: Array
    ) -> None:
        """`rod_ends` [2, 3] are the ends of a connecting rod, or points far away if the scene has no rod.

        Directions are the ground's own if `is_own`, and otherwise the viewer's.
        """
        self.figure, self.ground, self.prop = figure, ground, prop
        self._rod_ends, self._camera, self._is_own = rod_ends, camera, is_own
        self.length, other = (2 * solid.body.half.max() for solid in (figure, ground))
        self.lesser, self.mean = smaller(self.length, other), (self.length + other) / 2
        self.bearing = jnp.arctan2(*(figure.position - ground.position)[1::-1])
        self.hull_gap = distance(figure.footprint, ground.footprint) / self.lesser
        self.apart = over(self.hull_gap, 0)
        self.rise = (figure.bottom - ground.bottom) / self.lesser
        self.headroom = (figure.bottom - ground.top) / self.lesser
        self.turn = _degrees_between(figure.yaw, self.bearing + np.pi)
        self.headings = _degrees_between(figure.yaw, ground.yaw)
        self.crossing = _folded(_degrees_between(figure.long_axis, ground.long_axis))
        (own, low, high), (others, bottoms, tops) = figure.parts((-1, 1)), ground.parts((1, -1))
        level, upright = distance(own, others), larger(low - tops, bottoms - high)
        self.gap = jnp.sqrt((positive(level) ** 2 + positive(upright) ** 2).min())
        self.is_unbroken = over(larger(level, upright).min() / self.lesser, -2 * EPSILON)
        self.touch = small(self.gap / self.lesser, EPSILON, CLEAR)
        self.near = small(self.gap / self.mean, 0.5, 1.5)
        self.far = large(self.gap / self.mean, 2.5, 0.75)
        self.parallel, self.perpendicular = small(self.crossing, 10, 40), large(self.crossing, 80, 50)

    @cached_property
    def off_ways(self) -> Array:
        """[4]: by how many degrees the figure misses the ground's `LEFT`, `RIGHT`, `FRONT` and `BACK`."""
        for_viewer = jnp.arctan2(*(self._camera.position - self.ground.position)[1::-1]) + _FROM_CAMERA
        return _degrees_between(self.bearing, jnp.where(self._is_own, self.ground.yaw + _FROM_FRONT, for_viewer))

    @cached_property
    def ways(self) -> Truth:
        """[4]: whether the figure lies in each of those directions. A ground's own are undecided if it has no front."""
        return small(self.off_ways, 30, 105).given(self.apart & (self.ground.fronted | ~self._is_own))

    @cached_property
    def level(self) -> Truth:
        """Whether the two overlap in height by half of the shorter one's."""
        shared = smaller(self.figure.top, self.ground.top) - larger(self.figure.bottom, self.ground.bottom)
        shorter = 2 * smaller(self.figure.body.half[2], self.ground.body.half[2])
        return Truth(over(shared / shorter, 0.5), under(shared / self.lesser, EPSILON))

    def off_axis(self, solid: Solid) -> Array:
        """The angle, in degrees, between a solid's long side and the line that joins the figure and the ground."""
        return _folded(_degrees_between(self.bearing, solid.long_axis))

    @cached_property
    def averts(self) -> Truth:
        """Whether the figure faces away from the ground."""
        return large(self.turn, 155, 105).given(self.figure.fronted & self.apart)

    @cached_property
    def faces(self) -> Truth:
        """Whether the figure faces the ground. It is false only if the line ahead also misses the ground."""
        turn = small(self.turn, 25, 75)
        ahead, aside = self.figure.footprint.to_own(*self.ground.footprint.corners())
        misses = under(ahead.max(), 0) | under(aside.max(), 0) | over(aside.min(), 0)
        return Truth(turn.yes, turn.no & misses).given(self.figure.fronted & self.apart)

    @property
    def faced(self) -> Array:
        """Whether the ground faces the figure."""
        return under(_degrees_between(self.ground.yaw, self.bearing), 25)

    @cached_property
    def past(self) -> Truth:
        """Whether the figure, going the way it faces, has passed beside the ground (true) or has yet to (false)."""
        along, aside = (gap / self.lesser for gap in self.figure.footprint.clearances(self.ground.footprint))
        is_ahead = self.figure.footprint.to_own(*self.ground.position[:2])[0] < 0
        passes = over(aside, 0) & under(aside, self.mean / self.lesser) & self.figure.fronted
        return Truth(is_ahead, ~is_ahead).given(passes & over(along, 0.25))

    @cached_property
    def across_divider(self) -> Truth:
        """Whether the two stand on opposite sides of the prop, which is a strip of track."""
        divider, solids = self.prop.footprint, (self.figure, self.ground)
        (x, y), (other_x, other_y) = (divider.to_own(*solid.position[:2]) for solid in solids)
        gaps = smaller(*(divider.clearances(solid.footprint)[1] for solid in solids)) / self.lesser
        is_beside = over(gaps, 0) & under(larger(abs(x), abs(other_x)) / divider.half_x, 1)
        return Truth((y * other_y < 0) & over(self.off_axis(self.prop), 60), y * other_y > 0).given(is_beside)

    @cached_property
    def covers(self) -> Truth:
        """Whether the figure is over the ground.

        It is false only if the figure's foot is also lower in the image than the ground's top, so that it does not even
        seem to be over it.
        """
        own, other = self.figure.footprint, self.ground.footprint
        is_centred = smaller(own.distance_to(other.x, other.y), other.distance_to(own.x, own.y)) == 0
        ends = jnp.stack([self.figure.position.at[2].set(self.figure.bottom), self.ground.position])
        foot, crown = self._camera.project(ends.at[1, 2].set(self.ground.top))[:, 1]
        return Truth(is_centred & over(self.headroom, -EPSILON), self.apart & over(foot, crown))

    @cached_property
    def rests(self) -> Truth:
        """Whether the figure stands on a part of the ground that lies under its centre."""
        parts, _, tops = self.ground.parts()
        is_under = parts.distance_to(*self.figure.position[:2]) == 0
        is_borne = (is_under & under(jnp.abs(tops - self.figure.bottom) / self.lesser, EPSILON)).any()
        return Truth(is_borne, self.touch.no | under(self.rise, EPSILON))

    @cached_property
    def on_seat(self) -> tuple[Array, Array]:
        """[2] each: along the seat's axes, the figure's offset from its middle, and the offset that would overhang."""
        seat = self.ground.footprint.within(*self.ground.body.seat)
        offsets, reaches = jnp.stack(seat.to_own(*self.figure.position[:2])), seat.reaches(self.figure.footprint)
        return abs(offsets), larger(jnp.stack([seat.half_x, seat.half_y]) - jnp.stack(reaches), 1e-9)

    @cached_property
    def off_centre(self) -> Array:
        """The figure's offset on the ground's seat: 0 in the middle, and 1 where it starts to overhang."""
        return jnp.divide(*self.on_seat).max()

    @cached_property
    def cavity(self) -> Footprint:
        """The footprint of the ground's cavity, opening or slot."""
        return self.ground.footprint.within(*self.ground.body.cavity)

    @cached_property
    def cavity_heights(self) -> tuple[Array, Array]:
        """The heights of the cavity's floor and rim."""
        middle, half = self.ground.body.cavity[:, 2]
        return self.ground.position[2] + middle - half, self.ground.position[2] + middle + half

    def sunk(self, share: float) -> Truth:
        """Whether the figure is within the cavity's footprint, with at least this `share` of its height inside."""
        (floor, rim), figure = self.cavity_heights, self.figure
        held = (smaller(figure.top, rim) - larger(figure.bottom, floor)) / (2 * figure.body.half[2])
        fits = under(self.cavity.overhang(figure.footprint) / self.lesser, 0.002)
        return Truth(fits & over(held, share), over(separation(self.cavity, figure.footprint) / self.lesser, 0))

    @cached_property
    def wrapped(self) -> Truth:
        """Whether the ground's parts, at the figure's height, lie all round the figure."""
        (parts, bottoms, tops), figure = self.ground.parts(), self.figure
        is_level = over((smaller(tops, figure.top) - larger(bottoms, figure.bottom)) / self.lesser, EPSILON)
        x, y = parts.to_own(*figure.position[:2])
        middle_x, middle_y = -x / _RAY_X, -y / _RAY_Y
        half_x, half_y = parts.half_x / abs(_RAY_X), parts.half_y / abs(_RAY_Y)
        enters, leaves = larger(middle_x - half_x, middle_y - half_y), smaller(middle_x + half_x, middle_y + half_y)
        # Each ray stands for 10°, so the margins allow for a few rays' error.
        return large(10 * ((positive(enters) < leaves) & is_level).any(axis=1).sum(dtype=jnp.float32), 335, 145)

    @cached_property
    def through(self) -> Truth:
        """Whether the figure is in the ground's opening, and sticks out of it on both sides."""
        figure, opening = self.figure, self.cavity
        along, aside = opening.to_own(*figure.footprint.corners())
        sticks_out = (smaller(along.max(), -along.min()) - opening.half_x) / self.length
        fits = under(jnp.abs(aside).max() / opening.half_y, 1) & under(figure.top / self.cavity_heights[1], 1)
        return Truth(fits & over(sticks_out, 0.2), over(separation(opening, figure.footprint) / self.lesser, CLEAR))

    @cached_property
    def _members(self) -> tuple[Array, Array, Array]:
        """The centres [P, 2] of the ground's members, a mask that omits padding, and the figure's centre.

        The ground is a pair or a group of things, such as posts or cones. The centres are along the ground's own axes.
        """
        center, half, _ = self.ground.body.boxes
        return center[:, :2], half[:, 0] > 0, jnp.stack(self.ground.footprint.to_own(*self.figure.position[:2]))

    @cached_property
    def between(self) -> Truth:
        """Whether the figure stands between the two members of a pair, such as a pair of posts."""
        centers, _, spot = self._members  # a pair's members lie either side of its centre, along y
        off, along = jnp.abs(spot) / larger(2 * centers[:, 1].max(), 1e-9)
        return small(along, 0.25, 0.6) & small(off, 0.15, 0.6)

    @cached_property
    def among(self) -> Truth:
        """Whether the figure stands well inside the convex hull of a group's members."""
        centers, is_real, spot = self._members  # a group's members are centred on its origin
        limits = jnp.where(is_real, centers[:, 0] * _RAY_X + centers[:, 1] * _RAY_Y, -FAR).max(axis=1)
        along = spot[0] * _RAY_X[:, 0] + spot[1] * _RAY_Y[:, 0]
        return Truth(under((along - 0.6 * limits).max(), 0), over((along - limits).max() / self.length, 0.75))

    @cached_property
    def rod_gap(self) -> Array:
        """The wider of two gaps: from one end of the rod to the figure, and from the other end to the ground."""

        def gaps(solid: Solid) -> Array:
            (parts, bottoms, tops), (x, y, z) = solid.parts(), self._rod_ends.T[..., None]
            return jnp.sqrt((parts.distance_to(x, y) ** 2 + positive(larger(bottoms - z, z - tops)) ** 2).min(axis=1))

        return larger(gaps(self.figure), gaps(self.ground)[::-1]).min()

    @cached_property
    def rod_joins(self) -> Truth:
        """Whether one end of the rod touches the figure, and the other end the ground."""
        return small(self.rod_gap / self.lesser, EPSILON, CLEAR)

    @cached_property
    def joined(self) -> Truth:
        """Whether the figure hangs on the ground: it touches it, is off the floor, and does not rest on it."""
        hangs = self.touch.yes & over(self.figure.bottom / self.lesser, CLEAR) & ~self.rests.yes
        return Truth(hangs, self.touch.no & self.rod_joins.no)

    @cached_property
    def fills_slot(self) -> Truth:
        """Whether the figure is a piece that fills the slot in the ground."""
        fills = over(self.figure.body.half.prod() / larger(self.ground.body.cavity[1].prod(), 1e-12), 0.9)
        return Truth(self.sunk(0.98).yes & fills, self.sunk(0.98).no & self.touch.no)

    @cached_property
    def pieces(self) -> tuple[Array, Array]:
        """How many parts the figure has, and how many of them have the ground's shape."""
        is_real = self.figure.body.parts.half[:, 0] > 0
        is_alike = is_real & (self.figure.body.kinds == self.ground.body.kinds[0])
        return is_real.sum(dtype=jnp.float32), is_alike.sum(dtype=jnp.float32)

    @cached_property
    def built_of(self) -> Truth:
        """Whether the figure is built of blocks of the ground's shape."""
        count, alike = self.pieces
        return Truth(alike >= 0.8 * count, (alike == 0) & self.touch.no).given(count >= 4)
