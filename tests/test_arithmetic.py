import cmath
import math
import pickle

import numpy as np
import pytest

from downslope.arithmetic import DEEPEST, FUNCTIONS, LONGEST, parse
from downslope.errors import FormulaError, InputError


def value(text, **names):
    return parse(text).evaluate(names)


def random_text(random, depth):
    if not depth:
        return random.choice(["x", "y", "2.", "0.5", ".25", "1e-1"])
    one, other = (random_text(random, random.integers(depth)) for _ in range(2))
    form = random.choice(["{} + {}", "{}-{}", "{} * {}", "{}/{}", "{}^{}", "-{}", "+{}", "({})", "cos({})"])
    return form.format(one, other)


def test_precedence_is_pythons():
    random, names = np.random.default_rng(0), {"x": 1.25, "y": 0.75}
    for _ in range(300):
        text = random_text(random, 6)
        expected = eval(
            text.replace("^", "**"),
            {"cos": lambda x: cmath.cos(x) if isinstance(x, complex) else math.cos(x), **names},
        )
        if not isinstance(expected, complex):
            assert value(text, **names) == pytest.approx(expected, rel=1e-12), text


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_agree_with_math(name):
    others = {"ln": math.log, "abs": abs, "min": min, "max": max, "sign": lambda x: math.copysign(1, x)}
    others["logistic"] = lambda x: 1 / (1 + math.exp(-x))
    function = others.get(name) or getattr(math, name.replace("arc", "a"))
    given = (
        (0.3, 0.7) if name in ("min", "max", "pow", "atan2", "hypot") else (1.3 if "cosh" in name else 0.3,)
    )
    assert value(f"{name}({', '.join(map(str, given))})") == pytest.approx(function(*given))


def test_any_word_is_a_name_and_an_expression_pickles():
    expression = pickle.loads(pickle.dumps(parse("lambda ** 2 × µ − `dose (mg)` · Sepal.Length")))
    values = {"lambda": 3, "µ": np.array([1.0, 2.0]), "dose (mg)": 2, "Sepal.Length": 4}
    assert expression.evaluate(values).tolist() == [1, 10]


def test_what_has_no_value_is_no_error_and_takes_no_time():
    assert value("9^9^9^9") == value("1/0") == math.inf
    assert math.isnan(value("(-1)^0.5"))


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("a * exq(x)", "exq", "Did you mean 'exp'"),
        ("np.sin(x)", "np.sin", "Did you mean 'sin'"),
        ("a(x + 1)", "a", "a * (...)"),
        ("2 time", "time", "is missing before"),
        ("a * (x + 1", "(", "never closed"),
        ("a * x) + 1", ")", "never opened"),
        ("a * / x", "/", "name is missing"),
        ("a +", "", "name is missing"),
        ("0,5 * x", ",", "with a point"),
        ("a * `x", "`", "backtick"),
        ("exp(x, 2)", "exp", "takes 1 argument, not 2"),
        ("a * x²", "²", "x^2"),
        ("1e999", "1e999", "too large"),
        ("x[0]", "[", "cannot be used"),
        ("open('made', 'w')", "open", "no function"),
    ],
)
def test_a_mistake_is_pointed_out(text, marked, words):
    with pytest.raises(FormulaError) as caught:
        parse(text)
    assert text[caught.value.start : caught.value.end] == marked
    assert words in str(caught.value)


def test_the_stated_sizes_work_and_larger_ones_are_refused():
    assert value("+".join("1" * (LONGEST // 2))) == LONGEST // 2
    assert value("abs(" * DEEPEST + "1" + ")" * DEEPEST) == 1
    for text in ("1+" * LONGEST + "1", "(" * 900 + "1" + ")" * 900, "-" * 1500 + "1", "2^" * 900 + "1"):
        with pytest.raises(InputError, match="at most"):
            parse(text)
