"""Draw the manual's animation of MOVi's five sets."""

from pathlib import Path

import numpy as np
import tyro

import svibjax
from svibjax.io.sheets import write_animation
from svibjax.tasks.abilities import Tile
from svibjax.tasks.movi.vocabulary import FRAME_RATE

# The clips that are shown, by task.
CLIPS = {"movi/a": [5, 6], "movi/b": [4, 6], "movi/c": [3, 4], "movi/d": [0], "movi/e": [3]}


def main(out: Path = Path("docs/images/movi.gif")) -> None:
    """Write the animation.

    Args:
        out: The GIF file to write.
    """
    tiles = [
        Tile(task_id, frames, milliseconds=round(1000 / FRAME_RATE))
        for task_id, indices in CLIPS.items()
        for frames in np.asarray(svibjax.make(task_id).batch(np.arange(16)).frames)[indices]
    ]
    write_animation(out, ("Objects are tossed, and bounce, roll and collide.", tiles))


if __name__ == "__main__":
    tyro.cli(main)
