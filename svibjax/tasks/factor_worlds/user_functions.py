"""Find the Python function that a definition gives as a rule, and store it by its name and a digest of its results.

Making a task may import the function's module. Opening a stored task, such as an export's, never does.
"""

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import re
import reprlib
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from svibjax.core.errors import SvibjaxError, match_name, match_names
from svibjax.core.records import Record
from svibjax.core.types import Document, Tensor
from svibjax.tasks.factor_worlds.values import check_table
from svibjax.tasks.factor_worlds.worlds import folder_of

_NAME = re.compile(r"\w[\w.]*:\w[\w.]*")
# The functions that were given as objects, by name and digest. A lambda cannot be imported, and this lets the process
# that has it make its task again from stored options, as training does.
_GIVEN: dict[tuple[str, str], Callable[..., object]] = {}


class StoredDefinition(dict[str, Any]):
    """A definition that was read back from a file, and whose functions must not be imported."""


def as_stored_as(document: object, keys: Document) -> Document:
    """The `keys` that were taken from `document`, marked as a `StoredDefinition` if that is one."""
    return StoredDefinition(keys) if isinstance(document, StoredDefinition) else keys


def without_imports(options: Document) -> Document:
    """A stored task's options, with any definition marked as a `StoredDefinition`."""
    definition = options.get("definition")
    return options | {"definition": StoredDefinition(definition)} if isinstance(definition, Mapping) else options


class _Loaded(dict[str, Any]):
    """A function's entry in the options of a task that has loaded it. Copies and pickles of that task may load it too.

    `given` is the function, if it was given as an object. Writing the entry as JSON leaves a plain dictionary.
    """

    given: Callable[..., object] | None = None


@dataclasses.dataclass(frozen=True)
class UserFunction:
    """A user's function that serves as a rule.

    Attributes:
        name: Where it is defined, as "module:function".
        code: The function, or None in a task that was opened from a file.
        folder: The folder in which its module is sought first, or "" for the working directory.
        digest: A hash of its results on fixed inputs; empty until `pinned` sets it.
        assigns: The names of its results.
        is_given: Whether it was given as an object, and not imported.
    """

    name: str
    code: Callable[..., object] | None
    folder: str = dataclasses.field(default="", compare=False)
    digest: str = ""
    assigns: tuple[str, ...] = ()
    is_given: bool = dataclasses.field(default=False, compare=False)

    @property
    def document(self) -> Document:
        """The function's entry in a definition, which can be stored as JSON."""
        entry = {"function": self.name, "digest": self.digest, "assigns": list(self.assigns)}
        if self.code is None:
            return entry
        loaded = _Loaded(entry)
        loaded.given = self.code if self.is_given else None
        return loaded

    def check_loaded(self) -> None:
        """Raise if the task was opened from a file, and so lacks the function's code."""
        if self.code is None:
            raise SvibjaxError(
                f"This task was opened from a file, which never imports its rule {self.name}; if you trust that code, "
                "make the task with svibjax.make(task.id, **task.options)."
            )

    def results(self, names: Sequence[str], fractional: Sequence[str], **arguments: Record) -> dict[str, jax.Array]:
        """Call the function, and check that it returns some of `names`, each in the shape of an argument's fields.

        Only the names in `fractional` may have values that are not integers.
        """
        self.check_loaded()
        try:
            result = self.code(*arguments.values())  # type: ignore[misc]
        except Exception as error:
            raise SvibjaxError(
                f"rule raised {type(error).__name__}: {str(error).partition(chr(10))[0]} "
                f"It is called as rule({', '.join(arguments)}), and JAX must be able to trace it."
            ) from error
        if not isinstance(result, Mapping) or not result:
            raise SvibjaxError(
                f"rule returned {reprlib.repr(result)}; return new values like {{'{names[0]}': own.shape}}."
            )
        shape = arguments["own"]["size"].shape
        named = {match_name("key in the rule's result:", name, names): value for name, value in result.items()}
        return {name: _as_array(name, value, shape, name in fractional) for name, value in named.items()}

    def pinned(self, assigns: Iterable[str], results: Iterable[Tensor]) -> Self:
        """The function with the digest of its `results` on fixed inputs. Raise if it was stored with another digest."""
        digest = hashlib.sha256(b"".join(np.asarray(each, "<i4").tobytes() for each in results)).hexdigest()[:16]
        if self.digest not in ("", digest):
            raise SvibjaxError(
                f"The rule {self.name} gives other results than when this task was stored (its digest was "
                f"{self.digest}, and is {digest}); restore the function, or make a new task from its definition."
            )
        if self.is_given and self.code is not None:
            _GIVEN[self.name, digest] = self.code
        return dataclasses.replace(self, digest=digest, assigns=tuple(assigns))


def folder_entry(functions: Iterable[UserFunction | None]) -> Document:
    """The key `folder` of a definition with these functions. It is left out unless a module is sought there."""
    return next(({"folder": function.folder} for function in functions if function and function.folder), {})


def _as_array(name: str, value: object, shape: tuple[int, ...], is_fractional: bool) -> jax.Array:
    """Check one value that a function returned, and broadcast it to `shape`."""
    value = jnp.asarray(value) if isinstance(value, int | float | list | np.ndarray | np.generic) else value
    kinds = "biuf" if is_fractional else "biu"
    if not isinstance(value, jax.Array) or value.shape not in ((), shape) or value.dtype.kind not in kinds:
        raise SvibjaxError(
            f"rule returned {jax.typeof(value) if isinstance(value, jax.Array) else reprlib.repr(value)} for "
            f"{name}; give {'numbers' if is_fractional else 'integers'} of shape {shape}."
        )
    return jnp.broadcast_to(value.astype(jnp.float32 if is_fractional else jnp.int32), shape)


def _module(name: str, folder: str) -> ModuleType:
    """Import a module from `folder` if it is there, and otherwise from Python's path."""
    file, imported = Path(folder, *name.split(".")).with_suffix(".py"), getattr(sys.modules.get(name), "__file__", None)
    sys.path.insert(0, folder)
    try:
        if imported is None or not file.is_file() or Path(imported).resolve() == file.resolve():
            importlib.invalidate_caches()
            return importlib.import_module(name)
        # Another module has taken the name, as when two worlds each have a rules.py beside them.
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(folder)


def _imported(name: str, folder: str) -> Callable[..., object]:
    """Import the function that `name` gives as "module:function"."""
    module, _, attributes = name.partition(":")
    if not _NAME.fullmatch(name):
        raise SvibjaxError(
            f"The rule {name[:200]} has no name by which another process could import it; define it at the top of a "
            "module, and write the rule as module:function."
        )
    try:
        found = functools.reduce(getattr, attributes.split("."), _module(module, folder))
    except (Exception, SystemExit) as error:  # a user's module may raise anything
        raise SvibjaxError(
            f"Cannot import the rule {name} ({type(error).__name__}: {error}); write module:function, without .py, for "
            f"a module in {folder} or on PYTHONPATH."
        ) from None
    if not callable(found):
        raise SvibjaxError(f"The rule {name} is a {type(found).__name__}; name a function.")
    return _hashable(found)


def _hashable(code: Callable[..., object]) -> Callable[..., object]:
    if not isinstance(code, Hashable):
        raise SvibjaxError(f"rule is a {type(code).__name__}, which cannot be hashed; wrap it in a function.")
    return code


def find_function(rule: object, names: Sequence[str], keys: Document) -> UserFunction | None:
    """The function that a definition's rule gives, or None if the rule is a text.

    Args:
        rule: A function, its name as "module:function", its stored entry, or a text.
        names: What a rule may assign.
        keys: The whole definition. If it is a `StoredDefinition`, the function is left without its code.
    """
    if callable(rule):
        name = f"{getattr(rule, '__module__', '')}:{getattr(rule, '__qualname__', f'<{type(rule).__name__}>')}"
        return UserFunction(name, _hashable(rule), is_given=True)
    folder = folder_of(keys) if "folder" in keys else ""
    if isinstance(rule, str) and _NAME.fullmatch(rule.strip()):
        rule, folder = {"function": rule.strip()}, folder_of(keys)
    if not isinstance(rule, Mapping) or "function" not in rule:
        return None
    entry = check_table("rule", rule, ("function", "digest", "assigns"))
    name, digest = str(entry["function"]), str(entry.get("digest", ""))
    if isinstance(keys, StoredDefinition) and not isinstance(rule, _Loaded):
        assigned = match_names("name in rule.assigns:", entry.get("assigns", ()), sorted(names))
        return UserFunction(name, None, folder, digest, assigned)
    if given := getattr(rule, "given", None) or _GIVEN.get((name, digest)):
        return UserFunction(name, given, folder, digest, is_given=True)
    return UserFunction(name, _imported(name, folder_of(keys)), folder, digest)
