"""Measure how far svibjax's images stand in for SVIB's published ones: train on ours, and score on both.

python baselines/published_images.py --data DIR --out out/published

Each published episode is also drawn by svibjax from its scene files. The model is thus scored on the same scenes
twice, and the two scores differ only by the images.
"""

import json
from pathlib import Path

import jax
import numpy as np
import tyro
from recorded import RESULTS
from scipy import stats

import svibjax
from svibjax import baselines, metrics
from svibjax.baselines.runs import open_run
from svibjax.runtime.process import use_compile_cache
from svibjax.tasks.factor_worlds.rules import RULE_FOLDERS
from svibjax.tasks.factor_worlds.worlds import WORLDS
from svibjax.tasks.svib.records import FRAMES

MODEL, ALPHA, BATCH = "i2i-vit", 0.6, 16


def summed_errors(images: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """SVIB's MSE of each of the `images`, from 0 to 1, against uint8 `targets`."""
    return np.square(images - targets / 255).sum(axis=(1, 2, 3))


def measure(run: Path, folder: Path, count: int) -> dict[str, object]:
    """Score a run on the published episodes under a rule's `folder`, and on svibjax's renders of them."""
    config, network, weights, steps = open_run(run)
    task, compiled = config.trained_task, jax.jit(network.predict)

    def predict(batch: svibjax.Episodes) -> np.ndarray:
        return np.asarray(compiled(weights, {"source": batch.source}))

    splits = (folder / f"Train/alpha-{ALPHA}", folder / "Test")
    published = [batch for split in splits for batch in metrics.episode_batches(split, task, BATCH, count=count)]
    ours = [jax.device_get(task.render(batch)) for batch in published]
    present = np.concatenate([batch.present for batch in published])
    found, errors, targets = {}, {}, {}
    for name, batches in (("ours", ours), ("published", published)):
        sources, targets[name] = (np.concatenate([each[key] for each in batches])[present] for key in FRAMES)
        errors[name] = summed_errors(np.concatenate(list(map(predict, batches)))[present], targets[name])
        found[name] = {"mse": errors[name].mean(), "copying": summed_errors(sources / 255, targets[name]).mean()}
    ratio = stats.bootstrap(
        (errors["published"], errors["ours"]),
        lambda above, below: above.mean() / below.mean(),
        paired=True,
        random_state=np.random.default_rng(0),
    )
    return found | {
        "steps": steps,
        "episodes": int(present.sum()),
        "ratio": errors["published"].mean() / errors["ours"].mean(),
        "ratio_interval": list(ratio.confidence_interval),
        "perfect_mse": summed_errors(targets["ours"] / 255, targets["published"]).mean(),
    }


def table_row(world: str, found: dict) -> str:
    ours, published = found["ours"], found["published"]
    texts = [
        WORLDS[world].folder,
        f"{ours['mse']:.1f}",
        f"{published['mse']:.1f}",
        "{:.2f} ({:.2f} to {:.2f})".format(found["ratio"], *found["ratio_interval"]),
        f"{ours['copying']:.1f} and {published['copying']:.1f}",
        f"{found['perfect_mse']:.2f}",
    ]
    return f"| {' | '.join(texts)} |"


def main(
    data: Path, out: Path, rule: str = "M-A", steps: int = 2500, count: int = 1000, results: Path = RESULTS
) -> None:
    """Train a model in each world, print a Markdown table of its scores, and write them as JSON.

    Args:
        data: The folder with SVIB's published dSprites, CLEVR and CLEVRTex.
        out: The folder under which each world's run gets a folder. A finished run is not trained again.
        rule: The rule to train on in each world.
        steps: The number of training steps.
        count: The most episodes to score from each published split.
        results: The folder for the JSON file.
    """
    use_compile_cache()
    print(
        "| World | MSE on ours | MSE on the published | Their ratio (95% interval) "
        "| Copying's MSE, on ours and on the published | A perfect model's MSE on the published |"
        "\n|---|--:|--:|--:|--:|--:|"
    )
    found = {}
    for name, world in WORLDS.items():
        run = out / f"{name}-{rule}"
        baselines.train(MODEL, f"svib/{name}/{rule}", out=run, alpha=ALPHA, strict=False, steps=steps, save_every=steps)
        found[name] = measure(run, data / world.folder / RULE_FOLDERS[rule], count)
        print(table_row(name, found[name]), flush=True)
    document = {"model": MODEL, "rule": rule, "alpha": ALPHA, "worlds": found}
    (results / "published-images.json").write_text(json.dumps(document) + "\n")


if __name__ == "__main__":
    tyro.cli(main)
