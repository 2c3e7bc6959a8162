"""The arrangements in which the figure and the ground object stand apart on the floor.

Each function places the *figure* (the object that is located) by the *ground* object, in a scene and in its *foil*, a
copy with one change that flips the label. A *bearing* is the figure's direction from the ground, seen from above.
"""

import jax.numpy as jnp
from jax import Array

from svibjax.renderers.geometry.vectors import floats, positive
from svibjax.tasks.catalogue_scenes.bodies import Body, extent
from svibjax.tasks.catalogue_scenes.boxes import QUARTER, UP, about_z, heading, turned
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.vsr.labels.measures import lengthwise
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
from svibjax.tasks.vsr.vocabulary.grammar import OBJECT

_FOIL = floats([0, 1])  # multiplies a change that applies in the foil and not in the scene
_STOOL_HEIGHTS = 0.45, 0.85  # metres


def _apart(rng: Rng, actors: Actors, bearings: Array, yaws: Array, ground_yaw: Array) -> Layout:
    """Put the figure at `bearings` [2] from the ground in the scene and the foil, at gaps drawn from the template."""
    template = actors.template
    # No one gap is safe for all shapes, so half of the late attempts still draw it from the whole range.
    gap = jnp.where(
        (rng.temperature > 0) & (rng.uniform() < 0.5), rng.uniform(*template.gap[1:]), rng.near(*template.gap)
    )
    gaps = jnp.stack([gap, jnp.where(template.foil_gap[0] > 0, rng.near(*template.foil_gap), gap)]) * actors.mean
    lengths = spaced(actors, yaws, ground_yaw, bearings, gaps)
    lengths = jnp.where(template.foil_turn[0] > 0, lengths.max(), lengths)  # a figure that turns stays where it is
    return Layout.of([toward(bearings, lengths), 0], [yaws, ground_yaw])


def stand(rng: Rng, actors: Actors) -> Layout:
    """The figure stands at a bearing from the ground. In the foil it has moved off, swung round the ground, or turned.

    The template's yaws are measured from the bearing.
    """
    template, side = actors.template, rng.sign()
    bearing = mirrored(rng.angle(*template.bearing), side) + template.lengthwise * half_turn_or_none(rng)
    ground_yaw = drawn_yaw(rng, actors.ground, template.ground_yaw, bearing, side)
    yaw = drawn_yaw(rng, actors.figure, template.figure_yaw, jnp.where(template.lengthwise, ground_yaw, bearing), side)
    yaw += template.lengthwise * (lengthwise(actors.figure.half) + half_turn_or_none(rng))
    ground_yaw += template.lengthwise * (lengthwise(actors.ground.half) + half_turn_or_none(rng))
    swing, turn = (rng.sign() * rng.angle(*span) for span in (template.foil_swing, template.foil_turn))
    return _apart(rng, actors, bearing + _FOIL * swing, yaw + _FOIL * turn, ground_yaw)


def _on_stool(actors: Actors, layout: Layout) -> Layout:
    """If the template is `raised`, stand the figure on the prop, so high that it tops the ground in the picture."""
    spots, figure = layout.spots[:, 0], actors.figure
    needed = abs(spots[:, 1]).max() * jnp.tan(actors.elevation) + positive(actors.ground.half[2] - figure.half[2])
    height = actors.template.raised * jnp.clip(needed + 0.2, *_STOOL_HEIGHTS)
    radius = jnp.maximum(actors.prop.half[0], 0.9 * figure.half[:2].max())
    half = jnp.where(actors.template.raised, jnp.where(UP > 0, height / 2, radius), 1)
    return layout._replace(spots=jnp.stack([spots + UP * height, layout.spots[:, 1], spots], axis=1), prop_half=half)


def orient(rng: Rng, actors: Actors) -> Layout:
    """The figure lies in a direction of the named frame of reference. In the foil it lies the other way, or far off.

    The frame that is not named says nothing about the label: in the viewer's frame the ground's heading is random, and
    in the ground's frame the bearing is.
    """
    template, is_own = actors.template, actors.frame == OBJECT
    moves_off = template.foil_gap[0] > 0  # as in "beside", which holds on the left and on the right
    for_viewer, from_front = jnp.radians(jnp.asarray(template.axis)) + moves_off * half_turn_or_none(rng)
    axis = jnp.where(is_own, rng.angle(25.0) + half_turn_or_none(rng), for_viewer)
    bearing = axis + rng.sign() * rng.angle(*template.bearing)
    swing = ~moves_off * (axis + rng.sign() * rng.angle(*template.foil_swing) - bearing)
    ground_yaw = jnp.where(is_own, axis - from_front, any_yaw(rng, actors.ground))
    # A figure that turns as it swings round is the same as a ground that turns where it stands.
    yaws = any_yaw(rng, actors.figure) + _FOIL * swing * (is_own & actors.ground_moves)
    return _on_stool(actors, _apart(rng, actors, bearing + _FOIL * swing, yaws, ground_yaw))


def pass_by(rng: Rng, actors: Actors) -> Layout:
    """The figure heads away on a line that misses the ground. In the foil it has turned round, and has yet to pass."""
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
    spot = toward(course, along) + toward(course + QUARTER, rng.sign() * aside)
    return Layout.of([spot, 0], [course + 2 * QUARTER * _FOIL, ground_yaw])


def straddle(rng: Rng, actors: Actors) -> Layout:
    """A strip of track runs between the two. In the foil, the figure stands further along it, on the ground's side."""
    across = mirrored(rng.angle(*actors.template.bearing), rng.sign())
    along, yaw, ground_yaw = across + QUARTER, any_yaw(rng, actors.figure), any_yaw(rng, actors.ground)
    half_width = rng.near(0.25, 0.25, 0.4) * actors.mean
    verge = half_width + rng.near(0.08, 0.06, 0.2) * actors.mean
    own, other = verge + extent(actors.figure, yaw, across), verge + extent(actors.ground, ground_yaw, across)
    further = extent(actors.figure, yaw, along) + extent(actors.ground, ground_yaw, along)
    further = rng.sign() * (further + rng.near(0.45, 0.3, 0.7) * actors.mean)
    spots = toward(across, own * floats([1, -1])) + toward(along, further * floats([0.15, 1]))
    half = actors.prop.half * (half_width / actors.prop.half[1])
    half = half.at[0].set(abs(further) / 2 + 0.7 * actors.mean)
    return Layout.of([spots, toward(across, -other), toward(along, further / 2)], [yaw, ground_yaw, along], half)


def _core(body: Body, yaw: Array) -> Array:
    """The offset from the centre of a body's base to the centre of its largest part."""
    center = body.boxes.center[body.boxes.half.prod(axis=1).argmax()]
    return turned(about_z(yaw), center) + body.half * UP


def link(rng: Rng, actors: Actors) -> Layout:
    """A rod joins the ground's largest part to the figure's. In the foil, the figure is pulled off the rod."""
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
    """`consists of`: two loose blocks lie in front of a figure that is built of blocks.

    One block is the ground, and the other is the prop, which no caption names. Nothing moves in the foil, where the
    figure is built of the prop's kind of block and not the ground's.
    """
    build, block = actors.figure.half[:2].max(), actors.lesser
    aside = rng.sign() * floats([1, -1]) * rng.near(1.0, 0.9, 1.4, (2,)) * block
    spots = toward(0.0, aside) + toward(-QUARTER, build + rng.near(1.4, 1.4, 1.8, (2,)) * block)
    yaws = rng.angle(15.0, -30.0, 30.0), *rng.angle(30.0, shape=(2,))
    return Layout.of([0, *spots], list(yaws), actors.prop.half)
