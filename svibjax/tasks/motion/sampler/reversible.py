"""Paths that pass through F4, and show an answer from there on both when played forwards and backwards.

The first actor is the lead. The camera faces y at F4, and the world's z is up. `axis` chooses among a question's
pairs of opposite answers, and changes nothing at F4. Forwards, the clip shows the positive way along it.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.vectors import Plane, Vec, larger, smaller
from svibjax.tasks.motion.labels.trajectories import Trajectory
from svibjax.tasks.motion.sampler.actors import Dimensions
from svibjax.tasks.motion.sampler.paths import camera_axes
from svibjax.tasks.motion.vocabulary import (
    CONTEXT_FRAMES,
    OPTION_COUNTS,
    PAIR,
    RANGE,
    SHIFT,
    SLIDE,
    STEPS,
    STRIDE,
    TRAVEL,
    TURN,
)
from svibjax.tasks.scenery.rng import Rng

NUMBERS = 64  # that `propose` takes from its generator, at most
START = STEPS // 2
_TIMES = np.arange(CONTEXT_FRAMES, dtype=np.float32) / STRIDE - START


def _log_uniform(rng: Rng, low: Plane, high: Plane) -> Array:
    return low * (high / low) ** rng.uniform()


def _either(condition: Plane, chosen: Plane, otherwise: Plane) -> Array:
    return jnp.where(condition, jnp.float32(chosen), jnp.float32(otherwise))


def _level(rng: Rng, length: Plane) -> Vec:
    angle = rng.angle(0.0)
    return Vec(jnp.cos(angle) * length, jnp.sin(angle) * length, 0.0)


def _progress(rng: Rng, share: Array) -> Array:
    """From −1 to 1 over the two windows. It first backs off a little, or the frames within a window would lie, on
    the whole, to the answer's side of its first; and after a window it drifts back.
    """
    inside, wind_up = jnp.clip(share, -1, 1), rng.uniform(0.5, 1.0)
    return inside * ((1 + wind_up) * inside**2 - wind_up) - rng.uniform(0.2, 1.0) * (share - inside)


def _wander(rng: Rng, share: Array) -> Array:
    """Progress for a motion that is not asked about."""
    share = smaller(larger(share, -1.3), 1.3)
    return share * (1 + rng.uniform(-0.4, 0.4) * share)


def _turn(rng: Rng, share: Array, progress: Array, axis: Array, way: Vec) -> tuple[Array, Array]:
    """Yaw and pitch. Tilt has so narrow a range that a frame would tell which of them changes, so after the window
    the camera turns back, and as far about the other axis.
    """
    beyond = (share - jnp.clip(share, -1, 1)) / larger(share[-1] - 1, 1e-3)
    asked, other = jnp.where(jnp.abs(share) > 1, jnp.sign(share) - beyond, progress), beyond * rng.sign()
    return way.x * asked + other * (axis != 0), way.y * asked + other * (axis == 0)


def _on_ray(rng: Rng, distance: Array, spread: Plane, focal: Array) -> Vec:
    """On the ground, anywhere within `spread` of the picture's middle column."""
    return Vec(rng.uniform(-1.0, 1.0) * spread * distance / focal, distance, 0.0)


def propose(
    rng: Rng, question: Array, steps: Array, dimensions: Dimensions, axis: Array
) -> tuple[Trajectory, Array, Array]:
    """The poses in all 33 frames, for a window of so many steps; and the actors' scales and radii."""
    share, has_target = jnp.asarray(_TIMES) / steps.astype(jnp.float32), question >= SHIFT
    progress, axis = _progress(rng, share), jnp.minimum(axis, jnp.asarray(OPTION_COUNTS)[question] // 2 - 1)
    way = Vec(*(_either(axis == each, 1.0, rng.uniform(-0.15, 0.15)) for each in range(3)))

    focal = rng.uniform(0.68, 0.86)
    tilt = jnp.radians(rng.uniform(_either(question == TURN, 20.0, 12.0), _either(question == TURN, 64.0, 36.0)))
    start = Vec(jnp.float32(0), tilt, rng.angle(0.0, -4.0, 4.0))
    swing = _either(question == TURN, 0.0, _either(has_target, 12.0, 24.0)) * rng.uniform()
    sway = Vec(*(rng.angle(0.0, -swing, swing) * weight for weight in (1.0, 0.5, 0.4))) * _wander(rng, share)
    # Seen from a tilted camera, a turn about the vertical is shorter.
    yaw, pitch = _turn(rng, share, progress, axis, way)
    turn = Vec(yaw / jnp.cos(tilt), pitch, 0.0) * _either(question == TURN, rng.angle(0.0, 20.5, 24.0), 0.0)
    own = camera_axes(start)
    axes = camera_axes(start + sway + turn)

    # From this height, the middle row of those below the horizon meets the ground at depth `unit`.
    unit = _log_uniform(rng, _either(has_target, 0.85, 0.45), _either(has_target, 1.2, 1.8))
    height = unit * (jnp.sin(tilt) + larger(0.5 / focal * jnp.cos(tilt) - jnp.sin(tilt), 0.0) / 2)
    asked = (own[0] * way.x + own[1] * way.y + own[2] * way.z) * (rng.uniform(0.14, 0.18) * unit * progress)
    drift = (_level(rng, rng.uniform(0.0, 0.26)) + Vec(0.0, 0.0, rng.uniform(-0.04, 0.04))) * (
        unit * _wander(rng, share)
    )
    camera = asked.map(lambda first, second: _either(question == SLIDE, first, second), drift) + Vec(0.0, 0.0, height)

    nearest, spread = _either(question == RANGE, 0.7, 0.8), _either(has_target, 0.34, 1.0)
    farthest = _either(question == TRAVEL, 1.9, _either(question >= RANGE, 4.5, 2.4))
    spots = [_on_ray(rng, _log_uniform(rng, nearest, farthest) * jnp.cos(tilt), spread, focal) for _ in range(2)]
    growth = _either(question >= PAIR, 0.05, _either(question == RANGE, 0.14, 0.06)) * rng.uniform(shape=(2,)) ** 1.5
    depths = jnp.stack([(spot - Vec(0.0, 0.0, height)).dot(own[2]) for spot in spots])
    scales = larger(depths, 0.5) / focal * (_either(question == RANGE, 0.1, 0.088) + growth)
    rests = scales * dimensions.rest
    lead, other = (spot + _level(rng, rng.uniform() ** 2 * 0.35) * _wander(rng, share) for spot in spots)

    # A target that may be asked to sink hovers, whichever way it goes.
    shifted = spots[0] + Vec(0.0, 0.0, rng.uniform(0.15, 0.65) * unit) + asked
    change = jnp.exp(rng.uniform(0.31, 0.37) * progress)
    from_camera, drop = Vec(lead.x - camera.x, lead.y - camera.y, 0.0), camera.z - rests[0]
    reach = Vec(spots[0].x, spots[0].y, height - rests[0]).length() * change
    ranged = Vec(camera.x, camera.y, 0.0) + from_camera.unit() * jnp.sqrt(larger(reach**2 - drop**2, 1e-6))
    # The two part or meet, and share the work at random.
    stretch, part = (spots[0] - spots[1]) * (change - 1), rng.uniform()
    both = _level(rng, rng.uniform(0.0, 0.12)) * _wander(rng, share)
    # One travels far on each side of F4, while the other hardly moves.
    length, slow = rng.uniform(0.22, 0.4) * unit, rng.uniform(0.0, 0.4)
    travels = [
        spot + _level(rng, length) * (progress * _either(share * side > 0, 1.0, slow))
        for spot, side in zip(spots, (1, -1), strict=True)
    ]
    for kind, paths in {
        SHIFT: (shifted, other),
        RANGE: (ranged, other),
        PAIR: (spots[0] + both + stretch * part, spots[1] + both - stretch * (1 - part)),
        TRAVEL: travels,
    }.items():
        lead, other = (
            new.map(lambda first, second, kind=kind: _either(question == kind, first, second), old)
            for new, old in zip(paths, (lead, other), strict=True)
        )
    actors = tuple(
        Vec(x, y, rest + larger(z, 0.0) + 0 * x) for (x, y, z), rest in zip((lead, other), rests, strict=True)
    )
    return Trajectory(camera, *axes, actors, focal), scales, scales * dimensions.radius  # type: ignore[arg-type]
