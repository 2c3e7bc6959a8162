"""Work lists, against NumPy."""

import jax
import numpy as np
import pytest

from svibjax.kernels.worklists import Bitset, entries, pack_bits, running_total


@pytest.mark.parametrize("size", [1, 32, 33, 40_000])
def test_a_running_total_is_cumsum(size):
    counts = np.random.default_rng(size).integers(0, 4000, size, dtype=np.int32)
    np.testing.assert_array_equal(jax.jit(running_total)(counts), np.cumsum(counts))


@pytest.mark.parametrize("shape", [(1, 1), (7, 32), (50, 150), (1100, 33)])
def test_a_bitset_finds_what_nonzero_finds(shape):
    @jax.jit
    def find(mask):
        words = pack_bits(mask)
        bitset = Bitset.of(words)
        return bitset.size, *bitset.locate(np.arange(mask.size + 3, dtype=np.int32), words.shape[1])

    for density in (0.0, 0.01, 0.5, 1.0):
        mask = np.random.default_rng(0).random(shape) < density
        size, rows, columns = jax.device_get(find(mask))
        np.testing.assert_array_equal([rows[:size], columns[:size]], np.nonzero(mask))
        assert rows.min() >= 0 and rows.max() < shape[0] and columns.min() >= 0 and columns.max() < shape[1]


@pytest.mark.parametrize("densities", [(0.3, 0.0, 0.05), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)])
def test_each_entry_comes_once_in_a_chunk_of_its_case(densities):
    masks = np.random.default_rng(1).random((3, 9, 40)) < np.reshape(densities, (3, 1, 1))
    work = entries(pack_bits(masks), 7, lambda _, row, column: {"row": row, "column": column}, None)
    count, locate = work.plan(work.operands)
    locate, found = jax.jit(locate), np.zeros(masks.shape, int)
    for number in range(count):
        case, valid, rows = jax.device_get(locate(np.int32(number)))
        assert masks[case, rows["row"], rows["column"]].all()  # padding too reads rows of this case
        np.add.at(found, (case, rows["row"], rows["column"]), valid)
    np.testing.assert_array_equal(found, masks)
    assert count == np.ceil(masks.sum(axis=(1, 2)) / 7).sum()
