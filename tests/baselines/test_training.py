import dataclasses
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest
from flax import nnx
from helpers import FIXTURES, assert_same, contents
from PIL import Image
from sklearn.metrics import adjusted_rand_score
from tasks.stupd.real_folders import write_spatialsense
from tensorboardX.proto.event_pb2 import Event

import svibjax
from svibjax import SvibjaxError, baselines
from svibjax.baselines.arguments import configure_run
from svibjax.baselines.config import read_config
from svibjax.baselines.recipes import preset_recipe
from svibjax.baselines.runs import open_run
from svibjax.baselines.training.checkpoints import Checkpoints
from svibjax.baselines.training.logs import read_log
from svibjax.baselines.training.optimizer import first_state, stages_of
from svibjax.baselines.training.stepping import compile_step
from svibjax.baselines.training.validation import validation_loader
from svibjax.cli.main import run

TASK = "svib/dsprites/S-A"
COMMAND = ["train", "i2i-vit", "--task", TASK, "--preset", "tiny", "--steps", "12", "--save-every", "4"]
OPTIONS = {"preset": "tiny", "steps": 12, "save_every": 4}
FIXTURE = FIXTURES / "run-1"


def weights_of(folder):
    return open_run(folder)[2]


def stop_at(step):
    def progress(done, *_):
        if done == step:
            raise KeyboardInterrupt

    return progress


def inputs_of(model, indices, *task, **options):
    loader = configure_run(model, *task, preset="tiny", **options)[1]
    return loader.inputs(loader.load(np.array(indices)))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "vit"
    assert run([*COMMAND, "--out", str(folder)]) == 0
    return folder


def test_a_run_logs_its_loss_three_ways(finished):
    log, events = read_log(finished), []
    assert [entry["step"] for entry in log] == list(range(1, 13)) and log[-1]["loss"] < log[0]["loss"] / 2
    [records] = contents(finished / "tensorboard").values()
    while records:
        [size] = struct.unpack_from("<Q", records)
        events.append(Event.FromString(records[12 : 12 + size]))
        records = records[16 + size :]
    for tag, name in (("loss/stage_1", "loss"), ("loss/val", "val_loss")):
        logged = [(e.step, value.simple_value) for e in events for value in e.summary.value if value.tag == tag]
        np.testing.assert_allclose(logged, [(entry["step"], entry[name]) for entry in log if name in entry], rtol=1e-6)
    assert [step for step, _ in logged] == [4, 8, 12]
    assert all(np.asarray(Image.open(finished / name)).std() > 10 for name in ("loss.png", "train.png"))


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    whole, broken, options = tmp_path / "whole", tmp_path / "broken", OPTIONS | {"data": write_spatialsense(tmp_path)}
    baselines.train("coordinate", out=whole, **options)
    with pytest.raises(KeyboardInterrupt):
        baselines.train("coordinate", out=broken, progress=stop_at(7), **options)
    # What a kill leaves: a checkpoint without its receipt, and half a line.
    shutil.copytree(whole / "checkpoints/8", broken / "checkpoints/8", ignore=shutil.ignore_patterns("receipt.json"))
    with (broken / "log.jsonl").open("a") as log:
        log.write('{"step": 8, "sta')
    assert baselines.train("coordinate", out=broken, **options).resumed_at == 4
    assert_same(weights_of(broken), weights_of(whole))
    assert [entry["loss"] for entry in read_log(broken)] == [entry["loss"] for entry in read_log(whole)]


def test_a_run_resumes_with_its_own_recipe_after_the_preset_is_tuned(tmp_path, monkeypatch):
    options = OPTIONS | {"data": write_spatialsense(tmp_path), "learning_rate": 0.003}
    baselines.train("coordinate", out=tmp_path / "whole", **options)
    for name in ("format-2", "format-1"):
        with pytest.raises(KeyboardInterrupt):
            baselines.train("coordinate", out=tmp_path / name, progress=stop_at(7), **options)
    old = json.loads((tmp_path / "format-1/run.json").read_text())
    del old["preset_recipe"], old["own"]
    (tmp_path / "format-1/run.json").write_text(json.dumps(old | {"format": 1}))
    (tmp_path / "format-1/checkpoints/4/receipt.json").unlink()

    tuned = dataclasses.replace(preset_recipe("coordinate", "tiny"), batch_size=2, weight_decay=0.5)
    monkeypatch.setattr("svibjax.baselines.arguments.preset_recipe", lambda *_: tuned)
    assert configure_run("coordinate", data=options["data"], preset="tiny")[0].recipe.batch_size == 2
    for name in ("format-2", "format-1"):
        assert baselines.train("coordinate", out=tmp_path / name, **options).resumed_at == 4
        assert_same(weights_of(tmp_path / name), weights_of(tmp_path / "whole"))


def test_a_byte_flipped_in_any_file_of_a_checkpoint_is_noticed(finished, tmp_path):
    folder, random = shutil.copytree(finished, tmp_path / "run"), np.random.default_rng(0)
    network, files = read_config(folder).network(), contents(folder / "checkpoints/12")
    assert len(files) > 5
    for name, content in files.items():
        for place in random.integers(0, len(content), 3):
            (folder / "checkpoints/12" / name).write_bytes(
                content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
            )
            with pytest.raises(SvibjaxError, match="damaged"):
                Checkpoints(folder).restore(network, 12)
        (folder / "checkpoints/12" / name).write_bytes(content)

    largest = max(files, key=lambda name: len(files[name]))
    (folder / "checkpoints/12" / largest).write_bytes(files[largest][::-1])
    assert run(["evaluate", str(folder)]) == 2
    with pytest.warns(svibjax.SvibjaxWarning, match="goes on from step 8"):
        assert baselines.train("i2i-vit", TASK, out=folder, **OPTIONS).resumed_at == 8
    assert_same(weights_of(folder), weights_of(finished))

    for receipt in folder.glob("checkpoints/*/receipt.json"):
        receipt.write_text("")
    before = contents(folder)
    with pytest.raises(SvibjaxError, match="no earlier checkpoint is whole"):
        baselines.train("i2i-vit", TASK, out=folder, **OPTIONS)
    assert contents(folder) == before


def test_sigterm_saves_the_step_at_hand(finished, tmp_path, capsys):
    def terminate(done, *_):
        if done == 5:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(SystemExit) as stop:
        baselines.train("i2i-vit", TASK, out=tmp_path, progress=terminate, **OPTIONS)
    assert (stop.value.code, signal.getsignal(signal.SIGTERM)) == (143, signal.SIG_DFL)
    assert baselines.train("i2i-vit", TASK, out=tmp_path, **OPTIONS).resumed_at == 6
    assert_same(weights_of(tmp_path), weights_of(finished))


def test_steps_go_on_while_a_checkpoint_is_written(finished, tmp_path, monkeypatch):
    save, has_stepped = Checkpoints.save, threading.Event()

    def slow_save(self, step, state):
        assert has_stepped.wait(60)
        save(self, step, state)

    monkeypatch.setattr(Checkpoints, "save", slow_save)
    baselines.train("i2i-vit", TASK, out=tmp_path, progress=lambda done, *_: done == 7 and has_stepped.set(), **OPTIONS)
    assert_same(weights_of(tmp_path), weights_of(finished))


@pytest.mark.parametrize(
    ("model", "task"), [("oracle", TASK), pytest.param("coordinate", "stupd/static", marks=pytest.mark.long)]
)
def test_runs_that_differ_in_alpha_and_seed_share_a_program(model, task):
    def program(**options):
        config, loader = configure_run(model, task, preset="tiny", **options)
        network, shared = config.network(), (np.zeros(2, np.uint32), loader.shared)
        [stage], loaded = stages_of(config.recipe), loader.load(np.arange(config.recipe.batch_size))
        state = jax.eval_shape(lambda: first_state(network, config.recipe, stage, network.initial))
        return compile_step(config, network, loader, stage).lower(state, np.int32(0), loaded, shared).as_text()

    assert program(alpha=0.2) == program(alpha=0.6, seed=3)


@pytest.mark.long
def test_a_two_stage_run_outlives_kills_at_any_moment(tmp_path):
    def start(name):
        words = ["train", "ssm-vae", "--task", TASK, "--preset", "tiny", "--episodes", "20", "--save-every", "1"]
        environment = {"SVIBJAX_CACHE": str(tmp_path / "cache"), "JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
        return subprocess.Popen([sys.executable, "-m", "svibjax", *words, "--out", tmp_path / name], env=environment)

    assert start("whole").wait() == 0
    for step, delay in ((3, 0.0), (20, 0.05), (27, 0.2)):
        process = start("killed")
        while process.poll() is None and len(read_log(tmp_path / "killed")) < step:
            time.sleep(0.01)
        time.sleep(delay)
        process.kill()
        assert process.wait() < 0
    assert start("killed").wait() == 0
    assert_same(weights_of(tmp_path / "killed"), weights_of(tmp_path / "whole"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--alpha", "0.2"], "alpha was 0.6 and is now 0.2"),
        (["--bfloat16"], "bfloat16 was False"),
        (["--task", "stupd/static"], "i2i-vit does not fit stupd/static.*models: language, coordinate"),
        (["--task", "svib/dsprites/omni"], "does not fit"),
        (["--image-size", "24"], "multiple of 16"),
        (["--learning-rate", "0"], "above 0"),
        (["--preset", "smal"], "Did you mean 'small'"),
        (["--data", "nowhere"], "not a folder"),
        (["--rollout-steps", "2"], "svibjax evaluate"),
    ],
)
def test_bad_options_leave_the_run_alone(finished, capsys, change, message):
    before = contents(finished)
    assert run([*COMMAND, *change, "--out", str(finished)]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert contents(finished) == before


def test_other_refusals(finished, tmp_path):
    with pytest.raises(SvibjaxError, match="Did you mean 'i2i-vit'"):
        baselines.train("i2i_vit", TASK, out=tmp_path)
    with pytest.raises(SvibjaxError, match="nothing to train on"):
        baselines.train("oracle", out=tmp_path)
    with pytest.raises(SvibjaxError, match="is i2i-vit"):
        baselines.train("oracle", TASK, out=tmp_path / "new", init=finished, preset="tiny")
    assert not list(tmp_path.iterdir())
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(SvibjaxError, match="holds other files"):
        baselines.train("i2i-vit", TASK, out=tmp_path, **OPTIONS)
    with pytest.raises(SvibjaxError, match="no run"):
        baselines.evaluate(tmp_path)
    with filelock.FileLock(finished / ".lock"), pytest.raises(SvibjaxError, match="Another process"):
        baselines.train("i2i-vit", TASK, out=finished, **OPTIONS)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_its_checkpoint(tmp_path):
    data, out = write_spatialsense(tmp_path), tmp_path / "run"
    with pytest.raises(SvibjaxError, match=r"no longer finite.*checkpoint of step \d+ is whole"):
        baselines.train("coordinate", data=data, out=out, preset="tiny", learning_rate=1e30, save_every=1)
    assert all(np.isfinite(array).all() for array in weights_of(out).values())


def test_evaluate_scores_both_splits_beside_copying(finished, capsys):
    assert run(["evaluate", str(finished), "--count", "12", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    _, network, weights, _ = open_run(finished)
    predict = jax.jit(network.predict)
    for name, split in (("in_distribution", "test_id"), ("out_of_distribution", "test")):
        batch = svibjax.make(TASK, split=split, image_size=16).batch(np.arange(16))
        guesses = {"copy": batch.source / 255, "model": predict(weights, {"source": batch.source})}
        for who, images in guesses.items():
            errors = ((np.asarray(images) - np.asarray(batch.target) / 255) ** 2).sum(axis=(1, 2, 3))
            assert result["scores"][name][who]["mse"]["mean"] == pytest.approx(errors[:12].mean(), rel=1e-4)
    assert sorted(path.name for path in Path(result["folder"]).iterdir()) == ["predictions.png", "scores.json"]


def test_a_second_evaluation_keeps_the_first_and_each_says_what_it_scored(finished, capsys):
    first = baselines.evaluate(finished, count=12)
    assert run(["evaluate", str(finished), "--count", "8", "--seed", "3"]) == 0
    assert f"i2i-vit on {TASK}, version 1, split test_id and test, 16 × 16 px, seed=3" in capsys.readouterr().out
    kept = [json.loads(path.read_text()) for path in finished.glob("evaluations/*/scores.json")]
    found = {(each["scores"]["in_distribution"]["count"], each["options"]["seed"]) for each in kept}
    assert found >= {(12, 0), (8, 3)} and baselines.evaluate(finished, count=12).folder == first.folder
    assert (first.provenance.oracle, first.trained_on.split) == (False, "train")


def test_a_run_that_omits_strict_is_of_the_papers_protocol(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    stored = json.loads((folder / "run.json").read_text()) | {"format": 2}
    del stored["options"]["strict"], stored["options"]["steps"], stored["options"]["definition"]
    (folder / "run.json").write_text(json.dumps(stored))
    assert baselines.train("i2i-vit", TASK, out=folder, strict=False, **OPTIONS).resumed_at == 12
    with pytest.raises(SvibjaxError, match="strict was False and is now True"):
        baselines.train("i2i-vit", TASK, out=folder, strict=True, **OPTIONS)
    assert baselines.evaluate(folder, count=8).options["strict"] is False


def test_a_run_outlives_its_tasks_version(finished, tmp_path, monkeypatch):
    folder, export = shutil.copytree(finished, tmp_path / "run"), tmp_path / "export"
    svibjax.export(TASK, export, split="test", count=8, image_size=16, format="parquet")
    before = baselines.evaluate(folder, data=export).scores.model.mse
    monkeypatch.setattr(type(svibjax.make(TASK)), "version", 2)
    stored, today = baselines.evaluate(folder, data=export), baselines.evaluate(folder, count=8)
    assert (stored.scores.model.mse, stored.trained_on.version, stored.provenance.version) == (before, 1, 1)
    assert (today.trained_on.version, today.provenance.version) == (1, 2)
    with pytest.raises(SvibjaxError, match=r"trained on version 1 .* cannot be resumed.*--init"):
        baselines.train("i2i-vit", TASK, out=folder, **OPTIONS)
    baselines.train("i2i-vit", TASK, out=tmp_path / "next", init=folder, **OPTIONS)
    assert read_log(tmp_path / "next")[0]["loss"] < read_log(folder)[0]["loss"] / 2
    config, loader = configure_run("i2i-vit", data=export, preset="tiny")
    assert (config.task_version, validation_loader(config, loader)) == (1, None)


@pytest.mark.long
def test_the_slot_model_reports_its_masks(tmp_path, capsys):
    baselines.train("ssm-slot", TASK, out=tmp_path, preset="tiny", steps=4)
    assert run(["evaluate", str(tmp_path), "--count", "6"]) == 0
    assert "FG-ARI" in capsys.readouterr().out
    scores = json.loads(next(tmp_path.rglob("scores.json")).read_text())["segmentation"]
    _, network, weights, _ = open_run(tmp_path)
    for split in ("test_id", "test"):
        batch = svibjax.make(TASK, split=split, image_size=16).batch(np.arange(8))
        slots = np.asarray(network.model(weights).encoder.masks({"source": batch.source}, nnx.Rngs(0)))
        pairs = zip(np.asarray(batch.source_mask)[:6], slots, strict=False)
        wanted = np.mean([adjusted_rand_score(true[true > 0], guess[true > 0]) for true, guess in pairs])
        assert scores[split]["fg_ari"]["mean"] == pytest.approx(wanted, abs=1e-6)


@pytest.mark.long
def test_evaluate_takes_rollouts_and_published_folders(finished, svib_data, capsys):
    assert run(["evaluate", str(finished), "--count", "8", "--rollout-steps", "3"]) == 0
    assert "copying" in capsys.readouterr().out
    folder = svib_data / "dSprites/Single_Atomic/Test"
    assert baselines.evaluate(finished, data=folder).scores.count == len(list(folder.glob("*/source.png")))


@pytest.mark.long
def test_a_world_of_ones_own_trains_and_is_scored_after_its_file_has_gone(tmp_path):
    world = shutil.copy(FIXTURE.parent / "drift.toml", tmp_path)
    assert run(["train", "oracle", "--task", world, "--preset", "tiny", "--out", str(tmp_path / "run")]) == 0
    Path(world).unlink()
    result = baselines.evaluate(tmp_path / "run", split="val", count=8)
    assert (result.task, result.scores.count) == ("svib/own/drift", 8)


@pytest.mark.parametrize("layout", ["native", "parquet"])
def test_an_export_feeds_what_the_stream_does(tmp_path, layout):
    assert (
        run(["generate", TASK, "--count", "8", "--image-size", "16", "--format", layout, "--out", str(tmp_path)]) == 0
    )
    assert_same(inputs_of("oracle", range(8), data=tmp_path), inputs_of("oracle", range(8), TASK))
    with pytest.raises(SvibjaxError, match="leave --task out"):
        configure_run("oracle", "svib/dsprites/M-A", data=tmp_path)
    with pytest.raises(SvibjaxError, match=r"alpha = 0.6, and not 0.2"):
        configure_run("oracle", svibjax.make(TASK, alpha=0.2), data=tmp_path)
    config = configure_run("oracle", TASK, data=tmp_path, preset="tiny", alpha=0.6, seed=5)[0]
    assert (config.seed, config.options["seed"], config.options["image_size"]) == (5, 0, (16, 16))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": TASK}, "leave --task out"),
        ({"split": "val"}, "split = 'test', and not 'val'"),
        ({"seed": 9}, "and not 9"),
    ],
)
def test_evaluate_refuses_what_contradicts_an_export(finished, options, message):
    with pytest.raises(SvibjaxError, match=message):
        baselines.evaluate(finished, data=FIXTURES / "parquet-2", **options)


def test_a_published_folder_says_which_task_and_alpha_it_holds(svib_data):
    folder = svib_data / "dSprites/Single_Atomic/Train/alpha-0.0"
    for task in (None, TASK, svibjax.make(TASK)):
        config = configure_run("oracle", task, data=folder, preset="tiny")[0]
        assert (config.task, config.options["alpha"], config.options["strict"]) == (TASK, 0, False)
    with pytest.raises(SvibjaxError, match=r"alpha = 0.0, and not 0.6"):
        configure_run("oracle", TASK, data=folder, alpha=0.6)
    with pytest.raises(SvibjaxError, match="holds svib/dsprites/S-A, and not svib/dsprites/M-NA"):
        configure_run("oracle", "svib/dsprites/M-NA", data=folder)


def test_the_oracle_reads_a_published_scene_as_the_paper_does(svib_data):
    folder = svib_data / "CLEVRTex/Single_Atomic/Test"
    episodes = sorted(path for path in folder.iterdir() if path.is_dir())
    config = configure_run("oracle", "svib/clevrtex/S-A", data=folder, preset="tiny")[0]
    assert config.examples == config.recipe.episodes == len(episodes) * 7 // 10
    inputs = inputs_of("oracle", [0, 1], "svib/clevrtex/S-A", data=folder)
    scene = json.loads((episodes[1] / "source.json").read_text())
    thing, stage = scene["objects"][1], [scene[name] for name in ("Lamp_Key", "Lamp_Back", "Lamp_Fill", "Camera")]
    expected = [*(np.array(thing["3d_coords"][:2]) + 4) / 8, thing["rotation"] / 360, *(np.ravel(stage) + 10) / 20]
    np.testing.assert_allclose(inputs["continuous"][1, 1], expected, atol=1e-5)
    assert inputs["discrete"].shape == (2, 2, 4) and inputs["target"].shape == (2, 16, 16, 3)


def test_a_run_of_format_1_opens(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    config, network, weights, steps = open_run(folder)
    inputs = {"intervals": np.array([[[10, 30], [50, 90], [0, 0]]])}
    np.testing.assert_allclose(
        network.predict(weights, inputs), json.loads((FIXTURE / "scores.json").read_text()), atol=1e-4
    )
    assert (config.model, steps) == ("time-only", 10)

    (folder / "run.json").write_text(json.dumps(config.document | {"format": 5}))
    with pytest.raises(SvibjaxError, match=r"format 5.*upgrade svibjax"):
        open_run(folder)
    shutil.copy(FIXTURE / "run.json", folder)
    for path in (folder / "checkpoints/10").rglob("manifest.ocdbt"):
        path.write_bytes(b"")
    with pytest.raises(SvibjaxError, match="Cannot read"):
        open_run(folder)


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "task"),
    [("drnet", "stupd/spatial"), ("time-image", "stupd/temporal"), ("caption", "vsr/random"), ("motion", "motion/qa")],
)
def test_each_family_trains_on_an_export_that_matches_its_stream(tmp_path, model, task):
    data, out = tmp_path / "data", tmp_path / "run"
    assert run(["generate", task, "--count", "8", "--image-size", "16", "--format", "parquet", "--out", str(data)]) == 0
    stored, fresh = inputs_of(model, range(8), data=data), inputs_of(model, range(8), task)
    for name in fresh:
        np.testing.assert_allclose(np.float32(stored[name]), np.float32(fresh[name]), atol=name == "images" or 1e-5)
    baselines.train(model, data=data, out=out, preset="tiny", steps=150, bfloat16=True)
    assert baselines.evaluate(out, data=data).scores.overall.correct >= 7
