"""Rule texts against Python's own reading of them, one object at a time."""

import dataclasses
import math
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svibjax
from svibjax.tasks.factor_worlds.rule_text import parse_rule
from svibjax.tasks.factor_worlds.worlds import parse_world

FACTORS = {"color": ["red", "green", "#3080ff"], "shape": ["star", "circle"], "size": [0.2, 0.1, 0.15]}
WORLD = parse_world({"objects": [1, 2, 4], "factors": FACTORS})
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)
_random = np.random.default_rng(0)
COUNTS = [4, 4, 4, 4, 2, 1]
SOURCES = np.where(
    np.arange(4)[:, None] < np.reshape(COUNTS, (-1, 1, 1)), _random.integers((3, 2, 3), size=(6, 4, 3)), -1
)
OFFSETS = _random.integers(-8192, 8192, (6, 4, 2))


@dataclasses.dataclass
class Both:
    """A piece of a rule, and the same piece as Python for `one_object`."""

    text: str
    python: str

    def __repr__(self):
        return self.text


def form(text, *parts, python=None):
    def filled(*drawn):
        sides = [(each.text, each.python) if isinstance(each, Both) else (each, each) for each in drawn]
        return Both(text.format(*(side[0] for side in sides)), (python or text).format(*(side[1] for side in sides)))

    return st.builds(filled, *parts)


ORDER, EQUAL = st.sampled_from(["<", "<=", ">", ">="]), st.sampled_from(["==", "!="])
SELECTOR, INDEX = (
    st.sampled_from(["nearest", "farthest", "largest", "smallest"]),
    st.sampled_from(["color", "shape", "quadrant"]),
)


def comparisons(first, second):
    return st.one_of(
        form("{}color {} green", first, EQUAL, python="{}color {} 1"),
        form("{}color in (red, '#3080ff')", first, python="{}color in (0, 2)"),
        form("{}quadrant not in (1, 4)", first),
        form("{}size {} 0.15", first, ORDER, python="{}true_size {} 0.15"),
        form("{}size {} {}size", first, ORDER | EQUAL, second, python="{}true_size {} {}true_size"),
        form("{}shape + 1 {} {}color", first, ORDER | EQUAL, second),
        form("{}x {} {}y + 0.25", first, ORDER, second),
    )


def logic(leaves):
    joined = form("({} {} {})", leaves, st.sampled_from(["and", "or"]), leaves)
    return st.one_of(leaves, joined, form("not {}", joined))


FILTER = logic(comparisons(st.just("it."), st.sampled_from(["", "other."])))
WHOSE = st.one_of(
    st.sampled_from(["", "other."]),
    form("{}.", SELECTOR, python="{}(lambda it: True)."),
    form("{}({}).", SELECTOR, FILTER, python="{}(lambda it: {})."),
)
CONDITION = logic(comparisons(WHOSE, WHOSE))
WHOLE = st.recursive(
    st.one_of(
        form("{}", st.integers(-3, 9)),
        form("{}{}", WHOSE, INDEX | st.just("size")),
        form("count({})", FILTER, python="count(lambda it: {})"),
    ),
    lambda inner: st.one_of(
        form("{} {} {}", inner, st.sampled_from("+-*"), inner),
        form("-({})", inner),
        form("({} if {} else {})", inner, CONDITION, inner),
    ),
    max_leaves=4,
)
LENGTH = st.one_of(
    form("{}x + 0.125 * ({})", WHOSE, WHOLE), form("1 - y / 2 if {} else {}x * ({})", CONDITION, WHOSE, INDEX)
)


def one_object(python, own, others):
    def chooser(key):
        return lambda test: min(filter(test, others), key=key, default=own)

    def distance(it):
        return math.dist((it.x, it.y), (own.x, own.y))

    names = {
        "nearest": chooser(distance),
        "farthest": chooser(lambda it: -distance(it)),
        "largest": chooser(lambda it: (-it.true_size, distance(it))),
        "smallest": chooser(lambda it: (it.true_size, distance(it))),
        "count": lambda test: sum(map(test, others)),
        "other": min(others, key=distance, default=own),
    }
    return eval(python, names | vars(own))


def by_python(python):
    """The value of an expression for every object that is present."""
    for factors, offsets, count in zip(SOURCES.tolist(), (OFFSETS / 2**14 + 0.5).tolist(), COUNTS, strict=True):
        objects = [
            types.SimpleNamespace(
                **dict(zip(("color", "shape", "size", "x", "y"), (*bind, x, y), strict=True)),
                true_size=FACTORS["size"][bind[2]],
                quadrant=[[3, 4], [2, 1]][y >= 0.5][x >= 0.5],
            )
            for bind, (x, y) in zip(factors[:count], offsets, strict=False)
        ]
        yield from (one_object(python, own, [it for it in objects if it is not own]) for own in objects)


@SEEDED
@given(WHOLE, LENGTH)
def test_a_rule_means_what_python_makes_of_it_and_so_does_its_canonical_text(color, x):
    rule = parse_rule(WORLD, f"color = {color.text}; x = {x.text}")
    again = parse_rule(WORLD, rule.document)
    assert again == rule
    for each in (rule, again):
        factors, offsets = (field[SOURCES[..., 0] >= 0] for field in each.step(SOURCES, OFFSETS))
        assert factors[:, 0].tolist() == [value % 3 for value in by_python(color.python)]
        errors = (offsets[:, 0] / 2**14 + 0.5 - list(by_python(x.python)) + 0.5) % 1 - 0.5
        assert np.abs(errors).max() < 1e-4


@SEEDED
@given(WHOLE, st.integers(0, 60), st.text("()[]'#.,;=<*/-1e x\n\0", max_size=3), st.integers(0, 4))
def test_a_damaged_rule_is_parsed_or_refused_and_never_crashes(color, place, inserted, removed):
    try:
        rule = parse_rule(WORLD, f"color = {color.text[:place]}{inserted}{color.text[place + removed :]}")
    except svibjax.SvibjaxError:
        return
    assert rule.step(SOURCES, OFFSETS)[0][..., 0].max() < 3


def test_a_size_in_a_branch_is_not_taken_for_an_index():
    with pytest.raises(svibjax.SvibjaxError, match="index of a value"):
        svibjax.make({"world": "clevr", "rule": "size = 1.0 if size > 1.5 else size"})


def test_a_result_may_be_a_value_by_its_name():
    rule = parse_rule(WORLD, "color = '#3080ff' if shape == star else Green  # isn't red\nshape = circle")
    assert rule.document == {"color": "(2 if shape == star else 1)", "shape": "1"}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("color = rde", "'rde'. Did you mean 'red'"),
        ("color = 1 if shape else 0", "cannot hold 'shape'"),
        ("color = 1 if shape == square else 0", r"shape in rule\.color: 'square'"),
        ("color = 1 if size > 1 else 0", "never true.*0.1 to 0.2"),
        ("color = 1 if size > 2 * other.size else 0", "its index or its value"),
        ("color = 1 if x == other.x else 0", "no picture shows"),
        ("color = 0.5 if x > 0.5 else 0", "whole numbers"),
        ("color = it.color", "cannot hold 'it.color'"),
        ("color = nearest(size > 0.1).color", "call that object it"),
        ("color = nearest(it.size > largest(it.shape == star).size).color", "two objects"),
        ("color = nearest(it.size > size)", "cannot hold"),
        ("color = biggest.color", "other. or nearest. or farthest."),
        ("color = (999999 * shape) * (999999 * color) * color", "32 bits"),
        ("x = x * y", "a whole number"),
    ],
)
def test_a_mistake_is_named(rule, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        parse_rule(WORLD, rule)
