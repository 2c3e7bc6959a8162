"""Describe MOVi's clips in words, and caption them for previews."""

import numpy as np

from svibjax.tasks.abilities import Prompts, Texts, Tile
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sets import MoviTask
from svibjax.tasks.movi.vocabulary import FRAME_RATE


def texts(task: MoviTask, example: Clips) -> Texts:
    """The factor values of each object in words."""
    return {"factors": [task.world.space.words(bind) for bind in example.factors[example.object_present]]}


def tiles(task: MoviTask, example: Clips) -> list[Tile]:
    """One clip in real time, captioned with its numbers of objects and of pairs that collide."""
    tossed, resting = int(example.tossed.sum()), int((example.object_present & ~example.tossed).sum())
    pairs = int(np.triu((example.collisions[..., :-1] > 0).any(axis=0), 1).sum())
    counts = f"{tossed} tossed" + f", {resting} at rest" * bool(resting)
    caption = f"{counts}; {pairs} {'pair collides' if pairs == 1 else 'pairs collide'}"
    return [Tile(caption, np.asarray(example.frames), milliseconds=round(1000 / FRAME_RATE))]


PROMPTS = Prompts(texts, tiles)
