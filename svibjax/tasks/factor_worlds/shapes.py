"""The shapes of 3D worlds at size 1, as lists of parts: eight solids, the catalogue's objects and users' meshes.

A shape at size 1, a *unit shape*, is about as large as the *unit cylinder*, which has radius 1 and height 2.
"""

import operator
from typing import NamedTuple

import jax
import numpy as np

from svibjax.core.types import Document
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.paints import fixed_colors
from svibjax.objects.sources import is_mesh_file, pinned_mesh
from svibjax.renderers.building import rotation
from svibjax.renderers.geometry.vectors import compose
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.scene import Kind, Part, array_module
from svibjax.tasks.factor_worlds.values import variant_row
from svibjax.tasks.factor_worlds.worlds import World


class _Piece(NamedTuple):
    """One part of a compound shape. Its dimensions are in the calibration file; a `mirrored` part comes as a pair."""

    kind: Kind
    mirrored: bool = False
    casts_shadow: bool = True


_FITTED = {
    "cone": {"body": _Piece(Kind.CYLINDER)},
    "monkey": {
        "skull": _Piece(Kind.ELLIPSOID),
        "face": _Piece(Kind.ELLIPSOID, mirrored=True, casts_shadow=False),
        "muzzle": _Piece(Kind.CYLINDER),
        "nose": _Piece(Kind.ELLIPSOID, casts_shadow=False),
        "ear": _Piece(Kind.ELLIPSOID, mirrored=True),
        "brow": _Piece(Kind.ELLIPSOID, mirrored=True, casts_shadow=False),
        "eye": _Piece(Kind.ELLIPSOID, mirrored=True, casts_shadow=False),
    },
    "teapot": {
        "body": _Piece(Kind.CYLINDER),
        "belly": _Piece(Kind.ELLIPSOID, casts_shadow=False),
        "lid": _Piece(Kind.ELLIPSOID, casts_shadow=False),
        "knob": _Piece(Kind.ELLIPSOID, casts_shadow=False),
        "handle": _Piece(Kind.TORUS),
        "spout": _Piece(Kind.CYLINDER),
    },
}
# The shapes that are built with `Object(wrap=True)`, which wraps a texture round the vertical axis.
WRAPPED = ("sphere", "cylinder", "cone", "torus", "teapot")
_DRAWN_SHADES = (1.0, 0.45, 1.0, 0.8)  # the brightness that stands in for the paints main, trim, skin and fur


def fitted_parts(name: str, fitted: Document) -> list[Part]:
    """The parts of a compound shape, from its calibrated dimensions `fitted`.

    The pieces are given facing −y with x to the right, and the whole shape is then rotated by its `pose`.
    """
    xp, pose, parts = array_module(fitted), rotation(*fitted["pose"]), []
    for label, piece in _FITTED[name].items():
        center, half_size, angles = (xp.asarray(fitted[label][key]) for key in ("center", "half_size", "angles"))
        for side in (1, -1)[: 1 + piece.mirrored]:
            flip = np.array([side, 1, 1], np.float32)
            parts.append(
                Part(
                    piece.kind,
                    half_size,
                    (pose * center * flip).sum(axis=1),
                    compose(pose, rotation(*(angles * flip * side))),
                    fitted[label].get("rounding", 0.0),
                    fitted[label].get("ratio", 1.0),
                    casts_shadow=piece.casts_shadow,
                )
            )
    return parts


def _fitting_scale(size: np.ndarray) -> float:
    """The largest scale at which a box of this length, width and height fits the cylinder of radius 1 and height 2."""
    return 2 / max(np.hypot(*size[:2]), size[2])


def catalogue_extent(name: str) -> tuple[float, float]:
    """The radius on the floor and the height of a catalogue object, after it is scaled to a unit shape."""
    size = Catalogue().shapes.size[variant_row(name)]
    length, width, height = size * _fitting_scale(size)
    return np.hypot(length, width) / 2, height


def _catalogue_parts(name: str) -> list[Part]:
    """The parts of a catalogue object, scaled to fit the unit cylinder.

    Its own colours become shades of grey, because the object's colour comes from the colour factor.
    """
    shapes, row = Catalogue().shapes, variant_row(name)
    height, scale = shapes.size[row][2], _fitting_scale(shapes.size[row])
    shades = np.concatenate([_DRAWN_SHADES, fixed_colors().max(axis=1)])[shapes.paint[row]]
    parts = (jax.tree.map(operator.itemgetter((row, at)), shapes.parts) for at in range(len(shades)))
    return [
        part._replace(
            half_size=part.half_size * scale,
            center=part.center * scale + (0, 0, height * scale / 2 - 1),
            rounding=part.rounding * scale,
            tint=shade,
        )
        for part, shade in zip(parts, shades, strict=True)
        if part.present
    ]


def _mesh_parts(mesh: Mesh) -> list[Part]:
    """A user's mesh as one part, scaled to fit the unit cylinder. The colour factor multiplies the file's colours."""
    half = mesh.half / max(np.hypot(*mesh.half[:2]), mesh.half[2])
    return [Part(mesh, half, (0, 0, half[2] - 1))]


def unit_shapes(world: World, fitted: Document) -> list[list[Part]]:
    """The parts of each of a world's shapes at size 1. Every shape rests on the plane z = −1.

    `fitted` holds the calibrated dimensions of the compound shapes, by name.
    """
    cube_rounding, rim_rounding = {"clevr": (0.18, 0.05), "clevrtex": (0.13, 0.08)}[world.name]
    simple = {
        "sphere": Part(Kind.ELLIPSOID),
        "cube": Part(Kind.BOX, rounding=cube_rounding),
        "cylinder": Part(Kind.CYLINDER, rounding=rim_rounding),
        "torus": Part(Kind.TORUS, (1.0, 1.0, 0.47), (0, 0, -0.52), ratio=0.35),
        "icosahedron": Part(Kind.ICOSAHEDRON, (0.795,) * 3, (0, 0, -0.195)),
    }
    names = world.space.values("shape")
    compound = {name: fitted_parts(name, fitted[name]) for name in names if name in _FITTED}
    compound |= {
        name: _mesh_parts(pinned_mesh(world.asset(name), world.asset_folder).mesh)
        for name in filter(is_mesh_file, names)
    }
    return [[simple[name]] if name in simple else compound.get(name) or _catalogue_parts(name) for name in names]
