"""Find tasks by id, among the built-in families and the plug-ins in the entry point group `svibjax.families`."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, overload

from svibjax.core.errors import SvibjaxError, SvibjaxWarning, check_integer, match_name, unknown_name
from svibjax.core.task_index import ENTRY_POINTS
from svibjax.core.types import Document, PathLike
from svibjax.files.definitions import names_a_file, read_definition
from svibjax.tasks import signatures as typed
from svibjax.tasks.abilities import Definitions, Problems, Questioning
from svibjax.tasks.family import Family
from svibjax.tasks.flags import flags_of
from svibjax.tasks.task import Task, remake

if TYPE_CHECKING:
    from svibjax.tasks.dynamics.task import DynamicsTask
    from svibjax.tasks.motion.task import MotionTask, StrictTask
    from svibjax.tasks.movi.sets import MoviTask
    from svibjax.tasks.movi.violations.task import ViolationTask
    from svibjax.tasks.stupd.task import SpatialTask, TemporalTask
    from svibjax.tasks.svib.task import SvibTask
    from svibjax.tasks.vsr.task import CaptionTask

_BUILT_IN = ("svib", "stupd", "vsr", "motion", "dynamics", "movi")
_WITH_DEFINITIONS = ("svib", "dynamics")
WORLD_FORMAT = 1  # the version of the keys of a world's definition

TaskName = PathLike | Mapping[str, object]
"""A task id, or the definition of a user's world: the path of a TOML file, or a dictionary with the same keys."""


def _built_in(name: str) -> Family:
    return importlib.import_module(f"svibjax.tasks.{name}").FAMILY


def _load_plug_in(entry: importlib.metadata.EntryPoint, taken: Collection[str]) -> Family:
    """Load a plug-in's family, and raise now if `svibjax list` or `--help` would fail on it later.

    `taken` holds the lower-case names of the families that are already loaded.
    """
    family = entry.load()
    if not isinstance(family, Family):
        raise TypeError(f"it is a {type(family).__name__}, and no svibjax.tasks.Family")
    if family.name.casefold() in taken:
        raise ValueError(f"another family is named {family.name!r}")
    for task_id, kind in family.tasks.items():
        if not task_id.startswith(f"{family.name}/"):
            raise ValueError(f"its task id {task_id!r} does not start with '{family.name}/'")
        len(kind(task_id))
        flags_of(kind.options_type)
    for variant in (family, *map(family.for_task, family.task_abilities)):
        for ability in variant.abilities:
            variant.find(ability)
    return family


@functools.cache
def _plug_ins() -> dict[str, Family]:
    """The installed plug-in families by lower-case name. A plug-in that fails to load is left out with a warning."""
    found: dict[str, Family] = {}
    for entry in sorted(importlib.metadata.entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            family = _load_plug_in(entry, {*_BUILT_IN, *found})
        except (Exception, SystemExit) as error:  # another package's code may raise anything
            warnings.warn(
                f"The family {entry.name!r} ({entry.value}) is left out: {type(error).__name__}: {error}. "
                "Mend or uninstall its package.",
                SvibjaxWarning,
                stacklevel=2,
            )
        else:
            found[family.name.casefold()] = family
    return found


def families() -> list[Family]:
    """All families: the built-in ones, and then the installed plug-ins."""
    return [*map(_built_in, _BUILT_IN), *_plug_ins().values()]


def find_family(name: str) -> Family | None:
    """The family with this name or task id, or None. Finding a built-in family imports no other family.

    Given a task's id, the family has that task's abilities.
    """
    prefix = name.partition("/")[0].strip().casefold()
    family = _built_in(prefix) if prefix in _BUILT_IN else _plug_ins().get(prefix)
    return family and family.for_task(name)


def family_of(task: Task | str) -> Family:
    """The family of a task, of a task id or of a family name. Unlike `find_family`, it raises if there is none."""
    name = task if isinstance(task, str) else task.id
    if (family := find_family(name)) is None:
        raise SvibjaxError(f"No installed family has {name!r}; name yours in the entry point group {ENTRY_POINTS}.")
    return family


def questioning_of(task: Task) -> Questioning:
    """The `Questioning` ability of a task's family. It raises for a family that has no questions."""
    if (questioning := family_of(task).find(Questioning)) is None:
        raise SvibjaxError(
            f"{task.id} has no questions for a vision-language model; choose a vsr, motion or stupd task."
        )
    return questioning


def problems_of(task: Task | str) -> Problems:
    """The training problems of a task's family, by name. The result is empty if the family defines none."""
    return family_of(task).find(Problems) or Problems()


def list_tasks() -> list[str]:
    """List the id of every task that `make` can build, including the tasks of installed plug-ins.

    Returns:
        The ids, grouped by family. Each starts with its family's name and a slash.

    Examples:
        >>> import svibjax
        >>> [task_id for task_id in svibjax.list_tasks() if task_id.startswith("vsr/")]
        ['vsr/random', 'vsr/zeroshot', 'vsr/plain']
    """
    return [task_id for family in families() for task_id in family.tasks]


def _identify_document(document: Mapping[str, object], path: Path | None = None) -> tuple[str, Document]:
    """The task id and options of a definition. Its key `family` names the family that reads it, by default SVIB."""
    keys = {key: value for key, value in document.items() if str(key).strip().casefold() not in ("family", "format")}
    header = {str(key).strip().casefold(): document[key] for key in document if key not in keys}
    if (version := check_integer("format", header.get("format", WORLD_FORMAT), 1, 10**9)) > WORLD_FORMAT:
        raise SvibjaxError(f"The world's format is {version}, and this svibjax knows {WORLD_FORMAT}; upgrade svibjax.")
    family = match_name("value of family:", header.get("family", _WITH_DEFINITIONS[0]), _WITH_DEFINITIONS)
    definitions = family_of(family).find(Definitions)
    assert definitions is not None
    return definitions.identify(keys, path)


def _identify_world(world: TaskName) -> tuple[str, Document]:
    """The task id and options of a user's world. An error in a TOML file is reported with the file's path."""
    if isinstance(world, Mapping):
        return _identify_document(world)
    path = Path(world).expanduser()
    document = read_definition(path)
    try:
        return _identify_document(document, path)
    except SvibjaxError as error:
        raise SvibjaxError(f"{path}: {error}") from None


def resolve(task: TaskName) -> tuple[str, type[Task], Document]:
    """The canonical id of a task, its class, and the options that its definition implies (none for a plain id)."""
    task_id, implied = _identify_world(task) if isinstance(task, Mapping) or names_a_file(task) else (str(task), {})
    if family := find_family(task_id):
        if (definitions := family.find(Definitions)) and (user_id := definitions.own_id(task_id)):
            return user_id, next(iter(family.tasks.values())), implied
        with contextlib.suppress(SvibjaxError):
            task_id = match_name("task", task_id, family.tasks)
            return task_id, family.tasks[task_id], implied
    raise SvibjaxError(f"{unknown_name('task', task_id, list_tasks())} Or name a .toml file that defines a world.")


@overload
def make(task_id: typed.SvibId, **options: Unpack[typed.SvibKeywords]) -> "SvibTask": ...
@overload
def make(task_id: typed.DynamicsId, **options: Unpack[typed.DynamicsKeywords]) -> "DynamicsTask": ...
@overload
def make(task_id: typed.MoviId, **options: Unpack[typed.MoviKeywords]) -> "MoviTask": ...
@overload
def make(task_id: typed.ViolationId, **options: Unpack[typed.ViolationKeywords]) -> "ViolationTask": ...
@overload
def make(task_id: typed.SpatialId, **options: Unpack[typed.SpatialKeywords]) -> "SpatialTask": ...
@overload
def make(task_id: typed.TemporalId, **options: Unpack[typed.TemporalKeywords]) -> "TemporalTask": ...
@overload
def make(task_id: typed.CaptionId, **options: Unpack[typed.CaptionKeywords]) -> "CaptionTask": ...
@overload
def make(task_id: typed.MotionId, **options: Unpack[typed.MotionKeywords]) -> "MotionTask": ...
@overload
def make(task_id: typed.StrictMotionId, **options: Unpack[typed.StrictMotionKeywords]) -> "StrictTask": ...
@overload
def make(task_id: TaskName, **options: object) -> Task: ...
def make(task_id: TaskName, **options: object) -> Task:
    """Build one split of one task.

    Nothing is compiled, and no device is touched, until the first example is requested.

    The options below are shared by all tasks. A family's page of the manual lists its further options, such as `alpha`,
    and so does `svibjax preview --help`.

    - `split` is "train" (the default), "val", "test_id" or "test". Where a task holds combinations of factors out,
      "test" has the held-out combinations, and "val" and "test_id" have fresh examples of the training ones.
      `task.split_sizes` lists the splits that a task has.
    - `seed` is a whole number from 0 (the default) to 2^63 − 1. An example is a pure function of the task, its options,
      the seed and the example's index, so no random key is passed later. Another seed gives other examples from the
      same distribution. It does not change which combinations are held out: `split_seed` does that.
    - `image_size` is one side in pixels, or (height, width); 128 by default. It changes no label.
    - `quality` is "default" or "high". The default takes one sample for each pixel, with analytic edges. In 3D, "high"
      takes five samples for each pixel of an object, lights the ground at every pixel instead of interpolating, and
      lets the parts of an object shadow each other. It is slower, and changes no label or mask.
    - `mesh` is the `jax.sharding.Mesh` of devices that make the batches; by default, all of `jax.devices()`. The batch
      axis is sharded over all axes of the mesh, and each device samples and renders its own rows. Pass your training
      mesh to get batches on the devices that use them. The mesh changes no label, and is not stored in `task.options`
      or in a pickle.

    Args:
        task_id: One of `list_tasks()`, in any letter case. Or a world and rule of your own, as the path of a TOML file
            or as a dictionary with the same keys (see docs/worlds.md).
        **options: The shared options above, and the options of the task's family.

    Returns:
        The task, whose `batch`, `stream` and `epoch` make examples.

    Raises:
        SvibjaxError: If the id or an option is unknown, or a value is out of range.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("svib/dsprites/S-A", split="test", seed=1, image_size=32)
        >>> len(task)
        8000
        >>> task.batch(np.arange(8)).source.shape
        (8, 32, 32, 3)

        A dictionary defines a world and a rule of your own:

        >>> svibjax.make({"name": "swap", "world": "dsprites", "rule": "color = other.color"}).id
        'svib/own/swap'
    """
    task_id, kind, implied = resolve(task_id)
    return kind(task_id, **_with_canonical_names(kind, options) | implied)


def _with_canonical_names(kind: type[Task], options: Mapping[str, object]) -> Document:
    """The options under the exact names that a task class takes. It raises for an unknown name."""
    known = [*(field.name for field in dataclasses.fields(kind.options_type)), "mesh"]
    return {match_name("option", name, known): value for name, value in options.items()}


def stored_task(task_id: str, version: int, options: Document) -> Task:
    """Rebuild the task that an export, a run or a benchmark recorded; see `Task.from_stored`."""
    if not isinstance(task_id, str) or names_a_file(task_id):  # reading a definition could import a module
        raise SvibjaxError(f"The stored task is {task_id!r:.80}, which is no task id; restore the file that names it.")
    task_id, kind, _ = resolve(task_id)
    return kind.from_stored(
        task_id, version, _with_canonical_names(kind, kind.migrate_options(task_id, version, options))
    )


def as_task(task: Task | TaskName, **options: object) -> Task:
    """Make a task from its id or definition, or copy an existing task, with these options applied."""
    if not isinstance(task, Task):
        return make(task, **options)
    return remake(task, **_with_canonical_names(type(task), options)) if options else task
