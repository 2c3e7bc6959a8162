"""The base class and the options of the tasks whose scenes are built from the catalogue of objects."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self, Unpack

import jax
from jaxtyping import PyTree

from svibjax.core.errors import SvibjaxError, check_image_size, match_name
from svibjax.core.mapping import WHOLE_SHARD, map_examples
from svibjax.core.records import Record
from svibjax.core.types import Alpha, Document, ExampleIndices, PathLike, Tensor
from svibjax.objects.backgrounds import background_names
from svibjax.objects.catalogue import FLAT, FURNITURE, LOOKS, NATURAL, Catalogue
from svibjax.objects.paints import COLOR_NAMES
from svibjax.objects.places import PLACES
from svibjax.tasks.catalogue_scenes.natural import FIELDS, NaturalColors
from svibjax.tasks.catalogue_scenes.own_objects import check_catalogue, digest_of
from svibjax.tasks.options import Options, option
from svibjax.tasks.rendering import RenderOptions
from svibjax.tasks.task import Codes, Examples, Task

DIFFICULTIES = ("easy", "medium", "hard")
_FIRST_LEVELLED = 3  # the version in which the tasks gained levels and places


@functools.partial(jax.jit, static_argnums=1)
def _in_pixels(share: Tensor, side: int) -> Tensor:
    """Convert a share of the picture's side. `side` is compiled in, so that no number is sent to the device."""
    return share * side


@dataclasses.dataclass(frozen=True, kw_only=True)
class DifficultyOptions(Options):
    """The option that chooses a level of difficulty."""

    difficulty: str = option(
        "medium", "easy, medium or hard. Harder scenes have more objects, look-alikes and narrower margins."
    )

    def checked(self, task_id: str) -> Self:
        difficulty = match_name("difficulty", self.difficulty, DIFFICULTIES)
        return dataclasses.replace(super().checked(task_id), difficulty=difficulty)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SceneryOptions(Options):
    """Options that choose how the objects look, and add a user's own objects."""

    look: str = option(
        NATURAL, "How scenes look: natural, with lifelike colours, materials and settings, or flat, in plain colours."
    )
    catalogue: str | PathLike | Document | None = option(
        None, "A folder of your own meshes to use as objects, listed in its catalogue.toml."
    )

    def checked(self, task_id: str) -> Self:
        return dataclasses.replace(
            super().checked(task_id),
            look=match_name("look", self.look, LOOKS),
            catalogue=check_catalogue(self.catalogue),
        )


def check_shown(missing: Sequence[str], relations: Sequence[str]) -> None:
    """Raise if any of the task's `relations` are `missing`: no objects in a user's catalogue can show them."""
    if missing:
        rest = ",".join(name for name in relations if name not in missing)
        raise SvibjaxError(
            f"The catalogue's objects cannot show {', '.join(map(repr, missing))}; add objects that suit"
            + (f", or ask for the rest with --relations '{rest}'." if rest else ".")
        )


class SceneryTask(Task[Examples]):
    """A task whose scenes are built from the catalogue. It handles the options `look`, `catalogue` and `difficulty`."""

    _built_in: Catalogue  # the family's objects, before a user's are added
    # In the natural look, the objects in this many leading slots decide whether the background is indoors or outdoors.
    _setting_slots = 2

    @classmethod
    def migrate_options(cls, task_id: str, version: int, stored: Document) -> Document:
        # Options that were stored without a look mean the flat one, and those without a level mean the easy one.
        level = {"difficulty": DIFFICULTIES[0]} if issubclass(cls.options_type, DifficultyOptions) else {}
        return {"look": FLAT} | level | stored

    @property
    def level(self) -> int:
        """The option `difficulty` as a number: 0 for easy, 1 for medium and 2 for hard."""
        return DIFFICULTIES.index(self.options["difficulty"])

    @property
    def _is_levelled(self) -> bool:
        return "difficulty" in self.options and self.version >= _FIRST_LEVELLED

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        """The objects that the sampler draws from: the built-in ones and the user's.

        This catalogue always has the flat look, so that both looks share one compiled sampler and the same geometry.
        """
        return self._built_in.with_own(self.options["catalogue"])

    @property
    def _rendered_catalogue(self) -> Catalogue:
        """The same objects in the task's own look, for the renderer."""
        return dataclasses.replace(self.catalogue, look=self.options["look"])

    @property
    def _scenery_names(self) -> dict[str, tuple[str, ...]]:
        """The entries of `vocabulary` that all these tasks have."""
        names = {"variant": self.catalogue.variant_names, "background": background_names(self._rendered_catalogue.look)}
        placed = {"place": PLACES, "furniture": FURNITURE.variant_names, "color_name": COLOR_NAMES}
        return names | (placed if self._is_levelled else {})

    @property
    def _scenery_codes(self) -> Codes:
        """The entries of `codes` for the place, the furniture and the named colours."""
        codes: Codes = {"place": PLACES, "furniture": FURNITURE.variant_names, "color_names": COLOR_NAMES}
        return {name: codes[name] for name in codes if self._is_levelled and name in self.record_type.__annotations__}

    @property
    def codes(self) -> Codes:
        return super().codes | self._scenery_codes

    @property
    def _scenery_identity(self) -> Document:
        """The entries of `identity` that all these tasks have."""
        own, names = self.options["catalogue"], ("look", "difficulty")[: 1 + self._is_levelled]
        return {name: self.options[name] for name in names} | ({"catalogue": digest_of(own)} if own else {})

    def given_options(self) -> Document:
        if not self.options["catalogue"]:
            return self.options
        options = self.options | {"catalogue": self.options["catalogue"]["folder"]}
        return {name: value for name, value in options.items() if (name, value) != ("categories", self.catalogue.names)}

    def sample_unchecked(self, indices: ExampleIndices, alpha: Alpha, traced: PyTree = None) -> Examples:
        scenes = super().sample_unchecked(indices, alpha, traced)
        fields, is_bare = Record({name: scenes[name] for name in FIELDS if name in scenes}), scenes.valid.ndim == 0
        recolor = NaturalColors(self._rendered_catalogue, self._setting_slots)
        fields = Record(map_examples(recolor, self.mesh, WHOLE_SHARD, None, fields.select(None) if is_bare else fields))
        return scenes.replace(**(fields.select(0) if is_bare else fields))

    def render(self, scenes: Mapping[str, Tensor], **options: Unpack[RenderOptions]) -> Examples:  # type: ignore[override]
        """Add images and masks as `Task.render` does, and `margin_pixels`, which is `image_margin` in pixels."""
        rendered = super().render(scenes, **options)
        if "image_margin" not in rendered:
            return rendered
        side = min(check_image_size(options.get("image_size") or self.options["image_size"]))
        return rendered.replace(margin_pixels=_in_pixels(rendered.image_margin, side))

    def is_rendered(self, field: str) -> bool:
        return field == "margin_pixels" or super().is_rendered(field)
