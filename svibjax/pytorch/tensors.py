"""Copy a batch to PyTorch, as a model needs to do with the batch that a scorer gives it."""

from typing import TypeVar

import jax
import torch

from svibjax.core.torch_bridge import as_tensor

Arrays = TypeVar("Arrays")


def to_torch(arrays: Arrays, device: torch.device | str | int | None = None) -> Arrays:
    """Copy a batch, or one array, to PyTorch tensors. The copy may be changed in place, which a JAX array must not be.

    Args:
        arrays: A JAX or NumPy array; or a record, dictionary, list or tuple of them.
        device: The device to put the tensors on. By default each stays on the device of its array.

    Returns:
        The same container, with a tensor of the same shape and dtype for each array.

    Examples:
        >>> import svibjax
        >>> from svibjax.pytorch import to_torch
        >>> batch = next(svibjax.make("svib/dsprites/S-A", image_size=32).epoch(8))
        >>> to_torch(batch).source.dtype
        torch.uint8
    """
    return jax.tree.map(lambda array: as_tensor(array).to(device=device, copy=True), arrays)
