"""The SVIB tasks."""

import functools
from collections.abc import Mapping
from typing import Self

import jax.numpy as jnp
import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.splits import check_traceable_alpha, draw_family
from svibjax.core.types import Alpha, Document, FactorValue, Tensor
from svibjax.tasks.factor_worlds.rules import quadrants_of
from svibjax.tasks.factor_worlds.user_functions import without_imports
from svibjax.tasks.rendering import RenderRequest
from svibjax.tasks.svib.binds import has_published_binds, published_family, published_train
from svibjax.tasks.svib.definitions import OWN_IDS, PUBLISHED_IDS, definition_of
from svibjax.tasks.svib.labels.solvability import check_solvable
from svibjax.tasks.svib.options import SvibOptions
from svibjax.tasks.svib.records import DRAWN_FROM, FRAMES, ROLLOUT, Episodes, is_rendered
from svibjax.tasks.svib.render import render_episodes, scene_fields
from svibjax.tasks.svib.sampler.counterfactuals import revise
from svibjax.tasks.svib.sampler.crowds import CrowdSampler
from svibjax.tasks.svib.sampler.episodes import Sampler, Source
from svibjax.tasks.svib.sampler.pairs import PairSampler
from svibjax.tasks.svib.sampler.strict import check_clean_episodes, check_values_kept
from svibjax.tasks.task import Codes, Task

SPLIT_SIZES = {"train": 64_000, "val": 9_600, "test_id": 9_600, "test": 8_000}
OWN_VERSION = 2  # the version of the tasks svib/own/*


class SvibTask(Task[Episodes]):
    """An SVIB task: predict the target image that a hidden rule makes of a source image.

    `svibjax.make` builds it for the ids `svib/<world>/<rule>` and for users' definitions. The rule `omni` gives single
    images over all binds (combinations of factor values), without a target. Examples are `Episodes`, and docs/svib.md
    lists the options.

    Attributes:
        world: The world, with its factors (`space`), its number of slots for `objects` and its geometry.
        rule: The rule, with its class (`kind`, such as "S-A"), the inputs of each factor that it changes (`parents`),
            and whether it `moves` objects. It is None for `omni`.
        steps: How many times the rule is applied in a rollout, or None if episodes have only a source and a target.
        strict: Whether held-out binds are kept out of training targets as well as sources.
        holdout: The condition on the objects that only the test split shows, with its `text`; or None.
        counts: The numbers of objects that this split's scenes may have.
        is_own: Whether the world is a user's, or a published one with a holdout or other counts of objects.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("svib/dsprites/S-A", alpha=0.2, image_size=32)
        >>> task.vocabulary["shape"], task.rule.kind, task.binds.shape
        (('circle', 'triangle', 'square', 'star'), 'S-A', (16, 3))

        This rule swaps the shapes, so making object 0 a star gives object 1 a star in the target:

        >>> changed = task.counterfactual(task.sample(np.arange(8)), 0, "shape", "star")
        >>> changed.target_factors[:, 1, 1].tolist()
        [3, 3, 3, 3, 3, 3, 3, 3]
    """

    version = 1
    split_sizes = SPLIT_SIZES
    record_type = Episodes
    options_type = SvibOptions
    scene_field_rank = 2

    def __init__(self, task_id: str, **given: object) -> None:
        super().__init__(task_id, **given)
        options = self.options
        self.steps: int | None = options["steps"]
        self.strict: bool = options["strict"]
        written = definition_of(task_id, given.get("definition"))
        self._definition = definition = written.under(options)
        if options["definition"] is not None:
            options["definition"] = written.document
        for name, value in definition.as_options.items():
            options[name] = None if value == written.as_options[name] else value
        self.world, self.rule, self.holdout = definition.world, definition.rule, definition.holdout
        self.is_own = task_id in OWN_IDS or definition != written
        self._is_test = options["split"] == "test"
        self.counts = (self._is_test and self.world.test_counts) or self.world.usual_counts
        self.scene_fields = scene_fields(self.world)
        if self.rule is None and self.steps:
            raise SvibjaxError(f"{task_id} has no rule, so steps does not apply; leave it out.")
        self.frames = (*FRAMES, ROLLOUT) if self.steps else FRAMES if self.rule else FRAMES[:1]
        if task_id in OWN_IDS:
            self.version = OWN_VERSION
        self._episode_sampler: Sampler = (
            CrowdSampler(self.world, self.rule, self.steps, self.holdout is not None)
            if self.is_own
            else PairSampler(self.world, self.rule, self.steps)
        )
        self._uses_alpha = self.rule is not None and not self._is_test
        self._is_nested = options["split_seed"] is not None or bool(self.holdout) or not has_published_binds(self.world)
        if not self._is_nested:
            self._family = published_family(self.world)
        else:
            # An omni set has all binds outside a holdout, so the order in which α would add them must not matter.
            seed = (options["split_seed"] or 0) if self.rule or not self.holdout else 0
            self._family = draw_family(self.world.space, seed, self.holdout)
        if not len(self._flat_binds):
            raise SvibjaxError(
                f"{task_id} has only {self.world.space.size} binds, too few to hold any out, so it has no test split; "
                "list more values, or use test_id."
            )
        self._excludes_held_out = self.strict and self._uses_alpha
        if self._has_code:
            self._check_samplable()

    def _check_samplable(self) -> None:
        """Raise if the task's targets could not be inferred from its pictures, or valid scenes are too rare."""
        sampler, source = self.sampler(None)
        if self.rule is not None and self.is_own:
            check_solvable(self.rule)
        if self.rule is not None and self._excludes_held_out:
            # In a user's world one step is enough here: its search finds clean rollouts that random draws would miss.
            check_clean_episodes(self.rule, 1 if self.is_own else self.steps or 1, source)
            if self.is_own:
                check_values_kept(self.rule, source)
        if isinstance(sampler, CrowdSampler):
            sampler.check_feasible(source)
            if self.world.test_counts and not self._is_test:  # so that the fault shows before training, and not after
                sampler.check_feasible(source._replace(counts=np.array(self.world.test_counts), held_out=None))

    @classmethod
    def migrate_options(cls, task_id: str, version: int, stored: Document) -> Document:
        """Fill in the options that earlier releases lacked, such as `strict=False`; see `Task.migrate_options`."""
        return {"strict": False, "holdout": None, "objects": None, "test_objects": None} | stored

    @classmethod
    def from_stored(cls, task_id: str, version: int, options: Document) -> Self:
        if cls is SvibTask and task_id in OWN_IDS and version == 1:
            return _FirstOwnWorld.from_stored(task_id, version, options)  # type: ignore[return-value]
        return super().from_stored(task_id, version, without_imports(options))

    def check_current(self) -> None:
        super().check_current()
        if self._definition.function:
            self._definition.function.check_loaded()

    @property
    def _has_code(self) -> bool:
        """False for a task that was opened from a file and whose rule is a function, which is then not imported."""
        return self._definition.function is None or self._definition.function.code is not None

    @property
    def has_current_rule(self) -> bool:
        """Whether `rule` is the rule that made the examples, and can be applied.

        It is false for a stored task whose rule is a function, and for one of an earlier version. In version 1 of
        users' worlds, `other` meant the next object in the list and not the nearest object.
        """
        return self._successor is None and self._has_code

    @property
    def frames_per_example(self) -> int:
        return len(self.frames) + (self.steps or 0)

    def quadrants(self, episodes: Mapping[str, Tensor] | Tensor) -> Tensor:
        """Find the quadrant in which each source object stands, which rules can read.

        Args:
            episodes: One episode or a batch, or an array of positions [..., O, 2].

        Returns:
            Integers [..., O] from 1 to 4, anticlockwise from the quadrant of positive x and y.
        """
        return quadrants_of((episodes["positions"] if isinstance(episodes, Mapping) else episodes) - self.world.center)

    @property
    def vocabulary(self) -> dict[str, tuple[FactorValue, ...]]:
        """The values of each factor. The factors are in the order of the last axis of `source_factors`."""
        return self.world.space.vocabulary

    @property
    def codes(self) -> Codes:
        held = [DRAWN_FROM[frame][0] for frame in self.frames]
        return {
            **{key: dict(self.vocabulary) for key in held},
            **({"ground": self.world.grounds} if self.world.grounds else {}),
        }

    @property
    def binds(self) -> np.ndarray:
        """The combinations of factor indices [n, F] from which this split's source objects are drawn."""
        return self.world.space.unravel(np.sort(self._flat_binds)).astype(np.int32)

    def is_held_out(self, factors: np.ndarray) -> np.ndarray:
        """Say which combinations of factors are held out for the test split.

        Args:
            factors: Factor indices [..., F], such as a batch's `target_factors`.

        Returns:
            A boolean for each combination, shaped [...]. It is false for an absent object.
        """
        return self.world.space.marked(self._is_held_out, np.asarray(factors))

    def counterfactual(
        self, scenes: Episodes, slot: int | Tensor, factor: str, value: int | float | str | Tensor
    ) -> Episodes:
        """Change one factor of one source object, and apply the rule again. It can be called inside `jit`.

        No object is moved to make room. If the new scene is one that `sample` would reject, for example because an
        object is hidden or has two almost equally near neighbours, its `valid` is false and no error is raised.

        Args:
            scenes: One episode or a batch of this task, with or without pixels.
            slot: The object to change, counted from 0: one number for all episodes, or an array with one for each.
            factor: The name of a factor in `vocabulary`.
            value: The new value: an index into the factor's values, for all episodes or for each; or the value itself,
                as a string or a float.

        Returns:
            The changed episodes without pixels. Pass them to `render` for images.
        """
        self.check_current()
        self._check_fields(scenes, self.scene_fields)
        return revise(self._episode_sampler, self.mesh, scenes, slot, factor, value)

    def is_rendered(self, field: str) -> bool:
        return is_rendered(field)

    def draw(self, scenes: Episodes, request: RenderRequest) -> Episodes:
        return render_episodes(self.world, self.mesh, scenes, request)

    @functools.cached_property
    def _flat_binds(self) -> np.ndarray:
        """The binds from which this split's source objects are drawn, each as one row-major number (a flat bind)."""
        if self.rule is None and self.holdout is None:
            return np.arange(self.world.space.size)
        if not self._uses_alpha:
            return self._family.test_pool if self._is_test else self._family.ordering
        if not self._is_nested:
            return published_train(self.world, self.options["alpha"])
        return self._family.train(self.options["alpha"])

    @functools.cached_property
    def _padded_binds(self) -> np.ndarray:
        """The sampler's table of flat binds, padded to one length for all splits.

        With nested splits, in which raising α only adds binds, it holds the binds of every α, so that a traced α only
        changes how many are used.
        """
        binds = self._family.ordering if self._is_nested and self._uses_alpha else self._flat_binds
        return np.pad(binds.astype(np.int32), (0, self.world.space.size - len(binds)))

    @functools.cached_property
    def _is_held_out(self) -> np.ndarray:
        """A boolean for each flat bind, true if it is held out for the test split."""
        return np.isin(np.arange(self.world.space.size), self._family.test)

    @property
    def lineage(self) -> str:
        """The task's id, but without the name of a user's world, so that renaming a world changes no example."""
        return OWN_IDS.prefix if self.id in OWN_IDS else self.id

    @property
    def identity(self) -> Document:
        names = ["split", "seed", *(["split_seed"] if self.rule else []), *(["alpha"] if self._uses_alpha else [])]
        names += ["steps"] * bool(self.steps) + ["strict"] * self._excludes_held_out
        own = {"definition": self._definition.digest} if self.is_own else {}
        return own | {name: self.options[name] for name in names}

    def sampler(self, alpha: Alpha) -> tuple[Sampler, Source]:
        count = np.array(len(self._flat_binds), np.int32)
        if alpha is not None:
            if not self._is_nested:
                raise SvibjaxError(
                    "alpha= needs splits that are nested across α, and the published ones are not; "
                    "make the task with split_seed=0, or pass alpha to make()."
                )
            alpha = check_traceable_alpha(alpha)
            if self._uses_alpha:
                count = self._family.traced_count(jnp.asarray(alpha, jnp.float32))  # type: ignore[assignment]
        return self._episode_sampler, Source(
            self.root_key,
            self._padded_binds,
            count,
            held_out=self._is_held_out if self._excludes_held_out else None,
            first_size=self._family.first_object_pool if self._is_test else None,
            counts=np.array(self.counts, np.int32) if self.world.is_padded else None,
        )


class _FirstOwnWorld(SvibTask):
    """A user's world stored with version 1. It never samples, so it opens even if `make` would refuse the world."""

    def _check_samplable(self) -> None:
        pass


TASKS = dict.fromkeys(PUBLISHED_IDS, SvibTask)
