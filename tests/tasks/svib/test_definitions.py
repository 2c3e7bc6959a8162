"""Worlds and rules of the user's own, and counterfactuals."""

import hashlib
import itertools
import json
import math
import pickle
import re
import tomllib
from fractions import Fraction
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import FIXTURES, RULES, WORLDS, assert_same, run_python
from tasks.svib.checker import gaps, is_among, is_held_out, of_nearest, quadrants, sizes, tie_ratios

import svibjax
from svibjax.registry import family_of
from svibjax.tasks.svib.task import SvibTask

FILE = FIXTURES / "drift.toml"
DRIFT = tomllib.loads(FILE.read_text())
INDICES = np.arange(512)
SOLIDS = {"shape": ["cube", "dog", "chair", "teapot"], "size": [0.4, 0.7], "color": ["red", "#3080ff", "yellow"]}


def sample(task, **options):
    return jax.device_get(task.sample(INDICES, **options))


def with_factors(**factors):
    return DRIFT | {"factors": DRIFT["factors"] | factors}


def drift(own, other):
    return {"color": own.shape + other.quadrant, "x": own.x + 0.15}


def drift_step(factors, positions):
    color = (factors[..., 1] + of_nearest(quadrants(positions, 0.5), positions)) % 4
    return np.dstack([color, factors[..., 1:]]), np.dstack([(positions[..., 0] + 0.15) % 1, positions[..., 1]])


def assert_near_on_the_torus(a, b):
    assert np.abs((a - b + 0.5) % 1 - 0.5).max() < 1e-4


def test_a_moving_rollout_follows_its_rule_without_a_leak_or_a_close_call():
    task = svibjax.make(FILE, steps=3)
    scenes = sample(task)
    for step in range(3):
        factors, positions = drift_step(scenes.factors[:, step], scenes.frame_positions[:, step])
        np.testing.assert_array_equal(scenes.factors[:, step + 1], factors)
        assert_near_on_the_torus(scenes.frame_positions[:, step + 1], positions)
    np.testing.assert_array_equal(
        scenes.frame_positions[:, :2], np.stack([scenes.positions, scenes.target_positions], 1)
    )
    assert 0 <= scenes.frame_positions.min() <= scenes.frame_positions.max() < 1
    read = scenes.frame_positions[:, :-1]
    assert tie_ratios(read).min() > 1.22
    assert np.abs(read - 0.5).min() >= 2 / 128
    assert np.abs(read[..., 0] - 0.85).min() > 1.99 / 128  # where an object is about to wrap round
    assert not is_held_out(task, scenes.factors).any()
    assert is_among(task, scenes.source_factors, task.binds).all()
    assert (task.rule.kind, task.rule.parents) == ("M-NA", {"color": (("shape", False), ("quadrant", True))})


@pytest.mark.long
def test_a_function_gives_the_episodes_of_the_same_rule_as_text():
    task = svibjax.make(DRIFT | {"rule": drift})
    assert_same(sample(task), sample(svibjax.make(FILE)))
    assert pickle.loads(pickle.dumps(task)).fingerprint == task.fingerprint
    slower = svibjax.make(DRIFT | {"rule": lambda own, other: drift(own, other) | {"x": own.x + 0.14}})
    assert slower.fingerprint != task.fingerprint


@pytest.mark.parametrize(
    ("rule", "kind", "parents"),
    [
        ("color = 2", "S-A", {"color": ()}),
        ("color = other.color + 4 * shape; size = size", "S-A", {"color": (("color", True),)}),
        ("x = other.x; y = other.y", "S-A", {}),
        ("y = y + color / 10", "S-NA", {}),
        (["size = quadrant", "x = 1 - x"], "M-A", {"size": (("quadrant", False),)}),
        (lambda own, _: {"color": own.color.max()}, "S-NA", {"color": (("color", False), ("color", True))}),
        (lambda own, _: {"size": own.shape.sum() - own.shape}, "S-NA", {"size": (("shape", True),)}),
        (lambda own, _: {"size": own.x > 0.3, "color": own.color}, "S-A", {"size": (("position", False),)}),
    ],
)
def test_rules_are_classified_by_what_they_do(rule, kind, parents):
    made = svibjax.make(DRIFT | {"rule": rule}).rule
    assert (made.kind, made.parents) == (kind, parents)


def test_weights_signs_and_brackets_mean_what_they_do_in_arithmetic():
    rule = {"color": "-(Shape - 2) * 3 + other.size", "x": "1 − y", "y": "(x + other.x) / 2 - 0.01 * color"}
    made, random = svibjax.make(DRIFT | {"rule": rule}).rule, np.random.default_rng(0)
    factors, offsets = random.integers((4, 3, 2), size=(99, 3, 3)), random.integers(-8192, 8192, (99, 3, 2))
    (color, shape, size), (x, y) = np.moveaxis(factors, -1, 0), np.moveaxis(offsets / 2**14 + 0.5, -1, 0)
    after, moved = made.step(factors, offsets)
    other_size, other_x = of_nearest(size, offsets), of_nearest(x, offsets)
    np.testing.assert_array_equal(after[..., 0], (-(shape - 2) * 3 + other_size) % 4)
    assert_near_on_the_torus(moved / 2**14 + 0.5, np.dstack([1 - y, (x + other_x) / 2 - 0.01 * color]))
    assert (
        svibjax.make("svib/own/x", definition=svibjax.make(DRIFT | {"rule": rule}).options["definition"]).rule == made
    )


def test_an_own_task_is_rebuilt_from_json_whatever_its_name_or_spelling(tmp_path):
    task = svibjax.make(str(FILE), steps=2, alpha=0.3)
    assert (task.id, family_of(task).name, isinstance(task, SvibTask)) == ("svib/own/drift", "svib", True)
    stored = json.loads(json.dumps(task.options, sort_keys=True))
    respelled = DRIFT | {"name": "other", "rule": {"X": "0.15+x", "color": "other.quadrant + shape"}}
    for again in (
        svibjax.make(task.id, **stored),
        pickle.loads(pickle.dumps(task)),
        svibjax.make(respelled, steps=2, alpha=0.3),
    ):
        assert (again.fingerprint, again.options) == (task.fingerprint, task.options)
    changes = ({}, {"objects": 4}, {"spacing": 0.5}, {"rule": "x = x + 0.15"}, with_factors(size=[0.12, 0.21]))
    assert len({svibjax.make(DRIFT | change).fingerprint for change in changes}) == len(changes)
    assert svibjax.make(FILE).fingerprint == "7466c1d73907999a"  # saved streams and exports hold it


@pytest.mark.parametrize(("world", "rule"), list(itertools.product(WORLDS, RULES)))
def test_the_published_tasks_are_such_files(world, rule):
    with resources.as_file(resources.files("svibjax.tasks.svib") / f"data/{world}/{rule}.toml") as path:
        assert svibjax.make(path).fingerprint == svibjax.make(f"svib/{world}/{rule}").fingerprint


def test_a_published_world_without_a_rule_is_an_own_omni_set():
    task = svibjax.make({"world": "dsprites"})
    assert (task.id, task.version, task.frames, len(task.binds)) == ("svib/own/world", 2, ("source",), 64)
    assert sample(task).valid.all()


def test_a_new_rule_in_a_published_world_keeps_its_binds():
    task = svibjax.make({"world": "CLEVR", "rule": "material = other.size"}, alpha=0.2)
    np.testing.assert_array_equal(task.binds, svibjax.make("svib/clevr/S-A", alpha=0.2).binds)


@pytest.mark.parametrize(
    ("objects", "factors", "spacing"),
    [
        (6, {"shape": "star", "size": [0.1, 0.13]}, 1.2),
        pytest.param(1, {"shape": "star", "size": [0.5, 1]}, 0.4, marks=pytest.mark.long),
        pytest.param(5, {"shape": "cube", "size": [0.4, 0.6]}, 1.5, marks=pytest.mark.long),
    ],
)
def test_objects_that_grow_keep_their_distances_at_every_step(objects, factors, spacing):
    world = {"objects": objects, "factors": factors, "spacing": spacing, "rule": "size = size + other.quadrant"}
    task = svibjax.make(world, steps=2)
    scenes = sample(task)
    for step in range(3):
        assert (gaps(task, scenes.factors[:, step], scenes.positions, spacing) >= 0).all()
    if factors["shape"] == "star":
        assert (np.abs(scenes.positions - 0.5) <= 0.5 - 0.4 * sizes(task, scenes.target_factors)[..., None]).all()


def test_objects_that_have_room_stand_anywhere_and_do_not_touch():
    task = svibjax.make(FILE)
    scenes = sample(task)
    assert not scenes.fallback.any()
    # Version 2 of own worlds. A change here breaks stored experiments.
    assert (
        hashlib.sha256(scenes.target_factors.tobytes() + scenes.positions.tobytes()).hexdigest()[:12] == "86a3b3ae81c8"
    )
    reaches = np.array([0.84, 0.564, 0.877])[scenes.source_factors[..., 1]] * sizes(task, scenes.source_factors)
    first, second = np.triu_indices(3, 1)
    for places in (scenes.positions, scenes.target_positions):
        apart = np.linalg.norm(places[:, first] - places[:, second], axis=-1)
        assert (apart >= reaches[:, first] + reaches[:, second]).mean() > 0.99
    held_out = sample(svibjax.make(FILE, split="test"))
    for slot in range(3):
        assert np.bincount(quadrants(held_out.positions, 0.5)[:, slot])[1:] == pytest.approx([128] * 4, rel=0.25)


@pytest.mark.long
def test_a_million_binds_split_and_stay_out_of_strict_targets():
    factors = {"color": {"hues": 1000}, "size": {"from": 0.05, "to": 0.2, "count": 250}}
    world = {"world": "dsprites", "factors": factors, "rule": "color = color + other.shape; size = other.size"}
    task = svibjax.make(world, alpha=0.3)
    assert (len(task.binds), len(svibjax.make(world, split="test").binds)) == (1000 + 299_700, 199_800)
    assert not is_held_out(task, task.binds).any()
    for alpha in (0.0, 0.3):
        scenes, train = sample(task, alpha=alpha), svibjax.make(world, alpha=alpha).binds
        color, shape, size = np.moveaxis(scenes.source_factors, -1, 0)
        expected = np.dstack([(color + shape[:, ::-1]) % 1000, shape, size[:, ::-1]])
        np.testing.assert_array_equal(scenes.target_factors, expected)
        assert is_among(task, scenes.source_factors, train).all()
        assert not is_held_out(task, expected).any()
    assert len(np.unique(scenes.source_factors.reshape(-1, 3), axis=0)) > 1000
    millionths = np.arange(0, 800_001, 997)
    counts = [1000 + math.ceil(Fraction(each, 10**6) * 999_000) for each in millionths.tolist()]
    np.testing.assert_array_equal(jax.jit(task._family.traced_count)(np.float32(millionths / 1e6)), counts)


def test_a_rule_that_must_leak_is_refused_with_the_reason():
    held_out = svibjax.make("svib/dsprites/S-A", split="test").binds[0]
    rule = dict(zip(("color", "shape", "size"), held_out.tolist(), strict=True))
    with pytest.raises(
        svibjax.SvibjaxError, match=r"by step 1, .* 32,768 of 32,768 .* into 'green circle 0.125'.*strict=False"
    ):
        svibjax.make({"world": "dsprites", "rule": rule})
    svibjax.make({"world": "dsprites", "rule": rule}, strict=False)
    # Every colour comes round, and each shape has a held-out bind at some colour.
    factors = {"color": {"hues": 60}, "shape": ["star", "circle", "square", "triangle"], "size": [0.1, 0.2]}
    cycle = {"factors": factors, "rule": "color = color + 1"}
    with pytest.raises(svibjax.SvibjaxError, match=r"held-out bind .* use steps=\d.*strict=False") as refusal:
        svibjax.make(cycle, steps=60)
    svibjax.make(cycle, steps=int(re.search(r"steps=(\d+)", str(refusal.value))[1]))


def test_a_strict_split_that_would_lose_a_value_is_refused():
    factors = {"color": ["red", "green", "blue"], "shape": ["star", "circle", "square"], "size": 0.2}
    color, shape, _ = svibjax.make({"factors": factors, "rule": "size = 0"}, split="test").binds[0]
    with pytest.raises(svibjax.SvibjaxError, match=f"shape '{factors['shape'][shape]}', so no source .*strict=False"):
        svibjax.make({"factors": factors, "rule": f"color = {color}"})


@pytest.mark.long
def test_making_an_own_task_starts_no_back_end():
    run_python(f"""
        import svibjax
        from jax._src import xla_bridge
        assert svibjax.make({str(FILE)!r}, strict=True, steps=2).rule.kind == "M-NA"
        assert not xla_bridge.backends_are_initialized()
    """)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rule": "colour = shape"}, "left side in rule: 'colour'. Did you mean 'color'.*color, shape, size, x, y"),
        ({"rule": "color = other.shap"}, r"rule\.color: 'shap'. Did you mean 'shape'.*color, shape, size, quadrant\."),
        ({"rule": "color = x"}, r"rule\.color: 'x'"),
        ({"rule": "color = print(1)"}, r"rule\.color cannot hold 'print\(1\)'.*color, shape, size, quadrant"),
        ({"rule": "color = shape ** size"}, "as a function"),
        ({"rule": "color = own.shape"}, "cannot hold 'own.shape'"),
        ({"rule": "color = shape +"}, r"rule\.color is .* names are color"),
        ({"rule": "color = " + "-" * 290 + "(" * 400}, "2,000 characters"),
        ({"rule": "color = shape / 0"}, "cannot hold"),
        ({"rule": "color = shape / 2"}, "whole numbers"),
        ({"rule": "color = 1e999"}, "keep numbers within"),
        ({"rule": "x = 1000 * x"}, "multiplies x by 1000"),
        ({"rule": "color <- shape"}, "no '='"),
        ({"rule": "size = 1; size = 0"}, r"rule\.size is assigned twice"),
        ({"rule": " "}, "rule is empty"),
        ({"rule": 3}, "rule is 3"),
        ({"rule": lambda own, other: {"color": own.colour}}, "no field 'colour'; it holds: .*color"),
        ({"rule": lambda own: {}}, r"called as rule\(own, other\)"),
        ({"rule": lambda own, other: own.color}, "return new values"),
        ({"rule": lambda own, other: {"hue": 1}}, "result: 'hue'"),
        ({"rule": lambda own, other: {"size": own.x}}, r"float32\[3\] for size; give integers"),
        ({"rule": lambda own, other: {"x": jnp.zeros(2)}}, r"shape \(3,\)"),
        ({"objects": 11}, "objects is 11"),
        ({"objets": 2}, "Did you mean 'objects'"),
        ({"name": "../x"}, "name is '../x'"),
        ({"world": "clever"}, "Did you mean 'clevr'"),
        ({"ground": "wood"}, "ground is for 3D"),
        ({"room_to_grow": "yes"}, "true or false"),
        ({"spacing": float("nan")}, "spacing has nan"),
        (with_factors(size=0.368) | {"objects": 10}, r"Too few scenes of 10 objects .* lower factors\.size"),
        ({"factors": {"shape": "star"}}, r"factors\.size is missing"),
        ({"factors": ["shape"]}, "give a table"),
        (with_factors(rule="x = y"), r"above the line \[factors\]"),
        (with_factors(colour="red"), "key in factors: 'colour'"),
        (with_factors(color=["red", "#FF0000"]), "look the same"),
        (with_factors(color=["rde"]), r"factors\.color: 'rde'. Did you mean 'red'.*#rrggbb"),
        (with_factors(color=[]), "has 0 values"),
        (with_factors(shape=["star", "dog"]), "2D 'star' and the 3D 'dog'"),
        (with_factors(shape=["dogg"]), "Did you mean 'dog'"),
        (with_factors(shape=["bag/none"]), "bag/tote"),
        (with_factors(size=[0.1, 2]), r"factors\.size has 2"),
        (with_factors(size={"from": 0.1, "to": 0.2}), r"size\.count is None"),
        (with_factors(material="wood"), "for 3D worlds"),
        (with_factors(color={"hues": 10**9}), "hues is 1000000000"),
        (
            with_factors(
                color={"hues": 1024}, shape=[*SOLIDS["shape"], "cone"], size={"from": 0.1, "to": 1, "count": 1024}
            ),
            "5,242,880 binds",
        ),
    ],
)
def test_mistakes_name_their_key_and_the_choices(change, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make(DRIFT | change)


def test_ids_and_splits_that_cannot_be_made_say_why():
    with pytest.raises(svibjax.SvibjaxError, match="known only by its definition"):
        svibjax.make("svib/own/drift")
    with pytest.raises(svibjax.SvibjaxError, match="has a definition already"):
        svibjax.make("svib/clevr/S-A", definition=DRIFT)
    with pytest.raises(svibjax.SvibjaxError, match="no test split"):
        svibjax.make(with_factors(shape="star", size=0.1), split="test")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "My world (2).TOML").write_text(FILE.read_text(), encoding, newline="\r\n")
    task = svibjax.make(str(tmp_path / "My world (2).TOML"))
    assert (task.id, task.fingerprint) == ("svib/own/My-world-2", svibjax.make(FILE).fingerprint)


def test_sprites_are_drawn_in_their_colours_where_they_have_moved_to():
    task = svibjax.make(FILE, image_size=64)
    batch = jax.device_get(task.render(sample(task).select(slice(8))))
    palette, checked = [[255, 0, 0], [255, 208, 0], [0, 127, 255], [255, 255, 255]], 0
    for frame, places in (("source", batch.positions), ("target", batch.target_positions)):
        for row, slot in np.ndindex(8, 3):
            pixel = row, int(64 * (1 - places[row, slot, 1])), int(64 * places[row, slot, 0])
            assert batch[f"{frame}_mask"][pixel] == slot + 1
            assert batch[frame][pixel].tolist() == palette[batch[f"{frame}_factors"][row, slot, 0]]
    for row, slot in np.ndindex(8, 3):  # a triangle reaches further above its centre than below, and a star is widest
        rows, size = np.nonzero(batch.source_mask[row] == slot + 1)[0], sizes(task, batch.source_factors)[row, slot]
        if rows.min() > 0 and rows.max() < 63:
            checked += 1
            assert np.ptp(rows) + 1 == pytest.approx(
                64 * size * (1.6, 1.13, 1.25)[batch.source_factors[row, slot, 1]], abs=2.1
            )
    assert checked > 12


@pytest.mark.long
def test_catalogue_objects_stand_on_the_floor_within_their_size_and_in_sight():
    task = svibjax.make({"objects": 6, "factors": SOLIDS | {"material": ["rubber", "wood"]}})
    batch = jax.device_get(task.batch(np.arange(200), outputs="boxes_3d"))
    size, is_listed = sizes(task, batch.source_factors), np.isin(batch.source_factors[..., 1], (1, 2))
    is_plain = is_listed & (batch.source_factors[..., 3] == 0)
    corners = batch.source_boxes_3d
    assert np.abs(corners[..., 2].min(axis=-1))[is_plain].max() < 0.02
    reach = np.linalg.norm(corners[..., :2] - batch.positions[:, :, None], axis=-1).max(axis=-1)
    assert (np.maximum(reach, corners[..., 2].max(axis=-1) / 2) / size)[is_plain] == pytest.approx(1, abs=0.05)
    pixels = np.stack([(batch.source_mask == slot + 1).sum(axis=(1, 2)) for slot in range(6)])
    assert pixels.min() > 0


def test_a_counterfactual_is_traceable_and_the_same_value_changes_nothing():
    task = svibjax.make(FILE)
    scene = sample(task).select(5)
    change = jax.jit(lambda slot, value: task.counterfactual(scene, slot, "shape", value))
    assert_same(change(1, scene.source_factors[1, 1].item()), scene)
    for value in range(3):
        changed = jax.device_get(change(1, value))
        expected = drift_step(changed.source_factors[None], scene.positions[None])[0][0]
        assert (changed.source_factors[1, 1], changed.target_factors.tolist()) == (value, expected.tolist())
    tied = scene.replace(positions=np.float32([(0.25, 0.25), (0.25, 0.75), (0.75, 0.25)]))
    untied = scene.replace(positions=np.float32([(0.25, 0.25), (0.25, 0.6), (0.75, 0.15)]))
    assert [task.counterfactual(each, 0, "shape", 1).valid.item() for each in (tied, untied)] == [False, True]
    assert not change(3, 0).valid
    assert not change(0, -1).valid


@pytest.mark.long
def test_a_solid_that_grows_to_hide_another_is_invalid():
    task = svibjax.make("svib/clevr/S-A", strict=False)
    scenes = sample(task)
    assert task.counterfactual(scenes, 0, "size", scenes.source_factors[:, 0, 2]).valid.all()
    grown = jax.device_get(task.render(task.counterfactual(scenes, 0, "size", 2.0), frames="source"))
    is_hidden = (grown.source_mask == 2).sum(axis=(1, 2)) < 100
    assert (is_hidden & (gaps(task, grown.source_factors, grown.positions, 1)[:, 0] >= 0)).any()
    assert not grown.valid[is_hidden].any()
