"""`svibjax render`."""

import collections
import hashlib
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import tyro

from svibjax.cli.options import batch_size_for, parse_size, progress_bar
from svibjax.core.errors import match_name
from svibjax.core.mapping import default_mesh
from svibjax.formats.manifest import claiming
from svibjax.formats.output import write_file
from svibjax.formats.svib_pictures import picture_files
from svibjax.formats.svib_reader import find_scene_files
from svibjax.formats.svib_scene import read_scene
from svibjax.renderers.settings import QUALITIES
from svibjax.tasks.svib.painter import paint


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
    folder, out = folder.expanduser(), out.expanduser()
    size, quality = parse_size(image_size), match_name("quality", quality, QUALITIES)
    # Every file is read before anything is written. Scenes of one world and object count share a program.
    groups, digest = collections.defaultdict(list), hashlib.sha256()
    for path in find_scene_files(folder):
        world, scene = read_scene(path)
        groups[world, len(scene.positions)].append((path.relative_to(folder), scene))
        digest.update(b"".join([bytes(path.relative_to(folder)), *(field.tobytes() for field in scene.values())]))
    recipe = {"command": "render", "scenes": digest.hexdigest()[:16], "image_size": size, "quality": quality}
    with claiming(out, recipe) as claim, claim.alone():
        claim.record({})

    total = sum(map(len, groups.values()))
    with progress_bar() as progress:
        bar = progress.add_task("Rendering", total=total)
        for (world, _), members in groups.items():
            paths, scenes = zip(*members, strict=True)
            stacked, rows = (jax.tree.map(lambda *fields: np.stack(fields), *scenes), batch_size_for(size, len(paths)))
            for start in range(0, len(paths), rows):
                chosen = stacked.select(np.minimum(np.arange(start, start + rows), len(paths) - 1))
                batch = jax.device_get(paint(world, default_mesh(), chosen, image_size=size, quality=quality))
                for path, image, mask in zip(
                    paths[start : start + rows], batch.source, batch.source_mask, strict=False
                ):
                    for name, content in picture_files(world, path.stem, image, mask).items():
                        write_file(out / path.parent / name, content)
                    progress.advance(bar)
    print(f"Rendered {total:,} scenes to {out}.")
