"""The rules that tell from its sentence how a mention of an answer is meant: stated, rejected or only supposed.

A rule is a pattern for the sentence, as `spaced_words` gives it but all in lower case. In it, the mention is replaced
by @ and its kind, and a bar stands where its clause begins. The sentence is taken from its last turn, such as "but" or
"so", which ends the reach of any earlier condition. So "Hm, but if so, it is B." becomes "so , | it is @letter .".
"""

import enum
import functools
import re


class Stance(enum.IntEnum):
    """How a mention is meant. From ASIDE on, it is put forward as the answer, with rising force."""

    NONE = 0
    REJECTED = 1  # "It is not B."
    HEDGED = 2  # "Maybe B."
    ASIDE = 3  # "... because it drifts left."
    PROSE = 4  # "It moves left."
    PLAIN = 5  # "B." or "So it is B."
    STATED = 6  # "The answer is B."


_ADVERB = (
    r"(?:(?:(?!partly|partially|only|hardly|barely|possibly|unlikely|wrongly|falsely)\w+ly|most|very|quite|still|indeed"
    r"|therefore|thus|then|now|just|almost|in fact|of course|after all|here|also|i think|i believe|[,|]) )"
)
_IS = (
    rf"{_ADVERB}*(?:is|was|are|remains|stays|becomes|(?:would|should|must|will|has to|(?:seems|appears|turns out|looks)"
    rf" to) {_ADVERB}*be|seems|appears|looks(?: like)?) {_ADVERB}*"
)
_SIGNS = r"(?:[:=(|-] )"
_ANSWER = r"answer|verdict|conclusion|decision|judge?ment|prediction|selection|response|correction|ans|solution|答案"
_BEST = r"right|correct|best|final|my|closest|only|remaining|likely|likeliest|plausible|accurate|appropriate|better"
_PICK = r"option|choice|pick|one|match|fit|letter|guess|bet|result|label|description|direction|assessment"
_CAPTION = r"(?:caption|statement|claim|sentence|description|assertion|proposition)"
_CLAUSE = r"\| (?:[^@]* )?"  # the start of the mention's clause, and any words in it
_ENDS_CLAUSE = (
    r" (?!\( \()(?:[^\w\s+^·<>]|(?:because|since|as|given|based|due|and|but|or|then|here|rather|instead|at all"
    r"|after all|for sure|though|although)\b)"
)
_ENDS_SENTENCE = r"(?: [),;])* [.!¶]$"
# Only filler, such as "well" or "on reflection", comes before the mention.
_OPENS = (
    r"^(?:(?:so|hence|well|ok|okay|sure|hmm+|oh|overall|wait|sorry|oops|no|instead|or|rather|on reflection|i mean"
    r"|on (?:a )?(?:second|closer|further) \w+|looking again|scratch that|my (?:mistake|bad)|hold on|to sum up"
    rf"|in (?:short|conclusion|summary)|[-:(=;]) |{_ADVERB})*"
)
_LETTER, _TRUTH = "@(?:letter|option)", "@(?:truth|yes|synonym)"
_TEXT = "@(?:text|direction|change|object|preposition)"

# "The answer is", "I would choose", "that leaves"
_STATES = (
    rf"(?:\b(?:{_ANSWER}|(?:{_BEST}) (?:{_PICK}))(?: (?:to|for|from|among|of|based on|that|in) (?:\w+ ){{0,7}}?\w+)? "
    rf"(?:{_IS}{_SIGNS}*|{_SIGNS}{{2,}}{_ADVERB}*)(?:it is )?"
    rf"|{_OPENS}(?:(?:the|selected|chosen) )?(?:option|choice|pick|letter|result|label|final|output) (?:{_IS}|[:=] )"
    rf"|{_OPENS}(?:(?:final )?answer|going with) |答案是 |\btrue (?:or|/) false : "
    rf"|\b(?:i|we) (?:(?:would|will|shall|must|should|can|ha[dv]e? to|am(?: going to| inclined to)?|do) |{_ADVERB})*"
    r"(?:(?:choose?|chose|pick|select|say|answer|guess|meant?|prefer|take?|put|putt|submit|favou?r|conclude|vote)(?:ing)?"
    r"(?: down| for)?|(?:go|going|went|stick\w*|stay\w*|side|end\w* up) (?:with|for)|opt for|(?:settle|bet|land)\w* on"
    r"|lean\w* (?:to|towards?)|stand by|lock\w* in|commit to|arrived? at"
    r"|(?:mark|call|rate|judge|label) (?:it|this|that|the \w+)(?: as| to be)?) (?:(?:that )?it is )?"
    r"|\b(?:chang|revis|switch|correct|updat|amend|flip)\w* (?:(?:my|the|that|it|this) )?(?:\w+ )?to "
    r"|\b(?:make (?:that|it)|which makes it) |\b(?:leaves|leaving|left with) (?:(?:us|me|left|with|only|just) )*"
    rf"){_SIGNS}*(?:(?:to the|towards the|the|an?) )?"
)
# "The caption is", "which makes the statement"
_JUDGES = (
    rf"(?:\b{_CAPTION}\b(?:(?! (?:and|but|which|it|the opposite|reverse) ).)*? (?:{_IS}(?:to be )?|as |to be |[:=] \| )"
    rf"|\b{_CAPTION} (?:does |{_ADVERB})*)"
)
# "It is", "which corresponds to"
_POINTS_TO = (
    rf"(?:\b(?:it|this|that|which|motion|movement|direction) {_IS}|\b(?:correspond\w* (?:to|with)|match\w*|points? to"
    r"|consistent with|gives?|giving|means|meaning|indicat\w+|suggest\w*|support\w*|impl\w+|namely) (?:\| )?|: \| )"
)
# "... is correct", "... fits"
_APPROVES = (
    rf" (?:{_IS}(?:(?:the|my|our|most|only) )*(?:{_BEST}|answer|choice|pick|true|consistent|it|one|winner|match|fit)\b"
    rf"(?! (?:if|when|only|edge|side))|{_ADVERB}*(?:best )?(?:fits|matches|wins|describes|explains|represents)\b"
    r"|(?:remains|stands|is left|it is) (?:[.!¶]|after)"
    r"|(?:[:=(-] )*(?:[✓✔✅]|(?:yes|correct|true)(?! \w)|(?:this |it )?(?:fits|matches|is correct)\b(?! if| only)))"
)
# "... is wrong", "... is ruled out"
REJECTS = (
    r"(?! [-(] not)(?: [:=(-])?(?: (?:is|are|was|seems|looks|would|be|can|does|\w+ly|also|an?|the|just))* (?:not|never"
    r"|no(?! \w)|wrong|incorrect|out|ruled|impossible|unlikely|excluded|eliminated|tempting|trap|distractor|crossed"
    r"|mistake|fails|contradicts|[✗✘❌])(?!\w)"
)
# "It could also be", which makes a hedge even of an answer that was stated before.
AS_WELL = r"\b(?:(?:could|might|may|can) (?:also|equally|just as \w+) be|or (?:equally|just as \w+)) "
# "The camera pans to the"
_MOVES = (
    r"\b(?:mov|go|went|travel|slid|turn|pan|tilt|rotat|shift|drift|translat|head|sw[iu]ng|roll|doll|tr[ua]ck|glid|pitch"
    r"|yaw|push|pull|step|walk|dr[io]v|fl[iye]|motion|direction|displac|veer|straf|sweep|swept|ris|drop|pivot|advanc"
    r"|camera (?:is )?(?:look|point))\w* (?:(?:\w+ly|is|was|itself|straight|f[ua]rther|more|a (?:bit|little)|off|to"
    r"|towards?|the|its|our|in the|[:(|]|from (?:the )?\w+(?: side)?|\S*clockwise|around(?: the \w+)?) )*"
)
_A_MOTION = r" (?:camera )?(?:motion|movement|move|pan|turn|tilt|translation|rotation|shift|slide|dolly|direction)\b"
CAMERA = r"(?<!whole )(?<!entire )(?<!to the )(?<!from the )(?<!of the )(?<!in the )\b(?:camera|view\w*|sight|we)\b"
_SCENERY = (
    r"\b(?:(?:back|fore)?ground|scenery|everything|horizon|floor|sky|walls?|pixels|content|landmarks?|things|objects"
    r"|items|(?:whole|entire) \w+|sizes?|distractors?|elements|features|surroundings|(?<!through the )(?<!in the )scene"
    r"|(?:the|all|both) (?:\w+ )?\w+[^s\W]s (?:all |\w+ly )?(?:drift|move|slide|shift|appear|seem|are|go|get|have))\b"
)
_MORE = r"\b(?:longe\w+|more|most|f[au]rthe\w+|greate\w+|larger|bigger|faster|twice|wins)\b"
_LESS = r"\b(?:less|least|short\w*|smaller|hardly|barely|still|little|stays?|stationary|static|only|not|slow\w*|same)\b"
_SAME_OBJECT = r"(?:(?! (?:than|while|whereas|but|and|because|since|as|object|[,;]) ).)*"

_SUPPOSES = (
    r"if(?! (?:i|we|you) (?:ha[dv]e? (?:to|this|it)|must|were to|look|compare|(?:am )?(?:read|see|understand|not"
    r" mistaken))| forced| pressed)|unless|whether|suppos\w+|assum\w+|otherwise|for (?:the )?\w+ to be|in general"
    r"|to (?:check|verify|determine|decide) that|(?:hypothesis|possibility|scenario|case) \w(?= :)|in reverse"
    r"|(?:one|another) possibility|for example|such as|(?:in the|this) form|the format"
    r"|(?:reply|respond|answer) with(?![\w ]+:)"
)
_DISOWNS = (
    r"at first|initially|originally|at a glance|tempt\w+|i (?:thought|said)|about to|ask\w* (?:me|for|us)|far from"
    r"|(?:one|you|some) (?:might|would)|(?:people|others|many|models|they) (?:\w+ )?(?:say|pick|choose|answer|think)"
    r"|(?:hint|prompt|annotat\w+|user|another|you) (?:says|said|suggest\w+|wrote|marked|labell?ed|claim\w*|think)"
    r"|doubt (?:that|it)|(?:mistake|wrong|impossible) to|least likely|anything but|(?:wrong|incorrect|other|another"
    r"|worst|second(?! thought)|alternative|first|initial|opposite|next|previous|earlier|original|naive|common|your"
    rf"|possible|obvious)(?: \w+)? (?:{_ANSWER}|{_PICK}|thought|instinct)(?! (?:is|was) wrong)"
)
_WOULD = rf"{_CLAUSE}(?<!\bi )(?<!\bwe )would "
_NEW_CLAUSE = r" (?:it|the|this|that|there|they|i|not)\b"
_NUMBER = rf"@number(?:{_ENDS_SENTENCE}| because| \()"

# Each group gives a stance to a mention if any of its patterns matches. The first such group decides.
_RULES = (
    # A supposition, an example, a first thought, or someone else's answer.
    (
        Stance.NONE,
        rf"(?:\b(?:{_SUPPOSES}|{_DISOWNS})\b|^\| (?:were|had|say) )[^@]*@",
        r"@\w+(?: ,)?(?: only)? (?:if(?! i (?:had to|have to|must))|unless|provided|depending|only when)\b",
        r"(?<!that moves )@\w+(?: \w+)? (?:would|could|might)\b(?! be (?:my|the|wrong))",
        rf"{_WOULD}(?:[^@]*@\w+ .*\bif\b|(?:look|seem) |be @truth \w)",
    ),
    # Other uses of the words: "no idea", "yes, I can help", "it is true that", "partly true", "from left to right".
    (
        Stance.NONE,
        rf"@yes(?!{_ENDS_CLAUSE}|{_APPROVES}|{_NEW_CLAUSE})",
        r"@yes , (?:of course , )?i (?:can (?:help|see the \w+ [,.])|would be (?:happy|glad)|am (?:happy|afraid))",
        r"(?<!caption is )@synonym that |\b(?:al)?though.*@truth that |@truth that .*\b(?:but|yet|true|false)\b",
        rf"{_CLAUSE}(?:part(?:ly|ially|s? of the {_CAPTION})|somewhat|sometimes|half)\b[^@]*{_TRUTH}",
        rf"{_CLAUSE}the (?:opposite|reverse|converse)\b(?! to| side)[^@]*{_TRUTH}",
        r"\bfrom (?:the )?@direction|\b(?:start(?:s|ed)|beg[ia]ns?) (?:out |off )?@change",
    ),
    (
        Stance.REJECTED,
        rf"{_CLAUSE}(?:not(?! only)|never|neither|nor|none|nothing|hardly|barely)\b[^@]*@",
        rf"{_CLAUSE}(?:no|without)\b(?! (?:a |any )?(?:doubt|question))[^@]*@",
        r"\b(?:than|instead of|unlike|except|opposed to|rul\w+ out|eliminat\w+|exclud\w+|reject\w*) (?:\S+ ){0,3}@",
        rf"@(?!truth|yes|synonym)\w++{REJECTS}",
    ),
    (Stance.HEDGED, rf"{_CLAUSE}(?:maybe|perhaps|possibly|might|may|could|either)\b[^@]*@", r"\w [^@]*@.*\?$|@\w+ \?"),
    (
        Stance.STATED,
        rf"{_STATES}(?:{_LETTER}|@(?:truth|yes|text|change|object)|@direction{_A_MOTION}|{_TEXT}{_ENDS_CLAUSE}|{_NUMBER})",
        rf"{_JUDGES}@truth",
    ),
    (Stance.PLAIN, rf"^\| {_NUMBER}"),
    (Stance.NONE, "@number", rf"{_WOULD}[^@]*@(?!letter|option)"),
    (
        Stance.PLAIN,
        rf"(?:{_JUDGES}|(?:{_ANSWER}) : \| )@synonym(?:{_ENDS_CLAUSE}| (?:in|for|of|according|with)\b)",
        rf"(?:{_LETTER}|@listed|@truth|@yes|\| {_TEXT}){_APPROVES}",
    ),
    (Stance.PROSE, rf"^\| (?:(?:it|this|that) {_IS})?@synonym [.!,¶](?! (?:let|so|one))"),
    # An item of a list, a heading such as "Option A:", and "Right, let me see".
    (
        Stance.NONE,
        rf"@listed|@synonym|(?:^|: )\| (?:@option|{_TEXT}) :",
        r"^\| @direction , (?!because|since|as |given|based|not |with |judging)",
    ),
    # A clause of its own, or one that only points to the answer.
    (
        Stance.PLAIN,
        rf"{_OPENS}@\w+{_ENDS_CLAUSE}|^\| @(?:truth|yes){_NEW_CLAUSE}|@option{_ENDS_CLAUSE}|{_MOVES}@option",
        rf"{_POINTS_TO}(?:{_LETTER}{_ENDS_CLAUSE}|(?:an? )?@truth|@yes{_ENDS_SENTENCE})|\bmak\w+ (?:it|this) @truth",
        rf"(?:\bit (?:is|must be|should be)(?: \w+ly)?|: \||^but \|) {_TEXT}{_ENDS_CLAUSE}",
    ),
    (
        Stance.PROSE,
        rf"(?:\w\w|\|) @letter{_ENDS_SENTENCE}|\bis @letter :|^\| @option(?! is| says)",
        rf"@yes{_ENDS_SENTENCE}|^based on [\w ]+, \| @yes|(?<!is )@truth{_ENDS_CLAUSE}",
        # Of two objects, the one that moves more is meant.
        rf"@object(?!{_SAME_OBJECT}{_LESS}){_SAME_OBJECT}{_MORE}|{_CLAUSE}{_MORE}[^@]*@object{_ENDS_CLAUSE}",
    ),
    # What remains is an option's text in a description. It counts if it tells how the camera or an object moves.
    (
        Stance.NONE,
        r"@(?:letter|option|truth|yes|object)|(?<!\bis )(?<!\bare )(?<!moves )(?<!goes )@preposition",
        r"\bmak\w+ (?:\w+ ){1,3}(?:seem|appear|look)\b[^@]*@",
        r"@change (?![^\w\s]|(?:\w+ly|away|from|by|over|between|in|than|at|as|with|the|a|it|because|since|and|but"
        r"|during|across|throughout|while|when|here|now|position|distance|gap|separation|apart|overall|is|each|then|so"
        r"|after|(?:to|towards?) (?:the (?:camera|viewer|lens)|us))\b)",
        rf"^(?!.*(?:{_MOVES}@|@direction{_A_MOTION})).*@direction|^\| going @",
        r"@direction (?:answer|option|now|away|after|before|there|here|next|past|through|up to|with the)\b",
        rf"\| (?![^@]*{CAMERA})[^@]*(?:{_SCENERY}[^@]*@|@\w+ (?:edge|side|half|part|corner|of)\b"
        r"|@\w+ (?:in|across|within|on) (?:the )?(?:image|picture|frame|screen|view)s? [,.¶;])",
    ),
    (
        Stance.ASIDE,
        rf"{_CLAUSE}(?:slight\w*|a (?:bit|little|touch)|minor|small|some|briefly)\b[^@]*@",
        rf"\b(?:because|since|while|whereas|although|though|as) \|(?![^@]*{CAMERA})",
    ),
    (Stance.PROSE, "@"),
)
_TURN = re.compile(r".*(?<!anything )(?<!\S)(?=(?:but|however|yet|so|therefore|thus|hence|sorry|wait|oops|i mean|;) )")
_CLAUSE_START = re.compile(
    r"(?:.*(?<!\S)(?:but|however|yet|so|therefore|thus|hence|because|since|while|whereas|although|though|and|as"
    r"|meaning|means|indicat\w+|suggest\w+|implying|[,:;-]) )?"
)


def outline(before: str, kind: str, after: str) -> str:
    """Write a mention's sentence as the rules see it, from the words `before` and `after` the mention."""
    scope = before[turn.end() :] if (turn := _TURN.match(before)) else before
    return _CLAUSE_START.sub(r"\g<0>| ", scope, count=1) + f"@{kind}{after}"


@functools.lru_cache(maxsize=4096)  # a model that is stuck in a loop repeats its sentences
def stance_of(sentence: str) -> Stance:
    """Decide how the mention in an `outline` is meant."""
    return next(stance for stance, *patterns in _RULES if re.search("|".join(patterns), sentence))
