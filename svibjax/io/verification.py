"""Check an export's files against its receipts, the small files that record their sizes and checksums."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import PathLike, Progress
from svibjax.files.output import inside
from svibjax.files.stores import as_path, each_in, is_file, is_remote, names_in, reporting_store_errors
from svibjax.io.manifest import MANIFEST, Export, mix_parts, read_export
from svibjax.io.receipts import FINISHED, Receipt, find_receipt, receipt_path, receipt_starts, stamp_file

_DATA_SUFFIXES = (".parquet", ".array_record", ".tar")


class Fault(NamedTuple):
    """A damaged part of an export: a file's path within it or a range of examples, and what is wrong in words."""

    path: str
    problem: str


@dataclasses.dataclass(frozen=True)
class Verification:
    """The result of `verify`. It is truthy if the export is intact.

    Attributes:
        task: The id of the exported task.
        examples: The number of examples that the export should have.
        files: The number of files that were checked.
        faults: Each missing, truncated, altered or unlisted file.
    """

    task: str
    examples: int
    files: int
    faults: tuple[Fault, ...]

    def __bool__(self) -> bool:
        return not self.faults


def _file_faults(folder: Path, receipt: Receipt) -> Iterator[Fault]:
    for name, (size, digest) in receipt.files.items():
        try:
            found = stamp_file(inside(folder, name))
        except FileNotFoundError:
            yield Fault(name, "missing")
        except OSError as error:
            if is_remote(folder):
                raise
            yield Fault(name, f"unreadable: {error.strerror}")
        else:
            if found != [size, digest]:
                yield Fault(name, f"truncated to {found[0]:,} of {size:,} bytes" if found[0] < size else "altered")


def _check_receipts(folder: Path, export: Export, starts: list[int]) -> Iterator[tuple[int, list[Fault]]]:
    """Yield the number of files checked and the faults found, for each receipt and then for unlisted data files.

    `starts` names the receipts that are there. Consecutive missing receipts are reported as one fault.
    """
    if not export.has_receipts:
        raise SvibjaxError(
            f"{folder} is in format 1, which has no checksums; run its generate command again to add them."
        )
    listed, expected = set(), 0

    def check(name: int | str) -> tuple[int | str, Receipt | None, list[Fault]]:
        receipt = find_receipt(folder, name)
        return name, receipt, list(_file_faults(folder, receipt)) if receipt else []

    names: list[int | str] = [*starts, FINISHED]
    for name, receipt, found in each_in(folder, check, names):
        start = name if isinstance(name, int) else export.count
        faults = [Fault(f"examples {expected:,} to {start - 1:,}", "missing")] if expected < start else []
        expected = start + export.unit
        wanted = min(export.unit, export.count - name) if isinstance(name, int) else export.count
        if receipt is not None:
            faults += found
            listed |= {each for each in receipt.files if each.endswith(_DATA_SUFFIXES)}
        if receipt is None or receipt.count < wanted:
            path = receipt_path(folder, name)
            problem = "altered" if receipt is None and path.exists() else "missing, as the export is unfinished"
            faults.append(Fault(path.relative_to(folder).as_posix(), problem))
        yield len(receipt.files) if receipt else 0, faults
    # A data file that no receipt lists is a fault too, because a data loader would read it.
    present = {f"data/{name}" for name in names_in(folder / "data") if name.endswith(_DATA_SUFFIXES) and name[0] != "."}
    yield 0, [Fault(name, "in no receipt") for name in sorted(present - listed)]


def _verify_mix(parts: list[Path], progress: Progress | None) -> Verification:
    """Verify each part of a mix, and join the results."""
    found, faults = [], []
    for done, part in enumerate(parts, 1):
        if is_file(part / MANIFEST):
            found.append(verify(part))
            faults += [Fault(f"{part.name}/{path}", problem) for path, problem in found[-1].faults]
        else:
            faults.append(Fault(part.name, "missing"))
        if progress:
            progress(done, len(parts))
    tasks = ", ".join(dict.fromkeys(each.task for each in found))
    return Verification(tasks, sum(each.examples for each in found), sum(each.files for each in found), tuple(faults))


def verify(folder: PathLike, *, progress: Progress | None = None) -> Verification:
    """Check every file of an export against its recorded size and SHA-256.

    Args:
        folder: The folder of an export or a mix, on a disk or at a gs:// or s3:// URL.
        progress: Called with the number of receipts checked so far and their total. A receipt lists the checksums of
            one example in the native format, or of one data file in the other formats.

    Returns:
        A result that is truthy if the export is intact. Its `faults` give the `path` and `problem` of each missing,
            truncated or altered file. It also has the `task` id and the numbers of `examples` and `files`.

    Raises:
        SvibjaxError: If the folder is not an export, or has manifest format 1, which recorded no checksums.

    Examples:
        >>> import os
        >>> import svibjax
        >>> bool(svibjax.verify("captions"))
        True
        >>> os.remove("captions/images/test-00000002.jpg")
        >>> svibjax.verify("captions").faults
        (Fault(path='images/test-00000002.jpg', problem='missing'),)
    """
    with reporting_store_errors(folder := as_path(folder)):
        if parts := mix_parts(folder):
            return _verify_mix(parts, progress)
        export, files, faults = read_export(folder), 0, []
        starts = [start for start in receipt_starts(folder) if start in range(0, export.count, export.unit)]
        for done, (checked, found) in enumerate(_check_receipts(folder, export, starts), 1):
            files += checked
            faults += found
            if progress:
                progress(done, len(starts) + 2)
    return Verification(export.task_id, export.count, files, tuple(faults))
