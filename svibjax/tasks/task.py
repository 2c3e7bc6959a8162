"""`Task`, the base class of all tasks: sampling, rendering, streams and the hooks that a family overrides."""

import abc
import copy
import hashlib
import json
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, NoReturn, Protocol, Self, TypeVar, Unpack

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import PyTree

from svibjax.core.errors import ImageSize, SvibjaxError, match_name, unknown_name
from svibjax.core.keys import index_words, root_key
from svibjax.core.mapping import default_mesh, examples_per_chunk, map_examples
from svibjax.core.records import Record
from svibjax.core.stream import Stream, check_batch_size
from svibjax.core.task import _rebuild
from svibjax.core.torch_bridge import BatchedExamples, refuse_fork
from svibjax.core.types import Alpha, Document, ExampleIndices, FactorValue, Tensor
from svibjax.renderers.rendering import Frame
from svibjax.renderers.scene import Scene
from svibjax.renderers.sprites import Sprites
from svibjax.tasks.options import Options
from svibjax.tasks.rendering import Frames, RenderOptions, RenderRequest, render_stills

Examples = TypeVar("Examples", bound=Record)
SomeTask = TypeVar("SomeTask", bound="Task")

Codes = dict[str, tuple[object, ...] | dict[str, tuple[object, ...]]]


class BatchOptions(RenderOptions, total=False):
    """The keyword arguments of `Task.batch`."""

    alpha: Alpha


class ExampleSampler(Protocol):
    """A function that makes one example, without pixels, from shared arrays and a 64-bit index as uint32 [2].

    A sampler is a static argument of `jit`. It must be hashable and compare by value, as a frozen dataclass does, so
    that equal tasks share a compiled program.
    """

    @property
    def retries_often(self) -> bool:
        """Whether the sampler has a long rejection loop. Fewer examples are then sampled at once."""

    def __call__(self, shared: PyTree, index: Array, /) -> Record: ...


class Task(abc.ABC, Generic[Examples]):
    """One split of one benchmark task, in which each example is a pure function of its index.

    `svibjax.make` builds a task. `sample` gives labels and geometry, `render` adds pixels, `batch` does both, and
    `stream` and `epoch` iterate over batches.

    To write a task, subclass `Task`, set `version`, `split_sizes` and `record_type`, and implement `sampler`. Then
    implement `scene` if an example is one picture, or override `draw` if it is a clip. The members marked "for
    subclasses" are hooks for that purpose, and docs/examples/dots is a complete example.

    Attributes:
        id: The task id that `make` takes.
        version: A number that is raised whenever the factors or labels of an example change, and only then.
        options: Every option by name, in canonical form. `make(task.id, **task.options)` builds the task again.
        split_sizes: The number of examples in each of the task's splits, by the split's name.
        frames: The names of an example's image fields.
        record_type: The `Record` subclass of the task's examples.
        options_type: The `Options` subclass that declares the task's options.
        quantities: The integer fields that count or measure something, and so have no names in `codes`.
        scene_fields: For subclasses: the fields that `render` requires of its input. It refuses a record that lacks any
            of them.
        scene_field_rank: For subclasses: the number of axes that the first of `scene_fields` has in one example.
            `render` treats a record in which that field has more axes as a batch.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> scenes = task.sample(np.arange(8))
        >>> "source" in scenes, scenes.source_factors.shape
        (False, (8, 2, 3))
        >>> task.render(scenes).source.shape
        (8, 32, 32, 3)
        >>> next(task.stream(8)).target.shape
        (8, 32, 32, 3)
        >>> [int(batch.present.sum()) for batch in task.epoch(8, episodes=20)]
        [8, 8, 4]
    """

    version: int
    split_sizes: Mapping[str, int]
    frames: tuple[str, ...] = ("image",)
    record_type: type[Examples]
    options_type: type[Options] = Options
    quantities: tuple[str, ...] = ()

    _successor: int | None = None  # the current version, if this task was stored with an earlier one
    scene_fields: tuple[str, ...] = ("index",)
    scene_field_rank: int = 1

    def __init__(self, task_id: str, *, mesh: object = None, **options: object) -> None:
        if mesh is not None and not isinstance(mesh, Mesh):
            raise SvibjaxError(f"mesh is {mesh!r}; give a jax.sharding.Mesh, or leave it out to use all devices.")
        self.id = task_id
        self._mesh: Mesh | None = mesh
        given: Document = options  # `checked` refuses a value of the wrong type
        self.options: Document = self.options_type(**given).checked(task_id).as_dict()
        self.options["split"] = match_name("split", self.options["split"], self.split_sizes)

    @classmethod
    def migrate_options(cls, task_id: str, version: int, stored: Document) -> Document:
        """For subclasses: translate the options that an earlier release stored into the current options.

        Override this method when an option is added, renamed or removed, or when its default changes. Options that are
        already current must come back unchanged.

        Args:
            task_id: The id of the stored task.
            version: The task's version when it was stored.
            stored: The options as they were stored.

        Returns:
            Options that the current class accepts.
        """
        return stored

    @classmethod
    def from_stored(cls, task_id: str, version: int, options: Document) -> Self:
        """Rebuild the task that an export, a run or a pickle recorded.

        A task of an earlier version can still read, describe and render the stored examples, but cannot sample.

        Args:
            task_id: The id of the stored task.
            version: The task's version when it was stored.
            options: The options as they were stored. They are passed through `migrate_options`.

        Returns:
            The task, with `version` set to the stored version.

        Raises:
            SvibjaxError: If the stored version is newer than the one in this release of svibjax.
        """
        task = cls(task_id, **cls.migrate_options(task_id, version, options))
        if type(version) is not int or version > task.version:
            raise SvibjaxError(
                f"This holds version {version!r} of {task_id}, and this svibjax has version {task.version}; "
                "upgrade svibjax."
            )
        if version < task.version:
            task._successor, task.version = task.version, version
        return task

    def check_current(self) -> None:
        """Check that the task can sample. A task stored with an earlier version cannot, as its sampler is gone.

        Raises:
            SvibjaxError: If the task is of an earlier version.
        """
        if self._successor is not None:
            raise SvibjaxError(
                f"This is version {self.version} of {self.id}, and this svibjax samples only version "
                f"{self._successor}, whose examples differ; make the task again with svibjax.make. "
                "Examples that were exported can still be read and scored."
            )

    def __len__(self) -> int:
        """The number of examples in the split. `sample` and `batch` take larger indices too, as further draws."""
        return self.split_sizes[self.options["split"]]

    @property
    def frames_per_example(self) -> int:
        """The largest number of frames that one example holds. A task of clips overrides it."""
        return len(self.frames)

    def frames_drawn(self, batch: Examples) -> int | Array:
        """For subclasses: count the frames of a batch that were really rendered.

        The command `bench` computes its frame rate from this count.

        Override this method if some examples have frames that are only left black or repeated.

        Args:
            batch: A rendered batch of this task.

        Returns:
            The number of frames; by default, the batch size times `frames_per_example`.
        """
        return len(batch.valid) * self.frames_per_example

    @abc.abstractmethod
    def sampler(self, alpha: Alpha) -> tuple[ExampleSampler, PyTree]:
        """For subclasses: provide the function that makes one example, and the arrays that all examples share.

        The function is called under `jit` as `sampler(shared, index)`, where `index` is the example's 64-bit index as
        uint32 [2], with the upper 32 bits first. It returns a `record_type` without pixels that has the fields `index`
        and `valid`. It must be hashable and compare by value, as a frozen dataclass does, and have a boolean attribute
        `retries_often`, which makes a device sample fewer examples at once. Put whatever differs between splits and
        seeds into `shared`, so that they all use one compiled program.

        Args:
            alpha: The value that replaces the task's option `alpha` for one batch, which may be traced; or None to keep
                the option. It is always None for a task without an `alpha` option.

        Returns:
            The sampler, and the pytree of arrays that it takes as `shared`, such as `root_key`.
        """

    @staticmethod
    def scene(example: Record) -> Scene | Sprites:
        """For subclasses whose examples are one picture each: build the scene that the renderer draws.

        Args:
            example: One example without a batch axis. Its arrays are traced.

        Returns:
            A 3D `Scene`, or `Sprites` for a 2D picture.
        """
        raise NotImplementedError

    @property
    def root_key(self) -> np.ndarray:
        """For subclasses: the uint32 [2] from which `example_key` derives the random key of each example.

        They depend on `lineage`, `version`, the split and the seed, and on no other option.
        """
        return root_key(self.lineage, self.version, self.options["split"], self.options["seed"])

    @property
    def vocabulary(self) -> Mapping[str, tuple[FactorValue | None, ...]]:
        """The task's lists of names, such as the values of each factor. Integer fields index these lists."""
        return {}

    @property
    def codes(self) -> Codes:
        """For each integer field that stands for a name, the names that its values index. A value of −1 means none.

        A field whose last axis runs over several factors has a dictionary, with a list for each factor. By default, the
        codes are the entries of `vocabulary` that are named after a field of `record_type`.
        """
        return {name: names for name, names in self.vocabulary.items() if name in self.record_type.__annotations__}

    @property
    def identity(self) -> Document:
        """The options that decide which example an index names: by default, all but `image_size` and `quality`."""
        return {name: value for name, value in self.options.items() if name not in ("image_size", "quality")}

    @property
    def mesh(self) -> Mesh:
        """The mesh of devices over which batches are sharded: the one given to `make`, or else all devices."""
        refuse_fork()
        return self._mesh if self._mesh is not None else default_mesh()

    @property
    def lineage(self) -> str:
        """For subclasses: the name that stands for the task in `root_key` and `fingerprint`; by default, `id`.

        Override this property if part of the id must not change the examples, as the name of a user's world must not.
        """
        return self.id

    @property
    def fingerprint(self) -> str:
        """A hash of `lineage`, `version` and `identity`. Equal fingerprints mean equal factors and labels."""
        described = json.dumps([self.lineage, self.version, self.identity], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    def sample(self, indices: ExampleIndices, *, alpha: Alpha = None) -> Examples:
        """Make the factors, geometry and labels of examples, without pixels. It can be called inside `jit`.

        Args:
            indices: One index, a flat array of indices, or the `index` field of a batch. Any whole number from 0 to
                2^63 − 1 is an index, even beyond `len(task)`.
            alpha: Replaces the task's α, the share of binds (combinations of factor values) that training sees, for
                this call. It may be traced, so changing α during training needs no recompilation. An SVIB task with the
                factors of a published world must have been made with `split_seed`, and a STUPD or caption task with
                `alpha`.

        Returns:
            A record with a leading batch axis, or without one for a single index.

        Raises:
            SvibjaxError: If no valid scene was found for an example. Inside `jit`, its field `valid` is false instead.
        """
        return self._checked(self.sample_unchecked(indices, alpha))

    def render(
        self,
        scenes: Mapping[str, Tensor],
        *,
        frames: Frames = None,
        outputs: Iterable[str] = (),
        image_size: ImageSize | None = None,
        quality: str | None = None,
        dtype: DTypeLike = "uint8",
        softness: float | Tensor = 0.0,
        **unknown: NoReturn,
    ) -> Examples:
        """Add images and masks to sampled examples. It can be called inside `jit`.

        The pixels depend only on the fields of `scenes`, so you can edit those fields before rendering.

        Args:
            scenes: One example or a batch, as `sample` returns it. Pixels from an earlier render are discarded.
            frames: The frames to render; the others cost nothing. For clips, give frame numbers, which replace the
                task's `frames` option. For SVIB, choose among "source", "target" and, in a rollout, "frames".
            outputs: Further fields to compute: "amodal_masks" and "boxes_2d", and in 3D also "depth", "normals",
                "boxes_3d" and "camera_matrices". SVIB and dynamics also offer "flow", and prefix each output with its
                image field, as in `source_depth`. Motion also offers "context", which adds every frame of the clip,
                without the outlines that mark its targets.
            image_size: Replaces the task's image size for this call.
            quality: Replaces the task's quality for this call.
            dtype: "uint8", or "float32" for images from 0 to 1 that are differentiable in the scenes' geometry.
            softness: The width in pixels by which edges are softened, so that gradients reach further.

        Returns:
            The fields of `scenes`, with the images, masks and further outputs added.

        Raises:
            SvibjaxError: If `scenes` lacks a field that rendering needs, or an argument is unknown or not valid.
        """
        if unknown:
            raise unknown_name("option of render", next(iter(unknown)), RenderOptions.__annotations__)
        self._check_fields(scenes, self.scene_fields)
        size = self.options["image_size"] if image_size is None else image_size
        quality = self.options["quality"] if quality is None else quality
        request = RenderRequest(frames, outputs, size, quality, dtype, softness)
        # Pixels from an earlier render may have another size, so they are all dropped.
        kept = self.record_type({name: field for name, field in scenes.items() if not self.is_rendered(name)})
        if np.ndim(kept[self.scene_fields[0]]) > self.scene_field_rank:
            return kept.replace(**self.draw(kept, request))
        one = self.record_type({name: field[None] for name, field in kept.items() if hasattr(field, "shape")})
        return kept.replace(**Record(self.draw(one, request)).select(0))

    def batch(self, indices: ExampleIndices, *, alpha: Alpha = None, **options: Unpack[RenderOptions]) -> Examples:
        """Sample and render examples, as `render(sample(indices))` does. It can be called inside `jit`.

        Args:
            indices: One index, a flat array of indices, or the `index` field of a batch.
            alpha: Replaces the task's α for this call, as in `sample`.
            **options: The keyword arguments of `render`.

        Returns:
            The examples with their labels and pixels, on the task's devices.

        Raises:
            SvibjaxError: If no valid scene was found for an example. Inside `jit`, its field `valid` is false instead.
        """
        scenes = self.sample_unchecked(indices, alpha)
        rendered = self.render(scenes, **options)
        # The check waits for the sampler's result, so it comes after the render is dispatched to the device.
        self._checked(scenes)
        return rendered

    def stream(
        self, batch_size: int, *, episodes: int | None = None, **options: Unpack[BatchOptions]
    ) -> Stream[Examples]:
        """Iterate over batches without end, for training.

        Args:
            batch_size: The number of examples in a batch.
            episodes: If None, the stream gives examples 0, 1, 2 and so on, and never repeats one. Otherwise it repeats
                the first `episodes` examples, reshuffled on each pass.
            **options: The keyword arguments of `batch`.

        Returns:
            An iterator whose position can be saved with `get_state` and restored with `set_state`.
        """
        return Stream(lambda indices: self.batch(indices, **options), self.fingerprint, batch_size, episodes)

    def epoch(
        self, batch_size: int, *, episodes: int | None = None, **options: Unpack[BatchOptions]
    ) -> Iterator[Examples]:
        """Iterate once over the examples of the split, in order, for evaluation.

        Args:
            batch_size: The number of examples in a batch.
            episodes: How many examples to visit, from the first on; by default `len(task)`.
            **options: The keyword arguments of `batch`.

        Returns:
            An iterator over batches. The last batch is padded to full size, and the added field `present` is false on
                the padding.
        """
        batch_size, count = check_batch_size(batch_size, episodes)
        count = count or len(self)

        def batch_from(start: int) -> Examples:
            indices = np.arange(start, start + batch_size)
            batch = self.batch(np.minimum(indices, count - 1), **options)
            return batch.replace(present=jax.device_put(indices < count, batch.valid.sharding))

        return map(batch_from, range(0, count, batch_size))

    def __getitem__(self, index: int) -> Examples:
        """One rendered example as NumPy arrays, without a batch axis."""
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Examples]:
        """Several examples, which are made as one batch. PyTorch's `DataLoader` calls this."""
        rows, count = list(map(operator.index, indices)), len(self)
        for index in (index for index in rows if not -count <= index < count):
            raise IndexError(f"Index {index} is outside the {count:,} examples of {self.id}.")
        # Other processes are not asking for these examples, so only a local device may take part.
        return BatchedExamples(on_this_host(self, 1).batch(np.array(rows) % count))

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, (type(self), self.id, self.options, self.version)

    def __repr__(self) -> str:
        """The call of `make` that builds this task, without the options that are at their defaults."""
        defaults = self.options_type().checked(self.id).as_dict()
        given = [f"{name}={value!r}" for name, value in self.given_options().items() if value != defaults.get(name)]
        return f"svibjax.make({', '.join([repr(self.id), *given])})"

    def given_options(self) -> Document:
        """For subclasses: the options as a user would write them, for `repr` and the headings of reports.

        Override this method if `options` stores a value in a longer form than `make` needs.

        Returns:
            Every option by name; by default, `options` itself.
        """
        return self.options

    def _check_fields(self, scenes: object, needed: Iterable[str]) -> None:
        """Raise unless `scenes` is a mapping with all the `needed` fields."""
        if not isinstance(scenes, Mapping) or any(name not in scenes for name in needed):
            raise SvibjaxError(f"These are no scenes of {self.id}; pass what its sample() returned.")

    def is_rendered(self, field: str) -> bool:
        """For subclasses: say whether a field is an output of `draw`, which `render` must drop before drawing again.

        By default these are the renderer's outputs, `images` and `masks`, with or without the prefix "context_".
        Override this method if `draw` returns fields with other names.

        Args:
            field: The name of a field of an example.

        Returns:
            True for a rendered field, and False for a sampled one.
        """
        return field.removeprefix("context_") in (*Frame.__annotations__, "images", "masks")

    def draw(self, scenes: Examples, request: RenderRequest) -> Mapping[str, Array]:
        """For subclasses: compute the fields that `render` adds to a batch.

        By default it renders one picture of each example from `scene`. Override this method for anything else; a task
        of clips can return the result of `render_clips`. It must be traceable.

        Args:
            scenes: A batch without rendered fields. It has a batch axis even if `render` was given one example.
            request: The arguments of `render`.

        Returns:
            The new fields by name, each with a leading batch axis. `is_rendered` must be true for each name.
        """
        return render_stills(self.scene, self.mesh, scenes, request)

    def sample_unchecked(self, indices: ExampleIndices, alpha: Alpha, traced: PyTree = None) -> Examples:
        """For subclasses: sample examples without raising for invalid ones. `sample` and `batch` call this method.

        Override it to add a step that works on the whole batch after the sampler, as dynamics does to simulate.

        Args:
            indices: One index, a flat array of indices, or the `index` field of a batch.
            alpha: The value that replaces the task's α, as in `sample`, or None to keep it.
            traced: Arrays to use in place of the `shared` arrays of `sampler`. A caller inside `jit` passes them as
                arguments, so that they are not compiled in as constants. An override must pass them on.

        Returns:
            The examples without pixels. The field `valid` is false where no valid scene was found.
        """
        self.check_current()
        mesh = self.mesh
        words, is_bare = index_words(indices)
        if alpha is not None and "alpha" not in self.options:
            raise SvibjaxError(f"{self.id} holds no combinations out, so it takes no alpha; leave it out.")
        sampler, shared = self.sampler(alpha)
        shared = shared if traced is None else traced
        scenes = map_examples(sampler, mesh, examples_per_chunk(mesh, sampler.retries_often), shared, words)
        return scenes.select(0) if is_bare else scenes

    def _checked(self, scenes: Examples) -> Examples:
        """Return `scenes`, or raise if an example on this host is invalid. Traced scenes cannot be checked."""
        if not isinstance(scenes.valid, jax.core.Tracer):
            for valid, index in zip(scenes.valid.addressable_shards, scenes.index.addressable_shards, strict=True):
                if not np.all(is_valid := jax.device_get(valid.data)):
                    high, low = jax.device_get(index.data)[~is_valid][0].tolist()
                    raise SvibjaxError(
                        f"Example {high << 32 | low} of {self.id} has no valid scene; leave that index out."
                    )
        return scenes


def remake(task: SomeTask, **changes: object) -> SomeTask:
    """A copy of a task with some options changed. It keeps the task's version and mesh."""
    return type(task).from_stored(task.id, task.version, {"mesh": task._mesh} | task.options | changes)


def on_this_host(task: SomeTask, devices: int | None = None) -> SomeTask:
    """The task on a mesh of this process's own devices, so that it can run without the other processes.

    `devices` limits the mesh to the first so many local devices. A task with a single-process mesh is returned as it
    is.
    """
    if not task.mesh.is_multi_process:
        return task
    task = copy.copy(task)
    task._mesh = Mesh(np.array(jax.local_devices()[:devices]), ("examples",))
    return task
