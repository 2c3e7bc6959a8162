"""The replies written here are model-labelled: a language model wrote both them and their results."""

import itertools
import json
import os
import random
import re
import sys
from pathlib import Path

import pytest
from helpers import FIXTURES, SHARED

from svibjax.evaluation.replies import read_by_rules, read_reply
from svibjax.evaluation.replies.final_answer import read_plain_answer

SIX = ("right", "left", "down", "backward", "up", "forward")
OBJECTS = ("Object B", "Object A")


def letter(reply, options):
    index = read_reply(reply, options).answer
    return "unparsable" if index is None else "ABCDEF"[index]


def test_the_34_example_replies():
    page = Path(os.environ.get("MOTION_SPEC", SHARED / "spec/motion.md"))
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
        ("True. On reflection, the answer is false.", False),
        ("No <answer>yes</answer>", True),
        ("<think>Yes, at first sight.</think> False", False),
        ("Let me look. <answer>true</answer>", True),
        ("Answer: yes\nWait, it is behind.\nFinal answer: no", False),
        ('{"answer": true, "confidence": 0.2}', True),
        ("Hence $\\boxed{0}$", False),
        ("The cup is not on the table.\n\nNo", False),
        ("The statement is false.", False),
        ("I would say yes.", True),
        ("The statement is not true.", False),
        ("It isn't false.", True),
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
    assert read_reply(reply, None).answer == result


def labelled_replies():
    for line in (FIXTURES / "replies.txt").read_text("utf-8").splitlines():
        if line.startswith("== "):
            options = None if line == "== true or false" else line[3:].split(", ")
        elif not line.startswith("#"):
            expected = None if line[0] == "-" else line[0] if options else line[0] == "T"
            yield {"reply": line[2:].replace("\\n", "\n"), "options": options, "expected": expected}


def read(row):
    found = read_reply(row["reply"], row["options"]).answer
    return None if found is None else "ABCDEF"[found] if row["options"] else bool(found)


def assert_all_read_as_expected(rows):
    assert [(row["reply"], read(row)) for row in rows if read(row) != row["expected"]] == []


def test_replies_of_every_kind():
    rows = list(labelled_replies())
    assert len(rows) > 300
    assert_all_read_as_expected(rows)


def test_a_reply_whose_cues_conflict_is_read_right_or_not_at_all():
    rows = [json.loads(line) for line in (FIXTURES / "misleading-replies.jsonl").read_text("utf-8").splitlines()]
    assert len(rows) > 15
    assert [row["reply"] for row in rows if read(row) not in (row["expected"], None)] == []


@pytest.mark.parametrize("name", ["replies.jsonl", "reasoned-replies.jsonl"])
def test_the_shared_replies(name):
    if not (path := SHARED / "inputs" / name).is_file():
        pytest.skip(f"the shared folder with {name} is absent")
    rows, truths = map(json.loads, path.read_text("utf-8").splitlines()), {"true": True, "false": False}
    assert_all_read_as_expected([row | {"expected": truths.get(row["expected"], row["expected"])} for row in rows])


@pytest.mark.parametrize(
    "ending",
    ["Answer: {}", "**Final answer:** {}.", "So it is $\\boxed{{{}}}$.", "<answer>{}</answer>", '{{"answer": "{}"}}'],
)
def test_an_explicit_final_answer_decides_whatever_came_before(ending):
    draws = random.Random(2)
    braces = ["{'x': [4, 60], 'y': {\"label\": \"left\"}}", "\\frac{a}{b}", "{", "}", '{"box": [1, 2']
    rows = [row for row in labelled_replies() if not re.search(r"<|\[/|\.\.\.|analysis|\{.*: ", row["reply"])]
    for row in rows:
        index = draws.randrange(len(row["options"] or "01"))
        answer = "ABCDEF"[index] if row["options"] else ("false", "true")[index]
        reply = f"{draws.choice(braces)}\n{row['reply']}\n{draws.choice(braces)} is noted.\n\n{ending.format(answer)}"
        assert read_reply(reply, row["options"]).answer == index, reply


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (" ", "empty"),
        ("<think>It may be", "cut off"),
        ("I cannot tell.", "refusal"),
        ("A or B", "hedged"),
        ("B. right", "contradictory"),
        ("B. Wait, that is wrong.", "withdrawn"),
        ("Answer: H", "not offered"),
        ("What a nice clip.", "no answer"),
    ],
)
def test_causes(reply, cause):
    assert read_reply(reply, SIX) == (None, cause)


def test_reasoning_and_control_tokens_change_no_reading():
    draws, rows = (
        random.Random(0),
        [row for row in labelled_replies() if not re.search(r"[<\[:]|\.\.\.|analysis", row["reply"])],
    )
    wraps = (
        "<think>{1}</think>{0}",
        "{1}</think>\n{0}",
        "[THINK]{1}[/THINK] {0}<|im_end|>{1}",
        "<s>{0}</s>",
        "\n{0} \r\n",
    )
    for row in rows:
        wrapped = draws.choice(wraps).format(row["reply"], draws.choice(rows)["reply"])
        assert read_reply(wrapped, row["options"]).answer == read_reply(row["reply"], row["options"]).answer, wrapped


def test_a_plain_ending_is_read_as_the_rules_read_it():
    draws, rows, plain = random.Random(3), list(labelled_replies()), 0
    forms = (
        "{0}.\nAnswer: {2}",
        "<think>{0}</think>{1}.\n\nAnswer: {2}.",
        "{0}</think> {2}",
        "<think>{0}.\nAnswer: {2}",
    )
    for row, form in itertools.product(rows, forms):
        reply = form.format(row["reply"], draws.choice(rows)["reply"], draws.choice([*"ABCGI", "true", "False"]))
        if reading := read_plain_answer(reply, row["options"]):
            plain += 1
            assert reading == read_by_rules(reply, row["options"]), reply
    assert plain > 200


def test_any_text_gives_an_offered_answer_or_a_cause():
    draws = random.Random(1)
    pieces = [piece for row in labelled_replies() for piece in re.findall(r"\w+|\W", row["reply"])]
    for _ in range(1500):
        options = draws.choice([None, SIX, OBJECTS, ("yes", "no"), ("?", "a")])
        answer, cause = read_reply("".join(draws.choices(pieces, k=draws.randrange(25))), options)
        assert cause if answer is None else answer in range(len(options or "01")) and cause is None


@pytest.mark.parametrize(
    "piece", [" ", "A or ", "<think>", "<answer>", "wait, no. ", '{"answer": ', "\\boxed{", "not left, "]
)
def test_the_steps_grow_as_the_length_does(piece):
    def steps(count):
        calls = []
        sys.setprofile(lambda *event: calls.append(None))
        try:
            read_reply("The answer is " + piece * count, SIX)
        finally:
            sys.setprofile(None)
        return len(calls)

    steps(100)  # fills the caches
    assert steps(1200) < 4.4 * steps(300)
