"""A run's folder: its configuration, and checkpoints that appear whole or not at all."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx
from jax.experimental import multihost_utils

from svibjax.baselines.config import CONFIG_FILE, RunConfig, differences, read_config
from svibjax.baselines.logs import read_log
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.optimizer import State, first_state
from svibjax.baselines.own import OwnModel
from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.types import PathLike
from svibjax.formats.output import as_json, reporting_disk_errors, write_file

_KEPT = 2


def check_run_folder(folder: Path, config: RunConfig) -> bool:
    """Whether the folder holds this run already. One that holds anything else is refused."""
    wanted = config.document
    if (folder / CONFIG_FILE).exists():
        if changed := differences(read_config(folder).document, wanted):
            raise SvibjaxError(
                f"{folder} holds another run, and was left alone: {'; '.join(changed[:3])}. "
                f"To resume it, give its options; to start from its weights, use --init {folder} and another --out."
            )
        return True
    if folder.exists() and (not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())):
        raise SvibjaxError(f"{folder} holds other files, and was left alone; choose a new or empty --out.")
    return False


@contextlib.contextmanager
def claiming(folder: Path, config: RunConfig) -> Iterator[None]:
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
            if not check_run_folder(folder, config):
                write_file(folder / CONFIG_FILE, as_json(config.document).encode(), durable=True)
        if jax.process_count() > 1:
            multihost_utils.sync_global_devices("claimed")
        yield


class Checkpoints:
    """Of NumPy arrays, so that any number of devices can read them. Only a `writer` changes the folder."""

    def __init__(self, run: Path, writer: bool = False) -> None:
        self._folder, own = run.absolute() / "checkpoints", jax.process_index()
        alone = ocp.options.MultiprocessingOptions(own, {own}, barrier_sync_key_prefix=f"process {own}")
        options = ocp.CheckpointManagerOptions(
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

    @property
    def best_step(self) -> int | None:
        """Of those held, the one whose logged validation loss is least, or the only one."""
        held = self._manager.all_steps() if self._manager else []
        checked = [entry for entry in read_log(self._folder.parent) if "val_loss" in entry and entry["step"] in held]
        if checked:
            return min(checked, key=lambda entry: entry["val_loss"])["step"]
        return self.step if len(held) < 2 else None

    def save(self, step: int, state: State) -> None:
        """The last two stay, and the best."""
        assert self._manager is not None
        try:
            self._manager.save(step, args=ocp.args.StandardSave(state), force=True)
            for old in set(sorted(self._manager.all_steps())[:-_KEPT]) - {self.best_step}:
                self._manager.delete(old)
        except (OSError, ValueError) as error:
            raise SvibjaxError(
                f"Cannot write a checkpoint in {self._folder}: {error!s:.200}. Free some space, and run the same "
                "command again; the earlier checkpoint is whole."
            ) from None

    def restore(self, network: Network, step: int | None = None) -> State:
        if self._manager is None or not self.step:
            raise SvibjaxError(f"{self._folder.parent} has no checkpoint yet; run its train command again.")
        step = step or self.step
        expected = jax.tree.map(np.asarray, first_state(network, network.initial))
        try:
            return self._manager.restore(step, args=ocp.args.StandardRestore(expected))
        except Exception as error:  # orbax raises the base class for a file that it cannot read
            raise SvibjaxError(
                f"Cannot read {self._folder / str(step)}: {error!s:.200}. Restore it, or move it away to use "
                "the checkpoint before."
            ) from None


def open_run(
    folder: Path, own: OwnModel | None = None, checkpoint: str = "last"
) -> tuple[RunConfig, Network, Weights, int]:
    """A checkpoint's weights, and the steps that they have had."""
    config, checkpoints = read_config(folder), Checkpoints(folder)
    is_best, network = match_name("checkpoint", checkpoint, ("last", "best")) == "best", config.network(own)
    if config.own and (changed := differences(config.own.arrays, network.shapes)):
        raise SvibjaxError(f"{folder} holds the weights of another model: {changed[0]}. Pass the one that it trained.")
    if (step := checkpoints.best_step if is_best else checkpoints.step) is None:
        raise SvibjaxError(f"{folder} logs no validation, so no checkpoint is known to be best; use the last.")
    return config, network, checkpoints.restore(network, step)["weights"], step


def restore(run: PathLike, model: OwnModel, *, checkpoint: str = "last") -> nnx.Module:
    """A copy of your own model with a run's weights, set to predict.

    Args:
        model: What `train` was given.
        checkpoint: "last", or "best" by the validation loss.
    """
    _, network, weights, _ = open_run(Path(run).expanduser(), model, checkpoint)
    return network.model(jax.tree.map(jax.numpy.asarray, weights)).model
