"""Bystanders: objects that the caption does not name, which stand alike in both scenes and hide nothing."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.vectors import floats
from svibjax.tasks.scenery.bodies import Body
from svibjax.tasks.scenery.boxes import corners, turned
from svibjax.tasks.scenery.cameras import Pinhole
from svibjax.tasks.scenery.rng import Rng
from svibjax.tasks.vsr.labels.footprints import Footprint
from svibjax.tasks.vsr.sampler.acceptance import PairContext, Poses

DISTRACTORS = 2
_RADII = floats(np.linspace(0.12, 0.05, 64))  # in the image, of each place that is tried: the largest first
DISTRACTOR_NUMBERS = DISTRACTORS * (2 * len(_RADII) + 1)


def place_distractors(
    rng: Rng, context: PairContext, bodies: Body, poses: Poses, eye: Pinhole, extras: Body
) -> tuple[Array, Array, Array, Array]:
    """The scale, position and yaw of each of `extras`, and whether it found a free place."""
    seen = eye.project(corners(bodies.hull(poses.positions, poses.rotations)))
    low, high = (bound[..., None, :] for bound in (seen.min(axis=2), seen.max(axis=2)))
    footprints = Footprint(*(field[..., None] for field in Footprint.of(poses.positions, bodies.half, poses.yaws)))
    action = ((poses.positions[0, 1] - eye.position) * eye.rotation[2]).sum()
    placed = []
    taken: list[tuple[Array, Array]] = []
    for half, radius in zip(extras.half, extras.radius, strict=True):
        points = rng.uniform(-1.0, 1.0, (len(_RADII), 2)) * (0.5 - 0.7 * _RADII[:, None])
        rays = turned(eye.rotation.T, jnp.pad(points / eye.focal, ((0, 0), (0, 1)), constant_values=1))
        # Its size grows with its depth, and its centre must end up half its height above the floor.
        growth = _RADII / (eye.focal * radius)
        depth = eye.position[2] / jnp.maximum(growth * half[2] - rays[:, 2], 1e-3)
        scales, positions = growth * depth, eye.position + rays * depth[:, None]
        is_clear = (jnp.maximum(low - points, points - high).max(axis=-1) > 0.8 * _RADII) | ~context.framed[:, None]
        is_clear &= (footprints.distance_to(*positions.T[:2]) > 1.2 * scales * radius) | ~context.present[:, None]
        is_free = is_clear.all(axis=(0, 1)) & (depth < 2.5 * action)
        for point, reach in taken:
            is_free &= ((points - point) ** 2).sum(axis=1) > (reach + _RADII) ** 2
        first = is_free.argmax()
        taken.append((points[first], jnp.asarray(_RADII)[first]))
        placed.append((scales[first], positions[first], rng.angle(0.0, -170.0, -10.0), is_free[first]))
    scales, positions, yaws, found = map(jnp.stack, zip(*placed, strict=True))
    return scales, positions, yaws, found
