import pytest

from svibjax import SvibjaxError, SvibjaxWarning, metrics
from svibjax.tasks import Question

CHOICE, TRUTH = Question("0", "Which way?", ("left", "right"), 1), Question("1", "Is it red?", (), 1)


@pytest.mark.parametrize(
    ("question", "asks_reason", "good", "bad"),
    [
        (CHOICE, False, ["A", " B.\n", "<think>Hm.</think>\nB"], ["C", "left", "Answer: B", "A B", "", "<think>B"]),
        (TRUTH, False, ["true", "False."], ["yes", "A", "It is true."]),
        (
            CHOICE,
            True,
            ["It drifts.\nAnswer: A", "It drifts. Answer: B.", "<think>It drifts.</think>Answer: B"],
            ["Answer: A", "<think></think>Answer: A", "So. Answer: C", "So. Answer: A or B", "Answer: A. Answer: B"],
        ),
        (TRUTH, True, ["It is red.\nAnswer: True"], ["true", "So. Answer: true, I think", "<think>So. Answer: true"]),
    ],
)
def test_the_format_is_the_one_that_the_prompt_asks_for(question, asks_reason, good, bad):
    prompt = [{"role": "user", "content": [{"type": "image"}, {"text": question.prompt(asks_reason=asks_reason)}]}]
    count = len(good + bad)
    rewards = metrics.format_reward(good + bad, prompts=[prompt] * count, options=[question.options] * count)
    assert rewards == [1] * len(good) + [0] * len(bad)


def test_only_a_model_that_tells_a_pair_apart_earns_its_reward():
    columns = {"answer": ["true", "false", "true", "true"], "id": list("abcd"), "pair": ["p", "p", "q", ""]}
    assert metrics.pair_reward(["true", "false", "true", "true"], **columns) == [1, 1, None, None]
    for replies in (["true", "true"], ["false", "false"], ["false", "true"], ["true", "no idea"]):
        assert metrics.pair_reward([*replies, "true", "true"], **columns)[:2] == [0, 0]
    with pytest.warns(SvibjaxWarning, match="shuffle_dataset=False"):
        assert metrics.pair_reward(["true"], answer=["true"], id=["a"], pair=["p"]) == [None]
    with pytest.raises(SvibjaxError, match="one 'pair' for each completion"):
        metrics.pair_reward(["true"], answer=["true"], id=["a"])
