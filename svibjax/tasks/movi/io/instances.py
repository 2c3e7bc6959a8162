"""Convert masks between our object slots and Kubric's instances, which are the objects that a clip shows."""

import numpy as np


def instance_slots(masks: np.ndarray) -> np.ndarray:
    """The slot of each instance. Kubric orders them by their visible pixels in the whole clip, most first."""
    pixels = np.bincount(masks.ravel())[1:]
    return np.argsort(-pixels, kind="stable")[: np.count_nonzero(pixels)].astype(np.uint8)


def as_segmentations(masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Renumber masks, so that i + 1 stands for the instance whose slot is `slots[i]`."""
    ids = np.zeros(256, np.uint8)
    ids[slots + 1] = np.arange(1, len(slots) + 1)
    return ids[masks]


def as_masks(segmentations: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Invert `as_segmentations`."""
    return np.append(0, slots + 1).astype(np.uint8)[segmentations]
