"""What the rest of the package needs in order to serve a program that uses PyTorch.

Importing PyTorch takes seconds, and it is optional. So these functions use it only if the program has imported it.
"""

import os
import sys
import types
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax._src.xla_bridge import backends_are_initialized  # every public way to ask would start JAX

from svibjax.core.errors import SvibjaxError, SvibjaxWarning
from svibjax.core.records import Record

if TYPE_CHECKING:
    import torch

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_forks = types.SimpleNamespace(jax_has_started=False, would_hang=False)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: setattr(_forks, "jax_has_started", backends_are_initialized()),
        after_in_child=lambda: setattr(_forks, "would_hang", _forks.jax_has_started),
    )


def refuse_fork() -> None:
    """Raise in a process that was forked after JAX started, where any use of JAX would hang."""
    if _forks.would_hang:
        raise SvibjaxError(
            "This process was forked after JAX started, and would hang. "
            "Start workers with 'spawn', as in DataLoader(multiprocessing_context='spawn'), or use no workers."
        )


def share_gpu_memory() -> None:
    """Have JAX take a GPU's memory as it needs it, and not three quarters at once, unless the user has chosen."""
    if _PREALLOCATE in os.environ:
        return
    if backends_are_initialized() and jax.default_backend() == "gpu":
        warnings.warn(
            "JAX has started, and reserves three quarters of the GPU's memory. To leave that to PyTorch, import "
            f"svibjax.pytorch before any use of JAX, or set {_PREALLOCATE}=false.",
            SvibjaxWarning,
            stacklevel=2,
        )
    os.environ[_PREALLOCATE] = "false"


def torch_ranks() -> tuple[int, int]:
    """This process's rank in `torch.distributed` and the number of ranks, or (0, 1) without a process group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def as_numpy(array: Any) -> np.ndarray:
    """Convert an array to NumPy. A PyTorch tensor may have a gradient, lie on a GPU or hold floats of any width."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        is_narrow = array.is_floating_point() and array.itemsize < 4  # NumPy has no bfloat16
        return (array.float() if is_narrow else array).numpy(force=True)
    return np.asarray(array)


def as_tensor(array: Any) -> "torch.Tensor":
    """View a JAX array as a tensor on the same device, by DLPack. An array that DLPack cannot pass is copied."""
    torch = sys.modules["torch"]
    if isinstance(array, jax.Array) and (device := array.addressable_shards[0].device).platform in ("cpu", "gpu"):
        return torch.from_dlpack(array if len(array.devices()) == 1 else jax.device_put(array, device))
    return array if isinstance(array, torch.Tensor) else torch.from_numpy(np.array(array))


class BatchedExamples(Sequence[Any]):
    """Examples that were made as one batch. PyTorch's default collation takes that batch, and stacks nothing."""

    def __init__(self, batch: Record) -> None:
        self.batch = batch
        if (module := sys.modules.get("torch.utils.data._utils.collate")) is not None:
            module.default_collate_fn_map[Record] = _collate  # the documented way to extend `default_collate`

    def __len__(self) -> int:
        return len(self.batch.valid)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        return type(self.batch)({name: np.array(jax.device_get(field)[row]) for name, field in self.batch.items()})


def _collate(examples: Sequence[Record], *, collate_fn_map: dict[type, object]) -> object:
    if isinstance(examples, BatchedExamples):
        return type(examples.batch)({name: as_tensor(field).cpu() for name, field in examples.batch.items()})
    others = {kind: collate for kind, collate in collate_fn_map.items() if kind is not Record}
    return sys.modules["torch.utils.data._utils.collate"].collate(examples, collate_fn_map=others)


def declare_iterable_dataset(kind: type) -> None:
    """Make a `DataLoader` iterate over the instances of a class, instead of indexing them."""
    if (module := sys.modules.get("torch.utils.data")) is not None:
        module.IterableDataset.register(kind)


def refuse_copies_in_workers(stream: object) -> None:
    """Raise if `stream` is the data set of a `DataLoader` with several workers, which would each give its batches."""
    module = sys.modules.get("torch.utils.data")
    if module and (worker := module.get_worker_info()) and worker.num_workers > 1 and worker.dataset is stream:
        raise SvibjaxError(
            "Each worker of the DataLoader would give the same batches of this stream; "
            "use svibjax.pytorch.StreamDataset, or no workers."
        )
