"""Worlds whose shapes and textures are a user's files."""

import json
import shutil

import numpy as np
import pytest
from renderers.meshes import write_assets

import svibjax
from svibjax.cli.main import run

WORLD = """
rule = "shape = other.shape"
ground = ["moss.png"]

[factors]
shape = ["sphere", "tyre.stl", "duck.glb"]
size = [1.2, 1.6]
material = ["rubber", "moss.png"]

[assets."tyre.stl"]
up = "z"
"""


@pytest.fixture
def world(tmp_path):
    (folder := tmp_path / "world").mkdir()
    (write_assets(folder) / "toys.toml").write_text(WORLD)
    return folder / "toys.toml"


def test_files_count_by_their_content_and_a_stored_definition_needs_none(world, tmp_path):
    task = svibjax.make(world)
    assert task.vocabulary["shape"] == ("sphere", "tyre.stl", "duck.glb")
    moved = shutil.move(world.parent, tmp_path / "moved") / "toys.toml"
    assert svibjax.make(moved).fingerprint == task.fingerprint
    assert svibjax.make(task.id, **json.loads(json.dumps(task.options))).fingerprint == task.fingerprint
    shutil.copy(moved.with_name("desk.stl"), moved.with_name("tyre.stl"))
    assert svibjax.make(moved).fingerprint != task.fingerprint


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"duck.glb"', '"goose.glb"', r"goose\.glb: there is no such file"),
        ('["moss.png"]', '["lawn.png"]', r"Cannot read the texture .*lawn\.png"),
        ('assets."tyre.stl"', 'assets."tire.stl"', "does not use"),
        ('up = "z"', 'upp = "z"', "Did you mean 'up'"),
        ('"sphere"', '"circle"', "one or the other"),
    ],
)
def test_a_bad_asset_gets_one_clear_error(world, old, new, cause):
    world.write_text(WORLD.replace(old, new))
    with pytest.raises(svibjax.SvibjaxError, match=cause):
        svibjax.make(world)


@pytest.mark.slow
def test_an_export_shows_them_and_resumes_with_no_others(world, tmp_path, capsys):
    command = [
        "generate",
        str(world),
        "--alpha",
        "0.8",
        "--image-size",
        "48",
        "--out",
        str(out := tmp_path / "out"),
        "--count",
    ]
    assert run([*command, "16"]) == 0
    shutil.copy(world.with_name("desk.stl"), world.with_name("tyre.stl"))
    assert run([*command, "20"]) != 0
    assert "another world" in capsys.readouterr().err
    shutil.rmtree(world.parent)
    export = svibjax.load(out)
    assert all(len(asset["sha256"]) == 64 for asset in export.manifest["options"]["definition"]["assets"].values())
    colors = {}
    for example in export:
        assert (example.target_factors[:, 0] == example.source_factors[::-1, 0]).all()
        for slot, (shape, _, material) in enumerate(example.source_factors.tolist()):
            colors.setdefault("duck" if shape == 2 else material, []).extend(
                example.source[example.source_mask == slot + 1]
            )
        red, green, _ = np.median(example.source[example.source_mask == 0], axis=0)
        assert green > 1.3 * red
    duck, grey, moss = (np.median(colors[key], axis=0) for key in ("duck", 0, 1))
    assert duck[0] > 1.5 * duck[2] and moss[1] > 1.3 * moss[0] and np.ptp(grey) < 40
