"""Parse the right-hand side of a rule's line, such as `nearest(it.size > size).color if shape == star else color`.

Every expression is computed in int32, so all platforms agree on it. It is either a *whole* number, such as a factor's
index, or a *length*, which is counted in grid steps. An expression with a position or a fraction in it is a length.

O counts object slots. An expression's value is an array [O, ...]. Inside the brackets of `nearest(...)` and the like,
it is [O, O, ...], for each candidate `it` and each choosing object.
"""

import ast
import dataclasses
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from svibjax.core.conditions import ConditionParser, Expression, Relation, looked_up, syntax_tree
from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.factors import Factor
from svibjax.core.types import Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.neighbours import Candidates, are_others, of_chosen
from svibjax.tasks.factor_worlds.rules import AXES, Columns
from svibjax.tasks.factor_worlds.worlds import MAX_OBJECTS, World

SELECTORS = ("nearest", "farthest", "largest", "smallest")
# Limits on the size and the denominator of a length's weight, which keep a weighted position within int32.
_MAX_LENGTH_WEIGHT, _MAX_LENGTH_DENOMINATOR = 100, 1000
_LARGEST_PRODUCT, _LARGEST_SUM = 2**31 - 1, 2**30
_QUADRANT = Factor("quadrant", (1, 2, 3, 4))


class Scope(NamedTuple):
    """What a rule's expressions are computed from: the objects, and the squared distances between them."""

    columns: Columns
    squares: Tensor


@dataclasses.dataclass(frozen=True)
class Number(Expression):
    """An expression whose value is an integer for each object.

    Attributes:
        largest: A bound on the value's magnitude.
        is_length: Whether the value is in grid steps.
        origin: The point from which a position is measured, in units of length; 0 for any other number.
        place: Where the number stands among the terms of a canonical sum. Equal places go by text.
    """

    largest: int
    is_length: bool = False
    origin: Fraction = Fraction()
    place: tuple[int, int] = (2, 0)


Weights = dict[Number | None, Fraction]
"""A sum, as the weight of each of its terms. The key None holds the constant."""


def _scaled(weights: Weights, scale: Fraction | int) -> Weights:
    return {term: weight * scale for term, weight in weights.items()}


def _is_length(*sums: Weights) -> bool:
    """Whether any of the sums has a length or a fraction in it."""
    return any(
        weight.denominator != 1 or (weight and term and term.is_length)
        for each in sums
        for term, weight in each.items()
    )


@dataclasses.dataclass(frozen=True)
class RuleParser(ConditionParser):
    """Parses the right-hand side of one line of a rule.

    Attributes:
        world: The world, which has the factors of `space`.
        inputs: The attributes that the rule may read.
        selectors: The ways in which the rule may name another object: none, only "other", or also `SELECTORS`.
        choices: Collects each way in which the text does choose another object, as an expression whose value is the
            `Candidates`, or None for all other objects.
        has_candidate: Whether the parser is inside a selector's brackets, where `it` has a meaning.
        withheld: The inputs that the part being parsed may not read.
    """

    world: World
    inputs: tuple[str, ...]
    selectors: tuple[str, ...]
    choices: list[Expression] = dataclasses.field(default_factory=list)
    has_candidate: bool = False
    withheld: tuple[str, ...] = ()

    @property
    def names(self) -> Sequence[str]:
        return self.inputs

    @property
    def advice(self) -> str:
        prefixes = f", each also after {' or '.join(f'{word}.' for word in self.selectors)}" * bool(self.selectors)
        return (
            "write sums, products and conditions, such as 2 * shape + 1 if color == red else shape. The names are "
            f"{', '.join(self.inputs)}{prefixes or '.'} For anything else, give the rule as a function."
        )

    def assigned(self, name: str, text: object, period: int) -> Number:
        """Parse `text` as the new value of `name`. The result is right modulo `period`, at which it wraps round."""
        tree, is_position = syntax_tree(self.key, text, self.advice), name in AXES
        factor = next((factor for factor in self.space.factors if factor.name == name), None)
        parser = dataclasses.replace(self, withheld=() if is_position else AXES)
        weights = parser._sum(tree, factor if factor and isinstance(factor.values[0], str) else None)
        if not is_position and _is_length(weights):
            raise SvibjaxError(f"{self.key} has a fraction, and it picks a value by its index; use whole numbers.")
        return self._total(weights, is_position, period, Fraction(self.world.center) * is_position)

    def _sum(self, node: ast.expr, result: Factor | None = None) -> Weights:
        """Reduce an expression to a sum of terms. If it is assigned to the factor `result`, it may also be the
        name of one of that factor's values, such as `red`.
        """
        match node:
            case ast.Constant() if (number := self.number(node)) is not None:
                return {None: Fraction(str(number))}
            case ast.Name() | ast.Constant(value=str()) if result and not self.is_name(node):
                if isinstance(node, ast.Name):  # a misspelt word may have been meant as a name or as a value
                    words = [*self.inputs, *(str(value) for value in result.values if str(value).isidentifier())]
                    match_name(f"name in {self.key}:", node.id, words)
                return {None: Fraction(result.values.index(self.value(node, result)))}
            case ast.Name() | ast.Attribute():
                return {self._read(node)[0]: Fraction(1)}
            case ast.Call(func=ast.Name(id="count")) if SELECTORS[0] in self.selectors:
                return {self._count(node): Fraction(1)}
            case ast.IfExp():
                return {self._conditional(node, result): Fraction(1)}
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                return _scaled(self._sum(node.operand), -1 if isinstance(node.op, ast.USub) else 1)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                left = self._sum(node.left)
                right = _scaled(self._sum(node.right), -1 if isinstance(node.op, ast.Sub) else 1)
                return {term: left.get(term, Fraction()) + right.get(term, 0) for term in left | right}
            case ast.BinOp(op=ast.Mult()):
                return self._product(self._sum(node.left), self._sum(node.right))
            case ast.BinOp(op=ast.Div()) if divisor := _constant(self._sum(node.right)):
                return _scaled(self._sum(node.left), 1 / divisor)
        raise self.refusal(node)

    def _total(self, weights: Weights, is_length: bool, period: int = 0, origin: Fraction = Fraction()) -> Number:
        """Make a sum into one number, measured from `origin`. With a `period`, it is only right modulo that."""
        unit, constant = self.world.grid if is_length else 1, weights.get(None, Fraction())
        terms = sorted((term for term in weights if term and weights[term]), key=lambda term: (term.place, term.text))
        words = [f"{'' if weights[term] == 1 else f'{weights[term]} * '}{term.text}" for term in terms]
        text = " + ".join(words + [str(constant)] * (bool(constant) or not words))

        def in_units(number: Fraction) -> int:
            return (round(number * unit) + period // 2) % period - period // 2 if period else round(number * unit)

        scales = {term: weights[term] if term.is_length else Fraction(in_units(weights[term])) for term in terms}
        shift = in_units(constant - origin + sum(weights[term] * term.origin for term in terms))
        for term, scale in scales.items():
            if term.is_length and (abs(scale) > _MAX_LENGTH_WEIGHT or scale.denominator > _MAX_LENGTH_DENOMINATOR):
                raise SvibjaxError(
                    f"{self.key} multiplies {term.text} by {str(scale)[:20]}; "
                    f"use a number within ±{_MAX_LENGTH_WEIGHT}, with three decimals at most."
                )
            self._check_size(max(term.largest, 1) * abs(scale.numerator), _LARGEST_PRODUCT)
        largest = self._check_size(abs(shift) + sum(int(term.largest * abs(scales[term])) + 1 for term in terms))

        def evaluate(scope: Scope) -> Any:
            values = ((term.evaluate(scope), scale) for term, scale in scales.items())
            return sum((_times(value, scale) for value, scale in values), np.int32(shift))

        return Number(text, evaluate, largest, is_length)

    def _check_size(self, largest: int, limit: int = _LARGEST_SUM) -> int:
        if largest > limit:
            raise SvibjaxError(f"{self.key} could reach numbers too large for 32 bits; use smaller ones.")
        return largest

    def _product(self, left: Weights, right: Weights) -> Weights:
        for weights, other in ((left, right), (right, left)):
            if (scale := _constant(other)) is not None:
                return _scaled(weights, scale)
        first, second = (self._total(each, _is_length(each)) for each in (left, right))
        if first.is_length and second.is_length:
            raise SvibjaxError(
                f"{self.key} multiplies {first.text} by {second.text}; make one side of a product a whole number."
            )
        sides = ((first.text, left), (second.text, right))
        words = (text if [*filter(None, weights.values())] == [1] else f"({text})" for text, weights in sides)
        product = Number(
            f"({' * '.join(words)})",
            lambda scope: first.evaluate(scope) * second.evaluate(scope),
            self._check_size(first.largest * second.largest),
            first.is_length or second.is_length,
        )
        return {product: Fraction(1)}

    def _conditional(self, node: ast.IfExp, result: Factor | None) -> Number:
        for branch in (node.body, node.orelse):
            if self.withheld == AXES and isinstance(branch, ast.Constant) and isinstance(branch.value, float):
                raise SvibjaxError(
                    f"{self.key} has the result {branch.value}, but a result is the index of a value, and not the "
                    "value; use whole numbers, counted from 0."
                )
        test, branches = self.condition(node.test), [self._sum(each, result) for each in (node.body, node.orelse)]
        then, otherwise = (self._total(branch, _is_length(*branches)) for branch in branches)

        def evaluate(scope: Scope) -> Any:
            values = test.evaluate(scope), then.evaluate(scope), otherwise.evaluate(scope)
            return array_module(values).where(*values)

        text = f"({then.text} if {test.text} else {otherwise.text})"
        return Number(text, evaluate, max(then.largest, otherwise.largest), then.is_length)

    def _read(self, node: ast.expr) -> tuple[Number, str]:
        """Parse an attribute of an object, such as `color` or `other.color`. Also return the attribute's name."""
        match node:
            case ast.Name(id=word):
                prefix, rank, fetch = "", 0, self._for_chooser(lambda scope: scope.columns[name])
            case ast.Attribute(value=ast.Name(id="it"), attr=word) if self.has_candidate:
                prefix, rank, fetch = "it.", 2, lambda scope: scope.columns[name][:, None]
            case ast.Attribute(attr=word):
                choice = self._choice(node)
                prefix, rank = f"{choice.text}.", 1 if choice.text == "other" else 2
                fetch = self._for_chooser(
                    lambda scope: of_chosen(scope.columns, name, scope.squares, choice.evaluate(scope))
                )
            case _:
                raise self.refusal(node)
        if word.casefold() == "size" and "size" in self.withheld:
            raise SvibjaxError(
                f"{self.key} compares a sum that has size in it, where a size could mean its index or its value; "
                "compare a size alone, with a number or with another size."
            )
        name = match_name(f"name in {self.key}:", word, [each for each in self.inputs if each not in self.withheld])
        place = rank, self.inputs.index(name)
        if name in AXES:  # a position may be nudged beyond the floor's edge, to test whether the rule's result jumps
            largest, origin = self.world.grid_reach + self.world.grid // 4, Fraction(self.world.center)
            return Number(prefix + name, fetch, largest, True, origin, place), name
        return Number(prefix + name, fetch, len(self._factor(name).values), place=place), name

    def _factor(self, name: str) -> Factor:
        return _QUADRANT if name == _QUADRANT.name else self.space.factors[self.space.names.index(name)]

    def _for_chooser(self, evaluate: Callable[[Scope], Tensor]) -> Callable[[Scope], Tensor]:
        """Give a value of each object [O, ...] the candidates' axis, if the expression around it has one."""
        return (lambda scope: evaluate(scope)[None]) if self.has_candidate else evaluate

    def _eligible(self, node: ast.expr) -> Expression:
        """Parse the brackets after a selector, if any. The value says which other objects meet the condition."""
        match node:
            case ast.Name() | ast.Call(args=[], keywords=[]):
                return Expression("", lambda scope: are_others(scope.squares))
            case ast.Call(args=[_], keywords=[]) if self.has_candidate:
                raise SvibjaxError(
                    f"{self.key} has {ast.unparse(node)[:80]!r} inside another choice of an object, where 'it' would "
                    "mean two objects; give the rule as a function."
                )
            case ast.Call(args=[argument], keywords=[]):
                test = dataclasses.replace(self, has_candidate=True).condition(argument)
                if not any(isinstance(part, ast.Name) and part.id == "it" for part in ast.walk(argument)):
                    raise SvibjaxError(
                        f"{self.key} has {ast.unparse(node)[:80]!r}, which asks nothing of the other object; call "
                        "that object it, as in nearest(it.color == red)."
                    )
                return Expression(f"({test.text})", lambda scope: are_others(scope.squares) & test.evaluate(scope))
        raise self.refusal(node)

    def _count(self, node: ast.Call) -> Number:
        eligible = self._eligible(node)
        evaluate = self._for_chooser(lambda scope: eligible.evaluate(scope).sum(axis=0, dtype=np.int32))
        return Number(f"count{eligible.text or '()'}", evaluate, MAX_OBJECTS)

    def _choice(self, node: ast.Attribute) -> Expression:
        """Parse what stands before an attribute's dot, and add it to `choices`."""
        word = ast.unparse(node.value.func if isinstance(node.value, ast.Call) else node.value)
        if word == "other" and not self.selectors:
            raise SvibjaxError(f"{self.key} reads 'other', which only contact_rule has; use the object's own factors.")
        if word not in self.selectors or (word == "other" and isinstance(node.value, ast.Call)):
            raise self.refusal(node)
        eligible, ranks = self._eligible(node.value), self._size_ranks

        def candidates(scope: Scope) -> Candidates:
            is_eligible = eligible.evaluate(scope)
            if word in ("largest", "smallest"):
                sizes = looked_up(1 + ranks if word == "largest" else len(ranks) - ranks, scope.columns["size"])
                merits = is_eligible * sizes[:, None]
                is_eligible = is_eligible & (merits == merits.max(axis=0, keepdims=True))
            return Candidates(is_eligible, word == "farthest")

        text = word + eligible.text
        choice = Expression("other", lambda _: None) if text in ("other", "nearest") else Expression(text, candidates)
        self.choices.append(choice)
        return choice

    @property
    def _size_ranks(self) -> np.ndarray:
        """Each size's place in the order from small to large, since a world may list its sizes in any order."""
        return np.argsort(np.argsort(self.space.sizes)).astype(np.int32)

    def subject(self, node: ast.expr) -> tuple[Expression, Factor] | None:
        if not (self.is_name(node) or isinstance(node, ast.Attribute)):
            return None
        number, name = dataclasses.replace(self, withheld=())._read(node)
        if name == _QUADRANT.name:
            return Expression(number.text, lambda scope: number.evaluate(scope) - 1), _QUADRANT
        return None if name in AXES else (number, self._factor(name))

    def lookup(self, text: str, table: np.ndarray, index: Expression, relation: Relation) -> Expression:
        if relation.is_order and table.all() == table.any():
            raise SvibjaxError(
                f"{self.key} has {text!r}, which is {'always' if table.any() else 'never'} true; use a number between "
                f"two values. The sizes run from {min(self.space.sizes)} to {max(self.space.sizes)}."
            )
        return super().lookup(text, table, index, relation)

    def comparison(self, left: ast.expr, relation: Relation, right: ast.expr) -> Expression:
        if (parsed := self.value_comparison(left, relation, right)) is not None:
            return parsed
        if relation.takes_list:
            return super().comparison(left, relation, right)
        subjects = [subject for subject in map(self.subject, (left, right)) if subject]
        if [factor.name for _, factor in subjects] == ["size", "size"]:
            first, second = (self._size_rank(index) for index, _ in subjects)
        else:
            sums = [dataclasses.replace(self, withheld=("size",))._sum(side) for side in (left, right)]
            first, second = (self._total(side, _is_length(*sums)) for side in sums)
            if _is_length(*sums) and not relation.is_order:
                raise SvibjaxError(
                    f"{self.key} asks whether {first.text} equals {second.text}, which no picture shows exactly; "
                    "compare positions and fractions with < or >."
                )
        return Expression(
            f"{first.text} {relation.sign} {second.text}",
            lambda scope: relation.holds(first.evaluate(scope), second.evaluate(scope)),
        )

    def _size_rank(self, index: Expression) -> Expression:
        ranks = self._size_ranks
        is_sorted = (ranks == np.arange(len(ranks))).all()
        return index if is_sorted else Expression(index.text, lambda scope: looked_up(ranks, index.evaluate(scope)))


def _constant(weights: Weights) -> Fraction | None:
    """The value of a sum that reads nothing, or else None."""
    return None if any(term and weight for term, weight in weights.items()) else weights.get(None, Fraction())


def _times(value: Any, scale: Fraction) -> Any:
    """Multiply integers by a fraction, and round down."""
    value = value if scale.numerator == 1 else value * scale.numerator
    return value if scale.denominator == 1 else value // scale.denominator
