"""The natural look and users' catalogues, in each family."""

import json
import pickle
import shutil

import jax
import numpy as np
import pytest
from helpers import assert_same
from renderers.meshes import write_assets
from scipy.stats import chi2_contingency
from tasks.motion import checker as motion_checker
from tasks.motion.test_questions import record
from tasks.stupd import checker as stupd_checker
from tasks.vsr import checker as caption_checker
from tasks.vsr.drawing import BATCH, GEOMETRY, draw, make

import svibjax
from svibjax.auditing.results import Status
from svibjax.auditing.run import audit
from svibjax.cli.main import run
from svibjax.objects.sources import Source

CATALOGUE = """
[duck]
file = "duck.glb"
noun = "Rubber Duck"
size = 25
front = "z"
role = "animal"

[table]
file = "desk.stl"
size = 120

[tub]
file = "tub.ply"
size = 60
role = "container"

[rock]
file = ["rock.obj", "rock.obj"]
size = 30

[spire]
file = "spire.stl"
size = 900
role = "grounded"
"""
OWN = {"duck", "table", "tub", "rock", "spire"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_assets(tmp_path_factory.mktemp("objects"))
    (folder / "catalogue.toml").write_text(CATALOGUE)
    return folder


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.mark.xdist_group("captions")
def test_the_natural_look_changes_only_colours_and_backgrounds_and_alike_in_a_pair():
    task = make(look="Natural")
    default, natural = draw(make(), 10), draw(task, 10)
    assert_same(
        *(
            {name: field for name, field in each.items() if name not in ("colors", "background")}
            for each in (default, natural)
        )
    )
    assert natural.label[::2].sum() + natural.label[1::2].sum() == 5 * BATCH
    assert_same(*({name: natural[name][first::2] for name in ("colors", "background")} for first in range(2)))
    nouns, settings = np.array(task.vocabulary["noun"]), np.array(task.vocabulary["background"])[natural.background]
    is_plain_horse = (nouns[natural.categories] == "horse") & (natural.color_names < 0)  # neither "black" nor "white"
    red, green, blue = natural.colors[:, :, 0][is_plain_horse].T
    assert len(red) > 20 and (red > green).all() and (green > blue).all()
    is_homely = np.isin(
        nouns[natural.categories[:, :2]], ("sofa", "bed", "chair", "table", "lamp", "cabinet", "mug")
    ).all(axis=1)
    assert is_homely.any() and set(settings[is_homely]) <= {"oak", "pine", "carpet", "office", "tiles", "concrete"}
    assert len(set(settings)) == 12
    assert_same(jax.device_get(task.sample(np.arange(BATCH))), natural.select(slice(BATCH)))


def test_no_object_has_the_colour_of_its_container():
    task = svibjax.make("stupd/spatial")
    batches = [jax.device_get(task.sample(np.arange(start, start + 30))) for start in range(0, 1800, 30)]
    senses = [task.vocabulary["relation"].index(name) for name in ("inside", "outside", "into", "out_of")]
    tones = np.concatenate([each.colors[np.isin(each.relation, senses), :2, 0] for each in batches]) ** (1 / 2.2)
    assert len(tones) == 240 and abs(tones[:, 0] - tones[:, 1]).max(axis=1).min() > 0.08


@pytest.mark.parametrize("task_id", ["stupd/spatial", "stupd/temporal", "vsr/random", "vsr/plain", "motion/qa"])
def test_a_look_or_a_catalogue_is_another_task(task_id, folder, copy):
    default, *others = (svibjax.make(task_id, **options) for options in ({}, {"look": "flat"}, {"catalogue": folder}))
    assert (default.options["look"], default.options["catalogue"]) == ("natural", None)
    assert len({task.fingerprint for task in (default, *others)}) == 3
    assert svibjax.make(task_id, catalogue=copy / "catalogue.toml").fingerprint == others[1].fingerprint
    assert len(repr(others[1])) < 200
    assert pickle.loads(pickle.dumps(others[1])).fingerprint == others[1].fingerprint
    with pytest.raises(svibjax.SvibjaxError, match="Did you mean 'natural'"):
        svibjax.make(task_id, look="natura")


def test_the_boxes_the_seat_and_the_hollow_are_the_meshes(folder):
    task = svibjax.make("stupd/static", catalogue=folder)
    shapes, row = task.catalogue.shapes, task.vocabulary["variant"].index
    desk, tub, duck = row("table/0"), row("tub/0"), row("duck/0")
    np.testing.assert_allclose(shapes.size[[desk, tub]], [[1.2, 0.8, 0.7], [0.6, 0.6, 0.2]], atol=2e-3)
    np.testing.assert_allclose(shapes.seat[desk], [[0, 0, 0.35], [0.6, 0.4, 0]], atol=0.01)
    assert 8 * shapes.boxes.half[desk].prod(axis=1).sum() < 0.4 * 1.2 * 0.8 * 0.7  # there is room under it
    assert not shapes.seat[duck].any() and shapes.size[duck].argmax() == 0
    center, half = shapes.cavity[tub]
    assert center[2] - half[2] == pytest.approx(-0.085, abs=0.025)
    assert 0.2 < np.hypot(*(np.abs(center[:2]) + half[:2])) < 0.26  # its corners are within the wall


def test_own_objects_join_ours_or_take_their_place(folder, copy):
    nouns = svibjax.make("vsr/random", catalogue=folder).vocabulary["noun"]
    assert {"rubber duck", "cat"} < set(nouns) and nouns.count("table") == 1
    assert svibjax.make("motion/qa", catalogue=folder).pools.actors[-2:] == ("duck", "rock")
    (copy / "catalogue.toml").write_text(f"replace = true\n{CATALOGUE}")
    assert svibjax.make("motion/qa", catalogue=copy).pools.actors == ("duck", "rock")
    assert set(svibjax.make("stupd/static", catalogue=copy, relations="above").vocabulary["category"]) == {
        *OWN,
        "track",
        "tunnel",
        *("balloon", "butterfly", "drone", "helicopter", "kite"),
    }
    (copy / "catalogue.toml").write_text(
        'replace = true\n[teapot]\nfile = "rock.obj"\nsize = 20\n[b]\nfile = "rock.obj"\nsize = 20'
    )
    for task_id in ("stupd/static", "vsr/random"):
        with pytest.raises(svibjax.SvibjaxError, match="cannot show") as caught:
            _ = svibjax.make(task_id, catalogue=copy).binds
        rest = str(caught.value).split("--relations '")[1].removesuffix("'.").split(",")
        assert len(svibjax.make(task_id, catalogue=copy, relations=rest).binds)
    assert "lid" not in svibjax.make("vsr/random", catalogue=copy, relations="above").vocabulary["noun"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists 0 meshes"),
        ('[a]\nfile = "rock.obj"', "size is missing"),
        ('[a]\nfile = "none.obj"\nsize = 9', "no such file"),
        ("[a]\nfile = 3\nsize = 9", "file is 3"),
        ('[a]\nfile = "rock.obj"\nsize = "9 cm"', "use a number"),
        ('[a]\nfile = "rock.obj"\nsize = 9\nfronted = true', "Did you mean 'front'"),
        ('[a]\nfile = "rock.obj"\nsize = 9\nrole = "container"', "no floor with walls"),
        ('[a]\nfile = "rock.obj"\nsize = 9\nnoun = "=cmd()"', "one to four words"),
        ('[cube]\nfile = "rock.obj"\nsize = 9', "another name"),
        ('[a]\nfile = "rock.obj"\nsize = 9\n[b]\nfile = "rock.obj"\nsize = 9\nnoun = "A"', "its name or noun"),
        ('[a]\nfile = "rock.obj"\nsize = 9\nreplace = true', "Unknown key"),
    ],
)
def test_a_bad_catalogue_gets_one_clear_error(copy, text, cause):
    (copy / "catalogue.toml").write_text(text)
    with pytest.raises(svibjax.SvibjaxError, match=cause) as caught:
        svibjax.make("vsr/random", catalogue=copy)
    assert "catalogue.toml" in str(caught.value)


def test_stored_options_need_no_files_and_a_changed_file_is_not_drawn(copy):
    task = svibjax.make("stupd/static", catalogue=copy)
    shutil.copy(copy / "tyre.stl", copy / "desk.stl")
    again = svibjax.make(task.id, **json.loads(json.dumps(task.options)))
    assert again.fingerprint == task.fingerprint != svibjax.make(task.id, catalogue=copy).fingerprint
    with pytest.raises(svibjax.SvibjaxError, match=r"desk\.stl.*has changed"):
        Source(**again.catalogue.entries["table/0"][1]["mesh"]).read_mesh(str(copy))


@pytest.mark.slow
def test_an_export_of_own_objects_in_the_natural_look_opens_without_them_and_resumes_with_no_others(
    copy, tmp_path, capsys
):
    (copy / "catalogue.toml").write_text(f"replace = true\n{CATALOGUE}")
    command = ["generate", "stupd/static", "--catalogue", str(copy), "--look", "natural", "--relations", "on,inside"]
    command += ["--image-size", "64", "--out", str(out := tmp_path / "out"), "--count"]
    assert run([*command, "8"]) == 0
    (copy / "rock.obj").write_text((copy / "rock.obj").read_text() + "\n")
    assert run([*command, "12"]) != 0
    assert "catalogue" in capsys.readouterr().err
    shutil.rmtree(copy)
    export = svibjax.load(out)
    assert len(export) == 8 and "sha256" in (out / ".svibjax.json").read_text()
    ducks = [example for example in export if export.task.vocabulary["category"][example.subject] == "duck"]
    red, _, blue = np.median(ducks[0].images[ducks[0].masks == 1], axis=0)
    assert red > 1.8 * blue
    assert min((example.masks == slot).sum() for example in export for slot in (1, 2)) >= 8


def wrong_labels(task, scenes):
    """By the family's independent checker."""
    names, examples = task.vocabulary, list(map(scenes.select, range(len(scenes.valid))))
    if task.id.startswith("motion"):
        return [one.index for one in examples if motion_checker.faults(one, record(one))]
    if task.id.startswith("vsr"):

        def label(one):
            nouns = [names["noun"][number] if number >= 0 else None for number in one.categories]
            scene = {name: one[name].astype(float) for name in GEOMETRY} | {"nouns": nouns}
            return caption_checker.label(scene, names["relation"][one.relation], names["true_in"][one.true_in])

        return [one.index for one in examples if label(one) is not bool(one.label)]

    def relations(one):
        scene = stupd_checker.scene_of(one, names["supercategory"], 30 if one.dynamic else 1)
        return (stupd_checker.dynamic_relations if one.dynamic else stupd_checker.static_relations)(
            scene
        ) | scene.faults()

    return [one.index for one in examples if relations(one) != {names["relation"][one.relation]}]


def sampled(task, batches=4):
    drawn = [jax.device_get(task.sample(256 * number + np.arange(256))) for number in range(batches)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *drawn)


@pytest.mark.long
@pytest.mark.parametrize("is_own", [False, True], ids=["natural", "own"])
@pytest.mark.parametrize("task_id", ["stupd/spatial", "vsr/random", "motion/qa"])
def test_the_audit_and_the_checker_pass(task_id, is_own, folder):
    task = svibjax.make(task_id, **({"catalogue": folder} if is_own else {"look": "natural"}))
    scenes = sampled(task)
    assert wrong_labels(task, scenes) == []
    if is_own:
        shown = np.array(task.vocabulary["variant"])[scenes.variants[scenes.variants >= 0]]
        assert {name.split("/")[0] for name in shown} >= OWN
    elif task_id == "stupd/spatial":
        brightness = scenes.colors[:, 0, 0].sum(axis=1)
        usual = np.array([np.median(brightness[scenes.subject == noun]) for noun in scenes.subject])
        counts = np.histogram2d(scenes.relation, (brightness > usual).astype(int), (30, 2))[0]
        assert chi2_contingency(counts).pvalue > 1e-3
    assert [check for check in audit(task, count=1024).checks if check.status == Status.BROKEN] == []


@pytest.mark.long
@pytest.mark.parametrize("task_id", ["stupd/spatial", "vsr/random", "motion/qa"])
def test_the_audit_and_the_checker_pass_on_own_objects_alone(task_id, copy):
    (copy / "catalogue.toml").write_text(f"replace = true\n{CATALOGUE}")
    try:
        len(getattr(task := svibjax.make(task_id, catalogue=copy), "binds", ()))
    except svibjax.SvibjaxError as error:
        task = svibjax.make(task_id, catalogue=copy, relations=str(error).split("'")[-2].split(","))
    assert len(task.options.get("relations", range(21))) > 20
    assert wrong_labels(task, sampled(task)) == []
    assert [check for check in audit(task, count=1024).checks if check.status == Status.BROKEN] == []


@pytest.mark.long
@pytest.mark.parametrize("task_id", ["stupd/temporal", "vsr/plain", "motion/strict"])
def test_the_other_tasks_keep_their_promises_with_both(task_id, folder):
    task = svibjax.make(task_id, catalogue=folder, look="natural")
    assert [check for check in audit(task, count=1024, pictures=16).checks if check.status == Status.BROKEN] == []


@pytest.mark.long
@pytest.mark.xdist_group("captions")
def test_both_looks_cover_the_same_pixels_and_contact_shows_in_the_natural_one():
    task = make(look="natural", relations=("touching", "against", "attached to"))
    scenes = draw(task)
    default, natural = (np.asarray(each.render(scenes).mask) for each in (make(), task))
    overlaps = np.concatenate(
        [((default == n) & (natural == n)).sum((1, 2)) / ((default == n) | (natural == n)).sum((1, 2)) for n in (1, 2)]
    )
    assert overlaps.mean() > 0.85 and overlaps.min() > 0.5
    points = [[np.argwhere(mask == slot) @ [1, 1j] for slot in (1, 2)] for mask in natural]
    gaps = np.array([np.abs(first[:, None] - second).min() - 1 for first, second in points])
    assert gaps[scenes.label].max() <= 1.3 and gaps[~scenes.label].min() >= 2, np.sort(gaps[scenes.label])
