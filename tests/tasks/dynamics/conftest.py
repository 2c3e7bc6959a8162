import jax
import numpy as np
import pytest

import svibjax


@pytest.fixture(scope="session")
def task():
    return svibjax.make("dynamics/dsprites/M-NA", image_size=32, steps=19)


@pytest.fixture(scope="session")
def episodes(task):
    """With the batch size, the length and the image size that most tests share, and so their programs."""
    return jax.device_get(task.sample(np.arange(16)))
