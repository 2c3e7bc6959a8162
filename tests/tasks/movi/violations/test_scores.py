import hashlib
import json

import jax
import numpy as np
import pytest
from evaluation.vlm.server import KEY, completion, serving

import svibjax
from svibjax import metrics
from svibjax.core.errors import SvibjaxError
from svibjax.tasks.movi.violations.surprise import SurpriseKey

COUNT = 48
compiles = [pytest.mark.slow, pytest.mark.xdist_group("movi/violations")]


def slow(test):
    return compiles[0](compiles[1](test))


def digest(frames):
    return hashlib.sha256(np.asarray(frames).tobytes()).digest()


@pytest.fixture(scope="module")
def clips(task):
    batches = [jax.device_get(task.batch(rows)) for rows in np.arange(COUNT).reshape(-1, 8)]
    return [batch.select(row) for batch in batches for row in range(8)]


@pytest.mark.parametrize(
    ("surprises", "right", "ties"),
    [
        ([0, 1, 1, 0], 2, 0),
        ([1, 0, 0, 1], 0, 0),
        ([0, 1, 5, 6], 1, 0),  # a clip is compared only with the one that begins alike
        ([3, 3, 3, 3], 1, 1),
        ([1, 1, 1, 0], 1, 1),  # as for the largest of a measure of single frames that is higher in world 0
        ([1, 1, 0, 1], 1, 1),
    ],
)
def test_pairs_are_marked_and_a_tie_makes_its_scene_chance(surprises, right, ties):
    key = SurpriseKey([True, False, False, True], [0, 0, 1, 1], ["solidity"] * 4, ["wall"] * 4)
    report = key.report(np.array(surprises, float))
    assert (report.overall.correct, report.overall.count, report.figures["scenes_with_a_tie"]) == (right, 2, ties)


@pytest.mark.parametrize(
    ("task_id", "options", "arguments", "message"),
    [
        ("svib/dsprites/S-A", {}, {}, "no impossible clips"),
        ("movi/violations", {}, {"split": "train"}, "only possible clips"),
        ("movi/violations", {}, {"count": 6}, "multiple"),
        ("movi/violations", {"frames": range(24)}, {}, "may miss a violation"),
        ("movi/violations", {"frames": [0, 35]}, {}, "may miss a violation"),
    ],
)
def test_what_cannot_be_scored_is_refused(task_id, options, arguments, message):
    with pytest.raises(SvibjaxError, match=message):
        metrics.score_surprise(len, svibjax.make(task_id, **options), **arguments)


@slow
def test_a_perfect_model_is_always_right_and_never_sees_twins_together(task, clips):
    known = {digest(clip.frames): (index // 4, float(~clip.possible)) for index, clip in enumerate(clips)}

    def knowing(frames):
        scenes, surprises = zip(*(known[digest(clip)] for clip in frames), strict=True)
        assert len(set(scenes)) == len({*map(digest, frames)})
        return np.array(surprises)

    report = metrics.score_surprise(knowing, svibjax.make("movi/violations", image_size=32), count=COUNT)
    assert (report.overall.correct, report.overall.count) == (24, 24)
    assert {name: score.correct for name, score in report.by["principle"].items()} == dict.fromkeys(
        task.codes["principle"], 6
    )
    assert str(report.provenance) == "knowing on movi/violations, version 1, split test, 32 × 32 px"


@slow
@pytest.mark.parametrize("pooled", [np.sum, np.max, np.min], ids=["sum", "max", "min"])
@pytest.mark.parametrize("step", [0, 1, 4])
def test_a_model_with_a_short_memory_is_exactly_at_chance(task, pooled, step):
    def surprise(frames):
        frames = np.asarray(frames, np.int64)
        return pooled(np.abs(frames[:, step:] - frames[:, :-step] if step else frames).sum(axis=(2, 3, 4)), axis=1)

    assert metrics.score_surprise(surprise, task, count=32).overall.accuracy == 0.5


@slow
@pytest.mark.parametrize("result", [np.zeros(3), np.full(8, np.nan), np.zeros((8, 2, 2)), np.zeros((8, 0))], ids=repr)
def test_a_wrong_result_is_refused(task, result):
    with pytest.raises(SvibjaxError, match="finite number for each of the 8 clips"):
        metrics.score_surprise(lambda frames: result, task, count=4)


@pytest.fixture(scope="module")
def chats(task, tmp_path_factory):
    svibjax.export(task, folder := tmp_path_factory.mktemp("chats"), format="chat", count=16)
    return folder


@slow
def test_a_file_of_surprises_is_scored_by_pairs(chats, clips, tmp_path):
    def written(name, surprises):
        rows = [f"{index},{value}" for index, value in enumerate(surprises)]
        (tmp_path / name).write_text("\n".join(["id,surprise", *reversed(rows)]))
        return tmp_path / name

    perfect = written("perfect.csv", [1e-9 * ~clip.possible for clip in clips[:16]])
    report = metrics.score(chats, perfect, against=written("flat.csv", [2.5] * 16))
    assert (report.overall.correct, report.overall.count, report.against.difference) == (8, 8, 0.5)
    assert report.provenance.task == "movi/violations" and "solidity" in str(report)
    with pytest.raises(SvibjaxError, match="no finite surprise for 2 of the 16 clips"):
        metrics.score(chats, written("short.csv", [1.0] * 14 + ["nan"]))


@slow
def test_a_model_is_asked_with_twelve_frames_and_words_that_never_differ(chats, clips, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with serving() as server:
        server.answer = lambda request: completion("It is impossible.")
        svibjax.ask(chats, model="m", out=tmp_path / "replies.jsonl", endpoint=server.url, retries=0)
    assert {(request.prompt, len(request.images)) for request in server.requests} == {(server.requests[0].prompt, 12)}
    report = metrics.score(chats, tmp_path / "replies.jsonl")
    assert (report.overall.correct, report.pairs.correct, report.pairs.count) == (8, 0, 8)
    assert report.by["class"]["impossible"].accuracy == 1

    (tmp_path / "right.json").write_text(json.dumps(["possible" if clip.possible else "B" for clip in clips[:16]]))
    assert metrics.score(chats, tmp_path / "right.json").pairs.accuracy == 1


@slow
def test_training_clips_make_no_questions(tmp_path):
    with pytest.raises(SvibjaxError, match="all have one answer"):
        svibjax.export("movi/violations", tmp_path, format="chat", count=4, image_size=32)
