"""The quantities that decide each relation, from which come an example's margin and its rationale.

A relation has one or two *needs*, such as "the gap is at most half the objects' mean length". The first is the one in
which its true and its false scenes differ. The sampler accepts a scene only if its needs agree with its label.
"""

import enum
import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.geometry.vectors import larger, positive, smaller
from svibjax.tasks.vsr.labels.measures import BACK, CLEAR, EPSILON, FRONT, LEFT, RIGHT, Measures
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS


class Quantity(enum.IntEnum):
    """What is measured of a figure against its ground. `_values` defines each, and `rationales` has it in words."""

    GAP, ROD_GAP, APART, RISE, SUNK, LEAD, OVER_TRACK, FROM_MIDDLE, ASIDE = range(9)  # metres
    LEFT, RIGHT, FRONT, BACK, SIDEWAYS, TURN, HEADINGS, CROSSING = range(9, 17)  # degrees
    OFF_CENTRE, ALIKE = range(17, 19)  # per cent


class Unit(enum.IntEnum):
    """The length of which a limit is a multiple. `ONE` is for a limit in degrees or per cent."""

    ONE, LESSER, MEAN, HEIGHT, SEAT, TRACK, HOLLOW, OPENING, DEPTH = range(9)


class Need(NamedTuple):
    """A relation needs its `quantity` to reach `limit`, and is false from `refuted`. Both are multiples of `unit`."""

    quantity: Quantity
    limit: float
    refuted: float
    unit: Unit = Unit.ONE

    @property
    def is_upper(self) -> bool:
        """Whether the quantity must be at most the limit, and not at least."""
        return self.limit < self.refuted

    @property
    def denied(self) -> "Need":
        return self._replace(limit=self.refuted, refuted=self.limit)


_NEAR, _FAR = Need(Quantity.GAP, 0.5, 1.5, Unit.MEAN), Need(Quantity.GAP, 2.5, 0.75, Unit.MEAN)
_TOUCH, _ROD = (Need(quantity, EPSILON, CLEAR, Unit.LESSER) for quantity in (Quantity.GAP, Quantity.ROD_GAP))
_LEFT, _RIGHT, _FRONT, _BACK, _SIDEWAYS = (
    Need(quantity, 30, 105)
    for quantity in (Quantity.LEFT, Quantity.RIGHT, Quantity.FRONT, Quantity.BACK, Quantity.SIDEWAYS)
)
_FACES, _ALIGNED = Need(Quantity.TURN, 25, 75), Need(Quantity.HEADINGS, 30, 130)
_PARALLEL, _HIGHER = Need(Quantity.CROSSING, 10, 40), Need(Quantity.RISE, 0.98, 0.02, Unit.HEIGHT)
_WITHIN = Need(Quantity.FROM_MIDDLE, 0.99, 1.01, Unit.HOLLOW)
_NEEDS: dict[tuple[str, ...], tuple[Need, ...]] = {
    ("left of", "at the left side of"): (_LEFT,),
    ("right of", "at the right side of"): (_RIGHT,),
    ("in front of",): (_FRONT,),
    ("behind",): (_BACK,),
    ("at the back of",): (_BACK, _NEAR),
    ("beyond",): (_BACK, _NEAR._replace(refuted=0)),
    ("ahead of",): (_FRONT, _ALIGNED),
    ("after",): (_BACK, _ALIGNED),
    ("past",): (Need(Quantity.LEAD, 0.25, -0.25, Unit.LESSER),),
    ("beside", "at the side of"): (_NEAR, _SIDEWAYS),
    ("next to", "adjacent to", "near", "close to", "by"): (_NEAR,),
    ("alongside", "along"): (_NEAR, _PARALLEL),
    ("with",): (_NEAR._replace(refuted=2.5),),
    ("at",): (_NEAR, _FACES),
    ("far from", "far away from"): (_FAR,),
    ("away from",): (_NEAR.denied,),
    ("facing", "toward"): (_FACES,),
    ("facing away from",): (Need(Quantity.TURN, 155, 105),),
    ("to",): (_FACES._replace(refuted=155), _NEAR),
    ("from",): (Need(Quantity.TURN, 155, 25), _NEAR),
    ("opposite to",): (_FACES, _ALIGNED.denied),
    ("across from",): (Need(Quantity.OVER_TRACK, 1, -1, Unit.TRACK),),
    ("parallel to",): (_PARALLEL,),
    ("perpendicular to",): (Need(Quantity.CROSSING, 80, 50),),
    ("across",): (Need(Quantity.CROSSING, 80, 10), _TOUCH),
    ("on",): (_HIGHER._replace(unit=Unit.SEAT), _TOUCH),
    ("on top of",): (_HIGHER, _TOUCH),
    ("off",): (_TOUCH.denied,),
    ("in the middle of",): (Need(Quantity.OFF_CENTRE, 20, 70), _TOUCH),
    ("at the edge of",): (Need(Quantity.OFF_CENTRE, 90, 40), _TOUCH),
    ("up",): (Need(Quantity.RISE, 0.7, 0.3, Unit.HEIGHT), _TOUCH),
    ("touching", "against"): (_TOUCH,),
    ("attached to",): (_TOUCH, Need(Quantity.RISE, CLEAR, 0, Unit.LESSER)),
    ("over", "under", "beneath", "above", "below"): (_HIGHER, _TOUCH._replace(quantity=Quantity.APART)),
    ("down from",): (_HIGHER, Need(Quantity.APART, 1.5, 3, Unit.MEAN)),
    ("in", "into", "contains", "inside", "within", "down", "between", "among"): (_WITHIN,),
    ("enclosed by", "surrounding", "around", "part of", "has as a part"): (_WITHIN,),
    ("outside", "out of"): (_WITHIN.denied,),
    ("deep down",): (_WITHIN, Need(Quantity.SUNK, 0.5, 0, Unit.DEPTH)),
    ("through",): (Need(Quantity.ASIDE, 0.99, 1.01, Unit.OPENING),),
    ("connected to",): (_ROD,),
    ("detached from",): (_ROD.denied,),
    ("consists of",): (Need(Quantity.ALIKE, 80, 0),),
}
NEEDS = {relation: needs for relations, needs in _NEEDS.items() for relation in relations}


class Reading(NamedTuple):
    """One scene's quantities.

    Attributes:
        measures: [2]: the quantity of each of the relation's needs. A single need is given twice.
        limits: [2]: their limits, in the same units.
        margin: How far in metres the first quantity is from a value that gives the other label. For an angle, it is the
            length of the arc that an object, or its end, would have to travel.
    """

    measures: Array
    limits: Array
    margin: Array


@functools.cache
def _columns() -> np.ndarray:
    """[relations, 4, 2]: the fields of each relation's first and last need."""
    return np.array([(NEEDS[name][0], NEEDS[name][-1]) for name in RELATIONS], np.float32).swapaxes(1, 2)


def _values(tests: Measures, in_cavity: tuple[Array, Array]) -> dict[Quantity, tuple[Array, Array | float]]:
    """Each quantity's value, and the metres that one unit of it stands for."""
    figure, ground, ways = tests.figure, tests.ground, tests.off_ways
    orbit, swing = np.radians(1) * jnp.hypot(*(figure.position - ground.position)[:2]), np.radians(0.5) * tests.length
    own, other = (tests.prop.footprint.to_own(*solid.position[:2])[1] for solid in (figure, ground))
    return {
        Quantity.GAP: (tests.gap, 1),
        Quantity.ROD_GAP: (tests.rod_gap, 1),
        Quantity.APART: (positive(tests.hull_gap) * tests.lesser, 1),
        Quantity.RISE: (figure.bottom - ground.bottom, 1),
        Quantity.SUNK: (tests.cavity_heights[1] - figure.top, 1),
        Quantity.LEAD: (-figure.footprint.to_own(*ground.position[:2])[0], 1),
        Quantity.OVER_TRACK: (-own * jnp.sign(other), 1),
        Quantity.FROM_MIDDLE: (jnp.hypot(*in_cavity), 1),
        Quantity.ASIDE: (abs(in_cavity[1]), 1),
        Quantity.LEFT: (ways[LEFT], orbit),
        Quantity.RIGHT: (ways[RIGHT], orbit),
        Quantity.FRONT: (ways[FRONT], orbit),
        Quantity.BACK: (ways[BACK], orbit),
        Quantity.SIDEWAYS: (smaller(ways[LEFT], ways[RIGHT]), orbit),
        Quantity.TURN: (tests.turn, swing),
        Quantity.HEADINGS: (tests.headings, swing),
        Quantity.CROSSING: (tests.crossing, swing),
        Quantity.OFF_CENTRE: (100 * tests.off_centre, tests.on_seat[1].max() / 100),
        Quantity.ALIKE: (100 * tests.pieces[1] / larger(tests.pieces[0], 1), tests.lesser / 100),
    }


def _units(tests: Measures, in_cavity: tuple[Array, Array]) -> dict[Unit, Array | float]:
    """Each unit's length. `HOLLOW` runs from the middle of the cavity to its edge, through the figure's centre."""
    ground, cavity = tests.ground.body, tests.cavity
    x, y = (abs(offset) + 1e-3 * tests.lesser for offset in in_cavity)
    return {
        Unit.ONE: 1,
        Unit.LESSER: tests.lesser,
        Unit.MEAN: tests.mean,
        Unit.HEIGHT: 2 * ground.half[2],
        Unit.SEAT: ground.half[2] + ground.seat[0, 2] - ground.seat[1, 2],
        Unit.TRACK: tests.prop.body.half[1],
        Unit.HOLLOW: jnp.hypot(x, y) * smaller(cavity.half_x / x, cavity.half_y / y),
        Unit.OPENING: cavity.half_y,
        Unit.DEPTH: 2 * ground.cavity[1, 2],
    }


def read(tests: Measures, relation: Array) -> tuple[Reading, Array]:
    """Measure the quantities of a relation in one scene, and say whether they meet all its needs."""
    quantities, limits, refuted, units = jnp.asarray(_columns())[relation]
    in_cavity = tests.cavity.to_own(*tests.figure.position[:2])
    values, lengths = _values(tests, in_cavity), _units(tests, in_cavity)
    measures, metres = jnp.array([values[each] for each in Quantity], jnp.float32)[quantities.astype(jnp.int32)].T
    units = jnp.array([lengths[each] for each in Unit], jnp.float32)[units.astype(jnp.int32)]
    is_met = ((measures <= limits * units) == (limits < refuted)).all()
    other = jnp.where(is_met, refuted, limits) * units
    return Reading(measures, limits * units, (abs(measures - other) * metres)[0]), is_met
