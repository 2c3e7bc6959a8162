"""Frame an attempt at a pair, label both scenes, and score how well the camera sees them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.renderers.vectors import floats
from svibjax.tasks.scenery.bodies import Body
from svibjax.tasks.scenery.boxes import FAR, corners
from svibjax.tasks.scenery.cameras import Pinhole, frame_points, looking
from svibjax.tasks.scenery.rng import Rng
from svibjax.tasks.scenery.visibility import image_share, unhidden_share
from svibjax.tasks.vsr.labels.footprints import Footprint
from svibjax.tasks.vsr.labels.measures import Measures, Solid
from svibjax.tasks.vsr.labels.relations import label_relation
from svibjax.tasks.vsr.sampler.templates import Template

LEAST_SCORE = 0.75  # once retries have run out, part of the margin on visibility may go
# These are estimates, so they are well above the 30%, 0.5% and two pixels that rendered masks are held to.
_LEAST_UNHIDDEN, _LEAST_AREA, _LEAST_GAP = 0.6, 0.008, 3.5 / 128


class PairContext(NamedTuple):
    """What a pair's attempts have in common. Slots [3] are the figure, the ground and the prop."""

    template: Template
    relation: Array
    frame: Array
    fronted: Array
    present: Array
    framed: Array  # a strip may run out of the picture
    has_rod: Array
    shows_front: Array  # is turned about if its back is to the camera


class Poses(NamedTuple):
    """Of each slot [3], in the scene and its foil [2]."""

    positions: Array
    yaws: Array
    rotations: Array


def frame_pair(rng: Rng, context: PairContext, bodies: Body, poses: Poses) -> Pinhole:
    """One camera for both scenes, aimed off centre."""
    view, focal = looking(rng.angle(*context.template.elevation), 0.0), 0.5 / jnp.tan(rng.angle(16.0, 28.0, 42.0) / 2)
    outline = corners(bodies.hull(poses.positions, poses.rotations))
    points = jnp.where(context.framed[:, None, None], outline, poses.positions[0, 0]).reshape(-1, 3)
    return frame_points(points, view, focal, rng.near(0.97, 0.68, 0.94), rng.uniform(-0.9, 0.9, (2,)))


def _gap_in_view(first: Footprint, second: Footprint, eye: Pinhole) -> Array:
    """The width in the image of the upright wedge from the camera that passes between two footprints."""
    own, other = ((x - eye.position[0]) / (y - eye.position[1]) for x, y in (first.corners(), second.corners()))
    return jnp.maximum(own.min() - other.max(), other.min() - own.max()) * eye.focal * eye.rotation[2, 1]


def score_pair(
    context: PairContext, bodies: Body, poses: Poses, eye: Pinhole, zoom: float = 1.0
) -> tuple[Array, Array, Array]:
    """Both scenes' labels, the frames that the true one holds in, and a score.

    The score is 0 unless the labels are decided and as the template asks, and 1 or more if all is well seen.
    `zoom` scales the lengths in the picture that it asks for.
    """

    def label(bodies: Body, poses: Poses) -> tuple[Array, Array, Array, Array]:
        footprints = Footprint.of(poses.positions, bodies.half, poses.yaws)
        solids = Solid(bodies, poses.positions, poses.yaws, context.fronted, footprints)
        figure, ground, prop = (jax.tree.map(lambda field, slot=slot: field[slot], solids) for slot in range(3))
        ends = prop.position + floats([[1], [-1]]) * prop.body.half[0] * poses.rotations[2, :, 0]
        tests = Measures(figure, ground, prop, jnp.where(context.has_rod, ends, FAR), eye)
        truth, frames = label_relation(tests, context.relation, context.frame)
        return truth.yes, truth.no, frames, _gap_in_view(figure.footprint, ground.footprint, eye)

    def visibility(bodies: Body, poses: Poses) -> Array:
        unhidden = unhidden_share(bodies, poses.positions, poses.rotations, context.present, eye.position)
        area = unhidden * image_share(bodies, poses.positions, poses.rotations, eye)
        # The area has less margin to give up, so it counts cubed.
        return jnp.minimum(unhidden / _LEAST_UNHIDDEN, (area / (_LEAST_AREA * zoom**2)) ** 3)[:2].min()

    yes, no, frames, gaps = jax.vmap(label)(bodies, poses)
    is_true = (np.arange(2) == 1) == context.template.negated
    holds = ((yes == is_true) & (no != is_true)).all() & (~context.template.shows_gap | (gaps[1] > _LEAST_GAP * zoom))
    score = lax.cond(holds, lambda: jax.vmap(visibility)(bodies, poses).min(), lambda: jnp.float32(0))
    return yes, jnp.where(is_true[0], frames[0], frames[1]), score
