"""What `help()` shows of the public names that are not estimators."""

import doctest
import inspect

import pytest

import downslope

NAMES = [name for name in downslope.__all__ if not name.endswith(("Regressor", "Classifier"))]


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(getattr(downslope, name), globs={}):
        runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, True)


@pytest.mark.parametrize("name", [name for name in NAMES if name.islower()])
def test_every_option_is_described(name):
    function = getattr(downslope, name)
    section = inspect.getdoc(function).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    heads = [line.partition(" : ")[0] for line in section.splitlines() if not line.startswith(" ")]
    assert set(", ".join(heads).replace("*", "").split(", ")) == set(inspect.signature(function).parameters)
