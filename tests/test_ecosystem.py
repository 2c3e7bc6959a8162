"""Other libraries' loaders, and installs outside the checkout."""

import os
import subprocess
import sys
import venv

import numpy as np
import pytest
from evaluation.vlm.server import serving
from helpers import ROOT

import svibjax
from svibjax.cli.main import run
from svibjax.io.parquet import as_table, encode_pictures

TASK, COUNT = "svib/dsprites/S-A", 24


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    flags = f"--split val --count {COUNT} --image-size 16 --format parquet --out".split()
    assert run(["generate", TASK, *flags, str(folder)]) == 0
    return folder


def test_hugging_face_datasets_loads_an_export_with_image_features(export, tmp_path):
    import datasets

    rows, own = datasets.load_dataset(str(export), cache_dir=str(tmp_path))["val"], svibjax.load(export)
    assert (len(rows), type(rows.features["source"]), type(rows.features["target_mask"])) == (
        COUNT,
        *[datasets.Image] * 2,
    )
    for name in ("source", "target_mask", "source_factors", "positions"):
        np.testing.assert_array_equal(rows[7][name], own[7][name])


def test_hugging_face_datasets_decodes_clips(tmp_path):
    import datasets
    import pyarrow.parquet as pq

    streams = np.random.default_rng(0).integers(0, 256, (3, 2, 4, 5, 3), np.uint8)
    pq.write_table(as_table([{"images": encode_pictures(streams, "RGB")}]), tmp_path / "clips.parquet")
    rows = datasets.Dataset.from_parquet(str(tmp_path / "clips.parquet"), cache_dir=str(tmp_path / "cache"))
    np.testing.assert_array_equal(rows[0]["images"], streams)


def test_grain_takes_a_task_and_an_export_as_sources(export):
    import grain

    dataset = svibjax.load(export)
    batches = list(grain.MapDataset.source(dataset).shuffle(seed=1).batch(8).to_iter_dataset())
    assert sorted(np.concatenate([batch["index"][:, 1] for batch in batches])) == list(range(COUNT))
    direct = grain.MapDataset.source(dataset.task)
    assert len(direct) == 9600
    np.testing.assert_array_equal(next(iter(direct.batch(8)))["target"], [dataset[row].target for row in range(8)])


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("source", "context"), [("task", "spawn"), ("export", "spawn"), ("export", "fork")])
def test_a_pytorch_loader_with_two_workers_sees_each_example_once(export, source, context):
    from torch.utils.data import DataLoader, Subset

    dataset = svibjax.load(export)
    data = dataset if source == "export" else Subset(dataset.task, range(COUNT))
    batches = list(DataLoader(data, 5, shuffle=True, num_workers=2, multiprocessing_context=context, timeout=120))
    indices = np.concatenate([batch["index"][:, 1].numpy() for batch in batches])
    assert sorted(indices) == list(range(COUNT))
    np.testing.assert_array_equal(
        np.concatenate([batch["source"] for batch in batches]), [dataset[i].source for i in indices]
    )


@pytest.mark.long
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_generates_from_outside_the_checkout(tmp_path, kind):
    def call(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    source = f"git+{ROOT.as_uri()}"
    if kind == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
        (source,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    call("env/bin/pip", "install", "--quiet", source)
    call("env/bin/pip", "install", "--quiet", ROOT / "docs/examples/dots")
    call("env/bin/python", "-c", "import svibjax.testing; svibjax.testing.check_family('dots')")
    assert str(tmp_path) in call("env/bin/python", "-c", "import svibjax; print(svibjax.__file__)")
    for task_id in ("svib/clevr/S-A", "stupd/static"):  # each needs data files of the package
        out = tmp_path / task_id
        call(
            "env/bin/svibjax",
            "generate",
            task_id,
            "--count",
            "2",
            "--image-size",
            "16",
            "--format",
            "parquet",
            "--out",
            out,
        )
        assert len(svibjax.load(out)) == 2


@pytest.mark.long
def test_the_lowest_versions_that_are_allowed_work_together(tmp_path, emulators):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "env/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    wanted = f"{ROOT}[arrayrecord,gcs,gym,meshes,openai,s3,video]"
    # Only the dependencies of a requirement given as editable count as direct ones.
    subprocess.run([*uv, "pip", "install", "-p", python, "--resolution", "lowest-direct", "-e", wanted], check=True)
    versions = subprocess.run([*uv[:-1], "pip", "freeze", "-p", python], check=True, stdout=subprocess.PIPE, text=True)
    assert "jax==0.10.0" in versions.stdout.split()
    with serving() as server:
        urls = [server.url, *(str(gateway.new_bucket()) for gateway in emulators.values())]
        subprocess.run([python, ROOT / "tests/lower_bounds.py", *urls], cwd=tmp_path, env=environment, check=True)


@pytest.mark.long
def test_the_slurm_launcher_builds_its_share_of_each_split(tmp_path):
    """With Slurm's variables set by hand."""
    launch = [
        ROOT / "tasks/slurm.sh",
        "svib",
        "--only",
        "dSprites/Single_Atomic/T",
        "--count",
        "2",
        "--format",
        "native",
    ]
    environment = os.environ | {"PYTHON": sys.executable, "SLURM_ARRAY_TASK_COUNT": "2", "SLURM_ARRAY_TASK_ID": "1"}
    subprocess.run([*launch, "--out", tmp_path], cwd=ROOT, env=environment, check=True)
    splits = ["Test", *(f"Train/alpha-0.{tenths}" for tenths in (0, 2, 4, 6))]
    assert sorted(tmp_path.rglob("source.png")) == [
        tmp_path / f"dSprites/Single_Atomic/{split}/00000001/source.png" for split in splits
    ]
