"""Batches as tensors, and tensors as predictions. PyTorch is imported only when one of these tests runs."""

import doctest
import importlib
import itertools
import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from helpers import assert_same, run_python, shared_cache

import svibjax
from svibjax import SvibjaxError, metrics

pytestmark = pytest.mark.torch
TASK = "svib/dsprites/S-A"


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


@pytest.fixture(scope="module")
def task():
    return svibjax.make(TASK, image_size=32)


def first(batches, count):
    return list(itertools.islice(batches, count))


def indices_of(batches):
    return [index for batch in batches for index in np.asarray(batch.index)[:, 1].tolist()]


def assert_holds(batch, examples):
    assert_same({name: field.numpy() for name, field in batch.items() if name != "stream_position"}, examples)


@pytest.mark.parametrize("episodes", [None, 20])
def test_the_batches_are_the_streams_and_resume_with_it(torch, task, episodes):
    dataset, stream = svibjax.pytorch.StreamDataset(task, 8, episodes=episodes), task.stream(8, episodes=episodes)
    loader = torch.utils.data.DataLoader(dataset, batch_size=None)
    for batch in first(loader, 2) + first(dataset, 2):
        assert_holds(batch, next(stream))
    assert dataset.get_state() == dataset.get_state(batch) == stream.get_state()
    resumed = svibjax.pytorch.StreamDataset(task, 8, episodes=episodes)
    resumed.set_state(json.loads(json.dumps(dataset.get_state())))
    assert_holds(next(iter(resumed)), next(stream))
    with pytest.raises(SvibjaxError, match="another task"):
        svibjax.pytorch.StreamDataset(svibjax.make(TASK, seed=1), 8, episodes=episodes).set_state(dataset.get_state())


def test_no_field_is_copied(task, monkeypatch):
    made, batch_of = [], type(task).batch
    monkeypatch.setattr(type(task), "batch", lambda *given: made.append(batch_of(*given)) or made[-1])
    batch = next(iter(svibjax.pytorch.StreamDataset(task, 8)))
    assert all(batch[name].data_ptr() == field.unsafe_buffer_pointer() for name, field in made[0].items())


def test_changing_a_converted_batch_leaves_the_original(task):
    batch = task.batch(np.arange(8))
    for arrays in (batch, svibjax.Episodes(source=np.asarray(batch.source))):
        assert_holds(tensors := svibjax.pytorch.to_torch(arrays), arrays)
        tensors.source.zero_()
        assert np.asarray(arrays.source).any()


def test_workers_keep_the_order_resume_exactly_and_repeat_nothing():
    """In a fresh process, since workers may be forked only before JAX starts."""
    printed = run_python(f"""
        import itertools, json, svibjax
        from torch.utils.data import DataLoader
        dataset = svibjax.pytorch.StreamDataset(svibjax.make("{TASK}", image_size=32), 8)
        def take(count, workers, **options):
            loader = DataLoader(dataset, batch_size=None, num_workers=workers, **options)
            batches = list(itertools.islice(loader, count))
            print(json.dumps([index for batch in batches for index in batch.index.numpy()[:, 1].tolist()]))
            return batches[-1]
        state = dataset.get_state(take(3, 2))
        take(4, 2)
        take(1, 0)
        for refused in (dataset.get_state, lambda: take(1, 1)):
            try:
                refused()
            except svibjax.SvibjaxError as error:
                print(json.dumps(str(error)))
        dataset.set_state(state)
        take(2, 1, multiprocessing_context="spawn")
    """)
    start, again, alone, ahead, forked, resumed = map(json.loads, printed.splitlines())
    assert (start, resumed) == (list(range(24)), list(range(24, 40)))
    assert len({*start, *again, *alone}) == 64 and again == list(range(again[0], again[0] + 32))
    assert "get_state(batch)" in ahead and "spawn" in forked


RANK = f"""
    import itertools, json, sys, torch, svibjax
    from torch.utils.data import DataLoader
    dataset = svibjax.pytorch.StreamDataset(svibjax.make("{TASK}", image_size=32), 8, episodes=20)
    torch.distributed.init_process_group("gloo", sys.argv[1], rank=int(sys.argv[2]), world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1, bias=False))
    spawned = dict(num_workers=1, multiprocessing_context="spawn") if sys.argv[2] == "1" else dict()
    batches = list(itertools.islice(DataLoader(dataset, batch_size=None, **spawned), 2))
    model(batches[0].source / 255).mean().backward()
    indices = [batch.index.numpy()[:, 1].tolist() for batch in batches]
    print(json.dumps([indices, dataset.get_state(batches[-1]), model.module.weight.grad[0].tolist()]))

    def fit(task, seed):
        return lambda batch: svibjax.pytorch.to_torch(batch.source)

    results = svibjax.benchmark(svibjax.make("{TASK}", image_size=16), fit=fit, out=sys.argv[3], count=8, preset="tiny")
    assert results and len(results.rows) == 1
    torch.distributed.destroy_process_group()
"""


def test_two_gloo_ranks_share_each_batch_and_one_benchmark(task, tmp_path):
    environment = os.environ | shared_cache() | {"JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    start = [sys.executable, "-c", textwrap.dedent(RANK), (tmp_path / "group").as_uri()]
    ranks = [
        subprocess.Popen([*start, rank, tmp_path / "out"], env=environment, stdout=subprocess.PIPE) for rank in "01"
    ]
    try:
        printed = [rank.communicate(timeout=900)[0].splitlines()[-1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [0, 0]
    indices, states, gradients = zip(*map(json.loads, printed), strict=True)
    batches = first(stream := task.stream(8, episodes=20), 4)
    assert np.transpose(indices, (1, 0, 2)).ravel().tolist() == indices_of(batches)
    assert states == (stream.get_state(),) * 2
    mean = np.mean([batch.source for batch in batches[:2]], axis=(0, 1, 2, 3)) / 255
    np.testing.assert_allclose(gradients, [mean] * 2, rtol=1e-4)


def test_importing_keeps_jax_from_reserving_the_gpu(monkeypatch):
    """These are the options with which JAX would open a GPU."""
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    printed = run_python("""
        from jaxlib.xla_client import generate_pjrt_gpu_plugin_options as options
        print(options().get("preallocate"))
        import svibjax.pytorch
        print(options().get("preallocate"))
    """)
    assert printed.split() == ["None", "False"]


def test_a_loader_makes_a_tasks_examples_in_batches_and_passes_a_stream_on(torch, task, monkeypatch):
    data, rows, sizes, batch_of = torch.utils.data, [7, 3, -1, 0, 9, 8, 2, 1], [], type(task).batch
    expected = task.batch(np.array(rows) % len(task))
    monkeypatch.setattr(type(task), "batch", lambda task, rows: sizes.append(len(rows)) or batch_of(task, rows))
    for collate in (None, lambda examples: data.default_collate(examples[:])):
        [batch] = data.DataLoader(task, 8, sampler=rows, collate_fn=collate)
        assert_holds(batch, expected)
    assert sizes == [8, 8]
    assert indices_of(first(data.DataLoader(task.stream(8), batch_size=None), 2)) == list(range(16))


def test_a_plain_stream_is_refused_in_workers_which_would_each_repeat_it(torch, task):
    with pytest.raises(svibjax.SvibjaxError, match="StreamDataset"):
        next(iter(torch.utils.data.DataLoader(task.stream(8), batch_size=None, num_workers=2)))


def as_models_return(torch, values):
    """In bfloat16, with a gradient, and with the last two axes swapped in memory."""
    tensor = torch.tensor(np.swapaxes(np.float32(values), -1, -2).copy(), requires_grad=True)
    return tensor.bfloat16().transpose(-1, -2)


def exactly(values):
    """Floats from 0 to 1, rounded down to values that bfloat16 holds."""
    return np.floor(128 * np.asarray(values, np.float32)) / 128


def check_same_scores(torch, score, predict, *arguments, **options):
    def in_torch(*given):
        return as_models_return(torch, exactly(predict(*given)))

    expected = score(lambda *given: exactly(predict(*given)), *arguments, name="model", **options)
    assert score(in_torch, *arguments, name="model", **options) == expected


@pytest.mark.parametrize("score", [metrics.evaluate_imagination, metrics.score_rollout])
def test_image_scorers_take_tensors(torch, score):
    task = svibjax.make(TASK, image_size=32, steps=2)
    options = {"factors": False} if score is metrics.evaluate_imagination else {}
    check_same_scores(torch, score, lambda batch: batch.source / 270, task, count=8, batch_size=8, **options)


def test_array_metrics_take_tensors(torch):
    random = np.random.default_rng(0)
    images, masks = exactly(random.random((2, 2, 8, 8, 3))), random.integers(3, size=(2, 2, 8, 8))
    np.testing.assert_array_equal(metrics.ssim(*as_models_return(torch, images)), metrics.ssim(*images))
    for metric in (metrics.ari, metrics.fg_ari, metrics.mbo):
        np.testing.assert_array_equal(metric(*torch.tensor(masks)), metric(*masks))
        with pytest.raises(SvibjaxError, match="argmax"):
            metric(masks[0], as_models_return(torch, masks[1]))


def test_the_relation_scorer_takes_tensors(torch):
    task, scores = svibjax.make("stupd/static", relations=["on", "inside"]), np.random.default_rng(0).random((8, 30))
    check_same_scores(torch, metrics.score_relations, lambda _: scores, task, count=8, batch_size=8, pixels=False)


def test_the_world_model_scorers_take_tensors(torch):
    def stand_still(past, actions):
        return np.repeat(past.positions[:, -1:], actions.shape[1], axis=1)

    def repeat_frame(past, actions):
        return np.repeat(past.frames[:, -1:], actions.shape[1], axis=1) / 255

    def plan(cost, *arguments, **options):
        return metrics.score_planning(type("Model", (), {"cost": staticmethod(cost)})(), *arguments, **options)

    task, few = svibjax.make("dynamics/dsprites/S-A", image_size=16), {"count": 8, "batch_size": 8, "split": "test"}
    states = few | {"oracle": True, "pixels": False}
    check_same_scores(torch, metrics.score_dynamics, stand_still, task, context=2, horizon=3, **states)
    check_same_scores(torch, metrics.score_dynamics, repeat_frame, task, context=2, horizon=3, **few)
    brief = states | {"steps": 2, "horizon": 4, "candidates": 2, "iterations": 1}
    check_same_scores(torch, plan, lambda past, goal, plans: np.abs(plans).mean(axis=(2, 3)), task, **brief)


@pytest.mark.parametrize("name", ["StreamDataset", "to_torch"])
def test_the_docstrings_examples_run(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(svibjax.pytorch, name)):
        runner.run(test)
    assert runner.tries and not runner.failures
