"""The definitions of the 70 relations, in terms of the tests of `Measures`.

The tests locate one object, the *figure*, by another, the *ground*. The figure is the caption's subject and the ground
is its object, except where a comment says that they are swapped.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.tasks.vsr.labels.logic import Truth, large, over, small, under
from svibjax.tasks.vsr.labels.measures import BACK, EPSILON, FRONT, LEFT, RIGHT, Measures
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS


def _definitions(tests: Measures) -> dict[tuple[str, ...], Truth]:
    """The verdict of every relation on one scene, by the relation's name.

    A key that lists several names is for synonyms, which have one test.
    """
    figure, ground, way = tests.figure, tests.ground, tests.ways
    touch, near, level, faces, averts = tests.touch, tests.near, tests.level, tests.faces, tests.averts
    rests, covers, inside, wholly = tests.rests, tests.covers, tests.sunk(0.6), tests.sunk(0.98)
    both_fronted, is_aligned = figure.fronted & ground.fronted, under(tests.headings, 30)
    is_next = near.yes & level.yes
    is_alongside = is_next & tests.parallel.yes & over(tests.off_axis(ground), 60)
    overhangs = over(ground.footprint.reaches(figure.footprint)[1] / ground.footprint.half_y, 1.5)
    is_deep = under((figure.top - sum(tests.cavity_heights) / 2) / tests.lesser, 0)
    is_higher = over(tests.headroom, -EPSILON)
    linked = tests.joined | tests.rod_joins
    return {
        ("left of", "at the left side of"): way[LEFT],
        ("right of", "at the right side of"): way[RIGHT],
        ("in front of",): way[FRONT],
        ("behind",): way[BACK],
        ("at the back of",): Truth((way[BACK] & near).yes, way[BACK].no),
        ("beyond",): Truth(way[BACK].yes & over(tests.gap / tests.mean, 0.5), way[BACK].no),
        ("ahead of",): way[FRONT].given(both_fronted & is_aligned),
        ("after",): way[BACK].given(both_fronted & is_aligned),
        ("past",): tests.past,
        ("beside", "at the side of"): Truth(is_next & (way[LEFT] | way[RIGHT]).yes, near.no),
        ("next to", "adjacent to"): Truth(is_next & tests.apart, near.no),
        ("alongside", "along"): Truth(is_alongside, near.no),
        ("near", "close to", "by"): near,
        ("with",): Truth(near.yes, tests.far.yes),
        ("at",): Truth(near.yes & (faces.yes | ~figure.fronted), near.no),
        ("far from", "far away from"): tests.far,
        ("away from",): Truth(near.no, near.yes & (averts.no | ~figure.fronted)),
        ("facing", "toward"): faces,
        ("facing away from",): averts,
        ("to",): Truth((faces & near).yes, averts.yes),
        ("from",): Truth((averts & near).yes, faces.yes),
        ("opposite to",): Truth(faces.yes & tests.faced, is_aligned).given(both_fronted),
        ("across from",): tests.across_divider,
        ("parallel to",): tests.parallel,
        ("perpendicular to",): tests.perpendicular,
        ("across",): Truth(tests.perpendicular.yes & overhangs, tests.parallel.yes).given(rests.yes),
        ("on",): rests,
        ("on top of",): Truth(rests.yes & is_higher, rests.no),
        ("off",): Truth(touch.no & covers.no, rests.yes),
        ("in the middle of",): small(tests.off_centre, 0.2, 0.7).given(rests.yes),
        ("at the edge of",): large(tests.off_centre, 0.9, 0.4).given(rests.yes),
        ("up",): large((figure.bottom - ground.bottom) / (ground.top - ground.bottom), 0.7, 0.3).given(rests.yes),
        ("touching",): touch,
        ("against",): Truth((touch & level & ~rests).yes, touch.no),
        ("inside", "within", "down"): wholly,
        ("outside", "out of"): Truth(inside.no & covers.no, wholly.yes),
        ("deep down",): Truth(wholly.yes & is_deep, inside.no),
        ("enclosed by",): Truth(
            tests.wrapped.yes & under((figure.top - ground.top) / tests.lesser, EPSILON), tests.wrapped.no
        ),
        ("through",): tests.through,
        ("between",): tests.between,
        ("among",): tests.among,
        ("attached to",): tests.joined,
        ("connected to",): linked,
        ("detached from",): ~linked,
        ("consists of",): tests.built_of,
        # Figure and ground are swapped in "under", "beneath", "below", "contains" and "has as a part".
        ("over", "under", "beneath"): covers,
        ("above", "below"): Truth(covers.yes, covers.no & under(tests.rise, EPSILON)),
        ("in", "into", "contains"): inside,
        ("part of", "has as a part"): tests.fills_slot,
        # They are swapped in all of the following too.
        ("surrounding", "around"): tests.wrapped,
        ("down from",): Truth(
            is_higher & under(tests.hull_gap * tests.lesser / tests.mean, 1.5), under(tests.rise, EPSILON)
        ),
    }


def label_relation(tests: Measures, relation: Array) -> Truth:
    """Whether a relation holds. It is undecided if the two objects pass through each other."""
    truth = Truth(jnp.bool(False), jnp.bool(False))
    for names, row in _definitions(tests).items():
        row = row.given(jnp.asarray(np.isin(RELATIONS, names))[relation])
        truth = Truth(truth.yes | row.yes, truth.no | row.no)
    return truth.given(tests.is_unbroken)
