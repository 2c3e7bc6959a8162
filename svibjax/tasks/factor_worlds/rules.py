"""The base class of rules, which applies a rule to objects and finds out which inputs the rule reads.

Positions are *grid offsets*: whole numbers of grid steps from the world's centre, with `World.grid` steps to a unit of
length. O is the number of objects, F the number of factors, and an object's *slot* is its index on the object axis.
"""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from svibjax.core.keys import host_integers
from svibjax.core.records import Record
from svibjax.core.types import Document, Either, Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.neighbours import TO_ITSELF, Candidates, are_others, squared_distances
from svibjax.tasks.factor_worlds.worlds import World

RULE_FOLDERS = {
    "S-A": "Single_Atomic",
    "S-NA": "Single_Non-Atomic",
    "M-A": "Multiple_Atomic",
    "M-NA": "Multiple_Non-Atomic",
}
AXES = ("x", "y")
# the number of random scenes on which a rule is tried, to find what it reads
_PROBES = 4096

Columns = dict[str, Tensor]
"""The objects of a batch of scenes, as one integer array [O, ...] for each of their attributes.

The keys are the factors' names, "quadrant", and "x" and "y", which are in grid steps from the world's centre. The
object axis comes first, so that the batch of scenes is the last axis, along which the compiler vectorises.

If a world has several counts of objects, the boolean "present" marks the slots that hold one, which are the first
slots. The other columns of an absent object hold values that are in range, and mean nothing.
"""


class Term(NamedTuple):
    """An input of a rule: an attribute of the object itself or, if `of_other` is true, of another object."""

    name: str
    of_other: bool = False


def quadrants_of(offsets: Tensor) -> Tensor:
    """The quadrant of each offset [..., 2] from the centre: 1 to 4, anticlockwise from the upper right.

    A coordinate of zero counts as positive.
    """
    return _quadrants(offsets[..., 0], offsets[..., 1])


def _quadrants(x: Tensor, y: Tensor) -> Tensor:
    return array_module(x).where(y >= 0, 2 - (x >= 0), 3 + (x >= 0)).astype(np.int32)


def placed(columns: Columns, x: Tensor, y: Tensor) -> Columns:
    """The same objects at the grid offsets `x` and `y`, with their quadrants updated."""
    return columns | {"quadrant": _quadrants(x, y), "x": x, "y": y}


def columns_of(world: World, factors: Tensor, offsets: Tensor) -> Columns:
    """Convert factors [..., O, F] and grid offsets [..., O, 2] to `Columns`."""
    xp = array_module(factors, offsets)
    factors, offsets = (xp.moveaxis(each, (-1, -2), (0, 1)) for each in (factors, offsets))
    factors, padding = (xp.maximum(factors, 0), {"present": factors[0] >= 0}) if world.is_padded else (factors, {})
    return placed(dict(zip(world.space.names, factors, strict=True)) | padding, *offsets)


def rows_of(world: World, columns: Columns) -> tuple[Any, Any]:
    """Convert `Columns` back to factors [..., O, F] and grid offsets [..., O, 2]. Absent objects get −1 and 0."""
    xp = array_module(columns)
    factors, offsets = (
        xp.moveaxis(xp.stack([columns[name] for name in names], axis=-1), 0, -2) for names in (world.space.names, AXES)
    )
    if "present" not in columns:
        return factors, offsets
    present = xp.moveaxis(columns["present"], 0, -1)[..., None]
    return xp.where(present, factors, -1), xp.where(present, offsets, 0)


def with_absent(factors: np.ndarray, counts: Iterable[int]) -> np.ndarray:
    """Empty the last slots of trial scenes' factors [N, O, F], so that the scenes have each of `counts` in turn."""
    is_present = np.arange(factors.shape[1]) < np.resize(list(counts), (len(factors), 1))
    return np.where(is_present[..., None], factors, -1)


def column_ranges(world: World) -> dict[str, tuple[int, int]]:
    """The lowest value and the number of values of each attribute that a rule can read."""
    space, reach = world.space, world.grid_reach
    factors = {name: (0, count) for name, count in zip(space.names, space.shape, strict=True)}
    return factors | {"quadrant": (1, 4)} | dict.fromkeys(AXES, (-reach, 2 * reach))


def probes(world: World, objects: int, label: str = "probe") -> Columns:
    """Fixed random scenes of so many `objects`, on which to try a rule. Each `label` gives other scenes."""
    ranges = column_ranges(world).items()
    return {name: low + host_integers(count, (objects, _PROBES), label, name) for name, (low, count) in ranges}


@dataclasses.dataclass(frozen=True)
class Rule(abc.ABC):
    """A rule that rewrites all objects at once, each from its own attributes and those of other objects.

    Results wrap round: a factor's index modulo its number of values, and a position at the edges of the floor.
    """

    world: World

    @property
    @abc.abstractmethod
    def written(self) -> tuple[str, ...]:
        """The names of the factors and position axes that the rule assigns."""

    @property
    @abc.abstractmethod
    def document(self) -> Document:
        """The rule's entry in a definition, in canonical form. It can be stored as JSON."""

    @abc.abstractmethod
    def _values(self, columns: Columns, squares: Tensor) -> Columns:
        """The assigned columns, before wrapping."""

    def candidates(self, columns: Columns, squares: Tensor) -> list[Candidates]:
        """The candidates of each choice that the rule makes by distance. By default it only chooses the nearest."""
        return [Candidates(are_others(squares))]

    @property
    def moves(self) -> bool:
        """Whether the rule assigns a position."""
        return any(axis in self.written for axis in AXES)

    @property
    def parents(self) -> dict[str, tuple[Term, ...]]:
        """For each factor that the rule changes, the inputs on which its new value depends, called its parents."""
        return {
            name: tuple(dict.fromkeys(Term(cause, bool(whose)) for causes in rows for cause, whose in causes))
            for name, rows in self._causes.items()
            if name != "position"
        }

    @functools.cached_property
    def inputs(self) -> frozenset[Term]:
        """All inputs on which a changed factor or position depends. `x` and `y` count as the one input "position"."""
        return frozenset(
            Term(cause, bool(whose)) for rows in self._causes.values() for causes in rows for cause, whose in causes
        )

    @property
    def kind(self) -> str:
        """SVIB's class of the rule: "S-A", "S-NA", "M-A" or "M-NA".

        A rule is single (S) if it changes at most one factor, and otherwise multiple (M). It is atomic (A) if no
        changed factor has more than one parent, and otherwise non-atomic (NA). Position counts as one factor.
        """
        is_atomic = all(len(causes) <= 1 for rows in self._causes.values() for causes in rows)
        return f"{'S' if len(self._causes) <= 1 else 'M'}-{'A' if is_atomic else 'NA'}"

    def rewrite(self, columns: Columns, squares: Tensor) -> Columns:
        """Compute the new values of the assigned columns.

        Objects choose which others to read by the squared distances `squares` [O, O, ...], and not by their positions.
        """
        values = self._values(columns, squares)
        wrapped = {}
        for name, (low, count) in column_ranges(self.world).items():
            if name in values:
                wrapped[name] = (values[name] - low) % count + low if low else values[name] % count
        return wrapped

    def advance(self, columns: Columns) -> Columns:
        """All columns after one application of the rule."""
        after = columns | self.rewrite(columns, squared_distances(columns))
        return placed(after, after["x"], after["y"]) if self.moves else after

    def step(self, factors: Either, offsets: Either) -> tuple[Either, Either]:
        """Apply the rule once to factors [..., O, F] and grid offsets [..., O, 2], in NumPy or JAX."""
        after, moved = rows_of(self.world, self.advance(columns_of(self.world, factors, offsets)))
        return after, moved if self.moves else offsets

    def unroll(self, factors: Either, offsets: Either, steps: int) -> tuple[Either, Either]:
        """Apply the rule `steps` times, and stack the factors and offsets of steps 0 to `steps` on a new first axis."""
        xp = array_module(factors, offsets)
        if xp is np or steps == 1:
            states = itertools.accumulate(range(steps), lambda state, _: self.step(*state), initial=(factors, offsets))
            return jax.tree.map(lambda *rows: xp.stack(rows), *states)
        later = jax.lax.scan(lambda state, _: (self.step(*state),) * 2, (factors, offsets), length=steps)[1]
        return xp.concatenate([factors[None], later[0]]), xp.concatenate([offsets[None], later[1]])

    def explains(self, episodes: Record) -> bool:
        """Whether the rule turns the source factors of every episode into its target factors."""
        targets = self.step(episodes.source_factors, self.world.offsets(episodes.positions))[0]
        return np.array_equal(targets, episodes.target_factors)

    @functools.cached_property
    def _causes(self) -> dict[str, list[list[tuple[str, int]]]]:
        """The rule's causal graph: for each attribute that changes, the rows of `_causes_among` for every count."""
        graphs = [self._causes_among(count) for count in self.world.possible_counts]
        names = dict.fromkeys(name for graph in graphs for name in graph)
        return {name: [row for graph in graphs for row in graph.get(name, [])] for name in names}

    def _causes_among(self, objects: int) -> dict[str, list[list[tuple[str, int]]]]:
        """The causal graph in scenes of so many `objects`, found by replacing one input at a time in `probes`.

        For each attribute that changes, and each object, it lists the inputs that alter the result. An input is an
        attribute, and how many slots after the object its owner stands. The distances are fixed, so that choosing an
        object by its distance does not count as reading positions.
        """
        scenes, others = probes(self.world, objects), probes(self.world, objects, "replacement")
        slots = np.arange(objects, dtype=np.int32)
        slots_ahead = (slots[:, None] - slots) % objects
        squares = np.where(slots_ahead == 0, TO_ITSELF, slots_ahead)[..., None]
        results = self.rewrite(scenes, squares)
        changed = [name for name in results if (results[name] != scenes[name]).any()]
        merged = {name: "position" if name in AXES else name for name in scenes}
        causes: dict[str, list[dict[tuple[str, int], None]]] = {merged[name]: [{} for _ in slots] for name in changed}
        for slot, cause in itertools.product(range(objects), scenes):
            replaced = np.where(slots[:, None] == slot, others[cause], scenes[cause])
            altered = self.rewrite(scenes | {cause: replaced}, squares)
            for name in changed:
                for affected in np.flatnonzero((altered[name] != results[name]).any(axis=1)):
                    causes[merged[name]][affected][merged[cause], int(slots_ahead[slot, affected])] = None
        return {name: [list(row) for row in rows] for name, rows in causes.items()}
