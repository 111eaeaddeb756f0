"""What `help()` shows of the public names, and of the estimators' methods."""

import doctest
import inspect

import pytest

import downslope

PUBLIC = {name: getattr(downslope, name) for name in downslope.__all__}
ESTIMATORS = [each for name, each in PUBLIC.items() if name.endswith(("Regressor", "Classifier"))]
MEMBERS = {
    f"{base.__name__}.{name}": member
    for estimator in ESTIMATORS
    for base in estimator.__mro__
    if base.__module__.startswith("downslope")
    for name, member in vars(base).items()
    if not name.startswith("_")
}
METHODS = {
    name: each for name, each in MEMBERS.items() if getattr(each, "__module__", "").startswith("downslope")
}
WITH_EXAMPLES = (
    PUBLIC | METHODS | {name: each for name, each in MEMBERS.items() if ">>>" in (each.__doc__ or "")}
)
WITH_OPTIONS = METHODS | {name: each for name, each in PUBLIC.items() if name.islower() or each in ESTIMATORS}


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, owner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), WITH_EXAMPLES[name]
    for example in doctest.DocTestFinder(recurse=owner not in ESTIMATORS).find(owner, name, globs={}):
        runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, True)


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_every_option_is_described(name):
    section = inspect.getdoc(WITH_OPTIONS[name]).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    heads = [line.partition(" : ")[0] for line in section.splitlines() if not line.startswith(" ")]
    options = set(inspect.signature(WITH_OPTIONS[name]).parameters) - {"self"}
    assert set(", ".join(heads).replace("*", "").split(", ")) == options
