"""Conditions on factors, and the splits around them, over factors that belong to no family."""

import itertools
import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svibjax import SvibjaxError
from svibjax.core.factors import Factor, FactorSpace
from svibjax.core.holdouts import parse_holdout
from svibjax.core.splits import draw_family

VALUES = {"color": ("red", "blue", "#3080ff", "in"), "noun": ("dog", "bag/tote", "color"), "speed": (2.0, 0.5, 1.0)}
SPACE = FactorSpace(tuple(itertools.starmap(Factor, VALUES.items())))
BINDS = [dict(zip(VALUES, bind, strict=True)) for bind in itertools.product(*VALUES.values())]
SEEDED = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def comparisons(name):
    value = st.sampled_from(VALUES[name])
    return st.one_of(
        st.builds("{} {} {!r}".format, st.just(name), st.sampled_from(["==", "!="]), value),
        st.builds("{!r} == {}".format, value, st.just(name)),
        st.builds("{} {} {!r}".format, st.just(name), st.sampled_from(["in", "not in"]), st.lists(value, min_size=1)),
    )


ORDER, NUMBER = st.sampled_from(["<", "<=", ">", ">="]), st.sampled_from([-1, 0.5, 0.7, 1, 2.0])
CONDITIONS = st.recursive(
    st.one_of(*map(comparisons, VALUES), st.builds("{} {} speed {} {}".format, NUMBER, ORDER, ORDER, NUMBER)),
    lambda inner: st.one_of(
        st.builds("not {}".format, inner),
        st.builds("({})".format, inner),
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner),
    ),
    max_leaves=6,
)


@SEEDED
@given(CONDITIONS)
def test_a_holdout_means_what_python_makes_of_it_and_so_does_its_canonical_text(text):
    expected = [eval(text, {}, bind) for bind in BINDS]
    if len(set(expected)) == 1:
        with pytest.raises(SvibjaxError, match=f"nothing to {'train' if expected[0] else 'test'} on"):
            parse_holdout(SPACE, text)
        return
    holdout = parse_holdout(SPACE, text)
    again = parse_holdout(SPACE, holdout.text)
    assert holdout.is_held_out.tolist() == again.is_held_out.tolist() == expected
    assert again.text == holdout.text


@SEEDED
@given(CONDITIONS, st.integers(0, 60), st.text("()[]'#.,=<-1e \n\0é", max_size=3), st.integers(0, 4))
def test_a_damaged_holdout_is_parsed_or_refused_and_never_crashes(text, place, inserted, removed):
    try:
        holdout = parse_holdout(SPACE, text[:place] + inserted + text[place + removed :])
    except SvibjaxError:
        return
    assert parse_holdout(SPACE, holdout.text).is_held_out.tolist() == holdout.is_held_out.tolist()


def test_words_need_no_quotes_and_lines_may_have_comments():
    holdout = parse_holdout(SPACE, "\n  Color\xa0== RED  # the first\r\n  or noun in {dog} and 1 < speed\n")
    assert holdout.text == "color == red or noun in (dog) and speed > 1.0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour == red", "'colour'. Did you mean 'color'"),
        ("color == rde", "'rde'. Did you mean 'red'"),
        ("color = red", "as in color == red"),
        ("color == #3080ff", "'#3080ff'"),
        ("color == red or blue", "cannot hold 'blue'"),
        ("color > red", "no order"),
        ("color == 1", "cannot compare"),
        ("speed == 0.7", r"values are \[2.0, 0.5, 1.0\]"),
        ("speed > 1e999", "keep numbers within"),
        ("__import__('os').getcwd() == color", "cannot compare"),
        ("not " * 200 + "color == red", "nests over"),
        ("color == red or " * 200, "2,000 characters"),
        ("", "holdout is ''"),
        (["color == red"], "holdout is"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(SvibjaxError, match=message):
        parse_holdout(SPACE, text)


@pytest.mark.parametrize("text", ["color == red and noun == dog", "speed > 0.5", "color != red or noun != dog"])
def test_alpha_chooses_among_the_binds_that_a_holdout_leaves(text):
    holdout = parse_holdout(SPACE, text)
    family, kept = draw_family(SPACE, 3, holdout), np.flatnonzero(~holdout.is_held_out)
    assert sorted(family.train(0.8)) == kept.tolist()
    assert family.test.tolist() == np.flatnonzero(holdout.is_held_out).tolist()
    for shown, possible in zip(SPACE.unravel(family.train(0)).T, SPACE.unravel(kept).T, strict=True):
        assert set(shown) == set(possible)
    counts = [len(family.train(alpha)) for alpha in (0, 0.2, 0.4, 0.8)]
    assert counts[2] - counts[0] == pytest.approx(math.ceil((counts[3] - counts[0]) / 2), abs=1)
    assert jax.jit(family.traced_count)(np.float32([0, 0.2, 0.4, 0.8])).tolist() == counts
