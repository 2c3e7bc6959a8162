"""The options that all families take, checked."""

from collections.abc import Iterable
from typing import Any

from svibjax.core.errors import ImageSize, SvibjaxError, check_image_size, check_integer, match_name, match_names
from svibjax.core.keys import MAX_INDEX
from svibjax.renderers.settings import QUALITIES

Names = str | Iterable[str] | None


def check_seed(name: str, seed: object) -> int:
    return check_integer(name, seed, 0, MAX_INDEX)


def common_options(splits: Iterable[str], split: str, seed: int, image_size: ImageSize, quality: str) -> dict[str, Any]:
    return {
        "split": match_name("split", split, splits),
        "seed": check_seed("seed", seed),
        "image_size": check_image_size(image_size),
        "quality": match_name("quality", quality, QUALITIES),
    }


def check_frames(frames: int | Iterable[int] | None, length: int) -> tuple[int, ...]:
    """Frames of a clip, once each and in order; all of them for None."""
    if frames is None:
        return tuple(range(length))
    listed = list(frames) if isinstance(frames, Iterable) and not isinstance(frames, str) else [frames]
    if not listed:
        raise SvibjaxError(f"frames is empty; give numbers from 0 to {length - 1}. For no pixels, use sample().")
    return tuple(sorted({check_integer("A frame", frame, 0, length - 1) for frame in listed}))


def choose_names(what: str, names: Names, choices: tuple[str, ...]) -> tuple[str, ...]:
    """At least one of `choices`; all of them for None."""
    if not (chosen := choices if names is None else match_names(what, names, choices)):
        raise SvibjaxError(f"No {what} is chosen; leave the option out, or choose from: {', '.join(choices)}.")
    return chosen
