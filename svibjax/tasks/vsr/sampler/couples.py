"""Size and arrange one couple in a scene and in its *foil*, a copy with one change that flips the label.

A couple has three slots: the *figure* (the object that is located), the *ground* object that it is located by, and
perhaps a *prop*, which no caption names.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.renderers.building import rotation
from svibjax.renderers.geometry.vectors import compose, floats
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import QUARTER, UP, about_z, turned
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.vsr.sampler import apart, contact
from svibjax.tasks.vsr.sampler.acceptance import Context, Poses
from svibjax.tasks.vsr.sampler.binds import dimensions, scale_range
from svibjax.tasks.vsr.sampler.layouts import Actors, Layout, depth_for, toward
from svibjax.tasks.vsr.sampler.templates import TEMPLATES, Capacity, Template
from svibjax.tasks.vsr.vocabulary.grammar import OBJECT
from svibjax.tasks.vsr.vocabulary.nouns import roles, upright_shapes

NUMBERS = 24  # the most random numbers that `arrange` uses
_ARRANGEMENTS = (
    *(apart.stand, apart.orient, apart.pass_by, apart.straddle, apart.link, apart.display),
    *(contact.inset, contact.thread, contact.cross, contact.abut, contact.shelve),
)


class Couple(NamedTuple):
    """What is known of a couple before any attempt.

    Attributes:
        context: Its template, relation and slots.
        natural: [2, 3]: by scene and slot, the bodies at their real sizes.
        scales: [3]: the least, the safest and the greatest scale of the figure against the ground.
        share: The figure's share in such a change of scale. The ground makes up the rest.
        bulk: The least `Dimensions.bulk` of the figure and the ground.
    """

    context: Context
    natural: Body
    scales: Array
    share: Array
    bulk: Array


def of_template(number: Tensor, read: Callable[[Template], object]) -> Array:
    """Look up `read(template)`, as int32, for the template with this traced index in `TEMPLATES`."""
    return jnp.asarray(np.array([read(template) for template in TEMPLATES], np.int32))[number]


def prop_of(catalogue: Catalogue, number: Tensor) -> Array:
    """The category of a template's prop, or −1 if it has none."""
    names = catalogue.names
    return of_template(number, lambda template: names.index(template.prop) if template.prop in names else -1)


def arrangement_of(number: Array) -> Array:
    """The index of a template's arrangement in `_ARRANGEMENTS`."""
    names = [arrangement.__name__ for arrangement in _ARRANGEMENTS]
    return of_template(number, lambda template: names.index(template.arrangement))


def _may_turn(template: Template) -> tuple[bool, bool, bool]:
    """For the figure, the ground and the prop: whether it can take a half turn without breaking the arrangement."""
    is_loose = template.arrangement not in ("link", "abut")
    return is_loose, is_loose and template.capacity is Capacity.NONE, False


def couple_of(
    catalogue: Catalogue,
    template: Template,
    number: Array,
    relation: Array,
    frame: Array,
    categories: Array,
    variants: Array,
) -> Couple:
    """Gather what all attempts at a couple need.

    `number` is the template's index. `categories` [3] are by slot, and `variants` [2, 3] by scene and slot.
    """
    present = categories >= 0
    fronted = jnp.asarray([category.fronted for category in catalogue.categories])[categories] & present
    is_rod = categories[2] == catalogue.names.index("rod")
    # A fridge or a bookshelf must show its front, because from behind it is just a box.
    shows_front = fronted & ~jnp.asarray(roles(catalogue)["headed"])[categories] & (of_template(number, _may_turn) > 0)
    # In the ground's own frame of reference, a direction may point anywhere in the picture, so the move need not be
    # short.
    is_own_direction = (frame == OBJECT) & (of_template(number, lambda each: each.arrangement == "orient") > 0)
    template = template._replace(stride=jnp.where(is_own_direction, 1, template.stride))
    context = Context(template, relation, frame, fronted, present, is_rod, shows_front)
    figure, ground = (
        jax.tree.map(lambda field, slot=slot: jnp.asarray(field)[variants[0, slot]], dimensions(catalogue))
        for slot in range(2)
    )
    low, high = scale_range(template, figure, ground)
    best = jnp.clip(ground.bulk / figure.bulk, low, high)
    best = jnp.where(
        template.capacity == Capacity.SEAT, jnp.sqrt(low * best), best
    )  # smaller, to hide less of the seat
    natural, bulks = Body.of(upright_shapes(catalogue)[0], variants), jnp.asarray(dimensions(catalogue).bulk)[variants]
    share = jnp.log(figure.leeway) / jnp.log(figure.leeway * ground.leeway)
    return Couple(context, natural, jnp.stack([low, best, high]), share, bulks[:, :2].min())


def _with_figure_still(actors: Actors, layout: Layout) -> Layout:
    """Shift and turn the whole foil, so that the figure keeps its place in the picture and the ground seems to move."""
    (start, end), turn = layout.spots[:, 0], layout.yaws[0, 0] - layout.yaws[1, 0]
    level = floats([1, 1, 0])
    spots = turned(about_z(turn), layout.spots[1] - end * level) + start * level
    spots += toward(QUARTER, depth_for(actors, start[2] - end[2]))
    return layout._replace(spots=layout.spots.at[1].set(spots), yaws=layout.yaws.at[1].add(turn))


def arrange(rng: Rng, couple: Couple, arrangement: Array, elevation: Array) -> tuple[Array, Poses, Array]:
    """Make one attempt at a couple's sizes and poses.

    `arrangement` is an index of `_ARRANGEMENTS`, and `elevation` is how far the camera looks down, in radians. The
    ground is the object that moves in half of the attempts.

    Returns:
        The factors [3, 3] by which the three bodies are scaled along their axes, their poses, and the moving object's
        position [2, 3] in each scene.
    """
    context, natural, (low, best, high), share, _ = couple
    template = context.template
    # Keep the two as close to their real sizes as visibility allows. Late attempts tend to the safest scale.
    lifelike = jnp.log(jnp.clip(1, jnp.minimum(1.1 * low, best), jnp.maximum(high / 1.1, best)))
    scale = jnp.clip(jnp.exp(rng.near(jnp.log(best), lifelike - 0.1, lifelike + 0.1)), low, high)
    stretches = scale ** (floats([[1], [1], [0]]) * share - floats([[0], [1], [0]]))
    stretches *= jnp.where(np.outer([0, 1, 0], UP) > 0, template.deepen, 1)
    figure, ground, prop = (
        jax.tree.map(lambda field, slot=slot: field[0, slot], natural).stretched(stretches[slot]) for slot in range(3)
    )
    ground_moves = rng.uniform() < 0.5
    actors = Actors(template, figure, ground, prop, context.frame, elevation, ground_moves)
    layout: Layout = lax.switch(arrangement, [functools.partial(each, rng.rest(), actors) for each in _ARRANGEMENTS])
    layout = jax.tree.map(functools.partial(jnp.where, ground_moves), _with_figure_still(actors, layout), layout)

    stretches = stretches.at[2].set(layout.prop_half / prop.half)
    bodies, pitch = natural.stretched(stretches), rotation(y=-layout.prop_pitch)
    yaws = layout.yaws + 2 * QUARTER * (context.shows_front & (jnp.sin(layout.yaws) > 0))
    positions, rotations = layout.spots + bodies.half * UP, about_z(yaws)
    poses = Poses(positions, yaws, rotations.at[:, 2].set(compose(rotations[:, 2], pitch)))
    return stretches, poses, jnp.where(ground_moves, positions[:, 1], positions[:, 0])


def named_parts(
    catalogue: Catalogue, bodies: Body, variants: Array, rotations: Array, fronted: Array
) -> dict[str, Array]:
    """The fields of `Captions` that describe only the named subject and object.

    Each argument but `catalogue` has two rows: the subject's and the object's.
    """
    return {
        "facing": rotations[:, :, 0] * fronted[:, None],
        "part_centers": bodies.boxes.center,
        "part_sizes": 2 * bodies.boxes.half,
        "part_kinds": jnp.asarray(upright_shapes(catalogue)[1])[variants],
        "seats": bodies.seat * floats([[1], [2]]),
        "cavities": bodies.cavity * floats([[1], [2]]),
    }
