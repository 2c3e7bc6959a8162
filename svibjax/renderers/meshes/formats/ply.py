"""Read PLY files. trimesh parses them, except for binary files with faces of several sizes, which Assimp parses."""

import io
import os
import re
from typing import NamedTuple

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.renderers.meshes.formats.assimp import parse_with_assimp
from svibjax.renderers.meshes.formats.polygons import triangulate
from svibjax.renderers.meshes.formats.reading import LINES, Reading
from svibjax.renderers.meshes.formats.surfaces import Surface, TextureMap, from_top_left, linear_colors

_COLORS = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
_UV = ("texture_u texture_v", "u v", "s t", "texture_s texture_t")
_CUT_SHORT = "is cut short, or holds other data than its header declares; copy or export it again."
_KEYWORDS = ("ply", "PLY", "format", "element", "property", "end_header")  # any other line of a header is a comment
_HEADER_LINE = re.compile(
    r"(?i:ply)|format (ascii|binary_\w+) \S+|element \S+ \d+|property (list \w+ )?\w+ \S+|end_header", re.ASCII
)
_Element = dict[str, np.ndarray]  # the values of each property; those of a list property are rows


class _Faces(NamedTuple):
    """T triangles, with the attributes of their corners."""

    surface: Surface
    uv: np.ndarray | None  # [T, 3, 2], from the picture's bottom left
    texture: np.ndarray | None = None  # [T], which of the header's textures each triangle has


def _columns(element: _Element, *spellings: str) -> np.ndarray | None:
    """Stack the properties of the first of `spellings` that the element has. Each is a row of names."""
    names = next((names for names in map(str.split, spellings) if element.keys() >= set(names)), None)
    return None if names is None else np.column_stack([element[name] for name in names])


def _joined(rows: np.ndarray) -> np.ndarray:
    """The values of a list property, row after row."""
    return np.concatenate(rows) if rows.dtype == object else rows.ravel()


def _elements(content: bytes) -> dict[str, _Element] | None:
    """Parse a file with trimesh. Returns None if it is binary and the lists of a property differ in length."""
    from trimesh.exchange.ply import load_ply

    try:
        parsed = load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)["metadata"]["_ply_raw"]
    except ValueError as error:
        if "unexpected length" in str(error):
            return None
        raise
    elements: dict[str, _Element] = {}
    for title, element in parsed.items():
        data = element.get("data", {})
        elements[title] = {name: data[name] for name in element["properties"]} if element["length"] else {}
        for name, values in elements[title].items():
            if values.dtype.names:  # a binary list, as its length and its values
                if np.ptp(values["f0"]):
                    return None
                elements[title][name] = values["f1"]
    return elements


def _faces_of(reading: Reading, vertex: _Element, face: _Element) -> _Faces:
    """Triangulate the faces that trimesh has parsed. Colours of vertices come before those of faces, if they vary."""
    points, rows = np.column_stack([vertex[axis] for axis in "xyz"]).astype(float), face["vertex_indices"]
    if rows.dtype != object:
        rows = rows.reshape(-1, rows.shape[-1])
    sizes = np.array([len(row) for row in rows]) if rows.dtype == object else np.full(len(rows), rows.shape[1])
    reading.count(int((sizes - 2).clip(0).sum()))
    if not 0 <= (indices := _joined(rows).astype(int)).min() <= indices.max() < len(points):
        raise SvibjaxError("has faces whose vertices it lacks; export it again.")
    corners, polygons = triangulate(points[indices], sizes)
    triangles = indices[corners]
    normals, uv = (
        None if each is None else each[triangles] for each in (_columns(vertex, "nx ny nz"), _columns(vertex, *_UV))
    )
    if "texcoord" in face:
        uv = _joined(face["texcoord"]).reshape(-1, 2)[corners]
    by_vertex, by_face, colors = _columns(vertex, *_COLORS), _columns(face, *_COLORS), None
    if by_vertex is not None and (by_face is None or (by_vertex != by_vertex[0]).any()):
        colors = linear_colors(by_vertex)[triangles]
    elif by_face is not None:
        colors = linear_colors(by_face)[polygons, None]
    texture = face["texnumber"].ravel()[polygons] if "texnumber" in face else None
    return _Faces(Surface(points[triangles], normals, colors), uv, texture)


def _faces_of_mixed_sizes(reading: Reading, header: str, body: bytes) -> _Faces:
    """Parse a binary file with Assimp, which reads the attributes of vertices, but not those of faces."""
    try:
        found = parse_with_assimp(header.encode() + body, ".ply")
    except ValueError:
        raise SvibjaxError(_CUT_SHORT) from None
    if re.search(r"element face .*\n(?:property .*\n)*property .* (?:red|diffuse_red|texcoord)\n", header):
        raise SvibjaxError(
            "has binary faces of several sizes with colours or texture coordinates of their own, which cannot be read; "
            "export it as triangles, or as ASCII."
        )
    reading.count(len(found.triangles))
    points, normals, colors, uv = (None if each is None else each[found.triangles] for each in found[:4])
    assert points is not None
    return _Faces(Surface(points, normals, None if colors is None else linear_colors(colors)), uv)


def _checked_lines(body: bytes, counts: dict[str, int], header: str) -> bytes:
    """The body of an ASCII file without its blank lines, if it is whole."""
    lines = [line for line in body.splitlines() if line.strip()]
    if len(lines) != sum(counts.values()):
        raise SvibjaxError(_CUT_SHORT)
    ends_with_faces = re.search(r"element face .*\nproperty list .*\n(?:property .*\n)*end_header", header)
    if ends_with_faces and int(lines[-1].split()[0]) >= len(lines[-1].split()):
        raise SvibjaxError(_CUT_SHORT)
    if b"," in body:
        raise SvibjaxError("has numbers with commas; write decimals with a point, and put spaces between numbers.")
    return b"\n".join(lines)


def _textured(reading: Reading, faces: _Faces, names: list[str]) -> list[Surface]:
    """One surface for each of the textures that the header names. A texture takes the place of other colours."""
    if not names or not reading.textures:
        return [faces.surface]
    reading.include(names[-1])
    if faces.uv is None:
        reading.omitted.add("its `TextureFile`, as its faces lack texture coordinates")
        return [faces.surface]
    numbers = np.zeros(len(faces.uv), int) if faces.texture is None else faces.texture
    corners, normals, surfaces = faces.surface.corners, faces.surface.normals, []
    for number in np.unique(numbers):
        own = numbers == number
        color_map = TextureMap(reading.picture(names[number]), from_top_left(faces.uv[own])) if number >= 0 else None
        surfaces.append(Surface(corners[own], None if normals is None else normals[own], color_map=color_map))
    return surfaces


def read_ply(reading: Reading) -> list[Surface]:
    """Read a binary or an ASCII PLY file."""
    if not (end := re.search(rb"[\r\n]\s*end_header[ \t]*(?:\r?\n|\r|\Z)", reading.content)):
        raise SvibjaxError("has no `end_header` line, so it is cut short or is no PLY file; export it again.")
    written = os.fsdecode(reading.content[: end.end()]).removeprefix("\ufeff")
    lines = [words for words in map(str.split, written.splitlines()) if words]
    header = "".join(" ".join(words) + "\n" for words in lines if words[0] in _KEYWORDS)
    header = header.replace(" vertex_index\n", " vertex_indices\n")
    if wrong := [line for line in header.splitlines() if not _HEADER_LINE.fullmatch(line)]:
        raise SvibjaxError(f"has the line {wrong[0][:80]!r} in its header, which PLY does not allow; export it again.")
    counts, body = {words[1]: int(words[2]) for words in lines if words[0] == "element"}, reading.content[end.end() :]
    if counts.get("tristrips"):
        raise SvibjaxError("has triangle strips (`tristrips`), which cannot be read; export it with plain faces.")
    if counts.get("edge") or not counts.get("face"):
        reading.omitted.add(LINES)
    if counts.get("material") and reading.textures:
        reading.omitted.add("its `material` elements")
    if not counts.get("face"):
        return []
    if lacking := [word for word in ("format", "vertex", *"xyz", "vertex_indices") if word not in header.split()]:
        raise SvibjaxError(f"lacks `{lacking[0]}` in its header; export it again.")
    if "format ascii" in header:
        body = _checked_lines(body, counts, header)
    elif len(body) < sum(counts.values()):
        raise SvibjaxError(_CUT_SHORT)
    if (elements := _elements(header.encode() + body)) is None:
        faces = _faces_of_mixed_sizes(reading, header, body)
    elif "face" not in elements:
        raise SvibjaxError(_CUT_SHORT)
    else:
        faces = _faces_of(reading, elements["vertex"], elements["face"])
    return _textured(reading, faces, re.findall(r"(?i)comment[ \t]+TextureFile[ \t]+([^\r\n]+)", written))
