"""Save and restore a run's checkpoints.

Orbax writes each checkpoint to a temporary folder. Its files are then copied into the run, followed by a receipt, which
is a small file that lists their checksums. A checkpoint without a receipt is unfinished, and is ignored.
"""

import contextlib
import tempfile
import warnings
from pathlib import Path

import jax
import orbax.checkpoint as ocp

from svibjax.baselines.config import stored_format
from svibjax.baselines.network import Network
from svibjax.baselines.training.logs import LogEntry
from svibjax.baselines.training.stored_states import Checkpoint
from svibjax.core.errors import SvibjaxError, SvibjaxWarning
from svibjax.core.types import Document
from svibjax.files.output import inside, reporting_disk_errors, write_file
from svibjax.files.stores import files_under, names_in, remove
from svibjax.io.receipts import Receipt, receipt_in, stamp, write_sealed

RECEIPT = "receipt.json"
# How many of the latest checkpoints are kept, besides the best one.
_KEPT = 2


class DamagedError(SvibjaxError):
    """A checkpoint cannot be read. `finding` is the message without its remedy."""

    def __init__(self, folder: Path, fault: str) -> None:
        self.finding = f"Cannot read {folder}: {fault}"
        super().__init__(
            f"{self.finding}. Restore it, move it away to use the one before, or run the train command again."
        )


def _manager(folder: Path) -> ocp.CheckpointManager:
    """An Orbax manager for this process alone, which never waits for other processes."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(own, {own}, barrier_sync_key_prefix=f"process {own}")
    options = ocp.CheckpointManagerOptions(
        create=False, enable_async_checkpointing=False, multiprocessing_options=alone
    )
    return ocp.CheckpointManager(folder, options=options)


def _best_of(held: list[int], log: list[LogEntry]) -> int | None:
    if checked := [entry for entry in log if "val_loss" in entry and entry["step"] in held]:
        return min(checked, key=lambda entry: entry["val_loss"])["step"]
    return max(held, default=0) if len(held) < 2 else None


class Checkpoints:
    """The checkpoints of one run. They hold NumPy arrays, so they can be restored on any number of devices."""

    def __init__(self, run: Path) -> None:
        self._folder, self._needs_receipts = run / "checkpoints", stored_format(run) > 1

    @property
    def steps(self) -> list[int]:
        """The steps of the finished checkpoints, in ascending order."""
        numbers = sorted(int(name) for name in names_in(self._folder) if name.isascii() and name.isdecimal())
        return [step for step in numbers if not self._needs_receipts or (self._folder / str(step) / RECEIPT).exists()]

    def best(self, log: list[LogEntry]) -> int | None:
        """The step of the stored checkpoint with the lowest validation loss in `log`.

        If none was validated, it is the only checkpoint's step, or None if there are several, or 0 if there are none.
        """
        return _best_of(self.steps, log)

    def _seal(self, step: int, files: Document) -> None:
        """Write the receipt that marks a checkpoint as finished."""
        write_sealed(self._folder / str(step) / RECEIPT, vars(Receipt(step, files)), durable=True)

    def add_receipts(self) -> None:
        """Write receipts for the checkpoints of a format 1 run, so that it can continue in the current format."""
        for step in self.steps:
            if RECEIPT not in (names := files_under(folder := self._folder / str(step))):
                self._seal(step, {name: stamp((folder / name).read_bytes()) for name in names})
        self._needs_receipts = True

    def keep_only(self, steps: list[int]) -> None:
        """Delete all other checkpoints. The receipt goes first, so a half-deleted one is never taken as whole."""
        with reporting_disk_errors(self._folder):
            for name in set(names_in(self._folder)) - set(map(str, steps)):
                if name.partition(".orbax-checkpoint-tmp")[0].isdecimal():
                    remove(self._folder / name / RECEIPT)
                    remove(self._folder / name)

    def prune(self, log: list[LogEntry]) -> None:
        """Delete all checkpoints but the last two and the best one."""
        held = self.steps
        self.keep_only([*held[-_KEPT:], _best_of(held, log) or 0])

    def save(self, step: int, state: Checkpoint) -> None:
        with tempfile.TemporaryDirectory(prefix="svibjax-") as draft:
            try:
                with contextlib.closing(_manager(Path(draft))) as manager:
                    manager.save(step, args=ocp.args.StandardSave(state), force=True)
            except (OSError, ValueError) as error:
                raise SvibjaxError(
                    f"Cannot draft a checkpoint in {draft}: {error!s:.200}. Free some space or set TMPDIR, and run the "
                    "same command again; the earlier checkpoint is whole."
                ) from None
            files = {}
            for name in files_under(written := Path(draft, str(step))):
                files[name] = stamp(content := (written / name).read_bytes())
                write_file(self._folder / str(step) / name, content, durable=True)
        self._seal(step, files)

    def _fetch(self, step: int, copy: Path) -> None:
        """Copy a checkpoint to a local folder while verifying it, so that Orbax reads exactly the verified bytes."""
        folder = self._folder / str(step)
        if not self._needs_receipts and not (folder / RECEIPT).exists():
            files = dict.fromkeys(files_under(folder))
        elif (receipt := receipt_in(folder / RECEIPT)) and receipt.count == step:
            files = receipt.files
        else:
            raise DamagedError(folder, "its receipt is damaged")
        for name, expected in files.items():
            try:
                content = inside(folder, name).read_bytes()
            except FileNotFoundError:
                raise DamagedError(folder, f"{name} is missing") from None
            if expected and stamp(content) != expected:
                raise DamagedError(folder, f"{name} is damaged, as its checksum differs")
            write_file(inside(copy, name), content)

    def restore(self, network: Network, step: int) -> Checkpoint:
        if not step:
            raise SvibjaxError(f"{self._folder.parent} has no checkpoint yet; run its train command again.")
        with tempfile.TemporaryDirectory(prefix="svibjax-") as copy:
            self._fetch(step, Path(copy, str(step)))
            try:
                with contextlib.closing(_manager(Path(copy))) as manager:
                    state = manager.restore(step, args=ocp.args.PyTreeRestore())
                shapes = {name: list(array.shape) for name, array in state["weights"].items()}
            except Exception as error:  # Orbax raises a plain Exception for a file that it cannot read
                raise DamagedError(self._folder / str(step), f"{error!s:.200}") from None
        if shapes != network.shapes:
            raise DamagedError(self._folder / str(step), "it holds the weights of another model")
        return state

    def resume(self, network: Network) -> tuple[int, Checkpoint | None]:
        """Restore the latest intact checkpoint, as its step and state. A run without checkpoints gives (0, None).

        Later checkpoints that are damaged are skipped with a warning. If all are damaged, an error is raised.
        """
        damaged: list[DamagedError] = []
        for step in reversed(self.steps):
            try:
                state = self.restore(network, step)
            except DamagedError as error:
                damaged.append(error)
                continue
            for each in damaged * (jax.process_index() == 0):
                warnings.warn(f"{each.finding}. Training goes on from step {step:,}.", SvibjaxWarning, stacklevel=4)
            return step, state
        if damaged:
            raise SvibjaxError(
                f"{damaged[0].finding}, and no earlier checkpoint is whole. Restore it, or remove {self._folder} "
                "to train from the start."
            )
        return 0, None
