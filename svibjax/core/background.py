"""Work that runs beside its caller, in order, and never far behind."""

import collections
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Background:
    """One thread, with at most `most` jobs. After one fails no other runs, and the caller gets its error.

    Leaving it as a context waits for the jobs.
    """

    def __init__(self, most: int) -> None:
        self._most, self._thread, self._has_failed = most, ThreadPoolExecutor(1), False
        self._jobs: collections.deque[Future[None]] = collections.deque()

    def _run(self, job: Callable[[], object]) -> None:
        if not self._has_failed:
            self._has_failed = True
            job()
            self._has_failed = False

    def submit(self, job: Callable[[], object]) -> None:
        while self._jobs and (len(self._jobs) >= self._most or self._jobs[0].done()):
            self._jobs.popleft().result()
        self._jobs.append(self._thread.submit(self._run, job))

    def wait(self) -> None:
        while self._jobs:
            self._jobs.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if kind is None:
            self.wait()
