"""Write a run's log, plots and checkpoints. In a multi-host job, only process 0 writes."""

import contextlib
import dataclasses
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from svibjax.baselines.config import RECEIPTS_SINCE, RUN_FORMAT, RunConfig, read_config, stored_format, write_config
from svibjax.baselines.network import Network
from svibjax.baselines.sheets import write_predictions
from svibjax.baselines.training.checkpoints import Checkpoints
from svibjax.baselines.training.logs import Log, LogEntry, draw_losses, read_log
from svibjax.baselines.training.optimizer import stages_of
from svibjax.baselines.training.stepping import Step
from svibjax.baselines.training.stored_states import Checkpoint, on_host
from svibjax.core.background import Background
from svibjax.core.errors import SvibjaxError


class Recorder:
    """Resumes a run from its latest intact checkpoint, and then records its progress.

    Attributes:
        resumed_at: The step of that checkpoint, or 0 for a new run.
        state: The training state in that checkpoint, or None for a new run.
        seconds_before: The training time that was logged up to that step.
    """

    seconds_before: float

    def __init__(self, config: RunConfig, network: Network, out: Path, stack: contextlib.ExitStack) -> None:
        self._config, self._out, self._predict = config, out, jax.jit(network.predict)
        self._checkpoints = checkpoints = Checkpoints(out)
        self.resumed_at, self.state = checkpoints.resume(network)
        if jax.process_count() > 1 and np.ptp(multihost_utils.process_allgather(np.int32(self.resumed_at))):
            raise SvibjaxError(f"The processes find different checkpoints in {out}; give all one folder or bucket.")
        self._log, self.seconds_before = None, 0
        if jax.process_index() == 0 and self.resumed_at < stages_of(config.recipe)[-1].steps.stop:
            if (version := stored_format(out)) < RECEIPTS_SINCE:
                checkpoints.add_receipts()
            before = read_config(out).matmul_precision
            precisions = " and ".join(dict.fromkeys([*before.split(" and "), config.matmul_precision]))
            if version < RUN_FORMAT or precisions != before:
                write_config(out, dataclasses.replace(config, matmul_precision=precisions))
            checkpoints.keep_only([step for step in checkpoints.steps if step <= self.resumed_at])
            self._log = stack.enter_context(contextlib.closing(Log(out, self.resumed_at)))
            self.seconds_before = self._log.entries[-1]["seconds"] if self._log.entries else 0
        elif jax.process_index() == 0 and stored_format(out) >= RECEIPTS_SINCE:
            checkpoints.prune(read_log(out))  # the run may have been killed between its last save and the pruning
        self._saving = stack.enter_context(Background(1))

    def log(self, entry: LogEntry) -> None:
        if self._log:
            self._log.add(entry)

    def save(self, step: Step, state: Checkpoint, *, draws: bool, predicts: bool) -> None:
        """Save a checkpoint on a background thread, waiting only for the previous save to finish.

        Args:
            step: The step that was just taken.
            state: Its training state, in NumPy.
            draws: Whether to plot the loss curve too.
            predicts: Whether, with `draws`, to draw a sheet of the model's predictions too.
        """
        if not (log := self._log):
            return
        config, entries, title = self._config, list(log.entries), f"{self._config.model} after {step.done:,} steps"
        inputs = on_host(step.shown)
        outputs = np.asarray(self._predict(state["weights"], inputs)) if draws and predicts else None

        def write() -> None:
            log.store(entries)
            if draws:
                draw_losses(self._out / "loss.png", title, entries)
            if outputs is not None:
                write_predictions(
                    self._out / "train.png", title, config.baseline.problem, config.shape, inputs, outputs
                )
            self._checkpoints.save(step.done, state)
            self._checkpoints.prune(entries)

        self._saving.submit(write)
