"""The library's errors, and the checks of user input that raise them."""

import difflib
import numbers
from collections.abc import Iterable, Sequence

MAX_IMAGE_SIDE = 4096

ImageSize = int | Sequence[int]
"""One side of a square image, or (height, width)."""


class SvibjaxError(ValueError):
    """Bad input. The message names the value, the cause and the remedy."""


class SvibjaxWarning(UserWarning):
    """The work goes on, but something was left out or may mislead."""


def unknown_name(what: str, name: object, choices: Iterable[str]) -> SvibjaxError:
    """The error, which suggests the nearest choice."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), by_folded, n=1, cutoff=0.4)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return SvibjaxError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(by_folded.values())}.")


def match_name(what: str, name: object, choices: Iterable[str]) -> str:
    """Return the choice that equals `name` in any letter case."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if (folded := str(name).strip().casefold()) not in by_folded:
        raise unknown_name(what, name, by_folded.values())
    return by_folded[folded]


def match_names(what: str, names: object, choices: Sequence[str]) -> tuple[str, ...]:
    """Match one name or several, and return them once each, in the order of `choices`."""
    if not isinstance(names, Iterable):
        raise SvibjaxError(f"{names!r} is no {what} name; give one or a list from: {', '.join(choices)}.")
    matched = {match_name(what, name, choices) for name in ([names] if isinstance(names, str) else names)}
    return tuple(choice for choice in choices if choice in matched)


def check_integer(what: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise SvibjaxError(f"{what} is {value!r}; use a whole number from {low} to {high:,}.")
    return int(value)


def check_image_size(size: object) -> tuple[int, int]:
    """Return (height, width)."""
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise SvibjaxError(f"image_size is {size!r}; give one side, or (height, width).")
    height, width = (check_integer("image_size", side, 1, MAX_IMAGE_SIDE) for side in sides)
    return height, width
