"""What every rule does, however it is written: take a step, and tell its causal parents."""

import abc
import dataclasses
import functools
import hashlib
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import host_integers
from svibjax.core.types import Either, Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.studio.worlds import World

RULE_FOLDERS = {
    "S-A": "Single_Atomic",
    "S-NA": "Single_Non-Atomic",
    "M-A": "Multiple_Atomic",
    "M-NA": "Multiple_Non-Atomic",
}
AXES = ("x", "y")
_PROBES = 4096

Columns = dict[str, Tensor]
"""Integers [..., O] for each factor, for "quadrant", and for "x" and "y" in grid steps from the centre."""


class Term(NamedTuple):
    """An input of a rule, read from the object itself or from another."""

    name: str
    of_other: bool = False


def quadrants_of(offsets: Tensor) -> Tensor:
    """1 to 4, anticlockwise from the upper right, for offsets [..., 2] from the centre. An axis counts as positive."""
    right, up = offsets[..., 0] >= 0, offsets[..., 1] >= 0
    return array_module(offsets).where(up, 2 - right, 3 + right).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class Rule(abc.ABC):
    """Rewrites all objects at once. A factor wraps round its values, and a position round the floor."""

    world: World

    @property
    @abc.abstractmethod
    def written(self) -> tuple[str, ...]:
        """The factors and axes that it assigns."""

    @abc.abstractmethod
    def _values(self, columns: Columns) -> Columns:
        """What it assigns, before wrapping."""

    @property
    def moves(self) -> bool:
        return any(axis in self.written for axis in AXES)

    @property
    def parents(self) -> dict[str, tuple[Term, ...]]:
        """The inputs of each factor that changes."""
        return {
            name: tuple(dict.fromkeys(Term(cause, j != i) for i, causes in enumerate(rows) for cause, j in causes))
            for name, rows in self._causes.items()
            if name != "position"
        }

    @property
    def kind(self) -> str:
        """Single if one factor changes, and atomic if none has two parents. Position counts as one factor."""
        is_atomic = all(len(causes) <= 1 for rows in self._causes.values() for causes in rows)
        return f"{'S' if len(self._causes) <= 1 else 'M'}-{'A' if is_atomic else 'NA'}"

    @property
    def behaviour(self) -> str:
        """A digest of what it does to the probe scenes."""
        results = self._rewrite(self._probes())
        return hashlib.sha256(b"".join(np.asarray(results[name], "<i4").tobytes() for name in results)).hexdigest()[:16]

    def step(self, factors: Either, offsets: Either) -> tuple[Either, Either]:
        """The next factors [..., O, F] and grid offsets [..., O, 2], in NumPy or JAX."""
        space, xp = self.world.space, array_module(factors, offsets)
        columns: Columns = {name: space.column(factors, name) for name in space.names}
        columns |= {"quadrant": quadrants_of(offsets), "x": offsets[..., 0], "y": offsets[..., 1]}
        columns |= self._rewrite(columns)
        moved = xp.stack([columns[axis] for axis in AXES], axis=-1) if self.moves else offsets
        return xp.stack([columns[name] for name in space.names], axis=-1), moved

    def unroll(self, factors: Array, offsets: Array, steps: int) -> tuple[Array, Array]:
        """The same for steps 0 to `steps`, on a new first axis."""
        later = jax.lax.scan(lambda state, _: (self.step(*state),) * 2, (factors, offsets), length=steps)[1]
        return jnp.concatenate([factors[None], later[0]]), jnp.concatenate([offsets[None], later[1]])

    def _ranges(self) -> dict[str, tuple[int, int]]:
        """Each column's lowest value and number of values."""
        space, reach = self.world.space, self.world.grid_reach
        factors = {name: (0, count) for name, count in zip(space.names, space.shape, strict=True)}
        return factors | {"quadrant": (1, 4)} | dict.fromkeys(AXES, (-reach, 2 * reach))

    def _rewrite(self, columns: Columns) -> Columns:
        values, wrapped = self._values(columns), {}
        for name, (low, count) in self._ranges().items():
            if name in values:
                wrapped[name] = (values[name] - low) % count + low if low else values[name] % count
        return wrapped

    def _probes(self, label: str = "probe") -> Columns:
        shape = (_PROBES, self.world.objects)
        return {name: low + host_integers(count, shape, label, name) for name, (low, count) in self._ranges().items()}

    @functools.cached_property
    def _causes(self) -> dict[str, list[list[tuple[str, int]]]]:
        """For each thing that changes, and each object: the (name, object) inputs whose replacement alters it."""
        objects, probes, others = self.world.objects, self._probes(), self._probes("replacement")
        results = jax.device_get(self._rewrite(probes))
        changed = [name for name in results if (results[name] != probes[name]).any()]
        merged = {name: "position" if name in AXES else name for name in probes}
        causes: dict[str, list[dict[tuple[str, int], None]]] = {
            merged[name]: [{} for _ in range(objects)] for name in changed
        }
        for slot, cause in itertools.product(range(objects), probes):
            replaced = np.where(np.arange(objects) == slot, others[cause], probes[cause])
            altered = jax.device_get(self._rewrite(probes | {cause: replaced}))
            for name in changed:
                for affected in np.flatnonzero((altered[name] != results[name]).any(axis=0)):
                    causes[merged[name]][affected][merged[cause], slot] = None
        return {name: [list(row) for row in rows] for name, rows in causes.items()}
