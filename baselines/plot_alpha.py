"""Plot the dSprites S-A results against α."""

import json
from pathlib import Path

import tyro

from svibjax.reports.figures import drawing

MODELS = ("oracle", "i2i-vit", "i2i-cnn", "ssm-vae", "ssm-slot")
SPLITS = {"in_distribution": "in distribution", "out_of_distribution": "out of distribution"}


def main(out: Path, results: Path = Path(__file__).parent / "results") -> None:
    runs = {
        model: [json.loads(path.read_text()) for path in sorted(results.glob(f"{model}-0.?.json"))] for model in MODELS
    }
    lines = [(model, runs[model], "model", {}) for model in MODELS]
    lines.append(("copying", runs[MODELS[0]], "copy", {"color": "grey", "linestyle": "--"}))
    with drawing(out, (8.5, 5.5)) as figure:
        panels = figure.subplots(2, 2, sharex=True, sharey="row")
        for column, (split, title) in enumerate(SPLITS.items()):
            for name, found, who, style in lines:
                figures, alphas = (
                    [run["scores"][split][who] for run in found],
                    [run["options"]["alpha"] for run in found],
                )
                rows = [each["mse"] for each in figures], [each["factors"]["exact_match"] for each in figures]
                for axes, estimates, scale in zip(panels[:, column], rows, (1, 100), strict=True):
                    means, errors = ([scale * each[key] for each in estimates] for key in ("mean", "standard_error"))
                    axes.errorbar(alphas, means, errors, marker="o", markersize=4, label=name, **style)
            panels[0, column].set_title(f"dSprites S-A, {title}")
            panels[1, column].set(xlabel="α", xticks=[0, 0.2, 0.4, 0.6])
        panels[0, 0].set(ylabel="Summed MSE at 32 × 32", yscale="log")
        panels[1, 0].set(ylabel="Exact match, %", ylim=(-3, 100))
        figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center")


if __name__ == "__main__":
    tyro.cli(main)
