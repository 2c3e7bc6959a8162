"""Mesh and image files as people have them. Nothing is rendered."""

import hashlib
import json
import socket

import numpy as np
import pytest
import trimesh
from PIL import Image
from renderers.meshes import refusal, triangles

import svibjax
from renderers import meshes
from svibjax import renderers as r
from svibjax.objects.sources import Source
from svibjax.renderers.meshes import mesh
from svibjax.renderers.meshes.formats import reading
from svibjax.renderers.meshes.triangles import area_vectors
from svibjax.renderers.shading import images

OBJ = "mtllib my model.mtl\nusemtl a\nv 0 0 0\nv 4 0 0\nv 4 2 0\nv 0 2 1\n"
OBJ += "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"


def write_obj(folder, named="skin.png", stored="skin.png", text=OBJ):
    (folder / "model.obj").write_bytes(text.encode() if isinstance(text, str) else text)
    (folder / "my model.mtl").write_text(f"newmtl a\nKd 0 0 0\nmap_Kd {named}\n")
    (folder / stored).parent.mkdir(exist_ok=True)
    Image.new("RGB", (6, 3), "red").save(folder / stored, "PNG")
    return folder / "model.obj"


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "glb", "gltf", "STL"])
@pytest.mark.parametrize("unit", [1e-4, 2500.0])
def test_every_format_and_unit_gives_the_same_box(tmp_path, suffix, unit):
    box, path = meshes.boxes(np.array([[10, 20, 30], [14, 22, 31]]) * unit), tmp_path / f"é box.{suffix}"
    box.export(path, suffix.lower())
    item = r.load_mesh(path, size=2.0, up="z")
    np.testing.assert_allclose(item.parts[0].half_size, [1, 0.5, 0.25], rtol=1e-3)
    assert item.position == pytest.approx((0, 0, 0.25), rel=1e-3)
    assert item.material.color == r.Material().color
    np.testing.assert_allclose(r.load_mesh(path, size=None, up="z").parts[0].half_size[0], 2 * unit, rtol=1e-3)


@pytest.mark.parametrize(
    ("suffix", "axes", "tip"),
    [("stl", {}, (1, 2, 3)), ("glb", {}, (3, 1, 2)), ("obj", {"up": "Z", "front": "-y"}, (-2, 1, 3))],
)
def test_up_and_front_turn_it_and_never_mirror_it(tmp_path, suffix, axes, tip):
    corners = [[-3, -3, -3], [3, -3, -3], [3, 3, 3], [1, 2, 3]]
    trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]]).export(path := tmp_path / f"a.{suffix}")
    assert np.abs(triangles(path, **axes).corners * 3 - tip).sum(axis=2).min() < 1e-5


def test_nodes_keep_their_transforms_and_colours(tmp_path):
    scene = trimesh.Scene()
    for name, color, x in (("a", (255, 0, 0, 255), 0), ("b", (0, 0, 255, 255), 9)):
        cube = trimesh.creation.box()
        cube.visual = trimesh.visual.TextureVisuals(material=trimesh.visual.material.PBRMaterial(baseColorFactor=color))
        moved = trimesh.transformations.translation_matrix((x, 0, 0)) @ np.diag([-1 if x else 1, 1, 1, 1])
        scene.add_geometry(cube, name, parent_node_name="a" if x else None, transform=moved)
    scene.export(path := tmp_path / "two.glb")
    found = triangles(path, up="z")
    is_far = found.corners[:, 0, 0] > 0
    np.testing.assert_allclose(np.unique(found.corners[..., 0].round(4)), [-1, -0.8, 0.8, 1])
    assert (found.colors[is_far] == (0, 0, 1)).all()
    assert (found.colors[~is_far] == (1, 0, 0)).all()
    middles = np.where(is_far[:, None], (0.9, 0, 0), (-0.9, 0, 0))
    assert (((found.corners[:, 0] - middles) * area_vectors(found.corners)).sum(axis=1) > 0).all()


def test_mixed_winding_is_mended_and_a_hole_opens_the_surface(tmp_path):
    ball = meshes.with_mixed_winding(trimesh.creation.icosphere(2))
    ball.export(path := tmp_path / "ball.stl")
    found = triangles(path)
    assert found.is_closed.all()
    np.testing.assert_allclose(found.normals, found.corners, atol=0.03)
    trimesh.Trimesh(ball.vertices, ball.faces[5:]).export(path)
    assert not triangles(path).is_closed.any()
    trimesh.creation.box().export(path)
    assert np.abs(triangles(path).normals).max(axis=2).min() > 0.999  # its edges stay sharp


@pytest.mark.parametrize(
    ("named", "stored"),
    [
        ("skin.png", "skin.png"),
        ("maps\\skin.png", "maps/skin.png"),
        ("C:\\Users\\someone\\Skin.PNG", "skin.png"),
        ("/home/someone/my skin.png", "textures/my skin.png"),
        ("my%20skin.png", "my skin.png"),
    ],
)
@pytest.mark.parametrize("text", [OBJ, "\ufeff" + OBJ.replace("\n", "\r\n"), b"# caf\xe9 au lait\n" + OBJ.encode()])
def test_a_texture_is_found_as_other_machines_name_it(tmp_path, named, stored, text):
    found = r.load_mesh(write_obj(tmp_path, named, stored, text)).parts[0].kind
    assert found.images == (r.load_texture(tmp_path / stored),)
    assert len(found.triangles.corners) == 2
    assert (found.triangles.colors == 1).all()


def test_a_missing_or_damaged_companion_is_named(tmp_path):
    path = write_obj(tmp_path)
    (tmp_path / "skin.png").write_text("<html>")
    assert "'skin.png', and it is no image" in refusal(path)
    (tmp_path / "skin.png").unlink()
    assert "'skin.png', and there is no such file" in refusal(path)
    (tmp_path / "my model.mtl").unlink()
    with pytest.warns(svibjax.SvibjaxWarning, match="without colours, as 'my model.mtl' is missing"):
        assert r.load_mesh(path).material.color == r.Material().color
    assert r.load_mesh(path, textures=False).material.color == r.Material().color


def test_a_stored_hash_is_accepted_with_or_without_the_later_libraries(tmp_path):
    def digest(*names):
        own, *others = (hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in names)
        return hashlib.sha256("".join([own, *sorted(others)]).encode()).hexdigest()

    write_obj(tmp_path, text=OBJ + "mtllib more.mtl\n")
    (tmp_path / "more.mtl").write_text("newmtl b\nKd 1 0 0\n")
    primary = "model.obj", "my model.mtl", "skin.png"
    stored = [Source("model.obj", digest(*names)) for names in (primary, (*primary, "more.mtl"))]
    assert [source.read_mesh(str(tmp_path)).sha256 for source in stored] == [stored[1].sha256] * 2
    Image.new("RGB", (6, 3), "blue").save(tmp_path / "skin.png")
    for source in stored:
        with pytest.raises(svibjax.SvibjaxError, match="has changed"):
            source.read_mesh(str(tmp_path))


def test_a_world_or_a_catalogue_draws_glass_solid_and_says_so(tmp_path):
    write_obj(tmp_path, "skin.png\nd 0.4")
    with pytest.warns(svibjax.SvibjaxWarning, match="without `d` under 1"):
        assert len(Source("model.obj").read_mesh(str(tmp_path)).mesh.triangles.corners) == 2


def test_no_url_is_followed(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/skin.png"
        assert "it is a URL" in refusal(write_obj(tmp_path, url))
        trimesh.creation.box().export(path := tmp_path / "box.gltf")
        document = json.loads(path.read_text())
        document["buffers"][0]["uri"] = url
        path.write_text(json.dumps(document))
        assert "it is a URL" in refusal(path)
        assert "local file" in refusal(url.replace("png", "obj"))
        with pytest.raises(svibjax.SvibjaxError, match="on this machine"):
            r.load_texture(url)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.obj", "", "no triangles"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\n", "no triangles"),
        ("a.obj", "v 1 1 1\nv 1 1 1\nv 1 1 1\nf 1 2 3\n", "none with any size"),
        ("a.obj", "v 0 0 0\nv nan 0 0\nv 0 1 0\nf 1 2 3\n", "not finite"),
        ("a.obj", "v 0 0 0\nv inf 0 0\nv 0 1 0\nf 1 2 3\n", "not finite"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nf 1 2 3\n", "Cannot read"),
        ("a.glb", "version https://git-lfs", "Cannot read"),
        ("a.fbx", "", "ends in .obj"),
    ],
)
def test_a_bad_mesh_gets_one_clear_error(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal(tmp_path / name)
    assert name in refusal(tmp_path / name)


@pytest.mark.parametrize("options", [{"size": 0}, {"size": "1"}, {"up": "w"}, {"front": "y"}, {"max_side": 4096}])
def test_bad_arguments_are_named(tmp_path, options):
    assert next(iter(options)) in refusal(write_obj(tmp_path), **options)


def test_past_the_limits_it_is_simplified_and_then_refused(tmp_path, monkeypatch):
    meshes.knot(200, 20).export(path := tmp_path / "knot.ply")
    area = np.linalg.norm(area_vectors(triangles(path).corners), axis=1).sum()
    monkeypatch.setattr(mesh, "MAX_TRIANGLES", 5000)
    assert 2000 < len(triangles(path).corners) <= 5000
    assert np.linalg.norm(area_vectors(triangles(path).corners), axis=1).sum() == pytest.approx(area, rel=0.1)
    monkeypatch.setattr(reading, "MAX_FILE_TRIANGLES", 7999)
    assert "8,000 triangles" in refusal(path)
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 1000)
    assert "has over" in refusal(path)
    monkeypatch.setattr(images, "MAX_FILE_PIXELS", 17)
    assert "6 × 3 pixels" in refusal(write_obj(tmp_path))


def test_a_coarse_level_keeps_the_texture_in_place(tmp_path):
    fine = meshes.sheet(np.stack([*np.meshgrid(*[np.linspace(-1, 1, 80)] * 2), np.zeros((80, 80))], axis=-1))
    fine.visual = trimesh.visual.TextureVisuals(fine.vertices[:, :2] / 2 + 0.5, image=Image.new("RGB", (4, 4), "red"))
    fine.export(path := tmp_path / "fine.glb")
    coarse = r.load_mesh(path, up="z").parts[0].kind.levels[-1]
    drawn = coarse.select(area_vectors(coarse.corners).any(axis=1))
    assert len(drawn.corners) < len(fine.faces) / 10
    np.testing.assert_allclose(drawn.uv, drawn.corners[..., :2] * (0.5, -0.5) + 0.5, atol=1e-4)


def test_a_two_sided_surface_keeps_its_sides_and_is_smooth(tmp_path):
    ball = trimesh.creation.icosphere(2)
    lined = trimesh.Trimesh(ball.vertices, np.r_[ball.faces, ball.faces[:, ::-1]], process=False)
    lined.export(path := tmp_path / "lined.stl")
    found, sides = triangles(path), np.repeat([1, -1], len(ball.faces))
    np.testing.assert_allclose(found.normals, found.corners * sides[:, None, None], atol=0.03)
    assert found.is_closed.all()


@pytest.mark.parametrize("mode", ["RGBA", "P", "L", "I;16", "CMYK"])
def test_an_image_reads_alike_in_any_mode(tmp_path, mode):
    levels = np.array([[0, 102], [204, 255]], np.uint8)
    picture = Image.fromarray(levels * np.uint16(257)) if mode == "I;16" else Image.fromarray(levels).convert(mode)
    picture.save(path := tmp_path / "a.tiff")
    assert r.load_texture(path) == r.load_texture(np.dstack([levels] * 3))


def test_a_large_image_is_shrunk_and_a_bad_one_refused(tmp_path):
    texture = r.load_texture(Image.new("RGB", (3000, 1000)), max_side=300)
    assert (texture.side, texture.aspect) == (256, 3)
    (tmp_path / "a.png").write_text("no")
    for source in (tmp_path / "a.png", tmp_path / "b.png", np.zeros((4, 4, 3)), Image.new("F", (4, 4))):
        with pytest.raises(svibjax.SvibjaxError, match="texture"):
            r.load_texture(source)
    ball = r.Object([r.Part(r.Kind.ELLIPSOID)], material=r.Material(texture="a.png"))
    with pytest.raises(svibjax.SvibjaxError, match="load_texture"):
        r.make_scene([ball], r.Camera((1, 1, 1)), [r.sun((0, 0, 1), 1.0)])
