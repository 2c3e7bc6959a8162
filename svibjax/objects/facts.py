"""What is true of a catalogue's objects in real life: their sizes, where they belong, and what they can do.

`data/facts.toml` holds the facts of the built-in objects. A user's object takes those of a built-in one of its role and
size. In shapes, C counts a catalogue's categories, V its variants, P the `PLACES` and K the `COLOR_NAMES`.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from svibjax.core.types import Document
from svibjax.objects.catalogue import Catalogue, Category, read_data
from svibjax.objects.paints import COLOR_NAMES
from svibjax.objects.places import IS_INDOORS, IS_TABLETOP, PLACES

__all__ = ["IS_INDOORS", "IS_TABLETOP", "PLACES", "Facts", "facts", "look_alike"]

_MOST_RATIO = 5.0  # two objects can share a picture if neither is more than this many times as long as the other
_OVERHANG = 1.2  # how much wider than a seat an object may be, and still stand on it
# The built-in objects whose facts a user's object takes, by its kind. Each is for lengths up to so many metres.
_MODELS = {
    "container": ((0.45, "bowl"), (1.0, "basket"), (np.inf, "crate")),
    "grounded": ((np.inf, "tree"),),
    "person": ((0.45, "bird"), (2.0, "dog"), (np.inf, "horse")),
    "vehicles": ((1.0, "skateboard"), (np.inf, "motorcycle")),
    "solid": ((0.3, "book"), (0.8, "parcel"), (2.5, "table"), (np.inf, "shed")),
}


class Facts(NamedTuple):
    """The facts of a catalogue's objects.

    Attributes:
        size: [V, 3]: the sides of each variant's box at its real size, in metres.
        scale: [V]: `size` over the size in the catalogue's `shapes`.
        length: [C]: the longest side at real size, as the median over the variants.
        belongs: [C, P]: whether it may be seen in a place, on the ground or on something that stands there.
        on_ground: [C, P]: whether it may stand on a place's ground or fly over it. A tabletop's ground is the table.
        flies: [C]: whether it can stay in the air.
        airborne: [V]: whether the variant looks as it does in the air.
        moves: [C]: whether it can move with nobody carrying it.
        stands_on: [C, C]: whether the first may rest on the second's seat, and fits there in all variants.
        fits_in: [C, C]: whether the first may lie in the second's cavity, and fits there in all variants.
        alike: [C, C]: whether a reader may take one for the other. It is true on the diagonal.
        together: [C, C, P]: whether both belong in a place, are not alike, and are of comparable length.
        colors: [C, K]: the named colours that suit it.
    """

    size: np.ndarray
    scale: np.ndarray
    length: np.ndarray
    belongs: np.ndarray
    on_ground: np.ndarray
    flies: np.ndarray
    airborne: np.ndarray
    moves: np.ndarray
    stands_on: np.ndarray
    fits_in: np.ndarray
    alike: np.ndarray
    together: np.ndarray
    colors: np.ndarray


_document = functools.cache(functools.partial(read_data, "facts"))


def _words(text: str) -> list[str]:
    """The names in a list of the file, with each @set replaced by its members."""
    sets = _document()["sets"]
    return [name for word in text.split() for name in (sets[word[1:]].split() if word[0] == "@" else [word])]


def _listed(names: Sequence[str], text: str) -> np.ndarray:
    return np.isin(names, _words(text))


def _paired(first: Sequence[str], second: Sequence[str], pairs: Iterable[Sequence[str]]) -> np.ndarray:
    """[first, second]: whether any of the `pairs` of lists has one name in its first list and the other in its last."""
    return np.any([np.outer(_listed(first, pair[0]), _listed(second, pair[-1])) for pair in pairs], axis=0)


def look_alike(first: Catalogue, second: Catalogue) -> np.ndarray:
    """[C, C']: whether a category of one catalogue has the noun of one of the other, or may be taken for it."""
    nouns, others = ([category.noun for category in each.categories] for each in (first, second))
    return _paired(first.names, second.names, zip(_document()["alike"])) | (np.c_[nouns] == others)


def _model_of(category: Category, length: float) -> str:
    """The name of the built-in object whose facts a user's object takes."""
    kinds = (kind for kind in (category.role, category.supercategory) if kind != "solid" and kind in _MODELS)
    return next(name for longest, name in _MODELS[next(kinds, "solid")] if length <= longest)


def _fits(catalogue: Catalogue, size: np.ndarray, room: np.ndarray) -> np.ndarray:
    """[C, C]: whether the base of each variant of one category fits, if turned, the level sides `room` of the other."""
    fits = (np.sort(size[:, None, :2]) <= np.sort(room[:, :2])).all(axis=-1)
    starts = [category.variants.start for category in catalogue.categories]
    return np.logical_and.reduceat(np.logical_and.reduceat(fits, starts), starts, axis=1)


@functools.cache
def facts(catalogue: Catalogue) -> Facts:
    """The facts of all objects of a catalogue."""
    document, categories, shapes, own = _document(), catalogue.categories, catalogue.shapes, catalogue.own_objects
    tables: list[Document] = [own.get(name, {}) for name in catalogue.names]
    is_own, counts = np.isin(catalogue.names, [*own]), [len(category.variants) for category in categories]
    scale = np.where(is_own, 1, [document["scale"].get(name, 1) for name in catalogue.names]).repeat(counts)
    size = (shapes.size * scale[:, None]).astype(np.float32)
    length = np.array([np.median(size[each.variants].max(axis=1)) for each in categories], np.float32)
    names = [_model_of(each, length[row]) if is_own[row] else each.name for row, each in enumerate(categories)]

    on_ground = np.transpose([_listed(names, document["places"][place]) for place in PLACES])
    for row, table in enumerate(tables):
        on_ground[row] = np.isin(PLACES, table["places"]) if "places" in table else on_ground[row]
    seat, cavity = (2 * field[:, 1] * scale[:, None] for field in (shapes.seat, shapes.cavity))
    stands_on = _paired(names, names, document["rests"]["on"]) & _fits(catalogue, size, _OVERHANG * seat)
    fits_in = _paired(names, names, document["rests"]["in"]) & _fits(catalogue, size, cavity)
    alike = look_alike(catalogue, catalogue)
    stands_on, belongs = stands_on & ~alike, on_ground | ((stands_on | fits_in) @ on_ground & IS_INDOORS)
    is_comparable = np.abs(np.log(length[:, None] / length)) <= np.log(_MOST_RATIO)

    flies = np.where(is_own, [table.get("flies", False) for table in tables], _listed(names, document["flies"]))
    is_perched = np.repeat(np.isin(names, [name.partition("/")[0] for name in document["in_flight"]]) & ~is_own, counts)
    colors = _paired(names, COLOR_NAMES, (pair[::-1] for pair in document["colors"].items()))
    return Facts(
        size=size,
        scale=scale.astype(np.float32),
        length=length,
        belongs=belongs,
        on_ground=on_ground,
        flies=flies,
        airborne=flies.repeat(counts) & (~is_perched | np.isin(catalogue.variant_names, document["in_flight"])),
        moves=_listed(names, document["moves"]) | flies,
        stands_on=stands_on,
        fits_in=fits_in,
        alike=alike,
        together=belongs[:, None] & belongs & (is_comparable & ~alike)[..., None],
        colors=colors & ~is_own[:, None],  # a user's mesh may have colours of its own
    )
