"""Write motion questions in SuperDyn's published layout, with each clip's exact geometry added."""

import collections
import contextlib
import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document, Tensor
from svibjax.files.output import reporting_disk_errors, write_file, writing
from svibjax.files.pictures import jpeg, read_picture
from svibjax.files.stores import read_whole
from svibjax.tasks.abilities import Entry, NativeLayout
from svibjax.tasks.motion.io.rows import VideoRow, case_documents, frame_name, media_paths, object_id, question_rows
from svibjax.tasks.motion.prompts import labelled, video_name
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.render import marks_of, outlined, outlined_targets
from svibjax.tasks.motion.task import MotionTask
from svibjax.tasks.motion.vocabulary import COHORTS, CONTEXT_FRAMES, GROUPS, MEASURED_FRAMES

OUTPUTS = ("context", "depth")

_SOURCE = "svibjax"
_TABLES = {
    "qa": "qa/qa.jsonl",
    "audit": "qa/visual_audit.jsonl",
    "inputs": "eval/inputs.jsonl",
    "answers": "eval/reference_answers.jsonl",
}
_GEOMETRY = (
    *("camera_position", "camera_rotation", "focal", "positions", "rotations", "sizes", "background_depth"),
    *("frame_numbers", "depth", "masks"),
)
_PROTOCOL = {
    "inputs": "Show a model the nine images in frame_paths, in order, and then the prompt.",
    "marks": "Object A is outlined in orange and object B in green. Only objects that are asked about are marked, "
    "and on the hard level only in the question's first frame, unless words alone pick them out.",
    "axes": "The camera's at the question's first frame: +x right, +y down, +z forward.",
    "reply": "One letter. Options are lettered from A in their listed order.",
    "scoring": "svibjax score, by answer_index. Unparsable and missing replies are wrong.",
}


def _zipped(files: Mapping[str, bytes], compression: int) -> bytes:
    """Pack files into a zip archive without timestamps, so that the same files always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, compression, compresslevel=1)
    return buffer.getvalue()


def _npz(arrays: Mapping[str, Tensor]) -> bytes:
    """Pack arrays as `np.savez_compressed` would, but without timestamps."""
    buffers = {f"{name}.npy": io.BytesIO() for name in arrays}
    for buffer, array in zip(buffers.values(), arrays.values(), strict=True):
        np.save(buffer, array)
    return _zipped({name: buffer.getvalue() for name, buffer in buffers.items()}, zipfile.ZIP_DEFLATED)


def _json(document: object) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"


def _video_path(video_id: str) -> str:
    return f"videos/{_SOURCE}/{video_id}.zip"


def entry(task: MotionTask, index: int, example: Questions) -> Entry:
    """One question's files, and its rows for `write_tables`."""
    nine = list(MEASURED_FRAMES)
    video_id = video_name(task, index)
    video = VideoRow(
        video_id=video_id,
        source=_SOURCE,
        scene_id=index,
        num_frames=CONTEXT_FRAMES,
        group=GROUPS[example.group],
        num_qa=1,
        zip=_video_path(video_id),
    )
    plain, masks = [jpeg(image) for image in example.context_images], example.context_masks[nine]
    marks = marks_of(outlined_targets(example), example.window, np.array(nine), task.level)
    media = map(jpeg, map(labelled, outlined(example.context_images[nine], masks, marks), masks, marks, nine))
    slots = np.flatnonzero(example.variants >= 0).tolist()
    instances = {object_id(slot): (masks == slot + 1).view(np.uint8) for slot in slots}
    case = {f"rgb_{frame}.jpg": plain[number] for frame, number in enumerate(nine)}
    case |= {name: _json(document) for name, document in case_documents(task.catalogue, video, example).items()}
    case |= {"instance_masks.npz": _npz(instances), "geometry.npz": _npz({name: example[name] for name in _GEOMETRY})}
    files = {f"cases/{video_id}/{name}": content for name, content in case.items()}
    files |= dict(zip(media_paths(task, video_id, example), media, strict=True))
    files[video["zip"]] = _zipped(
        {f"{video_id}/rgb/{frame_name(number)}": image for number, image in enumerate(plain)}, zipfile.ZIP_STORED
    )
    return Entry(files, {**question_rows(task, index, example), "video": video})


def _write_subset(out: Path, stem: str, ids: list[str]) -> str:
    """Write the list of ids `subsets/<stem>_<count>.txt`, and give its path.

    The name holds the count, so when an export has grown, the shorter list that it wrote before is deleted.
    """
    path = out / "subsets" / f"{stem}_{len(ids)}.txt"
    write_file(path, "".join(f"{name}\n" for name in ids).encode())
    for other in path.parent.iterdir():
        size = re.fullmatch(rf"{stem}_(\d+)\.txt", other.name)
        with reporting_disk_errors(other):
            if size and other != path and other.read_bytes().split() == [name.encode() for name in ids[: int(size[1])]]:
                other.unlink()
    return f"subsets/{path.name}"


def write_tables(task: MotionTask, out: Path, rows: Iterator[Document]) -> list[str]:
    """Write the files that list all questions, from the rows that `entry` made, and give their paths."""
    names: list[dict[str, str]] = []
    with contextlib.ExitStack() as stack:
        tables = {key: stack.enter_context(writing(out / path)) for key, path in _TABLES.items()}
        listed, index = (stack.enter_context(writing(out / path)) for path in ("qa/qa.json", "videos/index.csv"))
        videos = csv.DictWriter(index, list(VideoRow.__annotations__), lineterminator="\n")
        videos.writeheader()
        listed.write("[")
        for row in rows:
            for key, table in tables.items():
                table.write(json.dumps(row[key]) + "\n")
            listed.write((",\n" if names else "\n") + json.dumps(row["qa"]))
            videos.writerow(row["video"])
            names.append(row["audit"])
        listed.write("\n]\n")
    cohort = [row["qa_id"] for row in names if row["group"] in COHORTS["HH"]]
    subsets = _write_subset(out, "all_keep", [row["qa_id"] for row in names]), _write_subset(out, "final_hh", cohort)
    summary: Document = {"qa": len(names), "videos": len(names), "final_hh_qa": len(cohort)}
    summary["frames"] = CONTEXT_FRAMES * len(names)
    summary |= {f"{key}s": collections.Counter(sorted(row[key] for row in names)) for key in ("task", "group")}
    write_file(out / "summary.json", _json(summary | {"sources": {_SOURCE: len(names)}}))
    write_file(out / "eval/protocol.json", _json(_PROTOCOL))
    return [*_TABLES.values(), *subsets, "qa/qa.json", "videos/index.csv", "summary.json", "eval/protocol.json"]


def read_pictures(task: MotionTask, folder: Path, index: int, record: Questions) -> dict[str, np.ndarray]:
    """Read one example's `images` and `masks` back from an export. The images were JPEGs, so they differ slightly."""
    video_id = video_name(task, index)
    video, geometry = folder / _video_path(video_id), folder / f"cases/{video_id}/geometry.npz"
    try:
        with (
            zipfile.ZipFile(io.BytesIO(read_whole(video))) as archive,
            np.load(io.BytesIO(read_whole(geometry))) as arrays,
        ):
            # Frames are taken by their order, since svibjax 0.1 gave them other names.
            names = sorted(archive.namelist())
            plain = [read_picture(archive.open(names[number]), place=video) for number in record.frame_numbers]
            masks = arrays["masks"]
    except SvibjaxError:
        raise
    except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise SvibjaxError(f"Cannot read {video} or {geometry} ({error}); run `svibjax verify` on {folder}.") from None
    marks = marks_of(outlined_targets(record), record.window, record.frame_numbers, task.level)
    return {"images": np.asarray(outlined(np.stack(plain), masks, marks)), "masks": masks}


def shown_files(row: Document) -> list[str]:
    return list(row["inputs"]["frame_paths"])


LAYOUT = NativeLayout(entry, read_pictures, write_tables, outputs=OUTPUTS, shown_files=shown_files)
