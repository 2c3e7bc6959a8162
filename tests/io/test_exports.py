"""The formats under shards, kills, full disks and damage. The pictures are small, and a Parquet file has 4 rows."""

import io
import json
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import jax
import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import FIXTURES, assert_same, contents, largest_difference, run_python
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import svibjax
from svibjax.cli.main import run
from svibjax.files.pictures import png
from svibjax.io import writers
from svibjax.io.exports import share_of
from svibjax.io.receipts import Receipt, write_receipt

TASK = "svib/dsprites/M-A"
FORMATS = pytest.mark.parametrize("layout", ["native", "parquet", "arrayrecord", "webdataset"])


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(writers, "_MOST_PER_FILE", 4)
    monkeypatch.setattr(writers, "_GROUP_ROWS", 3)


def command(out, layout, count=10, *more):
    options = ["--split", "test", "--image-size", "32", "--format", layout, "--count", str(count)]
    return ["generate", TASK, *options, "--out", str(out), *more]


def faults(folder, capsys):
    capsys.readouterr()
    status = run(["verify", str(folder), "--json"])
    found = {fault["path"]: fault["problem"] for fault in json.loads(capsys.readouterr().out)["faults"]}
    assert status == bool(found)
    return found


def expected(count):
    return jax.device_get(svibjax.make(TASK, split="test", image_size=32).batch(np.arange(10))).select(slice(count))


@FORMATS
def test_an_export_loads_as_the_task_gives_it_and_renders_again(tmp_path, capsys, layout):
    assert run(command(tmp_path, layout)) == 0
    dataset = pickle.loads(pickle.dumps(svibjax.load(tmp_path)))
    assert (len(dataset), faults(tmp_path, capsys)) == (10, {})
    for index in (9, 0, 3, 4, 2, -1):
        assert_same(dataset[index], expected(10).select(index))
        assert {name: field.dtype for name, field in dataset[index].items()} == jax.tree.map(
            lambda f: f.dtype, dict(expected(1))
        )
    assert largest_difference(dataset.task.render(dataset[5]).target, dataset[5].target) <= 1
    with pytest.raises(IndexError):
        dataset[10]
    manifest = dataset.manifest
    assert (manifest["count"], manifest["options"]["seed"], manifest["jax"]) == (10, 0, jax.__version__)
    assert manifest["vocabulary"]["shape"] == list(dataset.task.vocabulary["shape"])


def test_parquet_has_typed_columns_and_a_card_that_stays_the_users(tmp_path):
    assert run(command(tmp_path, "parquet")) == 0
    table = pq.read_table(tmp_path / "data")
    assert table["example"].to_pylist() == list(range(10))
    assert table["source_factors"].to_pylist() == expected(10).source_factors.tolist()
    assert (str(table["valid"].type), table["source"][0]["bytes"].as_py()[1:4]) == ("bool", b"PNG")
    assert TASK in (tmp_path / "README.md").read_text()
    (tmp_path / "README.md").write_text("Mine")
    assert run(command(tmp_path, "parquet", 11)) == 0
    assert (tmp_path / "README.md").read_text() == "Mine"


def test_loading_starts_no_back_end(tmp_path):
    assert run(command(tmp_path / "a", "native")) == run(command(tmp_path / "b", "parquet")) == 0
    run_python(f"""
        import svibjax
        from jax._src import xla_bridge
        assert (svibjax.load("{tmp_path}/a")[3].source == svibjax.load("{tmp_path}/b")[3].source).all()
        assert not xla_bridge.backends_are_initialized()
    """)


@FORMATS
def test_shards_in_any_order_and_a_growing_count_give_the_same_bytes(tmp_path, capsys, layout):
    assert run(command(tmp_path / "whole", layout)) == 0
    for shard in ("2/3", "0/3"):
        assert run(command(tmp_path / "shards", layout, 10, "--shard", shard)) == 0
    assert "remain for other shards" in capsys.readouterr().out
    assert any(path.startswith("examples") for path in faults(tmp_path / "shards", capsys))
    with pytest.raises(svibjax.SvibjaxError, match="unfinished"):
        svibjax.load(tmp_path / "shards")
    assert run(command(tmp_path / "shards", layout, 10, "--shard", "1/3")) == 0
    for count in (5, 10, 2):
        assert run(command(tmp_path / "grown", layout, count)) == 0
    assert contents(tmp_path / "shards") == contents(tmp_path / "whole") == contents(tmp_path / "grown")


@settings(derandomize=True, database=None)
@given(st.integers(1, 500), st.integers(1, 40), st.integers(1, 30))
def test_shards_share_out_every_example_once_in_whole_files(count, unit, shards):
    shares = [share_of(count, unit, (number, shards)) for number in range(shards)]
    assert [index for share in shares for index in share] == list(range(count))
    assert all(share.start % unit == 0 for share in shares)


@FORMATS
@pytest.mark.parametrize("allowed", [0, 1, 2, 4, 7])
def test_a_full_disk_leaves_no_broken_file_and_the_run_continues(tmp_path, monkeypatch, capsys, layout, allowed):
    assert run(command(tmp_path / "whole", layout)) == 0
    replace, left = Path.replace, iter(range(allowed))

    def full_disk(path, target):
        if next(left, None) is None:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full_disk)
        assert run(command(tmp_path / "broken", layout)) == 2
    assert "No space left" in capsys.readouterr().err
    assert contents(tmp_path / "broken").items() < contents(tmp_path / "whole").items()
    assert run(command(tmp_path / "broken", layout)) == 0
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("layout", "count", "sign"),
    [pytest.param("native", 1500, "00000020", marks=pytest.mark.long), ("parquet", 4000, "data/.*")],
)
def test_a_second_writer_is_refused_and_a_killed_one_continued(tmp_path, monkeypatch, capsys, layout, count, sign):
    monkeypatch.undo()
    out = tmp_path / "killed"
    with subprocess.Popen([sys.executable, "-m", "svibjax", *command(out, layout, count)]) as writer:
        try:
            while not any(out.glob(sign)):
                assert writer.poll() is None
                time.sleep(0.005)
            writer.send_signal(signal.SIGSTOP)
            assert run(command(out, layout, count, "--shard", "1/2")) == 2
            assert "Another process" in capsys.readouterr().err
        finally:
            writer.kill()
    assert faults(out, capsys)
    assert run(command(out, layout, count)) == run(command(tmp_path / "whole", layout, count)) == 0
    assert contents(out) == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("native", ["00000001/source.png", "00000004/target.json", "00000009/source_mask.png"]),
        ("parquet", [f"data/test-{start:08d}.parquet" for start in (0, 4, 8)]),
    ],
)
def test_verify_names_each_damaged_file_and_generate_mends_them(tmp_path, capsys, layout, names):
    assert run(command(tmp_path, layout)) == 0
    whole, (gone, cut, changed) = contents(tmp_path), (tmp_path / name for name in names)
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-5])
    changed.write_bytes(changed.read_bytes().replace(b"IDAT", b"IDAX"))
    found = faults(tmp_path, capsys)
    assert (list(found), [problem.split()[0] for problem in found.values()]) == (
        names,
        ["missing", "truncated", "altered"],
    )
    with pytest.raises(svibjax.SvibjaxError, match="Cannot read"):
        svibjax.load(tmp_path)[1]
    changed.unlink()
    assert run(command(tmp_path, layout)) == 0
    assert contents(tmp_path) == whole


def test_a_file_without_a_receipt_is_written_again(tmp_path, capsys):
    assert run(command(tmp_path, "native")) == 0
    whole = contents(tmp_path)
    (tmp_path / "00000003/target.png").write_bytes(b"")
    (tmp_path / ".svibjax/00000003.json").unlink()
    assert run(command(tmp_path, "native")) == 0
    assert contents(tmp_path) == whole


def test_grain_reads_array_records_at_random_and_no_damage_passes(tmp_path):
    import grain
    import safetensors.numpy
    import zstandard

    def unpacked(record):
        return safetensors.numpy.load(zstandard.decompress(record))

    assert run(command(tmp_path, "arrayrecord")) == 0
    files = sorted(map(str, (tmp_path / "data").iterdir()))
    shuffled = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(files)).shuffle(0).map(unpacked)
    order = [int(example["index"][1]) for example in shuffled]
    assert sorted(order) == list(range(10)) != order
    for index, example in zip(order, shuffled, strict=True):
        assert_same(example, expected(10).select(index))

    content = bytearray(Path(files[0]).read_bytes())
    content[200] ^= 1
    Path(files[0]).write_bytes(content)
    assert [fault.problem for fault in svibjax.verify(tmp_path).faults] == ["altered"]
    with pytest.raises(svibjax.SvibjaxError, match="Cannot read record 0"):
        svibjax.load(tmp_path)[0]


def test_shards_are_numbered_tar_files_of_arrays_and_no_damage_passes(tmp_path, capsys):
    assert run(command(tmp_path, "webdataset")) == 0
    shards = [tmp_path / f"data/svib_dsprites_M-A-test-{number:06d}.tar" for number in range(3)]
    assert sorted((tmp_path / "data").iterdir()) == shards
    with tarfile.open(shards[1]) as archive:
        assert [name.partition(".")[0] for name in archive.getnames()] == [key for key in "4567" for _ in range(5)]
        target = np.load(io.BytesIO(archive.extractfile("6.target.npy").read()))
    np.testing.assert_array_equal(target, expected(10).target[6])

    shards[0].write_bytes(shards[0].read_bytes()[:4000])
    shutil.copy(shards[1], tmp_path / "data/copy.tar")
    assert [problem.split()[0] for problem in faults(tmp_path, capsys).values()] == ["truncated", "in"]
    for index in (0, 3):
        with pytest.raises(svibjax.SvibjaxError, match=f"Cannot read example {index}"):
            svibjax.load(tmp_path)[index]


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,)]), st.floats(0, 1), st.integers(0, 99))
def test_pillow_reads_our_pngs_back(height, width, channels, busy, seed):
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 256, (height, width, *channels), np.uint8)
    pixels[random.random((height, width)) > busy**4] = 7
    np.testing.assert_array_equal(Image.open(io.BytesIO(png(pixels[:, ::-1]))), pixels[:, ::-1])


def test_verify_notices_changes_to_the_bookkeeping_and_stray_shards(tmp_path, capsys):
    assert run(command(tmp_path, "parquet")) == 0
    for name, old, new in (
        (".svibjax.json", '"circle"', '"CIRCLE"'),
        (".svibjax/00000004.json", '"count": 4', '"count": 5'),
    ):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    assert faults(tmp_path, capsys) == {
        ".svibjax/00000004.json": "altered",
        ".svibjax.json": "altered",
        "data/test-00000004.parquet": "in no receipt",
    }


def test_no_path_in_a_receipt_leads_outside(tmp_path, capsys):
    assert run(command(tmp_path / "export", "parquet")) == 0
    for name in ("../mine.txt", str(tmp_path / "mine.txt"), "data\\..\\..\\mine.txt"):
        write_receipt(tmp_path / "export", 0, Receipt(4, {name: [0, ""]}))
        assert run(["verify", str(tmp_path / "export")]) == 2
        assert "leads outside" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["native-1", "native-2", "parquet-2", "arrayrecord-3"])
def test_exports_of_every_released_format_open_and_grow(tmp_path, capsys, name):
    shutil.copytree(FIXTURES / name, tmp_path / name)
    dataset, before = svibjax.load(tmp_path / name), contents(tmp_path / name)
    assert len(dataset) == 2
    assert sorted(dataset[1]) == sorted(expected(2))
    for field, values in dataset[1].items():
        assert largest_difference(values, expected(2)[field][1]) <= (2 if field in ("source", "target") else 0), field
    if name != "native-1":
        assert faults(tmp_path / name, capsys) == {}
    assert run(command(tmp_path / name, name[:-2])) == 0
    assert (len(svibjax.load(tmp_path / name)), faults(tmp_path / name, capsys)) == (10, {})
    pictures, after = [path for path in before if path.suffix == ".png"], contents(tmp_path / name)
    # Format 1 has no receipts, so its episodes are written again.
    assert all(after[path] == before[path] or name == "native-1" for path in pictures)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 5}, "upgrade svibjax"),
        ({"count": "2"}, "damaged"),
        ({"unit": 0}, "damaged"),
        ({"recipe": []}, "damaged"),
        ({"options": {"split": "../x"}}, "Unknown split"),
        ({"recipe": {"command": "generate", "task": TASK, "task_version": 2, "layout": "parquet"}}, "upgrade svibjax"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(tmp_path, change, message):
    path = shutil.copytree(FIXTURES / "parquet-2", tmp_path / "export") / ".svibjax.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.load(path.parent)


@FORMATS
def test_a_dry_run_writes_nothing_and_foretells_the_size(tmp_path, monkeypatch, capsys, layout):
    monkeypatch.undo()
    assert run(command(tmp_path / "out", layout, 300, "--dry-run", "--json")) == 0
    report = json.loads(capsys.readouterr().out)
    assert not (tmp_path / "out").exists()
    assert run(command(tmp_path / "out", layout, 300)) == 0
    assert report["bytes"] == pytest.approx(sum(map(len, contents(tmp_path / "out").values())), rel=0.1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shard 3/3", "--shard is '3/3'"),
        ("--shard one", "such as 0/4"),
        ("--shard 0/2 --distributed", "give one"),
        ("--process 0/2", "together"),
        ("--count 100000001", "count is"),
        ("--image-size 4097", "image_size is"),
        ("--format native", "layout = 'parquet', not 'native'"),
    ],
)
def test_bad_flags_touch_nothing(tmp_path, capsys, flags, message):
    out = shutil.copytree(FIXTURES / "parquet-2", tmp_path / "export")
    assert run(command(out, "parquet", 2, *flags.split())) == 2
    assert message in capsys.readouterr().err
    assert contents(out) == contents(FIXTURES / "parquet-2")


def test_a_batch_that_cannot_fit_is_refused_before_it_is_made():
    task = svibjax.make(TASK, image_size=4096)
    with pytest.raises(svibjax.SvibjaxError, match="lower batch_size or image_size"):
        next(task.stream(2**16))


def test_the_commands_cache_programs_in_a_private_folder_only(tmp_path):
    script = f"""
        import sys
        from svibjax.cli.main import main
        sys.argv = "svibjax preview {TASK} --count 1 --image-size 8 --out {tmp_path}/sheet.png".split()
        main()
    """
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    for name in ("new", "open"):
        run_python(script, SVIBJAX_CACHE=str(tmp_path / name), JAX_COMPILATION_CACHE_DIR="")
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700
    assert not any((tmp_path / "open").iterdir())
