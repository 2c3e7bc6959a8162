"""SVIB's full grid: five models on twelve tasks at four values of α, 240 runs in all.

python baselines/sweep.py --out out/sweep --preset paper --shard 0/240 --lpips lpips.npz
"""

import itertools
from pathlib import Path

import tyro
from reproduce import ALPHAS, Run, record

import svibjax
from svibjax.cli.cluster import parse_part

MODELS = ("i2i-cnn", "i2i-vit", "ssm-vae", "ssm-slot", "oracle")


def main(
    out: Path,
    preset: str = "paper",
    shard: str = "0/1",
    count: int | None = None,
    lpips: Path | None = None,
    dry_run: bool = False,
) -> None:
    """Run part I/N of the grid. The same command resumes it. `count` scores only so many episodes a split."""
    tasks = [name for name in svibjax.list_tasks() if name.startswith("svib/") and not name.endswith("omni")]
    part, parts = parse_part("--shard", shard)
    for model, task, alpha in list(itertools.product(MODELS, tasks, ALPHAS))[part::parts]:
        name = f"{model}-{task.removeprefix('svib/').replace('/', '-')}-{alpha}"
        if dry_run:
            print(name)
        else:
            record(Run(model, task, count, {"alpha": alpha}), out / name, out / f"{name}.json", preset, lpips=lpips)


if __name__ == "__main__":
    tyro.cli(main)
