"""SmolVLM behind a real server, under lmms-eval, and in TRL's trainers. The model comes from the Hugging Face hub."""

import json
import math
import os
import runpy
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import FIXTURES, ROOT

import svibjax
from svibjax import metrics

pytestmark = pytest.mark.vlm
MODEL, CAPTIONS = "HuggingFaceTB/SmolVLM-256M-Instruct", FIXTURES / "captions-2"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A copy that shows each image whole, which is some ten times faster."""
    folder = tmp_path_factory.mktemp("model")
    code = f"""
import transformers
transformers.AutoProcessor.from_pretrained({MODEL!r}, do_image_splitting=False).save_pretrained({str(folder)!r})
transformers.AutoModelForImageTextToText.from_pretrained({MODEL!r}, dtype="float32").save_pretrained({str(folder)!r})
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"HF_HUB_OFFLINE": "0"}, check=True)
    return str(folder)


@pytest.fixture(scope="module")
def endpoint(model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)) or server.poll() is not None:
                        break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def replies(path):
    return {row["id"]: row["reply"].strip() for row in map(json.loads, path.read_text().splitlines())}


def test_served_and_local_runs_and_lmms_eval_agree(model, endpoint, tmp_path):
    served, local = tmp_path / "served.jsonl", tmp_path / "local.jsonl"
    assert svibjax.ask(CAPTIONS, model=model, out=served, endpoint=endpoint, max_tokens=8).answered == 4
    assert svibjax.ask(CAPTIONS, model=model, out=local, local=True, max_tokens=8).answered == 4
    assert replies(served) == replies(local)
    # This server refuses another model with a plain 400, which does not show that the whole run is at fault.
    assert svibjax.ask(CAPTIONS, model="other", out=tmp_path / "other.jsonl", endpoint=endpoint).failed == 4

    name = svibjax.write_lmms_task(CAPTIONS, tmp_path / "task")
    flags = ["--model", "openai", "--model_args", f"model_version={model},base_url={endpoint},api_key=none"]
    flags += ["--include_path", tmp_path / "task", "--tasks", name, "--log_samples", "--output_path", tmp_path / "logs"]
    subprocess.run([sys.executable, "-m", "lmms_eval", *flags], cwd=tmp_path, check=True)
    [log], [results] = (list((tmp_path / "logs").rglob(pattern)) for pattern in ("*samples*.jsonl", "*results.json"))
    report = metrics.score(CAPTIONS, log)
    assert (report.missing, report.unparsable) == ([], {})
    assert json.loads(results.read_text())["results"][name]["accuracy,none"] == report.overall.accuracy


@pytest.mark.parametrize("method", ["sft", "grpo"])
def test_a_step_of_trl(model, tmp_path, method):
    command = [
        sys.executable,
        ROOT / "baselines/train_vlm.py",
        FIXTURES / "chat-2",
        "--out",
        tmp_path,
        "--model",
        model,
    ]
    printed = subprocess.run(
        [*command, "--method", method, "--batch-size", "2", "--max-tokens", "64"], stdout=subprocess.PIPE, check=True
    ).stdout
    print(step := json.loads(printed.splitlines()[-1]))
    assert (step["step"], math.isfinite(step["loss"]), (tmp_path / "model.safetensors").is_file()) == (1, True, True)
    assert step["grad_norm"] > 0 if method == "sft" else step["rewards/reward/mean"] in (0, 0.5, 1)
    again = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    assert (again.returncode, "choose a new or empty --out" in again.stderr) == (2, True)


def test_a_step_of_trl_on_a_stream_has_all_three_rewards(model, tmp_path):
    command = [sys.executable, ROOT / "baselines/train_vlm.py", "vsr/plain", "--out", tmp_path, "--model", model]
    printed = subprocess.run(
        [*command, "--method", "grpo", "--batch-size", "2", "--max-tokens", "8"], stdout=subprocess.PIPE, check=True
    ).stdout
    step = json.loads(printed.splitlines()[-1])
    assert all(0 <= step[f"rewards/{name}/mean"] <= 1 for name in ("reward", "format_reward", "pair_reward"))


def test_a_local_model_takes_a_system_prompt_and_samples(model, tmp_path):
    options = {"system": "Be brief.", "samples": 3, "temperature": 2, "limit": 1, "max_tokens": 4}
    svibjax.ask(CAPTIONS, model=model, out=(out := tmp_path / "local.jsonl"), local=True, **options)
    assert len({json.loads(line)["reply"] for line in out.read_text().splitlines()}) > 1


def test_trl_takes_its_loss_on_the_answer_alone(model, tmp_path):
    """Of a chat export that svibjax 0.1 wrote, and of today's rows as `datasets` loads them."""
    import datasets
    import transformers
    import trl

    svibjax.write_lmms_task(FIXTURES / "chat-2", tmp_path / "task")
    today = datasets.load_dataset("parquet", data_files=str(tmp_path / "task/questions.parquet"), split="train")
    stored = runpy.run_path(str(ROOT / "baselines/train_vlm.py"))["load_chats"](FIXTURES / "chat-2")
    processor = transformers.AutoProcessor.from_pretrained(model)
    network = transformers.AutoModelForImageTextToText.from_pretrained(model)
    config = trl.SFTConfig(str(tmp_path / "out"), max_length=None, use_cpu=True, bf16=False, report_to="none")
    for chats in (stored, today):
        trainer = trl.SFTTrainer(network, config, train_dataset=chats, processing_class=processor)
        [labels] = trainer.data_collator([chats[0]])["labels"]
        learned = processor.decode(labels[labels != -100], skip_special_tokens=True).strip()
        assert learned == chats[0]["completion"][0]["content"][0]["text"].strip()
