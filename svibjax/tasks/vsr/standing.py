"""Arrangements in which the figure and the ground stand apart."""

import jax.numpy as jnp
from jax import Array

from svibjax.renderers.vectors import floats
from svibjax.tasks.scenery.bodies import Body, extent
from svibjax.tasks.scenery.boxes import QUARTER, UP, about_z, heading, turned
from svibjax.tasks.scenery.dice import Dice
from svibjax.tasks.vsr.layouts import Cast, Layout, any_yaw, drawn_yaw, half_turn_or_none, mirrored, spaced, toward
from svibjax.tasks.vsr.measures import lengthwise
from svibjax.tasks.vsr.verdicts import EITHER, OBJECT, TRUE_IN

_FOIL = floats([0, 1])


def _apart(dice: Dice, cast: Cast, bearings: Array, yaws: Array, ground_yaw: Array) -> Layout:
    plan = cast.plan
    # No one gap is safe for all shapes, so every other late try still draws it freely.
    gap = jnp.where((dice.freedom > 0) & (dice.any() < 0.5), dice.any(*plan.gap[1:]), dice.near(*plan.gap))
    gaps = jnp.stack([gap, jnp.where(plan.foil_gap[0] > 0, dice.near(*plan.foil_gap), gap)]) * cast.mean
    lengths = spaced(cast, yaws, ground_yaw, bearings, gaps)
    lengths = jnp.where(plan.foil_turn[0] > 0, lengths.max(), lengths)  # a figure that turns stays where it is
    return Layout.of([toward(bearings, lengths), 0], [yaws, ground_yaw])


def stand(dice: Dice, cast: Cast) -> Layout:
    """Yaws are measured from the bearing. In the foil, the figure has moved off, swung round the ground, or turned."""
    plan, side = cast.plan, dice.sign()
    bearing = mirrored(dice.angle(*plan.bearing), side)
    ground_yaw = drawn_yaw(dice, cast.ground, plan.ground_yaw, bearing, side)
    yaw = drawn_yaw(dice, cast.figure, plan.figure_yaw, jnp.where(plan.lengthwise, ground_yaw, bearing), side)
    yaw += plan.lengthwise * (lengthwise(cast.figure.half) + half_turn_or_none(dice))
    ground_yaw += plan.lengthwise * (lengthwise(cast.ground.half) + half_turn_or_none(dice))
    swing, turn = (dice.sign() * dice.angle(*span) for span in (plan.foil_swing, plan.foil_turn))
    return _apart(dice, cast, bearing + _FOIL * swing, yaw + _FOIL * turn, ground_yaw)


def orient(dice: Dice, cast: Cast) -> Layout:
    """The figure lies in a direction of the leading frame. In the foil it lies so in no frame that counts.

    Where both frames count, their axes are at most 120° apart, or no bearing would be false in both.
    """
    plan, side = cast.plan, dice.sign()
    moves_off = plan.foil_gap[0] > 0  # then the relation holds on either hand
    viewer, from_front = jnp.radians(plan.axis) + moves_off * half_turn_or_none(dice)
    by_viewer, by_object = (cast.leading == TRUE_IN.index(name) for name in ("viewer", "object"))
    is_split = (cast.frame == EITHER) & (by_viewer | by_object)
    between = side * jnp.where(is_split, dice.angle(112.0, 90.0, 120.0), dice.angle(26.0, 0.0, 32.0))
    between = jnp.where(cast.frame == OBJECT, side * dice.angle(40.0, 0.0, 180.0), between)
    aside = side * dice.angle(22.0, 0.0, 22.0)
    bearing = viewer + jnp.select([by_viewer, by_object], [-aside, between + aside], between / 2 + aside / 2)
    spread = dice.sign() * dice.angle(25.0, 0.0, 40.0)
    opposite = jnp.where(is_split, between / 2 + spread / 4, between / 2 + spread)
    opposite = jnp.where(cast.frame == OBJECT, between + spread, opposite)
    has_own_frame = cast.leading > 0
    bearing = jnp.where(has_own_frame, bearing, viewer + aside)
    opposite = viewer + 2 * QUARTER + jnp.where(has_own_frame, opposite, spread)
    ground_yaw = jnp.where(has_own_frame, viewer + between - from_front, any_yaw(dice, cast.ground))
    bearings = jnp.stack([bearing, jnp.where(moves_off, bearing, opposite)])
    return _apart(dice, cast, bearings, any_yaw(dice, cast.figure) + 0 * _FOIL, ground_yaw)


def pass_by(dice: Dice, cast: Cast) -> Layout:
    """The figure heads away on a line that misses the ground. In the foil it has yet to come level with it."""
    course, ground_yaw = mirrored(dice.angle(*cast.plan.bearing), dice.sign()), any_yaw(dice, cast.ground)
    along = cast.figure.half[0] + extent(cast.ground, ground_yaw, course) + dice.near(*cast.plan.gap) * cast.lesser
    aside = cast.figure.half[1] + extent(cast.ground, ground_yaw, course + QUARTER) + dice.any(0.1, 0.3) * cast.lesser
    spots = toward(course, along * floats([1, -1])) + toward(course + QUARTER, dice.sign() * aside)
    return Layout.of([spots, 0], [course, ground_yaw])


def straddle(dice: Dice, cast: Cast) -> Layout:
    """A strip runs between the two. In the foil, the figure stands further along it on the ground's side."""
    across = mirrored(dice.angle(*cast.plan.bearing), dice.sign())
    along, yaw, ground_yaw = across + QUARTER, any_yaw(dice, cast.figure), any_yaw(dice, cast.ground)
    half_width = dice.near(0.25, 0.25, 0.4) * cast.mean
    verge = half_width + dice.near(0.08, 0.06, 0.2) * cast.mean
    own, other = verge + extent(cast.figure, yaw, across), verge + extent(cast.ground, ground_yaw, across)
    further = extent(cast.figure, yaw, along) + extent(cast.ground, ground_yaw, along)
    further = dice.sign() * (further + dice.near(0.45, 0.3, 0.7) * cast.mean)
    spots = toward(across, own * floats([1, -1])) + toward(along, further * floats([0.15, 1]))
    half = cast.prop.half * (half_width / cast.prop.half[1])
    half = half.at[0].set(abs(further) / 2 + 1.4 * cast.mean)
    return Layout.of([spots, toward(across, -other), toward(along, further / 2)], [yaw, ground_yaw, along], half)


def _core(body: Body, yaw: Array) -> Array:
    """The centre of its largest part, from the centre of its base."""
    center = body.boxes.center[body.boxes.half.prod(axis=1).argmax()]
    return turned(about_z(yaw), center) + body.half * UP


def link(dice: Dice, cast: Cast) -> Layout:
    """A rod is set in both. In the foil, the figure has been drawn off it."""
    bearing = mirrored(dice.angle(*cast.plan.bearing), dice.sign())
    yaw, ground_yaw = any_yaw(dice, cast.figure), any_yaw(dice, cast.ground)
    own = extent(cast.figure, yaw, bearing)
    spot = toward(bearing, own + extent(cast.ground, ground_yaw, bearing) + dice.near(*cast.plan.gap) * cast.lesser)
    start, core = _core(cast.ground, ground_yaw), _core(cast.figure, yaw)
    rod = spot + core - start
    drawn_off = own + (core * heading(bearing)).sum() + dice.near(0.45, 0.4, 0.65) * cast.lesser
    half = jnp.where(floats([1, 0, 0]) > 0, jnp.sqrt((rod**2).sum()) / 2, 0.04 * cast.mean)
    return Layout.of(
        [spot + toward(bearing, _FOIL * drawn_off), 0, start + rod / 2 - half * UP],
        [yaw, ground_yaw, jnp.arctan2(rod[1], rod[0])],
        half,
        jnp.arctan2(rod[2], jnp.hypot(rod[0], rod[1])),
    )


def display(dice: Dice, cast: Cast) -> Layout:
    """Two loose blocks, the ground and the prop, lie before a build. In the foil it is built of the prop's kind."""
    bearings = mirrored(dice.angle(-55.0, -70.0, -40.0, (2,)), dice.sign() * floats([1, -1]))
    spots = toward(bearings, dice.near(3.2, 3.2, 3.8, (2,)) * cast.lesser)
    yaws = dice.angle(15.0, -30.0, 30.0), *dice.angle(30.0, shape=(2,))
    return Layout.of([0, *spots], list(yaws), cast.prop.half)
