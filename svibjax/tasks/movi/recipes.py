"""Kubric's five recipes, and the 3D models and factors of each.

A *variant* is one 3D model. In the sets A and B each shape has one. In C to E a shape is a category of the catalogue,
such as "mug", and has several.
"""

import dataclasses
import functools
import json
from typing import NamedTuple

import numpy as np

from svibjax.core.factors import Factor, FactorSpace
from svibjax.core.types import Document, FactorValue
from svibjax.objects.catalogue import NATURAL, THINGS, Catalogue
from svibjax.objects.natural import natural_pieces
from svibjax.objects.sources import Source, pinned_mesh
from svibjax.physics import rigid
from svibjax.renderers.scene import Part
from svibjax.tasks.movi.shapes import part_of, read_data, scaled, unit_parts
from svibjax.tasks.movi.vocabulary import CLEVR_COLORS, CLEVR_SHAPES, HUES, MATERIALS, SHAPES


class Recipe(NamedTuple):
    """What sets one of MOVi's sets apart.

    Attributes:
        shapes: The shapes in the studio, or none for the catalogue's objects in daylight.
        colors: The values of the factor "color", or none if there is no such factor.
        sizes: The values of the factor "size".
        size_step: The width of the range of sizes that each value stands for.
        tossed: The numbers of tossed objects that a clip may have.
        resting: The numbers of objects that start at rest.
        camera: "clevr" for CLEVR's place, "still" for a random one, or "linear" for a straight path.
    """

    shapes: tuple[str, ...]
    colors: tuple[str, ...]
    sizes: tuple[float, ...]
    size_step: float
    tossed: tuple[int, ...]
    resting: tuple[int, ...]
    camera: str


def _middles(low: float, step: float, count: int) -> tuple[float, ...]:
    return tuple(round(low + step * (number + 0.5), 3) for number in range(count))


_A = Recipe(CLEVR_SHAPES, tuple(CLEVR_COLORS), (0.7, 1.4), 0.0, tuple(range(3, 11)), (), "clevr")
_B = _A._replace(shapes=SHAPES, colors=HUES, sizes=_middles(0.7, 0.1, 7), size_step=0.1, camera="still")
_C = _B._replace(shapes=(), colors=(), sizes=_middles(0.75, 0.25, 9), size_step=0.25)
_D = _C._replace(tossed=(1, 2, 3), resting=tuple(range(10, 21)))
RECIPES = {"movi/a": _A, "movi/b": _B, "movi/c": _C, "movi/d": _D, "movi/e": _D._replace(camera="linear")}


@dataclasses.dataclass(frozen=True)
class Models:
    """The V variants that a task's objects are drawn from. It compares by value, and builds them on first use.

    Attributes:
        studio_shapes: The shapes of the set A or B, or none.
        catalogue: The catalogue of the sets C to E in its natural look, or None.
    """

    studio_shapes: tuple[str, ...] = ()
    catalogue: Catalogue | None = None

    @staticmethod
    def of(recipe: Recipe, own: Document | None) -> "Models":
        """The models of a recipe. `own` is the task's checked option `catalogue`."""
        if recipe.shapes:
            return Models(recipe.shapes)
        return Models(catalogue=dataclasses.replace(Catalogue(THINGS).with_own(own), look=NATURAL))

    @property
    def by_shape(self) -> dict[str, tuple[str, ...]]:
        """The names of each shape's variants."""
        return _by_shape(self)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all variants."""
        return tuple(name for names in self.by_shape.values() for name in names)

    @property
    def ranges(self) -> np.ndarray:
        """[shapes, 2]: each shape's first variant, and how many it has."""
        counts = np.array([*map(len, self.by_shape.values())], np.int32)
        return np.stack([np.cumsum(counts, dtype=np.int32) - counts, counts], axis=1)

    @property
    def catalogue_rows(self) -> np.ndarray:
        """[V]: each variant's row in the catalogue."""
        assert self.catalogue is not None
        return np.array([*map(self.catalogue.variant_names.index, self.names)], np.int32)

    @property
    def solids(self) -> rigid.Shapes:
        """The variants at size 1 as the solver takes them, made of the very parts that are drawn."""
        return _solids(self)


@functools.cache
def _by_shape(models: Models) -> dict[str, tuple[str, ...]]:
    if (catalogue := models.catalogue) is None:
        return {shape: (shape,) for shape in models.studio_shapes}
    own = {name: table["variants"] for name, table in json.loads(catalogue.own).items()}
    listed = {name: names for name, names in read_data("household")["objects"].items() if name in catalogue.names}
    return {shape: tuple(f"{shape}/{name}" for name in names) for shape, names in (listed | own).items()}


def _catalogue_parts(catalogue: Catalogue, row: int) -> list[Part]:
    """The parts of a catalogue's variant, about the centre of its box, scaled so that its longest side is 1."""
    name, model = catalogue.variant_names[row], catalogue.models[row]
    if source := catalogue.entries[name][1].get("mesh"):
        parts = [Part(pinned_mesh(Source(**source), catalogue.own_folder).mesh, model.size / 2)]
    else:
        parts = [*map(part_of, natural_pieces(catalogue, name, model.middle))]
    return scaled(parts, 1 / model.size.max())


@functools.lru_cache(maxsize=8)
def _solids(models: Models) -> rigid.Shapes:
    if models.catalogue is None:
        return rigid.Shapes([*map(unit_parts, models.studio_shapes)])
    return rigid.Shapes([_catalogue_parts(models.catalogue, row) for row in models.catalogue_rows])


def factor_space(recipe: Recipe, models: Models) -> FactorSpace:
    """The factors of a recipe's objects: shape, color, size and material in the studio, and else shape and size."""
    listed: dict[str, tuple[FactorValue, ...]] = {"shape": tuple(models.by_shape), "color": recipe.colors}
    listed |= {"size": recipe.sizes, "material": tuple(MATERIALS) if recipe.shapes else ()}
    return FactorSpace(tuple(Factor(name, values) for name, values in listed.items() if values))
