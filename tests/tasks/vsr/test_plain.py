import hashlib

import numpy as np
import pytest
from tasks.vsr import checker
from tasks.vsr.drawing import draw, make, relation_of, scene_of

from svibjax import SvibjaxError
from svibjax.tasks.vsr.audit import clues

pytestmark = pytest.mark.xdist_group("plain")


def captions_of(task):
    names = task.vocabulary
    return {
        (names["noun"][first], names["relation"][relation], names["noun"][second])
        for first, relation, second in task.binds
    }


@pytest.mark.parametrize("frame", ["either", "viewer", "object"])
def test_only_plain_relations_and_plausible_nouns_are_named(frame):
    plain = captions_of(make("vsr/plain", reference_frame=frame))
    relations = {relation for _, relation, _ in plain}
    assert (len(relations), relations & {"to", "from", "with", "has as a part"}) == (59, set())
    assert {("cat", "on", "sofa"), ("bowl", "contains", "ball"), ("car", "near", "bus")} <= plain
    assert not {("cow", "on", "table"), ("fridge", "near", "elephant"), ("dog", "connected to", "lamp")} & plain
    with pytest.raises(SvibjaxError, match="Unknown relation 'toward'"):
        make("vsr/plain", relations="toward")


@pytest.fixture(scope="module")
def rows():
    return draw(make("vsr/plain"), 34)


@pytest.mark.slow
def test_the_checker_agrees_with_every_label(rows):
    assert len(set(rows.relation)) == 59
    wrong = [
        row
        for row in range(len(rows.label))
        if checker.label(scene_of(rows, row), relation_of(rows, row)) is not bool(rows.label[row])
    ]
    assert wrong == []
    factors = np.column_stack([rows.subject, rows.relation, rows.object, rows.label, rows.variants])[:236]
    assert hashlib.sha256(factors.astype("<i4").tobytes()).hexdigest()[:16] == "1ba4cb884740ef8c"


@pytest.mark.slow
def test_each_picture_and_each_caption_is_once_true_and_once_false(rows):
    def scene(row):
        slots = zip(
            *(
                rows[name][row].reshape(6, -1).tolist()
                for name in ("variants", "sizes", "positions", "rotations", "colors")
            ),
            strict=True,
        )
        return str(
            [
                sorted(slots),
                *(rows[name][row].tolist() for name in ("camera_position", "camera_rotation", "sun", "terrain")),
            ]
        )

    for start in range(0, 944, 4):
        four = range(start, start + 4)
        for key in (scene, lambda row: rows.tokens[row].tobytes()):
            assert (len(set(map(key, four))), len({(key(row), bool(rows.label[row])) for row in four})) == (2, 4)
    nouns = np.sort(rows.categories[:, [0, 1, 3, 4]])
    assert (np.diff(nouns) > 0).all()
    boxes = clues(None, rows)["unnamed_boxes"].reshape(len(nouns) // 4, 4, -1)
    np.testing.assert_allclose(
        *(boxes[rows.label.reshape(-1, 4) == label].reshape(len(boxes), 2, -1).sum(1) for label in (0, 1)), atol=1e-4
    )


@pytest.mark.long
@pytest.mark.parametrize("frame", ["either", "viewer", "object"])
def test_every_frame_is_valid_and_right_at_length(frame):
    rows = draw(make("vsr/plain", reference_frame=frame, split="test"), 200)
    assert all(
        checker.label(scene_of(rows, row), relation_of(rows, row), frame) is bool(rows.label[row])
        for row in range(0, 28_000, 7)
    )
