"""Families of other packages, with the manual's example as one."""

import dataclasses
import json
import re
import sys
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT

import svibjax
from svibjax.cli.main import run
from svibjax.testing import check_family

EXAMPLE = ROOT / "docs/examples/dots"
SPOTS = """
import sys, types
from svibjax.tasks import Family, Prompts
sys.modules["spots"] = sys.modules["spots.task"] = types.SimpleNamespace(TASKS={{}})
FAMILY = Family("spots", "spots", abilities={})
"""
CLIPS = """
import numpy as np
from svibjax.tasks import render_clips
from svibjax_dots.scene import build_scene
from svibjax_dots.task import DotsTask

def scene_at(example, time):
    return build_scene(example.replace(positions=example.positions + np.array([1 / 32, 0], np.float32) * time))

class DriftingTask(DotsTask):
    frames, frames_per_example = ("images",), 3

    def draw(self, scenes, request):
        return render_clips(scene_at, 3, self.mesh, scenes, request)

TASKS = {"drifting/dots": DriftingTask}
"""
ASKED = """
from svibjax.plugins import make_references
from svibjax.tasks import FileScoring, Question
from svibjax_dots.task import DotsTask

def read_references(path):
    if path.suffix == ".truth":
        words = enumerate(path.read_text().split())
        return make_references([Question(str(row), "", (), word == "yes") for row, word in words], path)

SCORING, TASKS = FileScoring(read_references), {"asked/dots": DotsTask}
"""


def test_the_example_is_short_and_keeps_the_contract(install):
    assert sum(len(path.read_text("utf-8").splitlines()) for path in EXAMPLE.glob("*/*.py")) < 150
    check_family("dots")


def test_the_example_gets_every_command(install, tmp_path, capsys):
    def command(words):
        assert run(words.split()) == 0
        return capsys.readouterr().out

    flags = "dots/count --image-size 32"
    assert "dots/count" in command("list")
    assert "Wrote" in command(f"preview {flags} --out {tmp_path}/sheet.png")
    command(f"generate {flags} --count 8 --most 3 --out {tmp_path}/out")
    assert "is whole: 8 examples of dots/count" in command(f"verify {tmp_path}/out")
    examples = list(svibjax.load(tmp_path / "out"))
    assert [example["count"] for example in examples] == [example.mask.max() for example in examples]
    assert [example.color for example in examples] == [example.image.sum(axis=(0, 1)).argmax() for example in examples]
    assert examples[0].positions.shape == (3, 2)
    assert json.loads(command(f"bench {flags} --batch-size 8 --seconds 0.05 --json"))["results"][0]["frames_per_second"]
    assert "3 kept, 0 broken" in command(f"audit {flags} --count 256 --pictures 8")


def add_family(install, name, abilities="{}", **modules):
    package = install(**{name: f"{name}:FAMILY"}) / name
    package.mkdir()
    modules["__init__"] = f"from svibjax.tasks import *\nFAMILY = Family({name!r}, __name__, abilities={abilities})"
    for module, source in modules.items():
        (package / f"{module}.py").write_text(source)


def test_a_plug_in_draws_exports_and_previews_a_clip(install, tmp_path):
    add_family(install, "drifting", task=CLIPS)
    task = svibjax.make("drifting/dots", image_size=32)
    batch = jax.device_get(task.batch(np.arange(8)))
    assert batch.images.shape == (8, 3, 32, 32, 3)
    assert batch.masks.any(axis=(2, 3)).all()
    assert (batch.masks[:, 2, :, 2:] != batch.masks[:, 0, :, :-2]).mean() < 1e-3  # a pixel to the right in each frame
    np.testing.assert_array_equal(task.batch(np.arange(8), frames=[2]).images, batch.images[:, 2:])
    for layout in ("native", "parquet"):
        svibjax.export(task, tmp_path / layout, format=layout, count=8)
        np.testing.assert_array_equal(svibjax.load(tmp_path / layout)[5].images, batch.images[5])
    svibjax.preview(task, count=8, out=tmp_path / "sheet.png")
    assert list(tmp_path.glob("sheet*.gif"))


def test_the_default_audit_counts_a_clips_frames_and_finds_the_blank_clips(install, monkeypatch):
    add_family(install, "blanking", task=CLIPS.replace("drifting/", "blanking/"))
    task = svibjax.make("blanking/dots")

    def draw(task, scenes, request):
        """Of every four clips, the first is one plain colour in each frame, and the second in all but its last."""
        images = np.zeros((len(scenes.valid), 3, 4, 4, 3), np.uint8) + np.arange(9, dtype=np.uint8).reshape(3, 1, 1, 3)
        images[1::4, 2, 0] = images[2::4, :, :, 0] = images[3::4, :, 0] = 255
        return {"images": images}

    monkeypatch.setattr(type(task), "draw", draw)
    [blank] = svibjax.metrics.audit(task, count=8, pictures=8).broken
    assert (blank.name, blank.count, blank.total) == ("Pictures of one plain colour", 4, 16)
    assert svibjax.plugins.DEFAULT_CHECKS.frames(task) == 3


def test_the_manuals_questions_and_checks_serve_a_plug_in(install, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/add-a-family.md").read_text("utf-8"), re.DOTALL)
    questions, audit = (block for block in blocks if "svibjax.plugins" in block)
    abilities = "{Questioning: 'questions:QUESTIONING', AuditChecks: 'audit:CHECKS', FileScoring: 'task:SCORING'}"
    add_family(install, "asked", abilities, task=ASKED, questions=questions, audit=audit)
    task, replies = svibjax.make("asked/dots", image_size=32), tmp_path / "replies.json"
    examples = jax.device_get(task.sample(np.arange(8)))
    replies.write_text(json.dumps([{"id": f"dots-{index}", "reply": "They are green."} for index in range(8)]))
    for layout in ("native", "chat"):
        svibjax.export(task, tmp_path / layout, format=layout, count=8)
        report = svibjax.metrics.score(tmp_path / layout, replies)
        assert report.overall.correct == (examples.color == 1).sum()
        assert report.baselines["always letter A"].correct == (examples.color == 0).sum()
        assert {int(dots): each.count for dots, each in report.by["dots"].items()} == Counter(
            examples["count"].tolist()
        )

    (tmp_path / "test.truth").write_text("yes no no yes no")
    replies.write_text(json.dumps(["True.", "No.", "Yes.", "Yes.", "False."]))
    report = svibjax.metrics.score(tmp_path / "test.truth", replies)
    assert (report.overall.correct, report.baselines["always true"].correct) == (4, 2)

    statuses = {check.name: check.status for check in svibjax.metrics.audit(task, count=16, pictures=0).checks}
    assert statuses["Pictures without a dot"] == statuses["Examples without a valid scene"] == "kept"
    assert "Right by the text" in statuses


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_package", "ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("FAMILY = 3", "no svibjax.tasks.Family"),
        ("from svibjax.tasks.svib import FAMILY", "another family is named 'svib'"),
        ("from svibjax.tasks import Family\nFAMILY = Family('spots', 'svibjax_dots')", "does not start with 'spots/'"),
        (SPOTS.format("{Prompts: 'task:PROMTS'}"), "PROMTS"),
        (SPOTS.format("{Prompts: 'task:TASKS'}"), "is a dict, and no Prompts"),
    ],
)
def test_a_broken_plug_in_gives_one_warning_and_stops_nothing_else(install, capsys, source, cause):
    (install(broken="broken_family:FAMILY") / "broken_family.py").write_text(source)
    sys.modules.pop("broken_family", None)
    assert run(["list"]) == run(["list"]) == 0
    printed = capsys.readouterr()
    assert "dots/count" in printed.out
    assert "motion/qa" in printed.out
    [warning] = printed.err.splitlines()
    assert warning.startswith("svibjax: The family 'broken'")
    assert cause in warning


@dataclasses.dataclass(frozen=True)
class Altered:
    sampler: object
    change: object
    retries_often = False

    def __call__(self, root, index):
        return self.change(self.sampler, root, index)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (
            lambda draw, root, index: draw(root, index).replace(color=jnp.int32(3)),
            "color holds a code that has no name",
        ),
        (lambda draw, root, index: draw(root, index).replace(count=jnp.ones(1, int)), "count is int32.*annotation"),
        (lambda draw, root, index: draw(root, index).replace(extra=index), "extra is absent or has no annotation"),
        (lambda draw, root, index: draw(np.zeros(2, np.uint32), index), "has the same examples"),
    ],
)
def test_the_contract_test_finds_faults(install, monkeypatch, change, fault):
    kind = type(svibjax.make("dots/count"))
    sampler = kind.sampler
    monkeypatch.setattr(kind, "sampler", lambda task, alpha: (Altered(sampler(task, alpha)[0], change), task.root_key))
    with pytest.raises(AssertionError, match=fault):
        check_family("dots")
