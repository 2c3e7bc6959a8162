"""Data loaders. A task's batches are generated inside the jitted step, and a folder's are read on the host."""

import abc
import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from svibjax.baselines.models import Baseline
from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import index_words
from svibjax.core.mapping import default_mesh
from svibjax.evaluation.problem import PICTURES, Request, Rows, Shape, Table, resized
from svibjax.io.dataset import Dataset
from svibjax.io.manifest import is_export
from svibjax.tasks.task import Task

_KEPT_BYTES = 2**32  # the size limit of the cache of decoded examples


def mesh_for(batch_size: int) -> Mesh:
    """The device mesh over which a batch is split. A single process leaves devices out to divide it evenly."""
    devices = default_mesh().devices
    count = max(number for number in range(1, len(devices) + 1) if batch_size % number == 0)
    if count < len(devices) and jax.process_count() > 1:
        raise SvibjaxError(
            f"{len(devices)} devices cannot share a batch of {batch_size}; set --batch-size to a multiple of that."
        )
    return Mesh(devices[:count], ("examples",))


class Loader(abc.ABC):
    """Supplies batches in two steps: `load` runs on the host, and `inputs` finishes the batch inside a jitted function.

    Attributes:
        shape: The sizes and vocabularies of the data.
        count: The number of examples.
        shared: Arrays that `inputs` needs for every batch, such as the sampler's key.
    """

    shape: Shape
    count: int
    shared: PyTree = None

    def __init__(self, baseline: Baseline, mesh: Mesh) -> None:
        self.baseline, self.mesh = baseline, mesh

    def load(self, indices: np.ndarray) -> PyTree:
        """Load the examples with these indices for `inputs`, sharded over the mesh. Each process loads its own rows."""
        own = self._load(indices.reshape(jax.process_count(), -1)[jax.process_index()])
        return jax.make_array_from_process_local_data(NamedSharding(self.mesh, PartitionSpec("examples")), own)

    @abc.abstractmethod
    def _load(self, indices: np.ndarray) -> PyTree: ...

    @abc.abstractmethod
    def inputs(self, loaded: PyTree, shared: PyTree = None) -> Rows:
        """Turn the result of `load` into a model's inputs, with a mask `valid`. This is traceable.

        Pass `self.shared` as `shared` to make it an argument of the compiled program. Otherwise it is a constant in it.
        """

    def _shown(self, rows: Rows) -> Rows:
        """Drop the inputs that the baseline does not use."""
        return {name: field for name, field in rows.items() if name not in self.baseline.hidden}


class TaskLoader(Loader):
    """Generates examples on the devices. `load` only passes their indices on."""

    def __init__(self, baseline: Baseline, task: Task) -> None:
        task.check_current()
        super().__init__(baseline, task.mesh)
        self.task, self.shape, self.count = task, baseline.problem.shape(task), len(task)
        self.shared = task.sampler(None)[1]

    def _load(self, indices: np.ndarray) -> PyTree:
        return index_words(indices)[0]

    def inputs(self, loaded: PyTree, shared: PyTree = None) -> Rows:
        problem, draws = self.baseline.problem, self.baseline.needs_pixels
        scenes = self.task.sample(loaded) if shared is None else self.task.sample_unchecked(loaded, None, shared)
        if self.baseline.annotations:
            rows = self._shown(problem.annotated_inputs(self.task, scenes, self.baseline.annotations))
        else:
            rows = self._shown(problem.inputs(self.task, problem.render(self.task, scenes) if draws else scenes))
        # Labels are sampled before any geometry. For a model that reads no geometry, `valid` must not depend on it, so
        # that the compiler can drop that part of the sampler.
        return rows | {"valid": scenes.valid if draws or "boxes" in rows else jnp.ones_like(scenes.valid)}


class TableLoader(Loader):
    """Reads stored examples on the host, and caches the ones that it has decoded."""

    def __init__(self, baseline: Baseline, table: Table, mesh: Mesh) -> None:
        super().__init__(baseline, mesh)
        self.shape, self.count = table.shape, table.count
        first = self._shown(table.example(0))
        kept = _KEPT_BYTES // (1024 + sum(np.asarray(field).nbytes for field in first.values()))
        self._example = functools.lru_cache(kept)(lambda index: self._shown(table.example(index)))

    def _load(self, indices: np.ndarray) -> PyTree:
        if self.baseline.needs_pixels:
            with ThreadPoolExecutor() as threads:
                examples = list(threads.map(self._example, indices.tolist()))
        else:
            examples = list(map(self._example, indices.tolist()))
        rows = {name: np.stack([example[name] for example in examples]) for name in examples[0]}
        return rows | {"valid": np.ones(len(indices), bool)}

    def inputs(self, loaded: PyTree, shared: PyTree = None) -> Rows:
        return loaded


def _export_table(baseline: Baseline, export: Dataset, side: int) -> Table:
    """Present an export as a table of a baseline's inputs, with its images resized to `side`."""
    height, width = export.task.options["image_size"]
    if height != width:
        raise SvibjaxError(f"{export!r} has images of {height} × {width}; the models need a square export.")
    inputs = baseline.problem.one_example(export.task)

    def example(index: int) -> Rows:
        rows = inputs(export[index].select(None))
        return {name: resized(field, side) if name in PICTURES else field for name, field in rows.items()}

    return Table(dataclasses.replace(baseline.problem.shape(export.task), side=side), len(export), example)


def folder_loader(baseline: Baseline, folder: Path, task: Task | None, split: str, side: int, mesh: Mesh) -> Loader:
    """Make the loader of an export, which is read whole, or of the part `split` of a published dataset's folder."""
    if is_export(folder):
        table = _export_table(baseline, Dataset(folder), side)
    else:
        table = baseline.problem.published(Request(folder, task, split, side, baseline.needs_pixels))
    if not table.count:
        raise SvibjaxError(f"{folder} holds no examples for the split {split!r}; name another folder or split.")
    return TableLoader(baseline, table, mesh)
