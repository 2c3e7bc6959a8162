"""The functions behind the commands."""

import dataclasses
import json

import numpy as np
import pytest
from helpers import assert_same, contents
from PIL import Image

import svibjax
from svibjax.cli.main import run

TASK = "svib/dsprites/S-A"


def test_export_writes_the_bytes_of_the_command_and_verify_finds_a_fault(tmp_path):
    task, reports = svibjax.make(TASK, image_size=32, alpha=0.2), []
    first = svibjax.export(
        task, str(tmp_path / "a"), count=8, shard=(1, 2), progress=lambda *both: reports.append(both)
    )
    assert (first.written, first.kept, first.remaining, reports[-1]) == (4, 0, 4, (4, 4))
    assert not svibjax.verify(tmp_path / "a")
    second = svibjax.export(TASK, tmp_path / "a", count=8, image_size=32, alpha=0.2)
    assert (second.written, second.kept, second.remaining) == (4, 4, 0)
    assert run(["generate", TASK, *f"--count 8 --image-size 32 --alpha 0.2 --out {tmp_path / 'b'}".split()]) == 0
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert svibjax.verify(tmp_path / "a")
    dataset = svibjax.load(tmp_path / "a")
    assert type(dataset[3]) is svibjax.Episodes
    assert_same(dataset[3], task[3])
    assert dataset.manifest["codes"]["target_factors"]["shape"] == ["circle", "triangle", "square", "star"]
    (tmp_path / "a/00000002/target.png").unlink()
    assert svibjax.verify(tmp_path / "a").faults == (("00000002/target.png", "missing"),)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shard": "0/2"}, r"give \(I, N\)"),
        ({"shard": (2, 2)}, "from 0 to 1"),
        ({"count": 0}, "count is 0"),
        ({"format": "zip"}, "Unknown format"),
        ({"task": {"world": "dsprites", "rule": "no_such_module:rule"}}, "Cannot import the rule"),
    ],
)
def test_a_refused_export_leaves_no_folder(tmp_path, arguments, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.export(**{"task": TASK, "out": tmp_path / "out"} | arguments)
    assert not (tmp_path / "out").exists()


def test_a_preview_is_an_image_that_holds_the_examples(tmp_path):
    task = svibjax.make(TASK, image_size=32)
    sheet = svibjax.preview(task)
    assert sheet._repr_png_().startswith(b"\x89PNG")
    source = np.asarray(task.batch(np.arange(8)).source[5])
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(sheet), source.shape)
    assert (windows[:, :, 0] == source).all(axis=(2, 3, 4)).any()
    both = svibjax.preview([task, svibjax.make(TASK, image_size=32, split="test")], out=tmp_path / "sheet.png")
    assert both.height == 2 * sheet.height
    assert both.info["files"] == [tmp_path / "sheet.png"]
    np.testing.assert_array_equal(Image.open(tmp_path / "sheet.png"), both)


def test_score_gives_the_report_that_the_command_prints(tmp_path, capsys):
    rows = [{"image": f"{n}.jpg", "caption": "The cat is on the bed.", "label": n % 2} for n in range(4)]
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "replies.txt").write_text("no\nyes\nyes\nyes\n")
    report = svibjax.metrics.score(str(tmp_path), str(tmp_path / "replies.txt"))
    assert (report.overall.correct, report.overall.count, report.sources.matched_by) == (3, 4, "order")
    assert run(["score", str(tmp_path), str(tmp_path / "replies.txt")]) == 0
    assert capsys.readouterr().out == f"{report}\n"
    assert dataclasses.asdict(report)["overall"]["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("task_id", "options", "shown"),
    [
        ("stupd/static", {}, ""),
        ("svib/clevr/S-A", {"alpha": 0.2, "split": "VAL"}, ", split='val', alpha=0.2"),
        ("motion/qa", {"groups": "HHH"}, ", groups=('HHH',)"),
    ],
)
def test_a_task_shows_the_call_that_makes_it(task_id, options, shown):
    assert repr(svibjax.make(task_id, **options)) == f"svibjax.make({task_id!r}{shown})"


def test_each_option_is_a_flag_with_its_help(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    with pytest.raises(SystemExit):
        run(["preview", "--help"])
    shown = capsys.readouterr().out
    for task_id in svibjax.list_tasks():
        for name in svibjax.make(task_id).options.keys() - {"definition"}:
            flag = "rollout-steps" if name == "steps" else name.replace("_", "-")  # `train` has its own --steps
            assert f"--{flag} " in shown
    assert "motion: Only clips whose image motion" in shown
    for flags, message in {"--cue sideways": "Unknown cue 'sideways'", "--seed one": "--seed is 'one'"}.items():
        assert run(["audit", "motion/qa", *flags.split()]) == 2
        assert message in capsys.readouterr().err
