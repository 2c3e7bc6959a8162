"""Label a couple's scene and foil, and score how well the camera sees them.

A couple is a *figure* (the object that is located), its *ground* object and perhaps an unnamed *prop*. The *foil* is a
copy of its scene with one change that should flip the label.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.types import Tensor
from svibjax.renderers.geometry.vectors import floats
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import FAR
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.visibility import image_share, unhidden_share
from svibjax.tasks.vsr.labels.footprints import Footprint
from svibjax.tasks.vsr.labels.measures import Measures, Solid
from svibjax.tasks.vsr.labels.quantities import Reading, read
from svibjax.tasks.vsr.labels.relations import label_relation
from svibjax.tasks.vsr.sampler.templates import Template
from svibjax.tasks.vsr.vocabulary.grammar import OBJECT

LEAST_SCORE = 0.75  # once the retries have run out, the best attempt is still valid from this score
# Three lower limits: on the share of an object that is in view, on the share of the image that it covers, and on the
# width of a gap as a share of the image's side. They apply to estimates, so they are well above the limits for rendered
# masks: 30%, 0.15% and 4 pixels of 416.
_LEAST_UNHIDDEN, _LEAST_AREA, _LEAST_GAP = 0.6, 0.0029, 2.1 / 128


class Context(NamedTuple):
    """What all attempts at a couple have in common. The three slots are the figure, the ground and the prop.

    Attributes:
        template: The relation's ranges of angles and gaps to draw from.
        relation: An index of `RELATIONS`.
        frame: The frame of reference that the caption names, as an index of `TRUE_IN`.
        fronted: [3]: whether each object has a front.
        present: [3]: whether each slot is filled.
        has_rod: Whether the prop is a rod.
        shows_front: [3]: whether each object is turned round if its back is to the camera.
    """

    template: Template
    relation: Array
    frame: Array
    fronted: Array
    present: Array
    has_rod: Array
    shows_front: Array


class Poses(NamedTuple):
    """The poses of a couple's objects. The leading axes are [2, 3]: scene or foil, and then the slot."""

    positions: Array
    yaws: Array
    rotations: Array


def _gap_in_view(first: Footprint, second: Footprint, camera: Pinhole) -> Array:
    """The horizontal gap in the image between two footprints, in sides of the image. It is negative if they overlap."""
    own, other = ((x - camera.position[0]) / (y - camera.position[1]) for x, y in (first.corners(), second.corners()))
    return jnp.maximum(own.min() - other.max(), other.min() - own.max()) * camera.focal * camera.rotation[2, 1]


def _is_higher(figure: Solid, ground: Solid, camera: Pinhole) -> Array:
    """Whether the figure's foot and middle are higher in the image than the ground's."""
    points = [each.position - each.body.half * floats([[0, 0, 1], [0, 0, 0]]) for each in (figure, ground)]
    own, other = camera.project(jnp.stack(points))[..., 1]
    return (own < other).all()


def judge_couple(context: Context, bodies: Body, poses: Poses, camera: Pinhole) -> tuple[Array, Reading, Array]:
    """The labels [2] of a couple's scene and foil, their readings, and whether both are as the template intends."""
    template = context.template

    def judge(bodies: Body, poses: Poses, is_foil: Tensor) -> tuple[Array, Reading, Array]:
        footprints = Footprint.of(poses.positions, bodies.half, poses.yaws)
        solids = Solid(bodies, poses.positions, poses.yaws, context.fronted, footprints)
        figure, ground, prop = (jax.tree.map(lambda field, slot=slot: field[slot], solids) for slot in range(3))
        ends = prop.position + floats([[1], [-1]]) * prop.body.half[0] * poses.rotations[2, :, 0]
        tests = Measures(figure, ground, prop, jnp.where(context.has_rod, ends, FAR), camera, context.frame == OBJECT)
        truth, is_true = label_relation(tests, context.relation), is_foil == template.negated
        reading, is_met = read(tests, context.relation)
        shows_gap = _gap_in_view(figure.footprint, ground.footprint, camera) > _LEAST_GAP
        is_staged = (shows_gap | ~(template.shows_gap & is_foil)) & (
            _is_higher(figure, ground, camera) | ~template.raised
        )
        return truth.yes, reading, (truth.yes == is_true) & (truth.no != is_true) & (is_met == is_true) & is_staged

    labels, readings, holds = jax.vmap(judge)(bodies, poses, np.array([False, True]))
    return labels, readings, holds.all()


def score_view(present: Array, bodies: Body, poses: Poses, uncovered: Array, camera: Pinhole) -> Array:
    """Score how well the camera sees the figure and the ground in one scene. From 1, it is well enough.

    `uncovered` [2] is the share of each that the rest of the picture leaves in view.
    """
    unhidden = uncovered * unhidden_share(bodies, poses.positions, poses.rotations, present, camera.position)[:2]
    area = unhidden * image_share(bodies, poses.positions, poses.rotations, camera)[:2]
    # The limit on area has less margin to spare, so its ratio is cubed to fall below `LEAST_SCORE` sooner.
    return jnp.minimum(unhidden / _LEAST_UNHIDDEN, (area / _LEAST_AREA) ** 3).min()
