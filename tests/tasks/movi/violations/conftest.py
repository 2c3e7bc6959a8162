import jax
import numpy as np
import pytest

import svibjax


@pytest.fixture(scope="session")
def task():
    return svibjax.make("movi/violations", split="test", image_size=32)


@pytest.fixture(scope="session")
def sample():
    """Samples in batches of 8, so that all tests share one program."""

    def joined(task, count, start=0):
        parts = [jax.device_get(task.sample(first + np.arange(8))) for first in range(start, start + count, 8)]
        return jax.tree.map(lambda *fields: np.concatenate(fields), *parts)

    return joined
