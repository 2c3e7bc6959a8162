"""Convert a catalogue's variants into the parts, colours, finishes and assets that the renderer draws."""

import functools
from typing import NamedTuple

import numpy as np

from svibjax.objects import natural
from svibjax.objects.catalogue import FURNITURE, NATURAL, Catalogue, drawn_parts, padded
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
        sizes: [V, 3], the sides of each variant's box.
        parts: [V, P], without their tints.
        paint: [V, P], each part's colour, as an index into an object's random `DRAWN` colours followed by `colors`.
        colors: [C, 3], the fixed colours, in linear RGB.
        finishes: [V, P], each part's images and gloss in the natural look, and None in the flat look. Their `blend` is
            a share of the object's length.
        assets: The user's meshes, and the natural look's images.
        furniture: For each variant of `FURNITURE`, its row in these arrays. It is empty unless furniture was asked for.
    """

    sizes: np.ndarray
    parts: Part
    paint: np.ndarray
    colors: np.ndarray
    finishes: Finish | None
    assets: Assets
    furniture: np.ndarray


def _mesh_piece(catalogue: Catalogue, variant: dict, size: np.ndarray, meshes: dict[Mesh, int]) -> Piece:
    """A user's mesh as a single part, whose box has the sides `size` in metres.

    `meshes` numbers the meshes that have been seen so far, and a new one is added to it.
    """
    read = pinned_mesh(Source(**variant["mesh"]), catalogue.own_folder)
    box, paint = Box(np.zeros(3), size / 2, np.eye(3)), "#ffffff" if read.is_colored else "main"
    return Piece(numbered(read.mesh, meshes), box, 0.0, 1.0, paint, {"finish": "plastic", "picture": "plain"})


@functools.lru_cache(maxsize=8)
def drawing_of(catalogue: Catalogue, *, is_furnished: bool = False) -> Drawing:
    """Build the drawing of all of a catalogue's variants, in the catalogue's look.

    With `is_furnished`, the variants of `FURNITURE` that the catalogue lacks follow its own.
    """
    is_natural, meshes = catalogue.look == NATURAL, dict[Mesh, int]()
    rows: list[list[Piece]] = []
    sizes: list[np.ndarray] = []
    finishes: list[list[Finish]] = []
    built_in: dict[str, int] = {}  # the row of each built-in variant, by its name
    for source in (catalogue, FURNITURE)[: 1 + is_furnished]:
        for (name, (_, variant)), model in zip(source.entries.items(), source.models, strict=True):
            if "mesh" in variant:
                rows.append([_mesh_piece(source, variant, model.size, meshes)])
            elif built_in.setdefault(name, len(rows)) == len(rows):
                rows.append(natural.natural_pieces(source, name, model.middle) if is_natural else model.pieces)
            else:
                continue
            sizes.append(model.size)
            if is_natural:
                finishes.append([natural.finish_of(source, name, piece, model.size.max()) for piece in rows[-1]])
    paints = [*dict.fromkeys([*PAINTS, *(piece.paint for row in rows for piece in row)])]
    colors = np.array([*fixed_colors(), *map(linear, paints[len(PAINTS) :])])
    paint = padded([[paints.index(piece.paint) for piece in row] for row in rows], 0, np.int32)
    furniture = np.array([built_in[name] for name in FURNITURE.variant_names] if is_furnished else [], np.int32)
    drawing = Drawing(
        np.array(sizes, np.float32), drawn_parts(rows), paint, colors, None, Assets(tuple(meshes)), furniture
    )
    if not is_natural:
        return drawing
    columns = [
        padded([[finish[field] for finish in row] for row in finishes], filler, np.int32 if field < 4 else np.float32)
        for field, filler in enumerate(finishes[0][0])
    ]
    return drawing._replace(finishes=Finish(*columns), assets=Assets(tuple(meshes), natural.images()))
