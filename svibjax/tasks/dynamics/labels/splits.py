"""α splits whose core fixes the hidden rule, so that every held-out bind can be answered."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from svibjax.core.keys import permutation
from svibjax.core.splits import SplitFamily, split_around
from svibjax.tasks.dynamics.labels.rule import HiddenRule


def _cells(rule: HiddenRule, binds: np.ndarray, factors: Sequence[str]) -> np.ndarray:
    """One number for each combination of these factors."""
    return rule.space.ravel(rule.space.unravel(binds) * np.isin(rule.space.names, factors))


def _counterexample(cells: np.ndarray, levels: np.ndarray) -> list[int]:
    """The earliest two places that have one cell and different levels; or none."""
    _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
    odd = np.flatnonzero(levels != levels[firsts[groups]])
    return [firsts[groups[odd[0]]], odd[0]] if len(odd) else []


@functools.lru_cache(32)
def answerable_family(rule: HiddenRule, seed: int) -> SplitFamily:
    """A property is some table over a few factors. The core shows which factors those are, and each of its cells.

    It holds every value of every factor, every combination of each property's parents, and a counterexample to
    every other set of as many factors.
    """
    names, core = rule.space.names, np.zeros(0, np.int64)
    shuffled = permutation(rule.space.size, "dynamics binds", seed)

    def joined(order: np.ndarray, places: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.concatenate([core, np.setdiff1d(order[places], core)])

    for factors in [*rule.parents.values(), *((name,) for name in names)]:
        order = np.concatenate([core, shuffled])  # so that the core grows only where it must
        core = joined(order, np.unique(_cells(rule, order, factors), return_index=True)[1])
    for name, parents in rule.parents.items():
        for rivals in itertools.combinations(names, len(parents)):
            order = np.concatenate([core, shuffled])
            core = joined(order, _counterexample(_cells(rule, order, rivals), rule.chosen[name][order]))
    return split_around(core, shuffled)
