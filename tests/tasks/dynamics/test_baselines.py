import json
from pathlib import Path

import jax
import numpy as np
import pytest

import svibjax
from svibjax.baselines.arguments import configure_run
from svibjax.baselines.recipes import PRESETS
from svibjax.cli.main import run


@pytest.mark.long
@pytest.mark.parametrize(("model", "error"), [("interaction", "position_error"), ("latent-dynamics", "mse")])
def test_a_world_model_learns_and_is_scored(model, error, tmp_path, capsys):
    flags = f"--task dynamics/dsprites/S-A --rollout-steps 19 --preset tiny --steps 300 --out {tmp_path}"
    assert run(["train", model, *flags.split()]) == 0
    capsys.readouterr()
    assert run(["evaluate", str(tmp_path), "--count", "64", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    scores = result["scores"]["in_distribution"]
    assert scores["model"][error][-1]["mean"] < scores["last_frame"][error][-1]["mean"]
    assert {"horizon.png", "predictions.png"} <= {path.name for path in Path(result["folder"]).iterdir()}


@pytest.mark.long
@pytest.mark.parametrize("preset", PRESETS[1:])
@pytest.mark.parametrize("model", ["interaction", "latent-dynamics"])
def test_each_preset_traces_in_bfloat16(model, preset):
    config, loader = configure_run(model, "dynamics/dsprites/S-A", preset=preset, bfloat16=True, objects=[2, 4])
    network, inputs = config.network(), jax.eval_shape(loader.inputs, loader.load(np.arange(8)))
    loss = jax.eval_shape(
        lambda weights, rows: network.loss(weights, rows, jax.random.key(0), False)[0], network.initial, inputs
    )
    assert (loss.shape, loss.dtype) == ((), np.float32)
    assert jax.eval_shape(network.predict, network.initial, inputs).shape[:2] == inputs["actions"].shape[:2]


def test_a_world_model_needs_an_interactive_task(tmp_path):
    with pytest.raises(svibjax.SvibjaxError, match="use an interactive task"):
        svibjax.baselines.train("interaction", "svib/dsprites/S-A", out=tmp_path)
