"""Exports whose tables list all examples: each example's files go first, then its row; the tables come last.

The rows stay in a hidden folder, so that a run can continue or grow without rendering anything again.
"""

import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from svibjax.core.errors import SvibjaxError
from svibjax.formats.output import write_file

_ROWS = ".svibjax-rows"


def png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(pixels)).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def rounded(values: Any, digits: int = 6) -> Any:
    """An array as nested lists of short floats."""
    return (np.round(np.asarray(values, np.float64), digits) + 0.0).tolist()


def add_entry(out: Path, index: int, files: Mapping[str, bytes], row: Any) -> None:
    """`files` are named relative to `out`, and `row` is anything that JSON holds."""
    for name, content in files.items():
        write_file(out / name, content)
    write_file(out / _ROWS / f"{index:08d}.json", json.dumps(row).encode())


def entry_indices(out: Path) -> set[int]:
    return {int(path.stem) for path in (out / _ROWS).glob("*.json") if path.stem.isdecimal()}


def entry_rows(out: Path) -> Iterator[Any]:
    """In the order of their examples."""
    for index in sorted(entry_indices(out)):
        path = out / _ROWS / f"{index:08d}.json"
        try:
            yield json.loads(path.read_bytes())
        except (OSError, ValueError):
            raise SvibjaxError(f"{path} is damaged; delete it, and run the command again.") from None
