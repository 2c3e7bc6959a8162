"""User models with masks, annotated losses, named terms and optimisers of their own."""

import json

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from helpers import assert_same
from sklearn.metrics import adjusted_rand_score

import svibjax
from svibjax import SvibjaxError, baselines
from svibjax.baselines.arguments import configure_run
from svibjax.baselines.runs import open_run
from svibjax.baselines.training.logs import read_log

TASK, OMNI = "svib/dsprites/S-A", "svib/dsprites/omni"
OPTIONS = {"preset": "tiny", "steps": 4, "learning_rate": 0.25}


class ByColor(nnx.Module):
    """Gives each pixel to the slot of its brightest channel. Its loss falls by 1 as its one weight rises by 1."""

    loss_inputs = ("source_mask",)

    def __init__(self, shape=None, rngs=None, momentum=0.5):
        self.weight, self.momentum = nnx.Param(jnp.zeros(())), momentum

    def __call__(self, inputs):
        assert set(inputs) == {"source"}
        return {"output": inputs["source"] / 510, "masks": jnp.moveaxis(inputs["source"] / 255, -1, 1)}

    def loss(self, inputs):
        return -self.weight[...], {"covered": (inputs["source_mask"] > 0).mean(), "weight": self.weight[...]}

    def optimizer(self, steps, learning_rate):
        assert steps == OPTIONS["steps"]
        # The noise of 0 gives the state a random key, and the last part gives it an infinity.
        parts = optax.add_noise(0, 1, 0), optax.sgd(learning_rate, self.momentum)
        return optax.chain(*parts, optax.contrib.reduce_on_plateau(accumulation_size=100))


def changed(**members):
    return type("ByColor", (ByColor,), members)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    baselines.train(ByColor, TASK, out=(folder := tmp_path_factory.mktemp("run")), **OPTIONS)
    return folder


def expected_fg_ari(task, split):
    batch = svibjax.make(task, split=split, image_size=16).batch(np.arange(8))
    pairs = zip(np.asarray(batch.source_mask)[:6], np.asarray(batch.source).argmax(axis=-1), strict=False)
    return np.mean([adjusted_rand_score(true[true > 0], guess[true > 0]) for true, guess in pairs])


def test_the_terms_are_logged_and_the_models_optimiser_takes_the_steps(finished):
    terms = [entry["terms"] for entry in read_log(finished)]
    assert [each["weight"] for each in terms] == pytest.approx(np.cumsum([0, 1, 1.5, 1.75]) * 0.25)
    masks = svibjax.make(TASK, image_size=16).batch(np.arange(8)).source_mask
    assert terms[0]["covered"] == pytest.approx(np.mean(np.asarray(masks) > 0))
    assert b"terms/covered" in next((finished / "tensorboard").iterdir()).read_bytes()
    assert json.loads((finished / "run.json").read_text())["matmul_precision"] == "float32"


@pytest.mark.slow
def test_the_models_optimiser_resumes_and_must_stay_the_same(finished, tmp_path, monkeypatch):
    def stop(done, *_):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        baselines.train(ByColor, TASK, out=tmp_path, progress=stop, save_every=2, **OPTIONS)
    with pytest.raises(SvibjaxError, match="optimiser has changed"):
        baselines.train(ByColor(momentum=0.9), TASK, out=tmp_path, **OPTIONS)
    monkeypatch.setattr("svibjax.baselines.arguments.matmul_precision", lambda: "tensorfloat32")
    trained = baselines.train(ByColor, TASK, out=tmp_path, **OPTIONS)
    assert (trained.resumed_at, trained.matmul_precision) == (2, "float32 and tensorfloat32")
    assert_same(open_run(tmp_path, ByColor)[2], open_run(finished, ByColor)[2])


@pytest.mark.slow
def test_masks_are_scored_on_both_splits_whatever_the_loss_has_become(finished):
    later = changed(loss_inputs=("source_flow",), loss=lambda self, inputs: inputs["source_flow"].sum(), optimizer=None)
    scores = baselines.evaluate(finished, model=later, count=6).segmentation
    expected = {split: expected_fg_ari(TASK, split) for split in ("test_id", "test")}
    assert {split: each.fg_ari.mean for split, each in scores.items()} == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("has_output", [True, False])
def test_a_model_is_benchmarked_on_an_omni_set(tmp_path, has_output):
    model = ByColor if has_output else changed(__call__=lambda self, inputs: {"masks": inputs["source"].argmax(-1)})
    suite = {"cells": [{"tasks": OMNI, "count": 6, "train": {"steps": 4}}]}
    results = svibjax.benchmark(suite, model=model, out=tmp_path, preset="tiny")
    assert not results.failed
    figures = {figure.name: figure.value for figure in results.rows[0].figures}
    assert figures["FG-ARI"] == pytest.approx(expected_fg_ari(OMNI, "test"))
    images = np.asarray(svibjax.make(OMNI, split="test", image_size=16).batch(np.arange(8)).source)[:6] / 255
    assert figures.get("MSE") == (pytest.approx(np.square(images / 2).sum() / 6) if has_output else None)
    assert (tmp_path / "scores.pdf").exists() and not (tmp_path / "alpha.png").exists()


@pytest.mark.slow
def test_a_loss_gets_the_renderers_depth_and_flow():
    names = ("source_depth", "source_flow", "target_mask")
    model = changed(loss_inputs=names, loss=lambda self, inputs: inputs["source_depth"].mean())
    loader = configure_run(model, "svib/clevr/S-A", **OPTIONS)[1]
    inputs, batch = loader.inputs(loader.load(np.arange(8))), loader.task.batch(range(8), outputs=["depth", "flow"])
    assert_same(*({name: each[name] for name in names} for each in (inputs, batch)))


@pytest.mark.long
def test_a_world_models_masks_are_scored_and_its_loss_gets_flow(tmp_path):
    def call(self, inputs):
        frames = inputs["source"][:, -1:].repeat(inputs["actions"].shape[1], axis=1) / 255
        return {"output": frames, "masks": inputs["source"].argmax(axis=-1)}

    def loss(self, inputs):
        assert inputs["target_flow"].shape == (*inputs["target"].shape[:-1], 2)
        return self.weight[...] + jnp.abs(inputs["target_flow"]).mean()

    model, task = changed(loss_inputs="target_flow", loss=loss, __call__=call), "dynamics/dsprites/S-A"
    baselines.train(model, task, out=tmp_path, rollout_steps=6, **OPTIONS)
    assert read_log(tmp_path)[0]["loss"] > 0
    batch = svibjax.make(task, split="test", image_size=16, steps=6).batch(np.arange(8))
    expected = svibjax.metrics.fg_ari(batch.frames_mask[:, :4], batch.frames[:, :4].argmax(axis=-1)).mean()
    scores = baselines.evaluate(tmp_path, model=model, count=8, split="test").segmentation
    assert scores["test"].fg_ari.mean == pytest.approx(expected)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"loss_inputs": ()}, r"loss reads 'source_mask'.*loss_inputs"),
        ({"loss_inputs": ("source_masks",)}, "Did you mean 'source_mask'"),
        ({"loss": lambda self, inputs: (0.0, {"kl": inputs["valid"]})}, r"term 'kl' has shape \[8\]"),
        ({"loss": lambda self, inputs: {"kl": 0.0}}, "one number, or that and a dictionary"),
        ({"optimizer": "adam"}, "optax.adam"),
        ({"__call__": lambda self, inputs: {"image": inputs["source"]}}, "'output' and 'masks'"),
        ({"__call__": lambda self, inputs: {"masks": inputs["source"][..., 0]}}, "returns only masks"),
        ({"__call__": lambda self, inputs: {"masks": inputs["source"] / 255}}, "axis of slots"),
    ],
)
def test_a_broken_contract_is_refused(members, message):
    with pytest.raises(SvibjaxError, match=message):
        configure_run(changed(**members), TASK, **OPTIONS)


def test_an_optimiser_may_be_an_attribute():
    model = ByColor()
    model.optimizer = optax.sgd(0.1)
    assert configure_run(model, TASK, **OPTIONS)[0].network(model).optimizer == model.optimizer
