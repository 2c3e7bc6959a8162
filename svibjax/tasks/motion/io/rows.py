"""The JSON records of one motion question, under SuperDyn's field names."""

import hashlib
from typing import TypedDict

import numpy as np

from svibjax.core.types import Document
from svibjax.files.output import rounded
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.motion.labels.traps import furthest_place
from svibjax.tasks.motion.prompts import pair_name, target_descriptions, video_name, word
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.render import COLOR_NAMES, outlined_targets
from svibjax.tasks.motion.task import MotionTask
from svibjax.tasks.motion.vocabulary import (
    ACTORS,
    COHORTS,
    CONTEXT_FRAMES,
    CUES,
    GROUPS,
    MEASURED_FRAMES,
    MULTIPLES,
    QUESTIONS,
    SHIFT,
    STEPS,
    THRESHOLDS,
    TRAPS,
    TRAVEL,
)

_COHORT_NAMES = {group: "+".join(groups) for groups in COHORTS.values() for group in groups}


class QuestionRows(TypedDict):
    """A question's rows in `qa.jsonl`, `visual_audit.jsonl`, `inputs.jsonl` and `reference_answers.jsonl`."""

    qa: Document
    audit: Document
    inputs: Document
    answers: Document


class VideoRow(TypedDict):
    """A clip's row in `videos/index.csv`, whose columns are in this order."""

    video_id: str
    source: str
    scene_id: int
    num_frames: int
    group: str
    num_qa: int
    zip: str


def object_id(slot: int) -> str:
    """The id of a slot's object in the files, such as "g1". Its number is the object's value in the masks."""
    return f"g{slot + 1}"


def frame_name(number: int) -> str:
    """The name of one of a clip's frames within its zip archive. `number` counts from 0, and the names from 1."""
    return f"{number + 1:05d}.jpg"


def media_paths(task: MotionTask, video_id: str, example: Questions) -> list[str]:
    """The paths of a question's nine labelled frames. Their folder is named by a hash of the clip and the targets."""
    targets = "".join(target_descriptions(task, example))
    folder = hashlib.sha256(f"{video_id}/{targets}".encode()).hexdigest()[:20]
    return [f"media/{folder}/F{frame}.jpg" for frame in range(STEPS + 1)]


def _evidence(example: Questions) -> Document:
    """The measurements that decide this type of question, for the field `evidence`."""
    (yaw, pitch), ranges, gaps, travels = (
        example[name] for name in ("camera_turn", "ranges", "separations", "travels")
    )
    metrics = {
        "distance_depths": gaps,
        "distance_change_depths": gaps[1] - gaps[0],
        "relative_distance_change": gaps[1] / gaps[0] - 1,
        "travel_a_depths": travels[0],
        "travel_b_depths": travels[1],
        "travel_gap_depths": abs(travels[0] - travels[1]),
        "travel_ratio": travels.max() / max(travels.min(), 1e-6),
    }
    pair = {"metrics": {name: rounded(value) for name, value in metrics.items()}}
    single = [
        {"displacement_start_camera_depths": example.camera_shift},
        {"yaw_deg": yaw, "pitch_deg": pitch},
        {"displacement_start_camera_depths": example.object_shift},
        {"ranges_depths": ranges, "delta_depths": ranges[1] - ranges[0], "relative_change": ranges[1] / ranges[0] - 1},
    ]
    if example.question < len(single):
        return {name: rounded(value) for name, value in single[example.question].items()}
    anchors = example.positions[list(MEASURED_FRAMES), :2] / example.background_depth
    return {"anchors_a": rounded(anchors[:, 0]), "anchors_b": rounded(anchors[:, 1])} | pair


def _camera_motion_index(example: Questions) -> int:
    """The place, among the directions on offer, of the one in which the camera moves furthest."""
    return int(furthest_place(example.camera_shift, example.options))


def question_rows(task: MotionTask, index: int, example: Questions) -> QuestionRows:
    """A question's row in each of the four JSONL files."""
    video_id, split = video_name(task, index), task.options["split"]
    text, kind, (start, end) = word(task, example), QUESTIONS[example.question], example.window.tolist()
    names = {"qa_id": f"{video_id}__{kind}__00", "video_id": video_id, "task": kind, "group": GROUPS[example.group]}
    mapping = {ACTORS[slot]: object_id(slot) for slot in range(len(ACTORS)) if example.targets[slot]}
    asked = names | {"question": text.question, "options": text.options, "target_mapping": mapping}
    answer = {
        "answer": text.answer,
        "answer_index": int(example.answer_index),
        "cue": CUES[example.cue] if example.cue >= 0 else None,
        "image_motion_index": int(example.image_motion_index) if example.cue >= 0 else None,
        "camera_motion_index": _camera_motion_index(example) if example.question == SHIFT else None,
        "traps": [trap for trap, is_set in zip(TRAPS, example.traps, strict=True) if is_set],
    }
    if pair := pair_name(task, index):
        answer["pair_id"] = pair
    if "margin" in example:  # versions 1 and 2 have no levels and no margins
        pixels = round(float(example.image_margin) * min(task.options["image_size"]), 1)
        answer |= {"difficulty": task.options["difficulty"], "margin": rounded(example.margin), "margin_pixels": pixels}
    frames = list(range(start, end + 1)) if example.question == TRAVEL else [start, end]
    references = [
        {
            "frame_index": frame,
            "released_frame_index": MEASURED_FRAMES[frame],
            "released_frame_name": frame_name(MEASURED_FRAMES[frame]),
            "normalized_time": frame / STEPS,
            "image_path": f"cases/{video_id}/rgb_{frame}.jpg",
        }
        for frame in frames
    ]
    details = {
        "frame_indices": frames,
        "frame_references": references,
        "object_ids": list(mapping.values()),
        "target_descriptions": target_descriptions(task, example),
        "evidence": _evidence(example),
        "thresholds": THRESHOLDS | {"margin": MULTIPLES[task.level]},
        "units": "background depths",
        "answer_source": "exact poses",
        "localization_source": "rendered masks",
        "position_definition": "centre of the object's box",
        "split": split,
        "annotation_status": "computed",
        "quality_status": "exact",
        "manual_review": False,
        "geometry_thresholds_unchanged": True,
    }
    inputs = {
        "group4": _COHORT_NAMES[names["group"]],
        "frame_paths": media_paths(task, video_id, example),
        "frame_indices": list(range(STEPS + 1)),
        "requested_object_ids": list(mapping.values()),
        "prompt": text.prompt,
        "prompt_sha256": hashlib.sha256(text.prompt.encode()).hexdigest(),
    }
    audit = names | {"decision": "keep"}
    return {"qa": asked | answer | details, "audit": audit, "inputs": asked | inputs, "answers": names | answer}


def case_documents(catalogue: Catalogue, video: VideoRow, example: Questions) -> Document:
    """The contents of the JSON files in `cases/<video_id>/`, by file name."""
    objects = [
        {
            "id": object_id(slot),
            "slot": slot,
            "name": catalogue.categories[example.categories[slot]].noun,
            "variant": catalogue.variant_names[example.variants[slot]],
            "label": ACTORS[slot] if slot < len(ACTORS) else None,
            "outline": COLOR_NAMES[slot] if slot < len(ACTORS) and outlined_targets(example)[slot] else None,
        }
        for slot in np.flatnonzero(example.variants >= 0).tolist()
    ]
    measures = dict(
        zip(("camera_path", "camera_rotation_deg", "dynamics"), rounded(example.group_measures), strict=True)
    )
    return {
        "objects.json": {"objects": objects},
        "segmentation.json": {
            "context_frames": CONTEXT_FRAMES,
            "measurement_context_indices": MEASURED_FRAMES,
            "source_indices": list(range(CONTEXT_FRAMES)),
            "object_ids": [item["id"] for item in objects],
        },
        "selected_record.json": {**video, **measures, "background_depth": rounded(example.background_depth)},
    }
