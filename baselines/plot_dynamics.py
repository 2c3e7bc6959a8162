"""Plot a world model's position error and its generalisation gap against α, and print them as a table."""

import json
from pathlib import Path

import tyro

from svibjax.evaluation.metrics.estimates import Estimate, log_ratio
from svibjax.files.figures import drawing

LINES = {
    "Training binds": ("in_distribution", "model", {"color": "C1"}),
    "Held-out binds": ("out_of_distribution", "model", {"color": "C0"}),
    "Mean properties, training binds": ("in_distribution", "mean_properties", {"color": "C1", "linestyle": ":"}),
    "Mean properties, held out": ("out_of_distribution", "mean_properties", {"color": "C0", "linestyle": ":"}),
}


def main(
    out: Path, model: str = "interaction", step: int = 16, results: Path = Path(__file__).parent / "results"
) -> None:
    """Draw the plot.

    Args:
        out: The PNG file to write.
        model: The baseline: interaction or keypoints.
        step: The predicted step whose errors are shown.
        results: The folder of results that reproduce.py wrote.
    """
    runs = [json.loads(path.read_text()) for path in sorted(results.glob(f"{model}-0.?.json"))]
    alphas = [run["options"]["alpha"] for run in runs]
    curves = {
        label: [Estimate(**run["scores"][split][who]["position_error"][step - 1]) for run in runs]
        for label, (split, who, _) in LINES.items()
    }
    curves["Gap"] = list(map(log_ratio, curves["Held-out binds"], curves["Training binds"]))
    with drawing(out, (8.5, 3.2)) as figure:
        errors, gaps = figure.subplots(1, 2, sharex=True)
        for label, estimates in curves.items():
            means, spreads = zip(*((each.mean, each.standard_error) for each in estimates), strict=True)
            axes, style = (errors, LINES[label][2]) if label in LINES else (gaps, {})
            axes.errorbar(alphas, means, spreads, marker="o", markersize=4, label=label, **style)
            print(label, *(f"{each.mean:.4f} ± {each.standard_error:.4f}" for each in estimates), sep=" | ")
        errors.set(xlabel="α", xticks=alphas, ylim=0, ylabel=f"Position error at step {step}")
        gaps.set(xlabel="α", ylim=0, ylabel="Gap, ln(held out / training)")
        errors.legend(fontsize=8)


if __name__ == "__main__":
    tyro.cli(main)
