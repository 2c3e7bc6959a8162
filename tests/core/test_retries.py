import jax
import jax.numpy as jnp
import numpy as np
import pytest

from svibjax.core.retries import best_attempt


def one_by_one(scores, limit):
    best, best_score, count = 0, -1, 0
    while best_score < 1 and count < limit:
        if scores[count] > best_score:
            best, best_score = count + 100, scores[count]
        count += 1
    return best, best_score, count


@pytest.mark.parametrize("size", [1, 5, 70])
def test_a_batch_finds_what_each_example_finds_alone(size):
    random = np.random.default_rng(size)
    scores = random.choice(np.float32([-2, np.nan, 0, 0.3, 0.7, 1, 1.5]), (size, 60), p=[0.2] * 4 + [0.16, 0.02, 0.02])
    limits = random.integers(0, 61, size, dtype=np.int32)

    def search(scores, limit):
        return best_attempt(lambda number: (number + 100, scores[number]), limit)

    expected = np.transpose([one_by_one(*row) for row in zip(scores, limits, strict=True)])
    np.testing.assert_array_equal(jax.jit(jax.vmap(search))(scores, limits), expected)
    np.testing.assert_array_equal(jax.lax.map(lambda row: search(*row), (scores, limits)), expected)


def test_one_slow_example_does_not_cost_the_batch_a_turn_for_each_attempt():
    turns, needed = [], np.zeros(256, np.int32)
    needed[100] = 5000

    def search(needed):
        def attempt(number):
            jax.debug.callback(lambda: turns.append(1))
            return number, number >= needed

        return best_attempt(attempt, 8192)[0]

    np.testing.assert_array_equal(jax.jit(jax.vmap(search))(jnp.asarray(needed)), needed)
    jax.effects_barrier()
    assert len(turns) == 1 + np.ceil(5000 / 256)
