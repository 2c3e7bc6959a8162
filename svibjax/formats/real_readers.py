"""The readers of real data sets, and which one a folder needs."""

import os
from collections.abc import Callable
from pathlib import Path

from svibjax.formats.real_pairs import RealPairs
from svibjax.formats.spatialsense_reader import is_spatialsense, read_spatialsense
from svibjax.formats.vidvrd_reader import is_vidvrd, read_vidvrd, stupd_label

__all__ = ["Reader", "find_reader", "read_spatialsense", "read_vidvrd", "stupd_label"]

Reader = Callable[[str | os.PathLike[str], str], RealPairs]


def find_reader(folder: str | os.PathLike[str]) -> Reader | None:
    """`read_spatialsense` or `read_vidvrd`, by the folder's layout, or None if it has neither."""
    folder = Path(folder).expanduser()
    return read_spatialsense if is_spatialsense(folder) else read_vidvrd if is_vidvrd(folder) else None
