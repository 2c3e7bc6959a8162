"""List the binds (combinations of nouns and relation) that a task draws.

The option `alpha` keeps binds out of training in *units*: sets of binds that are held out together.

The nouns that a question names occur with every answer that it offers, equally often and in the same splits, so the
nouns say nothing about the answer.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from svibjax.auditing.rows import number_rows, occurs_in
from svibjax.core.pools import BindSplit
from svibjax.core.splits import SplitFamily
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.stupd.labels.intervals import TEMPORAL
from svibjax.tasks.stupd.sampler.actors import allowed_pairs
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, NAMED_PARTNERS, SENSES, SPATIAL, column


class Binds(NamedTuple):
    """The binds of all splits of a task.

    Attributes:
        rows: [N, 3]: the binds, with the relation in the middle column.
        groups: [R, N]: for each of the R chosen relations, which rows have it.
        units: [N]: a number that is equal for rows that are held out together.
    """

    rows: np.ndarray
    groups: np.ndarray
    units: np.ndarray


class RelationSplit(BindSplit):
    """A `BindSplit` whose split "test" has some bind of every relation, unless training needs them all.

    Few things can fly, so a random fifth of all units would often have none for a sense such as `into`.
    """

    @functools.cached_property
    def _family(self) -> SplitFamily:
        family = super()._family
        test = family.test
        for units in (self._units[group] for group in self._groups):
            if not np.isin(units, test).any():
                test = np.union1d(test, family.rest[np.isin(family.rest, units)][-1:])
        return dataclasses.replace(family, test=test, rest=family.rest[~np.isin(family.rest, test)])


def spatial_binds(
    catalogue: Catalogue, relations: tuple[str, ...], categories: tuple[str, ...], is_everyday: bool = False
) -> Binds:
    """The binds (subject, relation, object) of a spatial task.

    A unit is a pair of nouns in either order, or the subject alone where the question names no object.
    """
    kept, tables = [-1, *map(catalogue.names.index, categories)], []
    for name in relations:
        pairs = allowed_pairs(catalogue, name, is_everyday)
        if SENSES[name].partner in NAMED_PARTNERS:
            for rival in set(CHOICE_SET_OF[name]) & set(relations):
                pairs = pairs[occurs_in(pairs, allowed_pairs(catalogue, rival, is_everyday))]
        tables.append(np.insert(pairs[np.isin(pairs, kept).all(axis=1)], 1, SPATIAL.index(name), axis=1))
    rows = np.concatenate(tables)
    named_objects = np.where(np.isin(column("partner")[rows[:, 1]], NAMED_PARTNERS), rows[:, 2], -1)
    (units,) = number_rows(np.sort(np.column_stack([rows[:, 0], named_objects]), axis=1))
    return Binds(rows, rows[:, 1] == np.c_[[SPATIAL.index(name) for name in relations]], units)


def temporal_binds(relations: tuple[str, ...], senses: np.ndarray) -> Binds:
    """The binds (A's sense, relation, B's sense) of the temporal task. A unit is a pair of senses.

    B's sense is always static, so that B can be a time point, which lasts one frame.
    """
    numbers, stills = [TEMPORAL.index(name) for name in relations], senses[~column("dynamic")[senses]]
    rows = np.stack(np.meshgrid(senses, numbers, stills, indexing="ij"), axis=-1).reshape(-1, 3)
    return Binds(rows, rows[:, 1] == np.c_[numbers], number_rows(rows[:, ::2])[0])
