"""Read STL files, which trimesh parses."""

import io

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.renderers.meshes.formats.reading import Reading, decoded
from svibjax.renderers.meshes.formats.surfaces import Surface, linear_colors

_HEADER, _FACET = 84, 50  # the sizes of a binary file's parts, in bytes
_CUT_SHORT = "is cut short, or is no STL file; copy or export it again."


def _facet_colors(header: bytes, attributes: np.ndarray) -> np.ndarray | None:
    """The colours [T, 1, 3] of a binary file whose header has `COLOR=`, as Materialise Magics and MeshLab write it.

    A facet's attribute has five bits each of red, green and blue. If its top bit is set, the header's colour counts.
    CAD programs give a model without colours one grey all over, and that counts as no colour.
    """
    if len(default := header.partition(b"COLOR=")[2][:3]) < 3:
        return None
    own = (attributes[:, None] >> np.array([0, 5, 10]) & 31) / 31
    levels = np.where(attributes[:, None] >> 15, np.array([*default]) / 255, own)
    return linear_colors(levels)[:, None] if np.ptp(levels) > 0.05 else None


def read_stl(reading: Reading) -> list[Surface]:
    """Read a binary or an ASCII STL file. Its normals only repeat what the facets' corners say, so they are unused."""
    from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

    content = reading.content
    facets = int.from_bytes(content[_HEADER - 4 : _HEADER], "little")
    # In an ASCII file, those four bytes read as a count that is far too large.
    if facets and len(content) >= (size := _HEADER + _FACET * facets):
        reading.count(facets)
        solid = load_stl_binary(io.BytesIO(content[:size]))
        colors = _facet_colors(content[: _HEADER - 4], solid["face_attributes"]["stl"]) if reading.textures else None
        return [Surface(solid["vertices"].reshape(-1, 3, 3).astype(float), colors=colors)]
    if not facets and len(content) in (0, _HEADER):
        return []
    text = decoded(content).lower()
    if text.rfind("endsolid") <= text.rfind("endfacet"):
        raise SvibjaxError(_CUT_SHORT)
    loaded = load_stl_ascii(io.BytesIO(text.encode()))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    surfaces = [Surface(solid["vertices"].reshape(-1, 3, 3)) for solid in solids]
    reading.count(facets := sum(len(surface.corners) for surface in surfaces))
    if facets != text.count("endfacet"):
        raise SvibjaxError("has facets that lack three vertices, or lie outside a `solid`; export it again.")
    return surfaces
