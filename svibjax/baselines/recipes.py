"""How each model is sized and trained at each preset. The numbers are in `presets/`."""

import dataclasses
import tomllib
from importlib import resources

from svibjax.core.errors import match_name
from svibjax.core.types import Document

PRESETS = ("tiny", "small", "paper")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A run stores its recipe whole, so retuning a preset leaves it readable.

    Attributes:
        sizes: The network's arguments.
        steps: Of the last stage; or, if 0, as many as `epochs` take.
        first_steps, first_rate: Of the stage that trains an encoder alone, where there is one.
        episodes: A fixed pool to reshuffle; 0 for fresh examples, and −1 for the task's split.
        rate, encoder_rate: Peak learning rates. With the second, encoder and decoder are clipped apart.
        schedule: "halving" after a linear warm-up, "one-cycle" or "constant".
        clip: The largest gradient entry, or 0 for no limit.
        muon: Hidden kernels take Muon's orthogonalised steps, and not Adam's.
    """

    sizes: Document
    image_size: int
    batch_size: int
    rate: float
    schedule: str
    steps: int = 0
    epochs: int = 0
    first_steps: int = 0
    first_rate: float = 0.0
    encoder_rate: float = 0.0
    episodes: int = 0
    clip: float = 0.0
    muon: bool = False
    weight_decay: float = 0.0
    adam: tuple[float, float, float] = (0.9, 0.999, 1e-8)


def _merged(base: Document, changes: Document) -> Document:
    return base | {
        name: _merged(base.get(name, {}), value) if isinstance(value, dict) else value
        for name, value in changes.items()
    }


def preset_recipe(model: str, preset: str) -> Recipe:
    """A table of the preset's file starts from the one that its `like` names."""
    file = resources.files("svibjax.baselines") / "presets" / f"{match_name('preset', preset, PRESETS)}.toml"
    tables = tomllib.loads(file.read_text("utf-8"))

    def resolved(name: str) -> Document:
        table = dict(tables[name])
        return _merged(resolved(table.pop("like")), table) if "like" in table else table

    return Recipe(**resolved(model))
