"""Choose, for each object of a scene, the other object that a rule reads. It runs in NumPy or JAX.

O counts object slots. `squares` [O, O, ...] are the squared distances from `squared_distances`. Like every array over
pairs of objects here, they are indexed [candidate, choosing object, ...].
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svibjax.core.types import Tensor
from svibjax.renderers.scene import array_module

# What `squares` holds in place of a distance. An object is thus the nearest to itself only if there is no other.
TO_ITSELF, _TO_ABSENT = np.int32(2**31 - 2), np.int32(2**31 - 1)


class Candidates(NamedTuple):
    """The objects among which each object chooses by distance.

    Attributes:
        is_eligible: [O, O, ...]: whether an object may be chosen. No object is eligible for itself.
        prefers_far: Whether the farthest is chosen, and not the nearest.
    """

    is_eligible: Tensor
    prefers_far: bool = False


def slots_like(column: Tensor) -> np.ndarray:
    """The numbers 0 to O − 1, shaped [O, 1, ...] so that they broadcast against `column` [O, ...]."""
    return np.arange(len(column), dtype=np.int32).reshape(-1, *[1] * (column.ndim - 1))


def squared_distances(columns: Mapping[str, Tensor]) -> Tensor:
    """The squared distances [O, O, ...] between objects' centres, in grid steps.

    An object's distance to itself, and to an object that is absent, is larger than any true distance.
    """
    across, up, slots = (each[:, None] - each[None] for each in (columns["x"], columns["y"], slots_like(columns["x"])))
    xp, squares = array_module(across), across * across + up * up
    if "present" in columns:
        squares = xp.where(columns["present"][:, None] & columns["present"][None], squares, _TO_ABSENT)
    return xp.where(slots == 0, TO_ITSELF, squares)


def are_others(squares: Tensor) -> Tensor:
    """Whether each pair [O, O, ...] is of two different objects that are both present."""
    return squares < TO_ITSELF


def chosen_slots(squares: Tensor, among: Candidates | None = None) -> Tensor:
    """The slot [O, ...] that each object chooses, by default of the nearest other. With no candidate, it is its own."""
    if among is not None:
        xp, costs = array_module(squares, among.is_eligible), -squares if among.prefers_far else squares
        squares = xp.where(among.is_eligible, costs, xp.where(squares == TO_ITSELF, TO_ITSELF, _TO_ABSENT))
    return ((squares == squares.min(axis=0, keepdims=True)) * slots_like(squares)).max(axis=0)


def of_chosen(columns: Mapping[str, Tensor], name: str, squares: Tensor, among: Candidates | None = None) -> Tensor:
    """For each object [O, ...], the attribute `name` of the object that it chooses."""
    if among is None and len(squares) <= 2 and "present" not in columns:
        return columns[name][::-1]  # there is no choice, so XLA can drop the computation of distances
    slots = chosen_slots(squares, among)
    return array_module(columns[name], slots).take_along_axis(columns[name], slots, axis=0)
