import re

import jax
import numpy as np
import pytest
from helpers import SVIB_TASKS, one_device, run_python

import svibjax
from svibjax.core import task as task_module
from svibjax.tasks.svib import painter


@pytest.mark.parametrize(
    "task_id", [pytest.param(name, marks=[pytest.mark.long] * ("M-NA" not in name)) for name in SVIB_TASKS]
)
def test_every_svib_task_lowers_for_accelerators_without_a_matrix_product(task_id, monkeypatch):
    for module in (task_module, painter):
        monkeypatch.setattr(module, "runs_in_lockstep", lambda mesh: True)
    task = svibjax.make(task_id, mesh=one_device())
    outputs = ("boxes_2d",) if "dsprites" in task_id else ("depth", "normals", "boxes_3d", "camera_matrices")
    batch = jax.jit(lambda indices: dict(task.batch(indices, outputs=outputs)))
    exported = jax.export.export(batch, platforms=("tpu", "cuda"))(jax.ShapeDtypeStruct((512,), np.int32))
    program = exported.mlir_module()
    assert "stablehlo.multiply" in program
    # Without these operations, the default matmul precision cannot reach the geometry.
    assert not re.search(r"stablehlo\.(dot|convolution)", program)


@pytest.mark.parametrize(
    "rules", ["M-NA", pytest.param("S-A S-NA M-A omni", marks=pytest.mark.long)], ids=["one-rule", "other-rules"]
)
@pytest.mark.long
def test_eight_devices_share_a_batch_without_collectives(tmp_path, rules):
    run_python(
        f"""
        import re, jax, numpy as np, svibjax
        collective = re.compile("all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter")
        for task_id in {SVIB_TASKS}:
            task = svibjax.make(task_id)
            has_pixels = task_id.split("/")[2] in "{rules}".split()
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
