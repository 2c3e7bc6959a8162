"""Draw what varies between episodes without touching their physics: the camera, the ground and the sun."""

import dataclasses
import math

import jax.numpy as jnp
from jax import Array

from svibjax.core.keys import below, random_words, uniform
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.sampler.simulation import SCENERY, stream_key
from svibjax.tasks.dynamics.sampler.starts import Source, StartSampler
from svibjax.tasks.dynamics.vocabulary import STUDIO_CAMERA

# Ranges in degrees. The camera stays in front of the table, so an action's x always points to the right in the picture.
_CAMERA_AZIMUTHS, _CAMERA_ELEVATIONS = (-110, -70), (50, 70)
_SUN_AZIMUTHS, _SUN_ELEVATIONS = (0, 360), (50, 72)
_CAMERA_DISTANCES = (1.04, 1.14)  # as multiples of the distance at which the table just fills the picture


def _direction(draws: Array, azimuths: tuple[int, int], elevations: tuple[int, int]) -> Array:
    """A unit vector whose two angles lie in these ranges, from two uniform `draws`."""
    azimuth, elevation = (
        jnp.radians(low + (high - low) * draw) for draw, (low, high) in zip(draws, (azimuths, elevations), strict=True)
    )
    return jnp.stack([jnp.cos(elevation) * jnp.cos(azimuth), jnp.cos(elevation) * jnp.sin(azimuth), jnp.sin(elevation)])


@dataclasses.dataclass(frozen=True)
class SettingSampler:
    """Makes a first state with `start`, and adds its setting from a random stream that nothing else reads.

    Attributes:
        grounds: The number of grounds to choose from, or 0 for no field `ground`.
        has_sun: Whether to add the field `sun`.
        has_camera: Whether to add the field `camera`.
    """

    start: StartSampler
    grounds: int
    has_sun: bool
    has_camera: bool

    retries_often = False

    def __call__(self, source: Source, index: Array) -> State:
        words, fields = random_words(stream_key(source.root, index, SCENERY), 6), {}
        draws = uniform(words)
        if self.grounds:
            fields["ground"] = below(words[0], self.grounds)
        if self.has_sun:
            fields["sun"] = _direction(draws[1:3], _SUN_AZIMUTHS, _SUN_ELEVATIONS)
        if self.has_camera:
            toward, (near, far) = _direction(draws[3:5], _CAMERA_AZIMUTHS, _CAMERA_ELEVATIONS), _CAMERA_DISTANCES
            widening = jnp.abs(toward[:2]).sum() / jnp.hypot(*toward[:2])  # a turned square is wider
            fields["camera"] = toward * (math.hypot(*STUDIO_CAMERA) * widening * (near + (far - near) * draws[5]))
        return self.start(source, index).replace(**fields)
