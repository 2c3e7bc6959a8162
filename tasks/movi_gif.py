"""Draw the manual's animation of MOVi's five sets."""

from pathlib import Path

import numpy as np
import tyro

import svibjax
from svibjax.io.sheets import write_animation
from svibjax.tasks.abilities import Tile
from svibjax.tasks.movi.vocabulary import FRAME_RATE

# The clips that are shown, by task.
CLIPS = {"movi/a": [5], "movi/b": [12], "movi/c": [9], "movi/d": [2], "movi/e": [7]}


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
