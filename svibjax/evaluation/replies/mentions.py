"""Find where a reply names an answer: by its letter, by its text, or by both. The text comes from `spaced_words`."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping

from svibjax.evaluation.replies.markup import spaced_words

# The words for true and for false, by their kind. A synonym judges a caption only if the caption is its subject.
_TRUTHS = {
    "truth": ("true", "false"),
    "yes": ("yes 是 是的 对 正确", "no 否 不是 错 错误"),
    "synonym": ("correct accurate right valid holds hold", "incorrect inaccurate wrong untrue invalid"),
    "number": ("1", "0"),
}
# Other forms of an option's word, including the Chinese that some models switch to.
_FORMS = {
    "left": "leftward leftwards 左 向左",
    "right": "rightward rightwards 右 向右",
    "up": "upward upwards 上 向上",
    "down": "downward downwards 下 向下",
    "forward": "forwards 前 向前",
    "backward": "backwards 后 向后",
    "increased": "increase increases increasing",
    "decreased": "decrease decreases decreasing",
}
# The kinds of options whose words have other uses, and so need rules of their own.
_KIND_OF_TEXT = re.compile(
    r"(?P<direction>left|right|up|down|forward|backward)|(?P<change>closer|farther|increased|decreased)"
    r"|(?P<object>object \w)|(?P<preposition>in|on|at|by|to|with|from|off|over|into|while|since)|(?P<number>.*\d.*)"
)
# A lone letter, unless it is a name, as in "object A", or a unit, as in "3 m".
_LETTER = re.compile(
    r"(?<!\S)(?:(?:(?:objects?|point|frame|image|picture|plan|event) [A-Za-z]|\d\S* [a-z])"
    r"|(?:\( (?=(?:option )?\w \)))?(?:(?:options?|choice|letter) (?:\( )?)?(?P<letter>[A-Za-z])(?: \))?)(?!\S)"
)
# After "A", "I" or a small letter, these words show that it is an option's letter and not a word.
_AFTER_LETTER = re.compile(
    r"$| (?:[^a-z]|(?:is|seems|looks|appears|fits|matches|describes|because|since|as|and|or|nor|but|so|if|then|it|the"
    r"|for|here|with|given|based|due|in|at|after|instead|too|remains|vs|which|not|has|does)\b)"
)
_GAP = re.compile(r"(?: [-.:,=()])? ")
_ENDS_TEXT = re.compile(r"$| (?:[.,!¶⟧)]|(?:because|since|as|is|and|or)\b)")
# What stands between two answers that are offered as alternatives, as in "A or maybe B".
ALTERNATIVE = re.compile(
    r"(?: [,.(¶])?(?: (?:or|and|nor|/|&|vs(?: \.)?|versus))+(?: (?:maybe|perhaps|possibly|else|also|even|to|the|it|is"
    r"|could|might|be|then|answer|[,:¶]))* | , (?:maybe|perhaps|possibly) |(?: ,)? "
)
_ITEM = re.compile(r"(\( |option )|\w ([-.:()])")  # the label of a list's item, whose style is in a group
_CORRECTS = re.compile(r"\b(?:wait|actually|sorry|oops|hmm|meant?|rather|correction|second)\b")
_NEW_CLAUSE = re.compile(r" (?!(?:or|and|are|both)\b)[a-z]{2}")


@dataclasses.dataclass(frozen=True)
class Answers:
    """The answers that a question offers, prepared for searching a reply.

    Attributes:
        options: The words of each lettered option. A caption has none.
        texts: For each run of words that names an answer, that answer and the `kind` of such a mention.
    """

    options: tuple[str, ...]
    texts: Mapping[str, tuple[int, str]]

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def of(options: tuple[str, ...] | None) -> "Answers":
        words = tuple(spaced_words(option).lower().rstrip(" .") for option in options or ())
        texts: dict[str, tuple[int, str]] = {}
        for index, text in enumerate(words):
            kind = (match.lastgroup if (match := _KIND_OF_TEXT.fullmatch(text)) else None) or "text"
            if re.search(r"\w\w|[^\Wa-j]", text):  # an option such as "(b)" would be taken for the letter B
                texts |= dict.fromkeys([text, *_FORMS.get(text, "").split()], (index, kind))
        if options is None or set(words) in ({"true", "false"}, {"yes", "no"}):
            true = 1 if options is None else int(words[1] in ("true", "yes"))
            for kind, (yes, no) in _TRUTHS.items():
                if options is None or kind != "number":
                    texts |= dict.fromkeys(yes.split(), (true, kind)) | dict.fromkeys(no.split(), (1 - true, kind))
        return Answers(words, texts)


@dataclasses.dataclass
class Mention:
    """A stretch of a reply that names an answer.

    Attributes:
        start: The position of its first character.
        stop: The position after its last character.
        value: The answer that it names.
        kind: "letter" for a bare letter, "option" for one with brackets, a word such as "option" or its text, and
            "listed" for one in a list that goes through the options. Without a letter, the kind in `Answers.texts`.
        doubt: A cause that makes it unreadable in any sentence: "not offered", "contradictory" or "hedged".
    """

    start: int
    stop: int
    value: int
    kind: str
    doubt: str | None = None

    @property
    def has_letter(self) -> bool:
        return self.kind in ("letter", "option", "listed")


def _texts(lower: str, answers: Answers) -> Iterator[Mention]:
    """Yield each place that has the words of an answer."""
    padded = f" {lower} "
    for words, (value, kind) in answers.texts.items():
        start = -1
        while (start := padded.find(f" {words} ", start + 1)) >= 0:
            yield Mention(start, start + len(words), value, kind)


def _letters(text: str, lower: str, answers: Answers, texts: Mapping[int, Mention]) -> Iterator[Mention]:
    """Yield each option's letter, together with any option's text after it. `texts` has those texts by position."""
    for found in _LETTER.finditer(text):
        if not (letter := found["letter"]):
            continue
        value, stop, kind = ord(letter.lower()) - ord("a"), found.end(), "letter" if found[0] == letter else "option"
        own = answers.options[value] if value < len(answers.options) else None
        starts = {stop + 1, gap.end()} if (gap := _GAP.match(text, stop)) else set()
        own_stops = [at + len(own) for at in starts if own and lower[at : at + len(own) + 1].rstrip() == own]
        other = next((texts[at] for at in starts if at in texts and texts[at].kind != "synonym"), None)
        is_word = kind == "letter" and (letter in "AI" or letter.islower()) and not _AFTER_LETTER.match(text, stop)
        if own_stops and (not is_word or _ENDS_TEXT.match(text, max(own_stops))):
            stop = max(own_stops) + 2 * (text.startswith(" (", stop) and text.startswith(" )", max(own_stops)))
            yield Mention(found.start(), stop, value, "option")
        elif other and own and _ENDS_TEXT.match(text, other.stop):
            yield Mention(found.start(), other.stop, value, "option", None if other.value == value else "contradictory")
        elif not is_word and (own or found.start() not in texts):
            yield Mention(found.start(), stop, value, kind, "not offered" if own is None else None)


def _mark_list(mentions: list[Mention], text: str) -> None:
    """Mark the letters that run A, B and so on in one style. Such a list reviews the options, and picks none."""
    last: dict[str, Mention] = {}
    for mention in mentions:
        opens_clause = mention.start == 0 or text[mention.start - 2] in ".!?¶:;,"
        has_text = mention.stop - mention.start > len("( A ) ")
        if mention.has_letter and (opens_clause or has_text) and (label := _ITEM.match(text, mention.start)):
            previous = last.get(style := label[1] or label[2])
            is_correction = _CORRECTS.search(text, max(mention.start - 40, 0), mention.start)
            if previous and previous.value + 1 == mention.value and not is_correction:
                previous.kind = mention.kind = "listed"
            if mention.value == 0 or mention.kind == "listed":
                last[style] = mention


def _mark_alternatives(mentions: list[Mention], text: str) -> None:
    """Mark neighbouring mentions of different answers as hedged if they are alternatives, as in "A or B"."""
    for first, second in itertools.pairwise(each for each in mentions if each.kind not in ("synonym", "number")):
        if first.value != second.value and (gap := ALTERNATIVE.fullmatch(text, first.stop, second.start)):
            joiner = gap[0].strip(", ")
            is_new_clause = joiner in ("", "and") and second.has_letter and _NEW_CLAUSE.match(text, second.stop)
            if (not is_new_clause or text.endswith("both ", 0, first.start)) and (
                joiner or first.kind == second.kind != "yes"
            ):
                first.doubt = second.doubt = "hedged"


def find_mentions(text: str, answers: Answers) -> list[Mention]:
    """Find all mentions of answers, in order and without overlaps."""
    lower = text.lower()
    texts = {each.start: each for each in sorted(_texts(lower, answers), key=lambda each: each.stop)}
    letters = _letters(text, lower, answers, texts) if answers.options else ()
    mentions: list[Mention] = []
    for found in sorted([*letters, *texts.values()], key=lambda each: (each.start, -each.stop)):
        last = mentions[-1] if mentions else None
        if last is None or found.start > last.stop + 1:
            mentions.append(found)
        elif found.start > last.stop:
            if found.kind == "option" and last.kind in ("text", "direction", "change", "object"):  # as in "left (B)"
                last.stop, last.kind = found.stop, "option"
                last.doubt = found.doubt or (None if last.value == found.value else "contradictory")
            else:
                mentions.append(found)
    _mark_list(mentions, text)
    _mark_alternatives(mentions, text)
    return mentions
