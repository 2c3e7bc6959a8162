"""Endless batches whose whole state is one position."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.keys import MAX_INDEX, permutation
from svibjax.core.types import Document

STATE_FORMAT = 1
MAX_BATCH = 2**20
MAX_POOL = 2**26

Batch = TypeVar("Batch")


def check_batch_size(batch_size: int, episodes: int | None) -> tuple[int, int | None]:
    pool = None if episodes is None else check_integer("episodes", episodes, 1, MAX_POOL)
    return check_integer("batch_size", batch_size, 1, MAX_BATCH), pool


class Stream(Iterator[Batch]):
    """Made by `Task.stream`. The order of examples does not depend on the batch size."""

    def __init__(
        self, make_batch: Callable[[np.ndarray], Batch], fingerprint: str, batch_size: int, episodes: int | None
    ) -> None:
        self._batch_size, self._episodes = check_batch_size(batch_size, episodes)
        self._make_batch, self._fingerprint = make_batch, fingerprint
        self._position = 0
        self._shuffle: tuple[int, np.ndarray] | None = None

    def __next__(self) -> Batch:
        indices = np.arange(self._batch_size, dtype=np.int64) + self._position
        if self._episodes is not None:
            passes, offsets = np.divmod(indices, self._episodes)
            for number in np.unique(passes).tolist():
                if self._shuffle is None or self._shuffle[0] != number:
                    self._shuffle = number, permutation(self._episodes, "pool", self._fingerprint, number)
                indices[passes == number] = self._shuffle[1][offsets[passes == number]]
        batch = self._make_batch(indices)
        self._position += self._batch_size
        return batch

    def get_state(self) -> Document:
        """The place of the next batch, as a dictionary that JSON can hold."""
        return {
            "format": STATE_FORMAT,
            "fingerprint": self._fingerprint,
            "episodes": self._episodes,
            "position": self._position,
        }

    def set_state(self, state: Mapping[str, object]) -> None:
        """Continue from `get_state()`. The batch size, devices, image size and quality may have changed."""
        if not isinstance(state, Mapping) or "format" not in state:
            raise SvibjaxError(f"{state!r} is no stream state; pass the dictionary that get_state() returned.")
        if state["format"] != STATE_FORMAT:
            raise SvibjaxError(
                f"The stream state has format {state['format']!r} and this svibjax reads {STATE_FORMAT}; "
                "upgrade svibjax."
            )
        if state.get("fingerprint") != self._fingerprint:
            raise SvibjaxError(
                "The stream state was saved from another task, split, alpha or seed; "
                "make the task with the options it had then."
            )
        if state.get("episodes") != self._episodes:
            raise SvibjaxError(
                f"The stream state was saved with episodes={state.get('episodes')} and this stream has "
                f"episodes={self._episodes}; use the same value."
            )
        self._position = check_integer("The stream state's position", state.get("position"), 0, MAX_INDEX - MAX_BATCH)
