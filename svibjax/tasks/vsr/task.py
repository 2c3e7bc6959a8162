"""The caption tasks. A picture is rendered as a clip of one frame."""

import functools
from collections.abc import Mapping

import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.compiling import compiled
from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import permutation
from svibjax.core.pools import BindSplit, Pools
from svibjax.core.splits import check_traceable_alpha
from svibjax.core.types import Alpha, Document, Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.renderers.scene import Kind
from svibjax.tasks.catalogue_scenes.clips import render_catalogue_clips
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS, SCENE_FIELDS
from svibjax.tasks.catalogue_scenes.task import SceneryTask, check_shown
from svibjax.tasks.rendering import RenderRequest
from svibjax.tasks.task import Codes, ExampleSampler
from svibjax.tasks.vsr.options import PLAIN, CaptionOptions
from svibjax.tasks.vsr.records import Captions
from svibjax.tasks.vsr.sampler.binds import allowed_binds
from svibjax.tasks.vsr.sampler.captions import CaptionSampler
from svibjax.tasks.vsr.sampler.casting import Source
from svibjax.tasks.vsr.sampler.levels import LEVELS
from svibjax.tasks.vsr.sampler.splits import CaptionSplit
from svibjax.tasks.vsr.sampler.zero_shot import zero_shot_nouns
from svibjax.tasks.vsr.vocabulary.cues import CUES
from svibjax.tasks.vsr.vocabulary.grammar import MEASURED_ROWS, REFERENCE_FRAMES, RELATIONS, TRUE_IN
from svibjax.tasks.vsr.vocabulary.nouns import CATALOGUE, nouns
from svibjax.tasks.vsr.vocabulary.tokens import decode, words
from svibjax.tasks.vsr.vocabulary.wordings import WORDINGS

_SINGULARS = {"images": "image", "masks": "mask"}


@compiled
def _as_clips(fields: dict[str, Array]) -> dict[str, Array]:
    return {name: field[:, None] for name, field in fields.items()}


def render_pictures(catalogue: Catalogue, mesh: Mesh, scenes: Captions, request: RenderRequest) -> dict[str, Array]:
    request.refuse_frames()
    pixels = render_catalogue_clips(
        catalogue, mesh, scenes | _as_clips({name: scenes[name] for name in FRAME_FIELDS}), request
    )
    return {_SINGULARS.get(name, name): field.squeeze(1) for name, field in pixels.items()}


SPLIT_SIZES = {"train": 7_680, "val": 1_096, "test": 2_196}
# The sampler's table of relations has this fixed length, which holds each relation as often as VSR has it.
_ORDER_LENGTH = sum(MEASURED_ROWS.values())


class CaptionTask(SceneryTask[Captions]):
    """The tasks `vsr/random`, `vsr/zeroshot` and `vsr/plain`: decide whether a caption is true of a picture.

    Rows 2k and 2k + 1 have the same caption, with one picture of which it is true and one of which it is false.
    `vsr/random` has all 70 relations, `vsr/zeroshot` gives each split nouns of its own, and `vsr/plain` keeps to
    captions that people might say. Make one with `svibjax.make`. Its batches are `Captions`, and docs/captions.md lists
    its options.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("vsr/random", split="test", relations=["under", "left of"])
        >>> len(task)
        2196
        >>> len(task.vocabulary["relation"]), task.options["relations"]
        (70, ('left of', 'under'))
    """

    version = 3
    split_sizes = SPLIT_SIZES
    record_type = Captions
    options_type = CaptionOptions
    quantities = ("pair", "wording")
    scene_fields = ("tokens", *SCENE_FIELDS, *FRAME_FIELDS)
    _built_in = CATALOGUE

    def __init__(self, task_id: str, **options: object) -> None:
        super().__init__(task_id, **options)
        self._is_zero_shot = task_id == "vsr/zeroshot"
        # The zero-shot `val` and `test` already have nouns of their own, so α has nothing more to hold out there.
        self._ignores_alpha = self._is_zero_shot and self.options["split"] != "train"

    @classmethod
    def migrate_options(cls, task_id: str, version: int, stored: Document) -> Document:
        unstored = {"image_format": "png", "alpha": None, "split_seed": 0}
        return unstored | super().migrate_options(task_id, version, stored)

    @property
    def vocabulary(self) -> dict[str, tuple[str | None, ...]]:
        """The names behind the integer fields.

        The keys are `token`, `relation`, `noun`, `true_in`, `cue`, `variant`, `background`, `place`, `furniture`,
        `color_name` and `part_kind`.
        """
        return {
            "token": words(self.catalogue, self.version),
            "relation": RELATIONS,
            "noun": nouns(self.catalogue),
            "true_in": TRUE_IN,
            **({"cue": CUES} if self._is_levelled else {}),
            **self._scenery_names,
            "part_kind": tuple(kind.name.lower() for kind in Kind),
        }

    @property
    def codes(self) -> Codes:
        names = self.vocabulary
        plurals = {f"{name}s": names[name] for name in ("token", "variant", "part_kind")}
        return {**super().codes, **plurals, **dict.fromkeys(("subject", "object", "categories"), names["noun"])}

    @property
    def binds(self) -> np.ndarray:
        """[N, 3]: the (subject, relation, object) that this split draws from, as indices of the vocabulary."""
        binds = self._showable_split.binds[:, :3]
        return binds[np.isin(binds[:, 1], self._relation_order)]

    @property
    def identity(self) -> Document:
        identity = {name: self.options[name] for name in ("split", "seed", "relations", "reference_frame", "mix")}
        cut = {"split_seed": self.options["split_seed"]} if self._is_zero_shot else {}
        return identity | cut | self._split.identity | self._scenery_identity

    def captions(self, batch: Mapping[str, Tensor]) -> list[str]:
        """Turn the tokens of a batch into sentences. It runs on the host, and cannot be traced.

        Args:
            batch: A batch or a single example. Only its field `tokens` is read.

        Returns:
            One sentence for each example, such as "The cat is under the lamp."

        Raises:
            SvibjaxError: If the batch has no `tokens`.
        """
        self._check_fields(batch, ["tokens"])
        tokens = np.asarray(batch["tokens"])
        return [decode(self.catalogue, row) for row in tokens.reshape(-1, tokens.shape[-1]).tolist()]

    def draw(self, scenes: Captions, request: RenderRequest) -> dict[str, Array]:
        return render_pictures(self._rendered_catalogue, self.mesh, scenes, request)

    @functools.cached_property
    def _nouns(self) -> np.ndarray:
        """For each category, whether this split's captions may name it."""
        if self._is_zero_shot:
            return zero_shot_nouns(self.catalogue, self.options["split"], self.options["split_seed"])
        return np.ones(len(self.catalogue.categories), bool)

    @functools.cached_property
    def _split(self) -> BindSplit:
        """This split's binds: the combinations of subject, relation and object that it draws from.

        They cover all relations, so the option `relations` cannot change what is held out.
        """
        options = self.options
        binds = allowed_binds(self.catalogue, options["reference_frame"], self.id == PLAIN)
        binds = binds[self._nouns[binds[:, [0, 2]]].all(axis=1)]
        groups, alpha = binds[:, 1] == np.c_[: len(RELATIONS)], None if self._ignores_alpha else options["alpha"]
        return CaptionSplit(binds, groups, options["split"], alpha, options["split_seed"])

    @functools.cached_property
    def _showable_split(self) -> BindSplit:
        """`_split`, after a check that it has a bind for every relation that the task will draw."""
        options = self.options
        missing = [RELATIONS[number] for number in np.setdiff1d(self._relation_order, self._split.binds[:, 1])]
        if options["catalogue"]:
            check_shown(missing, options["relations"])
        if missing:
            raise SvibjaxError(
                f"With split_seed={options['split_seed']}, the nouns of {options['split']!r} cannot show "
                f"{missing[0]!r}; try another split_seed, or leave that relation out with relations=."
            )
        return self._split

    @functools.cached_property
    def _relation_order(self) -> np.ndarray:
        """The relation of each successive group of four rows.

        The order is a series of shuffled rounds. A round has each relation once, or with `mix="measured"` as often as
        VSR has it.
        """
        options = self.options
        counts = [MEASURED_ROWS[name] if options["mix"] == "measured" else 1 for name in options["relations"]]
        one_round = np.repeat([RELATIONS.index(name) for name in options["relations"]], counts).astype(np.int32)
        rounds = _ORDER_LENGTH // len(one_round)
        ranks = permutation(rounds * len(one_round), "deck", self.id, options["split"], options["seed"])
        return one_round[ranks.reshape(rounds, -1).argsort(axis=1)].ravel()

    def sampler(self, alpha: Alpha) -> tuple[ExampleSampler, Source]:
        if alpha is not None and self._ignores_alpha and self.options["alpha"] is not None:
            check_traceable_alpha(alpha)
            alpha = None
        source = self._source
        if alpha is not None:
            source = source._replace(pools=source.pools._replace(sizes=self._showable_split.pools(alpha).sizes))
        return CaptionSampler(self.catalogue), source

    @functools.cached_property
    def _source(self) -> Source:
        """The arrays that the sampler draws from."""
        options, (binds, sizes) = self.options, self._showable_split.pools()
        # Pad the binds to the most that any relation can have, so that all caption tasks share a compiled sampler.
        most = max(binds.shape[1], np.bincount(allowed_binds(self.catalogue)[:, 1]).max())
        return Source(
            self.root_key,
            Pools(np.pad(binds, ((0, 0), (0, most - binds.shape[1]), (0, 0))), sizes),
            np.resize(self._relation_order, _ORDER_LENGTH),
            np.uint32(len(self._relation_order)),
            np.int32(REFERENCE_FRAMES.index(options["reference_frame"])),
            self._nouns,
            np.int32(WORDINGS if options["split"] == "test" else WORDINGS - 1),
            LEVELS[self.level],
        )


PlainTask = CaptionTask  # stored pickles of `vsr/plain` refer to the class by this name
TASKS = dict.fromkeys(("vsr/random", "vsr/zeroshot", PLAIN), CaptionTask)
