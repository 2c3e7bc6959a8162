"""The JSONL file to which `ask` appends replies. Killing the process at any point loses no complete reply."""

import contextlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.evaluation.predictions import CUT_OFF
from svibjax.evaluation.vlm.model import Prompting, Reply
from svibjax.files.output import read_bounded, reporting_disk_errors, write_file
from svibjax.files.text_rows import LARGEST_TEXT

REPLIES_FORMAT = 3  # format 2 lacks `sample` and the settings of `Prompting`, and format 1 also `questions`
# The settings that may differ between lines. A complete reply depends neither on the token limit nor on other samples.
_MAY_DIFFER = ("format", "questions", "max_tokens", "samples")
_LINE_START = b'{"id": '


class ReplyFile:
    """A file of replies, opened to be continued.

    Every line records the `settings`, such as the model and the export, and a file whose replies were made with other
    settings is refused. Opening the file removes the lines that should be asked again: failed requests, a last line
    that a kill truncated, and replies that were cut off by a lower token limit than the present one.

    Attributes:
        done: For each complete reply, the question's id, the number of places by which its options were rotated, and
            the number of the sample.
        cut_off: The (id, rotation, sample) of each reply that was cut off at the present token limit or a higher one.
        is_open: False once `close` has been called.
    """

    def __init__(self, path: Path, settings: Document) -> None:
        self._path, self._settings, self._lock = path, settings | {"format": REPLIES_FORMAT}, threading.Lock()
        self.done: set[tuple[str, int, int]] = set()
        self.cut_off: set[tuple[str, int, int]] = set()
        self.is_open = True
        content = read_bounded(path, LARGEST_TEXT) if path.exists() else b""
        lines = content.split(b"\n")
        kept = b"".join(line + b"\n" for number, line in enumerate(lines, 1) if self._keeps(line, number, len(lines)))
        if kept != content:
            write_file(path, kept, durable=True)

    def _keeps(self, line: bytes, number: int, count: int) -> bool:
        """Whether to keep line `number` of `count`. A kept line is entered in `done` or `cut_off`."""
        try:
            row = {"sample": 0} | vars(Prompting()) | json.loads(line)
            name, is_reply = (str(row["id"]), int(row["rotation"]), int(row["sample"])), row["status"] == "ok"
            version, had_lower_limit = int(row["format"]), row["max_tokens"] < self._settings["max_tokens"]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            is_cut_short = number == count and isinstance(error, ValueError)
            if not line.strip() or (is_cut_short and _LINE_START.startswith(line[: len(_LINE_START)])):
                return False
            raise SvibjaxError(
                f"{self._path}, line {number}, was not written by `svibjax ask`; choose another --out."
            ) from None
        if version > REPLIES_FORMAT:
            raise SvibjaxError(f"{self._path} holds replies of format {version}, which is newer; upgrade svibjax.")
        # A failed request's settings are not checked, so that a run with a wrong --model can be repeated.
        if not is_reply:
            return False
        self._check_settings(row)
        if row.get("finish_reason") != CUT_OFF:
            self.done.add(name)
        elif had_lower_limit:
            return False
        else:
            self.cut_off.add(name)
        return True

    def _check_settings(self, row: Document) -> None:
        changed = [key for key, value in self._settings.items() if key not in _MAY_DIFFER and row.get(key) != value]
        if changed:
            key = changed[-1]
            made = f"made with {key} = {row.get(key)!r:.80}, not {self._settings[key]!r:.80}"
            made = "to another export" if "export" in changed else made
            raise SvibjaxError(f"{self._path} holds replies {made}; use the same export and options, or another --out.")

    def add(self, name: str, rotation: int, sample: int, reply: Reply, seconds: float) -> None:
        """Append the reply to the question with the id `name`. Several threads may call this at once."""
        outcome = {"status": "failed", "error": reply.error} if reply.text is None else {"status": "ok"}
        row = {"id": name, "reply": reply.text, **outcome, "finish_reason": reply.finish_reason, "rotation": rotation}
        how = {"sample": sample, **self._settings, "decoding": reply.decoding, "seconds": round(seconds, 2)}
        line = json.dumps(row | how) + "\n"
        with self._lock, reporting_disk_errors(self._path):
            if self.is_open:
                with self._path.open("ab") as file:
                    file.write(line.encode())

    def close(self) -> None:
        """Stop writing. Requests that are still in flight are then discarded."""
        with self._lock:
            self.is_open = False


@contextlib.contextmanager
def appending(path: Path, settings: Document) -> Iterator[ReplyFile]:
    """Lock a file of replies against other processes, and open it to be continued."""
    with contextlib.ExitStack() as stack:
        with reporting_disk_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0))
            except filelock.Timeout:
                raise SvibjaxError(
                    f"Another process is writing {path}; wait for it, or choose another --out."
                ) from None
        yield stack.enter_context(contextlib.closing(ReplyFile(path, settings)))
