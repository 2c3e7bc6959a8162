"""Exports of MOVi, read by Kubric's conventions with no code of ours, and the command `score` on them."""

import io
import itertools
import json
import shutil
import tarfile

import av
import jax
import numpy as np
import pytest
from helpers import assert_same, largest_difference
from PIL import Image
from scipy.spatial.transform import Rotation

import svibjax
from svibjax import SvibjaxError, metrics
from svibjax.cli.main import run
from svibjax.io import exports

pytestmark = pytest.mark.xdist_group("movi")
TASK = svibjax.make("movi/a", image_size=32, split="test")


def export(task, folder, layout, count=3):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exports, "_batch_size", lambda *_: 8)  # that of the other tests' programs
        svibjax.export(task, folder, format=layout, count=count)
    assert svibjax.verify(folder)
    return folder


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return export(TASK, tmp_path_factory.mktemp("native"), "native")


def assert_loads_whole(folder, task):
    stored, made = svibjax.load(folder)[2], jax.device_get(task.batch(np.arange(8))).select(2)
    assert largest_difference(stored.frames, made.frames) <= 1
    assert_same(stored.replace(frames=0), made.replace(frames=0))


def test_a_native_export_loads_whole(native):
    assert_loads_whole(native, TASK)


@pytest.mark.parametrize("layout", ["parquet", "arrayrecord", "webdataset"])
def test_the_other_formats_load_whole(tmp_path, layout):
    assert_loads_whole(export(TASK, tmp_path, layout), TASK)


class KubricFolder:
    def __init__(self, folder):
        self.folder = folder
        self.meta, self.events, self.ranges = (
            json.loads((folder / f"{name}.json").read_text()) for name in ("metadata", "events", "data_ranges")
        )
        self.camera, self.instances = self.meta["camera"], self.meta["instances"]
        self.size = np.array(self.meta["metadata"]["resolution"])

    def picture(self, name, time, suffix="png"):
        return np.array(Image.open(self.folder / f"{name}_{time:05d}.{suffix}"))

    def deep(self, name, time):
        with av.open(self.folder / f"{name}_{time:05d}.png") as file:
            frame = next(file.decode())
            assert frame.format.name == "rgb48be"
            return frame.to_ndarray() / 65535

    def flow(self, name, time):
        low, high = self.ranges[name]["min"], self.ranges[name]["max"]
        return low + (high - low) * self.deep(name, time)[..., :2]

    def camera_turn(self, time):
        return Rotation.from_quat(np.roll(self.camera["quaternions"][time], -1)).as_matrix()

    def project(self, points, time):
        """To x and y from 0 to 1."""
        seen = (
            (np.array(points) - self.camera["positions"][time]) @ self.camera_turn(time) @ np.array(self.camera["K"]).T
        )
        return seen[..., :2] / seen[..., 2:]

    def surface(self, time, pixels):
        """The world points that these pixel centres (x, y) show."""
        rays = np.linalg.solve(self.camera["K"], np.c_[pixels / self.size, np.ones(len(pixels))].T).T
        distances = self.picture("depth", time, "tiff")[tuple(pixels.astype(int).T[::-1])]
        sights = rays * (distances / np.linalg.norm(rays, axis=1))[:, None]
        return self.camera["positions"][time] + sights @ self.camera_turn(time).T

    def carried(self, instance, points, time, other):
        """Move world points with an instance, from one frame to another."""
        start, end = (Rotation.from_quat(np.roll(instance["quaternions"][each], -1)) for each in (time, other))
        return (end * start.inv()).apply(points - instance["positions"][time]) + instance["positions"][other]

    def in_box(self, instance, time, coordinates):
        corners = np.array(instance["bboxes_3d"][time])
        return corners[0] + coordinates @ (corners[[4, 2, 1]] - corners[0])


def check_kubric_folder(clip):
    """Depth, object coordinates, normals, flow, boxes and poses must all tell of the same points."""
    masks = np.stack([clip.picture("segmentation", time) for time in range(clip.meta["metadata"]["num_frames"])])
    totals = [sum(instance["visibility"]) for instance in clip.instances]
    assert totals == sorted(totals, reverse=True) == np.bincount(masks.ravel())[1:].tolist() and min(totals) > 0
    assert clip.picture("rgba", 0).shape == (*clip.size[::-1], 4)
    assert clip.camera["focal_length"] == pytest.approx(35) and track_errors(clip).max() < 0.05
    for (number, instance), time in itertools.product(enumerate(clip.instances, 1), (1, 9, 20)):
        rows, columns = at = np.nonzero(masks[time] == number)
        assert (time in instance["bbox_frames"]) == bool(len(rows))
        if not len(rows):
            continue
        box = np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]) / np.tile(clip.size[::-1], 2)
        assert instance["bboxes"][instance["bbox_frames"].index(time)] == pytest.approx(box, abs=1e-5)
        assert instance["image_positions"][time] == pytest.approx(
            clip.project(instance["positions"][time], time), abs=1e-4
        )
        edge = np.subtract(instance["bboxes_3d"][time][4], instance["bboxes_3d"][time][0])
        own_x = Rotation.from_quat(np.roll(instance["quaternions"][time], -1)).apply([1, 0, 0])
        assert edge / np.linalg.norm(edge) == pytest.approx(own_x, abs=1e-3)

        pixels = np.stack([columns, rows], axis=1) + 0.5
        points = clip.surface(time, pixels)
        sights = points - clip.camera["positions"][time]
        # Object coordinates are clipped to the box, past which a surface may bulge a little.
        strays = np.linalg.norm(clip.in_box(instance, time, clip.deep("object_coordinates", time)[at]) - points, axis=1)
        assert strays.max() < 0.05 and np.median(strays) < 0.005
        normals = 2 * clip.deep("normal", time)[at] - 1
        assert abs(np.linalg.norm(normals, axis=1) - 1).max() < 0.01 and np.median((normals * sights).sum(axis=1)) < 0
        before, after = (
            clip.project(clip.carried(instance, points, time, other), other) * clip.size
            for other in (time - 1, time + 1)
        )
        assert abs(clip.flow("forward_flow", time)[at] - (after - pixels)[:, ::-1]).max() < 0.05
        assert abs(clip.flow("backward_flow", time)[at] - (pixels - before)[:, ::-1]).max() < 0.05


def track_errors(clip):
    """For a third of the tracks, the pixels from the query's surface point, as the poses and the camera move it."""
    tracks, errors = np.load(clip.folder / "tracks.npz"), []
    queries, targets, numbers = (tracks[name] for name in ("query_points", "target_points", "track_objects"))
    for first, number in np.unique(np.c_[queries[:, 0].astype(int), numbers], axis=0)[::3]:
        chosen = (queries[:, 0] == first) & (numbers == number)
        assert (clip.picture("segmentation", first)[tuple(queries[chosen, 1:].astype(int).T)] == number).all()
        points = clip.surface(first, queries[chosen, :0:-1])
        for time in range(targets.shape[1]):
            moved = clip.carried(clip.instances[number - 1], points, first, time) if number else points
            expected = clip.project(moved, time)
            is_inside = ((expected >= 0) & (expected <= 1)).all(axis=1)
            errors.append(np.linalg.norm(targets[chosen, time] - expected * clip.size, axis=1)[is_inside])
    return np.concatenate(errors)


def test_a_clips_folder_follows_kubrics_conventions(native):
    for index in range(3):
        check_kubric_folder(clip := KubricFolder(native / f"{index:08d}"))
        assert {instance["shape"] for instance in clip.instances} <= {"cube", "cylinder", "sphere"}
        assert {instance["material"] for instance in clip.instances} <= {"metal", "rubber"}
        assert any(event["instances"][0] == -1 for event in clip.events["collisions"])
        for event in (event for event in clip.events["collisions"] if event["instances"][1] >= 0):
            centre = clip.instances[event["instances"][1]]["positions"][event["frame"]]
            assert np.linalg.norm(np.subtract(centre, event["position"])) < 2.2 and event["force"] > 0
        on_floor = [event["contact_normal"][2] for event in clip.events["collisions"] if event["position"][2] < 0.02]
        assert np.median(on_floor) > 0.99


@pytest.mark.long
@pytest.mark.parametrize("task_id", ["movi/b", "movi/e"])
def test_so_do_those_of_other_shapes_and_of_a_moving_camera(tmp_path, task_id):
    task = svibjax.make(task_id, image_size=(48, 64), split="test")
    assert_loads_whole(export(task, tmp_path, "native"), task)
    for index in range(3):
        check_kubric_folder(KubricFolder(tmp_path / f"{index:08d}"))


def test_shards_are_named_and_filled_as_slotcontrast_expects(tmp_path):
    export(svibjax.make("movi/a", image_size=32, split="val"), tmp_path, "webdataset", count=33)
    names = sorted(path.name for path in (tmp_path / "data").iterdir())
    assert names == ["movi_a-validation-000000.tar", "movi_a-validation-000001.tar"]
    with tarfile.open(tmp_path / "data" / names[1]) as shard:
        video, masks = (
            np.load(io.BytesIO(shard.extractfile(f"32.{key}.npy").read())) for key in ("video", "segmentations")
        )
    assert (video.shape, masks.shape, video.dtype, masks.dtype) == ((24, 32, 32, 3), (24, 32, 32, 1), "uint8", "uint8")
    pixels = np.bincount(masks.ravel())[1:].tolist()
    assert pixels == sorted(pixels, reverse=True) and min(pixels) > 0


def test_a_kubric_folder_needs_every_frame_and_damage_is_named(native, tmp_path):
    with pytest.raises(SvibjaxError, match="leave --frames out"):
        svibjax.export("movi/a", tmp_path / "some", frames=[0, 5])
    (shutil.copytree(native, tmp_path / "copy") / "00000001/metadata.json").write_text('{"instances": []}')
    assert [fault.path for fault in svibjax.verify(tmp_path / "copy").faults] == ["00000001/metadata.json"]
    with pytest.raises(SvibjaxError, match="do not fit its masks"):
        svibjax.load(tmp_path / "copy")[1]


def test_the_command_scores_files_of_masks_and_tracks(native, tmp_path, capsys):
    for index in range(3):
        clip = KubricFolder(native / f"{index:08d}")
        masks = np.stack([clip.picture("segmentation", time) for time in range(24)])
        np.savez(tmp_path / f"{index}.npz", masks=masks, **np.load(clip.folder / "tracks.npz"))
    assert run(["score", str(native), str(tmp_path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [score["mean"] for score in report["model"].values()] == [1] * 6
    assert (report["count"], report["provenance"]["task"], report["provenance"]["model"]) == (
        3,
        "movi/a",
        tmp_path.name,
    )

    np.savez(tmp_path / "1.npz", masks=masks[1:])
    (tmp_path / "2.npz").unlink()
    with pytest.raises(SvibjaxError, match="lacks 1 of 3 clips, from clip 2 on"):
        metrics.score(native, tmp_path)
    with pytest.raises(SvibjaxError, match=r"1\.npz.*shape \[1, 24, 32, 32\]"):
        metrics.score(native, tmp_path, count=2)
    assert "Average Jaccard" in str(metrics.score(native, tmp_path, count=1))
