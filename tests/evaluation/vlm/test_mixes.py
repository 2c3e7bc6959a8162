"""Mixes of tasks and levels, as exports and as streams."""

import itertools
import shutil

import datasets
import numpy as np
import pytest
from evaluation.vlm.server import completion

import svibjax
from svibjax import SvibjaxError, metrics
from svibjax.cli.main import run

pytestmark = pytest.mark.slow
TASKS, LEVELS, SIZE = ["vsr/random", "motion/strict"], ["medium", "hard"], 32
PARTS = [f"{task.replace('/', '-')}-{level}" for task in TASKS for level in LEVELS]
FLAGS = f"--difficulties {','.join(LEVELS)} --count 8 --rationale --image-size {SIZE}".split()


@pytest.fixture(scope="module")
def mix(tmp_path_factory):
    out = tmp_path_factory.mktemp("mix")
    assert run(["mix", *TASKS, *FLAGS, "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="module")
def rows(mix, tmp_path_factory):
    return list(datasets.load_dataset(str(mix), split="train", cache_dir=tmp_path_factory.mktemp("cache")))


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_datasets_loads_every_part_with_its_evidence(rows):
    assert [(row["task"], row["difficulty"]) for row in rows[::8]] == list(itertools.product(TASKS, LEVELS))
    for row in rows:
        assert row["margin"] > 0 and row["margin_pixels"] > 0 and row["relations"]
        assert all(len(each["boxes"]) == len(row["images"]) for each in row["objects"])
    columns = columns_of(rows)
    assert all(columns["pair"].count(name) == 2 for name in columns["pair"])
    given = {"prompts": columns.pop("prompt"), "completions": columns.pop("completion"), **columns}
    assert metrics.reward(**given) == metrics.format_reward(**given) == metrics.pair_reward(**given) == [1] * 32


def test_a_stream_takes_turns_over_the_same_rows_and_can_be_continued(rows):
    def streamed(start, count):
        stream = svibjax.chat_stream(TASKS, difficulties=LEVELS, image_size=SIZE, start=start)
        return list(itertools.islice(stream, count))

    order = [8 * part + 4 * turn + row for turn in range(2) for part in range(4) for row in range(4)]
    for row, place in zip(streamed(0, 21) + streamed(21, 11), order, strict=True):
        np.testing.assert_array_equal(np.stack(row["images"]), np.stack(rows[place]["images"]))
        assert row | {"images": None} == rows[place] | {"images": None}
    assert streamed(16 * 10**6, 1)[0]["id"].endswith("04000000")  # far beyond the split's size


def test_a_mix_is_asked_scored_and_verified_part_by_part(mix, rows, ask, server, tmp_path):
    answers = iter(row["answer"] for row in rows)
    server.answer = lambda request: completion(next(answers))
    assert ask(mix, out=tmp_path / "right", concurrency=1).answered == 32
    server.answer = lambda request: completion("true" if "true or false" in request.prompt else "A")
    assert ask(mix, out=tmp_path / "constant").answered == ask(mix, out=tmp_path / "constant").kept == 32
    scores = metrics.score(mix, tmp_path / "right", against=tmp_path / "constant")
    assert {name: report.overall.accuracy for name, report in scores.parts.items()} == dict.fromkeys(PARTS, 1)
    assert scores.parts[PARTS[0]].against.difference == 0.5 and all(name in str(scores) for name in PARTS)
    with pytest.raises(SvibjaxError, match="replies are a folder"):
        ask(mix)
    with pytest.raises(SvibjaxError, match="is a mix of several exports"):
        svibjax.load(mix)

    assert (bool(svibjax.verify(mix)), svibjax.verify(mix).examples) == (True, 32)
    shutil.rmtree(shutil.copytree(mix, tmp_path / "copy") / PARTS[1])
    assert svibjax.verify(tmp_path / "copy").faults == ((PARTS[1], "missing"),)
    again = svibjax.export_mix(TASKS, tmp_path / "copy", difficulties=LEVELS, count=8, rationale=True, image_size=SIZE)
    assert [part.written for part in again] == [0, 8, 0, 0] and svibjax.verify(tmp_path / "copy")


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        (["vsr/random", "svib/dsprites/S-A"], {}, "has no questions"),
        (["vsr/random", "vsr/random"], {}, "the same examples"),
        ([], {}, "no task to mix"),
        ("vsr/random", {"difficulty": "hard"}, "name them in difficulties"),
        ([svibjax.make("vsr/random", split="test"), "motion/qa"], {}, "mix each split apart"),
    ],
)
def test_a_refused_mix_leaves_no_folder(tmp_path, tasks, options, message):
    with pytest.raises(SvibjaxError, match=message):
        svibjax.export_mix(tasks, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
