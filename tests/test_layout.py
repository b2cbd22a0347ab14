"""The packages form layers, and the modules form no circle. Imports inside functions count too."""

import ast
import graphlib
import runpy
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("errors", "spelling", "kills", "tidier"),
    *("records", "files", "targets", "registry", "source", "problem", "space", "opencl", "devices"),
    *("formats", "tables", "measure", "search", "plugin", "testing", "rules", "runtime", "api", "campaign"),
    *("comparison", "report", "cli", "__main__", "strategies", "kernels"),
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__").removeprefix("tunekit."): path
    for folder in ("tunekit", "strategies", "kernels")
    for path in (ROOT / folder).rglob("*.py")
    if path != ROOT / "tunekit" / "__init__.py"
}


@cache
def imports_of(module):
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            base = f"tunekit.{module.partition('.')[0]}.{node.module or ''}" if node.level else f"{node.module}."
            base = base.removeprefix("tunekit.").rstrip(".") if base.startswith("tunekit.") else "<other>"
            found |= {name if (name := f"{base}.{each.name}".lstrip(".")) in FILES else base for each in node.names}
    return found & FILES.keys()


def layer(module):
    return module.partition(".")[0]


def test_a_package_imports_only_those_below_it():
    edges = [(module, used) for module in FILES for used in imports_of(module)]
    assert len(edges) > len(FILES)
    assert [(a, b) for a, b in edges if LAYERS.index(layer(b)) > LAYERS.index(layer(a))] == []


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter({m: imports_of(m) - {m} for m in FILES}).static_order())) == len(FILES)


def test_strategies_use_only_the_plugin_interface():
    used = {used for module in FILES if layer(module) == "strategies" for used in imports_of(module)}
    assert {module for module in used if layer(module) != "strategies"} == {"plugin"}


def test_every_marked_test_exists():
    """A test that was renamed would silently lose its marker, and CI would stop running it there."""
    for marked in runpy.run_path(ROOT / "tests" / "conftest.py")["MARKED"].values():
        for path, _, name in (each.partition("::") for each in marked):
            assert (found := ROOT / "tests" / path).exists(), path
            assert not name or f"def {name.partition('[')[0]}" in found.read_text("utf-8"), name
