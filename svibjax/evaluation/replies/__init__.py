"""Find the answer that a free-text reply commits to. A doubtful reply gives none, rather than a misreading.

1. `markup` removes reasoning and formatting, and puts boxes, answer tags and JSON answers between two marks.
2. `final_answer` looks for an explicit final answer, which decides unless the reply then corrects itself.
3. `prose` reads any other reply. It weighs each of the `mentions` of an answer by the rules in `stances`.

Most replies have the form that our prompts ask for, and `read_plain_answer` reads those without the three steps.
Each rule looks at a bounded stretch of text, so the time is linear in the length of the reply.
"""

from collections.abc import Sequence

from svibjax.evaluation.replies.final_answer import read_final_answer, read_plain_answer
from svibjax.evaluation.replies.markup import spaced_words, visible_part
from svibjax.evaluation.replies.mentions import Answers
from svibjax.evaluation.replies.prose import Reading, read_prose

__all__ = ["Reading", "read_reply"]


def read_reply(reply: str, options: Sequence[str] | None) -> Reading:
    """Find the answer in a reply, or the cause of there being none.

    `options` are the texts that the question showed after the letters A, B and so on. For a true-or-false question they
    are None, and the answer is 1 for true and 0 for false.
    """
    if not reply.strip():
        return Reading(None, "empty")
    return read_plain_answer(reply, options) or read_by_rules(reply, options)


def read_by_rules(reply: str, options: Sequence[str] | None) -> Reading:
    """Read a reply of any form, as `read_reply` does."""
    visible, is_cut_off = visible_part(reply)
    text = spaced_words(visible, hides_quotes=options is None)
    answers = Answers.of(None if options is None else tuple(options))
    reading = read_final_answer(text, answers) or read_prose(text, answers)
    return Reading(None, "cut off") if reading.answer is None and is_cut_off else reading
