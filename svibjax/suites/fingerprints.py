"""Fingerprint a user's function by the code and the values that it refers to, without running it.

A Flax model is identified by the program that it traces to. A function that trains a model in another framework cannot
be traced, so its bytecode is followed instead: into the user's functions, classes and modules, and to the values of its
arguments, closures and global variables. Installed libraries are only named.
"""

import argparse
import collections
import contextlib
import dis
import functools
import importlib.util
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from svibjax.baselines.code_digests import short_digest
from svibjax.core.torch_bridge import as_numpy

_MOST_VALUES = 2**16  # a larger array is sampled
_NAMESPACES = argparse.Namespace | types.SimpleNamespace
_Place = tuple[str, ...]  # the name of a variable, and then of each attribute, key or index that leads to a value


@functools.cache
def _is_library(package: str) -> bool:
    """Whether a top-level package is svibjax, part of Python, or installed by pip without `--editable`."""
    if package == "svibjax" or package in sys.stdlib_module_names:
        return True
    with contextlib.suppress(ValueError):  # a script or a notebook has no spec
        if package != "__main__" and (spec := importlib.util.find_spec(package)):
            place = next(iter(spec.submodule_search_locations or ()), spec.origin or "")
            return any(Path(place).parent.glob("*.dist-info"))
    return False


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a function's code, and the code of everything that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_objects(constant)


def _imports(code: types.CodeType) -> Iterator[str]:
    """Yield the name of each module that the code may import, with the leading dots of a relative import."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            yield (module := "." * level.argval + step.argval)
            yield from (module + "." * bool(step.argval) + name for name in names.argval or ())


def _closure(function: types.FunctionType) -> dict[str, object]:
    """The variables of enclosing functions that a function uses, without any that has no value yet."""
    values = {}
    for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[variable] = cell.cell_contents
    return values


def _plain(value: Any) -> str:
    """Describe a value that holds none of the user's code, alike in every process."""
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_plain, value)))
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    arrays: Any = np.ndarray, jax.Array, getattr(sys.modules.get("torch"), "Tensor", ())
    if isinstance(value, arrays):
        values = as_numpy(value).ravel()
        return f"{tuple(value.shape)} {values[:: 1 + len(values) // _MOST_VALUES].tolist()}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


class _Walk:
    """Collects descriptions of all that a function reaches.

    Attributes:
        texts: The descriptions, grouped by the variable, function or class that they belong to.
        names: Every global name and attribute name that the visited code uses.
        settings: For each group that is an attribute of a namespace, such as `args.seeds`, the attribute's name.
    """

    def __init__(self, package: str) -> None:
        self.texts: dict[str, set[str]] = collections.defaultdict(set)
        self.names: set[str] = set()
        self.settings: dict[str, str] = {}
        self._package, self._defined, self._open = package, set[int](), set[int]()

    def _is_users(self, module: str | None) -> bool:
        package = (module or "__main__").partition(".")[0]
        return package == self._package or not _is_library(package)

    def visit(self, place: _Place, value: Any, names: tuple[str, ...] = ()) -> None:
        """Describe a value and all that it holds. If it is a module, only its attributes in `names` are followed."""
        if id(value) in self._open:
            return
        self._open.add(id(value))
        text, members = self._describe(place, value, names)
        self.texts[".".join(place[:2])].add(f"{place} {text}")
        for name, member in members.items():
            self.visit((*place, str(name)), member, names)
        self._open.remove(id(value))

    def _describe(self, place: _Place, value: Any, names: tuple[str, ...]) -> tuple[str, Mapping[Any, Any]]:
        """A text for the value itself, and the values that it holds."""
        if isinstance(value, types.ModuleType):
            if not self._is_users(value.__name__):
                return value.__name__, {}
            file = Path(getattr(value, "__file__", None) or "")
            members = {name: member for name, member in vars(value).items() if name in names}
            return short_digest(file.read_bytes()) if file.is_file() else value.__name__, members
        if isinstance(value, functools.partial):
            for name, argument in (*enumerate(value.args), *value.keywords.items()):
                self.visit((f"the argument {name} of {place[0]}",), argument)
            return f"{len(value.args)} {sorted(value.keywords)}", {"function": value.func}
        if isinstance(value, types.MethodType):
            self.visit((f"the object of {place[0]}",), value.__self__)
            return "method", {"function": value.__func__}
        if isinstance(value, property | functools.cached_property):
            return "property", {"getter": value.fget if isinstance(value, property) else value.func}
        if isinstance(value, type) or inspect.isfunction(value):
            self._define(value)
        wrapped = {"wrapped": value.__wrapped__} if inspect.getattr_static(value, "__wrapped__", None) else {}
        if inspect.isfunction(value) and not wrapped and not self._is_users(value.__module__):
            return value.__qualname__, _closure(value)  # such as an Optax optimiser, whose settings are in closures
        if isinstance(value, type) or inspect.isfunction(value) or wrapped:
            return getattr(value, "__qualname__", ""), {} if isinstance(value, type) else wrapped
        if isinstance(value, dict):
            return f"{len(value)} items", {_plain(key): member for key, member in value.items()}
        if isinstance(value, list | tuple):
            return f"{len(value)} items", dict(enumerate(value))
        if isinstance(value, _NAMESPACES) and len(place) == 1:
            self.settings |= {f"{place[0]}.{name}": name for name in vars(value)}
        if isinstance(value, _NAMESPACES) or (self._is_users(type(value).__module__) and hasattr(value, "__dict__")):
            self._define(type(value))
            return type(value).__qualname__, vars(value)
        return _plain(value), {}

    def _define(self, defined: Any) -> None:
        """Describe a user's class or function under its own name, once."""
        module = defined.__module__ if isinstance(defined, type) else defined.__globals__.get("__name__")
        if id(defined) in self._defined or not self._is_users(module):
            return
        self._defined.add(id(defined))
        outer, self._open, name = self._open, set(), defined.__qualname__
        if isinstance(defined, type):
            # Python and libraries keep their bookkeeping in private attributes.
            members = {key: each for key, each in vars(defined).items() if key[0] != "_" or inspect.isfunction(each)}
            self.visit((f"the class {name}",), members | {"bases": defined.__bases__})
        else:
            self._define_function(name, defined)
        self._open = outer

    def _define_function(self, name: str, function: types.FunctionType) -> None:
        for code in _code_objects(function.__code__):
            constants = [_plain(each) for each in code.co_consts if not isinstance(each, types.CodeType)]
            self.texts[f"the code of {name}"].add(f"{code.co_code!r} {constants} {code.co_names}")
            self.names.update(code.co_names)
            for step in dis.get_instructions(code):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                    self.visit((step.argval,), function.__globals__[step.argval], code.co_names)
            for module in _imports(code):
                with contextlib.suppress(ImportError):  # the function itself will report it, if the import is reached
                    full = importlib.util.resolve_name(module, function.__globals__.get("__package__"))
                    if self._is_users(full):
                        self.visit((f"the module {full}",), importlib.import_module(full), code.co_names)
        for parameter in inspect.signature(function, follow_wrapped=False).parameters.values():
            self.visit((f"the default {parameter.name} of {name}",), parameter.default)
        for variable, value in _closure(function).items():
            self.visit((f"{variable} in {name}",), value, function.__code__.co_names)


def fingerprint(function: Callable[..., object]) -> dict[str, str]:
    """Digest each variable, function and class that a function reaches, by a name that an error message can use."""
    inner = function.func if isinstance(function, functools.partial) else function
    package = str(getattr(inner, "__module__", "")).partition(".")[0]
    (walk := _Walk(package)).visit(("the function",), function)
    # A script's flags often include the benchmark's own, such as the seeds, which the function never reads.
    reads_all = bool(walk.names & {"vars", "getattr", "__dict__"})
    unread = {key for key, name in walk.settings.items() if name not in walk.names and not reads_all}
    digests = {
        key: short_digest(ascii(sorted(texts)).encode()) for key, texts in walk.texts.items() if key not in unread
    }
    return digests | {"the version of Python": "{}.{}".format(*sys.version_info)}
