import collections
import dataclasses
import gzip
import json
import os
import shutil
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import FIXTURES, SHARED
from tasks.stupd.real_folders import BLUE, RED, grey_of, write_spatialsense, write_video, write_vidvrd

from svibjax import SvibjaxError
from svibjax.tasks.stupd.io.spatialsense import read_spatialsense
from svibjax.tasks.stupd.io.vidvrd import read_vidvrd, stupd_label
from svibjax.tasks.stupd.problems.folders import find_reader
from svibjax.tasks.stupd.vocabulary import SPATIAL

FIRST_VIDEO = "ILSVRC2015_train_00000000"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return write_spatialsense(tmp_path_factory.mktemp("photos")), write_vidvrd(tmp_path_factory.mktemp("videos"))


@pytest.fixture
def photos(originals, tmp_path):
    return shutil.copytree(originals[0], tmp_path / "photos")


@pytest.fixture
def videos(originals, tmp_path):
    return shutil.copytree(originals[1], tmp_path / "videos")


def edit(path, keys, value):
    document = holder = json.loads(path.read_text("utf-8"))
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = value
    path.write_text(json.dumps(document), "utf-8")


def label_names(pairs):
    return [pairs.classes[label] for label in pairs.labels]


def assert_boxes_frame_their_things(pairs, pictures):
    height, width = pictures.shape[2:4]
    for row, step in np.ndindex(pictures.shape[:2]):
        red, blue = (np.abs(pictures[row, step] - np.array(colour)).max(-1) < 100 for colour in (RED, BLUE))
        for box, painted in zip(pairs.boxes[row, step], (red, blue), strict=True):
            rows, columns = np.nonzero(painted)
            found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            # Both codecs store colour at half size, which moves an edge by a pixel or two.
            np.testing.assert_allclose(box, np.divide(found, [width, height, width, height]), atol=0.035)


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_spatialsense_keeps_true_relations_under_seven_labels(photos, split):
    pairs = read_spatialsense(photos, split)
    assert pairs.classes == ("above", "behind", "below", "beside", "in_front_of", "inside", "on")
    nine = ["above", "behind", "inside", "in_front_of", "beside", "on", "beside", "beside", "below"]
    assert label_names(pairs) == 2 * nine
    assert (pairs.subjects[2], pairs.objects[3]) == ("teddy bear", "Mug")
    assert all(file.name.startswith(split) for file in pairs.files)
    assert (len(pairs), pairs.labels.dtype, pairs.boxes.dtype) == (18, np.int32, np.float32)
    pictures = pairs.pictures((128, 144))
    assert (pictures.shape, pictures.dtype) == ((18, 1, 128, 144, 3), np.uint8)
    assert_boxes_frame_their_things(pairs, pictures)


def test_spatialsense_published_case_and_repairs(tmp_path):
    cat = {"name": "cat", "x": 157, "y": 317, "bbox": [230, 434, 31, 264]}
    ground = {"name": "ground", "x": 148, "y": 402, "bbox": [196, 500, 3, 278]}
    relation = {"_id": "1", "predicate": "on", "label": True, "subject": cat, "object": ground}
    damaged = relation | {"subject": cat | {"bbox": [434, 230, 264, 31]}, "object": ground | {"bbox": [-4, 510, 3, 3]}}
    image = {"url": "https://photos.example/a/b.jpg", "width": 281, "height": 500, "split": "train"}
    text = json.dumps([image | {"annotations": [relation, damaged]}], indent=1)
    (tmp_path / "annotations.json").write_text(text, "utf-8-sig", newline="\r\n")
    pairs = read_spatialsense(tmp_path, "train")
    assert (pairs.subjects[0], label_names(pairs)[0], pairs.objects[0]) == ("cat", "on", "ground")
    pixels = [[[31, 230, 264, 434], [3, 196, 278, 500]], [[31, 230, 264, 434], [3, 0, 3, 500]]]
    np.testing.assert_allclose(pairs.boxes[:, 0] * [281, 500, 281, 500], pixels, atol=1e-3)
    assert pairs.files[0] == tmp_path / "flickr/b.jpg"


@pytest.mark.parametrize("split", ["train", "test"])
def test_vidvrd_decodes_the_first_middle_and_last_frames(videos, split):
    pairs = read_vidvrd(videos, split)
    twelve = "behind in_front_of from with beside beside above below towards by inside beside".split()  # noqa: SIM905
    assert label_names(pairs)[::2] == label_names(pairs)[1::2] == twelve
    assert pairs.classes == tuple(sorted(set(twelve))) and set(pairs.classes) < set(SPATIAL)
    # The tids are 7 and 2, listed after a bystander.
    assert (pairs.subjects[0], pairs.objects[0]) == ("dog", "giant_panda")
    pictures = pairs.pictures((64, 96))
    assert pictures.shape == (24, 3, 64, 96, 3)
    expected = grey_of(np.array(12 * [[0, 5, 11], [3, 6, 9]]))
    np.testing.assert_allclose(pictures[:, :, :4, -4:].mean((2, 3, 4)), expected, atol=5)
    assert_boxes_frame_their_things(pairs, pictures)


def test_each_video_is_opened_once_and_only_for_pictures(videos, monkeypatch):
    opened, original = [], av.open
    monkeypatch.setattr(
        av, "open", lambda file, *rest, **more: opened.append(file.name) or original(file, *rest, **more)
    )
    pairs = read_vidvrd(videos, "train")
    assert not opened
    pairs.pictures((8, 8))
    assert len(opened) == len(set(opened)) == 12


def test_mapping_gives_the_published_counts():
    folder = Path(os.environ.get("VIDVRD_DATA", SHARED / "data/vidvrd"))
    if not (folder / "triplets_train.json.gz").is_file():
        pytest.skip("VidVRD's published labels are absent; name their folder in VIDVRD_DATA")
    labels = [stupd_label(predicate) for predicate in (folder / "predicates.txt").read_text().split()]
    assert (len(labels), labels.count(None)) == (132, 17)
    rows = json.loads(gzip.decompress((folder / "triplets_train.json.gz").read_bytes()))
    counts = collections.Counter(filter(None, (stupd_label(row[-1].split("-")[1]) for row in rows)))
    assert counts == {
        **{"behind": 3379, "in_front_of": 3379, "from": 304, "with": 1382, "beside": 10146},
        **{"above": 768, "below": 768, "towards": 350, "by": 451, "inside": 41},
    }


def test_find_reader_goes_by_the_layout(photos, videos, tmp_path):
    folders = (photos, str(videos), tmp_path, tmp_path / "absent", FIXTURES / "native-2")
    assert [find_reader(folder) for folder in folders] == [read_spatialsense, read_vidvrd, None, None, None]


def test_boxes_need_no_media_and_pictures_name_what_is_missing(photos, videos):
    shutil.rmtree(photos / "images/nyu")
    shutil.rmtree(videos / "videos")
    for pairs, message in [(read_spatialsense(photos, "val"), "9 of the 18"), (read_vidvrd(videos, "test"), "12 of")]:
        assert np.isfinite(pairs.boxes).all()
        with pytest.raises(SvibjaxError, match=f"{message}.* missing"):
            pairs.pictures((8, 8))


def test_damaged_media_are_named(photos, videos):
    (photos / "images/nyu/train-1.jpg").write_bytes(b"not a picture")
    with pytest.raises(SvibjaxError, match=r"Cannot read the image .*train-1"):
        read_spatialsense(photos, "train").pictures((8, 8))
    pairs, path = read_vidvrd(videos, "train"), videos / f"videos/{FIRST_VIDEO}.mp4"
    for content in (path.read_bytes()[:900], b"", b"not a video"):
        path.write_bytes(content)
        with pytest.raises(SvibjaxError, match=f"Cannot read the video .*{FIRST_VIDEO}"):
            pairs.pictures((8, 8))
    write_video(path, np.zeros((11, 16, 16, 3), np.uint8))
    with pytest.raises(SvibjaxError, match=r"has 11 frames, and its annotations use frame 11"):
        pairs.pictures((8, 8))


def test_missing_pyav_names_the_extra(videos, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(SvibjaxError, match=r"\[video\]"):
        read_vidvrd(videos, "train").pictures((8, 8))


def test_absurd_sizes_are_refused(videos):
    pairs = read_vidvrd(videos, "train")
    with pytest.raises(SvibjaxError, match="image_size"):
        pairs.pictures((0, 8))
    with pytest.raises(SvibjaxError, match="GiB"):
        dataclasses.replace(pairs, boxes=np.zeros((20_968, 3, 2, 4))).pictures((4096, 4096))


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["url"], "https://photos.example/..", "leads outside"),
        (["url"], "..\\..\\other.jpg", "leads outside"),
        (["width"], 0, "item 1, has width = 0"),
        (["split"], "dev", "split = 'dev'"),
        (["annotations"], None, "a list of JSON objects"),
        (["annotations", 1, "label"], "maybe", "annotations 2, has label = 'maybe'"),
        (["annotations", 1, "predicate"], "near", "predicate = 'near'"),
        (["annotations", 1, "object"], "cat", "object, holds 'cat'"),
        (["annotations", 1, "subject", "bbox"], [1, 2, 3], r"\[y0, y1, x0, x1\]"),
        (["annotations", 1, "subject", "bbox", 0], float("nan"), r"\[y0, y1, x0, x1\]"),
    ],
)
def test_bad_spatialsense_annotations(photos, keys, value, message):
    edit(photos / "annotations.json", [0, *keys], value)
    with pytest.raises(SvibjaxError, match=message):
        read_spatialsense(photos, "train")


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["video_id"], "../other", "leads outside"),
        (["video_id"], "/other", "leads outside"),
        (["subject/objects", 0, "tid"], 7, "each tid once"),
        (["relation_instances", 0, "object_tid"], 0, "object_tid = 0; use a tid of subject/objects: 4, 7, 2"),
        (["relation_instances", 0, "end_fid"], 0, "end_fid = 0"),
        (["relation_instances", 0, "end_fid"], 13, "uses frame 12"),
        (["trajectories", 5], [], "frame 5, has no box for tid 7"),
        (["trajectories", 0, 1, "bbox"], [1, 2, 3, 4], "named fields"),
        (["trajectories", 0, 1, "bbox", "ymax"], None, "ymax = None"),
    ],
)
def test_bad_vidvrd_annotations(videos, keys, value, message):
    edit(videos / f"train/{FIRST_VIDEO}.json", keys, value)
    with pytest.raises(SvibjaxError, match=message):
        read_vidvrd(videos, "train")


def test_bad_json_folders_and_splits(photos, videos):
    for read, folder, other, name in [
        (read_spatialsense, photos, videos, "annotations.json"),
        (read_vidvrd, videos, photos, f"train/{FIRST_VIDEO}.json"),
    ]:
        with pytest.raises(SvibjaxError, match="holds no"):
            read(other, "train")
        with pytest.raises(SvibjaxError, match="split 'test_id'"):
            read(folder, "test_id")
        (folder / name).write_bytes((folder / name).read_bytes()[:200])
        with pytest.raises(SvibjaxError, match=f"{name}, line 1, is not valid JSON"):
            read(folder, "train")
