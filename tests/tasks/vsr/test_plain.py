import pytest
from tasks.vsr.drawing import make

from svibjax import SvibjaxError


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
    assert {("bag", "on", "sofa"), ("basket", "contains", "ball"), ("person", "near", "table")} <= plain
    assert not {("cow", "on", "table"), ("fridge", "near", "elephant"), ("dog", "connected to", "lamp")} & plain
    with pytest.raises(SvibjaxError, match="Unknown relation 'toward'"):
        make("vsr/plain", relations="toward")
