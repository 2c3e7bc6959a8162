import copy
import pickle

import jax
import numpy as np
import pytest

from svibjax import Episodes

RECORD = Episodes(valid=np.array([True, False]), positions=np.zeros((2, 3, 2), np.float32))


def test_a_record_is_frozen_and_says_how_to_change_it():
    with pytest.raises(AttributeError, match=r"frozen; use record.replace\(valid="):
        RECORD.valid = None
    with pytest.raises(TypeError, match="frozen"):
        RECORD["valid"] = None
    changed, merged = RECORD.replace(valid=1), RECORD
    merged |= {"valid": 2}
    RECORD.copy()["valid"] = 3
    assert (changed.valid, merged.valid, RECORD["valid"].tolist()) == (1, 2, [True, False])


@pytest.mark.parametrize(
    "through",
    [copy.copy, copy.deepcopy, lambda record: pickle.loads(pickle.dumps(record)), jax.jit(lambda record: record)],
)
def test_a_record_keeps_its_type_and_fields(through):
    after = through(RECORD)
    assert type(after) is Episodes
    assert sorted(after) == ["positions", "valid"]
    assert after.valid.tolist() == [True, False]


def test_a_record_shows_shapes_and_names_what_it_holds():
    assert repr(RECORD) == "Episodes(valid=bool[2], positions=float32[2, 3, 2])"
    with pytest.raises(AttributeError, match="no field 'source'; it holds: valid, positions"):
        _ = RECORD.source
