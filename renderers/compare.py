"""Speed and agreement of both schedules, of a call inside `jit`, and of another checkout, in one run.

On a machine with a GPU or a TPU, this takes every figure of docs/performance.md that concerns one.
Each variant is a process with one device. They take turns, so that a busy machine slows all alike.
"""

import contextlib
import dataclasses
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro

# Examples in a batch: on a CPU, and on an accelerator.
BATCH_SIZES = {
    "svib/dsprites/M-NA": (256, 8192),
    "svib/clevr/M-NA": (64, 1024),
    "svib/clevrtex/M-NA": (64, 1024),
    "stupd/static": (128, 2048),
    "vsr/random": (128, 2048),
    "motion/qa": (14, 256),
}
WORKER = Path(__file__).with_name("compare_worker.py")


class Variant(NamedTuple):
    name: str
    environment: dict[str, str]
    in_jit: bool = False
    size: int = 0


def variants_for(platform: str, baseline: Path | None, sizes: tuple[int, int]) -> list[Variant]:
    """The first is the platform's own, and the second has the other schedule, on a CPU."""
    other = "accelerator" if platform == "cpu" else "cpu"
    variants = [
        Variant(f"{platform}", {"SVIBJAX_SCHEDULE": ""}),
        Variant(f"{other} schedule on a CPU", {"SVIBJAX_SCHEDULE": other, "JAX_PLATFORMS": "cpu"}),
        Variant("inside jit", {"SVIBJAX_SCHEDULE": ""}, in_jit=True),
    ]
    if baseline:
        path = os.pathsep.join(filter(None, [str(baseline.resolve()), os.environ.get("PYTHONPATH")]))
        variants.append(Variant("baseline", {"PYTHONPATH": path}))
    variants = variants[:2] if platform == "tpu" else variants  # which only one process can hold
    return [
        each._replace(size=sizes[platform != "cpu" and "JAX_PLATFORMS" not in each.environment]) for each in variants
    ]


def ask(worker: subprocess.Popen[str], request: str) -> float:
    assert worker.stdin is not None and worker.stdout is not None
    print(request, file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        sys.exit(f"{' '.join(map(str, worker.args))} failed; its error is above.")
    return float(answer)


def agreement(ours: Path, theirs: Path) -> str:
    """The PSNR of all images, and whether every other whole number but the masks is equal."""
    batches = np.load(ours), np.load(theirs)
    count = min(len(batch["valid"]) for batch in batches)
    first, second = ({name: field[:count] for name, field in batch.items()} for batch in batches)
    images = [name for name in first if first[name].dtype == np.uint8 and first[name].shape[-1] == 3]
    error = np.mean([((first[name].astype(np.float32) - second[name]) ** 2).mean() for name in images])
    labels = [name for name in first if first[name].dtype.kind != "f" and name not in images and "mask" not in name]
    unequal = [name for name in labels if not np.array_equal(first[name], second[name])]
    pixels = f"{10 * np.log10(255**2 / error):.1f} dB" if error else "equal"
    return f"{pixels} | {', '.join(unequal) + ' differ' if unequal else 'equal'}"


@dataclasses.dataclass
class Trial:
    """A variant of a task, in a process that waits for requests."""

    variant: Variant
    worker: subprocess.Popen[str]
    file: Path
    first_batch: float = 0.0

    @staticmethod
    def start(task: str, variant: Variant, stack: contextlib.ExitStack) -> "Trial":
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "batch.npz")
        command = [sys.executable, str(WORKER), task, str(variant.size), str(file), str(int(variant.in_jit))]
        environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | variant.environment
        worker = subprocess.Popen(command, env=environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return Trial(variant, stack.enter_context(worker), file)

    def compile(self) -> None:
        self.first_batch = ask(self.worker, "first")


def compare(task: str, trials: list[Trial], rounds: int, profile: Path | None) -> None:
    rates = np.array([[ask(trial.worker, "rate") for trial in trials] for _ in range(rounds)])
    if profile:
        ask(trials[0].worker, f"profile {profile / task.replace('/', '-')}")
    for trial, rate in zip(trials, rates.T, strict=True):
        time, agrees = statistics.median(rates[:, 0] / rate), agreement(trials[0].file, trial.file)
        row = f"{statistics.median(rate):,.0f} | {time:.2f} | {trial.first_batch:.1f} s | {agrees}"
        print(f"| `{task}` | {trial.variant.name} | {row} |", flush=True)


def main(
    baseline: Path | None = None,
    only: tuple[str, ...] = ("",),
    rounds: int = 15,
    profile: Path | None = None,
    at_once: bool = False,
) -> None:
    """Print a Markdown table, at 128 × 128 with sampling included. Ratios and agreement are to a task's first row.

    Args:
        baseline: A checkout of another version of svibjax, to run beside this one.
        only: Keep the tasks whose ids start with one of these.
        rounds: How many times each variant is timed. The table has medians.
        profile: A folder for a trace of each task, which XProf and Perfetto open.
        at_once: Compile everything together, to spare an accelerator's time. First batches then share the cores.
    """
    # This process must leave an accelerator to the workers.
    question = "import jax; device = jax.devices()[0]; print(device.platform, device.device_kind, jax.__version__)"
    device = subprocess.run([sys.executable, "-c", question], stdout=subprocess.PIPE, text=True, check=True).stdout
    platform = device.split()[0]
    print("| Task | Variant | Frames/s | Time | First batch | Pixels | Labels |\n|---|---|--:|--:|--:|--:|---|")
    tasks = {task: variants_for(platform, baseline, BATCH_SIZES[task]) for task in BATCH_SIZES if task.startswith(only)}
    for names in [list(tasks)] if at_once else [[task] for task in tasks]:
        with contextlib.ExitStack() as stack:
            trials = {task: [Trial.start(task, variant, stack) for variant in tasks[task]] for task in names}
            every = list(itertools.chain(*trials.values()))
            with ThreadPoolExecutor(len(every) if at_once else 1) as pool:
                list(pool.map(Trial.compile, every))
            for task in names:
                compare(task, trials[task], rounds, profile)
    print(f"\n{device}", end="")


if __name__ == "__main__":
    tyro.cli(main)
