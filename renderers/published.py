"""The published SVIB episodes, as the scripts in this folder use them."""

from pathlib import Path

import jax
import numpy as np

import svibjax
from svibjax.tasks.svib.worlds import WORLDS


def load_frames(data: Path, world: str, split: str) -> svibjax.Episodes:
    """Every frame of a world's "Train" or "Test" folders, each as the source of an episode of its own."""
    folders = sorted((data / WORLDS[world].folder).glob(f"*/{split}"))
    if not folders:
        raise SystemExit(f"There is no {WORLDS[world].folder}/*/{split} under {data}; name SVIB's folder with --data.")
    frames = []
    for folder in folders:
        episodes = svibjax.read_svib(folder)
        sources = svibjax.Episodes({name: field for name, field in episodes.items() if not name.startswith("target")})
        targets = {name.replace("target", "source"): field for name, field in episodes.items() if name not in sources}
        frames += [sources, sources.replace(**targets)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *frames)


def has_shape(world: str, frames: svibjax.Episodes, *names: str) -> np.ndarray:
    """[N, O]: whether each object is one of the named shapes."""
    space = WORLDS[world].space
    return np.isin(np.array(space.vocabulary["shape"])[space.column(frames.source_factors, "shape")], names)
