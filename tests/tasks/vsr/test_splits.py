"""Splits, options and reproducibility."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, run_python
from tasks.vsr.drawing import BATCH, draw, make, survey

import svibjax
from svibjax.tasks.vsr.vocabulary.grammar import MEASURED_ROWS, RELATIONS

pytestmark = pytest.mark.xdist_group("captions")

SPLITS = ("train", "val", "test")
GOLDEN = {"vsr/random": "61021ffb85cf354b", "vsr/zeroshot": "ce98de9f6e26e53e", "vsr/plain": "3dd3b4eb6f52c2dc"}


def triples(source):
    rows = source.binds if isinstance(source, svibjax.Task) else np.c_[source.subject, source.relation, source.object]
    return set(map(tuple, rows.tolist()))


def digest(task_id):
    task = make(task_id, split="test")
    batch = draw(task, 2)
    return hashlib.sha256(json.dumps([task.captions(batch), batch.label.tolist()]).encode()).hexdigest()[:16]


@pytest.mark.parametrize("task_id", GOLDEN)
def test_captions_and_labels_are_pinned(task_id):
    assert digest(task_id) == GOLDEN[task_id]


@pytest.mark.long
def test_global_flags_change_nothing():
    printed = run_python(
        """
        import jax, numpy as np
        from tasks.vsr.drawing import draw, make
        from tasks.vsr.test_splits import digest
        assert not {field.dtype.itemsize for field in draw(make()).values()} - {1, 4}
        print(digest("vsr/random"))
        """,
        JAX_ENABLE_X64="1",
        JAX_THREEFRY_PARTITIONABLE="0",
        PYTHONPATH=str(Path(__file__).parents[2]),
    )
    assert printed.strip() == GOLDEN["vsr/random"]


def test_an_example_depends_on_its_index_alone():
    order = np.random.default_rng(0).permutation(len(survey().label))[:BATCH]
    assert_same(make().sample(order), survey().select(order))
    for order in (np.arange(BATCH) + 3, np.arange(BATCH)[::-1], np.arange(BATCH) // 3):  # rows that share a search
        assert_same(make().sample(order), survey().select(order))
    distant = draw(make(), start=2**33 + 2**32 - BATCH // 2)
    assert (distant.label[::2] != distant.label[1::2]).all()
    assert len(np.unique(distant.pair, axis=0)) == BATCH // 2


def test_splits_are_whole_fours_and_repeat_no_scene():
    tasks = [make(task_id, split=split) for task_id in GOLDEN for split in SPLITS] + [make(seed=1)]
    assert [len(task) for task in tasks[:9]] == [7680, 1096, 2196] * 3
    suns = np.concatenate([draw(task).sun[::4] for task in tasks])
    assert len(np.unique(suns, axis=0)) == len(suns)
    assert len({task.fingerprint for task in tasks}) == len(tasks)


def test_zero_shot_splits_share_no_noun():
    shown = [
        set(draw(make("vsr/zeroshot", split=split), 3).categories[:, [0, 1, 3, 4, 6, 7, 8]].ravel()) for split in SPLITS
    ]
    assert shown[0] & shown[1] | shown[0] & shown[2] | shown[1] & shown[2] <= {-1}
    assert len(shown[0]) > len(shown[2]) > len(shown[1]) > 15


@pytest.mark.parametrize("frame", ["either", "object"])
def test_any_cut_of_the_nouns_stages_every_relation(frame):
    cuts = set()
    for split_seed in range(12):
        binds = [make("vsr/zeroshot", split=s, split_seed=split_seed, reference_frame=frame).binds for s in SPLITS]
        nouns = [np.unique(each[:, ::2]) for each in binds]
        assert [len(np.unique(each[:, 1])) for each in binds] == [70] * 3
        assert len(np.unique(np.concatenate(nouns))) == sum(map(len, nouns))
        cuts.add(nouns[2].tobytes())
    assert len(cuts) == 12


@pytest.mark.parametrize(("task_id", "relations"), [("vsr/random", 70), ("vsr/plain", 59)])
def test_alpha_holds_combinations_out(task_id, relations):
    def made(**options):
        return make(task_id, **options)

    few, many, test = made(alpha=0), made(alpha=0.8), made(alpha=0.3, split="test")
    assert triples(few) < triples(made(alpha=0.4)) < triples(many) == triples(made(alpha=0.8, split="val"))
    assert not triples(many) & triples(test)
    assert triples(test) == triples(made(alpha=0.7, split="test")) != triples(made(alpha=0, split="test", split_seed=1))
    assert len(test.binds) / len(made().binds) == pytest.approx(0.2, abs=0.005)
    uses = np.bincount(made().binds[:, ::2].ravel())
    assert set(few.binds[:, ::2].ravel()) >= set(np.flatnonzero(uses > 1))
    for task in (few, test):
        drawn = draw(task, 4)
        assert triples(drawn) <= triples(task)  # each couple of a picture is named in some row
        assert len(set(drawn.relation)) == relations
        assert (drawn.categories[:, 3:5] >= 0).all()
    assert_same(draw(many, alpha=0), draw(few))
    assert triples(made(alpha=0.3, split="test", relations="on")) < triples(test)


def test_alpha_thins_only_the_training_split_of_zero_shot():
    assert triples(make("vsr/zeroshot", alpha=0.2)) < triples(make("vsr/zeroshot"))
    test = make("vsr/zeroshot", split="test", alpha=0.2)
    assert_same(draw(test, alpha=0.5), draw(make("vsr/zeroshot", split="test")))


def test_mixes():
    counts = np.bincount(draw(make(mix="measured"), 20).relation[::4], minlength=70)
    expected = np.array([MEASURED_ROWS[name] for name in RELATIONS]) * counts.sum() / 9875
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected) + (expected > 0)).all()
    chosen = draw(make(relations=["Under", "on"]), 2).relation
    assert sorted(chosen) == [RELATIONS.index("on")] * 140 + [RELATIONS.index("under")] * 140


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "test_id"}, "Unknown split 'test_id'.*train, val, test"),
        ({"alpha": 0.9}, "alpha is 0.9"),
        ({"split_seed": -1}, "split_seed is -1"),
        ({"relations": ["left"]}, "Did you mean 'left of'"),
        ({"relations": []}, "No relation is chosen"),
        ({"reference_frame": "camera"}, "either, viewer, object"),
        ({"difficulty": "extreme"}, "easy, medium, hard"),
        ({"mix": "real"}, "uniform, measured"),
        ({"mix": "measured", "relations": ["on", "up"]}, "'up' has no rows in VSR"),
        ({"categories": ["cat"]}, "Unknown option 'categories'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make("vsr/random", **options)


def test_bad_arguments_are_refused():
    task = make()
    with pytest.raises(svibjax.SvibjaxError, match="no scenes of vsr/random"):
        task.render({"tokens": np.zeros((2, 3))})
    with pytest.raises(svibjax.SvibjaxError, match="no scenes of vsr/random"):
        task.captions([1, 2])
    with pytest.raises(svibjax.SvibjaxError, match="pass any alpha to make"):
        task.sample([0], alpha=0.5)


def test_a_task_pickles():
    task = make("vsr/zeroshot", split="val", mix="measured", reference_frame="object", split_seed=3)
    assert pickle.loads(pickle.dumps(task)).fingerprint == task.fingerprint
