import inspect
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import assert_same, contents, run_python
from PIL import Image

import svibjax
from svibjax.cli.flags import with_task_flags
from svibjax.cli.main import run
from svibjax.cli.train import train

TASK = "svib/dsprites/M-A"


def generate(out, *more, count=4):
    return run(["generate", TASK, "--split", "test", "--count", str(count), "--out", str(out), *more])


def test_list(capsys):
    assert run(["list"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == len(svibjax.list_tasks())
    assert run(["list", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert listed[0] == {
        "id": "svib/dsprites/S-A",
        "splits": {"train": 64000, "val": 9600, "test_id": 9600, "test": 8000},
    }
    made = [{"id": task_id, "splits": svibjax.make(task_id).split_sizes} for task_id in svibjax.list_tasks()]
    assert json.dumps(listed) == json.dumps(made), "update svibjax/core/task_index.py"


@pytest.mark.parametrize(("word", "shown"), [("--help", "Train a baseline."), ("list", "motion/qa")])
def test_help_and_list_answer_without_loading_jax(word, shown):
    script = f"""
        import contextlib, sys
        from svibjax.__main__ import main
        sys.argv = ["svibjax", "{word}"]
        with contextlib.suppress(SystemExit):
            main()
        assert not {{"jax", "numpy"}} & set(sys.modules)
    """
    assert shown in run_python(script)


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.")]
)
def test_running_out_of_memory_gets_one_message(monkeypatch, capsys, error):
    monkeypatch.setattr(svibjax.Task, "batch", mock.Mock(side_effect=error))
    assert run(["bench", TASK]) == 2
    assert capsys.readouterr().err.startswith("svibjax: out of memory. Lower --batch-size")


def test_an_export_meets_the_demands_of_the_original_loaders(tmp_path):
    assert generate(tmp_path) == 0
    episodes = sorted(path for path in tmp_path.iterdir() if not path.name.startswith("."))
    assert [path.name for path in episodes] == ["00000000", "00000001", "00000002", "00000003"]
    colors = [[0, 255, 0], [255, 0, 255], [0, 127, 255], [255, 127, 0]]
    shapes, sizes = ["circle", "triangle", "square", "star_4"], [0.125, 0.225, 0.325, 0.425]
    batch = svibjax.make(TASK, split="test").batch(np.arange(4))
    for episode, factors in zip(episodes, batch.source_factors.tolist(), strict=True):
        objects, image = (
            json.loads((episode / "source.json").read_text())["objects"],
            Image.open(episode / "source.png"),
        )
        assert (image.mode, image.size) == ("RGB", (128, 128))
        assert [
            [colors.index(o["color"]), shapes.index(o["shape"]), sizes.index(o["size"])] for o in objects
        ] == factors
        top = max(objects, key=lambda o: (colors.index(o["color"]), o["2d_coords"][0]))
        x, y = top["2d_coords"]
        assert list(image.getpixel((int(128 * x), int(128 * (1 - y))))) == top["color"][::-1]
    assert_same(svibjax.read_svib(tmp_path), batch)


def test_an_omni_export_has_sources_only(tmp_path):
    assert run(["generate", "svib/dsprites/OMNI", "--count", "1", "--image-size", "12x20", "--out", str(tmp_path)]) == 0
    assert sorted(path.name for path in (tmp_path / "00000000").iterdir()) == [
        "source.json",
        "source.png",
        "source_mask.png",
    ]
    assert svibjax.read_svib(tmp_path).source.shape == (1, 12, 20, 3)


def test_a_failed_run_leaves_only_whole_episodes_and_continues(tmp_path, monkeypatch, capsys):
    write_bytes = Path.write_bytes

    def full_disk(path, content):
        if "00000002" in str(path) and path.name == "target.png":
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full_disk)
        assert generate(tmp_path / "broken") == 2
    assert "No space left" in capsys.readouterr().err
    assert not (tmp_path / "broken/00000002").exists()
    assert generate(tmp_path / "broken", "--json") == 0
    assert json.loads(capsys.readouterr().out)["written"] in (1, 2)  # the last too, if one thread had both
    assert generate(tmp_path / "whole") == 0
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_a_format_1_folder_is_continued_and_a_newer_one_refused(tmp_path, capsys):
    recipe = {"command": "generate", "task": TASK, "task_version": 1, "layout": "native", "split": "test", "seed": 0}
    recipe |= {"split_seed": None, "image_size": [128, 128], "quality": "default"}
    for version, status in ((99, 2), (1, 0)):
        (tmp_path / ".svibjax.json").write_text(json.dumps({"format": version, "recipe": recipe}))
        assert generate(tmp_path) == status
    assert "upgrade svibjax" in capsys.readouterr().err


def test_rendering_an_export_gives_its_pictures(tmp_path):
    assert generate(tmp_path / "a/b") == 0
    for _ in range(2):
        assert run(["render", str(tmp_path / "a"), "--out", str(tmp_path / "again")]) == 0
    pictures = [{k: v for k, v in contents(tmp_path / name).items() if k.suffix == ".png"} for name in ("a", "again")]
    assert len(pictures[0]) == 16
    assert pictures[0] == pictures[1]


def test_preview_draws_the_episodes_and_replaces_only_its_own_sheet(tmp_path):
    for _ in range(2):
        assert run(["preview", TASK, "--split", "test", "--count", "4", "--out", str(tmp_path / "new/sheet.png")]) == 0
    sheet = np.array(Image.open(tmp_path / "new/sheet.png"))
    np.testing.assert_array_equal(sheet[24:152, 4:132], svibjax.make(TASK, split="test").batch(np.arange(4)).source[0])


def test_bench_names_the_device(capsys):
    assert run(["bench", TASK, "--batch-size", "4", "--seconds", "0.05", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["platform"], report["devices"], report["results"][0]["task"]) == ("cpu", 2, TASK)
    assert report["results"][0]["frames_per_second"] == 2 * report["results"][0]["episodes_per_second"] > 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("generate svib/clever/S-A --out new", "Did you mean 'svib/clevr/S-A'"),
        (f"generate {TASK} --alpha 0.9 --out new", "alpha is 0.9"),
        (f"generate {TASK} --image-size 0 --out new", "image_size is 0"),
        (f"generate {TASK} --image-size big --out new", "'big'"),
        (f"generate {TASK} --count 0 --out new", "count is 0"),
        (f"generate {TASK} --format tar --out new", "format 'tar'"),
        (f"generate {TASK} --out mine", "other data"),
        (f"generate {TASK} --out mine/photo.png", "is a file"),
        (f"generate {TASK} --out mine/photo.png/below", "Cannot write"),
        (f"generate {TASK} --split test --seed 1 --out export", "seed = 0, not 1"),
        (f"preview {TASK} --out mine/photo.png", "left alone"),
        (f"preview {TASK} --out sheet.txt", ".png"),
        ("render export --out export", "'generate', not 'render'"),
        ("render export --out mine", "other data"),
        ("render mine --out new", "source.json: it is not valid JSON"),
        ("render nowhere --out new", "not a folder"),
        (f"bench {TASK} --batch-size 0", "batch_size is 0"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_and_touches_nothing(tmp_path, monkeypatch, capsys, command, message):
    monkeypatch.chdir(tmp_path)
    assert generate("export") == 0
    Path("mine").mkdir()
    Path("mine/source.json").write_text("{")
    Image.new("RGB", (4, 4)).save("mine/photo.png")
    before = contents(tmp_path)
    assert run(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents(tmp_path) == before
    assert not Path("new").exists()


def test_the_program_exits_with_that_status():
    result = subprocess.run([sys.executable, "-m", "svibjax", "bench", "nothing"], capture_output=True, check=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


def test_a_switch_that_is_on_by_default_has_a_flag_that_turns_it_off(monkeypatch):
    monkeypatch.setattr(svibjax.make("svib/dsprites/S-A").options_type, "strict", True)
    kind = inspect.signature(with_task_flags(train)).parameters["flags"].annotation
    assert kind(no_strict=True).options("svib/dsprites/S-A")["strict"] is False
    assert "strict" not in kind().options("svib/dsprites/S-A")
    with pytest.raises(svibjax.SvibjaxError, match="both on and off"):
        kind(strict=True, no_strict=True).options("svib/dsprites/S-A")
