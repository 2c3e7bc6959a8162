"""A receipt is written after the files that it lists, and says that some examples are whole.

Each has its own file, so writers of different examples never touch the same one.
"""

import base64
import dataclasses
import hashlib
import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.formats.manifest import BOOKKEEPING
from svibjax.formats.output import inside, read_bounded, write_file

FINISHED = "finished"  # the receipt of the tables and the manifest
_LARGEST = 2**26


@dataclasses.dataclass(frozen=True)
class Receipt:
    """`files` maps each path within the export to its size and SHA-256.

    A native example also keeps its `row` of the tables, and its `record`: every field but the pictures.
    """

    count: int
    files: Document
    row: Document | None = None
    record: Document | None = None

    def is_on_disk(self, folder: Path) -> bool:
        """By the files' sizes alone."""
        try:
            return all(inside(folder, name).stat().st_size == size for name, (size, _) in self.files.items())
        except OSError:
            return False


def stamp(content: bytes) -> list[int | str]:
    return [len(content), hashlib.sha256(content).hexdigest()]


def stamp_file(path: Path) -> list[int | str]:
    with path.open("rb") as file:
        return [path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest()]


def receipt_path(folder: Path, name: int | str) -> Path:
    """`name` is the first example's index, or `FINISHED`."""
    return folder / BOOKKEEPING / f"{name:0>8}.json"


def receipt_starts(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in (folder / BOOKKEEPING).glob("*.json") if path.stem.isdecimal())


def _digest(fields: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def write_receipt(folder: Path, name: int | str, receipt: Receipt, *, durable: bool = False) -> None:
    fields = vars(receipt)
    write_file(receipt_path(folder, name), json.dumps(fields | {"sha256": _digest(fields)}).encode(), durable=durable)


def find_receipt(folder: Path, name: int | str) -> Receipt | None:
    """None if it is absent or damaged."""
    try:
        fields = json.loads(read_bounded(receipt_path(folder, name), _LARGEST))
        if fields.pop("sha256") != _digest(fields):
            return None
        receipt = Receipt(**fields)
        is_sound = type(receipt.count) is int and all(type(size) is int for size, _ in receipt.files.values())
        return receipt if is_sound else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def read_receipt(folder: Path, name: int | str) -> Receipt:
    if (receipt := find_receipt(folder, name)) is None:
        raise SvibjaxError(
            f"{receipt_path(folder, name)} is missing or damaged; run the command that generated {folder} again."
        )
    return receipt


def pack_record(record: Mapping[str, object]) -> Document:
    """Arrays as JSON, bit for bit."""
    arrays = {name: np.asarray(field) for name, field in sorted(record.items())}
    content = zlib.compress(b"".join(array.tobytes() for array in arrays.values()))
    fields = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    return {"fields": fields, "bytes": base64.b64encode(content).decode()}


def unpack_record(packed: Document, place: Path) -> dict[str, np.ndarray]:
    try:
        content, start, record = zlib.decompressobj().decompress(base64.b64decode(packed["bytes"]), _LARGEST), 0, {}
        for name, (kind, shape) in packed["fields"].items():
            record[name] = np.frombuffer(content, np.dtype(kind), math.prod(shape), start).reshape(shape).copy()
            start += record[name].nbytes
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, zlib.error):
        raise SvibjaxError(f"{place} holds no readable record; delete it, and generate the export again.") from None
    return record
