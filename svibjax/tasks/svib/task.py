"""The SVIB tasks."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from svibjax.core.errors import ImageSize, SvibjaxError, check_integer
from svibjax.core.keys import root_key
from svibjax.core.splits import check_alpha, check_traceable_alpha, draw_family
from svibjax.core.task import Task
from svibjax.tasks.options import check_seed, common_options
from svibjax.tasks.svib.binds import has_published_binds, published_family, published_train
from svibjax.tasks.svib.counterfactuals import revise
from svibjax.tasks.svib.crowds import CrowdPlacement
from svibjax.tasks.svib.definitions import (
    OWN,
    PUBLISHED_IDS,
    Definition,
    is_own_id,
    parse_definition,
    published_definition,
)
from svibjax.tasks.svib.episodes import FRAMES, ROLLOUT, Episodes
from svibjax.tasks.svib.painter import paint
from svibjax.tasks.svib.pairs import PairPlacement
from svibjax.tasks.svib.rule_text import TextRule
from svibjax.tasks.svib.rules import Rule, quadrants_of
from svibjax.tasks.svib.sampler import Placement, Sampler, Source
from svibjax.tasks.svib.strict import TRIALS, find_guard
from svibjax.tasks.svib.worlds import World

SPLIT_SIZES = {"train": 64_000, "val": 9_600, "test_id": 9_600, "test": 8_000}
MAX_STEPS = 256


def _definition(task_id: str, document: Mapping[str, Any] | None) -> Definition:
    if is_own_id(task_id) and document is None:
        raise SvibjaxError(
            f"{task_id} is known only by its definition; name its TOML file, or pass the task's options."
        )
    if not is_own_id(task_id) and document is not None:
        raise SvibjaxError(f"{task_id} has a definition already; pass yours to make() in place of the id.")
    return published_definition(task_id) if document is None else parse_definition(document)


def _placement(world: World, rule: Rule | None) -> Placement:
    """The published one retries within quadrants, so it serves only rules that read no more of a position."""
    is_still = rule is None or (isinstance(rule, TextRule) and not rule.moves)
    return PairPlacement(world, rule) if world.is_published and is_still else CrowdPlacement(world, rule)


class SvibTask(Task[Episodes]):
    """A world and a rule, or a world's omni set. Made by `svibjax.make`.

    Attributes:
        world: Its factors, its number of `objects` and its geometry.
        rule: Has `kind`, `parents` and `moves`. It is None for an omni set.
        steps, strict: The options of those names, which `options` holds only if they are set.
    """

    version = 1
    split_sizes = SPLIT_SIZES

    def __init__(
        self,
        task_id: str,
        *,
        split: str = "train",
        alpha: float = 0.6,
        seed: int = 0,
        split_seed: int | None = None,
        steps: int | None = None,
        strict: bool = False,
        image_size: ImageSize = 128,
        quality: str = "default",
        definition: Mapping[str, Any] | None = None,
        mesh: Mesh | None = None,
    ) -> None:
        options = common_options(SPLIT_SIZES, split, seed, image_size, quality)
        options["alpha"] = check_alpha(alpha)
        options["split_seed"] = None if split_seed is None else check_seed("split_seed", split_seed)
        if not isinstance(strict, bool | np.bool_):
            raise SvibjaxError(f"strict is {strict!r}; use True or False.")
        self.steps, self.strict = None if steps is None else check_integer("steps", steps, 1, MAX_STEPS), bool(strict)
        options |= {name: value for name, value in {"steps": self.steps, "strict": self.strict}.items() if value}
        self._definition = _definition(task_id, definition)
        super().__init__(task_id, options | ({"definition": self._definition.document} if definition else {}), mesh)
        self.world, self.rule = self._definition.world, self._definition.rule
        if self.rule is None and (self.steps or self.strict):
            raise SvibjaxError(
                f"{task_id} has no rule and holds nothing out, so steps and strict do not apply; leave them out."
            )
        self.frames = (*FRAMES, ROLLOUT) if self.steps else FRAMES if self.rule else FRAMES[:1]
        self._draw = Sampler(self.world, self.rule, _placement(self.world, self.rule), self.steps)
        self._uses_alpha = self.rule is not None and options["split"] != "test"
        self._is_nested = split_seed is not None or not has_published_binds(self.world)
        if not self._is_nested:
            self._family = published_family(self.world)
        else:
            self._family = draw_family(self.world.space, options["split_seed"] or 0)
        if not len(self._flat_binds):
            raise SvibjaxError(
                f"{task_id} has only {self.world.space.size} binds, too few to hold any out, so it has no test split; "
                "list more values, or use test_id."
            )
        self._guard = None
        if self.rule is not None and self.strict and self._uses_alpha:
            places = self._draw.placement.draw_on_host(TRIALS)
            self._guard = find_guard(self.rule, self.steps or 1, self._family, self._flat_binds, places)

    @property
    def frames_per_example(self) -> int:
        return len(self.frames) + (self.steps or 0)

    def quadrants(self, episodes: Any) -> Any:
        """[..., O]: each source object's quadrant, 1 to 4. In place of episodes it takes positions [..., O, 2]."""
        return quadrants_of((episodes["positions"] if isinstance(episodes, dict) else episodes) - self.world.center)

    @property
    def vocabulary(self) -> dict[str, tuple[Any, ...]]:
        """Each factor's values. The factors are in the order of the last axis of `source_factors`."""
        return self.world.space.vocabulary

    @property
    def binds(self) -> np.ndarray:
        """[n, F]: the factor combinations that this split's source objects are drawn from."""
        return self.world.space.unravel(np.sort(self._flat_binds)).astype(np.int32)

    def counterfactual(self, scenes: Episodes, slot: Any, factor: str, value: Any) -> Episodes:
        """`scenes` without pixels, with one factor of one source object changed and the rule applied anew. Traceable.

        Nothing moves to make room. If the scene then breaks a rule of placement, `valid` is false, and nothing raises.

        Args:
            slot: The object, from 0: one for all episodes, or an array with one for each.
            factor: A name in `vocabulary`.
            value: An index into its values, given like `slot`; or the value itself, as a string or a float.
        """
        return revise(self._draw, self.mesh, scenes, slot, factor, value)

    def render(  # type: ignore[override]
        self,
        scenes: Episodes,
        *,
        frames: Iterable[str] | None = None,
        outputs: Iterable[str] = (),
        image_size: ImageSize | None = None,
        quality: str | None = None,
        dtype: Any = "uint8",
        softness: Any = 0.0,
    ) -> Episodes:
        """`scenes` with images and masks added. Traceable, and reads nothing but `scenes`.

        Args:
            frames: Any of "source", "target" and a rollout's "frames"; all by default. One left out costs nothing.
            outputs: Any of "amodal_masks", "boxes_2d" and "flow"; in 3D also "depth", "normals",
                "boxes_3d" and "camera_matrices". They are named like `source_depth`.
            image_size, quality: Replace the task's.
            dtype: "float32" gives images from 0 to 1 that are differentiable in the scenes' geometry.
            softness: Pixels by which edges are widened.
        """
        return paint(
            self.world,
            self.mesh,
            scenes,
            **self._pixel_options(image_size, quality),
            frames=frames,
            outputs=outputs,
            dtype=dtype,
            softness=softness,
        )

    @functools.cached_property
    def _flat_binds(self) -> np.ndarray:
        if self.rule is None:
            return np.arange(self.world.space.size)
        if not self._uses_alpha:
            return self._family.test
        if not self._is_nested:
            return published_train(self.world, self.options["alpha"])
        return self._family.train(self.options["alpha"])

    @functools.cached_property
    def _table(self) -> np.ndarray:
        """Of one length for all splits. A nested one holds every α's binds."""
        binds = self._family.ordering if self._is_nested and self._uses_alpha else self._flat_binds
        return np.pad(binds.astype(np.int32), (0, self.world.space.size - len(binds)))

    @property
    def _lineage(self) -> str:
        """An own world's name changes no example."""
        return OWN if is_own_id(self.id) else self.id

    @property
    def identity(self) -> dict[str, Any]:
        names = ["split", "seed", *(["split_seed"] if self.rule else []), *(["alpha"] if self._uses_alpha else [])]
        names += ["steps"] * bool(self.steps) + ["strict"] * (self._guard is not None)
        own = {"definition": self._definition.digest} if is_own_id(self.id) else {}
        return own | {name: self.options[name] for name in names}

    def _sampler(self, alpha: Any) -> tuple[Sampler, Source]:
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
        root = root_key(self._lineage, self.version, self.options["split"], self.options["seed"])
        return self._draw, Source(root, self._table, count, self._guard)


TASKS = dict.fromkeys(PUBLISHED_IDS, SvibTask)
