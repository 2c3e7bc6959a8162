"""TAP-Vid's figures, against counts that are made point by point."""

import collections
import itertools
import math

import numpy as np
import pytest

from svibjax import SvibjaxError, metrics

SIZE = (64, 128)


def made_up():
    random = np.random.default_rng(0)
    queries, points = random.integers(0, 5, (3, 9, 3)), random.uniform(0, 64, (3, 9, 6, 2))
    hidden = random.random((3, 9, 6)) < 0.3
    return (
        queries,
        points,
        hidden,
        points + random.normal(0, 2, points.shape),
        hidden ^ (random.random((3, 9, 6)) < 0.2),
    )


def counted(queries, points, hidden, guesses, said_hidden, mode):
    figures = collections.defaultdict(list)
    for limit in (1, 2, 4, 8, 16):
        count = collections.Counter()
        for at in itertools.product(range(9), range(6)):
            if at[1] == queries[at[0], 0] or (mode == "first" and at[1] < queries[at[0], 0]):
                continue
            x, y = guesses[at] - points[at]
            is_near = not hidden[at] and math.hypot(x * 256 / SIZE[1], y * 256 / SIZE[0]) < limit
            count.update(all=1, agreed=int(hidden[at] == said_hidden[at]), seen=not hidden[at], near=int(is_near))
            count.update(hit=int(is_near and not said_hidden[at]), false_alarm=not is_near and not said_hidden[at])
        figures["average_jaccard"].append(count["hit"] / (count["seen"] + count["false_alarm"]))
        figures["average_within"].append(count["near"] / count["seen"])
        figures["occlusion_accuracy"].append(count["agreed"] / count["all"])
    return {name: np.mean(values) for name, values in figures.items()}


@pytest.mark.parametrize("mode", ["strided", "first"])
def test_the_figures_are_those_of_the_definition(mode):
    found = metrics.tapvid(*made_up(), image_size=SIZE, query_mode=mode)
    for clip in range(3):
        expected = counted(*(each[clip].astype(float if each.ndim == 4 else int) for each in made_up()), mode)
        assert {name: values[clip] for name, values in found.items()} == pytest.approx(expected)
        assert 0.1 < expected["average_jaccard"] < 0.6


def test_a_point_that_is_not_a_number_is_never_near():
    queries, points, hidden, *_ = made_up()
    found = metrics.tapvid(queries, points, hidden, points * np.nan, hidden * 0.9, image_size=SIZE)
    assert [found[name].tolist() for name in found] == [[0] * 3, [0] * 3, [1] * 3]


def test_logits_and_other_shapes_are_refused():
    queries, points, hidden, *_ = made_up()
    with pytest.raises(SvibjaxError, match="not logits"):
        metrics.tapvid(queries, points, hidden, points, hidden * 8.0 - 4, image_size=SIZE)
    with pytest.raises(SvibjaxError, match=r"give points \[3, 9, 6, 2\]"):
        metrics.tapvid(queries, points, hidden, points.swapaxes(1, 2), hidden, image_size=SIZE)
    with pytest.raises(SvibjaxError, match="give query_points"):
        metrics.tapvid(queries[0], points[0], hidden[0], points[0], hidden[0], image_size=SIZE)
