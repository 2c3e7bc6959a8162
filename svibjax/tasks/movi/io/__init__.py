"""MOVi's files: the folders of a Kubric worker, and the shards that object-centric video models read."""

from svibjax.tasks.movi.io.folders import LAYOUT
from svibjax.tasks.movi.io.shards import SHARDS

__all__ = ["LAYOUT", "SHARDS"]
