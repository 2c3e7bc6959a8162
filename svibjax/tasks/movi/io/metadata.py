"""Describe a rendered clip as Kubric's `metadata.json` and `events.json` do.

An *instance* is an object that the clip shows. `slots` holds the object slot of each instance.
"""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.files.output import rounded
from svibjax.tasks.movi.projection import project
from svibjax.tasks.movi.vocabulary import FRAME_RATE, GRAVITY
from svibjax.tasks.task import Task

_SENSOR_WIDTH = 32.0  # in millimetres
# The key of each factor's value. A shape is a "shape" in Kubric's sets A and B, and a "category" in the others.
_LABELS = {
    "shape": ("shape", "category"),
    "color": ("color_label",),
    "size": ("size_label",),
    "material": ("material",),
}


def _quaternions(rotations: np.ndarray) -> list[list[float]]:
    """Convert matrices [T, 3, 3] to quaternions with w first."""
    return rounded(np.roll(Rotation.from_matrix(rotations.astype(np.float64)).as_quat(), 1, axis=-1))


def _size(clip: Record) -> np.ndarray:
    """The width and height of the clip's frames."""
    return np.array(clip.frames.shape[2:0:-1])


def _camera(clip: Record) -> Document:
    """Kubric's camera looks down its −z axis with y up, and its intrinsics are for an image of 1 × 1."""
    turns = clip.camera_from_world[:, :3, :3].swapaxes(1, 2) * [1, -1, -1]
    focal_x, focal_y = clip.intrinsics[0, 0, 0] / _size(clip)
    return {
        "focal_length": rounded(focal_x * _SENSOR_WIDTH),
        "sensor_width": _SENSOR_WIDTH,
        "field_of_view": 2 * math.atan(0.5 / focal_x),
        "positions": rounded(clip.camera_positions),
        "quaternions": _quaternions(turns),
        "K": rounded([[focal_x, 0, -0.5], [0, -focal_y, -0.5], [0, 0, -1]]),
        "R": rounded(np.vstack([np.column_stack([turns[0], clip.camera_positions[0]]), [0, 0, 0, 1]])),
    }


def _labels(task: Task, clip: Record, slot: int) -> Document:
    """The names of one object's factors and of its model."""
    factors, variants = task.codes["factors"], task.codes["variants"]
    assert isinstance(factors, dict) and isinstance(variants, tuple)
    named = zip(factors.items(), clip.factors[slot], strict=True)
    labels = {key: str(values[code]) for (name, values), code in named if code >= 0 for key in _LABELS[name]}
    return labels | {"asset_id": variants[clip.variants[slot]]}


def _instance(task: Task, clip: Record, slot: int) -> Document:
    visibility = (clip.frames_mask == slot + 1).sum(axis=(1, 2))
    boxes = clip.frames_boxes_2d[visibility > 0, slot] / np.tile(_size(clip), 2)
    numbers = {"size": "sizes", "scale": "sizes", "color": "colors", "mass": "masses"}
    numbers |= {"friction": "frictions", "restitution": "restitutions"}
    return {
        "slot": slot,
        **_labels(task, clip, slot),
        **{key: rounded(clip[name][slot]) for key, name in numbers.items()},
        "is_dynamic": bool(clip.tossed[slot]),
        **{name: rounded(clip[name][:, slot]) for name in ("positions", "velocities", "angular_velocities")},
        "quaternions": _quaternions(clip.rotations[:, slot]),
        "image_positions": rounded(project(clip, clip.positions[:, slot, None])[0][:, 0] / _size(clip)),
        "bboxes_3d": rounded(clip.frames_boxes_3d[:, slot]),
        "bboxes": rounded(boxes[:, [1, 0, 3, 2]]),
        "bbox_frames": np.flatnonzero(visibility).tolist(),
        "visibility": visibility.tolist(),
    }


def metadata_of(task: Task, clip: Record, slots: np.ndarray) -> Document:
    """The contents of `metadata.json`."""
    scene = {
        "resolution": _size(clip).tolist(),
        "frame_rate": FRAME_RATE,
        "gravity": [0, 0, -GRAVITY],
        "num_frames": len(clip.frames),
        "num_instances": len(slots),
    }
    if "background" in clip and isinstance(names := task.codes.get("background"), tuple):
        scene["background"] = names[clip.background]
    elif "floor_color" in clip:
        scene["background"] = "#" + np.rint(255 * clip.floor_color).astype(np.uint8).tobytes().hex()
    return {
        "flags": {"task": task.id, "task_version": task.version, "split": task.options["split"]},
        "metadata": scene,
        "camera": _camera(clip),
        "instances": [_instance(task, clip, slot) for slot in slots.tolist()],
    }


def events_of(clip: Record, slots: np.ndarray) -> Document:
    """The contents of `events.json`: a collision for each frame and each pair that touched since the frame before.

    The floor, and an object that is never seen, are instance −1. The normal points from the first body to the second.
    """
    instances = np.full(clip.collisions.shape[2], -1)
    instances[slots] = np.arange(len(slots))
    points = clip.collision_points.reshape(len(clip.frames), -1, 3)
    places = (project(clip, points)[0] / _size(clip)).reshape(*clip.collisions.shape, 2)
    collisions = [
        {
            "instances": [int(instances[other]), int(instances[own])],
            "frame": int(frame),
            "force": rounded(clip.collisions[frame, own, other] * FRAME_RATE),
            "position": rounded(clip.collision_points[frame, own, other]),
            "image_position": rounded(places[frame, own, other]),
            "contact_normal": rounded(clip.collision_normals[frame, own, other]),
        }
        for frame, own, other in np.argwhere(np.triu(clip.collisions, 1) > 0)
    ]
    return {"collisions": collisions}
