"""Read a reply that has no explicit final answer, by weighing its mentions of answers and following its corrections."""

import itertools
import re
from typing import NamedTuple

from svibjax.evaluation.replies.markup import CLOSE, OPEN
from svibjax.evaluation.replies.mentions import Answers, Mention, find_mentions
from svibjax.evaluation.replies.stances import AS_WELL, CAMERA, Stance, outline, stance_of

_REACH = 200  # the most characters of a sentence that are read on each side of a mention
_PICTURES = r"(?:\w+ ){0,2}(?:image|picture|frame|clip|video|photo|file|attachment|link)s?"
_UNABLE = r"(?:(?:can|could|will) not|(?:unable|not able|impossible|not possible|hard|difficult|no way) (?:to|of))"
# A doubt, which overrules an answer that is only made in passing.
REFUSES = re.compile(
    rf"\b(?:{_UNABLE} (?:\w+ly |be )?(?:tell|told|say|determin|judg|decid|answer|verif|confirm|know|help|assess|assist"
    rf"|choose|identify|provide|make up|be sure|(?:see|process|analy[sz]e|interpret) {_PICTURES})|do not know"
    r"|not (?:sure|certain|clear|enough)|no (?:idea|clue)|unsure|unclear|uncertain|unknown|insufficient|none of"
    r"|(?:no|not (?:see|have|receive) (?:an|any|the)) (?:image|picture|frame|clip|video)s?\b)"
)
# A refusal, which overrules any answer but one that is stated after it.
_GIVES_UP = re.compile(
    r"\b(?:(?:please|could you|can you) (?:re)?(?:send|upload|attach|paste|share)(?! more| another| other)|toss-up"
    r"|coin (?:toss|flip)|fifty-fifty|50 / 50|(?:every bit|just) as (?:likely|plausible)|both (?:\w+ )?are equally"
    rf"|(?:{_UNABLE}|decline to|refuse to) (?:answer|choose|pick|commit|settle|favou?r"
    rf"|(?:view|open|access|watch|load) {_PICTURES})|answer can not be determined)\b"
)
# A correction. It is surely one if the group `sure` matches, and may be one otherwise.
CORRECTION = re.compile(
    r"(?:(?<=[^\w\s] )|(?<=\bbut )|(?<=\bno )|(?=or rather))(?:(?P<sure>wait(?! for)|hold on|hang on|correction|oops"
    r"|or rather|(?:scratch|strike|(?:please )?disregard|ignore) that|i meant?|my (?:mistake|bad)|on reflection|edit :"
    r"|on (?:a )?(?:second|closer|further) (?:thought|look|inspection|reflection|review|glance)s?"
    r"|i (?:was wrong|misread|swapped|confused|mixed|made a mistake|take \w+ back|disagree|retract|change my mind)"
    r"|(?:look|check)ing again|let me (?:reconsider|correct|revise))"
    r"|actually|sorry|hmm+|in fact|apologies|then again|except that|however , this)(?!\w)",
    re.I,
)
_WITHDRAWS = re.compile(
    r"\b(?:(?:that|this|it|i|answer) (?:is|was|am|can|may|might) (?:be )?(?:wrong|incorrect|mistaken"
    r"|not (?:be |the )?(?:right|correct|it))|mistake|misread|scratch that|take \w+ back)\b|[,.¶] no(?: [,.¶]|$)"
)
_CONFIRMS = re.compile(r"\b(?:yes|confirm\w*|is (?:correct|right)|still|stands|indeed|holds|consistent|checks out)\b")
_CONCLUDES = re.compile(
    r"\b(?:so|therefore|thus|hence|overall|consequently|in (?:conclusion|short|summary)|to sum up|conclude|means"
    r"|meaning|really|actually|indicat\w+|suggest\w*|impl(?:y|ies|ying)|tells? (?:us|me)|shows that|net|final\w*)\b"
)
_SHORT_LEAD_IN = re.compile(r"(?:.*: )?(?:(?!than |would |make |think )\S+ ){0,6}")
_NEGATES = re.compile(r"\b(?:not|never) (?:(?:at all|actually|really|quite|even|be) )*$|\bdo not (?=think|believe)")
_UNFINISHED = re.compile(
    r" (?:the|an?|which|that|means?|to|of|in|and|but|or|so|because|would|might|is|are|we|it|if|[,:])$"
)
# Words that describe the opposite of an option. They are no answers, but they contradict one that prose gives later.
_OPPOSITES = {
    "closer": r"\b(?:reced|retreat|mov\w+ away)",
    "farther": r"\b(?:approach|nearer)",
    "increased": r"\b(?:shr[aiu]nk|narrow|converg)",
    "decreased": r"\b(?:widen|grew|diverg)",
}


class Reading(NamedTuple):
    """The answer found in a reply, or the cause of there being none.

    Attributes:
        answer: The index of an option, or 1 for true and 0 for false. None if no answer was found.
        cause: Why none was found: "empty", "cut off", "refusal", "hedged", "contradictory", "withdrawn", "not offered"
            or "no answer".
    """

    answer: int | None
    cause: str | None = None


_CONTRADICTORY, _WITHDRAWN = Reading(None, "contradictory"), Reading(None, "withdrawn")


class _Claim(NamedTuple):
    """A mention of an answer, with how it is meant.

    Attributes:
        mention: The words that name the answer.
        reading: The answer that is meant, so that "not true" gives false.
        stance: How it is meant.
        before: The words of its sentence that come before it.
        subject: What is said to move: "camera", "target" for the object or distance in question, or "" if unclear.
        ends_reasons: Whether it is an option's letter that stands by itself at the end of a longer reply.
    """

    mention: Mention
    reading: Reading
    stance: Stance
    before: str
    subject: str
    ends_reasons: bool

    @property
    def concludes(self) -> bool:
        return bool(_CONCLUDES.search(self.before))

    @property
    def opens_reply(self) -> bool:
        return len(self.before) == self.mention.start


def sentence_around(text: str, start: int, stop: int) -> tuple[str, str]:
    """The words of a sentence before and after a stretch of it, in lower case. The latter end with its last mark."""
    before = re.split(r"(?<=[.!?¶] )", text[max(start - _REACH, 0) : start])[-1]
    after = re.split(r"(?<= [.!?¶])", text[stop : stop + _REACH] + " ¶", maxsplit=1)[0]
    return before.lower(), after.lower()


def _claim(mention: Mention, text: str) -> _Claim:
    before, after = sentence_around(text, mention.start, mention.stop)
    after = re.sub("^ :", " -", after) if mention.start == 0 else after  # "(B): ..." opens a reply, and is no heading
    plain, negations = _NEGATES.subn("", before) if mention.kind in ("truth", "synonym") else (before, 0)
    sentence = outline(re.sub(r"\b(claim|statement) that .*(?= is )", r"\1", plain), mention.kind, after)
    stance, doubt = stance_of(sentence) if negations < 2 else Stance.NONE, mention.doubt
    if re.search(AS_WELL + "$", before):
        stance, doubt = Stance.STATED, "hedged"
    elif doubt == "not offered" and stance < Stance.STATED and mention.start:
        stance = Stance.NONE  # the letter is something else, such as an axis
    elif re.fullmatch(r"[a-z]( \))?", text[mention.start : mention.stop]) and stance < Stance.STATED and mention.start:
        stance = Stance.NONE  # a small letter is more often a variable
    elif mention.kind == "yes" and stance == Stance.PLAIN and len(before) < mention.start and len(after) > 2:
        stance = Stance.PROSE  # later in a reply, "Yes, ..." may answer some other question
    clause = sentence[sentence.index("|") : sentence.index("@")]
    subject = (
        "camera" if re.search(CAMERA, clause) else "target" * bool(re.search("object|target|distance|gap", clause))
    )
    reading = Reading(None, doubt) if doubt else Reading(1 - mention.value if negations else mention.value)
    is_last = mention.start > _REACH // 4 and len(text) - mention.stop <= len(" .") and mention.has_letter
    return _Claim(mention, reading, stance, before, subject, is_last and before[-2:] in ("", ": "))


def _agreed(claims: list[_Claim]) -> Reading:
    return claims[0].reading if all(claim.reading == claims[0].reading for claim in claims) else _CONTRADICTORY


def _in_passing(claims: list[_Claim]) -> Reading:
    """Choose among claims that are made in passing. The answer comes first or after "so", and the rest are reasons."""
    first, concluded = claims[0], [claim for claim in claims if claim.concludes]
    if concluded and (concluded[-1].subject or not first.subject):
        subject = concluded[-1].subject
        if not first.opens_reply or first.subject in ("", subject):
            return _agreed([claim for claim in concluded if claim.subject == subject])
    elif first.opens_reply and first.subject:
        return _agreed([claim for claim in claims if claim.subject in (first.subject, "target")])
    return _agreed(claims)


def _committed(claims: list[_Claim]) -> tuple[Reading, _Claim] | None:
    """What a passage without corrections commits to, and its last claim of the greatest force. None if it has none."""
    if (force := max((claim.stance for claim in claims), default=Stance.NONE)) < Stance.ASIDE:
        return None
    last = (strongest := [claim for claim in claims if claim.stance == force])[-1]
    if force < Stance.PLAIN:
        return _in_passing(strongest), last
    # A conclusion overrules the answers before it, and so does a statement with a short lead-in of its own.
    overrules = (
        last.concludes or last.ends_reasons or (force == Stance.STATED and _SHORT_LEAD_IN.fullmatch(last.before))
    )
    for claim in claims:
        is_later = claim.mention.start > last.mention.start
        if claim.reading == last.reading:
            if is_later and claim.stance == Stance.REJECTED and claim.mention.has_letter:
                return _WITHDRAWN, last
        elif not claim.mention.doubt:
            if is_later and last.before == "answer : " and not claim.concludes:
                continue  # a labelled answer comes first, and its reasons go through the options
            is_same_sentence = claim.before == last.before and " is " in claim.before
            is_rival = claim.stance >= Stance.PLAIN and (is_later or is_same_sentence or not overrules)
            if is_rival or (is_later and force == Stance.PLAIN and claim.stance == Stance.PROSE and claim.concludes):
                return _CONTRADICTORY, last
    return last.reading, last


def _revised(held: Reading, claims: list[_Claim], passage: str, is_sure: bool) -> Reading:
    """Update the answer so far with a passage that opens with a correction. `is_sure` says if that is surely one."""
    if found := _committed(claims):
        reading, last = found
        if last.mention.kind == "yes" and last.stance < Stance.STATED:
            # After "wait", a bare yes or no may refer to the caption or to the earlier answer.
            if re.search(r"yes , (?:that|this|my \w+) (?:is|was) (?:right|correct)", passage):
                return held
            return _WITHDRAWN if reading == held and not last.concludes and " no" in passage else reading
        return reading if reading == held or is_sure or last.subject or last.stance > Stance.PROSE else _CONTRADICTORY
    is_doubted = any(claim.stance == Stance.HEDGED or (claim.stance and claim.reading == held) for claim in claims)
    if is_doubted or _WITHDRAWS.search(passage) or REFUSES.search(passage):
        return _WITHDRAWN
    return held if not is_sure or _CONFIRMS.search(passage) else _WITHDRAWN


def _overruled(claims: list[_Claim], text: str, answers: Answers) -> str | None:
    """If the answer that `claims` put forward is part of a refusal or of unfinished reasoning, the cause."""
    first, last, force = claims[0], claims[-1], max(claim.stance for claim in claims)
    if _GIVES_UP.search(text, last.mention.stop if force == Stance.STATED else 0):
        return "refusal"
    if last.mention.kind == "yes" and force < Stance.STATED:
        rest = sentence_around(text, last.mention.start, last.mention.stop)[1].partition("though")[0]
        return "refusal" if REFUSES.search(rest) else None
    breaks_off = len(text) > 3 * _REACH and text[-1] not in ".!?)" and len(text) - last.mention.stop > _REACH // 4
    if breaks_off and force < Stance.STATED and not first.opens_reply:
        return "cut off"
    if force > Stance.PROSE or any(claim.concludes for claim in claims):
        return None
    opposite = _OPPOSITES.get(answers.options[first.mention.value]) if first.mention.kind == "change" else None
    if opposite and re.search(opposite, text[: first.mention.start]):
        return "contradictory"
    if REFUSES.search(text) and last.subject != "camera" and not re.search(r"\bbut i (?:think|believe) ", last.before):
        return "refusal"
    return "cut off" if _UNFINISHED.search(text[-12:]) and not (first.opens_reply and first.subject) else None


def read_prose(text: str, answers: Answers, held: Reading | None = None) -> Reading:
    """Read a reply passage by passage, where each correction starts a new passage, and return its last answer.

    `held` is an explicit answer that came before `text`, which only a correction can change.
    """
    text = re.sub(rf"{OPEN} | ?{CLOSE}", "", text)
    lower, claims = text.lower(), [_claim(mention, text) for mention in find_mentions(text, answers)]
    corrections = {found.start(): bool(found["sure"]) for found in CORRECTION.finditer(text)}
    taken, is_sure = 0, False
    for start, stop in itertools.pairwise([0, *corrections, len(text)]):
        passed = taken
        while taken < len(claims) and claims[taken].mention.start < stop:
            taken += 1
        is_sure = is_sure or corrections.get(start, False)
        if held is None or held.answer is None:
            held, is_sure = found[0] if (found := _committed(claims[passed:taken])) else held, False
        elif start and (stop - start > 20 or taken > passed or stop == len(text)):  # "Wait, actually" is one correction
            held, is_sure = _revised(held, claims[passed:taken], lower[start:stop], is_sure), False
    if held is not None:
        said = [claim for claim in claims if claim.stance >= Stance.ASIDE]
        cause = _overruled(said, lower, answers) if said and held.answer is not None else None
        return Reading(None, cause) if cause else held
    if REFUSES.search(lower) or _GIVES_UP.search(lower):
        return Reading(None, "refusal")
    if any(claim.stance == Stance.HEDGED or claim.mention.doubt == "hedged" for claim in claims):
        return Reading(None, "hedged")
    return Reading(None, "cut off" if _UNFINISHED.search(lower[-12:]) else "no answer")
