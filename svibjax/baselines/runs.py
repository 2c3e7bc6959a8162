"""A run's folder: its plan, and checkpoints that appear whole or not at all."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from svibjax.baselines.learning import State, first_state
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.plans import PLAN_FILE, Plan, as_json, differences, read_plan
from svibjax.core.errors import SvibjaxError
from svibjax.formats.output import reporting_disk_errors, write_file

_KEPT = 2


def check_run_folder(folder: Path, plan: Plan) -> bool:
    """Whether the folder holds this run already. One that holds anything else is refused."""
    wanted = plan.document
    if (folder / PLAN_FILE).exists():
        if changed := differences(read_plan(folder).document, wanted):
            raise SvibjaxError(
                f"{folder} holds another run, and was left alone: {'; '.join(changed[:3])}. "
                f"To resume it, give its options; to start from its weights, use --init {folder} and another --out."
            )
        return True
    if folder.exists() and (not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())):
        raise SvibjaxError(f"{folder} holds other files, and was left alone; choose a new or empty --out.")
    return False


@contextlib.contextmanager
def claiming(folder: Path, plan: Plan) -> Iterator[None]:
    """Hold the folder against other runs. The first process does so for all."""
    with contextlib.ExitStack() as stack:
        if jax.process_index() == 0:
            try:
                with reporting_disk_errors(folder):
                    folder.mkdir(parents=True, exist_ok=True)
                    lock = filelock.FileLock(folder / ".lock", timeout=0)
                stack.enter_context(lock)
            except filelock.Timeout:
                raise SvibjaxError(f"Another process is training in {folder}; wait, or choose another --out.") from None
            if not check_run_folder(folder, plan):
                write_file(folder / PLAN_FILE, as_json(plan.document).encode(), durable=True)
        if jax.process_count() > 1:
            multihost_utils.sync_global_devices("claimed")
        yield


class Checkpoints:
    """Of NumPy arrays, so that any number of devices can read them. Only a `writer` changes the folder."""

    def __init__(self, run: Path, writer: bool = False) -> None:
        self._folder, own = run.absolute() / "checkpoints", jax.process_index()
        alone = ocp.options.MultiprocessingOptions(own, {own}, barrier_sync_key_prefix=f"process {own}")
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT if writer else None,
            create=False,
            cleanup_tmp_directories=writer,
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        if writer:
            self._folder.mkdir(exist_ok=True)
        self._manager = ocp.CheckpointManager(self._folder, options=options) if self._folder.is_dir() else None

    @property
    def step(self) -> int:
        """The steps that the latest has done; 0 if there is none."""
        return (self._manager and self._manager.latest_step()) or 0

    def save(self, step: int, state: State) -> None:
        assert self._manager is not None
        try:
            self._manager.save(step, args=ocp.args.StandardSave(state), force=True)
        except (OSError, ValueError) as error:
            raise SvibjaxError(
                f"Cannot write a checkpoint in {self._folder}: {error!s:.200}. Free some space, and run the same "
                "command again; the earlier checkpoint is whole."
            ) from None

    def restore(self, network: Network) -> State:
        if self._manager is None or not self.step:
            raise SvibjaxError(f"{self._folder.parent} has no checkpoint yet; run its train command again.")
        expected: Any = jax.tree.map(np.asarray, first_state(network, network.initial))
        try:
            return self._manager.restore(self.step, args=ocp.args.StandardRestore(expected))
        except Exception as error:  # orbax raises the base class for a file that it cannot read
            raise SvibjaxError(
                f"Cannot read {self._folder / str(self.step)}: {error!s:.200}. Restore it, or move it away to use "
                "the checkpoint before."
            ) from None


def open_run(folder: Path) -> tuple[Plan, Network, Weights, int]:
    """The latest weights, and the steps that they have had."""
    plan, checkpoints = read_plan(folder), Checkpoints(folder)
    network = plan.network()
    return plan, network, checkpoints.restore(network)["weights"], checkpoints.step
