"""The three worlds: their factors, and where objects, the camera and the lamps may stand."""

import dataclasses
import functools
import math
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.factors import Factor, FactorSpace

CAMERA = (7.4811, -6.5076, 5.3437)
CAMERA_JITTER = 0.5
FOCAL = 35 / 32
LAMPS = {"key": (6.4467, -2.9052, 4.2584), "back": (-1.1685, 2.646, 5.8157), "fill": (-4.6711, -4.0136, 3.0112)}
LAMP_JITTER = 1.0

RGB = {
    # dSprites, as its images show them. Its JSON files list the channels in reverse.
    "green": (0, 255, 0),
    "magenta": (255, 0, 255),
    "orange": (255, 127, 0),
    "azure": (0, 127, 255),
    # CLEVR has these too, as linear colours.
    "red": (255, 0, 0),
    "blue": (0, 0, 255),
    "cyan": (0, 255, 255),
    "yellow": (255, 255, 0),
}


@dataclasses.dataclass(frozen=True)
class World:
    """Positions lie on a grid of `grid` steps a unit, so that placement is exact integer arithmetic.

    Attributes:
        appearance: The factor that the M rules rewrite.
        center, reach: Positions lie within `reach` of `center` on both axes,
        margin: less `margin` times the object's size.
        spacing: Two objects stand at least this many times the sum of their sizes apart.
        spaces_target: That distance must hold for the target's sizes too.
        grounds: The materials that the ground is drawn from.
    """

    name: str
    folder: str
    space: FactorSpace
    appearance: str
    is_3d: bool = True
    grid: int = 2**12
    center: float = 0.0
    reach: float = 3.0
    margin: float = 0.0
    spacing: float = 1.0
    spaces_target: bool = False
    grounds: tuple[str, ...] = ()
    objects: int = 2

    @property
    def grid_reach(self) -> int:
        return round(self.reach * self.grid)

    @functools.cached_property
    def reaches(self) -> np.ndarray:
        """For each size, the grid steps that an object may stand from the centre."""
        return self.grid_reach - self.in_steps(self.margin)

    @functools.cached_property
    def radii(self) -> np.ndarray:
        """For each size, an object's share of the least distance, in grid steps."""
        return self.in_steps(self.spacing)

    def in_steps(self, multiple: float) -> np.ndarray:
        """`multiple` times each size, rounded up to grid steps."""
        sizes, scale = self.space.vocabulary["size"], Fraction(str(multiple)) * self.grid
        return np.array([math.ceil(scale * Fraction(str(size))) for size in sizes], np.int32)

    def by_size(self, table: np.ndarray, factors: Array) -> Array:
        return jnp.asarray(table)[self.space.column(factors, "size")]

    def positions(self, offsets: Any) -> Any:
        return offsets.astype(np.float32) / self.grid + self.center


_SIZES_3D = Factor("size", (1.0, 1.5, 2.0))
_TEXTURES = ("red_brick", "painted_brick", "chainmail", "denim", "felt", "stained_steel", "roof_tiles", "wood")

DSPRITES = World(
    name="dsprites",
    folder="dSprites",
    space=FactorSpace(
        (
            Factor("color", ("green", "magenta", "orange", "azure")),
            Factor("shape", ("circle", "triangle", "square", "star")),
            Factor("size", (0.125, 0.225, 0.325, 0.425)),
        )
    ),
    appearance="color",
    is_3d=False,
    grid=2**14,
    center=0.5,
    reach=0.5,
    margin=0.4,
    spacing=0.4,
)
CLEVR = World(
    name="clevr",
    folder="CLEVR",
    space=FactorSpace(
        (
            Factor("color", ("red", "green", "blue", "cyan", "magenta", "yellow")),
            Factor("shape", ("cube", "sphere", "cylinder", "monkey")),
            _SIZES_3D,
            Factor("material", ("rubber", "metal")),
        )
    ),
    appearance="color",
)
CLEVRTEX = World(
    name="clevrtex",
    folder="CLEVRTex",
    space=FactorSpace(
        (
            Factor("shape", ("cone", "cube", "cylinder", "monkey", "icosahedron", "teapot", "sphere", "torus")),
            _SIZES_3D,
            Factor("material", _TEXTURES),
        )
    ),
    appearance="material",
    spaces_target=True,
    grounds=_TEXTURES,
)
WORLDS = {world.name: world for world in (DSPRITES, CLEVR, CLEVRTEX)}
