"""Layers, pooling and the optimiser, against closed forms and plain NumPy."""

import types

import jax
import numpy as np
import pytest
from jax import lax

from svibjax.baselines.nets import regions
from svibjax.baselines.nets.factory import LayerFactory
from svibjax.baselines.nets.transformer import positional_encoding_2d
from svibjax.baselines.precision import matmul_precision
from svibjax.baselines.recipes import Recipe
from svibjax.baselines.training.optimizer import Stage, clip_by_largest, first_state, muon, schedule, train_step
from svibjax.baselines.training.stored_states import restored_optimizer
from svibjax.evaluation.metrics.boxes import union

RANDOM = np.random.default_rng(0)
MAPS = RANDOM.random((1, 12, 12, 2), np.float32)
BOX = np.array([[[2, 3, 8, 12]]], np.float32) / 12


@pytest.mark.parametrize("stride", [1, 2])
def test_a_clip_convolution_is_xlas_own(stride):
    conv, clips = LayerFactory(0).conv(2, 3, (3, 3, 3), stride), RANDOM.random((2, 3, 5, 6, 2), np.float32)
    layout = ("NDHWC", "DHWIO", "NDHWC")
    expected = lax.conv_general_dilated(clips, conv.kernel[...], (stride,) * 3, [(1, 1)] * 3, dimension_numbers=layout)
    np.testing.assert_allclose(conv(clips), expected, atol=1e-5)


def test_an_up_convolution_centres_each_pixel_on_twice_its_place():
    conv, impulse = LayerFactory(0).up_conv(1, 1), np.zeros((1, 4, 4, 1), np.float32)
    impulse[0, 2, 1] = 1
    expected = np.zeros((8, 8))
    expected[2:7, 0:5] = conv.kernel[...][::-1, ::-1, 0, 0]
    np.testing.assert_allclose((conv(impulse) - conv.bias[...])[0, ..., 0], expected, atol=1e-6)


def test_the_position_code_is_of_the_row_and_then_the_column():
    row, column, slow = 2, 3, 10_000**-0.5
    expected = [wave(place * pace) for place in (row, column) for pace in (1, slow) for wave in (np.sin, np.cos)]
    np.testing.assert_allclose(positional_encoding_2d(4, 8)[4 * row + column], expected, atol=1e-6)


def test_pools_read_each_cell_of_a_box():
    cells = MAPS[0, 3:12, 2:8].reshape(3, 3, 3, 2, 2)
    inner = BOX + np.array([1, 1, -1, -1]) * 1e-6
    grown = np.maximum(np.asarray(regions.max_pool(MAPS, inner, 1))[0, 0, 0, 0], 0)
    np.testing.assert_allclose(grown, cells.max(axis=(0, 1, 2, 3)))
    np.testing.assert_allclose(
        regions.max_pool(MAPS[:, :8, :8], np.float32([[[0, 0.5, 1, 1]]]), 2)[0, 0, 1, 0], MAPS[0, 6:8, :4].max((0, 1))
    )
    np.testing.assert_allclose(regions.crop(MAPS, BOX, 3)[0, 0], cells[:, 1].mean(axis=2), atol=1e-5)
    scales = np.arange(1, 10, dtype=np.float32).reshape(3, 3, 1)
    pooled = regions.position_sensitive_pool(MAPS[:, :, :, None, None] * scales, BOX, BOX)
    np.testing.assert_allclose(pooled[0, 0], cells.mean(axis=(1, 3)) * scales, atol=1e-4)
    assert np.asarray(regions.masks(BOX, 12)).sum() == pytest.approx(54)


def test_a_union_leaves_absent_boxes_out():
    boxes = np.float32([[[0.5, 0.5, 0.6, 0.9], [0, 0, 0, 0], [0.4, 0.6, 0.5, 0.7]], [[0] * 4] * 3])
    np.testing.assert_allclose(union(boxes, axis=1), [[0.4, 0.5, 0.6, 0.9], [0] * 4])


def test_schedules():
    steps = np.array([0, 14_999, 29_999, 250_000])
    published = np.minimum(1, (steps + 1) / 30_000) * 0.5 ** (steps / 250_000)
    np.testing.assert_allclose(schedule("halving", 560_000)(steps), published, rtol=1e-5)
    assert schedule("halving", 1000)(100) > 0.99
    np.testing.assert_allclose(
        [schedule("one-cycle", 400)(step) for step in (0, 100, 250, 400)], [0.04, 1, 0.5, 0], atol=1e-4
    )


def test_clipping_scales_a_whole_group_by_its_largest_entry():
    clipped = clip_by_largest({"a": np.float32([0.1, -0.2]), "b": np.float32([0.01])}, 0.05)
    np.testing.assert_allclose([*clipped["a"], *clipped["b"]], [0.025, -0.05, 0.0025], rtol=1e-4)


def test_muon_evens_out_the_singular_values():
    left, right = (np.linalg.qr(RANDOM.normal(size=shape))[0] for shape in ((25, 4), (4, 4)))
    kernels = {"kernel": np.float32(left * [1, 0.5, 0.1, 0.05] @ right)}
    stepped = muon(0.9).update(kernels, muon(0.9).init(kernels), kernels)[0]["kernel"]
    np.testing.assert_allclose(left.T @ stepped @ right.T, np.eye(4), atol=0.35)


def test_each_group_takes_adams_steps_at_its_own_rate():
    names, stage = ("encoder.w", "decoder.w", "frozen.w"), Stage(range(5, 9), (("encoder", 0.1), ("decoder", 0.3)))
    network = types.SimpleNamespace(
        parameters=names,
        optimizer=None,
        loss=lambda weights, *_: (sum((each**2).sum() for each in weights.values()) / 2, ({}, {})),
    )
    recipe = Recipe({}, 0, 0, 0, "constant")
    state = first_state(network, recipe, stage, dict.fromkeys(names, np.float32([1, -2])))
    step = jax.jit(lambda state: train_step(network, recipe, stage, state, {}, None)[0])
    expected, first, second = np.array([[1.0, -2]] * 3), 0, 0
    for age in range(1, 5):
        state, first, second = step(state), 0.9 * first + 0.1 * expected, 0.999 * second + 0.001 * expected**2
        expected = expected - np.c_[[0.1, 0.3, 0]] * first / (1 - 0.9**age) / np.sqrt(second / (1 - 0.999**age))
    np.testing.assert_allclose([state["weights"][name] for name in names], expected, atol=1e-4)


def test_a_checkpoint_of_moments_resumes_like_the_unbroken_run():
    """Up to format 3, a checkpoint held the moving averages of the gradients and of their squares."""
    weights = {"layer.kernel": RANDOM.random((3, 2), np.float32), "layer.bias": RANDOM.random(2, np.float32)}
    network = types.SimpleNamespace(
        parameters=weights,
        optimizer=None,
        loss=lambda weights, *_: (sum((each**2).sum() for each in weights.values()) / 2, ({}, {})),
    )
    recipe, stage = Recipe({}, 0, 0, 0, "one-cycle", muon=True), Stage(range(8), (("", 0.5),))
    step = jax.jit(lambda state: train_step(network, recipe, stage, state, {}, None)[0])
    first = jax.jit(lambda: first_state(network, recipe, stage, weights))()
    moments = {"mu": jax.tree.map(lambda g: 0.1 * g, weights), "nu": jax.tree.map(lambda g: 0.001 * g**2, weights)}
    resumed = step(first) | {"optimizer": restored_optimizer(moments, first["optimizer"], recipe, 1)}
    for name, expected in step(step(first))["weights"].items():
        np.testing.assert_allclose(step(resumed)["weights"][name], expected, rtol=1e-5)


@pytest.mark.parametrize(("mantissa", "name"), [(23, "float32"), (10, "tensorfloat32"), (7, "bfloat16")])
def test_the_matmul_precision_is_measured(monkeypatch, mantissa, name):
    """A product that rounds its input stands in for an accelerator's."""
    monkeypatch.setattr(jax.numpy, "matmul", lambda first, second: lax.reduce_precision(first, 8, mantissa) @ second)
    assert matmul_precision() == name
