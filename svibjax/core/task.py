"""The contract that every task family fulfils."""

import abc
import copy
import hashlib
import json
import operator
import os
from collections.abc import Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import index_words
from svibjax.core.mapping import default_mesh, examples_per_chunk, map_examples
from svibjax.core.records import Record
from svibjax.core.stream import Stream, check_batch_size

Examples = TypeVar("Examples", bound=Record)

_process_that_ran_jax: int | None = None


def _refuse_fork() -> None:
    """JAX hangs in a child that was forked after it started, so fail first."""
    global _process_that_ran_jax
    if _process_that_ran_jax not in (None, os.getpid()):
        raise SvibjaxError(
            "This process was forked after JAX started, and would hang. "
            "Start workers with 'spawn', as in DataLoader(multiprocessing_context='spawn')."
        )
    _process_that_ran_jax = os.getpid()


def _rebuild(kind: type, task_id: str, options: dict[str, Any]) -> "Task":
    return kind(task_id, **options)


class ExampleSampler(Protocol):
    """Makes one example from its index words. It must compare by value, so that tasks share programs."""

    @property
    def retries_often(self) -> bool: ...

    def __call__(self, shared: Any, index: Any, /) -> Any: ...


class Task(abc.ABC, Generic[Examples]):
    """One split of one benchmark task. An example is a pure function of its index.

    Attributes:
        id: The name that `make` takes.
        version: Changes only if the factors or labels of an example do.
        options: The checked options. With `id`, they make the same task again.
        split_sizes: The number of examples in each of the task's splits.
        frames: The names of an example's image fields.
        frames_per_example: The most frames that one example holds.
    """

    version: int
    split_sizes: Mapping[str, int]
    frames: tuple[str, ...]

    def __init__(self, task_id: str, options: dict[str, Any], mesh: Mesh | None) -> None:
        if mesh is not None and not isinstance(mesh, Mesh):
            raise SvibjaxError(f"mesh is {mesh!r}; give a jax.sharding.Mesh, or leave it out to use all devices.")
        self.id, self.options, self._mesh = task_id, options, mesh

    def __len__(self) -> int:
        """The size of the split. Larger indices are valid too: they are further draws from it."""
        return self.split_sizes[self.options["split"]]

    @property
    def frames_per_example(self) -> int:
        return len(self.frames)

    def _frames_drawn(self, batch: Examples) -> Any:
        """How many of a batch's frames are rendered, and not black or held."""
        return len(batch.valid) * self.frames_per_example

    @abc.abstractmethod
    def _sampler(self, alpha: Any) -> tuple[ExampleSampler, Any]:
        """The sampler, and the arrays that it takes as `shared`."""

    @property
    @abc.abstractmethod
    def vocabulary(self) -> Mapping[str, tuple[Any, ...]]:
        """The names behind the integer fields."""

    @property
    @abc.abstractmethod
    def identity(self) -> dict[str, Any]:
        """The options that decide which example an index names."""

    @abc.abstractmethod
    def render(self, scenes: Examples, **options: Any) -> Examples:
        """`scenes` with their pixels added."""

    @property
    def mesh(self) -> Mesh:
        """The devices that batches are split over."""
        _refuse_fork()
        return self._mesh if self._mesh is not None else default_mesh()

    @property
    def _lineage(self) -> str:
        """As much of the id as decides the examples."""
        return self.id

    @property
    def fingerprint(self) -> str:
        """Equal for two tasks exactly when they give the same factors and labels."""
        described = json.dumps([self._lineage, self.version, self.identity], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    def sample(self, indices: Any, *, alpha: Any = None) -> Examples:
        """Factors, geometry and labels, without pixels. Traceable.

        Args:
            indices: One index, a flat array of them, or the `index` field of a batch.
            alpha: Replaces the task's α, and may be traced. It needs a task made with `split_seed`.

        Raises:
            SvibjaxError: If an example is invalid. Inside `jit`, its `valid` is false instead.
        """
        return self._checked(self._sample(indices, alpha))

    def batch(self, indices: Any, *, alpha: Any = None, **options: Any) -> Examples:
        """`render(sample(indices, alpha=alpha), **options)`. Traceable."""
        scenes = self._sample(indices, alpha)
        rendered = self.render(scenes, **options)
        self._checked(scenes)  # after the dispatch above, so that the device does not wait for the host
        return rendered

    def stream(self, batch_size: int, *, episodes: int | None = None, **options: Any) -> Stream[Examples]:
        """Endless batches: of examples 0, 1, 2 and on, or of the first `episodes`, reshuffled on each pass."""
        return Stream(lambda indices: self.batch(indices, **options), self.fingerprint, batch_size, episodes)

    def epoch(self, batch_size: int, *, episodes: int | None = None, **options: Any) -> Iterator[Examples]:
        """Each example of the split (or of its first `episodes`) once, in order.

        The last batch is padded to full size; the added field `present` is false on the padding.
        """
        batch_size, count = check_batch_size(batch_size, episodes)
        count = count or len(self)

        def batch_from(start: int) -> Examples:
            indices = np.arange(start, start + batch_size)
            batch = self.batch(np.minimum(indices, count - 1), **options)
            return batch.replace(present=jax.device_put(indices < count, batch.valid.sharding))

        return map(batch_from, range(0, count, batch_size))

    def __getitem__(self, index: int) -> Examples:
        """One example as NumPy arrays."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"Index {index} is outside the {len(self):,} examples of {self.id}.")
        task = self
        if self.mesh.is_multi_process:  # the other processes are not asking for it
            task = copy.copy(self)
            task._mesh = Mesh(np.array(jax.local_devices()[:1]), ("examples",))
        return jax.tree.map(
            lambda field: np.array(field)[0, ...], jax.device_get(task.batch([operator.index(index) % len(self)]))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.id, self.options)

    def __repr__(self) -> str:
        return f"svibjax.make({self.id!r}, {', '.join(f'{name}={value!r}' for name, value in self.options.items())})"

    def _pixel_options(self, image_size: Any, quality: str | None) -> dict[str, Any]:
        """Those of one call to `render`, with the task's own in place of None."""
        given = {"image_size": image_size, "quality": quality}
        return {name: self.options[name] if value is None else value for name, value in given.items()}

    def _sample(self, indices: Any, alpha: Any) -> Examples:
        mesh = self.mesh
        words, is_bare = index_words(indices)
        sampler, shared = self._sampler(alpha)
        scenes = map_examples(sampler, mesh, examples_per_chunk(mesh, sampler.retries_often), shared, words)
        return scenes.select(0) if is_bare else scenes

    def _checked(self, scenes: Examples) -> Examples:
        if not isinstance(scenes.valid, jax.core.Tracer):
            for valid, index in zip(scenes.valid.addressable_shards, scenes.index.addressable_shards, strict=True):
                if not np.all(is_valid := jax.device_get(valid.data)):
                    high, low = jax.device_get(index.data)[~is_valid][0].tolist()
                    raise SvibjaxError(
                        f"Example {high << 32 | low} of {self.id} has no valid scene; leave that index out."
                    )
        return scenes
