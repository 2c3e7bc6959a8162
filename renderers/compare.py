"""Speed and agreement of both schedules, of a call inside `jit`, and of another checkout, in one run.

On a machine with a GPU or a TPU, this takes every figure of docs/performance.md that concerns one.
Each variant is a process with one device. They take turns, so that a busy machine slows all alike.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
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


def variants_for(platform: str, baseline: Path | None) -> list[Variant]:
    """The first is the platform's own, and the second has the other schedule, on a CPU."""
    other = "accelerator" if platform == "cpu" else "cpu"
    variants = [
        Variant(f"{platform}", {"SVIBJAX_SCHEDULE": ""}),
        Variant(f"{other} schedule on a CPU", {"SVIBJAX_SCHEDULE": other, "JAX_PLATFORMS": "cpu"}),
        Variant("inside jit", {"SVIBJAX_SCHEDULE": ""}, in_jit=True),
    ]
    return variants + ([Variant("baseline", {"PYTHONPATH": str(baseline.resolve())})] if baseline else [])


def ask(worker: subprocess.Popen[str], request: str) -> float:
    assert worker.stdin is not None and worker.stdout is not None
    print(request, file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        sys.exit(f"{' '.join(map(str, worker.args))} failed; its error is above.")
    return float(answer)


def agreement(ours: Path, theirs: Path) -> str:
    """The PSNR of all images, and whether every other whole number but the masks is equal."""
    first, second = np.load(ours), np.load(theirs)
    images = [name for name in first if first[name].dtype == np.uint8 and first[name].shape[-1] == 3]
    error = np.mean([((first[name].astype(np.float32) - second[name]) ** 2).mean() for name in images])
    labels = [name for name in first if first[name].dtype.kind != "f" and name not in images and "mask" not in name]
    unequal = [name for name in labels if not np.array_equal(first[name], second[name])]
    pixels = f"{10 * np.log10(255**2 / error):.1f} dB" if error else "equal"
    return f"{pixels} | {', '.join(unequal) + ' differ' if unequal else 'equal'}"


def compare(task: str, size: int, variants: list[Variant], rounds: int, profile: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        workers, first_batches, files = [], [], [Path(folder, f"{number}.npz") for number in range(len(variants))]
        for variant, file in zip(variants, files, strict=True):
            command = [sys.executable, str(WORKER), task, str(size), str(file), str(int(variant.in_jit))]
            environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | variant.environment
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            workers.append(stack.enter_context(subprocess.Popen(command, env=environment, text=True, **pipes)))
            first_batches.append(ask(workers[-1], "first"))
        rates = np.array([[ask(worker, "rate") for worker in workers] for _ in range(rounds)])
        if profile:
            ask(workers[0], f"profile {profile / task.replace('/', '-')}")
        for variant, rate, first, file in zip(variants, rates.T, first_batches, files, strict=True):
            time = statistics.median(rates[:, 0] / rate)
            row = f"{statistics.median(rate):,.0f} | {time:.2f} | {first:.1f} s | {agreement(files[0], file)}"
            print(f"| `{task}` | {variant.name} | {row} |", flush=True)


def main(
    baseline: Path | None = None, only: tuple[str, ...] = ("",), rounds: int = 15, profile: Path | None = None
) -> None:
    """Print a Markdown table, at 128 × 128 with sampling included. Ratios and agreement are to a task's first row.

    Args:
        baseline: A checkout of another version of svibjax, to run beside this one.
        only: Keep the tasks whose ids start with one of these.
        rounds: How many times each variant is timed. The table has medians.
        profile: A folder for a trace of each task, which XProf and Perfetto open.
    """
    # This process must leave an accelerator to the workers.
    question = "import jax; device = jax.devices()[0]; print(device.platform, device.device_kind, jax.__version__)"
    device = subprocess.run([sys.executable, "-c", question], stdout=subprocess.PIPE, text=True, check=True).stdout
    platform = device.split()[0]
    variants = variants_for(platform, baseline)
    if platform == "tpu":  # which only one process can hold
        variants = variants[:2]
    print("| Task | Variant | Frames/s | Time | First batch | Pixels | Labels |\n|---|---|--:|--:|--:|--:|---|")
    for task, sizes in BATCH_SIZES.items():
        if task.startswith(only):
            compare(task, sizes[platform != "cpu"], variants, rounds, profile)
    print(f"\n{device}", end="")


if __name__ == "__main__":
    tyro.cli(main)
