"""Flow, object coordinates and point tracks, against rays that plain NumPy casts at balls and boxes."""

import functools
import itertools

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from svibjax import SvibjaxError
from svibjax import renderers as r
from svibjax.core.mapping import default_mesh
from svibjax.tasks import Record, RenderRequest
from svibjax.tasks.movi.annotations import TRACK_FIELDS, render_annotated

LENGTH, HEIGHT, WIDTH, FOCAL = 6, 96, 128, 35 / 32 * 128
# For each object, its parts as (is a ball, centre, half size). The last is a bracket, which can hide itself.
SHAPES = [
    [(True, (0, 0, 0), (0.9, 0.9, 0.9))],
    [(True, (0, 0, 0), (0.15, 0.15, 0.15))],
    [(False, (0, 0, 0), (0.9, 0.6, 0.4))],
    [(False, (0, 0, -0.5), (0.9, 0.5, 0.2)), (False, (0.7, 0, 0.2), (0.2, 0.5, 0.9))],
]
ANNOTATIONS = ("forward_flow", "backward_flow", "object_coordinates", "tracks")


def scene_at(clip, time):
    def object_of(slot, parts):
        parts = [r.Part(r.Kind.ELLIPSOID if is_ball else r.Kind.BOX, half, center) for is_ball, center, half in parts]
        return r.Object(parts, clip.positions[time, slot], clip.rotations[time, slot])

    camera = r.Camera(clip.camera[time], clip.aim[time])
    return r.make_scene(list(itertools.starmap(object_of, enumerate(SHAPES))), camera, [r.sun((0, 0, 1), 3.0)])


@functools.cache
def make_clips():
    """Eight clips in which the objects fly and spin, and a low camera, which sees the sky, moves and turns.

    The last two rows of each are the frames after and before the clip.
    """
    random, steps = np.random.default_rng(0), np.array([*range(LENGTH + 1), -1])[None, :, None, None]
    starts = np.array([[-1.2, -1.5, 1.6], [1.5, -2, 1.6], [1.3, 0.8, 1.8], [-1.5, 2.0, 2.0]])
    turns = random.normal(size=(8, 1, 4, 3)) + 0.3 * steps * random.normal(size=(8, 1, 4, 3))
    fields = {
        "positions": starts + steps * random.uniform(-1, 1, (8, 1, 4, 3)) * [0.12, 0.12, 0.02],
        "rotations": Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix().reshape(8, -1, 4, 3, 3),
        "camera": np.add([2, -8, 3], steps[..., 0] * random.uniform(-1, 1, (8, 1, 3)) * [0.9, 0.3, 0.2]),
        "aim": np.add([0, 0, 1], steps[..., 0] * random.uniform(-0.2, 0.2, (8, 1, 3))),
    }
    index = np.stack([np.zeros(8), np.arange(8)], axis=1).astype(np.uint32)
    return Record({name: field.astype(np.float32) for name, field in fields.items()}, index=index)


def render(clips, outputs=ANNOTATIONS, frames=None):
    request = RenderRequest(frames, outputs, (HEIGHT, WIDTH))
    return Record(jax.device_get(render_annotated(scene_at, LENGTH, default_mesh(), clips, request)))


@pytest.fixture(scope="module")
def clips():
    rendered = make_clips().replace(**render(make_clips()))
    return [jax.tree.map(lambda field: field.astype(float), rendered.select(row)) for row in range(8)]


def camera_axes(clip, time):
    forward = (clip.aim[time] - clip.camera[time]) / np.linalg.norm(clip.aim[time] - clip.camera[time])
    right = np.cross(forward, [0, 0, 1]) / np.linalg.norm(np.cross(forward, [0, 0, 1]))
    return np.stack([right, np.cross(forward, right), forward])


def project(clip, time, points):
    seen = (points - clip.camera[time]) @ camera_axes(clip, time).T
    return seen[..., :2] / seen[..., 2:] * FOCAL + [WIDTH / 2, HEIGHT / 2]


def cast(clip, time, steps):
    """How many `steps` from the camera the first surface is, and its mask id."""
    hits = [(np.where(steps[..., 2] < 0, -clip.camera[time, 2] / steps[..., 2], np.inf), 0)]
    for slot, parts in enumerate(SHAPES):
        turn = clip.rotations[time, slot]
        for is_ball, center, half in parts:
            start, step = ((clip.camera[time] - clip.positions[time, slot]) @ turn - center) / half, steps @ turn / half
            if is_ball:
                a, b = (step**2).sum(-1), step @ start
                square = b**2 - a * (start @ start - 1)
                hits.append((np.where(square > 0, (-b - np.sqrt(abs(square))) / a, np.inf), slot + 1))
            else:
                near, far = np.sort([(-1 - start) / step, (1 - start) / step], axis=0)
                hits.append((np.where(near.max(-1) < far.min(-1), near.max(-1), np.inf), slot + 1))
    distances = np.stack([distance for distance, _ in hits])
    return distances.min(0), np.array([owner for _, owner in hits])[distances.argmin(0)]


def surface(clip, time, pixels):
    """The world points that the image points `pixels` (x, y) show, and their ids. The sky is very far away."""
    slopes = (pixels - [WIDTH / 2, HEIGHT / 2]) / FOCAL
    steps = np.concatenate([slopes, np.ones_like(slopes[..., :1])], axis=-1) @ camera_axes(clip, time)
    distance, ids = cast(clip, time, steps)
    return clip.camera[time] + steps * np.minimum(distance, 1e9)[..., None], ids


def in_own_frame(clip, time, points, ids):
    return np.einsum("...ji,...j", clip.rotations[time, ids - 1], points - clip.positions[time, ids - 1])


def moved(clip, time, other, points, ids):
    turned = np.einsum("...ij,...j", clip.rotations[other, ids - 1], in_own_frame(clip, time, points, ids))
    return np.where(ids[..., None] > 0, turned + clip.positions[other, ids - 1], points)


PIXELS = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), axis=-1) + 0.5


@pytest.mark.parametrize(("name", "step"), [("forward_flow", 1), ("backward_flow", -1)])
def test_flow_is_where_each_pixels_point_goes(clips, name, step):
    for clip, time in itertools.product(clips[:4], range(LENGTH)):
        points, ids = surface(clip, time, PIXELS)
        expected = project(clip, time + step, moved(clip, time, time + step, points, ids)) - PIXELS
        agrees = ids == clip.masks[time]
        assert agrees.mean() > 0.999 and abs(expected).max() > 2
        assert np.linalg.norm(clip[name][time] - expected, axis=-1)[agrees].max() < 0.05


def test_object_coordinates_span_the_objects_own_box(clips):
    low, high = (
        np.array([pick([np.add(center, sign * np.array(half)) for _, center, half in parts], 0) for parts in SHAPES])
        for pick, sign in ((np.min, -1), (np.max, 1))
    )
    for clip in clips:
        points, ids = surface(clip, 3, PIXELS)
        expected = (in_own_frame(clip, 3, points, ids) - low[ids - 1]) / (high - low)[ids - 1] * (ids > 0)[..., None]
        assert abs(clip.object_coordinates[3] - expected)[ids == clip.masks[3]].max() < 0.005


def world_tracks(clip):
    """[N, T, 3], from the query points alone."""
    tracks = []
    for (time, y, x), own in zip(clip.query_points, clip.track_objects, strict=True):
        point, found = surface(clip, int(time), np.array([x, y]))
        assert found == own
        tracks.append([moved(clip, int(time), other, point, found) for other in range(LENGTH)])
    return np.array(tracks)


def test_tracks_follow_their_points_and_are_occluded_where_a_ray_is_blocked(clips):
    truths, labels = [], []
    for clip in clips:
        tracks = world_tracks(clip)
        assert abs(tracks).max() < 1e5  # none is in the sky
        assert not clip.occluded[np.arange(256), clip.query_points[:, 0].astype(int)].any()
        for time in range(LENGTH):
            expected = project(clip, time, tracks[:, time])
            assert np.linalg.norm(clip.target_points[:, time] - expected, axis=-1).max() < 0.05
            is_outside = ((expected < 0) | (expected > [WIDTH, HEIGHT])).any(axis=-1)
            truths.append(is_outside | (cast(clip, time, tracks[:, time] - clip.camera[time])[0] < 1 - 1e-5))
            labels.append(clip.occluded[:, time] > 0)
    truths, labels = np.array(truths), np.array(labels)
    assert truths.mean() > 0.1
    assert labels[truths].mean() > 0.96 and labels[~truths].mean() < 0.01


def test_queries_favour_objects_and_do_not_betray_them_by_their_order(clips):
    for clip in clips:
        ids = clip.track_objects.astype(int)
        counts, pixels = np.bincount(ids, minlength=5), np.bincount(clip.masks.astype(int).ravel(), minlength=5)
        assert (pixels[1:] < pixels[0] / 5).all()
        assert counts[[1, 3, 4]].min() > counts[0] / 2
        assert counts[2] < 12  # the small ball has too few pixels for an equal share
        assert (np.diff(ids) != 0).mean() > 0.5
        assert set(clip.query_points[:, 0]) == set(range(LENGTH))


def test_annotations_depend_on_the_clip_alone(clips):
    backwards = render(make_clips().select(slice(None, None, -1)))
    assert set(backwards) == {"images", "masks", *ANNOTATIONS[:3], *TRACK_FIELDS}
    for name, field in backwards.items():
        np.testing.assert_array_equal(field[-1], clips[0][name])
    assert not np.array_equal(clips[0].query_points[:, 0], clips[1].query_points[:, 0])


@pytest.mark.slow
def test_flow_of_chosen_frames_leads_to_the_clips_own_neighbours(clips):
    chosen = render(make_clips(), ["forward_flow", "depth"], frames=[1, 4])
    assert set(chosen) == {"images", "masks", "depth", "forward_flow"}
    np.testing.assert_allclose(chosen.forward_flow[0], clips[0].forward_flow[[1, 4]], atol=1e-3)


def test_an_unknown_output_is_refused():
    with pytest.raises(SvibjaxError, match="forward_flow"):
        render(make_clips(), ["flow"])
