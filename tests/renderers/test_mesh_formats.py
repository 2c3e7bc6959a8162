"""The features of OBJ, MTL, PLY and STL files, against closed forms. Nothing is rendered."""

import struct
import warnings

import numpy as np
import pytest
import trimesh
from helpers import ROOT
from PIL import Image
from renderers.meshes import area, areas, corners_in_file, refusal, triangles

import svibjax
from svibjax import renderers as r

pytestmark = pytest.mark.filterwarnings("error::svibjax.SvibjaxWarning")

POINTS = "v 0 0 0\nv 0.5 0 0\nv 0.5 2 0\nv 0 2 0\n"
SQUARE = POINTS + "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"
NOTCHED = [[0, 0, 0], [3, 0, 0], [3, 3, 0], [2, 3, 0], [2, 1, 0], [1, 1, 0], [1, 3, 0], [0, 3, 0]]
SAMPLES = ROOT.parent / "shared/inputs/meshes"


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def with_material(folder, statements, name="a"):
    Image.fromarray(np.uint8([[[0] * 3] * 32 + [[255] * 3] * 32] * 64)).save(folder / "my map.png")
    written(folder, "a.mtl", f"\ufeffnewmtl {name}\n{statements}\nnewmtl unused\nmap_Kd absent.png\n")
    return written(folder, "a.obj", f"mtllib a.mtl\nusemtl {name}\n{SQUARE}")


def obj_polygon(points):
    numbers = " ".join(map(str, range(1, len(points) + 1)))
    return "".join(f"v {x} {y} {z}\n" for x, y, z in points) + f"f {numbers}\n"


def ply(points, faces, encoding="ascii", vertex="", face="", comment=""):
    """`vertex` and `face` name further properties, which are floats. Each face is its indices and those values."""
    header = f"ply\n{comment}format {encoding} 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property float {name}\n" for name in f"x y z {vertex}".split())
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
    header += "".join(f"property float {name}\n" for name in face.split()) + "end_header\n"
    more, order = len(face.split()), ">" if "big" in encoding else "<"
    rows = [(f"{len(row)}f", row) for row in points]
    rows += [(f"B{len(row) - more}i{more}f", [len(row) - more, *row]) for row in faces]
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for _, row in rows)).encode()
    return header.encode() + b"".join(struct.pack(order + layout, *row) for layout, row in rows)


@pytest.mark.parametrize(
    "text",
    [
        POINTS.replace(" ", "\t") + "f\t1\t2\t3\t4",
        "  " + POINTS.replace("\n", " \r  ") + "f  1  2  3  4 ",
        POINTS.replace("0.5", ".5").replace("2", "+2.E0") + "f 01 02 03 04\n",
        POINTS.replace("\n", " 0.5 # a weight\n") + "f 1 2 \\\n 3 4 # the face\n",
        "v 9 9 9\n" + POINTS + "f -4 -3 -2 -1\nv 7 7 7\n",
        "# from C:\\models\\\n" + POINTS + "vn -nan(ind) 0 0\nvt 0\nf 1/0/1 2/0/1 3/0/1 4/0/1\n",
        POINTS + "o a\ng b c\ns 1\nf 1// 2// 3//\no a\nf 1/ 3/ 4/\n",
        obj_polygon(np.array([[0, 0, 0], [0.5, 0, 0], [0.5, 2, 0], [0, 2, 0]]) + 54321987.1),
        POINTS + "vn 0 0 1\nf 1/1/1 2/2/1 3/3/1 4/4/1\n",
        SQUARE.encode("utf-16"),
    ],
)
def test_an_obj_file_reads_alike_however_it_is_spelt(tmp_path, text):
    corners = corners_in_file(written(tmp_path, "a.obj", text))
    np.testing.assert_allclose(areas(corners), [[0, 0, 0.5]] * 2, atol=1e-5)
    np.testing.assert_allclose(corners.max(axis=(0, 1)), [0.5, 2, 0], atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_a_concave_polygon_has_the_area_of_the_shoelace_formula(tmp_path, suffix, seed):
    random, count = np.random.default_rng(seed), (4, 4, 5, 9, 40, 300)[seed % 6]
    angles, radii = (np.arange(count) + 0.9 * random.random(count)) * 2 * np.pi / count, random.uniform(0.1, 1, count)
    flat = np.c_[radii * np.cos(angles), radii * np.sin(angles), np.zeros(count)]
    points = flat @ np.linalg.qr(random.normal(size=(3, 3)))[0]
    expected = np.cross(points, np.roll(points, -1, axis=0)).sum(axis=0) / 2
    content = obj_polygon(points) if suffix == "obj" else ply(points.tolist(), [range(count)])
    corners = corners_in_file(written(tmp_path, f"a.{suffix}", content))
    assert area(corners) == pytest.approx(np.linalg.norm(expected), rel=1e-4)
    np.testing.assert_allclose(areas(corners).sum(axis=0), expected, atol=1e-4)


def test_a_polygon_with_a_bridged_hole_keeps_the_hole(tmp_path):
    outline = [(0, 0), (4, 0), (4, 4), (0, 4), (0, 0), (1, 1), (1, 3), (3, 3), (3, 1), (1, 1)]
    path = written(tmp_path, "a.obj", obj_polygon([(x, y, 0) for x, y in outline]))
    assert area(corners_in_file(path)) == pytest.approx(12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SQUARE.replace("0.5 2", "0,5 2"), "'v 0,5 2 0'"),
        (SQUARE.replace("0.5 2", "0.5"), "'v 0.5 0'"),
        (POINTS + "f 0 1 2\n", "'f 0 1 2'"),
        (POINTS + "f -1 -2 -5\n", "out of range"),
        (POINTS + "l 1 2 3\n", "only lines or points"),
        (SQUARE + "cstype bezier\nsurf 0 1 0 1 1 2 3 4\nend\n", "`surf`"),
    ],
)
def test_what_an_obj_file_cannot_give_is_named(tmp_path, text, cause):
    assert cause in refusal(written(tmp_path, "a.obj", text))


def test_a_files_normals_and_vertex_colours_are_used(tmp_path):
    text = "v 0 0 0 255 0 0\nv 1 0 0 0 0 255\nv 0 1 0\nvn 0.6 0 0.8\nvn 0 0 0\nf 1//1 2//1 3//2\n"
    found = triangles(written(tmp_path, "a.obj", text), up="z")
    np.testing.assert_allclose(found.normals[0], [[0.6, 0, 0.8], [0.6, 0, 0.8], [0, 0, 1]], atol=1e-6)
    np.testing.assert_allclose(found.colors[0], [[1, 0, 0], [0, 0, 1], [1, 1, 1]], atol=1e-6)


def test_each_face_has_the_material_before_it_from_any_library(tmp_path):
    written(tmp_path, "a.mtl", "newmtl Material #1\n\tKd 1 0 0 # red\nnewmtl Material #2\nkd 0.5\n")
    written(tmp_path, "b.mtl", "newmtl b\r\nKd 0 0 1\r\n")
    text = POINTS + "f 1 2 3\nusemtl Material #2\no x\nf 1 3 4\nusemtl b # blue\nf 1 2 4\nusemtl Material #1\nf 2 3 4\n"
    found = triangles(written(tmp_path, "a.obj", text + "mtllib a.mtl b.mtl\n"), up="z")
    places = found.corners[np.lexsort(found.colors[:, 0].T)].mean(axis=1)[:, :2]
    assert sorted(found.colors[:, 0].tolist()) == [[0, 0, 1], [0.5] * 3, [1, 0, 0], [1, 1, 1]]
    assert np.sign(places).tolist() == [[1, 1], [-1, 1], [-1, -1], [1, -1]]  # red, grey, blue and white


@pytest.mark.parametrize(
    ("options", "scale", "offset", "wrap"),
    [
        ("-s 2 3 1", (2, 3), (0, 0), 0),
        ("-o -0.5 .25 -s 2", (2, 1), (-0.5, 0.25), 0),
        ("-blendu off -mm 0 1 -bm 0.5 -clamp on -t 0 0 0 -texres 512", (1, 1), (0, 0), 1),
    ],
)
def test_a_maps_options_place_it(tmp_path, options, scale, offset, wrap):
    found = triangles(with_material(tmp_path, f"Kd 1 0.5 0\nmap_Kd {options} my map.png"), up="z")
    uv = (found.corners[..., :2] > 0) * scale + offset
    np.testing.assert_allclose(found.uv, np.dstack([uv[..., 0], 1 - uv[..., 1]]), atol=1e-6)
    assert (found.wrap == wrap).all()
    assert (found.colors == (1, 0.5, 0)).all()


def test_a_maps_base_and_gain_change_its_levels(tmp_path):
    mesh = r.load_mesh(with_material(tmp_path, "map_Kd -mm 0.2 0.4 my map.png")).parts[0].kind
    assert mesh.images == (r.load_texture(np.uint8([[[51] * 3] * 32 + [[153] * 3] * 32] * 64)),)


def test_an_opacity_map_cuts_a_surface(tmp_path):
    corners = corners_in_file(with_material(tmp_path, "map_d -s 2 1 my map.png"))
    assert area(corners) == pytest.approx(0.5, rel=0.02)
    assert np.ptp(corners[..., 0]) == pytest.approx(0.375, abs=0.02)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("d 0.5", "`d`"),
        ("Tr 0.5", "`Tr`"),
        ("Kd spectral a.rfl", "`Kd spectral"),
        ("Kd 0,5 0,5 0,5", "`Kd 0,5"),
        ("Ke 0 1 0", "`Ke`"),
        ("disp my map.png", "`disp`"),
        ("decal my map.png", "`decal`"),
        ("map_Kd -t 1 1 my map.png", "`-t`"),
    ],
)
def test_what_a_material_cannot_give_is_named(tmp_path, statement, cause):
    path = with_material(tmp_path, statement)
    assert cause in refusal(path)
    assert len(triangles(path, textures=False).corners) == 2


@pytest.mark.parametrize(("smoothing", "is_flat"), [("", False), ("s 1", False), ("s off", True), ("s 2\ns 0", True)])
def test_a_shallow_edge_is_sharp_after_s_off(tmp_path, smoothing, is_flat):
    roof = f"v 0 0 0\nv 0 1 0\nv 1 0 -0.1\nv -1 0 -0.1\n{smoothing}\nf 1 3 2\nf 1 2 4\n"
    normals = triangles(written(tmp_path, "roof.obj", roof)).normals
    assert np.allclose(normals, normals[:, :1]) == is_flat


def test_finishes_and_lines_are_left_out_by_name(tmp_path):
    path = with_material(tmp_path, "d 0.5\nTr 1\nKe 0 1 0\nmap_Bump absent.png")
    path.write_text(path.read_text() + "l 1 3\nusemtl b\nf 1 2 4\n")
    with pytest.warns(svibjax.SvibjaxWarning, match="without `map_bump`; its lines and points; the material 'b'"):
        assert len(triangles(path, approximate=True).corners) == 3


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize(("faces", "expected"), [([range(8)], 7), ([range(8), [3, 4, 5]], 8)])
def test_a_ply_file_is_read_whole_or_refused(tmp_path, encoding, faces, expected):
    content = ply([[*point, 0, 0, 1] for point in NOTCHED], faces, encoding, "red green blue", comment="comment é\n\n")
    path = written(tmp_path, "a.ply", content)
    assert area(corners_in_file(path)) == pytest.approx(expected)
    np.testing.assert_allclose(triangles(path).colors - (0, 0, 1), 0, atol=1e-6)
    for length in range(0, len(content) - 1, 3):
        assert "cut short" in refusal(written(tmp_path, "a.ply", content[:length])), length


def test_a_ply_file_has_face_colours_or_a_texture(tmp_path):
    faces = [[0, 1, 2, 255, 0, 0], [4, 5, 6, 7, 0, 0, 255]]
    found = triangles(written(tmp_path, "a.ply", ply(NOTCHED, faces, face="red green blue")))
    np.testing.assert_allclose(found.colors[:, 0], [[1, 0, 0], [0, 0, 1], [0, 0, 1]], atol=1e-6)
    content = ply(NOTCHED, faces, "binary_little_endian", face="red green blue")
    assert "faces of several sizes with colours" in refusal(written(tmp_path, "a.ply", content))
    Image.new("RGB", (2, 2), "red").save(tmp_path / "a b.png")
    points = [[x, y, z, x / 3, y / 3] for x, y, z in NOTCHED]
    content = ply(points, [range(8)], vertex="s t", comment="comment TextureFile a b.png\n")
    mesh = r.load_mesh(written(tmp_path, "a.ply", content)).parts[0].kind
    assert mesh.images == (r.load_texture(tmp_path / "a b.png"),)
    np.testing.assert_allclose(mesh.triangles.uv, mesh.triangles.corners[..., :2] * (0.5, -0.5) + 0.5, atol=1e-6)


@pytest.mark.parametrize("encoding", ["stl", "stl_ascii"])
def test_an_stl_file_is_read_whole_or_refused(tmp_path, encoding):
    trimesh.creation.box().export(path := tmp_path / "a.stl", encoding)
    content = path.read_bytes()
    assert area(corners_in_file(written(tmp_path, "a.stl", content + b"\n\n"))) == pytest.approx(6)
    assert "cut short" in refusal(written(tmp_path, "a.stl", content[:-60]))


def test_an_stl_file_has_colours_unless_they_are_one_grey(tmp_path):
    def stl(*attributes):
        facets = [struct.pack("<12fH", 0, 0, 0, 0, 0, z, 1, 0, z, 0, 1, z, bits) for z, bits in enumerate(attributes)]
        header = b"solid COLOR=\0\xff\0\xff".ljust(80) + struct.pack("<I", len(facets))
        return written(tmp_path, "a.stl", header + b"".join(facets))

    np.testing.assert_allclose(triangles(stl(31, 2**15, 31 << 10)).colors[:, 0], np.eye(3), atol=1e-6)
    assert r.load_mesh(stl(0x5294, 0x5294)).material.color == r.Material().color


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_file_is_read_or_gets_one_error(tmp_path, seed):
    random, faces = np.random.default_rng(seed), [range(8), [3, 4, 5]]
    sound = [("a.obj", SQUARE.encode()), ("a.ply", ply(NOTCHED, faces))]
    sound += [
        ("a.ply", ply(NOTCHED, faces, "binary_little_endian")),
        ("a.glb", trimesh.creation.box().export(None, "glb")),
    ]
    outcomes = set()
    for name, content in sound * 15:
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(len(content), size=2)] = random.choice([*b"019-/. \n\0"], 2)
        with warnings.catch_warnings(action="ignore"):
            try:
                outcomes.add(np.isfinite(triangles(written(tmp_path, name, damaged.tobytes())).normals).all())
            except svibjax.SvibjaxError as error:
                outcomes.add(name in str(error) and "refused")
    assert outcomes == {True, "refused"}


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the sample meshes in ../shared")
def test_the_samples_read_as_their_plain_twins():
    def moments(path):
        """Sums over the surface, which do not depend on how it is split into triangles."""
        mesh = r.load_mesh(path, size=None).parts[0]
        found, sizes = mesh.kind.triangles, np.linalg.norm(areas(mesh.kind.triangles.corners), axis=1)
        means = np.c_[found.corners.mean(axis=1), found.colors.mean(axis=1), found.uv.mean(axis=1)]
        return mesh.kind.images, [*mesh.half_size, sizes.sum(), *sizes @ means]

    for name in ("notched", "parts", "map_options", "glossy", "uv_transform", "uv_integers", "sparse", "fan"):
        (path,), (twin,) = ([*SAMPLES.glob(f"{stem}.[og]*")] for stem in (name, f"{name}_plain"))
        assert moments(path)[0] == moments(twin)[0], name
        np.testing.assert_allclose(moments(path)[1], moments(twin)[1], atol=1e-3, err_msg=name)
    assert [len(triangles(SAMPLES / name).corners) for name in ("indented-faces.obj", "tabs.obj")] == [6, 12]
    assert moments(SAMPLES / "bom.obj")[0] == (r.load_texture(SAMPLES / "p.png"),)
    assert "KHR_draco_mesh_compression" in refusal(SAMPLES / "packed.gltf")
    assert "cut short" in refusal(SAMPLES / "truncated.ply")
