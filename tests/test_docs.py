import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def needs_torch(example):
    return "import torch" in example


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in examples(page):
        if not needs_torch(example):
            exec(compile(example, page.name, "exec"), names)
    assert any("downslope" in getattr(value, "__module__", "") for value in names.values())


def test_torch_examples_run():
    pytest.importorskip("torch")
    found = [example for page in PAGES for example in examples(page) if needs_torch(example)]
    assert found
    for example in found:
        exec(example, {"__name__": "example"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
