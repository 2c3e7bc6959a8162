"""Turn a task's options into command-line flags, each with a name, a help text and a parser."""

import dataclasses
import re
import typing
from collections.abc import Callable
from typing import NamedTuple

from svibjax.core.errors import SvibjaxError, check_image_size


class Syntax(NamedTuple):
    """How the text of a command-line flag becomes an option's value. Pass it to `option` as `syntax`.

    Attributes:
        metavar: The placeholder that `--help` shows for the value.
        parse: Turns the text into the value, or raises a `SvibjaxError` that says what is wanted.

    Examples:
        >>> from svibjax.tasks import Syntax
        >>> Syntax("NAME+NAME", lambda text: text.split("+")).parse("red+blue")
        ['red', 'blue']
    """

    metavar: str
    parse: Callable[[str], object]


def parse_size(text: str) -> tuple[int, int]:
    """Parse "128" or "96x128" as (height, width)."""
    if not (sides := re.fullmatch(r"\s*(-?\d{1,9})(?:\s*[xX×,]\s*(-?\d{1,9}))?\s*", text)):
        raise SvibjaxError(
            f"--image-size is {text!r}; give one side in pixels, such as 128, or height x width, such as 96x128."
        )
    return check_image_size((int(sides[1]), int(sides[2] or sides[1])))


def parse_names(text: str) -> list[str]:
    """Split a comma-separated list, dropping spaces and empty items."""
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_frames(text: str) -> list[int]:
    """Parse comma-separated frame numbers, such as "0,14,29"."""
    if not all(re.fullmatch(r"\d{1,9}", number) for number in parse_names(text)):
        raise SvibjaxError(f"--frames is {text!r}; give frame numbers with commas between, such as 0,14,29.")
    return list(map(int, parse_names(text)))


SIZE, NAMES, FRAME_NUMBERS = (
    Syntax("P|HxW", parse_size),
    Syntax("NAME,NAME,...", parse_names),
    Syntax("N,N,...", parse_frames),
)


class Flag(NamedTuple):
    """A command-line flag that sets `option`. `syntax` is None for a switch, which takes no value."""

    option: str
    help: str
    syntax: Syntax | None


def _plain_syntax(flag: str, annotation: object) -> Syntax | None:
    """The syntax for an option annotated as int, float or str, or None for a bool, which becomes a switch."""
    kinds = [kind for kind in (bool, int, float, str) if kind in (annotation, *typing.get_args(annotation))]
    if not kinds:
        raise TypeError(f"the option {flag} is no bool, int, float or str; give it a syntax, or flag=False")
    kind = float if float in kinds else kinds[0]

    def parse(text: str) -> object:
        try:
            return kind(text)
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise SvibjaxError(f"--{flag.replace('_', '-')} is {text!r}; give {wanted}.") from None

    return None if kind is bool else Syntax(kind.__name__.upper(), parse)


def flags_of(options_type: type) -> dict[str, Flag]:
    """The flags of an `Options` class, by flag name. The names have underscores, not hyphens."""
    annotations, flags = typing.get_type_hints(options_type), {}
    for field in dataclasses.fields(options_type):
        if name := field.metadata.get("flag", True):
            name = field.name if name is True else name
            syntax = field.metadata.get("syntax") or _plain_syntax(name, annotations[field.name])
            flags[name] = Flag(field.name, field.metadata.get("help", ""), syntax)
    return flags
