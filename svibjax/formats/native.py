"""What the writers of all published layouts share."""

from typing import Any, NamedTuple

import numpy as np

from svibjax.core.types import Document


class Entry(NamedTuple):
    """One example's files, by their paths in the export, and its row of the tables, which JSON must hold.

    If all the files lie in one `folder` that loaders look for, it appears whole.
    """

    files: dict[str, bytes]
    row: Document | None = None
    folder: str | None = None


def rounded(values: object, digits: int = 6) -> Any:
    """An array as nested lists of short floats."""
    return (np.round(np.asarray(values, np.float64), digits) + 0.0).tolist()


Texts = dict[str, str | list[str]]
"""An example's labels in words."""
