"""The STUPD tasks."""

import abc
from typing import Self

import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.pools import BindSplit, Pools, split_identity
from svibjax.core.types import Alpha, Document
from svibjax.tasks.catalogue_scenes.clips import PIXEL_FIELDS
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS, SCENE_FIELDS
from svibjax.tasks.catalogue_scenes.task import SceneryTask, check_shown
from svibjax.tasks.options import check_frames
from svibjax.tasks.rendering import RenderRequest
from svibjax.tasks.stupd.labels.intervals import LONGEST, TEMPORAL
from svibjax.tasks.stupd.options import CLIP_LENGTHS, RELATIONS_OF, SpatialOptions, StupdOptions, TemporalOptions
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.render import count_drawn, over_window, render_chosen
from svibjax.tasks.stupd.sampler.binds import Binds, RelationSplit, spatial_binds, temporal_binds
from svibjax.tasks.stupd.sampler.spatial import (
    EVERYDAY_RETRIES,
    RETRIES,
    SceneSampler,
    Source,
    SpatialSampler,
    rivals_among,
)
from svibjax.tasks.stupd.sampler.temporal import TemporalSampler, TemporalSource
from svibjax.tasks.stupd.vocabulary import CATALOGUE, ROLES, SPATIAL
from svibjax.tasks.task import Codes

EXAMPLES_PER_RELATION = {"train": 4_000, "val": 500, "test_id": 1_000, "test": 1_000}


class StupdTask(SceneryTask[Clips]):
    """The base class of the spatial and the temporal tasks: their splits, vocabulary and rendering."""

    version = 3
    frames = ("images",)
    split_sizes = EXAMPLES_PER_RELATION
    record_type = Clips
    options_type = StupdOptions
    quantities = ("intervals", "frame_numbers")
    scene_fields, scene_field_rank = ("valid", "dynamic", *SCENE_FIELDS, *FRAME_FIELDS), 0
    _built_in = CATALOGUE
    _split: BindSplit

    def __init__(self, task_id: str, *, _only_reads: bool = False, **options: object) -> None:
        super().__init__(task_id, **options)
        self.split_sizes = {
            name: count * len(self.options["relations"]) for name, count in EXAMPLES_PER_RELATION.items()
        }
        if not _only_reads:
            self._split = self._split_binds(self._prepare_sampler())

    @classmethod
    def migrate_options(cls, task_id: str, version: int, stored: Document) -> Document:
        # The option `strict` affected only sampling, so stored examples are read without it.
        kept = {name: value for name, value in stored.items() if name != "strict"}
        return super().migrate_options(task_id, version, kept)

    @classmethod
    def from_stored(cls, task_id: str, version: int, options: Document) -> Self:
        # Earlier versions allowed selections for which this sampler has nothing to draw, such as a flying sheep.
        # A task of such a version never samples, so it does without the binds.
        return super().from_stored(task_id, version, options | {"_only_reads": version < cls.version})

    @abc.abstractmethod
    def _prepare_sampler(self) -> Binds:
        """Store what `sampler` needs apart from the split, and return the binds of all splits together.

        A bind is a combination (subject, relation, object), or in the temporal task (A's sense, relation, B's sense).
        """

    def _split_binds(self, binds: Binds) -> BindSplit:
        """Select this split's binds, and raise if any chosen relation is left without one."""
        options = self.options
        if options["catalogue"]:
            missing = [name for name, group in zip(options["relations"], binds.groups, strict=True) if not group.any()]
            check_shown(missing, options["relations"])
        for name, group in zip(options["relations"], binds.groups, strict=True):
            if not group.any():
                raise SvibjaxError(
                    f"The chosen categories leave no valid pair for {name!r}; add categories, or leave that relation "
                    f"out with relations=. svibjax.make({self.id!r}).binds lists the valid combinations."
                )
        split = RelationSplit(
            binds.rows, binds.groups, options["split"], options["alpha"], options["split_seed"], binds.units
        )
        for name, size in zip(options["relations"], split.pools().sizes, strict=True):
            if not size:
                raise SvibjaxError(
                    f"{name!r} has too few combinations to hold any out for 'test'; add categories, "
                    "try another split_seed, or leave alpha out."
                )
        return split

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        """The names behind the integer fields, under `relation`, `category`, `variant`, `background` and `role`.

        `supercategory` has one entry for each category.
        """
        return {
            "relation": SPATIAL,
            "category": self.catalogue.names,
            "supercategory": tuple(category.supercategory for category in self.catalogue.categories),
            **self._scenery_names,
            "role": ROLES,
        }

    @property
    def codes(self) -> Codes:
        names = self.vocabulary
        categories = dict.fromkeys(("subject", "object", "categories"), names["category"])
        if self._is_levelled:
            categories |= {"landmark": names["category"], "named_color": names["color_name"]}
        return {**super().codes, **categories, "variants": names["variant"], "roles": ROLES}

    @property
    def binds(self) -> np.ndarray:
        """[N, 3]: the combinations that this split draws from, as indices of the vocabulary.

        A row is (subject, relation, object), or in `stupd/temporal` (A's sense, temporal relation, B's sense).
        """
        self.check_current()
        return self._split.binds

    @property
    def identity(self) -> Document:
        names = ("split", "seed", "relations", "categories", "rules", "everyday")
        return (
            {name: self.options[name] for name in names if name in self.options}
            | split_identity(self.options["split"], self.options["alpha"], self.options["split_seed"])
            | self._scenery_identity
        )

    def frames_drawn(self, batch: Clips) -> Array:
        return count_drawn(batch, self.options["frames"])

    def draw(self, scenes: Clips, request: RenderRequest) -> dict[str, Array]:
        if (found := scenes.positions.shape[-3]) != (length := CLIP_LENGTHS[self.id]):
            raise SvibjaxError(
                f"These are no scenes of {self.id}, as they have {found} frames; pass what its sample() returned."
            )
        numbers = self.options["frames"] if request.frames is None else check_frames(request.frames, length)
        return render_chosen(self._rendered_catalogue, self.mesh, scenes, numbers, request)


class SpatialTask(StupdTask):
    """The tasks `stupd/static`, `stupd/dynamic` and `stupd/spatial`: name the preposition that a scene shows.

    Each example is a still or a clip of 30 frames that shows one sense (meaning) of a preposition. `stupd/static` has
    the 14 senses of stills, `stupd/dynamic` the 16 senses of clips, and `stupd/spatial` all 30. Make one with
    `svibjax.make`. Its batches are `Clips`, and docs/stupd.md lists its options.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("stupd/static", relations=["on", "inside"], split="test")
        >>> len(task)
        2000
        >>> sorted({task.vocabulary["relation"][relation] for _, relation, _ in task.binds})
        ['inside', 'on']
    """

    options_type = SpatialOptions

    def _prepare_sampler(self) -> Binds:
        self._scene_sampler = SceneSampler(
            self.id != "stupd/dynamic",
            self.id != "stupd/static",
            retries=EVERYDAY_RETRIES if self.options["everyday"] else RETRIES,
            everyday=self.options["everyday"],
            catalogue=self.catalogue,
            look_alikes=not self.options["everyday"],
        )
        options = self.options
        return spatial_binds(self.catalogue, options["relations"], options["categories"], options["everyday"])

    @property
    def frames_per_example(self) -> int:
        return len(self.options["frames"])

    def sampler(self, alpha: Alpha) -> tuple[SpatialSampler, Source]:
        level, rivals = np.array(self.level, np.int32), rivals_among(self.options["relations"])
        return SpatialSampler(self._scene_sampler), Source(self.root_key, self._split.pools(alpha), level, rivals)


class TemporalTask(StupdTask):
    """The task `stupd/temporal`: name the relations in time between two or three video streams.

    The streams A, B and sometimes C each show a spatial still or clip during an interval of a timeline of 150 frames,
    the *window*. Several of the ten relations may hold at once. Make the task with `svibjax.make`. Its batches are
    `Clips`, and docs/stupd.md lists its options.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("stupd/temporal", split="val")
        >>> len(task)
        5000
        >>> task.vocabulary["labels"]
        ('after', 'around', 'at', 'before', 'between', 'beyond', 'by', 'during', 'since', 'while')
    """

    options_type = TemporalOptions

    def _prepare_sampler(self) -> Binds:
        actors = spatial_binds(self.catalogue, SPATIAL, self.options["categories"])
        binds = temporal_binds(self.options["relations"], np.unique(actors.rows[:, 1]))
        stills = np.unique(binds.rows[:, 2])
        self._stills = Pools(stills.astype(np.int32)[None, :, None], np.array([len(stills)], np.int32))
        self._actors = BindSplit(actors.rows, actors.groups, "train", None, 0)
        return binds

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        """The names behind the integer fields, as in the spatial tasks, with the temporal relations as `labels`."""
        return super().vocabulary | {"labels": TEMPORAL}

    @property
    def codes(self) -> Codes:
        return super().codes | {"drawn_for": TEMPORAL}

    @property
    def frames_per_example(self) -> int:
        return 3 * len(self.options["frames"])

    def sampler(self, alpha: Alpha) -> tuple[TemporalSampler, TemporalSource]:
        level = np.array(self.level, np.int32)
        source = TemporalSource(self.root_key, self._split.pools(alpha), self._stills, self._actors.pools(), level)
        return TemporalSampler(
            SceneSampler(stills=True, clips=True, catalogue=self.catalogue), self.options["rules"]
        ), source

    def expand(self, batch: Clips, field: str = "images") -> Array:
        """Lay each stream's frames out over the whole window of 150 frames. Traceable.

        Args:
            batch: A rendered batch that has all 45 frames of each stream.
            field: The rendered field to lay out, such as "images" or "masks".

        Returns:
            An array [B, 3, 150, ...] that is zero, or black, outside each stream's interval.

        Raises:
            SvibjaxError: If the batch lacks the field, or was rendered with only some of its frames.
        """
        frames, axis = (
            batch[match_name("field", field, [name for name in PIXEL_FIELDS if name in batch])],
            batch.dynamic.ndim,
        )
        if frames.shape[axis] != LONGEST:
            raise SvibjaxError(f"expand() needs all {LONGEST} frames of each stream; leave frames= out.")
        return over_window(frames, batch.intervals)


TASKS = dict.fromkeys(RELATIONS_OF, SpatialTask) | {"stupd/temporal": TemporalTask}
