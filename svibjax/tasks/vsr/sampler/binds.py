"""Which nouns may play a relation together, at what sizes, and which of those combinations are held out."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from svibjax.core.keys import permutation
from svibjax.core.pools import BindSplit
from svibjax.core.splits import SplitFamily
from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.modelling import Box
from svibjax.renderers.scene import array_module
from svibjax.tasks.scenery.visibility import outline_area
from svibjax.tasks.vsr.sampler.templates import TEMPLATES, TEMPLATES_OF, Room, Template
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS
from svibjax.tasks.vsr.vocabulary.nouns import in_all_variants, roles, zero_shot_nouns

_LEAST_BULK = 0.105  # of either object, over the width of the scene
_MOST_DISTORTION = 2.0  # of two objects' sizes, relative to each other
_LEAST_PAIRS = 24  # a relation takes more distorted pairs until it has this many
_UNLIMITED = 1e6
# Who can be the reference of a direction, in each choice of frame.
_ORIENTED = {"either": "plain to read", "viewer": "thing", "object": "headed"}


class Dimensions(NamedTuple):
    """The measures of a variant, or of many, at the catalogue's size."""

    half: Tensor
    bulk: Tensor  # half the root of its outline's area, from a usual viewpoint
    rooms: Tensor  # for each `Room`: half the length, width and height that it offers


@functools.cache
def dimensions(catalogue: Catalogue) -> Dimensions:
    """All variants, rounded so that no platform draws a line elsewhere."""
    shapes = catalogue.shapes
    half, parts, seat, cavity = shapes.size / 2, shapes.parts, shapes.seat[:, 1], shapes.cavity[:, 1]
    boxes, views = Box(parts.center, parts.half_size, parts.rotation), np.array([[4, 7, 5], [7, 4, 5]]) / 90**0.5
    area = np.mean([outline_area(boxes, parts.kind, parts.ratio, half, view) for view in views], axis=0)
    endless = np.full(len(half), _UNLIMITED)
    rooms = {
        Room.NONE: (endless, endless, endless),
        Room.SEAT: (seat[:, :2].max(axis=1), seat[:, :2].min(axis=1), endless),
        Room.CAVITY: (cavity[:, :2].max(axis=1), cavity[:, :2].min(axis=1), cavity[:, 2]),
        Room.OPENING: (endless, cavity[:, 1], cavity[:, 2]),
        Room.SIDE: (endless, half[:, 0], half[:, 2]),
        Room.BACK: (half[:, 0], half[:, 1], endless),
    }
    lengths = half, np.sqrt(area) / 2, np.transpose([rooms[room] for room in Room], (2, 0, 1))
    return Dimensions(*(np.round(np.asarray(length, np.float64), 5).astype(np.float32) for length in lengths))


def scale_range(template: Template, figure: Dimensions, ground: Dimensions) -> tuple[Tensor, Tensor]:
    """The scales of the figure at which it fits the ground's room and both can be seen. Takes NumPy or JAX arrays."""
    xp, room = array_module(figure.half), ground.rooms[..., template.room, :]
    own, other = (
        _LEAST_BULK * template.width[side] * each.half.max(axis=-1) for side, each in enumerate((figure, ground))
    )
    low, high = other / xp.maximum(figure.bulk - own, 1e-6), (ground.bulk - other) / own
    high = xp.minimum(high, template.fit * room[..., 0] / figure.half[..., :2].max(axis=-1))
    high = xp.minimum(high, template.fit * room[..., 1] / figure.half[..., :2].min(axis=-1))
    high = xp.minimum(high, template.height * template.deepen * room[..., 2] / figure.half[..., 2])
    return xp.where(template.to_scale, 1, low), xp.where(template.to_scale, 1, high)


@functools.cache
def distortions_of(catalogue: Catalogue, template: Template) -> np.ndarray:
    """[C, C]: by what factor a subject and an object must differ from life in size; infinite if they never suit."""
    figure, ground = (
        jax.tree.map(functools.partial(np.expand_dims, axis=axis), dimensions(catalogue)) for axis in (1, 0)
    )
    low, high = scale_range(template, figure, ground)
    table, starts = roles(catalogue), [category.variants.start for category in catalogue.categories]
    suits = (
        in_all_variants(catalogue, in_all_variants(catalogue, low <= high), 1)
        & table[template.figure][:, None]
        & table[template.ground]
    )
    suits &= np.eye(len(starts), k=-1, dtype=bool) if template.ground == "whole" else ~np.eye(len(starts), dtype=bool)
    needed = np.maximum(low, 1 / np.maximum(high, 1e-6))[starts][:, starts]
    needed = np.where(table["any size"][:, None] | table["any size"], 1, needed)
    distortions = np.where(suits, np.maximum(needed, _MOST_DISTORTION), np.inf)
    return distortions.T if template.swapped else distortions


def in_frame(template: Template, frame: str) -> Template:
    return template._replace(ground=_ORIENTED[frame]) if template.ground == "oriented" else template


def _relation_binds(catalogue: Catalogue, relation: str, frame: str, is_named: np.ndarray) -> np.ndarray:
    templates = TEMPLATES_OF[relation]
    actors = [in_frame(template, frame) for template in templates]
    by_template = np.where(
        is_named[:, None] & is_named, [distortions_of(catalogue, template) for template in actors], np.inf
    )
    least = by_template.min(axis=0)
    limit = np.partition(least, _LEAST_PAIRS, axis=None)[_LEAST_PAIRS]
    subjects, objects = np.nonzero((least <= limit) & np.isfinite(least))
    numbers = np.array([TEMPLATES.index(template) for template in templates])[
        by_template.argmin(axis=0)[subjects, objects]
    ]
    return np.stack([subjects, np.full_like(subjects, RELATIONS.index(relation)), objects, numbers], axis=1)


@functools.lru_cache(maxsize=16)
def allowed_binds(catalogue: Catalogue, frame: str, zero_shot: tuple[str, int] | None) -> tuple[np.ndarray, np.ndarray]:
    """[N, 4]: every (subject, relation, object, template), and which categories are in use.

    `zero_shot` is a split and the seed of the cut.
    """
    is_named = zero_shot_nouns(catalogue, *zero_shot) if zero_shot else np.ones(len(catalogue.categories), bool)
    return np.concatenate([_relation_binds(catalogue, relation, frame, is_named) for relation in RELATIONS]), is_named


class CaptionSplit(BindSplit):
    """Holds out a fifth of each relation's binds, since a fifth of them all would miss the relations that have few."""

    @functools.cached_property
    def _family(self) -> SplitFamily:
        shuffled = permutation(len(self._binds), "binds", self._seed)
        binds = self._binds[shuffled]
        uses, is_held = np.bincount(binds[:, [0, 2]].ravel()).tolist(), np.zeros(len(binds), bool)
        for rows in map(np.flatnonzero, self._groups[:, shuffled]):
            quota = min(max(len(rows) // 5, 1), len(rows) - 1)
            for row, (subject, _, other, _) in zip(rows, binds[rows].tolist(), strict=True):
                if not quota:
                    break
                if min(uses[subject], uses[other]) > 1:  # training keeps every noun
                    is_held[row], quota = True, quota - 1
                    uses[subject], uses[other] = uses[subject] - 1, uses[other] - 1
        kept = shuffled[~is_held]
        core = np.unique(np.concatenate([np.unique(column, return_index=True)[1] for column in binds[~is_held].T]))
        return SplitFamily(kept[core], np.delete(kept, core), np.sort(shuffled[is_held]))
