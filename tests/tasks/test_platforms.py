import re

import jax
import numpy as np
import pytest
from helpers import SVIB_TASKS, assert_same, one_device, run_python

import svibjax
from svibjax.testing import check_fields

FAMILIES = ["svib/dsprites/M-NA", "svib/clevr/M-NA", "stupd/spatial", "vsr/random", "motion/qa"]
FAMILIES += ["dynamics/dsprites/M-NA", "dynamics/clevr/M-NA", "movi/a"]
QUICK = ("svib/dsprites/M-NA", "svib/clevr/M-NA", "vsr/random")


def tasks(*names, quick=QUICK):
    marked = [
        pytest.param(name, marks=[] if name == quick[0] else [pytest.mark.slow if name in quick else pytest.mark.long])
        for name in dict.fromkeys(names)
    ]
    return pytest.mark.parametrize("task_id", marked)


@tasks(*SVIB_TASKS, *FAMILIES, "stupd/temporal")
def test_every_task_lowers_for_accelerators_without_a_compiled_kernel_or_a_rounded_product(task_id, monkeypatch):
    monkeypatch.setenv("SVIBJAX_SCHEDULE", "accelerator")
    task = svibjax.make(task_id, mesh=one_device())
    outputs = ("boxes_2d",) if "dsprites" in task_id else ("depth", "normals", "boxes_3d", "camera_matrices")
    batch = jax.jit(lambda indices: dict(task.batch(indices, outputs=outputs)))
    for platform in ("tpu", "cuda"):
        program = jax.export.export(batch, platforms=[platform])(jax.ShapeDtypeStruct((64,), np.int32)).mlir_module()
        assert "stablehlo.multiply" in program
        assert "custom_call @svibjax" not in program
        # Else the default matmul precision could reach the geometry, or the counts of work.
        assert all("HIGHEST" in line for line in re.findall(r"stablehlo\.(?:dot|convolution).*", program))


@tasks(*FAMILIES, "svib/clevrtex/M-NA", "stupd/temporal")
def test_both_schedules_give_the_same_examples_under_strict_settings(task_id, monkeypatch):
    """Strict promotion and the transfer guard ride along, as each program takes long to compile."""
    indices, batches = jax.device_put(np.arange(6, dtype=np.int32)), []
    options = {"length": 3} if task_id == "movi/a" else {}  # later collisions amplify the differences in rounding
    for schedule in ("cpu", "accelerator"):
        monkeypatch.setenv("SVIBJAX_SCHEDULE", schedule)
        with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.transfer_guard("disallow"):
            task = svibjax.make(task_id, image_size=(48, 64), **options)
            batch, streamed, first = jax.device_get((task.batch(indices), next(task.stream(6)), next(task.epoch(6))))
        check_fields(task, batch)
        assert_same(batch, streamed)
        assert_same(batch | {"present": np.ones(6, bool)}, first)
        batches.append(batch)
    for name, field in batches[0].items():
        if name in task.frames:
            assert field.std() > 10
            assert np.mean((field.astype(float) - batches[1][name]) ** 2) < 255**2 / 10**4.5
        elif "mask" in name:
            assert (field != batches[1][name]).mean() < 1e-4
        else:
            np.testing.assert_allclose(field, batches[1][name], atol=1e-4, rtol=1e-4, err_msg=name)


def test_an_unknown_schedule_is_refused(monkeypatch):
    monkeypatch.setenv("SVIBJAX_SCHEDULE", "gpu")
    with pytest.raises(svibjax.SvibjaxError, match=r"SVIBJAX_SCHEDULE 'gpu'.*cpu, accelerator"):
        svibjax.make("svib/dsprites/S-A").batch([0])


@pytest.mark.parametrize(
    "rules",
    [pytest.param("M-NA", marks=pytest.mark.slow), pytest.param("S-A S-NA M-A M-NA omni", marks=pytest.mark.long)],
    ids=["one-rule", "all-rules"],
)
def test_eight_devices_share_a_batch_without_collectives(tmp_path, rules):
    run_python(
        f"""
        import re, jax, numpy as np, svibjax
        collective = re.compile("all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter")
        for task_id in {SVIB_TASKS}:
            task = svibjax.make(task_id)
            has_pixels = task_id.split("/")[2] in "{rules}".split()
            if "{rules}" == "M-NA" and not task_id.endswith(("dsprites/M-NA", "clevr/M-NA")):
                continue
            compiled = jax.jit(task.batch if has_pixels else task.sample).lower(np.arange(16)).compile()
            assert not collective.search(compiled.as_text()), task_id
            batch = compiled(np.arange(16))
            assert [shard.data.shape[0] for shard in batch.positions.addressable_shards] == [2] * 8
            if has_pixels and "dsprites" in task_id:
                np.savez("{tmp_path}/" + task_id.split("/")[2], **batch)
        assert collective.search(jax.jit(lambda x: x.sum()).lower(batch.positions).compile().as_text())
        """,
        JAX_NUM_CPU_DEVICES="8",
    )
    for rule in rules.split():
        stored, expected = (
            np.load(tmp_path / f"{rule}.npz"),
            svibjax.make(f"svib/dsprites/{rule}").batch(np.arange(16)),
        )
        np.testing.assert_array_equal(stored["source_factors"], expected.source_factors)
        assert np.abs(stored["source"].astype(int) - expected.source).max() <= 1
