"""Read a model's free-text reply. Nothing is guessed: an unclear reply gives None."""

import re
import unicodedata
from collections.abc import Sequence

_DROPPED = str.maketrans({"\u2019": "'"} | dict.fromkeys('*$`"\u201c\u201d'))
_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")  # in replies captured from a terminal
_THINKING = re.compile(r"<think>.*?(?:</think>|\Z)", re.IGNORECASE | re.DOTALL)
_TAGGED = re.compile(r"<answer>((?:(?!<answer>).)*?)(?:</answer>|\Z)", re.IGNORECASE | re.DOTALL)
_BOXED = re.compile(r"\\boxed\{(?:\\(?:text|textbf|mathrm|mathbf)\{)?([^{}]*)\}+")
_NEGATION = re.compile(r"\b(?:not|no|neither|cannot)\b|n't\b", re.IGNORECASE)
_STATED = r"\banswer'?(?:\s+is\b\s*:?|\s*:)[\s(\[']*"

_LONE = r"(?!\w|'\w)"
_LETTER = rf"(?!(?-i:a)[ \t]+\w)(?P<letter>[a-z]){_LONE}"  # "a" before a word is an article
_OTHER_LETTER = rf"[\s(\[]*(?:option\s+)?(?!(?-i:a|I)[ \t]+\w)[a-z]{_LONE}"
_JOINER = r"[\s)\]]*(?:(?:,\s*)?or\b|and\b|/)"
_ONLY_LETTER = re.compile(r"[\W_]*(?P<letter>[A-Za-z])[\W_]*")
_OPENING_LETTER = re.compile(rf"(?:(?i:option)[\s(]+(?=[A-Za-z]{_LONE})|\(?(?=[A-Z][.):]))(?P<letter>.)")
_JOINED_AFTER = re.compile(rf"(?:[)\]]?,{_OTHER_LETTER})*{_JOINER}{_OTHER_LETTER}", re.IGNORECASE)
_JOINED_BEFORE = re.compile(rf"\b[a-z]{_JOINER}[\s(\[]*\Z", re.IGNORECASE)
_GAP = r"[ \t.,:()\[\]\-\u2013\u2014]*"

_TRUTHS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_LEADING_TRUTH = re.compile(r"[\W_]*(yes|no|true|false)(?![^\W_])", re.IGNORECASE)
_ONLY_TRUTH = re.compile(r"[\s(\[']*(yes|no|true|false|[01])(?:[.,]0+)?(?:e[+-]?0+)?[\s)\]'.,;!]*", re.IGNORECASE)
_STATED_TRUTH = re.compile(rf"{_STATED}(yes|no|true|false|[01](?![.,]\d))\b", re.IGNORECASE)
_JOINED_TRUTH = re.compile(rf"{_JOINER}\s*(?:yes|no|true|false|[01])\b", re.IGNORECASE)


def _without_thinking(reply: str) -> str:
    text = _THINKING.sub(" ", unicodedata.normalize("NFKC", _COLOR_CODE.sub("", reply)))
    # Some chat templates open the block in the prompt, so the reply only closes it.
    return text.rpartition("</think>")[2].translate(_DROPPED)


def _final_part(text: str) -> str:
    tagged = _TAGGED.findall(text)
    return _BOXED.sub(r" answer: \1 ", tagged[-1] if tagged else text).strip()


def parse_truth(reply: str) -> bool | None:
    """Whether the reply calls a caption true."""
    whole = _without_thinking(reply)
    text = _final_part(whole)
    if found := _LEADING_TRUTH.match(whole) or _LEADING_TRUTH.match(text) or _ONLY_TRUTH.fullmatch(text):
        return _TRUTHS[found[1].casefold()]
    if stated := list(_STATED_TRUTH.finditer(text)):
        return None if _JOINED_TRUTH.match(text, stated[-1].end()) else _TRUTHS[stated[-1][1].casefold()]
    if found := _ONLY_TRUTH.fullmatch(text.rpartition("\n")[2]):
        return _TRUTHS[found[1].casefold()]
    said = {_TRUTHS[word] for word in re.findall(r"\b(?:yes|true|false)\b", text.casefold())}
    return said.pop() if len(said) == 1 and not _NEGATION.search(text) else None


def parse_choice(reply: str, options: Sequence[str]) -> int | None:
    """The index of the option that the reply picks. `options` are the texts shown after the letters A, B, ..."""
    text = _final_part(_without_thinking(reply))
    # The group that matches is named after its option. Longer texts come first, as one may begin with another.
    longest_first = sorted(enumerate(options), key=lambda option: -len(option[1]))
    any_option = "|".join(rf"(?P<option{index}>{re.escape(option)})" for index, option in longest_first)
    any_option = rf"(?<!\w)(?:{any_option})(?!\w)"

    if found := _ONLY_LETTER.fullmatch(text):
        return _checked(found, len(options), any_option)
    if stated := list(re.finditer(rf"{_STATED}(?:option[\s(]+)?(?:{any_option}|{_LETTER})", text, re.IGNORECASE)):
        return _checked(stated[-1], len(options), any_option)
    if found := _OPENING_LETTER.match(text) or _ONLY_LETTER.fullmatch(text, text.rfind("\n") + 1):
        return _checked(found, len(options), any_option)
    named = {_option_index(found) for found in re.finditer(any_option, text, re.IGNORECASE)}
    return named.pop() if len(named) == 1 and not _NEGATION.search(text) else None


def _option_index(found: re.Match[str]) -> int:
    return int(str(found.lastgroup).removeprefix("option"))


def _checked(found: re.Match[str], count: int, any_option: str) -> int | None:
    """The option that was found, unless it is not offered, or the words round it name another."""
    rest = found.string[found.end(str(found.lastgroup)) :]
    if found["letter"]:
        index = ord(found["letter"].upper()) - ord("A")
        if _JOINED_BEFORE.search(found.string, 0, found.start("letter")):
            return None
        if following := re.match(_GAP + any_option, rest, re.IGNORECASE):
            if _option_index(following) != index:
                return None
            rest = rest[following.end() :]
    else:
        index = _option_index(found)
    joined_option = re.match(rf"{_JOINER}\s*(?:to the\s+)?{any_option}", rest, re.IGNORECASE)
    is_hedged = _JOINED_AFTER.match(rest) or (joined_option and _option_index(joined_option) != index)
    return index if index < count and not is_hedged else None
