"""What a family provides to be exported as it was published."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from svibjax.formats.sheet import Tile


class Entry(NamedTuple):
    """One example's files, by their paths in the export, and its row of the tables, which JSON must hold.

    If all the files lie in one `folder` that loaders look for, it appears whole.
    """

    files: dict[str, bytes]
    row: Any = None
    folder: str | None = None


class NativeFormat(Protocol):
    """A module. An example is one row of a batch, in NumPy."""

    IMAGE_SIZE: int  # of an export, by default
    OUTPUTS: tuple[str, ...]  # that `entry` needs from `render`; their fields' names start with them
    CREDIT: str

    def tiles(self, task: Any, example: Any) -> list[Tile]:
        """What a preview shows of an example."""

    def texts(self, task: Any, example: Any) -> dict[str, str | list[str]]:
        """Its labels in words."""

    def entry(self, task: Any, index: int, example: Any) -> Entry:
        """Several threads call this at once."""

    def write_tables(self, task: Any, out: Path, rows: Iterator[Any]) -> list[str]:
        """Write the files that list all examples, and give their paths."""

    def read_pictures(self, task: Any, folder: Path, index: int, record: Any) -> dict[str, np.ndarray]:
        """The image and mask fields, from the files of `entry`. `record` has all the other fields."""


def rounded(values: Any, digits: int = 6) -> Any:
    """An array as nested lists of short floats."""
    return (np.round(np.asarray(values, np.float64), digits) + 0.0).tolist()
