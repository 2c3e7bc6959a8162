"""Rules written as text, such as `color = shape + other.quadrant`. The text is parsed, and never run as Python."""

import dataclasses
import re
import reprlib
from collections.abc import Mapping
from typing import NamedTuple

from svibjax.core.conditions import Expression
from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.types import Document, Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.expressions import SELECTORS, RuleParser, Scope
from svibjax.tasks.factor_worlds.neighbours import Candidates, are_others
from svibjax.tasks.factor_worlds.rules import AXES, Columns, Rule, column_ranges
from svibjax.tasks.factor_worlds.worlds import World

_QUOTED_OR_COMMENT = re.compile(r"""("[^"\r\n]*"|'[^'\r\n]*')|#[^\r\n]*""")


class Assignment(NamedTuple):
    """One line of a rule: `name` becomes `value`, which then wraps round."""

    name: str
    value: Expression


@dataclasses.dataclass(frozen=True)
class TextRule(Rule):
    """A rule that was given as text.

    Attributes:
        assignments: Its lines.
        choices: The ways in which its lines choose another object; see `RuleParser`.
    """

    assignments: tuple[Assignment, ...]
    choices: tuple[Expression, ...]

    @property
    def written(self) -> tuple[str, ...]:
        return tuple(assignment.name for assignment in self.assignments)

    @property
    def document(self) -> Document:
        return {name: value.text for name, value in self.assignments}

    def candidates(self, columns: Columns, squares: Tensor) -> list[Candidates]:
        return [choice.evaluate(Scope(columns, squares)) or Candidates(are_others(squares)) for choice in self.choices]

    def _values(self, columns: Columns, squares: Tensor) -> Columns:
        xp, scope = array_module(columns), Scope(columns, squares)
        return {name: xp.broadcast_to(value.evaluate(scope), columns[name].shape) for name, value in self.assignments}


def sides_of(rule: object) -> list[tuple[object, object]]:
    """Split a rule into a (left side, right side) pair for each assignment."""
    if isinstance(rule, Mapping):
        return list(rule.items())
    texts = [rule] if isinstance(rule, str) else rule
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise SvibjaxError(f"rule is {reprlib.repr(rule)}; give text such as 'color = shape + other.quadrant'.")
    lines = [line for line in re.split(r"[;\r\n]", _QUOTED_OR_COMMENT.sub(r"\1", "\n".join(texts))) if line.strip()]
    for line in lines:
        if "=" not in line:
            raise SvibjaxError(
                f"rule has the line {reprlib.repr(line.strip())}, with no '='; write it like color = other.color, or "
                "name a function like my_rules:recolor."
            )
    return [line.partition("=")[::2] for line in lines]


def parse_rule(world: World, rule: object, *, is_for_pairs: bool = False) -> TextRule:
    """Parse a rule from lines of `name = expression`, from a list of such lines, or from a table of expressions.

    A rule that `is_for_pairs` acts on two objects that touch, so it can name no object but `other`.
    """
    names, ranges, assignments = (*world.space.names, *AXES), column_ranges(world), {}
    selectors, choices = ("other",) if is_for_pairs else ("other", *SELECTORS), list[Expression]()
    for written, text in sides_of(rule):
        if str(written).strip().casefold() in ("mass", "drag", "bounce", "charge"):
            raise SvibjaxError(
                f'{str(written).strip()} is no factor; it belongs in the rule of a world with family = "dynamics".'
            )
        if (name := match_name("left side in rule:", str(written).strip(), names)) in assignments:
            raise SvibjaxError(f"rule.{name} is assigned twice; all lines act at once, so keep one.")
        parser = RuleParser(f"rule.{name}", world.space, world, tuple(ranges), selectors, choices)
        assignments[name] = Assignment(name, parser.assigned(name, text, ranges[name][1]))
    if not assignments:
        raise SvibjaxError(
            "rule is empty; write a line such as color = other.color, or leave it out for single images."
        )
    lines = tuple(assignments[name] for name in names if name in assignments)
    # A term may have cancelled out, as in `other.size - other.size`, and its choice then plays no part.
    used = {choice for choice in choices if any(f"{choice.text}." in line.value.text for line in lines)}
    return TextRule(world, lines, tuple(sorted(used, key=lambda choice: choice.text)))
