"""Batches as PyTorch tensors. This needs the extra `pytorch`.

Importing this package keeps JAX from reserving most of a GPU's memory, so import it before any other use of JAX.
"""

from svibjax.core.torch_bridge import share_gpu_memory

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("svibjax.pytorch needs PyTorch; install the extra svibjax[pytorch].") from error

from svibjax.pytorch.streams import StreamDataset
from svibjax.pytorch.tensors import to_torch

share_gpu_memory()

__all__ = ["StreamDataset", "to_torch"]
