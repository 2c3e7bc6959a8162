"""Splits in which training determines the hidden rule, so that every test object's properties can be inferred.

A *bind* is a combination of factor values, and a *flat* bind is its number in row-major order. The guarantee holds at
every α, the share of binds that training has.
"""

import functools
import itertools

import numpy as np

from svibjax.core.holdouts import Holdout
from svibjax.core.keys import permutation
from svibjax.core.splits import SplitFamily, covering, split_around
from svibjax.tasks.factor_worlds.hidden_rules import HiddenRule


def _counterexample(cells: np.ndarray, levels: np.ndarray) -> list[int]:
    """The indices of the earliest two entries with equal `cells` and different `levels`, or an empty list."""
    _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
    conflicts = np.flatnonzero(levels != levels[firsts[groups]])
    return [firsts[groups[conflicts[0]]], conflicts[0]] if len(conflicts) else []


@functools.lru_cache(32)
def answerable_family(rule: HiddenRule, seed: int, holdout: Holdout | None = None) -> SplitFamily:
    """Nested splits whose core, the binds that training always has, is enough to learn the rule.

    Each property is a lookup table over a few factors, its parents. The core holds every value of every factor, every
    combination of each property's parents, and a counterexample to every other set of as many factors: two binds that
    agree in those factors, but differ in the property. With a holdout, it has as many of these as the
    binds outside the holdout offer.
    """
    names, core = rule.space.names, np.zeros(0, np.int64)
    shuffled = permutation(rule.space.size, "dynamics binds", seed)
    if holdout is not None:
        shuffled = shuffled[~holdout.is_held_out[shuffled]]
    for factors in [*rule.parents.values(), *((name,) for name in names)]:
        core = covering(core, shuffled, functools.partial(rule.space.cells, names=factors))
    for name, parents in rule.parents.items():
        for rivals in itertools.combinations(names, len(parents)):
            order = np.concatenate([core, shuffled])  # with the core first, binds are added only if it has none
            places = _counterexample(rule.space.cells(order, rivals), rule.chosen[name][order])
            core = np.concatenate([core, np.setdiff1d(order[places], core)])
    return split_around(core, shuffled, holdout)
