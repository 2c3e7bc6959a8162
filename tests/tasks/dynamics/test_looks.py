"""The natural look, the varied camera, and users' meshes and images on a 3D table."""

import itertools

import jax
import numpy as np
import pytest
from helpers import assert_same
from renderers.meshes import write_assets

import svibjax
from svibjax.tasks.dynamics.vocabulary import STUDIO_SIDE
from svibjax.tasks.factor_worlds.values import RGB
from svibjax.tasks.task import remake
from svibjax.testing import check_fields

pytestmark = pytest.mark.xdist_group("dynamics")
ROWS = np.arange(16)
TOYS = """
family = "dynamics"
world = "clevr"
rule = "mass = color + shape"

[factors]
shape = ["cube", "duck.glb", "mug", "spire.stl"]
material = ["rubber", "wood", "moss.png"]
"""


def toys(folder, *lines, **options):
    (path := write_assets(folder) / "toys.toml").write_text("\n".join([*lines, TOYS]))
    return svibjax.make(path, **options)


def read_colors(task, frame):
    """For each object, the index of the world's colour that is nearest in hue to its brightest, most vivid pixels."""
    known = np.array([RGB[name] for name in task.vocabulary["color"]], float)
    found = np.zeros((len(frame.mask), task.slots), int)
    for row, slot in np.ndindex(found.shape):
        pixels = frame.image[row][frame.mask[row] == slot + 1].astype(float)
        vivid = pixels[np.argsort(np.ptp(pixels, axis=1))[-max(1, len(pixels) // 8) :]].mean(axis=0)
        found[row, slot] = np.abs(known / 255 - (vivid - vivid.min()) / np.ptp(vivid)).sum(axis=1).argmin()
    return found


def test_a_setting_changes_no_state():
    task = svibjax.make("dynamics/clevr/M-NA", look="natural", camera="varied")
    varied, plain = jax.device_get((task.reset(ROWS), svibjax.make(task.id).reset(ROWS)))
    assert_same(plain, {name: varied[name] for name in varied.keys() - {"camera", "ground", "sun"}})
    assert len(np.unique(varied.camera, axis=0)) == 16 and len(set(varied.ground)) > 4
    with pytest.raises(svibjax.SvibjaxError, match="for 3D tables"):
        svibjax.make("dynamics/dsprites/M-NA", look="natural")


def test_a_world_is_known_by_its_files_contents(tmp_path):
    (tmp_path / "other").mkdir()
    task, moved = (toys(folder, 'ground = ["moss.png", "wood"]') for folder in (tmp_path, tmp_path / "other"))
    assert task.fingerprint == moved.fingerprint and task.codes["ground"] == ("moss.png", "wood")
    (tmp_path / "other/spire.stl").write_bytes((tmp_path / "tyre.stl").read_bytes())
    assert svibjax.make(tmp_path / "other/toys.toml").fingerprint != task.fingerprint
    (tmp_path / "duck.glb").unlink()
    assert svibjax.make(task.id, **task.options).fingerprint == task.fingerprint
    with pytest.raises(svibjax.SvibjaxError, match="floors of its own"):
        remake(task, look="natural")


@pytest.mark.long
def test_a_varied_camera_sees_the_whole_table_and_the_natural_look_keeps_the_colours():
    task = svibjax.make("dynamics/clevr/M-NA", look="natural", camera="varied", image_size=64, steps=1)
    check_fields(task, task.batch(ROWS))
    state = jax.device_get(task.reset(np.arange(256)))
    frame = jax.device_get(task.observe(state, outputs=["camera_matrices"]))
    corners = [(x * STUDIO_SIDE / 2, y * STUDIO_SIDE / 2, 0, 1) for x, y in itertools.product((-1, 1), repeat=2)]
    seen = frame.intrinsics @ (frame.camera_from_world @ np.transpose(corners))[:, :3]
    assert (np.abs(seen[:, :2] / seen[:, 2:] - 32) < 32).all()
    assert (read_colors(task, frame) == state.factors[..., 0]).mean() > 0.99


@pytest.mark.long
@pytest.mark.parametrize("look", ["studio", "natural"])
def test_a_mesh_is_drawn_within_the_outline_that_collides(tmp_path, look):
    """Each pixel of a figure is put back on the table by its depth."""
    task = toys(tmp_path, *['ground = ["moss.png", "wood"]'] * (look == "studio"), look=look, camera="varied")
    state = jax.device_get(task.reset(ROWS))
    frame = jax.device_get(task.observe(state, outputs=["depth", "camera_matrices"]))
    pixels = np.stack([*(np.indices((128, 128))[::-1] + 0.5), np.ones((128, 128))], axis=-1)
    figures = np.argwhere(state.factors[..., 1] > 0)
    for row, slot in figures:
        is_own, to_world = frame.mask[row] == slot + 1, np.linalg.inv(frame.camera_from_world[row])
        points = pixels[is_own] @ np.linalg.inv(frame.intrinsics[row]).T * frame.depth[row][is_own, None]
        places = (points @ to_world[:3, :3].T + to_world[:3, 3])[:, :2] / STUDIO_SIDE + 0.5
        radius = task.vocabulary["size"][state.factors[row, slot, 2]] / STUDIO_SIDE
        assert np.linalg.norm(places - state.positions[row, slot], axis=1).max() == pytest.approx(radius, abs=0.004)
    assert len(figures) > 30 and (read_colors(task, frame) == state.factors[..., 0]).mean() > 0.9
