"""Training and benchmarks on MOVi: the baseline, a user's Flax model, and a user's `fit`."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import svibjax
from svibjax import SvibjaxError, baselines
from svibjax.cli.main import run
from svibjax.suites.definitions import read_suite

pytestmark = pytest.mark.xdist_group("movi")
SUITE = {"cells": [{"tasks": ["movi/a"], "count": 8, "options": {"image_size": 32}}]}


def one_slot(clips):
    return np.zeros(clips.frames.shape[:-1], int)


def stand_still(clips):
    return np.repeat(clips.query_points[:, :, None, :0:-1], 24, axis=2), np.zeros((8, 256, 24), bool)


def freeze(past, horizon):
    return past.frames[:, -1:].repeat(horizon, axis=1)


def test_a_fit_is_scored_by_each_function_that_it_returns(tmp_path):
    fits = {
        "masks": lambda task, seed: one_slot,
        "others": lambda task, seed: {"track": stand_still, "predict": freeze},
        "wrong": lambda task, seed: {"tracks": stand_still},
    }
    results = svibjax.benchmark(SUITE, fit=fits, preset="tiny", out=tmp_path)
    masks, others = ({figure.name: figure for figure in row.figures} for row in results.rows)
    assert list(masks) == ["FG-ARI", "mBO"] and masks["FG-ARI"].value == 0 < masks["FG-ARI"].baselines["best grid"]
    for name, floor in (("Average Jaccard", "standing still"), ("PSNR, dB at the last step", "last frame")):
        assert others[name].value == others[name].baselines[floor]
    assert "'track'" in results.failed["wrong-movi-a"] and "best grid" in (tmp_path / "results.md").read_text()


def test_a_task_that_holds_binds_out_is_scored_on_both_splits(tmp_path):
    task = svibjax.make("movi/a", image_size=32, alpha=0.4)
    [row] = svibjax.benchmark(task, fit=lambda task, seed: one_slot, preset="tiny", count=8, out=tmp_path).rows
    assert (row.counts, row.provenance.split) == ({"in distribution": 8, "held out": 8}, "test_id and test")
    assert row.figures[0].baselines != row.figures[2].baselines


def test_the_suite_has_the_five_sets():
    listed = [entry.task.id for entry in read_suite("movi").entries]
    assert listed == [f"movi/{letter}" for letter in "abcde"]


class Brightness(nnx.Module):
    """Two slots, trained on the flow."""

    loss_inputs = ("source_backward_flow",)

    def __init__(self, shape, rngs):
        self.linear = nnx.Linear(3, 2, rngs=rngs)

    def __call__(self, inputs):
        assert list(inputs) == ["source"]
        return {"masks": jnp.moveaxis(self.linear(inputs["source"] / 255), -1, 2)}

    def loss(self, inputs):
        return ((self.linear(inputs["source"] / 255) - inputs["source_backward_flow"]) ** 2).mean()


class Maskless(Brightness):
    def __call__(self, inputs):
        return inputs["source"] / 255


@pytest.mark.long
def test_a_users_model_trains_on_flow_and_must_return_masks(tmp_path):
    options = {"preset": "tiny", "steps": 2, "length": 4}
    baselines.train(Brightness, "movi/a", out=tmp_path / "run", **options)
    assert baselines.evaluate(tmp_path / "run", model=Brightness, count=8).scores.model.keys() == {"fg_ari", "mbo"}
    with pytest.raises(SvibjaxError, match="return them as 'masks'"):
        baselines.train(Maskless, "movi/a", out=tmp_path / "other", **options)


@pytest.mark.slow
def test_the_baseline_trains_on_an_export_and_scores_alike_on_the_task(tmp_path, capsys):
    data, out = str(tmp_path / "data"), str(tmp_path / "run")
    svibjax.export("movi/a", data, format="arrayrecord", image_size=32, split="test", count=8)
    baselines.train("video-slots", data=data, out=out, preset="tiny", image_size=32)
    losses = [json.loads(line)["loss"] for line in (tmp_path / "run/log.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0]
    assert run(["evaluate", out, "--count", "8"]) == 0
    stored = baselines.evaluate(out, data=data)
    assert f"FG-ARI {stored.scores.model['fg_ari'].mean:.3f}" in " ".join(capsys.readouterr().out.split())


@pytest.mark.long
def test_the_baseline_beats_the_best_grid(tmp_path):
    baselines.train("video-slots", "movi/a", out=tmp_path, steps=1000)
    scores = baselines.evaluate(tmp_path, count=64).scores
    assert scores.model["fg_ari"].interval[0] > scores.floors["best_grid"]["fg_ari"].interval[1]
