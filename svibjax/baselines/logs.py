"""A run's loss, as JSON lines, TensorBoard events and a curve."""

import contextlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from svibjax.formats.figures import drawing
from svibjax.formats.output import reporting_disk_errors, write_file

LOG_FILE = "log.jsonl"


def read_log(folder: Path) -> list[dict[str, Any]]:
    """A line that a kill cut short is left out."""
    path, entries = folder / LOG_FILE, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError, TypeError, KeyError):
            entry = json.loads(line)
            entries.append({name: entry[name] + 0 for name in ("step", "stage", "loss", "seconds")})
    return entries


class Log:
    """Continues from `step`: what was logged after it belongs to weights that were lost."""

    def __init__(self, folder: Path, step: int) -> None:
        self._folder, self.entries = folder, [entry for entry in read_log(folder) if entry["step"] <= step]
        write_file(folder / LOG_FILE, "".join(f"{json.dumps(entry)}\n" for entry in self.entries).encode())
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._events = SummaryWriter(str(folder / "tensorboard"))
        for entry in self.entries:
            self._announce(entry)

    def _announce(self, entry: dict[str, Any]) -> None:
        self._events.add_scalar(f"loss/stage_{entry['stage']}", entry["loss"], entry["step"])

    def add(self, **entry: Any) -> None:
        self.entries.append(entry)
        self._announce(entry)
        with reporting_disk_errors(self._folder / LOG_FILE), (self._folder / LOG_FILE).open("a") as file:
            file.write(f"{json.dumps(entry)}\n")

    def draw(self, title: str) -> None:
        self._events.flush()
        stages = sorted({entry["stage"] for entry in self.entries})
        with drawing(self._folder / "loss.png", (5 * len(stages), 3.5)) as figure:
            figure.suptitle(title)
            for stage, axes in zip(stages, figure.subplots(1, len(stages), squeeze=False)[0], strict=True):
                steps, losses = np.array([(e["step"], e["loss"]) for e in self.entries if e["stage"] == stage]).T
                axes.plot(steps, losses, marker="." if len(steps) < 20 else None)
                axes.set(xlabel="Step", ylabel=f"Loss of stage {stage}" if len(stages) > 1 else "Loss")
                axes.set_ylim(min(0, losses.min()), max(1.2 * losses[len(losses) // 20 :].max(), 1e-9))

    def close(self) -> None:
        self._events.close()
