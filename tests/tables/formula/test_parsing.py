import contextlib

import formulaic
import numpy as np
import pytest

from downslope import InputError
from downslope.tables.formula.parsing import parse

COLUMNS = ["y", "a", "b", "c", "d", "yield", "unit price", "2nd"]


def terms_of(text, **options):
    formula = parse(text, COLUMNS, **options)
    return ["1"] * formula.has_intercept + [":".join(each.name for each in term) for term in formula.terms]


def random_side(r, depth):
    if depth == 0 or r.random() < 0.2:
        return r.choice(["a", "b", "c", "d", "log(a)"])
    left, right = (random_side(r, depth - 1) for _ in range(2))
    return r.choice([f"{left} {r.choice([*'+-:*'])} {right}", f"({left} + {right})", f"({left} + d)^2"])


def test_random_sides_multiply_out_as_in_formulaic():
    r = np.random.default_rng(0)
    for _ in range(150):
        text = f"y ~ {r.choice(['', '0 + ', '-1 + '])}{random_side(r, 2)} * {random_side(r, 1)} + b"
        assert terms_of(text) == list(map(str, formulaic.Formula(text).rhs)), text


def test_any_text_is_a_formula_or_a_plain_error():
    r = np.random.default_rng(1)
    words = [
        *"aabbcy..01+++--::**/^(())~|,`'=2[",
        "log(",
        "C(",
        "I(",
        "poly(",
        "s(",
        "base=",
        "'a'",
        ")",
        " ",
    ]
    for _ in range(4000):
        with contextlib.suppress(InputError):
            parse(r.choice(["", "y ~ ", "y ~ a + "]) + " ".join(r.choice(words, r.integers(0, 7))), COLUMNS)


def test_names_that_python_could_not_take():
    assert terms_of("y ~ yield:`unit price` + log(`2nd`)") == ["1", "log(`2nd`)", "yield:unit price"]


def test_spacing_makes_no_new_term():
    assert terms_of("y ~ I(a^2) + I( a ** 2 ) + log(b) - log( b )") == ["1", "I(a^2)"]


def test_a_dot_leaves_out_what_has_another_role():
    assert terms_of("log(y) ~ . - yield | c:d", taken=["2nd"]) == ["1", "a", "b", "unit price"]


def test_a_caret_crosses_fixed_effects():
    assert parse("y ~ a | b^c", COLUMNS).absorbed == parse("y ~ a | b:c", COLUMNS).absorbed


def test_a_base_may_hold_any_text():
    assert parse("y ~ C(a, base='x) | ~ (, y')", COLUMNS).terms[0][0].base == "x) | ~ (, y"


def test_a_long_sum_is_taken():
    columns = [f"c{at}" for at in range(1500)]
    assert len(parse(" + ".join(columns), columns).terms) == 1500


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a + yeild", "character 9: The table has no column 'yeild'. Did you mean 'yield'"),
        ("y ~ log(e)", "character 9: The table has no column 'e'"),
        ("y ~ unit price", "Write 'unit price' in `backticks`"),
        ("y ~ np.log(a)", "no function 'np.log'. Did you mean 'log'"),
        ("y ~ factor(a)", "Did you mean 'C'"),
        ("y ~ a + offset(b)", "with offset="),
        ("y ~ print('a')", "no Python code"),
        ("y ~ {a + b}", "no Python code"),
        ("y ~ a[0]", "no Python code"),
        ("y ~ I(len(a))", "no function 'len'"),
        ("y ~ a^2", r"Write a power as I\(x\^2\)"),
        ("y ~ 2 * a", "A number cannot stand here"),
        ("y ~ a +", "A term is missing"),
        ("y ~ (a + b", "never closed"),
        ("y + a ~ b", "The left side is one column"),
        ("y ~ a ~ b", "only once"),
        ("y ~ a + y", "on both sides"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ a | log(b)", "After the bar come categories"),
        ("y ~ s(a):b", "cannot be part of an interaction"),
        ("y ~ poly(a, 13)", "degree from 1 to 12"),
        ("y ~ C(a, Treatment('x'))", r"C\(cover, base='basic'\)"),
        ("y ~ C(a, base=1) + C(a, base=2):b", "two different bases"),
        ("y ~ (.)^6", "over 4,000 terms"),
        ("y ~ " + "*".join(f"I(a + {at})" for at in range(40)), "over 4,000 terms"),
        ("y ~ a:b:c:d:yield:log(a):log(b)", "the limit is 6"),
        ("y ~ " + "(" * 50 + "a" + ")" * 50, "at most 40 deep"),
        ("y ~ " + "a + " * 6000 + "a", "at most 20,000"),
        (["a"], "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, COLUMNS)
