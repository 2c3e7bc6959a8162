"""Two real processes, joined on this machine's loopback interface."""

import json
import os
import socket
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from helpers import contents, one_device

import svibjax
from svibjax.baselines.runs import open_run
from svibjax.cli.main import run

TASK = "svib/dsprites/M-NA"


def together(arguments):
    """Run `arguments(address, number)` twice at once, and give what each prints."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    # The environment's proxy is not for loopback.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, *arguments(address, number)], **options) for number in (0, 1)]
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0], outputs
    return [printed for printed, _ in outputs]


def command_line(*words):
    return lambda address, number: ["-m", "svibjax", *words, "--coordinator", address, "--process", f"{number}/2"]


def test_a_stream_is_one_global_array_of_the_same_examples(tmp_path):
    script = """
        import re, sys, jax, numpy as np
        address, number, folder, task_id = sys.argv[1:]
        jax.distributed.initialize(
            address, 2, int(number), coordinator_bind_address=address, cluster_detection_method="deactivate"
        )
        import svibjax
        task = svibjax.make(task_id, image_size=16)
        stream = task.stream(8)
        batch = [next(stream), next(stream)][1]
        assert len(batch.source.sharding.device_set) == 4 and not batch.source.is_fully_addressable
        program = jax.jit(task.batch).lower(np.arange(8)).compile().as_text()
        assert not re.search("all-reduce|all-gather|all-to-all|collective-permute", program)
        last = list(task.epoch(8, episodes=10))[-1]
        own = lambda field: np.concatenate([shard.data for shard in field.addressable_shards])
        single = task[5 + int(number)].source
        np.savez(f"{folder}/{number}", padding=own(last.present), single=single, **jax.tree.map(own, batch))
    """
    together(lambda address, number: ["-c", textwrap.dedent(script), address, str(number), str(tmp_path), TASK])
    halves = [np.load(tmp_path / f"{number}.npz") for number in (0, 1)]
    whole = svibjax.make(TASK, image_size=16, mesh=one_device()).batch(np.arange(16))
    for name, field in whole.items():
        np.testing.assert_array_equal(np.concatenate([half[name] for half in halves]), field[8:], err_msg=name)
    np.testing.assert_array_equal([half["single"] for half in halves], whole.source[5:7])
    assert np.concatenate([half["padding"] for half in halves]).tolist() == [True] * 2 + [False] * 6


@pytest.mark.long
def test_generate_shares_out_one_export(tmp_path):
    words = ["generate", TASK, "--count", "12", "--image-size", "16", "--json", "--out"]
    printed = together(command_line(*words, str(tmp_path / "two")))
    assert [json.loads(text.splitlines()[-1])["written"] for text in printed] == [6, 6]
    assert run([*words, str(tmp_path / "one")]) == 0
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


@pytest.mark.long
def test_bench_reports_once_for_all():
    printed = together(
        command_line("bench", TASK, "--image-size", "16", "--batch-size", "4", "--seconds", "0.1", "--json")
    )
    report = json.loads(printed[0][printed[0].index("{") :])
    assert (report["processes"], report["devices"], "{" in printed[1]) == (2, 4, False)


@pytest.mark.long
def test_train_and_evaluate_give_what_one_process_does(tmp_path):
    words = ["train", "i2i-cnn", "--task", TASK, "--preset", "tiny", "--steps", "4", "--learning-rate", "1e-3", "--out"]
    together(command_line(*words, str(tmp_path / "two")))
    assert run([*words, str(tmp_path / "one")]) == 0
    one, two = (open_run(tmp_path / name)[2] for name in ("one", "two"))
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=1e-4, err_msg=name)

    printed = together(command_line("evaluate", str(tmp_path / "two"), "--split", "val", "--count", "10", "--json"))[0]
    scores = json.loads(printed[printed.index("{") :])["scores"]
    alone = svibjax.baselines.evaluate(tmp_path / "one", split="val", count=10).scores
    assert (scores["count"], scores["model"]["mse"]["mean"]) == (10, pytest.approx(alone.model.mse.mean, rel=1e-3))
