"""Benchmarks of models that a function `fit` trains, on task objects and on the published files."""

import argparse
import functools
import sys
import types
import warnings

import numpy as np
import optax
import pytest
from helpers import contents, run_python
from PIL import Image

import svibjax
from svibjax import SvibjaxError
from svibjax.cli.main import run
from svibjax.suites.definitions import read_suite
from svibjax.suites.fingerprints import fingerprint

TASK = "svib/dsprites/S-A"
OPTIONS = {"preset": "tiny", "count": 8}


def dim(task, seed, steps=7, gain=0.5):
    assert (task.options["split"], task.options["seed"]) == ("train", seed)
    return lambda batch: gain * (np.asarray(batch.source) / 255)


def mse_of(row, split):
    [figure] = (each for each in row.figures if (each.name, each.split) == ("MSE", split))
    return figure


def errors_of(sources, targets, gain):
    return np.square(gain * (np.asarray(sources) / 255) - np.asarray(targets) / 255).sum(axis=(1, 2, 3))


@pytest.fixture(scope="module")
def task():
    return svibjax.make(TASK, image_size=16)


def test_a_function_gets_the_same_tables_and_guards_as_a_flax_model(task, tmp_path):
    calls = []

    def fit(task, seed, steps=7, gain=0.5):
        calls.append(seed)
        return dim(task, seed, gain=gain)

    out = tmp_path / "out"
    [row] = svibjax.benchmark(task, fit=fit, out=out, **OPTIONS).rows
    batch = svibjax.make(TASK, split="test", image_size=16).batch(np.arange(8))
    assert mse_of(row, "held out").value == pytest.approx(errors_of(batch.source, batch.target, 0.5).mean(), rel=1e-5)
    assert (row.model, row.steps, row.counts) == ("fit", 7, {"in distribution": 8, "held out": 8})
    assert {"results.md", "results.tex", "scores.png", "scores.pdf"} <= set(map(str, before := contents(out)))
    for changes, message in (
        ({"fit": functools.partial(fit, gain=0.9), "seeds": 2}, "the function has changed"),
        ({"fit": {"fit": dim}}, "the function has changed"),
        ({"fit": fit, "oracle": True}, "without --oracle"),
        ({"model": {"fit": "oracle"}}, "was given as fit"),
    ):
        with pytest.raises(SvibjaxError, match=message):
            svibjax.benchmark(task, out=out, **OPTIONS | changes)
    assert contents(out) == before
    [row] = svibjax.benchmark(task, fit=fit, out=out, seeds=2, **OPTIONS).rows
    assert (row.seeds, calls, svibjax.compare(out).rows) == ((0, 1), [0, 1], (row,))


@pytest.mark.slow
def test_compare_pools_one_function_and_keeps_another_apart(task, tmp_path):
    for seed, gain in enumerate((0.5, 0.5, 0.9)):
        fit = functools.partial(dim, gain=gain)
        svibjax.benchmark(task, fit=fit, out=tmp_path / str(seed), seeds=[seed], **OPTIONS)
    assert [row.seeds for row in svibjax.compare([tmp_path / "0", tmp_path / "1"]).rows] == [(0, 1)]
    assert [row.seeds for row in svibjax.compare([tmp_path / "0", tmp_path / "2"]).rows] == [(0,), (2,)]


def test_a_function_sees_no_answer_and_its_failure_names_the_line(task, tmp_path):
    def cheat(task, seed):
        return lambda batch: batch.target

    results = svibjax.benchmark(task, fit={"cheat": cheat, "none": lambda *_: None}, out=tmp_path, **OPTIONS)
    first, second = results.failed.values()
    assert "no 'target'" in first and f"line {cheat.__code__.co_firstlineno + 1}" in first
    assert "fit returned None" in second


@pytest.mark.slow
def test_the_command_takes_a_function_and_says_a_warning_once(tmp_path, monkeypatch, capsys):
    module = "def fit(task, seed, steps):\n    assert steps == 300\n    return lambda batch: batch.source / 255 - 0.2"
    (tmp_path / "my_fit.py").write_text(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delitem(sys.modules, "my_fit", raising=False)
    words = "benchmark smoke --fit my_fit:fit --tasks */S-A --preset tiny --count 16 --out out"
    assert run(words.split()) == 0
    assert capsys.readouterr().err.count("clamped") == 1
    with warnings.catch_warnings(record=True, action="always") as said:
        svibjax.benchmark("smoke", fit="my_fit:fit", tasks="*/S-A", preset="tiny", count=24, out="out")
    assert sum("clamped" in str(each.message) for each in said) == 1


MODULE = """
import argparse, numpy as np
WIDTH, CONFIG, TABLE, NAMES = 2, {"rate": 0.1}, np.arange(3), {"a", "b", "c"}
flags = argparse.Namespace(depth=1, seeds=1)
def unused(): return 1
class Base:
    def scale(self): return WIDTH
class Net(Base):
    @staticmethod
    def act(x): return x + 1
def fit(task, seed, epochs=3):
    import helper_of_fit
    return Net().scale(), CONFIG, TABLE, NAMES, flags.depth, helper_of_fit.SIZE, lambda x: x * 5
"""


@pytest.fixture
def fingerprint_of(tmp_path, monkeypatch):
    (tmp_path / "helper_of_fit.py").write_text("SIZE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "helper_of_fit", raising=False)

    def of(source):
        exec(source, names := {"__name__": "__main__"})
        return fingerprint(names["fit"])

    return of


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("= 2,", "= 64,", ["WIDTH"]),
        ("0.1", "0.2", ["CONFIG.'rate'"]),
        ("arange(3)", "ones(3)", ["TABLE"]),
        ("depth=1", "depth=2", ["flags.depth"]),
        ("x + 1", "x + 2", ["the code of Net.act"]),
        ("return WIDTH", "return -WIDTH", ["the code of Base.scale"]),
        ("x * 5", "x * 6", ["the code of fit"]),
        ("epochs=3", "epochs=4", ["the default epochs of fit"]),
        ("seeds=1", "seeds=2", []),
        ("return 1", "return 2", []),
        ("class Net", "# a comment\n\nclass Net", []),
    ],
)
def test_a_fingerprint_follows_what_the_function_uses(fingerprint_of, old, new, names):
    before, after = fingerprint_of(MODULE), fingerprint_of(MODULE.replace(old, new))
    assert [name for name in before | after if before.get(name) != after.get(name)] == names


def test_a_fingerprint_follows_imports_and_objects(fingerprint_of, tmp_path):
    before = fingerprint_of(MODULE)
    (tmp_path / "helper_of_fit.py").write_text("SIZE = 2")
    assert fingerprint_of(MODULE) != before

    class Trainer:
        def __init__(self, settings):
            self.settings, self.itself = settings, self

        def __call__(self, task, seed):
            pass

    one, same, other = (
        Trainer(kind(width=n)) for kind, n in ((argparse.Namespace, 2),) * 2 + ((types.SimpleNamespace, 3),)
    )
    assert fingerprint(one) == fingerprint(same) != fingerprint(other)


def test_a_fingerprint_has_the_settings_of_an_optax_optimiser():
    optimizers = optax.adam(0.1), optax.adam(0.1), optax.adam(0.2), optax.sgd(0.1)
    first, same, *others = (fingerprint(functools.partial(dim, gain=optimizer)) for optimizer in optimizers)
    assert first == same and first not in others


def test_a_fingerprint_has_a_submodule_that_the_function_imports(fingerprint_of, tmp_path):
    (package := tmp_path / "own_nets").mkdir()
    (package / "__init__.py").touch()
    (package / "wide.py").write_text("WIDTH = 2")
    source = "def fit(task, seed):\n    from own_nets import wide\n    return wide.WIDTH"
    before = fingerprint_of(source)
    (package / "wide.py").write_text("WIDTH = 64")
    assert before["the module own_nets.wide"] != fingerprint_of(source)["the module own_nets.wide"]


@pytest.mark.slow
def test_a_fingerprint_is_the_same_in_another_process(fingerprint_of, tmp_path):
    code = f"import sys; sys.path.append({str(tmp_path)!r})\n{MODULE}\n"
    code += "from svibjax.suites.fingerprints import fingerprint\nprint(fingerprint(fit))"
    assert run_python(code, PYTHONHASHSEED="1").strip() == str(fingerprint_of(MODULE))


def test_task_objects_keep_their_options():
    tasks = [svibjax.make(TASK, split="test", strict=False), svibjax.make(TASK, alpha=0.2, image_size=16)]
    assert [entry.options for entry in read_suite(tasks).entries] == [
        {"alpha": 0.6, "strict": False, "image_size": (128, 128)},
        {"alpha": 0.2, "image_size": (16, 16)},
    ]
    own = svibjax.make({"world": "dsprites", "rule": "color = other.color"})
    assert read_suite(own).entries[0].task.fingerprint == own.fingerprint
    assert read_suite(svibjax.make("dynamics/dsprites/S-A", steps=9)).entries[0].train == {"rollout_steps": 9}
    with pytest.raises(SvibjaxError, match=r"seeds=\[3\]"):
        read_suite(svibjax.make(TASK, seed=3))


def published_pictures(folder, frame):
    return np.stack(
        [Image.open(path).convert("RGB").resize((16, 16)) for path in sorted(folder.glob(f"*/{frame}.png"))]
    )


@pytest.mark.slow
def test_published_cells_follow_the_papers_protocol(svib_data, task, tmp_path):
    trained_on = []

    def fit(task, seed, data):
        trained_on.extend(episode.source for episode in data or ())
        return dim(task, seed)

    (tmp_path / "suite.toml").write_text(f"[[cells]]\ntasks = '{TASK}'\ndata = '{svib_data}'\ntrain.steps = 2")
    results = svibjax.benchmark(tmp_path / "suite.toml", model="i2i-vit", fit=fit, preset="tiny", out=tmp_path / "out")
    assert not results.failed
    train, test = (svib_data / "dSprites/Single_Atomic" / name for name in ("Train/alpha-0.6", "Test"))
    count = len(sources := published_pictures(train, "source"))
    np.testing.assert_array_equal(trained_on, sources[: count * 70 // 100])
    assert results.cells[0]["run"]["examples"] == len(trained_on)
    for split, folder, start in (("in distribution", train, count * 85 // 100), ("held out", test, 0)):
        pair = [published_pictures(folder, frame)[start:] for frame in ("source", "target")]
        assert mse_of(results.rows[0], split).value == pytest.approx(errors_of(*pair, 0.5).mean(), rel=1e-5)
        for row in results.rows:
            assert mse_of(row, split).baselines["copying"] == pytest.approx(errors_of(*pair, 1).mean(), rel=1e-5)
    assert str(results).count("images='published'") == 2

    ours = {"cells": [{"tasks": TASK, "alpha": 0.6, "options": {"strict": False}}]}
    assert svibjax.benchmark(ours, fit=fit, seeds=[1], out=tmp_path / "ours", **OPTIONS)
    rows = svibjax.compare([tmp_path / "out", tmp_path / "ours"]).rows
    assert [(row.variant, row.seeds) for row in rows if row.model == "fit"] == [
        ('images="published"', (0,)),
        ("", (1,)),
    ]


def test_published_cells_that_cannot_run_are_refused_at_once(task, tmp_path):
    for split in ("Train/alpha-0.6", "Test"):
        (tmp_path / "dSprites/Single_Atomic" / split).mkdir(parents=True)
    for suite, message in (
        (task, r"write fit\(task, seed, data\)"),
        (svibjax.make(TASK, alpha=0.2), "has no dSprites/Single_Atomic/Train/alpha-0.2"),
        ("vsr", "not for vsr/random"),
    ):
        with pytest.raises(SvibjaxError, match=message):
            svibjax.benchmark(suite, fit=dim, data=tmp_path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def repeat_frame(past, actions):
    return past.frames[:, -1:].repeat(actions.shape[1], axis=1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("task_id", "predict", "baseline"),
    [
        ("dynamics/dsprites/S-A", repeat_frame, "last frame"),
        ("vsr/random", lambda batch: np.eye(2)[[0] * len(batch.image)], "chance"),
        (
            "motion/qa",
            lambda batch: np.eye(len(svibjax.make("motion/qa").vocabulary["option"]))[batch.options[:, 0]],
            None,
        ),
        ("stupd/static", lambda batch: np.zeros((len(batch.images), 30)), None),
    ],
)
def test_each_family_scores_a_function(tmp_path, task_id, predict, baseline):
    results = svibjax.benchmark([task_id], fit=lambda *_: predict, out=tmp_path, **OPTIONS)
    assert not results.failed
    figure, test = results.rows[0].figures[0], svibjax.make(task_id, split="test", image_size=16)
    if baseline:
        assert figure.value == pytest.approx(figure.baselines[baseline])
    else:
        scenes = test.sample(np.arange(8))
        first = (
            scenes.answer_index
            if "answer" in scenes
            else scenes.relation - min(map(test.vocabulary["relation"].index, test.options["relations"]))
        )
        assert figure.value == pytest.approx(100 * np.mean(first == 0))
