"""Format a task's results as a LaTeX table that needs no package, and is narrow enough for a paper's page."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from svibjax.evaluation.reports.tables import printable
from svibjax.suites.figures import INSIDE, OUTSIDE
from svibjax.suites.lines import Line, Number, lines_of
from svibjax.suites.results import Row

_TEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
    **{"α": r"$\alpha$", "×": r"$\times$"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_SPLITS = {INSIDE: "ID", OUTSIDE: "OOD", "": ""}
_LEFT = ("Model", "Split")


def _tex_letter(mark: str) -> str:
    """Escape one character for pdfLaTeX, which fails on most non-ASCII ones.

    A letter with a common accent becomes an accent command, and any other character becomes its code point.
    """
    if mark in _TEX or mark.isascii():
        return _TEX.get(mark, mark)
    base, accent = (parts := unicodedata.normalize("NFD", mark))[0], parts[1:]
    return f"\\{_ACCENTS[accent]}{{{base}}}" if base.isascii() and accent in _ACCENTS else f"U+{ord(mark):04X}"


def tex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_tex_letter, printable(text))))


def _number(number: Number) -> str:
    """A score, with the ends of its interval as a subscript and a superscript."""
    return f"${number.value}" + ("_{{{}}}^{{{}}}".format(*number.interval) if number.interval else "") + "$"


def _cells(line: Line, splits: Sequence[str]) -> list[dict[str, str]]:
    """A line's cells by heading, in a row for each split. A figure without a split, such as the gap, is in the last."""
    name = line.name + " (given true state)" * bool(line.row and line.row.provenance.oracle)
    rows: list[dict[str, str]] = []
    for split in splits:
        start = {"α": line.alpha, "Model": name, **line.training}
        count = f"{line.row.counts[split]:,}" if line.row and split in line.row.counts else ""
        texts = (dict.fromkeys(start, "") if rows else start) | {"Split": _SPLITS[split], "n": count}
        shown = (split, "") if split == splits[-1] else (split,)
        numbers = {metric: _number(number) for (metric, part), number in line.numbers.items() if part in shown}
        rows.append({heading: tex(text) for heading, text in texts.items()} | numbers)
    return rows


def _heading(text: str) -> str:
    """A column's heading, with its first word on a line of its own."""
    return "\\shortstack[r]{{{}}}".format("\\\\".join(map(tex, text.split(" ", 1)))) if " " in text else tex(text)


def latex_table(rows: Sequence[Row]) -> str:
    """The table of rows that share a task and its conditions, under a line that names those."""
    lines = lines_of(rows)
    splits = list(dict.fromkeys(split for line in lines for _, split in line.numbers if split)) or [""]
    cells = [each for line in lines for each in _cells(line, splits)]
    columns = list(dict.fromkeys(name for each in cells for name in each))
    columns = [name for name in columns if any(each.get(name) for each in cells)]
    body = []
    for _, group in itertools.groupby(lines, lambda line: line.alpha):
        texts = ([each.get(name, "") for name in columns] for line in group for each in _cells(line, splits))
        body += [r"\hline", *(" & ".join(each) + r" \\" for each in texts)]
    return "\n".join(
        [
            f"\\noindent {tex(rows[0].label)}: {tex(rows[0].provenance.conditions)}\\par\\nopagebreak\\smallskip",
            r"\noindent{\small\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.25}%",
            f"\\begin{{tabular}}{{{''.join('l' if name in _LEFT else 'r' for name in columns)}}}",
            r"\hline",
            " & ".join(map(_heading, columns)) + r" \\",
            *body,
            r"\hline",
            r"\end{tabular}}\par\bigskip",
        ]
    )
