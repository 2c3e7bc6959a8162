import functools
import hashlib
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import SHARED
from PIL import Image
from tasks.stupd import checker

import svibjax
from svibjax.cli.main import run
from svibjax.core.keys import example_key, index_words, random_words
from svibjax.tasks.stupd.labels.intervals import TEMPORAL, label_intervals
from svibjax.tasks.stupd.sampler.temporal import draw_timing
from svibjax.tasks.stupd.vocabulary import SPATIAL, STATIC

TASK = svibjax.make("stupd/temporal", image_size=24)
ORDERS = ("before", "between", "after")
# Per 50,000 rows, from a simulation of the original's samplers.
PUBLISHED_COUNTS = {"after": 7538, "beyond": 5000, "before": 12236, "by": 12462, "between": 5000, "during": 10000}
PUBLISHED_COUNTS |= {"while": 5000, "around": 12077, "at": 10000, "since": 5000}


@functools.partial(jax.jit, static_argnums=0)
def draw_timings(rules, source, indices):
    def draw(index):
        return draw_timing(source, index, random_words(example_key(source.root, index), 11), rules)[:3]

    return jax.vmap(draw)(indices)


def timings(count, **options):
    """The relation drawn for, the senses and the intervals, without the episodes."""
    task = svibjax.make("stupd/temporal", **options)
    source, indices = task.sampler(None)[1], index_words(np.arange(count))[0].reshape(-1, 1000, 2)
    batches = [draw_timings(task.options["rules"], source, each) for each in indices]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)


def names(labels):
    return {name for name, holds in zip(TEMPORAL, labels, strict=True) if holds}


def clean_labels(a, b, c):
    """From the sets of frames that the streams fill."""
    empty_frames = len(range(min(a | b), max(a | b) + 1)) - len(a) - len(b)
    holds = {
        "before": max(a) < min(b) and empty_frames > 0,
        "after": min(a) > max(b) and empty_frames > 0,
        "by": max(a) < min(b),
        "around": a.isdisjoint(b) and empty_frames < 30,
        "during": a <= b,
        "while": a == b,
        "between": c and (max(b) < min(a) <= max(a) < min(c) or max(c) < min(a) <= max(a) < min(b)),
        "beyond": {min(b) - 1, max(b) + 1} <= a,
        "at": len(a) > 1 and b == {min(a)},
    }
    return {name for name, value in (holds | {"since": holds["at"] and 149 in a}).items() if value}


@pytest.fixture(scope="module")
def scenes():
    batches = [TASK.sample(np.arange(start, start + 10)) for start in range(0, 300, 10)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)


def test_the_published_rules_label_the_real_rows():
    path = Path(os.environ.get("STUPD_DATA", SHARED / "data/stupd")) / "temporal_rows.csv"
    if not path.exists():
        pytest.skip("STUPD's published rows are absent; name their folder in STUPD_DATA")
    rows = svibjax.read_stupd(path).temporal
    assert len(rows) == 7
    for row in rows:
        intervals = np.array([*[(event.start, event.end) for event in row.events], (0, 0)][:3])
        stale = {"at"} if "while" in row.labels else set()  # from an older rule
        assert names(label_intervals(intervals, "published")) == set(row.labels) - stale


def test_the_published_rules_give_the_published_counts_and_fault():
    relation, _, intervals = timings(200_000, rules="published")
    labels = label_intervals(intervals, "published")
    for name, count in zip(TEMPORAL, labels.sum(axis=0) / 4, strict=True):
        assert count == pytest.approx(PUBLISHED_COUNTS[name], rel=0.02), name
    assert len(np.unique(labels, axis=0)) == 11
    assert (intervals[relation == TEMPORAL.index("after"), 0, 1] > 150).mean() == pytest.approx(0.42, abs=0.02)


def test_the_clean_rules_hold_inside_the_window():
    relation, senses, intervals = timings(20_000)
    lengths, labels = np.diff(intervals)[..., 0], label_intervals(intervals, "clean")
    assert (intervals.min(), intervals.max(), set(lengths.ravel())) == (0, 150, {0, 1, *range(15, 46)})
    assert (np.bincount(relation) == 2000).all()
    assert labels[np.arange(len(labels)), relation].all()
    assert ((lengths[:, 2] > 0) == np.isin(relation, [TEMPORAL.index(name) for name in ORDERS])).all()
    assert {SPATIAL[sense] for sense in senses[lengths == 1]} == set(STATIC)
    assert set(senses[lengths > 1]) == set(range(30))
    for row, streams in zip(labels, intervals, strict=True):
        assert names(row) == clean_labels(*(set(range(*interval)) for interval in streams))

    def share(name, holds):
        return holds[relation == TEMPORAL.index(name)].mean()

    assert share("by", intervals[:, 0, 1] == intervals[:, 1, 0]) == pytest.approx(0.52, abs=0.04)
    assert share("between", intervals[:, 1, 0] < intervals[:, 2, 0]) == pytest.approx(0.5, abs=0.04)
    for name in ORDERS:
        assert (share(name, lengths[:, 1] == 1), share(name, lengths[:, 2] == 1)) == pytest.approx((0.5, 0.5), abs=0.04)
    assert 0.3 < share("before", labels[:, TEMPORAL.index("around")]) < 0.8


def test_alpha_holds_out_relations_between_kinds_of_event():
    drawn = {}
    for split in ("train", "test"):
        relation, senses, intervals = timings(5000, split=split, alpha=0.0)
        drawn[split] = set(zip(senses[:, 0], relation, senses[:, 1], strict=True))
        assert label_intervals(intervals, "clean")[np.arange(5000), relation].all()
        assert {SPATIAL[sense] for sense in senses[np.diff(intervals)[..., 0] == 1]} <= set(STATIC)
    assert drawn["train"].isdisjoint(drawn["test"])
    assert [len(set(column)) for column in zip(*drawn["train"], strict=True)] == [30, 10, 14]


def test_each_stream_is_a_true_spatial_episode_at_its_own_pace(scenes):
    np.testing.assert_array_equal(scenes.labels, label_intervals(scenes.intervals, "clean"))
    streams = svibjax.Clips({name: field for name, field in scenes.items() if field.shape[1:2] == (3,)})
    lengths, falls = np.diff(scenes.intervals)[..., 0], 0
    assert ((scenes.relation >= 0) == (lengths > 0)).all()
    for place in zip(*np.nonzero(lengths), strict=True):
        stream, length = streams.select(place), lengths[place]
        scene = checker.scene_of(stream, TASK.vocabulary["supercategory"], length if stream.dynamic else 1)
        name = SPATIAL[stream.relation]
        assert not scene.faults()
        if not stream.dynamic:
            assert checker.static_relations(scene) == {name}
        elif length == 30 or name in ("up", "down", "towards", "from", "with", "around", "along", "into", "through"):
            assert checker.dynamic_relations(scene) == {name}
        if name in ("up", "down", "over"):  # a true parabola at any length, which resampled frames are not
            times, falls = np.linspace(0, stream.seconds, length), falls + 1
            fit, residual, *_ = np.polyfit(times, np.float64(stream.positions[:length, 0, 2]), 2, full=True)
            assert (2 * fit[0], residual[0] ** 0.5 / stream.sizes[0].max()) == pytest.approx((-9.81, 0), abs=1e-3)
    assert falls > 10


def test_examples_never_change(scenes):
    fields = [scenes[name] for name in ("labels", "intervals", "relation", "subject", "object")]
    digest = hashlib.sha256(b"".join(np.asarray(field, "<i4").tobytes() for field in fields)).hexdigest()[:16]
    assert digest == "60724f0aa38cf188"


@pytest.mark.long
def test_streams_are_black_outside_their_intervals_and_export_as_published(tmp_path):
    batch = jax.device_get(TASK.batch(np.arange(10), outputs="boxes_2d"))
    assert batch.images.shape == (10, 3, 45, 24, 24, 3)
    window = np.asarray(TASK.expand(batch))
    assert run(["generate", "stupd/temporal", "--count", "10", "--image-size", "24", "--out", str(tmp_path)]) == 0
    header = (tmp_path / "annotations_temporal.csv").read_text().splitlines()[0].split(",")
    assert (len(header), header[:3], header[-1]) == (14, ["", "relation", "event_A_id"], "event_C_start_end")
    rows = svibjax.read_stupd(tmp_path)
    for row, labels, videos in zip(rows.temporal, batch.labels, window, strict=True):
        assert set(row.labels) == names(labels)
        expected = np.zeros_like(videos)
        for video, event in zip(expected, row.events, strict=False):
            video[event.start : event.end] = [
                Image.open(path) for path in rows.spatial[event.relation][event.row].image_paths
            ]
            assert video[event.start : event.end].any(axis=(1, 2, 3)).all()
        np.testing.assert_array_equal(videos, expected)
    with pytest.raises(svibjax.SvibjaxError, match="all 45 frames"):
        TASK.expand(batch.replace(images=batch.images[:, :, :3]))


def test_alpha_leaves_no_label_to_rule_out():
    (known, seen, _), (asked, senses, intervals) = (
        timings(6000, split=split, alpha=0.8) for split in ("train", "test")
    )
    assert label_intervals(intervals, "clean")[np.arange(6000), asked].all()
    assert set(map(tuple, seen[:, :2])).isdisjoint(map(tuple, senses[:, :2]))
    for stream in range(2):
        commonest = np.array(
            [np.bincount(known[seen[:, stream] == sense], minlength=1).argmax() for sense in range(30)]
        )
        assert np.mean(commonest[senses[:, stream]] == asked) < 0.12
    binds = svibjax.make("stupd/temporal", split="test", alpha=0.8).binds
    assert set(np.unique(binds[:, ::2], axis=0, return_counts=True)[1]) == {10}
