"""The 3D models of the sets A and B, as lists of the renderer's parts.

They stand in for Kubric's meshes of the same names. At size 1 the cube, the cylinder and the sphere are 1 wide.
"""

import functools
import itertools
import math
import tomllib
from importlib import resources

import numpy as np

from svibjax.core.types import Document
from svibjax.objects.modelling import Piece, build_pieces
from svibjax.renderers.scene import Kind, Part
from svibjax.tasks.factor_worlds.scene import calibration
from svibjax.tasks.factor_worlds.shapes import fitted_parts

_SOLIDS = {
    "cube": Part(Kind.BOX, (0.5,) * 3, rounding=0.04),
    "cylinder": Part(Kind.CYLINDER, (0.5,) * 3, rounding=0.03),
    "sphere": Part(Kind.ELLIPSOID, (0.5,) * 3),
    "cone": Part(Kind.CYLINDER, (0.6,) * 3, rounding=0.03, ratio=0.06),
    "torus": Part(Kind.TORUS, (0.7, 0.7, 0.21), ratio=0.3),
    # The fixtures of movi/violations.
    "wall": Part(Kind.BOX, (0.12, 0.85, 0.42), rounding=0.01),
    "screen": Part(Kind.BOX, (0.5,) * 3),
}
# The factors that bring the other shapes from the units of their sources to about the bulk of the solids above.
_SCALES = {"gear": 1.2, "knot": 1.0, "sponge": 1.05, "cow": 1.4, "teapot": 0.62, "monkey": 0.8}
# The depth over which the shading of a shape's parts merges.
BLENDS = {"gear": 0.02, "knot": 0.08, "cow": 0.06, "teapot": 0.03, "monkey": 0.05}
_KNOT_LINKS = 21


def read_data(name: str) -> Document:
    """Parse the file `movi/data/<name>.toml`."""
    return tomllib.loads((resources.files("svibjax.tasks.movi") / "data" / f"{name}.toml").read_text("utf-8"))


def _knot() -> Document:
    """A trefoil, which is the (2, 3) torus knot, as a closed chain of limbs in centimetres."""
    angles = np.linspace(0, 2 * math.pi, _KNOT_LINKS + 1)
    radii = 42 + 19 * np.cos(3 * angles)
    points = np.stack([radii * np.cos(2 * angles), radii * np.sin(2 * angles), 19 * np.sin(3 * angles)], axis=1)
    return {"parts": [{"limb": [24, 24], "from": start, "to": end} for start, end in itertools.pairwise(points)]}


def part_of(piece: Piece) -> Part:
    """A piece of a catalogue's model as the renderer's part."""
    return Part(piece.kind, piece.box.half, piece.box.center, piece.box.axes, piece.rounding, piece.ratio)


def scaled(parts: list[Part], scale: float) -> list[Part]:
    """The parts of an object that is enlarged about its origin."""
    return [
        part._replace(
            half_size=np.multiply(part.half_size, scale),
            center=np.multiply(part.center, scale),
            rounding=part.rounding * scale,
        )
        for part in parts
    ]


@functools.cache
def unit_parts(name: str) -> list[Part]:
    """The parts of one of `vocabulary.SHAPES` at size 1. Their origin need not be the centre of mass."""
    if name in _SOLIDS:
        return [_SOLIDS[name]]
    if name in calibration()["shapes"]:
        return scaled(fitted_parts(name, calibration()["shapes"][name]), _SCALES[name])
    model = _knot() if name == "knot" else read_data("shapes")[name]
    return scaled([*map(part_of, build_pieces(model, {}))], _SCALES[name])
