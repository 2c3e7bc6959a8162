"""Rules that are functions: stored by name and digest, and imported only by `make`."""

import json
import pickle
import sys

import numpy as np
import pytest

import svibjax
from svibjax import baselines
from svibjax.baselines.arguments import configure_run
from svibjax.baselines.training.validation import validation_loader
from svibjax.registry import stored_task
from svibjax.tasks.task import remake

MODULE = """
import pathlib
pathlib.Path(__file__).with_name("imported").touch()

def recolor(own, other):
    return {"color": own.shape + other.color}

def weigh(own):
    return {"mass": own.color * own.shape}
"""
SVIB = 'world = "dsprites"\nrule = "my_rules:recolor"\n'
DYNAMICS = 'family = "dynamics"\nworld = "dsprites"\nrule = "my_rules:weigh"\ncontact_rule = "my_rules:recolor"\n'
WORLDS = pytest.mark.parametrize("world", [SVIB, DYNAMICS], ids=["svib", "dynamics"])


@pytest.fixture(autouse=True)
def _fresh_imports(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("my_rules", None)


def written(folder, world, module=MODULE):
    folder.mkdir(exist_ok=True)
    (folder / "my_rules.py").write_text(module)
    (folder / "world.toml").write_text(world)
    return folder / "world.toml"


def forget(folder):
    del sys.modules["my_rules"]
    (folder / "imported").unlink()


@WORLDS
def test_only_making_a_task_imports_its_function(tmp_path, world):
    task = svibjax.make(written(tmp_path, world))
    options = json.loads(json.dumps(task.options))
    forget(tmp_path)
    opened = remake(stored_task(task.id, task.version, options), split="test")
    opened = remake(pickle.loads(pickle.dumps(opened)), split="train")
    assert (opened.fingerprint, opened.options) == (task.fingerprint, task.options)
    with pytest.raises(svibjax.SvibjaxError, match=r"never imports its rule my_rules:.*svibjax\.make"):
        opened.sample([0])
    assert not (tmp_path / "imported").exists()
    for again in (svibjax.make(opened.id, **opened.options), pickle.loads(pickle.dumps(task))):
        again.check_current()
        assert (again.fingerprint, again.rule.kind) == (task.fingerprint, "S-NA")
    del sys.modules["my_rules"]
    written(tmp_path, world, MODULE.replace("own.shape", "own.size"))
    with pytest.raises(svibjax.SvibjaxError, match="other results than when this task was stored"):
        svibjax.make(task.id, **options)


def test_a_stored_file_that_was_edited_imports_nothing_either(tmp_path):
    path = written(tmp_path, SVIB)
    stored_task("svib/own/x", 2, {"definition": {"world": "dsprites", "Rule": "my_rules:recolor", "folder": tmp_path}})
    with pytest.raises(svibjax.SvibjaxError, match="no task id"):
        stored_task(str(path), 2, {})
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_functions_do_what_the_same_texts_do(tmp_path):
    random = np.random.default_rng(0)
    factors, offsets = random.integers(4, size=(99, 3, 3)), random.integers(-8192, 8192, (99, 3, 2))
    factors[::2, 2], factors[::4, 1] = -1, -1
    sprites = {"world": "dsprites", "objects": [1, 2, 3]}
    made = (
        svibjax.make(sprites | {"rule": rule}).rule.step(factors, offsets)[0]
        for rule in (
            lambda own, other: {"color": other.shape + (own.color == 0).sum() - (own.color == 0)},
            "color = other.shape + count(it.color == green)",
        )
    )
    np.testing.assert_array_equal(*made)
    by_text = svibjax.make({"family": "dynamics", "world": "dsprites", "rule": "mass = color * shape"})
    by_function = svibjax.make(written(tmp_path, DYNAMICS))
    np.testing.assert_array_equal(by_function.rule.table, by_text.rule.table)
    np.testing.assert_array_equal(by_function.binds, by_text.binds)


def test_two_worlds_may_each_have_a_module_of_the_same_name(tmp_path):
    first = svibjax.make(written(tmp_path / "a", SVIB))
    second = svibjax.make(written(tmp_path / "b", SVIB, MODULE.replace("own.shape + ", "")))
    assert (remake(first, seed=1).rule.kind, remake(second, seed=1).rule.kind) == ("S-NA", "S-A")


def test_a_lambda_is_made_again_from_json_in_its_own_process():
    task = svibjax.make({"world": "dsprites", "rule": lambda own, other: {"color": other.size}})
    options = json.loads(json.dumps(task.options))
    assert svibjax.make(task.id, **options).options == stored_task(task.id, 2, options).options == task.options
    options["definition"]["rule"]["digest"] = "0" * 16  # as if it came from another process
    with pytest.raises(svibjax.SvibjaxError, match="define it at the top of a module"):
        svibjax.make(task.id, **options)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (SVIB.replace("recolor", "paint"), "Cannot import the rule my_rules:paint .*no attribute"),
        (SVIB.replace("my_rules", "my_rules.py"), r"without \.py"),
        (SVIB.replace("recolor", "pathlib"), "is a module; name a function"),
        (DYNAMICS.replace("weigh", "recolor"), r"called as rule\(own\)"),
    ],
)
def test_a_wrong_name_is_refused(tmp_path, world, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make(written(tmp_path, world))


@pytest.mark.parametrize(
    ("world", "layout"),
    [pytest.param(SVIB, "native", marks=pytest.mark.slow), pytest.param(DYNAMICS, "parquet", marks=pytest.mark.long)],
    ids=["svib", "dynamics"],
)
def test_an_export_loads_and_verifies_without_its_code(tmp_path, world, layout):
    task = svibjax.make(written(tmp_path, world), image_size=32, split="test", holdout="color == green")
    svibjax.export(task, tmp_path / "out", count=8, format=layout)
    forget(tmp_path)
    svibjax.verify(tmp_path / "out")
    dataset = svibjax.load(tmp_path / "out")
    [frame, *_] = task.frames
    np.testing.assert_array_equal(dataset[5][frame], task.batch(np.arange(8))[frame][5])
    if layout == "native":
        np.testing.assert_array_equal(svibjax.read_svib(tmp_path / "out").target[5], dataset[5].target)
    assert dataset.task.fingerprint == task.fingerprint
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_training_on_an_export_imports_nothing(tmp_path):
    task = svibjax.make(written(tmp_path, SVIB), image_size=16)
    assert validation_loader(*configure_run("i2i-cnn", task, preset="tiny")) is not None
    svibjax.export(task, tmp_path / "data", format="parquet", count=8)
    forget(tmp_path)
    baselines.train("i2i-cnn", data=tmp_path / "data", out=tmp_path / "run", preset="tiny", steps=2)
    assert not (tmp_path / "imported").exists()
