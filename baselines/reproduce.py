"""Train and score the `small` runs that docs/baselines.md reports. Finished runs are not trained again.

python baselines/reproduce.py --out out/runs [--only PATTERN ...] [--seeds 0 1 2] [--lpips alex.npz]
"""

import dataclasses
import fnmatch
import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import tyro
from recorded import RESULTS, protocol_of, recorded_protocol

from svibjax import baselines, make
from svibjax.runtime.process import use_compile_cache

ALPHAS = (0.0, 0.2, 0.4, 0.6)
CAPTION_RELATIONS = ("near", "far from", "on", "off", "inside", "outside")
MOTION_QUESTIONS = ("camera_view_direction_change", "object_world_motion_direction", "camera_object_distance_change")


class Run(NamedTuple):
    """A model, its task, the number of examples to score from each test split, and the options for `train`."""

    model: str
    task: str
    count: int | None
    options: dict[str, Any] = {}  # noqa: RUF012


def _imagination(model: str, alpha: float, task: str = "dsprites/S-A") -> tuple[str, Run]:
    name = model if task == "dsprites/S-A" else f"{task.replace('/', '-')}-{model}"
    return f"{name}-{alpha}", Run(model, f"svib/{task}", 1000, {"alpha": alpha})


RUNS = {
    **dict(_imagination(model, alpha) for model in ("i2i-vit", "oracle") for alpha in ALPHAS),
    **dict(_imagination(model, 0.6) for model in ("i2i-cnn", "ssm-vae", "ssm-slot")),
    **dict(_imagination(model, alpha, "dsprites/M-NA") for model in ("i2i-vit", "oracle") for alpha in ALPHAS),
    **dict([_imagination("i2i-vit", 0.6, "clevr/S-A")]),
    **{model: Run(model, "stupd/spatial", 6000) for model in ("language", "coordinate")},
    **{model: Run(model, "stupd/spatial", 1500) for model in ("drnet", "vtranse", "vip-cnn", "ppr-fcn")},
    "marked-cnn": Run("marked-cnn", "stupd/spatial", 3000),
    **{f"{model}-all": Run(model, "vsr/random", 2196, {"steps": 4000}) for model in ("caption", "caption-blind")},
    "time-only": Run("time-only", "stupd/temporal", 10_000),
    "time-image": Run("time-image", "stupd/temporal", 500),
    **{
        f"{name}{variant}": Run(f"{name}{variant}", task, count, options)
        for name, task, count, options in (
            ("caption", "vsr/random", 2196, {"relations": CAPTION_RELATIONS}),
            ("motion", "motion/qa", 1200, {"questions": MOTION_QUESTIONS}),
        )
        for variant in ("", "-blind", "-image-only")
    },
    **{
        f"{model}-{alpha}": Run(model, "dynamics/dsprites/M-NA", count, {"alpha": alpha})
        for model, count in (("interaction", 1024), ("keypoints", 512), ("latent-dynamics", 1024))
        for alpha in (ALPHAS[-1:] if model == "latent-dynamics" else ALPHAS[::-1])
    },
    "video-slots": Run("video-slots", "movi/a", None),
}


def record(run: Run, folder: Path, result: Path, lpips: Path | None) -> None:
    """Train a run in `folder` and score it, and write both outcomes to the JSON file `result`."""
    task = make(run.task, **{name: value for name, value in run.options.items() if name != "steps"})
    if result.exists() and recorded_protocol(json.loads(result.read_text())) != protocol_of(task):
        sys.exit(f"{result} is of another version or protocol of {task.id}; move or delete it, or give --results.")
    started = time.process_time()
    trained = baselines.train(run.model, run.task, out=folder, **run.options)
    cost = {
        "cpu_seconds": round(time.process_time() - started),
        "devices": jax.device_count(),
        "device": jax.devices()[0].device_kind,
        "jax": jax.__version__,
    }
    training = trained._asdict() | cost
    if trained.resumed_at == trained.steps and result.exists():
        training = json.loads(result.read_text())["training"]
    evaluation = dataclasses.asdict(
        baselines.evaluate(folder, count=run.count, lpips=lpips if run.task.startswith("svib/") else None)
    )
    scores = {name: evaluation[name] for name in ("scores", "segmentation") if evaluation[name]}
    described = {"task_version": task.version, "task_options": task.options, "training": training}
    result.parent.mkdir(parents=True, exist_ok=True)
    result.write_text(json.dumps(run._asdict() | described | scores) + "\n")
    print(
        f"{folder.name}: loss {trained.loss:.4g} after {training['cpu_seconds']} CPU seconds; see {result}", flush=True
    )


def main(
    out: Path,
    only: tuple[str, ...] = ("*",),
    seeds: tuple[int, ...] = (0,),
    results: Path = RESULTS,
    lpips: Path | None = None,
) -> None:
    """Train, score and record the chosen runs.

    Args:
        out: The folder under which each run gets a folder.
        only: Patterns of the names of the runs.
        seeds: The seeds to run.
        results: The folder for the JSON results.
        lpips: A file of LPIPS weights, for the SVIB runs.
    """
    use_compile_cache()
    for seed, pattern in itertools.product(seeds, only):
        for name in fnmatch.filter(RUNS, pattern):
            run, stem = RUNS[name], name + f"-seed-{seed}" * bool(seed)
            record(
                run._replace(options=run.options | ({"seed": seed} if seed else {})),
                out / stem,
                results / f"{stem}.json",
                lpips,
            )


if __name__ == "__main__":
    tyro.cli(main)
