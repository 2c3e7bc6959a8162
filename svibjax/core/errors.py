"""The library's error and warning classes, and the checks of user input that raise the error."""

import contextlib
import difflib
import itertools
import numbers
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

MAX_IMAGE_SIDE = 4096

ImageSize = int | Sequence[int]
"""The size of an image in pixels: one side of a square, or (height, width)."""


class SvibjaxError(ValueError):
    """The error that svibjax raises for bad input. Its message names the value, the cause and the remedy.

    It is a `ValueError`, so code that catches `ValueError` catches it too.

    Examples:
        >>> import svibjax
        >>> try:
        ...     svibjax.make("svib/dsprites/S-A", image_size=0)
        ... except svibjax.SvibjaxError as error:
        ...     print(error)
        image_size is 0; use a whole number from 1 to 4,096.
    """


class SvibjaxWarning(UserWarning):
    """The warning that svibjax gives when it can go on, but has left something out or its result may mislead.

    For example, it warns of a mesh whose material file is missing, and of predicted pixels that had to be clamped.

    Examples:
        Treat these warnings as errors within a block:

        >>> import warnings
        >>> import svibjax
        >>> with warnings.catch_warnings(action="error", category=svibjax.SvibjaxWarning):
        ...     task = svibjax.make("svib/dsprites/S-A")
    """


@contextlib.contextmanager
def warning_once() -> Iterator[None]:
    """Show each distinct `SvibjaxWarning` once within a block or a decorated function, however often it is given."""
    usual, said = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if not issubclass(category, SvibjaxWarning) or str(message) not in said:
            said.add(str(message))
            usual(message, category, *place)

    warnings.showwarning = show  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = usual


def unknown_name(what: str, name: object, choices: Iterable[str]) -> SvibjaxError:
    """Build the error for a `name` that is not among `choices`. It lists them and suggests the closest.

    `what` is the noun for the thing that was named, such as "split".
    """
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), by_folded, n=1, cutoff=0.4)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return SvibjaxError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(by_folded.values())}.")


def match_name(what: str, name: object, choices: Iterable[str]) -> str:
    """Return the choice that equals `name`, ignoring letter case and outer spaces, or raise `unknown_name`."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if (folded := str(name).strip().casefold()) not in by_folded:
        raise unknown_name(what, name, by_folded.values())
    return by_folded[folded]


def match_names(what: str, names: object, choices: Sequence[str]) -> tuple[str, ...]:
    """Apply `match_name` to one name or several. Returns the matches without repeats, in the order of `choices`."""
    if not isinstance(names, Iterable):
        raise SvibjaxError(f"{names!r} is no {what} name; give one or a list from: {', '.join(choices)}.")
    matched = {match_name(what, name, choices) for name in ([names] if isinstance(names, str) else names)}
    return tuple(choice for choice in choices if choice in matched)


def check_integer(what: str, value: object, low: int, high: int) -> int:
    """Check that a user's value is a whole number within a range.

    Args:
        what: The name by which the error message refers to the value, such as an option's name.
        value: The value to check. Python and NumPy integers pass; booleans and floats do not.
        low: The least value that is allowed.
        high: The greatest value that is allowed.

    Returns:
        The value as a Python `int`.

    Raises:
        SvibjaxError: If the value is not an integer, or is out of range.

    Examples:
        >>> from svibjax.tasks import check_integer
        >>> check_integer("dots", 5, 1, 9)
        5
        >>> check_integer("dots", 12, 1, 9)
        Traceback (most recent call last):
        svibjax.core.errors.SvibjaxError: dots is 12; use a whole number from 1 to 9.
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise SvibjaxError(f"{what} is {value!r}; use a whole number from {low} to {high:,}.")
    return int(value)


def check_integers(what: str, values: object, low: int, high: int, most: int = 2**16) -> list[int]:
    """Apply `check_integer` to one value or to several, and refuse more than `most` without reading the rest."""
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    checked = [check_integer(what, value, low, high) for value in itertools.islice(several, most + 1)]
    if len(checked) > most:
        raise SvibjaxError(f"{what} is given more than {most:,} times; list fewer.")
    return checked


def check_image_size(size: object) -> tuple[int, int]:
    """Check a user's `image_size`, which is one side or a pair, and return it as (height, width)."""
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise SvibjaxError(f"image_size is {size!r}; give one side, or (height, width).")
    height, width = (check_integer("image_size", side, 1, MAX_IMAGE_SIDE) for side in sides)
    return height, width
