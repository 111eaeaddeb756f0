import html
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.optimize import curve_fit

from downslope import fit_curve
from downslope.curves.profile import Profile

ROOT = Path(__file__).resolve().parents[3]
EXAMPLE, DECAY = ROOT / "examples/caffeine.csv", "level ~ first * exp(-decay * time)"
ROWS = pl.read_csv(EXAMPLE)
TIME, LEVEL, ERROR = ROWS.to_numpy().T


def decay(time, first, decay):
    return first * np.exp(-decay * time)


@pytest.fixture
def curve(run):
    def curve(formula=DECAY, *flags, data=EXAMPLE, status=0):
        return run("curve", data, "--formula", formula, *flags, status=status)

    return curve


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["--sigma", "error"], {"sigma": ERROR, "absolute_sigma": True}),
        (["--weight", "error"], {"sigma": ERROR**-0.5}),
    ],
)
def test_values_and_errors_are_scipys(curve, flags, options):
    result = curve(DECAY, "--json", *flags)
    values, covariance = curve_fit(decay, TIME, LEVEL, [6, 0.1], **options)
    assert result.json["params"] == pytest.approx({"first": values[0], "decay": values[1]}, rel=1e-5)
    errors = list(result.json["standard_errors"].values())
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-3)
    assert (result.json["stop"], result.json["rows"], result.err) == ("converged", 14, "")


def test_the_terminal_the_page_and_the_manual_show_the_same_figures(curve):
    out = curve(DECAY, "--sigma", "error", "--report", "fit.html").out
    page = html.unescape(Path("fit.html").read_text(encoding="utf-8"))
    manual = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    figures = re.findall(r"\S+ ± \d\S*|χ².*", out)
    assert len(figures) == 3
    assert all(each in page and each in manual for each in figures)
    assert DECAY in page


def test_starts_bounds_fixed_values_and_hubers_loss_are_the_librarys(curve):
    flags = ["--start", "decay=0.1", "--bounds", "decay=:0.12", "--fixed", "first=6"]
    assert curve(DECAY, "--json", *flags).json["params"] == {"first": 6, "decay": 0.12}
    assert re.search(r"6 \(fixed\).*0.12 \(at its bound\)", curve(DECAY, *flags).out, re.S)
    expected = fit_curve(decay, TIME, LEVEL, loss="huber").params
    assert curve(DECAY, "--json", "--loss", "huber").json["params"] == pytest.approx(expected, rel=1e-6)


def test_short_of_a_bottom_there_is_no_interval_and_no_band(curve):
    flags = ["--start", "first=5", "--start", "decay=0.1", "--epochs", "1"]
    assert curve(DECAY, "--json", *flags).json["intervals"] is None
    assert "no interval is given" in curve(DECAY, *flags, "--report", "fit.html").out
    assert "95% band" not in Path("fit.html").read_text(encoding="utf-8")


def test_a_left_side_of_arithmetic_and_awkward_names(curve, save):
    data = save({"time (h)": TIME, "yield": LEVEL})
    params = curve("log(yield) = x - lambda * `time (h)`", "--json", data=data).json["params"]
    slope, intercept = np.polyfit(TIME, np.log(LEVEL), 1)
    assert params == pytest.approx({"x": intercept, "lambda": -slope})


def test_a_messy_file_is_read_as_fit_reads_it_and_other_columns_are_let_be(curve, save):
    lines = [f"{time};{level};0{at % 9 + 1}/02/2024" for at, (time, level, _) in enumerate(ROWS.rows())]
    text = "\n".join(["Trial 4", "", "Time;Level;when", *lines, ";1,0;", "30;;"]).replace(".", ",")
    result = curve(DECAY, "--json", data=save(text))
    assert result.json["params"] == pytest.approx(curve(DECAY, "--json").json["params"])
    assert {"column_case", "no_input", "no_target"} <= set(result.kinds)
    assert "when" not in result.err


def test_a_file_on_disk_and_dates_as_days(curve, save, stream):
    stream()
    days = np.arange(20)
    data = save({"day": np.datetime64("2024-02-20") + days, "cases": 3 * np.exp(0.2 * days)})
    result = curve("cases ~ first * exp(rate * day)", "--json", data=data)
    assert result.json["params"] == pytest.approx({"first": 3, "rate": 0.2})
    assert "days since 2024-02-20" in result.err


def test_a_mistake_is_marked_in_place(curve):
    *_, formula, marks = curve("level ~ a * exp(-k * tmie)", status=2).err.splitlines()
    assert formula[marks.index("^") : len(marks)] == "tmie"
    *_, formula, marks = curve(f"level ~ {'a + ' * 99}sine(time){' + b' * 99}", status=2).err.splitlines()
    assert formula[marks.index("^") : len(marks)] == "sine"
    assert len(formula) < 100


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["levl ~ a * time"], "Did you mean 'level'"),
        (["log(level - 1) ~ a * time"], "no finite value in 3 rows, first in row 13"),
        (["level ~ a * time + \x1b[2J"], "\\x1b"),
        (
            [DECAY, "--start", "decai=1"],
            "--start names 'decai', which is none of the formula's parameters. Did",
        ),
        ([DECAY, "--fixed", "time=1"], "--fixed names 'time', which is a column"),
        ([DECAY, "--start", "decay"], "NAME=VALUE"),
        ([DECAY, "--sigma", "eror"], "Did you mean 'error'"),
        ([DECAY, "--sigma", "level"], "being fitted"),
        ([DECAY, "--sigma", "error", "--weight", "error"], "not both"),
        ([DECAY, "--loss", "poisson"], "--loss must be"),
        ([DECAY, "--report", EXAMPLE], "overwrite the input"),
    ],
)
def test_bad_usage(curve, arguments, words):
    result = curve(*arguments, status=2)
    assert words in result.err
    assert not result.out


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("inf,1,1", "The column 'time' is infinite in row 16"),
        ("about 30,1,1", "--number 'time' to read all such cells so.\n"),
        ("30,1,0", "The sigma 'error' is not above 0 in row 16"),
        ("30,1,", "The sigma 'error' is missing in row 16"),
    ],
)
def test_a_bad_cell_is_named(curve, save, row, words):
    assert words in curve(DECAY, "--sigma", "error", data=save(EXAMPLE.read_text() + row), status=2).err


def test_the_interval_of_a_growth_over_calendar_years_holds_the_truth(curve):
    years = np.arange(1990.0, 2021)
    sales = 1e-25 * np.exp(0.03 * years) + np.random.default_rng(0).normal(0, 0.5, len(years))
    pl.DataFrame({"year": years, "sales": sales}).write_csv("sales.csv")
    result = curve("sales ~ a * exp(b * year)", "--json", data="sales.csv").json
    low, high = result["intervals"]["a"]
    assert 0 < low < 1e-25 < high
    assert result["params"]["a"] < 2 * result["standard_errors"]["a"]  # A symmetric one would pass 0.


def test_the_page_and_the_terminal_share_their_intervals(curve, tmp_path, monkeypatch):
    ends, end = [], Profile.end
    monkeypatch.setattr(Profile, "end", lambda *given: ends.append(end(*given)) or ends[-1])
    intervals = curve(DECAY, "--json", "--report", tmp_path / "page.html").json["intervals"]
    assert ends == [*intervals["first"], *intervals["decay"]]
