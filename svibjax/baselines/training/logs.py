"""Log a run's loss and speed as JSON lines and TensorBoard events, and plot its loss curve."""

import contextlib
import json
import tempfile
import time
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import numpy as np
from tensorboardX import SummaryWriter

from svibjax.files.figures import drawing
from svibjax.files.output import reporting_disk_errors, write_file
from svibjax.files.stores import is_remote, remove

LOG_FILE, _EVENTS = "log.jsonl", "tensorboard"
_ALWAYS, _SOMETIMES = ("step", "stage", "loss", "seconds"), ("examples_per_second", "seconds_left", "val_loss")


class Timing(TypedDict):
    """The times in a log entry. The first entry that a call of `train` logs in a stage has only `seconds`.

    Attributes:
        seconds: The training time so far, over all calls of `train` on the run.
        examples_per_second: The speed of the current stage, without compilation.
        seconds_left: The time that the rest of the run would take at that speed.
    """

    seconds: float
    examples_per_second: NotRequired[float]
    seconds_left: NotRequired[float]


class LogEntry(Timing):
    """One line of `log.jsonl`.

    Attributes:
        step: The number of steps taken.
        stage: The stage of the last step, counted from 1.
        loss: The mean training loss since the previous entry.
        terms: The mean, over the same steps, of each named term that a user model's loss returns.
        val_loss: The validation loss, if it was measured at this step.
        steps: The run's total number of steps. It is added for callbacks, and is not stored.
    """

    step: int
    stage: int
    loss: float
    terms: NotRequired[dict[str, float]]
    val_loss: NotRequired[float]
    steps: NotRequired[int]


def read_log(folder: Path) -> list[LogEntry]:
    """Read the entries of a run's log, skipping any line that a kill has truncated."""
    path, entries = folder / LOG_FILE, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
            entry = json.loads(line)
            known = {name: entry[name] + 0 for name in (*_ALWAYS, *filter(entry.__contains__, _SOMETIMES))}
            terms = {name: value + 0 for name, value in entry.get("terms", {}).items()}
            entries.append(known | {"terms": terms} if terms else known)
    return cast(list[LogEntry], entries)


class Clock:
    """Times a run. Speed is measured from each stage's first reading onwards, so that it excludes compilation."""

    def __init__(self, steps: int, batch_size: int) -> None:
        self._steps, self._batch_size, self._started = steps, batch_size, time.perf_counter()
        self._firsts: dict[int, tuple[int, float]] = {}

    def read(self, done: int, stage: int, seconds_before: float) -> Timing:
        """The timing fields of a log entry after `done` steps. `seconds_before` is the time of earlier calls."""
        now = time.perf_counter()
        first, then = self._firsts.setdefault(stage, (done, now))
        times: Timing = {"seconds": round(seconds_before + now - self._started, 2)}
        if done > first and now > then:
            pace = (done - first) / (now - then)
            times["examples_per_second"] = round(pace * self._batch_size, 2)
            times["seconds_left"] = round((self._steps - done) / pace, 2)
        return times


def _add_events(events: SummaryWriter, entries: list[LogEntry]) -> None:
    for entry in entries:
        events.add_scalar(f"loss/stage_{entry['stage']}", entry["loss"], entry["step"])
        for name, value in entry.get("terms", {}).items():
            events.add_scalar(f"terms/{name}", value, entry["step"])
        if "val_loss" in entry:
            events.add_scalar("loss/val", entry["val_loss"], entry["step"])


def _lines(entries: list[LogEntry]) -> bytes:
    return "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()


class Log:
    """A run's log, continued from `step`. Later entries are dropped, because the weights behind them were lost.

    On a disk, each entry is appended at once. An object store cannot append, so the whole log is uploaded with each
    checkpoint.
    """

    def __init__(self, folder: Path, step: int) -> None:
        self._folder, self.entries = folder, [entry for entry in read_log(folder) if entry["step"] <= step]
        write_file(folder / LOG_FILE, _lines(self.entries))
        remove(folder / _EVENTS)
        self._events = None if is_remote(folder) else SummaryWriter(str(folder / _EVENTS))
        if self._events:
            _add_events(self._events, self.entries)

    def add(self, entry: LogEntry) -> None:
        self.entries.append(entry)
        if self._events:
            _add_events(self._events, [entry])
            with reporting_disk_errors(self._folder / LOG_FILE), (self._folder / LOG_FILE).open("ab") as file:
                file.write(_lines([entry]))

    def store(self, entries: list[LogEntry]) -> None:
        """Make `entries` durable before a checkpoint: flush the events on a disk, or upload the log to a store."""
        if self._events:
            return self._events.flush()
        write_file(self._folder / LOG_FILE, _lines(entries))
        with tempfile.TemporaryDirectory(prefix="svibjax-") as draft:
            with SummaryWriter(draft) as events:
                _add_events(events, entries)
            write_file(self._folder / _EVENTS / "events.out.tfevents.0", next(Path(draft).iterdir()).read_bytes())

    def close(self) -> None:
        if self._events:
            self._events.close()


def draw_losses(path: Path, title: str, entries: list[LogEntry]) -> None:
    """Plot the training and validation losses as a PNG file, with a panel for each stage, and one for any terms."""
    stages = sorted({entry["stage"] for entry in entries})
    terms = list(dict.fromkeys(name for entry in entries for name in entry.get("terms", ())))
    with drawing(path, (5 * (len(stages) + bool(terms)), 3.5)) as figure:
        figure.suptitle(title)
        panels = figure.subplots(1, len(stages) + bool(terms), squeeze=False)[0]
        if terms:
            values = [[entry.get("terms", {}).get(name, np.nan) for name in terms] for entry in entries]
            # The leading space matters, because Matplotlib hides a label that starts with an underscore.
            panels[-1].legend(panels[-1].plot([entry["step"] for entry in entries], values), [f" {t}" for t in terms])
            panels[-1].set(xlabel="Step", ylabel="Terms of the loss")
        for stage, axes in zip(stages, panels, strict=False):
            steps, losses = np.array([(e["step"], e["loss"]) for e in entries if e["stage"] == stage]).T
            axes.plot(steps, losses, marker="." if len(steps) < 20 else None, label="train")
            checked = [(e["step"], e["val_loss"]) for e in entries if e["stage"] == stage and "val_loss" in e]
            if checked:
                axes.plot(*np.array(checked).T, "o", label="val")
                axes.legend()
            axes.set(xlabel="Step", ylabel=f"Loss of stage {stage}" if len(stages) > 1 else "Loss")
            highest = max([*losses[len(losses) // 20 :], *dict(checked).values()])
            axes.set_ylim(min(0, losses.min()), max(1.2 * highest, 1e-9))
