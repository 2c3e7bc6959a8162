"""The caption tasks."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from jax.sharding import Mesh

from svibjax.core.compiling import compiled
from svibjax.core.errors import ImageSize, SvibjaxError, match_name
from svibjax.core.keys import permutation, root_key
from svibjax.core.pools import Pools
from svibjax.core.splits import check_alpha, check_traceable_alpha
from svibjax.core.task import Task
from svibjax.objects.backgrounds import background_names
from svibjax.tasks.options import Names, check_seed, choose_names, common_options
from svibjax.tasks.scenery.filming import PIXEL_FIELDS, film
from svibjax.tasks.scenery.staging import FRAME_FIELDS, SCENE_FIELDS
from svibjax.tasks.vsr.casting import REFERENCE_FRAMES, CaptionSplit, allowed_binds
from svibjax.tasks.vsr.examples import Captions
from svibjax.tasks.vsr.grammar import MEASURED_ROWS, RELATIONS
from svibjax.tasks.vsr.nouns import CATALOGUE, nouns, roles
from svibjax.tasks.vsr.sampler import CaptionSampler, Source
from svibjax.tasks.vsr.tokens import decode, words
from svibjax.tasks.vsr.verdicts import TRUE_IN

_MIXES = ("uniform", "measured")
_DECK = sum(MEASURED_ROWS.values())
_SINGULARS = {"images": "image", "masks": "mask"}


def _chosen_relations(names: Names, mix: str) -> tuple[str, ...]:
    chosen = choose_names("relation", names, RELATIONS)
    unseen = [name for name in chosen if not MEASURED_ROWS[name]]
    if mix == "measured" and unseen and chosen != RELATIONS:
        raise SvibjaxError(
            f"{unseen[0]!r} has no rows in VSR, so the measured mix never draws it; leave it out, or use mix='uniform'."
        )
    return chosen


@compiled
def _as_clips(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: field[:, None] for name, field in fields.items()}


class CaptionTask(Task[Captions]):
    """Captions that are true of one picture of a pair and false of the other. Made by `svibjax.make`."""

    version = 1
    frames = ("image",)

    def __init__(
        self,
        task_id: str,
        *,
        split: str = "train",
        alpha: float | None = None,
        seed: int = 0,
        split_seed: int | None = None,
        relations: Names = None,
        reference_frame: str = "either",
        mix: str = "uniform",
        image_size: ImageSize = 128,
        quality: str = "default",
        mesh: Mesh | None = None,
    ) -> None:
        self.split_sizes = {"train": 7_680, "val": 1_096, "test": 2_196}
        options = common_options(self.split_sizes, split, seed, image_size, quality)
        options["alpha"] = None if alpha is None else check_alpha(alpha)
        options["split_seed"] = check_seed("split_seed", 0 if split_seed is None else split_seed)
        options["reference_frame"] = match_name("reference_frame", reference_frame, REFERENCE_FRAMES)
        options["mix"] = match_name("mix", mix, _MIXES)
        options["relations"] = _chosen_relations(relations, options["mix"])
        super().__init__(task_id, options, mesh)
        self._is_zero_shot = task_id == "vsr/zeroshot"
        # With nouns of their own, the other zero-shot splits have nothing more to hold out.
        self._ignores_alpha = self._is_zero_shot and options["split"] != "train"

    @property
    def vocabulary(self) -> dict[str, tuple[Any, ...]]:
        """The names behind the integer fields."""
        return {
            "token": words(),
            "relation": RELATIONS,
            "noun": nouns(),
            "true_in": TRUE_IN,
            "variant": CATALOGUE.variant_names,
            "background": background_names(),
        }

    @property
    def binds(self) -> np.ndarray:
        """[n, 3]: the (subject, relation, object) that this split draws from."""
        binds = self._split.binds[:, :3]
        return binds[np.isin(binds[:, 1], self._deck)]

    @property
    def identity(self) -> dict[str, Any]:
        identity = {name: self.options[name] for name in ("split", "seed", "relations", "reference_frame", "mix")}
        cut = {"split_seed": self.options["split_seed"]} if self._is_zero_shot else {}
        return identity | cut | self._split.identity

    def captions(self, batch: Captions) -> list[str]:
        """The sentence of each example in a batch, or of one example. It runs on the host."""
        if not isinstance(batch, dict) or "tokens" not in batch:
            raise SvibjaxError(f"This is no batch of {self.id}; pass what its sample() or batch() returned.")
        tokens = np.asarray(batch["tokens"])
        return [decode(row) for row in tokens.reshape(-1, tokens.shape[-1]).tolist()]

    def render(  # type: ignore[override]
        self,
        scenes: Captions,
        *,
        outputs: Iterable[str] = (),
        image_size: ImageSize | None = None,
        quality: str | None = None,
        dtype: Any = "uint8",
        softness: Any = 0.0,
    ) -> Captions:
        """`scenes` with `image` and `mask` added. Traceable, and reads nothing but `scenes`.

        Args:
            outputs: Any of "boxes_2d", "depth", "normals", "amodal_masks", "boxes_3d" and "camera_matrices".
            image_size, quality: Replace the task's.
            dtype: "float32" gives images from 0 to 1 that are differentiable in the scenes' geometry.
            softness: Pixels by which edges are widened.
        """
        needed = (*SCENE_FIELDS, *FRAME_FIELDS, "tokens")
        if not isinstance(scenes, dict) or any(name not in scenes for name in needed):
            raise SvibjaxError(f"These are no scenes of {self.id}; pass what its sample() returned.")
        stale = [_SINGULARS.get(name, name) for name in PIXEL_FIELDS]
        scenes = Captions({name: field for name, field in scenes.items() if name not in stale})
        options: dict[str, Any] = {"outputs": outputs, "dtype": dtype, "softness": softness}
        options |= self._pixel_options(image_size, quality)
        if scenes.tokens.ndim == 1:
            return self.render(scenes.select(None), **options).select(0)
        clips = scenes | _as_clips({name: scenes[name] for name in FRAME_FIELDS})
        pixels = film(CATALOGUE, self.mesh, clips, **options)
        return scenes.replace(**{_SINGULARS.get(name, name): field.squeeze(1) for name, field in pixels.items()})

    @property
    def _allowed(self) -> tuple[np.ndarray, np.ndarray]:
        cut = (self.options["split"], self.options["split_seed"]) if self._is_zero_shot else None
        return allowed_binds(self.options["reference_frame"], cut)

    @functools.cached_property
    def _split(self) -> CaptionSplit:
        """It spans all relations, so that `relations` does not change what is held out."""
        binds, options = self._allowed[0], self.options
        groups, alpha = binds[:, 1] == np.c_[: len(RELATIONS)], None if self._ignores_alpha else options["alpha"]
        split = CaptionSplit(binds, groups, options["split"], alpha, options["split_seed"])
        if empty := np.setdiff1d(self._deck, split.binds[:, 1]).tolist():
            raise SvibjaxError(
                f"With split_seed={options['split_seed']}, the nouns of {options['split']!r} cannot stage "
                f"{RELATIONS[empty[0]]!r}; try another split_seed, or leave that relation out with relations=."
            )
        return split

    @functools.cached_property
    def _deck(self) -> np.ndarray:
        """The relations of successive pairs: shuffled rounds that each hold the whole mix."""
        options = self.options
        counts = [MEASURED_ROWS[name] if options["mix"] == "measured" else 1 for name in options["relations"]]
        one_round = np.repeat([RELATIONS.index(name) for name in options["relations"]], counts).astype(np.int32)
        rounds = _DECK // len(one_round)
        ranks = permutation(rounds * len(one_round), "deck", self.id, options["split"], options["seed"])
        return one_round[ranks.reshape(rounds, -1).argsort(axis=1)].ravel()

    def _sampler(self, alpha: Any) -> tuple[CaptionSampler, Source]:
        if alpha is not None and self._ignores_alpha and self.options["alpha"] is not None:
            check_traceable_alpha(alpha)
            alpha = None
        source = self._source
        if alpha is not None:
            source = source._replace(pools=source.pools._replace(sizes=self._split.pools(alpha).sizes))
        return CaptionSampler(), source

    @functools.cached_property
    def _source(self) -> Source:
        options, (binds, sizes) = self.options, self._split.pools()
        most = np.bincount(allowed_binds("viewer", None)[0][:, 1]).max()  # no task has more binds of one relation
        return Source(
            root_key(self.id, self.version, options["split"], options["seed"]),
            Pools(np.pad(binds, ((0, 0), (0, most - binds.shape[1]), (0, 0))), sizes),
            np.resize(self._deck, _DECK),
            np.uint32(len(self._deck)),
            roles()["distractor"] & self._allowed[1],
            np.int32(REFERENCE_FRAMES.index(options["reference_frame"])),
        )


TASKS = dict.fromkeys(("vsr/random", "vsr/zeroshot"), CaptionTask)
