"""The hidden rule, which gives an object its physical properties from its visible factors.

A *bind* is a combination of factor values, and a *flat* bind is its number in row-major order. The four properties are
mass, drag, bounce and charge, and a property's *levels* are the values that it can take.
"""

import dataclasses
import functools

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.factors import FactorSpace
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.tasks.dynamics.vocabulary import PROPERTIES
from svibjax.tasks.factor_worlds.expressions import RuleParser, Scope
from svibjax.tasks.factor_worlds.rule_text import Assignment, sides_of
from svibjax.tasks.factor_worlds.user_functions import UserFunction, find_function
from svibjax.tasks.factor_worlds.worlds import World


@dataclasses.dataclass(frozen=True)
class HiddenRule:
    """A rule such as `mass = color + shape`, in which a number made of factor indices picks one of a property's levels.

    That number is taken modulo the count of levels. A property that the rule does not assign has its levels' mean.

    Attributes:
        space: The factors and their values.
        levels: The values that each property may take, in the order of `PROPERTIES`.
        assignments: One for each property that the rule assigns, if the rule is a text.
        function: The user's function, if the rule is one. It takes one object's factors as `own`.
    """

    space: FactorSpace
    levels: tuple[tuple[float, ...], ...]
    assignments: tuple[Assignment, ...] = ()
    function: UserFunction | None = None

    @property
    def document(self) -> Document:
        """The rule's entry in a definition, in canonical form. It can be stored as JSON."""
        return self.function.document if self.function else {name: value.text for name, value in self.assignments}

    @functools.cached_property
    def chosen(self) -> dict[str, np.ndarray]:
        """For each assigned property, the index of the level that each flat bind gets."""
        columns = dict(
            zip(self.space.names, self.space.unravel(np.arange(self.space.size, dtype=np.int32)).T, strict=True)
        )
        numbers = {name: value.evaluate(Scope(columns, np.zeros(0))) for name, value in self.assignments}
        if (function := self.function) is not None:
            numbers = jax.jit(jax.vmap(lambda own: function.results(PROPERTIES, (), own=own)))(Record(columns))
        return {
            name: np.broadcast_to(np.asarray(numbers[name]) % len(levels), self.space.size)
            for name, levels in zip(PROPERTIES, self.levels, strict=True)
            if name in numbers
        }

    @property
    def means(self) -> np.ndarray:
        """The mean level [4] of each property."""
        return np.array([np.mean(levels) for levels in self.levels], np.float32)

    @functools.cached_property
    def table(self) -> np.ndarray:
        """The properties [binds, 4] of each flat bind."""
        table = np.tile(self.means, (self.space.size, 1))
        for name, numbers in self.chosen.items():
            table[:, PROPERTIES.index(name)] = np.array(self.levels[PROPERTIES.index(name)])[numbers]
        return table

    @property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """The factors on which each property depends. A property that is constant is left out."""
        grids = {name: numbers.reshape(self.space.shape) for name, numbers in self.chosen.items()}
        found = {
            name: tuple(factor for axis, factor in enumerate(self.space.names) if np.ptp(grid, axis=axis).any())
            for name, grid in grids.items()
        }
        return {name: factors for name, factors in found.items() if factors}

    @property
    def kind(self) -> str:
        """The rule's class: "S-A", "S-NA", "M-A" or "M-NA".

        A rule is single (S) if at most one property varies, and otherwise multiple (M). It is atomic (A) if each
        property that varies depends on one factor, and otherwise non-atomic (NA).
        """
        is_atomic = all(len(factors) == 1 for factors in self.parents.values())
        return f"{'S' if len(self.parents) <= 1 else 'M'}-{'A' if is_atomic else 'NA'}"


def hidden_rule_of(world: World, levels: tuple[tuple[float, ...], ...], keys: Document) -> HiddenRule:
    """Make the rule that the definition `keys` gives as a text or a function."""
    if (function := find_function(keys.get("rule"), PROPERTIES, keys)) is None:
        return HiddenRule(world.space, levels, _assignments(world, levels, keys.get("rule", {})))
    if function.code is not None:
        chosen = HiddenRule(world.space, levels, function=function).chosen
        # The digest also says which property each result is for.
        function = function.pinned(sorted(chosen), (chosen.get(name, np.array(-1)) for name in PROPERTIES))
    return HiddenRule(world.space, levels, function=function)


def _assignments(world: World, levels: tuple[tuple[float, ...], ...], rule: object) -> tuple[Assignment, ...]:
    """Parse lines such as `mass = color + shape`, which assign properties from an object's own factors."""
    space, assignments = world.space, dict[str, Assignment]()
    for written, text in sides_of(rule):
        if str(written).strip().casefold() in space.names:
            raise SvibjaxError(
                f"rule assigns the factor {str(written).strip()}; move that line to contact_rule, or assign one of "
                f"{', '.join(PROPERTIES)}."
            )
        if (name := match_name("left side in rule:", str(written).strip(), PROPERTIES)) in assignments:
            raise SvibjaxError(f"rule.{name} is assigned twice; all lines act at once, so keep one.")
        parser = RuleParser(f"rule.{name}", space, world, space.names, selectors=())
        assignments[name] = Assignment(name, parser.assigned(name, text, len(levels[PROPERTIES.index(name)])))
    return tuple(assignments[name] for name in PROPERTIES if name in assignments)
