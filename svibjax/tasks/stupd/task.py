"""The STUPD tasks."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.compiling import compiled
from svibjax.core.errors import ImageSize, SvibjaxError, match_name
from svibjax.core.keys import root_key
from svibjax.core.pools import BindSplit
from svibjax.core.splits import check_alpha
from svibjax.core.task import Task
from svibjax.objects.backgrounds import background_names
from svibjax.tasks.options import Names, check_frames, check_seed, choose_names, common_options
from svibjax.tasks.scenery.filming import BLACK, DRAWN, HELD, PIXEL_FIELDS, choose_frames, film
from svibjax.tasks.scenery.staging import FRAME_FIELDS, SCENE_FIELDS
from svibjax.tasks.stupd.casting import CATALOGUE, allowed_pairs
from svibjax.tasks.stupd.episodes import Clips
from svibjax.tasks.stupd.intervals import LONGEST, RULES, TEMPORAL, WINDOW
from svibjax.tasks.stupd.senses import DYNAMIC, FRAMES, SPATIAL, STATIC, column
from svibjax.tasks.stupd.spatial import Source, SpatialSampler, Stager
from svibjax.tasks.stupd.temporal import TemporalSampler, TemporalSource, kind_binds

EXAMPLES_PER_RELATION = {"train": 4_000, "val": 500, "test_id": 1_000, "test": 1_000}
_RELATIONS = {"stupd/static": STATIC, "stupd/dynamic": DYNAMIC, "stupd/spatial": SPATIAL, "stupd/temporal": TEMPORAL}
_LENGTHS = {"stupd/static": 1, "stupd/dynamic": FRAMES, "stupd/spatial": FRAMES, "stupd/temporal": LONGEST}


def _spatial_binds(relations: Iterable[str], categories: tuple[str, ...]) -> np.ndarray:
    """[N, 3]: the allowed (subject, relation, object) among these."""
    kept = [-1, *map(CATALOGUE.names.index, categories)]
    tables = [(allowed_pairs(name), SPATIAL.index(name)) for name in relations]
    return np.concatenate(
        [np.insert(pairs[np.isin(pairs, kept).all(axis=1)], 1, number, axis=1) for pairs, number in tables]
    )


def _timing(scenes: Clips) -> tuple[Any, Any]:
    return scenes.dynamic, scenes.get("intervals")


@compiled
def _frame_modes(timing: tuple[Any, Any], numbers: tuple[int, ...]) -> tuple[Array, Array]:
    """[..., F]: whether each of these frames is black, held or drawn; and whether it shows anything.

    A still is drawn once. In a temporal example it is then held, for as long as its interval lasts.
    """
    (dynamic, intervals), frames = timing, np.array(numbers, np.int32)
    is_new = dynamic[..., None] | (frames == frames[0])
    is_shown = is_new if intervals is None else frames < intervals[..., 1:] - intervals[..., :1]
    return jnp.where(is_shown, jnp.where(is_new, np.int32(DRAWN), np.int32(HELD)), np.int32(BLACK)), is_shown


class StupdTask(Task[Clips]):
    """What the spatial and the temporal tasks share."""

    version = 1
    frames = ("images",)
    _split: BindSplit

    def __init__(self, task_id: str, options: dict[str, Any], mesh: Mesh | None) -> None:
        common = (options[name] for name in ("split", "seed", "image_size", "quality"))
        options = options | common_options(EXAMPLES_PER_RELATION, *common)
        options["alpha"] = None if options["alpha"] is None else check_alpha(options["alpha"])
        options["split_seed"] = check_seed("split_seed", 0 if options["split_seed"] is None else options["split_seed"])
        options["relations"] = choose_names("relation", options["relations"], _RELATIONS[task_id])
        options["categories"] = choose_names("category", options["categories"], CATALOGUE.names)
        options["frames"] = check_frames(options["frames"], _LENGTHS[task_id])
        super().__init__(task_id, options, mesh)
        self.split_sizes = {name: count * len(options["relations"]) for name, count in EXAMPLES_PER_RELATION.items()}

    def _split_binds(self, binds: np.ndarray, groups: np.ndarray, needed: slice) -> BindSplit:
        """The `needed` groups are the relations, each of which must keep a bind."""
        options = self.options
        for name, group in zip(options["relations"], groups[needed], strict=True):
            if not group.any():
                raise SvibjaxError(
                    f"The chosen categories leave no valid pair for {name!r}; add categories, or leave that relation "
                    f"out with relations=. svibjax.make({self.id!r}).binds lists the valid combinations."
                )
        split = BindSplit(binds, groups, options["split"], options["alpha"], options["split_seed"])
        for name, size in zip(options["relations"], split.pools().sizes[needed], strict=True):
            if not size:
                raise SvibjaxError(
                    f"{name!r} has too few combinations to hold any out for 'test'; add categories, "
                    "try another split_seed, or leave alpha out."
                )
        return split

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        """The names behind the integer fields."""
        return {
            "relation": SPATIAL,
            "category": CATALOGUE.names,
            "supercategory": tuple(category.supercategory for category in CATALOGUE.categories),
            "variant": CATALOGUE.variant_names,
            "background": background_names(),
        }

    @property
    def binds(self) -> np.ndarray:
        """[n, 3]: this split's (subject, relation, object), or its (A's sense, temporal relation, B's sense)."""
        return self._split.binds

    @property
    def identity(self) -> dict[str, Any]:
        names = [name for name in ("split", "seed", "relations", "categories", "rules") if name in self.options]
        return {name: self.options[name] for name in names} | self._split.identity

    @property
    def _root(self) -> np.ndarray:
        return root_key(self.id, self.version, self.options["split"], self.options["seed"])

    def _frames_drawn(self, batch: Clips) -> Array:
        return (_frame_modes(_timing(batch), tuple(self.options["frames"]))[0] == DRAWN).sum()

    def render(  # type: ignore[override]
        self,
        scenes: Clips,
        *,
        frames: int | Iterable[int] | None = None,
        outputs: Iterable[str] = (),
        image_size: ImageSize | None = None,
        quality: str | None = None,
        dtype: Any = "uint8",
        softness: Any = 0.0,
    ) -> Clips:
        """`scenes` with images and masks added. Traceable, and reads nothing but `scenes`.

        Args:
            frames: The frames of each clip to draw, in place of the task's. The others cost nothing.
            outputs: Any of "boxes_2d", "depth", "normals", "amodal_masks", "boxes_3d" and "camera_matrices".
            image_size, quality: Replace the task's.
            dtype: "float32" gives images from 0 to 1 that are differentiable in the scenes' geometry.
            softness: Pixels by which edges are widened.
        """
        needed, length = (*SCENE_FIELDS, *FRAME_FIELDS, "dynamic", "valid"), _LENGTHS[self.id]
        if (
            not isinstance(scenes, dict)
            or any(name not in scenes for name in needed)
            or scenes["positions"].shape[-3] != length
        ):
            raise SvibjaxError(f"These are no scenes of {self.id}; pass what its sample() returned.")
        scenes = Clips({name: field for name, field in scenes.items() if name not in PIXEL_FIELDS})
        options: dict[str, Any] = {"outputs": outputs, "dtype": dtype, "softness": softness}
        options |= self._pixel_options(image_size, quality)
        if scenes.valid.ndim == 0:
            return self.render(scenes.select(None), frames=frames, **options).select(0)
        numbers = tuple(self.options["frames"] if frames is None else check_frames(frames, length))
        chosen, frame_numbers = choose_frames({name: scenes[name] for name in FRAME_FIELDS}, numbers)
        modes, frame_valid = _frame_modes(_timing(scenes), numbers)
        pixels = film(CATALOGUE, self.mesh, scenes | chosen, modes, **options)
        return scenes.replace(frame_numbers=frame_numbers, frame_valid=frame_valid, **pixels)


class SpatialTask(StupdTask):
    """Stills, clips or both, with one label each. Made by `svibjax.make`."""

    def __init__(
        self,
        task_id: str,
        *,
        split: str = "train",
        alpha: float | None = None,
        seed: int = 0,
        split_seed: int | None = None,
        relations: Names = None,
        categories: Names = None,
        frames: int | Iterable[int] | None = None,
        image_size: ImageSize = 128,
        quality: str = "default",
        mesh: Mesh | None = None,
    ) -> None:
        options: dict[str, Any] = {"split": split, "alpha": alpha, "seed": seed, "split_seed": split_seed}
        options |= {"relations": relations, "categories": categories, "frames": frames}
        options |= {"image_size": image_size, "quality": quality}
        super().__init__(task_id, options, mesh)
        chosen = self.options["relations"]
        binds = _spatial_binds(chosen, self.options["categories"])
        self._split = self._split_binds(
            binds, binds[:, 1] == np.c_[[SPATIAL.index(name) for name in chosen]], slice(None)
        )
        self._stager = Stager(stills=task_id != "stupd/dynamic", clips=task_id != "stupd/static")

    @property
    def frames_per_example(self) -> int:
        return len(self.options["frames"])

    def _sampler(self, alpha: Any) -> tuple[SpatialSampler, Source]:
        return SpatialSampler(self._stager), Source(self._root, self._split.pools(alpha))


class TemporalTask(StupdTask):
    """Two or three streams of spatial episodes in a window of time. Made by `svibjax.make`."""

    def __init__(
        self,
        task_id: str,
        *,
        rules: str = "clean",
        split: str = "train",
        alpha: float | None = None,
        seed: int = 0,
        split_seed: int | None = None,
        relations: Names = None,
        categories: Names = None,
        frames: int | Iterable[int] | None = None,
        image_size: ImageSize = 128,
        quality: str = "default",
        mesh: Mesh | None = None,
    ) -> None:
        options: dict[str, Any] = {"split": split, "alpha": alpha, "seed": seed, "split_seed": split_seed}
        options |= {"relations": relations, "categories": categories, "frames": frames}
        options |= {"image_size": image_size, "quality": quality}
        super().__init__(task_id, options | {"rules": match_name("rules", rules, RULES)}, mesh)
        if self.options["frames"][0]:
            raise SvibjaxError(f"frames is {frames!r}, and a time point has frame 0 alone; add 0.")
        actors = _spatial_binds(SPATIAL, self.options["categories"])
        senses = np.unique(actors[:, 1])
        self._split = self._split_binds(*kind_binds(self.options["relations"], senses), slice(None, None, 2))
        self._actors = BindSplit(actors, actors[:, 1] == np.c_[: len(SPATIAL)], "train", None, 0)
        self._senses = BindSplit(senses[:, None], np.stack([senses >= 0, ~column("dynamic")[senses]]), "train", None, 0)

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        return super().vocabulary | {"labels": TEMPORAL}

    @property
    def frames_per_example(self) -> int:
        return 3 * len(self.options["frames"])

    def _sampler(self, alpha: Any) -> tuple[TemporalSampler, TemporalSource]:
        source = TemporalSource(self._root, self._split.pools(alpha), self._senses.pools(), self._actors.pools())
        return TemporalSampler(Stager(stills=True, clips=True), self.options["rules"]), source

    def expand(self, batch: Clips, field: str = "images") -> Array:
        """[..., 3, 150, ...]: a rendered field over the whole window, black outside each interval. Traceable."""
        frames, axis = (
            batch[match_name("field", field, [name for name in PIXEL_FIELDS if name in batch])],
            batch.dynamic.ndim,
        )
        if frames.shape[axis] != LONGEST:
            raise SvibjaxError(f"expand() needs all {LONGEST} frames of each stream; leave frames= out.")
        return _over_window(frames, batch.intervals)


@jax.jit
def _over_window(frames: Array, intervals: Array) -> Array:
    axis, window = intervals.ndim - 1, np.arange(WINDOW, dtype=np.int32)
    ages, rest = window - intervals[..., :1], tuple(range(axis + 1, frames.ndim))
    is_shown = (ages >= 0) & (window < intervals[..., 1:])
    picked = jnp.take_along_axis(frames, jnp.expand_dims(ages, rest), axis, mode="clip")
    return jnp.where(jnp.expand_dims(is_shown, rest), picked, jnp.zeros((), frames.dtype))


TASKS = dict.fromkeys(_RELATIONS, SpatialTask) | {"stupd/temporal": TemporalTask}
