"""The hidden rule, which gives an object its physical properties from its visible factors.

A *bind* is a combination of factor values, and a *flat* bind is its number in row-major order. Each family names its
own properties, such as mass and bounce. A property's *levels* are the values that it can take.
"""

import dataclasses
import functools
from collections.abc import Mapping

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.factors import FactorSpace
from svibjax.core.records import Record
from svibjax.core.types import Document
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
        properties: The names of the P properties that a rule may assign.
        levels: The values that each property may take, in the same order.
        assignments: One for each property that the rule assigns, if the rule is a text.
        function: The user's function, if the rule is one. It takes one object's factors as `own`.
    """

    space: FactorSpace
    properties: tuple[str, ...]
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
            numbers = jax.jit(jax.vmap(lambda own: function.results(self.properties, (), own=own)))(Record(columns))
        return {
            name: np.broadcast_to(np.asarray(numbers[name]) % len(levels), self.space.size)
            for name, levels in zip(self.properties, self.levels, strict=True)
            if name in numbers
        }

    @property
    def means(self) -> np.ndarray:
        """The mean level [P] of each property."""
        return np.array([np.mean(levels) for levels in self.levels], np.float32)

    @functools.cached_property
    def table(self) -> np.ndarray:
        """The properties [binds, P] of each flat bind."""
        table = np.tile(self.means, (self.space.size, 1))
        for name, numbers in self.chosen.items():
            column = self.properties.index(name)
            table[:, column] = np.array(self.levels[column])[numbers]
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


def text_rule(world: World, levels: Mapping[str, tuple[float, ...]], text: object) -> HiddenRule:
    """Make a rule from lines such as `mass = color + shape`. `levels` has those of each property, by its name."""
    return HiddenRule(world.space, tuple(levels), tuple(levels.values()), _assignments(world, levels, text))


def hidden_rule_of(world: World, levels: Mapping[str, tuple[float, ...]], keys: Document) -> HiddenRule:
    """Make the rule that the definition `keys` gives as a text or a function."""
    if (function := find_function(keys.get("rule"), tuple(levels), keys)) is None:
        return text_rule(world, levels, keys.get("rule", {}))
    blank = text_rule(world, levels, {})
    if function.code is not None:
        chosen = dataclasses.replace(blank, function=function).chosen
        # The digest also says which property each result is for.
        function = function.pinned(sorted(chosen), (chosen.get(name, np.array(-1)) for name in levels))
    return dataclasses.replace(blank, function=function)


def _assignments(world: World, levels: Mapping[str, tuple[float, ...]], rule: object) -> tuple[Assignment, ...]:
    """Parse lines such as `mass = color + shape`, which assign properties from an object's own factors."""
    space, assignments = world.space, dict[str, Assignment]()
    for written, text in sides_of(rule):
        if str(written).strip().casefold() in space.names:
            raise SvibjaxError(
                f"rule assigns the factor {str(written).strip()}, which only the contact_rule of a dynamics world can; "
                f"assign one of {', '.join(levels)}."
            )
        if (name := match_name("left side in rule:", str(written).strip(), levels)) in assignments:
            raise SvibjaxError(f"rule.{name} is assigned twice; all lines act at once, so keep one.")
        parser = RuleParser(f"rule.{name}", space, world, space.names, selectors=())
        assignments[name] = Assignment(name, parser.assigned(name, text, len(levels[name])))
    return tuple(assignments[name] for name in levels if name in assignments)
