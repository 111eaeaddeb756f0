import math

import pytest

from downslope.cli.curve.formula import MOST_PARAMETERS, meanings, parse_formula
from downslope.errors import InputError

COLUMNS = ["level", "time", "t", "weight"]


@pytest.mark.parametrize(
    ("curve", "inputs", "parameters", "note"),
    [
        ("b * exp(-a * time) + b", ["time"], ["b", "a"], ""),
        ("a * Time", ["time"], ["a"], "Read 'Time' as the column 'time'"),
        ("a * time + b * TIME^2", ["time", "time"], ["a", "b"], "Read 'TIME' as the column"),
        ("a * T", ["t"], ["a"], "Read 'T' as the column"),
        ("sin(2 * pi / T * t)", ["t"], ["T"], "'T' is a parameter here, and not the column 't'"),
        ("Level * t", ["t"], ["Level"], "not the column 'level'"),
        ("a * t + b * wieght", ["t"], ["a", "b", "wieght"], "Did you mean the column 'weight'"),
        ("a * e^(-k * t)", ["t"], ["a", "k"], ""),
        ("d * t + e * t^2", ["t"], ["d", "e"], "'e' is a parameter"),
        ("max / (gamma + t)", ["t"], ["max", "gamma"], ""),
    ],
)
def test_what_each_name_means(curve, inputs, parameters, note):
    found = meanings(parse_formula(f"level ~ {curve}"), COLUMNS)
    assert (list(found.inputs.values()), found.parameters) == (inputs, parameters)
    assert [note in each.message for each in found.findings] == [True] * bool(note)


def test_a_flag_makes_a_parameter_of_a_doubtful_name():
    formula = parse_formula("level ~ a * e^t + Weight * pi")
    assert meanings(formula, COLUMNS).constants == {"e": math.e, "pi": math.pi}
    found = meanings(formula, COLUMNS, declared=["e", "Weight"])
    assert (found.parameters, found.findings) == (["a", "e", "Weight"], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a * time", "then ~"),
        ("~ a * time", "column to fit"),
        ("level ~ a ~ time", "just one ~"),
        ("level / b ~ a * time", "no column 'b'"),
        ("level ~ a * tmie", "Did you mean 'time'"),
        ("level ~ a * t + `wieght`", "Did you mean 'weight'"),
        ("level ~ a * x", "uses no column"),
        ("level ~ 2 * time", "no parameter"),
        ("level ~ a * level", "being fitted"),
        ("level ~ a * exp^time", "is a function"),
        ("level ~ e^time + e", "Euler's number or the parameter"),
        ("level ~ a * np.pi * time", "Did you mean 'pi'"),
        ("level ~ time" + "".join(f" + a{at}" for at in range(MOST_PARAMETERS + 1)), "at most 50"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(InputError, match=words):
        meanings(parse_formula(text), COLUMNS)
