"""Plan and name the cells of a benchmark. A cell is one model, trained and scored on one entry with one seed.

An entry of a suite is a task with its options. One of these is α (`alpha`), which sets the share of the combinations of
factor values that training sees.
"""

import collections
import dataclasses
import fnmatch
import hashlib
import itertools
import json
import pkgutil
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from svibjax.baselines.code_digests import file_digest
from svibjax.baselines.models import MODELS
from svibjax.baselines.own import UserModel, name_of
from svibjax.core.errors import SvibjaxError, check_integer, check_integers, match_name
from svibjax.core.keys import MAX_INDEX
from svibjax.core.types import Document
from svibjax.evaluation.provenance import model_name
from svibjax.suites.definitions import MOST_CELLS, Entry, Suite
from svibjax.suites.documents import CellResult
from svibjax.suites.functions import Fit, FitFunction

Models = str | UserModel | Sequence[str | UserModel] | Mapping[str, str | UserModel]
"""A baseline's name, a `module:function` path or a user model; a list of these; or a dictionary that names them."""

Fits = str | Fit | Sequence[str | Fit] | Mapping[str, str | Fit]
"""A function `fit(task, seed)` or its `module:function` path; a list of these; or a dictionary that names them."""


class Contender(NamedTuple):
    """A model in a benchmark.

    Attributes:
        name: Its name in tables and in the names of its cells.
        model: A baseline's name, a user's Flax model, or a user's function that trains a model.
        source: The digest of the file that defines a user model, if there is such a file.
    """

    name: str
    model: str | UserModel | FitFunction
    source: str | None = None

    @property
    def flax_model(self) -> str | UserModel:
        """`model`, where it is known to be one that the library's loop trains."""
        assert not isinstance(self.model, FitFunction)
        return self.model


def _imported(path: str) -> Any:
    """Import a user model or function from a path of the form `module:function`."""
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:  # a user's module may raise anything
        raise SvibjaxError(
            f"Cannot import the model {path} ({type(error).__name__}: {error}); write module:function, for a module "
            "in this folder or on PYTHONPATH."
        ) from None
    name_of(found)
    return found


def _contender(model: str | UserModel, name: str | None) -> Contender:
    if isinstance(model, str) and ":" not in model:
        return Contender(name or match_name("model", model, MODELS), match_name("model", model, MODELS))
    own = _imported(model.strip()) if isinstance(model, str) else model
    name = name or (model.strip() if isinstance(model, str) else name_of(model).partition("/")[2])
    return Contender(name, own, file_digest(own))


def _function_contender(fit: str | Fit, name: str | None) -> Contender:
    if isinstance(fit, str):
        return Contender(name or fit.strip(), FitFunction(_imported(fit.strip())))
    return Contender(name or model_name(fit), FitFunction(fit))


def _named(given: Models | Fits | None) -> list[tuple[Any, str | None]]:
    """List the models or functions of an argument, each with the name that a dictionary gives it, if any."""
    if isinstance(given, Mapping):
        return [(each, str(name)) for name, each in given.items()]
    listed = given.split(",") if isinstance(given, str) else given if isinstance(given, list | tuple) else [given]
    return [] if given is None else [(each, None) for each in listed]


def contenders(models: Models | None, fits: Fits | None = None) -> list[Contender]:
    """Resolve the arguments `model` and `fit` of `benchmark` to a list of models with distinct names."""
    found = [_contender(*each) for each in _named(models)] + [_function_contender(*each) for each in _named(fits)]
    if not found or len({each.name for each in found}) < len(found):
        raise SvibjaxError("Give at least one model or fit, and each once; a dictionary can name two that are alike.")
    return found


def _file_name(text: str) -> str:
    """Make a file name that is safe on any disk, and distinct for distinct texts even if the disk ignores case."""
    if text in MODELS or re.fullmatch(r"[a-z0-9][a-z0-9_]{0,39}", text):
        return text
    plain = re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")[:40]
    return f"{plain}_{hashlib.sha256(ascii(text).encode()).hexdigest()[:6]}"


@dataclasses.dataclass(frozen=True)
class Cell:
    """One model on one entry of a suite with one seed.

    `variant` lists the options, other than α, that distinguish this entry from the suite's other entries of the same
    task.
    """

    contender: Contender
    entry: Entry
    seed: int
    variant: str

    @property
    def name(self) -> str:
        """The name of the cell's run folder. Its result is the file of that name plus `.json`."""
        task, alpha = re.sub(r"[^\w-]+", "-", self.entry.task.id.removeprefix("svib/")), self.entry.options.get("alpha")
        parts = [_file_name(self.contender.name), task, alpha, self.variant and _file_name(self.variant)]
        return "-".join(str(part) for part in [*parts, f"seed-{self.seed}" * bool(self.seed)] if part not in (None, ""))

    @property
    def document(self) -> CellResult:
        """The keys of the cell's result that say which cell it is."""
        return {"model": self.contender.name, "variant": self.variant, "seed": self.seed, **self.entry.document}


def differing_options(tasks: Sequence[str], settings: Sequence[Document]) -> list[dict[str, str]]:
    """Find the options that tell several uses of one task apart, to label them in names and tables.

    Use i has the task id `tasks[i]` and the options `settings[i]`. Result i maps each option that varies among the uses
    of that task to the text "name=value".
    """
    values: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    names = sorted({name for each in settings for name in each})
    texts = [{name: f"{name}={json.dumps(own.get(name), ensure_ascii=False)}" for name in names} for own in settings]
    for task, own in zip(tasks, texts, strict=True):
        for name, text in own.items():
            values[task, name].add(text)
    return [
        {name: text for name, text in own.items() if len(values[task, name]) > 1}
        for task, own in zip(tasks, texts, strict=True)
    ]


def _variants(entries: Sequence[Entry]) -> list[str]:
    """The `Cell.variant` of each entry."""
    settings = [
        {name: value for name, value in (each.options | each.train | each.images).items() if name != "alpha"}
        for each in entries
    ]
    differing = differing_options([entry.task.id for entry in entries], settings)
    return [
        ", ".join(text for name, text in texts.items() if name in own)
        for own, texts in zip(settings, differing, strict=True)
    ]


def cell_stems(suite: Suite, contender: Contender) -> set[str]:
    """The names of a model's cells on all of a suite's entries, without the suffix for a seed."""
    return {Cell(contender, *each).name for each in zip(suite.entries, itertools.repeat(0), _variants(suite.entries))}


def check_seeds(seeds: int | Iterable[int]) -> list[int]:
    """Convert the argument `seeds` to a list of distinct seeds. A number N stands for the seeds 0 to N − 1."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        return list(range(check_integer("seeds", seeds, 1, MOST_CELLS)))
    if not (listed := list(dict.fromkeys(check_integers("A seed", seeds, 0, MAX_INDEX, MOST_CELLS)))):
        raise SvibjaxError("seeds is empty; give how many, or list them.")
    return listed


def plan(suite: Suite, models: Sequence[Contender], seeds: Sequence[int], tasks: str | None) -> list[Cell]:
    """List the cells to run, on the entries whose task id matches one of the comma-separated patterns in `tasks`.

    A baseline gets only the entries that it fits, and a user model gets all of them.
    """
    entries = list(zip(suite.entries, _variants(suite.entries), strict=True))
    patterns = [pattern.strip().casefold() for pattern in (tasks or "*").split(",")]
    for pattern in patterns:
        if not any(fnmatch.fnmatch(entry.task.id.casefold(), pattern) for entry in suite.entries):
            known = ", ".join(dict.fromkeys(entry.task.id for entry in suite.entries))
            raise SvibjaxError(f"No task of the suite matches {pattern!r}; it has {known}.")
    entries = [each for each in entries if any(fnmatch.fnmatch(each[0].task.id.casefold(), p) for p in patterns)]
    if len(entries) * len(models) * len(seeds) > MOST_CELLS:
        raise SvibjaxError(f"That makes more than {MOST_CELLS:,} cells; give fewer seeds, models or tasks.")

    def fitting(model: object) -> list[tuple[Entry, str]]:
        return [each for each in entries if not isinstance(model, str) or MODELS[model].problem.fits(each[0].task)]

    for each in models:
        if not fitting(each.model):
            others = ", ".join(name for name in MODELS if fitting(name)) or "one of your own"
            raise SvibjaxError(f"{each.name} fits no task of the suite {suite.name!r}; choose from: {others}.")
    return [
        Cell(each, entry, seed, variant) for seed in seeds for each in models for entry, variant in fitting(each.model)
    ]
