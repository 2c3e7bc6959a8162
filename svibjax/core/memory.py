"""How much of the host's memory this process may use."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from svibjax.core.errors import SvibjaxError

_PROCESS, _GROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def _group_limits() -> Iterator[int]:
    """The limits of this process's control group and of the groups above it, as a container or Slurm sets them."""
    for line in (_PROCESS / "cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # in version 1, and in version 2
        for folder in (Path(group), *Path(group).parents) if controllers in ("", "memory") else ():
            with contextlib.suppress(OSError, ValueError):  # no limit is written as "max"
                yield int((_GROUPS / controllers / folder.relative_to("/") / name).read_text())


def host_memory() -> float:
    """The least of the machine's memory, its control group's limit and what `ulimit -v` leaves, in bytes."""
    if sys.platform == "win32":
        return math.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES")]
    with contextlib.suppress(OSError):  # only Linux has these files
        if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(addresses - page * int((_PROCESS / "statm").read_text().split()[0]))
        limits += _group_limits()
    return min(limits)


def check_memory(what: str, needed: float, remedy: str, capacity: float | None = None) -> None:
    """Refuse work that needs more bytes than `capacity`, which by default is `host_memory()`."""
    if needed > (capacity := host_memory() if capacity is None else capacity):
        raise SvibjaxError(
            f"{what} would take {needed / 1e9:,.1f} GB, and there is room for {capacity / 1e9:,.1f} GB; {remedy}."
        )
