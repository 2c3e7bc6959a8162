"""Meshes that the tests make."""

import numpy as np
import trimesh
from PIL import Image


def sheet(points):
    """The triangles of a grid of points [rows, columns, 3]."""
    numbers = np.arange(points[..., 0].size).reshape(points.shape[:2])
    a, b, c, d = (
        numbers[y:, x:][: len(points) - 1, : points.shape[1] - 1] for y, x in ((0, 0), (0, 1), (1, 1), (1, 0))
    )
    faces = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in ((a, b, c), (a, c, d))])
    return trimesh.Trimesh(points.reshape(-1, 3), faces, process=False)


def torus():
    return trimesh.creation.torus(1.0, 0.25, 48, 16)


def shell():
    """Two thirds of a bowl, with no thickness."""
    around, down = np.meshgrid(np.linspace(0, 4.2, 25), np.linspace(0.3, 1.5, 10))
    return sheet(np.stack([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), -np.cos(down)], axis=-1))


def knot(along=500, around=50):
    """A ribbed trefoil of 2 × `along` × `around` triangles."""
    t, angle = np.meshgrid(np.linspace(0, 2 * np.pi, along + 1), np.linspace(0, 2 * np.pi, around + 1))
    middle = np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], axis=-1)
    ahead = np.stack([np.cos(t) + 4 * np.cos(2 * t), 4 * np.sin(2 * t) - np.sin(t), -3 * np.cos(3 * t)], axis=-1)
    side = np.cross(ahead, (0, 0, 1))
    side, up = (each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (side, np.cross(side, ahead)))
    radius = 0.42 + 0.05 * np.sin(40 * t)
    return sheet(middle + radius[..., None] * (np.cos(angle)[..., None] * side + np.sin(angle)[..., None] * up))


def with_mixed_winding(mesh):
    faces = np.array(mesh.faces)
    turned = np.random.default_rng(0).random(len(faces)) < 0.5
    faces[turned] = faces[turned, ::-1]
    return trimesh.Trimesh(mesh.vertices, faces, process=False)


def boxes(*corners):
    """Each from its least corner to its greatest."""
    return trimesh.util.concatenate([trimesh.creation.box(bounds=bounds) for bounds in corners])


def textured_square(picture):
    """In the plane z = 0, with the picture's top towards y."""
    square = sheet(np.stack([*np.meshgrid([-1.0, 1.0], [-1.0, 1.0]), np.zeros((2, 2))], axis=-1))
    square.visual = trimesh.visual.TextureVisuals(square.vertices[:, :2] / 2 + 0.5, image=picture)
    return square


def write_assets(folder):
    """The files that the manual names, and that the tests' catalogues list. Each has z up, unless its format has y."""
    body, head = trimesh.creation.icosphere(2).apply_scale((1.3, 1, 0.9)), trimesh.creation.icosphere(2, 0.6)
    duck = trimesh.util.concatenate([body, head.apply_translation((0.9, 0, 1))])
    duck.visual.vertex_colors = (250, 200, 20)
    duck.apply_transform(np.eye(4)[[1, 2, 0, 3]]).export(folder / "duck.glb")
    legs = [[[x, y, 0], [x + 1, y + 1, 6]] for x in (0, 11) for y in (0, 7)]
    boxes([[0, 0, 6], [12, 8, 7]], *legs).export(folder / "desk.stl")
    outline = [[0, 0], [5, 0], [6, 4], [5.7, 4], [4.8, 0.3], [0, 0.3]]
    trimesh.creation.revolve(outline, sections=32).export(folder / "tub.ply")
    trimesh.creation.icosphere(1).export(folder / "rock.obj")
    trimesh.creation.cone(1, 3).export(folder / "spire.stl")
    torus().export(folder / "tyre.stl")
    Image.fromarray(np.uint8(np.indices((16, 16, 3)).sum(axis=0) % 8 * 20 + (0, 100, 0))).save(folder / "moss.png")
    return folder
