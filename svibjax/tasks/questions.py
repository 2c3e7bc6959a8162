"""An example as a question for a vision-language model."""

import dataclasses
import string
from collections.abc import Sequence
from typing import NamedTuple

_ASK_TRUTH = "Answer with one word: true or false."
_ASK_LETTER = "Reply with the letter of one option and nothing else."
ANSWER_LABEL = "Answer:"
_ASK_REASON = f'Reason step by step, and end with "{ANSWER_LABEL}" and {{}}.'
_ASK_JSON = 'Reply with a JSON object that has {}{} as "answer".'


def choices_for(options: Sequence[str]) -> tuple[str, ...]:
    """The replies that a question with these options allows: their letters, or without options "true" and "false"."""
    return tuple(string.ascii_uppercase[: len(options)]) or ("true", "false")


def rotated(options: Sequence[str], rotation: int) -> tuple[str, ...]:
    """The options shifted cyclically, so that the option at index `rotation` comes first."""
    return (*options[rotation:], *options[:rotation])


class NamedBox(NamedTuple):
    """An object that decides a question's answer, and where the question's pictures show it.

    Attributes:
        name: The words by which the question, or its `Fact`s, refer to the object.
        boxes: For each picture that the model is shown, the left, top, right and bottom of the object, as shares of the
            picture's width and height. All four are 0 if the picture does not show the object.

    Examples:
        >>> from svibjax.tasks import NamedBox
        >>> NamedBox("the red mug", boxes=((0.1, 0.4, 0.3, 0.6),)).boxes[0]
        (0.1, 0.4, 0.3, 0.6)
    """

    name: str
    boxes: tuple[tuple[float, ...], ...]


class Fact(NamedTuple):
    """A relation that decides a question's answer.

    Attributes:
        subject: The name of an object, or "the camera".
        relation: The relation or the motion, in words.
        object: The name of the second object, or "" if the relation has none.
        holds: Whether the relation is true of the example.

    Examples:
        >>> from svibjax.tasks import Fact
        >>> Fact("the red mug", "left of", "the laptop", holds=False).holds
        False
    """

    subject: str
    relation: str
    object: str
    holds: bool


class Evidence(NamedTuple):
    """The steps between a question and its answer, for rewards on a model's reasoning. A model is never shown them.

    Attributes:
        objects: The objects that the answer depends on.
        relations: The relations that pick those objects out, and those that decide the answer.

    Examples:
        >>> from svibjax.tasks import Evidence, Fact, NamedBox
        >>> mug = NamedBox("the mug", ((0.1, 0.4, 0.3, 0.6), (0.5, 0.4, 0.7, 0.6)))
        >>> Evidence((mug,), (Fact("the mug", "moves right", "", True),)).objects[0].name
        'the mug'
    """

    objects: tuple[NamedBox, ...] = ()
    relations: tuple[Fact, ...] = ()


@dataclasses.dataclass(frozen=True)
class Question:
    """A multiple-choice or true-or-false question about one example, for a vision-language model.

    Attributes:
        id: The name by which a reply is matched to the question.
        text: All of the prompt that comes before the options.
        options: The choices, without their letters. It is empty for a true-or-false question.
        answer: The index of the right option; or, without options, 1 for true and 0 for false.
        rationale: What in the scene's geometry decides the answer, in words.
        pair: A name that is shared by questions that differ only in what changes the answer, or "" if there are none.
        evidence: The boxes and relations behind the answer.

    Examples:
        >>> from svibjax.tasks import Question
        >>> question = Question("7", "What colour are the dots?", ("red", "green"), answer=1)
        >>> print(question.prompt())
        What colour are the dots?
        A. red
        B. green
        Reply with the letter of one option and nothing else.
        >>> question.answer_text
        'B'
    """

    id: str
    text: str
    options: tuple[str, ...]
    answer: int
    rationale: str = ""
    pair: str = ""
    evidence: Evidence = dataclasses.field(default_factory=Evidence)

    @property
    def answer_text(self) -> str:
        """The right reply to `prompt(rotation=0)`: an option's letter, "true" or "false"."""
        return string.ascii_uppercase[self.answer] if self.options else "true" if self.answer else "false"

    def prompt(self, rotation: int = 0, *, asks_reason: bool = False, asks_json: bool = False) -> str:
        """Write the whole prompt: the question, its lettered options, and how to reply.

        Args:
            rotation: The index of the option that gets the letter A; the others follow cyclically. Asking every
                rotation shows whether a model favours a letter.
            asks_reason: Whether to ask for reasoning before the answer.
            asks_json: Whether to ask for a JSON object, with the keys "answer" and, for reasoning, "reasoning".

        Returns:
            The text to send to the model.
        """
        choice, request = ("one option's letter", _ASK_LETTER) if self.options else ("true or false", _ASK_TRUTH)
        if asks_json:
            request = _ASK_JSON.format('your reasoning, step by step, as "reasoning", and then ' * asks_reason, choice)
        elif asks_reason:
            request = _ASK_REASON.format(choice)
        lines = map("{}. {}".format, string.ascii_uppercase, rotated(self.options, rotation))
        return ("\n" if self.options else " ").join([self.text, *lines, request])
