"""Run the reader of free-text replies on the real replies that three benchmarks have published.

    python baselines/read_saved_replies.py EMMA/results/EMMA-mini
    python baselines/read_saved_replies.py MMMU/mmmu-pro/output --show unread
    python baselines/read_saved_replies.py BLINK_Benchmark/eval/saved_outputs

The folders are in clones of EMMA-Bench/EMMA, MMMU-Benchmark/MMMU and zeyofu/BLINK_Benchmark. Each reply is saved
with the choice that the benchmark's own parser found. That choice is not the truth (MMMU-Pro's parser guesses when it
finds nothing), so read the replies on which the two differ. The questions are split into two halves by a hash of their
ids, so that rules can be written for one half and measured on the other.
"""

import ast
import collections
import json
import string
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import tyro

from svibjax.evaluation.replies import read_reply

Half = Literal["design", "held-out"]


class Saved(NamedTuple):
    """A reply to a multiple-choice question, with the `choice` that the benchmark's own parser found in it."""

    question_id: str
    options: list[str]
    reply: object
    choice: object

    @property
    def half(self) -> Half:
        return "held-out" if zlib.crc32(self.question_id.encode()) % 2 else "design"


def saved_replies(path: Path) -> Iterator[Saved]:
    """The replies to multiple-choice questions in a file of MMMU-Pro, BLINK or EMMA. Other files have none."""
    if path.suffix == ".jsonl":
        for row in map(json.loads, path.read_bytes().splitlines()):
            options = ast.literal_eval(str(row["options"]))
            options = options[0] if isinstance(options[0], list) else options  # one question's list is nested
            yield Saved(row["id"], options, row["response"], row["pred_indexs"])
    elif path.name.startswith("Multi-view"):
        for rows in json.loads(path.read_bytes()).values():
            yield from (Saved(row["idx"], ["left", "right"], row["full_prediction"], row["prediction"]) for row in rows)
    elif path.stem.endswith(("_CoT", "_Direct")):
        for name, row in json.loads(path.read_bytes()).items():
            if row["type"].casefold() == "multiple choice":
                yield Saved(name, row["options"], row.get("response"), row.get("extraction"))


def main(folder: Path, /, half: Half | None = None, show: Literal["unread", "differs"] | None = None) -> None:
    """Count the replies that are unread, and those that are read otherwise than by the benchmark's own parser.

    Args:
        folder: A folder of saved replies.
        half: Read only this half of the questions.
        show: Print these replies, as JSONL.
    """
    counts: dict[Half, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    seconds = 0.0
    for path in sorted(folder.rglob("*.json*")):
        for saved in saved_replies(path):
            if half not in (None, saved.half) or not isinstance(saved.reply, str):  # a failed request has no text
                continue
            started = time.process_time()
            answer, cause = read_reply(saved.reply, saved.options)
            seconds += time.process_time() - started
            letters, theirs = list(string.ascii_uppercase[: len(saved.options)]), str(saved.choice).strip("() ").upper()
            if answer is None:
                outcome = "unread"
            else:
                outcome = (
                    "agrees" if theirs == letters[answer] else "differs" if theirs in letters else "only read here"
                )
            counts[saved.half].update(["replies", outcome])
            if outcome == show:
                print(json.dumps({"file": path.name, "read": cause or letters[answer], **saved._asdict()}))
    for name, count in sorted(counts.items()):
        print(f"{name}: {dict(count.most_common())}; {count['unread'] / count['replies']:.2%} unread")
    print(f"Reading took {seconds:.1f} s of CPU time.")


if __name__ == "__main__":
    tyro.cli(main)
