"""Run a command as one of several processes that `jax.distributed` connects."""

import contextlib
import dataclasses
import os
import re
import sys
import traceback
from typing import Annotated, NoReturn

import jax
import tyro

from svibjax.core.errors import SvibjaxError
from svibjax.runtime.gpus import take_gpus

_MOST_PARTS = 2**20
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
SILENCE = 30  # seconds without a heartbeat, after which a process counts as dead
LOST_PEER = "svibjax: another process has died or cannot be reached; its log says why. Start them all again to go on."
_WEEK = 7 * 24 * 3600


def parse_part(flag: str, text: str) -> tuple[int, int]:
    """Parse the text "I/N" into the numbers I and N. `flag` is the option's name, for the error message."""
    if (
        not (part := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text))
        or not int(part[1]) < int(part[2]) <= _MOST_PARTS
    ):
        raise SvibjaxError(
            f"{flag} is {text!r}; give I/N with I from 0 to N − 1, such as 0/4, and N at most {_MOST_PARTS:,}."
        )
    return int(part[1]), int(part[2])


@dataclasses.dataclass(frozen=True)
class ClusterFlags:
    """Run as one of several processes that start together and connect through jax.distributed."""

    distributed: bool = False
    """Detect the other processes from Slurm, Open MPI or a TPU pod. Open MPI 5 also needs --coordinator."""
    coordinator: Annotated[str | None, tyro.conf.arg(metavar="HOST:PORT")] = None
    """The address at which process 0 listens. Without a cluster manager, give it together with --process."""
    process: Annotated[str | None, tyro.conf.arg(metavar="I/N")] = None
    """This process's number I, counted from 0, and the number of processes N."""

    @property
    def is_set(self) -> bool:
        return self.distributed or self.coordinator is not None or self.process is not None

    def join(self, *, trains: bool = False) -> None:
        """Wait until all processes have joined, and share out the GPUs. Without any cluster flag, do nothing.

        `trains` says whether the command trains a model, and so saves a checkpoint on SIGTERM.
        """
        if self.is_set:
            # JAX's preemption service intercepts SIGTERM. Only training polls that service, so any other command would
            # never notice the signal.
            jax.config.update("jax_enable_preemption_service", trains)
            try:
                # The shutdown timeout is long because a process that resumes may finish days before another.
                jax.distributed.initialize(
                    **self._address(), heartbeat_timeout_seconds=SILENCE, shutdown_timeout_seconds=_WEEK
                )
            except SvibjaxError:
                raise
            except (ValueError, RuntimeError) as error:
                raise SvibjaxError(
                    f"Cannot join the other processes ({error}); outside a cluster, give --coordinator and --process."
                ) from None
            take_gpus()

    def _address(self) -> dict:
        """The arguments for `jax.distributed.initialize`. They are empty if JAX can detect the cluster by itself."""
        # JAX detects Open MPI up to version 4, by an environment variable that version 5 does not set. Inside a
        # Slurm job, it would then take the rank of Open MPI's daemon, which all processes of a host inherit.
        rank, size, local = (os.environ.get(f"OMPI_COMM_WORLD_{name}") for name in ("RANK", "SIZE", "LOCAL_RANK"))
        if self.coordinator is None and self.process is None:
            if rank and "OMPI_MCA_orte_hnp_uri" not in os.environ:
                raise SvibjaxError("Open MPI 5 does not say where process 0 is; add --coordinator HOST:PORT.")
            return {}
        is_ranked = self.distributed and self.process is None and rank is not None
        process = f"{rank}/{size}" if is_ranked else self.process
        if process is None or not (address := re.fullmatch(r"(\S+):\d{1,5}", self.coordinator or "")):
            raise SvibjaxError("Give --coordinator HOST:PORT and --process I/N together, such as node0:1234 and 0/2.")
        number, count = parse_part("--process", process)
        return {
            "coordinator_address": self.coordinator,
            "coordinator_bind_address": self.coordinator if address[1] in _LOOPBACK else None,
            "num_processes": count,
            "process_id": number,
            "local_device_ids": [int(local or 0)] if is_ranked else None,
            "cluster_detection_method": "deactivate",
        }


# The default of every command: a single process.
ALONE = ClusterFlags()


def leave(status: int, error: Exception | None = None) -> NoReturn:
    """Print the error and exit at once. A normal exit would wait for the other processes, which wait for this one."""
    if error and re.search(
        r"\bGloo\b.*(Connection (reset|closed)|Broken pipe|Timed out)|remote process exited", str(error)
    ):
        print(LOST_PEER, file=sys.stderr)
    elif error:
        traceback.print_exception(error)
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
