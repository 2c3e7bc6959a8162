"""Check which export and which model a file's replies come from. The rows that `ask` writes record both.

An export's recipe is the part of its manifest that determines its files: the task, its version and its options.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.files.text_rows import Row

_DIGEST = re.compile(r"[0-9a-f]{16}")
_SWITCHES = ("blind", "reasoning", "video", "constrained")
_FORMAT_KEYS = ("layout", "rationale", "image_format")  # the keys of a recipe that affect no question and no answer


class Digests(NamedTuple):
    """Two digests of an export's recipe. `ask` writes both into each row, to tie the reply to its export.

    Attributes:
        export: Equal for two exports that have the same image files.
        questions: Equal for two exports of the same examples, even in different formats.
    """

    export: str
    questions: str

    @classmethod
    def of(cls, recipe: Document) -> "Digests":
        parts = recipe, {name: value for name, value in recipe.items() if name not in _FORMAT_KEYS}
        return cls(*(hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()[:16] for part in parts))


def is_from_ask(record: Row) -> bool:
    """Whether `ask` wrote a row. Only then do columns such as `status`, `model` and `rotation` have its meanings."""
    return bool(_DIGEST.fullmatch(record.text("export")))


def check_export(records: Sequence[Row], digests: Digests | None) -> None:
    """Refuse replies that were made for another export. `digests` is None if the questions are not in an export."""
    for record in filter(is_from_ask, records):
        if digests is None:
            raise SvibjaxError(
                f"{record.place} is a reply to an export, and the references are in none, so they cannot be matched; "
                "name the folder that `svibjax ask` was given, with its hidden files."
            )
        if record.text("export") != digests.export and record.text("questions") != digests.questions:
            raise SvibjaxError(
                f"{record.place} is a reply to another export, whose questions or pictures differ though the ids are "
                "alike; name the folder that `svibjax ask` was given."
            )


def _model_as_asked(record: Row) -> str:
    """The name of a row's model, followed by the settings of `ask` that are not at their defaults."""
    notes = [name for name in _SWITCHES if record.text(name).casefold() == "true"]
    if system := record.text("system"):
        notes.append(f"system prompt {hashlib.sha256(system.encode(errors='replace')).hexdigest()[:6]}")
    if (temperature := record.text("temperature").removesuffix(".0")) not in ("", "0"):
        notes.append(f"temperature {temperature}")
    return record.text("model") + f" ({', '.join(notes)})" * bool(notes)


def model_of(records: Sequence[Row], path: Path) -> str:
    """The name of the model that `ask` recorded, or else the file's name. A file with two models is refused."""
    names = set(map(_model_as_asked, filter(is_from_ask, records)))
    if len(names) > 1:
        first, second, *_ = sorted(names)
        raise SvibjaxError(f"{path} holds replies of {first!r} and of {second!r}; keep each model's in its own file.")
    return names.pop() if names else path.name
