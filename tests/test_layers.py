"""Imports point one way, and the heavy libraries load only where they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import downslope

SOURCE = Path(downslope.__file__).parent
MAY_IMPORT = {
    "descent": set(),
    "functions": {"descent"},
    "tables": {"descent"},
    "engines": {"tables"},
    "models": {"descent", "engines", "tables"},
    "estimators": {"descent", "models", "tables", "sklearn"},
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    known, found = {*MAY_IMPORT, "cli", "sklearn"}, set()
    for file in (SOURCE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                found.add(node.module.removeprefix("downslope.").partition(".")[0])
    assert found & known - {layer} <= MAY_IMPORT[layer]


def test_a_small_fit_needs_no_compiler():
    program = (
        "import sys; from downslope import LinearClassifier;"
        "LinearClassifier().fit([[0], [1], [2], [3]], [0, 1, 0, 1]).predict([[1]]);"
        "print('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"
