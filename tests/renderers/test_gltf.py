"""The features of glTF files, against what the specification says of them. Nothing is rendered."""

import json

import numpy as np
import pytest
import trimesh
from renderers.meshes import Gltf, area, areas, corners_in_file, refusal, triangles

import svibjax
from svibjax import renderers as r

pytestmark = pytest.mark.filterwarnings("error::svibjax.SvibjaxWarning")

QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]  # about z
RED = [[[255, 0, 0]]]


def extent(gltf, folder):
    return corners_in_file(gltf.save(folder)).max(axis=(0, 1)).round(4).tolist()


@pytest.mark.parametrize(("mode", "indices"), [(4, [0, 1, 2, 0, 2, 3]), (5, [0, 1, 3, 2]), (6, [0, 1, 2, 3]), (6, [])])
def test_lists_strips_and_fans_face_one_way(tmp_path, mode, indices):
    gltf = Gltf()
    del gltf.primitive["indices"]
    gltf.primitive |= {"mode": mode} | ({"indices": gltf.accessor(np.uint16(indices))} if indices else {})
    np.testing.assert_allclose(areas(corners_in_file(gltf.save(tmp_path))), [[0, 0, 0.5]] * 2, atol=1e-6)


@pytest.mark.parametrize("has_base", [True, False])
def test_a_sparse_accessor_replaces_rows(tmp_path, has_base):
    gltf = Gltf()
    rows, values = gltf.view(np.uint16([1, 2])), gltf.view(np.float32([[3, 0, 0], [3, 1, 0]]))
    sparse = {"count": 2, "indices": {"bufferView": rows, "componentType": 5123}, "values": {"bufferView": values}}
    gltf.tree["accessors"][0]["sparse"] = sparse
    if not has_base:
        del gltf.tree["accessors"][0]["bufferView"]
    assert area(corners_in_file(gltf.save(tmp_path))) == pytest.approx(3 if has_base else 1.5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_interleaved_and_normalised_integers(tmp_path, dtype):
    gltf = Gltf().texture(RED)
    rows = (np.c_[Gltf.SQUARE, np.ones(4), Gltf.SQUARE, np.ones(4)] * np.iinfo(dtype).max).astype(dtype)
    place = {"bufferView": gltf.view(rows, byteStride=rows.strides[0]), "normalized": True}
    gltf.attributes["POSITION"] = gltf.attributes["COLOR_0"] = gltf.accessor(rows[:, :3], **place)
    gltf.attributes["TEXCOORD_0"] = gltf.accessor(rows[:, :2], **place, byteOffset=4 * rows.itemsize)
    gltf.tree["extensionsRequired"] = ["KHR_mesh_quantization"]
    found = triangles(gltf.save(tmp_path), up="z")
    assert extent(gltf, tmp_path) == [1, 1, 0]
    np.testing.assert_array_equal(found.uv, found.corners[..., :2] > 0)
    np.testing.assert_array_equal(found.colors, found.corners > 0)


def test_nodes_compose_and_only_the_default_scenes_visible_ones_show(tmp_path):
    gltf = Gltf()
    gltf.node |= {"scale": [3, 1, 1], "rotation": QUARTER_TURN}
    hidden = {"children": [gltf.add("nodes", {"mesh": 0})], "extensions": {"KHR_node_visibility": {"visible": False}}}
    parent = {"children": [0, gltf.add("nodes", hidden)], "matrix": np.diag([2.0, 1, 1, 1]).ravel().tolist()}
    gltf.tree["scene"] = gltf.add("scenes", {"nodes": [gltf.add("nodes", parent)]})
    assert extent(gltf, tmp_path) == [2, 3, 0]


def test_a_mirrored_node_keeps_its_front_and_its_normals_follow_its_scale(tmp_path):
    gltf = Gltf()
    gltf.node["scale"], gltf.attributes["NORMAL"] = [-2, 1, 1], gltf.accessor(np.float32([[0.6, 0, 0.8]] * 4))
    found = triangles(gltf.save(tmp_path), up="z")
    assert (areas(found.corners)[:, 2] > 0).all()
    np.testing.assert_allclose(found.normals - np.array([-0.3, 0, 0.8]) / np.hypot(0.3, 0.8), 0, atol=1e-6)


def test_instances_morph_targets_and_skins_move_the_vertices(tmp_path):
    gltf = Gltf()
    gltf.primitive["targets"] = [{"POSITION": gltf.accessor(Gltf.SQUARE * np.float32([4, 0, 0]))}]
    gltf.mesh["weights"] = [0.25]
    assert extent(gltf, tmp_path) == [2, 1, 0]
    gltf.node["weights"] = [0.5]
    assert extent(gltf, tmp_path) == [3, 1, 0]
    poses = {"TRANSLATION": np.float32([[0, 0, 0], [0, 0, 5]]), "ROTATION": np.float32([[0, 0, 0, 1], QUARTER_TURN])}
    instances = {"attributes": {name: gltf.accessor(values) for name, values in poses.items()}}
    gltf.node["extensions"] = {"EXT_mesh_gpu_instancing": instances}
    assert extent(gltf, tmp_path) == [4, 3, 5]

    gltf = Gltf()
    joints = [gltf.add("nodes", {}), gltf.add("nodes", {"translation": [0, 9, 0]})]
    unbound = np.float32([np.eye(4), np.eye(4)])
    unbound[1, 3, 1] = -1  # matrices are stored by columns
    skin = gltf.add("skins", {"joints": joints, "inverseBindMatrices": gltf.accessor(unbound)})
    gltf.node |= {"skin": skin, "scale": [7, 7, 7]}
    gltf.attributes["JOINTS_0"] = gltf.accessor(np.uint8([[0, 1, 0, 0]] * 4))
    gltf.attributes["WEIGHTS_0"] = gltf.accessor(np.float32([[1, 0, 0, 0]] * 2 + [[0.5, 0.5, 0, 0]] * 2))
    assert extent(gltf, tmp_path) == [1, 5, 0]


@pytest.mark.parametrize("is_overridden", [True, False])
def test_a_texture_has_its_own_coordinates_and_transform(tmp_path, is_overridden):
    # The extension's own example, which shows the picture's lower left quarter, turned clockwise.
    transform = {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.5]} | (
        {"texCoord": 1} if is_overridden else {}
    )
    gltf = Gltf().texture(RED, texCoord=int(not is_overridden), extensions={"KHR_texture_transform": transform})
    gltf.attributes |= {"TEXCOORD_1": gltf.attributes["TEXCOORD_0"], "TEXCOORD_0": gltf.accessor(np.zeros((4, 2), "f"))}
    found = triangles(gltf.save(tmp_path), up="z")
    x, y, _ = np.moveaxis(found.corners > 0, -1, 0)
    np.testing.assert_allclose(found.uv, np.dstack([y / 2, 1 - x / 2]), atol=1e-6)


def test_specular_glossiness_and_webp_give_the_colour(tmp_path):
    gltf = Gltf().texture(RED)
    glossy = {"diffuseTexture": {"index": 0}, "diffuseFactor": [0.1, 0.2, 0.3, 0]}
    gltf.material |= {"pbrMetallicRoughness": {}, "extensions": {"KHR_materials_pbrSpecularGlossiness": glossy}}
    gltf.tree["textures"] = [{"extensions": {"EXT_texture_webp": {"source": 0}}}]
    mesh = r.load_mesh(gltf.save(tmp_path)).parts[0].kind
    assert mesh.images == (r.load_texture(np.uint8(RED)),)
    assert (mesh.triangles.colors == (0.1, 0.2, 0.3)).all()


@pytest.mark.parametrize(("mode", "expected"), [("OPAQUE", 1), ("MASK", 1 - np.pi * 0.09), ("BLEND", 1 - np.pi * 0.09)])
def test_alpha_cuts_a_hole(tmp_path, mode, expected):
    pixels = np.full((128, 128, 4), 255)
    pixels[..., 3] = (np.hypot(*np.indices((128, 128)) - 63.5) - 0.3 * 128 + 0.5).clip(0, 1) * 255
    gltf = Gltf().texture(pixels)
    gltf.material["alphaMode"] = mode
    found = triangles(gltf.save(tmp_path), up="z")
    assert area(found.corners) / 4 == pytest.approx(expected, rel=0.01)
    np.testing.assert_allclose(found.uv, found.corners[..., :2] / 2 + 0.5, atol=1e-6)


def test_the_alpha_of_vertices_is_cut_at_the_cutoff(tmp_path):
    gltf = Gltf()
    gltf.attributes["COLOR_0"] = gltf.accessor(np.float32(np.c_[np.ones((4, 3)), Gltf.SQUARE[:, 0]]))
    gltf.material |= {"alphaMode": "MASK", "alphaCutoff": 0.8}
    np.testing.assert_allclose(extent(gltf, tmp_path), [0.2, 1, 0], atol=0.01)


@pytest.mark.parametrize(
    ("material", "name"),
    [
        ({"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, 0.3]}}, "alphaMode BLEND"),
        ({"extensions": {"KHR_materials_transmission": {"transmissionFactor": 1}}}, "KHR_materials_transmission"),
        ({"emissiveFactor": [1, 0, 0]}, "emissiveFactor"),
    ],
)
def test_glass_and_glow_are_refused_unless_the_picture_may_be_approximate(tmp_path, material, name):
    gltf = Gltf()
    gltf.material |= material
    assert name in refusal(path := gltf.save(tmp_path))
    assert area(corners_in_file(path, approximate=True)) == pytest.approx(1)


def test_an_integer_may_be_written_with_a_point(tmp_path):
    path = Gltf().save(tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    assert area(corners_in_file(path)) == pytest.approx(1)


def test_finishes_are_left_out_by_name(tmp_path):
    gltf = Gltf().texture(RED)
    gltf.material |= {"normalTexture": {"index": 0}, "extensions": {"KHR_materials_sheen": {}}}
    gltf.mesh["primitives"].append(gltf.primitive | {"mode": 1})
    with pytest.warns(svibjax.SvibjaxWarning, match="without KHR_materials_sheen; its lines and points; normalTexture"):
        assert len(triangles(gltf.save(tmp_path)).corners) == 2


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "KHR_draco_mesh_compression"),
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "EXT_meshopt_compression"),
        ({"textures": [{"extensions": {"KHR_texture_basisu": {"source": 0}}}]}, "KHR_texture_basisu"),
        ({"asset": {"version": "1.0"}}, "glTF 1.0"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "its own ancestor"),
        ({"nodes": [{"mesh": -1}]}, "meshes[-1]"),
        ({"accessors": [{"count": 10**12, "type": "VEC3", "componentType": 5126}]}, "simplify it"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, entries, cause):
    gltf = Gltf().texture(RED)
    gltf.tree |= entries
    assert cause in refusal(gltf.save(tmp_path))


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    (path := tmp_path / "a.glb").write_bytes(trimesh.creation.box().export(None, "glb")[:-8])
    assert "cut short" in refusal(path)
    gltf = Gltf()
    gltf.tree["buffers"][0]["uri"] = gltf.tree["buffers"][0]["uri"][:-8]
    assert "cut short" in refusal(gltf.save(tmp_path))
