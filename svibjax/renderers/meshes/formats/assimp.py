"""Parse a file's bytes with Assimp."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Vertices(NamedTuple):
    """V vertices, and T triangles between them. An attribute is None if the file lacks it."""

    points: np.ndarray  # [V, 3]
    normals: np.ndarray | None  # [V, 3]
    colors: np.ndarray | None  # [V, 3]
    uv: np.ndarray | None  # [V, 2]
    triangles: np.ndarray  # [T, 3]


def parse_with_assimp(content: bytes, suffix: str) -> Vertices:
    """Parse a file that holds one mesh. Assimp gets a copy in an empty folder, so it finds no other file to read."""
    import assimp_py

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"mesh{suffix}")).write_bytes(content)
        try:
            scene = assimp_py.import_file(
                str(path), assimp_py.Process_ValidateDataStructure | assimp_py.Process_Triangulate
            )
        except RuntimeError as error:
            raise ValueError(str(error).partition("': ")[2].rstrip(". \n")) from None
    mesh = scene.meshes[0]

    def columns(values: memoryview, count: int) -> np.ndarray:
        return np.array(values, float).reshape(mesh.num_vertices, -1)[:, :count]

    return Vertices(
        columns(mesh.vertices, 3),
        columns(mesh.normals, 3) if mesh.normals else None,
        columns(mesh.colors[0], 3) if mesh.colors else None,
        columns(mesh.texcoords[0], 2) if mesh.texcoords else None,
        np.array(mesh.indices or [], int).reshape(-1, 3),
    )
