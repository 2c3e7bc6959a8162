import jax
import numpy as np
import pytest

import svibjax

BATCH = 240  # every default test samples this many, so that they share one program


@pytest.fixture(scope="session")
def draw():
    def questions(count=BATCH, start=0, task_id="motion/qa", **options):
        task = svibjax.make(task_id, look="flat", **options)
        batches = [
            jax.device_get(task.sample(np.arange(low, low + BATCH))) for low in range(start, start + count, BATCH)
        ]
        return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)

    return questions


@pytest.fixture(scope="session")
def questions(draw):
    """1,080 of each type, on the medium level."""
    return draw(6_480)


@pytest.fixture(scope="session")
def levels(draw, questions):
    """By difficulty: 240 of each type."""
    return {
        "easy": draw(1_440, difficulty="easy"),
        "medium": questions.select(slice(1_440)),
        "hard": draw(1_440, difficulty="hard"),
    }


@pytest.fixture(scope="session")
def pairs(draw):
    """Of `motion/strict`: 180 pairs of each type."""
    return draw(2_160, task_id="motion/strict")


@pytest.fixture(scope="session")
def rendered(questions):
    task, chosen = svibjax.make("motion/qa", image_size=96), questions.select(slice(72))
    return task, jax.device_get(task.render(chosen, outputs=("context", "depth")))
