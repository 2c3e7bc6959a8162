"""Convert a catalogue's variants into the parts, colours, finishes and assets that the renderer draws."""

import functools
from typing import NamedTuple

import numpy as np

from svibjax.objects import natural
from svibjax.objects.catalogue import NATURAL, Catalogue, drawn_parts, padded
from svibjax.objects.modelling import Box, Piece
from svibjax.objects.paints import PAINTS, fixed_colors, linear
from svibjax.objects.sources import Source, pinned_mesh
from svibjax.renderers.assets import Assets
from svibjax.renderers.building import numbered
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.scene import Finish, Part


class Drawing(NamedTuple):
    """What the renderer needs to draw V variants (the 3D models of the categories) of up to P parts each.

    Attributes:
        parts: [V, P], without their tints.
        paint: [V, P], each part's colour, as an index into an object's random `DRAWN` colours followed by `colors`.
        colors: [C, 3], the fixed colours, in linear RGB.
        finishes: [V, P], each part's images and gloss in the natural look, and None in the flat look. Their `blend` is
            a share of the object's length.
        assets: The user's meshes, and the natural look's images.
    """

    parts: Part
    paint: np.ndarray
    colors: np.ndarray
    finishes: Finish | None
    assets: Assets


def _mesh_piece(catalogue: Catalogue, variant: dict, size: np.ndarray, meshes: dict[Mesh, int]) -> Piece:
    """A user's mesh as a single part, whose box has the sides `size` in metres.

    `meshes` numbers the meshes that have been seen so far, and a new one is added to it.
    """
    read = pinned_mesh(Source(**variant["mesh"]), catalogue.own_folder)
    box, paint = Box(np.zeros(3), size / 2, np.eye(3)), "#ffffff" if read.is_colored else "main"
    return Piece(numbered(read.mesh, meshes), box, 0.0, 1.0, paint, {"finish": "plastic", "picture": "plain"})


@functools.lru_cache(maxsize=8)
def drawing_of(catalogue: Catalogue) -> Drawing:
    """Build the drawing of all of a catalogue's variants, in the catalogue's look."""
    is_natural, meshes, rows = catalogue.look == NATURAL, dict[Mesh, int](), {}
    for (name, (_, variant)), model in zip(catalogue.entries.items(), catalogue.models, strict=True):
        if "mesh" in variant:
            rows[name] = [_mesh_piece(catalogue, variant, model.size, meshes)]
        else:
            rows[name] = natural.natural_pieces(catalogue, name, model.middle) if is_natural else model.pieces
    paints = [*dict.fromkeys([*PAINTS, *(piece.paint for row in rows.values() for piece in row)])]
    colors = np.array([*fixed_colors(), *map(linear, paints[len(PAINTS) :])])
    paint = padded([[paints.index(piece.paint) for piece in row] for row in rows.values()], 0, np.int32)
    drawing = Drawing(drawn_parts([*rows.values()]), paint, colors, None, Assets(tuple(meshes)))
    if not is_natural:
        return drawing
    finishes = [
        [natural.finish_of(catalogue, name, piece, model.size.max()) for piece in row]
        for (name, row), model in zip(rows.items(), catalogue.models, strict=True)
    ]
    columns = [
        padded([[finish[field] for finish in row] for row in finishes], filler, np.int32 if field < 4 else np.float32)
        for field, filler in enumerate(finishes[0][0])
    ]
    return drawing._replace(finishes=Finish(*columns), assets=Assets(tuple(meshes), natural.images()))
