"""The pairs of nouns that `vsr/plain` allows in each relation: those that one might find so arranged in real life."""

from collections.abc import Iterable

import numpy as np

from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.tasks.vsr.sampler.templates import Template
from svibjax.tasks.vsr.vocabulary.nouns import nouns

_DEVICES = ("camera", "clock", "keyboard", "lamp", "laptop", "monitor", "phone")
_COMPUTING = ("camera", "keyboard", "laptop", "monitor", "phone")
_HANDY = ("ball", "book", "bottle", "camera", "can", "cap", "clock", "mug", "phone")
_SMALL = (*_DEVICES, *_HANDY, "bag", "helmet", "parcel", "pillow", "vase", "basket", "bowl", "pot")
_PETS = ("bird", "cat", "dog", "rabbit", "turtle")
_SEATS = ("bed", "bench", "chair", "sofa", "stool", "mattress")
_SHELVES = ("bookshelf", "cabinet", "fridge", "microwave", "stove", "table")
_FARM = ("cow", "dog", "horse", "sheep", "person")
_ROAD = ("bicycle", "bus", "car", "motorcycle", "truck")
_BEAMS = ("girder", "log", "pipe", "plank")
_OUTDOORS = (*_FARM, "bear", "bench", "bicycle", "car", "motorcycle", "tree")

_Pairs = tuple[tuple[Iterable[str], Iterable[str]], ...]
"""Entries of (figures, grounds): the nouns that are located, and the nouns that they are located by.

Each figure of an entry may go with each of its grounds.
"""

# Nouns that share a setting may stand in any relation that keeps them apart.
_SETTINGS = (
    (*_SMALL, "cat", "rabbit", "skateboard", "microwave", "stool"),
    (*_SEATS, *_SHELVES, "bag", "basket", "cat", "crate", "dog", "lamp", "parcel", "person"),
    (*_PETS, "ball", "basket", "bowl", "crate", "pot", "skateboard"),
    (*_FARM, "bear", "bench", "bicycle", "tree"),
    ("bear", "elephant", "person", "tree"),
    (*_ROAD, "bench", "building", "dog", "horse", "person", "train", "tree"),
    ("airplane", "boat", "building", "bus", "truck"),
)
_RESTS: _Pairs = (
    (_SMALL, (*_SEATS, *_SHELVES)),
    (_HANDY, ("book", "parcel")),
    (("cat", "dog", "rabbit"), _SEATS),
    (("bird", "cat"), (*_SHELVES, "parcel")),
    (("basket", "cabinet", "crate", "fridge", "microwave", "parcel", "stove"), ("pallet",)),
    (("bench", "chair", "dog", "person", "sofa", "stool", "table"), ("stage",)),
    (("bicycle", "crate", "motorcycle"), ("truck", "boat")),
)
_ON_SHELF = (*_HANDY, "bag", "basket", "bowl", "helmet", "lamp", "parcel", "pot", "vase")
_CONTAINED: _Pairs = (
    ((*_HANDY, *_PETS, "helmet", "parcel", "pillow", "vase"), ("basket", "crate")),
    (("ball", "can", "mug"), ("bowl", "pot")),
)
_AMID = (*_FARM, "ball", "bicycle", "cat", "motorcycle", "rabbit")
_ALIGNED: _Pairs = (
    ((*_ROAD, "bench"), (*_ROAD, "train")),
    (_BEAMS, _BEAMS),
    (("keyboard",), ("ruler",)),
    (("bench",), ("sofa",)),
)
_ON_SURFACE: _Pairs = (((*_SMALL, "bird", "cat"), ("cabinet", "mattress", "table")), *_RESTS[4:6])
_FACING: _Pairs = (
    ((*_FARM, "bear", "elephant"), (*_FARM, *_ROAD, "bear", "bench", "elephant", "tree")),
    (_PETS, (*_PETS, "ball", "bag", "basket", "bowl", "chair", "laptop")),
    (("bench", "chair", "person", "sofa"), (*_SEATS, *_SHELVES)),
    (("bicycle", "motorcycle", "truck"), (*_ROAD, "building", "tree")),
)
# The pairs for templates whose ground has a given role.
_BY_GROUND: dict[str, _Pairs] = {
    "support": _RESTS,
    "topped": _RESTS,
    "flat topped": _RESTS,
    "shelved": ((_ON_SHELF, _ON_SHELF),),
    "container": _CONTAINED,
    "enclosure": ((_OUTDOORS, ("fence", "hedge", "wall")),),
    "pair": ((_AMID, ("pair of posts", "pair of pillars", "pair of barrels")),),
    "group": ((_AMID, ("cones", "bushes")), ((*_PETS, "ball"), ("mushrooms",))),
    "arch": (((*_FARM, "bicycle", "motorcycle"), ("arch", "gateway")), (("dog", "person"), ("doorway",))),
    "walled": (
        ((*_SEATS, *_SHELVES, "bag", "cat", "dog", "lamp", "parcel"), _SHELVES),
        (_SMALL, ("microwave", "parcel")),
    ),
    "lifeless": (
        (_COMPUTING, _COMPUTING),
        (("car", "motorcycle"), ("car", "truck")),
        (("microwave", "stove"), ("cabinet", "fridge")),
    ),
    "beam": ((_BEAMS, _BEAMS), (("pencil", "ruler"), ("pencil", "ruler"))),
}
# The pairs of particular relations, which take precedence over `_BY_GROUND`.
_BY_RELATION: dict[str, _Pairs] = {
    "attached to": ((("bag", "camera", "clock", "lamp", "monitor"), ("bookshelf", "cabinet", "fridge")),),
    "at": (
        (("person", "cat", "dog"), ("bench", "fridge", "stove", "table")),
        (_PETS, ("bowl",)),
        (("person",), ("car", "tree")),
    ),
    "along": ((("bench", "bicycle", "car", "motorcycle"), ("bus", "train", "truck")), (_BEAMS, _BEAMS)),
    **dict.fromkeys(("parallel to", "perpendicular to"), _ALIGNED),
    **dict.fromkeys(("under", "beneath"), (((*_SMALL, *_PETS), (*_SEATS, "table", "book")), (_ON_SHELF, _ON_SHELF))),
    **dict.fromkeys(("in the middle of", "at the edge of"), _ON_SURFACE),
    **dict.fromkeys(("facing", "facing away from", "opposite to"), _FACING),
    "at the back of": (
        ((*_FARM, "bicycle", "tree"), (*_ROAD, "building")),
        (_SMALL, (*_DEVICES, "parcel")),
        (("bag", "cat", "dog", "lamp", "person"), _SEATS),
    ),
    "off": (((*_PETS, "person", "ball", "pillow", "bag"), (*_SEATS, "table", "stage")),),
}
_MOST_SIZE_RATIO = 3.5  # the longer object's length over the shorter's, for two that stand apart
_MOST_SUBJECT_RATIO = 1.5  # the subject's length over the object's, as people locate smaller things by larger ones


def _table(catalogue: Catalogue, pairs: _Pairs) -> np.ndarray:
    """[C, C], by figure and ground: whether `pairs` lists the two nouns together."""
    return np.any(
        [
            np.isin(nouns(catalogue), [*figures])[:, None] & np.isin(nouns(catalogue), [*grounds])
            for figures, grounds in pairs
        ],
        0,
    )


def is_plausible(catalogue: Catalogue, relation: str, template: Template) -> np.ndarray:
    """[C, C], by subject and object: whether `vsr/plain` allows the two nouns in this relation and template."""
    if template.to_scale:
        return np.ones((len(nouns(catalogue)),) * 2, bool)
    if pairs := _BY_RELATION.get(relation) or _BY_GROUND.get(template.ground):
        return _table(catalogue, pairs).T if template.swapped else _table(catalogue, pairs)
    own = [entry["noun"] for entry in catalogue.own_objects.values()]  # a user's objects suit any setting
    lengths = np.round(facts(catalogue).length.astype(float), 2)
    is_alike = np.maximum.outer(lengths, lengths) < _MOST_SIZE_RATIO * np.minimum.outer(lengths, lengths) - 1e-4
    is_alike &= lengths[:, None] < _MOST_SUBJECT_RATIO * lengths - 1e-4
    return _table(catalogue, tuple(((*setting, *own),) * 2 for setting in _SETTINGS)) & is_alike
