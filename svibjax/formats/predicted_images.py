"""Find a model's predicted image for each episode, in a folder."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.formats.pictures import read_picture

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
# From the most likely to be the model's: beside a `prediction`, a `target` is the truth.
_ROLES = ("prediction", "predicted", "pred", "output", "", "target")
_ROLE = "(prediction|predicted|pred|output|target|source)"
_NAMED = 3


@dataclasses.dataclass(frozen=True)
class PredictedImages:
    """`paths` are in the order of the episodes, and `extra` belong to none."""

    paths: list[Path]
    extra: list[str]


def some_of(names: Sequence[str]) -> str:
    """The first few. Names come from users' files, and must not steer the terminal."""
    return ", ".join(map(ascii, names[:_NAMED])) + (", ..." if len(names) > _NAMED else "")


def _key(name: str) -> str:
    """Letter case and leading zeros make no difference."""
    return re.sub(r"^0+(?=\d+$)", "", name.casefold())


def _episode_and_role(path: Path, folder: Path) -> tuple[str, str]:
    stem = path.stem.casefold()
    if path.parent != folder:
        return path.parent.name, "" if _key(stem) == _key(path.parent.name) else stem
    if after := re.fullmatch(f"(.+)[-_.]{_ROLE}", stem):
        return after[1], after[2]
    if before := re.fullmatch(f"{_ROLE}[-_.](.+)", stem):
        return before[2], before[1]
    return stem, ""


def _image_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise SvibjaxError(f"{folder} is not a folder; name one that holds a predicted image for each episode.")
    return [
        path
        for path in sorted([*folder.glob("*"), *folder.glob("*/*")])
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and path.is_file()
    ]


def find_predicted_images(
    folder: Path, episodes: Sequence[str], count: int | None, size: tuple[int, int]
) -> PredictedImages:
    """One image of this (height, width) for each of the first `count` episodes. One naming serves for all."""
    known, extra = set(map(_key, episodes)), []
    by_role: dict[str, dict[str, list[Path]]] = {role: {} for role in _ROLES}
    for path in _image_files(folder):
        episode, role = _episode_and_role(path, folder)
        if _key(episode) not in known:
            extra.append(path.relative_to(folder).as_posix())
        elif role in by_role:
            by_role[role].setdefault(_key(episode), []).append(path)
    found, wanted = next(filter(None, by_role.values()), {}), episodes[:count]
    if missing := [name for name in wanted if _key(name) not in found]:
        others = f" Of no episode: {some_of(extra)}." if extra else ""
        raise SvibjaxError(
            f"{folder} has no image for {len(missing):,} of {len(wanted):,} episodes ({some_of(missing)}).{others} "
            "Save each as <episode>.png or <episode>/target.png, or score only the first ones with --count."
        )
    for first, *more in (found[_key(name)] for name in wanted):
        if more:
            raise SvibjaxError(f"{first} and {more[0]} are of the same episode; keep one.")
    paths = [found[_key(name)][0] for name in wanted]
    sizes = {path.relative_to(folder).as_posix(): read_picture(path).shape[:2] for path in paths}
    if odd := [name for name, its_size in sizes.items() if its_size != size]:
        raise SvibjaxError(
            f"{len(odd):,} images in {folder} are not {size[0]} × {size[1]}, as the references are ({some_of(odd)}; "
            f"the first is {sizes[odd[0]][0]} × {sizes[odd[0]][1]}); save them at the references' size."
        )
    return PredictedImages(paths, extra)
