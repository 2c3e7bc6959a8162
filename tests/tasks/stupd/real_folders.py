"""Tiny data sets in the official layouts of SpatialSense and ImageNet-VidVRD.

Each picture shows a red subject and a blue object in their boxes, and the boxes bear out the predicate.
"""

import json

import av
import numpy as np
from PIL import Image

RED, BLUE = (255, 0, 0), (0, 0, 255)
WIDTH, HEIGHT, FRAMES = 96, 64, 12
# The catalogue has no "teddy bear", "ground", "giant_panda" or "watercraft".
PHOTO_NAMES = ("cat", "ground", "teddy bear", "table", "Mug")
VIDEO_NAMES = ("dog", "giant_panda", "person", "watercraft", "bicycle")
# Where the subject's centre lies from the object's, in pixels.
PHOTO_OFFSETS = {
    "above": (0, -23),
    "behind": (8, -10),
    "in": (0, 0),
    "in front of": (-8, 10),
    "next to": (22, 0),
    "on": (0, -18),
    "to the left of": (-30, 0),
    "to the right of": (30, 0),
    "under": (0, 22),
}
# The same, in a video's first frame and in its last.
VIDEO_OFFSETS = {
    "stand_behind": ((8, -10), (8, -10)),
    "walk_front": ((-8, 10), (-4, 10)),
    "run_away": ((16, 0), (38, 0)),
    "move_with": ((20, 8), (20, 8)),
    "sit_left": ((-30, 0), (-30, 0)),
    "next_to": ((22, 0), (22, 0)),
    "fly_above": ((-6, -23), (6, -23)),
    "lie_beneath": ((0, 22), (0, 22)),
    "creep_toward": ((-38, 0), (-16, 0)),
    "jump_past": ((-33, 12), (33, 12)),
    "sit_inside": ((0, 0), (0, 0)),
    "right": ((30, 0), (30, 0)),
}
SUBJECT_TID, OBJECT_TID, BYSTANDER_TID = 7, 2, 4


def grey_of(frame):
    """The background's level, by which a test knows a frame."""
    return 30 + 16 * frame


def boxes_at(offset, shift):
    """The subject's and the object's [x0, y0, x1, y1] in pixels."""
    x, y = WIDTH // 2 + shift, HEIGHT // 2
    dx, dy = map(round, offset)
    return [x + dx - 6, y + dy - 6, x + dx + 6, y + dy + 6], [x - 12, y - 12, x + 12, y + 12]


def draw(boxes, frame=0):
    pixels = np.full((HEIGHT, WIDTH, 3), grey_of(frame), np.uint8)
    for (x0, y0, x1, y1), colour in [(boxes[1], BLUE), (boxes[0], RED)]:
        pixels[y0:y1, x0:x1] = colour
    return pixels


def write_spatialsense(folder):
    """18 true relations in each of `train`, `valid` and `test`, each with an image and a false relation."""
    entries = []
    for shift, split in enumerate(("train", "valid", "test")):
        for number, (predicate, offset) in enumerate(2 * list(PHOTO_OFFSETS.items())):
            name, from_flickr = f"{split}-{number}.jpg", number % 2 == 0
            boxes = boxes_at(offset, shift + number % 4)
            path = folder / "images" / ("flickr" if from_flickr else "nyu") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(draw(boxes)).save(path, quality=95)
            subject, other = (
                {"name": PHOTO_NAMES[(number + side) % 5], "x": x0 + 2, "y": y0 + 2, "bbox": [y0, y1, x0, x1]}
                for side, (x0, y0, x1, y1) in enumerate(boxes)
            )
            true = {"_id": name, "predicate": predicate, "label": True, "subject": subject, "object": other}
            false = true | {
                "_id": f"not-{name}",
                "predicate": "on" if predicate == "under" else "under",
                "label": False,
            }
            url = f"https://photos.example/1/{name}" if from_flickr else f"/images/nyu/{name}"
            entries.append(
                {
                    "url": url,
                    "nsid": None,
                    "height": HEIGHT,
                    "width": WIDTH,
                    "split": split,
                    "annotations": [false, true],
                }
            )
    (folder / "annotations.json").write_text(json.dumps(entries), "utf-8")
    return folder


def write_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        # With B-frames, the frames are stored out of order, as in real videos.
        stream = container.add_stream("mpeg4", rate=30, options={"bf": "2", "qmin": "1", "qmax": "2"})
        stream.height, stream.width = frames[0].shape[:2]
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def write_vidvrd(folder):
    """12 videos in each of `train` and `test`, each with two spatial relations and one that is not."""
    for shift, split in enumerate(("train", "test")):
        (folder / split).mkdir(parents=True, exist_ok=True)
        for number, (predicate, (start, end)) in enumerate(VIDEO_OFFSETS.items()):
            name = f"ILSVRC2015_{split}_{number:08d}"
            track = [boxes_at(offset, shift + number % 4) for offset in np.linspace(start, end, FRAMES)]
            write_video(folder / "videos" / f"{name}.mp4", [draw(boxes, frame) for frame, boxes in enumerate(track)])
            tids = (BYSTANDER_TID, SUBJECT_TID, OBJECT_TID)
            pair = {"subject_tid": SUBJECT_TID, "object_tid": OBJECT_TID}
            video = {
                "video_id": name,
                "frame_count": FRAMES,
                "fps": 30,
                "width": WIDTH,
                "height": HEIGHT,
                "subject/objects": [
                    {"tid": tid, "category": VIDEO_NAMES[(number + place - 1) % 5]} for place, tid in enumerate(tids)
                ],
                "trajectories": [
                    [
                        {
                            "tid": tid,
                            "bbox": dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)),
                            "generated": 0,
                        }
                        for tid, box in zip(tids, ([0, 0, 2, 2], *boxes), strict=True)
                    ]
                    for boxes in track
                ],
                "relation_instances": [
                    pair | {"predicate": predicate, "begin_fid": 0, "end_fid": FRAMES},
                    pair | {"predicate": "watch", "begin_fid": 0, "end_fid": FRAMES},
                    pair | {"predicate": predicate, "begin_fid": 3, "end_fid": 10},
                ],
            }
            (folder / split / f"{name}.json").write_text(json.dumps(video), "utf-8")
    return folder
