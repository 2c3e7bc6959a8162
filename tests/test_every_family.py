import json

import jax
import numpy as np
import pytest
from helpers import largest_difference

import svibjax
from svibjax.cli.main import run
from svibjax.testing import check_family

TASKS = ["svib/clevrtex/M-A", "svib/clevr/omni", "stupd/spatial", "stupd/temporal", "vsr/zeroshot", "motion/qa"]
TASKS += ["vsr/plain", "motion/strict", "dynamics/dsprites/M-NA", "dynamics/clevr/S-A", "movi/a", "movi/e"]
TASKS += ["movi/violations"]
IN_CI = ("svib/clevrtex/M-A", "stupd/spatial", "vsr/zeroshot", "motion/qa", "dynamics/dsprites/M-NA", "movi/a")
JPEGS = [("motion", "images"), ("dynamics", "frames")]


@pytest.mark.long
@pytest.mark.parametrize("task_id", TASKS)
def test_both_formats_hold_the_examples_and_a_stored_record_renders_again(tmp_path, task_id):
    import datasets

    batch = jax.device_get(svibjax.make(task_id, image_size=32).batch(np.arange(4)))
    for layout in ("native", "parquet"):
        flags = f"--count 4 --image-size 32 --format {layout} --out {tmp_path / layout}"
        assert run(["generate", task_id, *flags.split()]) == run(["verify", str(tmp_path / layout)]) == 0
        dataset = svibjax.load(tmp_path / layout)
        stored = jax.tree.map(lambda *fields: np.stack(fields), *dataset)
        assert {name: field.dtype for name, field in stored.items()} == {
            name: field.dtype for name, field in batch.items()
        }
        for name, field in batch.items():
            if layout == "native" and (task_id.partition("/")[0], name) in JPEGS:
                assert np.abs(stored[name].astype(int) - field).mean() < 4
            else:
                np.testing.assert_array_equal(stored[name], field, err_msg=name)
    frame = dataset.task.frames[0]
    again = dataset.task.render({name: field for name, field in stored.items() if name != frame})
    assert largest_difference(again[frame], batch[frame]) <= 1
    rows = datasets.load_dataset(str(tmp_path / "parquet"), cache_dir=str(tmp_path / "cache"))["train"]
    np.testing.assert_array_equal(rows[3][frame], batch[frame][3])


@pytest.mark.parametrize(
    "task_id",
    [
        "svib/dsprites/M-NA",
        *(
            pytest.param(
                name, marks=[pytest.mark.slow if name in IN_CI else pytest.mark.long, pytest.mark.xdist_group(name)]
            )
            for name in TASKS
        ),
    ],
)
def test_the_contract_holds(task_id):
    check_family(task_id.partition("/")[0], [task_id])


@pytest.mark.long
@pytest.mark.parametrize("task_id", [*IN_CI, "svib/dsprites/M-NA", "dynamics/clevr/S-A"])
def test_transformations_give_what_a_loop_does(task_id):
    check_family(task_id.partition("/")[0], [task_id], thorough=True)


@pytest.mark.parametrize("task_id", ["stupd/temporal", "vsr/random", "motion/qa", "svib/clevrtex/S-A"])
def test_the_names_of_the_codes_are_json(task_id):
    codes = json.loads(json.dumps(svibjax.make(task_id).codes))
    assert codes.keys() <= svibjax.make(task_id).record_type.__annotations__.keys()
    assert task_id != "vsr/random" or codes["part_kinds"][:3] == ["ellipsoid", "box", "cylinder"]
