"""Rules as data: each writes sums of source factors into target factors."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.core.factors import FactorSpace

RULE_FOLDERS = {
    "S-A": "Single_Atomic",
    "S-NA": "Single_Non-Atomic",
    "M-A": "Multiple_Atomic",
    "M-NA": "Multiple_Non-Atomic",
}


class Term(NamedTuple):
    """A factor's index, or "quadrant", of the object itself or of the next one."""

    name: str
    of_other: bool = False


@dataclasses.dataclass(frozen=True)
class Rule:
    """Each assigned factor becomes the sum of its terms, modulo its number of values."""

    assignments: tuple[tuple[str, tuple[Term, ...]], ...]

    def apply(self, space: FactorSpace, factors: Any, quadrants: Any) -> Array:
        """Target factors [..., O, F] from source factors [..., O, F] and quadrants [..., O]."""
        source = {name: space.column(factors, name) for name in space.names} | {"quadrant": quadrants}
        target = dict(source)
        for name, terms in self.assignments:
            total = sum(jnp.roll(source[term.name], -term.of_other, axis=-1) for term in terms)
            target[name] = total % len(space.vocabulary[name])
        return jnp.stack([target[name] for name in space.names], axis=-1)


def published_rule(name: str, appearance: str) -> Rule:
    """`appearance` is the factor that the M rules rewrite: the colour, or CLEVRTex's material."""
    shape, other_appearance = Term("shape"), Term(appearance, True)
    assignments: dict[str, dict[str, tuple[Term, ...]]] = {
        "S-A": {"shape": (Term("shape", True),)},
        "S-NA": {"shape": (shape, Term("shape", True))},
        "M-A": {appearance: (shape,), "size": (other_appearance,)},
        "M-NA": {appearance: (shape, Term("quadrant")), "size": (other_appearance, Term("quadrant", True))},
    }
    return Rule(tuple(assignments[name].items()))


def quadrants_of(offsets: Any) -> Array:
    """1 to 4, anticlockwise from the upper right, for offsets [..., 2] from the centre. An axis counts as positive."""
    right, up = offsets[..., 0] >= 0, offsets[..., 1] >= 0
    return jnp.where(up, 2 - right, 3 + right).astype(jnp.int32)
