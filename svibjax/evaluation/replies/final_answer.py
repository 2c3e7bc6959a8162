"""Read a reply's explicit final answer: a box, an answer tag, a JSON field, or a last line such as "Answer: B"."""

import re
from collections.abc import Sequence

from svibjax.evaluation.replies.markup import CLOSE, OPEN, plain_part
from svibjax.evaluation.replies.mentions import ALTERNATIVE, Answers, find_mentions
from svibjax.evaluation.replies.prose import CORRECTION, REFUSES, Reading, read_prose, sentence_around
from svibjax.evaluation.replies.stances import AS_WELL, REJECTS

_MARKED = re.compile(rf"{OPEN} ?([^{OPEN}{CLOSE}]*+){CLOSE}?")
_LEAD_IN = r"(?:^|(?<=[.!?¶] ))(?:(?:so|thus|therefore|hence|the|my|correct|best|,) ){0,5}"
# "Final answer: B" on any line, "Answer: B" on the last line, and "The answer is B" as the last sentence.
_LABELLED = re.compile(
    rf"{_LEAD_IN}(?:final answer (?:is |: )|(?:answer|verdict) (?:is )?: (?=[^¶]{{0,999}}+$)"
    rf"|answer is (?=[^.!?¶]{{0,999}}+\.?$))(?:: )?(?=([^¶{OPEN}{CLOSE}]{{1,999}}+)(?!{OPEN}))"
)
# The words before an answer that is only shown, and the words in the sentence of one that depends on a condition.
_ONLY_SHOWN = re.compile(r"\b(?:(?:would have|like|format|form|such as|example)\b[\w ,:]{0,12}|(?:not|than) )$")
_CONDITIONAL = re.compile(r"\b(?:if|had|were|otherwise)\b.*\bwould\b.*@|\bwould\b.*@.*\bif\b")
_ENDS_ANSWER = re.compile(r"$| (?:[^\w\s]|because|since|as\b)")
# A choice that is the whole reply, or that follows "Answer:" on a last line after a finished sentence.
_PLAIN = re.compile(r"(?:\A(?:Answer: )?|[.!] ?\n\n?Answer: )([A-Z]|[Tt]rue|[Ff]alse)\.?\Z")
_LONGEST_PLAIN = 20  # characters; more than any match of `_PLAIN` has


def read_plain_answer(reply: str, options: Sequence[str] | None) -> Reading | None:
    """Read a reply that has no markup and ends as our prompts ask. Return None for any other reply."""
    if not (found := _PLAIN.search(text := plain_part(reply), max(len(text) - _LONGEST_PLAIN, 0))):
        return None
    if options is None:
        return Reading(int(found[1].lower() == "true")) if len(found[1]) > 1 else None
    return Reading(index) if len(found[1]) == 1 and (index := ord(found[1]) - ord("A")) < len(options) else None


def _read_content(content: str, answers: Answers) -> Reading:
    """Read the text of one explicit answer. The answer that opens it decides, and prose is read only if none does."""
    content = content.strip()
    first = next(iter(find_mentions(content, answers)), None)
    if first and not content[: first.start].strip("( ") and not re.search(rf"{AS_WELL}|^\S+ \?", content):
        is_whole = first.stop == len(content.rstrip(" .)"))
        if is_whole or first.has_letter or (first.kind != "number" and _ENDS_ANSWER.match(content, first.stop)):
            reading = Reading(None, first.doubt) if first.doubt else Reading(first.value)
            return read_prose(content[first.stop :], answers, reading) if CORRECTION.search(content) else reading
    return read_prose(f"answer : {content}", answers)


def read_final_answer(text: str, answers: Answers) -> Reading | None:
    """Read the last explicit answer in the `spaced_words` of a reply. Return None if there is none."""
    firm: list[re.Match[str]] = []
    conditional: list[re.Match[str]] = []  # these count only if there is no other
    for found in sorted([*_MARKED.finditer(text), *_LABELLED.finditer(text)], key=lambda found: found.start(1)):
        before, after = sentence_around(text, found.start(), max(found.end(), found.end(1)))
        if not (_ONLY_SHOWN.search(before) or re.match(REJECTS, after)):
            (conditional if _CONDITIONAL.search(f"{before}@{after}") else firm).append(found)
    if not (explicit := firm or conditional):
        return None
    last = explicit[-1]
    reading, rest = _read_content(last[1], answers), text[last.end(1) :]
    if len(explicit) > 1 and ALTERNATIVE.fullmatch(text, explicit[-2].end(), last.start()):
        return reading if _read_content(explicit[-2][1], answers) == reading else Reading(None, "hedged")
    if reading.answer is not None:
        return read_prose(rest, answers, reading) if CORRECTION.search(rest) else reading
    # A box may hold a result of the working, such as a number, and the words around it the answer.
    later = read_prose(rest, answers)
    is_working = reading.cause == "no answer" and not REFUSES.search(last[1]) and re.search(r"\d", last[1])
    return later if later.answer is not None else None if is_working else reading
