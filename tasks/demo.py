"""Show every family: print its speed, write a small split, and draw a contact sheet, all in out/demo."""

import sys

import svibjax
from svibjax.cli.main import run
from svibjax.runtime.process import use_all_cores
from svibjax.tasks.batching import batch_size_for

# The format in which each task is exported. The native layouts of STUPD, motion and MOVi hold further outputs of the
# renderer, for which it would compile a second time.
FORMATS = {
    "svib/dsprites/M-A": "native",
    "svib/clevr/M-A": "native",
    "svib/clevrtex/M-A": "native",
    "stupd/static": "parquet",
    "vsr/random": "native",
    "motion/qa": "parquet",
    "dynamics/dsprites/M-NA": "native",
    "movi/a": "parquet",
}
OUT, SIDE = "out/demo", 128


def commands() -> list[str]:
    """All commands of one task use the same image size and batch size, so that the task compiles only once."""
    lines = []
    for task, format in FORMATS.items():
        batch_size = batch_size_for((SIDE, SIDE), svibjax.make(task).frames_per_example)
        folder = f"{OUT}/{task.replace('/', '-')}"
        lines.append(f"bench {task} --batch-size {batch_size} --seconds 1")
        lines.append(f"generate {task} --image-size {SIDE} --count 16 --format {format} --out {folder}")
    return [*lines, f"preview {' '.join(FORMATS)} --count 4 --out {OUT}/sheet.png"]


def main() -> int:
    use_all_cores()
    for command in commands():
        print("$ svibjax", command, flush=True)
        if status := run(command.split()):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
