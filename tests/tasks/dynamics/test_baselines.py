import json
from pathlib import Path

import jax
import numpy as np
import pytest

import svibjax
from svibjax.baselines.arguments import configure_run
from svibjax.baselines.nets.sprites import draw, track
from svibjax.baselines.recipes import PRESETS
from svibjax.cli.main import run


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "error"), [("interaction", "position_error"), ("latent-dynamics", "mse"), ("keypoints", "mse")]
)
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
@pytest.mark.parametrize("model", ["interaction", "latent-dynamics", "keypoints"])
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


@pytest.mark.parametrize(("world", "options"), [("clevr", {}), ("dsprites", {"occluders": 1})])
def test_keypoints_refuse_pictures_that_they_cannot_read(world, options, tmp_path):
    with pytest.raises(svibjax.SvibjaxError, match="use a 2D interactive task"):
        svibjax.baselines.train("keypoints", f"dynamics/{world}/S-A", out=tmp_path, **options)


@pytest.mark.slow
def test_sprites_are_found_followed_and_drawn_from_pixels_alone():
    task = svibjax.make("dynamics/dsprites/M-NA", image_size=64, steps=19, split="test")
    episodes = jax.device_get(task.batch(np.arange(16)))
    sprites, poses = jax.device_get(jax.jit(track, static_argnums=1)(episodes.frames, 5))
    assert (sprites.present.sum(axis=1) == 4).all()  # three objects and the pusher, in five slots
    distances = np.linalg.norm(episodes.positions[:, :, :, None] - poses[:, :, None, :, :2], axis=-1).max(axis=1)
    assert distances.min(axis=-1).max() < 0.5 / 64
    kinds = np.take_along_axis(sprites.kinds, distances.argmin(axis=-1), axis=1)
    np.testing.assert_array_equal(kinds, episodes.factors[..., 1])
    assert np.mean((draw(sprites, poses, 64) - episodes.frames / 255) ** 2) < 1e-4


@pytest.mark.slow
def test_keypoints_predict_from_frames_and_actions_alone():
    config, loader = configure_run("keypoints", "dynamics/dsprites/S-A", preset="tiny")
    network, inputs = config.network(), jax.eval_shape(loader.inputs, loader.load(np.arange(8)))
    assert set(inputs) == {"source", "target", "actions", "past_actions", "slots", "valid"}
    given = {name: inputs[name] for name in config.baseline.given}
    assert jax.eval_shape(network.predict, network.initial, given).shape == inputs["target"].shape
