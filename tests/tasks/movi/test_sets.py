"""The tasks movi/a to movi/e: their recipes, motion, splits, rules and counterfactuals."""

import colorsys
import hashlib

import jax
import numpy as np
import pytest
from PIL import Image
from renderers.meshes import write_assets
from sklearn.ensemble import ExtraTreesClassifier

import svibjax
from svibjax import SvibjaxError
from svibjax.auditing.run import audit
from svibjax.physics.rigid import checks
from svibjax.tasks.movi import audit as family_audit
from svibjax.tasks.movi.sampler.simulation import WORLD, solver_states

ROWS = np.arange(8)


def sampled(task, batches=1):
    parts = [jax.device_get(task.sample(ROWS + 8 * number)) for number in range(batches)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *parts)


def names_of(task, clips, factor):
    """The value of one factor for each object that is present."""
    values = np.array(task.vocabulary[factor])
    return values[clips.factors[clips.object_present][:, list(task.vocabulary).index(factor)]]


def bind_set(task):
    return set(map(tuple, task.binds.tolist()))


@pytest.fixture(scope="module")
def task():
    return svibjax.make("movi/a", image_size=32)


@pytest.fixture(scope="module")
def clips(task):
    return sampled(task, 16)


def test_the_toss_follows_kubrics_recipe(task, clips):
    present = clips.object_present
    assert set(present.sum(axis=1)) == set(range(3, 11))
    assert (clips.tossed == present).all()
    places, speeds, sizes = clips.start_positions[present], clips.start_velocities[present], clips.sizes[present]
    reaches = np.abs(clips.start_rotations[present]).sum(axis=2) * sizes[:, None] / 2
    assert (places - reaches > np.array([-5, -5, 1]) - 1e-4).all()
    assert (places + reaches < 5 + 1e-4).all()
    assert np.abs(clips.start_rotations[present].mean(axis=0)).max() < 0.1
    own = speeds[:, :2] + places[:, :2]
    assert not speeds[:, 2].any()
    assert 3.9 < np.abs(own).max() <= 4
    assert own.std() == pytest.approx(8 / 12**0.5, rel=0.05)
    shifts = clips.camera_positions - (7.48113, -6.50764, 5.34367)
    assert -1e-5 < shifts.min() < 0.1 < 0.9 < shifts.max() < 1 + 1e-5

    is_metal = names_of(task, clips, "material") == "metal"
    volumes = np.vectorize({"cube": 1, "cylinder": np.pi / 4, "sphere": np.pi / 6}.get, [float])
    masses = np.where(is_metal, 2.7, 1.1) * volumes(names_of(task, clips, "shape")) * sizes**3
    np.testing.assert_allclose(sizes, names_of(task, clips, "size"), 1e-6)
    np.testing.assert_allclose(clips.masses[present], masses, 0.03)
    np.testing.assert_allclose(clips.frictions[present], np.where(is_metal, 0.4, 0.8), 1e-6)
    np.testing.assert_allclose(clips.restitutions[present], np.where(is_metal, 0.3, 0.7), 1e-6)


def test_an_object_that_touches_nothing_falls_freely_from_the_toss(clips):
    is_free = clips.object_present & ~clips.contacts[:, :3].any(axis=(1, 3))
    times = np.arange(1, 4)[:, None, None] / 12
    flights = clips.start_positions[is_free] + clips.start_velocities[is_free] * times - (0, 0, 5) * times**2
    assert is_free.sum() > 300
    np.testing.assert_allclose(clips.positions[:, :3].swapaxes(0, 1)[:, is_free], flights, atol=0.06)


def test_collisions_are_mutual_and_the_floor_carries_an_object_that_lies_on_it(clips):
    between = clips.collisions[..., :-1]
    np.testing.assert_allclose(between, between.swapaxes(2, 3), 1e-4, 1e-5)
    assert 3.5 < (between > 0).any(axis=1).sum() / 2 / len(between) < 6  # PyBullet has 4.8 pairs in a clip
    is_level = (np.abs(clips.velocities[:, -2:, :, 2]) < 1e-3).all(axis=1) & ~between[:, -1].any(axis=-1)
    is_lying = is_level & clips.object_present & (clips.collisions[:, -1, :, -1] > 0)
    assert is_lying.sum() > 50
    assert np.median(clips.collisions[:, -1, :, -1][is_lying] / clips.masses[is_lying]) == pytest.approx(10 / 12, 0.02)


def test_empty_slots_are_blank(clips):
    empty = ~clips.object_present
    assert (clips.factors[empty] == -1).all()
    assert (clips.rotations.swapaxes(1, 2)[empty] == np.eye(3)).all()
    assert not any(clips[name].swapaxes(1, 2)[empty].any() for name in ("positions", "velocities", "collisions"))


def test_the_mask_shows_each_object_where_the_camera_sees_its_centre(task, clips):
    drawn = jax.device_get(task.render(clips.select(ROWS)))
    assert drawn.frames.shape == (8, 24, 32, 32, 3)
    offsets = drawn.positions - drawn.camera_positions[:, :, None]
    forward = -drawn.camera_positions / np.linalg.norm(drawn.camera_positions, axis=-1, keepdims=True)
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right, axis=-1, keepdims=True)
    x, y, depth = ((offsets * axis[:, :, None]).sum(axis=-1) for axis in (right, np.cross(forward, right), forward))
    columns, rows = np.floor(16 + 35 * np.stack([x, y]) / depth).astype(int)
    is_in_view = drawn.object_present[:, None] & (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < 32)
    clip, time, slot = np.nonzero(is_in_view)
    ids = drawn.frames_mask[clip, time, rows[is_in_view], columns[is_in_view]]
    assert (ids > 0).mean() > 0.99
    assert (ids == slot + 1).mean() > 0.75


def test_the_stage_leads_one_frame_beyond_each_end(task, clips):
    clip = clips.select(0)
    clip = clip.replace(camera_positions=clip.camera_positions + np.arange(24, dtype=np.float32)[:, None])
    for time, name in ((-1, "start_positions"), (24, "end_positions")):
        scene = jax.jit(task.stage)(clip, time)
        np.testing.assert_allclose(scene.objects.position, clip[name], atol=0.01)
        np.testing.assert_allclose(scene.camera.position, clip.camera_positions[0] + time, atol=1e-4)


def test_the_labels_are_those_of_this_version(task, clips):
    digest = hashlib.sha256(clips.factors.astype("<i4").tobytes()).hexdigest()[:16]
    assert (task.version, digest) == (1, "fcf6321c0451a5bd")


@pytest.mark.parametrize("alpha", [0.0, 0.4])
def test_alpha_holds_binds_out_and_training_fixes_the_rule(alpha):
    rule = "mass = color + shape"
    train, test = (svibjax.make("movi/a", alpha=alpha, rule=rule, split=split) for split in ("train", "test"))
    assert not bind_set(train) & bind_set(test)
    assert {bind[:2] for bind in bind_set(test)} <= {bind[:2] for bind in bind_set(train)}
    for each in (train, test):
        drawn = sampled(each)
        assert set(map(tuple, drawn.factors[drawn.object_present].tolist())) <= bind_set(each)


def test_a_rule_assigns_its_properties_and_leaves_the_others():
    task = svibjax.make("movi/a", rule="mass = color + shape; bounce = size")
    clips = sampled(task)
    shape, color, size, material = clips.factors[clips.object_present].T
    np.testing.assert_allclose(clips.masses[clips.object_present], np.array([0.5, 1, 2, 4])[(color + shape) % 4])
    np.testing.assert_allclose(clips.restitutions[clips.object_present], np.array([0.1, 0.4])[size], 1e-6)
    np.testing.assert_allclose(clips.frictions[clips.object_present], np.array([0.4, 0.8])[material], 1e-6)


def toss_features(clips):
    """For each object that is present, its slot and its toss, and its clip's camera, lights and number of objects."""
    clip, slot = np.nonzero(clips.object_present)
    own = [clips[f"start_{name}"][clip, slot] for name in ("positions", "rotations", "velocities")]
    shared = [field[clip] for field in (clips.camera_positions[:, 0], clips.lights, clips.object_present.sum(axis=1))]
    return np.hstack([field.reshape(len(clip), -1) for field in (slot, *own, *shared)])


def probe(train, train_labels, test, test_labels):
    """The accuracy of a forest that is fitted on `train`."""
    forest = ExtraTreesClassifier(30, max_features=None, min_samples_leaf=5, random_state=0)
    return forest.fit(train, train_labels).score(test, test_labels)


@pytest.mark.slow
def test_only_its_parent_tells_a_hidden_property():
    views = []
    for split in ("train", "test"):
        clips = sampled(svibjax.make("movi/a", rule="mass = color", alpha=0.2, split=split), 24)
        factors = clips.factors[clips.object_present]
        others = np.c_[toss_features(clips), np.delete(factors, 1, axis=1)]
        views.append((others, np.c_[others, np.eye(8)[factors[:, 1]]], clips.masses[clips.object_present].astype(str)))
    (others, whole, masses), (test_others, test_whole, test_masses) = views
    assert probe(others, masses, test_others, test_masses) < 0.25 + 0.04
    assert probe(whole, masses, test_whole, test_masses) > 0.95


@pytest.mark.slow
def test_the_toss_does_not_tell_a_held_out_bind():
    splits = [sampled(svibjax.make("movi/a", holdout="color == red", split=split), 24) for split in ("train", "test")]
    firsts = [clips.object_present.nonzero()[1] == 0 for clips in splits]
    tosses = np.stack([toss_features(clips)[first] for clips, first in zip(splits, firsts, strict=True)], axis=1)
    colors = np.stack([clips.colors[:, 0] for clips in splits], axis=1)
    is_test = np.arange(192) % 2
    for features, low, high in ((tosses, 0.4, 0.6), (np.dstack([tosses, colors]), 0.95, 1)):
        fitted, scored = np.split(features.reshape(384, -1), 2)
        assert low <= probe(fitted, is_test, scored, is_test) <= high


def test_only_the_test_split_shows_a_holdout_and_each_of_its_clips_does():
    for split in ("train", "test_id", "test"):
        task = svibjax.make("movi/a", holdout="color == red and shape == cube", split=split)
        clips = sampled(task, 4)
        shows = ((clips.factors[..., 0] == 0) & (clips.factors[..., 1] == 6)).any(axis=1)
        assert (shows == (split == "test")).all()


def test_the_test_split_has_a_tenth_of_the_household_to_itself():
    train, test = (svibjax.make("movi/c", split=split) for split in ("train", "test"))
    shapes = [set(each.binds[:, 0]) for each in (train, test)]
    backgrounds = [set(each.splits.backgrounds) for each in (train, test)]
    assert [len(each) for each in (*shapes, *backgrounds)] == [33, 4, 10, 2]
    assert not shapes[0] & shapes[1]
    assert not backgrounds[0] & backgrounds[1]
    ruled = svibjax.make("movi/c", rule="mass = shape")  # the mass of a shape that was never seen could not be known
    assert len(set(ruled.binds[:, 0])) == 37


@pytest.mark.parametrize(
    ("task_id", "options", "words"),
    [
        ("a", {"objects": 25}, "objects is 25"),
        ("a", {"objects": range(1, 10**9)}, "objects is"),
        ("d", {"objects": 5}, "lower objects or resting"),
        ("d", {"test_objects": 9}, "lower test_objects or resting"),
        ("a", {"test_objects": 10}, "not held out"),
        ("a", {"length": 10**9}, "length is"),
        ("a", {"length": 4, "frames": [4]}, "frame is 4"),
        ("a", {"rule": "drag = color"}, "mass, bounce, friction"),
        ("c", {"rule": "mass = color"}, "color"),
        ("a", {"camera": "orbit"}, "Unknown camera"),
        ("b", {"backgrounds": "."}, "takes no backgrounds"),
        ("c", {"backgrounds": "no-such-folder"}, "no folder"),
    ],
)
def test_bad_options_are_refused(task_id, options, words):
    with pytest.raises(SvibjaxError, match=words):
        svibjax.make(f"movi/{task_id}", **options)


def test_removing_an_object_changes_only_what_it_touched(task, clips):
    clips = clips.select(ROWS)
    other = jax.device_get(task.counterfactual(clips, 1, remove=True))
    assert other.valid.all()
    assert not other.object_present[:, 1].any()
    assert not other.collisions[:, :, :, 1].any()
    has_touched = np.maximum.accumulate(clips.contacts[:, :, 1, :-1].any(axis=-1), axis=1)
    moved = np.delete(np.abs(other.positions - clips.positions), 1, axis=2).max(axis=(2, 3))
    assert not moved[~has_touched].any()
    assert moved[has_touched].max() > 0.5
    assert not np.any(task.counterfactual(other, 1, remove=True).valid)


def test_a_changed_object_gets_the_properties_of_its_new_factor(task, clips):
    clips = clips.select(ROWS)
    other = jax.device_get(task.counterfactual(clips, 0, "material", "metal"))
    was_metal = clips.factors[:, 0, 3] == 0
    assert 0 < was_metal.sum() < 8
    np.testing.assert_allclose(other.masses[:, 0] / clips.masses[:, 0], np.where(was_metal, 1, 2.7 / 1.1), 1e-5)
    assert ((other.positions == clips.positions).all(axis=(1, 2, 3)) == was_metal).all()
    for change in ({}, {"factor": "color"}, {"factor": "color", "value": 1, "remove": True}):
        with pytest.raises(SvibjaxError, match="one change"):
            task.counterfactual(clips, 0, **change)


def test_the_audit_measures_faults_that_are_put_into_a_clip(task, clips):
    clips = clips.select(ROWS)
    sound = family_audit.clues(task, clips)
    assert max(sound[name].max() for name in ("energy_gain", "jump", "tunnels")) <= 1e-3
    later = (np.arange(24) >= 20)[:, None, None] & clips.object_present[:, None, :, None]
    for name, field, change in (
        ("energy_gain", "velocities", (9, 0, 0)),
        ("jump", "positions", (30, 0, 0)),
        ("drawn_overlap", "positions", (0, 0, -0.6)),
    ):
        faulty = clips.replace(**{field: clips[field] + later * np.float32(change)})
        assert (family_audit.clues(task, faulty)[name] > 0.1).all(), name


@pytest.mark.slow
def test_resting_objects_lie_still_on_the_floor_and_the_camera_keeps_to_its_shell():
    task = svibjax.make("movi/e")
    clips = sampled(task, 2)
    is_resting = clips.object_present & ~clips.tossed
    assert set(clips.tossed.sum(axis=1)) == {1, 2, 3}
    assert set(is_resting.sum(axis=1)) <= set(range(10, 21))
    assert 0.75 <= clips.sizes[clips.object_present].min() < 0.9 < 2.9 < clips.sizes.max() <= 3
    is_left_alone = is_resting & ~clips.contacts[..., :-1].any(axis=(1, 3))
    moved = np.abs(clips.positions[:, -1] - clips.start_positions).max(axis=-1)
    assert is_left_alone.sum() > 100
    assert moved[is_left_alone].max() < 1e-5 < 0.5 < moved[is_resting].max()
    radii = np.linalg.norm(clips.camera_positions, axis=-1)
    paths = np.linalg.norm(clips.camera_positions[:, -1] - clips.camera_positions[:, 0], axis=-1)
    assert 7.7 < radii.min() < radii.max() < 12
    assert 2 < paths.max() < 4


@pytest.mark.long
def test_hues_fill_their_ranges_unless_a_split_or_a_rule_reads_them():
    for options, most in (({}, 0.5), ({"alpha": 0.6}, 0.0), ({"rule": "mass = color"}, 0.0)):
        clips = sampled(svibjax.make("movi/b", **options), 4)
        hues = np.array([colorsys.rgb_to_hsv(*color)[0] for color in clips.colors[clips.object_present]])
        shifts = (12 * hues - clips.factors[clips.object_present][:, 1] + 6) % 12 - 6
        assert np.abs(shifts).max() == pytest.approx(most, abs=0.03)
        assert (np.ptp(clips.floor_color, axis=1) == (most > 0)).all()


@pytest.mark.long
def test_a_longer_clip_continues_a_shorter_one(clips):
    longer = sampled(svibjax.make("movi/a", length=60))
    np.testing.assert_allclose(longer.positions[:, :24], clips.positions[:8], atol=1e-4)
    np.testing.assert_allclose(longer.positions[:, 24], clips.end_positions[:8], atol=1e-4)


@pytest.mark.long
def test_a_resting_object_that_changes_still_lies_on_the_floor():
    task = svibjax.make("movi/a", objects=1, resting=3)
    clips = sampled(task)
    for change in (("size", 0.7), ("shape", "sphere")):
        other = jax.device_get(task.counterfactual(clips, 2, *change))
        assert other.valid.any()
        np.testing.assert_allclose(other.start_positions[:, 2, 2], other.sizes[:, 2] / 2, atol=0.02)


@pytest.mark.long
def test_the_most_crowded_scene_has_room():
    assert sampled(svibjax.make("movi/c", objects=24, length=2, holdout="size > 2.8", split="test")).valid.all()


@pytest.mark.long
@pytest.mark.parametrize("name", "bcde")
def test_each_set_passes_its_audit(name):
    assert audit(svibjax.make(f"movi/{name}"), count=256, pictures=8).broken == ()


@pytest.mark.long
def test_a_users_meshes_and_panoramas_replace_the_catalogues(tmp_path):
    write_assets(tmp_path)
    (tmp_path / "own.toml").write_text('replace = true\n[thing]\nfile = "tyre.stl"\nsize = 20\n')
    (folder := tmp_path / "skies").mkdir()
    for name in ("red", "blue"):
        Image.new("RGB", (16, 8), name).save(folder / f"{name}.png")
    seen = []
    for split in ("train", "test"):
        task = svibjax.make("movi/c", catalogue=tmp_path / "own.toml", backgrounds=folder, split=split, image_size=32)
        clips = jax.device_get(task.batch(ROWS))
        (name,) = {task.codes["background"][code] for code in clips.background}
        assert task.vocabulary["shape"] == ("thing",)
        assert clips.frames[clips.frames_mask == 0].mean(axis=0).argmax() == {"red.png": 0, "blue.png": 2}[name]
        assert 0 < clips.positions[:, -1, :, 2][clips.object_present].min() < 1
        seen.append(name)
    assert sorted(seen) == ["blue.png", "red.png"]


@pytest.mark.long
@pytest.mark.parametrize(("name", "rows"), [("movi/c", [3011, 3714]), ("movi/e", [1125, 1223, 1246])])
def test_clips_that_crush_light_objects_or_pierce_thin_ones_keep_the_laws(name, rows):
    task = svibjax.make(name)
    clips = jax.device_get(task.sample(np.array(rows)))
    motion = task.cast.models.solids, *jax.device_get(solver_states(clips, task.cast.models))
    assert max(clips.overlaps.max(), checks.drawn_overlap(*motion).max()) < 0.055
    assert checks.energy_gain(*motion, WORLD).max() < 1e-4
    assert not checks.tunnels(*motion, np.pad(clips.contacts, [(0, 0), (1, 0), (0, 0), (0, 0)])).any()
