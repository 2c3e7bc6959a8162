"""The manual's snippets run, and its links lead somewhere."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from PIL import Image
from renderers.meshes import write_assets
from tasks.stupd.real_folders import write_spatialsense, write_vidvrd

import svibjax
from svibjax.cli.main import run
from svibjax.objects.modelling import build_model
from svibjax.suites.definitions import read_suite

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# These hold links, but no snippets that this file runs.
OTHER_PAGES = [ROOT / "CHANGELOG.md", *(ROOT / folder / "README.md" for folder in ("baselines", "renderers", "tasks"))]
OTHER_PAGES += sorted([*ROOT.glob("docs/reference/*.md"), *ROOT.glob("docs/notebooks/*.ipynb")])
# Added to each command, so that it takes seconds. The last of two equal flags counts.
SMALLER = {
    "preview": "--count 2 --image-size 16",
    "generate": "--count 2 --image-size 16",
    "render": "--image-size 16",
    "audit": "--count 256 --pictures 0",
    "train": "--preset tiny --steps 2 --batch-size 2",
    "evaluate": "--count 2",
    "benchmark": "--preset tiny --count 2 --tasks */S-A --shard 0/2",
    "bench": "--seconds 0.05 --batch-size 2 --image-size 16",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def is_training_loop(code):
    return "losses.append(" in code


def snippets(language, *, training_loops=False):
    found = [
        pytest.param(code, id=f"{page.stem}-{n}")
        for page in PAGES
        for n, code in enumerate(blocks(page, language))
        if is_training_loop(code) == training_loops
    ]
    assert found
    return pytest.mark.parametrize("code", found)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace(" && ", "\n").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("svibjax ")]


@snippets("python")
def test_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(write_assets(tmp_path))
    monkeypatch.syspath_prepend(ROOT / "docs/examples/dots")
    exec(code, {})


@snippets("python", training_loops=True)
def test_training_loop_learns(code):
    """The first loss is that of the untrained model. Each step has a fresh batch, so the last losses are averaged."""
    exec(code, names := {})
    assert np.mean(names["losses"][-20:]) < 0.88 * names["losses"][0]


@pytest.mark.torch
@snippets("py")
def test_pytorch_example_runs(code, tmp_path, monkeypatch):
    """A program that runs a benchmark must be short, beat copying in distribution, and leave its table and figure."""
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    if "results" in names:
        assert not names["results"].failed and len(code.splitlines()) < 60
        error = names["results"].rows[0].figures[0]
        assert error.value < 0.8 * error.baselines["copying"]
        assert {path.suffix for path in tmp_path.glob("results/*/*.*")} >= {".md", ".tex", ".png", ".pdf"}


@snippets("toml")
def test_definition_is_sound(code, tmp_path, monkeypatch):
    monkeypatch.chdir(write_assets(tmp_path))
    document = tomllib.loads(code)
    if "factors" in document:
        assert len(svibjax.make(document))
    elif "replace" in document:
        (tmp_path / "catalogue.toml").write_text(code)
        assert "rubber duck" in svibjax.make("vsr/random", catalogue=tmp_path).vocabulary["noun"]
    elif "cells" in document:
        (tmp_path / "suite.toml").write_text(code)
        assert len(read_suite(tmp_path / "suite.toml").entries) == 4
    else:
        [category] = document.values()
        assert all(build_model(category, variant) for variant in category["variants"].values())


def answer(references, predictions):
    """What a user's model would have written."""
    export = svibjax.load(references)
    if predictions.suffix:
        predictions.write_text(f"{json.dumps({'prediction': 'A'})}\n" * len(export))
        return
    predictions.mkdir()
    for index, example in enumerate(export):
        Image.fromarray(example.source).save(predictions / f"{index}.png")


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run(page, tmp_path, monkeypatch, install):
    monkeypatch.chdir(tmp_path)
    Path("zoo.toml").write_text("".join(blocks(page, "toml")))
    write_spatialsense(tmp_path / "spatialsense")
    write_vidvrd(tmp_path / "vidvrd")
    for name, *words in commands(page):
        if name == "score":
            answer(words[0], Path(words[1]))
        assert run([name, *words, *SMALLER.get(name, "").split()]) == 0, [name, *words]


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere_in_the_repository(page):
    """`make docs` checks the same links on the site."""
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("page", "task_id"),
    [
        ("svib", "svib/dsprites/S-A"),
        ("stupd", "stupd/spatial"),
        ("captions", "vsr/random"),
        ("motion", "motion/qa"),
        ("dynamics", "dynamics/dsprites/S-A"),
        ("movi", "movi/a"),
        ("violations", "movi/violations"),
    ],
)
def test_a_familys_page_has_its_options_and_its_current_version(page, task_id):
    task, text = svibjax.make(task_id), (ROOT / f"docs/{page}.md").read_text("utf-8")
    options, versions = (text.partition(f"\n## {name}\n")[2].partition("\n## ")[0] for name in ("Options", "Versions"))
    assert [name for name in task.options if f"`{name}`" not in options] in ([], ["definition"])
    assert re.search(r"\| (\d+) \|", versions)[1] == str(task.version)
