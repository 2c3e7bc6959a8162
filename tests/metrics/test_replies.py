"""The replies written here are model-labelled: a language model wrote both them and their results."""

import os
import re
from pathlib import Path

import pytest

from svibjax.metrics.replies import parse_choice, parse_truth

SIX = ("right", "left", "down", "backward", "up", "forward")
OBJECTS = ("Object B", "Object A")


def letter(reply, options):
    index = parse_choice(reply, options)
    return "unparsable" if index is None else "ABCDEF"[index]


def test_the_34_example_replies():
    page = Path(os.environ.get("MOTION_SPEC", Path(__file__).parents[3] / "shared/spec/motion.md"))
    if not page.is_file():
        pytest.skip("the page with the 34 example replies is absent; name it in MOTION_SPEC")
    text = page.read_text("utf-8")
    sets = {
        name: [option[2:] for option in options.split(", ")]
        for name, options in re.findall(r"\*\*(\w+)\*\* = (A [^;.]+)", text)
    }
    rows = re.findall(r"^\| \d+ \| (\w+) \| (?:`(.*)`|\(empty\)) \| (\w+) \|$", text, re.MULTILINE)
    assert len(rows) == 34
    parsed = [(reply, letter(reply.replace("\\n", "\n"), sets[name])) for name, reply, _ in rows]
    assert parsed == [(reply, result) for _, reply, result in rows]


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (" [b] ", "B"),
        ("(C) down", "C"),
        ("E: up, since the floor sinks", "E"),
        ("The answer is: option d", "D"),
        ("**Answer:** F. forward", "F"),
        ("The answer is A because the wall slides left.", "A"),
        ("The answer is B and I am sure of it.", "B"),
        ("The answer is C, and D is a trap.", "C"),
        ("So $\\boxed{\\text{E}}$", "E"),
        ("<answer>A</answer> or rather <answer>left</answer>", "B"),
        ("Perhaps the answer is A.</think>F", "F"),
        ("It could be many things.\n(d)", "D"),
        ("It goes backward.", "D"),
        ("G", "unparsable"),
        ("2", "unparsable"),
        ("Based on the frames it is hard to say.", "unparsable"),
        ("It stays upright.", "unparsable"),
        ("It doesn\u2019t go left.", "unparsable"),
        ("Answer: (A) or (B)", "unparsable"),
        ("Answer: A/B", "unparsable"),
        ("Answer: A, B or C", "unparsable"),
        ("A. right or B. left", "unparsable"),
        ("Either A or\nB", "unparsable"),
        ("The answer is left or right.", "unparsable"),
        ("Answer: C (up)", "unparsable"),
        ("The answer is B. Final answer: H", "unparsable"),
    ],
)
def test_choices(reply, result):
    assert letter(reply, SIX) == result


def test_object_a_is_not_option_a():
    assert [letter(reply, OBJECTS) for reply in ("A", "object a", "B. Object A", "B. Object B")] == [
        *"ABB",
        "unparsable",
    ]


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("1", True),
        ("0", False),
        ("1.0", True),
        ("0.000000000000000000e+00", False),
        ("1.0e-01", None),
        ("\x1b[32mYes\x1b[0m", True),
        ("TRUE", True),
        (" no.", False),
        ("**Yes**", True),
        ("__False__", False),
        ("\uff39\uff45\uff53", True),
        ("Yes, the cat is not on the floor but on the bed.", True),
        ("No, although it is true that they touch.", False),
        ("True. On reflection, the answer is false.", True),
        ("No <answer>yes</answer>", False),
        ("<think>Yes, at first sight.</think> False", False),
        ("Let me look. <answer>true</answer>", True),
        ("Answer: yes\nWait, it is behind.\nFinal answer: no", False),
        ('{"answer": true, "confidence": 0.2}', True),
        ("Hence $\\boxed{0}$", False),
        ("The cup is not on the table.\n\nNo", False),
        ("The statement is false.", False),
        ("I would say yes.", True),
        ("The statement is not true.", None),
        ("It isn't false.", None),
        ("It may be true or false.", None),
        ("The answer is yes or no.", None),
        ("There is no cat.", None),
        ("Nothing is on the bed.", None),
        ("Yesterday's picture was clearer.", None),
        ("The cat is on the bed.", None),
        ("0.73", None),
        ("Answer: 0.73", None),
        ("1 cat is on the bed.", None),
        ("<think>Yes, unless", None),
        ("", None),
    ],
)
def test_truths(reply, result):
    assert parse_truth(reply) is result
