"""The colours that meshes are drawn in: wrap modes, coincident faces and levels of detail. They share one program."""

import jax
import numpy as np
import pytest
import trimesh
from renderers.scenes import to_world

from renderers import meshes
from svibjax import renderers as r

RED, GREEN, BLUE = np.eye(3, dtype=np.uint8) * 255
WRAPS = {"repeat": 10497, "clamp": 33071, "mirror": 33648}
WRAP_PAIRS = [("repeat", "clamp"), ("clamp", "mirror"), ("mirror", "repeat")]
# Its red channel tells which of two rows a texel is in, and its green channel which of two columns.
TEXELS = np.dstack([*np.indices((2, 2)), np.ones((2, 2))]) * 255


def colored(*pieces):
    for mesh, color in pieces:
        mesh.visual.face_colors = color
    return trimesh.util.concatenate([mesh for mesh, _ in pieces])


def grid(count, bulge=0.0):
    x, y = np.meshgrid(*[np.linspace(-1, 1, count)] * 2)
    return np.stack([x, y, bulge * (x**2 + y**2)], axis=-1)


def tiled(count):
    """Thin red and blue tiles, which stand only just proud of a green board."""
    places = [(x, y) for x in range(count) for y in range(count)]
    tiles = [(meshes.boxes([[x, y, -0.01], [x + 1, y + 1, 0.01]]), (RED, BLUE)[(x + y) % 2]) for x, y in places]
    return colored(*tiles, (meshes.boxes([[0, 0, -0.2], [count, count, 0]]), GREEN))


def made():
    """The meshes by name. Each two-sided one is red from above and blue from below."""
    yield "tiles", tiled(6)
    yield "label", colored((meshes.sheet(grid(60)), GREEN), (meshes.sheet(grid(50) + np.array([0, 0, 0.004])), RED))
    for name, top, bottom in [
        ("twins", grid(40, 0.2), grid(40, 0.2).swapaxes(0, 1)),
        ("other diagonals", grid(40, 0.2), grid(40, 0.2)[::-1]),
        ("no shared edges", grid(4), grid(9)[::-1]),
        ("one square", grid(2), grid(2)[::-1]),
    ]:
        yield name, colored((meshes.sheet(top), RED), (meshes.sheet(bottom), BLUE))


@pytest.fixture(scope="module")
def draw(tmp_path_factory):
    """Draw one mesh, 2 wide. Returns which channels each of its pixels has, and the pixel's x and y on the mesh."""
    folder, items = tmp_path_factory.mktemp("colors"), {}
    for name, mesh in made():
        mesh.export(path := folder / "mesh.ply")
        items[name] = r.load_mesh(path, size=2.0)
    for pair in WRAP_PAIRS:
        sampler = {"wrapS": WRAPS[pair[0]], "wrapT": WRAPS[pair[1]], "magFilter": 9728}
        transform = {"KHR_texture_transform": {"offset": [-1, -1], "scale": [3, 3]}}
        gltf = meshes.Gltf().texture(TEXELS, sampler, extensions=transform)
        items[pair] = r.load_mesh(gltf.save(folder), size=2.0, up="z")

    def drawn(name, scale=1.0, tilt=0.0):
        pose = {"position": (0.0, 0.0, 2.0), "rotation": r.rotation(x=tilt), "scale": scale}
        objects = [item._replace(**pose, present=key == name) for key, item in items.items()]
        camera = r.Camera((0.7, -1.0, 6.0), target=(0.0, 0.0, 2.0), focal=1.5)
        light, ambience = [r.sun((0.0, 0.0, 1.0), 2.0)], r.Ambience(object_bounce=0.0)
        scene = r.make_scene(objects, camera, light, r.Ground(r.Material(color=0.0)), ambience, tone_curve="linear")
        frame = jax.device_get(r.render(scene, 128, outputs=("depth", "camera_matrices")))
        colors = frame.image[frame.mask > 0]
        assert len(colors) > 200
        return colors > 0.5 * colors.max(axis=1, keepdims=True), *to_world(frame)[frame.mask > 0][:, :2].T / scale

    return drawn


@pytest.mark.parametrize("pair", WRAP_PAIRS)
def test_a_texture_repeats_clamps_or_mirrors_along_each_axis(draw, pair):
    channels, *places = draw(pair)
    halves = {"repeat": [0, 1, 0, 1, 0, 1], "clamp": [0, 0, 0, 1, 1, 1], "mirror": [1, 0, 0, 1, 1, 0]}
    for found, place, mode in zip((channels[:, 1], channels[:, 0]), places, pair, strict=True):
        sixth, within = np.divmod(3 * (place.clip(-1, 0.999) + 1), 1)
        is_clear = np.abs(within - 0.5) < 0.38
        np.testing.assert_array_equal(found[is_clear], np.take(halves[mode], sixth.astype(int))[is_clear])


@pytest.mark.parametrize("scale", [1.0, 0.5, 0.25])
def test_thin_layers_keep_their_colours_at_every_level_of_detail(draw, scale):
    channels, x, y = draw("tiles", scale)
    expected = np.where((np.floor(3 * x) + np.floor(3 * y))[:, None] % 2, BLUE, RED) > 0
    assert (channels == expected).all(axis=1).mean() > 0.93  # the board's green sides show too
    assert (draw("label", scale)[0] == (RED > 0)).all(axis=1).mean() > 0.99


@pytest.mark.parametrize("scale", [1.0, 0.3])
@pytest.mark.parametrize("name", ["twins", "other diagonals", "no shared edges", "one square"])
def test_of_two_coincident_faces_the_one_that_looks_at_the_camera_shows(draw, name, scale):
    assert (draw(name, scale, 0.3)[0] == (RED > 0)).all()
    assert (draw(name, scale, np.pi + 0.3)[0] == (BLUE > 0)).all()
