"""Divide the nouns among the splits of `vsr/zeroshot`, so that each split can show every relation."""

import functools

import numpy as np

from svibjax.core.keys import host_integers, permutation
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.vsr.sampler.binds import places_of, raised_places, templates_for
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS
from svibjax.tasks.vsr.vocabulary.nouns import roles

_SPLITS = ("train", "val", "test")
_DEAL = np.array([0, 2, 0, 1, 0, 2, 0, 1, 0, 2])  # the splits of ten successive nouns
_MOST_STEPS = 3000
_WORSENS_EVERY = 25  # once in this many steps, a move may lose more than it gains, to get out of a dead end


@functools.cache
def _demands(catalogue: Catalogue) -> list[np.ndarray]:
    """For each thing that a split must be able to show, the pairs [N, 2] of nouns that can show it."""
    tables = [sum(places_of(catalogue, each) for each in templates_for(name, "object")) for name in RELATIONS]
    pairs = [np.argwhere(table) for table in (*tables, raised_places(catalogue))]
    return list({each.tobytes(): each for each in pairs if len(each)}.values())


@functools.lru_cache(maxsize=16)
def _owners(catalogue: Catalogue, seed: int) -> np.ndarray:
    """[C]: the split of each category, as an index of `_SPLITS`.

    The nouns are dealt at random. Then, while a split lacks a relation, it is given a pair of nouns that can show it,
    unless that costs the other splits more.
    """
    demands, count = _demands(catalogue), len(catalogue.categories)
    owners = np.resize(_DEAL, count)[permutation(count, "nouns", seed)]
    if not demands:
        return owners
    pairs, numbers = np.concatenate(demands), np.repeat(np.arange(len(demands)), [len(each) for each in demands])

    def lacking(owners: np.ndarray) -> np.ndarray:
        first, second = owners[pairs.T]
        is_met = np.zeros((len(demands), len(_SPLITS) + 1), bool)
        is_met[numbers, np.where(first == second, first, -1)] = True
        return np.argwhere(~is_met[:, :-1])

    best = owners, missing = owners, lacking(owners)
    for step, words in enumerate(host_integers(2**30, (_MOST_STEPS, 2), "moves", seed)):
        if not len(missing):
            break
        (demand, split), moved = missing[words[0] % len(missing)], owners.copy()
        moved[demands[demand][words[1] % len(demands[demand])]] = split
        if len(left := lacking(moved)) <= len(missing) or step % _WORSENS_EVERY == 0:
            owners, missing = moved, left
        best = (owners, missing) if len(missing) < len(best[1]) else best
    return best[0]


def zero_shot_nouns(catalogue: Catalogue, split: str, seed: int) -> np.ndarray:
    """[C]: which categories the captions of a zero-shot split may name."""
    return (_owners(catalogue, seed) == _SPLITS.index(split)) & ~roles(catalogue)["prop"]
