"""Check the numbers of objects that a world's scenes may have, as the keys and options `objects` and `test_objects`."""

import re
from collections.abc import Iterable

from svibjax.core.errors import SvibjaxError, check_integers
from svibjax.tasks.flags import Syntax, parse_names

Counts = int | Iterable[int] | None


def _parse_counts(text: str) -> list[int]:
    """Parse comma-separated object counts, such as "2,3,4"."""
    if not all(re.fullmatch(r"\d{1,9}", number) for number in parse_names(text)):
        raise SvibjaxError(f"{text!r} is no count of objects; give one, or several with commas between, such as 2,3,4.")
    return list(map(int, parse_names(text)))


COUNTS = Syntax("N,N,...", _parse_counts)


def check_counts(name: str, counts: object, most: int) -> tuple[int, ...]:
    """Check one object count or a list of them, from 1 to `most`, and return them sorted without repeats."""
    if not (listed := check_integers(name, counts, 1, most)):
        raise SvibjaxError(f"{name} is empty; give a count from 1 to {most}, or a list of them.")
    return tuple(sorted(set(listed)))


def check_counts_apart(usual: Iterable[int], held_out: Iterable[int]) -> None:
    """Raise if training has a count that `test_objects` keeps for the test split."""
    if both := set(usual) & set(held_out):
        raise SvibjaxError(f"objects and test_objects both have {min(both)}, so it is not held out; keep it in one.")
