"""Draw the manual's animation of possible and impossible clips."""

from pathlib import Path

import jax
import numpy as np
import tyro

import svibjax
from svibjax.io.sheets import write_animation
from svibjax.tasks.movi.violations.prompts import tiles

SCENES = (0, 1, 2, 3)  # of the split test: one for each principle


def main(out: Path = Path("docs/images/violations.gif")) -> None:
    """Write the animation, which has a possible clip of each scene and the impossible clip that begins alike.

    Args:
        out: The GIF file to write.
    """
    task = svibjax.make("movi/violations", split="test")
    clips = jax.device_get(task.batch((4 * np.array(SCENES)[:, None] + np.arange(4)).ravel()))
    rows = [row for row in np.lexsort((~clips.possible, clips.principle)) if clips.worlds[row, 0] == 0]
    shown = [tiles(task, clips.select(row))[0] for row in rows]
    shown = [tile._replace(caption=tile.caption.partition(":")[0]) for tile in shown]
    write_animation(out, ("Each pair begins alike, and one of its clips cannot happen.", shown))


if __name__ == "__main__":
    tyro.cli(main)
