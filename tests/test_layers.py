"""Imports point one way and form no cycle, and the heavy libraries load only where they are needed."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import downslope

SOURCE = Path(downslope.__file__).parent
# A module belongs to the longest of these names that its own starts with.
MAY_IMPORT = {
    "descent": set(),
    "functions": {"descent"},
    "curves": {"descent", "functions"},
    "tables": {"descent"},
    "engines": {"tables"},
    "models": {"descent", "engines", "tables"},
    "estimators": {"descent", "models", "tables", "sklearn"},
    "report": {"descent"},
    "report.model": {"descent", "engines", "models", "report", "tables"},
    "report.curve": {"curves", "descent", "report"},
    "report.lesson": {"descent", "functions", "report", "tables"},
    "cli": {"curves", "descent", "engines", "models", "report.curve", "report.lesson", "tables"},
}
# A result can write its own page, so these methods alone import upwards, when they are called.
LAZY_REPORTS = {
    ("descent.run", "report.runs"),
    ("models.model", "report.model.writing"),
    ("curves.result", "report.curve.writing"),
}

FILES = {
    ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): file
    for file in SOURCE.rglob("*.py")
}


def imported_by(module):
    """Every module that an import statement names, even inside a function. Ours lose their `downslope.`."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import, which these tests cannot follow"
            for each in node.names:
                whole = f"{node.module}.{each.name}"
                names.add(whole if whole.removeprefix("downslope.") in FILES else node.module)
    names = {"__init__" if name == "downslope" else name.removeprefix("downslope.") for name in names}
    return {name for name in names if (module, name) not in LAZY_REPORTS}


def layer_of(module):
    layers = (layer for layer in (*MAY_IMPORT, "sklearn") if f"{module}.".startswith(f"{layer}."))
    return max(layers, key=len, default=None)


def test_every_package_is_a_layer():
    assert {file.parent.name for file in SOURCE.glob("*/__init__.py")} <= MAY_IMPORT.keys()


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    allowed = {None, layer, *MAY_IMPORT[layer]}
    edges = [(module, name) for module in FILES if layer_of(module) == layer for name in imported_by(module)]
    assert [(module, name) for module, name in edges if layer_of(name) not in allowed] == []


def test_imports_form_no_cycle():
    graphlib.TopologicalSorter({module: imported_by(module) for module in FILES}).prepare()


def test_a_small_fit_needs_no_compiler_and_no_pages():
    program = (
        "import sys; from downslope import LinearClassifier;"
        "LinearClassifier().fit([[0], [1], [2], [3]], [0, 1, 0, 1]).predict([[1]]);"
        "print('numba' in sys.modules or 'downslope.report' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"
