"""Present the scores of predicted images as text tables."""

from svibjax.evaluation.metrics.image_scores import Figures, Gap, ImaginationReport, ImaginationScores, RolloutScores
from svibjax.evaluation.metrics.segmentation import ReconstructionScores, Segmentation
from svibjax.evaluation.reports.tables import aligned, estimate_text, percent_text, with_header

_NO_GAIN = "In distribution, the model's MSE is not clearly below copying's, so a small gap shows no generalisation."


def _cells(figures: Figures) -> dict[str, str]:
    """One predictor's metrics as text, by the label of their row."""
    cells = {"MSE, summed": estimate_text(figures.mse, 2)}
    if figures.ssim:
        cells["SSIM"] = estimate_text(figures.ssim, 3)
    if figures.lpips:
        cells["LPIPS"] = estimate_text(figures.lpips, 4)
    if accuracy := figures.factors:
        cells["Exact match, %"] = estimate_text(accuracy.exact_match, 1, 100)
        cells |= {f"  {name}": percent_text(share) for name, share in accuracy.by_factor.items()}
        cells["Changed factors, %"] = percent_text(accuracy.changed)
        cells |= {f"  changed {name}": percent_text(share) for name, share in accuracy.changed_by_factor.items()}
        cells["Unreadable, %"] = percent_text(accuracy.unreadable)
        cells["Position error, px"] = estimate_text(accuracy.position_error, 2)
    return cells


def _section(title: str, model: dict[str, str], copy: dict[str, str]) -> list[list[str]]:
    return [[title, "model", "copying"], *([f"  {name}", cell, copy[name]] for name, cell in model.items()), []]


def _sections(title: str, scores: ImaginationScores) -> list[list[str]]:
    rows = _section(f"{title} (n = {scores.count:,})", _cells(scores.model), _cells(scores.copy))
    return rows + (_sections("Of those, held-out binds in the target", scores.held_out) if scores.held_out else [])


def _gap_cells(gap: Gap, names: dict[str, str]) -> dict[str, str]:
    """The gaps and their intervals as text. `names` maps each row's label to a field of `gap`."""
    cells = {}
    for title, name in names.items():
        cells[title] = estimate_text(figure := getattr(gap, name), 3)
        ends = figure and figure.interval
        cells[f"  95% interval of {title}'s"] = f"{ends[0]:.3f} to {ends[1]:.3f}" if ends else "-"
    return cells


def format_imagination(result: ImaginationReport | ImaginationScores) -> str:
    """Format the scores of predicted SVIB images as a text table.

    Args:
        result: The result of `score_imagination`, `evaluate_imagination` or `compare`.

    Returns:
        A table with the model's metrics beside those of copying the source image, and standard errors after ±. A report
            on two splits ends with the gaps between them.

    Examples:
        >>> import svibjax
        >>> from svibjax import metrics
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> def copy(batch):
        ...     return batch.source
        >>> scores = metrics.score_imagination(copy, task, count=8, batch_size=8, factors=False)
        >>> print(metrics.format_imagination(scores))
        copy on svib/dsprites/S-A, version ..., split test, 32 × 32 px
        <BLANKLINE>
        All episodes (n = 8)   model   copying
          MSE, summed ...
          SSIM ...
    """
    if isinstance(result, ImaginationScores):
        return with_header(result.provenance, aligned(_sections("All episodes", result)))
    names = {"MSE": "mse", **({"LPIPS": "lpips"} if result.in_distribution.model.lpips else {})}
    model, copy = (_gap_cells(gap, names) for gap in (result.gap, result.copy_gap))
    table = aligned(
        _sections("In distribution", result.in_distribution)
        + _sections("Out of distribution", result.out_of_distribution)
        + _section("Gap, ln(out / in)", model, copy)
    )
    return with_header(result.provenance, table if result.beats_copying else f"{table}\n\n{_NO_GAIN}")


def format_segmentation(scores: dict[str, Segmentation]) -> str:
    rows = [[f"  {split}", *(estimate_text(value, 3) for value in vars(of).values())] for split, of in scores.items()]
    return aligned([["Slot masks", "FG-ARI", "ARI", "mBO"], *rows])


def format_reconstruction(scores: ReconstructionScores) -> str:
    rows = [[f"All images (n = {scores.count:,})", "model"], ["  MSE, summed", estimate_text(scores.mse, 2)]]
    return with_header(scores.provenance, aligned(rows))


def format_rollout(scores: RolloutScores) -> str:
    """Format the result of `score_rollout` as a text table.

    Args:
        scores: The errors at each step of the rollouts.

    Returns:
        A table with a row for each step, which has the model's summed squared error beside that of repeating the first
            frame. Standard errors come after ±.

    Examples:
        >>> import svibjax
        >>> from svibjax import metrics
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32, steps=2)
        >>> def copy(batch):
        ...     return batch.source
        >>> print(metrics.format_rollout(metrics.score_rollout(copy, task, count=8, batch_size=8)))
        copy on svib/dsprites/S-A, ...
        MSE, summed (n = 8)   model   copying
          step 1 ...
          step 2 ...
    """
    rows = [
        [f"  step {step}", *(estimate_text(error, 2) for error in both)]
        for step, both in enumerate(zip(scores.model, scores.copy, strict=True), 1)
    ]
    table = aligned([[f"MSE, summed (n = {scores.count:,})", "model", "copying"], *rows])
    return with_header(scores.provenance, table)
