"""The spatial senses. Every batch has 30 examples, so that one compiled sampler serves them all."""

import csv
import dataclasses
import hashlib
import pickle
import re

import jax
import numpy as np
import pytest
from helpers import assert_same, run_python
from PIL import Image
from tasks.stupd import checker

import svibjax
from svibjax.cli.main import run
from svibjax.objects.facts import facts
from svibjax.tasks.stupd.prompts.choices import question
from svibjax.tasks.stupd.vocabulary import CATALOGUE, CHOICE_SETS, DYNAMIC, SPATIAL, STATIC
from svibjax.testing import check_fields

BATCH = 30
TASK = svibjax.make("stupd/spatial", difficulty="easy")
NAMES = TASK.vocabulary["category"]
GOLDEN = "70b451759d011ec9b60909f13a28304a"


def sample(task, count, unchecked=False):
    draw = (lambda indices: task.sample_unchecked(indices, None)) if unchecked else task.sample
    batches = [draw(np.arange(start, start + BATCH)) for start in range(0, count, BATCH)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)


def scene_of(example):
    return checker.scene_of(example, TASK.vocabulary["supercategory"], 30 if example.dynamic else 1)


def relations_of(scene):
    is_clip = len(scene.subjects[0].positions) > 1
    return (checker.dynamic_relations if is_clip else checker.static_relations)(scene)


def assert_labelled_truly(scenes):
    for row in np.flatnonzero(scenes.valid):
        scene = scene_of(scenes.select(row))
        assert relations_of(scene) | scene.faults() == {SPATIAL[scenes.relation[row]]}, scenes.index[row]


def examples_of(scenes, *relations, count=None):
    rows = [np.flatnonzero(scenes.relation == SPATIAL.index(name))[:count] for name in relations]
    assert all(map(len, rows))
    return [(SPATIAL[scenes.relation[row]], scenes.select(row)) for row in np.concatenate(rows)]


def digest(scenes):
    fields = [scenes.relation, scenes.subject, scenes.object, scenes.variants[..., :2], scenes.background]
    return hashlib.sha256(b"".join(np.asarray(field, "<i4").tobytes() for field in fields)).hexdigest()[:16]


@pytest.fixture(scope="module")
def scenes():
    return sample(TASK, 6000)


def test_classes_are_the_published_strings_in_sorted_order():
    assert (len(STATIC), len(DYNAMIC), list(SPATIAL)) == (14, 16, sorted(SPATIAL))
    assert SPATIAL[:3] + SPATIAL[-1:] == ("above", "against", "against_leaning", "with")
    assert TASK.split_sizes["train"] + TASK.split_sizes["test"] == 150_000


def test_the_checker_finds_the_label_and_nothing_else(scenes):
    assert scenes.valid.all()
    assert_labelled_truly(scenes.select(slice(1200)))


@pytest.mark.long
def test_the_checker_agrees_on_a_thousand_examples_of_each_sense():
    scenes = sample(svibjax.make("stupd/spatial", split="test", seed=1), 30_000)
    assert (np.bincount(scenes.relation) == 1000).all()
    assert_labelled_truly(scenes)


def test_reversing_time_changes_labels_as_it_should(scenes):
    opposites = checker.OPPOSITES | {later: earlier for earlier, later in checker.OPPOSITES.items()}
    for name, example in examples_of(scenes, *(name for name in DYNAMIC if name != "into_crash"), count=20):
        assert relations_of(scene_of(example).backwards()) == {opposites.get(name, name)}


def test_swapping_subject_and_object_changes_labels_as_it_should(scenes):
    for name, example in examples_of(scenes, "above", "below", count=50):
        assert relations_of(scene_of(example).swapped()) == {"above", "below"} - {name}
    for name, example in examples_of(scenes, "with", "against", count=20):
        assert relations_of(scene_of(example).swapped()) == {name}
    for name, example in examples_of(scenes, "behind", "in_front_of", count=100):
        assert relations_of(scene_of(example).swapped()) == {"behind", "in_front_of"} - {name}


def test_a_mirror_changes_no_label(scenes):
    flip = np.array([-1, 1, 1])
    for name, example in examples_of(scenes, *SPATIAL, count=4):
        mirrored = {field: example[field] * flip for field in ("positions", "part_centers", "camera_position")}
        mirrored |= {field: example[field] * flip * flip[:, None] for field in ("rotations", "part_rotations")}
        mirrored |= {"camera_rotation": example.camera_rotation * flip * flip[:, None]}
        assert relations_of(scene_of(example.replace(cavity=example.cavity * [flip, [1, 1, 1]], **mirrored))) == {name}


@pytest.mark.parametrize(
    ("relation", "shift", "fault"),
    [
        ("on", 0.2, set()),
        ("on", -0.2, {"overlap"}),
        ("onto", 0.2, set()),
        ("inside", 2, set()),
        ("by", -1, {"underground"}),
    ],
)
def test_the_checker_notices_a_subject_out_of_place(scenes, relation, shift, fault):
    for _, example in examples_of(scenes, relation, count=10):
        positions = example.positions.copy()
        positions[:, 0, 2] += shift * np.linalg.norm(example.sizes[0]) / 2
        scene = scene_of(example.replace(positions=positions))
        assert fault <= scene.faults()
        assert fault or relation not in relations_of(scene)


def test_a_thing_on_a_chair_rests_on_its_seat_and_not_on_its_box(scenes):
    rows = np.flatnonzero((scenes.relation == SPATIAL.index("on")) & (scenes.object == NAMES.index("chair")))
    assert len(rows) > 5
    bottoms = scenes.positions[rows, 0, 0, 2] - scenes.sizes[rows, 0, 2] / 2
    assert (abs(bottoms / scenes.sizes[rows, 1, 2] - 0.52) < 0.04).all()
    assert [NAMES.index("pillow"), SPATIAL.index("on"), NAMES.index("chair")] in TASK.binds.tolist()


def test_whatever_is_in_the_air_falls_at_one_g(scenes):
    for name, example in examples_of(scenes, "up", "down", "over", "onto", "off", "into", "out_of", count=30):
        flight = np.float64(example.positions[-14:, 0] if name in ("off", "out_of") else example.positions[:14, 0])
        pull = 2 * np.polyfit(np.arange(14) * example.seconds / 29, flight, 2)[0]
        np.testing.assert_allclose(pull, [0, 0, -9.81], atol=0.02)


def test_a_crash_keeps_momentum_loses_energy_and_never_turns_the_subject_back(scenes):
    for _, example in examples_of(scenes, "into_crash"):
        steps, masses = np.diff(np.float64(example.positions[:, :2]), axis=0), np.float64(example.masses)
        momenta = (steps * masses[:, None]).sum(axis=1)
        assert np.abs(momenta - momenta[0]).max() < 1e-3 * np.linalg.norm(momenta[0])
        energies = (steps**2 * masses[:, None]).sum(axis=(1, 2))
        assert energies[-1] < 0.9 * energies[0]
        assert steps[-1, 0] @ steps[0, 0] > 0


def test_every_run_of_thirty_holds_every_sense_and_strides_stay_balanced(scenes):
    assert (np.sort(scenes.relation.reshape(-1, 30)) == np.arange(30)).all()
    assert len(set(scenes.relation[::30])) == 30
    late = TASK.sample(np.arange(30) + 30 * (2**32 // 30))  # across the end of the low word
    assert sorted(np.asarray(late.relation)) == list(range(30))


def test_each_sense_draws_its_own_binds_evenly(scenes):
    drawn, binds = np.stack([scenes.subject, scenes.relation, scenes.object], axis=1), TASK.binds
    assert set(map(tuple, drawn)) <= set(map(tuple, binds))
    for name in ("inside", "up", "through"):
        own = binds[binds[:, 1] == SPATIAL.index(name)]
        counts = (drawn[:, None] == own).all(axis=-1).sum(axis=0)
        assert counts.var() < 1.8 * counts.mean()


def rival_groups(scenes):
    """For each choice set, the examples of each of its senses."""
    return [[scenes.select(scenes.relation == SPATIAL.index(name)) for name in senses] for senses in CHOICE_SETS]


def test_the_senses_of_a_question_have_one_scale(scenes):
    for groups in rival_groups(scenes):
        scales = []
        for each in groups:
            depths = ((each.positions[:, 0, 0] - each.camera_position[:, 0]) * each.camera_rotation[:, 0, 2]).sum(-1)
            scales.append(np.log(each.focal * np.linalg.norm(each.sizes[:, 0], axis=-1) / depths).mean())
        assert np.ptp(scales) < 0.2, SPATIAL[groups[0].relation[0]]


def test_the_place_of_one_box_says_little_of_a_still(scenes):
    """Were each scene framed tightly, the upper box would be in the upper half, and a contained one in the middle."""

    def centers(name):
        boxes = scenes.projected_boxes[scenes.relation == SPATIAL.index(name), 0, 0]
        return (boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5

    assert (centers("above")[:, 1] > 0).mean() > 0.25 < (centers("below")[:, 1] < 0).mean()
    assert abs(centers("inside")[:, 0]).mean() == pytest.approx(abs(centers("outside")[:, 0]).mean(), abs=0.04)


def test_facing_does_not_show_where_a_thing_is_going(scenes):
    for name in ("towards", "from", "by", "over", "into_crash", "with", "against"):
        own = scenes.select(scenes.relation == SPATIAL.index(name))
        step, facing = own.positions[:, 1, 0] - own.positions[:, 0, 0], own.rotations[:, 0, 0, :, 0]
        turns = np.arctan2(step[:, 1], step[:, 0]) - np.arctan2(facing[:, 1], facing[:, 0])
        assert abs(np.exp(1j * turns).mean()) < 0.2, name


def test_the_order_of_slots_changes_no_label_and_no_question(scenes):
    order = np.array([0, 1, *range(9, 1, -1)])
    for name, example in examples_of(scenes, "among", "around_static", "between", "all_over", count=5):
        fields = {field: example[field][order] for field in ("roles", "categories", "sizes")}
        shuffled = example.replace(
            **fields, **{field: example[field][:, order] for field in ("positions", "rotations", "projected_boxes")}
        )
        assert relations_of(scene_of(shuffled)) == {name}
        assert question(TASK, 0, shuffled) == question(TASK, 0, example)


def test_camera_light_colour_and_place_do_not_tell_the_senses_of_a_question_apart(scenes):
    kept = scenes.select(~scenes.fallback)
    assert len(kept.valid) > 0.99 * len(scenes.valid)
    looks = [kept.camera_rotation[:, 0, :, 2], kept.focal, kept.sun, kept.light, kept.background, kept.place]
    for senses in CHOICE_SETS:
        own = np.isin(kept.relation, [*map(SPATIAL.index, senses)])
        for values in np.column_stack([*looks, kept.colors[:, 0, 0], (kept.furniture >= 0).sum(axis=1)])[own].T:
            groups = [values[kept.relation[own] == SPATIAL.index(name)] for name in senses]
            assert max(abs(each.mean() - values.mean()) * len(each) ** 0.5 for each in groups) <= 4.2 * values.std()
    assert len(set(kept.place)) == len(TASK.vocabulary["place"])


def test_sizes_stay_near_the_real_ones(scenes):
    factors = scenes.sizes[:, 0] / facts(CATALOGUE).size[scenes.variants[:, 0]]
    np.testing.assert_allclose(factors, np.tile(factors[:, :1], 3), rtol=1e-4)
    assert (abs(np.log(factors)) < np.log(1.2)).mean() > 0.95


def test_examples_never_change(scenes):
    held_out = sample(svibjax.make("stupd/spatial", split="test", alpha=0.2, seed=5), 30)
    assert digest(scenes.select(slice(300))) + digest(held_out) == GOLDEN


@pytest.mark.long
def test_global_flags_and_devices_change_no_example(scenes, tmp_path):
    run_python(
        f"""
        import re, jax, numpy as np, svibjax
        task = svibjax.make("stupd/spatial", difficulty="easy", image_size=16, frames=0)
        compiled = jax.jit(task.batch).lower(np.arange(304)).compile()
        assert not re.search("all-reduce|all-gather|all-to-all|collective-permute", compiled.as_text())
        np.savez("{tmp_path}/batch", **compiled(np.arange(304)))
        """,
        JAX_ENABLE_X64="1",
        JAX_THREEFRY_PARTITIONABLE="0",
        JAX_NUM_CPU_DEVICES="8",
    )
    other, own = svibjax.Clips(np.load(tmp_path / "batch.npz")), scenes.select(slice(304))
    assert digest(other) == digest(own)
    assert {name: other[name].dtype for name in own} == {name: own[name].dtype for name in own}
    assert np.isclose(other.positions, own.positions, atol=1e-3).all(axis=(1, 2, 3)).mean() > 0.98


@pytest.mark.parametrize("task_id", ["stupd/static", "stupd/dynamic"])
@pytest.mark.long
def test_the_last_resort_keeps_the_label_or_is_refused(task_id):
    task = svibjax.make(task_id, difficulty="easy")
    task._scene_sampler = dataclasses.replace(task._scene_sampler, retries=0)
    scenes = sample(task, 600, unchecked=True)
    assert scenes.fallback.all()
    assert scenes.valid.mean() > 0.8
    assert set(scenes.relation[scenes.valid]) == set(map(SPATIAL.index, task.options["relations"]))
    assert_labelled_truly(scenes)
    if task_id == "stupd/static":  # the last resort of a clip all but never fails
        with pytest.raises(svibjax.SvibjaxError, match="no valid scene"):
            sample(task, 600)


def test_alpha_holds_out_combinations_and_shows_every_name():
    def binds(split, alpha, **options):
        return set(map(tuple, svibjax.make("stupd/spatial", split=split, alpha=alpha, **options).binds))

    everything, test = binds("test", None), binds("test", 0.0)
    trains = [binds("train", alpha) for alpha in (0.0, 0.3, 0.8)]
    assert trains[0] < trains[1] < trains[2] == everything - test
    assert test == binds("test", 0.8) != binds("test", 0.8, split_seed=1)
    assert len(test) / len(everything - trains[0]) == pytest.approx(0.2, abs=0.025)
    assert len(trains[1] - trains[0]) / len(everything - trains[0]) == pytest.approx(0.3, abs=0.04)
    for column in range(3):
        assert {bind[column] for bind in trains[0]} == {bind[column] for bind in everything}
    assert {name for bind in trains[0] for name in bind[::2]} == {name for bind in everything for name in bind[::2]}
    for split, allowed in (("val", trains[1]), ("test", test)):
        scenes = sample(svibjax.make("stupd/spatial", split=split, alpha=0.3), 300)
        assert set(zip(scenes.subject, scenes.relation, scenes.object, strict=True)) <= allowed
        assert (np.bincount(scenes.relation) == 10).all()


@pytest.mark.parametrize("split_seed", range(8))
def test_every_split_seed_holds_out_a_pair_for_every_sense(split_seed):
    task = svibjax.make("stupd/spatial", split="test", alpha=0.2, split_seed=split_seed)
    assert len(set(task.binds[:, 1])) == 30


def test_alpha_may_change_from_batch_to_batch():
    indices, task = np.arange(BATCH), svibjax.make("stupd/spatial", alpha=0.8)
    assert_same(task.sample(indices, alpha=0.1), svibjax.make("stupd/spatial", alpha=0.1).sample(indices))
    sizes = jax.jit(lambda alpha: task._split.pools(alpha).sizes)(0.1)
    np.testing.assert_array_equal(sizes, np.bincount(svibjax.make("stupd/spatial", alpha=0.1).binds[:, 1]))
    with pytest.raises(svibjax.SvibjaxError, match="holds binds out"):
        TASK.sample(indices, alpha=0.1)


def test_splits_and_seeds_give_other_examples_and_a_selection_only_its_own(scenes):
    for options in ({"split": "test"}, {"seed": 1}):
        assert not (sample(svibjax.make("stupd/spatial", **options), 30).sun == scenes.sun[:30]).any()
    task = svibjax.make("stupd/static", relations=["ON", "beside"], categories=["chair", "pillow", "cat"], frames=0)
    assert {SPATIAL[relation] for relation in task.binds[:, 1]} == {"on", "beside"}
    assert {NAMES[name] for name in task.binds[:, ::2].ravel()} == {"chair", "pillow", "cat"}
    assert len(task) == 8000
    assert pickle.loads(pickle.dumps(task)).fingerprint == task.fingerprint != svibjax.make("stupd/static").fingerprint


@pytest.mark.parametrize(
    ("task_id", "options", "message"),
    [
        ("spatial", {"relations": ["ontop"]}, "Did you mean 'onto'"),
        ("static", {"relations": "into"}, "Unknown relation 'into'"),
        ("temporal", {"relations": "on"}, "Unknown relation 'on'"),
        ("spatial", {"relations": []}, "No relation is chosen"),
        ("spatial", {"relations": 3}, "no relation name"),
        ("spatial", {"categories": ["chiar"]}, "Did you mean 'chair'"),
        ("static", {"categories": ["mug", "bus"], "relations": "on"}, "no valid pair for 'on'"),
        ("temporal", {"categories": "tunnel"}, "no valid pair"),
        ("static", {"categories": "mug", "relations": "beside"}, "no valid pair for 'beside'"),
        ("dynamic", {"relations": ["up", "down"], "alpha": 0.2, "split": "test"}, "too few combinations"),
        ("temporal", {"strict": True}, "Unknown option 'strict'"),
        ("dynamic", {"frames": [0, 30]}, "0 to 29"),
        ("dynamic", {"frames": []}, "frames is empty"),
        ("temporal", {"frames": 5}, "add 0"),
        ("temporal", {"rules": "old"}, "clean, published"),
        ("static", {"rules": "clean"}, "Unknown option 'rules'"),
    ],
)
def test_bad_selections_are_refused_at_make(task_id, options, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make(f"stupd/{task_id}", **options)


def rendered(scenes, frames):
    outputs = ("amodal_masks", "boxes_2d", "depth", "camera_matrices")
    for start in range(0, len(scenes.valid), BATCH):
        yield jax.device_get(TASK.render(scenes.select(slice(start, start + BATCH)), frames=frames, outputs=outputs))


def assert_visible(batch):
    """In a still, and at both ends of a clip; and in at least half of a clip's frames, outside tunnels."""
    shown = (batch.masks[:, :, None] == np.arange(1, 11)[:, None, None]).sum(axis=(-2, -1))
    least = np.where((batch.roles > 0).sum(axis=1) > 2, 0.0005, 0.002)[:, None, None] * 128**2
    is_seen = (shown >= least) & (shown >= 0.25 * batch.amodal_masks[:, :, :10].sum(axis=(-2, -1)))
    all_seen = (is_seen | (batch.roles == 0)[:, None]).all(axis=-1) | ~batch.frame_valid
    assert all_seen[:, [0, -1]].all(), batch.index[~all_seen[:, [0, -1]].all(axis=1)]
    assert (all_seen.mean(axis=1)[batch.relation != SPATIAL.index("through")] >= 0.5).all()


@pytest.mark.long
def test_subject_and_object_are_visible_where_the_geometry_says(scenes):
    for batch in rendered(scenes.select(slice(300)), (0, 10, 19, 29)):
        assert_visible(batch)
        assert (batch.frame_valid == (batch.dynamic[:, None] | (np.arange(4) == 0))).all()
        assert not batch.images[~batch.frame_valid].any()
        is_shown = batch.boxes_2d[:, :, :10, 2] > 0
        margins = ((batch.projected_boxes[:, [0, 10, 19, 29]] * 128 - batch.boxes_2d[:, :, :10]) * [-1, -1, 1, 1])[
            is_shown
        ]
        assert margins.min() > -2  # the natural look's details may stand a little proud of the part boxes
        assert np.median(margins) < 1.5
        for row in range(BATCH):
            rows, columns = np.nonzero(batch.masks[row, 0] == 1)
            rays = (
                np.stack([columns + 0.5, rows + 0.5, 1 + 0 * rows], axis=1) @ np.linalg.inv(batch.intrinsics[row, 0]).T
            )
            points = rays * batch.depth[row, 0, rows, columns, None] @ batch.camera_rotation[row, 0]
            local = (points + batch.camera_position[row, 0] - batch.positions[row, 0, 0]) @ batch.rotations[row, 0, 0]
            assert (
                np.quantile((abs(local) - batch.sizes[row, 0] / 2).max(axis=1), 0.9) < 0.02 * batch.sizes[row, 0].max()
            )


@pytest.mark.long
def test_a_thousand_examples_of_each_sense_are_visible():
    for batch in rendered(sample(svibjax.make("stupd/spatial", split="test", seed=1), 30_000), (0, 10, 19, 29)):
        assert_visible(batch)


def test_scenes_of_another_task_are_refused(scenes):
    with pytest.raises(svibjax.SvibjaxError, match="no scenes of stupd/static"):
        svibjax.make("stupd/static").render(scenes)
    with pytest.raises(svibjax.SvibjaxError, match="not in the catalogue"):
        TASK.render(scenes.replace(variants=scenes.variants + 1000))


def test_an_export_has_the_published_layout_and_reads_back(tmp_path, scenes):
    command = ["generate", "stupd/spatial", "--count", "30", "--image-size", "48", "--frames", "0,14,29"]
    command += ["--difficulty", "easy", "--out"]
    assert run([*command, str(tmp_path)]) == 0
    batch = jax.device_get(TASK.render(scenes.select(slice(30)), image_size=48, frames=(0, 14, 29), outputs="boxes_2d"))
    assert sorted(path.stem for path in (tmp_path / "annotations").iterdir()) == list(SPATIAL)
    with (tmp_path / "annotations/up.csv").open(newline="") as file:
        (cells,) = csv.DictReader(file)
    assert [name for name, cell in cells.items() if not cell] == ["object_category", "object_supercategory"]
    assert re.fullmatch(r"\[(\{'x': \S+, 'y': \S+, 'z': \S+\}(, )?){3}\]", cells["subject_position3d"])

    rows = svibjax.read_stupd(tmp_path).spatial
    for name, example in examples_of(batch, *SPATIAL):
        (row,) = rows[name]
        assert row.subject.category == NAMES[example.subject]
        assert (row.object and row.object.category) == (NAMES[example.object] if example.object >= 0 else None)
        np.testing.assert_array_equal(
            [Image.open(path) for path in row.image_paths], example.images[example.frame_valid]
        )
        assert len(row.instances) == (example.roles > 0).sum()
        for path, box, position in zip(row.mask_paths, row.subject.boxes, row.subject.positions, strict=True):
            shown = Image.fromarray(np.array(Image.open(path)) == 1).getbbox()
            assert (box and (box[0], box[1], box[0] + box[2], box[1] + box[3])) == shown
            if box and name in ("above", "up", "beside"):
                x, y, z = np.array(position) * (row.camera["focal"], -row.camera["focal"], 1)
                assert abs(48 * (0.5 + np.array([x, y]) / z) - (np.array(box[:2]) + np.array(box[2:]) / 2)).max() < 5

    before = {path: path.read_bytes() for path in tmp_path.rglob("*.csv")}
    (tmp_path / "annotations/on.csv").unlink()
    assert run([*command, str(tmp_path)]) == 0
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.csv")} == before
    assert run([*command, str(tmp_path), "--relations", "on, up"]) == 2


@pytest.mark.long
def test_preview_writes_a_sheet_and_an_animation_and_spares_other_files(tmp_path, capsys):
    command = ["preview", "stupd/spatial", "--count", "30", "--image-size", "48", "--frames", "0,14,29", "--out"]
    for _ in range(2):
        assert run([*command, str(tmp_path / "a.png")]) == 0
    assert Image.open(tmp_path / "a-stupd-spatial.gif").n_frames == 3
    Image.new("P", (4, 4)).save(tmp_path / "b-stupd-spatial.gif")
    assert run([*command, str(tmp_path / "b.png")]) == 2
    assert "left alone" in capsys.readouterr().err
    assert not (tmp_path / "b.png").exists()


def test_fields_have_their_annotated_shapes(scenes):
    check_fields(TASK, scenes)
