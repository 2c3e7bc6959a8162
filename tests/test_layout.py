"""The direction of imports, the shape of the package, and what `import svibjax` costs."""

import ast
import graphlib
import importlib
import inspect
import pkgutil
import re
import textwrap

import pytest
from helpers import ROOT, run_python

import svibjax

PACKAGE = ROOT / "svibjax"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
FAMILIES = ("svib", "stupd", "vsr", "motion", "dynamics", "movi")
# A module imports only from its own layer and those before it.
LAYERS = ("", "core", "files", "kernels", "renderers", "physics", "objects", "tasks", "registry", "io", "evaluation")
LAYERS += (
    "auditing",
    "plugins",
    "runtime",
    "family",
    "metrics",
    "envs",
    "pytorch",
    "testing",
    "baselines",
    "suites",
    "cli",
)
LAYERS += ("__main__",)
GATHER_FAMILIES = ("metrics", "envs")


def place_of(module):
    """Its layer, and its family if it has one."""
    _, *parts = [*module.split("."), "", ""]
    return ("family", parts[1]) if parts[0] == "tasks" and parts[1] in FAMILIES else (parts[0], None)


def imports_of(node):
    """The modules of svibjax that a piece of code imports as it runs."""
    if isinstance(node, ast.ImportFrom) and node.module.startswith("svibjax"):
        assert not node.level
        yield from (full if (full := f"{node.module}.{name.name}") in MODULES else node.module for name in node.names)
    elif isinstance(node, ast.Import):
        yield from (name.name for name in node.names if name.name.startswith("svibjax."))
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports_of(child)


def wrong_imports(module, source):
    layer, family = place_of(module)
    for imported in imports_of(ast.parse(source)):
        its_layer, its_family = place_of(imported)
        is_foreign = its_family not in (None, family) and layer not in GATHER_FAMILIES
        if LAYERS.index(its_layer) > LAYERS.index(layer) or is_foreign:
            yield f"{module} imports {imported}"


def test_imports_point_one_way_and_shared_code_imports_no_family():
    assert len(MODULES) > 200
    assert [fault for name, path in MODULES.items() for fault in wrong_imports(name, path.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("svibjax.files.output", "from svibjax.tasks.task import Task"),
        ("svibjax.cli.data", "def f():\n    from svibjax.tasks.svib.task import TASKS"),
        ("svibjax.baselines.models", "from svibjax.tasks import vsr"),
        ("svibjax.tasks.vsr.task", "import svibjax.tasks.stupd.task"),
    ],
)
def test_a_wrong_import_would_be_found(module, line):
    assert list(wrong_imports(module, line))


def test_no_modules_import_each_other():
    imports = {name: set(imports_of(ast.parse(path.read_text("utf-8")))) for name, path in MODULES.items()}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(MODULES)


def test_the_root_holds_only_the_registry_and_the_contract_test():
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "__main__", "registry", "testing"}


def test_importing_starts_no_device_and_loads_no_family():
    run_python(
        """
        import sys
        import svibjax, svibjax.cli.main, svibjax.testing
        from jax._src import xla_bridge

        def loaded():
            names = {name.split(".")[2] for name in sys.modules if name.startswith("svibjax.tasks.")}
            return names & {"svib", "stupd", "vsr", "motion", "dynamics", "movi"}

        svibjax.export, svibjax.verify, svibjax.preview, svibjax.load
        assert not loaded(), loaded()
        svibjax.make("vsr/random")
        assert loaded() == {"vsr"}, loaded()
        svibjax.metrics.score
        assert not xla_bridge.backends_are_initialized()
        """
    )


def reference_entries():
    """The dotted names that the API reference shows."""
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs/reference").glob("*.md"))
    return re.findall(r"^::: (?!svibjax.pytorch)(\S+)", text, re.MULTILINE)  # those need PyTorch to be imported


@pytest.mark.parametrize(
    "name", ["", ".baselines", ".envs", ".metrics", ".plugins", ".renderers", ".tasks", ".testing"]
)
def test_each_public_name_exists_and_is_in_the_api_reference(name):
    package, shown = importlib.import_module(f"svibjax{name}"), list(map(pkgutil.resolve_name, reference_entries()))
    for public in package.__all__:
        assert public in dir(package)
        assert inspect.ismodule(member := getattr(package, public)) or member in shown, public
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = svibjax.no_such_name


def test_the_class_of_each_task_is_in_the_api_reference():
    kinds = {kind for name in FAMILIES for kind in pkgutil.resolve_name(f"svibjax.tasks.{name}:FAMILY").tasks.values()}
    assert {f"{kind.__module__}.{kind.__name__}" for kind in kinds} <= set(reference_entries())


def signatures_of(name, member):
    """A public function's, or those of a public class's own methods and properties, as they are written."""
    for key, value in inspect.getmembers(member) if inspect.isclass(member) else [("", member)]:
        function = inspect.unwrap(getattr(value, "fget", value)) if key == "__init__" or key[:1] != "_" else None
        if inspect.isfunction(function) and function.__code__.co_filename.startswith(str(PACKAGE)):
            definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
            yield f"{name}.{key}".rstrip("."), f"{ast.unparse(definition.args)} -> {ast.unparse(definition.returns)}"


@pytest.mark.parametrize("name", ["", ".baselines", ".envs", ".metrics", ".plugins", ".renderers", ".tasks"])
def test_no_public_signature_has_any(name):
    package = importlib.import_module(f"svibjax{name}")
    found = dict(each for public in package.__all__ for each in signatures_of(public, getattr(package, public)))
    assert found
    assert {key: signature for key, signature in found.items() if re.search(r"\bAny\b", signature)} == {}


def test_scripts_import_only_names_that_exist():
    """Benchmarks, and the code that long tests hold as text, are seldom run."""
    paths = [path for folder in ("baselines", "renderers", "tasks", "tests") for path in (ROOT / folder).rglob("*.py")]
    pattern = re.compile(r"^ *from (svibjax(?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)
    imports = {each for path in paths for each in pattern.findall(path.read_text("utf-8"))}
    assert len(imports) > 100
    for module, names in imports:
        exec(f"from {module} import {names}", {})
