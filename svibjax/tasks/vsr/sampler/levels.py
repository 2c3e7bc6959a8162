"""The levels of difficulty. They differ only in numbers, so they share a compiled sampler."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from svibjax.core.types import Tensor
from svibjax.kernels.values import Scalar
from svibjax.tasks.catalogue_scenes.furnishing import FURNITURE_COUNTS
from svibjax.tasks.vsr.sampler.templates import Template, template_columns
from svibjax.tasks.vsr.vocabulary.cues import Cue

_LOW_CAMERA = math.radians(25)


class Level(NamedTuple):
    """What a level of difficulty sets.

    Attributes:
        templates: The templates' ranges, with a row for each template.
        cues: For each `Cue`, its weight in the draw among those that a picture's nouns allow.
        has_rivals: Whether a direction gets a rival: the frame that is not named, or height in the picture.
        ratio: Of two like objects, the farther is at least this many times as far from a mark as the nearer.
        misleading: How often a mark prefers a spot that the picture shows nearer to the object that is farther.
        sine: The sine of the least angle between an observer's heading and an object that is at its side.
        packing: The least distance between the couples in the picture, as a share of that at which their cells touch.
        overlap: The greatest share of an object's 2D box that the other couple or a landmark may cover.
        furniture: How many pieces of furniture and clutter a place has at most.
        occluders: How many of them are put where they hide a part of a named object.
    """

    templates: Template
    cues: Tensor
    has_rivals: Tensor
    ratio: Tensor
    misleading: Tensor
    sine: Tensor
    packing: Tensor
    overlap: Tensor
    furniture: Tensor
    occluders: Tensor

    def for_attempt(self, temperature: Scalar, elevation: Scalar) -> "Level":
        """The level for an attempt at this temperature, whose camera looks down by `elevation` radians.

        Late attempts ask for no wider margins than hard ones do. A low camera shows depth poorly, so it widens `ratio`.
        """
        hard = LEVELS[-1]
        ratio, sine, overlap = (
            least + temperature * (own - least)
            for own, least in ((self.ratio, hard.ratio), (self.sine, hard.sine), (self.overlap, hard.overlap))
        )
        return self._replace(
            ratio=1 + (ratio - 1) * jnp.maximum(_LOW_CAMERA / elevation, 1), sine=sine, overlap=overlap
        )


def _level(number: int, cues: dict[Cue, int], occluders: int, **margins: float) -> Level:
    return Level(
        templates=template_columns(number / 2),
        cues=np.array([cues.get(cue, 0) for cue in Cue], np.int32),
        has_rivals=np.array(number > 0),
        furniture=np.array(FURNITURE_COUNTS[number], np.int32),
        occluders=np.array(occluders, np.int32),
        **{name: np.array(value, np.float32) for name, value in margins.items()},
    )


_CUES = {Cue.NOUN: 1}, {Cue.COLOR: 3, Cue.SIDE: 1, Cue.DISTANCE: 1}, {Cue.SIDE: 1, Cue.DISTANCE: 30, Cue.CHAIN: 60}
LEVELS = (
    _level(0, _CUES[0], occluders=0, ratio=2.0, misleading=0.0, sine=0.64, packing=1.05, overlap=0.05),
    _level(1, _CUES[1], occluders=1, ratio=1.6, misleading=0.5, sine=0.64, packing=0.9, overlap=0.15),
    _level(2, _CUES[2], occluders=3, ratio=1.25, misleading=0.5, sine=0.43, packing=0.8, overlap=0.25),
)
"""Easy, medium and hard."""
