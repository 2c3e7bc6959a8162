"""The eight unit shapes, as parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svibjax.renderers.scene import Kind, Part, array_module, rotation
from svibjax.renderers.vectors import compose


class _Piece(NamedTuple):
    """A part whose centre, half size and angles are in the calibration file."""

    kind: Kind
    mirrored: bool = False
    casts_shadow: bool = True
    rounding: float = 0.0
    ratio: float = 1.0


COMPOUNDS = {
    "monkey": {
        "skull": _Piece(Kind.ELLIPSOID),
        "face": _Piece(Kind.ELLIPSOID, mirrored=True, casts_shadow=False),
        "muzzle": _Piece(Kind.BOX, rounding=0.15),
        "nose": _Piece(Kind.ELLIPSOID, casts_shadow=False),
        "ear": _Piece(Kind.ELLIPSOID, mirrored=True),
        "brow": _Piece(Kind.ELLIPSOID, mirrored=True, casts_shadow=False),
        "eye": _Piece(Kind.ELLIPSOID, mirrored=True, casts_shadow=False),
    },
    "teapot": {
        "body": _Piece(Kind.CYLINDER, rounding=0.3, ratio=0.75),
        "lid": _Piece(Kind.ELLIPSOID, casts_shadow=False),
        "knob": _Piece(Kind.ELLIPSOID, casts_shadow=False),
        "handle": _Piece(Kind.TORUS, ratio=0.2),
        "spout": _Piece(Kind.CYLINDER, rounding=0.04, ratio=0.4),
    },
}
WRAPPED = ("sphere", "cylinder", "cone", "torus", "teapot")


def _compound(name: str, fitted: dict[str, Any]) -> list[Part]:
    """Pieces are given facing −y with x to the right, and the whole is then turned by its `pose`."""
    xp, pose, parts = array_module(fitted), rotation(*fitted["pose"]), []
    for label, piece in COMPOUNDS[name].items():
        center, half_size, angles = (xp.asarray(fitted[label][key]) for key in ("center", "half_size", "angles"))
        for side in (1, -1)[: 1 + piece.mirrored]:
            flip = np.array([side, 1, 1], np.float32)
            parts.append(
                Part(
                    piece.kind,
                    half_size,
                    (pose * center * flip).sum(axis=1),
                    compose(pose, rotation(*(angles * flip * side))),
                    piece.rounding,
                    piece.ratio,
                    casts_shadow=piece.casts_shadow,
                )
            )
    return parts


def unit_shapes(world: str, names: Sequence[str], fitted: dict[str, Any]) -> list[list[Part]]:
    """The parts of each named shape. It reaches down to z = −1."""
    cube_rounding, rim_rounding = {"clevr": (0.18, 0.05), "clevrtex": (0.13, 0.08)}[world]
    simple = {
        "sphere": Part(Kind.ELLIPSOID),
        "cube": Part(Kind.BOX, rounding=cube_rounding),
        "cylinder": Part(Kind.CYLINDER, rounding=rim_rounding),
        "cone": Part(Kind.CYLINDER, (0.92, 0.92, 0.985), (0, 0, -0.015), rounding=0.04, ratio=0.0),
        "torus": Part(Kind.TORUS, (1.0, 1.0, 0.47), (0, 0, -0.52), ratio=0.35),
        "icosahedron": Part(Kind.ICOSAHEDRON, (0.795,) * 3, (0, 0, -0.195)),
    }
    return [[simple[name]] if name in simple else _compound(name, fitted[name]) for name in names]
