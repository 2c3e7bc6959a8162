"""Reward functions for reinforcement learning on the questions of a chat export or a chat stream."""

import collections
import re
import statistics
import string
import warnings
from collections.abc import Mapping, Sequence

from svibjax.core.errors import SvibjaxError, SvibjaxWarning
from svibjax.evaluation.replies import read_reply
from svibjax.evaluation.replies.markup import without_reasoning
from svibjax.tasks.questions import ANSWER_LABEL, choices_for

Completion = str | Sequence[Mapping[str, object]]
"""A model's output or its prompt: either text, or a list of chat messages of which the last is read."""

Offered = Sequence[Sequence[str] | None]
"""For each completion, the texts of its lettered options. A caption has none."""

_TRUTHS = {"true": 1, "false": 0}
_LABELLED = re.compile(rf"(.*){ANSWER_LABEL} ?(\w+)\.?", re.S)


def _text(completion: Completion) -> str:
    content = completion if isinstance(completion, str) else completion[-1].get("content") if completion else ""
    return "".join(part.get("text") or "" for part in content) if isinstance(content, list) else str(content or "")


def _check_columns(function: str, completions: Sequence[Completion], **columns: Sequence[object] | None) -> None:
    for name, column in columns.items():
        if column is None or len(column) != len(completions):
            raise SvibjaxError(f"{function} needs one {name!r} for each completion; keep that column in the dataset.")


def _answer_index(answer: str, options: Sequence[str]) -> int:
    """Convert an export's `answer`, which is a letter, "true" or "false", to the number that `read_reply` gives."""
    known = dict(zip(string.ascii_lowercase, range(len(options)), strict=False)) or _TRUTHS
    if (right := known.get(str(answer).casefold())) is None:
        raise SvibjaxError(
            f"The answer {answer!r} is none of {', '.join(known)}; pass a chat export's answer and options."
        )
    return right


def reward(
    completions: Sequence[Completion],
    answer: Sequence[str] | None = None,
    options: Offered | None = None,
    **others: object,
) -> list[float]:
    """Reward each completion with 1 if it commits to the right answer, and with 0 otherwise.

    Completions are read as `score` reads replies, so they may be free text. Give this function to TRL's `GRPOTrainer`
    as `reward_funcs`; the trainer passes it the columns of a chat export by name.

    Args:
        completions: The model's outputs, each as text or as a list of chat messages.
        answer: The right answer for each completion: a letter, "true" or "false".
        options: The texts of the lettered options for each completion. A caption has none.
        **others: Other columns that a trainer passes, such as `prompts`. They are ignored.

    Returns:
        1.0 or 0.0 for each completion.

    Raises:
        SvibjaxError: If `answer` is missing, the lists differ in length, or an answer is not among its options.

    Examples:
        >>> from svibjax import metrics
        >>> completions = ["The camera moves right.", "Answer: A", "I cannot tell."]
        >>> metrics.reward(completions, answer=["B"] * 3, options=[["left", "right"]] * 3)
        [1.0, 0.0, 0.0]
    """
    options = [()] * len(completions) if options is None else options
    _check_columns("reward", completions, answer=answer, options=options)
    return [
        float(read_reply(_text(completion), offered or None).answer == _answer_index(right, offered or ()))
        for completion, right, offered in zip(completions, answer or (), options, strict=True)
    ]


def _has_format(reply: str, choices: Sequence[str], asks_reason: bool) -> bool:
    visible, is_cut_off = without_reasoning(reply)
    said = visible.strip().removesuffix(".")
    if asks_reason:
        found = _LABELLED.fullmatch(visible.strip())
        has_reason = bool(found and re.search(r"\w", re.sub(r"<[^<>]*>", "", reply).rpartition(ANSWER_LABEL)[0]))
        said = found[2] if found and has_reason and ANSWER_LABEL not in found[1] else ""
    return not is_cut_off and (said in choices or said.lower() in choices)


def format_reward(
    completions: Sequence[Completion],
    prompts: Sequence[Completion] | None = None,
    options: Offered | None = None,
    **others: object,
) -> list[float]:
    """Reward each completion with 1 if it has the form that its prompt asks for, whether or not it is right.

    If the prompt asks for a reason, the completion must give one, and end with one "Answer:" and one of the choices.
    Otherwise it must be the choice alone. A block such as `<think>...</think>` may come first, and counts as a reason.

    Args:
        completions: The model's outputs, each as text or as a list of chat messages.
        prompts: The prompt of each completion, in the same form.
        options: The texts of the lettered options for each completion. A caption has none.
        **others: Other columns that a trainer passes. They are ignored.

    Returns:
        1.0 or 0.0 for each completion.

    Raises:
        SvibjaxError: If `prompts` is missing, or the lists differ in length.

    Examples:
        >>> from svibjax import metrics
        >>> from svibjax.tasks import Question
        >>> prompt = Question("0", "Which way?", ("left", "right"), 1).prompt(asks_reason=True)
        >>> completions = ["It drifts left. Answer: A", "Answer: B", "It goes right."]
        >>> metrics.format_reward(completions, prompts=[prompt] * 3, options=[["left", "right"]] * 3)
        [1.0, 0.0, 0.0]
    """
    options = [()] * len(completions) if options is None else options
    _check_columns("format_reward", completions, prompts=prompts, options=options)
    return [
        float(_has_format(_text(completion), choices_for(offered or ()), f'"{ANSWER_LABEL}"' in _text(prompt)))
        for completion, prompt, offered in zip(completions, prompts or (), options, strict=True)
    ]


def pair_reward(
    completions: Sequence[Completion],
    answer: Sequence[str] | None = None,
    options: Offered | None = None,
    id: Sequence[str] | None = None,
    pair: Sequence[str | None] | None = None,
    **others: object,
) -> list[float | None]:
    """Reward a right completion with the share of right completions of its question's partner.

    The two questions of a pair differ only in what changes the answer. So a model that ignores the pictures, and gives
    both the same reply, earns nothing. Both questions must be among the `completions` of one call: with TRL, set
    `shuffle_dataset=False`, and give each device the generations of a multiple of four questions.

    Args:
        completions: The model's outputs, each as text or as a list of chat messages.
        answer: The right answer for each completion: a letter, "true" or "false".
        options: The texts of the lettered options for each completion. A caption has none.
        id: The id of each completion's question.
        pair: The pair that each completion's question belongs to, or "" for none.
        **others: Other columns that a trainer passes. They are ignored.

    Returns:
        A number from 0 to 1 for each completion, or None if its question has no partner here. TRL leaves a None out of
            the sum of rewards.

    Raises:
        SvibjaxError: If a column is missing, the lists differ in length, or an answer is not among its options.

    Examples:
        Two completions for each question of a pair:

        >>> from svibjax import metrics
        >>> columns = {"answer": ["true", "true", "false", "false"], "id": ["0", "0", "1", "1"], "pair": ["p"] * 4}
        >>> metrics.pair_reward(["true", "false", "false", "true"], **columns)
        [0.5, 0.0, 0.5, 0.0]
        >>> metrics.pair_reward(["true"] * 4, **columns)
        [0.0, 0.0, 0.0, 0.0]
    """
    _check_columns("pair_reward", completions, id=id, pair=pair)
    rows = list(zip(pair or (), id or (), reward(completions, answer, options), strict=True))
    marks: dict[str | None, dict[str, list[float]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for name, question, mark in rows:
        marks[name][question].append(mark)

    def earned(name: str | None, question: str, mark: float) -> float | None:
        partners = [statistics.fmean(each) for other, each in marks[name].items() if name and other != question]
        return mark * min(partners) if partners else None

    rewards = [earned(*row) for row in rows]
    if any(marks) and all(each is None for each in rewards):
        warnings.warn(
            "pair_reward got no question together with its partner, and so rewards nothing. Keep the rows in their "
            "order (shuffle_dataset=False), and give each device the generations of a multiple of four questions.",
            SvibjaxWarning,
            stacklevel=2,
        )
    return rewards
