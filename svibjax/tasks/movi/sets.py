"""`MoviTask`, the class of the tasks `movi/a` to `movi/e`."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.holdouts import parse_holdout
from svibjax.core.mapping import examples_per_chunk, map_examples
from svibjax.core.splits import check_traceable_alpha
from svibjax.core.types import Alpha, Document, ExampleIndices, FactorValue, Tensor
from svibjax.objects.sources import Source as ImageSource
from svibjax.tasks.catalogue_scenes.own_objects import digest_of
from svibjax.tasks.factor_worlds.hidden_rules import text_rule
from svibjax.tasks.factor_worlds.interventions import per_episode, value_index
from svibjax.tasks.factor_worlds.worlds import World
from svibjax.tasks.movi.backgrounds import background_names
from svibjax.tasks.movi.base import ClipTask
from svibjax.tasks.movi.options import MoviOptions
from svibjax.tasks.movi.recipes import RECIPES, Models
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sampler.counterfactuals import Revision
from svibjax.tasks.movi.sampler.objects import Cast, Overrides
from svibjax.tasks.movi.sampler.simulation import Simulation
from svibjax.tasks.movi.sampler.starts import Pool, Source, StartSampler
from svibjax.tasks.movi.splits import Splits
from svibjax.tasks.movi.stages import DaylightStage, StudioStage
from svibjax.tasks.movi.vocabulary import MAX_OBJECTS, PROPERTY_LEVELS
from svibjax.tasks.task import Codes

_FOLDERS = ("catalogue", "backgrounds")  # the options that hold a user's folder, with the hashes of its files
_POSES = ("positions", "rotations")
# The other fields that every stage reads, and the further ones that the solver reads.
_DRAWN = (
    *("index", "object_present", "factors", "variants", "sizes", "colors"),
    *("camera_positions", "camera_targets", "focal"),
)
_TOSS = (
    *("valid", "tossed", "masses", "frictions", "restitutions"),
    *("start_positions", "start_rotations", "start_velocities"),
)


class MoviTask(ClipTask[Clips]):
    """One of MOVi's five sets: objects are tossed onto a floor, where they bounce, roll and collide.

    `svibjax.make` builds it for the ids `movi/a` to `movi/e`. `sample` gives the motion as `Clips`, and `batch` adds
    the frames. docs/movi.md lists the options.

    Attributes:
        world: The objects' factors, as its `space`.
        rule: The hidden rule, with the factors on which each property depends (`parents`). Without the option `rule`,
            it assigns nothing.
        holdout: The condition on the objects that only the test split shows, with its `text`; or None.
        slots: The length of the object axis, which is the same in all splits.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("movi/a", rule="mass = color", image_size=32)
        >>> task.rule.parents
        {'mass': ('color',)}
        >>> clips = task.sample(np.arange(8))
        >>> without = task.counterfactual(clips, 0, remove=True)
        >>> clips.object_present[:, 0].all().item(), without.object_present[:, 0].any().item()
        (True, False)
    """

    version = 1
    split_sizes = {"train": 9_750, "val": 250, "test_id": 1_000, "test": 1_000}  # noqa: RUF012
    record_type = Clips
    options_type = MoviOptions

    def __init__(self, task_id: str, **given: object) -> None:
        super().__init__(task_id, **given)
        options, recipe = self.options, RECIPES[task_id]
        self.cast = Cast(recipe, models := Models.of(recipe, options["catalogue"]))
        self.world = World("clevr", self.cast.space)
        self.rule = text_rule(self.world, PROPERTY_LEVELS, {} if options["rule"] is None else options["rule"])
        self.holdout = None if options["holdout"] is None else parse_holdout(self.world.space, options["holdout"])
        options["rule"] = "; ".join(f"{name} = {text}" for name, text in self.rule.document.items()) or None
        options["holdout"] = self.holdout and self.holdout.text
        self._tossed_slots: int = max(options["objects"] + (options["test_objects"] or ()))
        self.slots: int = self._tossed_slots + max(options["resting"])
        self._backgrounds = () if recipe.shapes else background_names(options["backgrounds"])
        self.splits = Splits(options, self.rule, self.holdout, len(self._backgrounds))
        if self.splits.is_test and self.splits.family is not None and not len(self.splits.family.test):
            raise SvibjaxError(
                f"{task_id} needs nearly all of its {self.world.space.size} binds in training, so alpha leaves no test "
                "split; let the rule read fewer factors, or use test_id."
            )
        if recipe.shapes:
            self.stage = StudioStage(models, has_wall=options["camera"] != "clevr")
            self.scene_fields = (*_POSES, *_DRAWN, "lights", "floor_color")
        else:
            own = options["backgrounds"] or {"files": {}, "folder": ""}
            panoramas = tuple(ImageSource(*each) for each in sorted(own["files"].items()))
            self.stage = DaylightStage(models, panoramas, own["folder"])
            self.scene_fields = (*_POSES, *_DRAWN, "accent_colors", "background", "terrain", "sun", "light")

    @property
    def vocabulary(self) -> dict[str, tuple[FactorValue, ...]]:
        """The values of each factor. The factors are in the order of the last axis of `factors`."""
        return self.world.space.vocabulary

    @property
    def codes(self) -> Codes:
        codes: Codes = {"factors": dict(self.vocabulary), "variants": self.cast.models.names}
        return codes | ({"background": self._backgrounds} if self._backgrounds else {})

    @property
    def binds(self) -> np.ndarray:
        """The combinations of factor indices [n, F] from which this split's objects are drawn."""
        return self.world.space.unravel(np.sort(self.splits.binds)).astype(np.int32)

    @property
    def holds_out(self) -> bool:
        splits = self.splits
        return splits.holds_shapes or splits.holds_backgrounds or splits.holds_as_asked

    @property
    def identity(self) -> Document:
        identity = {name: value for name, value in super().identity.items() if name != "frames"}
        if self.splits.is_test:  # the same binds are held out at every α
            identity["alpha"] = self.splits.family is not None
        return identity | {name: digest_of(identity[name]) for name in _FOLDERS if identity[name]}

    def given_options(self) -> Document:
        return self.options | {name: self.options[name]["folder"] for name in _FOLDERS if self.options[name]}

    @functools.cached_property
    def _overrides(self) -> Overrides:
        return Overrides(self.rule.table, np.array([name in self.rule.chosen for name in PROPERTY_LEVELS]))

    def sampler(self, alpha: Alpha) -> tuple[StartSampler, Source]:
        options, splits, family = self.options, self.splits, self.splits.family
        binds = Pool.of(splits.binds, self.world.space.size)
        if alpha is not None:
            if family is None:
                raise SvibjaxError(f"This {self.id} holds no binds out; make it with alpha to change alpha by batch.")
            alpha = jnp.asarray(check_traceable_alpha(alpha), jnp.float32)
            if not splits.is_test:
                binds = Pool.of(family.ordering, self.world.space.size)._replace(length=family.traced_count(alpha))
        is_first_held_out = splits.is_test and family is not None and family.has_holdout
        source = Source(
            self.root_key,
            binds,
            family.first_object_pool if family and is_first_held_out else binds.length,  # type: ignore[arg-type]
            Pool.of((splits.is_test and options["test_objects"]) or options["objects"], MAX_OBJECTS),
            Pool.of(options["resting"], MAX_OBJECTS),
            Pool.of(splits.backgrounds, max(len(self._backgrounds), 1)),
            # A split or a rule over the factors needs objects whose looks tell their factors for certain.
            np.float32(family is None and not self.rule.chosen),  # type: ignore[arg-type]
            self._overrides,
        )
        resting_slots = self.slots - self._tossed_slots
        return StartSampler(self.cast, self._tossed_slots, resting_slots, options["camera"], self.length), source

    def sample_unchecked(self, indices: ExampleIndices, alpha: Alpha, traced: PyTree = None) -> Clips:
        return self._map(Simulation(self.cast.models), None, super().sample_unchecked(indices, alpha, traced))

    def _map(self, function: Callable[..., Clips], shared: PyTree, clips: Clips, *more: Tensor) -> Clips:
        """Run a function of one clip over the task's devices, on one clip or a batch."""
        given, is_bare = (clips, *more) if more else clips, not np.ndim(clips.valid)
        batch = jax.tree.map(lambda field: field[None], given) if is_bare else given
        result = map_examples(function, self.mesh, examples_per_chunk(self.mesh, False), shared, batch)
        return result.select(0) if is_bare else result

    def counterfactual(
        self,
        clips: Clips,
        slot: int | Tensor,
        factor: str | None = None,
        value: int | FactorValue | Tensor | None = None,
        *,
        remove: bool = False,
    ) -> Clips:
        """Simulate clips again from the toss, with one object changed or removed. It can be called inside `jit`.

        A changed object gets the mass, bounce and friction of its new factors. If its new shape or size may overlap
        something at the toss, or if the slot is empty, `valid` is false.

        Args:
            clips: One clip or a batch of this task.
            slot: The object, counted from 0: one number for all clips, or an array with one for each.
            factor: The name of the factor in `vocabulary` to change.
            value: The new value: an index into the factor's values, for all clips or for each; or the value itself, as
                a string or a float.
            remove: True removes the object, in place of a change.

        Returns:
            The new clips, without pixels.

        Raises:
            SvibjaxError: Unless either `factor` and `value` are given, or `remove`.
        """
        self.check_current()
        self._check_fields(clips, (*self.scene_fields, *_TOSS))
        if (factor is None, value is None) != (remove, remove):
            raise SvibjaxError("A counterfactual makes one change; give factor and value together, or remove=True.")
        # These are the fields that `StartSampler` makes, so the program that sampled the clips simulates them again.
        kept = Clips({name: clips[name] for name in (*self.scene_fields, *_TOSS) if name not in _POSES})
        shape = np.shape(kept.valid)
        name = None if remove else match_name("factor", factor, self.world.space.names)
        values = np.zeros(shape, np.int32) if name is None else value_index(self.world, name, value, shape)
        slots = per_episode("slot", slot, kept.sizes.shape[-1], shape)
        revised = self._map(Revision(self.cast, name), self._overrides, kept, slots, values)
        return self._map(Simulation(self.cast.models), None, revised)
