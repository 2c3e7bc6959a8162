"""Describe SVIB episodes in words, and lay them out for previews."""

import numpy as np

from svibjax.io.sheets import side_by_side
from svibjax.tasks.abilities import Prompts, Texts, Tile
from svibjax.tasks.svib.records import FRAMES, ROLLOUT, Episodes
from svibjax.tasks.svib.task import SvibTask

_STEPS_SHOWN, _STEP_MILLISECONDS = 8, 500


def texts(task: SvibTask, episode: Episodes) -> Texts:
    """The factor values of each object in words, for the source and the target."""
    frames = (frame for frame in FRAMES if frame in task.frames)
    present = episode.get("object_present", slice(None))
    return {frame: list(map(task.world.space.words, episode[f"{frame}_factors"][present])) for frame in frames}


def tiles(task: SvibTask, episode: Episodes) -> list[Tile]:
    """One tile with the source and target, or with the steps of a rollout."""
    if task.steps is None:
        return [Tile(", ".join(task.frames), np.stack([episode[frame] for frame in task.frames]))]
    shown = episode[ROLLOUT][:_STEPS_SHOWN]
    return [Tile(f"steps 0 to {len(shown) - 1}", episode[ROLLOUT], side_by_side(shown), _STEP_MILLISECONDS)]


PROMPTS = Prompts(texts, tiles)
