"""WebDataset shards as VideoSAUR and SlotContrast read them: 32 clips, each with `video` and `segmentations`."""

import numpy as np

from svibjax.core.records import Record
from svibjax.tasks.abilities import ShardLayout
from svibjax.tasks.movi.io.instances import as_masks, as_segmentations, instance_slots
from svibjax.tasks.task import Task


def _stem(task: Task) -> str:
    split = task.options["split"]
    return f"{task.id.replace('/', '_')}-{'validation' if split == 'val' else split}"


def _arrays(clip: Record) -> dict[str, np.ndarray]:
    slots = instance_slots(clip.frames_mask)
    return {"video": clip.frames, "segmentations": as_segmentations(clip.frames_mask, slots)[..., None], "slots": slots}


def _pictures(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {"frames": arrays["video"], "frames_mask": as_masks(arrays["segmentations"][..., 0], arrays["slots"])}


SHARDS = ShardLayout(_stem, _arrays, _pictures, unit=32)
