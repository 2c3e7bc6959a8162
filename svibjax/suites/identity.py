"""Ensure that within a benchmark's folder, each model name always stands for the same model."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from svibjax.baselines.code_digests import code_of
from svibjax.baselines.config import CONFIG_FILE, RunConfig, config_from, differences, read_config
from svibjax.core.errors import SvibjaxError
from svibjax.files.stores import is_file, names_in
from svibjax.suites.cells import Contender
from svibjax.suites.documents import CellResult
from svibjax.suites.functions import FitFunction
from svibjax.suites.results import is_finished


def _change_in(contender: Contender, config: RunConfig, oracle: bool) -> str | None:
    """Describe how a model differs from the one that a stored run trained, or return None if it does not."""
    if isinstance(model := contender.model, FitFunction):
        return f"it was {config.model}"
    if isinstance(model, str) or config.own is None:
        return None if config.model == model else f"it was {config.model}"
    if config.baseline.problem.true_state and config.own.oracle != oracle:
        return f"it was run {'with' if config.own.oracle else 'without'} --oracle"
    network = config.network(model)
    if changed := differences(config.own.arrays, network.shapes):
        return f"its array {changed[0]}"
    if config.baseline.annotations != network.annotations:
        return "its loss asks for other inputs"
    if (before := config.own.code) is None:
        return None
    if not before.matches(now := code_of(model, network, before.inputs), in_training=True):
        return "it computes something else"
    return None if before.starts_like(now) else "it starts from other weights"


def _change_in_function(contender: Contender, cell: CellResult, oracle: bool) -> str | None:
    """Describe how a model differs from the `fit` of a finished cell, or return None if it does not."""
    if not isinstance(contender.model, FitFunction):
        return "it was given as fit"
    if cell["oracle"] != oracle:
        return f"it was run {'with' if cell['oracle'] else 'without'} --oracle"
    now = contender.model.code
    return next(
        (f"{name} has changed" for name, digest in cell["code"].items() if now.get(name, digest) != digest), None
    )


def _earlier_cells(
    folder: Path, stems: set[str], stored: Mapping[str, CellResult | None]
) -> Iterator[tuple[str, str | None, RunConfig | None]]:
    """Yield each of a model's finished or started cells, with any seed, as (name, source digest, run configuration)."""
    for name in sorted({*stored, *names_in(folder)}):
        if name not in stems and re.sub(r"-seed-\d+$", "", name) not in stems:
            continue
        cell: CellResult = stored.get(name) or {}
        config = None
        if "run" in cell:
            config = config_from(cell["run"])
        elif is_file(folder / name / CONFIG_FILE):
            config = read_config(folder / name)
        if is_finished(cell):
            yield name, cell["source"], config
        elif config:
            yield name, config.own.code.file if config.own and config.own.code else None, config


def check_same_model(
    folder: Path, contender: Contender, stems: set[str], stored: Mapping[str, CellResult | None], *, oracle: bool
) -> None:
    """Refuse a model if a different one has been run under its name in this folder.

    Args:
        folder: The benchmark's folder.
        contender: The model that is about to be run.
        stems: The names of its cells on all of the suite's entries, from `cell_stems`.
        stored: The folder's cells, from `read_cells`.
        oracle: Whether a user model is given true factors or geometry.
    """
    compared = set()
    for name, source, config in _earlier_cells(folder, stems, stored):
        change = None
        if (cell := stored.get(name)) and "code" in cell:
            change = _change_in_function(contender, cell, oracle)
        elif source and source != contender.source:
            change = "the file that defines it has changed"
        elif config and (kind := repr((config.model, config.shape, config.own))) not in compared:
            compared.add(kind)
            change = _change_in(contender, config, oracle)
        if change:
            raise SvibjaxError(
                f"{folder} was left alone, as its cell {name} is of another {contender.name}: {change}. "
                "Restore that model, or give this one another --out; or remove the earlier one's cells."
            )
