"""Meshes that the tests make, and ways to look at what is read of them."""

import base64
import io
import json

import numpy as np
import pytest
import trimesh
from PIL import Image

import svibjax
from svibjax import renderers as r


def triangles(path, **options):
    return r.load_mesh(path, **options).parts[0].kind.triangles


def refusal(path, **options):
    with pytest.raises(svibjax.SvibjaxError) as caught:
        r.load_mesh(path, **options)
    return str(caught.value)


def corners_in_file(path, **options):
    """The corners [T, 3, 3] in the file's axes and units, from the least corner of their box."""
    part = r.load_mesh(path, size=None, up="z", **options).parts[0]
    corners = part.kind.triangles.corners * max(part.half_size)
    return corners - corners.min(axis=(0, 1))


def areas(corners):
    """Each triangle's normal times its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def area(corners):
    return np.linalg.norm(areas(corners), axis=1).sum()


def data_uri(content):
    return "data:application/octet-stream;base64," + base64.b64encode(content).decode()


class Gltf:
    """A glTF file of one primitive, which starts as the unit square in the plane z = 0, with u = x and v = y."""

    SQUARE = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])

    def __init__(self):
        self.node, self.material, self.tree = {"mesh": 0}, {}, {"asset": {"version": "2.0"}}
        self.attributes = {"POSITION": self.accessor(self.SQUARE), "TEXCOORD_0": self.accessor(self.SQUARE[:, :2])}
        indices = self.accessor(np.uint8([0, 1, 2, 0, 2, 3]))
        self.primitive = {"attributes": self.attributes, "indices": indices, "material": 0}
        self.mesh = {"primitives": [self.primitive]}
        self.tree |= {"scenes": [{"nodes": [0]}], "nodes": [self.node], "meshes": [self.mesh]}
        self.tree["materials"] = [self.material]

    def add(self, kind, item):
        self.tree.setdefault(kind, []).append(item)
        return len(self.tree[kind]) - 1

    def view(self, values, **more):
        buffer = self.add("buffers", {"uri": data_uri(values.tobytes()), "byteLength": values.nbytes})
        return self.add("bufferViews", {"buffer": buffer, "byteLength": values.nbytes, **more})

    def accessor(self, values, **more):
        component = 5120 + ["int8", "uint8", "int16", "uint16", "", "uint32", "float32"].index(values.dtype.name)
        kind = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}[values[0].size]
        entry = {"bufferView": self.view(values), "componentType": component, "count": len(values), "type": kind}
        return self.add("accessors", entry | more)

    def texture(self, pixels, sampler=None, **info):
        Image.fromarray(np.uint8(pixels)).save(file := io.BytesIO(), "PNG")
        source = self.add("images", {"uri": data_uri(file.getvalue())})
        index = self.add("textures", {"source": source, "sampler": self.add("samplers", sampler or {})})
        self.material["pbrMetallicRoughness"] = {"baseColorTexture": {"index": index, **info}}
        return self

    def save(self, folder):
        (path := folder / "model.gltf").write_text(json.dumps(self.tree))
        return path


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
