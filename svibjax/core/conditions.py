"""Parse conditions on an object's factors, such as `color == red and size > 0.3`. The text is never run as Python."""

import ast
import dataclasses
import functools
import itertools
import keyword
import operator
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.factors import Factor, FactorSpace
from svibjax.core.types import FactorValue

MAX_LENGTH = 2000
_MAX_DEPTH = 100
_LARGEST_NUMBER = 10**6
_PASTED = str.maketrans({"−": "-", "\N{NO-BREAK SPACE}": " "})  # as in text that was copied from a page


@dataclasses.dataclass(frozen=True)
class Expression:
    """A parsed piece of text. Two expressions are equal if their texts are.

    Attributes:
        text: The expression in canonical form, which parses to an equal expression.
        evaluate: Computes the expression for many objects at once, in NumPy or JAX. A plain condition takes a mapping
            from each factor's name to an array of indices into that factor's values.
    """

    text: str
    evaluate: Callable[[Any], Any] = dataclasses.field(compare=False, repr=False)


class Relation(NamedTuple):
    """A comparison's operator: its `sign`, the sign that says the same with the sides swapped, and its function."""

    sign: str
    mirrored: str
    holds: Callable[[Any, Any], Any]

    @property
    def is_order(self) -> bool:
        return self.sign[0] in "<>"

    @property
    def takes_list(self) -> bool:
        return self.sign.endswith("in")


_RELATIONS: dict[type, Relation] = {
    ast.Eq: Relation("==", "==", operator.eq),
    ast.NotEq: Relation("!=", "!=", operator.ne),
    ast.Lt: Relation("<", ">", operator.lt),
    ast.LtE: Relation("<=", ">=", operator.le),
    ast.Gt: Relation(">", "<", operator.gt),
    ast.GtE: Relation(">=", "<=", operator.ge),
    ast.In: Relation("in", "", lambda value, listed: value in listed),
    ast.NotIn: Relation("not in", "", lambda value, listed: value not in listed),
}
_BY_SIGN = {relation.sign: relation for relation in _RELATIONS.values()}


def syntax_tree(key: str, text: object, advice: str) -> ast.expr:
    """Parse `text`, which may have several lines, into Python's syntax tree.

    `key` names the text in error messages, and `advice` says there how to write it.
    """
    try:
        if not isinstance(text, str | int | float) or not 0 < len(str(text).strip()) <= MAX_LENGTH:
            raise ValueError
        tree = ast.parse(f"({str(text).translate(_PASTED)}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise SvibjaxError(f"{key} is {reprlib.repr(text)}; in up to {MAX_LENGTH:,} characters, {advice}") from None
    level: list[ast.AST] = [tree]
    for _ in range(_MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise SvibjaxError(f"{key} nests over {_MAX_DEPTH} operations in each other; write it more simply.")
    return tree


def looked_up(table: np.ndarray, indices: Any) -> Any:
    """The entries of `table` at `indices`, which may be a NumPy or a JAX array."""
    return (jnp.asarray(table) if isinstance(indices, jax.Array) else table)[indices]


@dataclasses.dataclass(frozen=True)
class ConditionParser:
    """Parses comparisons of a factor with its values, which `and`, `or` and `not` may join.

    A subclass adds other things to compare by overriding `subject` and `comparison`.

    Attributes:
        key: The name of the text, for error messages.
        space: The factors and their values.
    """

    key: str
    space: FactorSpace

    @property
    def names(self) -> Sequence[str]:
        """The words that stand for an attribute of the object, and so never for a value."""
        return self.space.names

    @property
    def advice(self) -> str:
        """The end of an error message, which says what the text may hold."""
        return (
            "compare factors with their values, as in color == red and size > 0.3, or color in (red, '#3080ff'). "
            f"The factors are {', '.join(self.names)}."
        )

    def refusal(self, node: ast.expr) -> SvibjaxError:
        return SvibjaxError(f"{self.key} cannot hold {ast.unparse(node)[:80]!r}; {self.advice}")

    def condition(self, node: ast.expr) -> Expression:
        """Parse a condition. Its value is a boolean for each object."""
        match node:
            case ast.UnaryOp(op=ast.Not()):
                negated = self.condition(node.operand)
                return Expression(f"not ({negated.text})", lambda objects: ~negated.evaluate(objects))
            case ast.BoolOp(op=ast.Or()):
                return _joined(" or ", operator.or_, [*map(self.condition, node.values)])
            case ast.BoolOp(op=ast.And()):
                return _joined(" and ", operator.and_, [*map(self._operand_of_and, node.values)])
            case ast.Compare() if all(type(sign) in _RELATIONS for sign in node.ops):
                links = zip(itertools.pairwise([node.left, *node.comparators]), node.ops, strict=True)
                parts = [self.comparison(left, _RELATIONS[type(sign)], right) for (left, right), sign in links]
                return _joined(" and ", operator.and_, parts)
        raise self.refusal(node)

    def _operand_of_and(self, node: ast.expr) -> Expression:
        parsed, is_looser = self.condition(node), isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
        return dataclasses.replace(parsed, text=f"({parsed.text})") if is_looser else parsed

    def is_name(self, node: ast.expr) -> bool:
        """Whether a node is one of `names`."""
        return isinstance(node, ast.Name) and node.id.casefold() in map(str.casefold, self.names)

    def subject(self, node: ast.expr) -> tuple[Expression, Factor] | None:
        """If a node names a factor: the expression for each object's index into its values, and the factor."""
        if not self.is_name(node):
            return None
        name = match_name("factor", ast.unparse(node), self.names)
        return Expression(name, operator.itemgetter(name)), self.space.factors[self.space.names.index(name)]

    def comparison(self, left: ast.expr, relation: Relation, right: ast.expr) -> Expression:
        """Parse the comparison of two sides."""
        if (parsed := self.value_comparison(left, relation, right)) is not None:
            return parsed
        if isinstance(left, ast.Name) and not self.subject(right):
            match_name(f"factor in {self.key}:", left.id, self.names)
        raise SvibjaxError(
            f"{self.key} cannot compare {ast.unparse(left)[:80]!r} with {ast.unparse(right)[:80]!r}; {self.advice}"
        )

    def value_comparison(self, left: ast.expr, relation: Relation, right: ast.expr) -> Expression | None:
        """Parse a comparison of a factor with one value or a list of them. Return None for any other comparison."""
        if relation.mirrored and not self.subject(left):
            left, relation, right = right, _BY_SIGN[relation.mirrored], left
        if (subject := self.subject(left)) is None:
            return None
        index, factor = subject
        is_list = relation.takes_list and isinstance(right, ast.Tuple | ast.List | ast.Set)
        values = [self.value(node, factor, relation) for node in (right.elts if is_list else [right])]  # type: ignore[attr-defined]
        if not values or None in values:
            return None
        spelled = ", ".join(map(self._spelled, values))
        text = f"{index.text} {relation.sign} {f'({spelled})' if relation.takes_list else spelled}"
        table = np.array([relation.holds(own, values if relation.takes_list else values[0]) for own in factor.values])
        return self.lookup(text, table, index, relation)

    def lookup(self, text: str, table: np.ndarray, index: Expression, relation: Relation) -> Expression:
        """The condition `text`, which holds where `table` is true at a factor's `index`."""
        return Expression(text, lambda objects: looked_up(table, index.evaluate(objects)))

    def value(self, node: ast.expr, factor: Factor, relation: Relation | None = None) -> FactorValue | None:
        """The value of `factor` that a node spells, or None if the node is neither a word nor a fitting number.

        Under a `relation` of order, the value may be any number.
        """
        is_order, is_numeric = relation is not None and relation.is_order, not isinstance(factor.values[0], str)
        match node:
            case ast.Name(id=word) | ast.Constant(value=str(word)) if not self.is_name(node):
                value = match_name(f"{factor.name} in {self.key}:", word, map(str, factor.values))
                if is_order and not is_numeric:
                    raise SvibjaxError(
                        f"{self.key} orders {factor.name}, whose values have no order; use ==, != or in."
                    )
                return factor.values[[*map(str, factor.values)].index(value)]
        if not is_numeric or (number := self.number(node)) is None:
            return None
        if is_order:
            return float(number)
        if number not in factor.values:
            raise SvibjaxError(
                f"{self.key} names the {factor.name} {number}, and its values are "
                f"{reprlib.repr(list(factor.values))}; use one of those, or compare with < or >."
            )
        return factor.values[factor.values.index(number)]

    def number(self, node: ast.expr) -> int | float | None:
        """The number that a node spells, with or without a minus sign, or None."""
        match node:
            case ast.UnaryOp(op=ast.USub()) if (positive := self.number(node.operand)) is not None:
                return -positive
            case ast.Constant(value=int() | float() as number) if type(number) is not bool:
                if not number <= _LARGEST_NUMBER:
                    raise SvibjaxError(
                        f"{self.key} has the number {reprlib.repr(number)}; keep numbers within ±{_LARGEST_NUMBER:,}."
                    )
                return number
        return None

    def _spelled(self, value: object) -> str:
        """A value as the canonical text has it: a plain word without quotes, and anything else as in Python."""
        is_word = isinstance(value, str) and value.isascii() and value.isidentifier() and not keyword.iskeyword(value)
        return str(value) if is_word and not self.is_name(ast.Name(str(value))) else repr(value)


def _joined(word: str, join: Callable[[Any, Any], Any], parts: Sequence[Expression]) -> Expression:
    return Expression(
        word.join(part.text for part in parts),
        lambda objects: functools.reduce(join, (part.evaluate(objects) for part in parts)),
    )
