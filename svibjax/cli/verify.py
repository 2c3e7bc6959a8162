"""`svibjax verify`."""

from json import dumps
from pathlib import Path

from svibjax.cli.options import progress_bar
from svibjax.formats.manifest import read_export
from svibjax.formats.verification import check_export


def verify(folder: Path, /, *, json: bool = False) -> int:
    """Name each missing, truncated or altered file of an export. The status is 1 if there is one.

    Args:
        folder: One that `svibjax generate` wrote.
        json: Print JSON.
    """
    folder = folder.expanduser()
    export, files, faults = read_export(folder), 0, []
    with progress_bar() as progress:
        receipts = -(-export.count // export.unit) + 2
        for checked, found in progress.track(check_export(folder, export), receipts, description="Verifying"):
            files += checked
            faults += found
    if json:
        report = {"task": export.task_id, "examples": export.count, "files": files}
        print(dumps(report | {"faults": [fault._asdict() for fault in faults]}, indent=2))
    elif faults:
        print(*(f"{path}: {problem}" for path, problem in faults), sep="\n")
        print(f"Faults in {folder}: {len(faults):,}. Delete any altered file, and run its generate command again.")
    else:
        print(f"{folder} is whole: {export.count:,} examples of {export.task_id}, in {files:,} files.")
    return 1 if faults else 0
