"""`Stream`, an endless iterator of batches that can be saved and resumed from a single position."""

from collections.abc import Callable, Iterator, Mapping
from typing import Self, TypedDict, TypeVar

import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.keys import MAX_INDEX, permutation
from svibjax.core.torch_bridge import declare_iterable_dataset, refuse_copies_in_workers

STATE_FORMAT = 1
MAX_BATCH = 2**20
MAX_POOL = 2**26

Batch = TypeVar("Batch")


class StreamState(TypedDict):
    """What `Stream.get_state` saves."""

    format: int
    fingerprint: str
    episodes: int | None
    position: int


def check_batch_size(batch_size: int, episodes: int | None) -> tuple[int, int | None]:
    """Check a batch size and, unless it is None, the number of examples to visit. Return both as Python integers."""
    pool = None if episodes is None else check_integer("episodes", episodes, 1, MAX_POOL)
    return check_integer("batch_size", batch_size, 1, MAX_BATCH), pool


class Stream(Iterator[Batch]):
    """An endless iterator over batches of a task's examples. Make one with `Task.stream`.

    The order of the examples does not depend on the batch size. To resume after a restart, save `get_state()` with the
    checkpoint, and pass it to `set_state` on a new stream.

    Args:
        make_batch: Makes the batch of the examples with the given int64 indices.
        fingerprint: The hash that identifies the task's examples. It seeds the shuffles, and tells whether a saved
            state is of this task.
        batch_size: The number of examples in each batch.
        episodes: None yields the examples 0, 1, 2 and so on. A number repeats that many examples, from 0 on, in a new
            random order on each pass.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> stream = task.stream(8)
        >>> next(stream).source.shape
        (8, 32, 32, 3)
        >>> resumed = task.stream(8)
        >>> resumed.set_state(stream.get_state())
        >>> next(resumed).index[:, 1].tolist()
        [8, 9, 10, 11, 12, 13, 14, 15]
    """

    def __init__(
        self, make_batch: Callable[[np.ndarray], Batch], fingerprint: str, batch_size: int, episodes: int | None
    ) -> None:
        self._batch_size, self._episodes = check_batch_size(batch_size, episodes)
        self._make_batch, self._fingerprint = make_batch, fingerprint
        self._position = 0
        self._shuffle: tuple[int, np.ndarray] | None = None  # the current pass's number, and its order of examples
        declare_iterable_dataset(Stream)

    def __iter__(self) -> Self:
        refuse_copies_in_workers(self)
        return self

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

    def get_state(self) -> StreamState:
        """Save the stream's position, for `set_state` to restore.

        Returns:
            A dictionary that JSON can hold. It has the state's `format`, the task's `fingerprint`, the stream's
            `episodes`, and `position`, which is the number of examples that have been yielded.
        """
        return {
            "format": STATE_FORMAT,
            "fingerprint": self._fingerprint,
            "episodes": self._episodes,
            "position": self._position,
        }

    def set_state(self, state: Mapping[str, object]) -> None:
        """Continue from a saved position. The batch size, devices, image size and quality may have changed.

        Args:
            state: A dictionary that `get_state` returned.

        Raises:
            SvibjaxError: If `state` is not a stream's state, or was saved from a task with other examples, or with
                another value of `episodes`.
        """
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
