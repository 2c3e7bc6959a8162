"""Read Wavefront OBJ files.

Assimp parses the vertices and faces. It silently skips a line that is indented or has a number such as `.5`, which
shifts all later indices, so it is given only those lines, each in its plainest form.
"""

import re

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.renderers.meshes.formats.assimp import Vertices, parse_with_assimp
from svibjax.renderers.meshes.formats.mtl import painted, read_materials
from svibjax.renderers.meshes.formats.polygons import triangulate
from svibjax.renderers.meshes.formats.reading import LINES, Reading, decoded
from svibjax.renderers.meshes.formats.surfaces import Surface, linear_colors
from svibjax.renderers.meshes.triangles import area_vectors, unit

# Each pattern for a line starts with the line feed before it, which is much faster to search for than `^`.
_NUMBER = r" ++-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?"
_INDEX = r"-?[1-9]\d{0,8}+"
_PLAIN = (
    rf"f(?: ++{_INDEX}(?:/{_INDEX}(?:/{_INDEX})?|//{_INDEX})?){{3,}}",
    rf"v(?:{_NUMBER * 3}){{1,2}}",
    rf"vn{_NUMBER * 3}",
    rf"vt{_NUMBER * 2}",
    r"usemtl .*",
)
_OTHER_LINE = re.compile(rf"\n(?!(?:{'|'.join(_PLAIN)}) *+\n)(.*)", re.ASCII)
_REFUSED = {"surf": "free-form surfaces (`surf`)", "call": "other files' geometry (`call`)"}
_FARTHEST = 100  # in its own lengths; a mesh that lies farther from the origin loses detail in Assimp's float32


def _plain_line(line: str, reading: Reading, libraries: list[str]) -> str:
    """Rewrite a line in its plainest form, with a line feed before it, or as nothing if it holds no geometry.

    What follows `mtllib` is added to `libraries`.
    """
    keyword, rest = [*line.split(maxsplit=1), "", ""][:2]
    words = rest.partition("#")[0].split()
    if keyword in _REFUSED:
        raise SvibjaxError(f"has {_REFUSED[keyword]}, which cannot be drawn; export it as polygons, in one file.")
    if keyword == "mtllib":
        libraries.append(rest.strip())
    elif keyword == "usemtl":
        return f"\nusemtl {rest}"
    elif keyword == "s":
        return f"\ns {int(words[:1] not in (['off'], ['0']))}"
    elif keyword in ("l", "p", "curv") or (keyword in ("f", "fo") and len(words) < 3):
        reading.omitted.add(LINES)
    elif keyword in ("f", "fo"):  # some exporters write 0 for an index that a corner lacks
        corners = [[int(index or 0) for index in word.split("/")[:3]] for word in words]
        if not all(corner[0] and max(map(abs, corner)) < 1e9 for corner in corners):
            raise ValueError
        return "\nf " + " ".join("/".join(str(index or "") for index in corner).rstrip("/") for corner in corners)
    elif keyword == "v":  # a fourth number is a weight for curves, and a seventh is an alpha
        x, y, z, *more = map(float, words)
        return "\nv " + " ".join(map(str, [x, y, z, *(more[:3] if len(more) >= 3 else [])]))
    elif keyword == "vt":
        u, v, *_ = *map(float, words), 0.0
        return f"\nvt {u} {v}"
    elif keyword == "vn":
        try:
            x, y, z = map(float, words)
        except ValueError:  # such as `-nan(ind)`; the normal is then computed from the faces
            x = y = z = 0.0
        return f"\nvn {x} {y} {z}"
    return ""


def _plain_text(reading: Reading) -> tuple[str, list[str]]:
    """The file's lines `v`, `vt`, `vn`, `f`, `s` and `usemtl` in their plainest form, and what `mtllib` names."""
    libraries: list[str] = []

    def rewritten(line: re.Match) -> str:
        try:
            return _plain_line(line[1], reading, libraries)
        except ValueError as error:
            if isinstance(error, SvibjaxError):
                raise
            raise SvibjaxError(
                f"has the line {line[1].strip()[:80]!r}, whose numbers are missing or wrong; "
                "write decimals with a point, and count vertices from 1."
            ) from None

    # A backslash continues a statement, but at the end of a comment it belongs to a Windows path.
    text = re.sub(r"\n#.*", "", "\n" + decoded(reading.content)).replace("\\\n", " ").replace("\t", " ")
    return _OTHER_LINE.sub(rewritten, text) + "\n", libraries


def _corners(text: str) -> Vertices:
    """Parse plain text into one vertex for each corner of each face, in order. A missing colour is −1."""
    # Assimp misreads a face that has indices of texture coordinates, if the file has none of those.
    text = ("" if "\nvt " in text else "vt 0 0") + re.sub(r"\n(?:usemtl|s) .*", "", text)
    if re.search(r"\nv(?: ++\S++){6}", text):
        text = re.sub(r"\nv(?: ++\S++){3}(?= *\n)", r"\g<0> -1 -1 -1", text)
    found = parse_with_assimp(text.encode(), ".obj")
    origin = found.points[0].tolist()
    if np.isfinite(found.points).all() and np.abs(origin).max() > _FARTHEST * np.abs(found.points - origin).max():

        def moved(line: re.Match) -> str:
            return "\nv " + " ".join(str(float(word) - at) for word, at in zip(line.groups(), origin, strict=True))

        return parse_with_assimp(re.sub(r"\nv +(\S+) +(\S+) +(\S+)", moved, text).encode(), ".obj")
    return found


def _normals(text: str, corners: Vertices, triangles: np.ndarray, polygons: np.ndarray) -> np.ndarray | None:
    """[T, 3, 3]: the file's normals, or the face's own where it has none and follows `s off`. Any other is zero."""
    given, blocks = None if corners.normals is None else corners.normals[triangles], re.split(r"\ns ([01])", text)
    if "0" not in blocks[1::2]:
        return given
    is_flat = np.repeat(np.array(["1", *blocks[1::2]]) == "0", [block.count("\nf ") for block in blocks[::2]])
    own = (unit(area_vectors(corners.points[triangles])) * is_flat[polygons, None])[:, None].repeat(3, axis=1)
    return own if given is None else np.where(given.any(axis=2, keepdims=True), given, own)


def read_obj(reading: Reading) -> list[Surface]:
    """Read an OBJ file as one surface for each of its materials."""
    text, libraries = _plain_text(reading)
    blocks = re.split(r"\nusemtl (.*)", text)
    names, counts = ["", *map(str.strip, blocks[1::2])], [block.count("\nf ") for block in blocks[::2]]
    if not (faces := sum(counts)):
        return []
    if "\nv " not in text:
        raise SvibjaxError("has faces whose vertices it lacks; export it again.")
    reading.count(faces)
    corners = _corners(text)
    if len(corners.points) == 3 * faces:
        sizes = np.full(faces, 3)
    else:
        sizes = np.array([len(face.split()) for face in re.findall(r"\nf (.*)", text)])
        reading.count(int(sizes.sum()) - 3 * faces)
    triangles, polygons = triangulate(corners.points, sizes)
    colors = None if corners.colors is None else np.where(corners.colors < 0, 1.0, linear_colors(corners.colors))
    normals = _normals(text, corners, triangles, polygons)
    materials = read_materials(reading, libraries) if reading.textures else None
    numbers = {name: number for number, name in enumerate(sorted({*names}))}
    distinct, owners, surfaces = [*numbers], np.repeat([numbers[name] for name in names], counts)[polygons], []
    for number in np.unique(owners):
        own = triangles[is_own := owners == number]
        color, uv = (None if each is None else each[own] for each in (colors, corners.uv))
        surface = Surface(corners.points[own], None if normals is None else normals[is_own], color)
        uv = uv if np.any(uv) else None
        surfaces.append(surface if materials is None else painted(reading, surface, uv, materials, distinct[number]))
    return surfaces
