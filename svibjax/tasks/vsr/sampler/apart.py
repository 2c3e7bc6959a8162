"""Arrangements in which the figure and the ground stand apart."""

import jax.numpy as jnp
from jax import Array

from svibjax.renderers.vectors import floats
from svibjax.tasks.scenery.bodies import Body, extent
from svibjax.tasks.scenery.boxes import QUARTER, UP, about_z, heading, turned
from svibjax.tasks.scenery.rng import Rng
from svibjax.tasks.vsr.labels.measures import lengthwise
from svibjax.tasks.vsr.labels.relations import EITHER, OBJECT, TRUE_IN
from svibjax.tasks.vsr.sampler.layouts import (
    Actors,
    Layout,
    any_yaw,
    drawn_yaw,
    half_turn_or_none,
    mirrored,
    spaced,
    toward,
)

_FOIL = floats([0, 1])


def _apart(rng: Rng, actors: Actors, bearings: Array, yaws: Array, ground_yaw: Array) -> Layout:
    template = actors.template
    # No one gap is safe for all shapes, so every other late try still draws it freely.
    gap = jnp.where(
        (rng.temperature > 0) & (rng.uniform() < 0.5), rng.uniform(*template.gap[1:]), rng.near(*template.gap)
    )
    gaps = jnp.stack([gap, jnp.where(template.foil_gap[0] > 0, rng.near(*template.foil_gap), gap)]) * actors.mean
    lengths = spaced(actors, yaws, ground_yaw, bearings, gaps)
    lengths = jnp.where(template.foil_turn[0] > 0, lengths.max(), lengths)  # a figure that turns stays where it is
    return Layout.of([toward(bearings, lengths), 0], [yaws, ground_yaw])


def stand(rng: Rng, actors: Actors) -> Layout:
    """Yaws are measured from the bearing. In the foil, the figure has moved off, swung round the ground, or turned."""
    template, side = actors.template, rng.sign()
    bearing = mirrored(rng.angle(*template.bearing), side)
    ground_yaw = drawn_yaw(rng, actors.ground, template.ground_yaw, bearing, side)
    yaw = drawn_yaw(rng, actors.figure, template.figure_yaw, jnp.where(template.lengthwise, ground_yaw, bearing), side)
    yaw += template.lengthwise * (lengthwise(actors.figure.half) + half_turn_or_none(rng))
    ground_yaw += template.lengthwise * (lengthwise(actors.ground.half) + half_turn_or_none(rng))
    swing, turn = (rng.sign() * rng.angle(*span) for span in (template.foil_swing, template.foil_turn))
    return _apart(rng, actors, bearing + _FOIL * swing, yaw + _FOIL * turn, ground_yaw)


def orient(rng: Rng, actors: Actors) -> Layout:
    """The figure lies in a direction of the leading frame. In the foil it lies so in no frame that counts.

    Where both frames count, their axes are at most 120° apart, or no bearing would be false in both.
    """
    template, side = actors.template, rng.sign()
    moves_off = template.foil_gap[0] > 0  # then the relation holds on either hand
    viewer, from_front = jnp.radians(jnp.asarray(template.axis)) + moves_off * half_turn_or_none(rng)
    by_viewer, by_object = (actors.leading == TRUE_IN.index(name) for name in ("viewer", "object"))
    is_split = (actors.frame == EITHER) & (by_viewer | by_object)
    between = side * jnp.where(is_split, rng.angle(112.0, 90.0, 120.0), rng.angle(26.0, 0.0, 32.0))
    between = jnp.where(actors.frame == OBJECT, side * rng.angle(40.0, 0.0, 180.0), between)
    aside = side * rng.angle(22.0, 0.0, 22.0)
    bearing = viewer + jnp.select([by_viewer, by_object], [-aside, between + aside], between / 2 + aside / 2)
    spread = rng.sign() * rng.angle(25.0, 0.0, 40.0)
    opposite = jnp.where(is_split, between / 2 + spread / 4, between / 2 + spread)
    opposite = jnp.where(actors.frame == OBJECT, between + spread, opposite)
    has_own_frame = actors.leading > 0
    bearing = jnp.where(has_own_frame, bearing, viewer + aside)
    opposite = viewer + 2 * QUARTER + jnp.where(has_own_frame, opposite, spread)
    ground_yaw = jnp.where(has_own_frame, viewer + between - from_front, any_yaw(rng, actors.ground))
    bearings = jnp.stack([bearing, jnp.where(moves_off, bearing, opposite)])
    return _apart(rng, actors, bearings, any_yaw(rng, actors.figure) + 0 * _FOIL, ground_yaw)


def pass_by(rng: Rng, actors: Actors) -> Layout:
    """The figure heads away on a line that misses the ground. In the foil it has yet to come level with it."""
    course, ground_yaw = mirrored(rng.angle(*actors.template.bearing), rng.sign()), any_yaw(rng, actors.ground)
    along = (
        actors.figure.half[0]
        + extent(actors.ground, ground_yaw, course)
        + rng.near(*actors.template.gap) * actors.lesser
    )
    aside = (
        actors.figure.half[1]
        + extent(actors.ground, ground_yaw, course + QUARTER)
        + rng.uniform(0.1, 0.3) * actors.lesser
    )
    spots = toward(course, along * floats([1, -1])) + toward(course + QUARTER, rng.sign() * aside)
    return Layout.of([spots, 0], [course, ground_yaw])


def straddle(rng: Rng, actors: Actors) -> Layout:
    """A strip runs between the two. In the foil, the figure stands further along it on the ground's side."""
    across = mirrored(rng.angle(*actors.template.bearing), rng.sign())
    along, yaw, ground_yaw = across + QUARTER, any_yaw(rng, actors.figure), any_yaw(rng, actors.ground)
    half_width = rng.near(0.25, 0.25, 0.4) * actors.mean
    verge = half_width + rng.near(0.08, 0.06, 0.2) * actors.mean
    own, other = verge + extent(actors.figure, yaw, across), verge + extent(actors.ground, ground_yaw, across)
    further = extent(actors.figure, yaw, along) + extent(actors.ground, ground_yaw, along)
    further = rng.sign() * (further + rng.near(0.45, 0.3, 0.7) * actors.mean)
    spots = toward(across, own * floats([1, -1])) + toward(along, further * floats([0.15, 1]))
    half = actors.prop.half * (half_width / actors.prop.half[1])
    half = half.at[0].set(abs(further) / 2 + 1.4 * actors.mean)
    return Layout.of([spots, toward(across, -other), toward(along, further / 2)], [yaw, ground_yaw, along], half)


def _core(body: Body, yaw: Array) -> Array:
    """The centre of its largest part, from the centre of its base."""
    center = body.boxes.center[body.boxes.half.prod(axis=1).argmax()]
    return turned(about_z(yaw), center) + body.half * UP


def link(rng: Rng, actors: Actors) -> Layout:
    """A rod is set in both. In the foil, the figure has been drawn off it."""
    bearing = mirrored(rng.angle(*actors.template.bearing), rng.sign())
    yaw, ground_yaw = any_yaw(rng, actors.figure), any_yaw(rng, actors.ground)
    own = extent(actors.figure, yaw, bearing)
    spot = toward(
        bearing, own + extent(actors.ground, ground_yaw, bearing) + rng.near(*actors.template.gap) * actors.lesser
    )
    start, core = _core(actors.ground, ground_yaw), _core(actors.figure, yaw)
    rod = spot + core - start
    drawn_off = own + (core * heading(bearing)).sum() + rng.near(0.45, 0.4, 0.65) * actors.lesser
    half = jnp.where(floats([1, 0, 0]) > 0, jnp.sqrt((rod**2).sum()) / 2, 0.04 * actors.mean)
    return Layout.of(
        [spot + toward(bearing, _FOIL * drawn_off), 0, start + rod / 2 - half * UP],
        [yaw, ground_yaw, jnp.arctan2(rod[1], rod[0])],
        half,
        jnp.arctan2(rod[2], jnp.hypot(rod[0], rod[1])),
    )


def display(rng: Rng, actors: Actors) -> Layout:
    """Two loose blocks, the ground and the prop, lie before a build. In the foil it is built of the prop's kind."""
    bearings = mirrored(rng.angle(-55.0, -70.0, -40.0, (2,)), rng.sign() * floats([1, -1]))
    spots = toward(bearings, rng.near(3.2, 3.2, 3.8, (2,)) * actors.lesser)
    yaws = rng.angle(15.0, -30.0, 30.0), *rng.angle(30.0, shape=(2,))
    return Layout.of([0, *spots], list(yaws), actors.prop.half)
