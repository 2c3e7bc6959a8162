"""`svibjax verify`."""

from json import dumps

import svibjax
from svibjax.cli.flags import Place
from svibjax.cli.progress import progress_bar


def verify(folder: Place, /, *, json: bool = False) -> int:
    """Name each missing, truncated or altered file of an export. The status is 1 if there is one.

    Args:
        folder: One that `svibjax generate` wrote.
        json: Print JSON.
    """
    with progress_bar("Verifying") as progress:
        found = svibjax.verify(folder, progress=progress)
    if json:
        print(dumps(vars(found) | {"faults": [fault._asdict() for fault in found.faults]}, indent=2))
    elif found.faults:
        print(*(f"{path}: {problem}" for path, problem in found.faults), sep="\n")
        print(
            f"Faults in {folder}: {len(found.faults):,}. Delete any altered file, and run its generate command again."
        )
    else:
        print(f"{folder} is whole: {found.examples:,} examples of {found.task}, in {found.files:,} files.")
    return 0 if found else 1
