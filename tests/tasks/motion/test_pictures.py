"""Rendered clips, and their export."""

import csv
import hashlib
import io
import json
import shutil
import zipfile

import jax
import numpy as np
import pytest
from helpers import contents, largest_difference
from PIL import Image, ImageFilter
from tasks.motion import checker

import svibjax
from svibjax.cli.main import run
from svibjax.io.receipts import read_receipt
from svibjax.io.writers import NativeWriter
from svibjax.tasks.motion import prompts
from svibjax.tasks.motion.io import writer as motion_writer
from svibjax.testing import check_fields

pytestmark = pytest.mark.xdist_group("motion")

COLORS = ((242, 112, 30), (10, 200, 125))
COUNT = 24


def assert_well_seen(batch):
    areas = np.stack([(batch.masks == slot).mean(axis=(2, 3)) for slot in (1, 2)], axis=2)
    inside = (batch.window[:, :1] <= np.arange(9)) & (np.arange(9) <= batch.window[:, 1:])
    assert areas[inside[..., None] & batch.targets[:, None]].min() >= 0.005
    assert areas[batch.group % 2 == 1].sum(axis=2).mean(axis=1).min() >= 0.01


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_targets_and_busy_foregrounds_are_large_enough(rendered):
    assert_well_seen(rendered[1])


def test_only_targets_are_outlined(rendered):
    batch = rendered[1]
    assert (batch.frame_numbers == np.arange(0, 33, 4)).all()
    np.testing.assert_array_equal(batch.masks, batch.context_masks[:, ::4])
    expected = batch.context_images[:, ::4].copy()
    for row, slot in zip(*np.nonzero(batch.targets), strict=True):
        for frame, shown in enumerate(batch.masks[row] == slot + 1):
            grown = np.asarray(Image.fromarray(shown.view(np.uint8)).filter(ImageFilter.MaxFilter(3))) > 0
            expected[row, frame][grown & ~shown] = COLORS[slot]
    np.testing.assert_array_equal(batch.images, expected)
    is_marked = (batch.images != batch.context_images[:, ::4]).any(axis=(1, 2, 3, 4))
    np.testing.assert_array_equal(is_marked, batch.question >= 2)


def test_pixels_follow_the_stored_poses(rendered):
    batch = rendered[1]
    for one in map(batch.select, range(len(batch.valid))):
        clip, is_ground = checker.Clip(one), (one.masks == 0) & np.isfinite(one.depth)
        frames, rows, columns = np.nonzero(is_ground & (one.depth < one.background_depth))
        rays = np.c_[(np.c_[columns, rows] - 47.5) / (96 * clip.focal), np.ones(len(rows))]
        drops = -(rays * clip.axes[frames, :, 2]).sum(axis=1) * one.depth[frames, rows, columns]
        assert np.median(np.abs(drops / clip.camera[frames, 2] - 1)) < 1e-3
        for frame in one.window:
            places, depths = clip.seen(frame, clip.places[frame, :2])
            for slot in np.flatnonzero(one.targets):
                shown, radius = one.masks[frame] == slot + 1, np.linalg.norm(one.sizes[slot]) / 2
                middle = (np.argwhere(shown).mean(axis=0)[::-1] + 0.5) / 96 - 0.5
                assert np.linalg.norm(middle - places[slot]) < 0.5 * radius * clip.focal / depths[slot]
                assert np.abs(one.depth[frame][shown] - depths[slot]).max() < radius


@pytest.fixture(scope="module")
def export(rendered, tmp_path_factory):
    (task, batch), out = rendered, tmp_path_factory.mktemp("motion")
    store = NativeWriter(task, out)
    for index in range(COUNT):
        store.prepare(index, batch.select(index))
        if index in (COUNT // 2, COUNT - 1):  # an export that grew
            tables = store.write_tables()
    listed = {name for index in range(COUNT) for name in read_receipt(out, index).files} | set(tables)
    assert listed == {path.as_posix() for path in contents(out) if path.parts[0] != ".svibjax"}
    return out


def test_exported_geometry_gives_the_exported_answers(export):
    records = lines(export / "qa/qa.jsonl")
    assert records == json.loads((export / "qa/qa.json").read_text())
    assert len({record["task"] for record in records}) == 6
    for record, answer in zip(records, lines(export / "eval/reference_answers.jsonl"), strict=True):
        assert not checker.faults(np.load(export / "cases" / record["video_id"] / "geometry.npz"), record)
        assert answer.items() <= record.items()
        assert all((export / frame["image_path"]).is_file() for frame in record["frame_references"])


def test_the_layout_is_the_published_one(export, rendered):
    batch, inputs = rendered[1], lines(export / "eval/inputs.jsonl")
    cohort = [row["qa_id"] for row in inputs if row["group4"] == "HLH+LHH+HHH"]
    subsets = {path.name: path.read_text().split() for path in (export / "subsets").iterdir()}
    assert subsets == {"all_keep_24.txt": [row["qa_id"] for row in inputs], f"final_hh_{len(cohort)}.txt": cohort}
    summary = json.loads((export / "summary.json").read_text())
    assert [summary[name] for name in ("qa", "videos", "final_hh_qa", "frames")] == [24, 24, len(cohort), 24 * 33]
    pictures = motion_writer.read_pictures(rendered[0], export, 3, batch.select(3))
    np.testing.assert_array_equal(pictures["masks"], batch.masks[3])
    assert np.abs(pictures["images"].astype(int) - batch.images[3]).mean() < 3
    videos, records = (
        csv.DictReader((export / "videos/index.csv").read_text().splitlines()),
        lines(export / "qa/qa.jsonl"),
    )
    for index, (row, video) in enumerate(zip(inputs, videos, strict=True)):
        one, case = batch.select(index), export / "cases" / video["video_id"]
        assert not {"answer", "answer_index", "cue", "image_motion_index", "evidence", "traps"} & set(row)
        assert "camera_motion_index" not in row
        assert row["prompt_sha256"] == hashlib.sha256(row["prompt"].encode()).hexdigest()
        with zipfile.ZipFile(export / video["zip"]) as archive:
            frames = np.stack([Image.open(io.BytesIO(archive.read(name))) for name in archive.namelist()])
            # SuperDyn's code sorts the files under <video_id>/rgb/, spreads 33 over them, and measures every fourth.
            released = [f"{video['video_id']}/rgb/{number:05d}.jpg" for number in range(1, 34)]
            assert archive.namelist() == released
            assert json.loads((case / "segmentation.json").read_text())["source_indices"] == list(range(33))
            for frame in records[index]["frame_references"]:
                name = f"{video['video_id']}/rgb/{frame['released_frame_name']}"
                assert name == released[frame["released_frame_index"]] == released[4 * frame["frame_index"]]
                assert archive.read(name) == (export / frame["image_path"]).read_bytes()
        assert np.abs(frames.astype(int) - one.context_images).mean() < 4
        np.testing.assert_array_equal(np.load(case / "instance_masks.npz")["g2"], one.masks == 2)
        np.testing.assert_array_equal(np.load(case / "geometry.npz")["depth"], one.depth)
        marked = np.asarray(Image.open(export / row["frame_paths"][one.window[0]])).astype(int)
        is_outline = (one.images != one.context_images[::4]).any(axis=-1)[one.window[0]]
        assert not is_outline.any() or np.median(np.abs(marked - one.images[one.window[0]])[is_outline]) < 15
        assert marked[0, 0].max() < 40  # the frame's name


def test_frames_are_read_under_the_names_that_the_first_release_gave_them(export, rendered, tmp_path):
    shutil.copytree(export, tmp_path, dirs_exist_ok=True)
    video = sorted(export.glob("videos/*/*.zip"))[0]
    with zipfile.ZipFile(video) as new, zipfile.ZipFile(tmp_path / video.relative_to(export), "w") as old:
        for number, name in enumerate(new.namelist()):
            old.writestr(f"{number:02d}.jpg", new.read(name))
    task, batch = rendered
    before, now = (motion_writer.read_pictures(task, folder, 0, batch.select(0)) for folder in (tmp_path, export))
    np.testing.assert_array_equal(before["images"], now["images"])


def test_an_export_has_what_a_model_is_given_and_the_scorer_takes_it(export, tmp_path, capsys):
    replies = {}
    for given, record in zip(lines(export / "eval/inputs.jsonl"), lines(export / "qa/qa.jsonl"), strict=True):
        assert [(export / path).is_file() for path in given["frame_paths"]] == [True] * 9
        # The answer's own line of the prompt, except where image motion misleads.
        line = next(line for line in given["prompt"].splitlines() if line.endswith(f" {record['answer']}"))
        replies[given["qa_id"]] = "ABCDEF"[record["image_motion_index"]] if record["cue"] == "conflict" else line
    (tmp_path / "replies.json").write_text(json.dumps(replies))
    assert run(["score", str(export), str(tmp_path / "replies.json"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert {name: score["accuracy"] for name, score in report["by"]["cue"].items()} == {"consistent": 1, "conflict": 0}
    assert report["by"]["task"]["camera_translation_direction"]["accuracy"] == 1
    assert report["baselines"]["image motion, conflict"]["accuracy"] == 0


def test_a_tile_shows_the_window_and_names_the_answer(rendered):
    task, batch = rendered
    one = batch.select(np.flatnonzero(batch.window[:, 1] - batch.window[:, 0] == 2)[0])
    [tile] = prompts.tiles(task, one)
    assert f"F{one.window[0]} to F{one.window[1]}: {task.texts(one)[0].answer.upper()}" in tile.caption
    assert tile.cover.shape[1] // 96 == 3
    np.testing.assert_array_equal(tile.cover[:, :96], tile.frames[one.window[0]])


@pytest.mark.long
def test_thousands_of_targets_are_large_enough(questions):
    task = svibjax.make("motion/qa")
    for start in range(0, 2_880, 240):
        assert_well_seen(jax.device_get(task.render(questions.select(slice(start, start + 240)))))


@pytest.mark.long
def test_one_example_renders_any_frames_as_floats(rendered):
    task, batch = rendered
    one = batch.select(np.flatnonzero(batch.question == 4)[0])
    again = task.render(one, frames=[4, 5], dtype="float32")
    assert again.frame_numbers.tolist() == [4, 5]
    assert "context_images" not in again
    assert largest_difference(again.images[0] * 255, one.images[1]) <= 1.5


@pytest.mark.long
def test_generate_writes_full_size_frames_and_continues(tmp_path, capsys):
    for count in ("2", "4"):
        assert run(["generate", "motion/qa", "--groups", "HH", "--count", count, "--out", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["kept"] == 2
    assert sorted(path.name for path in (tmp_path / "subsets").iterdir()) == ["all_keep_4.txt", "final_hh_4.txt"]
    assert Image.open(tmp_path / lines(tmp_path / "eval/inputs.jsonl")[3]["frame_paths"][8]).size == (416, 416)


def test_fields_have_their_annotated_shapes(rendered):
    task, batch = rendered
    check_fields(task, type(batch)({name: field for name, field in batch.items() if name != "depth"}))
