"""`StreamDataset`, a task's stream as a PyTorch data set.

A *position* counts the stream's examples, over all ranks. A *global batch* is the batches of all ranks at one step.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Unpack

import jax
import numpy as np
import torch
from jax.sharding import Mesh
from torch.utils.data import IterableDataset, get_worker_info

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.records import Record
from svibjax.core.stream import Stream, StreamState, check_batch_size
from svibjax.core.torch_bridge import as_tensor, refuse_fork, torch_ranks
from svibjax.core.types import Document
from svibjax.io.exports import Shard, check_shard
from svibjax.tasks.task import BatchOptions, Task, remake

_MOST_WORKERS = 128


def _jax_device(wanted: torch.device | None) -> jax.Device:
    """The device on which JAX makes the batches: the GPU that PyTorch uses, if JAX has it, or else JAX's first."""
    refuse_fork()
    if get_worker_info():  # each worker would take GPU memory of its own
        jax.config.update("jax_platforms", "cpu")
        return jax.local_devices()[0]
    if not torch.cuda.is_available():
        return jax.local_devices()[0]
    is_named = wanted is not None and wanted.type == "cuda" and wanted.index is not None
    index = wanted.index if wanted is not None and is_named else torch.cuda.current_device()
    if torch_ranks()[1] > 1:  # otherwise JAX would open every other rank's GPU too
        jax.config.update("jax_cuda_visible_devices", str(index))
    return next((each for each in jax.local_devices() if each.local_hardware_id == index), jax.local_devices()[0])


class StreamDataset(IterableDataset):
    """An endless PyTorch data set of a task's batches, whose tensors share their memory with JAX's arrays.

    Iterate over it directly, or through `DataLoader(dataset, batch_size=None)`. Workers are not needed, as the renderer
    uses all cores, but they give the same batches in the same order. Each further iteration goes on where the last one
    stopped, and skips any batches that its workers had made in advance.

    Under `torch.distributed`, the ranks share each batch of `task.stream(batch_size * ranks)`. A batch is the task's
    record, with a tensor in each field. The added field `stream_position` gives each example's place in the stream.

    Args:
        task: The task. Its `mesh` is not used.
        batch_size: The number of examples in each batch of one rank.
        episodes: None gives fresh examples without end. A number repeats that many, reshuffled on each pass.
        device: The device of the tensors. By default it is the one on which JAX makes them: PyTorch's current GPU if
            JAX has CUDA, and otherwise the CPU. Workers always use the CPU.
        shard: (I, N) takes part I of N of each batch, in place of the part that `torch.distributed` gives this rank.
        **options: The keyword arguments of `Task.batch`, such as `outputs` and `dtype`.

    Examples:
        >>> import svibjax
        >>> from svibjax.pytorch import StreamDataset
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> dataset = StreamDataset(task, 8)
        >>> batch = next(iter(dataset))
        >>> batch.source.shape, batch.source.dtype
        (torch.Size([8, 32, 32, 3]), torch.uint8)
        >>> resumed = StreamDataset(task, 8)
        >>> resumed.set_state(dataset.get_state(batch))
        >>> next(iter(resumed)).stream_position.tolist()
        [8, 9, 10, 11, 12, 13, 14, 15]
    """

    def __init__(
        self,
        task: Task,
        batch_size: int,
        *,
        episodes: int | None = None,
        device: torch.device | str | int | None = None,
        shard: Shard | None = None,
        **options: Unpack[BatchOptions],
    ) -> None:
        if not isinstance(task, Task):
            raise SvibjaxError(f"task is {task!r:.60}; give a task, as svibjax.make returns it.")
        self._batch_size, self._episodes = check_batch_size(batch_size, episodes)
        self._task, self._options, self._device = task, options, None if device is None else torch.device(device)
        self._shard = None if shard is None else check_shard(shard)
        # Workers get a copy of the data set, so only shared memory can tell how far earlier ones have come. Entry
        # [n, i] is about worker i of n, and [0, 0] about this process itself. `_passes` counts the iterations that it
        # has begun, and `_reached` has the position after its last global batch, for even and for odd iterations.
        self._passes = torch.zeros(_MOST_WORKERS + 1, _MOST_WORKERS, dtype=torch.int64).share_memory_()
        self._reached = torch.stack([self._passes] * 2).share_memory_()

    def __getstate__(self) -> Document:
        """A spawned worker is in no process group, so it is told the rank of its parent."""
        return vars(self) | {"_shard": self._shard or (torch_ranks() if torch_ranks()[1] > 1 else None)}

    def _indices(self, position: int, count: int = 1) -> Stream[np.ndarray]:
        """The task's stream at `position`, as batches of `count` example indices."""
        stream = Stream(lambda indices: indices, self._task.fingerprint, count, self._episodes)
        stream.set_state(stream.get_state() | {"position": position})
        return stream

    def __iter__(self) -> Iterator[Record]:
        (part, parts), size, info = self._shard or torch_ranks(), self._batch_size, get_worker_info()
        workers, worker = (info.num_workers, info.id) if info else (0, 0)
        check_integer("num_workers", workers, 0, _MOST_WORKERS)
        if workers and self._device and self._device.type != "cpu":
            raise SvibjaxError(f"Workers cannot hand over tensors on {self._device}; use no workers, or no device=.")
        task = remake(self._task, mesh=Mesh(np.array([_jax_device(self._device)]), ("examples",)))

        # Start after all that earlier iterations have made. Whole rounds are skipped, so each worker keeps its turn.
        global_size, stride = size * parts, size * parts * max(workers, 1)
        self._passes[workers, worker] += 1
        parity, both = int(self._passes[workers, worker]) % 2, self._reached.numpy()
        others, earlier = int(np.delete(both, workers, axis=1).max()), int(both[1 - parity, workers].max())
        ahead, reached = max(earlier - others, 0), both[parity]
        reached[workers, worker] = others + ahead + (-ahead % stride if workers else 0)
        first = int(reached[workers, worker]) + worker * global_size
        indices = self._indices(first, global_size)

        def begin(position: int) -> tuple[int, Record]:
            indices.set_state(indices.get_state() | {"position": position})
            return position, task.batch(next(indices)[part * size : (part + 1) * size], **self._options)

        # JAX renders in the background, so the next batch is begun before this one is waited for.
        for (position, batch), _ in itertools.pairwise(map(begin, itertools.count(first, stride))):
            tensors = {name: as_tensor(field).to(device=self._device) for name, field in batch.items()}
            start = position + part * size
            places = torch.arange(start, start + size, device=tensors["valid"].device)
            reached[workers, worker] = position + global_size
            yield type(batch)(tensors, stream_position=places)

    def get_state(self, batch: Mapping[str, torch.Tensor] | None = None) -> StreamState:
        """Save the stream's position, for `set_state` to restore. All ranks get the same state at the same step.

        Args:
            batch: The last batch that was trained on. It is needed with workers, which make batches in advance.

        Returns:
            A dictionary that JSON can hold, which `Stream.set_state` also takes.

        Raises:
            SvibjaxError: If workers have made batches, and `batch` is not given.
        """
        if batch is not None:
            (part, parts), start = self._shard or torch_ranks(), int(batch["stream_position"].ravel()[0])
            return self._indices(start + (parts - part) * self._batch_size).get_state()
        if self._reached[:, 1:].any():
            raise SvibjaxError("Workers make batches in advance; pass the last one that you used, as get_state(batch).")
        return self._indices(int(self._reached[:, 0, 0].max())).get_state()

    def set_state(self, state: Mapping[str, object]) -> None:
        """Make the next iteration start from a saved position. The batch size, ranks and workers may have changed.

        Args:
            state: A dictionary that `get_state` or `Stream.get_state` returned.

        Raises:
            SvibjaxError: If `state` was saved from a task with other examples, or with another value of `episodes`.
        """
        (stream := self._indices(0)).set_state(state)
        self._passes.zero_()
        self._reached.zero_()[0, 0, 0] = stream.get_state()["position"]
