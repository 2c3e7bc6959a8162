"""`svibjax render`."""

from pathlib import Path
from typing import Annotated

import tyro

import svibjax
from svibjax.cli.progress import progress_bar
from svibjax.tasks.flags import parse_size


def render(
    folder: Path,
    /,
    *,
    out: Path,
    quality: str = "default",
    image_size: Annotated[str, tyro.conf.arg(metavar="P|HxW")] = "128",
) -> None:
    """Render each SVIB scene file under a folder again, as an image and a mask at the same relative path.

    Args:
        folder: Holds source.json and target.json files, at any depth.
        out: A new or empty folder, or one that this command wrote from the same scenes.
        quality: default or high.
        image_size: One side in pixels, or height x width.
    """
    with progress_bar("Rendering") as progress:
        total = svibjax.render_svib(folder, out, quality=quality, image_size=parse_size(image_size), progress=progress)
    print(f"Rendered {total:,} scenes to {out}.")
