"""Each public function and class says what it takes and gives, and its examples run."""

import doctest
import importlib
import inspect
import re
import shutil

import pytest
from evaluation.vlm.server import completion, serving
from helpers import FIXTURES
from renderers.meshes import write_assets

import svibjax

PACKAGES = ("", ".baselines", ".envs", ".metrics", ".plugins", ".renderers", ".tasks", ".testing")
# The classes of these tasks are public through `make`.
TASKS = ("svib/dsprites/S-A", "stupd/spatial", "stupd/temporal", "vsr/random", "motion/qa", "motion/strict")
TASKS += ("dynamics/dsprites/S-A", "movi/a", "movi/violations")


def public_members():
    found = {}
    for package in map(importlib.import_module, (f"svibjax{name}" for name in PACKAGES)):
        for name in package.__all__:
            if inspect.isclass(member := getattr(package, name)) or inspect.isfunction(inspect.unwrap(member)):
                found.setdefault(member, f"{package.__name__}.{name}")
    kinds = (type(svibjax.make(task_id)) for task_id in TASKS)
    return found | {kind: f"{kind.__module__}.{kind.__name__}" for kind in kinds}


MEMBERS = public_members()
each_member = pytest.mark.parametrize("member", MEMBERS, ids=MEMBERS.values())


def omissions(function):
    """The parameters that a function's docstring does not describe, and its result if that is left out too."""
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    described = re.findall(r"^ +\**(\w+):", text, re.MULTILINE)
    missing = [name for name in signature.parameters if name not in ("self", "cls", "unknown", *described)]
    has_result = signature.return_annotation not in (None, "None")
    return missing + ["Returns"] * (has_result and not re.search(r"^(Returns|Yields):", text, re.MULTILINE))


@each_member
def test_the_docstring_has_the_arguments_the_result_and_an_example(member):
    assert ">>>" in (member.__doc__ or "")
    functions = [member] if not inspect.isclass(member) else filter(inspect.isfunction, vars(member).values())
    public = [function for function in functions if not function.__name__.startswith("_")]
    assert {function.__name__: omissions(function) for function in public if omissions(function)} == {}


@each_member
def test_the_examples_run(member, tmp_path, monkeypatch):
    """They may use the files of `write_assets`, the export `captions`, and a model's server at `endpoint`."""
    monkeypatch.chdir(write_assets(tmp_path))
    shutil.copytree(FIXTURES / "captions-2", "captions")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    with serving() as server:
        server.answer = lambda request: completion("true")
        for test in doctest.DocTestFinder().find(member, MEMBERS[member], globs={"endpoint": server.url}):
            runner.run(test)
    assert runner.tries and not runner.failures
