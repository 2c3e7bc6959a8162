"""Families of other packages, with the manual's example as one."""

import dataclasses
import json
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT

import svibjax
from svibjax.cli.main import run
from svibjax.testing import check_family

EXAMPLE = ROOT / "docs/examples/dots"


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


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_package", "ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("FAMILY = 3", "no svibjax.tasks.Family"),
        ("from svibjax.tasks.svib import FAMILY", "another family is named 'svib'"),
        ("from svibjax.tasks import Family\nFAMILY = Family('spots', 'svibjax_dots')", "does not start with 'spots/'"),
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
