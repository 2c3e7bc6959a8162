"""The task in the library's general workflows: exports, streams, training and benchmarks."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import svibjax
from svibjax import SvibjaxError, baselines, metrics
from svibjax.cli.main import run
from svibjax.suites.definitions import read_suite

pytestmark = pytest.mark.xdist_group("movi/violations")


def test_the_suite_scores_whole_rounds_of_scenes():
    [entry] = read_suite("violations").entries
    assert (entry.task.id, entry.count % 48) == ("movi/violations", 0)


@pytest.mark.long
@pytest.mark.parametrize("layout", ["native", "parquet", "webdataset", "arrayrecord"])
def test_an_export_holds_the_clips_and_is_scored(task, tmp_path, layout):
    clips, folder = jax.device_get(task.batch(np.arange(8))), tmp_path / "clips"
    svibjax.export(task, folder, format=layout, count=8)
    assert run(["verify", str(folder)]) == 0
    stored = jax.tree.map(lambda *fields: np.stack(fields), *svibjax.load(folder))
    for name, field in clips.items():
        np.testing.assert_array_equal(stored[name], field, err_msg=name)
    if layout == "native":
        row = clips.possible.argmin()
        mask = np.asarray(Image.open(folder / f"{row:08d}" / "violation_mask.png"))
        assert mask.any() and ((mask > 0) == clips.violation_mask[row]).all()

    rows = [{"id": index, "surprise": float(~possible)} for index, possible in enumerate(clips.possible)]
    (tmp_path / "surprises.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert metrics.score(folder, tmp_path / "surprises.jsonl").overall.correct == 4
    (tmp_path / "replies.json").write_text(json.dumps(["Possible."] * 8))
    assert metrics.score(folder, tmp_path / "replies.json").by["class"]["possible"].accuracy == 1


@pytest.mark.slow
def test_a_training_stream_has_only_possible_clips():
    stream = iter(svibjax.make("movi/violations", image_size=32).stream(8))
    first, second = jax.device_get([next(stream), next(stream)])
    assert first.possible.all() and second.possible.all() and len({*first.focal, *second.focal}) == 16


@pytest.mark.slow
def test_a_fit_is_scored_by_its_surprise(task, tmp_path):
    clips = jax.device_get(task.batch(np.arange(8)))
    impossible = {each.tobytes() for each in clips.frames[~clips.possible]}

    def knowing(task, seed):
        assert not task.has_twins
        return lambda frames: np.array([clip.tobytes() in impossible for clip in np.asarray(frames)])

    suite = {"cells": [{"tasks": ["movi/violations"], "count": 8, "options": {"image_size": 32}}]}
    results = svibjax.benchmark(
        suite, fit={"knowing": knowing, "wrong": lambda task, seed: 3}, preset="tiny", out=tmp_path
    )
    [[figure]] = [row.figures for row in results.rows]
    assert (figure.value, figure.baselines["chance"]) == (100, 50)
    assert "each clip's surprise" in results.failed["wrong-movi-violations"]


class Untrainable(nnx.Module):
    """Predicts each pixel from its colour in the frame before."""

    def __init__(self, shape, rngs):
        self.linear = nnx.Linear(3, 3, rngs=rngs)

    def __call__(self, inputs):
        frames = inputs["source"] / 255
        return jnp.abs(self.linear(frames[:, :-1]) - frames[:, 1:]).mean(axis=(1, 2, 3, 4))


class Predictor(Untrainable):
    def loss(self, inputs):
        return self(inputs).mean()


@pytest.mark.long
def test_a_flax_model_trains_on_its_own_loss_and_scores_alike_on_an_export(task, tmp_path):
    options = {"preset": "tiny", "steps": 2, "image_size": 32}
    with pytest.raises(SvibjaxError, match="give the model a method `loss`"):
        baselines.train(Untrainable, "movi/violations", out=tmp_path / "other", **options)
    baselines.train(Predictor, "movi/violations", out=tmp_path / "run", **options)
    svibjax.export(task, tmp_path / "clips", format="arrayrecord", count=16)
    made = baselines.evaluate(tmp_path / "run", model=Predictor, count=16).scores
    stored = baselines.evaluate(tmp_path / "run", model=Predictor, data=tmp_path / "clips").scores
    assert made.overall.count == 8 and made.overall == stored.overall
    with pytest.raises(SvibjaxError, match="multiple"):
        baselines.evaluate(tmp_path / "run", model=Predictor, data=tmp_path / "clips", count=6)
