"""An example as a question for a vision-language model."""

import dataclasses
import string
from collections.abc import Sequence

_ASK_TRUTH = "Answer with one word: true or false."
_ASK_LETTER = "Reply with the letter of one option and nothing else."
_ASK_REASON = 'Give a short reason, and end with "Answer:" and {}.'


def rotated(options: Sequence[str], rotation: int) -> tuple[str, ...]:
    """Option `rotation` comes first."""
    return (*options[rotation:], *options[:rotation])


@dataclasses.dataclass(frozen=True)
class Question:
    """`answer` is an index of `options`; or without options, 1 for true and 0 for false.

    `text` is all that comes before the options, and `rationale` says what in the geometry decides the answer.
    """

    id: str
    text: str
    options: tuple[str, ...]
    answer: int
    rationale: str = ""

    @property
    def answer_text(self) -> str:
        return string.ascii_uppercase[self.answer] if self.options else "true" if self.answer else "false"

    def prompt(self, rotation: int = 0, *, asks_reason: bool = False) -> str:
        if not self.options:
            return f"{self.text} {_ASK_REASON.format('true or false') if asks_reason else _ASK_TRUTH}"
        lines = map("{}. {}".format, string.ascii_uppercase, rotated(self.options, rotation))
        return "\n".join([self.text, *lines, _ASK_REASON.format("one option's letter") if asks_reason else _ASK_LETTER])
