"""Turn a reply into plain words, without its chat template, reasoning blocks, tags, JSON, LaTeX or Markdown."""

import re
import unicodedata

# The content of a LaTeX box, an answer tag or a JSON answer is put between these two marks.
OPEN, CLOSE = "⟦", "⟧"

_TAG = re.compile(r"<[|/]{0,2}[a-z][\w:\u2581 /-]{0,40}\|?>|\u25c1/?\w{1,20}\u25b7|\[/?[a-z_]{3,20}\]", re.I)
_NAMES_REASONING = re.compile(r"think|thought|reason|analysis|scratch|reflect|rationale|monologue|deliberat|\bcot\b")
_NAMES_ANSWER = re.compile(r"answer|final|solution|conclusion|verdict|choice|_box|\b(?:ans|box|output|result)\b")
_CLOSES = re.compile(r"/|(?<![a-z])(?:end|stop|close)(?![a-z])")
_END_OF_TURN = re.compile(r"</s>|<eos>|<\|?(?:im_end|eot\w*|end.?of.?(?:turn|text|sentence|utterance)|end|return)\|?>")
# Other ways to open and to close reasoning.
_OPENS_REASONING = re.compile(
    r"<\|channel\|?>(?:analysis|thought)|<unused94>"
    r"|\A(?:analysis(?=[A-Z])|Thinking\.\.\.\n|Here is my thought process:)"
)
_CLOSES_REASONING = re.compile(
    r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final|<channel\|>|<unused95>|assistantfinal"
    r"|\.\.\.done thinking\.|Here is my response:"
)
_FENCED_REASONING = re.compile(r"```(?:think|thought|reasoning)\w{0,4}\n(?:[^`]|`(?!``))*+(```)?", re.I)
# Some harnesses save the prompt with the reply. This matches up to the start of the assistant's turn.
_PROMPT = re.compile(
    r"(?:(?:<[^<>]{1,30}>\s*+){0,4}(?:\[INST\]|<\|(?:user|system)\|>|(?:user|system|human)\b).*?)??"
    r"(?:(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>|<\|start\|>)(?:assistant|model)|<\|assistant\|>"
    r"|\[/INST\]|(?<![^\s>])assistant:|^assistant$)",
    re.I | re.M | re.S,
)
# A terminal's colours, struck-out text, an unticked box, and someone else's words in a block quote that opens a reply.
_NOT_SAID = re.compile(r"\x1b\[[\d;]{0,20}m|~~[^~\n]{1,200}+~~|[-*] \[ \] .*|\A(?:>.*+\n)++(?=\s*+[^\s>])")

# A key and its value. JSON is not parsed, because models omit quotes, use single quotes and get cut off.
_MEMBER = re.compile(
    r"""(?:(?<![\w}^])\{\s*+(?=\w\w)|[{,]\s*+["'])([\w -]{1,40}+)["']?\s*+:\s*+"""
    r"""("(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\[[^\[\]{}]*+\]|[\w.]*+)"""
)
# The keys that hold an answer, from the most to the least certain. The last count only if the reply is all JSON.
_ANSWER_KEYS = (
    "final(?:answer|choice|option|verdict)?",
    "(?:correct|best|selected|chosen|predicted|my|the)?(?:answer|ans|choice|option|letter)(?:letter|text)?|verdict"
    "|(?:caption|statement)?(?:is)?true|truth(?:value)?|prediction|selected|selection|trueorfalse",
    "label|result|response|decision|judge?ment|conclusion|output|direction|value"
    "|(?:is|caption|statement)*(?:correct|valid|accurate|true|holds)",
)
_ONLY_JSON = re.compile(r"(?:[\w ,']*+:)?\s*+(?:```\w*+)?[\s\[]*+\{.*\}[\s\]`]*+", re.S)
_HAS_ERROR = re.compile(r"""["']error["']: ?["']\w""")
_BOXED = re.compile(r"(?:boxed|\\boxe?d|\\fbox)\s*+\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+)\}")
_LATEX = re.compile(r"\\(?:left|right)(?=[(\[)\]])|\\(?!n[A-Z])[a-zA-Z]++|\\[\[\]() ,;!:]|[{}$~]")
# Every pattern above that can hide the end of a reply needs one of these.
_MARKUP = ("<", "[", "{", "`", "assistant", "analysis", "thinking...", "thought process")

_QUOTE = re.compile(r"""(?<!\w)(["'])(?:[^\s"']{1,30}+ ){3,30}+[^\s"']{1,30}+\1""")
_VERDICT = re.compile(r"\b(?:true|false|yes)\b|^.no\b", re.I)
# Rewritings in order: 1.0, an emphasised letter, a ticked box, bullets and numbering, and a heading such as "Answer".
_LAYOUT = {
    re.compile(r"(?<=\d)\.0++(?:e[+-]?0++)?\b"): "",
    re.compile(r"""(?<!\w)(\*{1,3}+|_{1,3}+|[`"'])([A-Za-z])\1(?!\w)"""): r"(\2)",
    re.compile(r"[-*] \[[xX]\] "): "answer: ",
    re.compile(r"(?im)^[ \t]*+(?:(?:[-+\u2022>|]|#++|\d{1,2}[.)](?=[ \t]++\S)|\(\d\)|step \d:)[ \t]*+){1,3}"): "",
    re.compile(r"(?im)^[*_ ]{0,6}((?:(?:final|correct|my|the) )?(?:answer|verdict|conclusion|choice))[*_ ]*+$"): r"\1:",
}
_WORD = re.compile(r"\d++(?:\.\d++)?(?:e[+-]?\d++)?(?!\w)|[^\W_]++(?:[-'][^\W_]++)*+|\n|[^\s*_`\"'\ufe0f\u200b\ufeff]")
_SPELLED_OUT = {"can't": "can not", "cannot": "can not", "won't": "will not", "let's": "we will", "n't": " not"}
_SPELLED_OUT |= {"'s ": " is ", "'d ": " would ", "'ll ": " will ", "'m ": " am ", "'re ": " are ", "'ve ": " have "}
_SPELLED_OUT |= {"- >": ":", "= >": ":", "i . e .": "that is", "N / A": "unknown", "n / a": "unknown"}
_SPELLED_OUT |= {"left-to-right": "to the right", "right-to-left": "to the left"}
_SIGNS = str.maketrans("\u2018\u2019\u201c\u201d\u3002\u2013\u2014\u2192", "''\"\".--:")


def without_reasoning(text: str) -> tuple[str, bool]:
    """Remove reasoning blocks. Also return whether the text ends inside one, which means that it was cut off."""
    text = _CLOSES_REASONING.sub("</think>", _OPENS_REASONING.sub("<think>", text))
    text = _FENCED_REASONING.sub(lambda block: " " if block[1] else "<think>", text)
    kept: list[str] = []
    start, block = 0, None
    for tag in _TAG.finditer(text):
        if not (kind := _NAMES_REASONING.search(name := tag[0].casefold())):
            continue
        if not _CLOSES.search(name):
            if block is None:
                kept.append(text[start : tag.start()])
                block = kind[0]
        elif block in (None, kind[0]) or {block, kind[0]} == {"think", "thought"}:
            # Some chat templates open the block in the prompt, so the reply only closes it.
            kept, start, block = kept if block else [], tag.end(), None
    return "\n".join(kept if block else [*kept, text[start:]]), block is not None


def _replace_tag(tag: re.Match[str]) -> str:
    """An answer tag becomes a mark, and any other tag a space. "[left]" and "<B>" are no tags."""
    if _NAMES_ANSWER.search(name := tag[0].casefold()):
        return CLOSE if _CLOSES.search(name) else OPEN
    return f"({tag[0][1:-1]})" if re.fullmatch(r"\[.*|<(?:[A-Z]|(?i:true|false|yes|no))>", tag[0]) else " "


def _without_json(text: str) -> str:
    """Mark the values of the likeliest answer key in any JSON, and remove the other keys with their values."""

    def key_of(member: re.Match[str]) -> str:
        return re.sub(r"[ _-]", "", member[1]).casefold()

    keys = set(map(key_of, _MEMBER.finditer(text)))
    ranked = () if _HAS_ERROR.search(text) else _ANSWER_KEYS if _ONLY_JSON.fullmatch(text) else _ANSWER_KEYS[:-1]
    best = next(filter(None, ({key for key in keys if re.fullmatch(names, key)} for names in ranked)), set())
    return _MEMBER.sub(
        lambda each: f" {OPEN}{each[2]}{CLOSE}".replace("\\n", "\n") if each[2] and key_of(each) in best else " ", text
    )


def plain_part(reply: str) -> str:
    """The text after a reply's `<think>` block, if any; or "" if `visible_part` might hide or move any of that text."""
    reasoning, _, text = reply.strip().rpartition("</think>")
    whole = (reasoning.removeprefix("<think>") + text).lower()
    return text.strip() if text.isascii() and not any(sign in whole for sign in _MARKUP) else ""


def visible_part(reply: str) -> tuple[str, bool]:
    """Return the part of a reply that is meant for the reader, and whether the reply ends while still reasoning."""
    text = unicodedata.normalize("NFKC", reply).strip()
    text, is_cut_off = without_reasoning(text[prompt.end() :] if (prompt := _PROMPT.match(text)) else text)
    turns = (_TAG.sub(_replace_tag, turn).strip() for turn in _END_OF_TURN.split(text))
    text = _without_json(_NOT_SAID.sub(" ", next(filter(None, turns), "")).translate(_SIGNS))
    # In a reply that went through a Python string, "\b" and "\t" have become control characters.
    return _BOXED.sub(rf"{OPEN}\1{CLOSE}", text.replace("\x08oxed", "\\boxed").replace("\text{", "{")), is_cut_off


def spaced_words(text: str, *, hides_quotes: bool = False) -> str:
    """Put one space between words and punctuation, spell contractions out, and write each line break as ¶.

    All is in lower case but lone capitals, which may be options' letters. With `hides_quotes`, a quoted caption is
    replaced by the word "caption", so that its full stop and its negations are not taken for the reply's own.
    """
    text = _LATEX.sub(" ", unicodedata.normalize("NFKC", text).translate(_SIGNS))
    if hides_quotes:
        text = _QUOTE.sub(lambda quote: quote[0] if _VERDICT.search(quote[0]) else " caption ", text)
    for pattern, replacement in _LAYOUT.items():
        text = pattern.sub(replacement, text)
    text = (
        " ".join(word if len(word) == 1 and word.isascii() else word.casefold() for word in _WORD.findall(text)) + " "
    )
    for short, long in _SPELLED_OUT.items():
        text = text.replace(short, long)
    # A line that ends with a colon or "is" continues on the next line, unless that has a label of its own.
    text = re.sub(rf"(?:(?<=\n )|(?:(?<=[:{OPEN}] )|(?<= is ))(?!(?:\n )++(?:final )?answer ))\n ", "", text)
    return text.translate(str.maketrans("\n[]|@", "¶():#")).strip("¶ ")
