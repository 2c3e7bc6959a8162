"""Benchmarks of a two-cell suite, whose runs are like those of the training tests and share their programs."""

import html
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import FIXTURES, contents
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

import svibjax
from svibjax import SvibjaxError, baselines
from svibjax.cli.main import run
from svibjax.evaluation.provenance import Provenance
from svibjax.io.receipts import find_sealed, write_sealed
from svibjax.suites import running, training
from svibjax.suites.cells import contenders, plan
from svibjax.suites.definitions import SUITES, read_suite
from svibjax.suites.figures import Figure
from svibjax.suites.results import Row
from svibjax.suites.tables import Results, as_latex, write_results

SUITE = """
name = "two"
[[cells]]
tasks = ["svib/dsprites/S-A", "stupd/static"]
alpha = [0.0, 0.6]
count = 8
train = { steps = 12 }
"""
NAMES = ["i2i-vit-dsprites-S-A-0.0", "i2i-vit-dsprites-S-A-0.6"]
MODULE = """
import jax.numpy as jnp
from flax import nnx

class Grey(nnx.Module):
    def __init__(self, shape=None, rngs=None, level=0.5, width=1, gain=1):
        self.level, self.gain = nnx.Param(jnp.full(width, level)), gain

    def __call__(self, inputs):
        return 0 * inputs["source"] + self.gain * self.level[...].mean()
"""


def command(folder, *more, out="out"):
    return [
        "benchmark",
        str(folder / "suite.toml"),
        "--preset",
        "tiny",
        "--model",
        "i2i-vit",
        "--out",
        str(folder / out),
        *more,
    ]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark")
    (folder / "suite.toml").write_text(SUITE)
    assert run(command(folder, "--shard", "1/2")) == 0
    assert json.loads((folder / "out/results.json").read_text())["waiting"] == NAMES[:1]
    assert run(command(folder, "--shard", "0/2")) == 0
    return folder


@pytest.fixture
def folder(first, tmp_path):
    return shutil.copytree(first, tmp_path / "copy")


def table_of(markdown):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return [
        re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row, re.DOTALL)
        for row in re.findall("<tr>(.*?)</tr>", page, re.DOTALL)
    ]


def test_the_results_are_each_cells_scores_beside_copying(first):
    document = json.loads((first / "out/results.json").read_text())
    assert [cell["name"] for cell in document["cells"]] == NAMES
    cell, row = document["cells"][1], document["rows"][1]
    assert (cell["task_version"], cell["seed"], cell["recipe"]["steps"], cell["devices"]["count"]) == (1, 0, 12, 2)
    assert cell["versions"]["numpy"] == np.__version__ and cell["task_options"]["alpha"] == row["alpha"] == 0.6

    batch = svibjax.make("svib/dsprites/S-A", split="test", image_size=16).batch(np.arange(8))
    copying = ((np.asarray(batch.source) / 255 - np.asarray(batch.target) / 255) ** 2).sum(axis=(1, 2, 3)).mean()
    mse = baselines.evaluate(first / "out" / NAMES[1], count=8).scores.out_of_distribution.model.mse
    head, *lines = table_of((first / "out/results.md").read_text())
    shown = {line[2]: line[head.index("MSE, held out")] for line in lines if line[1] == "0.6"}
    numbers = {name: list(map(float, re.findall(r"[\d.]+", text))) for name, text in shown.items()}
    assert numbers == {
        "i2i-vit": pytest.approx([mse.mean, *mse.interval], abs=0.06),
        "copying": pytest.approx([copying], abs=0.06),
    }
    assert lines[0][head.index("Scored on")] == "version 1, split test_id and test, 16 × 16 px"
    assert (row["provenance"]["model"], row["provenance"]["oracle"]) == ("i2i-vit", False)
    assert [lines[0][head.index(name)] for name in ("Steps", "Batch", "n")] == ["12", "8", "8"]
    assert {line[head.index("Changed factors, %, held out")] for line in lines if line[2] == "copying"} == {"0.0"}
    assert (
        "${}_{{{}}}^{{{}}}$".format(*re.findall(r"[\d.]+", shown["i2i-vit"])) in (first / "out/results.tex").read_text()
    )
    assert b"/Type3" not in (pdf := (first / "out/alpha.pdf").read_bytes()) and pdf.startswith(b"%PDF")
    assert np.asarray(Image.open(first / "out/alpha.png")).std() > 10


def test_finished_cells_are_skipped_and_a_damaged_result_is_scored_again(folder, monkeypatch):
    before, attempt, attempted = (folder / "out/results.md").read_text(), running._attempt, []
    monkeypatch.setattr(running, "_attempt", lambda *given: attempted.append(given[1].name) or attempt(*given))
    path = folder / f"out/{NAMES[0]}.json"
    path.write_text(path.read_text().replace('"value": ', '"value": 1', 1))
    with pytest.raises(SvibjaxError, match="damaged"):
        svibjax.compare(folder / "out")
    assert run(command(folder)) == run(command(folder)) == 0
    assert (attempted, (folder / "out/results.md").read_text()) == (NAMES[:1], before)
    assert run(command(folder, "--count", "4", "--shard", "0/2")) == 0
    assert find_sealed(path)["scores"]["in_distribution"]["count"] == 4


def test_seeds_that_were_scored_on_other_counts_stay_apart(folder):
    assert run(command(folder, "--seeds", "1,", "--count", "4", "--shard", "1/2")) == 0
    rows = [(row.model, row.seeds) for row in svibjax.compare(folder / "out").rows if row.alpha == 0.6]
    assert rows == [("i2i-vit (count=4)", (1,)), ("i2i-vit (count=8)", (0,))]


def test_a_failure_to_score_again_leaves_the_finished_result(folder, monkeypatch):
    before = (folder / f"out/{NAMES[0]}.json").read_bytes()
    monkeypatch.setattr(training, "evaluate", lambda *_, **__: 1 / 0)
    results = svibjax.benchmark(folder / "suite.toml", model="i2i-vit", out=folder / "out", preset="tiny", count=4)
    assert (list(results.failed), len(results.rows)) == (NAMES, 2)
    assert (folder / f"out/{NAMES[0]}.json").read_bytes() == before


def test_an_own_model_runs_and_its_name_then_stands_for_it_alone(folder, monkeypatch, capsys):
    (folder / "my_models.py").write_text(MODULE)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delitem(sys.modules, "my_models", raising=False)
    words = command(folder, "--model", "my_models:Grey", "--json", "--shard", "1/2")
    assert run(words) == 1
    document = json.loads(capsys.readouterr().out)
    assert [cell["model"] for cell in document["cells"]] == ["my_models:Grey", "i2i-vit", "i2i-vit"]
    assert list(document["failed"].values()) == ["KeyError: 'source'"]
    assert "KeyError" in (folder / "out/results.md").read_text()

    def benchmark(model, **options):
        named = {"my_models:Grey": model}
        return svibjax.benchmark("suite.toml", model=named, out="out", preset="tiny", tasks="svib/*", **options)

    def check_refused(message, model, **options):
        before = contents(folder / "out")
        with pytest.raises(SvibjaxError, match=message):
            benchmark(model, **options)
        assert contents(folder / "out") == before

    grey = sys.modules["my_models"].Grey
    assert benchmark(grey(), shard=(1, 2))
    check_refused(r"array model.level was \[1\] and is now \[64\]", grey(width=64))
    check_refused("computes something else", grey(gain=2), seeds=[1])
    check_refused("starts from other weights", grey(level=0.9))
    check_refused("was run without --oracle", grey, oracle=True)
    check_refused("is of another my_models:Grey", "oracle")
    (folder / "my_models.py").write_text(f"{MODULE}\n# changed")
    for options in ({}, {"seeds": 2}, {"count": 4}):
        check_refused("the file that defines it has changed", grey, **options)
    (folder / f"out/{document['cells'][0]['name']}.json").unlink()  # as a kill before its result leaves a cell
    check_refused("the file that defines it has changed", grey)


def test_a_baseline_cannot_take_anothers_name(folder):
    with pytest.raises(SvibjaxError, match="another i2i-vit: it was i2i-vit"):
        svibjax.benchmark(folder / "suite.toml", model={"i2i-vit": "oracle"}, out=folder / "out", preset="tiny")


def test_a_folder_that_omits_strict_is_of_the_papers_protocol(folder):
    old = shutil.copytree(folder / "out", folder / "old")
    settings = json.loads((old / "benchmark.json").read_text()) | {"format": 1}
    for entry in settings["suite"]["entries"]:
        entry["options"] = {"alpha": entry["options"]["alpha"]}
    (old / "benchmark.json").write_text(json.dumps(settings))
    for path in (old / f"{name}.json" for name in NAMES):
        cell = find_sealed(path) | {"seed": 1}
        cell["figures"] = [figure for figure in cell["figures"] if not figure["name"].startswith("Changed")]
        del cell["provenance"], cell["run"], cell["task_options"]["strict"]
        write_sealed(path, cell)

    rows = svibjax.compare([old, folder / "out"]).rows
    assert {(row.seeds, row.provenance.protocol.get("strict", True)) for row in rows} == {((0,), True), ((1,), False)}
    assert len({frozenset((each.name, each.split, each.value) for each in row.figures) for row in rows}) == 2
    assert "strict=False" in str(svibjax.compare(old))
    with pytest.raises(SvibjaxError, match="strict was False and is now True"):
        svibjax.benchmark(folder / "suite.toml", model="i2i-vit", out=old, preset="tiny")


def test_compare_pools_seeds_keeps_repeats_apart_and_refuses_other_versions(folder, capsys):
    for out, changes in (("again", {}), ("seed", {"seed": 1}), ("newer", {"task_version": 2})):
        shutil.copytree(folder / "out", folder / out)
        for name in NAMES:
            cell = find_sealed(path := folder / f"{out}/{name}.json") | changes
            cell["figures"][0]["value"] += 2
            write_sealed(path, cell)
    alone = svibjax.compare(folder / "out").rows[0].figures[0]
    [row, _] = svibjax.compare([folder / "out", folder / "seed"], out=folder / "both").rows
    # Student's t for one degree of freedom is 12.706, and the standard error is 1.
    assert (row.seeds, row.figures[0].value) == ((0, 1), pytest.approx(alone.value + 1))
    assert row.figures[0].interval == pytest.approx((alone.value + 1 - 12.706, alone.value + 1 + 12.706), abs=1e-3)
    assert (folder / "both/results.tex").exists()
    assert len(svibjax.compare([folder / "out", folder / "again"]).rows) == 4
    assert run(["compare", str(folder / "out"), str(folder / "newer")]) == 2
    assert "version 2" in capsys.readouterr().err
    with pytest.raises(SvibjaxError, match="other files"):
        svibjax.compare(folder / "seed", out=folder / "out")


def test_results_of_format_1_open():
    [row] = svibjax.compare(FIXTURES / "benchmark-1").rows
    assert (row.model, row.task, row.figures[0].name) == ("language", "stupd/static", "Accuracy, %")
    assert (row.provenance.version, row.provenance.split, row.provenance.protocol["look"]) == (1, "test", "flat")
    assert row.figures[0].baselines["chance"] == pytest.approx(100 / 14)


def test_a_benchmark_runs_in_a_store(first, emulators):
    out = emulators["gs"].new_bucket() / "results"
    results = svibjax.benchmark(first / "suite.toml", model="i2i-vit", out=str(out), preset="tiny", shard=(0, 2))
    assert results.rows == svibjax.compare(str(out)).rows == svibjax.compare(first / "out").rows[:1]
    assert {"results.md", "alpha.png"} <= set(map(str, contents(out)))


def test_a_dry_run_writes_nothing_and_foretells_the_disk(folder, capsys):
    before = contents(folder)
    assert run(command(folder, "--dry-run", "--json", "--seeds", "2")) == 0
    cost = json.loads(capsys.readouterr().out)
    assert (cost["cells"], cost["finished"]) == ([f"{name}-seed-1" for name in NAMES], NAMES)
    assert contents(folder) == before and cost["seconds"] > 0
    assert 0.5 < cost["bytes"] / sum(map(len, before.values())) < 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--preset small", "preset was 'tiny'"),
        ("--model caption", "fits no task.*choose from: i2i-cnn"),
        ("--model orcle", "Did you mean 'oracle'"),
        ("--model no_such_module:f", "Cannot import"),
        ("--model oracle,Oracle", "each once"),
        ("--tasks vsr/*", "No task of the suite matches"),
        ("--seeds three", "such as 3"),
        ("--seeds 10000", "more than 10,000 cells"),
        ("--shard 2/2", "--shard is"),
        ("--lpips nothing.npz", "Cannot read"),
    ],
)
def test_bad_flags_touch_nothing(first, capsys, flags, message):
    before = contents(first)
    assert run(command(first, *flags.split())) == 2
    assert re.search(message, capsys.readouterr().err) and contents(first) == before


def test_a_folder_of_other_files_is_left_alone(first, tmp_path):
    (tmp_path / "results.tex").write_text("mine")
    assert run(command(first, out=tmp_path)) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["results.tex"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "two"', "format = 2", "upgrade svibjax"),
        ("alpha", "alphas", "Did you mean 'alpha'"),
        ("0.0,", "0.6,", "twice"),
        ("S-A", "S-X", "Unknown"),
        ("steps", "step", "Did you mean 'steps'"),
        ("steps = 12", "steps = 0", "steps is 0"),
        ("count = 8", "options = { seed = 1 }", "use --seeds"),
        ("count = 8", 'count = "8"', "count is '8'"),
        ("[[cells]]", "[[cell]]", "Did you mean 'cells'"),
        ('"two"', "“two”", "straight quotes"),
    ],
)
def test_a_wrong_suite_is_refused(tmp_path, old, new, message):
    (tmp_path / "suite.toml").write_text(SUITE.replace(old, new), "utf-8")
    with pytest.raises(SvibjaxError, match=message):
        read_suite(tmp_path / "suite.toml")


VALUES = st.recursive(
    st.sampled_from([0, 0.6, -1, True, "", "svib/dsprites/S-A", "x.toml"]),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.sampled_from(
        [
            "tasks",
            "alpha",
            "count",
            "train",
            "options",
            "train.steps",
            "train.learning_rate",
            "options.image_size",
            "data",
        ]
    ),
    VALUES,
)
def test_any_value_in_a_suite_is_read_or_refused(tmp_path_factory, key, value):
    lines = {"tasks": "svib/dsprites/S-A"} | {key: value}
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("[[cells]]\n" + "".join(f"{name} = {json.dumps(each)}\n" for name, each in lines.items()))
    try:
        assert read_suite(path).entries
    except SvibjaxError as error:
        assert str(error).startswith(f"In the suite {path}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_reads_as_windows_saves_it_and_finds_a_world_beside_it(tmp_path, encoding):
    shutil.copy(FIXTURES / "drift.toml", tmp_path)
    text = '[[cells]]\ntasks = "drift.toml"\n[[cells]]\ntasks = "drift.toml"\noptions.image_size = 16\n'
    (tmp_path / "mine.toml").write_text(text, encoding, newline="\r\n")
    cells = plan(read_suite(tmp_path / "mine.toml"), contenders("oracle"), [0], None)
    assert [cell.variant for cell in cells] == ["", "image_size=[16, 16]"]
    assert cells[0].name == "oracle-own-drift" != cells[1].name and "definition" in cells[0].entry.options


def test_the_built_in_suites_are_as_documented():
    assert [len(read_suite(name).entries) for name in SUITES] == [48, 6, 9, 6, 32, 5, 1, 4]
    assert {entry.task.id for entry in read_suite("svib").entries} == {
        name for name in svibjax.list_tasks() if name.startswith("svib/") and not name.endswith("omni")
    }


def results_named(name):
    figure = Figure("MSE", "held out", 1.0, (0.5, 1.5), {"copying": 2.0})
    row = Row(name, "svib/own/x", "", 0.5, (0,), (figure,), Provenance("svib/own/x", 1, "test", (16, 16), name))
    return Results(name, (row,), (), {name: name}, ())


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("a |*_`<>&#[]()!\\$%{}~^:/@.-", min_size=1, max_size=12).map(lambda text: f"m{text}m"))
def test_a_name_stays_text_in_markdown(name):
    [_, line, _] = table_of(str(results_named(name)))
    assert "<" not in line[2] and html.unescape(line[2]) == name


def test_a_name_stays_text_in_latex_and_in_the_plot(tmp_path):
    name = "_a&b%c$d#e{f}g~h^i\\input{x}<j>|[k]--é模"
    write_results(results_named(name), tmp_path)
    assert as_latex(results_named(name)).isascii() and "\\input" not in as_latex(results_named(name))
    if not shutil.which("pdflatex") or not shutil.which("pdftotext"):
        pytest.skip("pdflatex and pdftotext would check the rest")
    page = r"\documentclass{article}\usepackage[T1]{fontenc}\pdfpagewidth=60cm"
    page += r"\begin{document}\input{results}\end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", "-jobname=page", page], cwd=tmp_path, check=True, capture_output=True)
    shown = subprocess.run(
        ["pdftotext", "page.pdf", "-"], cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout
    assert "_a&b%c$d#e{f}g~h^i\\input{x}<j>|[k]--éU+6A21" in shown.replace(" ", "")


@pytest.mark.long
@pytest.mark.parametrize(
    ("suite", "model", "tasks", "figure"),
    [
        ("stupd", "time-only", None, "Accuracy, %"),
        ("vsr", "caption-blind", "vsr/random", "Accuracy, %"),
        ("motion", "motion-blind", "motion/qa", "Accuracy, %"),
        ("dynamics", "interaction", "*dsprites/S-A", "Position error"),
    ],
)
def test_each_family_gives_a_table_with_its_trivial_baselines(emulators, suite, model, tasks, figure):
    out = emulators["gs"].new_bucket() / "results"
    [row] = svibjax.benchmark(suite, model=model, out=out, preset="tiny", tasks=tasks, count=16, shard=(0, 4)).rows
    assert row.figures[0].name == figure and row.figures[0].baselines and row.figures[0].interval
