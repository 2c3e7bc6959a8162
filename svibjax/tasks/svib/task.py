"""The SVIB tasks."""

import functools
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from svibjax.core.errors import ImageSize, SvibjaxError, check_integer
from svibjax.core.keys import root_key
from svibjax.core.splits import check_alpha, check_traceable_alpha, draw_family
from svibjax.core.task import Task
from svibjax.tasks.options import check_seed, common_options
from svibjax.tasks.svib.binds import published_family, published_train
from svibjax.tasks.svib.episodes import FRAMES, ROLLOUT, Episodes
from svibjax.tasks.svib.painter import paint
from svibjax.tasks.svib.pairs import PairPlacement
from svibjax.tasks.svib.rule_text import parse_rule
from svibjax.tasks.svib.rules import RULE_FOLDERS, quadrants_of
from svibjax.tasks.svib.sampler import Sampler, Source
from svibjax.tasks.svib.strict import TRIALS, find_guard
from svibjax.tasks.svib.worlds import WORLDS

SPLIT_SIZES = {"train": 64_000, "val": 9_600, "test_id": 9_600, "test": 8_000}
MAX_STEPS = 256
_RULES = {
    "S-A": "shape = other.shape",
    "S-NA": "shape = shape + other.shape",
    "M-A": "{0} = shape; size = other.{0}",
    "M-NA": "{0} = shape + quadrant; size = other.{0} + other.quadrant",
}


class SvibTask(Task[Episodes]):
    """A world and a rule, or a world's omni set. Made by `svibjax.make`.

    Attributes:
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
        mesh: Mesh | None = None,
    ) -> None:
        options = common_options(SPLIT_SIZES, split, seed, image_size, quality)
        options["alpha"] = check_alpha(alpha)
        options["split_seed"] = None if split_seed is None else check_seed("split_seed", split_seed)
        if not isinstance(strict, bool | np.bool_):
            raise SvibjaxError(f"strict is {strict!r}; use True or False.")
        self.steps, self.strict = None if steps is None else check_integer("steps", steps, 1, MAX_STEPS), bool(strict)
        options |= {name: value for name, value in {"steps": self.steps, "strict": self.strict}.items() if value}
        super().__init__(task_id, options, mesh)
        _, world, rule = task_id.split("/")
        self._world = WORLDS[world]
        self.rule = None if rule == "omni" else parse_rule(self._world, _RULES[rule].format(self._world.appearance))
        if self.rule is None and (self.steps or self.strict):
            raise SvibjaxError(
                f"{task_id} has no rule and holds nothing out, so steps and strict do not apply; leave them out."
            )
        self.frames = (*FRAMES, ROLLOUT) if self.steps else FRAMES if self.rule else FRAMES[:1]
        self._draw = Sampler(self._world, self.rule, PairPlacement(self._world, self.rule), self.steps)
        self._uses_alpha = self.rule is not None and options["split"] != "test"
        is_published = split_seed is None
        self._family = (
            published_family(self._world) if is_published else draw_family(self._world.space, options["split_seed"])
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
        return quadrants_of((episodes["positions"] if isinstance(episodes, dict) else episodes) - self._world.center)

    @property
    def vocabulary(self) -> dict[str, tuple[Any, ...]]:
        """Each factor's values. The factors are in the order of the last axis of `source_factors`."""
        return self._world.space.vocabulary

    @property
    def binds(self) -> np.ndarray:
        """[n, F]: the factor combinations that this split's source objects are drawn from."""
        return self._world.space.unravel(np.sort(self._flat_binds)).astype(np.int32)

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
            self._world,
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
            return np.arange(self._world.space.size)
        if not self._uses_alpha:
            return self._family.test
        if self.options["split_seed"] is None:
            return published_train(self._world, self.options["alpha"])
        return self._family.train(self.options["alpha"])

    @property
    def identity(self) -> dict[str, Any]:
        names = ["split", "seed", *(["split_seed"] if self.rule else []), *(["alpha"] if self._uses_alpha else [])]
        names += ["steps"] * bool(self.steps) + ["strict"] * (self._guard is not None)
        return {name: self.options[name] for name in names}

    def _sampler(self, alpha: Any) -> tuple[Sampler, Source]:
        binds, count = self._flat_binds, np.array(len(self._flat_binds), np.int32)
        if alpha is not None:
            if self.options["split_seed"] is None:
                raise SvibjaxError(
                    "alpha= needs splits that are nested across α, and the published ones are not; "
                    "make the task with split_seed=0, or pass alpha to make()."
                )
            alpha = check_traceable_alpha(alpha)
            if self._uses_alpha:
                binds = self._family.ordering
                count = self._family.traced_count(jnp.asarray(alpha, jnp.float32))  # type: ignore[assignment]
        root = root_key(self.id, self.version, self.options["split"], self.options["seed"])
        table = np.resize(binds, self._world.space.size).astype(np.int32)
        return self._draw, Source(root, table, count, self._guard)


TASKS = {f"svib/{world}/{rule}": SvibTask for world in WORLDS for rule in (*RULE_FOLDERS, "omni")}
