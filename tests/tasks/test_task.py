import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, largest_difference, one_device, run_python

import svibjax


@pytest.fixture
def task():
    return svibjax.make("svib/dsprites/M-NA", image_size=(16, 24), seed=3)


def test_importing_and_making_start_no_back_end_and_load_no_training_library():
    run_python("""
        import sys, jax, svibjax
        from jax._src import xla_bridge
        before = dict(jax.config.values)
        task = svibjax.make("svib/clevrtex/M-NA")
        assert len(task) == 64000 and len(task.binds)
        assert not xla_bridge.backends_are_initialized()
        assert not {"flax", "orbax", "optax"} & {name.partition(".")[0] for name in sys.modules}
        svibjax.make("svib/dsprites/S-A", image_size=8)[0]
        assert dict(jax.config.values) == before
    """)


def test_a_large_batch_on_one_device_has_the_examples_of_small_ones(task):
    alone, indices = (
        svibjax.make(task.id, seed=3, mesh=one_device()),
        np.arange(401)[::-1],
    )  # sampled on several threads
    sampled = alone.sample(indices)
    assert len(sampled.valid) == 401
    for rows in (np.s_[:8], np.s_[197:205], np.s_[-8:]):
        assert_same(jax.device_get(sampled).select(rows), task.sample(indices[rows]))


def test_names_match_in_any_case():
    task = svibjax.make("SVIB/CLEVRTex/m-na", split="TEST", quality="High")
    assert (task.id, task.options["split"], task.options["quality"]) == ("svib/clevrtex/M-NA", "test", "high")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0.81}, "0 to 0.8"),
        ({"alpha": float("nan")}, "alpha is nan"),
        ({"alpha": "0.2"}, "alpha is '0.2'"),
        ({"image_size": 0}, "image_size is 0"),
        ({"image_size": 64.5}, "whole number"),
        ({"image_size": (1, 2, 3)}, "height, width"),
        ({"split": "tset"}, "Did you mean 'test'"),
        ({"seed": -1}, "seed is -1"),
        ({"sede": 1}, "Did you mean 'seed'"),
        ({"mesh": 2}, "Mesh"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make("svib/clevr/S-A", **options)


@pytest.mark.parametrize("indices", [[], [-1], [0.5], [[1, 2]], [2**64], [2**63]])
def test_bad_indices_are_refused(task, indices):
    with pytest.raises(svibjax.SvibjaxError, match="indices"):
        task.sample(indices)


def test_random_keys_are_not_taken_for_indices_in_silence(task):
    for keys in (jax.random.key(0), jax.random.split(jax.random.key(0)), jax.random.split(jax.random.PRNGKey(0), 8)):
        with pytest.raises(svibjax.SvibjaxError, match="random key"):
            task.sample(keys)
    with pytest.raises(svibjax.SvibjaxError, match="random key"):
        jax.jit(task.sample)(jax.random.key(0))
    for sample in (task.sample, jax.jit(task.sample)):
        with pytest.warns(UserWarning, match="PRNGKey"):
            assert sample(jax.random.PRNGKey(7)).index.tolist() == [[0, 0], [0, 7]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": "middle"}, "frame"),
        ({"frames": ()}, "empty"),
        ({"outputs": "depth"}, "2D output"),
        ({"dtype": "float16"}, "dtype"),
        ({"softness": -1}, "softness"),
    ],
)
def test_bad_render_options_are_named(task, options, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        task.batch([0, 1], **options)


def test_scenes_of_another_world_or_with_impossible_factors_are_refused(task):
    scenes = jax.device_get(task.sample([0, 1]))
    with pytest.raises(svibjax.SvibjaxError, match="no scenes of svib/clevr"):
        svibjax.make("svib/clevr/S-A").render(scenes)
    with pytest.raises(svibjax.SvibjaxError, match="do not fit"):
        task.render(scenes.replace(source_factors=scenes.source_factors + 4))


def test_every_way_to_ask_gives_the_same_example(task):
    batch = jax.device_get(task.batch([9, 7, 2**40]))
    assert_same(task[7], batch.select(1))
    assert_same(task.batch(7), batch.select(1))
    assert_same(task.batch(batch.index), batch)
    assert_same(jax.vmap(task.sample)(jnp.array([9, 7])), task.sample([9, 7]))
    assert_same(task[-1], task[len(task) - 1])
    assert all(isinstance(field, np.ndarray) for field in task[7].values())
    with pytest.raises(IndexError):
        task[len(task)]


def test_a_batch_inside_a_training_step_is_traced_once(task):
    @jax.jit
    @chex.assert_max_traces(n=1)
    def step(number):
        return task.batch(4 * number + jnp.arange(4))

    for number in range(3):
        inside, outside = step(number), task.batch(4 * number + np.arange(4))
        np.testing.assert_array_equal(inside.target_factors, outside.target_factors)
        assert largest_difference(inside.target, outside.target) <= 1
    assert not step(-1).valid.any()
    assert_same(jax.jit(lambda: task.sample([0, 1]))(), task.sample([0, 1]))


def test_rendering_again_replaces_all_pixels(task):
    again = task.render(task.batch([0, 1], outputs="boxes_2d"), frames="target", image_size=8)
    assert again.target.shape == (2, 8, 8, 3)
    assert {"source", "source_mask", "target_boxes_2d"}.isdisjoint(again)
    with pytest.raises(AttributeError, match="target_mask"):
        _ = again.source


@pytest.mark.long
def test_a_mesh_decides_where_batches_live_and_nothing_else(task):
    expected = task.batch(np.arange(4))
    other = jax.sharding.Mesh(np.array(jax.devices()[1:]), ("only",))
    for mesh in (one_device(), other, jax.make_mesh((1, 2), ("model", "data"))):
        batch = svibjax.make(task.id, mesh=mesh, **task.options).batch(np.arange(4))
        assert batch.source.sharding.device_set == set(mesh.devices.flat)
        assert batch.source.addressable_shards[0].data.shape[0] == 4 // mesh.size
        assert_same(batch, expected)
    on_explicit_axes = svibjax.make(task.id, mesh=mesh, **task.options)
    with jax.set_mesh(mesh):
        assert_same(jax.jit(on_explicit_axes.sample)(np.arange(4)), on_explicit_axes.sample(np.arange(4)))
    assert_same(on_explicit_axes[3], expected.select(3))


def test_a_batch_inside_the_callers_own_shard_map(task):
    rows = jax.sharding.PartitionSpec("examples")
    per_device = jax.shard_map(task.batch, mesh=task.mesh, in_specs=rows, out_specs=rows, check_vma=False)
    inside, outside = jax.jit(per_device)(np.arange(4)), task.batch(np.arange(4))
    np.testing.assert_array_equal(inside.positions, outside.positions)
    assert largest_difference(inside.source, outside.source) <= 1


def test_tasks_and_examples_pickle(task):
    assert_same(pickle.loads(pickle.dumps(task))[5], pickle.loads(pickle.dumps(task[5])))


def test_a_forked_worker_fails_and_names_spawn():
    printed = run_python("""
        import os, svibjax
        task = svibjax.make("svib/dsprites/S-A", image_size=8)
        task[0]
        if os.fork() == 0:
            try:
                task[1]
            except svibjax.SvibjaxError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "spawn" in printed


def test_scenes_from_the_host_share_the_program_of_those_from_the_devices(caplog):
    task = svibjax.make("svib/dsprites/S-A", image_size=32)
    scenes = task.sample(np.arange(8))
    first = task.render(scenes)
    with jax.log_compiles():
        assert_same(task.render(jax.device_get(scenes)), first)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
        assert "Compiling" in caplog.text
