"""Read the TOML files in which users define worlds and benchmark suites."""

import os
import tomllib
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.files.text_rows import read_text

_MAX_BYTES = 2**20


def names_a_file(task: object) -> bool:
    """Whether an argument that takes a task id was given the path of a TOML definition instead."""
    return isinstance(task, os.PathLike) or (isinstance(task, str) and task.strip().casefold().endswith(".toml"))


def read_definition(path: Path) -> Document:
    """Parse a TOML file of at most 1 MiB."""
    if os.path.isfile(path) and path.stat().st_size > _MAX_BYTES:  # noqa: PTH113 (it never raises)
        raise SvibjaxError(f"{path} is larger than 1 MiB, which no world or suite is; check the path.")
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        remedy = (
            "It has no-break spaces, as text copied from a web page may; replace them with plain ones"
            if "\xa0" in text
            else 'Mend it; text goes in straight quotes, as in rule = "color = shape"'
        )
        raise SvibjaxError(f"{path} is not valid TOML: {error}. {remedy}.") from None
