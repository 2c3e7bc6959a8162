"""The backgrounds of the sets C to E: the catalogue's landscapes, or a user's folder of panoramas.

A task keeps a user's folder as a JSON document with each file's hash, and reads the files again only to render.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.objects.sources import Source, is_image_file
from svibjax.tasks.movi.shapes import read_data

MAX_PANORAMAS = 64


def check_backgrounds(given: object) -> Document | None:
    """Turn the option `backgrounds` into its document: the `folder`, and the hash of each of its `files` by name.

    `given` is the path of a folder of images, a document that a task has stored, or None for the landscapes.
    """
    if given is None:
        return None
    if isinstance(given, Mapping) and given.keys() == {"folder", "files"}:
        return dict(given)
    if not isinstance(given, str | os.PathLike) or not (folder := Path(given).expanduser().absolute()).is_dir():
        raise SvibjaxError(f"backgrounds is {given!r}, which is no folder; name a folder of panoramas.")
    names = sorted(filter(is_image_file, (path.name for path in folder.iterdir() if not path.name.startswith("."))))
    if not 1 <= len(names) <= MAX_PANORAMAS:
        raise SvibjaxError(
            f"backgrounds is {folder}, which has {len(names):,} images; give 1 to {MAX_PANORAMAS} PNG or JPEG files."
        )
    return {"folder": str(folder), "files": {name: Source(name).read_image(str(folder))[1] for name in names}}


def background_names(own: Document | None) -> tuple[str, ...]:
    """The names of a task's backgrounds. `own` is its checked option `backgrounds`."""
    return tuple(sorted(own["files"]) if own else read_data("household")["backgrounds"])
